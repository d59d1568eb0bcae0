use std::io;

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each variant's text says what it and its fields are")]
pub enum Error {
    #[error("{folder} is in use by another process; stop that one, or use another folder")]
    InUse { folder: String },

    #[error("{folder} holds no log")]
    NoLog { folder: String },

    #[error("{folder} holds a log already; name an empty folder")]
    NotEmpty { folder: String },

    #[error(
        "{file} has format {found}, and this release reads up to {known}; run a newer doggedly"
    )]
    NewerFormat { file: String, found: u32, known: u32 },

    /// Only opening or surveying a log gives this. Damage that is found later is a [`Damage`].
    #[error(
        "{file} is damaged at offset {offset}: {cause}. Nothing was changed. Restore a backup, or keep what \
         can be read with `doggedly storage salvage`"
    )]
    Damaged { file: String, offset: u64, cause: &'static str },

    #[error(
        "{file} is missing. Nothing was changed. Put it back, restore a backup, or keep the rest with \
         `doggedly storage salvage`"
    )]
    Missing { file: String },

    #[error(
        "wrong key: {file} is encrypted with the key whose fingerprint is {wanted}, and {given}. Nothing was \
         changed. Name that key in storage.key_file or storage.old_key_files, and set storage.cipher"
    )]
    WrongKey { file: String, wanted: String, given: String },

    #[error("the disk is full; finish or cancel messages, or free some space")]
    Full,

    #[error("a write of {0} bytes is more than the log takes at once")]
    TooLarge(usize),

    #[error("{file}: {cause}")]
    Io { file: String, cause: String },

    /// The write that got this error may or may not last. Later ones get [`Error::Stopped`].
    #[error(
        "a write to {file} failed: {cause}. What is on the disk is now unknown, so nothing more is \
         acknowledged. Check the disk, then restart"
    )]
    Failed { file: String, cause: String },

    /// The write that got this error was not made.
    #[error("the log takes no more writes, because {cause}. {remedy}, then restart")]
    Stopped { cause: String, remedy: &'static str },
}

impl Error {
    pub(crate) fn io(file: String, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Self::Full,
            _ => Self::Io { file, cause: error.to_string() },
        }
    }
}

/// Why one record can't be read: the file, the offset and the cause. No other record is harmed by that.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{description}")]
pub struct Damage {
    description: String,
}

impl Damage {
    pub(crate) fn new(file: &str, offset: u64, cause: &str) -> Self {
        Self { description: format!("{file} is damaged at offset {offset}: {cause}") }
    }

    /// The damage that a marker's value describes.
    pub(crate) fn from_marker(value: &[u8]) -> Self {
        Self { description: String::from_utf8_lossy(value).into_owned() }
    }
}
