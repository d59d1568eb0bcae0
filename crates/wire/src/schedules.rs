//! Schedules, which send a message to their queue at set times.

use crate::word::Word;
use crate::{Message, RawJson, Span, Timestamp};

words! {
    /// Which of the ticks are sent that came while the server was away, or the queue full.
    Missed {
        /// The last one.
        Latest = "latest",
        /// Each of them, up to the last 1,000.
        All = "all",
        /// None.
        Skip = "skip",
    }
}

words! {
    /// What a tick does while the message of the one before is still live.
    Overlap {
        /// It is sent all the same.
        Allow = "allow",
        /// It is left out.
        Skip = "skip",
    }
}

shapes! {
    /// When to send which message.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "a schedule, such as {\"cron\": \"30 2 * * *\"}")]
    Schedule {} + optional {
        /// Five fields, or six with seconds first, or a name such as `@daily`. Give this or `every`.
        cron: String,
        /// The time between two ticks, at least 1 s. Ticks are at its multiples since 1970.
        every: Span,
        /// The zone in which `cron` is read, such as `Europe/Berlin`; by default UTC.
        time_zone: String,
        /// What each tick sends; by default an empty body.
        message: Message,
        /// By default `latest`.
        missed: Missed,
        /// By default `allow`.
        overlap: Overlap,
        /// Whether its ticks are left out.
        paused: bool,
    }

    /// A schedule as it stands.
    ScheduleInfo {
        /// Its name within its queue.
        name: String,
        /// What each tick sends.
        message: RawJson,
        /// What becomes of ticks that were missed.
        #[serde(deserialize_with = "Word::in_reply")]
        missed: Missed,
        /// What a tick does while the one before is live.
        #[serde(deserialize_with = "Word::in_reply")]
        overlap: Overlap,
        /// Whether its ticks are left out.
        paused: bool,
        /// Whether the config file sets it, so that the API can't.
        from_config: bool,
        /// Its next five times, whether or not it is paused.
        next: Vec<Timestamp>,
        /// The latest tick that made a message; `null` if none has.
        last: Option<Timestamp>,
    } + optional {
        /// Its expression, unless it has `every`.
        cron: String,
        /// The zone in which `cron` is read.
        time_zone: String,
        /// The time between two ticks, unless it has `cron`.
        every: Span,
        /// The id of the message that `last` made.
        last_id: String,
        /// True while a tick waits for room in the queue or on the disk.
        waits_for_room: bool,
    }

    /// A page of schedules, by name.
    SchedulePage {
        /// The schedules.
        schedules: Vec<ScheduleInfo>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }

    /// The reply to running a schedule by hand.
    ScheduleRun {
        /// The id of the message that was sent.
        id: String,
    }
}
