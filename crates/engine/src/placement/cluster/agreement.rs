//! Warns when nodes' config files disagree about queues. A queue would then behave by whichever node has it.
//!
//! Nodes show each other only hashes, since a policy may hold secrets.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use doggedly_core::KeyHash;
use doggedly_store::{Member, Postgres};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::policy::CurrentPolicies;

/// How many differences one warning names.
const NAMED: usize = 10;

/// The hash of each setting, by its path.
type Hashes = BTreeMap<String, String>;

#[derive(Debug)]
pub(super) struct Agreement {
    store: Arc<Postgres>,
    policies: Arc<CurrentPolicies>,
    other_settings: Vec<(&'static str, Value)>,
    own: Mutex<Option<Own>>,
}

/// This node's settings, as of one reload.
#[derive(Debug)]
struct Own {
    version: u64,
    hashes: Hashes,
    hash: String,
    /// The nodes that have been compared with, each with its hash then.
    compared: BTreeSet<(i64, String)>,
}

impl Agreement {
    pub(super) fn new(
        store: Arc<Postgres>,
        policies: Arc<CurrentPolicies>,
        other_settings: Vec<(&'static str, Value)>,
    ) -> Self {
        Self { store, policies, other_settings, own: Mutex::default() }
    }

    fn hash(&self, value: &Value) -> String {
        let hash =
            KeyHash::of_parts(&[self.store.secret().as_bytes(), value.to_string().as_bytes()]);
        format!("{:016x}", hash.prefix())
    }

    fn read_own(&self, version: u64) -> Own {
        let mut hashes = Hashes::new();
        for (name, value) in &self.other_settings {
            hashes.insert(name.to_string(), self.hash(value));
        }
        for (path, table) in self.policies.get().tables() {
            for (key, value) in table {
                hashes.insert(format!("{path}.{key}"), self.hash(value));
            }
            hashes.insert(path, String::new());
        }
        Own { version, hash: self.hash(&json!(hashes)), hashes, compared: BTreeSet::new() }
    }

    /// Publishes this node's settings if need be, and compares those of each other node once.
    pub(super) async fn check(&self, members: &[Member]) {
        let mut own = self.own.lock().await;
        let version = self.policies.version();
        own.take_if(|own| own.version != version);
        let own = own.get_or_insert_with(|| self.read_own(version));
        own.compared.retain(|(node, _)| members.iter().any(|member| member.node == *node));

        for member in
            members.iter().filter(|member| member.settings_hash.as_ref() != Some(&own.hash))
        {
            if member.node == self.store.node() {
                let _tried_again_next_round =
                    self.store.publish_settings(&own.hashes, &own.hash).await;
            } else if let Some(hash) = &member.settings_hash
                && !own.compared.contains(&(member.node, hash.clone()))
                && let Ok(Some(theirs)) = self.store.settings_of(member.node).await
            {
                own.compared.insert((member.node, hash.clone()));
                warn(&member.address, differences(&own.hashes, &theirs));
            }
        }
    }
}

fn differences(own: &Hashes, theirs: &Hashes) -> Vec<String> {
    let paths: BTreeSet<&String> = own.keys().chain(theirs.keys()).collect();
    let describe = |path: &String| match (own.get(path), theirs.get(path)) {
        (Some(_), None) => Some(format!("{path} is set only here")),
        (None, Some(_)) => Some(format!("{path} is set only there")),
        (here, there) => (here != there).then(|| format!("{path} differs")),
    };
    paths.into_iter().filter_map(describe).collect()
}

fn warn(address: &str, mut differences: Vec<String>) {
    if differences.len() > NAMED {
        let more = differences.drain(NAMED..).count();
        differences.push(format!("and {more} more"));
    }
    if !differences.is_empty() {
        tracing::warn!(
            "this node's config and that of {address} disagree, so a queue behaves by whichever has it: {}",
            differences.join("; ")
        );
    }
}
