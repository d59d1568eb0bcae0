//! Settling and extending the leases of several queues in one request. Each queue has its part at once, whatever becomes of the others.

use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_wire::limits::{check_lease, check_queue_name};
use doggedly_wire::{ApiError, Entry, Extend, Extended, HeldLease, Report, Settled, Span};
use futures_util::future::join_all;

use super::reports::{Batch, Reports};
use crate::error::{Error, Result};
use crate::memory::Reservation;
use crate::service::routing::{QueueRef, Service};

/// The leases of one queue, with their places in the request.
#[derive(Default)]
struct Part {
    places: Vec<usize>,
    leases: Vec<HeldLease>,
}

impl Service {
    pub(super) fn queue_holding(&self, name: &str, memory: &Arc<Reservation>) -> QueueRef {
        QueueRef { memory: Some(memory.clone()), ..self.queue(name) }
    }

    /// Reports how deliveries of any queues ended. A queue that fails gives its error to each of its entries.
    pub async fn settle_across(
        &self,
        reports: Vec<Result<Report>>,
        memory: Reservation,
    ) -> Vec<Entry<Settled>> {
        let memory = Arc::new(memory);
        let mut reports = Reports::new(reports);
        let settle = async |mut batch: Batch| {
            let results =
                self.queue_holding(&batch.queue, &memory).settle(batch.take_reports()).await;
            batch.with_results(results)
        };
        for batch in join_all(reports.take_if(|_| true).into_iter().map(settle)).await {
            reports.finish(batch);
        }
        reports.into_results()
    }

    /// Extends leases of any queues. A queue that fails gives its error to each of its entries.
    pub async fn extend_across(
        &self,
        leases: Vec<Result<HeldLease>>,
        length: Option<Span>,
        memory: Reservation,
    ) -> Result<Vec<Entry<Extended>>> {
        if let Some(length) = length {
            check_lease(length).map_err(Error::invalid)?;
        }
        let mut results = BTreeMap::new();
        let mut parts: BTreeMap<String, Part> = BTreeMap::new();
        for (place, lease) in leases.into_iter().enumerate() {
            match lease.and_then(with_valid_queue) {
                Ok(lease) => {
                    let part = parts.entry(lease.queue.clone()).or_default();
                    part.places.push(place);
                    part.leases.push(lease);
                }
                Err(error) => drop(results.insert(place, refused(error))),
            }
        }

        let memory = Arc::new(memory);
        let extend_part = async |(queue, Part { places, leases }): (String, Part)| {
            let (receipts, progress) =
                leases.into_iter().map(|lease| (lease.receipt, lease.progress)).unzip();
            let extend = Extend { receipts, lease: length, progress: Some(progress) };
            let extended = self.queue_holding(&queue, &memory).extend(extend).await;
            let extended = extended.unwrap_or_else(|error| vec![refused(error); places.len()]);
            places.into_iter().zip(extended)
        };
        results.extend(join_all(parts.into_iter().map(extend_part)).await.into_iter().flatten());
        Ok(results.into_values().collect())
    }
}

fn with_valid_queue(lease: HeldLease) -> Result<HeldLease> {
    check_queue_name(&lease.queue).map_err(|cause| Error::invalid(format!("queue: {cause}")))?;
    Ok(lease)
}

fn refused(error: Error) -> Entry<Extended> {
    Err(ApiError::from(error)).into()
}
