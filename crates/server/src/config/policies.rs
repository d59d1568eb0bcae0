//! Where a queue's policy comes from: the defaults that match its name, then the file or the API.

use std::collections::BTreeMap;

use doggedly_core::{Policy, PolicyError};
use doggedly_wire::limits::check_queue_name;
use serde::Deserialize;
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::ineffective;
use super::masks::masked;
use crate::sink::{SinkSettings, URL_KEYS, is_redis, keys_of_other_type};

pub(crate) type Object = serde_json::Map<String, Value>;

/// The policies in the config file.
#[derive(Debug)]
pub(crate) struct Policies {
    /// The least specific first, so that later ones win.
    defaults: Vec<(WildMatch, Object)>,
    queues: BTreeMap<String, Object>,
}

/// One queue's policy with all that it inherits.
#[derive(Debug)]
pub(crate) struct Resolved {
    pub(crate) own: Object,
    /// Its own settings over the inherited ones, without the built-in defaults.
    pub(crate) merged: Object,
    pub(crate) scheduling: Policy,
    pub(crate) sink: Option<SinkSettings>,
    pub(crate) from_config: bool,
    /// Why its sink and pool are left out, if they are.
    pub(crate) misfit: Option<PolicyError>,
}

impl Policies {
    pub(super) fn new(
        defaults: BTreeMap<String, Object>,
        queues: BTreeMap<String, Object>,
    ) -> Result<Self, String> {
        for (pattern, settings) in &defaults {
            check_queue_name(&pattern.replace('*', "x")).map_err(|_| {
                format!("defaults.{pattern:?}: not a queue name with * in it, such as \"ep-*\"")
            })?;
            check_inherited(settings).map_err(|error| format!("defaults.{pattern:?}.{error}"))?;
        }
        let mut defaults: Vec<_> = defaults.into_iter().collect();
        defaults
            .sort_by_key(|(pattern, _)| (pattern.replace('*', "").len(), !pattern.contains('*')));
        let defaults = defaults
            .into_iter()
            .map(|(pattern, settings)| (WildMatch::new(&pattern), settings))
            .collect();
        let policies = Self { defaults, queues };
        for name in policies.queue_names() {
            check_queue_name(name).map_err(|cause| format!("queues: {cause}"))?;
            policies
                .resolve(name, &Object::new(), None)
                .map_err(|error| format!("queues.{name}.{error}"))?;
        }
        Ok(policies)
    }

    pub(crate) fn queue_names(&self) -> impl Iterator<Item = &str> {
        self.queues.keys().map(String::as_str)
    }

    pub(crate) fn sets(&self, queue: &str) -> bool {
        self.queues.contains_key(queue)
    }

    /// A queue's own settings over those that it inherits.
    fn merge(&self, queue: &str, own: &Object) -> Object {
        let mut merged = json!({});
        for (_, inherited) in self.defaults.iter().filter(|(pattern, _)| pattern.matches(queue)) {
            Policy::overlay(&mut merged, &inherited.clone().into());
        }
        Policy::overlay(&mut merged, &own.clone().into());
        // Defaults may be for sinks of both types.
        if let Some(Value::Object(sink)) = merged.get_mut("sink") {
            let is_own = |key: &str| own.get("sink").is_some_and(|own| own.get(key).is_some());
            for key in keys_of_other_type(sink).iter().filter(|key| !is_own(key)) {
                sink.remove(*key);
            }
        }
        serde_json::from_value(merged).expect("objects merge into an object")
    }

    /// The policy of a queue that is given `stored` over the API. Each of its own settings must have an effect,
    /// unless it had none `before` either: a change of the defaults must not get in the way of every other.
    pub(crate) fn resolve(
        &self,
        queue: &str,
        stored: &Object,
        before: Option<&Resolved>,
    ) -> Result<Resolved, PolicyError> {
        let resolved = self.combine(queue, stored)?;
        let known = before.map(Resolved::ineffective).unwrap_or_default();
        match resolved.ineffective().iter().find(|setting| !known.contains(setting)) {
            Some(setting) => Err(PolicyError(setting.to_string())),
            None => Ok(resolved),
        }
    }

    /// The policy of a queue that was given `stored` earlier, by another release or under other defaults.
    /// What has no effect is logged. It is dropped too, unless the defaults are the cause, which may change back.
    pub(crate) fn resolve_stored(
        &self,
        queue: &str,
        stored: &Object,
    ) -> Result<Resolved, PolicyError> {
        let resolved = self.combine(queue, stored)?;
        let idle = resolved.ineffective();
        if idle.is_empty() {
            return Ok(resolved);
        }
        let by_itself = ineffective::find(&resolved.own, &resolved.own);
        let mut mended = resolved.own.clone();
        for setting in idle {
            if by_itself.contains(&setting) {
                tracing::warn!(queue, "a stored setting has no effect, and is dropped: {setting}");
                setting.mend(&mut mended);
            } else {
                tracing::warn!(
                    queue,
                    "a stored setting has no effect under these defaults: {setting}"
                );
            }
        }
        self.combine(queue, &mended)
    }

    /// The same. If its sink or pool doesn't fit the defaults, it is all the rest, and the queue must be paused.
    pub(crate) fn resolve_what_fits(
        &self,
        queue: &str,
        stored: &Object,
    ) -> Result<Resolved, PolicyError> {
        let misfit = match self.resolve_stored(queue, stored) {
            Ok(resolved) => return Ok(resolved),
            Err(misfit) => misfit,
        };
        let merged = self.merge(queue, stored);
        let mut rest = merged.clone();
        rest.retain(|key, _| key != "sink" && key != "pool");
        let scheduling = Policy::new(&rest.into())?;
        tracing::error!(
            queue,
            "the queue is paused, since its policy doesn't fit the defaults; mend one and resume it: {misfit}"
        );
        Ok(Resolved {
            own: stored.clone(),
            merged,
            scheduling,
            sink: None,
            from_config: false,
            misfit: Some(misfit),
        })
    }

    fn combine(&self, queue: &str, stored: &Object) -> Result<Resolved, PolicyError> {
        let (own, from_config) = (self.queues.get(queue).unwrap_or(stored), self.sets(queue));
        let mut merged = self.merge(queue, own);
        // Defaults may hold half of a sink or a pool, for the queues that give the other half.
        for (table, essential) in [("sink", "url"), ("pool", "members")] {
            if !own.contains_key(table)
                && merged.get(table).is_some_and(|table| table.get(essential).is_none())
            {
                merged.remove(table);
            }
        }
        let aimed_by_api = |sink: &Value| URL_KEYS.into_iter().any(|key| sink.get(key).is_some());
        let (scheduling, sink) =
            parse(merged.clone(), !from_config && own.get("sink").is_some_and(aimed_by_api))?;
        match (sink.is_some(), scheduling.has_pool(), scheduling.pool_me()) {
            (true, true, None) => Err(PolicyError(
                "pool.me: this queue has a sink, so say which member that is".into(),
            )),
            _ => Ok(Resolved {
                own: own.clone(),
                merged,
                scheduling,
                sink,
                from_config,
                misfit: None,
            }),
        }
    }
}

fn parse(
    mut settings: Object,
    guarded: bool,
) -> Result<(Policy, Option<SinkSettings>), PolicyError> {
    let sink = settings.remove("sink").map(|sink| SinkSettings::new(sink, guarded)).transpose()?;
    let scheduling = Policy::new(&settings.into()).map_err(|PolicyError(cause)| {
        PolicyError(cause.replace("expected one of `lease`", "expected one of `sink`, `lease`"))
    })?;
    Ok((scheduling, sink))
}

/// Checks defaults as they would be with the least that a queue could add.
fn check_inherited(as_written: &Object) -> Result<(), PolicyError> {
    let mut settings = as_written.clone();
    if let Some(Value::Object(sink)) = settings.get_mut("sink") {
        let stand_ins =
            if ["command", "key"].iter().any(|key| sink.contains_key(*key)) || is_redis(sink) {
                vec![("url", "redis://localhost"), ("command", "rpush"), ("key", "key")]
            } else {
                vec![("url", "http://localhost")]
            };
        stand_ins.into_iter().for_each(|(key, value)| _ = sink.entry(key).or_insert(value.into()));
    }
    if let Some(Value::Object(pool)) = settings.get_mut("pool") {
        let members = json!([pool.get("me").cloned().unwrap_or("me".into())]);
        pool.entry("members").or_insert(members);
    }
    parse(settings, false)?;
    ineffective::find_in_defaults(as_written)
        .first()
        .map_or(Ok(()), |setting| Err(PolicyError(setting.to_string())))
}

impl Resolved {
    fn ineffective(&self) -> Vec<ineffective::Ineffective> {
        ineffective::find(&self.own, &self.merged)
    }

    /// Its own settings, fit to show.
    pub(crate) fn shown(&self) -> Value {
        masked(self.own.clone().into())
    }

    /// Every setting that is in force, fit to show.
    pub(crate) fn shown_in_full(&self) -> Value {
        let mut all = Object::deserialize(json!(self.scheduling)).expect("a policy is an object");
        all.extend(self.sink.iter().map(|sink| ("sink".into(), json!(sink))));
        // So it can be sent back as a policy.
        for setting in ineffective::find(&all, &all) {
            setting.mend(&mut all);
        }
        masked(all.into())
    }
}
