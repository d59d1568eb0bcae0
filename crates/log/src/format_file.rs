//! The file `format`. It names the log's format, and shows that the folder has held a log, so that the
//! loss of all blocks is noticed too.

use crate::format::VERSION;
use crate::{Disk, Error};

const NAME: &str = "format";
const PREFIX: &str = "doggedly log ";

/// The version that the file names. A file that is missing, or that a crash has torn, names none.
pub(crate) fn read(disk: &dyn Disk) -> Result<Option<u32>, Error> {
    let names = disk.on("", || disk.list())?;
    if !names.iter().any(|name| name == NAME) {
        return Ok(None);
    }
    let bytes = disk.read_whole(NAME)?;
    let text = String::from_utf8(bytes).unwrap_or_default();
    match text.strip_prefix(PREFIX).and_then(|version| version.trim().parse().ok()) {
        Some(found) if found > VERSION => {
            Err(Error::NewerFormat { file: disk.path(NAME), found, known: VERSION })
        }
        version => Ok(version),
    }
}

/// Makes the file name this release's version. Call this only once a block has been synced: the file
/// without any block is a log that has lost them all.
///
/// An older file is overwritten in place. Only its digit changes, so a crash leaves one version or the
/// other, and a full disk doesn't stop the upgrade.
pub(crate) fn write(disk: &dyn Disk) -> Result<(), Error> {
    let text = format!("{PREFIX}{VERSION}\n");
    disk.on(NAME, || {
        let file = disk.open_or_create(NAME)?;
        file.write_at(text.as_bytes(), 0)?;
        file.truncate(text.len() as u64)?;
        file.sync()?;
        disk.sync()
    })
}
