//! Makes sense of a salvaged log, in which any record may be missing.

use std::collections::{BTreeSet, HashMap};

use doggedly_core::{End, Ending, Progress, Terms, Time};
use doggedly_log::{Batch, Doubt, Log, Need, Survey};
use doggedly_wire::{DeadReason, Timestamp};

use super::layout::{ALL, Entry, Part, QueueId, history_ids, read_catalog, seq_of_history};
use super::queue::scan;
use crate::encoding::Encoded;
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
    /// How many of them were made dead, since they may have ended in what was lost.
    pub in_doubt: u64,
}

/// Gives each queue that lost its name a new one, paused since its policy is lost too, and drops what
/// belonged to lost messages, which a later message would otherwise inherit. `log` is the copy of
/// what `survey` found.
pub fn mend_salvaged(log: &Log, survey: &Survey) -> Result<Vec<QueueSummary>, Error> {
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
        let in_doubt = end_those_in_doubt(log, survey, queue, &mut batch)?;
        Ok(QueueSummary { name, renamed, messages: messages.len() as u64, in_doubt })
    });
    let mut summaries = summaries.collect::<Result<Vec<_>, Error>>()?;
    summaries.reverse();
    log.commit([&batch])?;
    Ok(summaries)
}

/// Makes dead each live message that may have ended, so that only an operator brings it back. Returns how many.
fn end_those_in_doubt(
    log: &Log,
    survey: &Survey,
    queue: QueueId,
    batch: &mut Batch,
) -> Result<u64, Error> {
    if survey.losses.is_empty() {
        return Ok(0);
    }
    let mut progresses = HashMap::new();
    scan(log, queue.space(Part::Progress), ALL, |seq, progress: Progress| {
        progresses.insert(seq, progress);
    })?;
    let (now, mut count) = (Time::floor(Timestamp::now()), 0);
    scan(log, queue.space(Part::Messages), ALL, |seq, terms: Terms| {
        let progress = progresses.remove(&seq);
        let doubt = |part| survey.doubt(queue.key(part, seq));
        let may_have_ended = match &progress {
            Some(progress) if progress.ending.is_some() => false,
            // A progress that was written after the loss shows that it was alive then.
            Some(progress) => match doubt(Part::Progress) {
                Doubt::None => false,
                Doubt::MayBeReplaced => progress.lease.is_some(),
                Doubt::MayBeDeleted => true,
            },
            // With a history, it has had a progress, which is lost.
            None => {
                doubt(Part::Messages) == Doubt::MayBeDeleted
                    || !log.ids(queue.space(Part::History), history_ids(seq)).is_empty()
            }
        };
        if may_have_ended {
            let due = Time::floor(terms.created_at).max(terms.run_at.unwrap_or_default());
            let ended = Progress {
                lease: None,
                started_at: None,
                ending: Some(Ending { end: End::Dead(DeadReason::Salvaged), at: now }),
                ..progress.unwrap_or(Progress { due, first_due: due, ..Progress::default() })
            };
            batch.put(queue.key(Part::Progress, seq), |out| ended.put(out));
            count += 1;
        }
    })?;
    Ok(count)
}
