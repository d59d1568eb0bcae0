//! Looks at the process's memory a few times a second, and acts on what [`Judge`] decides.

use std::time::Duration;

use doggedly_store::WriteKind;
use doggedly_wire::limits::ENTRIES;

use crate::memory_limit::{Held, Judge};
use crate::registry::Registry;

const EVERY: Duration = Duration::from_millis(200);
/// The most that one queue forgets each time, in steps between which it serves others.
const MOST_FORGOTTEN: u64 = 30_000;

pub(crate) async fn watch(registry: &Registry) {
    let gate = &registry.setup.memory_gate;
    let Some(limit) = gate.limit else { return };
    let mut judge = Judge::new(limit.bytes);
    loop {
        tokio::time::sleep(EVERY).await;
        let Some(resident) = (limit.read_resident)() else { continue };
        let mut held = Held::default();
        let decision = judge.decide(resident, || {
            for queue in registry.all_running() {
                let status = queue.status();
                held.entries += status.size().unwrap_or(0);
                held.finished += status.finished();
                held.live += status.live();
                held.is_incomplete |= status.size().is_none() && !queue.has_failed_to_load();
            }
            held
        });
        gate.follow(&decision);
        if decision.forget > 0 && registry.setup.admit(WriteKind::Growth).is_ok() {
            forget(registry, decision.forget, held.finished);
        }
    }
}

/// Each queue gives up the same share of its finished messages, the oldest first.
fn forget(registry: &Registry, count: u64, of: u64) {
    for queue in registry.all_running() {
        let mut left =
            (queue.status().finished() * count).div_ceil(of).min(MOST_FORGOTTEN) as usize;
        while left > 0 {
            let step = left.min(ENTRIES);
            queue.tell(move |queue| queue.scheduler.forget_oldest_finished(step));
            left -= step;
        }
    }
}
