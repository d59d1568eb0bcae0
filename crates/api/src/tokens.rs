//! Who may do what.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use doggedly_engine::{AllowedQueues, Error};
use doggedly_wire::Code;
use serde::Deserialize;

/// What kind of thing a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// Send messages.
    Send,
    /// Claim and settle them.
    Work,
    /// Look.
    Read,
    /// Cancel, retry, replay, pause and resume.
    Operate,
    /// Everything.
    Admin,
}

impl Scope {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What one token may do.
#[derive(Debug)]
pub struct Grant {
    scopes: Vec<Scope>,
    queues: AllowedQueues,
}

impl Grant {
    /// Refuses unless it has this scope.
    pub fn require(&self, scope: Scope) -> Result<(), Error> {
        if !self.scopes.iter().any(|&held| held == scope || held == Scope::Admin) {
            let scope = scope.name();
            return Err(Error::new(Code::Forbidden, format!("the token lacks the scope {scope}")));
        }
        Ok(())
    }

    /// Refuses unless it is for this queue.
    pub fn require_queue(&self, name: &str) -> Result<(), Error> {
        if !self.covers(name) {
            return Err(Error::new(
                Code::Forbidden,
                format!("the token is not for queue {name:?}"),
            ));
        }
        Ok(())
    }

    /// Whether it is for this queue.
    pub fn covers(&self, queue: &str) -> bool {
        self.queues.has(queue)
    }

    pub(crate) fn queues(&self) -> AllowedQueues {
        self.queues.clone()
    }

    pub(crate) fn scope_names(&self) -> Vec<String> {
        self.scopes.iter().copied().map(Scope::name).collect()
    }

    pub(crate) fn covers_all(&self) -> bool {
        self.queues.has_all()
    }
}

/// A token that has an access key. A request names the key, and is signed with the token.
#[derive(Clone)]
pub struct Signer {
    /// The token.
    pub secret: Arc<str>,
    /// What the token may do.
    pub grant: Arc<Grant>,
}

impl fmt::Debug for Signer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.grant.fmt(f)
    }
}

/// The tokens, as digests: those have one length, so comparing them gives nothing away.
#[derive(Clone, Debug)]
pub struct Tokens {
    known: Vec<(Digest, Arc<Grant>)>,
    /// By access key.
    signers: HashMap<String, Signer>,
    /// What everyone may do while there are no tokens.
    open: Arc<Grant>,
}

impl Default for Tokens {
    fn default() -> Self {
        Self {
            known: Vec::new(),
            signers: HashMap::new(),
            open: Arc::new(Grant { scopes: vec![Scope::Admin], queues: AllowedQueues::default() }),
        }
    }
}

impl Tokens {
    /// Adds a token for the queues that match these patterns, or for all. Returns false if it is there already.
    #[must_use]
    pub fn add(&mut self, token: &str, scopes: Vec<Scope>, patterns: Option<Vec<String>>) -> bool {
        if !self.is_empty() && self.grant(Some(token)).is_some() {
            return false;
        }
        let queues = AllowedQueues::from(patterns);
        self.known.push((digest(&SHA256, token.as_bytes()), Arc::new(Grant { scopes, queues })));
        true
    }

    /// Gives a token that has been added an access key. Returns false if another token has that key.
    #[must_use]
    pub fn add_access_key(&mut self, access_key: String, token: &str) -> bool {
        let grant = self.grant(Some(token)).expect("the token has been added");
        self.signers.insert(access_key, Signer { secret: token.into(), grant }).is_none()
    }

    /// The token that has this access key.
    pub fn signer(&self, access_key: &str) -> Option<Signer> {
        self.signers.get(access_key).cloned()
    }

    /// Whether there are none, so that everyone may do everything.
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// What the bearer of `token` may do, if anything.
    pub fn grant(&self, token: Option<&str>) -> Option<Arc<Grant>> {
        if self.is_empty() {
            return Some(self.open.clone());
        }
        let shown = digest(&SHA256, token?.as_bytes());
        // Every token is compared, so that the time taken doesn't tell which one matched.
        let mut found = None;
        for (known, grant) in &self.known {
            if verify_slices_are_equal(known.as_ref(), shown.as_ref()).is_ok() {
                found = Some(grant.clone());
            }
        }
        found
    }
}
