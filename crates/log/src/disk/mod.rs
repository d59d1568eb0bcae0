//! All that the log asks of a disk.

mod folder;
mod lock;
#[cfg(feature = "simulation")]
mod simulated;

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use rustix::io::Errno;

pub use self::folder::Folder;
#[cfg(feature = "simulation")]
pub use self::simulated::SimulatedDisk;
use crate::{Error, block};

/// One folder. Until [`Disk::sync`], a crash may undo any of its creations, renames and removals.
pub trait Disk: Debug + Send + Sync {
    /// The names of its files.
    fn list(&self) -> io::Result<Vec<String>>;
    /// Opens a file that exists.
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Opens a file that exists, and asks for no right to change it.
    fn open_to_read(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.open(name)
    }
    /// Creates a file that doesn't exist.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Opens a file, and creates it if need be.
    fn open_or_create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        match self.open(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.create(name),
            opened => opened,
        }
    }
    /// Gives a file another name, in one step.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file. Whoever has it open can still read it.
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes the names of its files last.
    fn sync(&self) -> io::Result<()>;
    /// A file's name as a person would look for it.
    fn path(&self, name: &str) -> String;
    /// Makes sure that nobody else writes here. The log calls this after reading, and before its first write.
    fn lock_for_writing(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// One file. Until [`File::sync`], a crash may undo any part of any write.
pub trait File: Debug + Send + Sync {
    /// Its length.
    fn size(&self) -> io::Result<u64>;
    /// Fills `buffer` from `offset` on.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// As [`File::read_at`], but fails where it would have to wait for the disk.
    fn read_cached_at(&self, _buffer: &mut [u8], _offset: u64) -> io::Result<()> {
        Err(io::ErrorKind::WouldBlock.into())
    }
    /// Writes all of `bytes` at `offset`.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Cuts it to a length.
    fn truncate(&self, length: u64) -> io::Result<()>;
    /// Makes its bytes and length last.
    fn sync(&self) -> io::Result<()>;
}

impl dyn Disk + '_ {
    /// Runs `work`, and names `file` in its error.
    pub(crate) fn on<T>(
        &self,
        file: &str,
        work: impl FnOnce() -> io::Result<T>,
    ) -> Result<T, Error> {
        work().map_err(|error| Error::io(self.path(file), &error))
    }

    pub(crate) fn read_whole(&self, name: &str) -> Result<Vec<u8>, Error> {
        self.on(name, || {
            let file = self.open_to_read(name)?;
            let mut bytes = vec![0; file.size()? as usize];
            file.read_at(&mut bytes, 0)?;
            Ok(bytes)
        })
    }

    pub(crate) fn remove_if_there(&self, name: &str) -> Result<(), Error> {
        self.on(name, || match self.remove(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        })
    }

    /// Makes the names of the files last.
    pub(crate) fn sync_names(&self) -> Result<(), Error> {
        self.on("", || self.sync())
    }

    /// The ids of the blocks that have a file.
    pub(crate) fn block_ids(&self) -> Result<BTreeSet<u64>, Error> {
        let names = self.on("", || self.list())?;
        Ok(names.iter().filter_map(|name| block::id_of(name)).collect())
    }
}

/// Whether a read failed because of the bytes that it asked for. Any other failure, such as a lack of
/// descriptors or of memory, says nothing about them.
pub(crate) fn is_damage(error: &io::Error) -> bool {
    // File systems that keep checksums report a wrong one as EBADMSG or EUCLEAN.
    let errno = Errno::from_io_error(error);
    #[cfg(target_os = "linux")]
    if errno == Some(Errno::UCLEAN) {
        return true;
    }
    matches!(errno, Some(Errno::IO | Errno::BADMSG)) || error.kind() == io::ErrorKind::UnexpectedEof
}
