//! Leases that have been granted, and whose messages have yet to reach their holder.

use std::sync::Arc;

use doggedly_core::{Granted, Id, Message, Receipt, Seq};
use doggedly_sinks::Outgoing;
use doggedly_store::{Found, QueueStore};

use crate::error::Result;

/// Has a queue end these leases, at no cost to their messages.
pub(super) type HandBack = Arc<dyn Fn(Vec<Receipt>) + Send + Sync>;

/// Those that are still here when this is dropped are handed back. So a claim that fails, or whose caller hangs up,
/// leaves nothing leased.
#[derive(Default)]
pub(crate) struct Leases {
    granted: Vec<Granted>,
    hand_back: Option<HandBack>,
}

impl Leases {
    pub(super) fn new(granted: Vec<Granted>, hand_back: &HandBack) -> Self {
        Self { hand_back: (!granted.is_empty()).then(|| hand_back.clone()), granted }
    }

    pub(crate) fn granted(&self) -> &[Granted] {
        &self.granted
    }

    /// Says that these have reached their holder. The others are handed back.
    pub(crate) fn deliver(mut self, delivered: &[Outgoing]) {
        let mut delivered = delivered.iter().peekable();
        self.granted
            .retain(|granted| delivered.next_if(|outgoing| outgoing.granted == *granted).is_none());
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        if let Some(hand_back) = &self.hand_back
            && !self.granted.is_empty()
        {
            hand_back(self.granted.iter().map(|granted| granted.receipt).collect());
        }
    }
}

/// A message whose record can't be read.
#[derive(Clone, Debug)]
pub(crate) struct Damage {
    pub(crate) id: Id,
    pub(crate) cause: String,
}

/// The messages of some leases, in their order. One that was erased meanwhile may be in neither list.
#[derive(Debug, Default)]
pub(crate) struct Read {
    pub(crate) sound: Vec<Outgoing>,
    pub(crate) damaged: Vec<Damage>,
}

/// The message with this id, from what the store has found in its place. `None` if it was erased while leased.
///
/// A record that is missing counts as damage, as when its row was deleted by hand. If its message has just been
/// deleted in the proper way, the scheduler no longer has that either, and makes nothing of it.
pub(crate) fn check(id: Id, found: Found) -> Result<Option<Message>, Damage> {
    let cause = match found {
        Found::Sound(message) if message.metadata.is_shell() => return Ok(None),
        Found::Sound(message) if message.metadata.id == id => return Ok(Some(message)),
        Found::Sound(_) => "its stored record is another message's".into(),
        Found::Deleted => "its stored record is missing".into(),
        Found::Damaged(cause) => cause,
    };
    Err(Damage { id, cause })
}

impl Read {
    /// Takes one entry of `found` for each lease.
    pub(super) fn of(leases: &[Granted], found: impl Iterator<Item = Found>) -> Self {
        let mut read = Self { sound: Vec::with_capacity(leases.len()), damaged: Vec::new() };
        for (&granted, found) in leases.iter().zip(found) {
            match check(granted.receipt.id, found) {
                Ok(Some(message)) => read.sound.push(Outgoing { granted, message }),
                Ok(None) => {}
                Err(damage) => read.damaged.push(damage),
            }
        }
        read
    }
}

pub(super) async fn find_messages(
    queue: &str,
    store: &dyn QueueStore,
    seqs: Vec<Seq>,
) -> Result<Vec<Found>> {
    let found = store.messages(seqs).await;
    Ok(found.inspect_err(|error| tracing::error!(queue, "messages can't be read: {error}"))?)
}

pub(crate) async fn read_leased(
    queue: &str,
    store: &dyn QueueStore,
    leases: &[Granted],
) -> Result<Read> {
    let found =
        find_messages(queue, store, leases.iter().map(|granted| granted.seq).collect()).await?;
    Ok(Read::of(leases, found.into_iter()))
}
