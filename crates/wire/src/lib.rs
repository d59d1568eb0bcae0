//! The words and JSON shapes of Doggedly's HTTP API.
//!
//! Use them through `doggedly-client`. Shapes may gain fields and words may gain variants, so start
//! a request from its constructor or [`Default`], and then set fields.

#[macro_use]
mod declare;

mod body;
mod cluster;
mod error;
mod json;
pub mod lenient;
pub mod limits;
mod messages;
mod outboxes;
mod overview;
mod queues;
mod schedules;
#[cfg(feature = "internal")]
mod schemas;
mod seconds;
mod selection;
pub mod times;
mod topics;
mod units;
mod word;
mod words;
mod work;

pub use body::{Base64, Body};
pub use cluster::{ExportPage, Import, Node, Nodes};
pub use error::{ApiError, Code, Entry, Refusal, Results};
pub use jiff::Timestamp;
pub use json::RawJson;
pub use messages::{
    Attempt, Delivery, FollowUp, Message, Record, RecordPage, RequestNumber, Sent, Waiting,
};
pub use outboxes::{DeadRow, DeadRowPage, OutboxInfo, Outboxes};
pub use overview::{Overview, Period, Rights, Search, Trend};
pub use queues::{
    Cause, Causes, Counts, LaneInfo, LanePage, Page, QueueInfo, QueuePage, SinkHealth,
};
pub use schedules::{Missed, Overlap, Schedule, ScheduleInfo, SchedulePage, ScheduleRun};
pub use seconds::Seconds;
pub use selection::{Affected, Selection};
pub use topics::{
    Filter, Hold, HoldPurpose, Link, NewSecret, Rotation, Source, Subscription, SubscriptionPage,
    Transfers,
};
pub use units::{MaxFailures, Rate, Size, Span};
pub use word::OtherWord;
pub use words::{DeadReason, OnDuplicate, Outcome, State, Trouble, WaitReason};
pub use work::{
    Claim, ClaimAcross, Claimed, Confirm, Confirmed, Extend, ExtendAcross, Extended, HeldLease,
    Report, Settled,
};
