//! Sinks: built-in workers that push a queue's messages to a receiver.
//!
//! A kind of sink is one file in `kinds`, which implements [`Sink`], and one line in the list there. Its secrets are
//! masked and its addresses guarded because of their types, [`Secret`] and [`Endpoint`].
//!
//! This crate is internal to Doggedly, and may change in any release.

mod broker;
mod budget;
mod dialer;
mod fields;
mod ineffective;
mod kind;
mod kinds;
mod masks;
mod settings;
mod shared;
mod sink;
pub mod table;
mod template;
mod values;

pub use self::budget::{Budget, Permit, Share};
pub use self::dialer::{Dialer, Dialers};
pub use self::ineffective::Ineffective;
pub use self::kind::OpenSink;
pub use self::kinds::{Rotated, rotate_secret};
pub use self::settings::SinkSettings;
pub use self::sink::{Login, Outgoing, Setup, Sink};
pub use self::values::{Endpoint, FilePath, Secret};

/// A table of settings, as it was written.
pub type Object = serde_json::Map<String, serde_json::Value>;
