//! `work`: a worker whose handler is a command.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use clap::Args;
use doggedly_client::{Code, Delivery, Outcome, Span, Verdict, Worker, limits};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, Command};
use tokio_util::sync::CancellationToken;

use crate::options::Remote;
use crate::output;
use crate::signals::StopSignals;

/// The exit codes that `sysexits.h` has for bad data and for a passing failure.
const EXIT_REJECTED: i32 = 65;
const EXIT_NOT_READY: i32 = 75;
/// The server keeps the start of an error, so this leaves room for the words before the command's own.
const ERROR_TAIL_BYTES: usize = limits::ERROR_BYTES - 100;
/// How long standard error may stay open after the command has ended, held by something that it started.
const LINGER: Duration = Duration::from_millis(200);
/// A service manager signals this process and its commands one after the other, in any order.
const SIGNALS_APART: Duration = Duration::from_millis(500);

#[derive(Args)]
#[command(
    after_help = "The command gets the body on its standard input, and the rest in DOGGEDLY_MESSAGE_* variables.\n\
    Its exit code is the outcome: 0 done, 75 not_ready, 65 rejected, any other failed."
)]
pub(crate) struct Work {
    /// The queue
    queue: String,
    /// How many commands run at once
    #[arg(long, value_name = "N", default_value = "1")]
    concurrency: NonZeroUsize,
    /// Stop a command after this long, and report it as failed
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
    /// This worker's name, for histories and pools
    #[arg(long, value_name = "NAME")]
    worker: Option<String>,
    /// Take from these lanes only, separated by commas
    #[arg(long, value_delimiter = ',')]
    lanes: Option<Vec<String>>,
    /// Stop when nothing is ready, retrying or leased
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
        match remote.queue(&self.queue)?.info().await {
            Ok(queue) if queue.paused => {
                eprintln!("doggedly: waiting, since {} is paused", self.queue)
            }
            Err(error) if self.drain && error.is(Code::Forbidden) => {
                bail!("--drain must look at the queue: {error}")
            }
            _ => {} // The first claim meets any other trouble too.
        }
        let last_trouble = Mutex::new(String::new());
        let mut worker = Worker::new(remote.queue(&self.queue)?)
            .concurrency(self.concurrency.get())
            .drain(self.drain)
            .grace(self.grace.duration())
            .on_trouble(move |error| {
                let text = output::line(&error.to_string());
                if last_trouble
                    .lock()
                    .is_ok_and(|mut last| std::mem::replace(&mut *last, text.clone()) != text)
                {
                    eprintln!("doggedly: {text}");
                }
            });
        worker = self.worker.iter().fold(worker, Worker::name);
        worker = self.lanes.clone().into_iter().fold(worker, Worker::lanes);

        let (tally, unstartable, stop) = (
            RefCell::new(BTreeMap::<Outcome, u64>::new()),
            Cell::new(None),
            CancellationToken::new(),
        );
        let handler = async |delivery: Delivery| {
            let verdict = self.handle(&delivery, &stop).await.unwrap_or_else(|error| {
                // That is no fault of the message, and would be the same for all others.
                unstartable.set(Some(error));
                stop.cancel();
                handed_back()
            });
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
        if let Some(error) = unstartable.take() {
            return Err(anyhow!("{} can't be run: {error}", self.command[0].display()));
        }
        let tally: Vec<_> =
            tally.take().into_iter().map(|(outcome, count)| format!("{count} {outcome}")).collect();
        eprintln!(
            "{}: {}",
            self.queue,
            if tally.is_empty() { "no message was handled".into() } else { tally.join(", ") }
        );
        Ok(())
    }

    async fn handle(&self, delivery: &Delivery, stop: &CancellationToken) -> io::Result<Verdict> {
        let mut command = Command::new(&self.command[0]);
        command
            .args(&self.command[1..])
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        for (name, value) in variables(&self.queue, delivery) {
            let name = format!("DOGGEDLY_MESSAGE_{name}");
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let mut child = command.spawn()?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));

        let (stdin, stderr, mut tail) = (child.stdin.take(), child.stderr.take(), Vec::new());
        let status = {
            // A command need not read its input.
            let feed = async { stdin?.write_all(delivery.bytes()).await.ok() };
            let mut pipes =
                std::pin::pin!(async { tokio::join!(feed, pass_on(stderr, &mut tail)) });
            let mut exit = std::pin::pin!(tokio::time::timeout(
                self.timeout.unwrap_or(Span::MAX).duration(),
                child.wait()
            ));
            tokio::select! {
                _ = &mut pipes => exit.await,
                status = &mut exit => {
                    if status.is_ok() {
                        drop(tokio::time::timeout(LINGER, pipes).await);
                    }
                    status
                }
            }
        };
        let (outcome, cause) = match status {
            Ok(status) => {
                group.0 = None;
                let status = status?;
                if was_stopped_with_us(status, stop).await {
                    return Ok(handed_back());
                }
                outcome_of(status)
            }
            Err(_) => (
                Outcome::Failed,
                format!("stopped after the timeout of {}", self.timeout.unwrap_or(Span::MAX)),
            ),
        };
        Ok(match (outcome, String::from_utf8_lossy(&tail).trim()) {
            (Outcome::Done, _) => Verdict::done(),
            (_, "") => Verdict::new(outcome).with_error(cause),
            (_, said) => Verdict::new(outcome).with_error(format!(
                "{cause}: {}",
                &said[said.ceil_char_boundary(said.len().saturating_sub(ERROR_TAIL_BYTES))..]
            )),
        })
    }
}

/// The message is due again at once, in its old place and with no failure.
fn handed_back() -> Verdict {
    Verdict::new(Outcome::NotReady).retry_after(Duration::ZERO)
}

/// Whether a command's failure may be the doing of the signal that stops this process. One that catches the signal
/// may end with any code, and a shell that it ends exits with 128 and its number.
async fn was_stopped_with_us(status: ExitStatus, stop: &CancellationToken) -> bool {
    let signal = status.signal().or(status.code().map(|code| code - 128));
    if [Signal::TERM, Signal::INT].iter().any(|stop| signal == Some(stop.as_raw())) {
        drop(tokio::time::timeout(SIGNALS_APART, stop.cancelled()).await);
    }
    stop.is_cancelled() && outcome_of(status).0 == Outcome::Failed
}

fn outcome_of(status: ExitStatus) -> (Outcome, String) {
    let outcome = match status.code() {
        Some(0) => Outcome::Done,
        Some(EXIT_NOT_READY) => Outcome::NotReady,
        Some(EXIT_REJECTED) => Outcome::Rejected,
        _ => Outcome::Failed,
    };
    (outcome, status.code().map_or(status.to_string(), |code| format!("exit {code}")))
}

fn variables(queue: &str, delivery: &Delivery) -> [(&'static str, Option<String>); 14] {
    fn text(value: Option<impl ToString>) -> Option<String> {
        value.map(|value| value.to_string())
    }
    [
        ("QUEUE", text(Some(queue))),
        ("ID", text(Some(&delivery.id))),
        ("DELIVERIES", text(Some(delivery.deliveries))),
        ("FAILURES", text(Some(delivery.failures))),
        ("HEADERS", serde_json::to_string(&delivery.headers.clone().unwrap_or_default()).ok()),
        ("LANE", Some(delivery.lane.clone().unwrap_or_default())),
        ("ORDER_KEY", delivery.order_key.clone()),
        ("DEDUP_KEY", delivery.dedup_key.clone()),
        ("TAG", delivery.tag.clone()),
        ("RUN_AT", text(delivery.run_at)),
        ("EXPIRES_AT", text(delivery.expires_at)),
        ("ACCEPTED_AT", text(delivery.accepted_at)),
        ("WEIGHT", text(delivery.weight)),
        ("SIZE", text(delivery.size.map(|size| size.0))),
    ]
}

/// Copies the command's standard error to ours, and keeps its end.
async fn pass_on(stderr: Option<ChildStderr>, tail: &mut Vec<u8>) -> Option<()> {
    let (mut stderr, mut chunk) = (stderr?, [0; 4096]);
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        drop(io::Write::write_all(&mut io::stderr(), &chunk[..length]));
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(ERROR_TAIL_BYTES));
    }
    Some(())
}

/// Kills a command that has not ended, with all that it started, however its handler ends.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
