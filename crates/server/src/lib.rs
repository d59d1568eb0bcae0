//! Doggedly's server. It reads the config, and wires the store, the engine and the ways in together.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod check;
mod config;
mod data_folder;
mod descriptors;
mod error;
mod joining;
mod machine_memory;
mod outbox;
mod server;

pub use self::config::{Config, Overrides, read_key};
pub use self::error::Error;
pub use self::server::Server;
