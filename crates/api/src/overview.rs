//! Routes that look over all queues that a token is for.

use doggedly_engine::Error;
use doggedly_wire::limits::check_label;
use doggedly_wire::{Overview, Rights, Search};
use serde::Deserialize;

use crate::access::Caller;
use crate::reply::{Json, Result};
use crate::request::{Query, page_length};
use crate::tokens::Scope;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct OverviewQuery {
    /// Only the queues whose name has this text, in any letter case.
    #[serde(default)]
    text: String,
    /// How many queues at most: by default 100, and up to 1,000.
    limit: Option<u32>,
}

/// Sums up all queues, and lists those that most need a look.
#[utoipa::path(
    get, path = "/v1/overview", security(("token" = ["read"])),
    params(OverviewQuery), responses((status = OK, body = Overview)),
)]
pub(crate) async fn overview(
    caller: Caller,
    Query(query): Query<OverviewQuery>,
) -> Result<Json<Overview>> {
    caller.require(Scope::Read)?;
    let limit = page_length(query.limit)?;
    Ok(Json(caller.service.overview(caller.grant.queues(), &query.text, limit).await?))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct SearchQuery {
    /// A whole id, dedup key, order key or tag.
    #[serde(default)]
    #[param(required = true)]
    text: String,
}

/// Finds messages in all queues by an id, a key or a tag, whatever their state.
#[utoipa::path(
    get, path = "/v1/search", security(("token" = ["read"])),
    params(SearchQuery), responses((status = OK, body = Search)),
)]
pub(crate) async fn search(
    caller: Caller,
    Query(query): Query<SearchQuery>,
) -> Result<Json<Search>> {
    caller.require(Scope::Read)?;
    if query.text.is_empty() {
        return Err(Error::invalid("text: give an id, a key or a tag to search for").into());
    }
    check_label("text", &query.text).map_err(Error::invalid)?;
    Ok(Json(caller.service.search(caller.grant.queues(), &query.text).await?))
}

/// Says what the caller's token may do.
#[utoipa::path(get, path = "/v1/rights", security(("token" = [])), responses((status = OK, body = Rights)))]
pub(crate) async fn rights(caller: Caller) -> Json<Rights> {
    Json(Rights { scopes: caller.grant.scope_names(), all_queues: caller.grant.covers_all() })
}
