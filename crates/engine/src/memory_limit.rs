//! Keeps the queues' indexes within a limit on the process's memory, so that the kernel has no cause to kill it.
//!
//! Only the process's size tells when the limit is reached. But an allocator may keep what has been freed, so that size can't tell
//! when there is room again. The number of entries that the queues hold at that moment is therefore taken as their *capacity*.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use doggedly_wire::Size;

use crate::error::{Error, Result};

/// A limit on the process's memory.
#[derive(Clone, Copy, Debug)]
pub struct MemoryLimit {
    /// In bytes.
    pub bytes: u64,
    /// Reads how many the process has now.
    pub read_resident: fn() -> Option<u64>,
}

/// Whether new messages are refused.
#[derive(Debug, Default)]
pub(crate) struct Gate {
    pub(crate) limit: Option<MemoryLimit>,
    is_closed: AtomicBool,
    is_closed_to_moves: AtomicBool,
}

impl Gate {
    pub(crate) fn new(limit: Option<MemoryLimit>) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    pub(crate) fn follow(&self, decision: &Decision) {
        self.is_closed_to_moves.store(decision.refuses_moves, Relaxed);
        match (self.is_closed.swap(decision.refuses, Relaxed), self.admit()) {
            (false, Err(refusal)) => tracing::warn!("sends are refused: {refusal}"),
            (true, Ok(())) => tracing::info!("there is memory for new messages again"),
            _ => {}
        }
    }

    pub(crate) fn admit(&self) -> Result<()> {
        match self.limit {
            Some(limit) if self.is_closed() => Err(Error::unavailable(format!(
                "the server holds as many messages as fit in its max_memory of {}; drain a queue, or raise that",
                Size(limit.bytes >> 20 << 20)
            ))),
            _ => Ok(()),
        }
    }

    /// The same for messages that come from another queue.
    pub(crate) fn admit_move(&self) -> Result<()> {
        if self.is_closed_to_moves.load(Relaxed) { self.admit() } else { Ok(()) }
    }
}

/// What all queues of a node hold.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Held {
    /// Messages, remembered keys and the like.
    pub(crate) entries: u64,
    /// Those among them that are done or cancelled, and are kept only for the record.
    pub(crate) finished: u64,
    /// Those among them that workers and sinks have yet to end. Transfers are not, until they have arrived.
    pub(crate) live: u64,
    /// Whether a queue is being loaded, which takes memory and has no figures yet.
    pub(crate) is_incomplete: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Decision {
    /// How many finished messages are to go.
    pub(crate) forget: u64,
    /// Whether sends are refused.
    pub(crate) refuses: bool,
    /// Whether messages from other queues are too.
    pub(crate) refuses_moves: bool,
}

/// What is known since the limit was reached.
#[derive(Clone, Copy, Debug)]
struct Shortage {
    capacity: u64,
    /// The process's size when that was found.
    resident: u64,
}

#[derive(Debug)]
pub(crate) struct Judge {
    limit: u64,
    shortage: Option<Shortage>,
}

impl Judge {
    pub(crate) fn new(limit: u64) -> Self {
        Self { limit, shortage: None }
    }

    /// `count` is called only near the limit, since it asks every queue.
    pub(crate) fn decide(&mut self, resident: u64, count: impl FnOnce() -> Held) -> Decision {
        let is_short = match self.shortage {
            None => resident >= self.limit,
            Some(_) => resident >= self.limit - self.limit / 10,
        };
        if !is_short {
            self.shortage = None;
            return Decision::default();
        }
        let held = count();
        // It may grow all the same, as when the new messages have more keys than the old.
        let has_grown = |shortage: &Shortage| resident > shortage.resident + self.limit / 50;
        let shortage = match self.shortage {
            Some(shortage) if !has_grown(&shortage) => shortage,
            // A capacity from this count would be too low, perhaps 0, and it never grows again.
            _ if held.is_incomplete => return Decision { refuses: true, ..Decision::default() },
            Some(earlier) => Shortage { capacity: earlier.capacity.min(held.entries), resident },
            None => Shortage { capacity: held.entries, resident },
        };
        self.shortage = Some(shortage);
        let target = shortage.capacity - shortage.capacity / 10;
        let margin = shortage.capacity / 20;
        let is_overfull = held.entries > shortage.capacity + margin;
        Decision {
            forget: held.entries.saturating_sub(target).min(held.finished),
            refuses: held.entries - held.finished > target || is_overfull,
            // Workers can't drain transfers. So those move on for as long as there is any room, or little else to drain.
            refuses_moves: is_overfull && held.live > margin,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finished_messages_go_first_and_sends_are_taken_again_though_the_process_stays_as_large() {
        let mut judge = Judge::new(1000);
        for (resident, entries, finished, forget, refuses) in [
            (999, 500, 0, 0, false),
            (1000, 1000, 300, 100, false),
            (1000, 1051, 300, 151, true),
            (1000, 950, 20, 20, true),
            (1000, 900, 0, 0, false),
            (1021, 800, 0, 0, true),
            (1021, 720, 0, 0, false),
            (899, 5000, 0, 0, false),
            (2000, 0, 0, 0, false),
        ] {
            let decision = judge.decide(resident, || Held { entries, finished, ..Held::default() });
            assert_eq!(
                (decision.forget, decision.refuses),
                (forget, refuses),
                "{resident} bytes, {entries} entries"
            );
        }
    }

    #[test]
    fn what_is_counted_during_a_load_is_not_taken_for_the_capacity() {
        let mut judge = Judge::new(1000);
        let loading = judge.decide(1000, || Held { is_incomplete: true, ..Held::default() });
        assert_eq!(loading, Decision { refuses: true, ..Decision::default() });
        let loaded =
            judge.decide(1000, || Held { entries: 1000, finished: 500, ..Held::default() });
        assert_eq!(loaded, Decision { forget: 100, ..Decision::default() });
        // A new queue is loaded too, and takes no memory to speak of.
        let held = Held { entries: 800, is_incomplete: true, ..Held::default() };
        assert_eq!(judge.decide(1000, || held), Decision::default());
    }

    #[test]
    fn moves_wait_only_while_memory_is_overfull_and_workers_have_something_to_drain() {
        let mut judge = Judge::new(1000);
        for (entries, live, refuses_moves) in
            [(1000, 0, false), (1050, 900, false), (1051, 51, true), (2000, 50, false)]
        {
            let decision = judge.decide(1000, || Held { entries, live, ..Held::default() });
            assert_eq!(decision, Decision { forget: 0, refuses: true, refuses_moves }, "{entries}");
        }
    }
}
