//! Each queue's scheduler lives in a task of its own. All others reach it through a [`QueueHandle`].

mod claiming;
mod commits;
mod dead_letters;
mod early;
mod fan_out;
mod handle;
mod job;
mod leases;
mod life;
mod loading;
mod mailbox;
mod moving;
mod order_keys;
mod other_queues;
mod posting;
mod pushes;
mod pushing;
mod record;
mod settings;
mod setup;
mod shipments;
mod state;
mod status;
mod task;
mod trend;
mod waiters;

pub(crate) use self::claiming::Claimed;
pub(crate) use self::early::EarlySends;
pub(crate) use self::handle::QueueHandle;
pub(crate) use self::leases::{Damage, Leases, check, read_leased};
pub(crate) use self::life::{Failure, start};
pub(crate) use self::other_queues::{OtherQueues, Receive, SentTransfer};
pub(crate) use self::setup::QueueSetup;
pub use self::state::QueueState;
