//! What a queue remembers of a source of messages, such as an outbox.

/// How far a source of messages has come.
#[derive(Debug)]
pub(crate) struct Mark {
    pub(crate) value: String,
    /// The number of the note that stores the mark.
    pub(crate) note: u64,
}
