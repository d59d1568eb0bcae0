//! A source's transfers, and which links still need each. `shipping` moves them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use doggedly_dense::DenseMap;

use super::link::{Link, Position, Turn};
use crate::change::Changes;
use crate::{Change, Metadata, Note, Seq, Time};

#[derive(Debug, Default)]
pub(crate) struct Outgoing {
    pub(super) transfers: DenseMap<Box<Transfer>>,
    pub(super) links: BTreeMap<Arc<str>, Link>,
    /// The links whose next shipment may begin, in their order.
    pub(super) line: VecDeque<Arc<str>>,
    pub(super) resting: BTreeSet<(Time, Arc<str>)>,
    /// The links that keep transfers for an export.
    pub(super) keeping: BTreeSet<Arc<str>>,
    /// The links that have a stored position, by that position.
    positions: BTreeSet<(Seq, Arc<str>)>,
    /// How many transfers wait, summed over the links.
    pub(super) waiting: u64,
}

#[derive(Debug)]
pub(super) struct Transfer {
    pub(super) metadata: Metadata,
    /// From when its age counts.
    pub(super) since: Time,
    /// How many links have it.
    links: u32,
    /// The notes that withdraw it from some of its links.
    withdrawals: Vec<u64>,
}

impl Outgoing {
    /// Puts a transfer at the end of the link of each of its destinations.
    pub(crate) fn add(&mut self, seq: Seq, mut metadata: Metadata, now: Time) {
        let destinations = metadata.destinations.as_mut().expect("a transfer has destinations");
        for name in Arc::make_mut(destinations) {
            // So that all transfers share one copy of the name, also after a load.
            if let Some((known, _)) = self.links.get_key_value(name) {
                *name = known.clone();
            }
            let link = self.links.entry(name.clone()).or_default();
            link.waiting.insert(seq);
            if link.turn == Turn::Idle {
                link.turn = Turn::InLine;
                self.line.push_back(name.clone());
            }
        }
        let links = destinations.len() as u32;
        self.waiting += u64::from(links);
        let since = Time::floor(metadata.created_at).min(now);
        let transfer = Transfer { metadata, since, links, withdrawals: Vec::new() };
        self.transfers.insert(seq, Box::new(transfer));
    }

    pub(crate) fn waiting(&self) -> u64 {
        self.waiting
    }

    /// Whether any transfer waits for another queue than this one.
    pub(crate) fn has_any_but_for(&self, destination: &str) -> bool {
        self.waiting > self.links.get(destination).map_or(0, |link| link.waiting.len() as u64)
    }

    /// Since when the first transfer has waited. While an export keeps some that have arrived, that isn't known.
    pub(crate) fn waiting_since(&self) -> Option<Time> {
        if self.waiting == 0 || !self.keeping.is_empty() {
            return None;
        }
        self.transfers.iter_from(0).next().map(|(_, transfer)| transfer.since)
    }

    /// The transfers from `start` on, in their order.
    pub(crate) fn iter_from(&self, start: Seq) -> impl Iterator<Item = (Seq, &Metadata)> {
        self.transfers.iter_from(start).map(|(seq, transfer)| (seq, &transfer.metadata))
    }

    /// The same, of one link.
    pub(crate) fn on_link_from(
        &self,
        destination: &str,
        start: Seq,
    ) -> impl Iterator<Item = (Seq, &Metadata)> {
        let link = self.links.get(destination).into_iter();
        let seqs =
            link.flat_map(move |link| link.kept.range(start..).chain(link.waiting.range(start..)));
        seqs.filter_map(|&seq| Some((seq, &self.transfers.get(seq)?.metadata)))
    }

    /// The destinations for which a transfer below this number waits.
    pub(crate) fn awaiting_destinations(&self, horizon: Seq) -> impl Iterator<Item = &str> {
        let is_awaiting =
            move |link: &Link| link.waiting.first().is_some_and(|&first| first < horizon);
        self.links.iter().filter(move |(_, link)| is_awaiting(link)).map(|(name, _)| &**name)
    }

    /// The destinations whose links have a transfer, whether it waits or is kept.
    pub(crate) fn destinations_of(&self, seq: Seq) -> Vec<Arc<str>> {
        let Some(transfer) = self.transfers.get(seq) else { return Vec::new() };
        let all = transfer.metadata.destinations.iter().flat_map(|names| names.iter());
        all.filter(|name| self.is_on_link(name, seq)).cloned().collect()
    }

    fn is_on_link(&self, destination: &str, seq: Seq) -> bool {
        self.links.get(destination).is_some_and(|link| link.has(seq))
    }

    /// Takes transfers off one link for good, in ascending order, and deletes those that no other link has.
    pub(crate) fn remove(&mut self, destination: &str, seqs: &[Seq], changes: &mut Changes) {
        let Some((name, _)) = self.links.get_key_value(destination) else { return };
        let name = name.clone();
        let link = self.links.get_mut(destination).expect("it was just found");
        let mut next = None;
        for &seq in seqs {
            let was_first = link.first() == Some(seq);
            if link.waiting.remove(&seq) {
                self.waiting -= 1;
            } else if !link.kept.remove(&seq) {
                continue;
            }
            let transfer = self.transfers.get_mut(seq).expect("a link names only what is stored");
            transfer.links -= 1;
            if transfer.links == 0 {
                delete(&mut self.transfers, seq, changes);
            } else if was_first {
                next = Some(seq + 1);
            } else {
                let note = changes.note(Note::Withdrawal { destination: name.clone(), seq });
                transfer.withdrawals.push(note);
            }
        }
        if let Some(next) = next {
            let note = changes.note(Note::LinkPosition { destination: name.clone(), next });
            self.set_position(&name, Position { next, note }, changes);
        }
        self.drop_needless_positions(changes);
        self.forget_if_unused(&name);
    }

    /// Takes a transfer off all its links, and deletes it.
    pub(crate) fn erase(&mut self, seq: Seq, changes: &mut Changes) {
        for name in self.destinations_of(seq) {
            let link = self.links.get_mut(&name).expect("it has the transfer");
            self.waiting -= u64::from(link.waiting.remove(&seq));
            link.kept.remove(&seq);
            self.forget_if_unused(&name);
        }
        delete(&mut self.transfers, seq, changes);
        self.drop_needless_positions(changes);
    }

    /// Takes the oldest transfers that one link keeps for an export off that link.
    pub(crate) fn release_some_kept(&mut self, most: usize, changes: &mut Changes) {
        let Some(name) = self.keeping.pop_first() else { return };
        let Some(link) = self.links.get(&name) else { return };
        let seqs: Vec<Seq> = link.kept.iter().copied().take(most).collect();
        if seqs.len() < link.kept.len() {
            self.keeping.insert(name.clone());
        }
        self.remove(&name, &seqs, changes);
    }

    pub(crate) fn keeps_any(&self) -> bool {
        !self.keeping.is_empty()
    }

    fn set_position(&mut self, name: &Arc<str>, position: Position, changes: &mut Changes) {
        let link = self.links.entry(name.clone()).or_default();
        if let Some(earlier) = link.position.replace(position) {
            self.positions.remove(&(earlier.next, name.clone()));
            changes.push(Change::DropNote(earlier.note));
        }
        self.positions.insert((position.next, name.clone()));
    }

    /// A position says nothing once every transfer below it is deleted.
    pub(crate) fn drop_needless_positions(&mut self, changes: &mut Changes) {
        let oldest = self.transfers.iter_from(0).next().map_or(Seq::MAX, |(seq, _)| seq);
        while self.positions.first().is_some_and(|&(next, _)| next <= oldest) {
            let (_, name) = self.positions.pop_first().expect("it was just seen");
            let position = self.links.get_mut(&name).and_then(|link| link.position.take());
            changes.push(Change::DropNote(position.expect("it was listed").note));
            self.forget_if_unused(&name);
        }
    }

    pub(super) fn forget_if_unused(&mut self, name: &str) {
        if self.links.get(name).is_some_and(Link::is_unused) {
            self.links.remove(name);
        }
    }

    // Loading. The transfers come first, each on all its links, and the notes then take some off.

    pub(crate) fn restore_position(
        &mut self,
        name: &Arc<str>,
        next: Seq,
        note: u64,
        changes: &mut Changes,
    ) {
        self.set_position(name, Position { next, note }, changes);
        let link = self.links.get_mut(name).expect("it has a position");
        let later = link.waiting.split_off(&next);
        for seq in std::mem::replace(&mut link.waiting, later) {
            self.count_one_link_less(seq, changes);
        }
    }

    pub(crate) fn restore_withdrawal(
        &mut self,
        name: &str,
        seq: Seq,
        note: u64,
        changes: &mut Changes,
    ) {
        let Some(transfer) = self.transfers.get_mut(seq) else {
            return changes.push(Change::DropNote(note));
        };
        transfer.withdrawals.push(note);
        if self.links.get_mut(name).is_some_and(|link| link.waiting.remove(&seq)) {
            self.count_one_link_less(seq, changes);
        }
    }

    fn count_one_link_less(&mut self, seq: Seq, changes: &mut Changes) {
        self.waiting -= 1;
        let transfer = self.transfers.get_mut(seq).expect("a link names only what is stored");
        transfer.links -= 1;
        if transfer.links == 0 {
            delete(&mut self.transfers, seq, changes);
        }
    }
}

fn delete(transfers: &mut DenseMap<Box<Transfer>>, seq: Seq, changes: &mut Changes) {
    let transfer = transfers.remove(seq).expect("only a transfer that is stored is deleted");
    for note in transfer.withdrawals {
        changes.push(Change::DropNote(note));
    }
    changes.push(Change::Delete(seq));
}
