//! `ListQueues` and `ListDeadLetterSourceQueues`.

use doggedly_api::Scope;
use doggedly_engine::{Call, Error, LocalQueue, QueueRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::caller::Caller;
use crate::fault::Result;
use crate::parameters::{parse, within};
use crate::reply::Output;

const LARGEST_PAGE: u64 = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Parameters {
    queue_url: Option<String>,
    queue_name_prefix: Option<String>,
    /// The last name of the page before.
    next_token: Option<String>,
    max_results: Option<i64>,
}

pub(super) async fn queues(caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let parameters: Parameters = parse(json)?;
    caller.grant.require(Scope::Read)?;
    let mut names = candidates(&caller, &parameters).await?;
    names.retain(|name| {
        name.starts_with(parameters.queue_name_prefix.as_deref().unwrap_or_default())
    });
    let mut output = page(&caller, &parameters, "QueueUrls", &names)?;
    if names.is_empty() {
        output = json!({});
    }
    Ok(Output::of(&output))
}

pub(super) async fn sources(mut caller: Caller<'_>, json: &[u8]) -> Result<Output> {
    let mut parameters: Parameters = parse(json)?;
    let target = caller.target(Scope::Read, parameters.queue_url.take())?;
    target.queue.call(&mut ReadDeadQueue).await?;

    let names = candidates(&caller, &parameters).await?;
    let is_source = |queue: QueueRef| {
        let wanted = &target.name;
        async move {
            let dead_queue = queue.call(&mut ReadDeadQueue).await?;
            Ok((dead_queue.as_ref() == Some(wanted)).then(|| queue.name().to_string()))
        }
    };
    let sources =
        Vec::from_iter(caller.service.on_each(&names, is_source).await?.into_iter().flatten());
    Ok(Output::of(&page(&caller, &parameters, "queueUrls", &sources)?))
}

/// The caller's queues that come after the page before, in order.
async fn candidates(caller: &Caller<'_>, parameters: &Parameters) -> Result<Vec<String>> {
    let mut names = caller.service.queue_names().await?;
    names.retain(|name| caller.grant.covers(name) && Some(name) > parameters.next_token.as_ref());
    Ok(names)
}

/// As in SQS, there is a `NextToken` only for a caller who has given `MaxResults`.
fn page(caller: &Caller, parameters: &Parameters, field: &str, names: &[String]) -> Result<Value> {
    let asked = within("MaxResults", parameters.max_results, 1..=LARGEST_PAGE)?;
    let limit = asked.unwrap_or(LARGEST_PAGE) as usize;
    let urls = Vec::from_iter(names.iter().take(limit).map(|name| caller.location.url(name)));
    let mut output = json!({ field: urls });
    if asked.is_some() && names.len() > limit {
        output["NextToken"] = names[limit - 1].clone().into();
    }
    Ok(output)
}

/// It also tells whether a queue exists.
#[derive(Serialize, Deserialize)]
pub(super) struct ReadDeadQueue;

impl Call for ReadDeadQueue {
    type Output = Option<String>;
    const NAME: &str = "sqs-read-dead-queue";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output, Error> {
        queue.peek(|queue| queue.scheduler.policy().dead_queue().map(String::from)).await
    }
}
