//! Choosing messages to list or act on.

use crate::{State, Timestamp};

shapes! {
    /// Which messages to list or act on. All that is given must match.
    #[derive(Default)]
    #[serde(deny_unknown_fields, expecting = "a selector, such as {\"tag\": \"job-42\"}")]
    Selection {} + optional {
        /// Those in this state.
        state: State,
        /// Those of this type.
        r#type: String,
        /// Those in this lane.
        lane: String,
        /// Those with this tag.
        tag: String,
        /// Those with this order key.
        order_key: String,
        /// Those with this dedup key.
        dedup_key: String,
        /// Those created before this time.
        before: Timestamp,
        /// Those created after this time.
        after: Timestamp,
        /// Those that died of this [`Cause`](crate::Cause).
        cause: String,
        /// Those with these ids. Not for listing.
        #[serde(deserialize_with = "crate::limits::some_entries")]
        ids: Vec<String>,
        /// All of them, which an action needs to be told. Not for listing.
        all: bool,
        /// Count them, and change nothing. Not for listing.
        dry_run: bool,
        /// With `dry_run`: also give `pinned`, which stands for exactly the messages that were counted.
        pin: bool,
        /// What a dry run gave. Only the messages that it counted are acted on, as far as they still match.
        pinned: String,
        /// For a replay: send copies with new ids, for receivers that drop an id that they have seen.
        new_ids: bool,
    }

    /// The reply to a cancel, retry, replay or erase.
    Affected {
        /// How many messages it applied to.
        count: u64,
    } + optional {
        /// After a dry run with `pin`: what to give the action itself.
        pinned: String,
    }
}

impl From<u64> for Affected {
    fn from(count: u64) -> Self {
        Self { count, pinned: None }
    }
}

impl Selection {
    /// Whether the selection gives anything that a message must match.
    pub fn narrows(&self) -> bool {
        let labels =
            [&self.r#type, &self.lane, &self.tag, &self.order_key, &self.dedup_key, &self.cause];
        self.state.is_some()
            || self.ids.is_some()
            || self.before.is_some()
            || self.after.is_some()
            || labels.iter().any(|label| label.is_some())
    }
}
