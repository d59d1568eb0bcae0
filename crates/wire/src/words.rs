//! The fixed words of the API: states, outcomes and reasons.

words! {
    /// Where a message is in its life.
    State {
        /// Has a `run_at` in the future.
        Scheduled = "scheduled",
        /// Is behind another message with its order key.
        Blocked = "blocked",
        /// Is due, and waits for a worker or for room.
        Ready = "ready",
        /// Is with a holder.
        Leased = "leased",
        /// Waits out the delay after an outcome.
        Retrying = "retrying",
        /// Was taken by the receiver, and its effect is not yet confirmed.
        Accepted = "accepted",
        /// Has ended well.
        Done = "done",
        /// Was ended from outside.
        Cancelled = "cancelled",
        /// Has ended badly, and is kept for replay.
        Dead = "dead",
        /// Is not kept, or never was. Only a settle or a confirm answers with this.
        Gone = "gone",
    }
}

impl State {
    /// Whether the message has yet to end.
    ///
    /// A state that a later server has added counts as live. A message ends only by being done, cancelled, erased or
    /// dead, and a program that took an unknown state for an end might clean up after work that is still to come.
    pub const fn is_live(self) -> bool {
        !matches!(self, Self::Done | Self::Cancelled | Self::Dead | Self::Gone)
    }
}

words! {
    /// How one delivery ended.
    Outcome {
        /// Finished.
        Done = "done",
        /// Taken, not yet confirmed.
        Accepted = "accepted",
        /// Sent nothing: something that it needs is missing.
        NotReady = "not_ready",
        /// The receiver is overloaded.
        Busy = "busy",
        /// Sent something that may yet take effect.
        Contended = "contended",
        /// It went wrong, and may work later.
        Failed = "failed",
        /// It can never work.
        Rejected = "rejected",
        /// The holder reported nothing in time. Only the server says this.
        LeaseExpired = "lease_expired",
        /// The receiver could not be reached. Only a sink says this.
        Unavailable = "unavailable",
    }
}

impl Outcome {
    /// Whether a worker may report it.
    pub const fn is_reportable(self) -> bool {
        !matches!(self, Self::LeaseExpired | Self::Unavailable | Self::Other(_))
    }
}

words! {
    /// What a send does if its dedup key is taken.
    OnDuplicate {
        /// The message that has the key stays, and nothing is added.
        Keep = "keep",
        /// The new content takes its place.
        Replace = "replace",
    }
}

words! {
    /// Why a message is dead.
    DeadReason {
        /// It failed as often as its queue allows.
        MaxFailures = "max_failures",
        /// A holder said that it can never work.
        Rejected = "rejected",
        /// It reached its `expires_at`, or its queue's `max_age`.
        Expired = "expired",
        /// It was in a damaged log, and may have ended in the part that was lost.
        Salvaged = "salvaged",
        /// What was stored of it can't be read.
        Damaged = "damaged",
        /// Topics have moved it 16 times in a row.
        Loop = "loop",
        /// It came from another queue, and waited for that one's `max_age` while this one was full.
        QueueFull = "queue_full",
    }
}

words! {
    /// What a live message waits for.
    WaitReason {
        /// Its `run_at`.
        NotDue = "not_due",
        /// The delay after its last outcome.
        Backoff = "backoff",
        /// A confirmation, or else its next re-send.
        Confirmation = "confirmation",
        /// An earlier message with its order key.
        Order = "order",
        /// Room within its lane's limits.
        LaneLimit = "lane_limit",
        /// Room within its queue's limits, or its re-send rate.
        QueueLimit = "queue_limit",
        /// The end of its lane's rest.
        LaneBusy = "lane_busy",
        /// A pool member's turn.
        Turn = "turn",
        /// The end of its sink's outage.
        SinkDown = "sink_down",
        /// Its queue to be resumed.
        Paused = "paused",
        /// Nothing but a free worker.
        Worker = "worker",
    }
}

words! {
    /// Why a queue needs a look, the worst first.
    Trouble {
        /// It has paused itself, since its sink has failed for `disable_after`.
        SinkDisabled = "sink_disabled",
        /// An outage has stopped its sink.
        SinkDown = "sink_down",
        /// Messages are ready, no worker holds any, and the oldest has waited a minute.
        Stalled = "stalled",
        /// Its oldest message has waited five minutes.
        Ageing = "ageing",
        /// Its most overdue re-send has waited five minutes.
        ResendsLate = "resends_late",
        /// A copy, follow-up or notice has waited five minutes to enter another queue.
        TransfersHeld = "transfers_held",
        /// It has dead messages.
        DeadLetters = "dead_letters",
        /// Someone has paused it.
        Paused = "paused",
    }
}
