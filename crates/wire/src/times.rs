//! The times that programs write for "at once" and for "never".
//!
//! Those are the first and the last date that their language has, often with no zone. The last is later than
//! a [`Timestamp`] reaches.

use jiff::civil::DateTime;
use serde::{Deserialize, Deserializer, de};

use crate::Timestamp;

/// Reads a `run_at`: a time, or `-infinity` or any date of the year 1 for at once.
pub fn parse_run_at(text: &str) -> Result<Timestamp, String> {
    if text == "-infinity" || has_year(text, 1) {
        return Ok(Timestamp::UNIX_EPOCH);
    }
    text.parse().map_err(|error: jiff::Error| error.to_string())
}

/// Reads an `expires_at`: a time, or `infinity` or any date of the year 9999 for never.
pub fn parse_expires_at(text: &str) -> Result<Timestamp, String> {
    match text.parse::<Timestamp>() {
        Ok(time) => Ok(time),
        Err(_) if text == "infinity" || has_year(text, 9999) => Ok(Timestamp::MAX),
        Err(error) => Err(error.to_string()),
    }
}

fn has_year(text: &str, year: i16) -> bool {
    text.trim_end_matches(['Z', 'z']).parse::<DateTime>().is_ok_and(|time| time.year() == year)
}

pub(crate) fn run_at<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
    read(from, parse_run_at)
}

pub(crate) fn expires_at<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Timestamp>, D::Error> {
    read(from, parse_expires_at)
}

fn read<'de, D: Deserializer<'de>>(
    from: D,
    parse: fn(&str) -> Result<Timestamp, String>,
) -> Result<Option<Timestamp>, D::Error> {
    let Some(text) = Option::<String>::deserialize(from)? else { return Ok(None) };
    let time = parse(&text).map_err(de::Error::custom)?;
    Ok(Some(time))
}
