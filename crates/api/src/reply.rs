//! Replies in JSON, with a status for each error.

use axum::response::{IntoResponse, Response};
use doggedly_engine::Error;
use doggedly_wire::{Code, Refusal};
use http::header::{CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use serde::Serialize;

/// An error as a reply.
#[derive(Debug)]
pub(crate) struct Refused(Error);

pub(crate) type Result<T, E = Refused> = std::result::Result<T, E>;

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

pub(crate) struct Json<T>(pub(crate) T);

/// An object with no fields.
#[derive(Serialize, serde::Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Empty {}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        json_response(serde_json::to_vec(&self.0).expect("every reply is JSON"))
    }
}

pub(crate) fn json_response(body: Vec<u8>) -> Response {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let retry = Some((RETRY_AFTER, "1"));
        let (status, header) = match self.0.code() {
            Code::Invalid => (StatusCode::BAD_REQUEST, None),
            Code::Unauthorized => (StatusCode::UNAUTHORIZED, Some((WWW_AUTHENTICATE, "Bearer"))),
            Code::Forbidden => (StatusCode::FORBIDDEN, None),
            Code::NotFound => (StatusCode::NOT_FOUND, None),
            Code::MethodNotAllowed => (StatusCode::METHOD_NOT_ALLOWED, None),
            Code::Timeout => (StatusCode::REQUEST_TIMEOUT, None),
            Code::QueueFull => (StatusCode::TOO_MANY_REQUESTS, retry),
            Code::Conflict | Code::StaleReceipt | Code::Cancelled | Code::NotAccepted => {
                (StatusCode::CONFLICT, None)
            }
            Code::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
            Code::Unavailable | Code::Other(_) => (StatusCode::SERVICE_UNAVAILABLE, retry),
            Code::DiskFull => (StatusCode::INSUFFICIENT_STORAGE, retry),
        };
        let mut response =
            (status, header.map(|header| [header]), Json(Refusal { error: self.0.into() }))
                .into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            // The server may be short of connections, and the caller's next one may lead to another node.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }
}
