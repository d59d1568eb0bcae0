//! `ReceiveMessage`.

use std::collections::BTreeMap;

use doggedly_api::Scope;
use doggedly_core::{Id, Time};
use doggedly_engine::{Call, Error, LocalQueue};
use doggedly_wire::{Claim, Delivery, Span};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::handles::{WORKER, handle_of};
use super::send::sequence_number;
use crate::caller::{Caller, Target};
use crate::digests::md5;
use crate::fault::Result;
use crate::message_attributes::{self, Attributes};
use crate::names::{Location, is_fifo};
use crate::packing::{Content, deduplication_id};
use crate::parameters::{VISIBILITY_TIMEOUTS, WAITS, check_token, invalid, parse, within};
use crate::queue_attributes::{Kept, lease_for};
use crate::reply::Output;

/// Each name that is asked for is compared with each attribute of each message.
const MOST_NAMES: usize = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters {
    queue_url: Option<String>,
    /// The older name of the next.
    attribute_names: Option<Vec<String>>,
    message_system_attribute_names: Option<Vec<String>>,
    message_attribute_names: Option<Vec<String>>,
    max_number_of_messages: Option<i64>,
    visibility_timeout: Option<i64>,
    wait_time_seconds: Option<i64>,
    receive_request_attempt_id: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    message_id: String,
    receipt_handle: String,
    body: String,
    #[serde(rename = "MD5OfBody")]
    body_digest: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    message_attributes: Attributes,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    attributes_digest: Option<String>,
}

pub(super) async fn receive(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let parameters: Parameters = parse(json)?;
    let target = caller.target(Scope::Work, parameters.queue_url)?;
    let max =
        within("MaxNumberOfMessages", parameters.max_number_of_messages, 1..=10)?.unwrap_or(1);
    let timeout = within("VisibilityTimeout", parameters.visibility_timeout, VISIBILITY_TIMEOUTS)?;
    let wait = within("WaitTimeSeconds", parameters.wait_time_seconds, WAITS)?;
    check_token("ReceiveRequestAttemptId", parameters.receive_request_attempt_id.as_deref())?;
    let mut system_names = parameters.message_system_attribute_names.unwrap_or_default();
    system_names.extend(parameters.attribute_names.unwrap_or_default());
    let own_names = parameters.message_attribute_names.unwrap_or_default();
    if system_names.len() + own_names.len() > MOST_NAMES {
        return Err(invalid(
            "MessageAttributeNames",
            format!("ask for up to {MOST_NAMES} names, or for All"),
        ));
    }

    // A claim would wait for a queue that doesn't exist. This says so at once.
    let defaults = target.queue.call(&mut ReadDefaults).await??;
    let lease = timeout.map_or(defaults.lease, lease_for);
    let claim = Claim {
        max: Some(max as u32),
        wait: Some(Span::from_secs(wait.unwrap_or(defaults.wait_seconds))),
        lease: Some(lease),
        worker: Some(WORKER.into()),
        ..Claim::default()
    };
    let deliveries = target.queue.claim(claim, None).await?.messages;

    let receiving =
        Receiving { target: &target, location: &caller.location, lease, system_names, own_names };
    let messages =
        join_all(deliveries.into_iter().map(|delivery| receiving.translate(delivery))).await;
    Ok(Output::unless_empty("Messages", &messages, messages.is_empty()))
}

/// What one request has asked for.
struct Receiving<'a> {
    target: &'a Target,
    location: &'a Location<'a>,
    lease: Span,
    system_names: Vec<String>,
    own_names: Vec<String>,
}

impl Receiving<'_> {
    async fn translate(&self, mut delivery: Delivery) -> Received {
        let Content { body, mut attributes, trace } = Content::unpack(&mut delivery);
        attributes.retain(|name, _| self.own_names.iter().any(|pattern| matches(pattern, name)));
        let mut system_attributes = BTreeMap::new();
        if !self.system_names.is_empty() {
            system_attributes = self.system_attributes(&delivery, trace).await;
        }
        Received {
            message_id: message_id(&delivery),
            receipt_handle: handle_of(&delivery.receipt, &self.target.name),
            body_digest: md5(body.as_bytes()),
            body,
            attributes: system_attributes,
            attributes_digest: message_attributes::digest(&attributes),
            message_attributes: attributes,
        }
    }

    fn wants(&self, name: &str) -> bool {
        self.system_names.iter().any(|wanted| wanted == name || wanted == "All")
    }

    async fn system_attributes(
        &self,
        delivery: &Delivery,
        trace: Option<String>,
    ) -> BTreeMap<&'static str, String> {
        let mut all = BTreeMap::from([
            ("SenderId", self.location.account.to_string()),
            ("ApproximateReceiveCount", delivery.deliveries.to_string()),
        ]);
        if let Some(sent_at) = delivery.created_at {
            all.insert("SentTimestamp", sent_at.as_millisecond().to_string());
        }
        if self.wants("ApproximateFirstReceiveTimestamp") {
            all.insert(
                "ApproximateFirstReceiveTimestamp",
                self.first_received_at(delivery).await.millis().to_string(),
            );
        }
        if let Some(trace) = trace {
            all.insert("AWSTraceHeader", trace);
        }
        if let Some(source) =
            delivery.source.as_ref().filter(|source| source.dead_letter == Some(true))
        {
            all.insert("DeadLetterQueueSourceArn", self.location.arn(&source.queue));
        }
        if is_fifo(&self.target.name) {
            // A message that was sent another way may lack these keys, and a client of a FIFO queue counts on them.
            let group = delivery.order_key.clone().unwrap_or_else(|| message_id(delivery));
            let id =
                delivery.dedup_key.as_ref().map(|key| deduplication_id(key, &group).to_string());
            all.insert("MessageDeduplicationId", id.unwrap_or_else(|| message_id(delivery)));
            all.insert("MessageGroupId", group);
            all.insert("SequenceNumber", sequence_number(parse_id(&delivery.id)));
        } else if let Some(lane) = &delivery.lane {
            all.insert("MessageGroupId", lane.clone());
        }
        all.retain(|name, _| self.wants(name));
        all
    }

    /// For a later delivery it is in the message's history. If that can't be read, the message must still reach its receiver.
    async fn first_received_at(&self, delivery: &Delivery) -> Time {
        if delivery.deliveries > 1
            && let Ok(record) = self
                .target
                .queue
                .message(&delivery.id, doggedly_engine::RecordForm::AsSent, Span::ZERO)
                .await
            && let Some(first) = record.history.first()
        {
            return Time::floor(first.at);
        }
        Time::from_millis(Time::floor(delivery.lease_expires_at).millis() - self.lease.millis())
    }
}

/// `All` and `.*` match every name, and `bar.*` those that begin with `bar`.
fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix(".*") {
        Some(start) => name.starts_with(start),
        None => pattern == name || pattern == "All" || pattern == "*",
    }
}

/// As in SQS, a message keeps its id in a dead-letter queue.
fn message_id(delivery: &Delivery) -> String {
    match &delivery.source {
        Some(source) if source.dead_letter == Some(true) => parse_id(&source.id).as_uuid(),
        _ => parse_id(&delivery.id).as_uuid(),
    }
}

fn parse_id(text: &str) -> Id {
    text.parse().expect("the engine has written it")
}

/// What a queue's attributes say of a receive.
#[derive(Serialize, Deserialize)]
pub(super) struct Defaults {
    lease: Span,
    wait_seconds: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ReadDefaults;

impl Call for ReadDefaults {
    type Output = Result<Defaults>;
    const NAME: &str = "sqs-read-defaults";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output, Error> {
        queue
            .peek(|queue| {
                let wait_seconds =
                    Kept::of(queue.annotations()).number("ReceiveMessageWaitTimeSeconds")?;
                Ok(Defaults { lease: queue.scheduler.policy().lease(), wait_seconds })
            })
            .await
    }
}
