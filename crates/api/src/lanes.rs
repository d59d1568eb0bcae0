//! The route that lists a queue's lanes.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use doggedly_core::LaneListing;
use doggedly_engine::Error;
use doggedly_wire::LanePage;
use serde::Deserialize;

use crate::access::Reading;
use crate::reply::{Json, Result};
use crate::request::{Query, page_length};

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    /// The `cursor` of the page before.
    cursor: Option<String>,
    /// How many lanes at most: by default 100, and up to 1,000.
    limit: Option<u32>,
    /// Only the lanes whose name has this text, in any letter case.
    #[serde(default)]
    text: String,
    /// Puts the lanes that rest or are at a limit before all others.
    #[serde(default)]
    held_first: bool,
}

/// Lists a queue's lanes, largest backlog first.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/lanes", operation_id = "list_lanes", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = LanePage)),
)]
pub(crate) async fn list(Query(query): Query<Listing>, request: Reading) -> Result<Json<LanePage>> {
    let limit = page_length(query.limit)?;
    let decode =
        |cursor: String| serde_json::from_slice(&URL_SAFE_NO_PAD.decode(cursor).ok()?).ok();
    let after =
        query.cursor.map(|cursor| decode(cursor).ok_or_else(Error::bad_cursor)).transpose()?;
    let listing =
        LaneListing { text: query.text, held_first: query.held_first, after, limit: limit + 1 };
    let mut lanes = request.queue.lanes(listing.clone()).await?;
    let mut cursor = None;
    if lanes.len() > limit {
        lanes.truncate(limit);
        let last = &lanes[limit - 1];
        let rank = listing.rank(last.counts.live(), last.held.is_some());
        cursor = Some(URL_SAFE_NO_PAD.encode(serde_json::json!([rank, last.lane]).to_string()));
    }
    Ok(Json(LanePage { lanes, cursor }))
}
