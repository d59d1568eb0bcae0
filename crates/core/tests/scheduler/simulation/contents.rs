//! Checks that no id is delivered with two bodies, and that the last content sent under a key is delivered.

use std::collections::BTreeMap;

use super::ledger::{Ledger, Life};

#[derive(Default)]
pub(super) struct Contents {
    last_content: u64,
    /// The body with which each id was delivered.
    delivered: BTreeMap<String, Vec<u8>>,
    /// For each dedup key, the content of its last replacing send, until that is delivered.
    owed: BTreeMap<String, u64>,
}

pub(super) fn body_of(content: u64) -> Vec<u8> {
    content.to_string().into_bytes()
}

impl Contents {
    pub(super) fn new_content(&mut self) -> u64 {
        self.last_content += 1;
        self.last_content
    }

    pub(super) fn owe(&mut self, key: &str, content: u64) {
        self.owed.insert(key.into(), content);
    }

    /// `body` is what the store has for the message, and `content` what was last sent for it.
    pub(super) fn check_delivery(&mut self, id: &str, body: &[u8], content: u64) {
        let first = self.delivered.entry(id.into()).or_insert_with(|| body.into());
        assert_eq!(first, body, "{id} was delivered with two bodies");
        assert_eq!(body, body_of(content), "{id} was delivered with outdated content");
        self.owed.retain(|_, owed| body_of(*owed) != body);
    }

    /// Nothing is owed for a message that has expired, or was ended from outside.
    pub(super) fn forgive_those_ended(&mut self, ledger: &Ledger) {
        for entry in ledger.entries.iter().filter(|entry| entry.life != Life::Live) {
            self.owed.retain(|_, owed| *owed != entry.content);
        }
    }

    pub(super) fn check_all_are_delivered(&self) {
        assert!(
            self.owed.is_empty(),
            "the last content of these keys was dropped: {:?}",
            self.owed
        );
    }
}
