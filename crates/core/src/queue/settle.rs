//! The end of a delivery: by its holder's report, by the end of its lease, or by a confirmation.

use doggedly_wire::limits::{ERROR_BYTES, REPLY_BYTES};
use doggedly_wire::{Attempt, DeadReason, Outcome, Settled, Span, State};

use super::{Event, Queue, Refused};
use crate::retry::{Blame, Settlement, is_failure};
use crate::{Attachment, Change, End, Id, KeyHash, Receipt, Seq, Time, Verdict};

/// The message that a confirmation is about.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// The message with this id.
    Id(Id),
    /// The live message with this dedup key, or else the latest that has ended.
    DedupKey(KeyHash),
}

impl Queue {
    /// Takes a holder's report. For a message that is done, cancelled or gone, it only gives that state.
    /// A `done` is taken after its lease has run out too, until the message is delivered again.
    pub fn settle(&mut self, receipt: Receipt, verdict: &Verdict) -> Result<Settled, Refused> {
        self.settle_as(receipt, verdict, Blame::Usual)
    }

    pub(super) fn settle_as(
        &mut self,
        receipt: Receipt,
        verdict: &Verdict,
        blame: Blame,
    ) -> Result<Settled, Refused> {
        let Some(seq) = self.find(receipt.id) else {
            return Ok(Settled { state: State::Gone, due_at: None });
        };
        let slot = self.slot(seq);
        let now = self.now;
        let state = if slot.lease().is_some_and(|lease| lease.token == receipt.token) {
            self.end_lease(seq, verdict, now, blame)
        } else if matches!(slot.state(), State::Done | State::Cancelled | State::Gone) {
            slot.state()
        } else if verdict.outcome == Outcome::Done && self.was_last_holder(seq, receipt) {
            self.events.push(Event::Outcome(Outcome::Done));
            let result_bytes = self.attach_result(seq, verdict);
            self.update(seq, |progress, _, _| {
                progress.result_bytes = result_bytes;
                progress.finish(End::Done, now);
            })
        } else {
            return Err(Refused::StaleReceipt);
        };
        Ok(Settled { state, due_at: state.is_live().then(|| self.slot(seq).due().timestamp()) })
    }

    /// Whether this receipt's lease ran out, and the message has not been delivered since.
    fn was_last_holder(&self, seq: Seq, receipt: Receipt) -> bool {
        self.slot(seq).progress().is_some_and(|progress| {
            progress.lease.is_none()
                && progress.streak.is_some_and(|streak| streak.outcome == Outcome::LeaseExpired)
                && receipt.is_of_delivery(progress.deliveries)
        })
    }

    /// Makes a lease end `lease` from now. Without a length, the lease gets the policy's and is never cut short.
    /// A `checkpoint` is JSON that the next holder will get.
    pub fn extend(
        &mut self,
        receipt: Receipt,
        lease: Option<Span>,
        checkpoint: Option<String>,
    ) -> Result<Time, Refused> {
        let seq = self.find(receipt.id).ok_or(Refused::StaleReceipt)?;
        let slot = self.slot(seq);
        if matches!(slot.end(), Some(End::Cancelled | End::Erased)) {
            return Err(Refused::Cancelled);
        }
        let held = slot.lease().ok_or(Refused::StaleReceipt)?;
        if held.token != receipt.token || slot.end().is_some() {
            return Err(Refused::StaleReceipt);
        }
        let expires_at = match lease {
            Some(length) => self.now + length,
            None => held.expires_at.max(self.now + self.policy.lease),
        };
        if let Some(json) = checkpoint {
            // No index depends on this, and the update below stores it.
            self.table.progress_mut(seq).checkpoint_bytes = json.len() as u32;
            self.changes.push(Change::Attach(seq, Attachment::Checkpoint(json)));
        }
        self.move_lease_end(seq, expires_at);
        Ok(expires_at)
    }

    pub(super) fn move_lease_end(&mut self, seq: Seq, expires_at: Time) {
        self.update(seq, |progress, _, _| {
            if let Some(lease) = &mut progress.lease {
                lease.expires_at = expires_at;
            }
        });
    }

    /// Takes word from outside that a message is `done`, or that an accepted one `failed` or was `rejected`.
    pub fn confirm(&mut self, target: Target, verdict: &Verdict) -> Result<State, Refused> {
        let Some(seq) = self.resolve(target) else { return Ok(State::Gone) };
        let slot = self.slot(seq);
        let now = self.now;
        if matches!(slot.state(), State::Done | State::Cancelled | State::Gone) {
            return Ok(slot.state());
        }
        if verdict.outcome != Outcome::Done
            && (slot.accepted_at().is_none() || slot.state() == State::Dead)
        {
            return Err(Refused::NotAccepted);
        }
        if verdict.outcome == Outcome::Done && slot.lease().is_some() {
            self.record_attempt(seq, verdict, now, Blame::Usual);
        } else if let Some(error) = kept_error(verdict) {
            self.changes.push(Change::Error(seq, error));
        }
        Ok(self.update(seq, |progress, policy, _| match verdict.outcome {
            Outcome::Done => {
                progress.lease = None;
                progress.finish(End::Done, now);
            }
            Outcome::Rejected => progress.finish(End::Dead(DeadReason::Rejected), now),
            _ => {
                // The re-send waits for a pool's turns to begin again: what was sent may still take effect.
                let soon = (now + policy.resend.short_delay()).max(progress.turns_from);
                progress.due = progress.due.min(soon);
            }
        }))
    }

    fn resolve(&self, target: Target) -> Option<Seq> {
        let key = match target {
            Target::Id(id) => return self.find(id),
            Target::DedupKey(key) => key,
        };
        let live = self.keys.live_with_dedup_key(key, &self.table);
        live.or_else(|| self.keys.ended_with_dedup_key(key, &self.table))
    }

    /// Every lease ends here, unless a confirmation ends it first.
    pub(super) fn end_lease(
        &mut self,
        seq: Seq,
        verdict: &Verdict,
        at: Time,
        blame: Blame,
    ) -> State {
        self.record_attempt(seq, verdict, at, blame);
        let result_bytes = self.attach_result(seq, verdict);
        let slot = self.slot(seq);
        let lane = slot.lane();
        let max_failures = slot.max_failures().or(self.policy.max_failures);
        let worker = slot.lease().and_then(|lease| lease.worker.as_deref());
        let member = match (&self.policy.pool, worker) {
            (Some(pool), Some(worker)) => pool.index_of(worker),
            _ => None,
        };
        match verdict.outcome {
            Outcome::Done | Outcome::Accepted => self.lanes[lane].rests = 0,
            Outcome::Busy => {
                let retry = &self.policy.retry;
                if let Some(until) =
                    self.lanes.next_rest(lane, verdict.retry_after, at, retry, &mut self.random)
                {
                    self.lanes.rest_until(lane, until, &mut self.changes);
                }
            }
            _ => {}
        }
        self.update(seq, |progress, policy, random| {
            progress.lease = None;
            progress.result_bytes = result_bytes;
            match progress.end() {
                None => Settlement { verdict, at, member, blame, max_failures }
                    .apply(progress, policy, random),
                Some(End::Dead(_)) if verdict.outcome == Outcome::Done => {
                    progress.finish(End::Done, at)
                }
                Some(_) => {}
            }
        })
    }

    /// Has a holder's result kept. Returns the length of the result that counts from now on.
    fn attach_result(&mut self, seq: Seq, verdict: &Verdict) -> u32 {
        let slot = self.slot(seq);
        if verdict.result.is_none() && slot.result_bytes() == 0 {
            return 0;
        }
        if matches!(slot.end(), Some(End::Done | End::Cancelled | End::Erased)) {
            return slot.result_bytes();
        }
        match &verdict.result {
            Some(json) => {
                self.changes.push(Change::Attach(seq, Attachment::Result(json.clone())));
                json.len() as u32
            }
            // What a failed delivery reported must not pass for the result of the one that succeeded.
            None if verdict.outcome == Outcome::Done && slot.accepted_at().is_none() => {
                self.drop_result(seq);
                0
            }
            None => slot.result_bytes(),
        }
    }

    /// Has the store forget a message's result, if it has one. The caller sets the result's length to 0.
    pub(super) fn drop_result(&mut self, seq: Seq) {
        if self.slot(seq).result_bytes() > 0 {
            self.changes.push(Change::Attach(seq, Attachment::Result(String::new())));
        }
    }

    fn record_attempt(&mut self, seq: Seq, verdict: &Verdict, at: Time, blame: Blame) {
        self.events.push(Event::Outcome(verdict.outcome));
        let Some(progress) = self.slot(seq).progress() else { return };
        let Some(lease) = &progress.lease else { return };
        // Don't write what the same commit would delete.
        let goes_when_done = !self.policy.keeps_done()
            && verdict.result.is_none()
            && progress.result_bytes == 0
            && !self.watches.has(seq);
        let is_deleted_at_once = match progress.end() {
            Some(End::Erased) => true,
            Some(End::Done) => goes_when_done,
            Some(_) => false,
            None => verdict.outcome == Outcome::Done && goes_when_done,
        };
        if is_deleted_at_once {
            return;
        }
        let mut error = match verdict.outcome {
            Outcome::LeaseExpired if blame == Blame::Server => {
                Some("the server was away during the lease, so this is no failure".into())
            }
            Outcome::LeaseExpired => Some("the lease ended with no word from its holder".into()),
            _ => kept_error(verdict),
        };
        let exchange = verdict.exchange.as_deref();
        let attempt = Attempt {
            delivery: progress.deliveries,
            at: lease.granted_at.timestamp(),
            ended_at: at.timestamp(),
            outcome: verdict.outcome,
            worker: lease.worker.as_deref().map(String::from),
            error: error.clone(),
            url: exchange.map(|exchange| exchange.url.to_string()),
            status: exchange.and_then(|exchange| exchange.status),
            reply: exchange
                .and_then(|exchange| Some(fit_to_keep(exchange.reply.as_ref()?, REPLY_BYTES))),
            duration_seconds: exchange.map(|exchange| exchange.duration),
        };
        // An earlier delivery's error must not pass for that of a later failure.
        let went_wrong =
            matches!(verdict.outcome, Outcome::Failed | Outcome::Rejected | Outcome::Contended);
        if error.is_none() && went_wrong && attempt.delivery > 1 {
            error = Some(format!("{}, with no error given", verdict.outcome));
        }
        if progress.ending.is_none()
            && !progress.has_ever_failed()
            && is_failure(verdict.outcome, blame, progress)
        {
            self.changes
                .push(Change::Attach(seq, Attachment::FirstFailure(Box::new(attempt.clone()))));
        }
        self.changes.push(Change::Attempt(seq, Box::new(attempt)));
        if let Some(error) = error {
            self.changes.push(Change::Error(seq, error));
        }
    }
}

fn kept_error(verdict: &Verdict) -> Option<String> {
    Some(fit_to_keep(verdict.error.as_deref()?, ERROR_BYTES))
}

/// A text as every store can keep it: of bounded length, and without NUL.
fn fit_to_keep(text: &str, most_bytes: usize) -> String {
    let mut text = text[..text.floor_char_boundary(most_bytes)].replace('\0', "\u{fffd}");
    // The replacement character is longer than NUL.
    text.truncate(text.floor_char_boundary(most_bytes));
    text
}
