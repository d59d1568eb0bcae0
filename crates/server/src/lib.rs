//! Doggedly's server: a task for each queue, the HTTP API in front of them, and sinks behind.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod api;
mod clock;
mod cluster;
mod config;
mod context;
mod data_folder;
mod error;
mod message;
mod metrics;
mod net;
mod outbox;
mod presence;
mod queue;
mod server;
mod sink;
mod transfer;
mod travelling;

pub use config::{Config, ConfigError, Overrides, read_key};
pub use server::{Server, StartError};

/// 64 bits that no other run or server will have.
fn random_u64() -> u64 {
    let mut bytes = [0; 8];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    u64::from_le_bytes(bytes)
}
