//! The one way in which messages enter, change in and leave the indexes.

use doggedly_wire::{DeadReason, State};

use super::{Event, Queue};
use crate::id::Ids;
use crate::lanes::Lanes;
use crate::order::Standing;
use crate::policy::OnDead;
use crate::ready::{Kind, Ready};
use crate::slot::Slot;
use crate::{Change, End, KeyHash, Policy, Progress, Seq, Terms, Time};

const LANES_KEPT_WHEN_EMPTY: usize = 4;

impl Queue {
    /// Adds a message to the table and to no index. Calls come in ascending order of `seq`.
    pub(super) fn admit(&mut self, seq: Seq, terms: &Terms, progress: Option<Progress>) {
        let (lane, new) = self.lanes.join(&terms.lane);
        if new {
            self.ready.seat(lane);
        }
        self.table.insert(seq, Slot::new(terms, lane, progress, self.now));
        self.ids.add(seq, terms.id);
        self.labels.insert(&terms.keys, seq);
        self.next_seq = seq + 1;
    }

    /// Changes a message's progress, with all that follows from that, and returns its new state.
    pub(super) fn update(
        &mut self,
        seq: Seq,
        change: impl FnOnce(&mut Progress, &Policy, &mut fastrand::Rng),
    ) -> State {
        let holder = self.key_holder(seq);
        self.lift(seq);
        self.reservation.release(seq);

        let slot = self.table.get_mut(seq).expect("a message that is updated is in the table");
        let ended_before = slot.end();
        slot.change_progress(self.now, |progress| change(progress, &self.policy, &mut self.random));
        if expiry(slot, &self.policy).is_some_and(|at| at <= self.now) {
            slot.progress_mut().finish(End::Dead(DeadReason::Expired), self.now);
        }
        let (end, leased) = (slot.end(), slot.lease().is_some());
        if let Some(end) = end.filter(|_| end != ended_before) {
            self.ended(seq, end);
        }

        let state = match end {
            Some(end) if !leased && !self.keeps(end) => {
                self.discard(seq);
                end.state()
            }
            _ => {
                let progress = self.slot_mut(seq).progress_mut().clone();
                self.changes.push(Change::Progress(seq, progress));
                self.place(seq)
            }
        };
        self.pass_key_on(holder, seq);
        if self.finished.len() > self.policy.keep_done_count
            && let Some((_, oldest)) = self.finished.first()
        {
            self.delete(oldest);
        }
        state
    }

    fn ended(&mut self, seq: Seq, end: End) {
        match end {
            End::Done => self.events.push(Event::Done(self.now.since(self.slot(seq).first_due()))),
            End::Dead(reason) => self.events.push(Event::Died(reason)),
            End::Cancelled | End::Erased => {}
        }
        let Some(key) = self.slot(seq).keys().dedup else { return };
        let id = self.ids.id(seq);
        match end {
            End::Done | End::Dead(_) if !self.policy.dedup_window.is_zero() => {
                self.dedup.remember(key, id, end.state(), self.now, &mut self.changes);
            }
            _ => self.dedup.free(key, id, &mut self.changes),
        }
    }

    fn keeps(&self, end: End) -> bool {
        match end {
            End::Done | End::Cancelled => {
                self.policy.keep_done_count > 0 && !self.policy.keep_done.is_zero()
            }
            End::Dead(_) => self.policy.keep_dead.is_none_or(|keep| !keep.is_zero()),
            End::Erased => false,
        }
    }

    /// Forgets a message, whatever its state.
    pub(super) fn delete(&mut self, seq: Seq) {
        let holder = self.key_holder(seq);
        self.lift(seq);
        self.discard(seq);
        self.pass_key_on(holder, seq);
    }

    /// Takes a lifted message out of the table and the store.
    fn discard(&mut self, seq: Seq) {
        let slot = self.table.remove(seq).expect("a message that is deleted is in the table");
        self.labels.remove(slot.keys(), seq);
        self.lanes.leave(slot.lane);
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
        if self.lanes.capacity() > LANES_KEPT_WHEN_EMPTY {
            self.lanes = Lanes::default();
            self.ready = Ready::new(self.policy.members());
        }
    }

    /// A message's order key, and who holds it.
    pub(super) fn key_holder(&self, seq: Seq) -> Option<(KeyHash, Option<Seq>)> {
        let key = self.slot(seq).keys().order?;
        Some((key, self.order.holder(key)))
    }

    /// Blocks the old holder of a key and frees the new one, if a change to `changed` made them differ.
    pub(super) fn pass_key_on(&mut self, before: Option<(KeyHash, Option<Seq>)>, changed: Seq) {
        let Some((key, old)) = before else { return };
        let new = self.order.holder(key);
        for seq in [old, new].into_iter().flatten().filter(|&seq| old != new && seq != changed) {
            self.refresh(seq);
        }
    }

    /// Derives a message's state again, after time has passed or its order key has moved.
    pub(super) fn refresh(&mut self, seq: Seq) {
        self.lift(seq);
        self.place(seq);
        if self.slot(seq).open_to == 0 {
            self.reservation.release(seq);
        }
    }

    /// Changes the policy where messages' places in the indexes depend on it.
    pub(super) fn reindex(&mut self, policy: Policy) {
        self.for_each_message(Self::lift);
        self.policy = policy;
        self.reservation = Default::default();
        self.ready = Ready::new(self.policy.members());
        let mut lanes: Vec<_> = self.lanes.ids().collect();
        lanes.sort_unstable();
        lanes.into_iter().for_each(|lane| self.ready.seat(lane));
        self.place_all();
    }

    /// Places every message. Who holds a key is known only once all have joined their keys' lines.
    pub(super) fn place_all(&mut self) {
        self.for_each_message(|queue, seq| queue.set_in_order(seq, true));
        self.for_each_message(|queue, seq| _ = queue.place_in_line(seq));
    }

    pub(super) fn for_each_message(&mut self, mut visit: impl FnMut(&mut Self, Seq)) {
        let mut start = 0;
        loop {
            let step: Vec<Seq> =
                self.table.iter_from(start).take(4096).map(|(seq, _)| seq).collect();
            let Some(last) = step.last() else { return };
            start = last + 1;
            step.into_iter().for_each(|seq| visit(self, seq));
        }
    }

    pub(super) fn lift(&mut self, seq: Seq) {
        self.set_in_order(seq, false);
        self.set_in_indexes(seq, false);
    }

    pub(super) fn place(&mut self, seq: Seq) -> State {
        self.set_in_order(seq, true);
        self.place_in_line(seq)
    }

    fn place_in_line(&mut self, seq: Seq) -> State {
        let (state, open_to) = self.derive(seq);
        let slot = self.slot_mut(seq);
        (slot.state, slot.open_to) = (state, open_to);
        self.set_in_indexes(seq, true);
        state
    }

    /// A message's state, and how many pool members may claim it.
    fn derive(&self, seq: Seq) -> (State, u8) {
        let slot = self.slot(seq);
        let due = slot.due() <= self.now;
        let state = match slot.end() {
            Some(end) => end.state(),
            None if slot.lease().is_some() => State::Leased,
            None if slot.accepted_at().is_some() => State::Accepted,
            None if !due && slot.started_at().is_none() => State::Scheduled,
            None if slot.keys().order.is_some_and(|key| self.order.holder(key) != Some(seq)) => {
                State::Blocked
            }
            None if !due => State::Retrying,
            None => State::Ready,
        };
        if !(due && matches!(state, State::Ready | State::Accepted)) {
            return (state, 0);
        }
        (
            state,
            self.policy
                .pool
                .as_ref()
                .map_or(1, |pool| pool.turns_come(slot.turns_from(), self.now).max(1)),
        )
    }

    fn set_in_order(&mut self, seq: Seq, present: bool) {
        let slot = self.slot(seq);
        let Some(key) = slot.keys().order else { return };
        let was_delivered = slot.deliveries() > 0;
        let blocks = self.policy.on_dead == OnDead::Block;
        let standing = match slot.end() {
            _ if slot.started_at().is_some() || slot.lease().is_some() => Standing::UnderWay,
            None => Standing::InLine,
            Some(End::Dead(_)) if blocks && was_delivered => Standing::DiedHoldingIt,
            Some(End::Dead(_)) if blocks => Standing::InLine,
            Some(_) => return,
        };
        self.order.set(key, seq, standing, present);
    }

    fn set_in_indexes(&mut self, seq: Seq, present: bool) {
        let slot = self.table.get(seq).expect("a message that is indexed is in the table");
        let lane = &mut self.lanes[slot.lane];
        for count in [&mut self.counts, &mut lane.counts]
            .into_iter()
            .filter_map(|counts| counts.of_mut(slot.state))
        {
            *count = if present { *count + 1 } else { *count - 1 };
        }
        if holds_quota(slot, &self.policy) {
            self.load.adjust(slot.load(), present);
            lane.load.adjust(slot.load(), present);
            if !present {
                self.ready.wake(slot.lane);
            }
        }
        if let Some(at) = timer(slot, &self.policy) {
            self.timers.set(at, seq, present);
        }

        if let Some(ending) = slot.progress().and_then(|progress| progress.ending) {
            let kept = if slot.state == State::Dead { &mut self.dead } else { &mut self.finished };
            if slot.lease().is_none() {
                kept.set(ending.at, seq, present);
            }
            return;
        }
        if let Some(key) = slot.keys().dedup {
            self.dedup.set_live(key, seq, present);
        }
        match slot.accepted_at() {
            Some(at) => self.accepted.set(at, seq, present),
            None if slot.lease().is_some() || slot.expires_at().is_some() => {
                self.ages.exempt.set(slot.lane, slot.first_due(), seq, present);
            }
            None => self.ages.mortal.set(slot.lane, slot.first_due(), seq, present),
        }
        if slot.open_to > 0 {
            if slot.load().weight > 1 {
                self.heavy_due = if present { self.heavy_due + 1 } else { self.heavy_due - 1 };
            }
            if kind(slot) == Kind::Resend {
                self.overdue.set(slot.due(), seq, present);
            }
            let first = self.first_member(seq, slot);
            let members = self.policy.members();
            for member in (0..slot.open_to).map(|rank| (first + rank) % members) {
                self.ready.set(member, kind(slot), slot.lane, (slot.due(), seq), present);
            }
        }
    }

    /// The index of the pool member of rank 0.
    pub(super) fn first_member(&self, seq: Seq, slot: &Slot) -> u8 {
        let Some(pool) = &self.policy.pool else { return 0 };
        match slot.progress().and_then(|progress| progress.first_member) {
            Some(member) => member % pool.size(),
            None => pool.first_member(
                slot.keys().dedup.unwrap_or_else(|| KeyHash::of(&self.ids.id(seq).to_string())),
            ),
        }
    }

    pub(super) fn is_open_to(&self, seq: Seq, member: u8) -> bool {
        let slot = self.slot(seq);
        self.policy.pool.as_ref().map_or(0, |pool| pool.rank(self.first_member(seq, slot), member))
            < slot.open_to
    }
}

pub(super) fn kind(slot: &Slot) -> Kind {
    if slot.accepted_at().is_some() { Kind::Resend } else { Kind::First }
}

pub(super) fn holds_quota(slot: &Slot, policy: &Policy) -> bool {
    slot.lease().is_some() || (policy.resend.hold_quota && slot.state == State::Accepted)
}

/// When a message that is live and not leased expires.
pub(super) fn expiry(slot: &Slot, policy: &Policy) -> Option<Time> {
    if slot.end().is_some() || slot.lease().is_some() {
        return None;
    }
    let max_age = policy.max_age.filter(|_| slot.accepted_at().is_none());
    slot.expires_at().or(max_age.map(|max_age| slot.first_due() + max_age))
}

/// When time next changes a message. `max_age` needs no timer: [`Ages`](crate::ages::Ages) has its order.
fn timer(slot: &Slot, policy: &Policy) -> Option<Time> {
    if let Some(lease) = slot.lease() {
        return Some(lease.expires_at);
    }
    let opens_at = match slot.state {
        State::Done | State::Cancelled | State::Dead | State::Gone | State::Leased => return None,
        State::Blocked => None,
        _ if slot.open_to == 0 => Some(slot.due()),
        _ => (policy.pool.as_ref())
            .filter(|pool| slot.open_to < pool.size())
            .map(|pool| pool.turn(slot.turns_from(), slot.open_to)),
    };
    [opens_at, slot.expires_at()].into_iter().flatten().min()
}
