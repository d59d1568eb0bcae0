//! Cancel, retry, replay and erase.

use std::sync::Arc;

use doggedly_wire::State;

use super::{Queue, Selector};
use crate::{Change, Content, End, KeyHash, Message, Metadata, Progress, Seq};

/// What can be done to messages from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Action {
    /// Ends live and dead messages.
    Cancel,
    /// Makes messages that wait for a time due now.
    Retry,
    /// Makes dead messages, and done messages that are named by id or by their state, due again.
    Replay,
    /// Cancels and deletes messages.
    Erase,
}

impl Action {
    /// Narrows a selector to the messages that this action applies to.
    pub fn narrow(self, selector: Selector) -> Selector {
        let may_replay_done = selector.names_ids_or_state();
        selector.only(|state| match self {
            Self::Cancel => state.is_live() || state == State::Dead,
            Self::Retry => matches!(state, State::Scheduled | State::Retrying | State::Accepted),
            Self::Replay => state == State::Dead || (may_replay_done && state == State::Done),
            Self::Erase => true,
        })
    }
}

impl Queue {
    /// Acts on those of `seqs` that still match the [narrowed](Action::narrow) selector, and counts them.
    ///
    /// Select all first and then act: cancelling the `ready` head of an order key makes the next one
    /// `ready`, and a search that ran alongside would take that too.
    pub fn act(&mut self, action: Action, selector: &Selector, seqs: &[Seq]) -> u64 {
        let mut count = 0;
        for &seq in seqs {
            if self.table.get(seq).is_some_and(|slot| self.matches(selector, slot)) {
                match action {
                    Action::Cancel => self.finish(seq, End::Cancelled),
                    Action::Retry => self.retry(seq),
                    Action::Replay => self.replay(seq),
                    Action::Erase => self.erase(seq),
                }
                count += 1;
            }
        }
        count
    }

    /// Replays a message as a copy with a new id, if it still matches the selector. `message` is what the store has of
    /// it. An original that is dead is cancelled, so that it is not replayed twice.
    pub fn replay_as_copy(&mut self, selector: &Selector, mut message: Message) -> bool {
        let found = self.find(message.metadata.id);
        let Some(seq) = found.filter(|&seq| self.matches(selector, self.slot(seq))) else {
            return false;
        };
        let slot = self.slot(seq);
        let is_dead = slot.state() == State::Dead;
        // A copy would go behind the later messages of its order key, which have waited for this one.
        if is_dead && slot.order_key().is_some() {
            self.replay(seq);
            return true;
        }
        // A copy of a copy names the first original, so the list of ancestors doesn't grow.
        if !self.is_replay(slot) {
            message.set_provenance(Arc::new(self.provenance_of_copy(seq)));
        } else if !is_dead && let Some(provenance) = &mut message.metadata.provenance {
            // It repeats work that is done by now, however the first original has ended.
            let original = Arc::make_mut(provenance).ancestors.last_mut();
            original.expect("a replay has an original").was_dead = false;
        }
        if is_dead {
            self.cancel_for_copy(seq);
        }
        message.clear_for_copy(self.now);
        message.metadata.expires_at.take_if(|expires_at| *expires_at <= self.now);
        self.add(message);
        true
    }

    /// Cancels a dead message whose copy takes its place. Any other cancel frees the dedup key, but here a repeat of the send is a duplicate still.
    pub(super) fn cancel_for_copy(&mut self, seq: Seq) {
        let taken_key =
            self.slot(seq).dedup_key().and_then(|key| Some((key, self.dedup.ended(key)?)));
        self.finish(seq, End::Cancelled);
        if let Some((key, taken)) = taken_key
            && self.dedup.ended(key).is_none()
        {
            self.dedup.remember(key, taken.id, taken.state, taken.at, &mut self.changes);
        }
    }

    /// The part of a retry that needs no message: has a stopped sink probe, and ends the rest of one
    /// lane or of all.
    pub fn end_rests(&mut self, lane: Option<&str>, all_lanes: bool) {
        if all_lanes {
            while let Some((_, lane)) = self.lanes.next_rest_end() {
                self.end_rest(lane);
            }
        }
        self.breaker.probe_at_once(self.now);
        if let Some(lane) = lane.and_then(|name| self.lanes.find(name)) {
            self.end_rest(lane);
        }
    }

    /// Frees a dedup key whose message has ended, even one that was deleted since.
    pub fn free_dedup_key(&mut self, key: KeyHash) {
        self.dedup.forget(key, &mut self.changes);
    }

    /// Frees up to `limit` dedup keys of ended messages, and says whether that was all.
    pub fn free_dedup_keys(&mut self, limit: usize) -> bool {
        for _ in 0..limit {
            let Some((_, key)) = self.dedup.oldest() else { return true };
            self.free_dedup_key(key);
        }
        false
    }

    pub(super) fn finish(&mut self, seq: Seq, end: End) {
        let now = self.now;
        self.update(seq, |progress, _, _| progress.finish(end, now));
    }

    fn retry(&mut self, seq: Seq) {
        let now = self.now;
        self.end_rest(self.slot(seq).lane());
        self.update(seq, |progress, _, _| {
            progress.due = progress.due.min(now);
            progress.first_due = progress.first_due.min(now);
            progress.turns_from = progress.turns_from.min(now);
        });
    }

    fn replay(&mut self, seq: Seq) {
        self.drop_result(seq);
        let now = self.now;
        self.update(seq, |progress, _, _| {
            // Work that died goes on where it stopped. Work that was done begins anew.
            let was_done = progress.end() == Some(End::Done);
            *progress = Progress {
                failed_before_replay: progress.has_ever_failed(),
                checkpoint_bytes: if was_done { 0 } else { progress.checkpoint_bytes },
                due: now,
                first_due: now,
                turns_from: now,
                deliveries: progress.deliveries,
                started_at: progress.lease.as_ref().map(|lease| lease.granted_at),
                lease: progress.lease.take(),
                replayed: true,
                ..Progress::default()
            };
        });
    }

    fn erase(&mut self, seq: Seq) {
        let slot = self.slot(seq);
        if slot.lease().is_some() {
            let metadata = Metadata {
                id: self.ids.id(seq),
                lane: self.lanes[slot.lane()].name.clone(),
                ..slot.shell()
            };
            self.changes.push(Change::Delete(seq));
            let shell = Message { metadata, content: Content::default() };
            self.changes.push(Change::Insert(seq, Box::new(shell)));
        }
        self.finish(seq, End::Erased);
    }
}
