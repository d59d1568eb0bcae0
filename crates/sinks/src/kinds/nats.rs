//! The NATS sink: a JetStream publish for each message, with its id as `Nats-Msg-Id`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::{
    Client, ConnectOptions, Event, HeaderMap, HeaderName, HeaderValue, Request, RequestErrorKind,
    ServerAddr,
};
use doggedly_core::{Message, Verdict};
use doggedly_net::with_causes;
use doggedly_wire::Outcome;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use crate::broker::{self, Publisher, Verdicts};
use crate::shared::{Connection, Shared};
use crate::sink::{Login, Outgoing, Setup, Sink, outage, verdict};
use crate::template::Template;
use crate::values::{Endpoint, FilePath};

const DEFAULT_PORT: u16 = 4222;
/// How long JetStream is given to say which stream takes a subject.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);
/// The library remembers each request that has had no answer, for as long as its connection lasts.
const MOST_UNANSWERED_PUSHES: u32 = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(super) struct Settings {
    url: Endpoint,
    subject: Template,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    credentials_file: Option<FilePath>,
}

pub(super) struct NatsSink {
    settings: Settings,
    setup: Setup,
    shared: Arc<Shared<NatsConnection>>,
}

pub(super) struct NatsConnection {
    client: Client,
    /// The library would reconnect by itself, and leave the requests that were lost to their timeout.
    broken: CancellationToken,
    heard: Arc<Mutex<Heard>>,
}

/// What tells a subject that gets no answer from a server that gives none.
#[derive(Default)]
struct Heard {
    last_at: Option<Instant>,
    /// The server reports a missing permission apart from the request that lacked it.
    complaint: Option<(Instant, String)>,
    unanswered_pushes: u32,
}

impl Connection for NatsConnection {
    fn is_broken(&self) -> bool {
        self.broken.is_cancelled()
    }
}

/// JetStream's reply to a publish, or to a search for streams.
#[derive(Deserialize)]
struct Reply {
    error: Option<Refusal>,
    /// The stream that has stored the message, now or before.
    stream: Option<String>,
    streams: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Refusal {
    /// As in HTTP.
    code: u16,
    description: Option<String>,
}

impl Sink for NatsSink {
    type Settings = Settings;

    const TYPE: &str = "nats";
    const SCHEMES: &[&str] = &["nats", "tls"];
    const BATCH: usize = 100;
    const LOGIN: Option<Login> = Some(Login { secret: "/credentials_file", bound_to: &["/url"] });

    fn least_settings() -> serde_json::Value {
        json!({ "url": "nats://localhost", "subject": "subject" })
    }

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.credentials_file.is_some() && !settings.url.0.username().is_empty() {
            return Err("credentials_file: the URL has a login too; give only one".into());
        }
        check_subject(&settings.subject.example()).map_err(|cause| format!("subject: {cause}"))
    }

    fn new(settings: Settings, setup: Setup) -> Self {
        let shared = setup.dialer.shared(json!([settings.url, settings.credentials_file]));
        Self { settings, setup, shared }
    }

    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict> {
        broker::push(self, messages).await
    }
}

impl Publisher for NatsSink {
    type Connection = NatsConnection;

    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn shared(&self) -> &Arc<Shared<NatsConnection>> {
        &self.shared
    }

    /// The library gets only addresses that the guard has passed, and follows none that the server announces.
    async fn connect(&self) -> Result<NatsConnection, String> {
        let url = &self.settings.url.0;
        let host = url.host_str().unwrap_or_default();
        let addresses = self.setup.dialer.resolve(host, url.port().unwrap_or(DEFAULT_PORT)).await;
        let mut servers: Vec<ServerAddr> = Vec::new();
        for address in addresses.map_err(|error| error.to_string())? {
            let server = format!("{}://{address}", url.scheme()).parse();
            servers.push(server.map_err(|error| with_causes(&error))?);
        }

        let broken = CancellationToken::new();
        let heard = Arc::new(Mutex::new(Heard::default()));
        let on_event = {
            let broken = broken.clone();
            let heard = heard.clone();
            move |event| {
                match event {
                    Event::Disconnected | Event::Closed => broken.cancel(),
                    Event::ServerError(error) => {
                        heard.lock().complaint = Some((Instant::now(), error.to_string()))
                    }
                    _ => {}
                }
                std::future::ready(())
            }
        };
        let tls = doggedly_net::tls_config().await.map_err(|error| error.to_string())?;
        let options = self.login().await?;
        let options = options
            .name("doggedly")
            .ignore_discovered_servers()
            .max_reconnects(1)
            .request_timeout(None)
            .tls_client_config((*tls).clone())
            .tls_optional() // It is used if the URL or the server asks for it.
            .tls_server_name(host.trim_matches(['[', ']']))
            .event_callback(on_event);
        let client = options.connect(servers).await.map_err(|error| error.to_string())?;
        Ok(NatsConnection { client, broken, heard })
    }

    async fn publish(
        &self,
        connection: &NatsConnection,
        messages: &[Outgoing],
        verdicts: &mut Verdicts,
    ) -> Result<(), String> {
        let mut under_way = FuturesUnordered::new();
        for (place, outgoing) in messages.iter().enumerate() {
            under_way.push(async move {
                (place, self.publish_one(&connection.client, &outgoing.message).await)
            });
        }
        loop {
            match connection.broken.run_until_cancelled(under_way.next()).await {
                Some(Some((place, verdict))) => {
                    if verdict.outcome == Outcome::Done {
                        connection.heard.lock().last_at = Some(Instant::now());
                    }
                    verdicts.set(place, verdict);
                }
                Some(None) => return Ok(()),
                None => return Err("the connection was lost".into()),
            }
        }
    }

    /// Other subjects and queues keep the connection, if the server has been heard on it while this push waited.
    fn give_up(&self, connection: &NatsConnection) -> Option<String> {
        let is_recent =
            |at: Instant| at.elapsed() <= self.setup.timeout.duration() + LOOKUP_TIMEOUT;
        let mut heard = connection.heard.lock();
        heard.unanswered_pushes += 1;
        let complaint = heard.complaint.clone().filter(|(at, _)| is_recent(*at));
        let is_alive = complaint.is_some() || heard.last_at.is_some_and(is_recent);
        if !is_alive || heard.unanswered_pushes > MOST_UNANSWERED_PUSHES {
            connection.broken.cancel();
        }
        Some(
            complaint
                .map_or("a subscriber that is no stream would not answer".into(), |(_, text)| text),
        )
    }
}

impl NatsSink {
    /// A user with no password is a token.
    async fn login(&self) -> Result<ConnectOptions, String> {
        if let Some(FilePath(path)) = &self.settings.credentials_file {
            let options = ConnectOptions::with_credentials_file(path).await;
            return options.map_err(|error| format!("credentials_file: {error}"));
        }
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let url = &self.settings.url.0;
        Ok(match (url.username(), url.password()) {
            ("", None) => ConnectOptions::new(),
            (token, None) => ConnectOptions::with_token(decoded(token)),
            (user, Some(password)) => {
                ConnectOptions::with_user_and_password(decoded(user), decoded(password))
            }
        })
    }

    async fn publish_one(&self, client: &Client, message: &Message) -> Verdict {
        let subject = self.settings.subject.fill(&self.setup.queue, message);
        let headers = match check_subject(&subject).and_then(|()| headers_of(message)) {
            Ok(headers) => headers,
            Err(cause) => return verdict(Outcome::Failed, cause),
        };
        let request = Request::new().headers(headers).payload(message.content.body.clone().into());
        match client.send_request(subject.clone(), request).await {
            Ok(reply) => judge(&reply.payload),
            Err(error) => match error.kind() {
                RequestErrorKind::NoResponders => explain_silence(client, &subject).await,
                RequestErrorKind::MaxPayloadExceeded | RequestErrorKind::InvalidSubject => {
                    verdict(Outcome::Failed, error.to_string())
                }
                _ => outage(error.to_string()),
            },
        }
    }
}

/// A lane or a tag must not be able to turn a publish into a command for the server, whose subjects begin with `$`.
fn check_subject(subject: &str) -> Result<(), String> {
    let is_wrong =
        |token: &str| matches!(token, "" | "*" | ">") || token.contains(char::is_whitespace);
    if subject.starts_with('$') || subject.split('.').any(is_wrong) {
        return Err(format!(
            "{subject:?} is no subject to publish to: it has a space, an empty part or a wildcard, or begins with $"
        ));
    }
    Ok(())
}

/// Headers that begin with `Nats-` are orders to the stream, such as to purge it.
fn headers_of(message: &Message) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &str, value: &str| {
        let refusal = || format!("NATS can't carry the header {name:?}");
        let parsed_name: HeaderName = name.parse().map_err(|_| refusal())?;
        let parsed_value: HeaderValue = value.parse().map_err(|_| refusal())?;
        headers.append(parsed_name, parsed_value);
        Ok::<_, String>(())
    };
    add("Nats-Msg-Id", &message.metadata.id.to_string())?;
    let message_type = message.metadata.message_type.as_deref();
    if let Some(message_type) = message_type {
        add("type", message_type)?;
    }
    let is_reserved = |name: &str| {
        name.to_ascii_lowercase().starts_with("nats-") || (name == "type" && message_type.is_some())
    };
    for (name, value) in broker::headers(message, is_reserved) {
        add(&name, value)?;
    }
    Ok(headers)
}

fn judge(reply: &[u8]) -> Verdict {
    match serde_json::from_slice(reply) {
        Ok(Reply { error: Some(Refusal { code, description }), .. }) => {
            // A stream that is full, or has no leader, says 503.
            let outcome = if matches!(code, 429 | 503) { Outcome::Busy } else { Outcome::Failed };
            verdict(outcome, format!("JetStream says {code}: {}", description.unwrap_or_default()))
        }
        Ok(Reply { stream: Some(_), .. }) => Outcome::Done.into(),
        _ => verdict(
            Outcome::Failed,
            "the answer is not JetStream's; does a stream take the subject?",
        ),
    }
}

/// Nobody listens to a subject if no stream takes it, but also while its stream starts, stops or elects a leader.
async fn explain_silence(client: &Client, subject: &str) -> Verdict {
    let search = Request::new()
        .payload(json!({ "subject": subject }).to_string().into())
        .timeout(Some(LOOKUP_TIMEOUT));
    let found = client.send_request("$JS.API.STREAM.NAMES", search).await;
    match found.ok().and_then(|reply| serde_json::from_slice(&reply.payload).ok()) {
        Some(Reply { error: None, streams, .. }) => match streams.unwrap_or_default().first() {
            Some(stream) => outage(format!("stream {stream} doesn't answer")),
            None => verdict(Outcome::Failed, format!("no stream takes the subject {subject:?}")),
        },
        _ => outage("no stream answers, and JetStream is off or can't be asked why"),
    }
}
