//! One message's situation, in words.

use doggedly_client::{DeadReason, Queue, QueueInfo, Record, State, Waiting};
use serde::Serialize;

use super::waiting::{self, Commands, ERROR_CHARACTERS, SERVER_IS_NEWER};
use crate::output::{excerpt, line, plural, relative};

/// Messages that are in one situation, as told by the first of them.
#[derive(Serialize)]
pub(super) struct Finding {
    pub(super) count: u64,
    pub(super) state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lane: Option<String>,
    pub(super) id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<Waiting>,
    explanation: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

/// What is the matter with a message, and what can be done about it.
struct Diagnosis {
    explanation: String,
    advice: Option<String>,
}

impl Finding {
    /// Explains one message. `selector` is how the commands in the advice name the messages to act on.
    pub(super) async fn new(
        queue: &Queue,
        info: &QueueInfo,
        record: Record,
        selector: &str,
    ) -> Self {
        let commands = Commands { queue: &info.name, selector };
        let Diagnosis { mut explanation, advice } = match (&record.waiting, record.state) {
            (Some(waiting), _) => Diagnosis {
                explanation: format!("It waits for {}.", waiting::awaited(waiting)),
                advice: Some(waiting::advice(queue, info, &record, waiting, &commands).await),
            },
            (None, State::Leased) => diagnose_leased(&record),
            (None, State::Dead) => diagnose_dead(info, &record, &commands),
            (None, State::Other(_)) => Diagnosis {
                explanation: "This command doesn't know that state.".into(),
                advice: Some(SERVER_IS_NEWER.into()),
            },
            (None, _) => Diagnosis {
                explanation: "It has ended, and waits for nothing.".into(),
                advice: None,
            },
        };
        if let Some(error) = &record.last_error {
            let error = excerpt(error, ERROR_CHARACTERS);
            let is_in_advice = advice.as_ref().is_some_and(|advice| advice.contains(&error));
            if record.state != State::Done && !is_in_advice {
                explanation += &format!(" Its last error: {error}");
            }
        }
        Self {
            count: 1,
            state: record.state,
            lane: None,
            id: record.id,
            waiting: record.waiting,
            explanation,
            advice,
        }
    }

    /// The explanation and the advice, each on a new and indented line.
    pub(super) fn details(&self) -> String {
        let mut text = format!("\n  {}", line(&self.explanation));
        if let Some(advice) = &self.advice {
            text += &format!("\n  {}", line(advice));
        }
        text
    }
}

fn diagnose_leased(record: &Record) -> Diagnosis {
    let worker = record.worker.as_deref().unwrap_or("a worker");
    let ends = record.lease_expires_at.map(relative).unwrap_or_default();
    Diagnosis {
        explanation: format!("It is with {worker}, whose lease ends {ends}."),
        advice: Some("If its holder has died, it is delivered again then.".into()),
    }
}

fn diagnose_dead(info: &QueueInfo, record: &Record, commands: &Commands<'_>) -> Diagnosis {
    let replay = commands.to("replay");
    let cancel = commands.to("cancel");
    // The other dead messages may be sound, and an erase can't be undone.
    let erase = Commands { selector: &record.id, ..*commands }.to("erase");
    match record.dead_reason {
        Some(DeadReason::Expired) => {
            let max_age = &info.effective_policy["max_age"];
            Diagnosis {
                explanation: format!(
                    "It was not done by its expires_at or the queue's max_age, which is {max_age}."
                ),
                advice: Some(format!("To start it afresh: {replay}. To give up: {cancel}.")),
            }
        }
        Some(DeadReason::Salvaged) => Diagnosis {
            explanation: "It was in a damaged log, and may have been done, cancelled or erased in \
                the part that was lost."
                .into(),
            advice: Some(format!("If it is still wanted: {replay}. If not: {erase}.")),
        },
        Some(DeadReason::Damaged) => Diagnosis {
            explanation: "What was stored of it can't be read, so it can't be delivered.".into(),
            advice: Some(format!("Send it again from its source, and run {erase}.")),
        },
        Some(DeadReason::Loop) => Diagnosis {
            explanation: "It has gone from topic to topic, as in a circle of subscriptions.".into(),
            advice: Some(format!(
                "Break the circle with `doggedly unsubscribe`, and run {replay} or {cancel}."
            )),
        },
        Some(DeadReason::QueueFull) => Diagnosis {
            explanation:
                "It came from another queue, and this one was full for all of that one's max_age."
                    .into(),
            advice: Some(format!("To deliver it after all: {replay}. To give up: {cancel}.")),
        },
        reason => {
            let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let failures = plural(record.failures.into(), "failure");
            Diagnosis {
                explanation: format!("It was given up on{reason} after {failures}."),
                advice: Some(format!("Mend the cause and run {replay}, or give up with {cancel}.")),
            }
        }
    }
}
