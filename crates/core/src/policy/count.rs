//! Settings that are a whole number from 1 up to a bound.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

pub(super) fn up_to<'de, const MAX: u16, D: Deserializer<'de>>(from: D) -> Result<u16, D::Error> {
    let value = serde_json::Value::deserialize(from)?;
    match value.as_u64().and_then(|number| u16::try_from(number).ok()) {
        Some(count) if (1..=MAX).contains(&count) => Ok(count),
        _ => Err(D::Error::custom(format!("{value} is not a whole number from 1 to {MAX}"))),
    }
}

pub(super) fn some_up_to<'de, const MAX: u16, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<u16>, D::Error> {
    up_to::<MAX, D>(from).map(Some)
}
