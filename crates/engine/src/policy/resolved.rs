//! One queue's policy with all that it inherits.

use doggedly_core::{Policy, PolicyError, Refused};
use doggedly_sinks::{Ineffective, Object, SinkSettings, table};
use doggedly_wire::Code;
use serde::Deserialize;
use serde_json::{Value, json};

use super::ineffective;
use crate::error::Error;

/// The key of a table that is kept with a policy, and that means nothing to the engine.
pub(super) const ANNOTATIONS: &str = "annotations";

#[derive(Debug)]
pub(crate) struct Resolved {
    pub(crate) own: Object,
    /// Its own settings over the inherited ones, without the built-in defaults.
    pub(crate) merged: Object,
    pub(crate) scheduling: Policy,
    /// A topic has none here, since it pushes to no receiver.
    pub(crate) sink: Option<SinkSettings>,
    pub(crate) is_topic: bool,
    pub(crate) from_config: bool,
    /// Why its sink and pool are left out, if they are.
    pub(crate) misfit: Option<PolicyError>,
}

impl Resolved {
    pub(super) fn ineffective(&self) -> Vec<Ineffective> {
        ineffective::find(&self.own, &self.merged)
    }

    pub(crate) fn annotations(&self) -> &Value {
        self.merged.get(ANNOTATIONS).unwrap_or(&Value::Null)
    }

    /// Whether its messages are handed out by the server itself, and not to workers.
    pub(crate) fn has_no_workers(&self) -> bool {
        self.sink.is_some() || self.is_topic
    }

    /// Refuses a claim by this worker, if the queue would never serve it.
    pub(crate) fn check_claim(&self, queue: &str, worker: Option<&str>) -> Result<(), Error> {
        if self.is_topic {
            let message =
                format!("queue {queue:?} is a topic; claim from a queue that subscribes to it");
            return Err(Error::new(Code::Conflict, message));
        }
        if self.sink.is_some() {
            let message = format!(
                "queue {queue:?} has a sink, which pushes its messages; remove that to claim them"
            );
            return Err(Error::new(Code::Conflict, message));
        }
        self.scheduling.member_index(worker).map_err(Refused::NotAMember)?;
        Ok(())
    }

    /// Its own settings, fit to show.
    pub(crate) fn shown(&self) -> Value {
        masked(self.own.clone())
    }

    /// Every setting that is in force, fit to show.
    pub(crate) fn shown_in_full(&self) -> Value {
        let mut all = Object::deserialize(json!(self.scheduling)).expect("a policy is an object");
        if let Some(sink) = &self.sink {
            all.insert("sink".into(), sink.in_full());
        } else if self.is_topic {
            all.insert("sink".into(), json!({ "type": table::TOPIC }));
        }
        if !self.annotations().is_null() {
            all.insert(ANNOTATIONS.into(), self.annotations().clone());
        }
        // So it can be sent back as a policy.
        for setting in ineffective::find(&all, &all) {
            setting.mend(&mut all);
        }
        masked(all)
    }

    /// Puts the secrets of the policy `before` in place of the masks in one that was `sent`.
    pub(crate) fn unmask(sent: &mut Object, before: Option<&Self>) -> Result<(), PolicyError> {
        let Some(sink) = sent.get_mut("sink") else { return Ok(()) };
        let own = before.and_then(|before| before.own.get("sink"));
        let merged = before.and_then(|before| before.merged.get("sink"));
        table::unmask(sink, own.unwrap_or(&Value::Null), merged.unwrap_or(&Value::Null))
    }
}

fn masked(mut policy: Object) -> Value {
    if let Some(sink) = policy.get_mut("sink") {
        table::mask(sink);
    }
    policy.into()
}

/// The settings by which a queue sends to others, each with the queue that it names.
pub fn destinations_in(policy: &Object) -> impl Iterator<Item = (&'static str, &str)> {
    ["notify", "dead_queue"].into_iter().filter_map(|key| Some((key, policy.get(key)?.as_str()?)))
}
