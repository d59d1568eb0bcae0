//! `list` and `show`.

use anyhow::Result;
use clap::Args;
use doggedly_client::{Page, Record, Selection, State, Timestamp, limits};

use crate::options::{Remote, Selector};
use crate::output::{self, excerpt, relative};
use crate::why;

#[derive(Args)]
pub(crate) struct List {
    /// The queue
    queue: String,
    #[command(flatten)]
    selector: Selector,
    /// How many to list at most
    #[arg(long, value_name = "N", default_value_t = 100, conflicts_with = "all", value_parser = clap::value_parser!(u64).range(1..))]
    limit: u64,
    /// List every match
    #[arg(long)]
    all: bool,
}

impl List {
    /// Prints each page as it comes, so that memory doesn't grow with the backlog.
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let (queue, selection) = (remote.queue(&self.queue)?, Selection::from(self.selector));
        let (wanted, mut listed, mut cursor) =
            (if self.all { u64::MAX } else { self.limit }, 0, None);
        loop {
            let first = cursor.is_none();
            let page = queue
                .list(
                    &selection,
                    &Page {
                        cursor,
                        limit: Some((wanted - listed).min(limits::ENTRIES as u64) as u32),
                    },
                )
                .await?;
            if remote.json {
                let records = page
                    .messages
                    .iter()
                    .map(serde_json::to_string)
                    .collect::<Result<Vec<_>, _>>()?
                    .join(",");
                let before = if first {
                    "{\"messages\":["
                } else if listed > 0 && !records.is_empty() {
                    ","
                } else {
                    ""
                };
                output::bytes(format!("{before}{records}").as_bytes())?;
            } else if !page.messages.is_empty() {
                output::headed(
                    "ID STATE AGE DELIVERIES LANE BODY LAST_ERROR",
                    page.messages.iter().map(row),
                )?;
            }
            listed += page.messages.len() as u64;
            cursor = page.cursor;
            if cursor.is_none() || listed >= wanted {
                break;
            }
        }
        match (remote.json, cursor) {
            (true, None) => output::bytes(b"]}\n"),
            (true, Some(cursor)) => {
                output::say(format!("],\"cursor\":{}}}", serde_json::Value::from(cursor)))
            }
            (false, Some(_)) => {
                output::say(format!("these are the first {listed}; --all lists the rest"))
            }
            (false, None) if listed == 0 => output::say(match selection.state {
                None => "no messages match; done and cancelled ones are listed only with --state",
                Some(State::Done | State::Cancelled) => {
                    "no messages match; the queue keeps those only as its keep_done and keep_done_count say"
                }
                Some(_) => "no messages match",
            }),
            (false, None) => Ok(()),
        }
    }
}

fn row(record: &Record) -> Vec<String> {
    vec![
        record.id.clone(),
        record.state.to_string(),
        output::duration(Timestamp::now().duration_since(record.created_at).as_secs_f64()),
        record.deliveries.to_string(),
        excerpt(record.lane.as_deref().unwrap_or("-"), 20),
        excerpt(&String::from_utf8_lossy(record.bytes()), 40),
        excerpt(record.last_error.as_deref().unwrap_or("-"), 50),
    ]
}

#[derive(Args)]
pub(crate) struct Show {
    /// The queue
    queue: String,
    /// The message's id
    id: String,
    /// Print only the body, byte for byte
    #[arg(long)]
    body: bool,
}

impl Show {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let record = remote.queue(&self.queue)?.message(&self.id).await?;
        if self.body {
            output::bytes(record.bytes())
        } else {
            output::either(remote.json, &record, show)
        }
    }
}

fn show(record: &Record) -> Result<()> {
    let time = |time: Option<Timestamp>| time.map(|time| format!("{time:.3} ({})", relative(time)));
    let fields = [
        ("id", Some(record.id.clone())),
        (
            "state",
            Some(
                record
                    .dead_reason
                    .map_or(record.state.to_string(), |reason| format!("dead ({reason})")),
            ),
        ),
        ("waits for", record.waiting.as_ref().map(why::awaited)),
        ("worker", record.worker.clone()),
        ("lane", record.lane.clone()),
        ("order key", record.order_key.clone()),
        ("dedup key", record.dedup_key.clone()),
        ("tag", record.tag.clone()),
        ("created", time(Some(record.created_at))),
        ("due", time(Some(record.due_at).filter(|_| record.state.is_live()))),
        ("accepted", time(record.accepted_at)),
        ("lease ends", time(record.lease_expires_at)),
        ("expires", time(record.expires_at)),
        ("ended", time(record.ended_at)),
        (
            "deliveries",
            Some(format!(
                "{}, of which {} counted as failures",
                record.deliveries, record.failures
            )),
        ),
        ("last error", record.last_error.clone()),
    ];
    let headers = record
        .headers
        .iter()
        .flatten()
        .map(|(name, value)| ("header", Some(format!("{name}: {value}"))));
    output::table(
        fields.into_iter().chain(headers).filter_map(|(name, value)| Some([name.into(), value?])),
    )?;
    if !record.history.is_empty() {
        output::say("")?;
        output::headed(
            "DELIVERY AT TOOK WORKER OUTCOME ERROR",
            record.history.iter().map(|attempt| {
                let took =
                    output::duration(attempt.ended_at.duration_since(attempt.at).as_secs_f64());
                let (worker, error) = (
                    attempt.worker.as_deref().unwrap_or("-"),
                    attempt.error.as_deref().unwrap_or("-"),
                );
                vec![
                    attempt.delivery.to_string(),
                    format!("{:.3}", attempt.at),
                    took,
                    worker.into(),
                    attempt.outcome.to_string(),
                    excerpt(error, 80),
                ]
            }),
        )?;
    }
    let body = str::from_utf8(record.bytes())
        .map_or_else(|_| record.bytes().escape_ascii().to_string(), String::from);
    output::say(format!("\n{body}"))
}
