//! Keeps room for a heavy message, so that light messages don't overtake it forever.
//!
//! A claim that finds its message too heavy for the queue's room reserves that room. The reservation
//! must not outlive the interest in the message, so it lapses unless a claim asks again. Each lapse doubles
//! the length of the next reservation, until that length spans the pauses of even a slow worker.

use doggedly_wire::Span;

use crate::clock_step::ClockStep;
use crate::{Seq, Time};

const FIRST_LENGTH: Span = Span::from_secs(2);
const LONGEST_LENGTH: Span = Span::from_secs(120);

#[derive(Debug, Default)]
pub(crate) struct Reservation {
    held: Option<Held>,
    lapses: u32,
}

#[derive(Clone, Copy, Debug)]
struct Held {
    seq: Seq,
    until: Time,
    is_for_spare_turn: bool,
}

impl Reservation {
    /// The message for which room is kept.
    pub(crate) fn holder(&self) -> Option<Seq> {
        self.held.map(|held| held.seq)
    }

    pub(crate) fn lapses_at(&self) -> Option<Time> {
        self.held.map(|held| held.until)
    }

    pub(crate) fn is_for_spare_turn(&self) -> bool {
        self.held.is_some_and(|held| held.is_for_spare_turn)
    }

    pub(crate) fn keep_for(&mut self, seq: Seq, is_for_spare_turn: bool, now: Time) {
        let doubled = Span::from_millis(FIRST_LENGTH.millis() << self.lapses.min(16));
        self.held = Some(Held { seq, until: now + doubled.min(LONGEST_LENGTH), is_for_spare_turn });
    }

    pub(crate) fn advance(&mut self, now: Time) {
        if self.lapses_at().is_some_and(|at| at <= now) {
            self.held = None;
            self.lapses = self.lapses.saturating_add(1);
        }
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        if let Some(held) = &mut self.held {
            held.until = step.shift(held.until);
        }
    }

    /// Says that this message has gone, or can't go for some other reason than room.
    pub(crate) fn release(&mut self, seq: Seq) {
        if self.holder() == Some(seq) {
            *self = Self::default();
        }
    }
}
