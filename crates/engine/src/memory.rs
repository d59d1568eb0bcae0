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
/// A message is held as it was parsed, as a change, in the scheduler, and as its result.
const BYTES_BESIDE_BODY: usize = 1 << 10;
/// A request of up to this size is small.
const SMALL_BYTES: usize = 16 << 10;
/// How long a request waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(20);

/// What a reservation is for. Each has a line of its own, and some room that those before it can't take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The body of a user's request.
    Body,
    /// What a body grows to when it is parsed. If bodies could take this room, they might all wait for more of it.
    Parsing,
    /// Another node's call. Without room of its own, two full nodes would each wait for the other.
    PeerCall,
    /// A small request, so that large sends never keep a worker from settling.
    Small,
}

impl Purpose {
    /// How much may be reserved in all, once a reservation for this is made.
    fn limit(self) -> usize {
        let beyond_budget_mib = match self {
            Self::Body => 0,
            Self::Parsing => 16,
            Self::PeerCall => 48,
            Self::Small => 80,
        };
        BUDGET_BYTES + (beyond_budget_mib << 20)
    }
}

/// The budget of one server.
#[derive(Debug, Default)]
pub struct Memory {
    used: AtomicUsize,
    freed: Notify,
    /// Large requests wait in the order of their coming, so that smaller ones can't pass one forever. Indexed by
    /// [`Purpose`].
    lines: [Mutex<()>; 4],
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
    pub async fn reserve(self: &Arc<Self>, bytes: usize, purpose: Purpose) -> Result<Reservation> {
        if bytes <= SMALL_BYTES {
            return self.try_reserve(bytes + LEAST_BYTES, Purpose::Small).ok_or_else(no_room);
        }
        if let Ok(_nobody_waits) = self.lines[purpose as usize].try_lock()
            && let Some(reservation) = self.try_reserve(bytes, purpose)
        {
            return Ok(reservation);
        }
        let wait = async {
            let _turn = self.lines[purpose as usize].lock().await;
            loop {
                let freed = self.freed.notified();
                match self.try_reserve(bytes, purpose) {
                    Some(reservation) => return reservation,
                    None => freed.await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.map_err(|_| no_room())
    }

    fn try_reserve(self: &Arc<Self>, bytes: usize, purpose: Purpose) -> Option<Reservation> {
        let limit = purpose.limit();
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

impl Reservation {
    /// Makes it cover so many bytes, if there is room for that now. It doesn't wait, since two that each hold a part
    /// of their bodies could wait for each other.
    pub fn cover(&mut self, bytes: usize, purpose: Purpose) -> Result<()> {
        if bytes > self.bytes {
            let purpose = if bytes <= SMALL_BYTES { Purpose::Small } else { purpose };
            self.absorb(self.memory.try_reserve(bytes - self.bytes, purpose).ok_or_else(no_room)?);
        }
        Ok(())
    }

    /// Adds what so many messages take beside their bodies, which for small ones is many times their length. It waits for room.
    pub async fn make_room_for(&mut self, messages: usize) -> Result<()> {
        // What every request counts as covers one.
        if messages > 1 {
            self.absorb(self.memory.reserve(messages * BYTES_BESIDE_BODY, Purpose::Parsing).await?);
        }
        Ok(())
    }

    fn absorb(&mut self, mut more: Self) {
        self.bytes += std::mem::take(&mut more.bytes);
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
        let all = memory.reserve(BUDGET_BYTES, Purpose::Body).await.unwrap();
        assert_eq!(memory.reserve(1 << 20, Purpose::Body).await.unwrap_err(), no_room());
        let mut batch = memory.reserve(100, Purpose::Body).await.unwrap();
        assert_eq!(batch.make_room_for(17_000).await, Err(no_room()));
        batch.make_room_for(1000).await.unwrap();
        drop(batch);
        let _of_peer = memory.reserve(32 << 20, Purpose::PeerCall).await.unwrap();
        let mut small = memory.reserve(100, Purpose::Body).await.unwrap();
        assert_eq!(small.cover(1 << 20, Purpose::Body), Err(no_room()));

        let (waited, ()) =
            tokio::join!(memory.reserve(1 << 20, Purpose::Body), async { drop(all) });
        assert_eq!(memory.used(), (33 << 20) + 100 + LEAST_BYTES, "{waited:?}");
    }
}
