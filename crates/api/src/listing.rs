//! Routes that list messages, of one queue or of several.

use doggedly_engine::{Error, RecordForm};
use doggedly_wire::limits::{ENTRIES, REQUEST_BYTES, check_queue_pattern};
use doggedly_wire::{Counts, RecordPage, Selection, Timestamp};
use serde::Deserialize;
use utoipa::openapi::schema::{AnyOfBuilder, ObjectBuilder, Ref, Schema, Type};
use wildmatch::WildMatch;

use crate::access::{Caller, Reading};
use crate::reply::{Json, Result};
use crate::request::{Query, page_length};
use crate::tokens::Scope;

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(crate) struct Listing {
    /// For `/v1/messages`: names of queues or patterns with `*`, with commas between. By default all that the token is for.
    queues: Option<String>,
    /// The message with this id, whatever its state.
    id: Option<String>,
    /// A state, or `any`. Without it, done and cancelled messages are left out.
    #[param(schema_with = state_or_any)]
    state: Option<String>,
    r#type: Option<String>,
    lane: Option<String>,
    tag: Option<String>,
    order_key: Option<String>,
    dedup_key: Option<String>,
    before: Option<Timestamp>,
    after: Option<Timestamp>,
    /// The dead messages that have this cause, as `/causes` gives it.
    cause: Option<String>,
    cursor: Option<String>,
    limit: Option<u32>,
    /// Gives every body as `body_base64`, for readers whose JSON parser would change its digits.
    #[serde(default)]
    base64: bool,
    /// Gives up to so many bytes of each body, as `body_base64`, with its `body_length`. Headers, histories, results and progress are left out.
    preview: Option<usize>,
}

pub(crate) fn record_form(base64: bool, preview: Option<usize>) -> RecordForm {
    match preview {
        Some(most_bytes) => RecordForm::Preview(most_bytes),
        None if base64 => RecordForm::Base64,
        None => RecordForm::AsSent,
    }
}

fn state_or_any() -> Schema {
    let any = ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["any"]));
    Schema::AnyOf(AnyOfBuilder::new().item(Ref::from_schema_name("State")).item(any).build())
}

impl Listing {
    fn check_for_one_queue(&self) -> Result<()> {
        if self.queues.is_some() {
            return Err(
                Error::invalid("queues: this route is for one queue; use /v1/messages").into()
            );
        }
        Ok(())
    }

    /// From the first message on.
    fn for_engine(self) -> Result<doggedly_engine::Listing> {
        let has_finished = self.state.is_some() || self.id.is_some();
        let state = self.state.filter(|word| !word.eq_ignore_ascii_case("any"));
        let state = state.map(|word| word.parse()).transpose();
        let selection = Selection {
            state: state.map_err(|cause| Error::invalid(format!("state: {cause}, any")))?,
            r#type: self.r#type,
            lane: self.lane,
            tag: self.tag,
            order_key: self.order_key,
            dedup_key: self.dedup_key,
            before: self.before,
            after: self.after,
            cause: self.cause,
            ids: self.id.map(|id| vec![id]),
            ..Selection::default()
        };
        Ok(doggedly_engine::Listing {
            selection,
            has_finished,
            start: 0,
            limit: page_length(self.limit)?,
            max_bytes: REQUEST_BYTES,
            form: record_form(self.base64, self.preview),
        })
    }
}

/// Lists messages in the order sent; done and cancelled ones only if `state` asks.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/messages", operation_id = "list_messages", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = RecordPage)),
)]
pub(crate) async fn of_one(
    Query(mut query): Query<Listing>,
    request: Reading,
) -> Result<Json<RecordPage>> {
    query.check_for_one_queue()?;
    let start = query.cursor.take().map_or(Ok(0), |cursor| cursor.parse());
    let start = start.map_err(|_| Error::bad_cursor())?;
    Ok(Json(request.queue.list(doggedly_engine::Listing { start, ..query.for_engine()? }).await?))
}

/// Counts the messages that all pages of the same list would have, in each state.
#[utoipa::path(
    get, path = "/v1/queues/{queue}/counts", operation_id = "count_messages", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = Counts)),
)]
pub(crate) async fn counts(Query(query): Query<Listing>, request: Reading) -> Result<Json<Counts>> {
    query.check_for_one_queue()?;
    Ok(Json(request.queue.count(query.for_engine()?).await?))
}

/// Lists the messages of several queues, by queue and then in the order sent. Each record has its `queue`.
#[utoipa::path(
    get, path = "/v1/messages", operation_id = "list_messages_across", security(("token" = ["read"])),
    params(Listing), responses((status = OK, body = RecordPage)),
)]
pub(crate) async fn across(
    caller: Caller,
    Query(mut query): Query<Listing>,
) -> Result<Json<RecordPage>> {
    caller.require(Scope::Read)?;
    let patterns = read_queues(&caller, query.queues.as_deref().unwrap_or("*"))?;
    let is_wanted = |name: &str| {
        caller.grant.covers(name) && patterns.iter().any(|pattern| pattern.matches(name))
    };
    let cursor = query.cursor.take();
    Ok(Json(caller.service.list(query.for_engine()?, cursor.as_deref(), is_wanted).await?))
}

/// A pattern passes over the queues that the token is not for. A queue that is named in full is refused for that.
fn read_queues(caller: &Caller, text: &str) -> Result<Vec<WildMatch>> {
    let entries: Vec<&str> = text.split(',').map(str::trim).collect();
    if entries.len() > ENTRIES {
        return Err(
            Error::invalid(format!("queues: more entries than the limit of {ENTRIES}")).into()
        );
    }
    for entry in &entries {
        check_queue_pattern(entry).map_err(|cause| Error::invalid(format!("queues: {cause}")))?;
        if !entry.contains('*') {
            caller.grant.require_queue(entry)?;
        }
    }
    Ok(entries.into_iter().map(WildMatch::new).collect())
}
