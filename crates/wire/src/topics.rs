//! Subscriptions to a topic, and messages on their way from one queue to another.

use std::collections::BTreeMap;

use crate::Span;

shapes! {
    /// Which of a topic's messages a subscriber gets. Each list that is given must match, by any one of its entries.
    /// `*` is the only wildcard.
    #[derive(Default, PartialEq, Eq)]
    #[serde(deny_unknown_fields, expecting = "a filter, such as {\"types\": [\"order.*\"]}")]
    Filter {} + optional {
        /// Patterns for a message's `type`.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        types: Vec<String>,
        /// Patterns for its lane.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        lanes: Vec<String>,
        /// Patterns for its tag.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        tags: Vec<String>,
        /// A pattern for the value of each of these headers, all of which it must have.
        headers: BTreeMap<String, String>,
    }

    /// A queue that gets copies of a topic's messages.
    Subscription {
        /// The subscribing queue.
        queue: String,
        /// Whether the config file sets it, so that the API can't.
        from_config: bool,
    } + optional {
        /// Patterns for a message's `type`.
        types: Vec<String>,
        /// Patterns for its lane.
        lanes: Vec<String>,
        /// Patterns for its tag.
        tags: Vec<String>,
        /// A pattern for the value of each of these headers.
        headers: BTreeMap<String, String>,
    }

    /// A page of subscriptions, by their queues' names.
    SubscriptionPage {
        /// The subscriptions.
        subscriptions: Vec<Subscription>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }

    /// The message of which another is a copy or a follow-up.
    #[derive(PartialEq, Eq)]
    Source {
        /// Its queue.
        queue: String,
        /// Its id.
        id: String,
    } + optional {
        /// True if it has died there, and this queue is that one's `dead_queue`.
        dead_letter: bool,
    }

    /// Messages that wait to move from one queue to another.
    Link {
        /// The queue that has them.
        from: String,
        /// The queue that is to get them.
        to: String,
        /// How many there are.
        waiting: u64,
        /// How long the first has waited.
        oldest_age_seconds: f64,
    } + optional {
        /// Why they can't move now: that queue is full, or can't be reached.
        cause: String,
    }

    /// The messages that wait to leave a queue, and those that wait to enter it.
    Transfers {
        /// The 100 links with the most.
        outgoing: Vec<Link>,
        /// The same, of the queues that have sent to this one before.
        incoming: Vec<Link>,
    }

    /// Keeps the messages that move between queues from being missed by an export, or from overtaking an import.
    #[serde(deny_unknown_fields)]
    Hold {
        /// Names the export.
        export: String,
        /// What the hold is for.
        during: HoldPurpose,
        /// How long from now it lasts, up to an hour. 0 ends it.
        length: Span,
    }

    /// A request for a new secret with which a sink signs.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    Rotation {} + optional {
        /// How long the old secrets go on signing; by default 24 hours.
        overlap: Span,
    }

    /// The result of a rotation.
    NewSecret {
        /// The secret, which no route shows again.
        secret: String,
    }
}

words! {
    /// What a hold is for.
    HoldPurpose {
        /// The queue keeps its record of each message that has moved on.
        Export = "export",
        /// No message leaves the queue for another.
        Import = "import",
    }
}

impl Hold {
    /// A hold for the export of this name.
    pub fn new(export: impl Into<String>, during: HoldPurpose, length: Span) -> Self {
        Self { export: export.into(), during, length }
    }
}
