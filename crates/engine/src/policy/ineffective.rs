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
    found.extend(capped_delays(&own, &merged));
    found.extend(beside_a_sink(&own, &merged));
    found.extend(beside_a_pool(&own, &merged));
    found.extend(if_nothing_done_is_kept(&own, &merged));
    found
}

fn capped_delays(own: &Value, merged: &Value) -> Vec<Ineffective> {
    let default_interval = Value::from(DEFAULT_RESEND_INTERVAL);
    let interval = merged["resend"].get("interval").unwrap_or(&default_interval);
    let mut found =
        Vec::from_iter(if_capped(own, &["resend", "backoff"], "resend.interval", interval));
    for outcome in ["failed", "not_ready", "busy"] {
        let max = &own["retry"][outcome]["max"];
        found.extend(if_capped(
            own,
            &["retry", outcome, "base"],
            &format!("retry.{outcome}.max"),
            max,
        ));
    }
    found
}

fn beside_a_sink(own: &Value, merged: &Value) -> Vec<Ineffective> {
    let sink = &merged["sink"];
    if sink.is_null() {
        let why = "it says which member the queue's sink is, and there is no sink; remove it";
        return Vec::from_iter(if_set(own, &["pool", "me"], why));
    }
    if !table::is_topic(sink) {
        let why = "a sink's lease follows from sink.timeout; remove lease";
        return Vec::from_iter(if_set(own, &["lease"], why));
    }
    let why = "a topic has no workers to hold a lease; remove lease";
    let mut found = Vec::from_iter(if_set(own, &["lease"], why));
    for name in ["max_failures", "retry", "resend", "dead_queue"] {
        let why = "a topic only makes copies, and each goes by its own queue's policy; set it on the subscribers";
        found.extend(if_set(own, &[name], why));
    }
    found
}

fn beside_a_pool(own: &Value, merged: &Value) -> Vec<Ineffective> {
    if merged["pool"].is_null() {
        return Vec::new();
    }
    let why = "in a pool that delay is pool.interval; remove it";
    let outcomes = ["contended", "lease_expired"];
    outcomes.into_iter().filter_map(|outcome| if_set(own, &["retry", outcome], why)).collect()
}

/// Whoever gives one of the two limits on done messages beside a 0 for the other has most likely taken that 0 for "no limit".
fn if_nothing_done_is_kept(own: &Value, merged: &Value) -> Option<Ineffective> {
    let keeps_for_no_time = Span::deserialize(&merged["keep_done"]).is_ok_and(Span::is_zero);
    let keeps_none = merged["keep_done_count"] == 0;
    match (keeps_for_no_time, keeps_none) {
        (true, false) => {
            let why = "keep_done is 0s, so no done message is kept; raise that, or remove this";
            if_set(own, &["keep_done_count"], why)
        }
        (false, true) => {
            let why = "keep_done_count is 0, so no done message is kept; set that to \"unlimited\" or a number, or remove this";
            if_set(own, &["keep_done"], why)
        }
        _ => None,
    }
}

fn setting_at<'a>(policy: &'a Value, path: &[&str]) -> Option<&'a Value> {
    policy.pointer(&format!("/{}", path.join("/"))).filter(|value| !value.is_null())
}

/// The setting at `path`, if there is one. Defaults may have it, for the queues in which it does something.
fn if_set(own: &Value, path: &[&str], why: &str) -> Option<Ineffective> {
    setting_at(own, path).map(|_| Ineffective::new(path, why).unless_inherited())
}

/// The duration at `path`, if it is longer than the setting that caps it.
fn if_capped(own: &Value, path: &[&str], cap_name: &str, cap: &Value) -> Option<Ineffective> {
    let length = Span::deserialize(setting_at(own, path)?).ok()?;
    let longest = Span::deserialize(cap).ok()?;
    if length <= longest {
        return None;
    }
    let why = format!(
        "{length} is longer than {cap_name}, which is {longest}; lower the one or raise the other"
    );
    Some(Ineffective::new(path, why).with_in_force(cap.clone()))
}
