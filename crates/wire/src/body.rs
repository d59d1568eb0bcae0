//! The two forms of a message's body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

/// A message's `body`: a string stands for its text, and any other JSON value for its bytes as typed.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Body {
    /// Text, which is delivered as UTF-8.
    Text(String),
    /// JSON, which is delivered with every digit, space and repeated key.
    Json(Box<RawValue>),
}

impl Body {
    /// The bytes that the body stands for.
    pub fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::Json(json) => json.get().as_bytes(),
        }
    }

    /// Reads a field that is present, so that `null` is a body and not the lack of one.
    pub(crate) fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Self>, D::Error> {
        let json = Box::<RawValue>::deserialize(from)?;
        if !json.get().starts_with('"') {
            return Ok(Some(Self::Json(json)));
        }
        if !json.get().contains('\\') {
            // A string with no escape is its own text once its quotes are gone, so it needs no second buffer.
            let mut text = String::from(Box::<str>::from(json));
            text.pop();
            text.remove(0);
            return Ok(Some(Self::Text(text)));
        }
        let text = serde_json::from_str(json.get()).map_err(|_| {
            de::Error::custom(
                "the string has half of a surrogate pair; send such bytes as body_base64",
            )
        })?;
        Ok(Some(Self::Text(text)))
    }
}

/// Bytes that are standard base64 in JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Base64(pub Vec<u8>);

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(from)?);
        bytes.map(Self).map_err(|error| de::Error::custom(format!("not standard base64: {error}")))
    }
}
