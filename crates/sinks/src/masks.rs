//! Secrets in a sink's table are shown as masks, and a mask that is sent back means "keep".

use serde_json::Value;
use url::Url;

use crate::Object;
use crate::fields::{Field, Fields, Role};
use crate::values::Address;

const MASK: &str = "********";

/// The mask of a secret in a list has its position, so that a rotation can say which ones stay.
fn secret_mask(position: Option<usize>) -> String {
    match position {
        Some(position) => format!("{MASK}{}", position + 1),
        None => MASK.into(),
    }
}

pub(crate) fn url_of(value: &Value) -> Option<Url> {
    let text = value.as_str()?;
    Address::url_of(text).or_else(|| text.parse().ok())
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
pub(crate) fn masked_url(url: &Url) -> Url {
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

/// Puts masks in place of the secrets in a sink's table.
pub(crate) fn mask(fields: &Fields, table: &mut Value) {
    for field in fields.find(table) {
        let Some(value) = table.pointer_mut(&field.pointer) else { continue };
        match field.role {
            Role::Secret => *value = secret_mask(field.position).into(),
            Role::Endpoint => {
                if let Some(url) = url_of(value).map(|url| masked_url(&url))
                    && url.as_str().contains(MASK)
                {
                    *value = url.as_str().into();
                }
            }
            Role::File => {}
        }
    }
}

/// Drops from `sent` each masked setting that the queue only inherits, and that comes back as it was `shown`.
pub(crate) fn drop_inherited(sent: &mut Object, shown: &Value, own: &Value) {
    sent.retain(|key, value| {
        if let Value::Object(table) = value {
            drop_inherited(table, &shown[key], &own[key]);
            return true;
        }
        let is_inherited = own.get(key).is_none() && *value == shown[key];
        !(is_inherited && value.to_string().contains(MASK))
    });
}

/// Puts the secrets of the table `before` in place of the masks in `sent`. An error starts with the setting's name.
pub(crate) fn restore(fields: &Fields, sent: &mut Value, before: &Value) -> Result<(), String> {
    let known = fields.find(before);
    for field in fields.find(sent) {
        let Some(value) = sent.pointer_mut(&field.pointer) else { continue };
        let kept = match field.role {
            Role::Secret if is_secret_mask(&field, value) => {
                let is_meant = |old: &&Field| match field.position {
                    Some(_) => old.name == field.name && *value == secret_mask(old.position),
                    None => old.pointer == field.pointer,
                };
                known.iter().find(is_meant).and_then(|old| before.pointer(&old.pointer)).cloned()
            }
            Role::Endpoint
                if let Some(url) = url_of(value).filter(|url| url.as_str().contains(MASK)) =>
            {
                let old = before.pointer(&field.pointer).and_then(url_of);
                restored_url(&url, old).map(|url| url.as_str().into())
            }
            _ => continue,
        };
        *value = kept.ok_or_else(|| {
            format!(
                "{}: a mask stands where there is no secret to keep; give the secret itself",
                field.name
            )
        })?;
    }
    Ok(())
}

fn is_secret_mask(field: &Field, value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    if field.position.is_some() { text.starts_with(MASK) } else { text == MASK }
}
