//! Words in a reply that this release doesn't know, because a later server has added them.

use std::fmt;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Deserializer, de};

/// The longest unknown word that is taken.
const MAX_WORD_BYTES: usize = 64;

/// The unknown words that this process has met. Each is kept once, so that a state or an outcome stays a small
/// value that can be copied. There are at most 256.
static MET: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

/// A state, outcome, reason or code that this release doesn't know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OtherWord(u8);

impl OtherWord {
    fn new(text: &str) -> Option<Self> {
        let mut met = MET.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = met.iter().position(|word| *word == text) {
            return Some(Self(place as u8));
        }
        let place = u8::try_from(met.len()).ok().filter(|_| text.len() <= MAX_WORD_BYTES)?;
        met.push(String::leak(text.into()));
        Some(Self(place))
    }

    /// The word as the server wrote it.
    pub fn as_str(self) -> &'static str {
        MET.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(self.0)]
    }
}

impl fmt::Debug for OtherWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// An enum that `words!` has declared.
pub(crate) trait Word: FromStr<Err = String> {
    fn other(word: OtherWord) -> Self;

    /// For `deserialize_with`: reads a word of a reply, known or not.
    fn in_reply<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        known_or_other(&String::deserialize(from)?)
    }

    /// The same, for an optional field.
    fn optional_in_reply<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Self>, D::Error> {
        Option::<String>::deserialize(from)?.as_deref().map(known_or_other).transpose()
    }
}

fn known_or_other<W: Word, E: de::Error>(text: &str) -> Result<W, E> {
    match text.parse() {
        Ok(known) => Ok(known),
        Err(refusal) => OtherWord::new(text).map(W::other).ok_or_else(|| E::custom(refusal)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use crate::{Record, Report, Selection, State};

    #[test]
    fn a_reply_keeps_words_that_a_later_server_has_added() {
        let time = "2030-01-01T00:00:00Z";
        let reply = json!({
            "id": "1", "state": "parked", "deliveries": 1, "failures": 0, "created_at": time, "due_at": time,
            "history": [{ "delivery": 1, "at": time, "ended_at": time, "outcome": "deferred" }],
            "dead_reason": "loop", "waiting": { "reason": "priority" },
        });
        let record: Record = from_value(reply.clone()).unwrap();
        assert!(matches!(record.state, State::Other(word) if word.as_str() == "parked"));
        assert_eq!(json!(record), reply);
    }

    #[test]
    fn a_request_takes_known_words_only() {
        assert!(from_value::<Report>(json!({ "receipt": "r", "outcome": "deferred" })).is_err());
        assert!(from_value::<Selection>(json!({ "state": "parked" })).is_err());
    }
}
