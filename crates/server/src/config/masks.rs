//! Secrets in a policy are shown as masks, and a mask that is sent back means "keep".

use doggedly_core::PolicyError;
use serde_json::Value;
use url::Url;

use super::{Object, Resolved};
use crate::sink::URL_KEYS;

const MASK: &str = "********";
/// Each signing secret's mask has its position, so that a rotation can say which ones stay.
fn secret_mask(position: usize) -> String {
    format!("{MASK}{}", position + 1)
}

fn url_of(value: &Value) -> Option<Url> {
    value.as_str()?.parse().ok()
}

/// Words in the name of a query's parameter that say that it is a secret.
const SECRET_NAMES: [&str; 7] = ["auth", "code", "key", "pass", "secret", "sig", "token"];
/// A value of this length is taken for one, whatever its name.
const SECRET_LENGTH: usize = 16;

/// The parameters of a query as they are written, so that a signature over them stays valid.
fn parameters(url: &Url) -> impl Iterator<Item = &str> {
    url.query().into_iter().flat_map(|query| query.split('&'))
}

fn masked_parameter(parameter: &str) -> String {
    let Some((name, value)) = parameter.split_once('=') else {
        return if parameter.len() >= SECRET_LENGTH { MASK } else { parameter }.into();
    };
    let is_named_so = SECRET_NAMES.iter().any(|word| name.to_ascii_lowercase().contains(word));
    if is_named_so || value.len() >= SECRET_LENGTH {
        format!("{name}={MASK}")
    } else {
        parameter.into()
    }
}

/// A user with no password is an API key.
fn masked_url(url: &Url) -> Url {
    let mut masked = url.clone();
    if url.password().is_some() {
        let _ = masked.set_password(Some(MASK));
    } else if !url.username().is_empty() {
        let _ = masked.set_username(MASK);
    }
    let query: Vec<String> = parameters(url).map(masked_parameter).collect();
    masked.set_query(url.query().map(|_| query.join("&")).as_deref());
    masked
}

/// `sent` with the secrets of `old` in place of its masks. They are kept only for the host that they were meant for.
fn restored_url(sent: &Url, old: Option<Url>) -> Option<Url> {
    let old = old.filter(|old| (old.host(), old.port()) == (sent.host(), sent.port()));
    let mut url = sent.clone();
    if sent.password() == Some(MASK) {
        url.set_password(Some(old.as_ref()?.password()?)).ok()?;
    }
    if sent.username() == MASK {
        url.set_username(old.as_ref()?.username()).ok()?;
    }
    let mut known: Vec<&str> = old.iter().flat_map(parameters).collect();
    let mut query = Vec::new();
    for parameter in parameters(sent) {
        query.push(if parameter.ends_with(MASK) {
            known.remove(known.iter().position(|old| masked_parameter(old) == parameter)?)
        } else {
            parameter
        });
    }
    url.set_query(sent.query().map(|_| query.join("&")).as_deref());
    Some(url)
}

pub(super) fn masked(mut policy: Value) -> Value {
    let Some(sink) = policy.get_mut("sink").and_then(Value::as_object_mut) else { return policy };
    for (key, value) in sink {
        match (key.as_str(), value) {
            ("secrets", Value::Array(secrets)) => {
                *secrets = (0..secrets.len()).map(|position| secret_mask(position).into()).collect()
            }
            ("headers", Value::Object(headers)) => headers
                .values_mut()
                .filter(|value| !value.is_null())
                .for_each(|value| *value = MASK.into()),
            (key, value) if URL_KEYS.contains(&key) => {
                if let Some(url) = url_of(value)
                    .map(|url| masked_url(&url))
                    .filter(|url| url.as_str().contains(MASK))
                {
                    *value = url.as_str().into();
                }
            }
            _ => {}
        }
    }
    policy
}

/// Keeps the secrets that masks in `policy` stand for. An inherited one stays inherited, so it never
/// reaches an export, and still follows the config file.
pub(crate) fn unmask(policy: &mut Object, before: Option<&Resolved>) -> Result<(), PolicyError> {
    let Some(before) = before else { return restore(policy, &Object::new()) };
    drop_inherited(policy, &masked(before.merged.clone().into()), &before.own.clone().into());
    restore(policy, &before.own)
}

fn drop_inherited(sent: &mut Object, shown: &Value, own: &Value) {
    sent.retain(|key, value| match value {
        Value::Object(table) => {
            drop_inherited(table, &shown[key], &own[key]);
            true
        }
        _ => own.get(key).is_some() || *value != shown[key] || !value.to_string().contains(MASK),
    });
}

fn restore(policy: &mut Object, before: &Object) -> Result<(), PolicyError> {
    let Some(sink) = policy.get_mut("sink").and_then(Value::as_object_mut) else { return Ok(()) };
    let before = before.get("sink").unwrap_or(&Value::Null);
    for (key, value) in sink {
        let old = &before[key];
        let kept = |secret: Option<Value>| {
            secret.ok_or_else(|| PolicyError(format!("sink.{key}: a mask stands where there is no secret to keep; give the secret itself")))
        };
        match (key.as_str(), value) {
            ("secrets", Value::Array(secrets)) => {
                for secret in secrets
                    .iter_mut()
                    .filter(|secret| secret.as_str().is_some_and(|text| text.starts_with(MASK)))
                {
                    let mut known = old.as_array().into_iter().flatten().enumerate();
                    *secret = kept(
                        known
                            .find(|(position, _)| *secret == secret_mask(*position))
                            .map(|(_, old)| old.clone()),
                    )?;
                }
            }
            ("headers", Value::Object(headers)) => {
                for (name, value) in headers.iter_mut().filter(|(_, value)| **value == MASK) {
                    *value = kept(old.get(name).cloned())?;
                }
            }
            (key, value) if URL_KEYS.contains(&key) => {
                if let Some(url) = url_of(value).filter(|url| url.as_str().contains(MASK)) {
                    *value = kept(restored_url(&url, url_of(old)).map(|url| url.as_str().into()))?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
