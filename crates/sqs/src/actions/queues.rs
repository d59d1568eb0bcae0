//! Creating, finding and deleting a queue, and its attributes.

use std::collections::BTreeMap;

use doggedly_api::Scope;
use doggedly_engine::{Error, Object, PolicyChange};
use doggedly_wire::QueueInfo;
use doggedly_wire::limits::check_queue_name;
use serde::Deserialize;
use serde_json::{Value, json};

use super::listing::ReadDeadQueue;
use super::tags::{self, Tags};
use crate::caller::Caller;
use crate::fault::{Kind, Result};
use crate::names::{check_new_name, is_fifo};
use crate::parameters::{OnlyQueue, invalid, missing, parse, required};
use crate::queue_attributes::{self, Given, Kept};
use crate::redrive::AllowedSources;
use crate::reply::Output;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters {
    queue_name: Option<String>,
    queue_url: Option<String>,
    attributes: Option<BTreeMap<String, String>>,
    attribute_names: Option<Vec<String>>,
    #[serde(rename = "tags")]
    tags: Option<Tags>,
}

/// Many programs call this at each start, only to get the URL. That needs no scope.
pub(super) async fn create(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_name, attributes, tags, .. } = parse(json)?;
    let name = required("QueueName", queue_name)?;
    check_new_name(&name)?;
    let queue = caller.named(&name)?.queue;
    let attributes = attributes.unwrap_or_default();
    if is_fifo(&name)
        != attributes.get("FifoQueue").is_some_and(|text| text.eq_ignore_ascii_case("true"))
    {
        return Err(invalid(
            "QueueName",
            "it ends in .fifo if and only if the attribute FifoQueue is true",
        ));
    }
    let given = Given::check(attributes, &name, &caller.location)?;
    let tags = tags.unwrap_or_default();
    tags::check(&tags)?;

    let existing = match queue.describe().await {
        Err(Error::NoSuchQueue(_)) => None,
        found => Some(found?),
    };
    if let Some(existing) = existing {
        let compared = url_if_alike(&caller, &given, &existing);
        // A queue with no policy may be one whose creation is under way, or was cut short.
        if compared.is_ok() || existing.policy != json!({}) {
            return compared;
        }
    }

    caller.grant.require(Scope::Admin)?;
    given.check_beside(Kept::of(&Value::Null))?;
    check_dead_letter_queue(&mut caller, &given, &name).await?;
    let mut policy = given.first_policy(caller.service.now());
    if !tags.is_empty() {
        policy["annotations"]["tags"] = json!(tags);
    }
    let created = queue.set_policy(PolicyChange::Initial(as_object(policy))).await?;
    url_if_alike(&caller, &given, &created)
}

fn url_if_alike(caller: &Caller, given: &Given, queue: &QueueInfo) -> Result<Output> {
    match given.first_difference(&queue_attributes::show(queue, &caller.location)?) {
        None => Ok(Output::of(&json!({ "QueueUrl": caller.location.url(&queue.name) }))),
        Some(name) => Err(Kind::QueueNameExists.because(format!(
            "A queue already exists with the same name and a different value for attribute {name}"
        ))),
    }
}

/// Any token for the queue may ask, since every client must.
pub(super) async fn url(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_name, .. } = parse(json)?;
    let name = required("QueueName", queue_name)?;
    check_queue_name(&name).map_err(|cause| Kind::QueueDoesNotExist.because(cause))?;
    caller.named(&name)?.queue.call(&mut ReadDeadQueue).await?;
    Ok(Output::of(&json!({ "QueueUrl": caller.location.url(&name) })))
}

pub(super) async fn delete(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let OnlyQueue { queue_url } = parse(json)?;
    caller.target(Scope::Admin, queue_url)?.queue.delete().await?;
    Ok(Output::empty())
}

pub(super) async fn get_attributes(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_url, attribute_names, .. } = parse(json)?;
    let target = caller.target(Scope::Read, queue_url)?;
    let mut attributes = queue_attributes::show(&target.queue.describe().await?, &caller.location)?;
    let names = attribute_names.unwrap_or_default();
    for name in names.iter().filter(|name| *name != "All") {
        queue_attributes::check_name(name, &target.name)?;
    }
    attributes.retain(|name, _| names.iter().any(|wanted| wanted == name || wanted == "All"));
    Ok(Output::unless_empty("Attributes", &attributes, attributes.is_empty()))
}

pub(super) async fn set_attributes(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let Parameters { queue_url, attributes, .. } = parse(json)?;
    let target = caller.target(Scope::Admin, queue_url)?;
    let policy = target.queue.describe().await?.effective_policy;
    let attributes = attributes
        .filter(|attributes| !attributes.is_empty())
        .ok_or_else(|| missing("Attributes"))?;
    let given = Given::check(attributes, &target.name, &caller.location)?;
    given.check_beside(Kept::of(&policy["annotations"]))?;
    check_dead_letter_queue(&mut caller, &given, &target.name).await?;
    target
        .queue
        .set_policy_if_exists(PolicyChange::Patch(as_object(given.patch(caller.service.now()))))
        .await?;
    Ok(Output::empty())
}

async fn check_dead_letter_queue(
    caller: &mut Caller<'_>,
    given: &Given,
    source: &str,
) -> Result<()> {
    let Some(redrive) = &given.redrive else { return Ok(()) };
    let refusal = |cause: &str| {
        Err(invalid("RedrivePolicy", format!("the dead-letter queue {:?} {cause}", redrive.queue)))
    };
    if redrive.queue == source {
        return refusal("must be another queue than its source");
    }
    let policy = match caller.named(&redrive.queue)?.queue.describe().await {
        Err(Error::NoSuchQueue(_)) => return refusal("does not exist"),
        found => found?.effective_policy,
    };
    if is_fifo(&redrive.queue) != is_fifo(source) {
        return refusal("must be a FIFO queue if and only if its source is one");
    }
    let allowed = Kept::of(&policy["annotations"]).text("RedriveAllowPolicy")?;
    if !allowed.is_empty() && !AllowedSources::parse(&allowed)?.has(source) {
        return refusal("has a RedriveAllowPolicy that rules this source out");
    }
    Ok(())
}

fn as_object(policy: Value) -> Object {
    Object::deserialize(policy).expect("a policy is an object")
}
