use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use serde_json::{Value, json};

use super::broker::{BATCHES_UNDER_WAY, Broker};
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
    _folder: tempfile::TempDir,
}

impl Broker for Rabbit {
    const NAME: &str = "RabbitMQ, to a durable queue";
    const BATCH: usize = 100;

    async fn start() -> Result<Self> {
        let registry = Process::start("epmd", "-address 127.0.0.1 -port PORT", "")?;
        let folder = tempfile::tempdir()?;
        let port = free_port();
        let [registry_port, own_port, nodes_port] =
            [registry.port, port, free_port()].map(|port| PathBuf::from(port.to_string()));
        let [none, log, data] = ["none", "log", "data"].map(|name| folder.path().join(name));
        let for_erlang = "-noinput -start_epmd false -kernel inet_dist_use_interface {127,0,0,1}";
        let variables = [
            ("HOME", folder.path()),
            ("ERL_EPMD_PORT", &registry_port),
            // With this the script becomes the server, so that a kill reaches that.
            ("RABBITMQ_ALLOW_INPUT", "true".as_ref()),
            ("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", for_erlang.as_ref()),
            ("RABBITMQ_NODENAME", "bench@localhost".as_ref()),
            ("RABBITMQ_NODE_IP_ADDRESS", "127.0.0.1".as_ref()),
            ("RABBITMQ_NODE_PORT", &own_port),
            ("RABBITMQ_DIST_PORT", &nodes_port),
            ("RABBITMQ_CONF_ENV_FILE", &none),
            ("RABBITMQ_CONFIG_FILE", &none),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", &none),
            ("RABBITMQ_LOG_BASE", &log),
            ("RABBITMQ_MNESIA_BASE", &data),
        ];
        let server = Process::start_with(
            "/usr/lib/rabbitmq/bin/rabbitmq-server",
            "-noshell",
            "",
            &variables,
        )?;
        Socket::connect(port).await?;

        let url = format!("amqp://guest:guest@127.0.0.1:{port}");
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
            _folder: folder,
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
