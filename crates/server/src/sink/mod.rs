//! Sinks: built-in workers that push a queue's messages.

mod budget;
mod http;
mod redis;
mod reply;
mod retry_after;
mod settings;
mod signature;

use std::sync::{Arc, OnceLock};

use doggedly_core::{Granted, Message, Verdict};
use doggedly_wire::Outcome;

pub(crate) use self::budget::{Budget, Permit, Share};
use self::http::HttpSink;
pub(crate) use self::http::is_reserved_header;
use self::redis::RedisSink;
pub(crate) use self::settings::{SinkSettings, URL_KEYS, is_redis, keys_of_other_type};
use crate::net::{self, Guard, HttpClient};

/// What all sinks of a server share.
#[derive(Debug)]
pub(crate) struct Outlets {
    pub(crate) guard: Arc<Guard>,
    pub(crate) budget: Arc<Budget>,
    /// Apart, so that a guarded sink never picks up a connection that the guard didn't see.
    trusted: OnceLock<HttpClient>,
    guarded: OnceLock<HttpClient>,
}

impl Outlets {
    pub(crate) fn new(guard: Guard, max_connections: usize) -> Self {
        Self {
            guard: Arc::new(guard),
            budget: Arc::new(Budget::new(max_connections)),
            trusted: OnceLock::new(),
            guarded: OnceLock::new(),
        }
    }

    pub(crate) fn http_client(&self, guarded: bool) -> &HttpClient {
        let client = if guarded { &self.guarded } else { &self.trusted };
        client.get_or_init(|| net::http_client(guarded.then(|| self.guard.clone())))
    }
}

/// A message on its way.
pub(crate) type Parcel = (Granted, Message);

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "a queue has one, behind a pointer")]
pub(crate) enum Sink {
    Http(HttpSink),
    Redis(RedisSink),
}

impl Sink {
    pub(crate) fn new(queue: &str, settings: &SinkSettings, outlets: &Outlets) -> Self {
        match &settings.target {
            settings::Target::Http(http) => Self::Http(HttpSink::new(
                http.clone(),
                settings,
                outlets.http_client(settings.guarded).clone(),
            )),
            settings::Target::Redis(redis) => Self::Redis(RedisSink::new(
                queue,
                redis.clone(),
                settings,
                settings.guarded.then(|| outlets.guard.clone()),
            )),
        }
    }

    /// Makes one request, and gives a verdict for each message, in order.
    pub(crate) async fn push(&self, parcels: Vec<Parcel>) -> Vec<Verdict> {
        match self {
            Self::Http(sink) => sink.push(parcels).await,
            Self::Redis(sink) => sink.push(parcels).await,
        }
    }
}

fn verdict(outcome: Outcome, error: impl Into<String>) -> Verdict {
    Verdict { outcome, error: Some(error.into()), retry_after: None }
}
