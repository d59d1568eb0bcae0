//! Taking in the items of an export.

use doggedly_core::EndedKey;
use doggedly_store::{Settings, WriteKind};
use doggedly_wire::{HoldPurpose, Import, Span, limits};
use serde::{Deserialize, Serialize};

use super::item::{Item, parse_hash, parse_id, parse_schedule};
use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};
use crate::positions::Positions;
use crate::queue::QueueState;

/// An import that stops halfway keeps its hold. The destinations may still lack what tells them a repeat from a new message.
const UNTIL_IT_IS_ENDED: Span = Span::from_secs(100 * 365 * 24 * 3600);

/// Checks all items before any is applied. `may_send_to` refuses a queue that the caller has no right to.
pub(crate) fn read_items(
    import: &Import,
    positions: &dyn Positions,
    may_send_to: impl Fn(&str) -> Result<()>,
) -> Result<Vec<Item>> {
    limits::check_label("export", &import.export).map_err(Error::invalid)?;
    if import.first == 0 {
        return Err(Error::invalid("first: the items of an export are numbered from 1"));
    }
    let mut items = Vec::new();
    for (json, offset) in import.items.iter().zip(0..) {
        let item =
            serde_json::from_str(json.get()).map_err(|error| Error::invalid(error.to_string()));
        let checked = item.and_then(|item: Item| item.check(positions).map(|()| item));
        let number = import.first.saturating_add(offset);
        let item = checked.map_err(|error| Error::invalid(format!("item {number}: {error}")))?;
        item.destinations().into_iter().try_for_each(&may_send_to)?;
        items.push(item);
    }
    Ok(items)
}

/// Applies items that [`read_items`] has checked, and counts the messages that were added.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct ImportItems {
    /// Names the export.
    pub(crate) export: String,
    /// The first item's number within it.
    pub(crate) first: u64,
    pub(crate) items: Vec<Item>,
    /// Whether the queue is to be paused first.
    pub(crate) pauses: bool,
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
        if self.pauses {
            queue.set_paused(true);
        }
        let source = format!("import {}", self.export);
        let done: u64 =
            queue.scheduler.mark(&source).and_then(|mark| mark.parse().ok()).unwrap_or(0);
        let mut added = 0;
        let mut last = None;
        let mut failure = None;
        let mut needs_hold = false;
        for (item, offset) in self.items.into_iter().zip(0..) {
            let number = self.first.saturating_add(offset);
            if number <= done {
                continue;
            }
            needs_hold |= matches!(item, Item::Subscription { .. } | Item::Transfer { .. });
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
        if needs_hold {
            queue.scheduler.hold(HoldPurpose::Import, self.export, UNTIL_IT_IS_ENDED);
        }
        failure.map_or(Ok(added), Err)
    }
}

/// Returns whether a message was added.
fn adopt(queue: &mut QueueState, item: Item, positions: &dyn Positions) -> Result<bool> {
    match item {
        Item::Settings(settings) => adopt_settings(queue, settings)?,
        Item::OutboxPosition(position) => positions.import(&mut queue.scheduler, position),
        Item::Source { queue: source, numbers } => queue.scheduler.adopt_source(&source, numbers),
        Item::Subscription { queue: subscriber, filter } => {
            if filter.is_some() && queue.scheduler.subscription(&subscriber).is_err() {
                if *subscriber == *queue.name {
                    return Err(Error::invalid("a topic can't subscribe to itself"));
                }
                queue.scheduler.check_subscription(&subscriber)?;
            }
            queue.scheduler.adopt_subscription(&subscriber, filter.as_ref());
        }
        Item::Transfer { number, destinations, message } => {
            let mut message = message.0;
            message.metadata.id = number;
            queue.scheduler.adopt_transfer(message, destinations);
            return Ok(true);
        }
        Item::DedupKey { hash, id, state, ended_at } => {
            queue.scheduler.adopt_key(EndedKey {
                at: ended_at,
                key: parse_hash(&hash)?,
                id: parse_id(&id)?,
                state,
            });
        }
        Item::Schedule { name, definition, position } => {
            queue.scheduler.adopt_schedule(&name, parse_schedule(&definition)?, position)?
        }
        Item::Message(item) => {
            let (message, past) = item.into_parts()?;
            return Ok(queue.scheduler.adopt(message, past));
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
