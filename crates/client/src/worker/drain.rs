//! Whether a worker that drains has anything left to wait for.

use doggedly_wire::{Code, Counts, Page, limits};
use wildmatch::WildMatch;

use super::calls::Source;
use crate::error::Error;

/// `passed_over` messages have types that the worker doesn't handle. They would go on retrying for ever.
pub(super) async fn is_drained(source: &Source, passed_over: usize) -> Result<bool, Error> {
    let counts = match counts_of(source).await {
        Err(error) if error.is(Code::NotFound) => return Ok(true),
        counts => counts?,
    };
    let is_busy = counts.iter().any(|counts| counts.ready + counts.leased > 0);
    let retrying: u64 = counts.iter().map(|counts| counts.retrying).sum();
    Ok(!is_busy && retrying <= passed_over as u64)
}

/// The counts of each queue or lane that the worker serves.
async fn counts_of(source: &Source) -> Result<Vec<Counts>, Error> {
    let mut counts = Vec::new();
    let mut page = Page::default();
    page.limit = Some(limits::ENTRIES as u32);
    if let (Some(name), Some(lanes)) = (source.only_queue(), &source.lanes) {
        loop {
            let found = source.client.queue(name).lanes(&page).await?;
            let served = found.lanes.iter().filter(|lane| lanes.contains(&lane.lane));
            counts.extend(served.map(|lane| lane.counts));
            page.cursor = found.cursor;
            if page.cursor.is_none() {
                return Ok(counts);
            }
        }
    }

    let mut names: Vec<String> =
        source.queues.iter().filter(|text| !text.contains('*')).cloned().collect();
    if names.len() < source.queues.len() {
        let patterns: Vec<WildMatch> =
            source.queues.iter().map(|text| WildMatch::new(text)).collect();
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
    // A list has no figures for a queue that is loading, so each is asked by itself.
    for name in names {
        match source.client.queue(&name).info().await {
            Ok(info) => counts.push(info.counts),
            Err(error) if error.is(Code::NotFound) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(counts)
}
