//! Each reason to wait in words, and the advice for it.

use doggedly_client::{Queue, QueueInfo, Record, State, Timestamp, WaitReason, Waiting};

use crate::output::{excerpt, plural, relative};

/// How much of an error's text is quoted.
pub(super) const ERROR_CHARACTERS: usize = 200;
/// The advice for a state or a reason that this release doesn't know.
pub(super) const SERVER_IS_NEWER: &str = "The server is newer than this command; see its manual.";

/// Writes commands that act on the messages in question, for someone to paste.
pub(super) struct Commands<'a> {
    pub(super) queue: &'a str,
    /// A message's id, or an option such as `--state dead`.
    pub(super) selector: &'a str,
}

impl Commands<'_> {
    pub(super) fn to(&self, verb: &str) -> String {
        format!("`doggedly {verb} {} {}`", self.queue, self.selector)
    }
}

/// What a message waits for, in words that follow "waits for".
pub(crate) fn awaited(waiting: &Waiting) -> String {
    // `before_time` leads up to the time at which the wait ends, if that is known.
    let (what, before_time) = match waiting.reason {
        WaitReason::NotDue => ("its scheduled time", "which is"),
        WaitReason::Backoff => ("its backoff", "which ends"),
        WaitReason::Confirmation => ("a confirmation", "or else its next re-send"),
        WaitReason::Order => {
            let head = waiting.behind.as_deref().unwrap_or_default();
            return format!("message {head}, which holds its order key");
        }
        WaitReason::LaneLimit => ("room within its lane's limits", "which the rate allows"),
        WaitReason::QueueLimit if waiting.limit.is_some() => {
            ("one of the connections that all sinks share", "")
        }
        WaitReason::QueueLimit => ("room within the queue's limits", "which the rate allows"),
        WaitReason::LaneBusy => {
            ("its lane, whose receiver said that it was busy", "to end its rest")
        }
        WaitReason::Turn => ("a pool member's turn", "of which the next comes"),
        WaitReason::SinkDown => ("the sink, which is down", "and next probes"),
        WaitReason::Paused => ("the queue, which is paused", ""),
        WaitReason::Worker if let Some(count) = waiting.higher_priority => {
            return format!(
                "a free worker, behind {} of a higher priority",
                plural(count, "message")
            );
        }
        WaitReason::Worker => ("nothing but a free worker", ""),
        WaitReason::Other(reason) => (reason.as_str(), "which ends"),
    };
    match waiting.until {
        Some(until) if until > Timestamp::now() => {
            format!("{what}, {before_time} {}", relative(until))
        }
        Some(_) => format!("{what}, {before_time} now"),
        None => what.into(),
    }
}

pub(super) async fn advice(
    queue: &Queue,
    info: &QueueInfo,
    record: &Record,
    waiting: &Waiting,
    commands: &Commands<'_>,
) -> String {
    let name = &info.name;
    let policy = &info.effective_policy;
    let lane = record.lane.as_deref().unwrap_or_default();
    match waiting.reason {
        WaitReason::NotDue | WaitReason::Backoff => {
            format!("To deliver now: {}.", commands.to("retry"))
        }
        WaitReason::Confirmation => format!(
            "If it took effect: `doggedly confirm {name} {}`. To re-send now: {}.",
            record.id,
            commands.to("retry")
        ),
        WaitReason::Order => {
            let head = waiting.behind.as_deref().unwrap_or_default();
            match queue.message(head).await.map(|head| head.state) {
                Ok(State::Dead) => format!(
                    "That one is dead. Free the key with `doggedly replay {name} {head}` or `doggedly cancel {name} {head}`."
                ),
                Ok(state) => format!("That one is {state}; see `doggedly why {name} {head}`."),
                Err(_) => "That one has ended, and frees the key when its lease does.".into(),
            }
        }
        WaitReason::LaneLimit => match policy["lanes"].get(lane) {
            Some(own) => format!(
                "Finish what the lane has in flight, or raise lanes.{lane}, which is {own}."
            ),
            None => format!(
                "Finish what the lane has in flight, or raise lane_limits, which is {}.",
                policy["lane_limits"]
            ),
        },
        WaitReason::QueueLimit if let Some(limit) = &waiting.limit => format!(
            "Slow receivers hold the others. Mend or pause their queues, or raise {limit} in the config file."
        ),
        WaitReason::QueueLimit if record.state == State::Accepted && waiting.until.is_some() => {
            format!(
                "Re-sends go longest waiting first; to catch up sooner, raise resend.rate, which is {}.",
                policy["resend"]["rate"]
            )
        }
        WaitReason::QueueLimit => format!(
            "Weight {} and {} bytes are in flight. Finish those, or raise limits, which is {}.",
            info.in_flight, info.in_flight_bytes, policy["limits"]
        ),
        // Without a state, these retries would also send the messages that are scheduled for later.
        WaitReason::LaneBusy if lane.is_empty() => {
            format!("To end the rest now: `doggedly retry {name} --no-lane --state retrying`.")
        }
        WaitReason::LaneBusy => {
            format!("To end the rest now: `doggedly retry {name} --lane {} --state retrying`.", shell_word(lane))
        }
        WaitReason::Turn => format!(
            "Members whose turn has come may claim it now; check that {} are running.",
            policy["pool"]["members"]
        ),
        WaitReason::SinkDown => {
            let error =
                info.sink.as_ref().and_then(|sink| sink.last_error.as_deref()).unwrap_or_default();
            format!(
                "The receiver can't be reached ({}). No failures are counted meanwhile. To probe now: `doggedly retry {name} --state retrying`.",
                excerpt(error, ERROR_CHARACTERS)
            )
        }
        WaitReason::Paused => format!("To go on: `doggedly queue resume {name}`."),
        WaitReason::Worker if policy["sink"]["type"] == "topic" => {
            "The topic copies it to its subscribers next, unless its disk is full or an import has not ended.".into()
        }
        WaitReason::Worker if waiting.higher_priority.is_some() && info.counts.leased > 0 => {
            format!(
                "One turn in {} goes to the longest waiting, whatever its priority. For more, lower priority_spare.",
                policy["priority_spare"]
            )
        }
        WaitReason::Worker if info.sink.is_some() => format!(
            "The sink is at work; for more at once, raise sink.concurrency, which is {}.",
            policy["sink"]["concurrency"]
        ),
        WaitReason::Worker if info.counts.leased == 0 => format!(
            "No worker holds anything of this queue. Start one, such as `doggedly work {name} -- COMMAND`."
        ),
        WaitReason::Worker => format!(
            "Workers hold {}; add more to go faster.",
            plural(info.counts.leased, "message")
        ),
        WaitReason::Other(_) => SERVER_IS_NEWER.into(),
    }
}

/// Users' text as one word of a command that someone may paste.
fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
