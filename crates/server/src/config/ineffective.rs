//! Settings of a queue that would do nothing beside its others.

use doggedly_core::DEFAULT_RESEND_INTERVAL;
use doggedly_wire::Span;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Object;
use crate::sink::{URL_KEYS, is_reserved_header};

/// One of a queue's own settings that has no effect.
#[derive(Debug, PartialEq)]
pub(super) struct Ineffective {
    path: Vec<String>,
    why: String,
    /// The value that has been in force in its place. `None` if that is to leave it out.
    in_force: Option<Value>,
}

impl Ineffective {
    fn new(path: &[&str], why: impl Into<String>) -> Self {
        Self {
            path: path.iter().map(|&part| part.into()).collect(),
            why: why.into(),
            in_force: None,
        }
    }

    /// Makes the settings say what is in force.
    pub(super) fn mend(&self, own: &mut Object) {
        let (name, tables) = self.path.split_last().expect("a path has a part");
        let table = tables.iter().try_fold(own, |table, name| table.get_mut(name)?.as_object_mut());
        match (table, &self.in_force) {
            (Some(table), Some(value)) => drop(table.insert(name.clone(), value.clone())),
            (Some(table), None) => drop(table.remove(name)),
            (None, _) => {}
        }
    }
}

impl std::fmt::Display for Ineffective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.path.join("."), self.why)
    }
}

fn span(value: &Value) -> Option<Span> {
    Span::deserialize(value).ok()
}

/// Finds them among a queue's `own` settings. `merged` has those that it inherits too.
pub(super) fn find(own: &Object, merged: &Object) -> Vec<Ineffective> {
    let own = Value::from(own.clone());
    let merged = Value::from(merged.clone());
    let has_sink = !merged["sink"].is_null();
    let mut found = in_any_queue(&own, &merged);
    if has_sink && !own["lease"].is_null() {
        found.push(Ineffective::new(
            &["lease"],
            "a sink's lease follows from sink.timeout; remove lease",
        ));
    }
    if !has_sink && !own["pool"]["me"].is_null() {
        found.push(Ineffective::new(
            &["pool", "me"],
            "it says which member the queue's sink is, and there is no sink; remove it",
        ));
    }
    if merged["sink"]["batch"].as_u64().is_some_and(|batch| batch > 1)
        && !own["sink"]["content_type"].is_null()
    {
        found.push(Ineffective::new(
            &["sink", "content_type"],
            "a batch is always sent as JSON; remove it, or set sink.batch to 1",
        ));
    }
    found
}

/// Finds those that would do nothing for any queue that inherits them.
pub(super) fn find_in_defaults(defaults: &Object) -> Vec<Ineffective> {
    let defaults = Value::from(defaults.clone());
    in_any_queue(&defaults, &defaults)
}

fn in_any_queue(own: &Value, merged: &Value) -> Vec<Ineffective> {
    let mut found = Vec::new();
    let has_header = |settings: &Value, wanted: &str| {
        let mut headers = settings["sink"]["headers"].as_object().into_iter().flatten();
        headers.any(|(name, value)| name.eq_ignore_ascii_case(wanted) && !value.is_null())
    };
    for key in URL_KEYS {
        let Some(mut url) = own["sink"][key].as_str().and_then(|url| url.parse::<Url>().ok())
        else {
            continue;
        };
        let mut instead = |url: &Url, why| {
            found.push(Ineffective {
                in_force: Some(url.as_str().into()),
                ..Ineffective::new(&["sink", key], why)
            });
        };
        if url.fragment() == Some("insecure") {
            url.set_fragment(None);
            instead(
                &url,
                "certificates are always checked; remove #insecure, and give this server SSL_CERT_FILE with the receiver's certificate",
            );
        }
        if has_header(own, "authorization")
            && (!url.username().is_empty() || url.password().is_some())
        {
            let _ = (url.set_username(""), url.set_password(None));
            instead(&url, "it has a login, and sink.headers has an authorization too; remove one");
        }
    }
    for (name, value) in own["sink"]["headers"].as_object().into_iter().flatten() {
        if is_reserved_header(name) && !value.is_null() {
            found.push(Ineffective::new(
                &["sink", "headers", name],
                "the sink sets this header itself; remove it",
            ));
        }
    }
    if has_header(merged, "content-type") && !own["sink"]["content_type"].is_null() {
        found.push(Ineffective::new(
            &["sink", "content_type"],
            "sink.headers has a content-type, which wins; remove one",
        ));
    }

    let default_interval = Value::from(DEFAULT_RESEND_INTERVAL);
    let interval = Some(&merged["resend"]["interval"])
        .filter(|given| !given.is_null())
        .unwrap_or(&default_interval);
    let mut bounds = vec![(
        vec!["resend", "backoff"],
        &own["resend"]["backoff"],
        "resend.interval".into(),
        interval,
    )];
    for outcome in ["failed", "not_ready", "busy"] {
        let backoff = &own["retry"][outcome];
        bounds.push((
            vec!["retry", outcome, "base"],
            &backoff["base"],
            format!("retry.{outcome}.max"),
            &backoff["max"],
        ));
    }
    for (path, value, bound_name, bound) in bounds {
        if let (Some(length), Some(longest)) = (span(value), span(bound))
            && length > longest
        {
            let why = format!(
                "{length} is longer than {bound_name}, which is {longest}; lower the one or raise the other"
            );
            found.push(Ineffective {
                in_force: Some(bound.clone()),
                ..Ineffective::new(&path, why)
            });
        }
    }
    found
}
