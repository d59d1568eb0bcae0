//! What an operator does to a queue as a whole.

use std::sync::atomic::AtomicU64;

use doggedly_core::LaneListing;
use doggedly_wire::{ExportPage, Import, LaneInfo, QueueInfo, Selection, Span, Trend};

use super::routing::QueueRef;
use crate::calls::{
    Delete, Describe, Export, ForgetSubscriber, ImportItems, ListLanes, PolicyChange,
    PrepareDeletion, ReadTrend, RotateSecret, SetPaused, SetPolicy, TransferSelection,
    checked_policy, read_items,
};
use crate::error::{Error, Result};
use crate::policy::Object;

impl QueueRef {
    /// Its settings and figures.
    pub async fn describe(&self) -> Result<QueueInfo> {
        self.call(&mut Describe).await
    }

    /// A page of its lanes.
    pub async fn lanes(&self, listing: LaneListing) -> Result<Vec<LaneInfo>> {
        self.call(&mut ListLanes(listing)).await
    }

    /// Its last hour.
    pub async fn trend(&self) -> Result<Trend> {
        self.call(&mut ReadTrend).await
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

    /// Changes its policy, if it exists.
    pub async fn set_policy_if_exists(&self, change: PolicyChange) -> Result<()> {
        self.call(&mut SetPolicy { change, creates_queue: false }).await
    }

    /// Stops it from handing messages out, or ends that.
    pub async fn set_paused(&self, paused: bool) -> Result<()> {
        self.call(&mut SetPaused(paused)).await
    }

    /// Gives its HTTP sink a new secret to sign with, and returns that. The old ones go on signing for `overlap`.
    pub async fn rotate_secret(&self, overlap: Span) -> Result<String> {
        self.call(&mut RotateSecret(overlap)).await
    }

    /// Deletes it with all that is in it, ends its subscriptions, and drops what is on its way to it.
    pub async fn delete(&self) -> Result<()> {
        let sources = self.call(&mut PrepareDeletion).await?;
        let detach = |source: Self| async move {
            let mut forget = ForgetSubscriber(self.name.clone());
            source.call(&mut forget).await?;
            let reach = TransferSelection::BoundFor(self.name.clone());
            source.erase_transfers(&Selection::default(), reach, &AtomicU64::new(0)).await
        };
        self.service.on_each(&sources, detach).await?;
        self.call(&mut Delete).await
    }

    /// A page of all that it holds.
    pub async fn export(&self, cursor: Option<&str>) -> Result<ExportPage> {
        let cursor =
            cursor.map(serde_json::from_str).transpose().map_err(|_| Error::bad_cursor())?;
        self.call(&mut Export(cursor)).await
    }

    /// Takes in items of an export, creating it if need be. Returns how many messages were added.
    /// `may_send_to` refuses another queue, if the caller has no right to have this one send there.
    pub async fn import(
        &self,
        import: Import,
        may_send_to: impl Fn(&str) -> Result<()>,
    ) -> Result<u64> {
        let items = read_items(&import, &*self.shared().host.positions, may_send_to)?;
        let Import { export, first, items: unread, paused } = import;
        drop(unread);
        self.call(&mut ImportItems { export, first, items, pauses: paused == Some(true) }).await
    }
}
