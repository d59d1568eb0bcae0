//! Who may do what.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::digest::{Digest, SHA256, digest};
use doggedly_wire::lenient::AnyCase;
use serde::Deserialize;
use wildmatch::WildMatch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scope {
    Send,
    Work,
    Read,
    Admin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    token: Option<String>,
    token_file: Option<PathBuf>,
    scopes: Vec<AnyCase<Scope>>,
    queues: Option<Vec<String>>,
}

/// What one token may do.
#[derive(Debug)]
pub(crate) struct Grant {
    scopes: Vec<Scope>,
    /// `None` for all queues.
    queues: Option<Vec<WildMatch>>,
}

impl Grant {
    pub(crate) fn has(&self, scope: Scope) -> bool {
        self.scopes.iter().any(|&held| held == scope || held == Scope::Admin)
    }

    pub(crate) fn covers(&self, queue: &str) -> bool {
        self.queues
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(queue)))
    }

    pub(crate) fn covers_all(&self) -> bool {
        self.queues.is_none()
    }
}

/// The tokens, as digests: those have one length, so comparing them gives nothing away.
#[derive(Clone, Debug)]
pub(crate) struct Tokens {
    known: Vec<(Digest, Arc<Grant>)>,
    /// What everyone may do while there are no tokens.
    open: Arc<Grant>,
}

impl Tokens {
    pub(super) fn new(sections: Vec<Section>, folder: &Path) -> Result<Self, String> {
        let mut tokens = Self {
            known: Vec::new(),
            open: Arc::new(Grant { scopes: vec![Scope::Admin], queues: None }),
        };
        for (index, section) in sections.into_iter().enumerate() {
            tokens.add(section, folder).map_err(|cause| format!("tokens[{index}]{cause}"))?;
        }
        Ok(tokens)
    }

    fn add(&mut self, section: Section, folder: &Path) -> Result<(), String> {
        let text = match (section.token, section.token_file.map(|path| folder.join(path))) {
            (Some(token), None) => token.into(),
            (None, Some(path)) => super::read_text(&path)
                .map_err(|cause| format!(".token_file: {}: {cause}", path.display()))?,
            _ => return Err(": give either token or token_file".into()),
        };
        let token = text.trim();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(": a token is one word of visible ASCII characters".into());
        }
        if section.scopes.is_empty() {
            return Err(".scopes: name at least one of send, work, read and admin".into());
        }
        if !self.known.is_empty() && self.grant(Some(token)).is_some() {
            return Err(": the same token is given twice".into());
        }
        let patterns =
            section.queues.filter(|patterns| !patterns.iter().any(|pattern| pattern == "*"));
        let queues = patterns
            .map(|patterns| patterns.iter().map(|pattern| WildMatch::new(pattern)).collect());
        self.known.push((
            digest(&SHA256, token.as_bytes()),
            Arc::new(Grant {
                scopes: section.scopes.iter().map(|scope| scope.0).collect(),
                queues,
            }),
        ));
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// What the bearer of `token` may do, if anything.
    pub(crate) fn grant(&self, token: Option<&str>) -> Option<Arc<Grant>> {
        if self.is_empty() {
            return Some(self.open.clone());
        }
        let shown = digest(&SHA256, token?.as_bytes());
        let matching = self
            .known
            .iter()
            .filter(|(known, _)| verify_slices_are_equal(known.as_ref(), shown.as_ref()).is_ok());
        matching.fold(None, |_, (_, grant)| Some(grant.clone()))
    }
}
