//! A queue's whole `sink` table, checked.

use std::net::SocketAddr;
use std::sync::Arc;

use doggedly_core::PolicyError;
use doggedly_net::Guard;
use doggedly_wire::{Span, limits};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use crate::Object;
use crate::dialer::Dialers;
use crate::fields::Role;
use crate::kind::{Kind, OpenSink, read};
use crate::kinds::KINDS;
use crate::masks::url_of;
use crate::sink::Setup;
use crate::table::{TOPIC, kind_of};
use crate::values::Secret;

/// The settings that sinks of every kind have.
const SHARED_KEYS: [&str; 5] = ["type", "concurrency", "timeout", "batch", "disable_after"];
const MAX_CONCURRENCY: usize = 10_000;
const MAX_TIMEOUT: Span = Span::from_secs(3600);
/// What a lease has beyond its requests' timeouts, for the commits before and after them.
const LEASE_MARGIN: Span = Span::from_secs(5);

/// The settings of a sink of any kind.
#[derive(Clone, Debug)]
pub struct SinkSettings {
    /// How many pushes may be under way.
    pub concurrency: usize,
    /// How many messages one push has at most.
    pub batch: usize,
    /// How long every delivery may go wrong before the queue pauses itself.
    pub disable_after: Option<Span>,
    timeout: Span,
    kind: &'static Kind,
    /// The kind's own settings, as JSON text. That takes a tenth of the memory of a tree of values.
    own: Secret,
    requests_per_push: u64,
    /// Whether it was aimed over the API, and so may reach only what the [`Guard`] allows.
    is_guarded: bool,
}

impl PartialEq for SinkSettings {
    fn eq(&self, other: &Self) -> bool {
        self.is_guarded == other.is_guarded && self.in_full() == other.in_full()
    }
}

impl SinkSettings {
    /// Checks a table. `is_guarded` is whether it was aimed over the API.
    pub fn new(table: Value, is_guarded: bool) -> Result<Self, PolicyError> {
        Self::read(table, is_guarded).map_err(|cause| PolicyError(format!("sink{cause}")))
    }

    fn read(table: Value, is_guarded: bool) -> Result<Self, String> {
        let kind = kind_of(&table);
        let mut table: Object = read(table)?;
        if let Some(name) = take::<String>(&mut table, "type")?
            && !kind.name.eq_ignore_ascii_case(&name)
        {
            let names: Vec<_> = KINDS.iter().map(|kind| kind.name).collect();
            return Err(format!(".type: {name:?} is not one of: {}, {TOPIC}", names.join(", ")));
        }
        let concurrency = take_count(&mut table, "concurrency", MAX_CONCURRENCY)?.unwrap_or(32);
        let batch = take_count(&mut table, "batch", limits::ENTRIES)?.unwrap_or(kind.batch);
        let timeout = take(&mut table, "timeout")?.unwrap_or(Span::from_secs(15));
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(format!(".timeout: {timeout} is not between 1ms and {MAX_TIMEOUT}"));
        }
        let disable_after: Option<Span> = take(&mut table, "disable_after")?;
        if disable_after.is_some_and(Span::is_zero) {
            return Err(
                ".disable_after: must be longer than 0s; to never disable the sink, leave it out"
                    .into(),
            );
        }
        if let Some(key) = table.keys().find(|key| !kind.has_key(key)) {
            let known: Vec<&str> =
                SHARED_KEYS.into_iter().chain(kind.keys.iter().map(String::as_str)).collect();
            return Err(format!(
                ".{key}: unknown field `{key}`, expected one of `{}`",
                known.join("`, `")
            ));
        }

        let parsed = (kind.parse)(table.into())?;
        for (name, url) in endpoints(kind, &parsed.complete) {
            if !kind.schemes.contains(&url.scheme()) {
                return Err(format!(
                    ".{name}: must begin with {}://",
                    kind.schemes.join(":// or ")
                ));
            }
        }
        parsed.checked.map_err(|cause| format!(".{cause}"))?;
        Ok(Self {
            concurrency,
            batch,
            disable_after,
            timeout,
            kind,
            own: Secret(parsed.complete.to_string()),
            requests_per_push: parsed.requests_per_push,
            is_guarded,
        })
    }

    fn own(&self) -> Value {
        serde_json::from_str(&self.own.0).expect("it was written as JSON")
    }

    /// The table with every default filled in. It has the secrets in the clear.
    pub fn in_full(&self) -> Value {
        let mut table = self.own();
        table["type"] = self.kind.name.into();
        table["concurrency"] = self.concurrency.into();
        table["timeout"] = json!(self.timeout);
        table["batch"] = self.batch.into();
        if let Some(after) = self.disable_after {
            table["disable_after"] = json!(after);
        }
        table
    }

    /// Whether it signs its requests with `secrets`.
    pub fn can_sign(&self) -> bool {
        self.kind.has_key("secrets")
    }

    /// The longest that a push takes.
    pub fn longest_push(&self) -> Span {
        Span::from_millis(self.timeout.millis() * self.requests_per_push)
    }

    /// How long a push holds its messages.
    pub fn lease(&self) -> Span {
        Span::from_millis(self.longest_push().millis() + LEASE_MARGIN.millis())
    }

    /// Refuses at once what the guard would refuse on each connection. Names are left until then.
    pub fn check_addresses(&self, guard: &Guard) -> Result<(), PolicyError> {
        if !self.is_guarded {
            return Ok(());
        }
        for (name, url) in endpoints(self.kind, &self.own()) {
            if let Ok(ip) = url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
                let address = SocketAddr::new(ip, url.port_or_known_default().unwrap_or_default());
                guard
                    .check(address)
                    .map_err(|cause| PolicyError(format!("sink.{name}: {cause}")))?;
            }
        }
        Ok(())
    }

    /// Makes the sink of the queue of this name.
    pub fn open(&self, queue: &str, dialers: &Dialers) -> Arc<dyn OpenSink> {
        let dialer = if self.is_guarded { &dialers.guarded } else { &dialers.trusted };
        let setup = Setup {
            queue: queue.into(),
            timeout: self.timeout,
            batch: self.batch,
            dialer: dialer.clone(),
        };
        (self.kind.open)(self.own(), setup)
    }
}

/// Each endpoint in a kind's own settings, with its setting's name.
fn endpoints(kind: &Kind, table: &Value) -> Vec<(String, Url)> {
    let fields = kind.fields.find(table).into_iter().filter(|field| field.role == Role::Endpoint);
    fields.filter_map(|field| Some((field.name, url_of(table.pointer(&field.pointer)?)?))).collect()
}

/// Takes out a setting that sinks of every kind have.
fn take<T: DeserializeOwned>(table: &mut Object, key: &str) -> Result<Option<T>, String> {
    table.remove(key).map(read).transpose().map_err(|cause| format!(".{key}{cause}"))
}

fn take_count(table: &mut Object, key: &str, max: usize) -> Result<Option<usize>, String> {
    match take(table, key)? {
        Some(count) if !(1..=max).contains(&count) => {
            Err(format!(".{key}: {count} is not between 1 and {max}"))
        }
        count => Ok(count),
    }
}
