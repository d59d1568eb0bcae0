//! The subcommands of `schedule`.

use anyhow::Result;
use clap::{Args, Subcommand};
use doggedly_client::{Page, Timestamp};
use serde_json::json;

use super::set::Set;
use super::show::{list, show};
use crate::options::Remote;
use crate::output;

#[derive(Subcommand)]
pub(crate) enum ScheduleCommand {
    /// Create or replace a schedule, and create its queue if need be
    Set(Box<Set>),
    /// Show one with its next times
    Show {
        #[command(flatten)]
        named: Named,
        /// Count its next times from this RFC 3339 time
        #[arg(long, value_name = "TIME", value_parser = crate::options::run_at)]
        after: Option<Timestamp>,
    },
    /// List a queue's schedules
    List {
        /// The queue
        queue: String,
    },
    /// Send its message now
    Run(Named),
    /// Leave its ticks out
    Pause(Named),
    /// Send its ticks again, from now on
    Resume(Named),
    /// Delete it; the messages that it has sent stay
    Delete(Named),
}

#[derive(Args)]
pub(crate) struct Named {
    /// The queue
    queue: String,
    /// The schedule's name
    name: String,
}

impl ScheduleCommand {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Set(set) => set.run(remote).await,
            Self::Show { named: Named { queue, name }, after } => output::either(
                remote.json,
                &remote.queue(&queue)?.schedule(&name, after).await?,
                show,
            ),
            Self::List { queue } => list_all(remote, &queue).await,
            Self::Run(Named { queue, name }) => {
                let id = remote.queue(&queue)?.run_schedule(&name).await?;
                output::either(remote.json, &json!({ "id": id }), |_| output::say(&id))
            }
            Self::Pause(Named { queue, name }) => {
                remote.queue(&queue)?.pause_schedule(&name).await?;
                output::either(remote.json, &json!({}), |_| output::say(format!("paused {name}")))
            }
            Self::Resume(Named { queue, name }) => {
                remote.queue(&queue)?.resume_schedule(&name).await?;
                output::either(remote.json, &json!({}), |_| output::say(format!("resumed {name}")))
            }
            Self::Delete(Named { queue, name }) => {
                remote.queue(&queue)?.delete_schedule(&name).await?;
                output::either(remote.json, &json!({}), |_| output::say(format!("deleted {name}")))
            }
        }
    }
}

async fn list_all(remote: &Remote, queue: &str) -> Result<()> {
    let queue = remote.queue(queue)?;
    let mut schedules = Vec::new();
    let mut cursor = None;
    loop {
        let page = queue.schedules(&Page { cursor, ..Page::largest() }).await?;
        schedules.extend(page.schedules);
        cursor = page.cursor;
        if cursor.is_none() {
            break;
        }
    }
    if remote.json { output::json(&json!({ "schedules": schedules })) } else { list(&schedules) }
}
