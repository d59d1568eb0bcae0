//! Finds a message's subscribers without trying every filter.
//!
//! A filter that asks for exact values of some field is listed under each of those values. So with a subscription for
//! each lane, a message costs one lookup. Only filters that have a wildcard in every condition are all tried.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::filter::{Field, Filter};
use crate::Message;

/// Filters, by their subscribers' names.
type Filters = BTreeMap<Arc<str>, Arc<Filter>>;

#[derive(Debug, Default)]
pub(super) struct Index {
    by_value: BTreeMap<Field, HashMap<String, Filters>>,
    others: Filters,
}

impl Index {
    pub(super) fn insert(&mut self, subscriber: &Arc<str>, filter: &Arc<Filter>) {
        let Some(condition) = filter.exact_condition() else {
            self.others.insert(subscriber.clone(), filter.clone());
            return;
        };
        let by_value = self.by_value.entry(condition.field.clone()).or_default();
        for value in &condition.values {
            by_value.entry(value.clone()).or_default().insert(subscriber.clone(), filter.clone());
        }
    }

    pub(super) fn remove(&mut self, subscriber: &str, filter: &Filter) {
        let Some(condition) = filter.exact_condition() else {
            self.others.remove(subscriber);
            return;
        };
        let by_value = self.by_value.get_mut(&condition.field).expect("the filter was inserted");
        for value in &condition.values {
            let filters = by_value.get_mut(value).expect("the filter was inserted");
            filters.remove(subscriber);
            if filters.is_empty() {
                by_value.remove(value);
            }
        }
        if by_value.is_empty() {
            self.by_value.remove(&condition.field);
        }
    }

    /// Each subscriber is listed under one field only, so none is found twice.
    pub(super) fn subscribers_of(&self, message: &Message) -> Vec<Arc<str>> {
        let listed =
            self.by_value.iter().filter_map(|(field, by_value)| by_value.get(field.of(message)?));
        let mut subscribers = Vec::new();
        for (subscriber, filter) in listed.chain([&self.others]).flatten() {
            if filter.matches(message) {
                subscribers.push(subscriber.clone());
            }
        }
        subscribers
    }
}
