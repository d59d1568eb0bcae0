//! A queue's contents in a form that another server can take in: the items of an export.

use doggedly_core::{EndedKey, KeyHash, Message, Progress, Selector, Seq, Time};
use doggedly_outbox::sweep::ExportedPosition;
use doggedly_store::{History, Settings};
use doggedly_wire::{Attempt, Base64, Import, Selection, State, limits};
use serde::{Deserialize, Serialize};

use crate::config::Policies;
use crate::error::{Error, Result};
use crate::queue::{Live, QueueHandle};
use crate::travelling::Travelling;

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
        message: Box<Travelling>,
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

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Position {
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

/// One page of items, and where the next begins. Keys come last, so that a message which ends and is
/// deleted meanwhile still leaves its key.
pub(crate) async fn export(
    queue: &QueueHandle,
    position: Option<Position>,
) -> Result<(Vec<Item>, Option<Position>)> {
    match position {
        None => {
            let first = |live: &mut Live| {
                let settings =
                    Settings { policy: live.policy.own.clone(), paused: live.settings().paused };
                // Positions are taken together with the horizon, so they name no row whose message is left out.
                let positions =
                    ExportedPosition::all_of(&live.core).into_iter().map(Item::OutboxPosition);
                let items = [Item::Settings(settings)].into_iter().chain(positions).collect();
                Ok((items, Some(Position::Messages { next: 0, horizon: live.core.horizon() })))
            };
            queue.run(first).await
        }
        Some(Position::Messages { next, horizon }) => {
            let (views, next) = queue
                .page(Selector::new(&Selection::default()), next, limits::ENTRIES, PAGE_BYTES)
                .await?;
            let found = queue
                .contents(views.into_iter().filter(|view| view.seq < horizon).collect())
                .await?;
            let items =
                found.into_iter().map(|(view, message, History { attempts, last_error })| {
                    let progress = view.has_progress.then(|| Box::new(view.progress));
                    Item::Message {
                        id: view.id.to_string(),
                        message: Box::new(Travelling(message)),
                        progress,
                        history: attempts,
                        last_error,
                    }
                });
            let next = match next.filter(|&next| next < horizon) {
                Some(next) => Position::Messages { next, horizon },
                None => {
                    Position::Keys { after: None, until: queue.peek(|live| live.core.now()).await? }
                }
            };
            Ok((items.collect(), Some(next)))
        }
        Some(Position::Keys { after, until }) => {
            let after = after.map(|(at, hash)| (at, KeyHash::from_bytes(hash)));
            let mut keys =
                queue.run(move |live| Ok(live.core.ended_keys(after, limits::ENTRIES))).await?;
            keys.retain(|key| key.at <= until);
            let next = keys
                .last()
                .map(|last| Position::Keys { after: Some((last.at, last.key.to_bytes())), until });
            let item = |key: EndedKey| Item::DedupKey {
                hash: Base64(key.key.to_bytes().into()),
                id: key.id.to_string(),
                state: key.state,
                ended_at: key.at,
            };
            Ok((keys.into_iter().map(item).collect(), next))
        }
    }
}

/// What an item is once it is checked.
pub(crate) enum Checked {
    Settings(Settings),
    OutboxPosition(ExportedPosition),
    Message(Box<(Message, Option<Progress>, History)>),
    Key(EndedKey),
}

/// Checks all items before any is applied, each under its number.
pub(crate) fn read(import: &Import) -> Result<Vec<(u64, Checked)>> {
    let check = |json: &str| {
        let id = |text: String| text.parse().map_err(|()| Error::invalid("id: not a message's id"));
        Ok(
            match serde_json::from_str::<Item>(json)
                .map_err(|error| Error::invalid(error.to_string()))?
            {
                Item::Settings(settings) => Checked::Settings(settings),
                Item::OutboxPosition(position) => Checked::OutboxPosition(position),
                Item::Message { id: text, message, progress, history, last_error } => {
                    let Travelling(mut message) = *message;
                    message.terms.id = id(text)?;
                    let texts = history
                        .iter()
                        .flat_map(|attempt| [&attempt.error, &attempt.worker])
                        .chain([&last_error])
                        .filter_map(Option::as_deref);
                    let holder = progress
                        .as_ref()
                        .and_then(|progress| progress.lease.as_ref()?.worker.as_deref());
                    if texts.chain(holder).any(|text| text.contains('\0'))
                        || progress.as_ref().is_some_and(|progress| !progress.is_coherent())
                    {
                        return Err(Error::invalid("no server could have exported this message"));
                    }
                    Checked::Message(Box::new((
                        message,
                        progress.map(|progress| *progress),
                        History { attempts: history, last_error },
                    )))
                }
                Item::DedupKey { hash, id: text, state, ended_at } => {
                    let key = KeyHash::from_bytes(
                        hash.0.try_into().map_err(|_| Error::invalid("hash: not 16 bytes"))?,
                    );
                    Checked::Key(EndedKey { at: ended_at, key, id: id(text)?, state })
                }
            },
        )
    };
    limits::check_label("export", &import.export).map_err(Error::invalid)?;
    let numbered = import
        .items
        .iter()
        .zip(0..)
        .map(|(item, offset)| (import.first.saturating_add(offset), item));
    numbered
        .map(|(number, item)| {
            Ok((
                number,
                check(item.get())
                    .map_err(|error: Error| Error::invalid(format!("item {number}: {error}")))?,
            ))
        })
        .collect()
}

/// Applies items, and counts the messages that were added. The queue's mark for this export says how far it
/// has come, so a repeat skips even a message that has ended and been deleted since.
pub(crate) fn import(
    live: &mut Live,
    policies: &Policies,
    export: &str,
    items: Vec<(u64, Checked)>,
) -> Result<u64> {
    let source = format!("import {export}");
    let done: u64 = live.core.mark(&source).and_then(|mark| mark.parse().ok()).unwrap_or(0);
    let (mut added, mut last, mut result) = (0, None, Ok(()));
    for (number, item) in items.into_iter().filter(|(number, _)| *number > done) {
        match item {
            Checked::Settings(settings) => result = adopt_settings(live, policies, settings),
            Checked::OutboxPosition(position) => position.import(&mut live.core),
            Checked::Message(parts) => {
                added += u64::from(live.core.adopt(
                    parts.0,
                    parts.1,
                    parts.2.attempts,
                    parts.2.last_error,
                ))
            }
            Checked::Key(key) => live.core.adopt_key(key),
        }
        if result.is_err() {
            break;
        }
        last = Some(number);
    }
    last.into_iter().for_each(|last| live.core.set_mark(&source, last.to_string()));
    result.map(|()| added)
}

/// What an operator has set here stands: a policy is not replaced, and a pause is not ended.
fn adopt_settings(live: &mut Live, policies: &Policies, settings: Settings) -> Result<()> {
    if !live.policy.from_config && live.settings().policy.is_empty() {
        let resolved = policies.resolve_what_fits(live.name(), &settings.policy)?;
        live.set_policy(resolved.own.clone(), resolved);
    }
    live.set_paused(settings.paused || live.settings().paused || live.policy.misfit.is_some());
    Ok(())
}
