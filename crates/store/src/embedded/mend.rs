//! Makes sense of a salvaged log, in which any record may be missing.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use doggedly_core::{End, Ending, Metadata, Progress, Seq, Time};
use doggedly_log::{Batch, Doubt, Log, Survey, WriteKind};
use doggedly_wire::{DeadReason, Timestamp};

use super::catalog::{CatalogChange, Entry, scan_entries};
use super::layout::{ALL, Part, QueueId, history_ids, seq_of_history};
use super::records::scan;
use crate::encoding::Encoded;
use crate::{Error, QueueRecord, Settings};

/// A file that a salvage keeps in its copy until that is whole and mended. Before then, ended messages may look ready.
pub const UNFINISHED_SALVAGE: &str = "unfinished-salvage";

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
    let mut queues: BTreeMap<QueueId, Option<Entry>> =
        log.spaces().into_iter().filter_map(QueueId::of_space).map(|id| (id, None)).collect();
    scan_entries(log, |id, entry| {
        queues.insert(id, entry.ok());
    })?;

    let mut batch = Batch::new(WriteKind::Update);
    let mut names = BTreeSet::new();
    let mut summaries = Vec::new();
    // A queue that was deleted and made again comes back twice if its tombstone is lost. The newer one
    // keeps the name, so this goes from the newest queue to the oldest.
    for (queue, entry) in queues.into_iter().rev() {
        let own_name = entry.map(|entry| entry.name).filter(|name| !names.contains(name));
        let renamed = own_name.is_none();
        let name = own_name.unwrap_or_else(|| rename(queue, &mut batch));
        names.insert(name.clone());
        let messages = log.ids(queue.space(Part::Messages), ALL);
        drop_orphans(log, queue, &messages, &mut batch);
        let in_doubt = end_those_in_doubt(log, survey, queue, &mut batch)?;
        summaries.push(QueueSummary { name, renamed, messages: messages.len() as u64, in_doubt });
    }
    summaries.reverse();
    log.commit([&batch])?;
    Ok(summaries)
}

/// Gives a queue a new entry, and returns the name in it.
fn rename(queue: QueueId, batch: &mut Batch) -> String {
    let name = format!("salvaged-{}", queue.0);
    let settings = Settings { paused: true, ..Settings::default() };
    let entry = Entry::new(&name, QueueRecord { settings, ..QueueRecord::default() });
    CatalogChange::put(queue, &entry).add_to(batch);
    name
}

/// Deletes each progress and history that belongs to none of `messages`.
fn drop_orphans(log: &Log, queue: QueueId, messages: &[Seq], batch: &mut Batch) {
    let with_progress = log.ids(queue.space(Part::Progress), ALL).into_iter();
    let with_history = log.ids(queue.space(Part::History), ALL).into_iter().map(seq_of_history);
    for seq in with_progress.chain(with_history) {
        if messages.binary_search(&seq).is_err() {
            queue.delete_messages(seq..seq + 1, batch);
        }
    }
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
    let mut progresses: HashMap<Seq, Result<Progress, String>> = HashMap::new();
    scan(log, queue.space(Part::Progress), ALL, |seq, progress| {
        progresses.insert(seq, progress);
    })?;
    let now = Time::floor(Timestamp::now());
    let mut count = 0;
    scan(log, queue.space(Part::Messages), ALL, |seq, metadata: Result<Metadata, String>| {
        // A message with a record that is marked as damaged is dead anyway, once it is loaded.
        let Ok(metadata) = metadata else { return };
        let Ok(progress) = progresses.remove(&seq).transpose() else { return };
        // A transfer has no state. If it had arrived, its destination passes it over.
        let is_transfer = metadata.destinations.is_some();
        if !is_transfer && may_have_ended(log, survey, queue, seq, progress.as_ref()) {
            let due = metadata.first_due();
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

/// Whether a message that looks alive may have ended in what was lost.
fn may_have_ended(
    log: &Log,
    survey: &Survey,
    queue: QueueId,
    seq: Seq,
    progress: Option<&Progress>,
) -> bool {
    let Some(progress) = progress else {
        // A message with a history has had a progress, which is lost.
        let has_history = !log.ids(queue.space(Part::History), history_ids(seq)).is_empty();
        return has_history || survey.doubt(queue.key(Part::Messages, seq)) == Doubt::MayBeDeleted;
    };
    if progress.ending.is_some() {
        return false;
    }
    match survey.doubt(queue.key(Part::Progress, seq)) {
        // The progress was written after every loss, so the message was alive then.
        Doubt::None => false,
        Doubt::MayBeReplaced => progress.lease.is_some(),
        Doubt::MayBeDeleted => true,
    }
}
