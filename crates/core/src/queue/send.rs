//! Taking messages in.

use doggedly_wire::State;

use super::index::Lifted;
use super::{Event, Queue, Refused};
use crate::policy::DedupFrom;
use crate::{Change, Id, KeyHash, Message, Seq, Time};

/// The result of a send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Admitted {
    /// The message's id; for a duplicate, the first message's.
    pub id: Id,
    /// That message's state.
    pub state: State,
    /// Whether the dedup key was taken, so that no message was added.
    pub duplicate: bool,
    /// Whether the send has taken the place of a waiting message.
    pub replaced: bool,
}

impl Queue {
    /// Adds a message and gives it its id. If its dedup key is taken, it is dropped or replaces that key's message.
    pub fn send(&mut self, message: Message) -> Result<Admitted, Refused> {
        if let Some(key) = message.metadata.keys.dedup
            && let Some(duplicate) = self.duplicate_of(key, message.metadata.replaces_duplicate)
        {
            if message.metadata.replaces_duplicate {
                return self.replace(key, message);
            }
            return Ok(duplicate);
        }
        self.check_backlog()?;
        if message.metadata.keys.dedup.is_some() && self.dedup.is_full() {
            return Err(Refused::TooManyDedupKeys(self.dedup.max_ended));
        }
        Ok(self.add(message))
    }

    /// Refuses one more message if the backlog is at its limit.
    pub(super) fn check_backlog(&self) -> Result<(), Refused> {
        match self.policy.limits.messages {
            Some(limit) if self.counts.live() >= limit => Err(Refused::QueueFull(limit)),
            _ => Ok(()),
        }
    }

    pub(super) fn add(&mut self, mut message: Message) -> Admitted {
        let seq = self.next_seq;
        let id = Id { epoch: self.epoch, counter: seq };
        message.metadata.id = id;
        if let Some(key) = message.metadata.keys.dedup
            && self.policy.dedup_from == DedupFrom::Send
        {
            // The state is given only once the message has been deleted.
            self.dedup.remember(key, id, State::Gone, self.now, &mut self.changes);
        }
        self.admit(seq, &message.metadata, None);
        self.changes.push(Change::Insert(seq, Box::new(message)));
        self.events.push(Event::Sent);
        let state = self.place(seq, Lifted::default());
        let state = if self.is_expired(seq) { self.expire(seq) } else { state };
        Admitted { id, state, duplicate: false, replaced: false }
    }

    /// Sets another bound in place of [`MAX_DEDUP_KEYS`](crate::MAX_DEDUP_KEYS). The bound is not stored.
    pub fn set_max_dedup_keys(&mut self, max: u64) {
        self.dedup.max_ended = max;
    }

    /// The result of a send with this dedup key, if the key is taken.
    fn duplicate_of(&self, key: KeyHash, replaces: bool) -> Option<Admitted> {
        // Under `send`, a live message's key is remembered too, unless it was sent under another policy.
        let takes_key = |&seq: &Seq| {
            self.policy.dedup_from == DedupFrom::End
                || replaces
                || Time::floor(self.slot(seq).created_at()) + self.policy.dedup_window > self.now
        };
        let (id, state) = match self.keys.live_with_dedup_key(key, &self.table).filter(takes_key) {
            Some(seq) => (self.ids.id(seq), self.slot(seq).state()),
            None => {
                let remembered = self.dedup.ended(key)?;
                let state = match (remembered.state, self.find(remembered.id)) {
                    (State::Gone, Some(seq)) => self.slot(seq).state(),
                    (state, _) => state,
                };
                (remembered.id, state)
            }
        };
        Some(Admitted { id, state, duplicate: true, replaced: false })
    }
}
