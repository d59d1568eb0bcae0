//! The calls that are about a queue's schedules.

use doggedly_wire::limits::check_schedule_name;
use doggedly_wire::{
    ApiError, Code, Page, Schedule, ScheduleInfo, SchedulePage, ScheduleRun, Timestamp,
};
use reqwest::Method;

use crate::error::Error;
use crate::queue::Queue;
use crate::transport::{REQUEST_TIMEOUT, query};

fn path(name: &str) -> Result<String, Error> {
    check_schedule_name(name).map_err(|cause| ApiError::new(Code::Invalid, cause))?;
    Ok(format!("/schedules/{name}"))
}

impl Queue {
    /// Creates or replaces a schedule, and creates the queue if need be. Setting the same again changes nothing.
    pub async fn set_schedule(
        &self,
        name: &str,
        schedule: &Schedule,
    ) -> Result<ScheduleInfo, Error> {
        self.call(Method::PUT, &path(name)?, schedule, Some(REQUEST_TIMEOUT)).await
    }

    /// One schedule, with its next times after `after`, or else after the present.
    pub async fn schedule(
        &self,
        name: &str,
        after: Option<Timestamp>,
    ) -> Result<ScheduleInfo, Error> {
        self.get(&format!("{}?{}", path(name)?, query(&[("after", after)]))).await
    }

    /// A page of the queue's schedules, by name.
    pub async fn schedules(&self, page: &Page) -> Result<SchedulePage, Error> {
        self.get(&format!("/schedules?{}", query(page))).await
    }

    /// Leaves a schedule's ticks out, until it is resumed.
    pub async fn pause_schedule(&self, name: &str) -> Result<(), Error> {
        self.call_without_body(Method::POST, &format!("{}/pause", path(name)?)).await
    }

    /// Ends a schedule's pause.
    pub async fn resume_schedule(&self, name: &str) -> Result<(), Error> {
        self.call_without_body(Method::POST, &format!("{}/resume", path(name)?)).await
    }

    /// Deletes a schedule. The messages that it has sent stay.
    pub async fn delete_schedule(&self, name: &str) -> Result<(), Error> {
        self.call_without_body(Method::DELETE, &path(name)?).await
    }

    /// Sends a schedule's message now, and gives its id.
    pub async fn run_schedule(&self, name: &str) -> Result<String, Error> {
        let path = format!("{}/run", path(name)?);
        let reply: ScheduleRun =
            self.call(Method::POST, &path, &serde_json::json!({}), Some(REQUEST_TIMEOUT)).await?;
        Ok(reply.id)
    }
}
