use std::cell::RefCell;
use std::path::Path;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use serde_json::{Value, json};

use super::{BATCHES_UNDER_WAY, Broker};
use crate::load::body;
use crate::postgres::free_port;
use crate::process::Process;
use crate::socket::Socket;

pub(super) struct Rabbit {
    url: String,
    /// A batch has one to itself, as in the sink.
    idle_channels: RefCell<Vec<Channel>>,
    _connection: Connection,
    _server: Process,
    /// Erlang's registry of nodes. Left to itself, RabbitMQ would start one that outlives it.
    _registry: Process,
}

impl Broker for Rabbit {
    const NAME: &str = "RabbitMQ, to a durable queue";
    const BATCH: usize = 100;

    async fn start() -> Result<Self> {
        let registry = Process::start("epmd", "-address 127.0.0.1 -port PORT", "")?;
        Socket::connect(registry.port).await?;
        let registry_port = registry.port.to_string();
        let nodes_port = free_port().to_string();
        let variables = [
            ("HOME", "."),
            ("ERL_EPMD_PORT", &registry_port),
            // With this the script becomes the server, so that a kill reaches that.
            ("RABBITMQ_ALLOW_INPUT", "true"),
            (
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                "-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
            ),
            ("RABBITMQ_DIST_PORT", &nodes_port),
            ("RABBITMQ_NODENAME", "bench@localhost"),
            ("RABBITMQ_CONF_ENV_FILE", "none"),
            ("RABBITMQ_ADVANCED_CONFIG_FILE", "config"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "none"),
            ("RABBITMQ_LOG_BASE", "log"),
            ("RABBITMQ_MNESIA_BASE", "data"),
        ];
        let server = Process::start_with(
            "/usr/lib/rabbitmq/bin/rabbitmq-server",
            "",
            r#"[{rabbit, [{tcp_listeners, [{"127.0.0.1", PORT}]}]}]."#,
            &variables.map(|(name, value)| (name, Path::new(value))),
        )?;
        Socket::connect(server.port).await?;

        let url = format!("amqp://guest:guest@127.0.0.1:{}", server.port);
        let connection = Connection::connect(&url, ConnectionProperties::default()).await?;
        let mut channels = Vec::new();
        for _ in 0..BATCHES_UNDER_WAY {
            let channel = connection.create_channel().await?;
            channel.confirm_select(ConfirmSelectOptions::default()).await?;
            channels.push(channel);
        }
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        channels[0].queue_declare("q".into(), durable, Default::default()).await?;
        Ok(Self {
            url,
            idle_channels: channels.into(),
            _connection: connection,
            _server: server,
            _registry: registry,
        })
    }

    fn sink(&self) -> Value {
        json!({ "url": self.url, "routing_key": "q" })
    }

    async fn publish(&self, ids: Vec<String>) -> Result<()> {
        let channel = self.idle_channels.borrow_mut().pop().expect("there is one for each batch");
        let publish_one = async |id: String| {
            let properties =
                BasicProperties::default().with_delivery_mode(2).with_message_id(id.into());
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let sent = channel.basic_publish(
                "".into(),
                "q".into(),
                options,
                body().as_bytes(),
                properties,
            );
            ensure!(sent.await?.await?.is_ack(), "the broker has refused a message");
            Ok(())
        };
        try_join_all(ids.into_iter().map(publish_one)).await?;
        Ok(self.idle_channels.borrow_mut().push(channel))
    }
}
