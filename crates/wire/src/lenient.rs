//! Reading what people and their programs really write, and saying plainly what was wrong with the rest.

use std::fmt;

use serde::de::{self, DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};

/// A word of a fixed set, in any letter case. The set's own words must be in lower case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AnyCase<T>(pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for AnyCase<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let word = String::deserialize(from)?.to_ascii_lowercase();
        T::deserialize(word.into_deserializer()).map(Self)
    }
}

/// For `deserialize_with`: reads a field as [`AnyCase`] does.
pub fn any_case<'de, T: DeserializeOwned, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    AnyCase::deserialize(from).map(|word| word.0)
}

/// For `deserialize_with`: reads an error's text. JavaScript cuts a string in the middle of a character
/// and then writes that half as an escape. Such a half is replaced here, and not refused.
pub fn error_text<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    struct Lossy;

    impl<'de> de::Visitor<'de> for Lossy {
        type Value = Option<String>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_none<E>(self) -> Result<Self::Value, E> {
            Ok(None)
        }

        fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
            from.deserialize_bytes(self)
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
            Ok(Some(String::from_utf8_lossy(bytes).into()))
        }

        fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
            Ok(Some(text.into()))
        }
    }

    from.deserialize_option(Lossy)
}

/// One of serde's errors, with what to write in place of the Rust type that it expected.
pub fn in_plain_words(error: &str) -> String {
    let Some((found, expected)) = error.rsplit_once(", expected ") else { return error.into() };
    let (expected, rest) = expected.split_at(expected.find(", or ").unwrap_or(expected.len()));
    let plain = match expected {
        "u32" | "u64" | "usize" => "a whole number that is not negative",
        "a nonzero u32" | "a nonzero u64" | "a nonzero usize" => "a whole number above 0",
        "i32" => "a whole number",
        "f64" => "a number",
        "a boolean" => "true or false",
        "a string" | "a borrowed string" => "text in quotes",
        "path string" => "a path in quotes",
        "a sequence" => "a list in square brackets",
        "a map" => "a table of names and values",
        _ if expected.starts_with("struct ") => "a table of settings",
        _ => expected,
    };
    format!("{found}, expected {plain}{rest}")
}

/// One of serde's errors, without the value that it quotes for being of the wrong type. The value may be a secret.
pub fn without_value(error: &str) -> String {
    let error = &in_plain_words(error);
    let Some(rest) = error.strip_prefix("invalid type: ") else { return error.into() };
    let Some((found, expected)) = rest.rsplit_once(", expected ") else { return error.into() };
    let kind = found.split(['"', '`']).next().unwrap_or_default().trim_end();
    format!("invalid type: {kind}, expected {expected}")
}
