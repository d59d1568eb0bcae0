//! Reads a queue's messages into its scheduler.
//!
//! Reading and decoding take about as long as indexing does. So a long queue gets a second thread, which indexes one chunk
//! while the next is read.

use std::ops::Range;
use std::sync::mpsc;
use std::thread;

use doggedly_core::{Loader, Metadata, Progress, Seq, Stored};
use doggedly_log::Log;

use super::layout::{Part, QueueId};
use super::records::scan;
use crate::Error;

/// How many messages are handed over at a time.
const CHUNK_MESSAGES: usize = 1024;
/// How many such chunks may wait to be indexed.
const CHUNKS_AHEAD: usize = 8;

/// Gives `loader` the messages below `end`, each with its progress.
pub(super) fn load_messages(
    log: &Log,
    queue: QueueId,
    end: Seq,
    loader: &mut Loader,
) -> Result<(), Error> {
    let mut reader = ChunkReader { log, queue, unread: 0..end };
    let mut chunk = Vec::new();
    reader.read_into(&mut chunk)?;
    if reader.unread.is_empty() {
        for stored in &chunk {
            loader.add(stored);
        }
        return Ok(());
    }

    let (to_index, read_chunks) = mpsc::sync_channel::<Vec<Stored>>(CHUNKS_AHEAD);
    // A chunk goes back to be used again. Its memory is then freed by the thread that took it, which is much quicker.
    let (give_back, indexed_chunks) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || {
            for chunk in read_chunks {
                for stored in &chunk {
                    loader.add(stored);
                }
                drop(give_back.send(chunk));
            }
        });
        let to_index = to_index; // It is dropped here, which ends the other thread.
        while to_index.send(chunk).is_ok() && !reader.unread.is_empty() {
            chunk = indexed_chunks.try_recv().unwrap_or_default();
            reader.read_into(&mut chunk)?;
        }
        Ok(())
    })
}

struct ChunkReader<'a> {
    log: &'a Log,
    queue: QueueId,
    unread: Range<Seq>,
}

impl ChunkReader<'_> {
    /// Replaces what `chunk` has by the next messages.
    fn read_into(&mut self, chunk: &mut Vec<Stored>) -> Result<(), Error> {
        let messages = self.queue.space(Part::Messages);
        let end = self.log.nth_id(messages, self.unread.clone(), CHUNK_MESSAGES);
        let seqs = self.unread.start..end.unwrap_or(self.unread.end);
        self.unread.start = seqs.end;

        let mut progresses: Vec<(Seq, Result<Progress, String>)> = Vec::new();
        scan(self.log, self.queue.space(Part::Progress), seqs.clone(), |seq, progress| {
            progresses.push((seq, progress));
        })?;
        // Both spaces are read in the order sent, so one pass over each pairs them up.
        let mut progresses = progresses.into_iter().peekable();
        chunk.clear();
        scan(self.log, messages, seqs, |seq, metadata: Result<Metadata, String>| {
            while progresses.peek().is_some_and(|(other, _)| *other < seq) {
                progresses.next();
            }
            let progress = match progresses.peek() {
                Some((other, _)) if *other == seq => {
                    progresses.next().map(|(_, progress)| progress)
                }
                _ => None,
            };
            match (metadata, progress) {
                (Ok(metadata), None) => chunk.push(Stored::Message(seq, metadata, None)),
                (Ok(metadata), Some(Ok(progress))) => {
                    chunk.push(Stored::Message(seq, metadata, Some(progress)));
                }
                (Ok(metadata), Some(Err(cause))) => {
                    chunk.push(Stored::Damaged { seq, metadata: Some(metadata), cause });
                }
                (Err(cause), _) => chunk.push(Stored::Damaged { seq, metadata: None, cause }),
            }
        })
    }
}
