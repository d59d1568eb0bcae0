//! What each outbox's passes have reported, for the metrics and the API.

use std::sync::Arc;

use doggedly_api::OutboxSource;
use doggedly_engine::{Error, Result};
use doggedly_outbox::Outbox;
use doggedly_outbox::sweep::Report;
use doggedly_wire::{Code, DeadRow, OutboxInfo, Timestamp};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

const COMPLAINTS_KEPT: usize = 10;

/// All outboxes of the server.
#[derive(Debug, Default)]
pub(crate) struct Watch {
    pub(super) outboxes: Vec<Arc<Watched>>,
}

#[derive(Debug)]
pub(super) struct Watched {
    pub(super) outbox: Outbox,
    pub(super) figures: Mutex<Figures>,
    /// Dead rows are read for one request at a time, so that those can't use up the connections of the user's database.
    reading: tokio::sync::Mutex<()>,
}

#[derive(Debug, Default)]
pub(super) struct Figures {
    pub(super) dispatched: usize,
    pub(super) duplicates: usize,
    pub(super) retried: usize,
    pub(super) buried: usize,
    pub(super) dead_rows: u64,
    pub(super) stuck_rows: usize,
    /// The creation of the oldest row. Its age goes on growing while the outbox can't be read.
    oldest: Option<Timestamp>,
    /// Set by the first pass that succeeds.
    source: Option<String>,
    /// Why the last pass has failed, if it has.
    error: Option<String>,
    /// The latest, for as long as any row is stuck.
    complaints: Vec<String>,
}

impl Figures {
    pub(super) fn is_up(&self) -> bool {
        self.source.is_some() && self.error.is_none()
    }

    pub(super) fn oldest_age_seconds(&self) -> f64 {
        let waited = self.oldest.map(|at| Timestamp::now().duration_since(at).as_secs_f64());
        waited.unwrap_or_default().max(0.0)
    }

    fn add(&mut self, report: &Report) {
        self.dispatched += report.dispatched;
        self.duplicates += report.duplicates;
        self.retried += report.retried;
        self.buried += report.buried;
        self.dead_rows = report.dead_rows;
        self.stuck_rows = report.stuck_rows;
        self.oldest = report.oldest;
        self.source = Some(report.source.clone());
        if report.stuck_rows == 0 {
            self.complaints.clear();
        }
        for complaint in report.complaints.iter().take(COMPLAINTS_KEPT) {
            self.complaints.push(match &complaint.row {
                Some(id) => format!("row {id}: {}", complaint.cause),
                None => complaint.cause.clone(),
            });
        }
        self.complaints.drain(..self.complaints.len().saturating_sub(COMPLAINTS_KEPT));
    }
}

impl Watched {
    pub(super) fn new(outbox: Outbox) -> Self {
        Self { outbox, figures: Mutex::default(), reading: tokio::sync::Mutex::default() }
    }

    /// Takes in a pass's report, or why the pass has failed.
    pub(super) fn observe(&self, pass: Result<&Report, &str>) {
        let mut figures = self.figures.lock();
        figures.error = pass.err().map(String::from);
        if let Ok(report) = pass {
            figures.add(report);
        }
    }

    fn info(&self) -> OutboxInfo {
        let figures = self.figures.lock();
        OutboxInfo {
            name: self.outbox.name.clone(),
            dead_rows: figures.dead_rows,
            stuck_rows: figures.stuck_rows as u64,
            complaints: figures.complaints.clone(),
            oldest_age_seconds: figures.oldest_age_seconds(),
            source: figures.source.clone(),
            error: figures.error.clone(),
        }
    }

    async fn dead_rows(&self, after: Option<i64>, limit: usize) -> Result<Vec<DeadRow>> {
        let source = self.figures.lock().source.clone();
        let source =
            source.ok_or_else(|| Error::unavailable("the outbox has not been reached yet"))?;
        let _turn = self.reading.lock().await;
        let rows = doggedly_outbox::dead_rows(&self.outbox, &source, after, limit).await;
        rows.map_err(|error| Error::unavailable(format!("the dead rows can't be read: {error}")))
    }
}

impl OutboxSource for Watch {
    fn list(&self) -> Vec<OutboxInfo> {
        self.outboxes.iter().map(|watched| watched.info()).collect()
    }

    fn dead_rows<'a>(
        &'a self,
        name: &'a str,
        after: Option<i64>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Vec<DeadRow>>> {
        Box::pin(async move {
            match self.outboxes.iter().find(|watched| watched.outbox.name == name) {
                Some(watched) => watched.dead_rows(after, limit).await,
                None => {
                    Err(Error::new(Code::NotFound, format!("this server has no outbox {name:?}")))
                }
            }
        })
    }
}
