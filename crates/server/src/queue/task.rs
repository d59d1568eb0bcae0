//! A queue's task: applies jobs to the scheduler, and commits their changes in order.
//!
//! Whatever changes while a commit is under way joins the next, so commits grow with the load. A large
//! one may begin before the last has ended, if the store can keep their order. If one fails, memory is
//! ahead of the store: every reply that waits fails with it, and the task ends, so that the queue is
//! loaded afresh.

use std::collections::VecDeque;
use std::pin::pin;
use std::time::Duration;

use doggedly_core::{Event, Loader, Time};
use doggedly_store::{Need, Settings};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::live::AfterCommit;
use super::{Job, Live, QueueHandle};
use crate::config::Resolved;
use crate::error::{Error, Result};
use crate::metrics::QueueCounters;

/// So many jobs are applied before waiters are served and a commit may begin.
const JOBS_PER_ROUND: usize = 256;

/// Fewer changes than this wait for the commit under way to end, and gather company meanwhile.
const WORTH_A_COMMIT: usize = 64;

/// No commit that is quicker than this has hung, however short the queue's lease.
const HANGS_AFTER: Duration = Duration::from_millis(500);

struct Task {
    live: Live,
    /// When the scheduler is next to be advanced.
    deadline: Option<Time>,
    counters: QueueCounters,
    /// Oldest first.
    committing: VecDeque<Committing>,
}

struct Committing {
    result: BoxFuture<'static, Result<(), doggedly_store::Error>>,
    began: Instant,
    events: Vec<Event>,
    after: Vec<AfterCommit>,
}

/// Loads the queue and serves it until it is stopped. The error is what ended it otherwise.
pub(super) async fn serve(
    handle: QueueHandle,
    settings: Settings,
    policy: Resolved,
    mut jobs: mpsc::UnboundedReceiver<Job>,
) -> Result<()> {
    let (context, gone) = (handle.context.clone(), handle.gone());
    let loader = Loader::new(policy.scheduling.clone(), context.clock.now(), crate::random_u64());
    let result = async {
        let loader = handle.store.load(loader, u64::MAX).await?;
        let core = tokio::task::spawn_blocking(|| loader.finish())
            .await
            .map_err(|error| Error::unavailable(error.to_string()))?;
        let counters = context.metrics.counters(&handle.name);
        let mut task = Task {
            live: Live::new(handle, core, settings, policy),
            deadline: None,
            counters,
            committing: VecDeque::new(),
        };
        let result = task.run(&mut jobs).await;
        result.inspect_err(|error| {
            let behind = task.committing.into_iter().flat_map(|committing| committing.after);
            behind.chain(task.live.after_commit).for_each(|after| after(Err(error)))
        })
    }
    .await;
    jobs.close();
    while let Some(job) = jobs.recv().await {
        job(Err(result.as_ref().err().unwrap_or(&gone)));
    }
    result
}

impl Task {
    async fn run(&mut self, jobs: &mut mpsc::UnboundedReceiver<Job>) -> Result<()> {
        let context = self.live.handle.context.clone();
        let (mut shutdown, mut shutting_down) = (pin!(context.stopping.cancelled()), false);
        let mut alarm = pin!(tokio::time::sleep_until(Instant::now()));
        let mut round: Vec<Job> = Vec::new();
        loop {
            for job in round.drain(..) {
                self.catch_up().await?;
                job(Ok(&mut self.live));
            }
            self.catch_up().await?;
            let winding_down = shutting_down || self.live.stop_by.is_some();
            if !winding_down {
                self.live.serve_waiters();
                self.live.start_pushes();
            }
            let now = self.live.core.now();
            let stops = self
                .live
                .stop_by
                .is_some_and(|time| time <= now || self.live.pushes.under_way == 0);
            // A claim that is sent away comes straight back, unless the listener has closed.
            self.live.dismiss_waiters(stops || (shutting_down && context.cluster.is_none()));
            if stops {
                return self.commit_everything().await;
            }
            self.pass_on()?;

            let live = &mut self.live;
            self.deadline = live.core.deadline();
            let deadline =
                [self.deadline, live.waiters.deadline(), live.pushes.retry_at, live.stop_by]
                    .into_iter()
                    .flatten()
                    .min();
            if let Some(at) = deadline
                .map(|at| context.clock.instant(at))
                .filter(|&at| at < alarm.deadline() || alarm.is_elapsed())
            {
                alarm.as_mut().reset(at);
            }
            tokio::select! {
                biased;
                result = Committing::result(&mut self.committing) => self.finish_commit(result)?,
                _ = jobs.recv_many(&mut round, JOBS_PER_ROUND) => {}
                () = live.pushes.connection(), if !shutting_down => {}
                () = &mut alarm, if deadline.is_some() => {}
                () = &mut shutdown, if !shutting_down => shutting_down = true,
            }
        }
    }

    /// Does all that is due by now, in bounded steps, each with a commit of its own.
    async fn catch_up(&mut self) -> Result<()> {
        self.look_for_absence();
        while !self.live.core.advance(self.live.handle.context.clock.now()) {
            self.commit_everything().await?;
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// Tells the scheduler of a time in which holders had no way to be heard.
    fn look_for_absence(&mut self) {
        let context = &self.live.handle.context;
        let now = context.clock.now();
        let is_due = self.deadline.is_some_and(|deadline| deadline <= now);
        let store_is_away = || {
            self.committing.front().is_some_and(|oldest| self.has_hung(oldest))
                || context.admit(Need::Release).is_err()
        };
        let back_at =
            if is_due && store_is_away() { Some(now) } else { context.presence.back_at(now) };
        if let Some(back_at) = back_at {
            self.live.core.resume_after_absence(back_at, false);
        }
    }

    /// A commit that is only slow costs no holder its lease. If that counted as an absence, a slow store would keep
    /// the leases of dead workers from ever ending.
    fn has_hung(&self, commit: &Committing) -> bool {
        let lease = self.live.policy.scheduling.lease().duration();
        commit.began.elapsed() > HANGS_AFTER.max(lease / 4)
    }

    /// Begins a commit if one is needed and the store can take it, and moves replies as near to their
    /// callers as they may go.
    fn pass_on(&mut self) -> Result<()> {
        self.check_held()?;
        let live = &mut self.live;
        if !live.has_changes() {
            match self.committing.back_mut() {
                Some(last) => last.after.append(&mut live.after_commit),
                None => live.after_commit.drain(..).for_each(|after| after(Ok(()))),
            }
        } else if self.committing.is_empty()
            || (self.committing.len() < live.handle.store.commits_at_once()
                && live.core.pending_changes() >= WORTH_A_COMMIT)
        {
            self.committing.push_back(Committing {
                began: Instant::now(),
                result: live.handle.store.clone().commit(live.take_commit()),
                events: live.take_events(),
                after: std::mem::take(&mut live.after_commit),
            });
        }
        Ok(())
    }

    /// An owner that was frozen or cut off may have been replaced, and then knows nothing worth saying.
    fn check_held(&self) -> Result<()> {
        self.live
            .handle
            .store
            .is_held()
            .then_some(())
            .ok_or_else(|| Error::unavailable("this node's lease has run out; try again"))
    }

    fn finish_commit(&mut self, result: Result<()>) -> Result<()> {
        let result = result.and_then(|()| self.check_held());
        let Some(finished) = self.committing.pop_front() else { return result };
        if self.has_hung(&finished) {
            self.live.core.resume_after_absence(self.live.handle.context.clock.now(), false);
        }
        if result.is_ok() {
            self.live.handle.context.metrics.committed(finished.began.elapsed());
            self.counters.count(&finished.events);
        }
        finished.after.into_iter().for_each(|after| after(result.as_ref().copied()));
        result
    }

    async fn commit_everything(&mut self) -> Result<()> {
        loop {
            self.pass_on()?;
            if self.committing.is_empty() {
                return Ok(());
            }
            let result = Committing::result(&mut self.committing).await;
            self.finish_commit(result)?;
        }
    }
}

impl Committing {
    /// That of the oldest. Never returns if no commit is under way.
    async fn result(committing: &mut VecDeque<Self>) -> Result<()> {
        match committing.front_mut() {
            Some(oldest) => Ok(oldest.result.as_mut().await?),
            None => std::future::pending().await,
        }
    }
}
