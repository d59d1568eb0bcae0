//! An HTTP proxy in front of a server, which shows each request and can mishandle it.

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use serde_json::Value;

use super::{Receiver, Seen, Server, reply};

#[derive(Clone, Copy)]
pub(crate) enum Handling {
    PassOn,
    /// The server gets the request, and the connection breaks in place of its reply.
    LoseReply,
    /// The request is neither passed on nor answered.
    Hang,
    /// The request is not passed on, and the answer is a page of HTML.
    BadGateway,
    /// The same, from a proxy that has taken its route to the server away.
    NoRoute,
}

pub(crate) fn json_of(request: &Seen) -> Value {
    serde_json::from_slice(&request.body).unwrap_or_default()
}

/// It passes on no header of a request, and of a reply only the type of its content.
pub(crate) async fn go_between(
    server: &Server,
    choose: impl Fn(&Seen) -> Handling + Clone + Send + Sync + 'static,
) -> Receiver {
    let url = server.url.clone();
    let http = server.http.clone();
    Receiver::start(move |request| {
        let handling = choose(&request);
        let target = format!("{url}{}?{}", request.path, request.query);
        let passing_on = http.request(request.method, target).body(request.body);
        async move {
            match handling {
                Handling::Hang => std::future::pending().await,
                Handling::BadGateway => return reply(502, &[], "<h1>502 Bad Gateway</h1>"),
                Handling::NoRoute => return reply(404, &[], "404 page not found"),
                Handling::PassOn | Handling::LoseReply => {}
            }
            let response = passing_on.send().await.unwrap();
            let status = response.status().as_u16();
            let content_type = response.headers()[CONTENT_TYPE].to_str().unwrap().to_string();
            let body = response.bytes().await.unwrap();
            if matches!(handling, Handling::LoseReply) {
                let broken =
                    futures_util::stream::iter([Err::<Bytes, _>(std::io::Error::other("cut off"))]);
                return reply(status, &[], Body::from_stream(broken));
            }
            reply(status, &[("content-type", &content_type)], body)
        }
    })
    .await
}
