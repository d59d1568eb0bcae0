//! What an operator does to a queue as a whole.

use doggedly_wire::{ExportPage, Import, LaneInfo, QueueInfo};

use super::routing::QueueRef;
use crate::calls::{
    Delete, Describe, Export, ImportItems, ListLanes, PolicyChange, SetPaused, SetPolicy,
    checked_policy, read_items,
};
use crate::error::{Error, Result};
use crate::policy::Object;

impl QueueRef {
    /// Its settings and figures.
    pub async fn describe(&self) -> Result<QueueInfo> {
        self.call(&mut Describe).await
    }

    /// Up to `limit` lanes, largest backlog first, that come after the one with this backlog and name.
    pub async fn lanes(&self, after: Option<(u64, String)>, limit: usize) -> Result<Vec<LaneInfo>> {
        self.call(&mut ListLanes { after, limit }).await
    }

    /// Changes its policy, creating it if need be. Returns the queue as it is under the new policy.
    pub async fn set_policy(&self, change: PolicyChange) -> Result<QueueInfo> {
        let mut call = SetPolicy { change, creates_queue: false };
        match self.call(&mut call).await {
            Err(Error::NoSuchQueue(_)) => {
                // A policy that is refused leaves no queue behind.
                let setup = &self.shared().host.registry.setup;
                checked_policy(setup, &self.name, call.change.clone(), &Object::new(), None)?;
                call.creates_queue = true;
                self.call(&mut call).await?;
            }
            result => result?,
        }
        self.describe().await.map_err(|error| error.after("the policy was changed"))
    }

    /// Stops it from handing messages out, or ends that.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.call(&mut SetPaused(paused)).await
    }

    /// Deletes it with all that is in it.
    pub async fn delete(&self) -> Result<()> {
        self.call(&mut Delete).await
    }

    /// A page of all that it holds.
    pub async fn export(&self, cursor: Option<&str>) -> Result<ExportPage> {
        let cursor =
            cursor.map(serde_json::from_str).transpose().map_err(|_| Error::bad_cursor())?;
        self.call(&mut Export(cursor)).await
    }

    /// Takes in items of an export, creating it if need be. Returns how many messages were added.
    pub async fn import(&self, import: Import) -> Result<u64> {
        let items = read_items(&import, &*self.shared().host.positions)?;
        let Import { export, first, items: unread } = import;
        drop(unread);
        self.call(&mut ImportItems { export, first, items }).await
    }
}
