//! `send`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::Args;
use doggedly_client::{
    ApiError, Code, Error, Message, Queue, RequestNumber, Sent, Size, Span, Timestamp, limits,
};
use indicatif::ProgressBar;
use tokio::io::AsyncReadExt;
use tokio::time::Instant;

use crate::lines::{self, Line};
use crate::options::Remote;
use crate::output::{self, plural};

/// After so many, refused lines are only counted.
const REFUSALS_SHOWN: u64 = 100;

#[derive(Args)]
pub(crate) struct Send {
    /// The queue
    queue: String,
    /// The body [default: all of standard input]
    #[arg(conflicts_with = "lines", allow_negative_numbers = true)]
    body: Option<OsString>,
    /// Send each line of this file, or of standard input for -, that is not blank
    #[arg(long, value_name = "FILE")]
    lines: Option<PathBuf>,
    /// With --lines, how long to keep trying a server that has gone away
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    patience: Span,
    /// A header for the receiver, as 'NAME: VALUE'; may be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER", value_parser = header)]
    headers: Vec<(String, String)>,
    /// The unit of fairness and of limits, such as a tenant
    #[arg(long)]
    lane: Option<String>,
    /// Messages that share this go one at a time, in the order sent
    #[arg(long, value_name = "KEY")]
    order_key: Option<String>,
    /// A second send with this adds nothing. With --lines, each line gets KEY:NUMBER
    #[arg(long, value_name = "KEY", value_parser = crate::options::label)]
    dedup_key: Option<String>,
    /// A label by which to list, cancel, replay or erase
    #[arg(long)]
    tag: Option<String>,
    /// Deliver no sooner than after this long
    #[arg(long, value_name = "DURATION", conflicts_with = "run_at")]
    delay: Option<Span>,
    /// Deliver no sooner than at this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = crate::options::run_at)]
    run_at: Option<Timestamp>,
    /// Give up at this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = crate::options::expires_at)]
    expires_at: Option<Timestamp>,
    /// What it counts against in_flight limits [default: 1]
    #[arg(long)]
    weight: Option<u32>,
    /// What it counts against in_flight_bytes limits [default: the body's length]
    #[arg(long)]
    size: Option<Size>,
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once([':', '=']).ok_or("expected 'NAME: VALUE'")?;
    Ok((name.trim().into(), value.trim().into()))
}

#[derive(Default, serde::Serialize)]
struct Tally {
    sent: u64,
    duplicates: u64,
    refused: u64,
    blank: u64,
}

impl Send {
    pub(crate) async fn run(mut self, remote: &Remote) -> Result<()> {
        let queue = remote.queue(&self.queue)?;
        if let Some(path) = &self.lines {
            return self.send_lines(&queue, path, remote.json).await;
        }
        let body = match self.body.take() {
            Some(body) => body.into_vec(),
            None => read_stdin().await?,
        };
        let sent = queue.send_one(self.message(body, self.dedup_key.clone())).await?;
        output::either(remote.json, &sent, |sent| {
            if sent.duplicate {
                eprintln!("nothing was added: a message that is {} has this dedup key", sent.state);
            }
            output::say(&sent.id)
        })
    }

    fn message(&self, body: Vec<u8>, dedup_key: Option<String>) -> Message {
        Message {
            headers: (!self.headers.is_empty()).then(|| self.headers.iter().cloned().collect()),
            lane: self.lane.clone(),
            order_key: self.order_key.clone(),
            dedup_key,
            tag: self.tag.clone(),
            delay: self.delay,
            run_at: self.run_at,
            expires_at: self.expires_at,
            weight: self.weight,
            size: self.size,
            ..Message::new(body)
        }
    }

    async fn send_lines(&self, queue: &Queue, path: &Path, json: bool) -> Result<()> {
        let (length, mut groups) = lines::read(path, limits::BODY_BYTES, limits::ENTRIES)?;
        let (bar, mut tally) = (output::progress(length, "sending"), Tally::default());
        let mut request = RequestNumber::new(format!("{:032x}", fastrand::u128(..)), 0);
        while let Some(group) = groups.recv().await {
            let group = group?;
            tally.blank += group.blank;
            let (mut numbers, mut messages) = (Vec::new(), Vec::new());
            for Line { number, bytes } in group.lines {
                let Some(bytes) = bytes else {
                    tally.add(
                        number,
                        Err(ApiError::new(Code::TooLarge, "it is longer than any body can be")),
                        &bar,
                    );
                    continue;
                };
                numbers.push(number);
                messages.push(
                    self.message(
                        bytes,
                        self.dedup_key.as_ref().map(|key| format!("{key}:{number}")),
                    ),
                );
            }
            if let Some(first) = numbers.first() {
                let results = self
                    .send_patiently(
                        queue,
                        &mut request,
                        &messages,
                        tally.sent + tally.duplicates > 0,
                        &bar,
                    )
                    .await;
                let results = results.with_context(|| {
                    format!(
                        "stopped at line {first}, with {} sent before it",
                        plural(tally.sent, "line")
                    )
                })?;
                numbers
                    .into_iter()
                    .zip(results)
                    .for_each(|(number, result)| tally.add(number, result, &bar));
            }
            bar.set_position(group.end);
            bar.set_message(format!("{} sent", tally.sent));
        }
        drop(bar);
        if request.number > 0 {
            // The queue drops the last request's results now. If this fails, it does so later.
            request.number += 1;
            drop(queue.send_once(&request, &[]).await);
        }
        output::either(json, &tally, |tally| output::say(tally.summary(&self.queue)))?;
        if tally.refused > 0 {
            bail!("{} refused", plural(tally.refused, "line"));
        }
        Ok(())
    }

    /// Sees a batch through a restart of a server that is known to have been there. Each try has the
    /// same number, so the queue takes the batch once.
    async fn send_patiently(
        &self,
        queue: &Queue,
        request: &mut RequestNumber,
        messages: &[Message],
        was_there: bool,
        bar: &ProgressBar,
    ) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        let (deadline, mut told) = (Instant::now() + self.patience.duration(), false);
        request.number += 1;
        loop {
            match queue.send_once(request, messages).await {
                Err(error)
                    if error.is_passing()
                        && Instant::now() < deadline
                        && (was_there || told || !matches!(error, Error::Unreachable { .. })) =>
                {
                    if !std::mem::replace(&mut told, true) {
                        bar.suspend(|| {
                            eprintln!(
                                "{}; trying again for up to {}",
                                output::line(&error.to_string()),
                                self.patience
                            )
                        });
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
                // A line can be too large for any request once it is escaped, and must be refused alone.
                Err(Error::Refused(refusal)) if refusal.is(Code::TooLarge) => {
                    let (first, second) = messages.split_at(messages.len() / 2);
                    if first.is_empty() {
                        return Ok(vec![Err(refusal)]);
                    }
                    let mut results = Vec::new();
                    for half in [first, second] {
                        results.extend(
                            Box::pin(self.send_patiently(queue, request, half, true, bar)).await?,
                        );
                    }
                    return Ok(results);
                }
                result => return result,
            }
        }
    }
}

impl Tally {
    fn add(&mut self, number: u64, result: Result<Sent, ApiError>, bar: &ProgressBar) {
        match result {
            Ok(sent) if sent.duplicate => self.duplicates += 1,
            Ok(_) => self.sent += 1,
            Err(error) => {
                self.refused += 1;
                if self.refused <= REFUSALS_SHOWN {
                    bar.suspend(|| eprintln!("line {number}: {}", output::line(&error.message)));
                }
            }
        }
    }

    fn summary(&self, queue: &str) -> String {
        let skipped = [(self.duplicates, "duplicate"), (self.blank, "blank line")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let skipped: String =
            skipped.map(|(count, noun)| format!("; skipped {}", plural(count, noun))).collect();
        format!("sent {} to {queue}{skipped}", plural(self.sent, "message"))
    }
}

async fn read_stdin() -> Result<Vec<u8>> {
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        eprintln!("type the body, and end it with Ctrl-D");
    }
    let mut body = Vec::new();
    if tokio::io::stdin().take(limits::BODY_BYTES as u64 + 1).read_to_end(&mut body).await?
        > limits::BODY_BYTES
    {
        bail!(
            "standard input is longer than any body can be, which is {}",
            Size(limits::BODY_BYTES as u64)
        );
    }
    Ok(body)
}
