//! Runs one write of a queue behind its fence, and tries it again if it certainly did not land.

use std::time::Duration;

use tokio::time::Instant;

use super::pool::{DATABASES_SHARE, Pool};
use super::statement::Statement;
use crate::Error;

/// A write is tried again for this long, while the node holds its lease. So a restart of the database costs no queue a load.
const PATIENCE: Duration = Duration::from_secs(10);
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(100);
/// A fold that the database gave up on for being slow is tried again with so many times as long, up to a limit. One that deletes
/// thousands of large bodies needs that. Its entries have been acknowledged, so the queue could never go on without it.
const LONGER_BY: u32 = 4;
const LONGEST_FOLD: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Entry,
    Fold,
    /// Of an earlier term's entries. That term may have ended since their fold was slow, so this has more time from the start.
    InheritedFold,
}

pub(super) struct Write<'a> {
    pub(super) kind: Kind,
    pub(super) fence: Statement<'a>,
    pub(super) statements: Vec<Statement<'a>>,
    pub(super) bytes: usize,
}

impl Write<'_> {
    /// `check_held` is asked before each try whether the node may still write.
    pub(super) async fn run(
        self,
        pool: &Pool,
        check_held: impl Fn() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Self { kind, mut fence, mut statements, bytes } = self;
        let mut timeout = match kind {
            Kind::Entry | Kind::Fold => pool.timeout,
            Kind::InheritedFold => pool.timeout * LONGER_BY,
        };
        let mut give_up_at = None;
        let mut slow_turn = None;
        loop {
            let turn = pool.commit_turn(bytes).await;
            check_held()?;
            // The fence locks the queue's row, and until that is free this node's lease can't be ended. So a long write is fenced at its end.
            let place_of_fence = if timeout > pool.timeout { statements.len() } else { 0 };
            statements.insert(place_of_fence, fence);
            let began = Instant::now();
            let result = turn.run(&statements, timeout).await;
            fence = statements.remove(place_of_fence);

            let Err(Error::Unavailable(_)) = result else { return result };
            let was_too_slow = began.elapsed() >= timeout.mul_f64(DATABASES_SHARE);
            if was_too_slow && kind != Kind::Entry && timeout < LONGEST_FOLD {
                timeout = LONGEST_FOLD.min(timeout * LONGER_BY);
                if slow_turn.is_none() {
                    slow_turn = Some(pool.slow_turns.acquire().await);
                }
            } else if Instant::now() < *give_up_at.get_or_insert(Instant::now() + PATIENCE) {
                tokio::time::sleep(RETRY_AFTER).await;
            } else {
                return result;
            }
        }
    }
}
