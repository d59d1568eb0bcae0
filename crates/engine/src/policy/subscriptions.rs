//! The subscriptions that the config file gives one topic.

use std::collections::BTreeMap;

use doggedly_core::{Filter, PolicyError};
use doggedly_sinks::Object;
use doggedly_wire as wire;
use doggedly_wire::limits::check_queue_name;
use serde_json::Value;

/// The key of a topic's table under which they stand. They are no part of its policy.
pub(super) const KEY: &str = "subscriptions";

#[derive(Debug, Default)]
pub(super) struct ConfigSubscriptions {
    /// As the file has them.
    pub(super) table: Object,
    pub(super) by_subscriber: BTreeMap<String, Filter>,
}

impl ConfigSubscriptions {
    /// An error starts with its path below the topic's table.
    pub(super) fn new(topic: &str, table: Value) -> Result<Self, String> {
        let example = format!("[queues.{topic}.{KEY}.SUBSCRIBER]");
        let Value::Object(table) = table else {
            return Err(format!("{KEY}: each is a table of its own, as in {example}"));
        };
        let mut by_subscriber = BTreeMap::new();
        for (name, written) in &table {
            check_queue_name(name).map_err(|cause| format!("{KEY}: {cause}"))?;
            if !written.is_object() {
                return Err(format!(
                    "{KEY}.{name}: a subscription is a table of its own, as in {example}"
                ));
            }
            if name == topic {
                return Err(format!("{KEY}.{name}: a topic can't subscribe to itself"));
            }
            let filter = read(written).map_err(|cause| format!("{KEY}.{name}.{cause}"))?;
            by_subscriber.insert(name.clone(), filter);
        }
        Ok(Self { table, by_subscriber })
    }
}

fn read(written: &Value) -> Result<Filter, String> {
    let written: wire::Filter =
        serde_path_to_error::deserialize(written).map_err(|error| PolicyError::from(error).0)?;
    Filter::try_from(written)
}
