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
                if let Some(mut url) = url_of(value).filter(|url| url.password().is_some()) {
                    let _ = url.set_password(Some(MASK));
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
                if let Some(mut url) = url_of(value).filter(|url| url.password() == Some(MASK)) {
                    // A password is kept only for the host that it was meant for.
                    let old = url_of(old)
                        .filter(|old| (old.host(), old.port()) == (url.host(), url.port()));
                    let restored = old.and_then(|old| url.set_password(Some(old.password()?)).ok());
                    *value = kept(restored.map(|()| url.as_str().into()))?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}
