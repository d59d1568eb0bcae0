mod versions; // A link to the file without which the library can't talk to the mock.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use doggedly_net::Tunnel;
use krafka::producer::{Acks, Producer};
use krafka::{ProxyConfig, Record};
use serde_json::{Value, json};

use super::broker::Broker;
use crate::load::body;

/// The mock cluster that the tests use.
pub(super) struct Kafka {
    mock: Child,
    brokers: String,
    producer: Producer,
    _tunnel: Tunnel,
}

impl Broker for Kafka {
    const NAME: &str = "Kafka, on librdkafka's mock cluster";
    const BATCH: usize = 500;

    async fn start() -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let mut command = Command::new(root.join("clients/python/.venv/bin/python"));
        command.arg(root.join("crates/doggedly/tests/product/brokers/mock_kafka.py"));
        let mut mock = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        writeln!(mock.stdin.as_ref().context("no input")?, "topic q 12")?;
        let answers = BufReader::new(mock.stdout.as_mut().context("no output")?).lines().take(2);
        let brokers = answers
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .next()
            .context("the mock has not started")?;

        let tunnel = Tunnel::open(false, None, Some(versions::mend_refusal)).await?;
        let proxy =
            ProxyConfig::with_credentials(tunnel.address().to_string(), "bench", tunnel.password());
        let producer =
            krafka::Kafka::builder(brokers.clone()).proxy(proxy).connect().await?.producer();
        let producer =
            producer.acks(Acks::All).idempotent(true).batch_size(128 << 10).linger(Duration::ZERO);
        Ok(Self {
            mock,
            brokers,
            _tunnel: tunnel,
            producer: producer.metrics_push(false).build().await?,
        })
    }

    fn sink(&self) -> Value {
        json!({ "type": "kafka", "brokers": Vec::from_iter(self.brokers.split(',')), "topic": "q" })
    }

    async fn publish(&self, ids: Vec<String>) -> Result<()> {
        let mut queued = Vec::new();
        for id in ids {
            queued.push(self.producer.enqueue(Record::new("q", body()).header("id", id)).await?);
        }
        for acknowledgement in queued {
            let _stored = acknowledgement.await?;
        }
        Ok(())
    }
}

impl Drop for Kafka {
    /// It ends with its input, which this closes.
    fn drop(&mut self) {
        let _ended = self.mock.wait();
    }
}
