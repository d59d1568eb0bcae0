//! Who is calling, and whether they may.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use doggedly_engine::{Error, QueueRef, Service};
use doggedly_wire::Code;
use doggedly_wire::limits::check_queue_name;
use http::HeaderMap;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;

use crate::app::App;
use crate::payload::Payload;
use crate::reply::{Refused, Result};
use crate::request::Body;
use crate::tokens::{Grant, Scope, Tokens};

/// Without tokens, nothing else keeps a web page from using its visitor's browser to reach this server:
/// directly, which shows in `Origin`, or under its own name pointed at loopback, which shows in `Host`.
pub(crate) fn check_site(
    tokens: &Tokens,
    headers: &HeaderMap,
    on_loopback: bool,
) -> Result<(), Error> {
    if !tokens.is_empty() {
        return Ok(());
    }
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(HOST);
    let refuse = |what: &str| {
        Err(Error::new(Code::Forbidden, format!("this server has no tokens, so it refuses {what}")))
    };
    let is_own = |origin: &str| {
        origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
    };
    if text(ORIGIN).is_some_and(|origin| !is_own(origin)) {
        return refuse("a request whose Origin is another site");
    }
    if on_loopback && host.is_some_and(|host| !names_loopback(host)) {
        return refuse("a request whose Host is not localhost or a loopback address");
    }
    Ok(())
}

fn names_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
    })
}

/// A caller with a valid token, or any caller of a server that has none.
pub(crate) struct Caller {
    pub(crate) service: Service,
    pub(crate) grant: Arc<Grant>,
}

impl FromRequestParts<App> for Caller {
    type Rejection = Refused;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        Self::with_headers(&parts.headers, app)
    }
}

impl Caller {
    fn with_headers(headers: &HeaderMap, app: &App) -> Result<Self> {
        let credentials =
            headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let grant = app.tokens.read().grant(token);
        let grant = grant.ok_or_else(|| {
            Error::new(
                Code::Unauthorized,
                "this server needs a valid token, sent as `Authorization: Bearer TOKEN`",
            )
        })?;
        Ok(Self { service: app.service.clone(), grant })
    }

    pub(crate) fn require(&self, scope: Scope) -> Result<()> {
        Ok(self.grant.require(scope)?)
    }

    /// For routes that tell of all queues at once.
    pub(crate) fn require_for_all(&self, scope: Scope) -> Result<()> {
        self.require(scope)?;
        if !self.grant.covers_all() {
            return Err(
                Error::new(Code::Forbidden, "this route needs a token for all queues").into()
            );
        }
        Ok(())
    }
}

/// A request on the queue that the path names, by a caller who has the scope `SCOPE` for it. A handler can't reach
/// its queue in any other way, and the body is read only once the caller is known.
pub(crate) struct OnQueue<const SCOPE: u8> {
    /// It holds the memory that was reserved for the request.
    pub(crate) queue: QueueRef,
    /// Drop it once it is parsed.
    pub(crate) body: Body,
    /// For a request that names other queues too.
    pub(crate) grant: Arc<Grant>,
}

pub(crate) type Sending = OnQueue<{ Scope::Send as u8 }>;
pub(crate) type Working = OnQueue<{ Scope::Work as u8 }>;
pub(crate) type Reading = OnQueue<{ Scope::Read as u8 }>;
pub(crate) type Operating = OnQueue<{ Scope::Operate as u8 }>;
pub(crate) type Administering = OnQueue<{ Scope::Admin as u8 }>;

impl<const SCOPE: u8> FromRequest<App> for OnQueue<SCOPE> {
    type Rejection = Refused;

    async fn from_request(request: Request, app: &App) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let parameters = RawPathParams::from_request_parts(&mut parts, app)
            .await
            .map_err(|error| Error::invalid(error.body_text()))?;
        let name = parameters.iter().next().map(|(_, name)| name).unwrap_or_default();
        Self::named(name.into(), &parts.headers, body, app).await
    }
}

impl<const SCOPE: u8> OnQueue<SCOPE> {
    /// Checks the caller's right to the queue of this name, and then reads the body.
    pub(crate) async fn named(
        name: String,
        headers: &HeaderMap,
        body: axum::body::Body,
        app: &App,
    ) -> Result<Self> {
        let caller = Caller::with_headers(headers, app)?;
        let scopes = [Scope::Send, Scope::Work, Scope::Read, Scope::Operate, Scope::Admin];
        caller.require(scopes[usize::from(SCOPE)])?;
        check_queue_name(&name).map_err(Error::invalid)?;
        caller.grant.require_queue(&name)?;
        let payload = Payload::of_user(body, app.service.memory()).await?;
        Ok(Self {
            queue: app.service.queue(name).holding(payload.memory),
            body: Body(payload.bytes),
            grant: caller.grant,
        })
    }
}
