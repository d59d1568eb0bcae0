//! Whether a worker that drains has anything left to wait for.

use std::collections::HashSet;

use doggedly_wire::{Code, Counts, Page, Selection, State};
use wildmatch::WildMatch;

use super::calls::Source;
use crate::error::Error;
use crate::queue::Queue;

/// The queues and ids of messages whose types the worker doesn't handle. They would go on retrying for ever.
pub(super) type PassedOver = HashSet<(String, String)>;

pub(super) async fn is_drained(source: &Source, passed_over: &PassedOver) -> Result<bool, Error> {
    // A follow-up may move from a queue that has yet to be looked at to one that has been. The second look finds it there.
    for _ in 0..2 {
        let queues = queues_of(source).await?;
        for queue in &queues {
            let is_busy = match has_work(source, queue, passed_over).await {
                Ok(false) => sends_follow_ups(queue, &queues).await,
                answer => answer,
            };
            match is_busy {
                Ok(true) => return Ok(false),
                Err(error) if !error.is(Code::NotFound) => return Err(error),
                _ => {}
            }
        }
    }
    Ok(true)
}

/// Whether anything is on its way from this queue, unless it is held up in front of a queue that is not `served`.
async fn sends_follow_ups(queue: &Queue, served: &[Queue]) -> Result<bool, Error> {
    if queue.info().await?.transfers_waiting.is_none() {
        return Ok(false);
    }
    let is_served = |name: &str| served.iter().any(|queue| queue.name() == name);
    let links = queue.transfers().await?.outgoing;
    Ok(links.iter().any(|link| link.cause.is_none() || is_served(&link.to)))
}

async fn has_work(source: &Source, queue: &Queue, passed_over: &PassedOver) -> Result<bool, Error> {
    let counts = counts_of(source, queue).await?;
    if counts.iter().any(|counts| counts.ready + counts.leased > 0) {
        return Ok(true);
    }
    let retrying: u64 = counts.iter().map(|counts| counts.retrying).sum();
    if retrying == 0 || retrying > passed_over.len() as u64 {
        return Ok(retrying > 0);
    }
    // Other workers may have ended those that this one passed over, so their number proves nothing.
    let mut selection = Selection::default();
    selection.state = Some(State::Retrying);
    let mut page = Page::largest();
    let mut passed_over_here = 0;
    loop {
        let found = queue.list(&selection, &page).await?;
        let is_passed_over = |id: &String| passed_over.contains(&(queue.name().into(), id.clone()));
        passed_over_here +=
            found.messages.iter().filter(|record| is_passed_over(&record.id)).count();
        page.cursor = found.cursor;
        if page.cursor.is_none() {
            return Ok(retrying > passed_over_here as u64);
        }
    }
}

/// The counts of the queue, or of each of its lanes that the worker serves.
async fn counts_of(source: &Source, queue: &Queue) -> Result<Vec<Counts>, Error> {
    let Some(lanes) = &source.lanes else { return Ok(vec![queue.info().await?.counts]) };
    let mut counts = Vec::new();
    let mut page = Page::largest();
    loop {
        let found = queue.lanes(&page).await?;
        let served = found.lanes.iter().filter(|lane| lanes.contains(&lane.lane));
        counts.extend(served.map(|lane| lane.counts));
        page.cursor = found.cursor;
        if page.cursor.is_none() {
            return Ok(counts);
        }
    }
}

/// The queues that the worker serves. Their list has no figures for one that is loading, so each must be asked by itself.
async fn queues_of(source: &Source) -> Result<Vec<Queue>, Error> {
    let mut names: Vec<String> =
        source.queues.iter().filter(|text| !text.contains('*')).cloned().collect();
    if names.len() < source.queues.len() {
        let patterns: Vec<WildMatch> =
            source.queues.iter().map(|text| WildMatch::new(text)).collect();
        let mut page = Page::largest();
        loop {
            let found = source.client.queues(&page).await?;
            for queue in found.queues.into_iter().filter(|queue| queue.sink.is_none()) {
                if patterns.iter().any(|pattern| pattern.matches(&queue.name)) {
                    names.push(queue.name);
                }
            }
            page.cursor = found.cursor;
            if page.cursor.is_none() {
                break;
            }
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names.iter().map(|name| source.client.queue(name)).collect())
}
