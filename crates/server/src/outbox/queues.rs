//! The calls that a sweep makes on queues, wherever they are.

use std::sync::Arc;

use doggedly_core::{Action, Message};
use doggedly_engine::{
    Applied, Call, CallTable, Error, Filter, LocalQueue, Portable, Result, Service,
};
use doggedly_outbox::Queues;
use doggedly_outbox::sweep::{Cancel, PositionNames, QueueError, QueueView, Relay, Relayed};
use doggedly_store::WriteKind;
use doggedly_wire::{self as wire, Selection, Timestamp};
use serde::{Deserialize, Serialize};

pub(crate) fn add_calls(table: &mut CallTable) {
    table.add::<Look>().add::<ApplyRelay>().add::<ChangeStamp>();
}

/// The queues of this server's cluster.
#[derive(Clone)]
pub(super) struct AllQueues(pub(super) Service);

impl Queues for AllQueues {
    fn now(&self) -> Timestamp {
        self.0.now()
    }

    fn accept(&self, message: wire::Message, created_at: Timestamp) -> Result<Message, String> {
        let mut message = self.0.accept(message, created_at).map_err(|error| error.to_string())?;
        message.metadata.is_dated_by_source = true;
        Ok(message)
    }

    async fn look(
        self,
        queue: Arc<str>,
        names: PositionNames,
    ) -> Result<Option<QueueView>, QueueError> {
        let mut look = Look { names, creates_queue: self.0.creates_queues() };
        match self.0.queue(&*queue).call(&mut look).await {
            Ok(view) => Ok(Some(view)),
            Err(Error::NoSuchQueue(_)) => Ok(None),
            Err(error) => Err(queue_error(&error)),
        }
    }

    async fn relay(self, queue: Arc<str>, relay: Relay) -> Result<Relayed, QueueError> {
        self.0
            .queue(&*queue)
            .call(&mut ApplyRelay(Some(relay.map(Portable))))
            .await
            .map_err(|error| queue_error(&error))
    }

    async fn cancel(self, cancel: Cancel, before_on_server: Timestamp) -> Result<(), QueueError> {
        let queue = self.0.queue(&*cancel.queue);
        // A relay that its pass has given up on may have a row that this cancel has deleted.
        match queue.call(&mut ChangeStamp).await {
            Ok(()) => {}
            Err(Error::NoSuchQueue(_)) => return Ok(()),
            Err(error) => return Err(queue_error(&error)),
        }
        let selection = Selection {
            tag: Some(cancel.tag),
            before: Some(before_on_server),
            ..Selection::default()
        };
        let filter = Filter {
            before_at_source: Some(cancel.before),
            ..Filter::new(Action::Cancel, selection)
        };
        queue.act(filter).await.map(drop).map_err(|error| QueueError::Unknown(error.to_string()))
    }
}

fn queue_error(error: &Error) -> QueueError {
    match error.applied() {
        Applied::No => QueueError::NotApplied(error.to_string()),
        Applied::Yes | Applied::Unknown => QueueError::Unknown(error.to_string()),
    }
}

#[derive(Serialize, Deserialize)]
struct Look {
    names: PositionNames,
    creates_queue: bool,
}

impl Call for Look {
    type Output = QueueView;
    const NAME: &str = "outbox-look";
    /// If the store would refuse the rows, the pass is spared removing them and undoing that.
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    fn creates_queue(&self) -> bool {
        self.creates_queue
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<QueueView> {
        let names = self.names.clone();
        queue.peek(move |queue| QueueView::of(&queue.scheduler, &names)).await
    }
}

/// `None` only while the relay is with its queue's task.
#[derive(Serialize, Deserialize)]
struct ApplyRelay(Option<Relay<Portable>>);

impl Call for ApplyRelay {
    type Output = Relayed;
    const NAME: &str = "outbox-relay";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Relayed> {
        queue
            .run_with(&mut self.0, |relay, queue| {
                let relay = relay.ok_or_else(|| Error::invalid("the call has no relay"))?;
                Ok(relay.map(|Portable(message)| message).apply(&mut queue.scheduler))
            })
            .await
    }
}

#[derive(Serialize, Deserialize)]
struct ChangeStamp;

impl Call for ChangeStamp {
    type Output = ();
    const NAME: &str = "outbox-change-stamp";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        queue.run(|queue| Ok(queue.scheduler.change_stamp())).await
    }
}
