//! A queue's name, its URL and its ARN.

use doggedly_wire::limits::check_queue_name;
use serde::Deserialize;

use crate::fault::{Kind, Result};

const LONGEST_NAME: usize = 80;

/// The account number that URLs and ARNs have. It has no other meaning.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Account(pub(crate) String);

impl Default for Account {
    fn default() -> Self {
        Self("000000000000".into())
    }
}

impl TryFrom<String> for Account {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.len() != 12 || !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("give twelve digits in quotes, such as \"123456789012\"");
        }
        Ok(Self(text))
    }
}

/// Where a client takes the queues to be.
pub(crate) struct Location<'a> {
    pub(crate) scheme: &'static str,
    pub(crate) host: &'a str,
    pub(crate) region: &'a str,
    pub(crate) account: &'a str,
}

impl Location<'_> {
    pub(crate) fn url(&self, queue: &str) -> String {
        format!("{}://{}/{}/{queue}", self.scheme, self.host, self.account)
    }

    pub(crate) fn arn(&self, queue: &str) -> String {
        format!("arn:aws:sqs:{}:{}:{queue}", self.region, self.account)
    }
}

pub(crate) fn is_fifo(queue: &str) -> bool {
    queue.ends_with(".fifo")
}

/// Only the last segment counts, so a URL stays good when the server gets another address.
pub(crate) fn queue_in_url(url: &str) -> Result<&str> {
    let name = url.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    match check_queue_name(name) {
        Ok(()) => Ok(name),
        Err(_) => Err(Kind::InvalidAddress
            .because(format!("QueueUrl: {url:?} doesn't end in a queue's name"))),
    }
}

pub(crate) fn queue_in_arn(arn: &str) -> Option<&str> {
    match Vec::from_iter(arn.splitn(6, ':'))[..] {
        ["arn", _partition, "sqs", _region, _account, name] if check_queue_name(name).is_ok() => {
            Some(name)
        }
        _ => None,
    }
}

/// SQS's rule, which is narrower than that for other queues but for the first character.
pub(crate) fn check_new_name(name: &str) -> Result<()> {
    let stem = name.strip_suffix(".fifo").unwrap_or(name);
    if name.len() > LONGEST_NAME || stem.contains('.') || check_queue_name(stem).is_err() {
        return Err(Kind::InvalidParameterValue.because(format!(
            "QueueName: {name:?} is not 1 to {LONGEST_NAME} of A-Z a-z 0-9 _ -, starting with a letter or digit, \
             and ending in .fifo for a FIFO queue"
        )));
    }
    Ok(())
}
