//! `SendMessage`, and its batch.

use doggedly_api::Scope;
use doggedly_core::{Id, convert};
use doggedly_engine::{Call, Error, LocalQueue, QueueState, WriteKind};
use doggedly_wire::{Span, limits};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::batch::{Batch, Entry, only};
use crate::caller::Caller;
use crate::digests::{md5, sha256};
use crate::fault::{Kind, Result};
use crate::message_attributes::{self, Attributes};
use crate::names::is_fifo;
use crate::packing::{Content, key_within_group};
use crate::parameters::{
    DELAYS, LARGEST_MESSAGE, check_token, forbidden_character, invalid, missing, parse, required,
    within,
};
use crate::queue_attributes::Kept;
use crate::reply::Output;

const TRACE_HEADER: &str = "AWSTraceHeader";
const LONGEST_TRACE_HEADER: usize = 4096;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters<'a> {
    queue_url: Option<String>,
    id: Option<String>,
    /// It is left unread, so that one which is not Unicode fails its own entry alone.
    #[serde(borrow)]
    message_body: Option<&'a RawValue>,
    delay_seconds: Option<i64>,
    message_attributes: Option<Attributes>,
    message_system_attributes: Option<Attributes>,
    message_deduplication_id: Option<String>,
    message_group_id: Option<String>,
}

impl Entry for Parameters<'_> {
    fn take_id(&mut self) -> Option<String> {
        self.id.take()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Sent {
    message_id: String,
    #[serde(rename = "MD5OfMessageBody")]
    body_digest: String,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    attributes_digest: Option<String>,
    #[serde(rename = "MD5OfMessageSystemAttributes", skip_serializing_if = "Option::is_none")]
    system_attributes_digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<String>,
}

/// A message that has been checked as far as that needs none of its queue's attributes.
#[derive(Serialize, Deserialize)]
struct Checked {
    content: Content,
    delay_seconds: Option<u64>,
    deduplication_id: Option<String>,
    group: Option<String>,
}

pub(super) async fn one(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let mut parameters: Parameters = parse(json)?;
    let results =
        send(caller, parameters.queue_url.take(), vec![parameters], Kind::InvalidParameterValue)
            .await?;
    Ok(Output::of(&only(results)?))
}

pub(super) async fn batch(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Batch { queue_url, ids, entries } = Batch::parse(json)?;
    Ok(ids.with_results(send(caller, queue_url, entries, Kind::BatchRequestTooLong).await?))
}

/// It has twenty digits, as SQS's have, so that it sorts as text too.
pub(super) fn sequence_number(id: Id) -> String {
    format!("1{:019}", id.counter)
}

async fn send(
    mut caller: Caller<'_>,
    queue_url: Option<String>,
    entries: Vec<Parameters<'_>>,
    if_too_large: Kind,
) -> Result<Vec<Result<Sent>>> {
    let target = caller.target(Scope::Send, queue_url)?;
    let is_fifo = is_fifo(&target.name);
    let mut results = Vec::with_capacity(entries.len());
    let mut messages = Vec::with_capacity(entries.len());
    for entry in entries {
        results.push(entry.check(is_fifo).map(|(message, sent)| {
            messages.push(message);
            sent
        }));
    }
    let size: u64 = messages.iter().map(Checked::size).sum();
    if size > LARGEST_MESSAGE {
        let cause = format!(
            "{size} bytes of bodies and attributes is more than the limit of {LARGEST_MESSAGE}"
        );
        return Err(if_too_large.because(cause));
    }

    let mut call = SendMessages { messages, is_fifo, max_body: caller.service.max_body() as u64 };
    let ids = target.queue.call(&mut call).await?;
    for (result, id) in results.iter_mut().filter(|result| result.is_ok()).zip(ids) {
        match (result, id) {
            (Ok(sent), Ok(id)) => {
                sent.message_id = id.as_uuid();
                sent.sequence_number = is_fifo.then(|| sequence_number(id));
            }
            (result, Err(fault)) => *result = Err(fault),
            (Err(_), Ok(_)) => unreachable!("only entries that have passed their check are sent"),
        }
    }
    Ok(results)
}

impl Parameters<'_> {
    /// Gives the message, and its result but for its id.
    fn check(self, is_fifo: bool) -> Result<(Checked, Sent)> {
        let body = read_body(required("MessageBody", self.message_body)?)?;
        let attributes = self.message_attributes.unwrap_or_default();
        message_attributes::check(&attributes)?;
        let system_attributes = self.message_system_attributes.unwrap_or_default();
        let delay_seconds = within("DelaySeconds", self.delay_seconds, DELAYS)?;
        check_token("MessageGroupId", self.message_group_id.as_deref())?;
        check_token("MessageDeduplicationId", self.message_deduplication_id.as_deref())?;
        if is_fifo && self.message_group_id.is_none() {
            return Err(missing("MessageGroupId"));
        }
        if is_fifo && delay_seconds.is_some_and(|seconds| seconds > 0) {
            return Err(invalid(
                "DelaySeconds",
                "a FIFO queue has one delay for all its messages; set it on the queue",
            ));
        }
        if !is_fifo && self.message_deduplication_id.is_some() {
            return Err(invalid("MessageDeduplicationId", "only a FIFO queue takes it"));
        }

        let sent = Sent {
            message_id: String::new(),
            body_digest: md5(body.as_bytes()),
            attributes_digest: message_attributes::digest(&attributes),
            system_attributes_digest: message_attributes::digest(&system_attributes),
            sequence_number: None,
        };
        let checked = Checked {
            content: Content { body, attributes, trace: trace_header(system_attributes)? },
            delay_seconds: delay_seconds.filter(|_| !is_fifo),
            deduplication_id: self.message_deduplication_id,
            group: self.message_group_id,
        };
        Ok((checked, sent))
    }
}

fn read_body(json: &RawValue) -> Result<String> {
    if !json.get().starts_with('"') {
        return Err(invalid("MessageBody", "give a string"));
    }
    let body: String = serde_json::from_str(json.get()).map_err(|_| {
        Kind::InvalidMessageContents.because("MessageBody: it has half of a surrogate pair")
    })?;
    if body.is_empty() {
        return Err(missing("MessageBody"));
    }
    if let Some(letter) = forbidden_character(&body) {
        let cause = format!(
            "MessageBody: SQS doesn't carry the character {letter:?}; send the body in base64"
        );
        return Err(Kind::InvalidMessageContents.because(cause));
    }
    Ok(body)
}

fn trace_header(mut system_attributes: Attributes) -> Result<Option<String>> {
    let attribute = system_attributes.remove(TRACE_HEADER);
    if !system_attributes.is_empty() {
        return Err(invalid("MessageSystemAttributes", format!("the only one is {TRACE_HEADER}")));
    }
    let Some(attribute) = attribute else { return Ok(None) };
    let is_one_line = |text: &String| {
        (1..=LONGEST_TRACE_HEADER).contains(&text.len()) && !text.contains(char::is_control)
    };
    match attribute.string_value.filter(is_one_line) {
        Some(text) if attribute.data_type == "String" => Ok(Some(text)),
        _ => Err(invalid(
            TRACE_HEADER,
            format!("give a String of one line, with up to {LONGEST_TRACE_HEADER} bytes"),
        )),
    }
}

impl Checked {
    fn size(&self) -> u64 {
        (self.content.body.len() + message_attributes::size(&self.content.attributes)) as u64
    }
}

/// It applies the queue's attributes where the queue is, and creates no queue.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct SendMessages {
    messages: Vec<Checked>,
    is_fifo: bool,
    max_body: u64,
}

/// What a queue's attributes say of a send.
struct Rules {
    delay_seconds: u64,
    largest: u64,
    deduplicates_by_content: bool,
    deduplicates_within_groups: bool,
}

impl Call for SendMessages {
    /// A duplicate has the id of the first message.
    type Output = Vec<Result<Id>>;
    const NAME: &str = "sqs-send";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output, Error> {
        let sent = queue.run_with(self, |call, queue| {
            queue.check_room_to_grow()?;
            Ok(call.send_each(queue))
        });
        sent.await
    }
}

impl SendMessages {
    fn send_each(mut self, queue: &mut QueueState) -> Vec<Result<Id>> {
        let messages = std::mem::take(&mut self.messages);
        let rules = match self.rules(Kept::of(queue.annotations())) {
            Ok(rules) => rules,
            Err(fault) => return vec![Err(fault); messages.len()],
        };
        let sent_at = queue.timestamp();
        let send_one = |message| {
            // The size has been checked. Attributes in the body may take that past `max_body`.
            let accepted =
                convert::accept(self.translate(message, &rules)?, sent_at, limits::BODY_BYTES);
            Ok(queue.scheduler.send(accepted.map_err(Error::from)?).map_err(Error::from)?.id)
        };
        messages.into_iter().map(send_one).collect()
    }

    fn rules(&self, kept: Kept) -> Result<Rules> {
        Ok(Rules {
            delay_seconds: kept.number("DelaySeconds")?,
            largest: kept.number("MaximumMessageSize")?.min(self.max_body),
            deduplicates_by_content: self.is_fifo
                && kept.text("ContentBasedDeduplication")? == "true",
            deduplicates_within_groups: self.is_fifo
                && kept.text("DeduplicationScope")? == "messageGroup",
        })
    }

    fn translate(&self, checked: Checked, rules: &Rules) -> Result<doggedly_wire::Message> {
        if checked.size() > rules.largest {
            let cause = format!(
                "{} bytes of body and attributes is more than {}, which is the queue's MaximumMessageSize or the server's max_body",
                checked.size(),
                rules.largest
            );
            return Err(invalid("MessageBody", cause));
        }
        let Checked { content, delay_seconds, mut deduplication_id, group } = checked;
        if deduplication_id.is_none() && rules.deduplicates_by_content {
            deduplication_id = Some(sha256(content.body.as_bytes()));
        }
        let mut message = content.pack();
        message.delay = Some(Span::from_secs(delay_seconds.unwrap_or(rules.delay_seconds)));
        if !self.is_fifo {
            message.lane = group;
            return Ok(message);
        }

        let Some(id) = deduplication_id else {
            return Err(invalid(
                "MessageDeduplicationId",
                "give one, or set the queue's ContentBasedDeduplication",
            ));
        };
        message.dedup_key = match &group {
            Some(group) if rules.deduplicates_within_groups => Some(key_within_group(&id, group)),
            _ => Some(id),
        };
        message.order_key = group;
        Ok(message)
    }
}
