//! A name that is filled in for each message, such as a Redis key.

use doggedly_core::Message;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const PLACEHOLDERS: [&str; 4] = ["{queue}", "{lane}", "{tag}", "{type}"];

/// A name with placeholders.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub(crate) struct Template(String);

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Braces around a placeholder, as in `{{lane}}`, stay: they are a Redis hash tag.
        let rest = PLACEHOLDERS
            .iter()
            .fold(text.clone(), |rest, placeholder| rest.replace(placeholder, "\0"));
        let unknown = rest
            .split('{')
            .skip(1)
            .any(|part| part.split_once('}').is_some_and(|(name, _)| !name.contains('\0')));
        if unknown {
            return Err(format!(
                "{text:?} is not a name whose placeholders are among {}",
                PLACEHOLDERS.join(", ")
            ));
        }
        Ok(Self(text))
    }
}

impl Template {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With a letter for each placeholder, so that the rest can be checked.
    pub(crate) fn example(&self) -> String {
        PLACEHOLDERS.iter().fold(self.0.clone(), |text, placeholder| text.replace(placeholder, "x"))
    }

    /// Fills it in one pass, so that a lane or tag that looks like a placeholder stays as it is.
    pub(crate) fn fill(&self, queue: &str, message: &Message) -> String {
        let tag = message.content.tag.as_deref().unwrap_or_default();
        let message_type = message.metadata.message_type.as_deref().unwrap_or_default();
        let values = [queue, &message.metadata.lane, tag, message_type];
        let mut filled = String::new();
        let mut rest = self.0.as_str();
        while let Some(letter) = rest.chars().next() {
            if let Some(place) =
                PLACEHOLDERS.iter().position(|placeholder| rest.starts_with(placeholder))
            {
                filled.push_str(values[place]);
                rest = &rest[PLACEHOLDERS[place].len()..];
            } else {
                filled.push(letter);
                rest = &rest[letter.len_utf8()..];
            }
        }
        filled
    }
}
