//! Keeps two processes from using one folder.
//!
//! There are two locks. The one on the directory needs no file, so it can be taken anywhere, and every
//! release takes it. But NFS doesn't pass a directory's lock on to other machines, so the empty file
//! `lock` is locked too. That file is only created once the log is known to open, so that a refused
//! start changes nothing, and is never removed.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use parking_lot::Mutex;

use crate::Error;

const LOCK_FILE: &str = "lock";

#[derive(Debug)]
pub(super) struct FolderLock {
    directory: Locked,
    file: Mutex<FileLock>,
}

#[derive(Debug)]
enum FileLock {
    /// The folder has no lock file yet.
    Absent,
    /// The file can't be opened for writing, which NFS demands for an exclusive lock. A shared lock keeps
    /// writers out just as well.
    Shared {
        _held: Locked,
        why_read_only: Error,
    },
    Exclusive {
        _held: Locked,
    },
}

/// An open file or directory that is locked until this is dropped.
#[derive(Debug)]
struct Locked {
    handle: File,
}

impl Locked {
    fn new(
        handle: File,
        try_lock: fn(&File) -> Result<(), TryLockError>,
        folder: &Path,
    ) -> Result<Self, Error> {
        match try_lock(&handle) {
            Ok(()) => Ok(Self { handle }),
            Err(TryLockError::WouldBlock) => Err(in_use(folder)),
            Err(TryLockError::Error(error)) => Err(failure(folder, &error)),
        }
    }
}

impl Drop for Locked {
    /// Closing is not enough: a process that another thread is starting shares the lock for a moment.
    fn drop(&mut self) {
        drop(self.handle.unlock());
    }
}

fn in_use(folder: &Path) -> Error {
    Error::InUse { folder: folder.display().to_string() }
}

fn failure(path: &Path, error: &io::Error) -> Error {
    Error::io(path.display().to_string(), error)
}

impl FolderLock {
    /// Locks the directory, and the lock file if there is one.
    pub(super) fn take(folder: &Path) -> Result<Self, Error> {
        let directory = File::open(folder).map_err(|error| failure(folder, &error))?;
        let directory = Locked::new(directory, File::try_lock, folder)?;

        let path = folder.join(LOCK_FILE);
        let file = match OpenOptions::new().read(true).write(true).open(&path) {
            Ok(file) => FileLock::Exclusive { _held: Locked::new(file, File::try_lock, folder)? },
            Err(error) if error.kind() == io::ErrorKind::NotFound => FileLock::Absent,
            Err(error) => {
                let file = File::open(&path).map_err(|error| failure(&path, &error))?;
                FileLock::Shared {
                    _held: Locked::new(file, File::try_lock_shared, folder)?,
                    why_read_only: failure(&path, &error),
                }
            }
        };
        Ok(Self { directory, file: Mutex::new(file) })
    }

    pub(super) fn directory(&self) -> &File {
        &self.directory.handle
    }

    /// Makes sure that the lock file exists, and that this process alone holds it.
    pub(super) fn make_exclusive(&self, folder: &Path) -> Result<(), Error> {
        let mut lock = self.file.lock();
        match &*lock {
            FileLock::Exclusive { .. } => return Ok(()),
            FileLock::Shared { why_read_only, .. } => return Err(why_read_only.clone()),
            FileLock::Absent => {}
        }
        let path = folder.join(LOCK_FILE);
        let file = match OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path) {
            Ok(file) => file,
            // Another machine has begun to write since the folder was opened, so what was read is stale.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                return Err(in_use(folder));
            }
            Err(error) => return Err(failure(&path, &error)),
        };
        *lock = FileLock::Exclusive { _held: Locked::new(file, File::try_lock, folder)? };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_ends_when_dropped_although_its_descriptor_has_a_copy() {
        let folder = tempfile::tempdir().unwrap();
        let lock = FolderLock::take(folder.path()).unwrap();
        let _inherited = lock.directory().try_clone().unwrap();
        drop(lock);
        assert!(FolderLock::take(folder.path()).is_ok());
    }

    /// Takes the lock as a process on another machine of an NFS share does: its lock on the directory
    /// keeps nobody here out.
    fn take_on_another_machine(folder: &Path) -> FolderLock {
        let lock = FolderLock::take(folder).unwrap();
        lock.directory().unlock().unwrap();
        lock
    }

    #[test]
    fn the_file_keeps_others_out_where_the_lock_on_the_directory_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let first = take_on_another_machine(folder.path());
        first.make_exclusive(folder.path()).unwrap();
        assert!(matches!(FolderLock::take(folder.path()), Err(Error::InUse { .. })));
        drop(first);
        assert_eq!(FolderLock::take(folder.path()).unwrap().make_exclusive(folder.path()), Ok(()));
    }

    #[test]
    fn of_two_that_found_no_lock_file_only_the_first_may_write() {
        let folder = tempfile::tempdir().unwrap();
        let first = take_on_another_machine(folder.path());
        let second = FolderLock::take(folder.path()).unwrap();
        first.make_exclusive(folder.path()).unwrap();
        drop(first);
        assert!(matches!(second.make_exclusive(folder.path()), Err(Error::InUse { .. })));
    }
}
