use anyhow::{Result, ensure};
use async_nats::{Client, HeaderMap};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use super::broker::Broker;
use crate::load::body;
use crate::systems;

pub(super) struct Nats {
    server: systems::Nats,
    client: Client,
}

impl Broker for Nats {
    const NAME: &str = "NATS JetStream";
    const BATCH: usize = 100;

    async fn start() -> Result<Self> {
        let server = systems::Nats::start().await?;
        Ok(Self { client: async_nats::connect(server.url()).await?, server })
    }

    fn sink(&self) -> Value {
        json!({ "url": self.server.url(), "subject": "q" })
    }

    async fn publish(&self, ids: Vec<String>) -> Result<()> {
        let publish_one = async |id: String| {
            let mut headers = HeaderMap::new();
            headers.insert("Nats-Msg-Id", id);
            let reply = self.client.request_with_headers("q", headers, body().into()).await?;
            ensure!(
                reply.payload.starts_with(br#"{"stream""#),
                "the server said {:?}",
                reply.payload
            );
            Ok(())
        };
        try_join_all(ids.into_iter().map(publish_one)).await.map(drop)
    }
}
