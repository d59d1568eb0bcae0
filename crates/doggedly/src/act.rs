//! `cancel`, `retry`, `replay`, `erase` and `confirm`.

use anyhow::{Result, bail};
use clap::Args;
use doggedly_client::{Outcome, Selection, State};
use doggedly_wire::{Affected, Results};

use crate::options::{Remote, Selector};
use crate::output::{self, plural};

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Cancel,
    Retry,
    Replay,
    Erase,
}

#[derive(Args)]
pub(crate) struct Act {
    /// The queue
    queue: String,
    /// Those with these ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    #[command(flatten)]
    selector: Selector,
    /// All that it applies to
    #[arg(long)]
    all: bool,
    /// Count them, and change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Act {
    pub(crate) async fn run(self, remote: &Remote, action: Action) -> Result<()> {
        let ids = Some(self.ids).filter(|ids| !ids.is_empty());
        let mut selection = Selection { ids, dry_run: Some(self.dry_run), ..self.selector.into() };
        if !selection.narrows() && !self.all {
            bail!(
                "say which messages: by id, by a selector such as --tag or --state, or with --all"
            );
        }
        selection.all = Some(!selection.narrows());
        let (queue, spinner) = (remote.queue(&self.queue)?, output::progress(None, "working"));
        let (count, verb, done) = match action {
            Action::Cancel => (queue.cancel(&selection).await?, "cancel", "cancelled"),
            Action::Retry => (queue.retry(&selection).await?, "retry", "retrying"),
            Action::Replay => (queue.replay(&selection).await?, "replay", "replayed"),
            Action::Erase => (queue.erase(&selection).await?, "erase", "erased"),
        };
        drop(spinner);
        let said = if self.dry_run { format!("would {verb}") } else { done.into() };
        output::either(remote.json, &Affected { count }, |_| {
            output::say(format!("{said} {}", plural(count, "message")))
        })
    }
}

#[derive(Args)]
pub(crate) struct Confirm {
    /// The queue
    queue: String,
    /// The messages' ids
    #[arg(
        value_name = "ID",
        required_unless_present = "dedup_keys",
        conflicts_with = "dedup_keys"
    )]
    ids: Vec<String>,
    /// A message's dedup key, in place of ids; may be repeated
    #[arg(long = "dedup-key", value_name = "KEY", value_parser = crate::options::label)]
    dedup_keys: Vec<String>,
    /// done; or for accepted messages also failed or rejected
    #[arg(long, default_value = "done")]
    outcome: Outcome,
    /// What went wrong
    #[arg(long)]
    error: Option<String>,
}

impl Confirm {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let names = [&self.ids[..], &self.dedup_keys].concat();
        let [ids, dedup_keys] =
            [self.ids, self.dedup_keys].map(|names| Some(names).filter(|names| !names.is_empty()));
        let confirm = doggedly_client::Confirm {
            ids,
            dedup_keys,
            outcome: Some(self.outcome),
            error: self.error,
        };
        let results = remote.queue(&self.queue)?.confirm(&confirm).await?;
        output::either(
            remote.json,
            &Results { results: results.iter().cloned().map(Into::into).collect() },
            |_| {
                output::table(names.into_iter().zip(&results).map(|(name, result)| match result {
                    Ok(confirmed) if confirmed.state == State::Gone => [
                        name,
                        "gone: there is no such message, or it has ended and been deleted".into(),
                    ],
                    Ok(confirmed) => [name, confirmed.state.to_string()],
                    Err(error) => [name, error.message.clone()],
                }))
            },
        )?;
        match results.iter().filter(|result| result.is_err()).count() {
            0 => Ok(()),
            refused => bail!("{} refused", plural(refused as u64, "confirmation")),
        }
    }
}
