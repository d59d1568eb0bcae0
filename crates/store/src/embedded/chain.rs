//! Keeps a write from landing after an earlier write of its queue has failed.

use std::sync::OnceLock;

use crate::Error;

/// The writes of one holder of a queue. Each rests on those before it, so after one has failed, all
/// later ones are refused.
#[derive(Debug, Default)]
pub(super) struct Chain {
    refusal: OnceLock<Error>,
}

impl Chain {
    /// Has every write that the writer has not begun refused, because of `cause`.
    pub(super) fn fail(&self, cause: Error) {
        self.refusal.get_or_init(|| match cause {
            // The write that failed may have landed, but those behind it certainly don't.
            Error::Unknown(text) => Error::Refused(text),
            other => other,
        });
    }

    /// Why the chain's writes are refused, if they are.
    pub(super) fn refusal(&self) -> Option<&Error> {
        self.refusal.get()
    }
}
