//! The messages that were folded last and not read since. Most are claimed soon, and then need no query.
//!
//! This is no ordinary cache: each message is read once. One that resists scans would go on keeping a backlog that
//! nobody claims, in place of the newest messages.

use std::collections::HashMap;

use doggedly_core::{Message, Seq};

/// Counted as in a reply, which is more than a message takes here.
const BYTES: usize = 64 << 20;

/// A queue's term, which no other queue or load has, and a message in it.
type Key = (i64, Seq);

/// When the newer half is full, the older one is forgotten.
#[derive(Debug, Default)]
pub(super) struct Recent {
    newer: HashMap<Key, Message>,
    newer_bytes: usize,
    older: HashMap<Key, Message>,
}

impl Recent {
    pub(super) fn keep(&mut self, key: Key, message: Message) {
        if self.newer_bytes > BYTES / 2 {
            (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
        }
        self.newer_bytes += message.metadata.reply_bytes as usize;
        self.newer.insert(key, message);
    }

    /// A transfer for several queues is read for each, so it stays until it is deleted.
    pub(super) fn read(&mut self, key: Key) -> Option<Message> {
        let message = self.newer.get(&key).or_else(|| self.older.get(&key))?;
        if message.metadata.destinations.as_ref().is_some_and(|names| names.len() > 1) {
            return Some(message.clone());
        }
        self.take(key)
    }

    pub(super) fn take(&mut self, key: Key) -> Option<Message> {
        let newer = self
            .newer
            .remove(&key)
            .inspect(|message| self.newer_bytes -= message.metadata.reply_bytes as usize);
        newer.or_else(|| self.older.remove(&key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_are_forgotten_and_each_is_given_once() {
        let (mut recent, mut message) = (Recent::default(), Message::default());
        message.metadata.reply_bytes = (BYTES / 10) as u32;
        (0..100).for_each(|seq| recent.keep((1, seq), message.clone()));
        let kept: Vec<Seq> = (0..100).filter(|&seq| recent.take((1, seq)).is_some()).collect();
        assert_eq!(kept, Vec::from_iter(90..100));
        assert_eq!((recent.take((1, 99)), recent.newer_bytes), (None, 0));
    }
}
