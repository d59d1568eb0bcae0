//! A queue's tags, which are kept in its policy's `annotations.tags`.

use std::collections::BTreeMap;

use doggedly_api::Scope;
use doggedly_engine::{Object, PolicyChange, QueueRef};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::fault::Result;
use crate::parameters::{invalid, missing, parse};
use crate::reply::Output;

const MOST_TAGS: usize = 50;
/// In characters.
const LONGEST_KEY: usize = 128;
const LONGEST_VALUE: usize = 256;

pub(super) type Tags = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters {
    queue_url: Option<String>,
    tags: Option<Tags>,
    tag_keys: Option<Vec<String>>,
}

pub(super) async fn add(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_url, tags, .. } = parse(json)?;
    let queue = caller.target(Scope::Admin, queue_url)?.queue;
    let added = tags.filter(|tags| !tags.is_empty()).ok_or_else(|| missing("Tags"))?;
    let mut all = read(&queue).await?;
    all.extend(added.clone());
    check(&all)?;
    change(&queue, json!(added)).await
}

pub(super) async fn remove(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_url, tag_keys, .. } = parse(json)?;
    let queue = caller.target(Scope::Admin, queue_url)?.queue;
    let keys = tag_keys.filter(|keys| !keys.is_empty()).ok_or_else(|| missing("TagKeys"))?;
    change(&queue, keys.into_iter().map(|key| (key, Value::Null)).collect()).await
}

pub(super) async fn list(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_url, .. } = parse(json)?;
    let tags = read(&caller.target(Scope::Read, queue_url)?.queue).await?;
    Ok(Output::unless_empty("Tags", &tags, tags.is_empty()))
}

pub(super) fn check(tags: &Tags) -> Result<()> {
    if tags.len() > MOST_TAGS {
        return Err(invalid("Tags", format!("a queue has up to {MOST_TAGS}")));
    }
    for (key, value) in tags {
        if !(1..=LONGEST_KEY).contains(&key.chars().count())
            || value.chars().count() > LONGEST_VALUE
        {
            return Err(invalid(
                "Tags",
                format!(
                    "a key has 1 to {LONGEST_KEY} characters, and a value up to {LONGEST_VALUE}"
                ),
            ));
        }
        if key.chars().chain(value.chars()).any(char::is_control)
            || key.to_ascii_lowercase().starts_with("aws:")
        {
            return Err(invalid(
                "Tags",
                format!("the tag {key:?} has a control character, or begins with aws:"),
            ));
        }
    }
    Ok(())
}

/// A value that an operator has written as no string is given as JSON.
async fn read(queue: &QueueRef) -> Result<Tags> {
    let policy = queue.describe().await?.effective_policy;
    let mut tags = Tags::new();
    for (key, value) in policy["annotations"]["tags"].as_object().into_iter().flatten() {
        tags.insert(key.clone(), value.as_str().map_or_else(|| value.to_string(), String::from));
    }
    Ok(tags)
}

async fn change(queue: &QueueRef, patch: Value) -> Result<Output> {
    let patch = Object::from_iter([("annotations".into(), json!({ "tags": patch }))]);
    queue.set_policy_if_exists(PolicyChange::Patch(patch)).await?;
    Ok(Output::empty())
}
