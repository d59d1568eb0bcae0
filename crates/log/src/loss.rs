//! The pieces of a log that can't be read, and what their loss means for the other records.

use crate::Error;

/// A piece of the log that can't be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loss {
    /// Where it is, and what is wrong.
    pub error: Error,
    pub(crate) place: LogPlace,
    /// Whether tombstones may have been in it, so that deleted records may look alive.
    pub tombstones: bool,
}

/// A place in the log. Whatever was written later has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogPlace {
    pub(crate) block: u64,
    pub(crate) offset: u64,
}

impl Loss {
    /// What the loss may have done to the records that were written before it.
    pub(crate) fn doubt(&self) -> Doubt {
        if self.tombstones { Doubt::MayBeDeleted } else { Doubt::MayBeReplaced }
    }
}

impl std::fmt::Display for Loss {
    /// The place and the cause, without the error's advice.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.error {
            Error::Damaged { file, offset, cause } => {
                write!(f, "{file} at offset {offset}: {cause}")
            }
            Error::Missing { file } => write!(f, "{file}: the file is missing"),
            error => error.fmt(f),
        }
    }
}

/// What a [`Loss`] may have done to a record that looks alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// Nothing.
    None,
    /// A later record is lost, which may have had its key.
    MayBeReplaced,
    /// Later tombstones may be lost.
    MayBeDeleted,
}
