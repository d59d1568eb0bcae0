//! Leases that have been granted, and whose messages have yet to reach their holder.

use std::sync::Arc;

use doggedly_core::{Granted, Id, Receipt};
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

/// The messages of some leases, in their order. One that was erased meanwhile is in neither list.
#[derive(Debug, Default)]
pub(crate) struct Read {
    pub(crate) sound: Vec<Outgoing>,
    pub(crate) damaged: Vec<Damage>,
}

pub(crate) async fn read_leased(
    queue: &str,
    store: &dyn QueueStore,
    leases: &[Granted],
) -> Result<Read> {
    let found = store.messages(leases.iter().map(|granted| granted.seq).collect()).await;
    let found =
        found.inspect_err(|error| tracing::error!(queue, "messages can't be read: {error}"))?;
    let mut read = Read { sound: Vec::with_capacity(leases.len()), damaged: Vec::new() };
    for (&granted, found) in leases.iter().zip(found) {
        let id = granted.receipt.id;
        match found {
            Found::Sound(message) if message.terms.is_shell() => {}
            Found::Sound(message) if message.terms.id == id => {
                read.sound.push(Outgoing { granted, message })
            }
            Found::Sound(_) => read
                .damaged
                .push(Damage { id, cause: "its stored record is another message's".into() }),
            Found::Damaged(cause) => read.damaged.push(Damage { id, cause }),
            Found::Deleted => {}
        }
    }
    Ok(read)
}
