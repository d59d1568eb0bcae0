//! A queue's part in moving messages: as their source, and as their destination. [`crate::moves`] has the design.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use doggedly_wire::{DeadReason, HoldPurpose, Link, Settled, Span, State};

use super::{Queue, Refused, Selected, Selector};
use crate::{
    Ancestor, Change, Descent, End, HighestNumber, Id, Message, Metadata, Provenance, Receipt,
    Received, Seq, Shipment, Verdict,
};

/// How many transfers one call of [`Queue::select_transfers`] looks at.
const TRANSFERS_PER_STEP: usize = 20_000;

/// A message that is to be sent if its report ends another as done.
#[derive(Clone, Debug)]
pub struct FollowUp {
    /// The queue that is to get it.
    pub destination: Arc<str>,
    /// The message.
    pub message: Message,
}

/// One transfer of a shipment, as its destination gets it.
#[derive(Clone, Debug)]
pub struct Arriving {
    /// Its id is the transfer's number.
    pub message: Message,
    /// Whether it is to be stored dead if the queue is full.
    pub is_overdue: bool,
}

/// A transfer as an export needs it.
#[derive(Clone, Debug)]
pub struct TransferView {
    /// The key under which the store has it.
    pub seq: Seq,
    /// The queues that an import must ship it to.
    pub destinations: Vec<Arc<str>>,
    /// About how long it is as JSON.
    pub bytes: usize,
}

impl Queue {
    // As a source.

    /// Takes a holder's report as [`Queue::settle`] does. If and only if that makes the message done, the follow-ups
    /// are sent.
    pub fn settle_then(
        &mut self,
        receipt: Receipt,
        verdict: &Verdict,
        follow_ups: Vec<FollowUp>,
    ) -> Result<Settled, Refused> {
        let not_yet_done =
            self.find(receipt.id).filter(|&seq| self.slot(seq).state() != State::Done);
        let parent = not_yet_done.map(|seq| self.as_ancestor(seq));
        let settled = self.settle(receipt, verdict)?;
        if let Some(parent) = parent
            && settled.state == State::Done
        {
            let provenance =
                Arc::new(Provenance { kind: Descent::FollowUp, ancestors: vec![parent] });
            for FollowUp { destination, mut message } in follow_ups {
                message.set_provenance(provenance.clone());
                self.add_transfer(message, vec![destination]);
            }
        }
        Ok(settled)
    }

    pub(super) fn as_ancestor(&self, seq: Seq) -> Ancestor {
        let slot = self.slot(seq);
        Ancestor {
            queue: self.name.clone(),
            id: self.ids.id(seq),
            created_at: slot.created_at(),
            dedup: slot.dedup_key(),
            was_dead: slot.state() == State::Dead,
        }
    }

    pub(super) fn add_transfer(&mut self, mut message: Message, destinations: Vec<Arc<str>>) {
        message.metadata.id = Id { epoch: self.epoch, counter: self.next_seq };
        self.adopt_transfer(message, destinations);
    }

    /// Takes in a transfer that has its number, as one of an export has.
    pub fn adopt_transfer(&mut self, mut message: Message, destinations: Vec<Arc<str>>) {
        let seq = self.next_seq;
        self.next_seq += 1;
        message.metadata.destinations = Some(Arc::new(destinations));
        self.outgoing.add(seq, message.metadata.clone(), self.now);
        self.changes.push(Change::Insert(seq, Box::new(message)));
    }

    /// Whether an import keeps messages from leaving for other queues.
    pub fn is_held_for_import(&self) -> bool {
        self.holds.has(HoldPurpose::Import)
    }

    /// Whether [`Queue::begin_shipment`] may have one.
    pub fn has_shipment(&self) -> bool {
        self.outgoing.has_shipment() && !self.is_held_for_import()
    }

    /// The next transfers of the link whose turn it is. They may leave once the changes up to here are stored.
    pub fn begin_shipment(&mut self) -> Option<Shipment> {
        if self.is_held_for_import() {
            return None;
        }
        self.outgoing.begin_shipment(self.now, self.policy.max_age)
    }

    /// Takes the destination's answer to a shipment, or else the cause for which none came.
    pub fn end_shipment(&mut self, shipment: &Shipment, answer: Result<Received, String>) {
        let keep = self.holds.has(HoldPurpose::Export);
        self.outgoing.end_shipment(shipment, answer, keep, self.now, &mut self.changes);
    }

    /// Whether any transfer among these numbers has yet to reach a destination that is neither full nor away.
    pub fn is_moving(&self, seqs: Range<Seq>) -> bool {
        !self.is_held_for_import() && self.outgoing.is_moving(seqs)
    }

    /// Another queue for which a transfer below this number waits, if there is one.
    pub fn awaiting_destination(&self, horizon: Seq) -> Option<&str> {
        self.outgoing.awaiting_destinations(horizon).find(|name| **name != *self.name)
    }

    /// Up to `limit` links on which transfers wait, the longest first; or only the one to `destination`.
    pub fn links(&self, destination: Option<&str>, limit: usize) -> Vec<Link> {
        let mut links = self.outgoing.longest_links(&self.name, destination, limit, self.now);
        for link in links.iter_mut().filter(|_| self.is_held_for_import()) {
            link.cause = Some(
                "an import has not ended; run it again, with --partial if its file is damaged"
                    .into(),
            );
        }
        links
    }

    /// Sets or renews a hold. Call [`Queue::advance`] next, which ends one that has no length.
    pub fn hold(&mut self, purpose: HoldPurpose, export: String, length: Span) {
        self.holds.set(purpose, export, self.now + length, &mut self.changes);
    }

    /// The transfers from `start` on, with those that are kept for an export.
    pub fn transfers(&self, start: Seq) -> impl Iterator<Item = TransferView> {
        self.outgoing.iter_from(start).map(|(seq, metadata)| {
            let destinations = self.outgoing.destinations_of(seq);
            let names: usize = destinations.iter().map(|name| name.len() + 3).sum();
            TransferView { seq, destinations, bytes: metadata.reply_bytes as usize + names }
        })
    }

    /// Finds up to `limit` transfers from `start` on that match any of the selectors, of all links or of the one to
    /// `destination`. It looks at a bounded number.
    pub fn select_transfers(
        &self,
        selectors: &[Selector],
        destination: Option<&str>,
        start: Seq,
        limit: usize,
    ) -> Selected {
        let mut seqs = Vec::new();
        let transfers: Box<dyn Iterator<Item = (Seq, &Metadata)>> = match destination {
            Some(name) => Box::new(self.outgoing.on_link_from(name, start)),
            None => Box::new(self.outgoing.iter_from(start)),
        };
        for (looked_at, (seq, metadata)) in transfers.enumerate() {
            if looked_at == TRANSFERS_PER_STEP || seqs.len() == limit {
                return Selected { seqs, next: Some(seq) };
            }
            if selectors.iter().any(|selector| selector.matches_transfer(metadata)) {
                seqs.push(seq);
            }
        }
        Selected { seqs, next: None }
    }

    /// The queues that any of these transfers is bound for.
    pub fn destinations_of(&self, seqs: &[Seq]) -> BTreeSet<Arc<str>> {
        seqs.iter().flat_map(|&seq| self.outgoing.destinations_of(seq)).collect()
    }

    /// Takes transfers that were just selected off the link to `destination`, or off all links. A shipment that is
    /// under way may still have them.
    pub fn erase_transfers(&mut self, destination: Option<&str>, seqs: &[Seq]) {
        match destination {
            Some(name) => self.outgoing.remove(name, seqs, &mut self.changes),
            None => {
                for &seq in seqs {
                    self.outgoing.erase(seq, &mut self.changes);
                }
            }
        }
    }

    // As a destination.

    /// Takes in a shipment in its order, as far as there is room, and passes over what has come before.
    pub fn receive(&mut self, source: &str, shipment: Vec<Arriving>) -> Received {
        let mut numbers = self.sources.numbers_of(source);
        let mut count = 0;
        let mut was_refused = false;
        for Arriving { message, is_overdue } in shipment {
            let number = message.metadata.id;
            if numbers.has_had(number) {
                numbers.note_repeat(number);
            } else {
                was_refused = self.take_in(message, is_overdue).is_err();
                if was_refused {
                    break;
                }
                numbers.raise(number, self.now);
            }
            count += 1;
        }
        self.sources.keep(source, numbers, &mut self.changes);
        let limit = self.policy.limits.messages;
        let room = limit.map(|limit| limit.saturating_sub(self.counts.live()));
        Received { count, room: if was_refused { Some(0) } else { room } }
    }

    fn take_in(&mut self, mut message: Message, is_overdue: bool) -> Result<(), Refused> {
        message.metadata.destinations = None;
        message.metadata.created_at = self.now.timestamp();
        if !is_overdue {
            return self.send(message).map(drop);
        }
        if self.send(message.clone()).is_err() {
            let seq = self.next_seq;
            if self.add(message).state.is_live() {
                self.finish(seq, End::Dead(DeadReason::QueueFull));
            }
        }
        Ok(())
    }

    /// The queues that ship to this one, have done so, or have it as a subscriber; each with the numbers that have come.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &[HighestNumber])> {
        self.sources.iter()
    }

    /// Takes in a source of an export.
    pub fn adopt_source(&mut self, source: &str, adopted: Vec<HighestNumber>) {
        let mut numbers = self.sources.numbers_of(source);
        for number in adopted {
            numbers.adopt(number);
        }
        self.sources.keep(source, numbers, &mut self.changes);
    }
}
