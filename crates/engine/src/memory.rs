//! The memory that requests may take.
//!
//! A request reserves its share before its body is read. The reservation goes with its call, and ends only once
//! that is stored or has failed. So a request whose caller has hung up still counts.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::sync::{Mutex, Notify};

use crate::error::{Error, Result};

/// What large requests may take together.
const BUDGET_BYTES: usize = 512 << 20;
/// What any request counts as, for its call and its reply.
const LEAST_BYTES: usize = 2 << 10;
/// A request of up to this size is small.
const SMALL_BYTES: usize = 16 << 10;
/// How long a request waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(20);

/// How far past the budget a request may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// A user's request. A small one may go further than any other, so that large sends never keep a worker from
    /// settling.
    Usual,
    /// Another node's call. Without room of its own, two full nodes would each wait for the other.
    OfPeer,
}

/// The budget of one server.
#[derive(Debug, Default)]
pub struct Memory {
    used: AtomicUsize,
    freed: Notify,
    /// Large requests wait in the order of their coming, so that smaller ones can't pass one forever. Indexed by
    /// [`Urgency`].
    lines: [Mutex<()>; 2],
}

/// Bytes that count against the budget until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    memory: Arc<Memory>,
    bytes: usize,
}

fn no_room() -> Error {
    Error::unavailable("too many requests wait to be stored; try again")
}

impl Memory {
    /// Reserves room for a request of so many bytes. A large one waits for it, which slows its sender.
    pub async fn reserve(self: &Arc<Self>, bytes: usize, urgency: Urgency) -> Result<Reservation> {
        if bytes <= SMALL_BYTES {
            return self
                .try_reserve(bytes + LEAST_BYTES, BUDGET_BYTES + (64 << 20))
                .ok_or_else(no_room);
        }
        let wait = async {
            let _turn = self.lines[urgency as usize].lock().await;
            loop {
                let freed = self.freed.notified();
                match self.try_reserve(bytes, limit(urgency)) {
                    Some(reservation) => return reservation,
                    None => freed.await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.map_err(|_| no_room())
    }

    fn try_reserve(self: &Arc<Self>, bytes: usize, limit: usize) -> Option<Reservation> {
        self.used
            .fetch_update(SeqCst, SeqCst, |used| (used + bytes <= limit).then_some(used + bytes))
            .ok()?;
        Some(Reservation { memory: self.clone(), bytes })
    }

    /// How much is reserved.
    pub fn used(&self) -> usize {
        self.used.load(SeqCst)
    }
}

fn limit(urgency: Urgency) -> usize {
    match urgency {
        Urgency::Usual => BUDGET_BYTES,
        Urgency::OfPeer => BUDGET_BYTES + (48 << 20),
    }
}

impl Reservation {
    /// Makes it cover so many bytes, if there is room for that now. It doesn't wait, since two that each hold a part
    /// could wait for each other.
    pub fn cover(&mut self, bytes: usize, urgency: Urgency) -> Result<()> {
        if bytes <= SMALL_BYTES {
            self.raise_to(bytes);
        } else if bytes > self.bytes {
            let mut more =
                self.memory.try_reserve(bytes - self.bytes, limit(urgency)).ok_or_else(no_room)?;
            self.bytes += std::mem::take(&mut more.bytes);
        }
        Ok(())
    }

    /// Makes it cover memory that is taken already, whether or not there is room.
    pub(crate) fn raise_to(&mut self, bytes: usize) {
        if bytes > self.bytes {
            self.memory.used.fetch_add(bytes - self.bytes, SeqCst);
            self.bytes = bytes;
        }
    }

    /// Gives back all but so many bytes.
    pub fn lower_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.memory.used.fetch_sub(self.bytes - bytes, SeqCst);
            self.bytes = bytes;
            self.memory.freed.notify_waiters();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.lower_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn large_requests_wait_for_room_and_leave_some_for_small_ones_and_for_peers() {
        let memory = Arc::new(Memory::default());
        let all = memory.reserve(BUDGET_BYTES, Urgency::Usual).await.unwrap();
        assert_eq!(memory.reserve(1 << 20, Urgency::Usual).await.unwrap_err(), no_room());
        let _of_peer = memory.reserve(32 << 20, Urgency::OfPeer).await.unwrap();
        let mut small = memory.reserve(100, Urgency::Usual).await.unwrap();
        assert_eq!(small.cover(1 << 20, Urgency::Usual), Err(no_room()));

        let (waited, ()) =
            tokio::join!(memory.reserve(1 << 20, Urgency::Usual), async { drop(all) });
        assert_eq!(memory.used(), (33 << 20) + 100 + LEAST_BYTES, "{waited:?}");
    }
}
