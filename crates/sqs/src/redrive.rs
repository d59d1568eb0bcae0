//! The two attributes about dead-letter queues. Each is JSON within a string.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fault::{Kind, Result};
use crate::names::{Location, queue_in_arn};
use crate::parameters::invalid;

const DEFAULT_RECEIVES: u64 = 10;
const MOST_RECEIVES: u64 = 1000;
const MOST_SOURCES: usize = 10;

/// `RedrivePolicy`: where a queue's messages go, and after how many receives.
#[derive(Debug, PartialEq)]
pub(crate) struct Redrive {
    pub(crate) queue: String,
    pub(crate) receives: u64,
}

impl Redrive {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        struct Written {
            dead_letter_target_arn: String,
            /// A number, or a string with one.
            max_receive_count: Option<Value>,
        }

        let written: Written =
            serde_json::from_str(text).map_err(|error| invalid("RedrivePolicy", error))?;
        let Some(queue) = queue_in_arn(&written.dead_letter_target_arn) else {
            return Err(invalid("RedrivePolicy", "deadLetterTargetArn is not the ARN of a queue"));
        };
        let receives = match written.max_receive_count {
            None => Some(DEFAULT_RECEIVES),
            Some(Value::String(text)) => text.parse().ok(),
            Some(other) => other.as_u64(),
        };
        match receives {
            Some(receives @ 1..=MOST_RECEIVES) => Ok(Self { queue: queue.into(), receives }),
            _ => Err(invalid(
                "RedrivePolicy",
                format!("maxReceiveCount is not between 1 and {MOST_RECEIVES}"),
            )),
        }
    }

    pub(crate) fn of_policy(policy: &Value) -> Option<Self> {
        Some(Self {
            queue: policy["dead_queue"].as_str()?.into(),
            receives: policy["max_failures"].as_u64()?,
        })
    }

    pub(crate) fn text(&self, location: &Location) -> String {
        json!({ "deadLetterTargetArn": location.arn(&self.queue), "maxReceiveCount": self.receives }).to_string()
    }
}

/// `RedriveAllowPolicy`: which queues may have this one as their dead-letter queue.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct AllowedSources {
    redrive_permission: Permission,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    source_queue_arns: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Permission {
    AllowAll,
    DenyAll,
    ByQueue,
}

impl AllowedSources {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let refusal = |cause: &str| {
            Kind::InvalidAttributeValue.because(format!("RedriveAllowPolicy: {cause}"))
        };
        let allowed: Self =
            serde_json::from_str(text).map_err(|error| refusal(&error.to_string()))?;
        let arns = &allowed.source_queue_arns;
        if arns.is_empty() == (allowed.redrive_permission == Permission::ByQueue) {
            return Err(refusal(
                "give sourceQueueArns if and only if redrivePermission is byQueue",
            ));
        }
        if arns.len() > MOST_SOURCES || !arns.iter().all(|arn| queue_in_arn(arn).is_some()) {
            return Err(refusal(&format!(
                "sourceQueueArns takes up to {MOST_SOURCES} ARNs of queues"
            )));
        }
        Ok(allowed)
    }

    pub(crate) fn has(&self, source: &str) -> bool {
        self.redrive_permission == Permission::AllowAll
            || self.source_queue_arns.iter().any(|arn| queue_in_arn(arn) == Some(source))
    }
}
