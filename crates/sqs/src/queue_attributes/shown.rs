//! A queue's attributes, as `GetQueueAttributes` gives them.

use std::collections::BTreeMap;

use doggedly_wire::{QueueInfo, Span};
use serde::Deserialize;

use super::kept::{Kept, RULES, rule_of};
use crate::fault::{Fault, Kind, Result};
use crate::names::{Location, is_fifo};
use crate::redrive::Redrive;

/// Those that have no rule of their own.
const OTHERS: [&str; 9] = [
    "ApproximateNumberOfMessages",
    "ApproximateNumberOfMessagesDelayed",
    "ApproximateNumberOfMessagesNotVisible",
    "CreatedTimestamp",
    "LastModifiedTimestamp",
    "MessageRetentionPeriod",
    "QueueArn",
    "RedrivePolicy",
    "VisibilityTimeout",
];

pub(super) fn unknown(name: &str) -> Fault {
    Kind::InvalidAttributeName.because(format!("Unknown Attribute {name}."))
}

/// Refuses a name that no queue of this one's kind has an attribute of.
pub(crate) fn check_name(name: &str, queue: &str) -> Result<()> {
    let is_known = match rule_of(name) {
        Some(rule) => !rule.is_for_fifo || is_fifo(queue),
        None => OTHERS.contains(&name) || (name == "FifoQueue" && is_fifo(queue)),
    };
    if is_known { Ok(()) } else { Err(unknown(name)) }
}

/// Every attribute that has a value.
pub(crate) fn show(
    queue: &QueueInfo,
    location: &Location,
) -> Result<BTreeMap<&'static str, String>> {
    let policy = &queue.effective_policy;
    let kept = Kept::of(&policy["annotations"]);
    let counts = &queue.counts;
    let seconds =
        |setting: &str| Some(Span::deserialize(&policy[setting]).ok()?.duration().as_secs());
    let numbers = [
        ("ApproximateNumberOfMessages", Some(counts.ready + counts.blocked)),
        ("ApproximateNumberOfMessagesDelayed", Some(counts.scheduled)),
        (
            "ApproximateNumberOfMessagesNotVisible",
            Some(counts.leased + counts.retrying + counts.accepted),
        ),
        ("CreatedTimestamp", kept.0["CreatedTimestamp"].as_u64()),
        ("LastModifiedTimestamp", kept.0["LastModifiedTimestamp"].as_u64()),
        ("MessageRetentionPeriod", seconds("max_age")),
        ("VisibilityTimeout", seconds("lease")),
    ];

    let mut shown = BTreeMap::from([("QueueArn", location.arn(&queue.name))]);
    for (name, number) in numbers {
        if let Some(number) = number {
            shown.insert(name, number.to_string());
        }
    }
    if let Some(redrive) = Redrive::of_policy(policy) {
        shown.insert("RedrivePolicy", redrive.text(location));
    }
    if is_fifo(&queue.name) {
        shown.insert("FifoQueue", "true".into());
    }
    for rule in RULES.iter().filter(|rule| !rule.is_for_fifo || is_fifo(&queue.name)) {
        shown.insert(rule.name, kept.text(rule.name)?);
    }
    shown.retain(|_, value| !value.is_empty());
    Ok(shown)
}
