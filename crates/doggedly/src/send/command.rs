//! The options of `send`, and the messages that they make.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use doggedly_client::{Message, OnDuplicate, Queue, Size, Span, Timestamp, limits};
use tokio::io::AsyncReadExt;

use super::line_sender::LineSender;
use crate::lines;
use crate::message_fields::MessageFields;
use crate::options::Remote;
use crate::output::{self, plural};
use crate::results::print_result;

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
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "1m",
        requires = "lines",
        conflicts_with = "body"
    )]
    patience: Span,
    /// Wait so long for the message's end, and print its result in place of its id
    #[arg(long, value_name = "DURATION", conflicts_with = "lines")]
    wait: Option<Span>,
    #[command(flatten)]
    fields: MessageFields,
    /// A second send with this adds nothing. With --lines, each line gets KEY:NUMBER
    #[arg(long, value_name = "KEY", value_parser = crate::options::label)]
    dedup_key: Option<String>,
    /// If the dedup key is taken: keep that message, or replace it [default: keep]
    #[arg(long, value_name = "WHAT")]
    on_duplicate: Option<OnDuplicate>,
    /// Deliver no sooner than after this long
    #[arg(long, value_name = "DURATION", conflicts_with = "run_at")]
    delay: Option<Span>,
    /// Deliver no sooner than at this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = crate::options::run_at)]
    run_at: Option<Timestamp>,
    /// Give up at this RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = crate::options::expires_at)]
    expires_at: Option<Timestamp>,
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
        if let Some(wait) = self.wait {
            return print_result(&queue, &sent.id, wait, remote.json).await;
        }
        output::either(remote.json, &sent, |sent| {
            if sent.replaced == Some(true) {
                eprintln!("it replaces the message that was waiting with this dedup key");
            } else if sent.duplicate {
                let state = output::line(sent.state.as_str());
                eprintln!("nothing was added: a message that is {state} has this dedup key");
            }
            output::say(&sent.id)
        })
    }

    fn message(&self, body: Vec<u8>, dedup_key: Option<String>) -> Message {
        Message {
            dedup_key,
            on_duplicate: self.on_duplicate,
            delay: self.delay,
            run_at: self.run_at,
            expires_at: self.expires_at,
            ..self.fields.message(body)
        }
    }

    async fn send_lines(&self, queue: &Queue, path: &Path, json: bool) -> Result<()> {
        let input = lines::read(path, limits::BODY_BYTES, limits::ENTRIES)?;
        let message_of_line = |number: u64, body: Vec<u8>| {
            let dedup_key = self.dedup_key.as_ref().map(|key| format!("{key}:{number}"));
            self.message(body, dedup_key)
        };
        let sender = LineSender::new(queue, self.patience, input);
        let tally = sender.send_all(message_of_line).await?;
        let printed = output::either(json, &tally, |tally| output::say(tally.summary(&self.queue)));
        output::with_or_without_reader(printed)?;
        if tally.refused > 0 {
            bail!("{} refused", plural(tally.refused, "line"));
        }
        Ok(())
    }
}

async fn read_stdin() -> Result<Vec<u8>> {
    if std::io::stdin().is_terminal() {
        eprintln!("type the body, and end it with Ctrl-D");
    }
    let limit = limits::BODY_BYTES as u64;
    let mut body = Vec::new();
    tokio::io::stdin().take(limit + 1).read_to_end(&mut body).await?;
    if body.len() > limits::BODY_BYTES {
        bail!("standard input is longer than any body can be, which is {}", Size(limit));
    }
    Ok(body)
}
