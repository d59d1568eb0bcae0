//! Reads a worker's reports, each by itself, and checks them against its token.

use doggedly_engine::{Error, Result};
use doggedly_wire::limits::FOLLOW_UPS;
use doggedly_wire::{Code, Report};
use serde_json::value::RawValue;

use crate::request::entry;
use crate::tokens::{Grant, Scope};

pub(crate) struct ReadReports {
    /// One that is refused keeps its place.
    pub(crate) reports: Vec<Result<Report>>,
    /// How many follow-ups they have in all. Memory must be reserved for those, as for the messages of a send.
    pub(crate) follow_ups: usize,
}

impl ReadReports {
    pub(crate) fn new(grant: &Grant, entries: Vec<&RawValue>) -> Self {
        let mut read = Self { reports: Vec::with_capacity(entries.len()), follow_ups: 0 };
        for json in entries {
            let report = read.check(grant, json);
            read.reports.push(report);
        }
        read
    }

    fn check(&mut self, grant: &Grant, json: &RawValue) -> Result<Report> {
        let report: Report = entry(json)?;
        if let Some(name) = &report.queue {
            grant.require_queue(name)?;
        }
        let then = report.then.as_deref().unwrap_or_default();
        for (place, follow_up) in then.iter().enumerate() {
            let at_place =
                |error: Error| Error::new(error.code(), format!("then[{place}]: {error}"));
            grant.require(Scope::Send).map_err(at_place)?;
            if let Some(name) = &follow_up.queue {
                grant.require_queue(name).map_err(at_place)?;
            }
        }
        if self.follow_ups + then.len() > FOLLOW_UPS {
            let message = format!(
                "then: a request may have {FOLLOW_UPS} follow-ups in all; send this report in another"
            );
            return Err(Error::new(Code::TooLarge, message));
        }
        self.follow_ups += then.len();
        Ok(report)
    }
}
