//! A crash-safe log of keyed records, with tombstones, compaction, erase and encryption.
//!
//! Every record that is ever written has a number of its own, and a block holds a run of numbers. A
//! record is alive unless a tombstone covers its number. Replacing, deleting and copying a record all
//! write a tombstone for the old number in the same frame, so there is one rule to keep: a tombstone
//! stays on disk for as long as the block that it points into. `docs/log-format.md` has the bytes.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod allocator;
mod batch;
mod block;
mod compact;
mod crypto;
mod disk;
mod erase;
mod error;
mod format;
mod format_file;
#[cfg(feature = "simulation")]
pub mod fuzz;
mod index;
mod log;
mod loss;
mod options;
mod plan;
mod ranges;
mod read;
mod recover;
mod shared;
mod survey;
mod tail;
mod watch;
mod writer;

pub use batch::{Batch, Key, WriteKind};
pub use block::BlockSummary;
pub use crypto::{Cipher, MasterKey};
#[cfg(feature = "simulation")]
pub use disk::SimulatedDisk;
pub use disk::{Disk, File, Folder};
pub use error::{Damage, Error};
pub use format::Compression;
pub use format::varint;
pub use log::Log;
pub use loss::{Doubt, Loss};
pub use options::Options;
pub use read::Wait;
pub use recover::TornTail;
pub use survey::Survey;
