//! A kind of sink with its type erased, so that all kinds can stand in one list.

use std::sync::Arc;

use async_trait::async_trait;
use doggedly_core::Verdict;
use doggedly_wire::lenient::without_value;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use utoipa::PartialSchema;

use crate::fields::Fields;
use crate::ineffective::Ineffective;
use crate::sink::{Login, Outgoing, Setup, Sink};

/// A sink of any kind that is ready to push.
#[async_trait]
pub trait OpenSink: Send + Sync {
    /// Delivers messages, and gives a verdict for each, in order.
    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict>;
}

#[async_trait]
impl<S: Sink> OpenSink for S {
    async fn push(&self, messages: Vec<Outgoing>) -> Vec<Verdict> {
        Sink::push(self, messages).await
    }
}

/// What [`Sink`] says of one kind.
#[derive(Debug)]
pub(crate) struct Kind {
    pub(crate) name: &'static str,
    pub(crate) schemes: &'static [&'static str],
    pub(crate) batch: usize,
    pub(crate) login: Option<Login>,
    /// The names of its own settings.
    pub(crate) keys: Vec<String>,
    pub(crate) fields: Fields,
    pub(crate) least_settings: Value,
    pub(crate) find_ineffective: fn(&Value, &Value) -> Vec<Ineffective>,
    /// Parses a table of its own settings. An error follows the word `sink`.
    pub(crate) parse: fn(Value) -> Result<Parsed, String>,
    /// Takes [`Parsed::complete`].
    pub(crate) open: fn(Value, Setup) -> Arc<dyn OpenSink>,
}

/// Settings whose types are right.
pub(crate) struct Parsed {
    /// The table, with each default filled in.
    pub(crate) complete: Value,
    pub(crate) requests_per_push: u64,
    /// What [`Sink::check`] has said of it.
    pub(crate) checked: Result<(), String>,
}

impl Kind {
    pub(crate) fn of<S: Sink>() -> Self {
        let schema = json!(S::Settings::schema());
        Self {
            name: S::TYPE,
            schemes: S::SCHEMES,
            batch: S::BATCH,
            login: S::LOGIN,
            keys: schema["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .map(|(key, _)| key.clone())
                .collect(),
            fields: Fields::of::<S::Settings>(),
            least_settings: S::least_settings(),
            find_ineffective: S::find_ineffective,
            parse: |table| {
                let settings: S::Settings = read(table)?;
                Ok(Parsed {
                    complete: json!(settings),
                    requests_per_push: S::requests_per_push(&settings),
                    checked: S::check(&settings),
                })
            },
            open: |table, setup| {
                Arc::new(S::new(read(table).expect("the settings were parsed before"), setup))
            },
        }
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.keys.iter().any(|own| own == key)
    }
}

/// The error is the path below `value`, if there is one, and then the cause. It quotes no value.
pub(crate) fn read<T: DeserializeOwned>(value: Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let cause = without_value(&error.inner().to_string());
        match error.path().iter().next() {
            None => format!(": {cause}"),
            Some(_) => format!(".{}: {cause}", error.path()),
        }
    })
}
