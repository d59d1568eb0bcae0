//! `schedule set`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use anyhow::Result;
use clap::{ArgGroup, Args};
use doggedly_client::{Code, Missed, Overlap, Schedule, Span};

use super::show::show;
use crate::message_fields::MessageFields;
use crate::options::Remote;
use crate::output;

#[derive(Args)]
#[command(group = ArgGroup::new("when").required(true))]
pub(crate) struct Set {
    /// The queue
    queue: String,
    /// The schedule's name
    name: String,
    /// The body of each message [default: empty]
    #[arg(allow_negative_numbers = true)]
    body: Option<OsString>,
    /// Five fields, or six with seconds first, such as '30 2 * * MON-FRI'; or a name such as @daily
    #[arg(long, group = "when", value_name = "EXPRESSION")]
    cron: Option<String>,
    /// The time between two ticks, at least 1s
    #[arg(long, group = "when", value_name = "DURATION")]
    every: Option<Span>,
    /// The zone in which --cron is read, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE")]
    time_zone: Option<String>,
    /// Which ticks are sent after downtime: latest, all or skip [default: latest]
    #[arg(long, value_name = "WHICH")]
    missed: Option<Missed>,
    /// What a tick does while the one before is live: allow or skip [default: allow]
    #[arg(long, value_name = "WHAT")]
    overlap: Option<Overlap>,
    /// Leave its ticks out. A schedule that is paused stays so until `schedule resume`
    #[arg(long)]
    paused: bool,
    #[command(flatten)]
    fields: MessageFields,
}

impl Set {
    pub(super) async fn run(self, remote: &Remote) -> Result<()> {
        let queue = remote.queue(&self.queue)?;
        // A deploy that sets its schedules again must not undo an operator's pause.
        let was_paused = match queue.schedule(&self.name, None).await {
            Ok(present) => present.paused,
            Err(error) if error.is(Code::NotFound) => false,
            Err(error) => return Err(error.into()),
        };
        let schedule = Schedule {
            cron: self.cron,
            every: self.every,
            time_zone: self.time_zone,
            message: Some(self.fields.message(self.body.unwrap_or_default().into_vec())),
            missed: self.missed,
            overlap: self.overlap,
            paused: Some(self.paused || was_paused),
        };
        let info = queue.set_schedule(&self.name, &schedule).await?;
        output::either(remote.json, &info, show)
    }
}
