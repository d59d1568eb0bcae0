//! Taking messages in.

use doggedly_wire::State;

use super::index::Lifted;
use super::{Event, Queue, Refused};
use crate::mark::Mark;
use crate::policy::DedupFrom;
use crate::{Change, Id, KeyHash, Message, Note, Seq, Time};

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

    /// What was last given to [`Queue::set_mark`] for this source.
    pub fn mark(&self, source: &str) -> Option<&str> {
        self.marks.get(source).map(|mark| mark.value.as_str())
    }

    /// Keeps a source's mark, which lasts if and only if the sends since the last commit do.
    pub fn set_mark(&mut self, source: &str, value: String) {
        let note = self.changes.note(Note::Mark { source: source.into(), value: value.clone() });
        if let Some(replaced) = self.marks.insert(source.into(), Mark { value, note }) {
            self.changes.push(Change::DropNote(replaced.note));
        }
    }

    /// A number that changes with each load and each [`Queue::change_stamp`]. A source compares the
    /// number with the one that it last saw, to tell whether its sends come too late.
    pub fn stamp(&self) -> u64 {
        self.stamp
    }

    /// Outdates the sends that sources have under way.
    pub fn change_stamp(&mut self) {
        self.stamp = self.stamp.wrapping_add(1);
    }

    /// Every source that has a mark, with that mark.
    pub fn marks(&self) -> impl Iterator<Item = (&str, &str)> {
        self.marks.iter().map(|(source, mark)| (source.as_str(), mark.value.as_str()))
    }

    /// Forgets a source's mark.
    pub fn remove_mark(&mut self, source: &str) {
        if let Some(mark) = self.marks.remove(source) {
            self.changes.push(Change::DropNote(mark.note));
        }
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
