//! The `sink` table of a policy.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use doggedly_core::PolicyError;
use doggedly_wire::lenient::any_case;
use doggedly_wire::{Outcome, Span, limits};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::redis::{DEFAULT_PORT, KeyTemplate};
use super::signature::Secret;
use crate::config::Object;
use crate::message::{check_headers, http_header};
use crate::net::Guard;
use doggedly_wire::lenient::without_value;

/// The settings that say where a sink connects, and so are guarded and masked.
pub(crate) const URL_KEYS: [&str; 2] = ["url", "preflight_url"];
const MAX_CONCURRENCY: usize = 10_000;
const MAX_TIMEOUT: Span = Span::from_secs(3600);
/// What a lease has beyond its requests' timeouts, for the commits before and after them.
const LEASE_MARGIN: Span = Span::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct SinkSettings {
    #[serde(flatten)]
    pub(super) target: Target,
    pub(crate) concurrency: usize,
    pub(super) timeout: Span,
    pub(crate) batch: usize,
    /// Whether it was aimed over the API, and so may reach only what the [`Guard`] allows.
    #[serde(skip)]
    pub(super) guarded: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum Target {
    Http(Http),
    Redis(Redis),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Http {
    pub(super) url: Address,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) preflight_url: Option<Address>,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    #[serde(default)]
    pub(super) secrets: Vec<Secret>,
    #[serde(default)]
    pub(super) confirm: bool,
    #[serde(default)]
    pub(super) statuses: BTreeMap<String, Outcome>,
    #[serde(default)]
    pub(super) outcome_header: bool,
    #[serde(default = "json")]
    pub(super) content_type: String,
}

fn json() -> String {
    "application/json".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Redis {
    pub(super) url: Address,
    #[serde(deserialize_with = "any_case")]
    pub(super) command: Command,
    pub(super) key: KeyTemplate,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Command {
    Zadd,
    Xadd,
    Rpush,
}

/// A URL with a host. Its error doesn't repeat it, since it may hold a password.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Address(pub(super) Url);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = text.parse().ok().filter(Url::has_host);
        url.map(Self).ok_or("not a URL with a host, such as \"https://example.com/hook\"")
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0.into()
    }
}

fn read<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = without_value(&error.inner().to_string());
        match error.path().to_string().as_str() {
            "." => format!(": {cause}"),
            path => format!(
                ".{path}: {}",
                cause.replace(
                    "one of `url`",
                    "one of `type`, `concurrency`, `timeout`, `batch`, `url`"
                )
            ),
        }
    })
}

/// Whether a sink's table is that of a Redis sink, by its type or else by its URL.
pub(crate) fn is_redis(table: &Object) -> bool {
    let said = table.get("type").or(table.get("url")).and_then(Value::as_str);
    said.is_some_and(|said| said.trim_start().to_ascii_lowercase().starts_with("redis"))
}

/// The settings that only the other type of sink has.
pub(crate) fn keys_of_other_type(table: &Object) -> &'static [&'static str] {
    if is_redis(table) {
        &[
            "preflight_url",
            "headers",
            "secrets",
            "confirm",
            "statuses",
            "outcome_header",
            "content_type",
        ]
    } else {
        &["command", "key"]
    }
}

/// Takes out a setting that sinks of every type have.
fn take<T: DeserializeOwned>(table: &mut Object, key: &str) -> Result<Option<T>, String> {
    table.remove(key).map(read).transpose().map_err(|cause| format!(".{key}{cause}"))
}

impl SinkSettings {
    pub(crate) fn new(table: Value, guarded: bool) -> Result<Self, PolicyError> {
        Self::read(table, guarded).map_err(|cause| PolicyError(format!("sink{cause}")))
    }

    fn read(table: Value, guarded: bool) -> Result<Self, String> {
        let mut table: Object = read(table)?;
        let is_redis = is_redis(&table);
        let kind = take::<String>(&mut table, "type")?.map(|kind| kind.to_ascii_lowercase());
        let kind = kind.unwrap_or_else(|| String::from(if is_redis { "redis" } else { "http" }));
        let concurrency = take(&mut table, "concurrency")?.unwrap_or(32);
        let timeout = take(&mut table, "timeout")?.unwrap_or(Span::from_secs(15));
        let batch = take(&mut table, "batch")?.unwrap_or(if kind == "redis" { 500 } else { 1 });
        for (key, value, max) in
            [("concurrency", concurrency, MAX_CONCURRENCY), ("batch", batch, limits::ENTRIES)]
        {
            if !(1..=max).contains(&value) {
                return Err(format!(".{key}: {value} is not between 1 and {max}"));
            }
        }
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(format!(".timeout: {timeout} is not between 1ms and {MAX_TIMEOUT}"));
        }
        let target = match kind.as_str() {
            "http" => Target::Http(read(table.into())?),
            "redis" => Target::Redis(read(table.into())?),
            _ => return Err(format!(".type: {kind:?} is neither \"http\" nor \"redis\"")),
        };
        target.check().map_err(|cause| format!(".{cause}"))?;
        Ok(Self { target, concurrency, timeout, batch, guarded })
    }

    /// The longest that a push takes, its preflight included.
    pub(crate) fn longest_push(&self) -> Span {
        Span::from_millis(self.timeout.millis() * self.target.urls().count() as u64)
    }

    pub(crate) fn lease(&self) -> Span {
        Span::from_millis(self.longest_push().millis() + LEASE_MARGIN.millis())
    }

    /// Refuses at once what the guard would refuse on each connection. Names are left until then.
    pub(crate) fn check_addresses(&self, guard: &Guard) -> Result<(), PolicyError> {
        self.target.urls().filter(|_| self.guarded).try_for_each(|(key, url)| {
            let Ok(ip) = url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() else {
                return Ok(());
            };
            let address = SocketAddr::new(ip, url.port_or_known_default().unwrap_or(DEFAULT_PORT));
            guard.check(address).map_err(|cause| PolicyError(format!("sink.{key}: {cause}")))
        })
    }
}

impl Target {
    fn urls(&self) -> impl Iterator<Item = (&'static str, &Url)> {
        let (url, preflight) = match self {
            Self::Http(http) => (&http.url, http.preflight_url.as_ref()),
            Self::Redis(redis) => (&redis.url, None),
        };
        URL_KEYS.into_iter().zip([url].into_iter().chain(preflight).map(|url| &url.0))
    }

    fn check(&self) -> Result<(), String> {
        let schemes =
            if matches!(self, Self::Http(_)) { ["http", "https"] } else { ["redis", "rediss"] };
        if let Some((key, _)) = self.urls().find(|(_, url)| !schemes.contains(&url.scheme())) {
            return Err(format!("{key}: must begin with {}:// or {}://", schemes[0], schemes[1]));
        }
        match self {
            Self::Redis(redis) => {
                super::redis::login(&redis.url.0).map(drop).map_err(|error| format!("url: {error}"))
            }
            Self::Http(http) => {
                for (key, url) in self.urls() {
                    super::http::endpoint(url).map_err(|error| format!("{key}: {error}"))?;
                }
                http.check()
            }
        }
    }
}

impl Http {
    fn check(&self) -> Result<(), String> {
        check_headers(&self.headers)?;
        http_header("content-type", &self.content_type)
            .map_err(|_| "content_type: has a control character")?;
        for (status, outcome) in &self.statuses {
            if status.parse::<http::StatusCode>().is_err() {
                return Err(format!("statuses: {status:?} is not an HTTP status, such as \"409\""));
            }
            if *outcome == Outcome::LeaseExpired {
                return Err(format!("statuses.{status}: only the server says lease_expired"));
            }
        }
        Ok(())
    }
}
