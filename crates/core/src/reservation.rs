//! Keeps room for a heavy message, so that light ones don't overtake it forever.
//!
//! A claim that finds its message too heavy for the queue's room reserves that room. The reservation
//! must not outlive the interest in it, so it lapses unless it is asked for again. Each lapse doubles
//! the next one's term, until that spans the pauses of even a slow worker.

use doggedly_wire::Span;

use crate::clock_step::ClockStep;
use crate::{Seq, Time};

const FIRST_TERM: Span = Span::from_secs(2);
const LONGEST_TERM: Span = Span::from_secs(120);

#[derive(Debug, Default)]
pub(crate) struct Reservation {
    held: Option<(Seq, Time)>,
    lapses: u32,
}

impl Reservation {
    pub(crate) fn holder(&self) -> Option<Seq> {
        self.held.map(|(seq, _)| seq)
    }

    pub(crate) fn lapses_at(&self) -> Option<Time> {
        self.held.map(|(_, until)| until)
    }

    pub(crate) fn keep_for(&mut self, seq: Seq, now: Time) {
        let term = Span::from_millis(FIRST_TERM.millis() << self.lapses.min(16)).min(LONGEST_TERM);
        self.held = Some((seq, now + term));
    }

    pub(crate) fn advance(&mut self, now: Time) {
        if self.held.take_if(|(_, until)| *until <= now).is_some() {
            self.lapses = self.lapses.saturating_add(1);
        }
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        if let Some((_, until)) = &mut self.held {
            *until = step.shift(*until);
        }
    }

    /// `seq` has gone, or can't go for some other reason than room.
    pub(crate) fn release(&mut self, seq: Seq) {
        if self.holder() == Some(seq) {
            *self = Self::default();
        }
    }
}
