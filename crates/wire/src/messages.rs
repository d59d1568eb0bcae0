//! A message as it is sent, delivered and looked at.

use std::collections::BTreeMap;

use crate::word::Word;
use crate::{
    Base64, Body, DeadReason, MaxFailures, OnDuplicate, Outcome, RawJson, Seconds, Size, Source,
    Span, State, Timestamp, WaitReason,
};

/// Declares a shape that has a message's fields beside its own. `#[serde(flatten)]` can't do this,
/// since it would not keep a JSON body as typed.
macro_rules! message_shape {
    ($(#[$meta:meta])* $name:ident { $($required:tt)* } + optional { $($optional:tt)* }) => {
        shapes! {
            $(#[$meta])*
            $name { $($required)* } + optional {
                /// The body, unless `body_base64` has it.
                #[serde(deserialize_with = "Body::present")]
                body: Body,
                /// The body, unless `body` has it.
                body_base64: Base64,
                /// Headers that travel with the body.
                headers: BTreeMap<String, String>,
                /// What kind of message it is, such as `order.paid`.
                r#type: String,
                /// From -10 to 10, by default 0. The highest goes first.
                priority: i32,
                /// In place of the queue's `max_failures`.
                max_failures: MaxFailures,
                /// The unit of fairness and of limits, such as a tenant.
                lane: String,
                /// Messages that share this go one at a time, in the order sent.
                order_key: String,
                /// A second send with this returns the first message, or replaces it.
                dedup_key: String,
                /// A label by which to list, cancel, replay or erase.
                tag: String,
                /// It is not delivered before this time.
                #[serde(deserialize_with = "crate::times::run_at")]
                run_at: Timestamp,
                /// It is dead at this time, in place of the queue's `max_age`.
                #[serde(deserialize_with = "crate::times::expires_at")]
                expires_at: Timestamp,
                /// What it counts against `in_flight` limits; by default 1.
                weight: u32,
                /// What it counts against `in_flight_bytes` limits; by default the body's length.
                size: Size,
                $($optional)*
            }
        }

        impl $name {
            /// The body's bytes, in whichever form it was sent.
            pub fn bytes(&self) -> &[u8] {
                match (&self.body, &self.body_base64) {
                    (Some(body), _) => body.as_bytes(),
                    (None, Some(Base64(bytes))) => bytes,
                    (None, None) => &[],
                }
            }
        }
    };
}

message_shape! {
    /// A message to send.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "a message, such as {\"body\": \"hello\"}")]
    Message {} + optional {
        /// It is not delivered before this much time has passed. Give this or `run_at`.
        delay: Span,
        /// What to do if `dedup_key` is taken; by default `keep`.
        on_duplicate: OnDuplicate,
    }
}

impl Message {
    /// A message with these bytes as its body: as text if they are UTF-8, or else as base64.
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        match String::from_utf8(body.into()) {
            Ok(text) => Self { body: Some(Body::Text(text)), ..Self::default() },
            Err(error) => Self { body_base64: Some(Base64(error.into_bytes())), ..Self::default() },
        }
    }

    /// A message whose body is `value` in JSON.
    pub fn json(value: &impl serde::Serialize) -> serde_json::Result<Self> {
        Ok(Self {
            body: Some(Body::Json(serde_json::value::to_raw_value(value)?)),
            ..Self::default()
        })
    }
}

message_shape! {
    /// A message that is sent if and only if its report ends another as done.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "a message, such as {\"queue\": \"mail\", \"body\": \"hello\"}")]
    FollowUp {} + optional {
        /// The queue that is to get it; by default that of the message which it follows.
        queue: String,
        /// It is not delivered before this much time has passed. Give this or `run_at`.
        delay: Span,
        /// What to do if `dedup_key` is taken; by default `keep`.
        on_duplicate: OnDuplicate,
    }
}

/// Makes one shape of the fields that a [`Message`] and a [`FollowUp`] share, and of its own.
macro_rules! with_fields_of {
    ($from:ident, $shape:ident { $($own:tt)* }) => {
        $shape {
            body: $from.body,
            body_base64: $from.body_base64,
            headers: $from.headers,
            r#type: $from.r#type,
            priority: $from.priority,
            max_failures: $from.max_failures,
            lane: $from.lane,
            order_key: $from.order_key,
            dedup_key: $from.dedup_key,
            tag: $from.tag,
            run_at: $from.run_at,
            expires_at: $from.expires_at,
            weight: $from.weight,
            size: $from.size,
            delay: $from.delay,
            on_duplicate: $from.on_duplicate,
            $($own)*
        }
    };
}

impl FollowUp {
    /// A message for the queue of this name.
    pub fn new(queue: impl Into<String>, message: Message) -> Self {
        with_fields_of!(message, Self { queue: Some(queue.into()) })
    }
}

impl From<FollowUp> for Message {
    fn from(follow_up: FollowUp) -> Self {
        with_fields_of!(follow_up, Self {})
    }
}

message_shape! {
    /// A message in the hands of its holder.
    Delivery {
        /// The message's id, the same in every delivery.
        id: String,
        /// The proof of this lease. A batch that a sink pushes has none.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        receipt: String,
        /// How often it was handed out, this time included.
        deliveries: u32,
        /// How many deliveries counted against `max_failures`.
        failures: u32,
        /// When the lease ends, unless it is extended.
        lease_expires_at: Timestamp,
    } + optional {
        /// On a re-send, when it was first accepted.
        accepted_at: Timestamp,
        /// How far an earlier holder said that it had come.
        progress: RawJson,
        /// When it was sent, if the claim has asked for `with_created_at`.
        created_at: Timestamp,
        /// A JSON body's text, in place of `body`, if the claim has asked for `json_as_text`.
        body_json: String,
        /// Its queue, in the reply to a claim across queues.
        queue: String,
        /// The message of which it is a copy or a follow-up.
        source: Source,
    }
}

message_shape! {
    /// A message with all that has happened to it.
    Record {
        /// The message's id.
        id: String,
        /// Where it is in its life.
        #[serde(deserialize_with = "Word::in_reply")]
        state: State,
        /// How often it was handed out.
        deliveries: u32,
        /// How many deliveries counted against `max_failures`.
        failures: u32,
        /// When it was sent.
        created_at: Timestamp,
        /// When it is next due, or last was.
        due_at: Timestamp,
        /// Its first failure and its last ten deliveries that have ended, oldest first.
        history: Vec<Attempt>,
    } + optional {
        /// In a preview, the length of the whole body.
        body_length: u64,
        /// How many deliveries that have ended are left out of `history`, if any are.
        history_omitted: u32,
        /// What its holder reported with its outcome.
        #[serde(deserialize_with = "RawJson::present")]
        result: RawJson,
        /// How far a holder last said that it had come.
        progress: RawJson,
        /// The latest error reported for it.
        last_error: String,
        /// Why it is dead.
        #[serde(deserialize_with = "Word::optional_in_reply")]
        dead_reason: DeadReason,
        /// What it waits for.
        waiting: Waiting,
        /// When it was first accepted.
        accepted_at: Timestamp,
        /// When its lease ends.
        lease_expires_at: Timestamp,
        /// The name that its holder gave.
        worker: String,
        /// When it ended.
        ended_at: Timestamp,
        /// Its queue, in a list across queues.
        queue: String,
        /// The message of which it is a copy or a follow-up.
        source: Source,
    }
}

shapes! {
    /// One delivery that has ended.
    #[derive(PartialEq, Eq)]
    Attempt {
        /// Which delivery of the message it was, from 1.
        delivery: u32,
        /// When it was handed out.
        at: Timestamp,
        /// When it ended.
        ended_at: Timestamp,
        /// How it ended.
        #[serde(deserialize_with = "Word::in_reply")]
        outcome: Outcome,
    } + optional {
        /// The name that its holder gave.
        worker: String,
        /// What its holder said went wrong.
        error: String,
        /// Where an HTTP sink posted it, with masks for the URL's secrets.
        url: String,
        /// The status of the receiver's reply.
        status: u16,
        /// The start of that reply's body, up to 2 KiB. It is text from outside.
        reply: String,
        /// How long the request took.
        duration_seconds: Seconds,
    }

    /// What a message waits for.
    #[derive(PartialEq, Eq)]
    Waiting {
        /// The first thing in its way.
        #[serde(deserialize_with = "Word::in_reply")]
        reason: WaitReason,
    } + optional {
        /// When that ends, if that is known.
        until: Timestamp,
        /// The id of the message that holds its order key.
        behind: String,
        /// The server's setting that is the limit, where none of its queue's is: `sinks.max_connections`. For a lane, which of its limits it is at.
        limit: String,
        /// How many due messages of its queue have a higher priority, if any have.
        higher_priority: u64,
    }

    /// The result of sending one message.
    Sent {
        /// The message's id; for a duplicate, the first message's.
        id: String,
        /// That message's state.
        #[serde(deserialize_with = "Word::in_reply")]
        state: State,
        /// Whether its dedup key was taken, so that nothing was added.
        duplicate: bool,
    } + optional {
        /// True if it has taken the place of the waiting message that had its dedup key.
        replaced: bool,
    }

    /// A page of messages, in the order sent.
    RecordPage {
        /// The messages.
        messages: Vec<Record>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }
}

shapes! {
    /// Makes a send safe to repeat. A sender has one request under way at a time, and numbers them upwards.
    #[serde(deny_unknown_fields, expecting = "a request's number, such as {\"sender\": \"3f9a\", \"number\": 1}")]
    RequestNumber {
        /// A name that no other sender has, such as a UUID made at its start.
        sender: String,
        /// The same for a repeat, and higher for the next request.
        number: u64,
    } + optional {
        /// On a repeat, how long ago the request was first made. A queue that may have forgotten the sender since refuses it.
        age: Span,
    }
}

impl RequestNumber {
    /// The request of this sender with this number.
    pub fn new(sender: impl Into<String>, number: u64) -> Self {
        Self { sender: sender.into(), number, age: None }
    }
}
