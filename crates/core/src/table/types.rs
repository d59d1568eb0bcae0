//! Gives each message type that is in use a small number, so that a row needn't hold its text.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Numbers count from 1, and 0 stands for no type.
#[derive(Debug, Default)]
pub(super) struct Types {
    by_number: BTreeMap<u64, Entry>,
    numbers: BTreeMap<Arc<str>, u64>,
}

#[derive(Debug)]
struct Entry {
    name: Arc<str>,
    messages: u64,
}

impl Types {
    /// Counts one more message of this type, and returns the type's number.
    #[inline]
    pub(super) fn add_use(&mut self, name: Option<&Arc<str>>) -> u64 {
        let Some(name) = name else { return 0 };
        let number = match self.numbers.get(name) {
            Some(&number) => number,
            None => {
                let number = self.by_number.last_key_value().map_or(1, |(last, _)| last + 1);
                self.numbers.insert(name.clone(), number);
                number
            }
        };
        let new_entry = || Entry { name: name.clone(), messages: 0 };
        self.by_number.entry(number).or_insert_with(new_entry).messages += 1;
        number
    }

    /// Counts one message less, and forgets a type that has none left.
    #[inline]
    pub(super) fn remove_use(&mut self, number: u64) {
        let Some(entry) = self.by_number.get_mut(&number) else { return };
        entry.messages -= 1;
        if entry.messages > 0 {
            return;
        }
        self.numbers.remove(&entry.name);
        self.by_number.remove(&number);
        if self.by_number.is_empty() {
            *self = Self::default(); // Emptied B-trees keep their root nodes.
        }
    }

    pub(super) fn name(&self, number: u64) -> Option<&Arc<str>> {
        Some(&self.by_number.get(&number)?.name)
    }
}
