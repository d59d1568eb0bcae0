//! The AMQP sink: persistent, mandatory publishes with publisher confirms, as RabbitMQ takes them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_compat::Compat;
use async_rs::Runtime;
use doggedly_core::{Message, Verdict};
use doggedly_net::Tunnel;
use doggedly_wire::Outcome;
use lapin::message::BasicReturnMessage;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{AsyncTcpStream, BasicProperties, Channel, ConnectionProperties, ErrorKind};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpStream;
use utoipa::ToSchema;

use crate::broker::{self, Publisher, Verdicts};
use crate::shared::{Connection, Shared};
use crate::sink::{Outgoing, Setup, Sink, outage, verdict};
use crate::template::Template;
use crate::values::Endpoint;

const PERSISTENT: u8 = 2;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(super) struct Settings {
    url: Endpoint,
    /// The empty one is the default exchange, which routes to the queue that the routing key names.
    #[serde(default)]
    exchange: Template,
    #[serde(default)]
    routing_key: Template,
}

pub(super) struct AmqpSink {
    settings: Settings,
    setup: Setup,
    shared: Arc<Shared<AmqpConnection>>,
}

pub(super) struct AmqpConnection {
    connection: lapin::Connection,
    _tunnel: Option<Tunnel>,
    /// A push has a channel to itself, since the broker closes a channel for one wrong message.
    idle_channels: Mutex<Vec<Channel>>,
    is_given_up: AtomicBool,
}

impl Connection for AmqpConnection {
    fn is_broken(&self) -> bool {
        self.is_given_up.load(Ordering::Relaxed) || !self.connection.status().connected()
    }
}

/// A message as the library takes it.
struct Publish<'a> {
    /// Its place in the push.
    place: usize,
    routing_key: ShortString,
    properties: BasicProperties,
    body: &'a [u8],
}

impl Sink for AmqpSink {
    type Settings = Settings;

    const TYPE: &str = "amqp";
    const SCHEMES: &[&str] = &["amqp", "amqps"];
    const BATCH: usize = 100;

    fn least_settings() -> serde_json::Value {
        json!({ "url": "amqp://localhost", "routing_key": "key" })
    }

    fn check(settings: &Settings) -> Result<(), String> {
        if settings.exchange.is_empty() && settings.routing_key.is_empty() {
            return Err("routing_key: give a queue's name here, or give an exchange".into());
        }
        short("exchange", &settings.exchange.example())?;
        short("routing_key", &settings.routing_key.example())?;
        parse_url(&settings.url).map(drop)
    }

    fn new(settings: Settings, setup: Setup) -> Self {
        let shared = setup.dialer.shared(json!(settings.url));
        Self { settings, setup, shared }
    }

    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict> {
        broker::push(self, messages).await
    }
}

fn parse_url(url: &Endpoint) -> Result<AMQPUri, String> {
    let mut uri: AMQPUri = url.0.as_str().parse().map_err(|cause| format!("url: {cause}"))?;
    // By the standard a last slash names the empty virtual host, which RabbitMQ can't have. People mean the default.
    if uri.vhost.is_empty() {
        uri.vhost = "/".into();
    }
    Ok(uri)
}

fn short(name: &str, text: &str) -> Result<ShortString, String> {
    ShortString::try_new(text)
        .map_err(|_| format!("{name}: AMQP takes no more than 255 bytes here"))
}

impl Publisher for AmqpSink {
    type Connection = AmqpConnection;

    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn shared(&self) -> &Arc<Shared<AmqpConnection>> {
        &self.shared
    }

    /// The library is handed a stream that the guard has passed, and so can't reconnect by itself.
    async fn connect(&self) -> Result<AmqpConnection, String> {
        let uri = parse_url(&self.settings.url)?;
        let (stream, tunnel) = self.dial(&uri).await.map_err(|error| error.to_string())?;
        let stream = Mutex::new(Some(AsyncTcpStream::Plain(Compat::new(stream))));
        let hand_over = async move |_, _| {
            let stream = stream.lock().take();
            Ok(stream.ok_or_else(|| io::Error::other("the connection was lost"))?)
        };
        let properties = ConnectionProperties::default().with_connection_name("doggedly".into());
        let connection =
            lapin::Connection::connector(uri, Runtime::tokio_current(), hand_over, properties);
        Ok(AmqpConnection {
            connection: connection.await.map_err(|error| error.to_string())?,
            _tunnel: tunnel,
            idle_channels: Mutex::default(),
            is_given_up: AtomicBool::new(false),
        })
    }

    async fn publish(
        &self,
        connection: &AmqpConnection,
        messages: &[Outgoing],
        verdicts: &mut Verdicts,
    ) -> Result<(), String> {
        // A message that has failed may close the channel again. If it goes first, no other is sent twice for that.
        let mut places = Vec::from_iter(0..messages.len());
        places.sort_by_key(|&place| messages[place].granted.failures == 0);
        let mut by_exchange: BTreeMap<String, Vec<Publish>> = BTreeMap::new();
        for place in places {
            let message = &messages[place].message;
            let exchange = self.settings.exchange.fill(&self.setup.queue, message);
            match short("exchange", &exchange).and_then(|_| self.prepare(place, message)) {
                Ok(publish) => by_exchange.entry(exchange).or_default().push(publish),
                Err(cause) => verdicts.set(place, verdict(Outcome::Failed, cause)),
            }
        }
        for (exchange, publishes) in &by_exchange {
            connection.publish_to(exchange, publishes, verdicts).await?;
        }
        Ok(())
    }

    fn give_up(&self, connection: &AmqpConnection) -> Option<String> {
        connection.is_given_up.store(true, Ordering::Relaxed);
        let is_blocked = connection.connection.status().blocked();
        is_blocked.then(|| "the broker blocks publishers, for lack of memory or disk".into())
    }
}

impl AmqpSink {
    /// The library's own TLS would trust other certificates than the other sinks do, so a tunnel does that.
    async fn dial(&self, uri: &AMQPUri) -> io::Result<(TcpStream, Option<Tunnel>)> {
        let host = &uri.authority.host;
        let port = uri.authority.port;
        if uri.scheme == AMQPScheme::AMQP {
            return Ok((self.setup.dialer.dial(host, port).await?, None));
        }
        let tunnel = self.setup.dialer.tunnel(true, None).await?;
        Ok((tunnel.connect(host, port).await?, Some(tunnel)))
    }

    fn prepare<'a>(&self, place: usize, message: &'a Message) -> Result<Publish<'a>, String> {
        let mut properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_message_id(short("id", &message.metadata.id.to_string())?);
        if let Some(message_type) = &message.metadata.message_type {
            properties = properties.with_type(short("type", message_type)?);
        }
        let mut headers = FieldTable::default();
        // RabbitMQ routes by these two.
        for (name, value) in broker::headers(message, |name| matches!(name, "CC" | "BCC")) {
            if name.eq_ignore_ascii_case("content-type") {
                properties = properties.with_content_type(short(&name, value)?);
            } else if name.eq_ignore_ascii_case("content-encoding") {
                properties = properties.with_content_encoding(short(&name, value)?);
            } else {
                headers
                    .insert(short("a header's name", &name)?, AMQPValue::LongString(value.into()));
            }
        }
        if !headers.inner().is_empty() {
            properties = properties.with_headers(headers);
        }
        let routing_key = self.settings.routing_key.fill(&self.setup.queue, message);
        Ok(Publish {
            place,
            routing_key: short("routing_key", &routing_key)?,
            properties,
            body: &message.content.body,
        })
    }
}

/// The publishes that had no confirm when the broker closed their channel, or the connection broke.
struct Unconfirmed<'a> {
    publishes: Vec<&'a Publish<'a>>,
    error: lapin::Error,
}

impl AmqpConnection {
    async fn publish_to(
        &self,
        exchange: &str,
        publishes: &[Publish<'_>],
        verdicts: &mut Verdicts,
    ) -> Result<(), String> {
        let mut rounds = vec![Vec::from_iter(publishes)];
        while let Some(round) = rounds.pop() {
            let Err(Unconfirmed { publishes, error }) = self.round(exchange, round, verdicts).await
            else {
                continue;
            };
            let ErrorKind::ProtocolError(refusal) = error.kind() else {
                return Err(error.to_string());
            };
            let cause = refusal.get_message().as_str();
            let refused = match refusal.kind() {
                // One of them is wrong, as by its size, and the broker doesn't say which.
                AMQPErrorKind::Soft(AMQPSoftError::PRECONDITIONFAILED) if publishes.len() > 1 => {
                    rounds.push(publishes[1..].to_vec());
                    rounds.push(publishes[..1].to_vec());
                    continue;
                }
                AMQPErrorKind::Soft(AMQPSoftError::ACCESSREFUSED) => outage(cause),
                AMQPErrorKind::Soft(_) => verdict(Outcome::Failed, cause),
                AMQPErrorKind::Hard(_) => return Err(error.to_string()),
            };
            for publish in publishes {
                verdicts.set(publish.place, refused.clone());
            }
        }
        Ok(())
    }

    /// Publishes on one channel, and waits for every confirm.
    async fn round<'a>(
        &self,
        exchange: &str,
        publishes: Vec<&'a Publish<'a>>,
        verdicts: &mut Verdicts,
    ) -> Result<(), Unconfirmed<'a>> {
        let channel = match self.take_channel().await {
            Ok(channel) => channel,
            Err(error) => return Err(Unconfirmed { publishes, error }),
        };
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let publish_one = async |publish: &Publish| {
            let Publish { routing_key, body, properties, .. } = publish;
            let sent = channel.basic_publish(
                exchange.into(),
                routing_key.clone(),
                options,
                body,
                properties.clone(),
            );
            sent.await?.await
        };
        let confirms =
            futures_util::future::join_all(publishes.iter().map(|publish| publish_one(publish)))
                .await;

        let mut confirmed = Vec::new();
        let mut returned = Vec::new();
        let mut unconfirmed = Vec::new();
        let mut errors = Vec::new();
        for (&publish, confirm) in publishes.iter().zip(confirms) {
            match confirm {
                Ok(confirm) => {
                    confirmed.push((publish, confirm.is_ack()));
                    returned.extend(confirm.take_message());
                }
                Err(error) => {
                    unconfirmed.push(publish);
                    errors.push(error);
                }
            }
        }
        for (publish, is_ack) in confirmed {
            verdicts.set(publish.place, judge(publish, is_ack, &returned));
        }
        // Those that came after the channel's end are only told that it is closed.
        errors.sort_by_key(|error| !matches!(error.kind(), ErrorKind::ProtocolError(_)));
        match errors.into_iter().next() {
            Some(error) => Err(Unconfirmed { publishes: unconfirmed, error }),
            None => Ok(self.idle_channels.lock().push(channel)),
        }
    }

    async fn take_channel(&self) -> lapin::Result<Channel> {
        let idle = self.idle_channels.lock().pop();
        if let Some(channel) = idle.filter(|channel| channel.status().connected()) {
            return Ok(channel);
        }
        let channel = self.connection.create_channel().await?;
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        Ok(channel)
    }
}

/// The library hands a returned message to whichever confirm comes next, so it is found by its id.
fn judge(publish: &Publish, is_ack: bool, returned: &[BasicReturnMessage]) -> Verdict {
    let id = publish.properties.message_id();
    match returned.iter().find(|message| message.properties.message_id() == id) {
        Some(message) => verdict(
            Outcome::Failed,
            format!(
                "{}: no queue is bound for the routing key {:?}",
                message.reply_text,
                publish.routing_key.as_str()
            ),
        ),
        None if is_ack => Outcome::Done.into(),
        None => {
            verdict(Outcome::Busy, "the broker has refused it, as it does when a queue is full")
        }
    }
}
