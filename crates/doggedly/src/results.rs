//! `result` and `progress`.

use anyhow::{Result, bail};
use clap::Args;
use doggedly_client::{Queue, RawJson, Span, State};

use crate::options::Remote;
use crate::output;

#[derive(Args)]
pub(crate) struct AwaitResult {
    /// The queue
    queue: String,
    /// The message's id
    id: String,
    /// How long to wait for its end
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    wait: Span,
}

impl AwaitResult {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        print_result(&remote.queue(&self.queue)?, &self.id, self.wait, remote.json).await
    }
}

/// Waits for a message's end. It prints the result, or with `as_json` the whole record, and fails unless the message is done.
pub(crate) async fn print_result(queue: &Queue, id: &str, wait: Span, as_json: bool) -> Result<()> {
    let record = queue.wait_for_end(id, wait.duration()).await?;
    let printed = output::either(as_json, &record, |record| match &record.result {
        Some(result) if record.state == State::Done => {
            output::say(result.parse::<String>().as_deref().unwrap_or(result.as_str()))
        }
        _ => Ok(()),
    });
    output::with_or_without_reader(printed)?;
    match (record.state, record.last_error) {
        (State::Done, _) => Ok(()),
        (state, _) if state.is_live() => {
            bail!("{id} is still {state} after {wait}; see `doggedly why {} {id}`", queue.name())
        }
        (State::Dead, Some(error)) => bail!("{id} is dead: {error}"),
        (state, _) => bail!("{id} is {state}"),
    }
}

#[derive(Args)]
pub(crate) struct ReportProgress {
    /// Any JSON up to 4 KiB, such as 40 or '{"page": 7}'
    #[arg(value_name = "JSON", allow_negative_numbers = true, value_parser = |text: &str| RawJson::from_text(text.into()))]
    progress: RawJson,
    /// The message's queue
    #[arg(long, env = "DOGGEDLY_MESSAGE_QUEUE")]
    queue: String,
    /// The delivery's receipt
    #[arg(long, env = "DOGGEDLY_MESSAGE_RECEIPT", hide_env_values = true)]
    receipt: String,
}

impl ReportProgress {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let queue =
            Remote::of_holder(&self.receipt).as_ref().unwrap_or(remote).queue(&self.queue)?;
        let extended = queue.report_progress(&self.receipt, self.progress).await?;
        output::either(remote.json, &extended, |_| Ok(()))
    }
}
