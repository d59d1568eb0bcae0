//! Doggedly's scheduler: one queue as a state machine, with no I/O and no clock.
//!
//! A driver tells a [`Queue`] the time with [`Queue::advance`], calls commands on it, stores the
//! [`Change`]s that they cause, and only then passes their results on. [`Queue::deadline`] says when
//! to come back, and a [`Loader`] rebuilds the queue from what was stored.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod absence;
mod accept;
mod ages;
mod breaker;
mod change;
mod clock_step;
pub mod convert;
mod dedup;
mod highest_number;
mod id;
mod key_hash;
mod key_index;
mod lanes;
mod limits;
mod mark;
mod message;
mod moves;
mod notices;
mod policy;
mod pool;
mod progress;
mod provenance;
mod queue;
mod rates;
mod ready;
mod reservation;
mod retry;
mod schedule;
mod sink_record;
mod table;
mod time;
mod timeline;
mod topic;
mod watches;

pub use breaker::PushTicket;
pub use change::{Attachment, Change, Meter, Note, SinkHistory, Stored};
pub use dedup::MAX_DEDUP_KEYS;
pub use highest_number::HighestNumber;
pub use id::{Id, Receipt, Seq};
pub use key_hash::KeyHash;
pub use message::{Content, Form, Keys, Message, Metadata};
pub use moves::{Received, Shipment, Shipped};
pub use policy::{DEFAULT_RESEND_INTERVAL, Policy, PolicyError};
pub use progress::{End, Ending, Lease, Progress, Streak};
pub use provenance::{Ancestor, Descent, Provenance};
pub use queue::{
    Action, Admitted, Arriving, Claim, DeadLetter, EndedKey, Event, Figures, FollowUp, Granted,
    ImportedHistory, Intake, LaneListing, Loader, Queue, Refused, Selected, Selector, Target,
    TransferView, View,
};
pub use retry::{Exchange, Verdict};
pub use schedule::{Schedule, SchedulePosition};
pub use time::Time;
pub use topic::Filter;
