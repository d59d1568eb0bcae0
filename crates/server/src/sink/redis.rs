//! The Redis sink: one pipeline for each push, and a verdict from each command's own reply.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use doggedly_core::{Message, Time, Verdict};
use doggedly_wire::{Outcome, Span};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::io::AsyncDNSResolver;
use redis::{AsyncConnectionConfig, RedisResult, Value};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::settings::{Command, Redis, SinkSettings};
use super::{Parcel, verdict};
use crate::net::{self, Guard};

const PLACEHOLDERS: [&str; 3] = ["{queue}", "{lane}", "{tag}"];
/// Errors that are about the server, and not about the command that got them.
const OUTAGE_CODES: [&str; 10] = [
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "NOAUTH",
    "NOREPLICAS",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];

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
    connection: Mutex<Option<MultiplexedConnection>>,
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
            Ok(Ok(replies)) => replies.iter().map(judge).collect(),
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
                let headers =
                    content.headers.iter().filter(|(name, _)| name != "id" && name != "body");
                headers.fold(&mut command, |command, (name, value)| command.arg(name).arg(value))
            }
        };
        command
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut connection = self.connection.lock().await;
        connection.take_if(|_| self.reconnect.swap(false, Ordering::Relaxed));
        if let Some(connection) = &*connection {
            return Ok(connection.clone());
        }
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None)
            .set_dns_resolver(Resolver(self.guard.clone()));
        let client = redis::Client::open(self.settings.url.0.as_str())?;
        let new = client.get_multiplexed_async_connection_with_config(&config).await?;
        self.reconnect.store(false, Ordering::Relaxed);
        Ok(connection.insert(new).clone())
    }
}

fn judge(reply: &Value) -> Verdict {
    let Value::ServerError(error) = reply else { return Outcome::Done.into() };
    let outcome =
        if OUTAGE_CODES.contains(&error.code()) { Outcome::Unavailable } else { Outcome::Failed };
    verdict(outcome, format!("{} {}", error.code(), error.details().unwrap_or_default()))
}

struct Resolver(Option<Arc<Guard>>);

impl AsyncDNSResolver for Resolver {
    fn resolve<'a, 'b: 'a>(
        &'a self,
        host: &'b str,
        port: u16,
    ) -> redis::RedisFuture<'a, Box<dyn Iterator<Item = SocketAddr> + Send + 'a>> {
        Box::pin(async move {
            Ok(Box::new(net::resolve(host, port, self.0.as_deref()).await?.into_iter()) as Box<_>)
        })
    }
}
