//! What a worker's handler returns.

use std::any::Any;
use std::time::Duration;

use doggedly_wire::limits::{ERROR_BYTES, REQUEST_BYTES, RESULT_BYTES};
use doggedly_wire::{FollowUp, Message, Outcome, RawJson, Report, Size};

/// The follow-ups of one request's reports may take so much. The rest of the request is for results and errors.
pub(crate) const FOLLOW_UP_BYTES: usize = REQUEST_BYTES / 4;

/// How long a report's follow-ups are as JSON.
pub(crate) fn follow_up_bytes(report: &Report) -> usize {
    report
        .then
        .as_ref()
        .map_or(0, |then| serde_json::to_vec(then).expect("messages are JSON").len())
}

/// How a handler says that a delivery ended.
#[derive(Clone, Debug)]
pub struct Verdict {
    /// The report to make, but for its receipt.
    report: Report,
}

impl Verdict {
    /// Any outcome that a worker may report.
    pub fn new(outcome: Outcome) -> Self {
        Self { report: Report::new("", outcome) }
    }

    /// The work is finished.
    pub fn done() -> Self {
        Self::new(Outcome::Done)
    }

    /// The work went wrong, and may work later.
    pub fn failed(error: impl ToString) -> Self {
        Self::new(Outcome::Failed).with_error(error)
    }

    /// Adds what went wrong.
    pub fn with_error(mut self, error: impl ToString) -> Self {
        self.report.error = Some(error.to_string());
        self
    }

    /// Adds what came of the work, up to 64 KiB. The message's record shows it.
    pub fn with_result(mut self, result: RawJson) -> Self {
        self.report.result = Some(result);
        self
    }

    /// Adds a follow-up: a message that is sent if and only if this verdict ends the delivery's message as done.
    pub fn then(mut self, queue: &str, message: Message) -> Self {
        self.report.then.get_or_insert_default().push(FollowUp::new(queue, message));
        self
    }

    /// Sets a delay to use in place of the queue's.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.report.retry_after = Some(delay.into());
        self
    }

    /// The outcome that will be reported.
    pub fn outcome(&self) -> Outcome {
        self.report.outcome
    }

    /// The message is due again at once, in its old place and with no failure.
    pub fn hand_back() -> Self {
        Self::new(Outcome::NotReady).retry_after(Duration::ZERO)
    }

    pub(crate) fn of_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Self::failed(format!("the handler panicked: {text}"))
    }

    /// What is too long is dealt with here, since it could keep a whole request of reports from being taken.
    pub(crate) fn into_report(mut self, queue: String, receipt: String) -> Report {
        let result_bytes = self.report.result.as_ref().map_or(0, |result| result.as_str().len());
        if result_bytes > RESULT_BYTES {
            let limit = Size(RESULT_BYTES as u64);
            self = Self::failed(format!(
                "result: {result_bytes} bytes of JSON is more than the limit of {limit}; store it elsewhere, and give a reference"
            ));
        }
        let bytes = follow_up_bytes(&self.report);
        if bytes > FOLLOW_UP_BYTES {
            let limit = Size(FOLLOW_UP_BYTES as u64);
            self = Self::failed(format!(
                "then: {bytes} bytes of follow-ups is more than the limit of {limit}"
            ));
        }
        if let Some(error) = &mut self.report.error {
            error.truncate(error.floor_char_boundary(ERROR_BYTES));
        }
        self.report.queue = Some(queue);
        self.report.receipt = receipt;
        self.report
    }
}
