//! What each case reports.

use std::time::Duration;

use crate::figures::rounded;

/// A row of a case's table.
pub(super) struct Figure {
    pub(super) name: String,
    /// `None` if what it times didn't happen while the case waited.
    pub(super) value: Option<f64>,
}

impl Figure {
    pub(super) fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value: Some(value) }
    }

    pub(super) fn count(name: impl Into<String>, count: usize) -> Self {
        Self::new(name, count as f64)
    }

    pub(super) fn seconds(name: impl Into<String>, length: impl Into<Option<Duration>>) -> Self {
        Self { name: name.into(), value: length.into().map(|length| length.as_secs_f64()) }
    }

    pub(super) fn shown(&self) -> String {
        match self.value {
            None => "never".into(),
            Some(value) if value < 1000.0 && value.fract() == 0.0 => value.to_string(),
            Some(value) => rounded(value),
        }
    }
}
