//! The HTTP sink: posts one message, or a batch, and takes the reply's status for the outcome.

mod reply;
mod retry_after;
mod rotation;
mod settings;
mod signature;

use std::sync::Arc;

use aws_lc_rs::hmac;
use bytes::Bytes;
use doggedly_core::{Exchange, Form, Id, Verdict, convert};
use doggedly_net::{status_before, with_causes};
use doggedly_wire::{Claimed, Delivery, Outcome, Timestamp};
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::connect::capture_connection;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use self::reply::{Missing, Reply};
pub use self::rotation::{Rotated, rotate_secret};
use self::settings::{Destination, Settings, is_reserved_header};
use crate::ineffective::Ineffective;
use crate::sink::{Outgoing, Setup, Sink, verdict};
use crate::values::Endpoint;

/// How much of a reply is read, for each message that the request carried.
const REPLY_BYTES_PER_MESSAGE: usize = 16 << 10;

const DELIVERIES: HeaderName = HeaderName::from_static("doggedly-deliveries");
const WEBHOOK_ID: HeaderName = HeaderName::from_static("webhook-id");

#[derive(Debug)]
pub(super) struct HttpSink {
    settings: Settings,
    /// The setting of that name, for a body that is not JSON.
    content_type: Option<HeaderValue>,
    setup: Setup,
    destination: Destination,
    preflight: Option<Destination>,
    signing_keys: Vec<SigningKey>,
}

#[derive(Debug)]
struct SigningKey {
    key: hmac::Key,
    /// When it stops signing, if it is an old one.
    until: Option<Timestamp>,
}

/// A request but for where it goes and its signature.
#[derive(Clone)]
struct Draft {
    webhook_id: String,
    headers: HeaderMap,
    body: Bytes,
    /// How many messages it carries.
    messages: usize,
}

impl Sink for HttpSink {
    type Settings = Settings;

    const TYPE: &str = "http";
    const SCHEMES: &[&str] = &["http", "https"];
    const BATCH: usize = 1;

    fn least_settings() -> Value {
        json!({ "url": "http://localhost" })
    }

    fn check(settings: &Settings) -> Result<(), String> {
        settings.check()
    }

    fn find_ineffective(own: &Value, merged: &Value) -> Vec<Ineffective> {
        settings::find_ineffective(own, merged)
    }

    fn requests_per_push(settings: &Settings) -> u64 {
        if settings.preflight_url.is_some() { 2 } else { 1 }
    }

    fn new(settings: Settings, setup: Setup) -> Self {
        const CHECKED: &str = "the settings were checked";
        let destination = |endpoint: &Endpoint| Destination::new(&endpoint.0).expect(CHECKED);
        let key = |secret, until| SigningKey { key: signature::key(secret).expect(CHECKED), until };
        let current = settings.secrets.iter().map(|secret| key(secret, None));
        let old = settings.old_secrets.iter().map(|old| key(&old.secret, Some(old.until)));
        Self {
            content_type: settings.content_type.parse().ok(),
            destination: destination(&settings.url),
            preflight: settings.preflight_url.as_ref().map(destination),
            signing_keys: current.chain(old).collect(),
            settings,
            setup,
        }
    }

    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict> {
        let ids: Vec<Id> = messages.iter().map(|outgoing| outgoing.granted.receipt.id).collect();
        let draft = self.draft(messages);
        let for_all = |verdict| vec![verdict; ids.len()];
        if let Some(preflight) = &self.preflight {
            let (answer, exchange) = self.post_and_note(preflight, draft.clone()).await;
            let ended = match answer {
                Ok(reply) => reply.preflight_verdict(&self.settings),
                Err(unavailable) => Some(unavailable),
            };
            if let Some(verdict) = ended {
                let error = verdict.error.map(|error| format!("preflight: {error}"));
                return for_all(Verdict { error, exchange: Some(exchange), ..verdict });
            }
        }
        let (answer, exchange) = self.post_and_note(&self.destination, draft).await;
        let mut verdicts = match answer {
            Ok(reply) if self.is_batched() => reply.batch_verdicts(&self.settings, &ids),
            Ok(reply) => for_all(reply.verdict(&self.settings)),
            Err(unavailable) => for_all(unavailable),
        };
        for verdict in &mut verdicts {
            verdict.exchange = Some(exchange.clone());
        }
        verdicts
    }
}

impl HttpSink {
    fn is_batched(&self) -> bool {
        self.setup.batch > 1
    }

    fn draft(&self, mut messages: Vec<Outgoing>) -> Draft {
        let count = messages.len();
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("doggedly/", env!("CARGO_PKG_VERSION"))),
        );
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let webhook_id;
        let body;
        if !self.is_batched()
            && let Some(Outgoing { granted, message }) = messages.pop()
        {
            if message.content.form != Form::Json
                && let Some(content_type) = &self.content_type
            {
                headers.insert(CONTENT_TYPE, content_type.clone());
            }
            for (name, value) in &message.content.headers {
                add_header(&mut headers, name, value);
            }
            headers.insert(DELIVERIES, granted.deliveries.into());
            if let Some(message_type) = &message.metadata.message_type {
                add_header(&mut headers, "doggedly-type", message_type);
            }
            webhook_id = granted.receipt.id.to_string();
            body = message.content.body;
        } else {
            let without_receipt = |outgoing: Outgoing| Delivery {
                receipt: String::new(),
                ..convert::delivery(&outgoing.granted, outgoing.message)
            };
            let batch = Claimed {
                messages: messages.into_iter().map(without_receipt).collect(),
                results: None,
            };
            let mut random = [0; 16];
            aws_lc_rs::rand::fill(&mut random).expect("the system has randomness");
            webhook_id = format!("batch-{:032x}", u128::from_le_bytes(random));
            body = serde_json::to_vec(&batch).expect("deliveries are JSON");
        }
        for (name, value) in &self.settings.headers {
            add_header(&mut headers, name, &value.0);
        }
        Draft { webhook_id, headers, body: body.into(), messages: count }
    }

    fn request(&self, destination: &Destination, draft: Draft) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(draft.body.clone()));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = destination.uri.clone();
        let headers = request.headers_mut();
        *headers = draft.headers;
        let value =
            |text: &str| text.parse().expect("ids, numbers and base64 are fit for a header");
        headers.insert(WEBHOOK_ID, value(&draft.webhook_id));
        if !self.signing_keys.is_empty() {
            // The receiver compares this with its own wall clock, so it is not from the scheduler's time line.
            let now = Timestamp::now();
            let in_force =
                self.signing_keys.iter().filter(|key| key.until.is_none_or(|until| now < until));
            let keys = in_force.map(|signing| &signing.key);
            let signature = signature::sign(keys, &draft.webhook_id, now.as_second(), &draft.body);
            if !signature.is_empty() {
                headers.insert("webhook-timestamp", now.as_second().into());
                headers.insert("webhook-signature", value(&signature));
            }
        }
        if let Some(login) = &destination.authorization {
            headers.insert(AUTHORIZATION, login.clone());
        }
        if draft.body.is_empty() {
            headers.insert("content-length", 0.into());
        }
        request
    }

    /// Also gives what the messages' histories keep of the request.
    async fn post_and_note(
        &self,
        destination: &Destination,
        draft: Draft,
    ) -> (Result<Reply, Verdict>, Arc<Exchange>) {
        let began = Instant::now();
        let answer = self.post(destination, draft).await;
        let reply = answer.as_ref().ok();
        let exchange = Exchange {
            url: destination.shown.clone(),
            status: reply.map(|reply| reply.status.as_u16()),
            reply: reply.map(Reply::start_of_body),
            duration: began.elapsed().into(),
        };
        (answer, Arc::new(exchange))
    }

    /// The whole exchange, from connecting to the reply's last byte, has one timeout. Once a status has come it
    /// is the answer, whatever becomes of the rest.
    async fn post(&self, destination: &Destination, draft: Draft) -> Result<Reply, Verdict> {
        let deadline = Instant::now() + self.setup.timeout.duration();
        let too_late = || format!("no whole reply within the timeout of {}", self.setup.timeout);
        let most_bytes = REPLY_BYTES_PER_MESSAGE * draft.messages;
        let mut request = self.request(destination, draft);
        let connection = capture_connection(&mut request);
        let without_head = |error, cause| match status_before(&connection, error) {
            Some(status) => Ok(Reply::of_status_alone(status, cause)),
            None => Err(verdict(Outcome::Unavailable, cause)),
        };
        let (head, mut body) =
            match timeout_at(deadline, self.setup.dialer.http().request(request)).await {
                Ok(Ok(response)) => response.into_parts(),
                Ok(Err(error)) => {
                    let cause = with_causes(std::error::Error::source(&error).unwrap_or(&error));
                    return without_head(Some(&error), cause);
                }
                Err(_) => return without_head(None, too_late()),
            };
        let mut reply = Reply {
            status: head.status,
            headers: head.headers,
            body: Vec::new(),
            missing: Missing::Nothing,
        };
        let cause = loop {
            match timeout_at(deadline, body.frame()).await {
                Ok(None) => return Ok(reply),
                Ok(Some(Ok(frame))) => reply.body.extend(frame.into_data().unwrap_or_default()),
                Ok(Some(Err(error))) => break with_causes(&error),
                Err(_) => break too_late(),
            }
            if reply.body.len() > most_bytes {
                return Ok(Reply { missing: Missing::Excess, ..reply });
            }
        };
        Ok(Reply { missing: Missing::Body(cause), ..reply })
    }
}

/// Passes over a header that is reserved, or that HTTP can't carry.
fn add_header(headers: &mut HeaderMap, name: &str, value: &str) {
    if !is_reserved_header(name)
        && let Ok(name) = HeaderName::from_bytes(name.as_bytes())
        && let Ok(value) = HeaderValue::from_bytes(value.as_bytes())
    {
        headers.insert(name, value);
    }
}
