//! A message on its way to another server: in an export, or from an outbox to its queue's owner.

use doggedly_core::{Form, Message};
use doggedly_wire::{self as wire, Body, Timestamp, limits};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::message;

/// A message whose JSON has no line break and no great growth, whatever its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Portable {
    created_at: Timestamp,
    /// How the body was sent, whichever way it is written here.
    form: Form,
    sent: wire::Message,
}

impl From<Travelling> for Portable {
    fn from(Travelling(mut message): Travelling) -> Self {
        let (created_at, form) = (message.terms.created_at, message.content.form);
        let is_short_text = form != Form::Bytes && message.content.body.len() <= 1 << 20;
        message.content.form = if is_short_text { Form::Text } else { Form::Bytes };
        Self { created_at, form, sent: message::as_sent(message) }
    }
}

impl TryFrom<Portable> for Travelling {
    type Error = Error;

    fn try_from(Portable { created_at, form, mut sent }: Portable) -> Result<Self> {
        if form != Form::Bytes {
            let text = String::from_utf8(sent.bytes().into())
                .map_err(|_| Error::invalid("body: not UTF-8"))?;
            let json = |text| {
                serde_json::value::RawValue::from_string(text)
                    .map_err(|_| Error::invalid("body: not JSON"))
            };
            (sent.body, sent.body_base64) = (
                Some(if form == Form::Json { Body::Json(json(text)?) } else { Body::Text(text) }),
                None,
            );
        }
        message::accept(sent, created_at, limits::BODY_BYTES).map(Self)
    }
}

/// A message that becomes [`Portable`] only if it has to leave this process.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Portable", try_from = "Portable")]
pub(crate) struct Travelling(pub(crate) Message);
