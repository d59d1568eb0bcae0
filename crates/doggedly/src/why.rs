//! `why`: what a message or a backlog waits for, and what someone on call can do about it.

use anyhow::Result;
use clap::Args;
use doggedly_client::{
    DeadReason, Page, Queue, QueueInfo, Record, Selection, State, Timestamp, WaitReason, Waiting,
};
use serde::Serialize;

use crate::options::Remote;
use crate::output::{self, duration, excerpt, line, plural, relative};

/// How many of the largest lanes are looked into, since each may wait for something else.
const LANES: u32 = 5;

#[derive(Args)]
pub(crate) struct Why {
    /// The queue
    queue: String,
    /// One message's id [default: the whole backlog]
    id: Option<String>,
}

/// Messages that are in one situation, as told by the first of them.
#[derive(Serialize)]
struct Finding {
    count: u64,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    lane: Option<String>,
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    explanation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

impl Why {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let queue = remote.queue(&self.queue)?;
        let info = queue.info().await?;
        if let Some(id) = self.id {
            let finding = finding(&queue, &info, queue.message(&id).await?, 1, &id).await;
            return output::either(remote.json, &finding, |finding| {
                output::say(format!("{id} is {}{}", finding.state, finding.details()))
            });
        }
        let findings = backlog(&queue, &info).await?;
        output::either(
            remote.json,
            &serde_json::json!({ "queue": info.name, "findings": findings }),
            |_| {
                output::say(headline(&info))?;
                findings.iter().try_for_each(|finding| {
                    let lane = finding
                        .lane
                        .as_ref()
                        .map(|lane| format!(" in lane {lane:?}"))
                        .unwrap_or_default();
                    output::say(format!(
                        "\n{} {}{lane}; the first is {}{}",
                        finding.count,
                        finding.state,
                        finding.id,
                        finding.details()
                    ))
                })
            },
        )
    }
}

impl Finding {
    fn details(&self) -> String {
        [&self.explanation]
            .into_iter()
            .chain(&self.advice)
            .fold(".".into(), |text, sentence| format!("{text}\n  {}", line(sentence)))
    }
}

fn headline(queue: &QueueInfo) -> String {
    let mut text = match queue.counts.live() {
        0 => format!("Nothing waits in {}.", queue.name),
        live => format!("{} has a backlog of {}.", queue.name, plural(live, "message")),
    };
    if queue.oldest_age_seconds > 0.0 {
        text += &format!(" The oldest has been due for {}.", duration(queue.oldest_age_seconds));
    }
    if queue.resend_lag_seconds >= 1.0 {
        text += &format!(" Re-sends are {} behind.", duration(queue.resend_lag_seconds));
    }
    text + if queue.paused { " The queue is paused." } else { "" }
}

async fn backlog(queue: &Queue, info: &QueueInfo) -> Result<Vec<Finding>> {
    let lanes = queue.lanes(&Page { cursor: None, limit: Some(LANES) }).await?.lanes;
    let mut groups: Vec<_> = lanes
        .into_iter()
        .filter(|lane| lane.counts.ready > 0)
        .map(|lane| (State::Ready, Some(lane.lane), lane.counts.ready))
        .collect();
    let whole_states = [
        State::Leased,
        State::Retrying,
        State::Blocked,
        State::Accepted,
        State::Scheduled,
        State::Dead,
    ];
    if groups.iter().map(|(_, _, count)| count).sum::<u64>() < info.counts.ready {
        groups.insert(0, (State::Ready, None, info.counts.ready));
    }
    groups.extend(
        info.counts
            .iter()
            .filter(|(state, count)| *count > 0 && whole_states.contains(state))
            .map(|(state, count)| (state, None, count)),
    );

    let mut findings = Vec::new();
    for (state, lane, count) in groups {
        let selection =
            Selection { state: Some(state), lane: lane.clone(), ..Selection::default() };
        for record in queue.list(&selection, &Page { cursor: None, limit: Some(1) }).await?.messages
        {
            let finding = finding(queue, info, record, count, &format!("--state {state}")).await;
            findings
                .push(Finding { lane: lane.clone().filter(|lane| !lane.is_empty()), ..finding });
        }
    }
    Ok(findings)
}

/// `these` is how a command names the messages in question.
async fn finding(
    queue: &Queue,
    info: &QueueInfo,
    record: Record,
    count: u64,
    these: &str,
) -> Finding {
    let command = |verb: &str| format!("`doggedly {verb} {} {these}`", info.name);
    let (mut explanation, advice) = match (&record.waiting, record.state) {
        (Some(waiting), _) => (
            format!("It waits for {}.", awaited(waiting)),
            Some(advice(queue, info, &record, waiting, &command).await),
        ),
        (None, State::Leased) => {
            let (worker, ends) = (
                record.worker.as_deref().unwrap_or("a worker"),
                record.lease_expires_at.map(relative).unwrap_or_default(),
            );
            (
                format!("It is with {worker}, whose lease ends {ends}."),
                Some("If its holder has died, it is delivered again then.".into()),
            )
        }
        (None, State::Dead) if record.dead_reason == Some(DeadReason::Expired) => (
            format!(
                "It was not done by its expires_at or the queue's max_age, which is {}.",
                info.effective_policy["max_age"]
            ),
            Some(format!(
                "To start it afresh: {}. To give up: {}.",
                command("replay"),
                command("cancel")
            )),
        ),
        (None, State::Dead) if record.dead_reason == Some(DeadReason::Salvaged) => (
            "It was in a damaged log, and may have been done, cancelled or erased in the part that was lost.".into(),
            Some(format!("If it is still wanted: {}. If not: {}.", command("replay"), command("erase"))),
        ),
        (None, State::Dead) if record.dead_reason == Some(DeadReason::Damaged) => (
            "What was stored of it can't be read, so it can't be delivered.".into(),
            Some(format!("Send it again from its source, and run {}.", command("erase"))),
        ),
        (None, State::Dead) => {
            let reason =
                record.dead_reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let advice = format!(
                "Mend the cause and run {}, or give up with {}.",
                command("replay"),
                command("cancel")
            );
            (
                format!(
                    "It was given up on{reason} after {}.",
                    plural(record.failures.into(), "failure")
                ),
                Some(advice),
            )
        }
        (None, _) => ("It has ended, and waits for nothing.".into(), None),
    };
    let is_news = |error: &&String| {
        record.state != State::Done
            && advice.as_ref().is_none_or(|advice| !advice.contains(&excerpt(error, 200)))
    };
    if let Some(error) = record.last_error.as_ref().filter(is_news) {
        explanation += &format!(" Its last error: {}", excerpt(error, 200));
    }
    Finding {
        count,
        state: record.state,
        lane: None,
        id: record.id,
        waiting: record.waiting,
        explanation,
        advice,
    }
}

/// What is waited for, to follow "waits for".
pub(crate) fn awaited(waiting: &Waiting) -> String {
    let (what, then) = match waiting.reason {
        WaitReason::NotDue => ("its scheduled time", "which is"),
        WaitReason::Backoff => ("its backoff", "which ends"),
        WaitReason::Confirmation => ("a confirmation", "or else its next re-send"),
        WaitReason::Order => {
            return format!(
                "message {}, which holds its order key",
                waiting.behind.as_deref().unwrap_or_default()
            );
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
        WaitReason::Worker => ("nothing but a free worker", ""),
        WaitReason::Other(reason) => (reason.as_str(), "which ends"),
    };
    match waiting.until {
        Some(until) if until > Timestamp::now() => format!("{what}, {then} {}", relative(until)),
        Some(_) => format!("{what}, {then} now"),
        None => what.into(),
    }
}

async fn advice(
    queue: &Queue,
    info: &QueueInfo,
    record: &Record,
    waiting: &Waiting,
    command: &dyn Fn(&str) -> String,
) -> String {
    let (name, policy) = (&info.name, &info.effective_policy);
    let lane = record.lane.as_deref().unwrap_or_default();
    match waiting.reason {
        WaitReason::NotDue | WaitReason::Backoff => {
            format!("To deliver now: {}.", command("retry"))
        }
        WaitReason::Confirmation => format!(
            "If it took effect: `doggedly confirm {name} {}`. To re-send now: {}.",
            record.id,
            command("retry")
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
        WaitReason::LaneBusy if lane.is_empty() => {
            format!("To end the rest now: `doggedly retry {name} --no-lane`.")
        }
        WaitReason::LaneBusy => {
            format!("To end the rest now: `doggedly retry {name} --lane {}`.", shell_word(lane))
        }
        WaitReason::Turn => format!(
            "Members whose turn has come may claim it now; check that {} are running.",
            policy["pool"]["members"]
        ),
        WaitReason::SinkDown => {
            let error =
                info.sink.as_ref().and_then(|sink| sink.last_error.as_deref()).unwrap_or_default();
            format!(
                "The receiver can't be reached ({}). No failures are counted meanwhile. To probe now: `doggedly retry {name} --all`.",
                excerpt(error, 200)
            )
        }
        WaitReason::Paused => format!("To go on: `doggedly queue resume {name}`."),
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
        WaitReason::Other(_) => "The server is newer than this command; see its manual.".into(),
    }
}

/// Users' text as one word of a command that someone may paste.
fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
