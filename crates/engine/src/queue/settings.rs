//! A loaded queue's pause and policy, and what the config file says of it.

use std::sync::Arc;

use doggedly_store::Settings;
use serde_json::Value;

use super::state::QueueState;
use crate::policy::{Object, Resolved};

impl QueueState {
    /// The `annotations` of its policy, with those that it inherits; or `null`.
    pub fn annotations(&self) -> &Value {
        self.policy.annotations()
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.record.settings()
    }

    pub(crate) fn set_paused(&mut self, paused: bool) {
        self.scheduler.set_paused(paused);
        self.record.settings_mut().paused = paused;
    }

    /// Replaces the policy that the queue was given over the API.
    pub(crate) fn set_policy(&mut self, stored: Object, resolved: Resolved) {
        self.apply_policy(Arc::new(resolved));
        self.record.settings_mut().policy = stored;
    }

    /// Takes up what the config file says now.
    pub(super) fn reload_policy(&mut self) {
        match self.setup.policies.get().resolve_stored(&self.name, &self.settings().policy) {
            Ok(resolved) => {
                self.apply_policy(Arc::new(resolved));
                self.store_policy_as_mended();
            }
            Err(error) => tracing::error!(
                queue = &*self.name,
                "the queue keeps its policy, which doesn't fit the new defaults: {error}"
            ),
        }
    }

    /// Takes up the config file's schedules and subscriptions.
    pub(super) fn apply_config(&mut self) {
        let policies = self.setup.policies.get();
        self.scheduler.set_config_schedules(policies.schedules_of(&self.name));
        self.scheduler.set_config_subscriptions(policies.subscriptions_to(&self.name));
        if !self.policy.is_topic && self.scheduler.figures().subscriptions > 0 {
            tracing::warn!(
                queue = &*self.name,
                "the config file no longer makes the queue a topic, so its subscribers get nothing"
            );
        }
    }

    pub(super) fn store_policy_as_mended(&mut self) {
        if !self.policy.from_config && self.policy.own != self.settings().policy {
            self.record.settings_mut().policy = self.policy.own.clone();
        }
    }

    pub(super) fn apply_policy(&mut self, policy: Arc<Resolved>) {
        if policy.scheduling != self.policy.scheduling {
            self.next_scheduling = Some(Box::new(policy.scheduling.clone()));
        }
        if policy.sink != self.policy.sink {
            self.scheduler.reset_sink();
        }
        self.scheduler.set_disable_after(policy.sink.as_ref().and_then(|sink| sink.disable_after));
        self.waiters.set_has_pool(policy.scheduling.has_pool());
        self.pushes.configure(&self.name, &policy, &self.setup);
        self.policy = policy;
    }
}
