//! The HTTP sink's own settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use doggedly_wire::limits::check_headers;
use doggedly_wire::{Outcome, Timestamp};
use http::uri::InvalidUri;
use http::{HeaderValue, StatusCode, Uri};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Position, Url};
use utoipa::ToSchema;

use super::signature;
use crate::ineffective::Ineffective;
use crate::masks::{masked_url, url_of};
use crate::values::{Endpoint, Secret};

/// Headers that are about the connection or that the sink vouches for, and so not a message's to set.
const RESERVED_HEADERS: [&str; 13] = [
    "connection",
    "content-length",
    "doggedly-deliveries",
    "expect",
    "host",
    "keep-alive",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-signature",
    "webhook-timestamp",
];

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Settings {
    pub(super) url: Endpoint,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) preflight_url: Option<Endpoint>,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, Secret>,
    #[serde(default)]
    pub(super) secrets: Vec<Secret>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) old_secrets: Vec<OldSecret>,
    #[serde(default)]
    pub(super) confirm: bool,
    #[serde(default)]
    pub(super) statuses: BTreeMap<String, Outcome>,
    #[serde(default)]
    pub(super) outcome_header: bool,
    #[serde(default = "json")]
    pub(super) content_type: String,
}

/// A secret that signs beside the others until a time.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OldSecret {
    pub(super) secret: Secret,
    #[schema(value_type = String)]
    pub(super) until: Timestamp,
}

fn json() -> String {
    "application/json".into()
}

/// Where to post, and the credentials that stood in the URL.
#[derive(Debug)]
pub(super) struct Destination {
    pub(super) uri: Uri,
    pub(super) authorization: Option<HeaderValue>,
    /// The URL with masks for its secrets.
    pub(super) shown: Arc<str>,
}

impl Destination {
    pub(super) fn new(url: &Url) -> Result<Self, InvalidUri> {
        let uri =
            format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery])
                .parse()?;
        let shown = masked_url(url).as_str().into();
        if !has_login(url) {
            return Ok(Self { uri, authorization: None, shown });
        }
        let credentials = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let decoded: Vec<u8> = percent_encoding::percent_decode_str(&credentials).collect();
        let authorization = format!("Basic {}", STANDARD.encode(decoded)).parse().ok();
        Ok(Self { uri, authorization, shown })
    }
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

/// Whether the sink would pass over a header of this name.
pub(super) fn is_reserved_header(name: &str) -> bool {
    RESERVED_HEADERS.iter().any(|reserved| reserved.eq_ignore_ascii_case(name))
}

impl Settings {
    pub(super) fn check(&self) -> Result<(), String> {
        Destination::new(&self.url.0).map_err(|error| format!("url: {error}"))?;
        if let Some(preflight) = &self.preflight_url {
            Destination::new(&preflight.0).map_err(|error| format!("preflight_url: {error}"))?;
        }
        for (position, secret) in self.secrets.iter().enumerate() {
            signature::key(secret).map_err(|cause| format!("secrets[{position}]: {cause}"))?;
        }
        for (position, old) in self.old_secrets.iter().enumerate() {
            signature::key(&old.secret)
                .map_err(|cause| format!("old_secrets[{position}]: {cause}"))?;
        }
        check_headers(self.headers.iter().map(|(name, value)| (name.as_str(), value.0.as_str())))?;
        if HeaderValue::from_bytes(self.content_type.as_bytes()).is_err() {
            return Err("content_type: has a control character".into());
        }
        for (status, outcome) in &self.statuses {
            if status.parse::<StatusCode>().is_err() {
                return Err(format!("statuses: {status:?} is not an HTTP status, such as \"409\""));
            }
            if *outcome == Outcome::LeaseExpired {
                return Err(format!("statuses.{status}: only the server says lease_expired"));
            }
        }
        Ok(())
    }
}

pub(super) fn find_ineffective(own: &Value, merged: &Value) -> Vec<Ineffective> {
    let mut found = Vec::new();
    for key in ["url", "preflight_url"] {
        if let Some(mut url) = url_of(&own[key])
            && has_login(&url)
            && has_header(own, "authorization")
        {
            let _ = url.set_username("");
            let _ = url.set_password(None);
            url.set_fragment(None);
            let why = "it has a login, and sink.headers has an authorization too; remove one";
            found.push(Ineffective::new(&["sink", key], why).with_in_force(url.as_str().into()));
        }
    }
    for (name, value) in own["headers"].as_object().into_iter().flatten() {
        if is_reserved_header(name) && !value.is_null() {
            found.push(Ineffective::new(
                &["sink", "headers", name],
                "the sink sets this header itself; remove it",
            ));
        }
    }
    if !own["content_type"].is_null() {
        let path = ["sink", "content_type"];
        if has_header(merged, "content-type") {
            found.push(Ineffective::new(
                &path,
                "sink.headers has a content-type, which wins; remove one",
            ));
        }
        if merged["batch"].as_u64().is_some_and(|batch| batch > 1) {
            let why = "a batch is always sent as JSON; remove it, or set sink.batch to 1";
            found.push(Ineffective::new(&path, why).unless_inherited());
        }
    }
    found
}

fn has_header(table: &Value, wanted: &str) -> bool {
    let mut headers = table["headers"].as_object().into_iter().flatten();
    headers.any(|(name, value)| name.eq_ignore_ascii_case(wanted) && !value.is_null())
}
