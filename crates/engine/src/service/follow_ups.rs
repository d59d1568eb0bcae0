//! What the node that gets a report checks of its follow-ups, by its own `max_body` and `auto_create`.

use std::collections::HashMap;

use doggedly_wire::limits::check_queue_name;
use doggedly_wire::{Outcome, Report};

use super::routing::Service;
use crate::calls::Summarize;
use crate::error::{Error, Result};

impl Service {
    /// Refuses each report that has a follow-up which could not be sent.
    pub(super) async fn check_follow_ups(&self, reports: &mut [Result<Report>]) {
        let mut known = HashMap::new();
        for entry in reports {
            if let Ok(report) = entry
                && report.then.as_ref().is_some_and(|then| !then.is_empty())
                && let Err(error) = Box::pin(self.check_those_of(report, &mut known)).await
            {
                *entry = Err(error);
            }
        }
    }

    /// `known` has what was found out about queues so far.
    async fn check_those_of(
        &self,
        report: &Report,
        known: &mut HashMap<String, Result<()>>,
    ) -> Result<()> {
        if report.outcome != Outcome::Done {
            let outcome = report.outcome;
            return Err(Error::invalid(format!(
                "then: only the outcome done has follow-ups, and not {outcome}"
            )));
        }
        for (place, follow_up) in report.then.iter().flatten().enumerate() {
            let at_place =
                |error: Error| Error::new(error.code(), format!("then[{place}].{error}"));
            self.accept(follow_up.clone().into(), self.now()).map_err(at_place)?;
            let Some(queue) = &follow_up.queue else { continue };
            if !known.contains_key(queue) {
                known.insert(queue.clone(), self.check_destination(queue).await);
            }
            if let Err(error) = &known[queue] {
                return Err(Error::new(error.code(), format!("then[{place}].queue: {error}")));
            }
        }
        Ok(())
    }

    async fn check_destination(&self, queue: &str) -> Result<()> {
        check_queue_name(queue).map_err(Error::invalid)?;
        if self.creates_queues() {
            return Ok(());
        }
        match self.queue(queue).attempt(&mut Summarize { is_brief: true }).await {
            Err(missing @ Error::NoSuchQueue(_)) => Err(missing),
            // A queue whose owner is away is there, and its follow-ups will wait for it.
            _ => Ok(()),
        }
    }
}
