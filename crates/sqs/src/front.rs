//! Tells a request for SQS from one for the API, checks its signature, and hands it to its action.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use doggedly_api::{Grant, Payload, Protocol, Signer, Tokens};
use doggedly_engine::{Error, Service};
use doggedly_wire::Code;
use futures_util::future::BoxFuture;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, Uri};
use parking_lot::RwLock;

use crate::actions;
use crate::caller::Caller;
use crate::fault::{Fault, Kind, Result};
use crate::names::{Account, Location};
use crate::parameters::LARGEST_MESSAGE;
use crate::reply::{Output, refusal_of_query_protocol};
use crate::signature::Authorization;

const TARGET: &str = "x-amz-target";
/// Room for the largest message, even if a client writes each character as an escape.
const REQUEST_BYTES: usize = 7 * LARGEST_MESSAGE as usize;
/// For a request that is not signed.
const DEFAULT_REGION: &str = "us-east-1";

/// The SQS protocol on one server.
#[derive(Debug)]
pub struct Sqs {
    /// The queues.
    pub service: Service,
    /// Who may do what.
    pub tokens: Arc<RwLock<Tokens>>,
    /// What URLs and ARNs say.
    pub account: Account,
    /// Whether the listener speaks TLS.
    pub uses_tls: bool,
}

/// What the headers say of a caller, before the body is read.
enum Access {
    /// The server has no tokens.
    Open(Arc<Grant>),
    IfSignedBy(Signer),
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Such a request posts a form, or has its action in the query. It goes to the root, or to a queue's URL.
fn is_in_query_protocol(uri: &Uri, headers: &HeaderMap) -> bool {
    let path = uri.path();
    let is_of_sqs = path == "/" || path.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
    is_of_sqs
        && (uri.query().is_some_and(|query| query.contains("Action="))
            || header(headers, CONTENT_TYPE.as_str())
                .is_some_and(|name| name.starts_with("application/x-www-form-urlencoded")))
}

impl Protocol for Sqs {
    fn takes(&self, uri: &Uri, headers: &HeaderMap) -> bool {
        // This runs for each request of the API too, and a look at a few names is quicker than a search by hash.
        headers.keys().any(|name| name.as_str() == TARGET) || is_in_query_protocol(uri, headers)
    }

    fn answer(&self, request: Request) -> BoxFuture<'_, Response> {
        Box::pin(async move {
            if request.headers().contains_key(TARGET) {
                return self.perform(request).await.into_response();
            }
            // Many clients read no reply until they have sent everything.
            let _unused = Payload::of_up_to(0, request.into_body(), self.service.memory()).await;
            refusal_of_query_protocol()
        })
    }

    fn refuse(&self, error: Error) -> Response {
        Fault::from(error).into_response()
    }
}

impl Sqs {
    async fn perform(&self, request: Request) -> Result<Output> {
        let (head, body) = request.into_parts();
        let authorization = Authorization::of(&head.headers);
        let access = self.access(&authorization)?;
        let target = header(&head.headers, TARGET).unwrap_or_default();
        let Some(action) = target.strip_prefix("AmazonSQS.") else {
            let cause =
                format!("{target:?} is no action of SQS, which is the only service of AWS here");
            return Err(Kind::InvalidAction.because(cause));
        };

        let payload = match Payload::of_up_to(REQUEST_BYTES, body, self.service.memory()).await {
            Err(error) if error.code() == Code::TooLarge && action == "SendMessageBatch" => {
                return Err(Kind::BatchRequestTooLong.because(error.to_string()));
            }
            read => read?,
        };
        let region = authorization.as_ref().ok().and_then(Authorization::region);
        let grant = match access {
            Access::Open(grant) => grant,
            Access::IfSignedBy(Signer { secret, grant }) => {
                authorization?.verify(&secret, &head, &payload.bytes, self.service.now())?;
                grant
            }
        };
        let caller = Caller {
            service: &self.service,
            grant,
            location: self.location(&head.headers, region),
            memory: Some(payload.memory),
        };
        actions::perform(action, caller, &payload.bytes).await
    }

    fn access(&self, authorization: &Result<Authorization>) -> Result<Access> {
        let tokens = self.tokens.read();
        if let Some(grant) = tokens.grant(None) {
            return Ok(Access::Open(grant));
        }
        let access_key = authorization.as_ref().map_err(Fault::clone)?.access_key;
        // The key is not quoted, since it may be the secret by mistake.
        let unknown =
            || Kind::InvalidClientTokenId.because("no token of this server has that access_key");
        tokens.signer(access_key).map(Access::IfSignedBy).ok_or_else(unknown)
    }

    fn location<'a>(&'a self, headers: &'a HeaderMap, region: Option<&'a str>) -> Location<'a> {
        let is_behind_tls = header(headers, "x-forwarded-proto") == Some("https");
        Location {
            scheme: if self.uses_tls || is_behind_tls { "https" } else { "http" },
            host: header(headers, HOST.as_str()).unwrap_or("localhost"),
            region: region.unwrap_or(DEFAULT_REGION),
            account: &self.account.0,
        }
    }
}
