//! Checks that a send is a duplicate if its key is taken, and only then.

use std::collections::BTreeMap;

use doggedly_core::{Admitted, Refused};

use super::ledger::{Entry, Ledger, Life};
use super::rules::DEDUP_WINDOW;

/// The keys that are taken by messages that are done or dead.
#[derive(Default)]
pub(super) struct DedupKeys {
    pub(super) ended: BTreeMap<String, EndedKey>,
}

pub(super) struct EndedKey {
    pub(super) at: u64,
    /// The message that ended with the key. After a replay two messages can have one key, and if both end
    /// in the same step, either may be the one that is remembered.
    ids: Vec<String>,
    /// Whether one of two such messages was cancelled, which may or may not have freed the key.
    may_be_free: bool,
}

impl DedupKeys {
    /// Enters the ends since the last step, and forgets the keys whose window has passed.
    pub(super) fn catch_up(&mut self, entries: &mut [Entry], now: u64) {
        let mut just_taken = Vec::new();
        for position in 0..entries.len() {
            let (until_this, later) = entries.split_at_mut(position + 1);
            let entry = &mut until_this[position];
            for life in std::mem::take(&mut entry.new_ends) {
                let Some(key) = &entry.dedup_key else { continue };
                let later_holders =
                    || later.iter().filter(|other| other.dedup_key.as_ref() == Some(key));
                // A message whose key a later one has taken over leaves no key behind.
                if life == Life::Cancelled || later_holders().any(|other| other.life == Life::Live)
                {
                    self.free(key, &entry.id);
                } else if just_taken.contains(key) {
                    self.ended.get_mut(key).unwrap().ids.push(entry.id.clone());
                } else {
                    let ids = vec![entry.id.clone()];
                    self.ended.insert(key.clone(), EndedKey { at: now, ids, may_be_free: false });
                    just_taken.push(key.clone());
                }
            }
        }
        self.ended.retain(|_, ended| ended.at + DEDUP_WINDOW > now);
    }

    /// A replacing send has taken the key.
    pub(super) fn forget(&mut self, key: &str) {
        self.ended.remove(key);
    }

    fn free(&mut self, key: &str, id: &str) {
        let Some(ended) = self.ended.get_mut(key) else { return };
        if ended.ids.iter().any(|other| other == id) {
            ended.ids.retain(|other| other != id);
            ended.may_be_free = true;
        }
        if ended.ids.is_empty() {
            self.ended.remove(key);
        }
    }
}

/// Checks the result of a send with this key, and names the case.
pub(super) fn check_send(
    ledger: &Ledger,
    key: Option<&String>,
    result: &Result<Admitted, Refused>,
) -> &'static str {
    let Some(key) = key else {
        assert!(!result.as_ref().unwrap().duplicate, "a message with no key is a duplicate");
        return "new message";
    };
    let duplicate_of = match result {
        Ok(admitted) if admitted.duplicate => Some(admitted.id.to_string()),
        _ => None,
    };

    let has_key =
        |entry: &&Entry| entry.life == Life::Live && entry.dedup_key.as_ref() == Some(key);
    if let Some(latest) = ledger.entries.iter().rfind(has_key) {
        assert_eq!(duplicate_of.as_ref(), Some(&latest.id), "a live message has key {key}");
        return "duplicate of a live message";
    }

    let remembered = &ledger.dedup_keys.ended;
    if let Some(id) = duplicate_of {
        let is_true = remembered.get(key).is_some_and(|ended| ended.ids.contains(&id));
        assert!(is_true, "a false duplicate: {id} doesn't hold key {key}");
        return "duplicate of an ended message";
    }
    let may_be_free = remembered.get(key).is_none_or(|ended| ended.may_be_free);
    assert!(may_be_free, "key {key} was given out again within its window");

    let bound = ledger.rules.max_dedup_keys;
    if result.is_err() {
        assert_eq!(*result, Err(Refused::TooManyDedupKeys(bound as u64)));
        assert!(remembered.len() >= bound, "a key was refused below the bound");
        return "too many dedup keys";
    }
    let surely_remembered = remembered.values().filter(|ended| !ended.may_be_free).count();
    assert!(surely_remembered < bound, "a new key was taken at the bound");
    "new message"
}
