//! The Kafka sink: an idempotent producer with `acks=all`, whose record key is the order key.

mod versions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use doggedly_core::{Message, Verdict};
use doggedly_net::Tunnel;
use doggedly_wire::Outcome;
use doggedly_wire::lenient::any_case;
use futures_util::future::join_all;
use krafka::auth::AuthConfig;
use krafka::error::ErrorCode;
use krafka::producer::{Acks, Producer};
use krafka::{Kafka, KrafkaError, ProxyConfig, Record};
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::broker::{self, Publisher, Verdicts};
use crate::shared::{Connection, Shared};
use crate::sink::{Login, Outgoing, Setup, Sink, outage, verdict};
use crate::template::Template;
use crate::values::{Address, Secret};

/// Well under the 1 MB that a topic takes by default, so that no batch is refused for its size.
const BATCH_BYTES: usize = 128 << 10;
/// How long a topic that is not known is waited for. One that the broker creates on demand takes a moment.
const TOPIC_TIMEOUT: Duration = Duration::from_secs(2);
/// The longest name of a topic.
const TOPIC_BYTES: usize = 249;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(super) struct Settings {
    brokers: Vec<Address>,
    topic: Template,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sasl: Option<Sasl>,
    #[serde(default)]
    tls: bool,
    #[serde(default, deserialize_with = "any_case")]
    compression: Compression,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Sasl {
    #[serde(deserialize_with = "any_case")]
    mechanism: Mechanism,
    username: String,
    password: Secret,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
enum Mechanism {
    #[serde(rename = "plain")]
    Plain,
    #[serde(rename = "scram-sha-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512")]
    ScramSha512,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Compression {
    #[default]
    None,
    Gzip,
    Snappy,
    Lz4,
    Zstd,
}

pub(super) struct KafkaSink {
    settings: Settings,
    setup: Setup,
    shared: Arc<Shared<KafkaConnection>>,
}

pub(super) struct KafkaConnection {
    producer: Producer,
    /// The library dials the brokers that the cluster advertises. It does so through this, and so past the guard.
    tunnel: Tunnel,
    is_broken: AtomicBool,
}

impl Connection for KafkaConnection {
    fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
    }
}

impl Sink for KafkaSink {
    type Settings = Settings;

    const TYPE: &str = "kafka";
    const SCHEMES: &[&str] = &[Address::SCHEME];
    const BATCH: usize = 500;
    const LOGIN: Option<Login> = Some(Login {
        secret: "/sasl/password",
        bound_to: &["/brokers", "/tls", "/sasl/mechanism"],
    });

    fn least_settings() -> serde_json::Value {
        json!({ "brokers": ["localhost:9092"], "topic": "topic" })
    }

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.brokers.is_empty() {
            return Err("brokers: give at least one, such as \"kafka:9092\"".into());
        }
        if settings
            .sasl
            .as_ref()
            .is_some_and(|sasl| sasl.username.is_empty() || sasl.password.0.is_empty())
        {
            return Err("sasl: neither the username nor the password may be empty".into());
        }
        check_topic(&settings.topic.example()).map_err(|cause| format!("topic: {cause}"))
    }

    fn new(settings: Settings, setup: Setup) -> Self {
        let Settings { brokers, sasl, tls, compression, topic: _ } = &settings;
        let shared = setup.dialer.shared(json!([brokers, sasl, tls, compression, setup.timeout]));
        Self { settings, setup, shared }
    }

    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict> {
        broker::push(self, messages).await
    }
}

/// A lane or a tag must not be able to name one of Kafka's own topics, which begin with `__`.
fn check_topic(topic: &str) -> Result<(), String> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "._-".contains(letter);
    if matches!(topic, "" | "." | "..")
        || topic.starts_with("__")
        || topic.len() > TOPIC_BYTES
        || !topic.chars().all(is_allowed)
    {
        return Err(format!(
            "{topic:?} is no name of a topic: up to {TOPIC_BYTES} of A-Z a-z 0-9 . _ -, and not beginning with __"
        ));
    }
    Ok(())
}

impl Publisher for KafkaSink {
    type Connection = KafkaConnection;

    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn shared(&self) -> &Arc<Shared<KafkaConnection>> {
        &self.shared
    }

    async fn connect(&self) -> Result<KafkaConnection, String> {
        let tunnel = self.setup.dialer.tunnel(self.settings.tls, Some(versions::mend_refusal));
        let tunnel = tunnel.await.map_err(|error| error.to_string())?;
        match self.producer(&tunnel).await {
            Ok(producer) => {
                Ok(KafkaConnection { producer, tunnel, is_broken: AtomicBool::new(false) })
            }
            Err(error) => Err(describe(&error, &tunnel)),
        }
    }

    async fn publish(
        &self,
        connection: &KafkaConnection,
        messages: &[Outgoing],
        verdicts: &mut Verdicts,
    ) -> Result<(), String> {
        let mut by_topic: BTreeMap<String, Vec<(usize, &Message)>> = BTreeMap::new();
        for (place, Outgoing { message, .. }) in messages.iter().enumerate() {
            let topic = self.settings.topic.fill(&self.setup.queue, message);
            if let Some(others) = by_topic.get_mut(&topic) {
                others.push((place, message));
                continue;
            }
            match check_topic(&topic) {
                Ok(()) => by_topic.entry(topic).or_default().push((place, message)),
                Err(cause) => verdicts.set(place, verdict(Outcome::Failed, cause)),
            }
        }
        let verdicts = parking_lot::Mutex::new(verdicts);
        let set = |place, verdict| verdicts.lock().set(place, verdict);
        join_all(
            by_topic.iter().map(|(topic, messages)| connection.produce(topic, messages, &set)),
        )
        .await;
        Ok(())
    }

    fn give_up(&self, connection: &KafkaConnection) -> Option<String> {
        connection.is_broken.store(true, Ordering::Relaxed);
        connection.tunnel.last_failure()
    }
}

impl KafkaSink {
    async fn producer(&self, tunnel: &Tunnel) -> krafka::Result<Producer> {
        let Settings { brokers, sasl, compression, .. } = &self.settings;
        // The library gives a record up before the push does, so it goes on sending none that will be sent again.
        let timeout = self.setup.timeout.duration();
        let brokers: Vec<&str> = brokers.iter().map(Address::as_str).collect();
        let mut kafka = Kafka::builder(brokers.join(","))
            .client_id("doggedly")
            .proxy(ProxyConfig::with_credentials(
                tunnel.address().to_string(),
                "doggedly",
                tunnel.password(),
            ))
            .connect_timeout(timeout / 2)
            .request_timeout(timeout / 2)
            .allow_auto_create_topics(true);
        if let Some(Sasl { mechanism, username, password: Secret(password) }) = sasl {
            kafka = kafka.security(match mechanism {
                Mechanism::Plain => AuthConfig::sasl_plain(username, password),
                Mechanism::ScramSha256 => AuthConfig::sasl_scram_sha256(username, password),
                Mechanism::ScramSha512 => AuthConfig::sasl_scram_sha512(username, password),
            });
        }
        let compression = match compression {
            Compression::None => krafka::Compression::None,
            Compression::Gzip => krafka::Compression::Gzip,
            Compression::Snappy => krafka::Compression::Snappy,
            Compression::Lz4 => krafka::Compression::Lz4,
            Compression::Zstd => krafka::Compression::Zstd,
        };
        let producer = kafka.connect().await?.producer();
        producer
            .acks(Acks::All)
            .idempotent(true)
            .compression(compression)
            .batch_size(BATCH_BYTES)
            .linger(Duration::ZERO)
            .max_block(TOPIC_TIMEOUT.min(timeout / 4))
            .delivery_timeout(timeout * 2 / 3)
            .metrics_push(false)
            .build()
            .await
    }
}

impl KafkaConnection {
    async fn produce(
        &self,
        topic: &str,
        messages: &[(usize, &Message)],
        set: &(impl Fn(usize, Verdict) + Sync),
    ) {
        // Otherwise each record would wait for a missing topic in turn.
        if let Err(error) = self.producer.partitions_for(topic).await {
            let verdict = self.judge(&error);
            for &(place, _) in messages {
                set(place, verdict.clone());
            }
            return;
        }
        let mut queued = Vec::new();
        for &(place, message) in messages {
            match self.producer.enqueue(record(topic, message)).await {
                Ok(handle) => queued.push((place, message, handle)),
                Err(error) => set(place, self.judge(&error)),
            }
        }
        let mut refused = Vec::new();
        for (place, message, handle) in queued {
            match handle.await {
                Ok(_) => set(place, Outcome::Done.into()),
                Err(error) if is_about_a_record(&error) => refused.push((place, message)),
                Err(error) => set(place, self.judge(&error)),
            }
        }
        // The broker refuses a whole batch for one record, and the batch may have had those of other pushes too.
        for (place, message) in refused {
            let sent = self.producer.send(record(topic, message)).await;
            set(place, sent.map_or_else(|error| self.judge(&error), |_| Outcome::Done.into()));
        }
    }

    fn judge(&self, error: &KrafkaError) -> Verdict {
        let is_about_the_topic = matches!(
            error,
            KrafkaError::UnknownTopic { .. }
                | KrafkaError::Broker {
                    code: ErrorCode::UnknownTopicOrPartition | ErrorCode::InvalidTopic,
                    ..
                }
        );
        if is_about_the_topic || is_about_a_record(error) {
            return verdict(Outcome::Failed, error.to_string());
        }
        if error.is_fatal() {
            self.is_broken.store(true, Ordering::Relaxed);
        }
        outage(describe(error, &self.tunnel))
    }
}

fn is_about_a_record(error: &KrafkaError) -> bool {
    let KrafkaError::Broker { code, .. } = error else { return false };
    matches!(
        code,
        ErrorCode::MessageTooLarge | ErrorCode::RecordListTooLarge | ErrorCode::InvalidRecord
    )
}

/// Of a broker that can't be reached, the library knows only that the tunnel has refused.
fn describe(error: &KrafkaError, tunnel: &Tunnel) -> String {
    tunnel.last_failure().unwrap_or_else(|| error.to_string())
}

fn record(topic: &str, message: &Message) -> Record {
    let mut record = Record::new(topic, message.content.body.clone())
        .header("id", message.metadata.id.to_string());
    if let Some(key) = &message.content.order_key {
        record = record.key(key.to_string());
    }
    let message_type = message.metadata.message_type.as_deref();
    if let Some(message_type) = message_type {
        record = record.header("type", message_type.to_string());
    }
    let is_reserved = |name: &str| name == "id" || (name == "type" && message_type.is_some());
    for (name, value) in broker::headers(message, is_reserved) {
        record = record.header(name, value.to_string());
    }
    record
}
