//! A queue as a topic: its subscriptions, and the copying of its messages to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_wire::limits::{SUBSCRIPTIONS, TOPIC_MOVES};
use doggedly_wire::{DeadReason, Outcome, State, Subscription};

use super::{Event, Queue, Refused};
use crate::{Descent, End, Filter, Message, Provenance, Receipt, Seq, Verdict};

/// Each destination's shipment reads a whole transfer, with the names of all the others. So a transfer names no more
/// than its message's size warrants, or the cost of a message would grow with the square of its subscribers.
const BYTES_PER_DESTINATION: usize = 32;
const LEAST_DESTINATIONS: usize = 16;

impl Queue {
    /// Ends a leased message as done, and makes a transfer of it for each subscriber that it matches. `message` is what
    /// the store has of it. A message that was cancelled or erased meanwhile is copied to nobody.
    pub fn route(&mut self, receipt: Receipt, mut message: Message) {
        let Some(seq) = self.find(receipt.id) else { return };
        let provenance = self.provenance_of_copy(seq);
        if provenance.ancestors.len() > TOPIC_MOVES {
            return self.end_as_looping(seq, receipt);
        }
        let was_done = self.slot(seq).state() == State::Done;
        let settled = self.settle(receipt, &Outcome::Done.into());
        if was_done || !settled.is_ok_and(|settled| settled.state == State::Done) {
            return;
        }

        let subscribers = self.subscriptions.subscribers_of(&message);
        if subscribers.is_empty() {
            return self.events.push(Event::Unrouted);
        }
        message.clear_for_copy(self.now);
        message.metadata.max_failures = None;
        message.set_provenance(Arc::new(provenance));
        let per_transfer = message.metadata.reply_bytes as usize / BYTES_PER_DESTINATION;
        for some in subscribers.chunks(per_transfer.max(LEAST_DESTINATIONS)) {
            self.add_transfer(message.clone(), some.to_vec());
        }
    }

    /// The receipts of the leases that a worker of this name holds. It looks at every message, if any is leased.
    pub fn receipts_of(&self, worker: &str) -> Vec<Receipt> {
        let mut receipts = Vec::new();
        if self.figures().in_flight == 0 {
            return receipts;
        }
        for (seq, slot) in self.table.iter_from(0) {
            if let Some(lease) = slot.lease()
                && lease.worker.as_deref() == Some(worker)
            {
                receipts.push(Receipt { id: self.ids.id(seq), token: lease.token });
            }
        }
        receipts
    }

    pub(super) fn provenance_of_copy(&self, seq: Seq) -> Provenance {
        let slot = self.slot(seq);
        let mut ancestors =
            slot.provenance().map(|earlier| earlier.originals().to_vec()).unwrap_or_default();
        // A message that has died of a loop and is replayed begins to count anew.
        if ancestors.len() >= TOPIC_MOVES && slot.progress().is_some_and(|past| past.replayed) {
            ancestors.truncate(1);
        }
        ancestors.push(self.as_ancestor(seq));
        Provenance {
            kind: if slot.is_notice() { Descent::Notice } else { Descent::Copy },
            ancestors,
        }
    }

    fn end_as_looping(&mut self, seq: Seq, receipt: Receipt) {
        let slot = self.slot(seq);
        if slot.end().is_none() && slot.lease().is_some_and(|lease| lease.token == receipt.token) {
            self.finish(seq, End::Dead(DeadReason::Loop));
        }
        let error = format!(
            "topics have moved it {TOPIC_MOVES} times in a row; do their subscriptions form a circle?"
        );
        let _stale =
            self.settle(receipt, &Verdict { error: Some(error), ..Outcome::Rejected.into() });
    }

    /// Whether a topic that is not paused has a message below this number that is due, or being copied.
    pub fn has_uncopied_below(&self, horizon: Seq) -> bool {
        let counts = &self.counts;
        if self.paused || counts.ready + counts.leased == 0 {
            return false;
        }
        let mut older = self.table.iter_from(0).take_while(|&(seq, _)| seq < horizon);
        older.any(|(_, slot)| matches!(slot.state(), State::Ready | State::Leased))
    }

    /// Says why [`Queue::subscribe`] would refuse, if it would.
    pub fn check_subscription(&self, subscriber: &str) -> Result<(), Refused> {
        match self.subscriptions.get(subscriber) {
            Some(entry) if entry.from_config => {
                Err(Refused::SubscriptionIsFromConfig(subscriber.into()))
            }
            Some(entry) if entry.filter.is_some() => Ok(()),
            _ if self.subscriptions.in_force() >= SUBSCRIPTIONS => {
                Err(Refused::TooManySubscriptions(SUBSCRIPTIONS))
            }
            _ => Ok(()),
        }
    }

    /// Creates a subscription, or replaces its filter.
    pub fn subscribe(&mut self, subscriber: &str, filter: &Filter) -> Result<(), Refused> {
        self.check_subscription(subscriber)?;
        self.subscriptions.set(subscriber, Some(filter), false, &mut self.changes);
        Ok(())
    }

    /// Ends a subscription. The copies that are on their way still arrive.
    pub fn unsubscribe(&mut self, subscriber: &str) -> Result<(), Refused> {
        self.subscription(subscriber)?;
        self.check_subscription(subscriber)?;
        self.subscriptions.set(subscriber, None, false, &mut self.changes);
        Ok(())
    }

    /// Ends the subscription of a queue that is being deleted, if it has one.
    pub fn forget_subscriber(&mut self, subscriber: &str) {
        self.subscriptions.forget(subscriber, &mut self.changes);
    }

    /// Has these be the config file's subscriptions. Those that it had before, and has no longer, end.
    pub fn set_config_subscriptions(&mut self, filters: &BTreeMap<String, Filter>) {
        let mut ended = Vec::new();
        for (subscriber, entry) in self.subscriptions.after(None) {
            if entry.from_config && !filters.contains_key(subscriber) {
                ended.push(subscriber.to_string());
            }
        }
        for subscriber in ended {
            self.subscriptions.set(&subscriber, None, false, &mut self.changes);
        }
        for (subscriber, filter) in filters {
            self.subscriptions.set(subscriber, Some(filter), true, &mut self.changes);
        }
    }

    /// Takes in a subscription of an export, unless the topic has one for that queue.
    pub fn adopt_subscription(&mut self, subscriber: &str, filter: Option<&Filter>) {
        if self.subscription(subscriber).is_err() {
            self.subscriptions.set(subscriber, filter, false, &mut self.changes);
        }
    }

    /// One queue's subscription.
    pub fn subscription(&self, subscriber: &str) -> Result<Subscription, Refused> {
        let missing = || Refused::NoSuchSubscription(subscriber.into());
        let entry = self.subscriptions.get(subscriber).ok_or_else(missing)?;
        let filter = entry.filter.as_ref().ok_or_else(missing)?.written().clone();
        Ok(Subscription {
            queue: subscriber.into(),
            from_config: entry.from_config,
            types: filter.types,
            lanes: filter.lanes,
            tags: filter.tags,
            headers: filter.headers,
        })
    }

    /// The queues that may have copies of this one's messages, by name from after `cursor`. One whose subscription has
    /// ended has no filter.
    pub fn subscribers(
        &self,
        cursor: Option<&str>,
    ) -> impl Iterator<Item = (&str, Option<&Filter>)> {
        self.subscriptions.after(cursor).map(|(name, entry)| (name, entry.filter.as_deref()))
    }
}
