//! `queue` and its subcommands.

use anyhow::Result;
use clap::{Args, Subcommand};
use doggedly_client::Span;
use serde_json::json;

use super::patterns::{at_least_one, is_pattern};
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
    Pause(Matching),
    /// Hand its messages out again
    Resume(Matching),
    /// Give its HTTP sink a new secret to sign with, and print that once
    RotateSecret(Rotate),
}

#[derive(Args)]
pub(crate) struct Matching {
    /// The queue, or a pattern such as 'hook-*'
    queue: String,
}

#[derive(Args)]
pub(crate) struct Rotate {
    /// The queue
    queue: String,
    /// How long its old secrets go on signing too
    #[arg(long, value_name = "DURATION", default_value = "24h")]
    overlap: Span,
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
            Self::Pause(Matching { queue }) => set_paused(remote, queue, true).await,
            Self::Resume(Matching { queue }) => set_paused(remote, queue, false).await,
            Self::RotateSecret(Rotate { queue, overlap }) => {
                output::keep_private()?;
                let secret = remote.queue(&queue)?.rotate_secret(overlap.duration()).await?;
                output::either(remote.json, &json!({ "secret": secret }), |_| output::say(&secret))
            }
        }
    }
}

async fn set_paused(remote: &Remote, wanted: String, paused: bool) -> Result<()> {
    let client = remote.client()?;
    let names =
        if is_pattern(&wanted) { at_least_one(&client, &wanted).await? } else { vec![wanted] };
    for name in &names {
        let queue = client.queue(name);
        if paused { queue.pause().await? } else { queue.resume().await? }
    }
    let which = match &names[..] {
        [only] => only.clone(),
        _ => output::plural(names.len() as u64, "queue"),
    };
    report(remote, if paused { "paused" } else { "resumed" }, &which)
}

fn report(remote: &Remote, done: &str, queue: &str) -> Result<()> {
    output::either(remote.json, &json!({}), |_| output::say(format!("{done} {queue}")))
}
