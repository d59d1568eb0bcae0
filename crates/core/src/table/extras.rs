//! What some messages have beside their row of numbers.

use std::sync::Arc;

use doggedly_dense::DenseMap;

use super::tracked::TrackedProgress;
use super::types::Types;
use crate::Provenance;

#[derive(Debug, Default)]
pub(super) struct Extras {
    /// For the messages to which anything has happened.
    pub(super) progresses: DenseMap<Box<TrackedProgress>>,
    /// For the messages that are copies or follow-ups.
    pub(super) provenances: DenseMap<Arc<Provenance>>,
    pub(super) types: Types,
}
