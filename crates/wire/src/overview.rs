//! The server as an operator looks it over: which queues need a look, how one has fared, and where a message is.

use std::collections::BTreeMap;

use crate::{QueueInfo, Record};

shapes! {
    /// All queues at a glance.
    Overview {
        /// A page of the queues whose name has the text: the worst trouble first, and then by name.
        queues: Vec<QueueInfo>,
        /// How many have the text in their name.
        matching: u64,
        /// How many queues there are.
        total: u64,
        /// How many of those have any trouble but a pause.
        troubled: u64,
        /// Their live messages.
        backlog: u64,
        /// Their dead messages.
        dead: u64,
        /// How many no node has answered for, as while a node is down. They are in `total` alone.
        unanswered: u64,
    }

    /// The messages that have one text as their id, as a key or as their tag.
    Search {
        /// Up to 50 previews, by queue and then in the order sent. Each has its `queue`.
        messages: Vec<Record>,
        /// Whether there are more.
        has_more: bool,
        /// Whether a queue could not be searched, as while it is loaded or its node is down.
        is_incomplete: bool,
    }

    /// A queue's last hour, or the time since it was loaded if that is shorter.
    Trend {
        /// One for each 30 s, oldest first. The last is shorter, and ends now.
        periods: Vec<Period>,
    }

    /// A stretch of a queue's past.
    Period {
        /// When it ended.
        ended_seconds_ago: f64,
        /// How long it was.
        seconds: f64,
        /// The live messages at its end.
        backlog: u64,
        /// The age of the oldest at its end.
        oldest_age_seconds: f64,
        /// How many deliveries ended in it, for each outcome that any did.
        outcomes: BTreeMap<String, u64>,
    }

    /// What the caller may do.
    Rights {
        /// The scopes of its token. A server without tokens gives everyone `admin`.
        scopes: Vec<String>,
        /// Whether the token is for all queues.
        all_queues: bool,
    }
}
