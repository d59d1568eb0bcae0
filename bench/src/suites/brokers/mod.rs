//! Each broker's sink draining a backlog, beside the sink's own library publishing as many messages and waiting for their
//! acknowledgements. Both have as many messages under way.

mod amqp;
mod kafka;
mod nats;

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;

use super::sink::{BACKLOG, drain};
use crate::figures::{headings, in_turns};
use crate::plan::Plan;

/// The default of `sink.concurrency`.
const BATCHES_UNDER_WAY: usize = 32;

/// A broker that has just been started, with a connection of its library.
trait Broker: Sized {
    const NAME: &str;
    /// The default of `sink.batch`.
    const BATCH: usize;

    async fn start() -> Result<Self>;
    fn sink(&self) -> Value;
    /// Publishes one message for each id, and waits until all are acknowledged.
    async fn publish(&self, ids: Vec<String>) -> Result<()>;
}

async fn publish_directly<B: Broker>(broker: &B) -> Result<f64> {
    let began = Instant::now();
    let batch = |first: usize| {
        broker.publish((first..first + B::BATCH).map(|number| format!("{number:020x}")).collect())
    };
    let batches = stream::iter((0..BACKLOG).step_by(B::BATCH)).map(batch);
    batches.buffer_unordered(BATCHES_UNDER_WAY).try_collect::<()>().await?;
    Ok(BACKLOG as f64 / began.elapsed().as_secs_f64())
}

async fn row<B: Broker>(plan: &Plan) -> Result<()> {
    let measure = async |&through_sink: &bool| {
        let broker = B::start().await?;
        if through_sink {
            drain(&plan.doggedly, broker.sink()).await
        } else {
            publish_directly(&broker).await
        }
    };
    let [library, sink] = in_turns(plan, &[false, true], measure).await?;
    Ok(println!("| {} | {library} | {sink} | {} |", B::NAME, sink.against(&library)))
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&["Messages a second", "The library", "The sink", "Ratio"]);
    row::<kafka::Kafka>(plan).await?;
    row::<nats::Nats>(plan).await?;
    row::<amqp::Rabbit>(plan).await
}
