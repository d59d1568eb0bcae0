//! Exact rates: each delivery counts until its window has passed, through restarts too.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use doggedly_wire::{Rate, Span};

use crate::change::Changes;
use crate::clock_step::ClockStep;
use crate::{Change, Meter, Note, Policy, Time};

#[derive(Debug, Default)]
pub(crate) struct Rates {
    windows: BTreeMap<Meter, Window>,
    /// Each meter, at the time when its oldest deliveries stop counting.
    expiries: BTreeSet<(Time, Meter)>,
    /// The meters that the claim under way has used.
    unsaved: Vec<Meter>,
}

#[derive(Debug, Default)]
struct Window {
    used: u64,
    /// Deliveries of the claim under way, which become one [`Spend`] when it ends.
    unsaved: u32,
    spends: VecDeque<Spend>,
}

#[derive(Debug)]
struct Spend {
    at: Time,
    count: u32,
    note: u64,
}

fn rate_of(meter: &Meter, policy: &Policy) -> Option<Rate> {
    match meter {
        Meter::Queue => policy.limits.rate,
        Meter::Resend => Some(policy.resend.rate),
        Meter::Lane(name) => policy.limits_of(name).rate,
    }
}

impl Window {
    /// When the oldest deliveries stop counting.
    fn expiry(&self, meter: &Meter, policy: &Policy) -> Option<Time> {
        let oldest = self.spends.front()?;
        // The policy may have dropped the rate since.
        let length = rate_of(meter, policy).map_or(Span::ZERO, |rate| rate.window);
        Some(oldest.at + length)
    }
}

impl Rates {
    /// How many more deliveries the meter allows now.
    pub(crate) fn left(&self, meter: &Meter, policy: &Policy) -> u64 {
        let Some(rate) = rate_of(meter, policy) else { return u64::MAX };
        let used = self.windows.get(meter).map_or(0, |window| window.used);
        u64::from(rate.count).saturating_sub(used)
    }

    /// When a meter that is used up next frees a delivery.
    pub(crate) fn frees_at(&self, meter: &Meter, policy: &Policy) -> Option<Time> {
        self.windows.get(meter)?.expiry(meter, policy)
    }

    /// Counts one delivery. [`Rates::save`] must follow before time moves on.
    pub(crate) fn spend(&mut self, meter: Meter, policy: &Policy) {
        if rate_of(&meter, policy).is_none() {
            return;
        }
        let window = self.windows.entry(meter.clone()).or_default();
        window.used += 1;
        window.unsaved += 1;
        if window.unsaved == 1 {
            self.unsaved.push(meter);
        }
    }

    pub(crate) fn save(&mut self, now: Time, policy: &Policy, changes: &mut Changes) {
        for meter in std::mem::take(&mut self.unsaved) {
            let window =
                self.windows.get_mut(&meter).expect("a meter with unsaved deliveries has a window");
            let count = std::mem::take(&mut window.unsaved);
            window.used -= u64::from(count);
            let note = changes.note(Note::Spent { meter: meter.clone(), at: now, count });
            self.add(meter, now, count, note, policy);
        }
    }

    /// Counts deliveries that have a note. A meter's calls come in order of time.
    pub(crate) fn add(&mut self, meter: Meter, at: Time, count: u32, note: u64, policy: &Policy) {
        let window = self.windows.entry(meter.clone()).or_default();
        window.used += u64::from(count);
        window.spends.push_back(Spend { at, count, note });
        if window.spends.len() == 1
            && let Some(at) = window.expiry(&meter, policy)
        {
            self.expiries.insert((at, meter));
        }
    }

    pub(crate) fn next_expiry(&self) -> Option<Time> {
        self.expiries.first().map(|(at, _)| *at)
    }

    /// Stops counting the deliveries that are next to expire, and returns their meter.
    pub(crate) fn expire_next(&mut self, policy: &Policy, changes: &mut Changes) -> Option<Meter> {
        let (_, meter) = self.expiries.pop_first()?;
        let window = self.windows.get_mut(&meter)?;
        let spend = window.spends.pop_front()?;
        window.used -= u64::from(spend.count);
        changes.push(Change::DropNote(spend.note));
        if let Some(at) = window.expiry(&meter, policy) {
            self.expiries.insert((at, meter.clone()));
        } else {
            self.windows.remove(&meter);
        }
        if self.windows.is_empty() {
            *self = Self::default(); // Emptied B-trees keep their root nodes.
        }
        Some(meter)
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep, policy: &Policy, changes: &mut Changes) {
        for (meter, window) in &mut self.windows {
            let spends = window.spends.make_contiguous();
            for spend in spends.iter_mut() {
                spend.at = step.moment(spend.at);
            }
            // A load needs a meter's notes in order of time, so all of them are written again.
            spends.sort_by_key(|spend| spend.at);
            for spend in spends {
                changes.push(Change::DropNote(spend.note));
                let note = Note::Spent { meter: meter.clone(), at: spend.at, count: spend.count };
                spend.note = changes.note(note);
            }
        }
        self.apply(policy);
    }

    /// Works out anew when each meter's oldest deliveries stop counting.
    pub(crate) fn apply(&mut self, policy: &Policy) {
        self.expiries.clear();
        for (meter, window) in &self.windows {
            if let Some(at) = window.expiry(meter, policy) {
                self.expiries.insert((at, meter.clone()));
            }
        }
    }
}
