//! The queues that a caller may see.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

/// Patterns of queues' names, or `None` for all queues.
type Patterns = Option<Vec<String>>;

/// The queues that a token is for: by default, all. It goes with a call to other nodes as its patterns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Patterns", into = "Patterns")]
pub struct AllowedQueues(Option<Arc<[WildMatch]>>);

impl AllowedQueues {
    /// Whether this queue is one of them.
    pub fn has(&self, queue: &str) -> bool {
        let Some(patterns) = &self.0 else { return true };
        patterns.iter().any(|pattern| pattern.matches(queue))
    }

    /// Whether every queue is.
    pub fn has_all(&self) -> bool {
        self.0.is_none()
    }
}

impl From<Patterns> for AllowedQueues {
    fn from(patterns: Patterns) -> Self {
        let narrowing = patterns.filter(|texts| !texts.iter().any(|text| text == "*"));
        Self(narrowing.map(|texts| texts.iter().map(|text| WildMatch::new(text)).collect()))
    }
}

impl From<AllowedQueues> for Patterns {
    fn from(allowed: AllowedQueues) -> Self {
        allowed.0.map(|patterns| patterns.iter().map(WildMatch::pattern).collect())
    }
}
