//! Turns a queue's notices into transfers for the queue that its `notify` names.

use std::sync::Arc;

use doggedly_wire::{self as wire, limits};

use super::Queue;
use crate::accept::accept;
use crate::{Descent, Provenance};

impl Queue {
    /// This is done as a commit begins. During a load no number could be given to a transfer, since an
    /// [`Intake`](crate::Intake) may be giving them out.
    pub(super) fn send_notices(&mut self) {
        let notices = self.notices.take(&mut self.changes);
        let Some(destination) = self.policy.notify.clone() else { return };
        for (at, notice) in notices {
            let sent = wire::Message {
                r#type: Some(notice.message_type().into()),
                ..wire::Message::json(&notice.body(&self.name, at)).expect("a value is JSON")
            };
            let mut message = accept(sent, at.timestamp(), limits::BODY_BYTES)
                .expect("a notice is a valid message");
            message
                .set_provenance(Arc::new(Provenance { kind: Descent::Notice, ancestors: vec![] }));
            self.add_transfer(message, vec![destination.clone()]);
        }
    }
}
