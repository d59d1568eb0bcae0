//! A topic's subscriptions, each stored as a note.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use super::filter::Filter;
use super::index::Index;
use crate::change::Changes;
use crate::{Change, Message, Note};

#[derive(Debug, Default)]
pub(crate) struct Subscriptions {
    by_name: BTreeMap<Arc<str>, Entry>,
    index: Index,
    /// How many have not ended.
    in_force: usize,
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// `None` once the subscription has ended. Its queue may still have copies, which an erase must find.
    pub(crate) filter: Option<Arc<Filter>>,
    pub(crate) from_config: bool,
    note: u64,
}

impl Subscriptions {
    pub(crate) fn in_force(&self) -> usize {
        self.in_force
    }

    pub(crate) fn get(&self, subscriber: &str) -> Option<&Entry> {
        self.by_name.get(subscriber)
    }

    /// Those whose queues' names come after `cursor`, the ended ones too.
    pub(crate) fn after(&self, cursor: Option<&str>) -> impl Iterator<Item = (&str, &Entry)> {
        let start = cursor.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_name
            .range::<str, _>((start, Bound::Unbounded))
            .map(|(name, entry)| (&**name, entry))
    }

    pub(crate) fn subscribers_of(&self, message: &Message) -> Vec<Arc<str>> {
        self.index.subscribers_of(message)
    }

    /// Without a filter, it ends the subscription. Setting the same again changes nothing.
    pub(crate) fn set(
        &mut self,
        subscriber: &str,
        filter: Option<&Filter>,
        from_config: bool,
        changes: &mut Changes,
    ) {
        if let Some(entry) = self.get(subscriber)
            && entry.filter.as_deref().map(Filter::written) == filter.map(Filter::written)
            && entry.from_config == from_config
        {
            return;
        }
        self.forget(subscriber, changes);
        let note = changes.note(Note::Subscription {
            subscriber: subscriber.into(),
            filter: filter.map(Filter::json),
            from_config,
        });
        self.restore(subscriber.into(), filter.cloned(), from_config, note);
    }

    pub(crate) fn restore(
        &mut self,
        subscriber: Arc<str>,
        filter: Option<Filter>,
        from_config: bool,
        note: u64,
    ) {
        let filter = filter.map(Arc::new);
        if let Some(filter) = &filter {
            self.index.insert(&subscriber, filter);
            self.in_force += 1;
        }
        self.by_name.insert(subscriber, Entry { filter, from_config, note });
    }

    /// Ends a subscription, and forgets that there was one.
    pub(crate) fn forget(&mut self, subscriber: &str, changes: &mut Changes) {
        let Some(entry) = self.by_name.remove(subscriber) else { return };
        changes.push(Change::DropNote(entry.note));
        if let Some(filter) = entry.filter {
            self.index.remove(subscriber, &filter);
            self.in_force -= 1;
        }
    }
}
