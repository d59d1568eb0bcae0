//! What a queue has yet to tell the queue that its `notify` names.

use doggedly_wire::{DeadReason, Span};
use serde_json::{Value, json};

use crate::change::Changes;
use crate::clock_step::ClockStep;
use crate::{Change, Id, Note, Time};

/// So many deaths in one period get a notice each. The rest get one together, when the period ends.
const DEATHS_TOLD_SINGLY: u32 = 10;
const PERIOD: Span = Span::from_secs(60);

/// Something that needs a person. It holds nothing that a user has put into a message.
#[derive(Clone, Debug)]
pub(crate) enum Notice {
    Dead { id: Id, reason: DeadReason },
    MoreDead { count: u64 },
    SinkDown { cause: String },
    SinkUp { cause: String },
    SinkDisabled { cause: String },
}

impl Notice {
    pub(crate) fn message_type(&self) -> &'static str {
        match self {
            Self::Dead { .. } | Self::MoreDead { .. } => "message.dead",
            Self::SinkDown { .. } => "sink.down",
            Self::SinkUp { .. } => "sink.up",
            Self::SinkDisabled { .. } => "sink.disabled",
        }
    }

    pub(crate) fn body(&self, queue: &str, at: Time) -> Value {
        let mut body = match self {
            Self::Dead { id, reason } => json!({ "id": id, "dead_reason": reason }),
            Self::MoreDead { count } => json!({ "count": count }),
            Self::SinkDown { cause } | Self::SinkUp { cause } | Self::SinkDisabled { cause } => {
                json!({ "cause": cause })
            }
        };
        body["queue"] = queue.into();
        body["at"] = json!(at.timestamp());
        body
    }
}

#[derive(Debug, Default)]
pub(crate) struct Notices {
    /// They become transfers in the next commit, which also has their causes.
    pending: Vec<(Time, Notice)>,
    period: Option<Period>,
}

#[derive(Debug)]
struct Period {
    ends_at: Time,
    told: u32,
    gathered: u64,
    /// The note that has `gathered`, and the count that it has.
    stored: Option<(u64, u64)>,
}

impl Notices {
    pub(crate) fn add(&mut self, notice: Notice, now: Time) {
        self.pending.push((now, notice));
    }

    pub(crate) fn add_death(&mut self, id: Id, reason: DeadReason, now: Time) {
        let period = self.period.get_or_insert(Period {
            ends_at: now + PERIOD,
            told: 0,
            gathered: 0,
            stored: None,
        });
        if period.told < DEATHS_TOLD_SINGLY {
            period.told += 1;
            self.add(Notice::Dead { id, reason }, now);
        } else {
            period.gathered += 1;
        }
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(crate) fn period_end(&self) -> Option<Time> {
        self.period.as_ref().map(|period| period.ends_at)
    }

    pub(crate) fn end_period(&mut self, now: Time, changes: &mut Changes) {
        let Some(period) = self.period.take() else { return };
        if let Some((note, _)) = period.stored {
            changes.push(Change::DropNote(note));
        }
        if period.gathered > 0 {
            self.add(Notice::MoreDead { count: period.gathered }, now);
        }
    }

    /// Gives the notices for the next commit, and has that commit store how many deaths are gathered.
    pub(crate) fn take(&mut self, changes: &mut Changes) -> Vec<(Time, Notice)> {
        if let Some(period) = &mut self.period
            && period.gathered > period.stored.map_or(0, |(_, count)| count)
        {
            let note =
                changes.note(Note::UntoldDeaths { count: period.gathered, until: period.ends_at });
            if let Some((earlier, _)) = period.stored.replace((note, period.gathered)) {
                changes.push(Change::DropNote(earlier));
            }
        }
        std::mem::take(&mut self.pending)
    }

    pub(crate) fn restore(&mut self, count: u64, until: Time, note: u64, now: Time) {
        self.period = Some(Period {
            ends_at: until.min(now + PERIOD),
            told: DEATHS_TOLD_SINGLY,
            gathered: count,
            stored: Some((note, count)),
        });
    }

    pub(crate) fn follow_clock(&mut self, step: ClockStep) {
        if let Some(period) = &mut self.period {
            period.ends_at = step.shift(period.ends_at);
        }
    }
}
