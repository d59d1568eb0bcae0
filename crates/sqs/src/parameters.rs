//! Reading a request's parameters. As at AWS, one that is not known is passed over.

use std::ops::RangeInclusive;

use doggedly_wire::lenient::in_plain_words;
use serde::Deserialize;

use crate::fault::{Fault, Kind, Result};

/// In bytes, of a message's body and attributes; and of all messages of a batch.
pub(crate) const LARGEST_MESSAGE: u64 = 1 << 20;
/// These are in seconds.
pub(crate) const DELAYS: RangeInclusive<u64> = 0..=900;
pub(crate) const WAITS: RangeInclusive<u64> = 0..=20;
pub(crate) const VISIBILITY_TIMEOUTS: RangeInclusive<u64> = 0..=43_200;
const LONGEST_TOKEN: usize = 128;

/// The parameters of an action that takes only a queue.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct OnlyQueue {
    pub(crate) queue_url: Option<String>,
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| {
        // Keeping track of the path takes time, so it is done only for a second reading.
        let traced = serde_path_to_error::deserialize::<_, T>(
            &mut serde_json::Deserializer::from_slice(json),
        );
        let cause = traced.err().map_or(error.to_string(), |error| error.to_string());
        Kind::Serialization.because(in_plain_words(&cause))
    })
}

pub(crate) fn missing(name: &str) -> Fault {
    Kind::MissingParameter.because(format!("The request must contain the parameter {name}."))
}

pub(crate) fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| missing(name))
}

pub(crate) fn invalid(name: &str, cause: impl std::fmt::Display) -> Fault {
    Kind::InvalidParameterValue.because(format!("{name}: {cause}"))
}

pub(crate) fn within(
    name: &str,
    number: Option<i64>,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>> {
    let Some(number) = number else { return Ok(None) };
    match u64::try_from(number) {
        Ok(number) if range.contains(&number) => Ok(Some(number)),
        _ => Err(invalid(
            name,
            format!("{number} is not between {} and {}", range.start(), range.end()),
        )),
    }
}

/// The rule for the id of a group, of a deduplication and of an attempt to receive.
pub(crate) fn check_token(name: &str, token: Option<&str>) -> Result<()> {
    let Some(token) = token else { return Ok(()) };
    if !(1..=LONGEST_TOKEN).contains(&token.len())
        || !token.bytes().all(|byte| byte.is_ascii_graphic())
    {
        return Err(invalid(
            name,
            format!("use 1 to {LONGEST_TOKEN} ASCII letters, digits and punctuation marks"),
        ));
    }
    Ok(())
}

/// The first character that SQS doesn't carry. It carries those of XML.
pub(crate) fn forbidden_character(text: &str) -> Option<char> {
    // Each is a control character, or begins with this byte. With no early way out, the compiler looks at many bytes at a time.
    let is_suspect = |byte: u8| (byte < b' ') | (byte == 0xef);
    if !text.bytes().fold(false, |found, byte| found | is_suspect(byte)) {
        return None;
    }
    text.chars()
        .find(|&letter| !matches!(letter, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..))
}
