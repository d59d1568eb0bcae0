//! How a sweep reaches queues, and how it keeps one that doesn't answer from holding up the others.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::Message;
use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{self as wire, Timestamp};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::sweep::{Cancel, PositionNames, QueueError, QueueView, Relay, Relayed};

/// All that a sweep needs of a server. A queue may be on any node.
pub trait Queues: Clone + Send + Sync + 'static {
    /// The time on the clock that dates the messages which are sent over the API.
    fn now(&self) -> Timestamp;

    /// Checks a message as a send would. An error names the field.
    fn accept(&self, message: wire::Message, created_at: Timestamp) -> Result<Message, String>;

    /// Calls [`QueueView::of`] on a queue, which is created first if sends create queues. `None` if there is no
    /// such queue.
    fn look(
        self,
        queue: Arc<str>,
        names: PositionNames,
    ) -> impl Future<Output = Result<Option<QueueView>, QueueError>> + Send;

    /// Calls [`Relay::apply`] on a queue, and returns once its changes are stored.
    fn relay(
        self,
        queue: Arc<str>,
        relay: Relay,
    ) -> impl Future<Output = Result<Relayed, QueueError>> + Send;

    /// Changes a queue's stamp, applies a cancel, and returns once that is stored. A queue that doesn't exist has nothing to cancel.
    /// `before_on_server` is the cancel's time by [`Queues::now`], for the messages that came from no outbox.
    fn cancel(
        self,
        cancel: Cancel,
        before_on_server: Timestamp,
    ) -> impl Future<Output = Result<(), QueueError>> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Call {
    Look,
    Relay,
    Cancel,
}

impl Call {
    /// How long a pass waits for it. A relay gets longer, since giving up on one rolls the whole pass back.
    fn patience(self) -> Duration {
        match self {
            Self::Look => Duration::from_millis(250),
            Self::Relay | Self::Cancel => Duration::from_secs(2),
        }
    }
}

/// Calls queues, but waits for each only briefly.
///
/// A call that takes longer goes on in the background, and its queue gets no other until it has ended. If it
/// succeeds, the next call of its kind is given twice its time, so that a queue that is only slow is served.
#[derive(Debug)]
pub(crate) struct QueuesWithTimeout<Q> {
    pub(crate) queues: Q,
    /// The outbox's timeout, after which a call is dropped.
    timeout: Duration,
    late: Arc<Mutex<LateCalls>>,
}

#[derive(Debug, Default)]
struct LateCalls {
    under_way: HashSet<Arc<str>>,
    took: HashMap<(Arc<str>, Call), Duration>,
}

impl<Q: Queues> QueuesWithTimeout<Q> {
    pub(crate) fn new(queues: Q, timeout: Duration) -> Self {
        Self { queues, timeout, late: Arc::default() }
    }

    pub(crate) async fn look(
        &self,
        queue: Arc<str>,
        names: &PositionNames,
    ) -> Result<Option<QueueView>, QueueError> {
        self.call(queue.clone(), Call::Look, self.queues.clone().look(queue, names.clone())).await
    }

    pub(crate) async fn relay(&self, queue: Arc<str>, relay: Relay) -> Result<Relayed, QueueError> {
        self.call(queue.clone(), Call::Relay, self.queues.clone().relay(queue, relay)).await
    }

    pub(crate) async fn cancel(
        &self,
        cancel: Cancel,
        server_is_ahead_micros: i64,
    ) -> Result<(), QueueError> {
        if check_queue_name(&cancel.queue).is_err() {
            return Ok(());
        }
        let on_server =
            Timestamp::from_microsecond(cancel.before.as_microsecond() + server_is_ahead_micros)
                .unwrap_or(cancel.before);
        self.call(cancel.queue.clone(), Call::Cancel, self.queues.clone().cancel(cancel, on_server))
            .await
    }

    async fn call<T: Send + 'static>(
        &self,
        queue: Arc<str>,
        call: Call,
        work: impl Future<Output = Result<T, QueueError>> + Send + 'static,
    ) -> Result<T, QueueError> {
        const NO_ANSWER: &str = "it doesn't answer; it may be loading, or its node may be away";
        let took_before = {
            let mut late = self.late.lock();
            if late.under_way.contains(&queue) {
                return Err(QueueError::NotApplied(NO_ANSWER.into()));
            }
            late.took.remove(&(queue.clone(), call)).unwrap_or_default()
        };
        let patience = (call.patience() + 2 * took_before).min(self.timeout / 3);
        let began = Instant::now();
        let mut work = Box::pin(work);
        if let Ok(result) = timeout(patience, &mut work).await {
            if began.elapsed() > call.patience() && result.is_ok() {
                self.late.lock().took.insert((queue, call), began.elapsed());
            }
            return result;
        }

        self.late.lock().under_way.insert(queue.clone());
        let late = self.late.clone();
        let rest = timeout(self.timeout, work);
        tokio::spawn(async move {
            let has_succeeded = matches!(rest.await, Ok(Ok(_)));
            let mut late = late.lock();
            late.under_way.remove(&queue);
            if has_succeeded {
                late.took.insert((queue, call), began.elapsed());
            }
        });
        Err(QueueError::Unknown(NO_ANSWER.into()))
    }
}
