//! Takes the three requests that every message causes straight to their handlers.
//!
//! The router has the same routes, and gets whatever is not recognised here, such as a name with a percent sign. It boxes each request
//! several times and copies its parameters, which costs about 4% of the rate.

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::response::{IntoResponse, Response};
use doggedly_wire::limits::check_queue_name;
use http::{Method, Request};
use hyper::body::Incoming;

use crate::access::OnQueue;
use crate::app::App;
use crate::reply::Result;
use crate::request::Query;
use crate::trace::Trace;
use crate::{messages, work};

/// A request that needs no router.
pub(crate) struct Shortcut {
    queue: String,
    step: Step,
}

enum Step {
    Send,
    Claim,
    Settle,
}

impl Shortcut {
    pub(crate) fn for_request(request: &Request<Incoming>) -> Option<Self> {
        let (queue, last_part) =
            request.uri().path().strip_prefix("/v1/queues/")?.split_once('/')?;
        let step = match last_part {
            "messages" => Step::Send,
            "claim" => Step::Claim,
            "settle" => Step::Settle,
            _ => return None,
        };
        let is_plain = request.method() == Method::POST && check_queue_name(queue).is_ok();
        is_plain.then(|| Self { queue: queue.into(), step })
    }

    pub(crate) async fn answer(self, request: Request<Incoming>, app: &App) -> Result<Response> {
        let (mut parts, body) = request.into_parts();
        let body = Body::new(body);
        match self.step {
            Step::Send => {
                let trace = Trace::of(&parts.headers);
                let request = OnQueue::named(self.queue, &parts.headers, body, app).await?;
                Ok(messages::send(trace, request).await?.into_response())
            }
            Step::Claim => {
                let presentation = Query::from_request_parts(&mut parts, app).await?;
                let request = OnQueue::named(self.queue, &parts.headers, body, app).await?;
                work::claim(presentation, request).await
            }
            Step::Settle => {
                let request = OnQueue::named(self.queue, &parts.headers, body, app).await?;
                Ok(work::settle(request).await?.into_response())
            }
        }
    }
}
