//! The Redis sink: one pipeline for each push, and a verdict from each command's own reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use doggedly_core::{Message, Time, Verdict};
use doggedly_wire::{Outcome, Span};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, ConnectionInfo, RedisResult, Value};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

use super::settings::{Command, Redis, SinkSettings};
use super::{Parcel, verdict};
use crate::net::{self, Guard};

pub(super) const DEFAULT_PORT: u16 = 6379;
const PLACEHOLDERS: [&str; 3] = ["{queue}", "{lane}", "{tag}"];
/// Errors that are about the server, and not about the command that got them.
const OUTAGE_CODES: [&str; 15] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "DENIED",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOAUTH",
    "NOPERM",
    "NOREPLICAS",
    "OOM",
    "READONLY",
    "TRYAGAIN",
    "WRONGPASS",
];
/// The same, where the code is only `ERR`.
const OUTAGE_TEXTS: [&str; 2] = ["unknown command", "max number of clients"];
/// A connection that has been idle for so long is tried with a `PING` before it is given messages. Redis's
/// `timeout` is in whole seconds.
const MAY_BE_CLOSED_AFTER: Duration = Duration::from_millis(500);
/// A firewall that has forgotten a connection gives no answer at all.
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// A key with placeholders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct KeyTemplate(String);

impl TryFrom<String> for KeyTemplate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Braces around a placeholder, as in `{{lane}}`, stay: they are a Redis hash tag.
        let rest = PLACEHOLDERS
            .iter()
            .fold(text.clone(), |rest, placeholder| rest.replace(placeholder, "\0"));
        let unknown = rest
            .split('{')
            .skip(1)
            .any(|part| part.split_once('}').is_some_and(|(name, _)| !name.contains('\0')));
        if text.is_empty() || unknown {
            return Err(format!(
                "{text:?} is not a key whose placeholders are among {}",
                PLACEHOLDERS.join(", ")
            ));
        }
        Ok(Self(text))
    }
}

impl KeyTemplate {
    /// Fills it in one pass, so that a lane or tag that looks like a placeholder stays as it is.
    fn fill(&self, values: [&str; 3]) -> String {
        let (mut key, mut rest) = (String::new(), self.0.as_str());
        while let Some(first) = rest.chars().next() {
            let placeholder = PLACEHOLDERS
                .into_iter()
                .zip(values)
                .find(|(placeholder, _)| rest.starts_with(placeholder));
            let (taken, put) =
                placeholder.unwrap_or((&rest[..first.len_utf8()], &rest[..first.len_utf8()]));
            key.push_str(put);
            rest = &rest[taken.len()..];
        }
        key
    }
}

#[derive(Debug)]
pub(crate) struct RedisSink {
    queue: String,
    settings: Redis,
    timeout: Span,
    guard: Option<Arc<Guard>>,
    /// With when it was last used.
    connection: Mutex<Option<(MultiplexedConnection, Instant)>>,
    /// Set by any sign of an outage: the name may lead to another server now, as after a failover.
    reconnect: AtomicBool,
}

impl RedisSink {
    pub(super) fn new(
        queue: &str,
        settings: Redis,
        shared: &SinkSettings,
        guard: Option<Arc<Guard>>,
    ) -> Self {
        let (connection, reconnect) = Default::default();
        Self {
            queue: queue.into(),
            settings,
            timeout: shared.timeout,
            guard,
            connection,
            reconnect,
        }
    }

    pub(super) async fn push(&self, parcels: Vec<Parcel>) -> Vec<Verdict> {
        let mut pipeline = redis::Pipeline::with_capacity(parcels.len());
        parcels.iter().for_each(|(_, message)| _ = pipeline.add_command(self.command(message)));
        let exchange =
            async { self.connect().await?.req_packed_commands(&pipeline, 0, parcels.len()).await };
        let verdicts = match tokio::time::timeout(self.timeout.duration(), exchange).await {
            Ok(Ok(replies)) => replies.iter().map(|reply| self.judge(reply)).collect(),
            Ok(Err(error)) => vec![verdict(Outcome::Unavailable, error.to_string()); parcels.len()],
            Err(_) => vec![
                verdict(
                    Outcome::Unavailable,
                    format!("no reply within the timeout of {}", self.timeout)
                );
                parcels.len()
            ],
        };
        self.reconnect.fetch_or(
            verdicts.iter().any(|verdict| verdict.outcome == Outcome::Unavailable),
            Ordering::Relaxed,
        );
        verdicts
    }

    fn command(&self, Message { terms, content }: &Message) -> redis::Cmd {
        let key = self.settings.key.fill([
            &self.queue,
            &terms.lane,
            content.tag.as_deref().unwrap_or_default(),
        ]);
        let mut command = redis::Cmd::new();
        match self.settings.command {
            Command::Rpush => command.arg("RPUSH").arg(key).arg(&content.body),
            Command::Zadd => {
                let score = terms.run_at.unwrap_or(Time::floor(terms.created_at)).millis();
                command.arg("ZADD").arg(key).arg(score).arg(&content.body)
            }
            Command::Xadd => {
                command
                    .arg("XADD")
                    .arg(key)
                    .arg("*")
                    .arg("id")
                    .arg(terms.id.to_string())
                    .arg("body")
                    .arg(&content.body);
                // Most clients read the fields into a map, where a header could take the body's place.
                for (name, value) in &content.headers {
                    let prefix = if name == "id" || name == "body" { "header:" } else { "" };
                    command.arg(format!("{prefix}{name}")).arg(value);
                }
                &mut command
            }
        };
        command
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut kept = self.connection.lock().await;
        kept.take_if(|_| self.reconnect.swap(false, Ordering::Relaxed));
        if let Some((connection, used_at)) = &mut *kept
            && (used_at.elapsed() < MAY_BE_CLOSED_AFTER || answers(connection).await)
        {
            *used_at = Instant::now();
            return Ok(connection.clone());
        }
        let url = &self.settings.url.0;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(DEFAULT_PORT));
        let stream =
            net::connect(host, port, url.scheme() == "rediss", self.guard.as_deref()).await?;
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let (connection, driver) =
            MultiplexedConnection::new_with_config(login(url)?.redis_settings(), stream, config)
                .await?;
        // It ends when the last clone of the connection is dropped.
        tokio::spawn(driver);
        self.reconnect.store(false, Ordering::Relaxed);
        *kept = Some((connection.clone(), Instant::now()));
        Ok(connection)
    }

    fn judge(&self, reply: &Value) -> Verdict {
        match reply {
            Value::ServerError(error) => {
                let (code, text) = (error.code(), error.details().unwrap_or_default());
                let is_outage = OUTAGE_CODES.contains(&code)
                    || OUTAGE_TEXTS.iter().any(|start| text.starts_with(start));
                let outcome = if is_outage { Outcome::Unavailable } else { Outcome::Failed };
                // An unknown command is quoted with its arguments, of which the body is one.
                let text = text.split(", with args beginning").next().unwrap_or_default();
                verdict(outcome, format!("{code} {text}"))
            }
            Value::Int(0) if self.settings.command == Command::Zadd => {
                verdict(Outcome::Done, "merged: the sorted set had a member with this body already")
            }
            _ => Outcome::Done.into(),
        }
    }
}

/// Any reply will do, since the user may not be allowed to `PING`.
async fn answers(connection: &mut MultiplexedConnection) -> bool {
    let ping = redis::cmd("PING");
    matches!(
        tokio::time::timeout(PING_TIMEOUT, connection.req_packed_command(&ping)).await,
        Ok(Ok(_))
    )
}

/// The user, password and database of a URL. The sink makes the connection itself, as it does for HTTP.
pub(super) fn login(url: &Url) -> RedisResult<ConnectionInfo> {
    format!("redis{}", &url[url::Position::AfterScheme..url::Position::AfterQuery]).parse()
}
