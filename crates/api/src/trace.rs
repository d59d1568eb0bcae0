//! The W3C trace that a request belongs to, which its messages carry on.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use doggedly_wire::Message;
use doggedly_wire::limits::check_headers;
use http::request::Parts;
use http::{HeaderMap, HeaderName};

use crate::app::App;

const PARENT: HeaderName = HeaderName::from_static("traceparent");
const STATE: HeaderName = HeaderName::from_static("tracestate");

/// The request's headers that say so. There are none unless it has a `traceparent`.
pub(crate) struct Trace {
    headers: Vec<(String, String)>,
}

impl Trace {
    pub(crate) fn of(request: &HeaderMap) -> Self {
        let mut headers = Vec::new();
        if request.contains_key(PARENT) {
            for name in [PARENT, STATE] {
                if let Some(value) = request.get(&name).and_then(|value| value.to_str().ok()) {
                    headers.push((name.to_string(), value.into()));
                }
            }
        }
        Self { headers }
    }

    /// Gives a message this trace, unless it has one of its own, or no room for more headers.
    #[inline]
    pub(crate) fn pass_on_to(&self, message: &mut Message) {
        if self.headers.is_empty() {
            return;
        }
        let mut headers = message.headers.clone().unwrap_or_default();
        let has_own = headers.keys().any(|name| name.eq_ignore_ascii_case(PARENT.as_str()));
        headers.extend(self.headers.iter().cloned());
        let pairs = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        if !has_own && check_headers(pairs).is_ok() {
            message.headers = Some(headers);
        }
    }
}

impl FromRequestParts<App> for Trace {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Result<Self, Infallible> {
        Ok(Self::of(&parts.headers))
    }
}
