//! Chooses the messages to explain, and prints what is found.

use anyhow::Result;
use clap::Args;
use doggedly_client::{Link, Page, Queue, QueueInfo, Selection, State};

use super::finding::Finding;
use crate::options::Remote;
use crate::output::{self, duration, plural};

/// How many of the largest lanes are looked into, since each may wait for something else.
const LANES: u32 = 5;

#[derive(Args)]
pub(crate) struct Why {
    /// The queue
    queue: String,
    /// One message's id [default: the whole backlog]
    id: Option<String>,
}

/// Messages of the backlog that probably wait for the same thing.
struct Group {
    state: State,
    /// `None` stands for all lanes.
    lane: Option<String>,
    count: u64,
}

impl Why {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let queue = remote.queue(&self.queue)?;
        let info = queue.info().await?;
        if let Some(id) = self.id {
            let record = queue.message(&id).await?;
            let finding = Finding::new(&queue, &info, record, &id).await;
            return output::either(remote.json, &finding, |finding| {
                output::say(format!("{id} is {}.{}", finding.state, finding.details()))
            });
        }

        let findings = explain_backlog(&queue, &info).await?;
        let transfers = queue.transfers().await?;
        let mut links = transfers.outgoing;
        links.extend(transfers.incoming.into_iter().filter(|link| link.from != link.to));
        if remote.json {
            let all =
                serde_json::json!({ "queue": info.name, "findings": findings, "transfers": links });
            return output::json(&all);
        }
        output::say(headline(&info))?;
        for link in &links {
            output::say(explain_link(link))?;
        }
        for finding in &findings {
            let Finding { count, state, id, .. } = finding;
            let lane = match &finding.lane {
                Some(lane) => format!(" in lane {lane:?}"),
                None => String::new(),
            };
            output::say(format!(
                "\n{count} {state}{lane}; the first is {id}.{}",
                finding.details()
            ))?;
        }
        Ok(())
    }
}

fn headline(queue: &QueueInfo) -> String {
    let mut text = match queue.counts.live() {
        0 if queue.transfers_waiting.is_some() => {
            format!("{} has no backlog of its own.", queue.name)
        }
        0 => format!("Nothing waits in {}.", queue.name),
        live => format!("{} has a backlog of {}.", queue.name, plural(live, "message")),
    };
    if queue.oldest_age_seconds > 0.0 {
        text += &format!(" The oldest has been due for {}.", duration(queue.oldest_age_seconds));
    }
    if queue.resend_lag_seconds >= 1.0 {
        text += &format!(" Re-sends are {} behind.", duration(queue.resend_lag_seconds));
    }
    if let Some(reason) = &queue.paused_reason {
        text += &format!(" The queue is paused: {reason}.");
    } else if queue.paused {
        text += " The queue is paused.";
    }
    text
}

fn explain_link(link: &Link) -> String {
    let Link { from, to, waiting, oldest_age_seconds, cause } = link;
    let age = duration(*oldest_age_seconds);
    let explanation = match cause {
        Some(cause) => format!(
            "They can't go on: {}. They are kept, and move in order once they can.",
            output::line(cause)
        ),
        None => "They are on their way.".into(),
    };
    format!(
        "\n{} to move from {from} to {to}; the first has waited for {age}.\n  {explanation}",
        plural(*waiting, "message")
    )
}

/// Explains each group of the backlog by its first message.
async fn explain_backlog(queue: &Queue, info: &QueueInfo) -> Result<Vec<Finding>> {
    let first_only = Page { cursor: None, limit: Some(1) };
    let mut findings = Vec::new();
    for Group { state, lane, count } in groups(queue, info).await? {
        let selection =
            Selection { state: Some(state), lane: lane.clone(), ..Selection::default() };
        let Some(record) = queue.list(&selection, &first_only).await?.messages.pop() else {
            continue;
        };
        let mut finding = Finding::new(queue, info, record, &format!("--state {state}")).await;
        finding.count = count;
        finding.lane = lane.filter(|lane| !lane.is_empty());
        findings.push(finding);
    }
    Ok(findings)
}

/// The ready messages of each of the largest lanes, and the messages of each other state.
async fn groups(queue: &Queue, info: &QueueInfo) -> Result<Vec<Group>> {
    let largest = queue.lanes(&Page { cursor: None, limit: Some(LANES) }).await?.lanes;
    let ready_in_largest: u64 = largest.iter().map(|lane| lane.counts.ready).sum();

    let mut groups = Vec::new();
    if ready_in_largest < info.counts.ready {
        groups.push(Group { state: State::Ready, lane: None, count: info.counts.ready });
    }
    for lane in largest {
        groups.push(Group { state: State::Ready, lane: Some(lane.lane), count: lane.counts.ready });
    }
    for (state, count) in info.counts.iter() {
        if !matches!(state, State::Ready | State::Done | State::Cancelled) {
            groups.push(Group { state, lane: None, count });
        }
    }
    groups.retain(|group| group.count > 0);
    Ok(groups)
}
