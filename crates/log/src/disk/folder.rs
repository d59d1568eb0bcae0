use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::lock::FolderLock;
use super::{Disk, File};
use crate::Error;

/// A real folder, locked against other processes for as long as this lives.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    lock: FolderLock,
}

impl Folder {
    /// Opens and locks a folder, creating it first if need be.
    pub fn create(path: &Path) -> Result<Self, Error> {
        create_durably(path).map_err(|error| Error::io(path.display().to_string(), &error))?;
        Self::open(path)
    }

    /// Whether a log has been begun at `path`. This takes no lock.
    pub fn has_log(path: &Path) -> Result<bool, Error> {
        let is_block = |entry: fs::DirEntry| {
            entry.file_name().to_str().and_then(crate::block::id_of).is_some()
        };
        match fs::read_dir(path) {
            Ok(entries) => Ok(entries.flatten().any(is_block)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(error) => Err(Error::io(path.display().to_string(), &error)),
        }
    }

    /// Opens and locks a folder that exists. This changes nothing in it, and needs no right to.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Ok(Self { path: path.into(), lock: FolderLock::take(path)? })
    }
}

/// Creates a folder with its parents, so that no crash can take away what is later acknowledged in it.
fn create_durably(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let new_folders = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
    for parent in path.ancestors().skip(1).take(new_folders) {
        fs::File::open(parent)?.sync_all()?;
    }
    Ok(())
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OpenOptions::new().read(true).write(true).open(self.path.join(name))?))
    }

    fn open_to_read(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::open(self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(
            OpenOptions::new()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(self.path.join(name))?,
        ))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.lock.directory().sync_all()
    }

    fn path(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    fn lock_for_writing(&self) -> Result<(), Error> {
        self.lock.make_exclusive(&self.path)
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    #[cfg(target_os = "linux")]
    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        use rustix::io::{ReadWriteFlags, preadv2};
        let read =
            preadv2(self, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT)?;
        if read == buffer.len() { Ok(()) } else { Err(io::ErrorKind::WouldBlock.into()) }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.set_len(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
