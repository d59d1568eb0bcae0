//! A client for Doggedly's HTTP API, with a worker loop.
//!
//! ```no_run
//! use doggedly_client::{Client, Message, Verdict, Worker};
//!
//! # async fn example() -> Result<(), doggedly_client::Error> {
//! let orders = Client::new("http://127.0.0.1:7733")?.queue("orders");
//! orders.send_one(Message::new("order 7 is paid")).await?;
//!
//! let stop = async { drop(tokio::signal::ctrl_c().await) };
//! Worker::new(orders).concurrency(8).run(stop, async |delivery| {
//!     println!("{}", String::from_utf8_lossy(delivery.bytes()));
//!     Verdict::done()
//! }).await
//! # }
//! ```
//!
//! A program written against one release keeps working with every later one. To allow that, shapes may
//! gain fields and words may gain variants: start a request from its constructor or [`Default`].
//! A state, outcome or reason that a later server has added is read as the variant `Other`, which keeps its text.

mod claim_reply;
mod client;
mod error;
mod queue;
mod schedules;
mod search;
mod sender;
mod topics;
mod transport;
mod verdict;
mod worker;

pub use claim_reply::ClaimReply;
pub use client::Client;
pub use doggedly_wire::{
    ApiError, Attempt, Base64, Body, Claim, ClaimAcross, Code, Confirm, Confirmed, Counts,
    DeadReason, Delivery, ExportPage, Extended, Filter, FollowUp, HeldLease, Hold, HoldPurpose,
    Import, LaneInfo, LanePage, Link, MaxFailures, Message, Missed, Node, OnDuplicate, OtherWord,
    Outcome, Overlap, Page, QueueInfo, QueuePage, RawJson, Record, RecordPage, Report,
    RequestNumber, Schedule, ScheduleInfo, SchedulePage, Seconds, Selection, Sent, Settled,
    SinkHealth, Size, Source, Span, State, Subscription, SubscriptionPage, Timestamp, Transfers,
    WaitReason, Waiting, limits,
};
pub use error::Error;
pub use queue::Queue;
pub use search::Search;
pub use verdict::Verdict;
pub use worker::Worker;
