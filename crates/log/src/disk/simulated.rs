//! A disk in memory that keeps what was written apart from what was synced.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Disk, File};

/// A crash keeps or loses each sector of a write by itself.
const SECTOR: usize = 512;
/// Space is used up in pages.
const PAGE: u64 = 4096;

/// A disk that crashes, fills up and fails on demand. Clones are the same disk.
#[derive(Clone, Debug)]
pub struct SimulatedDisk {
    state: Arc<Mutex<State>>,
    syncs_resumed: Arc<Condvar>,
}

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    files: Vec<Contents>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    unsynced_names: Vec<Naming>,
    capacity: u64,
    syncs_until_failure: Option<u32>,
    syncs_hang: bool,
    hanging_syncs: usize,
    /// The name of the thread whose next sync of a file panics.
    panicking_thread: Option<String>,
    read_faults: Vec<ReadFault>,
    crashes: Option<Vec<SimulatedDisk>>,
}

#[derive(Debug)]
struct ReadFault {
    file: usize,
    bytes: Range<u64>,
    os_error: i32,
}

#[derive(Debug, Default)]
struct Contents {
    cached: Vec<u8>,
    synced: Vec<u8>,
    unsynced: Vec<Edit>,
}

#[derive(Debug)]
enum Edit {
    Write(usize, Vec<u8>),
    Truncate(usize),
}

/// A creation, removal or rename.
#[derive(Debug)]
struct Naming {
    file: usize,
    from: Option<String>,
    to: Option<String>,
}

impl Edit {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Self::Truncate(length) => bytes.resize(*length, 0),
            Self::Write(offset, written) => {
                bytes.resize(bytes.len().max(offset + written.len()), 0);
                bytes[*offset..][..written.len()].copy_from_slice(written);
            }
        }
    }
}

impl Naming {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        names.retain(|name, file| (Some(name), *file) != (self.from.as_ref(), self.file));
        names.extend(self.to.clone().map(|name| (name, self.file)));
    }
}

impl State {
    fn used(&self) -> u64 {
        self.names
            .values()
            .map(|&file| (self.files[file].cached.len() as u64).next_multiple_of(PAGE))
            .sum()
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn name(&mut self, naming: Naming) {
        naming.apply(&mut self.names);
        self.unsynced_names.push(naming);
        self.maybe_crash();
    }

    fn edit(&mut self, file: usize, edit: Edit) {
        edit.apply(&mut self.files[file].cached);
        self.files[file].unsynced.push(edit);
    }

    fn sync_fails(&mut self) -> bool {
        let fails = self.syncs_until_failure == Some(0);
        self.syncs_until_failure = self.syncs_until_failure.and_then(|left| left.checked_sub(1));
        fails
    }

    fn maybe_crash(&mut self) {
        if self.crashes.is_some() {
            let crashed = self.crash();
            self.crashes.get_or_insert_default().push(crashed);
        }
    }

    fn crash(&mut self) -> SimulatedDisk {
        let random = &mut self.random;
        let survival = [0.0, 0.5, 0.5, 0.9, 1.0][random.usize(..5)];
        let mut names = self.synced_names.clone();
        for naming in &self.unsynced_names {
            if random.bool() {
                naming.apply(&mut names);
            }
        }
        let files = names.into_iter().map(|(name, file)| {
            let mut bytes = self.files[file].synced.clone();
            let mut edits: Vec<&Edit> =
                self.files[file].unsynced.iter().filter(|_| random.f64() < survival).collect();
            random.shuffle(&mut edits);
            for edit in edits {
                edit.apply(&mut bytes);
            }
            (name, bytes)
        });
        let disk = SimulatedDisk::with_files(0, files.collect());
        disk.state().random = self.random.fork();
        disk.state().capacity = self.capacity;
        disk
    }
}

impl SimulatedDisk {
    /// An empty disk, whose crashes follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self::with_files(seed, BTreeMap::new())
    }

    /// A disk on which these files are synced.
    pub fn with_files(seed: u64, files: BTreeMap<String, Vec<u8>>) -> Self {
        let names: BTreeMap<String, usize> = files.keys().cloned().zip(0..).collect();
        let contents = |bytes: Vec<u8>| Contents {
            cached: bytes.clone(),
            synced: bytes,
            unsynced: Vec::new(),
        };
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            files: files.into_values().map(contents).collect(),
            synced_names: names.clone(),
            names,
            unsynced_names: Vec::new(),
            capacity: u64::MAX,
            syncs_until_failure: None,
            syncs_hang: false,
            hanging_syncs: 0,
            panicking_thread: None,
            read_faults: Vec::new(),
            crashes: None,
        };
        Self { state: Arc::new(Mutex::new(state)), syncs_resumed: Arc::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Every file as a reader would find it now.
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.state();
        state
            .names
            .iter()
            .map(|(name, &file)| (name.clone(), state.files[file].cached.clone()))
            .collect()
    }

    /// The space that its files take.
    pub fn used(&self) -> u64 {
        self.state().used()
    }

    /// Makes it full at so many bytes.
    pub fn set_capacity(&self, bytes: u64) {
        self.state().capacity = bytes;
    }

    /// Lets so many syncs through, and fails the next. As on Linux, the writes that it should have
    /// synced can still be read, but no later sync writes them.
    pub fn fail_sync_after(&self, syncs: u32) {
        self.state().syncs_until_failure = Some(syncs);
    }

    /// Makes every sync of a file wait, or lets them all go on.
    pub fn set_syncs_hang(&self, hang: bool) {
        self.state().syncs_hang = hang;
        self.syncs_resumed.notify_all();
    }

    /// How many syncs are waiting now.
    pub fn hanging_syncs(&self) -> usize {
        self.state().hanging_syncs
    }

    /// Makes the thread of this name panic when it next syncs a file.
    pub fn panic_in_thread(&self, name: &str) {
        self.state().panicking_thread = Some(name.into());
    }

    /// Fails each read that touches these bytes of a file, with this error number of the system.
    pub fn fail_reads(&self, name: &str, bytes: Range<u64>, os_error: i32) {
        let mut state = self.state();
        let file = state.find(name).expect("the file exists");
        state.read_faults.push(ReadFault { file, bytes, os_error });
    }

    /// Undoes every [`SimulatedDisk::fail_reads`].
    pub fn mend_reads(&self) {
        self.state().read_faults.clear();
    }

    /// The file and the offset at which `text` first stands.
    pub fn find(&self, text: &[u8]) -> Option<(String, u64)> {
        self.files().into_iter().find_map(|(name, bytes)| {
            let offset = bytes.windows(text.len()).position(|window| window == text)?;
            Some((name, offset as u64))
        })
    }

    /// Flips one bit of a file, in the cache and on the disk.
    pub fn flip_bit(&self, name: &str, offset: u64) {
        let mut state = self.state();
        let file = state.find(name).expect("the file exists");
        state.files[file].cached[offset as usize] ^= 1;
        state.files[file].synced[offset as usize] ^= 1;
    }

    /// What a power cut might leave of it now: whatever was not synced is dropped, torn or reordered.
    pub fn crash(&self) -> Self {
        self.state().crash()
    }

    /// Returns a [crash](Self::crash) for each write, sync, rename and removal since the last call,
    /// and keeps collecting them.
    pub fn take_crashes(&self) -> Vec<Self> {
        self.state().crashes.replace(Vec::new()).unwrap_or_default()
    }

    fn handle(&self, file: usize) -> Arc<dyn File> {
        Arc::new(Handle { disk: self.clone(), file })
    }
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(self.handle(self.state().find(name)?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        let mut state = self.state();
        if state.find(name).is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let file = state.files.len();
        state.files.push(Contents::default());
        state.name(Naming { file, from: None, to: Some(name.into()) });
        Ok(self.handle(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state();
        let file = state.find(from)?;
        state.name(Naming { file, from: Some(from.into()), to: Some(to.into()) });
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        let file = state.find(name)?;
        state.name(Naming { file, from: Some(name.into()), to: None });
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.state();
        if state.sync_fails() {
            return Err(io::Error::other("simulated failure of a sync"));
        }
        state.synced_names = state.names.clone();
        state.unsynced_names.clear();
        state.maybe_crash();
        Ok(())
    }

    fn path(&self, name: &str) -> String {
        name.into()
    }
}

#[derive(Debug)]
struct Handle {
    disk: SimulatedDisk,
    file: usize,
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.file].cached.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.disk.state();
        let end = offset + buffer.len() as u64;
        for fault in &state.read_faults {
            if fault.file == self.file && fault.bytes.start < end && offset < fault.bytes.end {
                return Err(io::Error::from_raw_os_error(fault.os_error));
            }
        }
        let bytes =
            state.files[self.file].cached.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, mut bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.disk.state();
        let held = (state.files[self.file].cached.len() as u64).next_multiple_of(PAGE);
        let growth = (offset + bytes.len() as u64).next_multiple_of(PAGE).saturating_sub(held);
        if growth > 0 && state.used().saturating_add(growth) > state.capacity {
            return Err(io::ErrorKind::StorageFull.into());
        }
        let mut offset = offset as usize;
        while let Some(sector) = bytes
            .split_off(..bytes.len().min(SECTOR - offset % SECTOR))
            .filter(|sector| !sector.is_empty())
        {
            state.edit(self.file, Edit::Write(offset, sector.to_vec()));
            offset += sector.len();
        }
        state.maybe_crash();
        Ok(())
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        let mut state = self.disk.state();
        state.edit(self.file, Edit::Truncate(length as usize));
        state.maybe_crash();
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let thread = std::thread::current();
        if state.panicking_thread.take_if(|name| thread.name() == Some(name)).is_some() {
            panic!("a simulated panic");
        }
        state.hanging_syncs += 1;
        self.disk.syncs_resumed.wait_while(&mut state, |state| state.syncs_hang);
        state.hanging_syncs -= 1;

        let fails = state.sync_fails();
        let contents = &mut state.files[self.file];
        let edits = std::mem::take(&mut contents.unsynced);
        if fails {
            return Err(io::Error::other("simulated failure of a sync"));
        }
        for edit in edits {
            edit.apply(&mut contents.synced);
        }
        state.maybe_crash();
        Ok(())
    }
}
