//! The Redis sink: one pipeline for each push, and a verdict from each command's own reply.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use doggedly_core::{Message, Time, Verdict};
use doggedly_wire::Outcome;
use doggedly_wire::lenient::any_case;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{AsyncConnectionConfig, ConnectionInfo, RedisResult, Value};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;
use utoipa::ToSchema;

use crate::sink::{Outgoing, Setup, Sink, outage, verdict};
use crate::template::Template;
use crate::values::Endpoint;

const DEFAULT_PORT: u16 = 6379;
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

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(super) struct Settings {
    url: Endpoint,
    #[serde(deserialize_with = "any_case")]
    command: Command,
    key: Template,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Command {
    Zadd,
    Xadd,
    Rpush,
}

#[derive(Debug)]
pub(super) struct RedisSink {
    settings: Settings,
    setup: Setup,
    kept: Mutex<Option<KeptConnection>>,
    /// Set by any sign of an outage: the name may lead to another server now, as after a failover.
    must_reconnect: AtomicBool,
}

#[derive(Debug)]
struct KeptConnection {
    connection: MultiplexedConnection,
    used_at: Instant,
}

impl Sink for RedisSink {
    type Settings = Settings;

    const TYPE: &str = "redis";
    const SCHEMES: &[&str] = &["redis", "rediss"];
    const BATCH: usize = 500;

    fn least_settings() -> serde_json::Value {
        serde_json::json!({ "url": "redis://localhost", "command": "rpush", "key": "key" })
    }

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.key.is_empty() {
            return Err("key: must not be empty".into());
        }
        login(&settings.url.0).map(drop).map_err(|error| format!("url: {error}"))
    }

    fn new(settings: Settings, setup: Setup) -> Self {
        Self { settings, setup, kept: Mutex::default(), must_reconnect: AtomicBool::new(false) }
    }

    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict> {
        let count = messages.len();
        let mut pipeline = redis::Pipeline::with_capacity(count);
        for outgoing in &messages {
            pipeline.add_command(self.command(&outgoing.message));
        }
        let exchange =
            async { self.connect().await?.req_packed_commands(&pipeline, 0, count).await };
        let all_unavailable = |cause| vec![outage(cause); count];
        let timeout = self.setup.timeout;
        let verdicts = match tokio::time::timeout(timeout.duration(), exchange).await {
            Ok(Ok(replies)) => replies.iter().map(|reply| self.judge(reply)).collect(),
            Ok(Err(error)) => all_unavailable(error.to_string()),
            Err(_) => all_unavailable(format!("no reply within the timeout of {timeout}")),
        };
        if verdicts.iter().any(|verdict| verdict.outcome == Outcome::Unavailable) {
            self.must_reconnect.store(true, Ordering::Relaxed);
        }
        verdicts
    }
}

impl RedisSink {
    fn command(&self, message: &Message) -> redis::Cmd {
        let Message { metadata, content } = message;
        let key = self.settings.key.fill(&self.setup.queue, message);
        let mut command = redis::Cmd::new();
        match self.settings.command {
            Command::Rpush => command.arg("RPUSH").arg(key).arg(&content.body),
            Command::Zadd => {
                let score = metadata.run_at.unwrap_or(Time::floor(metadata.created_at)).millis();
                command.arg("ZADD").arg(key).arg(score).arg(&content.body)
            }
            Command::Xadd => {
                command
                    .arg("XADD")
                    .arg(key)
                    .arg("*")
                    .arg("id")
                    .arg(metadata.id.to_string())
                    .arg("body")
                    .arg(&content.body);
                if let Some(message_type) = &metadata.message_type {
                    command.arg("type").arg(&**message_type);
                }
                // Most clients read the fields into a map, where a header could take the body's place.
                for (name, value) in &content.headers {
                    let is_taken = name == "id"
                        || name == "body"
                        || (name == "type" && metadata.message_type.is_some());
                    let prefix = if is_taken { "header:" } else { "" };
                    command.arg(format!("{prefix}{name}")).arg(value);
                }
                &mut command
            }
        };
        command
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut kept = self.kept.lock().await;
        if self.must_reconnect.swap(false, Ordering::Relaxed) {
            *kept = None;
        }
        if let Some(KeptConnection { connection, used_at }) = &mut *kept
            && (used_at.elapsed() < MAY_BE_CLOSED_AFTER || answers(connection).await)
        {
            *used_at = Instant::now();
            return Ok(connection.clone());
        }
        let url = &self.settings.url.0;
        let host = url.host_str().unwrap_or_default();
        let port = url.port().unwrap_or(DEFAULT_PORT);
        let stream = self.setup.dialer.connect(host, port, url.scheme() == "rediss").await?;
        let config =
            AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let (connection, driver) =
            MultiplexedConnection::new_with_config(login(url)?.redis_settings(), stream, config)
                .await?;
        // It ends when the last clone of the connection is dropped.
        tokio::spawn(driver);
        self.must_reconnect.store(false, Ordering::Relaxed);
        *kept = Some(KeptConnection { connection: connection.clone(), used_at: Instant::now() });
        Ok(connection)
    }

    fn judge(&self, reply: &Value) -> Verdict {
        match reply {
            Value::ServerError(error) => {
                let code = error.code();
                let text = error.details().unwrap_or_default();
                let is_outage = OUTAGE_CODES.contains(&code)
                    || OUTAGE_TEXTS.iter().any(|start| text.starts_with(start));
                // An unknown command is quoted with its arguments, of which the body is one.
                let text = text.split(", with args beginning").next().unwrap_or_default();
                let cause = format!("{code} {text}");
                if is_outage { outage(cause) } else { verdict(Outcome::Failed, cause) }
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
fn login(url: &Url) -> RedisResult<ConnectionInfo> {
    format!("redis{}", &url[url::Position::AfterScheme..url::Position::AfterQuery]).parse()
}
