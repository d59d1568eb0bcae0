//! Takes sends while their queue is still being loaded.

use std::collections::HashSet;

use doggedly_wire::State;

use super::index::Lifted;
use super::{Admitted, Event, Queue};
use crate::change::Changes;
use crate::table::first_due;
use crate::{Change, Id, KeyHash, Message, Metadata, Policy, Seq, Time};

/// How many messages an intake holds. Later sends wait for the load to end.
const MAX_INTAKE_MESSAGES: usize = 100_000;

/// Stands in for a queue that is being loaded, for the sends whose result doesn't depend on what is stored.
/// [`Queue::take_over`] ends it.
#[derive(Debug)]
pub struct Intake {
    policy: Policy,
    epoch: u64,
    first_seq: Seq,
    /// The messages, numbered from `first_seq` on.
    messages: Vec<Metadata>,
    order_keys: HashSet<KeyHash>,
    last_send_at: Time,
    changes: Changes,
}

impl Intake {
    /// An empty intake. `seed` is the one that the [`Loader`](crate::Loader) has, and `next_seq` is above the
    /// number of every stored message.
    pub fn new(policy: &Policy, seed: u64, next_seq: Seq) -> Self {
        Self {
            policy: policy.clone(),
            epoch: seed,
            first_seq: next_seq,
            messages: Vec::new(),
            order_keys: HashSet::new(),
            last_send_at: Time::default(),
            changes: Changes::default(),
        }
    }

    /// Whether this message can be sent here. If not, its send must wait for the loaded queue.
    pub fn takes(&self, message: &Message, now: Time) -> bool {
        if message.metadata.keys.dedup.is_some()
            || self.policy.limits.messages.is_some()
            || self.messages.len() >= MAX_INTAKE_MESSAGES
        {
            return false;
        }
        let Metadata { created_at, run_at, expires_at, .. } = message.metadata;
        let end_of_max_age =
            self.policy.max_age.map(|age| first_due(created_at, run_at, now) + age);
        expires_at.or(end_of_max_age).is_none_or(|at| at > now)
    }

    /// Adds a message that the intake [takes](Intake::takes), and gives it its id. A stored message may hold
    /// any order key, so a message with an order key is called `blocked` unless the queue has never had one.
    pub fn send(&mut self, mut message: Message, now: Time) -> Admitted {
        let seq = self.horizon();
        let id = Id { epoch: self.epoch, counter: seq };
        message.metadata.id = id;

        let mut may_be_blocked = false;
        if let Some(key) = message.metadata.keys.order {
            may_be_blocked = self.first_seq > 0 || !self.order_keys.insert(key);
        }
        let state = if message.metadata.run_at.is_some_and(|run_at| run_at > now) {
            State::Scheduled
        } else if may_be_blocked {
            State::Blocked
        } else {
            State::Ready
        };

        self.last_send_at = self.last_send_at.max(now);
        self.messages.push(message.metadata.clone());
        self.changes.push(Change::Insert(seq, Box::new(message)));
        Admitted { id, state, duplicate: false, replaced: false }
    }

    /// The number that the next message will have.
    pub fn horizon(&self) -> Seq {
        self.first_seq + self.messages.len() as u64
    }

    /// The changes since the last call. No result since then may be passed on until they are stored.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.changes.take()
    }

    /// Whether there are changes to take.
    pub fn has_changes(&self) -> bool {
        !self.changes.list.is_empty()
    }

    /// About how many bytes those changes take to store.
    pub fn pending_bytes(&self) -> usize {
        self.changes.bytes
    }
}

impl Queue {
    /// Takes in the messages that were sent during the load, and the changes that were not yet taken from
    /// the intake. Call it before any send to the queue itself, and call [`Queue::advance`] next.
    pub fn take_over(&mut self, mut intake: Intake) {
        self.now = self.now.max(intake.last_send_at);
        for change in intake.take_changes() {
            self.changes.push(change);
        }
        let next_seq = self.next_seq.max(intake.horizon());
        for metadata in &intake.messages {
            self.events.push(Event::Sent);
            // The load may have read a message that the intake had stored by then.
            if self.find(metadata.id).is_some() {
                continue;
            }
            let seq = metadata.id.counter;
            let is_last = self.table.iter_from(seq).next().is_none();
            assert!(is_last, "an intake numbers its messages above all that are stored");
            self.admit(seq, metadata, None);
            self.place(seq, Lifted::default());
        }
        self.next_seq = next_seq;
    }
}
