//! How one queue's figures and policy are printed.

use anyhow::Result;
use doggedly_client::{Counts, QueueInfo};
use serde_json::Value;

use crate::output::{self, Fields, duration};

pub(super) fn show(queue: &QueueInfo, policy: &Value) -> Result<()> {
    figures(queue).print()?;
    let mut settings = Fields::default();
    flatten("", policy, &mut settings);
    if settings.is_empty() {
        return Ok(());
    }
    output::say("")?;
    settings.print()
}

pub(super) fn status(queue: &QueueInfo) -> &'static str {
    match &queue.sink {
        _ if queue.paused_reason.is_some() => "disabled",
        _ if queue.paused => "paused",
        _ if queue.effective_policy["sink"]["type"] == "topic" => "topic",
        Some(sink) if !sink.up => "sink down",
        Some(_) => "pushing",
        None => "for workers",
    }
}

fn figures(queue: &QueueInfo) -> Fields {
    let mut fields = Fields::default();
    let origin = if queue.from_config { " (set in the config file)" } else { "" };
    fields.add("queue", format!("{}{origin}", queue.name));
    fields.add("status", status(queue));
    fields.add_if_some("why paused", queue.paused_reason.as_ref());
    fields.add("messages", describe_counts(queue.counts));
    fields.add_if_some("schedules", queue.schedules);
    fields.add_if_some("subscriptions", queue.subscriptions);
    fields.add_if_some("waiting to move", queue.transfers_waiting);
    if queue.in_flight > 0 {
        let bytes = bytesize::ByteSize(queue.in_flight_bytes);
        fields.add("in flight", format!("weight {}, {bytes}", queue.in_flight));
    }
    fields.add_if_some("oldest", duration_unless_zero(queue.oldest_age_seconds));
    fields.add_if_some("oldest accepted", duration_unless_zero(queue.oldest_accepted_seconds));
    fields.add_if_some("re-send lag", duration_unless_zero(queue.resend_lag_seconds));
    if let Some(sink) = &queue.sink {
        fields.add_if_some("failing since", sink.failing_since.map(output::time));
        fields.add_if_some("sink's last error", sink.last_error.as_ref());
    }
    match queue.retry_span_seconds {
        Some(seconds) => fields.add("retries last", format!("about {}", duration(seconds))),
        None => fields.add("retries last", "without end"),
    }
    fields
}

fn describe_counts(counts: Counts) -> String {
    let mut parts = Vec::new();
    for (state, count) in counts.iter() {
        if count > 0 {
            parts.push(format!("{count} {state}"));
        }
    }
    if parts.is_empty() { "none".into() } else { parts.join(", ") }
}

fn duration_unless_zero(seconds: f64) -> Option<String> {
    if seconds > 0.0 { Some(duration(seconds)) } else { None }
}

/// Adds each setting under the name that `queue set` takes.
fn flatten(path: &str, value: &Value, settings: &mut Fields) {
    match value {
        Value::Object(table) => {
            for (key, value) in table {
                flatten(format!("{path}.{key}").trim_start_matches('.'), value, settings);
            }
        }
        Value::String(text) => settings.add(path, text),
        value => settings.add(path, value),
    }
}
