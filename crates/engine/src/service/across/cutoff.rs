//! Once a claim holds leases of one queue, it waits only briefly for the others. Or a queue whose store or owner hangs would
//! use those leases up before the worker had them.

use std::time::Duration;

use doggedly_wire::Delivery;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep_until};

use crate::error::{Error, Result};
use crate::service::routing::Service;

/// The longest that one queue may hold up the others.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Cutoff(SetOnce<Instant>);

impl Cutoff {
    /// The first leases set the time. It leaves the worker at least two thirds of theirs.
    pub(super) fn note_leases(&self, deliveries: &[Delivery], service: &Service) {
        if let Some(delivery) = deliveries.first() {
            let time_left = delivery.lease_expires_at.duration_since(service.now());
            let time_left = Duration::try_from(time_left).unwrap_or_default();
            let _was_set_before = self.0.set(Instant::now() + PATIENCE.min(time_left / 3));
        }
    }

    pub(super) fn has_passed(&self) -> bool {
        self.0.get().is_some_and(|&time| time <= Instant::now())
    }

    /// Runs a call until the cutoff. A claim that is cut off hands its leases back, as when its caller hangs up.
    pub(super) async fn limit<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let cutoff = async { sleep_until(*self.0.wait().await).await };
        tokio::select! {
            biased;
            result = call => result,
            () = cutoff => Err(Error::Unknown("the queue was slower than the others of this claim; try again".into())),
        }
    }
}
