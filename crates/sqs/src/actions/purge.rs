//! `PurgeQueue`.

use doggedly_api::Scope;
use doggedly_core::Action;
use doggedly_engine::{Call, Error, Filter, LocalQueue};
use doggedly_wire::{Outcome, Selection, State};
use serde::{Deserialize, Serialize};

use super::handles::WORKER;
use crate::caller::Caller;
use crate::fault::Result;
use crate::parameters::{OnlyQueue, parse};
use crate::reply::Output;

/// It cancels. An erase would reach the messages that have moved to a dead-letter queue too.
pub(super) async fn purge(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let OnlyQueue { queue_url } = parse(json)?;
    let queue = caller.target(Scope::Operate, queue_url)?.queue;
    let all = Selection { all: Some(true), ..Selection::default() };
    queue.clone().act(Filter::new(Action::Cancel, all)).await?;
    queue.call(&mut EndCancelledLeases).await?;
    Ok(Output::empty())
}

/// A cancelled message keeps its lease, and so would hold up its group until its visibility timeout has ended.
#[derive(Serialize, Deserialize)]
pub(super) struct EndCancelledLeases;

impl Call for EndCancelledLeases {
    type Output = ();
    const NAME: &str = "sqs-end-cancelled-leases";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<(), Error> {
        queue
            .run(|queue| {
                let scheduler = &mut queue.scheduler;
                for receipt in scheduler.receipts_of(WORKER) {
                    if scheduler
                        .get(receipt.id)
                        .is_some_and(|message| message.state == State::Cancelled)
                    {
                        scheduler.settle(receipt, &Outcome::NotReady.into())?;
                    }
                }
                Ok(())
            })
            .await
    }
}
