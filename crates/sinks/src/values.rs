//! The types of settings that are treated with care, whichever sink has them and whatever their names.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

/// Text that is shown as a mask.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

/// A URL that a sink connects to. One that is given over the API must pass the guard on addresses. Its login, and
/// what looks like a secret in its query, are shown as masks.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Endpoint(pub Url);

impl TryFrom<String> for Endpoint {
    type Error = &'static str;

    /// The error doesn't repeat the text, which may hold a password.
    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = text.parse().ok().filter(Url::has_host);
        url.map(Self).ok_or("not a URL with a host, such as \"https://example.com/hook\"")
    }
}

impl From<Endpoint> for String {
    fn from(endpoint: Endpoint) -> Self {
        endpoint.0.into()
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint({})", self.0.host_str().unwrap_or_default())
    }
}

/// A host and a port that a sink connects to. It is guarded as an [`Endpoint`] is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub(crate) struct Address(String);

impl Address {
    /// The scheme that it is given where it must be a URL.
    pub(crate) const SCHEME: &str = "tcp";

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` unless the text is a host and a port, and nothing more.
    pub(crate) fn url_of(text: &str) -> Option<Url> {
        let url: Url = format!("{}://{text}", Self::SCHEME).parse().ok()?;
        let is_bare = url.port().is_some() && !text.contains(['@', '/', '?', '#', ',']);
        is_bare.then_some(url)
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::url_of(&text).ok_or("not one host with its port, such as \"kafka:9092\"")?;
        Ok(Self(text))
    }
}

/// A file of the server's machine. It is taken from the config file only: over the API, it would let a caller
/// have any file sent to a receiver of their own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String)]
pub struct FilePath(pub PathBuf);
