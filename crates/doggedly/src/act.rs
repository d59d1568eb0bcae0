//! `cancel`, `retry`, `replay`, `erase` and `confirm`.

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use doggedly_client::{ApiError, Code, Confirmed, Error, Outcome, Queue, Selection, State};
use doggedly_wire::{Affected, Results};

use crate::options::{Remote, Selector};
use crate::output::{self, Fields, plural};
use crate::queues;

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Cancel,
    Retry,
    Replay { new_ids: bool },
    Erase,
}

impl Action {
    fn verb(self) -> &'static str {
        match self {
            Self::Cancel => "cancel",
            Self::Retry => "retry",
            Self::Replay { .. } => "replay",
            Self::Erase => "erase",
        }
    }

    /// The word that reports the action once it is done.
    fn participle(self) -> &'static str {
        match self {
            Self::Cancel => "cancelled",
            Self::Retry => "retrying",
            Self::Replay { .. } => "replayed",
            Self::Erase => "erased",
        }
    }

    async fn apply(self, queue: &Queue, selection: &Selection) -> Result<u64, Error> {
        match self {
            Self::Cancel => queue.cancel(selection).await,
            Self::Retry => queue.retry(selection).await,
            Self::Replay { new_ids } => {
                queue
                    .replay(&Selection { new_ids: new_ids.then_some(true), ..selection.clone() })
                    .await
            }
            Self::Erase => queue.erase(selection).await,
        }
    }
}

#[derive(Args)]
pub(crate) struct Act {
    /// The queue, or a pattern such as 'hook-*'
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
        ensure!(
            !self.selector.is_of_any_state(),
            "--state any is for lists; leave it out, or give --all"
        );
        let ids = unless_empty(self.ids);
        let mut selection = Selection { ids, dry_run: Some(self.dry_run), ..self.selector.into() };
        if !selection.narrows() && !self.all {
            bail!(
                "say which messages: by id, by a selector such as --tag or --state, or with --all"
            );
        }
        selection.all = Some(!selection.narrows());
        let client = remote.client()?;
        let spinner = output::progress(None, "working");
        let mut count = 0;
        if queues::is_pattern(&self.queue) {
            for name in queues::at_least_one(&client, &self.queue).await? {
                count += match action.apply(&client.queue(&name), &selection).await {
                    Err(error) if error.is(Code::NotFound) => 0, // It was deleted meanwhile.
                    result => result.with_context(|| {
                        format!("queue {name}, after {count} in those before it")
                    })?,
                };
            }
        } else {
            count = action.apply(&client.queue(&self.queue), &selection).await?;
        }
        drop(spinner);
        let said = if self.dry_run {
            format!("would {}", action.verb())
        } else {
            action.participle().into()
        };
        output::either(remote.json, &Affected::from(count), |_| {
            output::say(format!("{said} {}", plural(count, "message")))
        })
    }
}

#[derive(Args)]
pub(crate) struct Replay {
    #[command(flatten)]
    act: Act,
    /// Send copies with new ids, for receivers that drop an id that they have seen
    #[arg(long)]
    new_ids: bool,
}

impl Replay {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        self.act.run(remote, Action::Replay { new_ids: self.new_ids }).await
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
        let names = if self.ids.is_empty() { self.dedup_keys.clone() } else { self.ids.clone() };
        let confirm = doggedly_client::Confirm {
            ids: unless_empty(self.ids),
            dedup_keys: unless_empty(self.dedup_keys),
            outcome: Some(self.outcome),
            error: self.error,
        };
        let results = remote.queue(&self.queue)?.confirm(&confirm).await?;
        let refused = results.iter().filter(|result| result.is_err()).count();
        let printed = if remote.json {
            output::json(&Results { results: results.into_iter().map(Into::into).collect() })
        } else {
            let mut fields = Fields::default();
            for (name, result) in names.iter().zip(&results) {
                fields.add(name, describe(result));
            }
            fields.print()
        };
        output::with_or_without_reader(printed)?;
        if refused > 0 {
            bail!("{} refused", plural(refused as u64, "confirmation"));
        }
        Ok(())
    }
}

fn describe(result: &Result<Confirmed, ApiError>) -> String {
    match result {
        Ok(confirmed) if confirmed.state == State::Gone => {
            "gone: there is no such message, or it has ended and been deleted".into()
        }
        Ok(confirmed) => confirmed.state.to_string(),
        Err(error) => error.to_string(),
    }
}

fn unless_empty(names: Vec<String>) -> Option<Vec<String>> {
    if names.is_empty() { None } else { Some(names) }
}
