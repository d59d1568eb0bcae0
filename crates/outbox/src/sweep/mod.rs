//! The sweep as a state machine, with no I/O and no clock.
//!
//! A driver calls [`Sweep::begin_pass`], does what each [`Request`] asks, and gives the result to
//! [`Sweep::answer`] until that returns a [`Report`]. One pass is one transaction:
//!
//! 1. It lists the ids of pending rows, unless an earlier list has some left, and locks and reads a batch.
//! 2. It applies cancels. They come before the rows, since a row may have the dedup key of a cancelled message.
//! 3. It asks each queue for its [`Position`], and so learns which rows the queue has stored already.
//! 4. It removes the rows from the table. This comes before the send, so a row that can't be removed is never
//!    sent. It also shows that the transaction still has its locks, after the positions were read. A driver that
//!    knows that nothing can prevent the removal may show only that here, and make it beside the send.
//! 5. It has the queues store the messages, and undoes the removal of those that a queue didn't take.
//! 6. It commits.
//!
//! What a sweep knows is true only of one connection's database. After any error it is dropped, and a new one
//! starts from what the table and the positions say.

mod backlog;
mod cursor;
mod driving;
mod lister;
mod obstacle;
mod plan;
mod position;
mod reading;
mod recovery;
mod report;
mod request;
mod row;
mod sending;
mod setup;
mod state;

pub use self::driving::Next;
pub use self::position::{
    ExportedPosition, FingerprintSource, Origin, Position, PositionNames, QueueView, Relay, Relayed,
};
pub use self::report::{Complaint, Report};
pub use self::request::{
    Answer, Begun, Cancel, DeadRow, Inspection, Listed, Listing, QueueError, Removal, Request,
    RowWithSameId,
};
pub use self::row::{Fingerprint, OrderKey, Row, RowId};
pub use self::setup::Setup;
pub use self::state::Sweep;
