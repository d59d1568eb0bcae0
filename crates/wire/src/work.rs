//! What workers ask and are told.

use crate::word::Word;
use crate::{Delivery, Entry, FollowUp, Outcome, RawJson, Span, State, Timestamp};

shapes! {
    /// A request for messages.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "a claim, such as {\"max\": 10}")]
    Claim {} + optional {
        /// How many at most; by default 1.
        max: u32,
        /// How long to wait for the first; by default not at all.
        wait: Span,
        /// How long they are held; by default the queue's `lease`.
        lease: Span,
        /// The holder's name, for histories and pools.
        worker: String,
        /// The lanes to take from; by default all.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        lanes: Vec<String>,
        /// Reports to apply first.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        settle: Vec<Report>,
    }

    /// A request for messages of several queues, which take turns.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "a claim, such as {\"queues\": [\"mail\"]}")]
    ClaimAcross {
        /// Names of queues, or patterns with `*`.
        #[serde(deserialize_with = "crate::limits::entries")]
        queues: Vec<String>,
    } + optional {
        /// How many at most, of all queues together; by default 1.
        max: u32,
        /// How long to wait for the first; by default not at all.
        wait: Span,
        /// How long they are held; by default each queue's `lease`.
        lease: Span,
        /// The holder's name, for histories and pools.
        worker: String,
        /// Reports to apply first. Each names its `queue`.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        settle: Vec<Report>,
    }

    /// The reply to a claim.
    Claimed {
        /// The messages that are now leased.
        messages: Vec<Delivery>,
    } + optional {
        /// One result for each entry of the claim's `settle`, if it had that.
        #[cfg_attr(feature = "internal", schema(inline))]
        results: Vec<Entry<Settled>>,
    }

    /// A holder's word on how a delivery ended.
    #[serde(deny_unknown_fields, expecting = "a result, with a receipt and an outcome")]
    Report {
        /// The delivery's receipt.
        receipt: String,
        /// How it ended.
        outcome: Outcome,
    } + optional {
        /// What went wrong.
        #[serde(deserialize_with = "crate::lenient::error_text")]
        error: String,
        /// The delay to use in place of the queue's.
        retry_after: Span,
        /// What came of the work, up to 64 KiB. The message's record shows it.
        #[serde(deserialize_with = "RawJson::present")]
        result: RawJson,
        /// The message's queue, which a route for several queues needs to be told.
        queue: String,
        /// With the outcome `done`: messages that are sent if and only if this report ends the message.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        then: Vec<FollowUp>,
    }

    /// The result of one report.
    Settled {
        /// The message's state now.
        #[serde(deserialize_with = "Word::in_reply")]
        state: State,
    } + optional {
        /// When it is next due.
        due_at: Timestamp,
    }

    /// A request for more time.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    Extend {
        /// The leases to extend.
        #[serde(deserialize_with = "crate::limits::entries")]
        receipts: Vec<String>,
    } + optional {
        /// How long from now they end; by default the queue's `lease`.
        lease: Span,
        /// For each receipt, how far its work has come, up to 4 KiB; or `null` for no news.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        progress: Vec<Option<RawJson>>,
    }

    /// A request for more time, for leases of any queues.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "{\"leases\": [...]}")]
    ExtendAcross {
        /// The leases to extend.
        #[serde(deserialize_with = "crate::limits::entries")]
        leases: Vec<HeldLease>,
    } + optional {
        /// How long from now they end; by default each queue's `lease`.
        lease: Span,
    }

    /// One lease that is to be extended.
    #[serde(deny_unknown_fields, expecting = "a lease, with a queue and a receipt")]
    HeldLease {
        /// The message's queue.
        queue: String,
        /// The delivery's receipt.
        receipt: String,
    } + optional {
        /// How far its work has come, up to 4 KiB.
        progress: RawJson,
    }

    /// The result of extending one lease.
    Extended {
        /// When the lease now ends.
        lease_expires_at: Timestamp,
    }

    /// Word from outside on what became of messages. It needs no receipt.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    Confirm {} + optional {
        /// The messages, unless `dedup_keys` names them.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        ids: Vec<String>,
        /// The messages, unless `ids` names them.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        dedup_keys: Vec<String>,
        /// `done`, which is the default, `failed` or `rejected`.
        outcome: Outcome,
        /// What went wrong.
        #[serde(deserialize_with = "crate::lenient::error_text")]
        error: String,
    }

    /// The result of one confirmation.
    Confirmed {
        /// The message's state now.
        #[serde(deserialize_with = "Word::in_reply")]
        state: State,
    }
}

impl Report {
    /// A report with no error and the queue's own delay.
    pub fn new(receipt: impl Into<String>, outcome: Outcome) -> Self {
        Self {
            receipt: receipt.into(),
            outcome,
            error: None,
            retry_after: None,
            result: None,
            queue: None,
            then: None,
        }
    }
}

impl HeldLease {
    /// A lease with no news of its progress.
    pub fn new(queue: impl Into<String>, receipt: impl Into<String>) -> Self {
        Self { queue: queue.into(), receipt: receipt.into(), progress: None }
    }
}
