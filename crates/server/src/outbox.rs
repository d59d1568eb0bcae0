//! What outboxes need of this server: its queues, wherever they are, and the identity of its store.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use doggedly_core::{Action, KeyHash, Message};
use doggedly_outbox::sweep::{Cancel, PositionNames, QueueError, QueueView, Relay, Relayed};
use doggedly_outbox::{Queues, Store};
use doggedly_store::database::Database;
use doggedly_store::{Need, Postgres};
use doggedly_wire::{self as wire, Code, Selection, Timestamp};
use serde::{Deserialize, Serialize};

use crate::cluster::Errand;
use crate::error::{Error, Result};
use crate::message;
use crate::queue::{QueueHandle, Registry};
use crate::travelling::Travelling;

/// The embedded log in `folder`, as served at `url`. Its id need only outlast a restart of the server, since a
/// claim on a database ends within seconds. Only one process at a time can have a folder of one running system.
pub(crate) fn embedded_store(folder: &Path, url: &str) -> std::io::Result<Store> {
    let folder = folder.canonicalize()?;
    let metadata = folder.metadata()?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let system = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or(host.clone());
    Ok(Store {
        id: store_id(&format!("{system} {} {}", metadata.dev(), metadata.ino())),
        description: format!("{url} (the folder {} on {host})", folder.display()),
    })
}

/// The store in `database`, of which the node at `url` is one.
pub(crate) async fn postgres_store(database: &Database, url: &str) -> Result<Store> {
    Ok(Store {
        id: store_id(&Postgres::identity(database.clone()).await?),
        description: format!("{url} (the store at {database})"),
    })
}

fn store_id(identity: &str) -> String {
    format!("{:016x}", KeyHash::of(identity).prefix())
}

/// The queues of this server's cluster.
#[derive(Clone)]
pub(crate) struct AllQueues(pub(crate) Arc<Registry>);

impl Queues for AllQueues {
    fn accept(&self, message: wire::Message, created_at: Timestamp) -> Result<Message, String> {
        message::accept(message, created_at, self.0.context.max_body).map_err(|error| error.message)
    }

    async fn look(
        self,
        queue: Arc<str>,
        names: PositionNames,
    ) -> Result<Option<QueueView>, QueueError> {
        Ok(Look(names).run(&self.0, &queue).await?)
    }

    async fn relay(self, queue: Arc<str>, relay: Relay) -> Result<Relayed, QueueError> {
        Ok(ApplyRelay(relay.map(Travelling)).run(&self.0, &queue).await?)
    }

    async fn cancel(self, cancel: Cancel) -> Result<(), QueueError> {
        Ok(CancelTag { tag: cancel.tag, before: cancel.before }.run(&self.0, &cancel.queue).await?)
    }
}

impl From<Error> for QueueError {
    fn from(error: Error) -> Self {
        if error.misplaced.is_some() || matches!(error.code, Code::NotFound | Code::DiskFull) {
            Self::NotApplied(error.message)
        } else {
            Self::Unknown(error.message)
        }
    }
}

/// That a queue doesn't exist is an answer of its own here. As an error, another node's 404 would pass for it.
async fn find(registry: &Arc<Registry>, queue: &str, create: bool) -> Result<Option<QueueHandle>> {
    match registry.get(queue, create).await {
        Ok(queue) => Ok(Some(queue)),
        Err(error) if error.code == Code::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Look(PositionNames);

impl Errand for Look {
    type Output = Option<QueueView>;
    const NAME: &str = "look";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<Self::Output> {
        // If the store would refuse the rows, the pass is spared removing them and undoing that.
        registry.context.admit(Need::Growth)?;
        match find(registry, queue, registry.context.auto_create).await? {
            Some(queue) => queue.peek(move |live| Some(QueueView::of(&live.core, &self.0))).await,
            None => Ok(None),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ApplyRelay(Relay<Travelling>);

impl Errand for ApplyRelay {
    type Output = Relayed;
    const NAME: &str = "relay";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<Relayed> {
        registry.context.admit(Need::Growth)?;
        let relay = self.0.map(|Travelling(message)| message);
        registry.get(queue, false).await?.run(|live| Ok(relay.apply(&mut live.core))).await
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct CancelTag {
    tag: String,
    before: Timestamp,
}

impl Errand for CancelTag {
    type Output = ();
    const NAME: &str = "cancel";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<()> {
        let selection =
            Selection { tag: Some(self.tag), before: Some(self.before), ..Selection::default() };
        if let Some(queue) = find(registry, queue, false).await? {
            // A relay that its pass has given up on may have a row that this cancel has deleted.
            queue.run(|live| Ok(live.core.change_stamp())).await?;
            queue.act(Action::Cancel, selection).await?;
        }
        Ok(())
    }
}
