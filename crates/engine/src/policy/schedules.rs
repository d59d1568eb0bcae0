//! The schedules that the config file gives one queue.

use std::collections::BTreeMap;

use doggedly_core::{PolicyError, Schedule};
use doggedly_sinks::Object;
use doggedly_wire as wire;
use doggedly_wire::limits::check_schedule_name;
use serde_json::Value;

/// The key of a queue's table under which they stand. They are no part of its policy.
pub(super) const KEY: &str = "schedules";

#[derive(Debug, Default)]
pub(super) struct ConfigSchedules {
    /// As the file has them.
    pub(super) table: Object,
    pub(super) by_name: BTreeMap<String, Schedule>,
}

impl ConfigSchedules {
    /// An error starts with its path below the queue's table.
    pub(super) fn new(table: Value) -> Result<Self, String> {
        let Value::Object(table) = table else {
            return Err(format!("{KEY}: give each a name, as in [queues.NAME.{KEY}.nightly]"));
        };
        let mut by_name = BTreeMap::new();
        for (name, written) in &table {
            check_schedule_name(name).map_err(|cause| format!("{KEY}: {cause}"))?;
            if !written.is_object() {
                return Err(format!(
                    "{KEY}.{name}: a schedule is a table of its own, as in [queues.NAME.{KEY}.nightly]"
                ));
            }
            let schedule = read(written).map_err(|cause| format!("{KEY}.{name}.{cause}"))?;
            by_name.insert(name.clone(), schedule);
        }
        Ok(Self { table, by_name })
    }
}

fn read(written: &Value) -> Result<Schedule, String> {
    let written: wire::Schedule =
        serde_path_to_error::deserialize(written).map_err(|error| PolicyError::from(error).0)?;
    Schedule::try_from(written).map_err(|error| error.to_string())
}
