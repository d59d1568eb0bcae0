//! `send --lines`: sends a file in batches, each exactly once, also through a restart of the server.

use std::time::Duration;

use anyhow::{Context, Result};
use doggedly_client::{ApiError, Code, Error, Message, Queue, RequestNumber, Sent, Span};
use indicatif::ProgressBar;
use tokio::time::Instant;

use crate::lines::{Input, Line};
use crate::output::{self, plural};

/// After this many refused lines, further ones are only counted.
const REFUSALS_SHOWN: u64 = 100;
const RETRY_AFTER: Duration = Duration::from_millis(200);

/// What became of the lines.
#[derive(Default, serde::Serialize)]
pub(super) struct Tally {
    sent: u64,
    duplicates: u64,
    pub(super) refused: u64,
    blank: u64,
}

impl Tally {
    pub(super) fn summary(&self, queue: &str) -> String {
        let mut text = format!("sent {} to {queue}", plural(self.sent, "message"));
        if self.duplicates > 0 {
            text += &format!("; skipped {}", plural(self.duplicates, "duplicate"));
        }
        if self.blank > 0 {
            text += &format!("; skipped {}", plural(self.blank, "blank line"));
        }
        text
    }
}

pub(super) struct LineSender<'a> {
    queue: &'a Queue,
    /// How long each batch is tried again.
    patience: Span,
    input: Input,
    /// The number of the last request, which is 0 before the first.
    request: RequestNumber,
    tally: Tally,
    bar: ProgressBar,
}

impl<'a> LineSender<'a> {
    pub(super) fn new(queue: &'a Queue, patience: Span, input: Input) -> Self {
        Self {
            queue,
            patience,
            request: RequestNumber::new(format!("{:032x}", fastrand::u128(..)), 0),
            tally: Tally::default(),
            bar: output::progress(input.length, "sending"),
            input,
        }
    }

    /// `message_of_line` makes a message of a line's number and bytes.
    pub(super) async fn send_all(
        mut self,
        message_of_line: impl Fn(u64, Vec<u8>) -> Message,
    ) -> Result<Tally> {
        while let Some(group) = self.input.next_group().await? {
            self.tally.blank += group.blank;
            self.send_group(group.lines, &message_of_line).await?;
            self.bar.set_position(group.end);
            self.bar.set_message(format!("{} sent", self.tally.sent));
        }
        drop(self.bar);
        if self.request.number > 0 {
            // An empty request has the queue drop the last request's results now. If it fails, they go later.
            self.request.number += 1;
            self.request.age = None;
            let _ = self.queue.send_once(&self.request, &[]).await;
        }
        Ok(self.tally)
    }

    async fn send_group(
        &mut self,
        lines: Vec<Line>,
        message_of_line: impl Fn(u64, Vec<u8>) -> Message,
    ) -> Result<()> {
        let mut numbers = Vec::new();
        let mut messages = Vec::new();
        for Line { number, bytes } in lines {
            if let Some(bytes) = bytes {
                numbers.push(number);
                messages.push(message_of_line(number, bytes));
            } else {
                let refusal = ApiError::new(Code::TooLarge, "it is longer than any body can be");
                self.count(number, Err(refusal));
            }
        }
        let Some(&first) = numbers.first() else { return Ok(()) };

        let server_was_there = self.tally.sent + self.tally.duplicates > 0;
        let results = self.send_batch(&messages, server_was_there).await;
        let results = results.with_context(|| {
            format!(
                "stopped at line {first}, with {} sent before it",
                plural(self.tally.sent, "line")
            )
        })?;
        for (number, result) in numbers.into_iter().zip(results) {
            self.count(number, result);
        }
        Ok(())
    }

    /// A line can be too large for any request once it is escaped. So a batch that is too large is halved, until
    /// such a line is refused alone.
    async fn send_batch(
        &mut self,
        messages: &[Message],
        server_was_there: bool,
    ) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        let refusal = match self.send_with_retries(messages, server_was_there).await {
            Err(Error::Refused(refusal)) if refusal.is(Code::TooLarge) => refusal,
            result => return result,
        };
        if messages.len() == 1 {
            return Ok(vec![Err(refusal)]);
        }
        let (first, second) = messages.split_at(messages.len() / 2);
        let mut results = Vec::new();
        for half in [first, second] {
            results.extend(Box::pin(self.send_batch(half, true)).await?);
        }
        Ok(results)
    }

    /// Each try has the same request number, so the queue takes the batch once. A server that has never been
    /// reached is not waited for, since its URL is probably wrong.
    async fn send_with_retries(
        &mut self,
        messages: &[Message],
        server_was_there: bool,
    ) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        let began = Instant::now();
        let deadline = began + self.patience.duration();
        let mut may_be_stored = false;
        let mut is_first_try = true;
        self.request.number += 1;
        loop {
            self.request.age = may_be_stored.then(|| began.elapsed().into());
            let error = match self.queue.send_once(&self.request, messages).await {
                Err(error) if error.is_passing() && Instant::now() < deadline => error,
                result => return result,
            };
            may_be_stored |= !matches!(error, Error::Unreachable { .. });
            if is_first_try {
                if !server_was_there && matches!(error, Error::Unreachable { .. }) {
                    return Err(error);
                }
                self.warn(&format!("{error}; trying again for up to {}", self.patience));
                is_first_try = false;
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    fn count(&mut self, number: u64, result: Result<Sent, ApiError>) {
        match result {
            Ok(sent) if sent.duplicate && sent.replaced.is_none() => self.tally.duplicates += 1,
            Ok(_) => self.tally.sent += 1,
            Err(error) => {
                self.tally.refused += 1;
                if self.tally.refused <= REFUSALS_SHOWN {
                    self.warn(&format!("line {number}: {error}"));
                }
            }
        }
    }

    fn warn(&self, text: &str) {
        self.bar.suspend(|| eprintln!("{}", output::line(text)));
    }
}
