//! Turns a queue's commit into a write to the log.

use doggedly_core::Change;
use doggedly_log::{Batch, WriteKind};

use super::catalog::{CatalogChange, Entry};
use super::layout::{Part, QueueId};
use super::writer::Write;
use crate::Commit;
use crate::encoding::Encoded;

/// About what a change takes, leaving out a message's body.
const CHANGE_BYTES: usize = 64;

/// This consumes the commit, so that the write is the only copy of its bodies while it waits for the disk.
pub(super) fn to_write(queue: QueueId, name: &str, commit: Commit) -> Write {
    let mut write = Write::new(empty_batch_for(&commit.changes));
    let batch = &mut write.batch;
    let mut changes = commit.changes.into_iter().peekable();
    while let Some(change) = changes.next() {
        match change {
            Change::Insert(seq, message) => {
                batch.put(queue.key(Part::Messages, seq), |out| message.put(out));
            }
            Change::Progress(seq, progress) => {
                batch.put(queue.key(Part::Progress, seq), |out| progress.put(out));
            }
            Change::Attempt(seq, attempt) => {
                batch.put(queue.attempt_key(seq, attempt.delivery), |out| attempt.put(out));
            }
            Change::Error(seq, error) => batch.put(queue.error_key(seq), |out| error.put(out)),
            Change::Attach(seq, attachment) => {
                batch.put(queue.attachment_key(seq, &attachment), |out| attachment.put(out));
            }
            Change::Damaged(seq, metadata) => {
                write.damaged.push((queue.key(Part::Messages, seq), *metadata));
            }
            Change::Delete(first) => {
                // Messages mostly end in order, and a run of them is deleted as one range.
                let mut end = first + 1;
                while changes.next_if_eq(&Change::Delete(end)).is_some() {
                    end += 1;
                }
                queue.delete_messages(first..end, batch);
            }
            Change::Note(number, note) => {
                batch.put(queue.key(Part::Notes, number), |out| note.put(out));
            }
            Change::DropNote(number) => batch.delete(queue.space(Part::Notes), number..number + 1),
        }
    }
    if let Some(record) = commit.record {
        write.change_catalog(CatalogChange::put(queue, &Entry::new(name, record)));
    }
    write.batch.shrink_to_fit();
    write
}

fn empty_batch_for(changes: &[Change]) -> Batch {
    let mut kind = WriteKind::Release;
    let mut bytes = changes.len() * CHANGE_BYTES;
    for change in changes {
        if let Change::Insert(_, message) = change {
            bytes += message.content.body.len();
            // A shell replaces a message that is being erased, which a full disk must not prevent.
            if !message.metadata.is_shell() && !message.metadata.is_own_notice() {
                kind = WriteKind::Growth;
            }
        }
    }
    let mut batch = Batch::new(kind);
    batch.reserve(changes.len(), bytes);
    batch
}

#[cfg(test)]
mod tests {
    use doggedly_core::Message;

    use super::*;

    /// A buffer that is a few bytes too small doubles.
    #[test]
    fn a_waiting_write_takes_no_more_memory_than_its_values() {
        let mut message = Message::default();
        message.content.body = vec![7; 1 << 20];
        message.content.headers = vec![("x-long".into(), "x".repeat(1000))];
        let changes = (0..4).map(|seq| Change::Insert(seq, Box::new(message.clone()))).collect();
        let batch = to_write(QueueId(1), "q", Commit { record: None, changes }).batch;
        assert!(batch.bytes() > 4 << 20);
        assert!(batch.capacity() < 5 << 20, "{} bytes", batch.capacity());
    }
}
