//! Doggedly's engine: a task for each queue, and the typed calls by which every way in reaches it.
//!
//! A way in takes a [`Service`] from the [`Engine`], names a queue, and calls a method of that [`QueueRef`]. It need
//! not know which node has the queue. One that needs a call of its own implements [`Call`], and adds it to the
//! [`CallTable`].
//!
//! Each module uses only those above it in this list:
//!
//! | Module | Job |
//! |---|---|
//! | `error`, `clock`, `memory`, `meters`, `policy`, `board` and their like | Plain parts, which know no queue |
//! | `queue` | One queue's task, around its scheduler |
//! | `registry` | The state of each queue's name on this node |
//! | `memory_watch` | Has queues forget finished messages, and closes the gate to sends, at the memory limit |
//! | `call`, `calls` | What can be done to a queue that is here, one step each |
//! | `survey` | Which of this node's queues have work for a claim across queues |
//! | `node_calls` | What this node says of all its queues at once, for an overview or a search |
//! | `placement` | Whether a queue is here, or on which node |
//! | `service` | Takes each call to its queue, and makes requests out of several calls |
//! | `engine` | Starts and stops all of that |
//!
//! This crate is internal to Doggedly, and may change in any release.

mod allowed;
mod board;
mod call;
mod calls;
mod clock;
mod creations;
mod engine;
mod error;
mod memory;
mod memory_limit;
mod memory_watch;
mod meters;
mod metrics;
mod node_calls;
mod placement;
mod policy;
mod portable;
mod positions;
mod presence;
mod queue;
mod registry;
mod service;
mod shutdown;
mod survey;

pub use self::allowed::AllowedQueues;
pub use self::call::{Call, CallTable, LocalQueue};
pub use self::calls::{Filter, Listing, PolicyChange, RecordForm};
pub use self::engine::{Engine, Options};
pub use self::error::{Applied, Error, Result};
pub use self::memory::{Memory, Purpose, Reservation};
pub use self::memory_limit::MemoryLimit;
pub use self::meters::QueueLabels;
pub use self::metrics::MetricsSource;
pub use self::placement::{PEER_BYTES, PEER_ROUTE, PROTOCOL};
pub use self::policy::{Object, Policies, destinations_in};
pub use self::portable::Portable;
pub use self::positions::{ExportedPosition, Positions};
pub use self::queue::QueueState;
pub use self::service::{QueueRef, Service};
pub use self::shutdown::{HANDOVER_GRACE, spawn_vital};
pub use doggedly_store::WriteKind;
