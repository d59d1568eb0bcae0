//! How far the transfers of another queue have come.

use serde::{Deserialize, Serialize};

use crate::{Id, Time};

/// The last transfer that has come of those that a source made in one load. Its JSON is part of the export format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HighestNumber {
    /// The transfer's id.
    pub id: Id,
    /// When a transfer of a later load first came, if one has.
    pub superseded_at: Option<Time>,
}
