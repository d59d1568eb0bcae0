//! The config file's policies as of its last reload.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::RwLock;

use super::policies::Policies;

#[derive(Debug)]
pub(crate) struct CurrentPolicies {
    policies: RwLock<Arc<Policies>>,
    version: AtomicU64,
}

impl CurrentPolicies {
    pub(crate) fn new(policies: Arc<Policies>) -> Self {
        Self { policies: RwLock::new(policies), version: AtomicU64::new(0) }
    }

    pub(crate) fn get(&self) -> Arc<Policies> {
        self.policies.read().clone()
    }

    /// Rises with each reload. Read it before the policies, so that no reload is missed.
    pub(crate) fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    pub(crate) fn replace(&self, policies: Arc<Policies>) {
        *self.policies.write() = policies;
        self.version.fetch_add(1, SeqCst);
    }
}
