//! The reports of a claim across queues, sorted by queue, and their results in the order given.

use std::collections::BTreeMap;

use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{ApiError, Entry, Report, Settled};

use crate::error::{Error, Result};

pub(super) struct Reports {
    /// Those that have yet to be applied.
    batches: BTreeMap<String, Batch>,
    /// Each result under its report's place in the request.
    results: BTreeMap<usize, Entry<Settled>>,
}

/// The reports for one queue.
#[derive(Default)]
pub(super) struct Batch {
    pub(super) queue: String,
    places: Vec<usize>,
    reports: Vec<Result<Report>>,
    results: Vec<Entry<Settled>>,
}

fn refused(error: Error) -> Entry<Settled> {
    Err(ApiError::from(error)).into()
}

fn queue_of(report: &Report) -> Result<String> {
    let queue = report
        .queue
        .clone()
        .ok_or_else(|| Error::invalid("queue: name the queue that the delivery had"))?;
    check_queue_name(&queue).map_err(|cause| Error::invalid(format!("queue: {cause}")))?;
    Ok(queue)
}

impl Reports {
    pub(super) fn new(reports: Vec<Result<Report>>) -> Self {
        let mut batches: BTreeMap<String, Batch> = BTreeMap::new();
        let mut results = BTreeMap::new();
        for (place, report) in reports.into_iter().enumerate() {
            match report.as_ref().map_err(Error::clone).and_then(queue_of) {
                Ok(queue) => {
                    let batch = batches
                        .entry(queue.clone())
                        .or_insert_with(|| Batch { queue, ..Batch::default() });
                    batch.places.push(place);
                    batch.reports.push(report);
                }
                Err(error) => drop(results.insert(place, refused(error))),
            }
        }
        Self { batches, results }
    }

    /// The queues whose reports have yet to be applied.
    pub(super) fn queues(&self) -> Vec<String> {
        self.batches.keys().cloned().collect()
    }

    pub(super) fn take(&mut self, queue: &str) -> Option<Batch> {
        self.batches.remove(queue)
    }

    pub(super) fn take_if(&mut self, is_wanted: impl Fn(&str) -> bool) -> Vec<Batch> {
        self.batches.extract_if(.., |queue, _| is_wanted(queue)).map(|(_, batch)| batch).collect()
    }

    /// Takes back a batch that has its results.
    pub(super) fn finish(&mut self, batch: Batch) {
        self.results.extend(batch.places.into_iter().zip(batch.results));
    }

    pub(super) fn into_results(mut self) -> Vec<Entry<Settled>> {
        for batch in self.take_if(|_| true) {
            let never_sent =
                Error::unavailable("the claim failed before this was applied; try again");
            self.finish(batch.with_results(Err(never_sent)));
        }
        self.results.into_values().collect()
    }
}

impl Batch {
    pub(super) fn take_reports(&mut self) -> Vec<Result<Report>> {
        std::mem::take(&mut self.reports)
    }

    /// An error of the whole call becomes that of each report.
    pub(super) fn with_results(self, results: Result<Vec<Entry<Settled>>>) -> Self {
        let results = results.unwrap_or_else(|error| vec![refused(error); self.places.len()]);
        Self { results, ..self }
    }
}
