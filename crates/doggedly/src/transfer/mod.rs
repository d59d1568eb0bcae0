//! `export` and `import`.

mod export;
mod format;
mod import;

pub(crate) use self::export::export;
pub(crate) use self::import::ImportFile;
