//! Holds on the transfers of many queues. An export sets its own; for an import the server does, and the command ends them.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use doggedly_client::{Client, Code, Hold, HoldPurpose, Span};
use futures_util::future::try_join_all;

use crate::queues;

/// An export's hold lasts this long if its command is killed.
const LENGTH: Duration = Duration::from_secs(30 * 60);
const RENEW_AFTER: Duration = Duration::from_secs(5 * 60);
const QUEUES_AT_ONCE: usize = 50;
/// Where queues are made without end, an export must still begin.
const MOST_LISTINGS: usize = 20;

pub(super) async fn set_on_each(client: &Client, queues: &[String], hold: &Hold) -> Result<()> {
    let set_one = async |name: &String| match client.queue(name).hold(hold).await {
        // The queue has been deleted since it was listed.
        Err(error) if error.is(Code::NotFound) => Ok(()),
        result => result,
    };
    for some in queues.chunks(QUEUES_AT_ONCE) {
        try_join_all(some.iter().map(set_one)).await?;
    }
    Ok(())
}

pub(super) struct ExportHolds {
    client: Client,
    export: String,
    queues: BTreeSet<String>,
    /// By the wall clock, which runs on while this machine sleeps.
    renewed_at: SystemTime,
}

impl ExportHolds {
    pub(super) fn new(client: Client, export: String) -> Self {
        Self { client, export, queues: BTreeSet::new(), renewed_at: SystemTime::now() }
    }

    /// Holds every queue, and returns their names.
    pub(super) async fn hold_all(&mut self) -> Result<Vec<String>> {
        // Until a queue is held, it may move a message to a new queue and forget it. So the list is read again.
        for _ in 0..MOST_LISTINGS {
            let mut new = queues::matching(&self.client, "*").await?;
            new.retain(|name| self.queues.insert(name.clone()));
            if new.is_empty() {
                break;
            }
            self.set(&new, LENGTH).await?;
        }
        Ok(Vec::from_iter(self.queues.clone()))
    }

    /// Call this between any two requests.
    pub(super) async fn renew_if_due(&mut self) -> Result<()> {
        let age = self.renewed_at.elapsed().unwrap_or_default();
        if age < RENEW_AFTER {
            return Ok(());
        }
        ensure!(
            age < LENGTH,
            "the export has stood still for too long, and could miss messages that have moved between queues; begin again"
        );
        self.renewed_at = SystemTime::now();
        self.set(&Vec::from_iter(self.queues.clone()), LENGTH).await
    }

    pub(super) async fn end(&mut self, queue: &str) -> Result<()> {
        self.queues.remove(queue);
        self.set(&[queue.into()], Duration::ZERO).await
    }

    pub(super) async fn end_all(mut self) -> Result<()> {
        let queues = Vec::from_iter(std::mem::take(&mut self.queues));
        self.set(&queues, Duration::ZERO).await
    }

    async fn set(&self, queues: &[String], length: Duration) -> Result<()> {
        let hold = Hold::new(&self.export, HoldPurpose::Export, Span::from(length));
        set_on_each(&self.client, queues, &hold).await
    }
}
