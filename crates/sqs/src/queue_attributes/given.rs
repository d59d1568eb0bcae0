//! The attributes that `CreateQueue` and `SetQueueAttributes` are given, as a change of the queue's policy.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use doggedly_wire::{Span, Timestamp};
use serde_json::{Value, json};

use super::kept::{Kept, invalid_value, lease_for, number, rule_of};
use super::shown::{check_name, unknown};
use crate::fault::Result;
use crate::names::{Location, is_fifo};
use crate::parameters::VISIBILITY_TIMEOUTS;
use crate::redrive::Redrive;

/// In seconds.
const RETENTION_PERIODS: RangeInclusive<u64> = 60..=1_209_600;

/// Attributes that have been checked, each by itself.
pub(crate) struct Given {
    /// Each as it would be shown. One that is to be removed is empty.
    shown: BTreeMap<String, String>,
    /// A JSON merge patch for the policy.
    patch: Value,
    pub(crate) redrive: Option<Redrive>,
}

impl Given {
    pub(crate) fn check(
        attributes: BTreeMap<String, String>,
        queue: &str,
        location: &Location,
    ) -> Result<Self> {
        let mut given = Self { shown: BTreeMap::new(), patch: json!({}), redrive: None };
        for (name, text) in attributes {
            if name == "FifoQueue" {
                if !text.eq_ignore_ascii_case(&is_fifo(queue).to_string()) {
                    return Err(invalid_value(
                        &name,
                        "it is true if the queue's name ends in .fifo, and otherwise false",
                    ));
                }
                continue;
            }
            check_name(&name, queue)?;
            let shown = given.take_in(&name, &text, location)?;
            given.shown.insert(name, shown);
        }
        Ok(given)
    }

    /// Adds an attribute to the patch, and returns it as it would be shown.
    fn take_in(&mut self, name: &str, text: &str, location: &Location) -> Result<String> {
        match name {
            "VisibilityTimeout" => {
                let seconds = number(name, text, &VISIBILITY_TIMEOUTS)?;
                self.patch["lease"] = json!(lease_for(seconds));
                Ok(seconds.to_string())
            }
            "MessageRetentionPeriod" => {
                let seconds = number(name, text, &RETENTION_PERIODS)?;
                self.patch["max_age"] = json!(Span::from_secs(seconds));
                Ok(seconds.to_string())
            }
            "RedrivePolicy" if text.is_empty() => {
                self.patch["dead_queue"] = Value::Null;
                self.patch["max_failures"] = "unlimited".into();
                Ok(String::new())
            }
            "RedrivePolicy" => {
                let redrive = self.redrive.insert(Redrive::parse(text)?);
                self.patch["dead_queue"] = redrive.queue.clone().into();
                self.patch["max_failures"] = redrive.receives.into();
                Ok(redrive.text(location))
            }
            _ => {
                let value = rule_of(name).ok_or_else(|| unknown(name))?.checked(text)?;
                self.patch["annotations"]["sqs"][name] = value.clone().into();
                Ok(value)
            }
        }
    }

    /// Checks the rule that spans two attributes. `before` has those that are not given.
    pub(crate) fn check_beside(&self, before: Kept) -> Result<()> {
        let value =
            |name: &str| self.shown.get(name).cloned().map_or_else(|| before.text(name), Ok);
        if value("FifoThroughputLimit")? == "perMessageGroupId"
            && value("DeduplicationScope")? != "messageGroup"
        {
            return Err(invalid_value(
                "FifoThroughputLimit",
                "perMessageGroupId needs the DeduplicationScope messageGroup",
            ));
        }
        Ok(())
    }

    /// The name of one that differs from what a queue has.
    pub(crate) fn first_difference(&self, shown: &BTreeMap<&str, String>) -> Option<&str> {
        let differs = |(name, value): &(&String, &String)| {
            shown.get(name.as_str()).map_or("", String::as_str) != *value
        };
        self.shown.iter().find(differs).map(|(name, _)| name.as_str())
    }

    pub(crate) fn patch(&self, now: Timestamp) -> Value {
        let mut patch = self.patch.clone();
        patch["annotations"]["sqs"]["LastModifiedTimestamp"] = now.as_second().into();
        patch
    }

    /// The policy by which a new queue behaves as one of SQS.
    pub(crate) fn first_policy(&self, now: Timestamp) -> Value {
        let mut policy = json!({
            "lease": "30s",
            "max_age": "4d",
            "max_failures": "unlimited",
            "retry": { "lease_expired": "0s" },
            "dedup_window": "5m",
            "dedup_from": "send",
            // No SQS client sees a message that has expired. An operator can still replay it, for a while.
            "on_dead": "continue",
            "keep_dead": "14d",
            "annotations": { "sqs": { "CreatedTimestamp": now.as_second() } },
        });
        json_patch::merge(&mut policy, &self.patch(now));
        policy
    }
}
