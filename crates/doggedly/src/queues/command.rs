//! `queue` and its subcommands.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::json;

use super::set::Set;
use super::show::show;
use crate::options::Remote;
use crate::output;

#[derive(Subcommand)]
pub(crate) enum QueueCommand {
    /// Show its figures and its policy
    Show(Named),
    /// Change its policy, and create it if need be
    Set(Set),
    /// Delete it with all of its messages
    Delete(Named),
    /// Stop handing its messages out
    Pause(Named),
    /// Hand its messages out again
    Resume(Named),
}

#[derive(Args)]
pub(crate) struct Named {
    /// The queue
    queue: String,
}

impl QueueCommand {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        match self {
            Self::Show(Named { queue }) => {
                let info = remote.queue(&queue)?.info().await?;
                output::either(remote.json, &info, |info| show(info, &info.effective_policy))
            }
            Self::Set(set) => set.run(remote).await,
            Self::Delete(Named { queue }) => {
                remote.queue(&queue)?.delete().await?;
                report(remote, "deleted", &queue)
            }
            Self::Pause(Named { queue }) => {
                remote.queue(&queue)?.pause().await?;
                report(remote, "paused", &queue)
            }
            Self::Resume(Named { queue }) => {
                remote.queue(&queue)?.resume().await?;
                report(remote, "resumed", &queue)
            }
        }
    }
}

fn report(remote: &Remote, done: &str, queue: &str) -> Result<()> {
    output::either(remote.json, &json!({}), |_| output::say(format!("{done} {queue}")))
}
