//! The route by which other nodes make their calls.

use axum::body::Body;
use axum::extract::{Path, State};
use doggedly_engine::Error;
use doggedly_wire::limits::check_queue_name;
use http::HeaderMap;

use crate::app::App;
use crate::payload::Payload;
use crate::reply::Result;

pub(crate) async fn answer(
    State(app): State<App>,
    Path((queue, call)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>> {
    check_queue_name(&queue).map_err(Error::invalid)?;
    let read = async {
        let payload = Payload::of_peer(body, app.service.memory()).await?;
        Ok((payload.bytes, payload.memory))
    };
    Ok(app.service.answer_peer(&headers, &queue, &call, read).await?)
}
