//! `export` and `import`.

mod export;
mod format;
mod holds;
mod import;

pub(crate) use self::export::export;
pub(crate) use self::import::ImportFile;
