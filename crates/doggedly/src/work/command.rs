//! The options of `work`, and its worker loop.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
use clap::Args;
use doggedly_client::{Client, Code, Delivery, Error, Outcome, Queue, Span, Verdict, Worker};
use tokio_util::sync::CancellationToken;

use super::child::Runner;
use super::result::ResultForm;
use crate::options::{Remote, label, lane};
use crate::output;
use crate::signals::StopSignals;

#[derive(Args)]
#[command(
    after_help = "The command gets the body on its standard input, and the rest in DOGGEDLY_MESSAGE_* variables.\n\
    Its exit code is the outcome: 0 done, 75 not_ready, 65 rejected, any other failed."
)]
pub(crate) struct Work {
    /// The queues, which take turns. One may be a pattern such as 'img-*'
    #[arg(required = true, value_name = "QUEUE")]
    queues: Vec<String>,
    /// Run the command for messages of these types only, and leave the others for another worker
    #[arg(long = "type", value_name = "TYPE", value_parser = label)]
    types: Vec<String>,
    /// How many commands run at once
    #[arg(long, value_name = "N", default_value = "1")]
    concurrency: NonZeroUsize,
    /// Stop a command after this long, and report it as failed
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// Keep the standard output of a command that succeeds as its message's result
    #[arg(long, value_name = "FORM", ignore_case = true)]
    result: Option<ResultForm>,
    /// This worker's name, for histories and pools
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// Take from these lanes only, separated by commas
    #[arg(long, value_delimiter = ',', value_parser = lane)]
    lanes: Vec<String>,
    /// Take only the messages that have no lane, and those of --lanes
    #[arg(long)]
    no_lane: bool,
    /// Stop when nothing is ready, retrying, leased or on its way
    #[arg(long)]
    drain: bool,
    /// On SIGTERM, how long commands may go on before their messages are handed back
    #[arg(long, value_name = "DURATION", default_value = "20s")]
    grace: Span,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Work {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let client = remote.client()?;
        for name in self.queues.iter().filter(|text| !text.contains('*')) {
            self.check_queue(&client.queue(name)).await?;
        }
        let worker = self.worker(client);

        let stop = CancellationToken::new();
        let runner = Runner {
            remote,
            command: &self.command,
            timeout: self.timeout.unwrap_or(Span::MAX),
            result: self.result,
            stop: &stop,
        };
        let tally = RefCell::new(BTreeMap::<Outcome, u64>::new());
        let start_error = Cell::new(None);
        let handler = async |delivery: Delivery| {
            let verdict = match runner.run(&delivery).await {
                Ok(verdict) => verdict,
                // A command that can't be started is no fault of the message, and would fail for all others too.
                Err(error) => {
                    start_error.set(Some(error));
                    stop.cancel();
                    Verdict::hand_back()
                }
            };
            *tally.borrow_mut().entry(verdict.outcome()).or_default() += 1;
            verdict
        };
        let mut signals = StopSignals::catch()?;
        let second_signal = async {
            signals.next().await;
            stop.cancel();
            signals.next().await;
        };
        tokio::select! {
            result = worker.run(stop.cancelled(), &handler) => result?,
            () = second_signal => bail!("stopped by a second signal; unfinished messages return when their leases end"),
        }
        if let Some(error) = start_error.take() {
            bail!("{} can't be run: {error}", self.command[0].display());
        }
        eprintln!("{}: {}", self.queues.join(" "), summary(&tally.borrow()));
        Ok(())
    }

    /// Reports what the claims would not show. Any other trouble is left for the first claim to meet.
    async fn check_queue(&self, queue: &Queue) -> Result<()> {
        match queue.info().await {
            Ok(info) if info.paused => {
                eprintln!("doggedly: waiting, since {} is paused", queue.name())
            }
            Err(error) if self.drain && error.is(Code::Forbidden) => {
                bail!("--drain must look at the queue: {error}")
            }
            _ => {}
        }
        Ok(())
    }

    fn worker(&self, client: Client) -> Worker {
        let last_error = Mutex::new(String::new());
        let mut worker = Worker::on_queues(client, &self.queues)
            .concurrency(self.concurrency.get())
            .drain(self.drain)
            .grace(self.grace.duration())
            .on_trouble(move |error| print_unless_repeated(error, &last_error));
        if let Some(name) = &self.worker {
            worker = worker.name(name);
        }
        if !self.types.is_empty() {
            worker = worker.types(&self.types);
        }
        let mut lanes = self.lanes.clone();
        if self.no_lane {
            lanes.push(String::new());
        }
        if !lanes.is_empty() {
            worker = worker.lanes(lanes);
        }
        worker
    }
}

fn print_unless_repeated(error: &Error, last_error: &Mutex<String>) {
    let text = output::line(&error.to_string());
    let mut last_error = last_error.lock().unwrap_or_else(PoisonError::into_inner);
    if *last_error != text {
        eprintln!("doggedly: {text}");
        *last_error = text;
    }
}

fn summary(tally: &BTreeMap<Outcome, u64>) -> String {
    if tally.is_empty() {
        return "no message was handled".into();
    }
    let parts: Vec<String> =
        tally.iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
    parts.join(", ")
}
