//! Gives an HTTP sink a new secret to sign with, and has its old ones stop by themselves.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use doggedly_wire::{Span, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::settings::OldSecret;

/// A rotation that has yet to be applied.
#[derive(Debug)]
pub struct Rotated {
    /// The new secret.
    pub secret: String,
    /// A merge patch for the queue's `sink` table.
    pub patch: Value,
}

/// `own` and `merged` are the queue's `sink` table, without and with what it inherits.
pub fn rotate_secret(own: &Value, merged: &Value, overlap: Span) -> Result<Rotated, String> {
    let has_any =
        |table: &Value, key: &str| table[key].as_array().is_some_and(|list| !list.is_empty());
    let inherits = |key| has_any(merged, key) && own.get(key).is_none();
    // Copied into the queue's own policy, such a secret would be in its export.
    if !overlap.is_zero() && (inherits("secrets") || inherits("old_secrets")) {
        return Err(
            "the sink signs with a secret of the config file's defaults; rotate it there, or give an overlap of 0s"
                .into(),
        );
    }
    // Receivers go by the wall clock, as signatures do.
    let now = Timestamp::now();
    let until = now + overlap.duration();
    let mut old_secrets = Vec::<OldSecret>::deserialize(&own["old_secrets"]).unwrap_or_default();
    for secret in Vec::deserialize(&own["secrets"]).unwrap_or_default() {
        old_secrets.push(OldSecret { secret, until });
    }
    for old in &mut old_secrets {
        old.until = old.until.min(until);
    }
    old_secrets.retain(|old| old.until > now);

    let mut key = [0; 32];
    aws_lc_rs::rand::fill(&mut key).expect("the system has randomness");
    let secret = format!("whsec_{}", STANDARD.encode(key));
    let patch = json!({ "secrets": [secret], "old_secrets": old_secrets });
    Ok(Rotated { secret, patch })
}
