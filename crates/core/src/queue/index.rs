//! The one way in which messages enter, change in and leave the indexes.

use std::sync::Arc;

use doggedly_wire::State;

use super::Queue;
use crate::ages::Ages;
use crate::id::{Ids, LaneId};
use crate::key_index::{KeyEntries, KeyIndex};
use crate::lanes::Lanes;
use crate::ready::{Line, Ready, SendKind};
use crate::table::{Kept, Slot, Standing};
use crate::time::earlier;
use crate::{Change, KeyHash, Metadata, Policy, Progress, Seq, Time};

const LANES_KEPT_WHEN_EMPTY: usize = 4;

/// How many messages [`Queue::for_each_message`] lists at a time.
const MESSAGES_PER_LIST: usize = 4096;

/// A message that is in no index but that of keys. Most changes leave its entries there as they are, so those are
/// replaced only when the message is placed or discarded. The default is for a message that has just been admitted.
#[derive(Debug, Default)]
#[must_use = "a message that is lifted must be placed or discarded"]
pub(super) struct Lifted {
    key_entries: KeyEntries,
}

impl Queue {
    /// Adds a message to the table and to no index. Calls come in ascending order of `seq`.
    pub(super) fn admit(&mut self, seq: Seq, metadata: &Metadata, progress: Option<Progress>) {
        let lane = self.join_lane(&metadata.lane);
        self.largest_reply_bytes = self.largest_reply_bytes.max(metadata.reply_bytes);
        self.table.insert(seq, metadata, lane, progress, self.now);
        self.ids.add(seq, metadata.id);
        self.next_seq = seq + 1;
    }

    pub(super) fn join_lane(&mut self, name: &Arc<str>) -> LaneId {
        let (lane, is_new) = self.lanes.join(name);
        if is_new {
            self.ready.add_lane(lane, self.policy.share_of(name));
        }
        lane
    }

    /// Forgets a message, whatever its state.
    pub(super) fn delete(&mut self, seq: Seq) {
        let lifted = self.lift(seq);
        self.discard(seq, lifted);
    }

    /// Takes a message out of the table and the store.
    pub(super) fn discard(&mut self, seq: Seq, lifted: Lifted) {
        self.replace_key_entries(seq, lifted.key_entries, KeyEntries::default());
        self.lanes.leave(self.table.slot(seq).lane());
        self.table.remove(seq);
        self.changes.push(Change::Delete(seq));
        self.free_memory_if_empty();
    }

    /// Gives back the memory that grew with the lanes and the runs of ids, once the last lane is gone. A queue
    /// with few lanes keeps their memory, since it may run empty after every message.
    pub(super) fn free_memory_if_empty(&mut self) {
        if !self.lanes.is_empty() {
            return;
        }
        self.ids = Ids::default();
        self.largest_reply_bytes = 0;
        if self.lanes.capacity() > LANES_KEPT_WHEN_EMPTY {
            self.lanes = Lanes::default();
            self.ages = Ages::default();
            self.ready = Ready::new(self.policy.members());
        }
    }

    /// If this passes an order key on, the old holder is blocked and the new one is freed.
    #[inline]
    fn replace_key_entries(&mut self, seq: Seq, old: KeyEntries, new: KeyEntries) {
        if old == new {
            return;
        }
        let order_key = self.slot(seq).order_key().filter(|_| old.may_pass_order_key_on(new));
        let Some(key) = order_key else { return self.keys.replace(seq, old, new) };
        let old_holder = self.keys.order_holder(key, &self.table);
        self.keys.replace(seq, old, new);
        let new_holder = self.keys.order_holder(key, &self.table);
        if new_holder == old_holder {
            return;
        }
        for holder in [old_holder, new_holder].into_iter().flatten() {
            if holder != seq {
                self.refresh(holder);
            }
        }
    }

    /// Derives a message's state again, after time has passed or its order key has moved.
    pub(super) fn refresh(&mut self, seq: Seq) {
        let lifted = self.lift(seq);
        self.place(seq, lifted);
        if self.slot(seq).open_to() == 0 {
            self.reservation.release(seq);
        }
    }

    /// Changes the policy where messages' places in the indexes depend on it.
    pub(super) fn reindex(&mut self, policy: Policy) {
        self.lift_all();
        self.policy = policy;
        self.reservation = Default::default();
        self.ready = Ready::new(self.policy.members());
        let mut lanes: Vec<_> = self.lanes.ids().collect();
        lanes.sort_unstable();
        for lane in lanes {
            self.ready.add_lane(lane, self.policy.share_of(&self.lanes[lane].name));
        }
        self.place_all();
    }

    /// Takes every message out of the indexes. [`Queue::place_all`] must follow.
    pub(super) fn lift_all(&mut self) {
        self.keys = KeyIndex::default();
        self.for_each_message(|queue, seq| queue.set_in_indexes(seq, false));
    }

    /// Places every message.
    pub(super) fn place_all(&mut self) {
        self.for_each_message(|queue, seq| {
            queue.place_apart_from_keys(seq);
        });
        self.index_all_keys();
    }

    /// Makes the index of keys, for messages that were placed while that was empty. So each that has an order key
    /// stands as blocked, and the holders are freed here.
    pub(super) fn index_all_keys(&mut self) {
        let (keys, holders) = KeyIndex::of(&self.table, self.policy.on_dead);
        self.keys = keys;
        for holder in holders {
            if self.slot(holder).state() == State::Blocked {
                self.set_in_indexes(holder, false);
                self.place_apart_from_keys(holder);
            }
        }
    }

    pub(super) fn for_each_message(&mut self, mut visit: impl FnMut(&mut Self, Seq)) {
        let mut start = 0;
        loop {
            let listed = self.table.iter_from(start).take(MESSAGES_PER_LIST);
            let seqs: Vec<Seq> = listed.map(|(seq, _)| seq).collect();
            let Some(last) = seqs.last() else { return };
            start = last + 1;
            for seq in seqs {
                visit(self, seq);
            }
        }
    }

    /// Takes a message out of the indexes. The message stays in the table.
    pub(super) fn lift(&mut self, seq: Seq) -> Lifted {
        self.set_in_indexes(seq, false);
        Lifted { key_entries: KeyEntries::of(&self.table, seq, self.policy.on_dead) }
    }

    /// Derives a message's state, and puts the message into the indexes that follow from that state.
    pub(super) fn place(&mut self, seq: Seq, lifted: Lifted) -> State {
        let key_entries = KeyEntries::of(&self.table, seq, self.policy.on_dead);
        self.replace_key_entries(seq, lifted.key_entries, key_entries);
        self.place_apart_from_keys(seq)
    }

    /// The rest of [`Queue::place`], which leaves the index of keys alone.
    pub(super) fn place_apart_from_keys(&mut self, seq: Seq) -> State {
        let slot = self.slot(seq);
        let state = self.derive_state(seq, slot);
        let open_to = self.members_open_to(slot, state);
        self.table.set_standing(seq, Standing { state, open_to, kept: self.kept(seq, slot) });
        self.set_in_indexes(seq, true);
        state
    }

    fn derive_state(&self, seq: Seq, slot: Slot<'_>) -> State {
        let is_due = slot.due() <= self.now;
        if let Some(end) = slot.end() {
            end.state()
        } else if slot.lease().is_some() {
            State::Leased
        } else if slot.accepted_at().is_some() {
            State::Accepted
        } else if !is_due && slot.started_at().is_none() {
            State::Scheduled
        } else if slot
            .order_key()
            .is_some_and(|key| self.keys.order_holder(key, &self.table) != Some(seq))
        {
            State::Blocked
        } else if !is_due {
            State::Retrying
        } else {
            State::Ready
        }
    }

    /// How many pool members may claim a message that is in this state.
    fn members_open_to(&self, slot: Slot<'_>, state: State) -> u8 {
        if slot.due() > self.now || !matches!(state, State::Ready | State::Accepted) {
            return 0;
        }
        match &self.policy.pool {
            Some(pool) => pool.turns_come(slot.turns_from(), self.now).max(1),
            None => 1,
        }
    }

    fn set_in_indexes(&mut self, seq: Seq, present: bool) {
        let slot = self.table.slot(seq);
        let Standing { state, open_to, kept } = slot.standing();
        let lane = slot.lane();
        for counts in [&mut self.counts, &mut self.lanes[lane].counts] {
            if let Some(count) = counts.of_mut(state) {
                *count = if present { *count + 1 } else { *count - 1 };
            }
        }
        if holds_quota(slot, &self.policy) {
            self.usage.adjust(slot.usage(), present);
            self.lanes[lane].usage.adjust(slot.usage(), present);
            if !present {
                self.ready.wake(lane);
            }
        }
        if let Some(at) = timer(slot, &self.policy) {
            self.timers.set(at, seq, present);
        }

        if let Some(ending) = slot.progress().and_then(|progress| progress.ending) {
            let timeline = match kept {
                Kept::AsUsual if state == State::Dead => &mut self.dead,
                Kept::AsUsual => &mut self.finished,
                Kept::ForResult => &mut self.with_result,
                Kept::ForMove => &mut self.dead_letters,
                Kept::ForWatcher => return,
            };
            if slot.lease().is_none() {
                timeline.set(ending.at, seq, present);
            }
            return;
        }
        match slot.accepted_at() {
            Some(at) => self.accepted.set(at, seq, present),
            None if slot.lease().is_some() || slot.expires_at().is_some() => {
                self.ages.exempt.set(lane, slot.first_due(), seq, present);
            }
            None => self.ages.under_max_age.set(lane, slot.first_due(), seq, present),
        }
        if open_to > 0 {
            if slot.usage().weight > 1 {
                self.heavy_due = if present { self.heavy_due + 1 } else { self.heavy_due - 1 };
            }
            if send_kind(slot) == SendKind::Resend {
                self.overdue.set(slot.due(), seq, present);
            }
            let first = self.first_member(seq, slot);
            let members = self.policy.members();
            self.ready.count_due(slot.priority(), present);
            for rank in 0..open_to {
                let line = Line { member: (first + rank) % members, kind: send_kind(slot), lane };
                self.ready.set(line, slot.priority(), slot.due(), seq, present);
            }
        }
    }

    /// The index of the pool member of rank 0.
    pub(super) fn first_member(&self, seq: Seq, slot: Slot<'_>) -> u8 {
        let Some(pool) = &self.policy.pool else { return 0 };
        if let Some(member) = slot.progress().and_then(|progress| progress.first_member) {
            return member % pool.size();
        }
        let hash = slot.dedup_key().unwrap_or_else(|| KeyHash::of(&self.ids.id(seq).to_string()));
        pool.first_member(hash)
    }

    pub(super) fn is_open_to(&self, seq: Seq, member: u8) -> bool {
        let slot = self.slot(seq);
        let rank = match &self.policy.pool {
            Some(pool) => pool.rank(self.first_member(seq, slot), member),
            None => 0,
        };
        rank < slot.open_to()
    }
}

pub(super) fn send_kind(slot: Slot<'_>) -> SendKind {
    if slot.accepted_at().is_some() { SendKind::Resend } else { SendKind::First }
}

pub(super) fn holds_quota(slot: Slot<'_>, policy: &Policy) -> bool {
    slot.lease().is_some() || (policy.resend.hold_quota && slot.state() == State::Accepted)
}

/// When a message that is live and not leased expires.
pub(super) fn expiry(slot: Slot<'_>, policy: &Policy) -> Option<Time> {
    if slot.end().is_some() || slot.lease().is_some() {
        return None;
    }
    if let Some(at) = slot.expires_at() {
        return Some(at);
    }
    if slot.accepted_at().is_some() {
        return None;
    }
    Some(slot.first_due() + policy.max_age?)
}

/// When time next changes a message. `max_age` needs no timer: [`Ages`](crate::ages::Ages) has its order.
fn timer(slot: Slot<'_>, policy: &Policy) -> Option<Time> {
    if let Some(lease) = slot.lease() {
        return Some(lease.expires_at);
    }
    let opens_at = match slot.state() {
        State::Done | State::Cancelled | State::Dead | State::Gone | State::Leased => return None,
        State::Blocked => None,
        _ if slot.open_to() == 0 => Some(slot.due()),
        _ => match &policy.pool {
            Some(pool) if slot.open_to() < pool.size() => {
                Some(pool.turn(slot.turns_from(), slot.open_to()))
            }
            _ => None,
        },
    };
    earlier(opens_at, slot.expires_at())
}
