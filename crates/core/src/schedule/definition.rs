//! A schedule as its user has set it, checked.

use doggedly_timetable::Timetable;
use doggedly_wire::limits::{BODY_BYTES, SCHEDULE_MESSAGE_BYTES, check_label};
use doggedly_wire::{self as wire, Body, Missed, Overlap, Size, Timestamp};
use serde::{Deserialize, Serialize};

use crate::accept::{BadMessage, accept};
use crate::{Message, Time};

const DEFAULT_ZONE: &str = "UTC";
/// How many missed ticks `missed = "all"` sends at most.
const MAX_MISSED_TICKS: usize = 1000;

/// When to send which message. Its JSON is the API's, with every default written out.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "wire::Schedule", try_from = "wire::Schedule")]
pub struct Schedule {
    written: wire::Schedule,
    timetable: Timetable,
}

impl TryFrom<wire::Schedule> for Schedule {
    type Error = BadMessage;

    fn try_from(mut written: wire::Schedule) -> Result<Self, BadMessage> {
        let timetable = timetable_of(&mut written).map_err(BadMessage::Invalid)?;
        let message = written.message.get_or_insert_default();
        if message.body.is_none() && message.body_base64.is_none() {
            message.body = Some(Body::Text(String::new()));
        }
        check_message(message).map_err(BadMessage::Invalid)?;
        written.missed.get_or_insert(Missed::Latest);
        written.overlap.get_or_insert(Overlap::Allow);
        written.paused.get_or_insert(false);
        Ok(Self { written, timetable })
    }
}

impl From<Schedule> for wire::Schedule {
    fn from(schedule: Schedule) -> Self {
        schedule.written
    }
}

fn timetable_of(written: &mut wire::Schedule) -> Result<Timetable, String> {
    let timetable = match (&written.cron, written.every) {
        (Some(cron), None) => {
            let zone = written.time_zone.get_or_insert_with(|| DEFAULT_ZONE.into());
            check_label("cron", &cron.replace('\t', " "))?;
            check_label("time_zone", zone)?;
            Timetable::cron(cron, zone)
        }
        (None, Some(interval)) => {
            if written.time_zone.take().is_some_and(|zone| !zone.eq_ignore_ascii_case(DEFAULT_ZONE))
            {
                return Err(
                    "time_zone: every is the same in all zones; remove time_zone, or use cron"
                        .into(),
                );
            }
            Timetable::every(interval.duration())
        }
        (Some(_), Some(_)) => return Err("cron: give either cron or every, not both".into()),
        (None, None) => {
            return Err("cron: say when, as with cron = \"30 2 * * *\" or every = \"90s\"".into());
        }
    };
    timetable.map_err(|error| error.to_string())
}

fn check_message(message: &wire::Message) -> Result<(), String> {
    const DUE_AT_TICK: &str = "each message is due at its tick; remove it";
    const ONE_FOR_EACH: &str =
        "each tick makes a message; to leave ticks out, set overlap = \"skip\"";
    let unfit = [
        ("delay", message.delay.is_some(), DUE_AT_TICK),
        ("run_at", message.run_at.is_some(), DUE_AT_TICK),
        (
            "expires_at",
            message.expires_at.is_some(),
            "one time can't fit every tick; set the queue's max_age",
        ),
        ("dedup_key", message.dedup_key.is_some(), ONE_FOR_EACH),
        ("on_duplicate", message.on_duplicate.is_some(), ONE_FOR_EACH),
    ];
    for (field, is_given, why) in unfit {
        if is_given {
            return Err(format!("message.{field}: {why}"));
        }
    }
    let bytes = serde_json::to_vec(message).expect("a message is JSON").len();
    if bytes > SCHEDULE_MESSAGE_BYTES {
        let limit = Size(SCHEDULE_MESSAGE_BYTES as u64);
        return Err(format!(
            "message: {bytes} bytes of JSON is more than the limit of {limit}; send a reference to the data"
        ));
    }
    match accept(message.clone(), Timestamp::UNIX_EPOCH, BODY_BYTES) {
        Ok(_) => Ok(()),
        Err(error) => Err(format!("message.{error}")),
    }
}

impl Schedule {
    /// The schedule as the API has it, with every default written out.
    pub fn written(&self) -> &wire::Schedule {
        &self.written
    }

    /// The same schedule, paused or not.
    pub(crate) fn with_pause(mut self, paused: bool) -> Self {
        self.written.paused = Some(paused);
        self
    }

    /// The schedule as JSON, as it is stored and exported.
    pub fn json(&self) -> String {
        serde_json::to_string(&self.written).expect("a schedule is JSON")
    }

    pub(crate) fn timetable(&self) -> &Timetable {
        &self.timetable
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.written.paused == Some(true)
    }

    pub(crate) fn skips_overlaps(&self) -> bool {
        self.written.overlap == Some(Overlap::Skip)
    }

    /// How many of the ticks that it has missed are sent.
    pub(crate) fn missed_ticks_to_send(&self) -> usize {
        match self.written.missed {
            Some(Missed::All) => MAX_MISSED_TICKS,
            Some(Missed::Skip) => 0,
            _ => 1,
        }
    }

    /// Whether the two fire at the same times. A paused schedule fires at none.
    pub(crate) fn ticks_as(&self, other: &Self) -> bool {
        let one = &self.written;
        let other = &other.written;
        one.cron == other.cron
            && one.time_zone == other.time_zone
            && one.every == other.every
            && one.paused == other.paused
    }

    /// The message of one tick.
    pub(crate) fn message(&self, tick: Time, now: Time) -> Message {
        let mut message = self.written.message.clone().unwrap_or_default();
        message.run_at = Some(tick.timestamp());
        accept(message, now.timestamp(), BODY_BYTES).expect("the message was checked")
    }
}
