//! Who is calling, and whether they may.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams};
use doggedly_wire::Code;
use doggedly_wire::limits::check_queue_name;
use http::HeaderMap;
use http::header::{AUTHORIZATION, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;

use super::App;
use crate::config::{Grant, Scope};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::queue::{QueueHandle, Registry};

/// Without tokens, nothing else keeps a web page from using its visitor's browser to reach this server:
/// directly, which shows in `Origin`, or under its own name pointed at loopback, which shows in `Host`.
pub(super) fn check_site(context: &Context, headers: &HeaderMap, on_loopback: bool) -> Result<()> {
    if !context.tokens.read().is_empty() {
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
pub(super) struct Caller {
    pub(super) registry: Arc<Registry>,
    pub(super) grant: Arc<Grant>,
}

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let credentials =
            parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let token = credentials
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let grant = app.registry.context.tokens.read().grant(token);
        let grant = grant.ok_or_else(|| {
            Error::new(
                Code::Unauthorized,
                "this server needs a valid token, sent as `Authorization: Bearer TOKEN`",
            )
        })?;
        Ok(Self { registry: app.registry.clone(), grant })
    }
}

impl Caller {
    pub(super) fn require(&self, scope: Scope) -> Result<()> {
        let refusal = || {
            Error::new(
                Code::Forbidden,
                format!("the token lacks the scope {}", format!("{scope:?}").to_lowercase()),
            )
        };
        self.grant.has(scope).then_some(()).ok_or_else(refusal)
    }

    /// For routes that tell of all queues at once.
    pub(super) fn require_for_all(&self, scope: Scope) -> Result<()> {
        self.require(scope)?;
        self.grant
            .covers_all()
            .then_some(())
            .ok_or_else(|| Error::new(Code::Forbidden, "this route needs a token for all queues"))
    }
}

/// A call on the queue that the path names, by a caller who has the scope `SCOPE` for it. A handler can't
/// reach its queue in any other way, and its body is read only after this.
pub(super) struct Call<const SCOPE: u8> {
    pub(super) registry: Arc<Registry>,
    pub(super) name: String,
}

pub(super) type Sending = Call<{ Scope::Send as u8 }>;
pub(super) type Working = Call<{ Scope::Work as u8 }>;
pub(super) type Reading = Call<{ Scope::Read as u8 }>;
pub(super) type Administering = Call<{ Scope::Admin as u8 }>;

impl<const SCOPE: u8> FromRequestParts<App> for Call<SCOPE> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller
            .require([Scope::Send, Scope::Work, Scope::Read, Scope::Admin][usize::from(SCOPE)])?;
        let parameters = RawPathParams::from_request_parts(parts, app)
            .await
            .map_err(|error| Error::invalid(error.body_text()))?;
        let name = parameters.iter().next().map(|(_, name)| name.to_string()).unwrap_or_default();
        check_queue_name(&name).map_err(Error::invalid)?;
        if !caller.grant.covers(&name) {
            return Err(Error::new(
                Code::Forbidden,
                format!("the token is not for queue {name:?}"),
            ));
        }
        Ok(Self { registry: caller.registry, name })
    }
}

impl<const SCOPE: u8> Call<SCOPE> {
    pub(super) fn context(&self) -> &Context {
        &self.registry.context
    }

    /// The queue, which must exist.
    pub(super) async fn queue(&self) -> Result<QueueHandle> {
        self.registry.get(&self.name, false).await
    }
}
