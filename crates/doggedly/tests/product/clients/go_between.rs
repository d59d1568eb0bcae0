//! An HTTP proxy in front of a server, which shows each request and can mishandle it.

use axum::body::{Body, Bytes};
use serde_json::Value;

use crate::harness::*;

#[derive(Clone, Copy)]
pub(super) enum Handling {
    PassOn,
    /// The server gets the request, and the connection breaks in place of its reply.
    LoseReply,
    /// The request is neither passed on nor answered.
    Hang,
}

pub(super) fn json_of(request: &Seen) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

/// It makes every request a `POST`, and drops the query.
pub(super) async fn go_between(
    server: &Server,
    choose: impl Fn(&Seen) -> Handling + Clone + Send + Sync + 'static,
) -> Receiver {
    let url = server.url.clone();
    let http = server.http.clone();
    Receiver::start(move |request| {
        let handling = choose(&request);
        let passing_on = http.post(format!("{url}{}", request.path)).body(request.body);
        async move {
            if matches!(handling, Handling::Hang) {
                std::future::pending::<()>().await;
            }
            let response = passing_on.send().await.unwrap();
            let status = response.status().as_u16();
            let body = response.bytes().await.unwrap();
            if matches!(handling, Handling::LoseReply) {
                let broken =
                    futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("cut off"))]);
                return reply(status, &[], Body::from_stream(broken));
            }
            reply(status, &[], body)
        }
    })
    .await
}
