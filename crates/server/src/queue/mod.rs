//! Each queue's scheduler lives in a task of its own. All others reach it through a [`QueueHandle`].

mod bulk;
mod causes;
mod live;
mod pushes;
mod registry;
pub(crate) mod senders;
mod task;
mod waiters;

use std::sync::Arc;

use doggedly_core::Granted;
use doggedly_store::QueueStore;
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::live::Live;
pub(crate) use self::registry::Registry;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::sink::Parcel;

/// Work for a queue's task. It gets an error in place of the queue if that has failed or stopped.
type Job = Box<dyn FnOnce(Result<&mut Live, &Error>) + Send>;

/// Where a result goes, once all that it rests on is stored.
type Reply<T> = oneshot::Sender<Result<T>>;

#[derive(Clone, Debug)]
pub(crate) struct QueueHandle {
    pub(crate) name: Arc<str>,
    pub(crate) store: Arc<dyn QueueStore>,
    context: Arc<Context>,
    jobs: mpsc::UnboundedSender<Job>,
}

impl QueueHandle {
    /// Runs `work` on the queue, and returns its result once every change up to and including its own
    /// is stored. So not even a result that changed nothing can tell of what a crash would undo.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Live) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.submit(|live, reply| {
            let result = work(live);
            live.reply(reply, result);
        })
        .await
    }

    /// Runs `work` on the queue, and returns its result at once. It must not reach a caller as a fact
    /// about any one message.
    pub(crate) async fn peek<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Live) -> T + Send + 'static,
    ) -> Result<T> {
        self.submit(|live, reply| drop(reply.send(Ok(work(live))))).await
    }

    /// Claims messages, waiting up to `wait` for the first.
    pub(crate) async fn claim(
        &self,
        claim: doggedly_core::Claim,
        wait: doggedly_wire::Span,
    ) -> Result<Vec<Parcel>> {
        let granted = self.submit(move |live, reply| live.claim(claim, wait, reply)).await?;
        self.parcels(granted).await
    }

    /// Reads the messages of leases that were just granted, but for any that were erased meanwhile.
    async fn parcels(&self, granted: Vec<Granted>) -> Result<Vec<Parcel>> {
        if granted.is_empty() {
            return Ok(Vec::new());
        }
        let messages =
            self.store.messages(granted.iter().map(|granted| granted.seq).collect()).await;
        let messages = messages.inspect_err(|error| {
            tracing::error!(queue = &*self.name, "messages can't be read: {error}")
        })?;
        let parcels = granted
            .into_iter()
            .zip(messages)
            .filter_map(|(granted, message)| Some((granted, message.sound()?)));
        Ok(parcels
            .filter(|(granted, message)| {
                message.terms.id == granted.receipt.id && !message.terms.is_shell()
            })
            .collect())
    }

    async fn submit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Live, Reply<T>) + Send + 'static,
    ) -> Result<T> {
        let (reply, result) = oneshot::channel();
        let job: Job = Box::new(|live| match live {
            Ok(live) => work(live, reply),
            Err(error) => drop(reply.send(Err(error.clone().moving()))),
        });
        if let Err(mpsc::error::SendError(job)) = self.jobs.send(job) {
            job(Err(&self.gone()));
        }
        result.await.unwrap_or_else(|_| Err(self.gone()))
    }

    fn gone(&self) -> Error {
        Error::unavailable(format!(
            "queue {:?} is being loaded again or moved; try again",
            self.name
        ))
    }

    /// Ends the queue's task, once its pushes have ended or had `grace`, and all that it changed is stored.
    async fn stop(&self, grace: doggedly_wire::Span) {
        drop(
            self.jobs.send(Box::new(move |live| {
                live.into_iter().for_each(|live| live.stop_within(grace))
            })),
        );
        self.jobs.closed().await;
    }

    fn is_running(&self) -> bool {
        !self.jobs.is_closed()
    }
}
