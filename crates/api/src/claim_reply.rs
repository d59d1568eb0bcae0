//! Writes the reply to a claim.
//!
//! The bytes are those that `serde_json` would write. That looks at one byte at a time for what it must escape, in field names too,
//! and this reply has every body.

use axum::response::Response;
use doggedly_wire::{Body, Claimed, Delivery};
use serde::{Deserialize, Serialize};

use crate::reply::json_response;

/// About what a delivery with few fields takes in a reply, together with the result of one report.
const BYTES_BESIDE_BODY: usize = 256;

/// How a claim's reply gives messages.
#[derive(Clone, Copy, Default, Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Presentation {
    /// Gives a JSON body as a string in `body_json`. A worker then has the body's exact bytes, and no body can keep it from reading the reply.
    #[serde(default)]
    json_as_text: bool,
    /// Gives each message's `created_at`.
    #[serde(default)]
    with_created_at: bool,
}

impl Presentation {
    pub(crate) fn of(self, claimed: &Claimed) -> Response {
        json_response(self.json_of(claimed))
    }

    fn json_of(self, Claimed { messages, results }: &Claimed) -> Vec<u8> {
        let bodies: usize = messages.iter().map(|delivery| delivery.bytes().len()).sum();
        let mut out = Vec::with_capacity(bodies + (messages.len() + 1) * BYTES_BESIDE_BODY);
        out.extend_from_slice(br#"{"messages":["#);
        for (index, delivery) in messages.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            self.write_delivery(delivery, &mut out);
        }
        out.push(b']');
        write_optional(r#","results":"#, results.as_ref(), &mut out);
        out.push(b'}');
        out
    }

    fn write_delivery(self, delivery: &Delivery, out: &mut Vec<u8>) {
        // Every field is named here, so that a new one can't be left out by mistake.
        let Delivery {
            id,
            receipt,
            deliveries,
            failures,
            lease_expires_at,
            body,
            body_base64,
            headers,
            r#type,
            priority,
            max_failures,
            lane,
            order_key,
            dedup_key,
            tag,
            run_at,
            expires_at,
            weight,
            size,
            accepted_at,
            progress,
            created_at,
            body_json: _, // Only this function gives it.
            queue,
            source,
        } = delivery;
        let (text, json) = match body {
            Some(Body::Text(text)) => (Some(text.as_str()), None),
            Some(Body::Json(json)) => (None, Some(json)),
            None => (None, None),
        };
        let json_as_text = json.filter(|_| self.json_as_text).map(|json| json.get());

        write_text(r#"{"id":"#, Some(id), out);
        write_text(r#","receipt":"#, Some(receipt), out);
        write_optional(r#","deliveries":"#, Some(deliveries), out);
        write_optional(r#","failures":"#, Some(failures), out);
        write_optional(r#","lease_expires_at":"#, Some(lease_expires_at), out);
        write_text(r#","body":"#, text, out);
        write_optional(r#","body":"#, json.filter(|_| !self.json_as_text), out);
        write_optional(r#","body_base64":"#, body_base64.as_ref(), out);
        write_optional(r#","headers":"#, headers.as_ref(), out);
        write_text(r#","type":"#, r#type.as_deref(), out);
        write_optional(r#","priority":"#, priority.as_ref(), out);
        write_optional(r#","max_failures":"#, max_failures.as_ref(), out);
        write_text(r#","lane":"#, lane.as_deref(), out);
        write_text(r#","order_key":"#, order_key.as_deref(), out);
        write_text(r#","dedup_key":"#, dedup_key.as_deref(), out);
        write_text(r#","tag":"#, tag.as_deref(), out);
        write_optional(r#","run_at":"#, run_at.as_ref(), out);
        write_optional(r#","expires_at":"#, expires_at.as_ref(), out);
        write_optional(r#","weight":"#, weight.as_ref(), out);
        write_optional(r#","size":"#, size.as_ref(), out);
        write_optional(r#","accepted_at":"#, accepted_at.as_ref(), out);
        write_optional(r#","progress":"#, progress.as_ref(), out);
        write_optional(
            r#","created_at":"#,
            created_at.as_ref().filter(|_| self.with_created_at),
            out,
        );
        write_text(r#","body_json":"#, json_as_text, out);
        write_text(r#","queue":"#, queue.as_deref(), out);
        write_optional(r#","source":"#, source.as_ref(), out);
        out.push(b'}');
    }
}

/// Writes `opening` and a value, if there is a value.
#[inline]
fn write_optional(opening: &str, value: Option<&(impl Serialize + ?Sized)>, out: &mut Vec<u8>) {
    if let Some(value) = value {
        out.extend_from_slice(opening.as_bytes());
        serde_json::to_writer(out, value).expect("every reply is JSON");
    }
}

/// The same for a text.
#[inline]
fn write_text(opening: &str, text: Option<&str>, out: &mut Vec<u8>) {
    match text {
        Some(text) if !needs_escapes(text) => {
            out.extend_from_slice(opening.as_bytes());
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
            out.push(b'"');
        }
        _ => write_optional(opening, text, out),
    }
}

/// The loop has no early end, so the compiler has it look at many bytes at once.
fn needs_escapes(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY_FIELD: &str = r#"{"id":"a-1","receipt":"a-1-2","deliveries":2,"failures":1,"lease_expires_at":"2030-01-01T00:00:00.5Z",BODY,
        "headers":{"a":"\"b\""},"type":"t\\","priority":-3,"max_failures":"unlimited","lane":"é","order_key":"o\"","dedup_key":"d","tag":"",
        "run_at":"2030-01-02T00:00:00Z","expires_at":"2030-01-03T00:00:00Z","weight":2,"size":9,"accepted_at":"2030-01-04T00:00:00Z",
        "progress":[1, 2],"created_at":"2030-01-05T00:00:00Z","queue":"q","source":{"queue":"s","id":"b-1"}}"#;

    fn claimed_with(body: &str) -> Claimed {
        let delivery = EVERY_FIELD.replace("BODY", body);
        let json =
            format!(r#"{{"messages":[{delivery},{delivery}],"results":[{{"state":"done"}}]}}"#);
        serde_json::from_str(&json).unwrap()
    }

    #[test]
    fn the_reply_is_what_serde_would_write() {
        let with_every_byte = (0..=0x80).filter_map(char::from_u32).map(|letter| {
            format!(r#""body":{}"#, serde_json::json!(format!("{}{letter}", "x".repeat(40))))
        });
        let others = [r#""body":{"a": 1.0}"#, r#""body":null"#, r#""body_base64":"AAE=""#];
        let presentation = Presentation { with_created_at: true, ..Presentation::default() };
        for body in with_every_byte.chain(others.map(String::from)) {
            let claimed = claimed_with(&body);
            let written = String::from_utf8(presentation.json_of(&claimed)).unwrap();
            assert_eq!(written, serde_json::to_string(&claimed).unwrap());
        }
    }
}
