//! What a kind of sink has to provide.

use doggedly_core::{Granted, Message, Verdict};
use doggedly_wire::{Outcome, Span};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;

use crate::dialer::Dialer;
use crate::ineffective::Ineffective;

/// A message that is leased, and on its way to its holder.
#[derive(Clone, Debug)]
pub struct Outgoing {
    /// Its lease.
    pub granted: Granted,
    /// The message.
    pub message: Message,
}

/// What a sink is told beside its own settings.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The name of its queue.
    pub queue: String,
    /// How long one request may take.
    pub timeout: Span,
    /// How many messages one push has at most.
    pub batch: usize,
    /// The only way in which it may connect.
    pub dialer: Dialer,
}

/// Where a sink's table has a login, and what decides who gets to see that. Each is a JSON pointer.
#[derive(Clone, Copy, Debug)]
pub struct Login {
    /// The password, or the file that has it.
    pub secret: &'static str,
    /// The settings that say where it is sent, and how.
    pub bound_to: &'static [&'static str],
}

/// One kind of sink.
pub trait Sink: Sized + Send + Sync + 'static {
    /// Its own keys of the `sink` table. Give a secret the type [`Secret`](crate::Secret), an address the type
    /// [`Endpoint`](crate::Endpoint) and a file the type [`FilePath`](crate::FilePath), at any depth.
    type Settings: DeserializeOwned + Serialize + ToSchema;

    /// The value of `sink.type`.
    const TYPE: &str;
    /// The schemes that its endpoints may have. With one of these, `sink.type` may be left out.
    const SCHEMES: &[&str];
    /// The default of `sink.batch`.
    const BATCH: usize;
    /// Its login, if that is not part of its endpoint's URL.
    const LOGIN: Option<Login> = None;

    /// A valid value for each setting that is required. Defaults that leave those out are checked with these.
    fn least_settings() -> Value;

    /// Checks what the settings' types can't. An error starts with the setting's name.
    fn check(settings: &Self::Settings) -> Result<(), String>;

    /// Finds those of a table's `own` settings that would do nothing. `merged` has the inherited ones too.
    fn find_ineffective(_own: &Value, _merged: &Value) -> Vec<Ineffective> {
        Vec::new()
    }

    /// How many requests one push makes, one after the other. Each has the whole timeout.
    fn requests_per_push(_settings: &Self::Settings) -> u64 {
        1
    }

    /// Makes the sink from settings that have passed [`Sink::check`]. It connects when it first pushes.
    fn new(settings: Self::Settings, setup: Setup) -> Self;

    /// Delivers messages within the timeout, and gives a verdict for each, in order.
    fn push(&self, messages: Vec<Outgoing>) -> impl Future<Output = Vec<Verdict>> + Send;
}

/// An outcome with its error.
pub(crate) fn verdict(outcome: Outcome, error: impl Into<String>) -> Verdict {
    Verdict { error: Some(error.into()), ..outcome.into() }
}

/// `unavailable`, from a receiver that tells its own trouble from a message's. It never counts as a failure.
pub(crate) fn outage(cause: impl Into<String>) -> Verdict {
    Verdict { is_outage: true, ..verdict(Outcome::Unavailable, cause) }
}
