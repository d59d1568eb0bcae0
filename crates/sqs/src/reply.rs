//! Replies in AWS JSON 1.0.

use axum::response::{IntoResponse, Response};
use doggedly_core::Id;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use serde::Serialize;
use serde_json::json;

use crate::fault::Fault;

/// An action's output, as JSON.
pub(crate) struct Output(Vec<u8>);

impl Output {
    pub(crate) fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_vec(value).expect("every output is JSON"))
    }

    pub(crate) fn empty() -> Self {
        Self(b"{}".into())
    }

    /// An object with one field. SQS leaves out a list or a map that is empty, and clients count on that.
    pub(crate) fn unless_empty(field: &str, value: impl Serialize, is_empty: bool) -> Self {
        if is_empty {
            Self::empty()
        } else {
            Self::of(&std::collections::BTreeMap::from([(field, value)]))
        }
    }
}

impl IntoResponse for Output {
    fn into_response(self) -> Response {
        let request_id = Id { epoch: fastrand::u64(..), counter: fastrand::u64(..) }.as_uuid();
        let mut response = Response::new(self.0.into());
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.0"));
        headers.insert("x-amzn-requestid", request_id.try_into().expect("a UUID is visible ASCII"));
        response
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let Self { kind, message } = self;
        let party = if kind.status().is_server_error() { "Receiver" } else { "Sender" };
        let query_error = [("x-amzn-query-error", format!("{};{party}", kind.code()))];
        let body =
            json!({ "__type": format!("com.amazonaws.sqs#{}", kind.shape()), "message": message });
        (kind.status(), query_error, Output::of(&body)).into_response()
    }
}

/// It is in XML, so that the client which has asked can show it.
pub(crate) fn refusal_of_query_protocol() -> Response {
    let body = "<?xml version=\"1.0\"?><ErrorResponse><Error><Type>Sender</Type>\
        <Code>AWS.SimpleQueueService.UnsupportedOperation</Code>\
        <Message>Doggedly speaks SQS's JSON protocol, and this request is in the older Query protocol; \
        upgrade the AWS SDK</Message></Error></ErrorResponse>";
    (StatusCode::BAD_REQUEST, [(CONTENT_TYPE, "text/xml")], body).into_response()
}
