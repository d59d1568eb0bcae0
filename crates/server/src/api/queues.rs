//! Routes for queues and their policies.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use doggedly_store::Need;
use doggedly_wire::{Causes, Code, LanePage, Page, QueueInfo, QueuePage};
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::access::{Administering, Caller, Reading};
use super::openapi::Policy;
use super::reply::{Empty, Json};
use super::request::{Payload, Query, bad_cursor, page_length};
use crate::cluster::Errand;
use crate::config::{Object, Resolved, Scope, unmask};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::queue::Registry;

/// A policy is read into a tree of values, which takes many times its length.
const POLICY_BYTES: usize = 1 << 20;

/// In a cluster, each queue of a list may take a connection to another node.
const QUEUES_AT_ONCE: usize = 50;

#[derive(Clone, serde::Serialize, Deserialize)]
pub(super) struct Describe {
    brief: bool,
}

impl Errand for Describe {
    type Output = QueueInfo;
    const NAME: &str = "describe";

    async fn run_here(self, registry: &Arc<Registry>, queue: &str) -> Result<QueueInfo> {
        registry
            .get(queue, false)
            .await?
            .run(move |live| Ok(if self.brief { live.figures() } else { live.info() }))
            .await
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Listing {
    /// The `cursor` of the page before.
    cursor: Option<String>,
    /// How many queues at most: by default 100, and up to 1,000.
    limit: Option<u32>,
    /// Leaves the policies, `outcomes` and `retry_span_seconds` empty.
    #[serde(default)]
    brief: bool,
}

/// Lists queues by name.
#[utoipa::path(
    get, path = "/v1/queues", operation_id = "list_queues", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = QueuePage)),
)]
pub(super) async fn list(caller: Caller, Query(page): Query<Listing>) -> Result<Json<QueuePage>> {
    caller.require(Scope::Read)?;
    let limit = page_length(page.limit)?;
    let mut names = caller.registry.context.store.queues().await?;
    names.retain(|name| {
        caller.grant.covers(name) && page.cursor.as_ref().is_none_or(|cursor| name > cursor)
    });
    let cursor = (names.len() > limit).then(|| names[limit - 1].clone());
    names.truncate(limit);

    let mut queues = Vec::new();
    for some in names.chunks(QUEUES_AT_ONCE) {
        queues.extend(
            join_all(
                some.iter().map(|name| Describe { brief: page.brief }.run(&caller.registry, name)),
            )
            .await,
        );
    }
    queues.retain(|queue| !queue.as_ref().is_err_and(|error| error.code == Code::NotFound));
    Ok(Json(QueuePage { queues: queues.into_iter().collect::<Result<_>>()?, cursor }))
}

/// Gives a queue's settings and figures.
#[utoipa::path(
    get, path = "/v1/queues/{queue}", operation_id = "get_queue", security(("token" = ["read"])),
    responses((status = OK, body = QueueInfo)),
)]
pub(super) async fn show(call: Reading) -> Result<Json<QueueInfo>> {
    call.queue().await?.run(|live| Ok(Json(live.info()))).await
}

/// Replaces a queue's policy, creating the queue if need be.
#[utoipa::path(
    put, path = "/v1/queues/{queue}", operation_id = "set_policy", security(("token" = ["admin"])),
    request_body = Policy, responses((status = OK, body = QueueInfo)),
)]
pub(super) async fn replace(call: Administering, payload: Payload) -> Result<Json<QueueInfo>> {
    let policy = policy_of(&payload)?;
    change_policy(call, move |_| policy.clone()).await
}

/// Applies a JSON merge patch to a queue's policy, creating the queue if need be.
#[utoipa::path(
    patch, path = "/v1/queues/{queue}", operation_id = "patch_policy", security(("token" = ["admin"])),
    request_body = Policy, responses((status = OK, body = QueueInfo)),
)]
pub(super) async fn patch(call: Administering, payload: Payload) -> Result<Json<QueueInfo>> {
    let patch = Value::from(policy_of(&payload)?);
    change_policy(call, move |before| {
        let mut policy = Value::from(before.clone());
        json_patch::merge(&mut policy, &patch);
        Object::deserialize(policy).expect("objects merge into an object")
    })
    .await
}

fn policy_of(payload: &Payload) -> Result<Object> {
    if payload.len() > POLICY_BYTES {
        return Err(Error::new(Code::TooLarge, "the policy is larger than the limit of 1MiB"));
    }
    payload.json()
}

async fn change_policy(
    call: Administering,
    change: impl Fn(&Object) -> Object + Send + 'static,
) -> Result<Json<QueueInfo>> {
    refuse_if_from_config(&call)?;
    call.context().admit(Need::Update)?;
    let queue = match call.queue().await {
        Err(error) if error.code == Code::NotFound => {
            // A policy that is refused leaves no queue behind.
            checked(call.context(), &call.name, change(&Object::new()), None)?;
            call.registry.get(&call.name, true).await?
        }
        queue => queue?,
    };
    let work = queue.run(move |live| {
        let (policy, resolved) = checked(
            call.context(),
            &call.name,
            change(&live.settings().policy),
            Some(&live.policy),
        )?;
        live.set_policy(policy, resolved);
        Ok(())
    });
    work.await?;
    queue.run(|live| Ok(Json(live.info()))).await
}

/// `policy` with the secrets of `before` in place of their masks, and all that follows from it.
fn checked(
    context: &Context,
    queue: &str,
    mut policy: Object,
    before: Option<&Resolved>,
) -> Result<(Object, Resolved)> {
    unmask(&mut policy, before)?;
    let resolved = context.policies().resolve(queue, &policy, before)?;
    resolved.sink.iter().try_for_each(|sink| sink.check_addresses(&context.outlets.guard))?;
    Ok((policy, resolved))
}

fn refuse_if_from_config(call: &Administering) -> Result<()> {
    if call.context().policies().sets(&call.name) {
        return Err(Error::new(
            Code::Conflict,
            format!(
                "queue {:?} is set in the config file; change it there, and send SIGHUP",
                call.name
            ),
        ));
    }
    Ok(())
}

/// Deletes a queue with all that is in it.
#[utoipa::path(
    delete, path = "/v1/queues/{queue}", operation_id = "delete_queue", security(("token" = ["admin"])),
    responses((status = OK, body = Empty)),
)]
pub(super) async fn delete(call: Administering) -> Result<Json<Empty>> {
    refuse_if_from_config(&call)?;
    call.registry.delete(&call.name).await.map(|()| Json(Empty {}))
}

/// Stops a queue from handing messages out.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/pause", security(("token" = ["admin"])),
    responses((status = OK, body = Empty)),
)]
pub(super) async fn pause(call: Administering, payload: Payload) -> Result<Json<Empty>> {
    // Someone who names a lane here must not find the whole queue paused.
    let Empty {} = payload.json()?;
    call.queue().await?.run(|live| Ok(live.set_paused(true))).await.map(|()| Json(Empty {}))
}

/// Ends a pause.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/resume", security(("token" = ["admin"])),
    responses((status = OK, body = Empty)),
)]
pub(super) async fn resume(call: Administering, payload: Payload) -> Result<Json<Empty>> {
    let Empty {} = payload.json()?;
    call.queue().await?.run(|live| live.resume()).await.map(|()| Json(Empty {}))
}

/// Lists a queue's lanes, largest backlog first.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/lanes", operation_id = "list_lanes", security(("token" = ["read"])),
    params(Page), responses((status = OK, body = LanePage)),
)]
pub(super) async fn lanes(call: Reading, Query(page): Query<Page>) -> Result<Json<LanePage>> {
    let limit = page_length(page.limit)?;
    let decode = |cursor: String| {
        serde_json::from_slice::<(u64, String)>(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok()
    };
    let after = page.cursor.map(|cursor| decode(cursor).ok_or_else(bad_cursor)).transpose()?;
    let queue = call.queue().await?;
    let mut lanes = queue
        .run(move |live| {
            Ok(live
                .core
                .lanes(after.as_ref().map(|(backlog, name)| (*backlog, name.as_str())), limit + 1))
        })
        .await?;
    let last = (lanes.len() > limit).then(|| &lanes[limit - 1]);
    let cursor = last.map(|last| {
        URL_SAFE_NO_PAD.encode(serde_json::json!([last.counts.live(), last.lane]).to_string())
    });
    lanes.truncate(limit);
    Ok(Json(LanePage { lanes, cursor }))
}

/// Groups a queue's dead messages by their last error.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/causes", operation_id = "list_causes", security(("token" = ["read"])),
    responses((status = OK, body = Causes)),
)]
pub(super) async fn causes(call: Reading) -> Result<Json<Causes>> {
    call.queue().await?.causes().await.map(Json)
}
