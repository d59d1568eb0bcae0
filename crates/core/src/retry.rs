//! What each outcome does to a message: when it is next due, or how it ends.

use std::num::NonZeroU32;
use std::sync::Arc;

use doggedly_wire::{DeadReason, Outcome, Seconds, Span};

use crate::{End, Policy, Progress, Streak, Time};

/// How a delivery ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The outcome.
    pub outcome: Outcome,
    /// What went wrong.
    pub error: Option<String>,
    /// The delay to use in place of the policy's.
    pub retry_after: Option<Span>,
    /// What came of the work, as JSON.
    pub result: Option<String>,
    /// The request by which an HTTP sink came to this verdict.
    pub exchange: Option<Arc<Exchange>>,
    /// For `unavailable`: whether the sink knows that the message is not the cause, however others have fared.
    pub is_outage: bool,
}

/// What a message's history keeps of an HTTP request and its reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exchange {
    /// With masks for its secrets.
    pub url: Arc<str>,
    /// `None` if no reply came.
    pub status: Option<u16>,
    /// The start of the reply's body.
    pub reply: Option<String>,
    /// How long the request took.
    pub duration: Seconds,
}

impl Verdict {
    /// What went wrong, with nothing of a receiver's reply but its status. A reply may repeat what a message has.
    pub(crate) fn cause(&self) -> String {
        let status = self.exchange.as_ref().and_then(|exchange| exchange.status);
        match (status, self.outcome, &self.error) {
            (Some(status), ..) => format!("HTTP {status}"),
            // This error is about the connection or the receiver as a whole.
            (None, Outcome::Unavailable, Some(error)) => error.clone(),
            (None, outcome, _) => outcome.to_string(),
        }
    }
}

impl From<Outcome> for Verdict {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            error: None,
            retry_after: None,
            result: None,
            exchange: None,
            is_outage: false,
        }
    }
}

/// Who is at fault, where the outcome alone doesn't tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    /// Whoever the outcome suggests.
    Usual,
    /// An `unavailable` is this message's own fault, because others got through meanwhile.
    Message,
    /// A lease ended because the server was away.
    Server,
}

/// A verdict with its circumstances.
pub(crate) struct Settlement<'a> {
    pub(crate) verdict: &'a Verdict,
    pub(crate) at: Time,
    /// The holder's index in the pool.
    pub(crate) member: Option<u8>,
    pub(crate) blame: Blame,
    /// The message's own, or else the queue's.
    pub(crate) max_failures: Option<NonZeroU32>,
}

impl Settlement<'_> {
    /// Applies the verdict to a live message whose lease has just been taken from it.
    pub(crate) fn apply(
        &self,
        progress: &mut Progress,
        policy: &Policy,
        random: &mut fastrand::Rng,
    ) {
        let outcome = self.verdict.outcome;
        let asked = self.verdict.retry_after.map(|after| after.min(policy.retry.after_max));
        if outcome == Outcome::NotReady && asked == Some(Span::ZERO) {
            return; // The message is handed back untouched, and keeps its place.
        }

        let count = match progress.streak {
            Some(streak) if streak.outcome == outcome => streak.count.saturating_add(1),
            _ => 1,
        };
        progress.streak = Some(Streak { outcome, count });
        if outcome == Outcome::Accepted {
            progress.accepted_at.get_or_insert(self.at);
        }
        let failure = is_failure(outcome, self.blame, progress);
        if failure {
            progress.failures = progress.failures.saturating_add(1);
        }

        let exhausted =
            failure && self.max_failures.is_some_and(|max| progress.failures >= max.get());
        match outcome {
            Outcome::Done => return progress.finish(End::Done, self.at),
            Outcome::Rejected => return progress.finish(End::Dead(DeadReason::Rejected), self.at),
            _ if exhausted => return progress.finish(End::Dead(DeadReason::MaxFailures), self.at),
            _ => {}
        }

        let may_have_sent =
            matches!(outcome, Outcome::Contended | Outcome::LeaseExpired | Outcome::Unavailable);
        if may_have_sent && let Some(pool) = &policy.pool {
            progress.due = self.at + pool.interval.max(asked.unwrap_or_default());
            progress.turns_from = progress.due;
            progress.first_member = self.member.map(|member| (member + 1) % pool.size());
        } else if self.blame == Blame::Server {
            progress.due = self.at;
        } else if let Some(asked) = asked {
            progress.due = self.at + asked;
        } else {
            progress.due = self.at + delay(outcome, count, progress, policy, random);
        }
    }
}

/// Whether an outcome counts against `max_failures`.
pub(crate) fn is_failure(outcome: Outcome, blame: Blame, progress: &Progress) -> bool {
    match outcome {
        Outcome::Rejected => true,
        _ if progress.accepted_at.is_some() => false,
        Outcome::Contended | Outcome::Failed => true,
        Outcome::LeaseExpired => blame != Blame::Server,
        Outcome::Unavailable => blame == Blame::Message,
        Outcome::Done
        | Outcome::Accepted
        | Outcome::NotReady
        | Outcome::Busy
        | Outcome::Other(_) => false,
    }
}

/// The policy's delay after `outcome` has come `count` times in a row.
fn delay(
    outcome: Outcome,
    count: u32,
    progress: &Progress,
    policy: &Policy,
    random: &mut fastrand::Rng,
) -> Span {
    let retry = &policy.retry;
    if outcome == Outcome::LeaseExpired
        && progress.accepted_at.is_none()
        && let Some(fixed) = retry.lease_expired
    {
        return fixed;
    }
    match outcome {
        Outcome::Accepted => policy.resend.interval,
        _ if progress.accepted_at.is_some() => policy.resend.short_delay(),
        Outcome::NotReady => retry.not_ready.delay(count, retry.jitter, random),
        Outcome::Busy | Outcome::Unavailable => retry.busy.delay(count, retry.jitter, random),
        Outcome::Contended => retry.contended,
        Outcome::LeaseExpired if count == 1 => Span::ZERO,
        Outcome::Failed | Outcome::LeaseExpired | Outcome::Other(_) => {
            retry.failed.delay(progress.failures, retry.jitter, random)
        }
        Outcome::Done | Outcome::Rejected => unreachable!("{outcome} ends a message"),
    }
}
