//! Claims and reports by the queue's own sink, which an outage can stop.

use doggedly_wire::{Outcome, Span};

use super::claim::Pick;
use super::{Claim, Event, Granted, Queue};
use crate::notices::Notice;
use crate::retry::Blame;
use crate::{PushTicket, Receipt, Verdict};

impl Queue {
    /// Leases the messages for one request. While the sink is stopped, that is one message as a probe,
    /// when it is time for one.
    pub fn begin_push(&mut self, claim: &Claim) -> Option<(PushTicket, Vec<Granted>)> {
        if !self.breaker.may_push(self.now) {
            return None;
        }
        let granted = if self.sink_is_up() {
            self.grant_all(claim, Pick::Earliest)
        } else {
            self.grant_all(&Claim { max: 1, ..claim.clone() }, Pick::LeastRecentlyTried)
        };
        let granted = granted.ok()?;
        if granted.is_empty() {
            return None;
        }
        Some((self.breaker.begin(), granted))
    }

    /// Takes the result of one request, with a verdict for each message that it carried. A `done`
    /// has an `error` only if the receiver merged the message with an equal message.
    pub fn end_push(&mut self, ticket: PushTicket, verdicts: &[(Receipt, Verdict)]) {
        let is_unanswered =
            verdicts.iter().all(|(_, verdict)| verdict.outcome == Outcome::Unavailable);
        let has_success = verdicts
            .iter()
            .any(|(_, verdict)| matches!(verdict.outcome, Outcome::Done | Outcome::Accepted));
        if verdicts.is_empty() {
            self.breaker.abandoned(ticket);
        } else if is_unanswered {
            self.breaker.unanswered(ticket, self.now, &self.policy.retry, &mut self.random);
        } else {
            self.breaker.answered(has_success);
        }
        let others_got_through = self.breaker.others_got_through(ticket);
        for (_, verdict) in verdicts {
            match (verdict.outcome, &verdict.error) {
                (Outcome::Done, Some(_)) => self.events.push(Event::Merged),
                (_, Some(error)) => self.breaker.last_error = Some(error.clone()),
                (_, None) => {}
            }
        }
        self.follow_sink(verdicts, has_success);
        for (receipt, verdict) in verdicts {
            let blame = if others_got_through && !verdict.is_outage {
                Blame::Message
            } else {
                Blame::Usual
            };
            // A lease that ended meanwhile has had its own outcome.
            drop(self.settle_as(*receipt, verdict, blame));
        }
    }

    /// The sink's last error may quote a reply, which may repeat a message that has been erased. This leaves only its cause.
    pub fn forget_last_reply(&mut self) {
        if let Some(error) = &mut self.breaker.last_error {
            error.clone_from(&self.sink.history.cause);
        }
    }

    /// Notes how the sink has fared with one request, tells of a change, and disables a sink that fails for too long.
    fn follow_sink(&mut self, verdicts: &[(Receipt, Verdict)], has_success: bool) {
        let Some((_, first)) = verdicts.first() else { return };
        let is_down = !self.sink_is_up();
        let history = &mut self.sink.history;
        let mut notices = Vec::new();
        // A sink that was given other settings is not known to be up until it has had an answer.
        if history.is_down && first.outcome != Outcome::Unavailable && !is_down {
            history.is_down = false;
            notices.push(Notice::SinkUp { cause: history.cause.clone() });
        } else if is_down && !history.is_down {
            history.is_down = true;
            history.cause = first.cause();
            notices.push(Notice::SinkDown { cause: first.cause() });
        }

        if has_success {
            history.failing_since = None;
        } else if let Some(since) = history.failing_since {
            if !self.paused && self.disable_after.is_some_and(|after| since + after <= self.now) {
                self.paused = true;
                history.is_disabled = true;
                history.cause = first.cause();
                notices.push(Notice::SinkDisabled { cause: first.cause() });
            }
        } else {
            history.failing_since = Some(self.now);
            history.cause = first.cause();
        }

        let is_notice = |(receipt, _): &(Receipt, Verdict)| {
            self.find(receipt.id).is_some_and(|seq| self.slot(seq).is_notice())
        };
        if !notices.is_empty() && self.policy.notify.is_some() && !verdicts.iter().all(is_notice) {
            for notice in notices {
                self.notices.add(notice, self.now);
            }
        }
    }

    /// Has the queue pause itself once every delivery of its sink has gone wrong for so long.
    pub fn set_disable_after(&mut self, after: Option<Span>) {
        self.disable_after = after;
    }

    /// False while an outage has stopped the sink.
    pub fn sink_is_up(&self) -> bool {
        self.breaker.next_probe().is_none()
    }

    /// Forgets what is known of the sink's health, because the queue has another sink now.
    pub fn reset_sink(&mut self) {
        self.breaker = Default::default();
        self.sink.history.failing_since = None;
    }
}
