//! A queue's schedules.

use doggedly_core::{Queue, Schedule};
use doggedly_store::WriteKind;
use doggedly_wire::{ScheduleInfo, SchedulePage, Timestamp};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
use crate::error::Result;

/// A page ends early once its schedules' messages take this much.
const PAGE_BYTES: usize = 4 << 20;
/// The mark that has the last request with an id to run a schedule: a line each for the name, that id, and the message's id.
const LAST_RUN: &str = "last run of a schedule";

#[derive(Serialize, Deserialize)]
pub(crate) struct SetSchedule {
    pub(crate) name: String,
    pub(crate) schedule: Schedule,
}

impl Call for SetSchedule {
    type Output = ScheduleInfo;
    const NAME: &str = "set-schedule";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    fn creates_queue(&self) -> bool {
        true
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<ScheduleInfo> {
        let name = self.name.clone();
        let schedule = self.schedule.clone();
        queue
            .run(move |queue| {
                queue.scheduler.set_schedule(&name, schedule)?;
                Ok(queue.scheduler.schedule(&name, None)?)
            })
            .await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GetSchedule {
    pub(crate) name: String,
    /// The time from which its next times count, if not the present.
    pub(crate) after: Option<Timestamp>,
}

impl Call for GetSchedule {
    type Output = ScheduleInfo;
    const NAME: &str = "get-schedule";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<ScheduleInfo> {
        let name = self.name.clone();
        let after = self.after;
        queue.run(move |queue| Ok(queue.scheduler.schedule(&name, after)?)).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListSchedules {
    /// The last name of the page before.
    pub(crate) cursor: Option<String>,
    pub(crate) limit: usize,
}

impl Call for ListSchedules {
    type Output = SchedulePage;
    const NAME: &str = "list-schedules";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<SchedulePage> {
        let cursor = self.cursor.clone();
        let limit = self.limit;
        queue
            .run(move |queue| Ok(page_of(queue.scheduler.schedules(cursor.as_deref()), limit)))
            .await
    }
}

fn page_of(all: impl Iterator<Item = ScheduleInfo>, limit: usize) -> SchedulePage {
    let mut schedules: Vec<ScheduleInfo> = Vec::new();
    let mut bytes = 0;
    for schedule in all {
        if schedules.len() == limit || bytes > PAGE_BYTES {
            let cursor = schedules.last().map(|last| last.name.clone());
            return SchedulePage { schedules, cursor };
        }
        bytes += schedule.message.as_str().len();
        schedules.push(schedule);
    }
    SchedulePage { schedules, cursor: None }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PauseSchedule {
    pub(crate) name: String,
    pub(crate) paused: bool,
}

impl Call for PauseSchedule {
    type Output = ();
    const NAME: &str = "pause-schedule";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Update);

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let name = self.name.clone();
        let paused = self.paused;
        queue.run(move |queue| Ok(queue.scheduler.set_schedule_paused(&name, paused)?)).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteSchedule(pub(crate) String);

impl Call for DeleteSchedule {
    type Output = ();
    const NAME: &str = "delete-schedule";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let name = self.0.clone();
        queue.run(move |queue| Ok(queue.scheduler.delete_schedule(&name)?)).await
    }
}

/// Sends a schedule's message now, and gives its id.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunSchedule {
    pub(crate) name: String,
    pub(crate) request_id: Option<String>,
}

impl Call for RunSchedule {
    type Output = String;
    const NAME: &str = "run-schedule";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<String> {
        let name = self.name.clone();
        let request_id = self.request_id.clone();
        queue.run(move |queue| run_once(&mut queue.scheduler, &name, request_id)).await
    }
}

fn run_once(queue: &mut Queue, name: &str, request_id: Option<String>) -> Result<String> {
    let Some(request_id) = request_id else { return Ok(queue.run_schedule(name)?.to_string()) };
    let request = format!("{name}\n{request_id}\n");
    if let Some(id) = queue.mark(LAST_RUN).and_then(|mark| mark.strip_prefix(&request)) {
        return Ok(id.into());
    }
    let id = queue.run_schedule(name)?.to_string();
    queue.set_mark(LAST_RUN, format!("{request}{id}"));
    Ok(id)
}
