//! Doggedly's HTTP API and its dashboard. A handler only parses, authorises and replies; the engine does the rest.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod access;
mod app;
mod claim_reply;
mod dashboard;
mod export_import;
mod health;
mod lanes;
mod listener;
mod listing;
mod messages;
mod nodes;
mod openapi;
mod outbox_source;
mod outboxes;
mod overview;
mod payload;
mod peers;
mod protocol;
mod queues;
mod raw_send;
mod reply;
mod reports;
mod request;
mod router;
mod schedules;
mod shortcut;
mod tokens;
mod topics;
mod trace;
mod work;

pub use self::listener::{Listener, bind};
pub use self::outbox_source::OutboxSource;
pub use self::payload::Payload;
pub use self::protocol::Protocol;
pub use self::tokens::{Grant, Scope, Signer, Tokens};
