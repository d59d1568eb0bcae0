//! How long a request takes, alone or while the server is busy with something else.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

const PAUSE_BETWEEN_PROBES: Duration = Duration::from_millis(5);

pub(super) async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<Duration> {
    let began = Instant::now();
    work.await?;
    Ok(began.elapsed())
}

/// Repeats `probe`, in so many loops side by side, until `work` has ended. Returns what `work` gave, and
/// the longest that a probe took. The probes that are under way at the end are waited for.
pub(super) async fn slowest_during<T>(
    work: impl Future<Output = Result<T>>,
    loops: usize,
    probe: impl AsyncFn() -> Result<()>,
) -> Result<(T, Duration)> {
    let has_ended = Cell::new(false);
    let slowest = Cell::new(Duration::ZERO);
    let working = async {
        let outcome = work.await;
        has_ended.set(true);
        outcome
    };
    let probing = try_join_all((0..loops).map(async |_| {
        while !has_ended.get() {
            let took = timed(probe()).await?;
            slowest.set(slowest.get().max(took));
            tokio::time::sleep(PAUSE_BETWEEN_PROBES).await;
        }
        anyhow::Ok(())
    }));
    let (outcome, _) = tokio::try_join!(working, probing)?;
    Ok((outcome, slowest.get()))
}
