//! What is done to a queue's schedules.

use doggedly_core::Schedule;
use doggedly_wire::limits::{check_label, check_schedule_name};
use doggedly_wire::{self as wire, ScheduleInfo, SchedulePage, Timestamp};

use super::routing::QueueRef;
use crate::calls::{
    DeleteSchedule, GetSchedule, ListSchedules, PauseSchedule, RunSchedule, SetSchedule,
};
use crate::error::{Error, Result};

fn checked(name: &str) -> Result<String> {
    check_schedule_name(name).map_err(Error::invalid)?;
    Ok(name.into())
}

impl QueueRef {
    /// Creates or changes a schedule, and creates the queue if need be. Setting the same again changes nothing.
    pub async fn set_schedule(&self, name: &str, written: wire::Schedule) -> Result<ScheduleInfo> {
        let name = checked(name)?;
        let schedule = Schedule::try_from(written)?;
        if let Some(message) = &schedule.written().message {
            // The server's `max_body` may be lower than a schedule's own limit.
            let accepted = self.service.accept(message.clone(), self.service.now());
            accepted.map_err(|error| Error::new(error.code(), format!("message.{error}")))?;
        }
        self.call(&mut SetSchedule { name, schedule }).await
    }

    /// A schedule, with its next times after `after`, or else after the present.
    pub async fn schedule(&self, name: &str, after: Option<Timestamp>) -> Result<ScheduleInfo> {
        self.call(&mut GetSchedule { name: checked(name)?, after }).await
    }

    /// Up to `limit` schedules by name, of those that come after `cursor`.
    pub async fn schedules(&self, cursor: Option<String>, limit: usize) -> Result<SchedulePage> {
        self.call(&mut ListSchedules { cursor, limit }).await
    }

    /// Pauses or resumes a schedule.
    pub async fn set_schedule_paused(&self, name: &str, paused: bool) -> Result<()> {
        self.call(&mut PauseSchedule { name: checked(name)?, paused }).await
    }

    /// Deletes a schedule. The messages that it has sent stay.
    pub async fn delete_schedule(&self, name: &str) -> Result<()> {
        self.call(&mut DeleteSchedule(checked(name)?)).await
    }

    /// Sends a schedule's message now, and gives its id.
    pub async fn run_schedule(&self, name: &str, request_id: Option<String>) -> Result<String> {
        check_label("request_id", request_id.as_deref().unwrap_or_default())
            .map_err(Error::invalid)?;
        // An empty one is most likely an unset variable, and would make every later run a repeat.
        let request_id = request_id.filter(|id| !id.is_empty());
        self.call(&mut RunSchedule { name: checked(name)?, request_id }).await
    }
}
