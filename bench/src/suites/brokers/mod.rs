//! Each broker's sink draining a backlog, beside the sink's own library publishing as many messages and waiting for their
//! acknowledgements. Both have as many messages under way.

mod amqp;
mod broker;
mod kafka;
mod nats;

use std::time::Instant;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use self::broker::{BATCHES_UNDER_WAY, Broker};
use super::sink::{BACKLOG, drain};
use crate::figures::{headings, in_turns};
use crate::plan::Plan;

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
