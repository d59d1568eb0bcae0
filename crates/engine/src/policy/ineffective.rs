//! Finds the settings of a queue that would do nothing beside its others.

use doggedly_core::DEFAULT_RESEND_INTERVAL;
use doggedly_sinks::{Ineffective, Object, table};
use doggedly_wire::Span;
use serde::Deserialize;
use serde_json::Value;

/// Finds them among a queue's `own` settings. `merged` has those that it inherits too.
pub(super) fn find(own: &Object, merged: &Object) -> Vec<Ineffective> {
    if own.is_empty() {
        return Vec::new();
    }
    let own = Value::from(own.clone());
    let merged = Value::from(merged.clone());
    let mut found = table::find_ineffective(&own["sink"], &merged["sink"]);

    let default_interval = Value::from(DEFAULT_RESEND_INTERVAL);
    let interval = merged["resend"].get("interval").unwrap_or(&default_interval);
    found.extend(if_capped(&own, &["resend", "backoff"], "resend.interval", interval));
    for outcome in ["failed", "not_ready", "busy"] {
        let max = &own["retry"][outcome]["max"];
        found.extend(if_capped(
            &own,
            &["retry", outcome, "base"],
            &format!("retry.{outcome}.max"),
            max,
        ));
    }

    let has_sink = !merged["sink"].is_null();
    if has_sink && !own["lease"].is_null() {
        let why = if table::is_topic(&merged["sink"]) {
            "a topic has no workers to hold a lease; remove lease"
        } else {
            "a sink's lease follows from sink.timeout; remove lease"
        };
        found.push(Ineffective::new(&["lease"], why).unless_inherited());
    }
    if !has_sink && !own["pool"]["me"].is_null() {
        let why = "it says which member the queue's sink is, and there is no sink; remove it";
        found.push(Ineffective::new(&["pool", "me"], why).unless_inherited());
    }
    found
}

/// The duration at `path`, if it is longer than the setting that caps it.
fn if_capped(own: &Value, path: &[&str], cap_name: &str, cap: &Value) -> Option<Ineffective> {
    let length = Span::deserialize(own.pointer(&format!("/{}", path.join("/")))?).ok()?;
    let longest = Span::deserialize(cap).ok()?;
    if length <= longest {
        return None;
    }
    let why = format!(
        "{length} is longer than {cap_name}, which is {longest}; lower the one or raise the other"
    );
    Some(Ineffective::new(path, why).with_in_force(cap.clone()))
}
