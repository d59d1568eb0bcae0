//! What a queue's task does for claims, those that wait included.

use std::time::Duration;

use doggedly_core::{Claim, Granted, Queue};
use doggedly_store::WriteKind;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::leases::Leases;
use super::setup::QueueSetup;
use super::state::QueueState;
use super::waiters::WaiterReply;
use crate::error::{Error, Result};
use crate::policy::Resolved;

/// What a claim has come to at once.
pub(crate) enum Claimed {
    Now(Leases),
    /// It waits. If the queue stops first, the channel is closed.
    Later(oneshot::Receiver<Result<Leases>>),
}

impl QueueState {
    pub(crate) fn claim(&mut self, claim: Claim, wait: Duration) -> Result<Claimed> {
        let granted =
            try_claim(&self.name, &self.policy, &self.setup, &mut self.scheduler, &claim)?;
        if granted.is_empty() {
            self.poster.news = self.poster.news.saturating_sub(1);
        }
        if !granted.is_empty() || wait.is_zero() {
            return Ok(Claimed::Now(Leases::new(granted, &self.hand_back)));
        }
        let (reply, receiver) = oneshot::channel();
        self.waiters.add(claim, Instant::now() + wait, reply);
        Ok(Claimed::Later(receiver))
    }

    /// Says that a claim has just settled leases, and is about to take their room. If it is for some lanes only, the
    /// claims that wait go first. Otherwise it could keep that room from all other lanes for ever.
    pub(crate) fn after_settling_for(&mut self, claim: &Claim) {
        self.poster.news += 1;
        if claim.lanes.is_some() && !self.is_stopping() {
            self.serve_waiters();
        }
    }

    /// Sends the queue to the back of those that claims across queues take from.
    pub(crate) fn set_ticket(&mut self, ticket: u64) {
        self.poster.ticket = self.poster.ticket.max(ticket);
    }

    /// Gives waiting claims whatever may go now. Their leases join the commit of whatever freed them.
    pub(super) fn serve_waiters(&mut self) {
        let Self { name, policy, setup, .. } = self;
        let served = self.waiters.serve(&mut self.scheduler, |scheduler, claim| {
            try_claim(name, policy, setup, scheduler, claim)
        });
        for (reply, granted) in served {
            self.answer_waiter(reply, granted.map(|granted| Leases::new(granted, &self.hand_back)));
        }
    }

    /// Sends away, with nothing, the claims whose wait is over.
    pub(super) fn dismiss_waiters(&mut self) {
        while let Some(reply) = self.waiters.take_expired() {
            self.answer_waiter(reply, Ok(Leases::default()));
        }
    }

    fn answer_waiter(&mut self, reply: WaiterReply, result: Result<Leases>) {
        self.waiting.replies.push(Box::new(|committed| {
            let _unheard = reply.send(committed.map_err(Error::clone).and(result));
        }));
    }
}

fn try_claim(
    name: &str,
    policy: &Resolved,
    setup: &QueueSetup,
    scheduler: &mut Queue,
    claim: &Claim,
) -> Result<Vec<Granted>> {
    policy.check_claim(name, claim.worker.as_deref())?;
    setup.admit(WriteKind::Update)?;
    Ok(scheduler.claim(claim)?)
}
