//! The items of an export.

use std::collections::BTreeSet;
use std::sync::Arc;

use doggedly_core::{
    Attachment, Filter, HighestNumber, Id, ImportedHistory, KeyHash, Progress, Schedule,
    SchedulePosition, Time,
};
use doggedly_store::Settings;
use doggedly_wire::limits::{PROGRESS_BYTES, RESULT_BYTES, check_queue_name, check_schedule_name};
use doggedly_wire::{Attempt, Base64, Outcome, State};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::policy::destinations_in;
use crate::portable::Portable;
use crate::positions::{ExportedPosition, Positions};

/// A queue's items are its settings, its outboxes' positions, its sources, its subscriptions, its messages in the order
/// sent, its transfers, the dedup keys of ended messages, and its schedules.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Item {
    Settings(Settings),
    OutboxPosition(ExportedPosition),
    Source {
        queue: String,
        numbers: Vec<HighestNumber>,
    },
    /// One that has ended has no filter.
    Subscription {
        queue: String,
        filter: Option<Filter>,
    },
    Message(Box<MessageItem>),
    Transfer {
        number: Id,
        destinations: Vec<Arc<str>>,
        message: Box<Portable>,
    },
    DedupKey {
        hash: Base64,
        id: String,
        state: State,
        ended_at: Time,
    },
    /// The definition is JSON within a string, since its message's body may have line breaks.
    Schedule {
        name: String,
        definition: String,
        position: SchedulePosition,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct MessageItem {
    pub(super) id: String,
    pub(super) message: Portable,
    pub(super) progress: Option<Progress>,
    pub(super) history: Vec<Attempt>,
    pub(super) last_error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) first_failure: Option<Attempt>,
    /// JSON within a string, since it may have line breaks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) result: Option<String>,
    /// The same.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) checkpoint: Option<String>,
}

pub(super) fn parse_id(text: &str) -> Result<Id> {
    text.parse().map_err(|()| Error::invalid("id: not a message's id"))
}

pub(super) fn parse_schedule(definition: &str) -> Result<Schedule> {
    serde_json::from_str(definition).map_err(|error| Error::invalid(format!("definition: {error}")))
}

pub(super) fn parse_hash(hash: &Base64) -> Result<KeyHash> {
    let bytes = hash.0.as_slice().try_into().map_err(|_| Error::invalid("hash: not 16 bytes"))?;
    Ok(KeyHash::from_bytes(bytes))
}

impl Item {
    /// The other queues that its own would send to, once it has this.
    pub(super) fn destinations(&self) -> Vec<&str> {
        match self {
            Self::Settings(settings) => {
                destinations_in(&settings.policy).map(|(_, queue)| queue).collect()
            }
            Self::Subscription { queue, .. } => vec![queue],
            Self::Transfer { destinations, .. } => {
                destinations.iter().map(|name| &**name).collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn check(&self, positions: &dyn Positions) -> Result<()> {
        match self {
            Self::Settings(_) => Ok(()),
            Self::Source { queue, .. } | Self::Subscription { queue, .. } => {
                check_queue_name(queue).map_err(Error::invalid)
            }
            Self::Transfer { destinations, .. } => {
                let distinct = BTreeSet::from_iter(destinations);
                if destinations.is_empty() || distinct.len() < destinations.len() {
                    return Err(Error::invalid("no server could have exported this transfer"));
                }
                destinations
                    .iter()
                    .try_for_each(|name| check_queue_name(name))
                    .map_err(Error::invalid)
            }
            Self::OutboxPosition(position) => positions.check(position).map_err(Error::invalid),
            Self::DedupKey { hash, id, .. } => parse_hash(hash).and(parse_id(id)).map(drop),
            Self::Schedule { name, definition, .. } => {
                check_schedule_name(name).map_err(Error::invalid)?;
                parse_schedule(definition).map(drop)
            }
            Self::Message(message) if message.is_possible() => parse_id(&message.id).map(drop),
            Self::Message(_) => Err(Error::invalid("no server could have exported this message")),
        }
    }
}

impl MessageItem {
    fn is_possible(&self) -> bool {
        let attempts = || self.history.iter().chain(&self.first_failure);
        let holder =
            self.progress.as_ref().and_then(|progress| progress.lease.as_ref()?.worker.as_deref());
        let of_attempts = attempts().flat_map(|attempt| {
            [&attempt.error, &attempt.worker, &attempt.url, &attempt.reply].map(Option::as_deref)
        });
        let mut texts = of_attempts.chain([self.last_error.as_deref(), holder]).flatten();
        let is_json_within = |text: &Option<String>, limit| {
            text.as_ref().is_none_or(|text| {
                text.len() <= limit && serde_json::from_str::<IgnoredAny>(text).is_ok()
            })
        };
        !texts.any(|text| text.contains('\0'))
            && !attempts().any(|attempt| matches!(attempt.outcome, Outcome::Other(_)))
            && self.progress.as_ref().is_none_or(Progress::is_coherent)
            && is_json_within(&self.result, RESULT_BYTES)
            && is_json_within(&self.checkpoint, PROGRESS_BYTES)
    }

    pub(super) fn into_parts(self) -> Result<(doggedly_core::Message, ImportedHistory)> {
        let Portable(mut message) = self.message;
        message.metadata.id = parse_id(&self.id)?;
        let attachments = [
            self.first_failure.map(Box::new).map(Attachment::FirstFailure),
            self.result.map(Attachment::Result),
            self.checkpoint.map(Attachment::Checkpoint),
        ];
        let past = ImportedHistory {
            progress: self.progress,
            attempts: self.history,
            error: self.last_error,
            attachments: attachments.into_iter().flatten().collect(),
        };
        Ok((message, past))
    }
}
