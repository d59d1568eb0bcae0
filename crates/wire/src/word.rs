//! Words in a reply that this release doesn't know, because a later server has added them.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Deserializer, de};

/// The longest unknown word that is taken.
const MAX_WORD_BYTES: usize = 64;

/// The unknown words that this process has met. Each is kept once, so that a state or an outcome stays a small
/// value that can be copied. There are at most 256.
static OTHER_WORDS: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

/// A state, outcome, reason or code that this release doesn't know.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OtherWord(u8);

impl OtherWord {
    /// `None` if the word is too long, or if there are too many others already.
    fn new(text: &str) -> Option<Self> {
        if text.len() > MAX_WORD_BYTES {
            return None;
        }
        let mut words = OTHER_WORDS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = words.iter().position(|word| *word == text) {
            return Some(Self(index as u8));
        }
        let index = u8::try_from(words.len()).ok()?;
        words.push(String::leak(text.into()));
        Some(Self(index))
    }

    /// The word as the server wrote it.
    pub fn as_str(self) -> &'static str {
        OTHER_WORDS.lock().unwrap_or_else(PoisonError::into_inner)[usize::from(self.0)]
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

    /// For `deserialize_with`: reads an optional word of a reply, known or not.
    fn optional_in_reply<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Self>, D::Error> {
        match Option::<String>::deserialize(from)? {
            Some(text) => Ok(Some(known_or_other(&text)?)),
            None => Ok(None),
        }
    }
}

/// Reads a word that this release knows, and makes no copy of its text.
pub(crate) struct KnownWord<W>(pub(crate) PhantomData<W>);

impl<W: Word> de::Visitor<'_> for KnownWord<W> {
    type Value = W;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<W, E> {
        text.parse().map_err(E::custom)
    }
}

fn known_or_other<W: Word, E: de::Error>(text: &str) -> Result<W, E> {
    match text.parse() {
        Ok(known) => Ok(known),
        Err(refusal) => OtherWord::new(text).map(W::other).ok_or_else(|| E::custom(refusal)),
    }
}
