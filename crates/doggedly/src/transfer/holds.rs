//! Holds the transfers of many queues for as long as an export or an import needs.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use doggedly_client::{Client, Code, Hold, HoldPurpose, Span};
use futures_util::future::try_join_all;

/// A hold lasts this long if its command is killed.
const LENGTH: Duration = Duration::from_secs(30 * 60);
const RENEW_AFTER: Duration = Duration::from_secs(5 * 60);
const QUEUES_AT_ONCE: usize = 50;

pub(super) struct Holds {
    client: Client,
    purpose: HoldPurpose,
    export: String,
    queues: BTreeSet<String>,
    /// By the wall clock, which runs on while this machine sleeps.
    renewed_at: SystemTime,
}

impl Holds {
    pub(super) fn new(client: Client, purpose: HoldPurpose, export: String) -> Self {
        Self { client, purpose, export, queues: BTreeSet::new(), renewed_at: SystemTime::now() }
    }

    /// Holds those of these queues that are not yet held.
    pub(super) async fn add(&mut self, mut queues: Vec<String>) -> Result<()> {
        queues.retain(|name| self.queues.insert(name.clone()));
        self.set(&queues, LENGTH).await
    }

    /// Call this between any two requests.
    pub(super) async fn renew_if_due(&mut self) -> Result<()> {
        let age = self.renewed_at.elapsed().unwrap_or_default();
        if age < RENEW_AFTER {
            return Ok(());
        }
        ensure!(
            age < LENGTH || self.purpose == HoldPurpose::Import,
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
        let hold = Hold::new(&self.export, self.purpose, Span::from(length));
        let set_one = async |name: &String| match self.client.queue(name).hold(&hold).await {
            // The queue has been deleted since it was listed.
            Err(error) if error.is(Code::NotFound) => Ok(()),
            result => result,
        };
        for some in queues.chunks(QUEUES_AT_ONCE) {
            try_join_all(some.iter().map(set_one)).await?;
        }
        Ok(())
    }
}
