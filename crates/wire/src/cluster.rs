//! Nodes, and moving data between servers.

use serde_json::value::RawValue;

use crate::Timestamp;

shapes! {
    /// A running server.
    Node {
        /// Where other nodes reach it.
        address: String,
        /// Whether it is shutting down.
        leaving: bool,
        /// The queues that it owns.
        queues: Vec<String>,
    } + optional {
        /// How many queues it owns, in place of their names, if `brief` was asked for.
        queue_count: u64,
        /// In a cluster, when its lease ends unless it is renewed.
        lease_expires_at: Timestamp,
    }

    /// All servers that share a store.
    Nodes {
        /// By address.
        nodes: Vec<Node>,
    }

    /// A page of all that a queue holds.
    ExportPage {
        /// What an import takes, as it is.
        #[cfg_attr(feature = "internal", schema(value_type = Vec<Object>))]
        items: Vec<Box<RawValue>>,
    } + optional {
        /// Where the next page starts. The last page has none.
        cursor: String,
    }

    /// Items of an export, to take into a queue.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    Import {
        /// Names the export. A queue skips the items of it that it has had before.
        export: String,
        /// The first item's number within the export, from 1.
        first: u64,
        /// In their order.
        #[cfg_attr(feature = "internal", schema(value_type = Vec<Object>))]
        #[serde(deserialize_with = "crate::limits::entries")]
        items: Vec<Box<RawValue>>,
    } + optional {
        /// Pauses the queue before it gets them.
        paused: bool,
    }
}
