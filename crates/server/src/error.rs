/// Why a server can't start, reload or stop cleanly. The text names the setting or the thing, and the way out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) fn because(cause: impl ToString) -> Error {
    Error(cause.to_string())
}
