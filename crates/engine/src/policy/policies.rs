//! The policies in the config file, and how a queue's own is laid over them.

use std::collections::{BTreeMap, BTreeSet};

use doggedly_core::{Filter, Policy, PolicyError, Schedule};
use doggedly_sinks::{Object, table};
use doggedly_wire::limits::{check_queue_name, check_queue_pattern};
use serde_json::{Value, json};
use wildmatch::WildMatch;

use super::ineffective;
use super::parse::{check_inherited, check_lifetimes, parse, topic};
use super::resolved::{ANNOTATIONS, Resolved};
use super::schedules::{self, ConfigSchedules};
use super::subscriptions::{self, ConfigSubscriptions};

/// The policies in the config file.
#[derive(Debug)]
pub struct Policies {
    /// The least specific first, so that later ones win.
    defaults: Vec<(WildMatch, Object)>,
    queues: BTreeMap<String, Object>,
    /// By queue.
    schedules: BTreeMap<String, ConfigSchedules>,
    /// By topic.
    subscriptions: BTreeMap<String, ConfigSubscriptions>,
}

impl Policies {
    /// Checks the file's `[defaults]`, by pattern, and its `[queues]`, by name.
    pub fn new(
        defaults: BTreeMap<String, Object>,
        mut queues: BTreeMap<String, Object>,
    ) -> Result<Self, String> {
        for (pattern, settings) in &defaults {
            check_queue_pattern(pattern).map_err(|cause| format!("defaults: {cause}"))?;
            check_inherited(settings).map_err(|error| format!("defaults.{pattern:?}.{error}"))?;
        }
        let mut defaults: Vec<_> = defaults.into_iter().collect();
        defaults
            .sort_by_key(|(pattern, _)| (pattern.replace('*', "").len(), !pattern.contains('*')));
        let defaults = defaults
            .into_iter()
            .map(|(pattern, settings)| (WildMatch::new(&pattern), settings))
            .collect();
        let mut schedules = BTreeMap::new();
        let mut subscriptions = BTreeMap::new();
        for (name, settings) in &mut queues {
            if let Some(table) = settings.remove(subscriptions::KEY) {
                let own = ConfigSubscriptions::new(name, table)
                    .map_err(|error| format!("queues.{name}.{error}"))?;
                subscriptions.insert(name.clone(), own);
            }
            if let Some(table) = settings.remove(schedules::KEY) {
                let own = ConfigSchedules::new(table)
                    .map_err(|error| format!("queues.{name}.{error}"))?;
                schedules.insert(name.clone(), own);
            }
        }
        // A table that has only schedules must not put an empty policy in place of the one from the API.
        queues.retain(|name, settings| !settings.is_empty() || !schedules.contains_key(name));
        let policies = Self { defaults, queues, schedules, subscriptions };
        for name in policies.queue_names() {
            check_queue_name(name).map_err(|cause| format!("queues: {cause}"))?;
            let resolved = policies
                .resolve(name, &Object::new(), None)
                .map_err(|error| format!("queues.{name}.{error}"))?;
            if policies.subscriptions.contains_key(name) && !resolved.is_topic {
                return Err(format!(
                    "queues.{name}.subscriptions: only a topic has them; add type = \"topic\" under [queues.{name}.sink]"
                ));
            }
        }
        Ok(policies)
    }

    /// Checks the schedules' messages against the server's `max_body`.
    pub fn check_bodies(&self, max_body: usize) -> Result<(), String> {
        for (queue, schedules) in &self.schedules {
            schedules.check_bodies(max_body).map_err(|error| format!("queues.{queue}.{error}"))?;
        }
        Ok(())
    }

    /// The queues to which the file gives a policy, a schedule or a subscription.
    pub fn queue_names(&self) -> impl Iterator<Item = &str> {
        let subscribers = self.subscriptions.values().flat_map(|own| own.by_subscriber.keys());
        let all = self.queues.keys().chain(self.schedules.keys()).chain(subscribers);
        BTreeSet::from_iter(all.map(String::as_str)).into_iter()
    }

    /// The subscriptions that the file gives a topic, by subscriber.
    pub(crate) fn subscriptions_to(&self, topic: &str) -> &BTreeMap<String, Filter> {
        static NONE: BTreeMap<String, Filter> = BTreeMap::new();
        self.subscriptions.get(topic).map_or(&NONE, |own| &own.by_subscriber)
    }

    /// Whether the file has a queue subscribe to any topic.
    pub(crate) fn has_as_subscriber(&self, queue: &str) -> bool {
        self.subscriptions.values().any(|own| own.by_subscriber.contains_key(queue))
    }

    /// Whether the file sets the queue's policy.
    pub(crate) fn sets(&self, queue: &str) -> bool {
        self.queues.contains_key(queue)
    }

    /// The schedules that the file gives a queue, by name.
    pub(crate) fn schedules_of(&self, queue: &str) -> &BTreeMap<String, Schedule> {
        static NONE: BTreeMap<String, Schedule> = BTreeMap::new();
        self.schedules.get(queue).map_or(&NONE, |schedules| &schedules.by_name)
    }

    /// Each table of the file under its path, such as `queues.orders`.
    pub(crate) fn tables(&self) -> impl Iterator<Item = (String, &Object)> {
        let defaults =
            self.defaults.iter().map(|(pattern, table)| (format!("defaults.\"{pattern}\""), table));
        let queues = self.queues.iter().map(|(name, table)| (format!("queues.{name}"), table));
        let schedules = self
            .schedules
            .iter()
            .map(|(name, own)| (format!("queues.{name}.schedules"), &own.table));
        let subscriptions = self
            .subscriptions
            .iter()
            .map(|(name, own)| (format!("queues.{name}.subscriptions"), &own.table));
        defaults.chain(queues).chain(schedules).chain(subscriptions)
    }

    /// A queue's own settings over those that it inherits.
    fn merge(&self, queue: &str, own: &Object) -> Object {
        let mut merged = json!({});
        for (_, inherited) in self.defaults.iter().filter(|(pattern, _)| pattern.matches(queue)) {
            Policy::overlay(&mut merged, &inherited.clone().into());
        }
        Policy::overlay(&mut merged, &own.clone().into());
        if let Some(sink) = merged.get_mut("sink") {
            table::drop_those_of_other_kinds(sink, own.get("sink").unwrap_or(&Value::Null));
        }
        let mut merged: Object =
            serde_json::from_value(merged).expect("objects merge into an object");
        // Defaults may name one dead queue for all queues, that one included.
        if merged.get("dead_queue").is_some_and(|name| name == queue) {
            merged.remove("dead_queue");
        }
        merged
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
        check_lifetimes(&resolved.own, before.map(|before| &before.own))?;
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

    /// The same. If it doesn't fit the defaults, it is as much as does, and the queue must be paused.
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
        let scheduling_of = |settings: &Object| {
            let mut rest = settings.clone();
            rest.retain(|key, _| key != "sink" && key != "pool" && key != ANNOTATIONS);
            Policy::new(&rest.into())
        };
        // The queue must load all the same, or no call could mend or delete it.
        let scheduling = scheduling_of(&merged).or_else(|_| scheduling_of(stored))?;
        tracing::error!(
            queue,
            "the queue is paused, since its policy doesn't fit the defaults; mend one and resume it: {misfit}"
        );
        Ok(Resolved {
            own: stored.clone(),
            merged,
            scheduling,
            sink: None,
            is_topic: false,
            from_config: false,
            misfit: Some(misfit),
        })
    }

    fn combine(&self, queue: &str, stored: &Object) -> Result<Resolved, PolicyError> {
        let from_config = self.sets(queue);
        let own = self.queues.get(queue).unwrap_or(stored);
        if own.get("dead_queue").is_some_and(|name| name == queue) {
            return Err(PolicyError("dead_queue: name another queue than this one".into()));
        }
        let mut merged = self.merge(queue, own);
        if merged.get("sink").is_some_and(table::is_topic) {
            return topic(own, merged, from_config);
        }
        // Defaults may hold half of a sink or a pool, for the queues that give the other half.
        if !own.contains_key("sink")
            && merged.get("sink").is_some_and(|sink| !table::is_aimed(sink))
        {
            merged.remove("sink");
        }
        if !own.contains_key("pool")
            && merged.get("pool").is_some_and(|pool| pool.get("members").is_none())
        {
            merged.remove("pool");
        }
        let sink_from_api = own.get("sink").filter(|_| !from_config);
        if let Some(sink) = sink_from_api {
            table::refuse_files(sink)?;
            let inherited = self.merge(queue, &Object::new()).remove("sink").unwrap_or_default();
            table::refuse_borrowed_login(
                sink,
                &inherited,
                merged.get("sink").unwrap_or(&Value::Null),
            )?;
        }
        let (scheduling, sink) =
            parse(merged.clone(), sink_from_api.is_some_and(table::has_endpoint))?;
        if sink.is_some() && scheduling.has_pool() && scheduling.pool_me().is_none() {
            return Err(PolicyError(
                "pool.me: this queue has a sink, so say which member that is".into(),
            ));
        }
        Ok(Resolved {
            own: own.clone(),
            merged,
            scheduling,
            sink,
            is_topic: false,
            from_config,
            misfit: None,
        })
    }
}
