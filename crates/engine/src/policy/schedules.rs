//! The schedules that the config file gives one queue.

use std::collections::BTreeMap;

use doggedly_core::{PolicyError, Schedule, convert};
use doggedly_sinks::Object;
use doggedly_wire as wire;
use doggedly_wire::limits::check_schedule_name;
use serde_json::Value;

/// The key of a queue's table under which they stand. They are no part of its policy.
pub(super) const KEY: &str = "schedules";
/// The key of the object that the TOML reader makes of a date.
const TOML_DATE: &str = "$__toml_private_datetime";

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

    pub(super) fn check_bodies(&self, max_body: usize) -> Result<(), String> {
        for (name, schedule) in &self.by_name {
            if let Some(message) = &schedule.written().message {
                convert::accept(message.clone(), wire::Timestamp::UNIX_EPOCH, max_body)
                    .map_err(|error| format!("{KEY}.{name}.message.{error}"))?;
            }
        }
        Ok(())
    }
}

/// Whether a value of the file has something that JSON lacks. TOML has no null, so a null here was `nan` or `inf`.
fn is_beyond_json(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.iter().any(is_beyond_json),
        Value::Object(fields) => {
            fields.contains_key(TOML_DATE) || fields.values().any(is_beyond_json)
        }
        _ => false,
    }
}

fn read(written: &Value) -> Result<Schedule, String> {
    if written.pointer("/message/body").is_some_and(is_beyond_json) {
        return Err(
            "message.body: JSON has no dates, nan or inf; put such a value in quotes".into()
        );
    }
    let written: wire::Schedule =
        serde_path_to_error::deserialize(written).map_err(|error| PolicyError::from(error).0)?;
    Schedule::try_from(written).map_err(|error| error.to_string())
}
