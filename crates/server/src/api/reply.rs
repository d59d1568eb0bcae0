//! Replies in JSON, with a status for each error.

use axum::response::{IntoResponse, Response};
use doggedly_wire::{Code, Refusal, Results};
use http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;

use crate::error::{Error, Result, into_entry};

pub(super) struct Json<T>(pub(super) T);

/// An object with no fields.
#[derive(Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Empty {}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        let mut response =
            Response::new(serde_json::to_vec(&self.0).expect("every reply is JSON").into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        response
    }
}

pub(super) fn results<T>(results: impl IntoIterator<Item = Result<T>>) -> Json<Results<T>> {
    Json(Results { results: results.into_iter().map(into_entry).collect() })
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let retry = Some((RETRY_AFTER, "1"));
        let (status, header) = match self.code {
            Code::Invalid => (StatusCode::BAD_REQUEST, None),
            Code::Unauthorized => (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, "Bearer"))),
            Code::Forbidden => (StatusCode::FORBIDDEN, None),
            Code::NotFound => (StatusCode::NOT_FOUND, None),
            Code::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, None),
            Code::Timeout => (StatusCode::REQUEST_TIMEOUT, None),
            Code::Conflict
            | Code::QueueFull
            | Code::StaleReceipt
            | Code::Cancelled
            | Code::NotAccepted => (StatusCode::CONFLICT, None),
            Code::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Code::Unavailable | Code::Other(_) => (StatusCode::SERVICE_UNAVAILABLE, retry),
            Code::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, retry),
        };
        let misplaced = self.misplaced.is_some().then(|| axum::Extension(self.clone()));
        (
            status,
            header.map(|header| [header]),
            misplaced,
            Json(Refusal { error: self.shortened().into() }),
        )
            .into_response()
    }
}
