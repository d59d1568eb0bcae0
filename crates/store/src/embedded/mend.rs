//! Makes sense of a salvaged log, in which any record may be missing.

use std::collections::BTreeSet;

use doggedly_log::{Batch, Log, Need};

use super::layout::{ALL, Entry, Part, QueueId, read_catalog, seq_of_history};
use crate::{Error, Settings};

/// What was kept of one queue.
#[derive(Clone, Debug, serde::Serialize)]
pub struct QueueSummary {
    /// Its name.
    pub name: String,
    /// Whether its name and policy were lost, so that it has a new name.
    pub renamed: bool,
    /// How many messages it has, in any state.
    pub messages: u64,
}

/// Gives each queue that lost its name a new one, paused since its policy is lost too, and drops what
/// belonged to lost messages, which a later message would otherwise inherit.
pub fn mend_salvaged(log: &Log) -> Result<Vec<QueueSummary>, Error> {
    let mut catalog = read_catalog(log)?;
    let queues: BTreeSet<QueueId> = log
        .spaces()
        .into_iter()
        .filter_map(QueueId::of_space)
        .chain(catalog.keys().copied())
        .collect();
    // A queue that was deleted and made again comes back twice if its tombstone is lost.
    let mut names = BTreeSet::new();
    let mut batch = Batch::new(Need::Update);
    let summaries = queues.into_iter().rev().map(|queue| {
        let known = catalog
            .remove(&queue)
            .map(|entry| entry.name)
            .filter(|name| names.insert(name.clone()));
        let renamed = known.is_none();
        let name = known.unwrap_or_else(|| format!("salvaged-{}", queue.0));
        if renamed {
            Entry {
                name: name.clone(),
                settings: Settings { paused: true, ..Settings::default() },
            }
            .put(queue, &mut batch);
        }
        let messages = log.ids(queue.space(Part::Messages), ALL);
        let histories = log.ids(queue.space(Part::History), ALL).into_iter().map(seq_of_history);
        for seq in log.ids(queue.space(Part::Progress), ALL).into_iter().chain(histories) {
            if messages.binary_search(&seq).is_err() {
                queue.delete_messages(seq..seq + 1, &mut batch);
            }
        }
        QueueSummary { name, renamed, messages: messages.len() as u64 }
    });
    let mut summaries: Vec<_> = summaries.collect();
    summaries.reverse();
    log.commit([&batch])?;
    Ok(summaries)
}
