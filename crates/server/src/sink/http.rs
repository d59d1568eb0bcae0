//! The HTTP sink's requests.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use doggedly_core::{Form, Id, Verdict};
use doggedly_wire::{Claimed, Delivery, Outcome, Span, Timestamp};
use http::header::{AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::uri::InvalidUri;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::connect::capture_connection;
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::reply::{Missing, Reply};
use super::settings::{Http, SinkSettings};
use super::{Parcel, signature, verdict};
use crate::error::with_causes;
use crate::message::{self, http_header};
use crate::net::{self, HttpClient};

/// Headers that are about the connection or that the sink vouches for, and so not a message's to set.
const RESERVED_HEADERS: [&str; 13] = [
    "connection",
    "content-length",
    "doggedly-deliveries",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];
/// How much of a reply is read, for each message that the request carried.
const REPLY_BYTES_PER_MESSAGE: usize = 16 << 10;

/// Where to post, and the credentials that stood in the URL.
#[derive(Debug)]
pub(super) struct Endpoint {
    uri: Uri,
    authorization: Option<HeaderValue>,
}

pub(super) fn endpoint(url: &Url) -> Result<Endpoint, InvalidUri> {
    let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let decoded: Vec<u8> = percent_encoding::percent_decode_str(&credentials).collect();
    let authorization = (credentials != ":").then(|| format!("Basic {}", STANDARD.encode(decoded)));
    let uri = format!(
        "{}://{}",
        url.scheme(),
        &url[url::Position::BeforeHost..url::Position::AfterQuery]
    )
    .parse()?;
    Ok(Endpoint { uri, authorization: authorization.and_then(|value| value.parse().ok()) })
}

#[derive(Debug)]
pub(crate) struct HttpSink {
    settings: Http,
    endpoint: Endpoint,
    preflight: Option<Endpoint>,
    timeout: Span,
    batched: bool,
    client: HttpClient,
}

/// A request but for where it goes and its signature.
struct Letter {
    id: String,
    headers: HeaderMap,
    body: Bytes,
    /// The messages that it carries.
    ids: Vec<Id>,
}

impl HttpSink {
    pub(super) fn new(settings: Http, shared: &SinkSettings, client: HttpClient) -> Self {
        let checked = |url| endpoint(url).expect("the settings were checked");
        let (endpoint, preflight) =
            (checked(&settings.url.0), settings.preflight_url.as_ref().map(|url| checked(&url.0)));
        Self {
            settings,
            endpoint,
            preflight,
            timeout: shared.timeout,
            batched: shared.batch > 1,
            client,
        }
    }

    pub(super) async fn push(&self, parcels: Vec<Parcel>) -> Vec<Verdict> {
        let letter = self.letter(parcels);
        let for_all = |verdict| vec![verdict; letter.ids.len()];
        if let Some(preflight) = &self.preflight {
            let ended = match self.post(preflight, &letter).await {
                Ok(reply) => reply.preflight_verdict(&self.settings),
                Err(unavailable) => Some(unavailable),
            };
            if let Some(verdict) = ended {
                return for_all(Verdict {
                    error: verdict.error.map(|error| format!("preflight: {error}")),
                    ..verdict
                });
            }
        }
        match self.post(&self.endpoint, &letter).await {
            Ok(reply) if self.batched => reply.batch_verdicts(&self.settings, &letter.ids),
            Ok(reply) => for_all(reply.verdict(&self.settings)),
            Err(unavailable) => for_all(unavailable),
        }
    }

    fn letter(&self, mut parcels: Vec<Parcel>) -> Letter {
        let ids: Vec<Id> = parcels.iter().map(|(granted, _)| granted.receipt.id).collect();
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(
            USER_AGENT,
            HeaderValue::from_static(concat!("doggedly/", env!("CARGO_PKG_VERSION"))),
        );
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let (id, body) = if let Some((granted, message)) = parcels.pop_if(|_| !self.batched) {
            let content = message.content;
            if content.form != Form::Json {
                add(&mut headers, [(CONTENT_TYPE.as_str(), self.settings.content_type.as_str())]);
            }
            add(
                &mut headers,
                content.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())),
            );
            headers.insert("doggedly-deliveries", granted.deliveries.into());
            (granted.receipt.id.to_string(), content.body)
        } else {
            let without_receipt = |(granted, message)| Delivery {
                receipt: String::new(),
                ..message::delivery(&granted, message)
            };
            let batch = Claimed { messages: parcels.into_iter().map(without_receipt).collect() };
            let id = format!("batch-{:016x}{:016x}", crate::random_u64(), crate::random_u64());
            (id, serde_json::to_vec(&batch).expect("deliveries are JSON"))
        };
        add(
            &mut headers,
            self.settings.headers.iter().map(|(name, value)| (name.as_str(), value.as_str())),
        );
        Letter { id, headers, body: body.into(), ids }
    }

    fn request(&self, endpoint: &Endpoint, letter: &Letter) -> Request<Full<Bytes>> {
        let mut headers = letter.headers.clone();
        let mut vouch = |name, text: &str| {
            headers
                .insert(name, text.parse().expect("ids, numbers and base64 are fit for a header"))
        };
        vouch("webhook-id", &letter.id);
        if !self.settings.secrets.is_empty() {
            // The receiver compares this with its own wall clock, so it is not from the scheduler's time line.
            let timestamp = Timestamp::now().as_second();
            vouch("webhook-timestamp", &timestamp.to_string());
            vouch(
                "webhook-signature",
                &signature::sign(&self.settings.secrets, &letter.id, timestamp, &letter.body),
            );
        }
        if let Some(login) = &endpoint.authorization {
            headers.insert(AUTHORIZATION, login.clone());
        }
        if letter.body.is_empty() {
            headers.insert("content-length", 0.into());
        }
        let mut request = Request::new(Full::new(letter.body.clone()));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (Method::POST, endpoint.uri.clone(), headers);
        request
    }

    /// The whole exchange, from connecting to the reply's last byte, has one timeout. Once a status has come it
    /// is the answer, whatever becomes of the rest.
    async fn post(&self, endpoint: &Endpoint, letter: &Letter) -> Result<Reply, Verdict> {
        let deadline = Instant::now() + self.timeout.duration();
        let too_late = || format!("no whole reply within the timeout of {}", self.timeout);
        let mut request = self.request(endpoint, letter);
        let connection = capture_connection(&mut request);
        let without_head = |error, cause| match net::status_before(&connection, error) {
            Some(status) => Ok(Reply::of_status_alone(status, cause)),
            None => Err(verdict(Outcome::Unavailable, cause)),
        };
        let (head, mut body) = match timeout_at(deadline, self.client.request(request)).await {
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
            if reply.body.len() > REPLY_BYTES_PER_MESSAGE * letter.ids.len() {
                return Ok(Reply { missing: Missing::Excess, ..reply });
            }
        };
        Ok(Reply { missing: Missing::Body(cause), ..reply })
    }
}

/// Whether the sink would pass over a header of this name.
pub(crate) fn is_reserved_header(name: &str) -> bool {
    RESERVED_HEADERS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}

fn add<'a>(headers: &mut HeaderMap, more: impl IntoIterator<Item = (&'a str, &'a str)>) {
    for (name, value) in more.into_iter().filter_map(|(name, value)| http_header(name, value).ok())
    {
        if !is_reserved_header(name.as_str()) {
            headers.insert(name, value);
        }
    }
}
