//! A queue's contents in a form that another server can take in: the items of an export.

use doggedly_core::{EndedKey, Id, KeyHash, Progress, Selector, Seq, Time};
use doggedly_store::{Settings, WriteKind};
use doggedly_wire::{Attempt, Base64, ExportPage, Import, Outcome, Selection, State, limits};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use super::records::{StoredMessage, page, read};
use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};
use crate::portable::Portable;
use crate::positions::{ExportedPosition, Positions};
use crate::queue::QueueState;

const PAGE_BYTES: usize = 4 << 20;

/// A queue's items are its settings, its outboxes' positions, its messages in the order sent, and the dedup keys
/// of ended messages.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Item {
    Settings(Settings),
    OutboxPosition(ExportedPosition),
    Message {
        id: String,
        message: Box<Portable>,
        progress: Option<Box<Progress>>,
        history: Vec<Attempt>,
        last_error: Option<String>,
    },
    DedupKey {
        hash: Base64,
        id: String,
        state: State,
        ended_at: Time,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Cursor {
    /// Messages that were sent after the export of their queue began are left out, so that it ends.
    Messages {
        next: Seq,
        horizon: Seq,
    },
    Keys {
        after: Option<(Time, [u8; 16])>,
        until: Time,
    },
}

/// One page of items. Keys come last, so that a message which ends and is deleted meanwhile still leaves its key.
#[derive(Serialize, Deserialize)]
pub(crate) struct Export(pub(crate) Option<Cursor>);

/// Items, and where the next page begins.
type Items = (Vec<Item>, Option<Cursor>);

impl Call for Export {
    type Output = ExportPage;
    const NAME: &str = "export";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<ExportPage> {
        let (items, next) = match self.0 {
            None => first_page(queue).await?,
            Some(Cursor::Messages { next, horizon }) => {
                page_of_messages(queue, next, horizon).await?
            }
            Some(Cursor::Keys { after, until }) => page_of_keys(queue, after, until).await?,
        };
        Ok(ExportPage {
            items: items.iter().map(|item| to_raw_value(item).expect("an item is JSON")).collect(),
            cursor: next.map(|next| serde_json::json!(next).to_string()),
        })
    }
}

async fn first_page(queue: &LocalQueue<'_>) -> Result<Items> {
    let positions = queue.host.positions.clone();
    queue
        .run(move |queue| {
            let settings =
                Settings { policy: queue.policy.own.clone(), paused: queue.settings().paused };
            let mut items = vec![Item::Settings(settings)];
            // Positions are taken together with the horizon, so they name no row whose message is left out.
            items.extend(positions.export(&queue.scheduler).into_iter().map(Item::OutboxPosition));
            Ok((items, Some(Cursor::Messages { next: 0, horizon: queue.scheduler.horizon() })))
        })
        .await
}

async fn page_of_messages(queue: &LocalQueue<'_>, start: Seq, horizon: Seq) -> Result<Items> {
    let mut page =
        page(queue, Selector::new(&Selection::default()), start, limits::ENTRIES, PAGE_BYTES)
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
        items.push(Item::Message {
            id: view.id.to_string(),
            message: Box::new(Portable(message)),
            progress: view.has_progress.then(|| Box::new(view.progress)),
            history: history.attempts,
            last_error: history.last_error,
        });
    }
    let next = match page.next.filter(|&next| next < horizon) {
        Some(next) => Cursor::Messages { next, horizon },
        None => Cursor::Keys { after: None, until: queue.host.registry.setup.clock.now() },
    };
    Ok((items, Some(next)))
}

async fn page_of_keys(
    queue: &LocalQueue<'_>,
    after: Option<(Time, [u8; 16])>,
    until: Time,
) -> Result<Items> {
    let after = after.map(|(at, hash)| (at, KeyHash::from_bytes(hash)));
    let mut keys =
        queue.run(move |queue| Ok(queue.scheduler.ended_keys(after, limits::ENTRIES))).await?;
    keys.retain(|key| key.at <= until);
    let next =
        keys.last().map(|last| Cursor::Keys { after: Some((last.at, last.key.to_bytes())), until });
    let item = |key: EndedKey| Item::DedupKey {
        hash: Base64(key.key.to_bytes().into()),
        id: key.id.to_string(),
        state: key.state,
        ended_at: key.at,
    };
    Ok((keys.into_iter().map(item).collect(), next))
}

/// Checks all items before any is applied.
pub(crate) fn read_items(import: &Import, positions: &dyn Positions) -> Result<Vec<Item>> {
    limits::check_label("export", &import.export).map_err(Error::invalid)?;
    let mut items = Vec::new();
    for (json, offset) in import.items.iter().zip(0..) {
        let item =
            serde_json::from_str(json.get()).map_err(|error| Error::invalid(error.to_string()));
        let checked = item.and_then(|item| check(&item, positions).map(|()| item));
        let number = import.first.saturating_add(offset);
        items.push(checked.map_err(|error| Error::invalid(format!("item {number}: {error}")))?);
    }
    Ok(items)
}

fn parse_id(text: &str) -> Result<Id> {
    text.parse().map_err(|()| Error::invalid("id: not a message's id"))
}

fn parse_hash(hash: &Base64) -> Result<KeyHash> {
    let bytes = hash.0.as_slice().try_into().map_err(|_| Error::invalid("hash: not 16 bytes"))?;
    Ok(KeyHash::from_bytes(bytes))
}

fn check(item: &Item, positions: &dyn Positions) -> Result<()> {
    match item {
        Item::Settings(_) => Ok(()),
        Item::OutboxPosition(position) => positions.check(position).map_err(Error::invalid),
        Item::DedupKey { hash, id, .. } => parse_hash(hash).and(parse_id(id)).map(drop),
        Item::Message { id, progress, history, last_error, .. } => {
            parse_id(id)?;
            let holder =
                progress.as_ref().and_then(|progress| progress.lease.as_ref()?.worker.as_deref());
            let of_history = history
                .iter()
                .flat_map(|attempt| [attempt.error.as_deref(), attempt.worker.as_deref()]);
            let has_nul = of_history
                .chain([last_error.as_deref(), holder])
                .flatten()
                .any(|text| text.contains('\0'));
            let has_unknown_outcome =
                history.iter().any(|attempt| matches!(attempt.outcome, Outcome::Other(_)));
            if has_nul
                || has_unknown_outcome
                || progress.as_ref().is_some_and(|progress| !progress.is_coherent())
            {
                return Err(Error::invalid("no server could have exported this message"));
            }
            Ok(())
        }
    }
}

/// Applies items that [`read_items`] has checked, and counts the messages that were added.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ImportItems {
    /// Names the export.
    pub(crate) export: String,
    /// The first item's number within it.
    pub(crate) first: u64,
    pub(crate) items: Vec<Item>,
}

impl Call for ImportItems {
    type Output = u64;
    const NAME: &str = "import";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    fn creates_queue(&self) -> bool {
        true
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<u64> {
        let positions = queue.host.positions.clone();
        queue.run_with(self, move |import, queue| import.apply(queue, &*positions)).await
    }
}

impl ImportItems {
    /// The queue's mark for this export says how far it has come, so a repeat skips even a message that has ended
    /// and been deleted since.
    fn apply(self, queue: &mut QueueState, positions: &dyn Positions) -> Result<u64> {
        let source = format!("import {}", self.export);
        let done: u64 =
            queue.scheduler.mark(&source).and_then(|mark| mark.parse().ok()).unwrap_or(0);
        let mut added = 0;
        let mut last = None;
        let mut failure = None;
        for (item, offset) in self.items.into_iter().zip(0..) {
            let number = self.first.saturating_add(offset);
            if number <= done {
                continue;
            }
            match adopt(queue, item, positions) {
                Ok(is_new_message) => added += u64::from(is_new_message),
                Err(error) => {
                    failure = Some(error);
                    break;
                }
            }
            last = Some(number);
        }
        if let Some(last) = last {
            queue.scheduler.set_mark(&source, last.to_string());
        }
        failure.map_or(Ok(added), Err)
    }
}

/// Returns whether a message was added.
fn adopt(queue: &mut QueueState, item: Item, positions: &dyn Positions) -> Result<bool> {
    match item {
        Item::Settings(settings) => adopt_settings(queue, settings)?,
        Item::OutboxPosition(position) => positions.import(&mut queue.scheduler, position),
        Item::DedupKey { hash, id, state, ended_at } => {
            queue.scheduler.adopt_key(EndedKey {
                at: ended_at,
                key: parse_hash(&hash)?,
                id: parse_id(&id)?,
                state,
            });
        }
        Item::Message { id, message, progress, history, last_error } => {
            let Portable(mut message) = *message;
            message.metadata.id = parse_id(&id)?;
            return Ok(queue.scheduler.adopt(
                message,
                progress.map(|progress| *progress),
                history,
                last_error,
            ));
        }
    }
    Ok(false)
}

/// What an operator has set here stands: a policy is not replaced, and a pause is not ended.
fn adopt_settings(queue: &mut QueueState, settings: Settings) -> Result<()> {
    if !queue.policy.from_config && queue.settings().policy.is_empty() {
        let resolved =
            queue.setup.policies.get().resolve_what_fits(&queue.name, &settings.policy)?;
        queue.set_policy(resolved.own.clone(), resolved);
    }
    queue.set_paused(settings.paused || queue.settings().paused || queue.policy.misfit.is_some());
    Ok(())
}
