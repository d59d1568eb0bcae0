//! Which link ships next, what it ships, and what follows from the destination's answer.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use doggedly_wire::{self as wire, Span, limits};
use serde::{Deserialize, Serialize};

use super::link::{Link, Turn};
use super::outgoing::Outgoing;
use crate::change::Changes;
use crate::clock_step::ClockStep;
use crate::{Seq, Time};

/// The links share so many bytes, so that a shipment is smaller where there are many.
const BYTES_OF_ALL_SHIPMENTS: usize = 16 << 20;
const LEAST_SHIPMENT_BYTES: usize = 16 << 10;
const MOST_SHIPMENT_BYTES: usize = 1 << 20;

/// A link rests twice as long after each shipment that moves nothing, up to the longest rest.
const FIRST_REST_MILLIS: u64 = 5;
const LONGEST_REST_MILLIS: u64 = 1000;
/// Where many links rest, each rests longer, so that they ask about 500 times a second in all.
const REST_MILLIS_PER_LINK: u64 = 2;

/// The next transfers of one link. With none, it only asks whether the destination is there and has room.
#[derive(Clone, Debug)]
pub struct Shipment {
    /// The queue that is to get them.
    pub destination: Arc<str>,
    /// In their order.
    pub transfers: Vec<Shipped>,
    /// About how much memory their messages take.
    pub bytes: usize,
}

/// One transfer of a shipment.
#[derive(Clone, Copy, Debug)]
pub struct Shipped {
    /// The key under which the store has it.
    pub seq: Seq,
    /// Whether it has waited for `max_age`, so that a full destination is to store it dead.
    pub is_overdue: bool,
}

/// A destination's answer to a shipment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Received {
    /// It has so many of the first transfers, from now or from before. It had no room for the next.
    pub count: usize,
    /// How many more messages it has room for, if it has a limit.
    pub room: Option<u64>,
}

impl Outgoing {
    pub(crate) fn has_shipment(&self) -> bool {
        !self.line.is_empty()
    }

    /// Links take turns, and each has one shipment under way at most.
    pub(crate) fn begin_shipment(&mut self, now: Time, max_age: Option<Span>) -> Option<Shipment> {
        loop {
            let name = self.line.pop_front()?;
            let link = self.link_mut(&name);
            if link.waiting.is_empty() {
                link.turn = Turn::Idle;
                self.forget_if_unused(&name);
                continue;
            }
            link.turn = Turn::Shipping;
            return Some(self.fill(name, now, max_age));
        }
    }

    fn fill(&self, destination: Arc<str>, now: Time, max_age: Option<Span>) -> Shipment {
        let link = &self.links[&destination];
        let mut shipment = Shipment { destination, transfers: Vec::new(), bytes: 0 };
        if link.failure.is_some() {
            return shipment;
        }
        let most_bytes = (BYTES_OF_ALL_SHIPMENTS / self.links.len())
            .clamp(LEAST_SHIPMENT_BYTES, MOST_SHIPMENT_BYTES);
        for &seq in link.waiting.iter().take(limits::ENTRIES) {
            let transfer = self.transfers.get(seq).expect("a link names only what is stored");
            let is_overdue = max_age.is_some_and(|max_age| transfer.since + max_age <= now);
            let bytes = shipment.bytes + transfer.metadata.reply_bytes as usize;
            let has_room = link.room.is_none_or(|room| (shipment.transfers.len() as u64) < room);
            if !(has_room || is_overdue) || (bytes > most_bytes && shipment.bytes > 0) {
                break;
            }
            shipment.transfers.push(Shipped { seq, is_overdue });
            shipment.bytes = bytes;
        }
        shipment
    }

    /// With `keep`, the transfers that have arrived stay stored, until [`Outgoing::release_some_kept`].
    pub(crate) fn end_shipment(
        &mut self,
        shipment: &Shipment,
        answer: Result<Received, String>,
        keep: bool,
        now: Time,
        changes: &mut Changes,
    ) {
        let name = &shipment.destination;
        let link = self.link_mut(name);
        let had_obstacle = link.obstacle().is_some();
        let mut count = 0;
        match answer {
            Ok(received) => {
                count = received.count;
                link.room = received.room;
                link.failure = None;
            }
            Err(cause) => link.failure = Some(cause),
        }
        if count > 0 {
            link.vain_tries = 0;
        } else if had_obstacle {
            link.vain_tries = link.vain_tries.saturating_add(1);
        }

        let arrived: Vec<Seq> =
            shipment.transfers.iter().take(count).map(|shipped| shipped.seq).collect();
        if keep || !link.kept.is_empty() {
            self.keep_for_export(name, &arrived);
        } else {
            self.remove(name, &arrived, changes);
        }
        self.set_next_turn(name, now);
    }

    fn keep_for_export(&mut self, name: &Arc<str>, arrived: &[Seq]) {
        let link = self.links.get_mut(name).expect("a link lasts until its shipment has ended");
        for seq in arrived {
            if link.waiting.remove(seq) {
                link.kept.insert(*seq);
                self.waiting -= 1;
            }
        }
        self.keeping.insert(name.clone());
    }

    fn set_next_turn(&mut self, name: &Arc<str>, now: Time) {
        let longest = LONGEST_REST_MILLIS.max(self.resting.len() as u64 * REST_MILLIS_PER_LINK);
        let link = self.link_mut(name);
        if link.waiting.is_empty() {
            link.turn = Turn::Idle;
            link.room = None;
            link.failure = None;
            self.forget_if_unused(name);
        } else if link.obstacle().is_some() {
            let rest = (FIRST_REST_MILLIS << link.vain_tries.min(20)).min(longest);
            let until = now + Span::from_millis(rest);
            link.turn = Turn::Resting(until);
            self.resting.insert((until, name.clone()));
        } else {
            link.turn = Turn::InLine;
            self.line.push_back(name.clone());
        }
    }

    fn link_mut(&mut self, name: &str) -> &mut Link {
        self.links.get_mut(name).expect("only an idle link is forgotten")
    }

    pub(crate) fn next_rest_end(&self) -> Option<Time> {
        self.resting.first().map(|&(until, _)| until)
    }

    pub(crate) fn end_next_rest(&mut self) {
        if let Some((_, name)) = self.resting.pop_first() {
            self.link_mut(&name).turn = Turn::InLine;
            self.line.push_back(name);
        }
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        while !self.resting.is_empty() {
            self.end_next_rest();
        }
        let seqs: Vec<Seq> = self.transfers.iter_from(0).map(|(seq, _)| seq).collect();
        for seq in seqs {
            let transfer = self.transfers.get_mut(seq).expect("it was just listed");
            transfer.since = step.moment(transfer.since);
        }
    }

    /// Whether any of these transfers waits on a link that has no obstacle.
    pub(crate) fn is_moving(&self, seqs: Range<Seq>) -> bool {
        let mut transfers = self.iter_from(seqs.start).take_while(|&(seq, _)| seq < seqs.end);
        transfers.any(|(seq, metadata)| {
            let names = metadata.destinations.iter().flat_map(|names| names.iter());
            let mut links = names.filter_map(|name| self.links.get(name));
            links.any(|link| link.waiting.contains(&seq) && link.obstacle().is_none())
        })
    }

    /// The links on which most waits, of all or only of the one to `destination`.
    pub(crate) fn longest_links(
        &self,
        source: &str,
        destination: Option<&str>,
        limit: usize,
        now: Time,
    ) -> Vec<wire::Link> {
        let mut links: Vec<_> = match destination {
            Some(name) => self.links.get_key_value(name).into_iter().collect(),
            None => self.links.iter().collect(),
        };
        links.sort_by_key(|(_, link)| Reverse(link.waiting.len()));
        let describe = |(name, link): (&Arc<str>, &Link)| {
            let oldest = self.transfers.get(*link.waiting.first()?)?;
            Some(wire::Link {
                from: source.into(),
                to: name.to_string(),
                waiting: link.waiting.len() as u64,
                oldest_age_seconds: now.since(oldest.since).duration().as_secs_f64(),
                cause: link.obstacle().map(String::from),
            })
        };
        links.into_iter().take(limit).filter_map(describe).collect()
    }
}
