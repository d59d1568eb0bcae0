//! Runs the user's command for one delivery, and turns the way it ends into a verdict.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use doggedly_client::{Delivery, Outcome, Span, Verdict, limits};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, Command};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::result::{ResultForm, read_output};
use super::variables;
use crate::options::Remote;

/// The exit codes that `sysexits.h` has for bad data and for a passing failure.
const EXIT_REJECTED: i32 = 65;
const EXIT_NOT_READY: i32 = 75;
/// The server keeps the start of an error, so this leaves room for the cause before the command's own words.
const ERROR_TAIL_BYTES: usize = limits::ERROR_BYTES - 100;
/// How long standard error may stay open after the command has ended, held by something that it started.
const LINGER: Duration = Duration::from_millis(200);
/// A service manager signals this process and its commands one after the other, in any order.
const SIGNALS_APART: Duration = Duration::from_millis(500);

pub(super) struct Runner<'a> {
    pub(super) remote: &'a Remote,
    /// The program and its arguments.
    pub(super) command: &'a [OsString],
    pub(super) timeout: Span,
    /// Set if the command's standard output is its result.
    pub(super) result: Option<ResultForm>,
    /// Cancelled once this process has been told to stop.
    pub(super) stop: &'a CancellationToken,
}

impl Runner<'_> {
    /// Fails only if the command can't be started or waited for.
    pub(super) async fn run(&self, delivery: &Delivery) -> io::Result<Verdict> {
        let mut child = self.spawn(delivery)?;
        let mut group =
            KillOnDrop { leader: child.id().and_then(|id| Pid::from_raw(id.cast_signed())) };
        let mut stderr_tail = Vec::new();
        let mut output = Vec::new();
        let Some(status) =
            self.wait(&mut child, delivery.bytes(), &mut output, &mut stderr_tail).await
        else {
            let cause = format!("stopped after the timeout of {}", self.timeout);
            return Ok(Verdict::failed(error_text(&cause, &stderr_tail)));
        };
        // What a command leaves running when it ends by itself is its own affair.
        group.leader = None;

        let status = status?;
        if self.was_stopped_with_us(status).await {
            return Ok(Verdict::hand_back());
        }
        let outcome = outcome_of(status);
        if outcome == Outcome::Done {
            return Ok(self.result.map_or_else(Verdict::done, |form| form.verdict(output)));
        }
        let cause = match status.code() {
            Some(code) => format!("exit {code}"),
            None => status.to_string(),
        };
        Ok(Verdict::new(outcome).with_error(error_text(&cause, &stderr_tail)))
    }

    fn spawn(&self, delivery: &Delivery) -> io::Result<Child> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command.stdin(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        if self.result.is_some() {
            command.stdout(Stdio::piped());
        }
        variables::set_all(&mut command, delivery);
        self.remote.pass_to(&mut command);
        command.spawn()
    }

    /// Gives the command its input, and waits for it to end. `None` if the timeout comes first.
    async fn wait(
        &self,
        child: &mut Child,
        body: &[u8],
        output: &mut Vec<u8>,
        stderr_tail: &mut Vec<u8>,
    ) -> Option<io::Result<ExitStatus>> {
        let mut stdin = child.stdin.take().expect("standard input is a pipe");
        let stderr = child.stderr.take().expect("standard error is a pipe");
        let feed = async move {
            // A command need not read its input, so a failed write is no error.
            let _ = stdin.write_all(body).await;
        };
        let stdout = child.stdout.take();
        let collect = async {
            if let Some(stdout) = stdout {
                read_output(stdout, output).await;
            }
        };
        let mut pipes =
            pin!(async { tokio::join!(feed, collect, copy_stderr(stderr, stderr_tail)) });
        let mut exit = pin!(timeout(self.timeout.duration(), child.wait()));
        tokio::select! {
            _ = &mut pipes => exit.await.ok(),
            status = &mut exit => {
                if status.is_ok() {
                    let _ = timeout(LINGER, pipes).await;
                }
                status.ok()
            }
        }
    }

    /// Whether a command's failure may come from the signal that stops this process. A command that catches the
    /// signal may end with any code, and a shell exits with 128 plus the signal's number.
    async fn was_stopped_with_us(&self, status: ExitStatus) -> bool {
        let signal = match status.code() {
            Some(code) => Some(code - 128),
            None => status.signal(),
        };
        if signal == Some(Signal::TERM.as_raw()) || signal == Some(Signal::INT.as_raw()) {
            let _ = timeout(SIGNALS_APART, self.stop.cancelled()).await;
        }
        self.stop.is_cancelled() && outcome_of(status) == Outcome::Failed
    }
}

fn outcome_of(status: ExitStatus) -> Outcome {
    match status.code() {
        Some(0) => Outcome::Done,
        Some(EXIT_NOT_READY) => Outcome::NotReady,
        Some(EXIT_REJECTED) => Outcome::Rejected,
        _ => Outcome::Failed,
    }
}

/// The cause of a failure, followed by the last that the command wrote to standard error.
fn error_text(cause: &str, stderr_tail: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr_tail);
    let text = text.trim();
    if text.is_empty() {
        return cause.into();
    }
    // Replacing bytes that are not UTF-8 may have made the text longer than its limit.
    let start = text.ceil_char_boundary(text.len().saturating_sub(ERROR_TAIL_BYTES));
    format!("{cause}: {}", &text[start..])
}

/// Copies the command's standard error to ours, and keeps its end in `tail`.
async fn copy_stderr(mut stderr: ChildStderr, tail: &mut Vec<u8>) {
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let _ = io::stderr().write_all(&chunk[..length]);
        tail.extend_from_slice(&chunk[..length]);
        tail.drain(..tail.len().saturating_sub(ERROR_TAIL_BYTES));
    }
}

/// Kills a command that has not ended, with its whole process group, however its handler ends.
struct KillOnDrop {
    leader: Option<Pid>,
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(leader) = self.leader {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
