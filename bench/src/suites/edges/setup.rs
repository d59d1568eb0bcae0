//! What each case is given.

use std::path::Path;

/// What a case runs, and at what size.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub(super) program: &'a Path,
    pub(super) percent: u16,
}

impl Setup<'_> {
    /// How many there are in this run of something that a full run has `full` of.
    pub(super) fn count(self, full: usize) -> usize {
        (full * usize::from(self.percent)).div_ceil(100)
    }
}
