//! The attributes that a policy has no setting for, with their rules and defaults.

use std::ops::RangeInclusive;

use doggedly_wire::Span;
use serde_json::Value;

use crate::fault::{Fault, Kind, Result};
use crate::parameters::{DELAYS, LARGEST_MESSAGE, WAITS};
use crate::redrive::AllowedSources;

pub(super) struct Rule {
    pub(super) name: &'static str,
    values: Values,
    /// An attribute that is empty is not shown.
    default: &'static str,
    pub(super) is_for_fifo: bool,
}

enum Values {
    Numbers(RangeInclusive<u64>),
    Words(&'static [&'static str]),
    AllowedSources,
    /// It would promise something that this server doesn't do, so only its default is taken. This says what to use in its place.
    OnlyDefault(&'static str),
}

const fn rule(name: &'static str, values: Values, default: &'static str) -> Rule {
    Rule { name, values, default, is_for_fifo: false }
}

const fn for_fifo(name: &'static str, words: &'static [&'static str]) -> Rule {
    Rule { name, values: Values::Words(words), default: words[0], is_for_fifo: true }
}

const TO_ENCRYPT: &str = "the server's storage.cipher, or the database's own encryption";

pub(super) static RULES: [Rule; 11] = [
    rule("DelaySeconds", Values::Numbers(DELAYS), "0"),
    rule("MaximumMessageSize", Values::Numbers(1024..=LARGEST_MESSAGE), "1048576"),
    rule("ReceiveMessageWaitTimeSeconds", Values::Numbers(WAITS), "0"),
    rule("RedriveAllowPolicy", Values::AllowedSources, ""),
    rule("Policy", Values::OnlyDefault("the scopes and queues of tokens"), ""),
    rule("KmsMasterKeyId", Values::OnlyDefault(TO_ENCRYPT), ""),
    rule("KmsDataKeyReusePeriodSeconds", Values::Numbers(60..=86_400), ""),
    rule("SqsManagedSseEnabled", Values::OnlyDefault(TO_ENCRYPT), "false"),
    for_fifo("ContentBasedDeduplication", &["false", "true"]),
    for_fifo("DeduplicationScope", &["queue", "messageGroup"]),
    for_fifo("FifoThroughputLimit", &["perQueue", "perMessageGroupId"]),
];

pub(super) fn rule_of(name: &str) -> Option<&'static Rule> {
    RULES.iter().find(|rule| rule.name == name)
}

pub(super) fn invalid_value(name: &str, cause: &str) -> Fault {
    Kind::InvalidAttributeValue.because(format!("Invalid value for the parameter {name}: {cause}"))
}

pub(super) fn number(name: &str, text: &str, range: &RangeInclusive<u64>) -> Result<u64> {
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        invalid_value(
            name,
            &format!("{text:?} is not a whole number from {} to {}", range.start(), range.end()),
        )
    })
}

/// A lease can't be of no length. One of a millisecond reads as 0 seconds.
pub(crate) fn lease_for(visibility_timeout: u64) -> Span {
    Span::from_secs(visibility_timeout).max(Span::from_millis(1))
}

impl Rule {
    /// Checks a value, and gives it as it will be shown.
    pub(super) fn checked(&self, text: &str) -> Result<String> {
        if text.eq_ignore_ascii_case(self.default) {
            return Ok(self.default.into());
        }
        match &self.values {
            Values::Numbers(range) => Ok(number(self.name, text, range)?.to_string()),
            Values::Words(words) => match words.iter().find(|word| word.eq_ignore_ascii_case(text))
            {
                Some(word) => Ok(word.to_string()),
                None => Err(invalid_value(self.name, &format!("give {}", words.join(" or ")))),
            },
            Values::AllowedSources => {
                Ok(serde_json::json!(AllowedSources::parse(text)?).to_string())
            }
            Values::OnlyDefault(way_out) => Err(invalid_value(
                self.name,
                &format!("Doggedly would not act on it; leave it out, and use {way_out}"),
            )),
        }
    }
}

/// A view of the attributes in a queue's annotations.
#[derive(Clone, Copy)]
pub(crate) struct Kept<'a>(pub(super) &'a Value);

impl<'a> Kept<'a> {
    pub(crate) fn of(annotations: &'a Value) -> Self {
        Self(&annotations["sqs"])
    }

    /// The value of one of the [`RULES`]. It is checked again, since an operator may have written it into the policy.
    pub(crate) fn text(self, name: &str) -> Result<String> {
        let rule = rule_of(name).expect("only attributes that have a rule are asked for");
        let checked = match &self.0[name] {
            Value::Null => Ok(rule.default.into()),
            Value::String(text) => rule.checked(text),
            other => rule.checked(&other.to_string()),
        };
        checked.map_err(|fault| {
            fault.kind.because(format!("in the queue's annotations.sqs: {}", fault.message))
        })
    }

    pub(crate) fn number(self, name: &str) -> Result<u64> {
        Ok(self.text(name)?.parse().expect("its rule takes only numbers"))
    }
}
