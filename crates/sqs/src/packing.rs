//! How an SQS message is kept as an ordinary one, and how any message is given to an SQS client.
//!
//! An attribute is a header, so that workers, sinks and topics' filters see it. What a header can't say is in one more header,
//! [`DETAILS`]. Only attributes that are too large for headers go into the body, as a first line of JSON.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use doggedly_wire::limits::check_headers;
use doggedly_wire::{Base64, Body, Delivery};
use serde::{Deserialize, Serialize};

use crate::digests::sha256;
use crate::message_attributes::{Attribute, Attributes, is_valid_name};
use crate::parameters::forbidden_character;

/// JSON that has, by name, each attribute whose type is not `String`, or whose value has no header.
const DETAILS: &str = "sqs-attributes";
/// The value of that header if the body's first line has the attributes.
const IN_BODY: &str = "first-line";
const TRACE: &str = "x-amzn-trace-id";
/// The attribute which says that a body is in base64, since SQS can't carry it as it is.
const ENCODING: &str = "content-transfer-encoding";

type Headers = BTreeMap<String, String>;

/// What a client sends and receives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Content {
    pub(crate) body: String,
    pub(crate) attributes: Attributes,
    /// The system attribute `AWSTraceHeader`.
    pub(crate) trace: Option<String>,
}

impl Content {
    /// An ordinary message with this content.
    pub(crate) fn pack(self) -> doggedly_wire::Message {
        let Self { mut body, attributes, trace } = self;
        let mut headers = as_headers(&attributes);
        let trace = trace.map(|trace| (TRACE.to_string(), trace));
        headers.extend(trace.clone());
        if check_headers(headers.iter().map(|(name, value)| (name.as_str(), value.as_str())))
            .is_err()
        {
            headers = Headers::from([(DETAILS.into(), IN_BODY.into())]);
            headers.extend(trace);
            body = format!("{}\n{body}", serde_json::json!(attributes));
        }
        doggedly_wire::Message {
            body: Some(Body::Text(body)),
            headers: Some(headers),
            ..Default::default()
        }
    }

    /// Takes the content out of a delivery, however its message was sent.
    pub(crate) fn unpack(delivery: &mut Delivery) -> Self {
        let mut headers = delivery.headers.take().unwrap_or_default();
        let trace = headers.remove(TRACE);
        let details = headers.remove(DETAILS).unwrap_or_default();
        let mut bytes = match delivery.body.take() {
            Some(Body::Text(text)) => text.into_bytes(),
            Some(json) => json.as_bytes().into(),
            None => delivery.body_base64.take().map(|Base64(bytes)| bytes).unwrap_or_default(),
        };
        let mut attributes = match details.as_str() {
            IN_BODY => take_first_line(&mut bytes).unwrap_or_default(),
            "" => from_headers(headers, Attributes::new()),
            json => from_headers(headers, serde_json::from_str(json).unwrap_or_default()),
        };
        // Whoever sends by another way may have written anything.
        attributes.retain(|name, attribute| is_valid_name(name) && attribute.check().is_ok());

        let body = match String::from_utf8(bytes) {
            Ok(text) if forbidden_character(&text).is_none() => text,
            other => {
                attributes.insert(ENCODING.into(), Attribute::string("base64"));
                STANDARD.encode(other.map_or_else(|error| error.into_bytes(), String::into_bytes))
            }
        };
        Self { body, attributes, trace }
    }
}

fn as_headers(attributes: &Attributes) -> Headers {
    let mut headers = Headers::new();
    let mut details = Attributes::new();
    for (name, attribute) in attributes {
        let value = match &attribute.binary_value {
            Some(Base64(bytes)) => STANDARD.encode(bytes),
            None => attribute.string_value.clone().unwrap_or_default(),
        };
        if name == DETAILS || name == TRACE || value.contains(char::is_control) {
            details.insert(name.clone(), attribute.clone());
            continue;
        }
        headers.insert(name.clone(), value);
        if attribute.data_type != "String" {
            details.insert(
                name.clone(),
                Attribute { data_type: attribute.data_type.clone(), ..Attribute::default() },
            );
        }
    }
    if !details.is_empty() {
        headers.insert(DETAILS.into(), serde_json::json!(details).to_string());
    }
    headers
}

fn from_headers(headers: Headers, details: Attributes) -> Attributes {
    let mut attributes = details;
    for (name, value) in headers {
        let attribute = attributes.entry(name).or_insert_with(|| Attribute::string(""));
        if attribute.base_type() == "Binary" {
            attribute.binary_value = STANDARD.decode(value).ok().map(Base64);
        } else {
            attribute.string_value = Some(value);
        }
    }
    attributes
}

fn take_first_line(body: &mut Vec<u8>) -> Option<Attributes> {
    let end = body.iter().position(|&byte| byte == b'\n')?;
    let attributes = serde_json::from_slice(&body[..end]).ok()?;
    body.drain(..=end);
    Some(attributes)
}

/// The dedup key where an id counts only within its group. Both together could be too long for a key.
pub(crate) fn key_within_group(deduplication_id: &str, group: &str) -> String {
    format!("{deduplication_id} {}", sha256(group.as_bytes()))
}

/// The id from which a dedup key was made, in either way.
pub(crate) fn deduplication_id<'a>(dedup_key: &'a str, group: &str) -> &'a str {
    match dedup_key.split_once(' ') {
        Some((id, _)) if key_within_group(id, group) == dedup_key => id,
        _ => dedup_key,
    }
}
