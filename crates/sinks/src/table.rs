//! What can be said of a policy's `sink` table as it was written. It may be incomplete, or wrong.

use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use doggedly_core::PolicyError;
use serde_json::Value;

use crate::fields::{Fields, Role};
use crate::ineffective::Ineffective;
use crate::kind::Kind;
use crate::kinds::KINDS;
use crate::masks::{self, url_of};

/// Those of all kinds, since a table's kind may be said only in the defaults.
static FIELDS: LazyLock<Fields> = LazyLock::new(|| {
    let mut all = Fields::default();
    for kind in KINDS.iter() {
        all.add(&kind.fields);
    }
    all
});

/// The `type` of a sink that copies messages to other queues. The engine does that itself, so it is no [`Kind`].
pub const TOPIC: &str = "topic";

/// Whether a table makes its queue a topic.
pub fn is_topic(table: &Value) -> bool {
    table["type"].as_str().is_some_and(|name| name.eq_ignore_ascii_case(TOPIC))
}

/// The kind that a table is of: by its `type`, or else by its endpoint's scheme, or else by its keys.
pub(crate) fn kind_of(table: &Value) -> &'static Kind {
    let by_type = || {
        let name = table["type"].as_str()?;
        KINDS.iter().find(|kind| kind.name.eq_ignore_ascii_case(name))
    };
    let by_scheme = || {
        KINDS.iter().find(|kind| {
            let mut urls = required_endpoints(kind, table).filter_map(url_of);
            urls.any(|url| kind.schemes.contains(&url.scheme()))
        })
    };
    let by_keys = || {
        let mut keys = table.as_object()?.keys().filter(|key| !KINDS[0].has_key(key));
        keys.find_map(|key| KINDS.iter().find(|kind| kind.has_key(key)))
    };
    by_type().or_else(by_scheme).or_else(by_keys).unwrap_or(&KINDS[0])
}

/// What `table` gives for the endpoints that a kind requires.
fn required_endpoints<'a>(kind: &Kind, table: &'a Value) -> impl Iterator<Item = &'a Value> {
    let required = kind
        .fields
        .find(&kind.least_settings)
        .into_iter()
        .filter(|field| field.role == Role::Endpoint);
    required.filter_map(|field| table.pointer(&field.pointer))
}

/// Whether it has an endpoint.
pub fn has_endpoint(table: &Value) -> bool {
    FIELDS.find(table).iter().any(|field| field.role == Role::Endpoint)
}

/// Whether it has an endpoint that its kind requires. Defaults may hold the rest, for the queues that give that.
pub fn is_aimed(table: &Value) -> bool {
    required_endpoints(kind_of(table), table).next().is_some()
}

/// Adds the least that a queue could add to these defaults, so that they can be checked.
pub fn complete(defaults: &mut Value) {
    let kind = kind_of(defaults);
    if let (Value::Object(table), Value::Object(least)) = (defaults, &kind.least_settings) {
        for (key, value) in least {
            table.entry(key).or_insert_with(|| value.clone());
        }
    }
}

/// Drops the inherited settings that only another kind has, since defaults may be for sinks of several kinds.
pub fn drop_those_of_other_kinds(merged: &mut Value, own: &Value) {
    let kind = kind_of(merged);
    let is_of_another =
        |key: &str| !kind.has_key(key) && KINDS.iter().any(|other| other.has_key(key));
    if let Value::Object(table) = merged {
        table.retain(|key, _| own.get(key).is_some() || !is_of_another(key));
    }
}

/// Refuses a table from the API that names a file.
pub fn refuse_files(table: &Value) -> Result<(), PolicyError> {
    match FIELDS.find(table).iter().find(|field| field.role == Role::File) {
        Some(field) => Err(PolicyError(format!(
            "sink.{}: a setting that names a file is taken from the config file only; set it there",
            field.name
        ))),
        None => Ok(()),
    }
}

/// Refuses a table from the API that would send a login of the config file elsewhere than that file says.
pub fn refuse_borrowed_login(
    own: &Value,
    inherited: &Value,
    merged: &Value,
) -> Result<(), PolicyError> {
    let Some(login) = kind_of(merged).login else { return Ok(()) };
    if merged.pointer(login.secret).is_none() || own.pointer(login.secret).is_some() {
        return Ok(());
    }
    let text = |table: &Value, pointer: &str| match table.pointer(pointer) {
        None | Some(Value::Bool(false)) => String::new(),
        Some(value) => value.to_string().to_ascii_lowercase(),
    };
    let name = |pointer: &str| format!("sink{}", pointer.replace('/', "."));
    match login.bound_to.iter().find(|pointer| text(merged, pointer) != text(inherited, pointer)) {
        Some(changed) => Err(PolicyError(format!(
            "{}: the queue inherits {}, so only the config file may set this; set it there, or give the queue a login of its own",
            name(changed),
            name(login.secret)
        ))),
        None => Ok(()),
    }
}

/// Makes the paths in a table of the config file relative to that file's `folder`, and checks that they can be read.
pub fn locate_files(table: &mut Value, folder: &Path) -> Result<(), String> {
    for field in FIELDS.find(table).iter().filter(|field| field.role == Role::File) {
        if let Some(Value::String(path)) = table.pointer_mut(&field.pointer) {
            *path = folder.join(&path).display().to_string();
            File::open(&path).map_err(|error| format!("sink.{}: {path}: {error}", field.name))?;
        }
    }
    Ok(())
}

/// Finds those of its `own` settings that would do nothing. `merged` has the inherited ones too.
pub fn find_ineffective(own: &Value, merged: &Value) -> Vec<Ineffective> {
    let mut found = Vec::new();
    for field in FIELDS.find(own).iter().filter(|field| field.role == Role::Endpoint) {
        if let Some(mut url) = own.pointer(&field.pointer).and_then(url_of)
            && url.fragment() == Some("insecure")
        {
            url.set_fragment(None);
            let why = "certificates are always checked; remove #insecure, and give this server SSL_CERT_FILE with the receiver's certificate";
            found.push(
                Ineffective::new(&["sink", &field.name], why).with_in_force(url.as_str().into()),
            );
        }
    }
    found.extend((kind_of(merged).find_ineffective)(own, merged));
    found
}

/// Puts masks in place of its secrets.
pub fn mask(table: &mut Value) {
    masks::mask(&FIELDS, table);
}

/// Keeps the secrets that masks in `sent` stand for. `own` and `merged` are the queue's table so far, without and
/// with what it inherits. An inherited secret stays inherited, so it never reaches an export, and still follows the
/// config file.
pub fn unmask(sent: &mut Value, own: &Value, merged: &Value) -> Result<(), PolicyError> {
    let mut shown = merged.clone();
    mask(&mut shown);
    if let Value::Object(table) = sent {
        masks::drop_inherited(table, &shown, own);
    }
    masks::restore(&FIELDS, sent, own).map_err(|cause| PolicyError(format!("sink.{cause}")))
}
