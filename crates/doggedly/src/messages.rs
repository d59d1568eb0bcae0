//! `list` and `show`.

use anyhow::Result;
use clap::Args;
use doggedly_client::{
    Attempt, Page, RawJson, Record, Search, Selection, State, Timestamp, limits,
};

use crate::options::{Remote, Selector};
use crate::output::{self, Fields, excerpt, time};
use crate::{queues, why};

#[derive(Args)]
pub(crate) struct List {
    /// The queue; or a pattern such as 'hook-*', or several with commas between
    queue: String,
    #[command(flatten)]
    selector: Selector,
    /// Only the message with this id
    #[arg(long, value_parser = crate::options::label)]
    id: Option<String>,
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
        let client = remote.client()?;
        let is_across = queues::is_pattern(&self.queue) || self.queue.contains(',');
        let mut search = Search::default();
        search.queues = vec![self.queue.clone()];
        search.any_state = self.selector.is_of_any_state() || self.id.is_some();
        search.id = self.id;
        if search.any_state && !is_across {
            client.queue(&self.queue).info().await?; // A search passes over a queue that doesn't exist.
        }
        let selection = Selection::from(self.selector);
        let wanted = if self.all { u64::MAX } else { self.limit };
        let mut listed = 0;
        let mut cursor = None;
        loop {
            let is_first_page = cursor.is_none();
            let limit = (wanted - listed).min(limits::ENTRIES as u64) as u32;
            let page = Page { cursor, limit: Some(limit) };
            let page = if is_across || search.any_state {
                client.list(&search, &selection, &page).await?
            } else {
                client.queue(&self.queue).list(&selection, &page).await?
            };
            if remote.json {
                if is_first_page {
                    output::bytes(b"{\"messages\":[")?;
                }
                print_json_records(&page.messages, listed)?;
            } else if !page.messages.is_empty() {
                print_table(&page.messages, is_across)?;
            }
            listed += page.messages.len() as u64;
            cursor = page.cursor;
            if cursor.is_none() || listed >= wanted {
                break;
            }
        }

        if remote.json {
            return match cursor {
                Some(cursor) => {
                    output::say(format!("],\"cursor\":{}}}", serde_json::Value::from(cursor)))
                }
                None => output::bytes(b"]}\n"),
            };
        }
        if cursor.is_some() {
            output::say(format!("these are the first {listed}; --all lists the rest"))?;
        } else if listed == 0 {
            output::say(no_match(&selection, search.any_state))?;
        }
        Ok(())
    }
}

/// Adds records to a JSON list that has `printed` of them already.
fn print_json_records(records: &[Record], printed: u64) -> Result<()> {
    let mut text = Vec::new();
    for record in records {
        if printed > 0 || !text.is_empty() {
            text.push(b',');
        }
        serde_json::to_writer(&mut text, record)?;
    }
    output::bytes(&text)
}

fn no_match(selection: &Selection, any_state: bool) -> &'static str {
    match selection.state {
        None if any_state => {
            "no messages match; done ones are kept only as keep_done and keep_done_count say"
        }
        None => "no messages match; done and cancelled ones are listed only with --state",
        Some(State::Done | State::Cancelled) => {
            "no messages match; the queue keeps those only as its keep_done and keep_done_count say"
        }
        Some(_) => "no messages match",
    }
}

fn print_table(records: &[Record], with_queues: bool) -> Result<()> {
    const HEADINGS: &str = "ID STATE AGE DELIVERIES LANE BODY LAST_ERROR";
    if !with_queues {
        return output::headed(HEADINGS, records.iter().map(list_row));
    }
    let row = |record: &Record| [Vec::from_iter(record.queue.clone()), list_row(record)].concat();
    output::headed(&format!("QUEUE {HEADINGS}"), records.iter().map(row))
}

fn list_row(record: &Record) -> Vec<String> {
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
    fields(record).print()?;
    if !record.history.is_empty() {
        output::say("")?;
        output::headed(
            "DELIVERY AT TOOK WORKER OUTCOME ERROR",
            record.history.iter().map(history_row),
        )?;
    }
    let posts: Vec<_> = record.history.iter().filter(|attempt| attempt.url.is_some()).collect();
    if !posts.is_empty() {
        output::say("")?;
        output::headed("DELIVERY URL STATUS REPLY", posts.into_iter().map(reply_row))?;
    }
    if let Some(omitted) = record.history_omitted {
        output::say(format!("and {omitted} more, which are no longer kept"))?;
    }
    let body = match str::from_utf8(record.bytes()) {
        Ok(text) => text.to_string(),
        Err(_) => record.bytes().escape_ascii().to_string(),
    };
    output::say(format!("\n{body}"))
}

fn fields(record: &Record) -> Fields {
    let mut fields = Fields::default();
    fields.add("id", &record.id);
    match record.dead_reason {
        Some(reason) => fields.add("state", format!("{} ({reason})", record.state)),
        None => fields.add("state", record.state),
    }
    fields.add_if_some("waits for", record.waiting.as_ref().map(why::awaited));
    let source = record.source.as_ref().map(|source| format!("{} of {}", source.id, source.queue));
    fields.add_if_some("comes from", source);
    fields.add_if_some("worker", record.worker.as_ref());
    fields.add_if_some("type", record.r#type.as_ref());
    fields.add_if_some("priority", record.priority);
    fields.add_if_some("lane", record.lane.as_ref());
    fields.add_if_some("order key", record.order_key.as_ref());
    fields.add_if_some("dedup key", record.dedup_key.as_ref());
    fields.add_if_some("tag", record.tag.as_ref());
    fields.add("created", time(record.created_at));
    if record.state.is_live() {
        fields.add("due", time(record.due_at));
    }
    fields.add_if_some("accepted", record.accepted_at.map(time));
    fields.add_if_some("lease ends", record.lease_expires_at.map(time));
    fields.add_if_some("expires", record.expires_at.map(time));
    fields.add_if_some("ended", record.ended_at.map(time));
    fields.add(
        "deliveries",
        format!("{}, of which {} counted as failures", record.deliveries, record.failures),
    );
    fields.add_if_some("max failures", record.max_failures);
    fields.add_if_some("last error", record.last_error.as_ref());
    fields.add_if_some("progress", record.progress.as_ref().map(RawJson::as_str));
    fields.add_if_some("result", record.result.as_ref().map(RawJson::as_str));
    if let Some(headers) = &record.headers {
        for (name, value) in headers {
            fields.add("header", format!("{name}: {value}"));
        }
    }
    fields
}

fn history_row(attempt: &Attempt) -> Vec<String> {
    vec![
        attempt.delivery.to_string(),
        format!("{:.3}", attempt.at),
        output::duration(attempt.ended_at.duration_since(attempt.at).as_secs_f64()),
        attempt.worker.as_deref().unwrap_or("-").into(),
        attempt.outcome.to_string(),
        excerpt(attempt.error.as_deref().unwrap_or("-"), 80),
    ]
}

fn reply_row(attempt: &Attempt) -> Vec<String> {
    vec![
        attempt.delivery.to_string(),
        attempt.url.clone().unwrap_or_default(),
        attempt.status.map_or("-".into(), |status| status.to_string()),
        excerpt(attempt.reply.as_deref().filter(|reply| !reply.is_empty()).unwrap_or("-"), 200),
    ]
}
