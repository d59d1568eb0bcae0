//! Reads and checks a policy whose layers have been merged.

use doggedly_core::{Policy, PolicyError};
use doggedly_sinks::{Object, SinkSettings, table};
use doggedly_wire::limits::{ANNOTATION_BYTES, check_for_months};
use serde_json::{Value, json};

use super::resolved::{ANNOTATIONS, Resolved};
use super::{ineffective, schedules, subscriptions};

/// A topic has no pool, and its sink has no settings. Those that it inherits are meant for other queues.
pub(super) fn topic(
    own: &Object,
    mut merged: Object,
    from_config: bool,
) -> Result<Resolved, PolicyError> {
    let own_settings = own.get("sink").and_then(Value::as_object).into_iter().flatten();
    if let Some((key, _)) =
        own_settings.into_iter().find(|(key, value)| *key != "type" && !value.is_null())
    {
        return Err(PolicyError(format!(
            "sink.{key}: a topic's sink has no setting but its type; remove it"
        )));
    }
    if own.get("pool").is_some_and(|pool| !pool.is_null()) {
        return Err(PolicyError("pool: a topic has no workers to take turns; remove it".into()));
    }
    merged.retain(|key, _| key != "sink" && key != "pool");
    let (scheduling, _) = parse(merged.clone(), false)?;
    merged.insert("sink".into(), json!({ "type": table::TOPIC }));
    let own = own.clone();
    Ok(Resolved { own, merged, scheduling, sink: None, is_topic: true, from_config, misfit: None })
}

pub(super) fn parse(
    mut settings: Object,
    is_guarded: bool,
) -> Result<(Policy, Option<SinkSettings>), PolicyError> {
    let sink =
        settings.remove("sink").map(|sink| SinkSettings::new(sink, is_guarded)).transpose()?;
    check_annotations(&settings.remove(ANNOTATIONS).unwrap_or_default())?;
    if settings.get(schedules::KEY).is_some_and(|table| !table.is_null()) {
        return Err(PolicyError(
            "schedules: they are no part of a policy; set each under [queues.NAME.schedules.NAME], or with \
             `doggedly schedule set`, which is PUT /v1/queues/{queue}/schedules/{name}"
                .into(),
        ));
    }
    if settings.get(subscriptions::KEY).is_some_and(|table| !table.is_null()) {
        return Err(PolicyError(
            "subscriptions: they are no part of a policy; set each under [queues.TOPIC.subscriptions.QUEUE], or with \
             `doggedly subscribe`, which is PUT /v1/queues/{topic}/subscriptions/{queue}"
                .into(),
        ));
    }
    // The scheduler would refuse the key too, and leave `sink` out of those that it lists.
    let keys = Policy::keys();
    if let Some((key, _)) =
        settings.iter().find(|(key, value)| !value.is_null() && !keys.contains(key))
    {
        return Err(PolicyError(format!(
            "{key}: unknown field `{key}`, expected one of `sink`, `{ANNOTATIONS}`, `{}`",
            keys.join("`, `")
        )));
    }
    Ok((Policy::new(&settings.into())?, sink))
}

fn check_annotations(annotations: &Value) -> Result<(), PolicyError> {
    let bytes = match annotations {
        Value::Null => return Ok(()),
        Value::Object(_) => annotations.to_string().len(),
        _ => {
            return Err(PolicyError(
                "annotations: give a table, such as {\"team\": \"billing\"}".into(),
            ));
        }
    };
    if bytes > ANNOTATION_BYTES {
        return Err(PolicyError(format!(
            "annotations: {bytes} bytes of JSON is more than the limit of {ANNOTATION_BYTES}"
        )));
    }
    Ok(())
}

/// Checks the settings after which a message dies or is deleted. Those that were there `before` keep their meaning.
pub(super) fn check_lifetimes(
    settings: &Object,
    before: Option<&Object>,
) -> Result<(), PolicyError> {
    for name in ["max_age", "keep_done", "keep_dead", "keep_result", "dedup_window"] {
        let is_new = settings.get(name) != before.and_then(|before| before.get(name));
        if is_new && let Some(Value::String(text)) = settings.get(name) {
            check_for_months(text).map_err(|cause| PolicyError(format!("{name}: {cause}")))?;
        }
    }
    Ok(())
}

/// Checks defaults as they would be with the least that a queue could add.
pub(super) fn check_inherited(as_written: &Object) -> Result<(), PolicyError> {
    check_lifetimes(as_written, None)?;
    if as_written.get("sink").is_some_and(table::is_topic) {
        return topic(as_written, as_written.clone(), true).map(drop);
    }
    let mut settings = as_written.clone();
    if let Some(sink) = settings.get_mut("sink") {
        table::complete(sink);
    }
    if let Some(Value::Object(pool)) = settings.get_mut("pool") {
        let members = json!([pool.get("me").cloned().unwrap_or("me".into())]);
        pool.entry("members").or_insert(members);
    }
    parse(settings, false)?;
    match ineffective::find(as_written, as_written).iter().find(|setting| setting.is_so_in_defaults)
    {
        Some(setting) => Err(PolicyError(setting.to_string())),
        None => Ok(()),
    }
}
