//! Writers, readers, compaction and erase run at the same time, and are compared with a model.
//! `THREADS_SEED` sets the first seed. A seed fixes what each thread does, but not how they interleave.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use doggedly_log::*;
use fastrand::Rng;

use crate::fixture::*;

/// Each space has one writer.
const SPACES: u64 = 2;
const IDS: u64 = 24;
/// The writers go on until each kind of work has been done this often.
const LEAST_COMMITS: u64 = 600;
const LEAST_READS: u64 = 200;
const LEAST_STEPS: u64 = 30;
const LEAST_ERASES: u64 = 10;

/// The model of one key. Its versions count up, and the version alone says what the value is.
#[derive(Default)]
struct Versions {
    /// The last version whose commit has begun.
    begun: AtomicU64,
    /// The last version whose commit has returned.
    acknowledged: AtomicU64,
}

/// In every third version the key is deleted, and so it is at first.
fn is_deletion(version: u64) -> bool {
    version.is_multiple_of(3)
}

/// Repeats a label that names the key and the version.
fn value_of(key: Key, version: u64) -> Vec<u8> {
    let label = format!("{} {} {version};", key.space, key.id);
    label.repeat(1 + (version * 7 + key.id) as usize % 40).into_bytes()
}

/// The key and the version of a value, which must be whole.
#[track_caller]
fn parse(value: &[u8]) -> (Key, u64) {
    let (label, _) = str::from_utf8(value).unwrap().split_once(';').unwrap();
    let numbers: Vec<u64> = label.split(' ').map(|number| number.parse().unwrap()).collect();
    let key = Key { space: numbers[0], id: numbers[1] };
    assert_eq!(value, value_of(key, numbers[2]));
    (key, numbers[2])
}

struct Run {
    disk: SimulatedDisk,
    options: Options,
    log: Log,
    /// By space, then by id.
    model: Vec<Vec<Versions>>,
    commits: AtomicU64,
    reads: AtomicU64,
    steps: AtomicU64,
    erases: AtomicU64,
    is_over: AtomicBool,
}

/// Ends the run when one of its threads ends, so that a thread that panics leaves none waiting for it.
struct EndsRun<'a>(&'a AtomicBool);

impl Drop for EndsRun<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Run {
    fn new(seed: u64, options: Options) -> Self {
        let disk = SimulatedDisk::new(seed);
        let versions = || (0..IDS).map(|_| Versions::default()).collect();
        Self {
            log: try_open(&disk, &options).unwrap(),
            disk,
            options,
            model: (0..SPACES).map(|_| versions()).collect(),
            commits: AtomicU64::new(0),
            reads: AtomicU64::new(0),
            steps: AtomicU64::new(0),
            erases: AtomicU64::new(0),
            is_over: AtomicBool::new(false),
        }
    }

    fn versions(&self, key: Key) -> &Versions {
        &self.model[key.space as usize][key.id as usize]
    }

    fn acknowledged_in(&self, space: u64) -> Vec<u64> {
        (0..IDS).map(|id| self.versions(Key { space, id }).acknowledged.load(SeqCst)).collect()
    }

    fn has_done_enough(&self) -> bool {
        self.commits.load(SeqCst) >= LEAST_COMMITS
            && self.reads.load(SeqCst) >= LEAST_READS
            && self.steps.load(SeqCst) >= LEAST_STEPS
            && self.erases.load(SeqCst) >= LEAST_ERASES
    }

    fn repeat(&self, seed: u64, work: impl Fn(&mut Rng)) {
        let _ends_run = EndsRun(&self.is_over);
        let mut random = Rng::with_seed(seed);
        while !self.is_over.load(SeqCst) && !self.has_done_enough() {
            work(&mut random);
            thread::yield_now();
        }
    }

    fn write(&self, space: u64, random: &mut Rng) {
        let mut batch = Batch::new(WriteKind::Growth);
        let mut written = Vec::new();
        for _ in 0..random.usize(1..5) {
            let key = Key { space, id: random.u64(..IDS) };
            let version = self.versions(key).begun.fetch_add(1, SeqCst) + 1;
            if is_deletion(version) {
                batch.delete(space, key.id..key.id + 1);
            } else {
                batch.put(key, |out| out.extend(value_of(key, version)));
            }
            written.push((key, version));
        }
        self.log.commit([&batch]).unwrap();
        for (key, version) in written {
            self.versions(key).acknowledged.store(version, SeqCst);
        }
        self.commits.fetch_add(1, SeqCst);
    }

    /// Each key must read as a version from between the last one acknowledged before the read, and the last
    /// one begun by its end.
    fn read(&self, log: &Log, space: u64) {
        let keys: Vec<Key> = (0..IDS).map(|id| Key { space, id }).collect();
        let oldest = self.acknowledged_in(space);
        let mut found = vec![None; keys.len()];
        let keep = |position: usize, value: Result<&[u8], Damage>| {
            found[position] = Some(parse(value.unwrap()));
        };
        log.read(&keys, Wait::ForDisk, keep).unwrap();
        for (key, found) in keys.into_iter().zip(found) {
            let allowed = oldest[key.id as usize]..=self.versions(key).begun.load(SeqCst);
            let is_right = match found {
                Some((found_key, version)) => found_key == key && allowed.contains(&version),
                None => allowed.clone().any(is_deletion),
            };
            assert!(is_right, "{key:?} reads as {found:?}, and may only be {allowed:?}");
        }
        self.reads.fetch_add(1, SeqCst);
    }

    fn compact(&self) {
        if self.log.maintain().unwrap() {
            self.steps.fetch_add(1, SeqCst);
        }
    }

    /// No file may keep a version that had been replaced when the erase began.
    fn erase(&self, space: u64) {
        let oldest = self.acknowledged_in(space);
        self.log.erase(|candidate| candidate == space).unwrap();
        for file in self.disk.files().values() {
            for value in fuzz::values_in(file, &self.options) {
                let (key, version) = parse(&value);
                let is_erased = key.space == space && version < oldest[key.id as usize];
                assert!(!is_erased, "version {version} of {key:?} is still on the disk");
            }
        }
        self.erases.fetch_add(1, SeqCst);
    }

    /// Erasing leaves compaction nothing to do, so there are stretches without it.
    fn erase_now_and_then(&self, space: u64) {
        if self.erases.load(SeqCst) * 2 <= self.steps.load(SeqCst) {
            self.erase(space);
        }
    }
}

#[test]
fn no_interleaving_shows_a_stale_value_loses_a_record_or_keeps_an_erased_one() {
    for (options, seed) in every_combination().into_iter().zip(variable("THREADS_SEED", 0)..) {
        println!("seed {seed}");
        let run = &Run::new(seed, options);
        thread::scope(|scope| {
            for space in 0..SPACES {
                let seed = seed * SPACES + space;
                scope.spawn(move || run.repeat(seed, |random| run.write(space, random)));
                scope.spawn(move || run.repeat(seed, |_| run.read(&run.log, space)));
            }
            scope.spawn(|| run.repeat(seed, |_| run.compact()));
            scope.spawn(|| run.repeat(seed, |random| run.erase_now_and_then(random.u64(..SPACES))));
        });
        assert!(run.has_done_enough());

        let reopened = try_open(&run.disk.crash(), &run.options).unwrap();
        for space in 0..SPACES {
            run.read(&run.log, space);
            run.read(&reopened, space);
        }
    }
}
