use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicConsumeOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ConnectionProperties};
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use super::*;

struct Rabbit {
    process: Option<Process>,
    /// Erlang's registry of nodes. Left to itself, RabbitMQ would start one that outlives the test.
    _registry: Process,
    registry_port: u16,
    port: u16,
    folder: TempDir,
}

impl Rabbit {
    /// `config` ends its config file.
    async fn start(config: &str) -> Self {
        let [registry_port, port, nodes_port] = [free_port(), free_port(), free_port()];
        let mut registry = Command::new("epmd");
        registry.args(["-address", "127.0.0.1", "-port", &registry_port.to_string()]);
        let folder = tempfile::tempdir().unwrap();
        let config = format!(
            "listeners.tcp.1 = 127.0.0.1:{port}\ndistribution.listener.interface = 127.0.0.1
             distribution.listener.port_range.min = {nodes_port}\ndistribution.listener.port_range.max = {nodes_port}
             default_user = app\ndefault_pass = hunter/2\nmax_message_size = 100000\n{config}\n"
        );
        fs::write(folder.path().join("rabbitmq.conf"), config).unwrap();
        fs::write(folder.path().join("plugins"), "[].").unwrap();
        let mut rabbit = Self {
            process: None,
            _registry: Process::spawn(&mut registry),
            registry_port,
            port,
            folder,
        };
        listens(registry_port).await;
        rabbit.come_back().await;
        rabbit.add_queue("events", FieldTable::default()).await;
        rabbit
    }

    fn url(&self) -> String {
        format!("amqp://app:hunter%2F2@127.0.0.1:{}", self.port)
    }

    async fn channel(&self) -> (Connection, Channel) {
        let connection =
            Connection::connect(&self.url(), ConnectionProperties::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        (connection, channel)
    }

    /// Returns how many messages it has.
    async fn add_queue(&self, name: &str, arguments: FieldTable) -> u32 {
        let (_connection, channel) = self.channel().await;
        let options = QueueDeclareOptions { durable: true, ..Default::default() };
        channel.queue_declare(name.into(), options, arguments).await.unwrap().message_count()
    }

    async fn take_all(&self) -> Vec<Delivery> {
        let count = self.add_queue("events", FieldTable::default()).await;
        let (_connection, channel) = self.channel().await;
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer = channel
            .basic_consume("events".into(), "".into(), options, FieldTable::default())
            .await
            .unwrap();
        tokio::time::timeout(PATIENCE, consumer.take(count as usize).map(Result::unwrap).collect())
            .await
            .unwrap()
    }

    fn kill(&mut self) {
        if let Some(process) = self.process.take() {
            kill_process_group(Pid::from_child(&process.0), Signal::KILL).unwrap();
        }
    }
}

impl Drop for Rabbit {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Broker for Rabbit {
    fn sink(&self) -> Value {
        json!({ "url": format!("{}/", self.url()), "routing_key": "events" })
    }

    /// What it has confirmed must survive this.
    async fn go_down(&mut self) {
        self.kill();
    }

    async fn come_back(&mut self) {
        let mut command = Command::new("/usr/lib/rabbitmq/bin/rabbitmq-server");
        for (variable, name) in [
            ("HOME", ""),
            ("RABBITMQ_CONF_ENV_FILE", "none"),
            ("RABBITMQ_CONFIG_FILE", "rabbitmq.conf"),
            ("RABBITMQ_ENABLED_PLUGINS_FILE", "plugins"),
            ("RABBITMQ_LOG_BASE", "log"),
            ("RABBITMQ_MNESIA_BASE", "data"),
        ] {
            command.env(variable, self.folder.path().join(name));
        }
        command
            .env("RABBITMQ_NODENAME", "test@localhost")
            .env("ERL_EPMD_PORT", self.registry_port.to_string())
            // Without these, Erlang spins while it waits, and starves the other tests.
            .env(
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS",
                "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false",
            );
        self.process = Some(Process::spawn(
            command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()),
        ));
        listens(self.port).await;
    }

    async fn read(&self) -> Vec<Arrived> {
        let arrived = |delivery: Delivery| Arrived {
            id: delivery.properties.message_id().as_ref().unwrap().to_string(),
            body: String::from_utf8(delivery.data).unwrap(),
        };
        self.take_all().await.into_iter().map(arrived).collect()
    }
}

#[tokio::test]
async fn outbox_rows_arrive_in_order_by_key_through_kills_and_a_crash_of_the_broker() {
    relay_through_kills_and_an_outage(&mut Rabbit::start("").await).await;
}

/// RabbitMQ takes long to start, so these cases share one.
#[tokio::test]
async fn refusals_logins_and_tls() {
    let server = server_with_certificates("").await;
    let tls_port = free_port();
    let [certificate, key] =
        ["server.crt", "server.key"].map(|name| server.path(name).display().to_string());
    let rabbit = Rabbit::start(&format!(
        "listeners.ssl.1 = 127.0.0.1:{tls_port}\nssl_options.certfile = {certificate}\nssl_options.keyfile = {key}"
    ))
    .await;
    each_message_of_a_push_has_its_own_outcome(&server, &rabbit).await;

    let at = |url: String| with(rabbit.sink(), json!({ "url": url }));
    one_ends(&server, at(rabbit.url().replace("%2F2", "3")), "unavailable", "ACCESS_REFUSED").await;
    one_ends(
        &server,
        at(format!("{}/other", rabbit.url())),
        "unavailable",
        "vhost other not found",
    )
    .await;
    let over_tls = at(format!("amqps://app:hunter%2F2@127.0.0.1:{tls_port}"));
    one_ends(&server, over_tls.clone(), "done", "").await;
    one_ends(&Server::with("").await, over_tls, "unavailable", "SSL_CERT_FILE").await;
}

async fn each_message_of_a_push_has_its_own_outcome(server: &Server, rabbit: &Rabbit) {
    let mut no_room = FieldTable::default();
    no_room.insert("x-max-length".into(), AMQPValue::LongInt(0));
    no_room.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
    rabbit.add_queue("full", no_room).await;

    let good = |number: usize| json!({ "body": number.to_string(), "lane": "events" });
    let headers = json!({ "Content-Type": "text/plain", "CC": "full" });
    let mut messages =
        vec![json!({ "body": "first", "lane": "events", "type": "paid", "headers": headers })];
    messages.extend((0..20).map(good));
    let refused = [
        (json!({ "body": "x", "lane": "unbound" }), "failed", "NO_ROUTE"),
        (
            json!({ "body": "x", "lane": "events", "tag": "missing" }),
            "failed",
            "no exchange 'missing'",
        ),
        (json!({ "body": "x", "lane": "x".repeat(256) }), "failed", "255 bytes"),
        (json!({ "body": "x", "lane": "full" }), "busy", "full"),
        (json!({ "body": "x".repeat(200_000), "lane": "events" }), "failed", "larger than"),
    ];
    messages.extend(refused.iter().map(|(message, ..)| message.clone()));
    messages.extend((20..40).map(good));
    let sink = with(rabbit.sink(), json!({ "exchange": "{tag}", "routing_key": "{lane}" }));
    let mut records = first_deliveries(server, "q", sink, messages.into()).await;
    for (record, (_, outcome, saying)) in records.drain(21..26).zip(refused) {
        assert_ended(&record, outcome, saying);
    }
    records.iter().for_each(|record| assert_ended(record, "done", ""));

    let stored = rabbit.take_all().await;
    assert_eq!(BTreeSet::from_iter(stored.iter().map(|delivery| &delivery.data)).len(), 41);
    let first = &stored.iter().find(|delivery| delivery.data == b"first").unwrap().properties;
    assert_eq!(
        [first.message_id(), first.kind(), first.content_type()]
            .map(|text| text.as_ref().map(|text| text.as_str())),
        [records[0]["id"].as_str(), Some("paid"), Some("text/plain")]
    );
    assert!(
        *first.delivery_mode() == Some(2)
            && first.headers().as_ref().unwrap().contains_key("header-CC")
    );
}
