//! The second part of a queue's life: its task applies jobs to the scheduler, and commits their changes in order.
//!
//! Whatever changes while a commit is under way joins the next, so commits grow with the load, up to a bound. A large
//! one may begin before the last has ended, if the store can keep their order. If one fails, memory is ahead of the
//! store, and the task ends.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::{Queue, Time};
use doggedly_store::WriteKind;
use tokio::time::Instant;

use super::commits::{Commits, DueReplies, UnderWay, Waiting};
use super::handle::QueueHandle;
use super::job::Job;
use super::loading::on_own_thread;
use super::mailbox::Mailbox;
use super::order_keys::commit_with_order_keys;
use super::state::QueueState;
use super::status::Status;
use crate::clock::Origin;
use crate::error::{Error, Result};
use crate::meters::Counters;

/// So many jobs are applied before waiters are served and a commit may begin.
const JOBS_PER_ROUND: usize = 256;
/// Fewer changes than this wait for the commit under way to end, and gather company meanwhile.
const WORTH_A_COMMIT: usize = 64;
/// No commit that is quicker than this has hung, however short the queue's lease.
const HANGS_AFTER: Duration = Duration::from_millis(500);
/// Work on every message of a queue that has more than this is done on another thread.
pub(super) const LARGE_QUEUE: u64 = 2000;

pub(super) struct Task<'a> {
    pub(super) state: &'a mut QueueState,
    pub(super) handle: &'a QueueHandle,
    pub(super) commits: &'a mut Commits,
    pub(super) due_replies: DueReplies,
    pub(super) counters: Arc<Counters>,
    /// The clock's origin, as the scheduler has it.
    pub(super) origin: Origin,
    /// The version of the config file's policies that the queue has taken up.
    pub(super) policies_version: u64,
    /// When the scheduler is next to be advanced.
    pub(super) deadline: Option<Time>,
}

impl Task<'_> {
    /// Serves the queue until it is stopped. The error is what ended it otherwise.
    pub(super) async fn run(&mut self, mailbox: &mut Mailbox) -> Result<()> {
        let mut alarm = pin!(tokio::time::sleep_until(Instant::now()));
        loop {
            self.run_jobs(mailbox).await?;
            let state = &mut *self.state;
            state.route();
            if state.is_stopping() {
                state.pushes.stop_asking();
                state.shipments.retry_at = None;
                state.dead_letters.retry_at = None;
            } else {
                state.serve_waiters();
                state.begin_pushes();
                state.begin_moves();
            }
            state.dismiss_waiters();
            state.tell_watchers();
            let is_at_work = state.pushes.are_under_way() || state.fan_out.is_under_way();
            if state.stop_by.is_some_and(|time| !is_at_work || time <= Instant::now()) {
                return self.commit_everything().await;
            }
            self.pass_on()?;
            // The next commit goes out first, so that the store works on it while the last one's replies are written.
            if !self.due_replies.0.is_empty() {
                self.commits.set_going();
                self.due_replies.send();
            }
            if self.state.fan_out.has_read() && self.state.has_room() {
                continue; // The rest of a topic's batch has waited for this commit to begin.
            }

            let wake_at = self.next_wake();
            if let Some(at) = wake_at
                && (at < alarm.deadline() || alarm.is_elapsed())
            {
                alarm.as_mut().reset(at);
            }
            let has_room = self.state.has_room();
            tokio::select! {
                biased;
                (commit, result) = self.commits.next_ended() => self.finish_commit(*commit, result)?,
                reports = self.state.pushes.next_news() => {
                    self.catch_up().await?;
                    for report in reports {
                        self.state.end_push(report);
                    }
                }
                unread = self.state.fan_out.next_read() => {
                    self.catch_up().await?;
                    self.state.give_up_unread(&unread.damaged, unread.receipts);
                }
                read = self.state.dead_letters.next_read(), if has_room => {
                    self.catch_up().await?;
                    self.state.move_dead_letters(read);
                }
                shipped = self.state.shipments.next_ended() => {
                    self.catch_up().await?;
                    self.state.shipments.end(shipped, &mut self.state.scheduler);
                }
                () = mailbox.has_job(), if has_room => {}
                () = &mut alarm, if wake_at.is_some() => {}
            }
        }
    }

    /// Applies the jobs that are at hand, as far as the next commit has room for them.
    async fn run_jobs(&mut self, mailbox: &mut Mailbox) -> Result<()> {
        // Before any job has run, so that its call can be taken to the queue's next owner.
        self.check_held()?;
        self.catch_up().await?;
        for _ in 0..JOBS_PER_ROUND {
            let job: Option<Box<dyn Job>> =
                if self.state.has_room() { mailbox.next_job() } else { None };
            let Some(mut job) = job else { break };
            self.state.poster.news += 1;
            job.run(self.state);
            self.catch_up().await?;
        }
        Ok(())
    }

    fn next_wake(&mut self) -> Option<Instant> {
        let state = &*self.state;
        self.deadline = state.scheduler.deadline();
        let of_scheduler = self.deadline.map(|time| state.setup.clock.instant(self.origin, time));
        [
            of_scheduler,
            state.waiters.deadline(),
            state.pushes.retry_at,
            state.fan_out.retry_at,
            state.dead_letters.retry_at,
            state.shipments.retry_at,
            state.poster.again_at,
            state.stop_by,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Takes up what has changed around the queue, and does all that is due by now.
    async fn catch_up(&mut self) -> Result<()> {
        let version = self.state.setup.policies.version();
        let has_new_config = std::mem::replace(&mut self.policies_version, version) != version;
        if has_new_config {
            self.state.reload_policy();
        }
        let mut elapsed = self.state.setup.clock.elapsed();
        if self.state.next_scheduling.is_some() || self.origin != self.state.setup.clock.origin() {
            Box::pin(self.rearrange()).await?;
            elapsed = self.state.setup.clock.elapsed();
        }
        self.look_for_absence(elapsed);
        if self.deadline.is_some_and(|deadline| deadline <= self.origin.time_after(elapsed)) {
            self.state.poster.news += 1;
        }
        if self.state.scheduler.has_schedules() {
            let is_full = self.state.setup.admit(WriteKind::Growth).is_err();
            self.state.scheduler.set_store_is_full(is_full);
        }
        // Overdue timers are fired in bounded steps, each with a commit of its own.
        while !self.state.scheduler.advance(self.origin.time_after(elapsed)) {
            Box::pin(self.commit_everything()).await?;
            tokio::task::yield_now().await;
            elapsed = self.state.setup.clock.elapsed();
        }
        // A new schedule begins at the scheduler's time, so this comes after that has been brought up to date.
        if has_new_config {
            self.state.apply_config();
        }
        Ok(())
    }

    /// Has the scheduler take up a new policy or a step of the clock. Either may place every message anew.
    async fn rearrange(&mut self) -> Result<()> {
        let policy = self.state.next_scheduling.take();
        let elapsed = self.state.setup.clock.elapsed();
        let from = self.origin.time_after(elapsed);
        let origin = self.state.setup.clock.origin();
        let step_to = (origin != self.origin).then(|| origin.time_after(elapsed));
        self.origin = origin;
        let work = move |scheduler: &mut Queue| {
            if let Some(policy) = policy {
                scheduler.set_policy(*policy);
            }
            if let Some(to) = step_to {
                scheduler.follow_clock(from, to);
            }
        };
        if self.state.status().size() <= Some(LARGE_QUEUE) {
            work(&mut self.state.scheduler);
            return Ok(());
        }

        // Nothing would drive a commit while this task waits for the other thread.
        self.commit_everything().await?;
        let began = Instant::now();
        let stand_in = Queue::new(self.state.policy.scheduling.clone(), from, 0);
        let mut scheduler = std::mem::replace(&mut self.state.scheduler, stand_in);
        self.state.scheduler = on_own_thread(move || {
            work(&mut scheduler);
            scheduler
        })
        .await;
        if self.is_long(began) {
            self.state.scheduler.resume_after_absence(self.now(), false);
        }
        Ok(())
    }

    fn now(&self) -> Time {
        self.origin.time_after(self.state.setup.clock.elapsed())
    }

    /// Tells the scheduler of a time in which holders had no way to be heard.
    fn look_for_absence(&mut self, elapsed: Duration) {
        let setup = &self.state.setup;
        let is_due =
            self.deadline.is_some_and(|deadline| deadline <= self.origin.time_after(elapsed));
        let store_is_away = || {
            self.commits.0.front().is_some_and(|oldest| self.is_long(oldest.began))
                || setup.admit(WriteKind::Release).is_err()
        };
        let back_at =
            if is_due && store_is_away() { elapsed } else { setup.presence.back_at(elapsed) };
        if !back_at.is_zero() {
            self.state.scheduler.resume_after_absence(self.origin.time_after(back_at), false);
        }
    }

    /// Whether a wait that `began` then counts as an absence. One that is only slow costs no holder its lease. If that
    /// counted, a slow store would keep the leases of dead workers from ever ending.
    fn is_long(&self, began: Instant) -> bool {
        let lease = self.state.policy.scheduling.lease().duration();
        began.elapsed() > HANGS_AFTER.max(lease / 4)
    }

    /// Begins a commit if one is needed and the store can take it, and moves replies as near to their callers as they
    /// may go.
    fn pass_on(&mut self) -> Result<()> {
        self.check_held()?;
        let state = &mut *self.state;
        if !state.has_changes() {
            let status = state.status();
            match self.commits.0.back_mut() {
                Some(last) => {
                    last.status = Some(status);
                    last.waiting.append(&mut state.waiting);
                }
                None => {
                    let waiting = std::mem::take(&mut state.waiting);
                    let events = state.take_events();
                    state.setup.meters.count(&self.counters, &events);
                    self.release(Some(status), waiting);
                }
            }
            return Ok(());
        }
        if self.may_begin_commit() {
            self.begin_commit();
        }
        Ok(())
    }

    fn may_begin_commit(&self) -> bool {
        let Some(oldest) = self.commits.0.front() else { return true };
        let scheduler = &self.state.scheduler;
        let is_worth_it = scheduler.pending_changes() >= WORTH_A_COMMIT || !self.state.has_room();
        is_worth_it
            && self.commits.0.len() < self.handle.store.commits_at_once()
            && !oldest.is_exclusive
            && !scheduler.changes_lack_order_keys()
    }

    fn begin_commit(&mut self) {
        let state = &mut *self.state;
        let store = self.handle.store.clone();
        let lacking = state.scheduler.take_lacking_order_key();
        let is_exclusive = !lacking.is_empty();
        let commit = state.take_commit();
        self.commits.0.push_back(Box::new(UnderWay {
            began: Instant::now(),
            is_exclusive,
            result: if is_exclusive {
                Box::pin(commit_with_order_keys(store, commit, lacking))
            } else {
                store.commit(commit)
            },
            events: state.take_events(),
            status: Some(state.status()),
            waiting: std::mem::take(&mut state.waiting),
        }));
    }

    /// An owner that was frozen or cut off may have been replaced, and then knows nothing worth saying.
    fn check_held(&self) -> Result<()> {
        if self.handle.store.is_held() {
            return Ok(());
        }
        Err(Error::Unknown("this node's lease has run out; try again".into()))
    }

    fn finish_commit(&mut self, mut commit: UnderWay, result: Result<()>) -> Result<()> {
        result.and_then(|()| self.check_held()).inspect_err(|error| commit.waiting.fail(error))?;
        if self.is_long(commit.began) {
            self.state.scheduler.resume_after_absence(self.now(), false);
        }
        let meters = &self.state.setup.meters;
        meters.commit_seconds.observe(commit.began.elapsed().as_secs_f64());
        meters.count(&self.counters, &commit.events);
        self.release(commit.status, commit.waiting);
        Ok(())
    }

    /// Lets go what rests only on stored changes. The status comes first, so that a caller finds its own change there.
    fn release(&mut self, status: Option<Status>, waiting: Waiting) {
        if let Some(status) = status {
            self.state.sample(&status);
            *self.handle.status.lock() = status;
        }
        self.due_replies.0.extend(waiting.replies);
        let QueueHandle { name, store, .. } = self.handle;
        self.state.pushes.start(waiting.pushes, name, store, &self.state.setup.clock);
        self.state.shipments.start(waiting.shipments, name, store, &self.state.setup);
        if waiting.has_batch_to_route {
            self.state.fan_out.start(name, store);
        }
        if waiting.has_dead_letters {
            self.state.dead_letters.start(name, store);
        }
    }

    async fn commit_everything(&mut self) -> Result<()> {
        loop {
            self.pass_on()?;
            self.due_replies.send();
            if self.commits.0.is_empty() {
                return Ok(());
            }
            let (commit, result) = self.commits.next_ended().await;
            self.finish_commit(*commit, result)?;
        }
    }
}
