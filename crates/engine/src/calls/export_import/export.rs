//! Writing a queue's contents, a page at a time.

use doggedly_core::{EndedKey, KeyHash, Selector, Seq, Time};
use doggedly_store::{Found, Settings};
use doggedly_wire::{Base64, ExportPage, Selection, State, limits};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use super::item::{Item, MessageItem};
use crate::call::{Call, LocalQueue};
use crate::calls::records::page;
use crate::calls::stored_message::{StoredMessage, read, stored_json};
use crate::error::Result;
use crate::portable::Portable;

const PAGE_BYTES: usize = 4 << 20;
const SCHEDULES_PER_PAGE: usize = PAGE_BYTES / limits::SCHEDULE_MESSAGE_BYTES;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// When the first page was read. What has been sent since is left out, and so must be all that says that it was sent.
    began: Time,
    place: Place,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Place {
    /// They come before the messages, so that an imported topic copies those to all its subscribers.
    Subscriptions {
        after: Option<String>,
        horizon: Seq,
    },
    /// Messages that were sent after the export of their queue began are left out, so that it ends.
    Messages {
        next: Seq,
        horizon: Seq,
    },
    /// They come after the messages, so that a message which is done meanwhile still leaves what came of it.
    Transfers {
        next: Seq,
        horizon: Seq,
    },
    Keys {
        after: Option<(Time, [u8; 16])>,
        until: Time,
    },
    /// They come last, so that the ticks which an import makes up for follow all messages from before.
    Schedules {
        after: Option<String>,
    },
}

/// One page of items. Keys come after messages, so that a message which ends and is deleted meanwhile still leaves its key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Export(pub(crate) Option<Cursor>);

/// Items, and where the next page begins.
type Items = (Vec<Item>, Option<Place>);

impl Call for Export {
    type Output = ExportPage;
    const NAME: &str = "export";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<ExportPage> {
        let (began, (items, next)) = match self.0.clone() {
            None => first_page(queue).await?,
            Some(Cursor { began, place }) => (began, later_page(queue, began, place).await?),
        };
        Ok(ExportPage {
            items: items.iter().map(|item| to_raw_value(item).expect("an item is JSON")).collect(),
            cursor: next.map(|place| serde_json::json!(Cursor { began, place }).to_string()),
        })
    }
}

async fn later_page(queue: &LocalQueue<'_>, began: Time, place: Place) -> Result<Items> {
    match place {
        Place::Subscriptions { after, horizon } => {
            page_of_subscriptions(queue, after, horizon).await
        }
        Place::Messages { next, horizon } => page_of_messages(queue, next, horizon).await,
        Place::Transfers { next, horizon } => page_of_transfers(queue, next, horizon).await,
        Place::Keys { after, until } => page_of_keys(queue, after, began, until).await,
        Place::Schedules { after } => page_of_schedules(queue, after, began).await,
    }
}

/// Also gives the time at which it was read.
async fn first_page(queue: &LocalQueue<'_>) -> Result<(Time, Items)> {
    let positions = queue.host.positions.clone();
    queue
        .run(move |queue| {
            let settings =
                Settings { policy: queue.policy.own.clone(), paused: queue.settings().paused };
            let mut items = vec![Item::Settings(settings)];
            // Positions are taken together with the horizon, so they name no row whose message is left out.
            items.extend(positions.export(&queue.scheduler).into_iter().map(Item::OutboxPosition));
            // So are the sources' numbers, for the same reason.
            for (source, numbers) in queue.scheduler.sources() {
                items.push(Item::Source { queue: source.into(), numbers: numbers.into() });
            }
            let next = Place::Subscriptions { after: None, horizon: queue.scheduler.horizon() };
            Ok((queue.scheduler.now(), (items, Some(next))))
        })
        .await
}

async fn page_of_subscriptions(
    queue: &LocalQueue<'_>,
    after: Option<String>,
    horizon: Seq,
) -> Result<Items> {
    queue
        .run(move |queue| {
            let mut items = Vec::new();
            let mut bytes = 0;
            for (subscriber, filter) in queue.scheduler.subscribers(after.as_deref()) {
                bytes += filter.map_or(0, |filter| filter.json().len());
                items
                    .push(Item::Subscription { queue: subscriber.into(), filter: filter.cloned() });
                if items.len() == limits::ENTRIES || bytes >= PAGE_BYTES {
                    let next = Place::Subscriptions { after: Some(subscriber.into()), horizon };
                    return Ok((items, Some(next)));
                }
            }
            Ok((items, Some(Place::Messages { next: 0, horizon })))
        })
        .await
}

async fn page_of_messages(queue: &LocalQueue<'_>, start: Seq, horizon: Seq) -> Result<Items> {
    let mut page =
        page(queue, Selector::new(&Selection::default()), None, start, limits::ENTRIES, PAGE_BYTES)
            .await?;
    page.views.retain(|view| view.seq < horizon);
    let mut items = Vec::new();
    for StoredMessage { view, message, history, is_damaged } in read(queue, page.views).await? {
        if is_damaged {
            // With an empty body in place of its own, a replay elsewhere would deliver that.
            tracing::warn!(
                queue = &*queue.handle.name,
                "message {} is damaged, and is left out of an export",
                view.id
            );
            continue;
        }
        items.push(Item::Message(Box::new(MessageItem {
            id: view.id.to_string(),
            message: Portable(message),
            progress: view.has_progress.then_some(view.progress),
            history: history.attempts,
            last_error: history.last_error,
            first_failure: history.first_failure,
            result: history.result.and_then(stored_json).map(String::from),
            checkpoint: history.checkpoint.and_then(stored_json).map(String::from),
        })));
    }
    let next = match page.next.filter(|&next| next < horizon) {
        Some(next) => Place::Messages { next, horizon },
        None => {
            let horizon = queue.run(|queue| Ok(queue.scheduler.horizon())).await?;
            Place::Transfers { next: 0, horizon }
        }
    };
    Ok((items, Some(next)))
}

async fn page_of_transfers(queue: &LocalQueue<'_>, start: Seq, horizon: Seq) -> Result<Items> {
    let first_step = queue.run(move |queue| {
        let mut views = Vec::new();
        let mut bytes = 0;
        for view in queue.scheduler.transfers(start).take(limits::ENTRIES) {
            if view.seq >= horizon || bytes >= PAGE_BYTES {
                break;
            }
            bytes += view.bytes;
            views.push(view);
        }
        Ok(views)
    });
    let views = first_step.await?;
    let next = match views.last() {
        Some(last) => Place::Transfers { next: last.seq + 1, horizon },
        None => Place::Keys { after: None, until: queue.host.registry.setup.clock.now() },
    };
    let found = queue.handle.store.messages(views.iter().map(|view| view.seq).collect()).await?;
    let mut items = Vec::new();
    for (view, found) in views.into_iter().zip(found) {
        if let Found::Sound(message) = found {
            let number = message.metadata.id;
            let message = Box::new(Portable(message));
            items.push(Item::Transfer { number, destinations: view.destinations, message });
        }
    }
    Ok((items, Some(next)))
}

async fn page_of_keys(
    queue: &LocalQueue<'_>,
    after: Option<(Time, [u8; 16])>,
    began: Time,
    until: Time,
) -> Result<Items> {
    let after = after.map(|(at, hash)| (at, KeyHash::from_bytes(hash)));
    let mut keys =
        queue.run(move |queue| Ok(queue.scheduler.ended_keys(after, limits::ENTRIES))).await?;
    keys.retain(|key| key.at <= until);
    let next = match keys.last() {
        Some(last) => Place::Keys { after: Some((last.at, last.key.to_bytes())), until },
        None => Place::Schedules { after: None },
    };
    // With `dedup_from = "send"` a key is remembered at once, and would keep its own message out of the import's queue.
    keys.retain(|key| key.state != State::Gone || key.at < began);
    let item = |key: EndedKey| Item::DedupKey {
        hash: Base64(key.key.to_bytes().into()),
        id: key.id.to_string(),
        state: key.state,
        ended_at: key.at,
    };
    Ok((keys.into_iter().map(item).collect(), Some(next)))
}

async fn page_of_schedules(
    queue: &LocalQueue<'_>,
    after: Option<String>,
    began: Time,
) -> Result<Items> {
    queue
        .run(move |queue| {
            let mut items = Vec::new();
            let mut next = None;
            for (name, schedule, position) in
                queue.scheduler.export_schedules(after.as_deref()).take(SCHEDULES_PER_PAGE)
            {
                items.push(Item::Schedule {
                    name: name.into(),
                    definition: schedule.json(),
                    position: position.as_of(began),
                });
                next = Some(Place::Schedules { after: Some(name.into()) });
            }
            Ok((items, next))
        })
        .await
}
