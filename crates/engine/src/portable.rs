//! A message on its way to another server: in an export, or in a call to its queue's owner.

use std::sync::Arc;

use doggedly_core::{Form, Message, Provenance, convert};
use doggedly_wire::{self as wire, Body, Timestamp, limits};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};

/// A longer text is written in base64, since its escapes could make it six times as long.
const LONGEST_TEXT: usize = 1 << 20;

/// A message that can be written as JSON. It is converted only if it has to leave this process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Written", try_from = "Written")]
pub struct Portable(pub Message);

/// A message whose JSON has no line break and no great growth, whatever its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    created_at: Timestamp,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_dated_by_source: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_delayed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    provenance: Option<Arc<Provenance>>,
    /// How the body was sent, whichever way it is written here.
    form: Form,
    sent: wire::Message,
}

impl From<Portable> for Written {
    fn from(Portable(mut message): Portable) -> Self {
        let form = message.content.form;
        let is_short_text = form != Form::Bytes && message.content.body.len() <= LONGEST_TEXT;
        message.content.form = if is_short_text { Form::Text } else { Form::Bytes };
        Self {
            created_at: message.metadata.created_at,
            is_dated_by_source: message.metadata.is_dated_by_source,
            is_delayed: message.metadata.is_delayed,
            provenance: message.metadata.provenance.clone(),
            form,
            sent: convert::as_sent(message),
        }
    }
}

impl TryFrom<Written> for Portable {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        let mut sent = written.sent;
        if written.form != Form::Bytes {
            let text = String::from_utf8(sent.bytes().into())
                .map_err(|_| Error::invalid("body: not UTF-8"))?;
            sent.body_base64 = None;
            sent.body = Some(match written.form {
                Form::Json => Body::Json(
                    RawValue::from_string(text).map_err(|_| Error::invalid("body: not JSON"))?,
                ),
                _ => Body::Text(text),
            });
        }
        let mut message = convert::accept(sent, written.created_at, limits::BODY_BYTES)?;
        message.metadata.is_dated_by_source = written.is_dated_by_source;
        message.metadata.is_delayed = written.is_delayed;
        if let Some(provenance) = written.provenance {
            message.set_provenance(provenance);
        }
        Ok(Self(message))
    }
}
