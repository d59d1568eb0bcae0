//! Routes for a topic's subscriptions, and for the messages that move between queues.

use axum::extract::Path;
use doggedly_wire::{Filter, Hold, Page, Subscription, SubscriptionPage, Transfers};

use crate::access::{Administering, Reading};
use crate::reply::{Empty, Json, Result};
use crate::request::{Query, page_length};

/// Lists a topic's subscriptions by their queues' names.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/subscriptions", operation_id = "list_subscriptions", security(("token" = ["read"])),
    params(Page), responses((status = OK, body = SubscriptionPage)),
)]
pub(crate) async fn list(
    Query(page): Query<Page>,
    request: Reading,
) -> Result<Json<SubscriptionPage>> {
    Ok(Json(request.queue.subscriptions(page.cursor, page_length(page.limit)?).await?))
}

/// Gives one queue's subscription to a topic.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/subscriptions/{subscriber}", operation_id = "get_subscription",
    security(("token" = ["read"])), params(("subscriber" = String, Path)), responses((status = OK, body = Subscription)),
)]
pub(crate) async fn show(
    Path((_, subscriber)): Path<(String, String)>,
    request: Reading,
) -> Result<Json<Subscription>> {
    Ok(Json(request.queue.subscription(&subscriber).await?))
}

/// Has a queue get copies of a topic's messages, creating both if need be. The token must be for both.
#[utoipa::path(
    put, path = "/v1/queues/{queue}/subscriptions/{subscriber}", operation_id = "subscribe",
    security(("token" = ["admin"])), params(("subscriber" = String, Path)),
    request_body = Filter, responses((status = OK, body = Subscription)),
)]
pub(crate) async fn set(
    Path((_, subscriber)): Path<(String, String)>,
    request: Administering,
) -> Result<Json<Subscription>> {
    request.grant.require_queue(&subscriber)?;
    Ok(Json(request.queue.subscribe(&subscriber, request.body.into_json()?).await?))
}

/// Ends a subscription. The copies that were made before still arrive.
#[utoipa::path(
    delete, path = "/v1/queues/{queue}/subscriptions/{subscriber}", operation_id = "unsubscribe",
    security(("token" = ["admin"])), params(("subscriber" = String, Path)), responses((status = OK, body = Empty)),
)]
pub(crate) async fn delete(
    Path((_, subscriber)): Path<(String, String)>,
    request: Administering,
) -> Result<Json<Empty>> {
    request.queue.unsubscribe(&subscriber).await?;
    Ok(Json(Empty {}))
}

/// Says what waits to leave a queue for others, and to enter it.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/transfers", operation_id = "list_transfers", security(("token" = ["read"])),
    responses((status = OK, body = Transfers)),
)]
pub(crate) async fn transfers(request: Reading) -> Result<Json<Transfers>> {
    Ok(Json(request.queue.transfers().await?))
}

/// Holds a queue's transfers for an export or an import.
#[utoipa::path(
    post, path = "/v1/queues/{queue}/hold", security(("token" = ["admin"])),
    request_body = Hold, responses((status = OK, body = Empty)),
)]
pub(crate) async fn hold(request: Administering) -> Result<Json<Empty>> {
    request.queue.hold(request.body.into_json()?).await?;
    Ok(Json(Empty {}))
}
