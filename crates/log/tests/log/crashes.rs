//! A crash at every write, sync, rename and removal of seeded random workloads, and of the recoveries
//! from them, compared with a model. `CRASH_POINTS` sets the length, and `CRASH_SEED` the first seed.

use doggedly_log::*;
use fastrand::Rng;

use crate::fixture::*;

const STEPS_PER_SEED: usize = 120;
const SPACES: u64 = 3;

struct Run {
    random: Rng,
    options: Options,
    disk: SimulatedDisk,
    model: Model,
    /// The first bytes of values that were deleted or replaced, by space.
    gone: Vec<(u64, Vec<u8>)>,
    values: u64,
    crash_points: u64,
}

impl Run {
    fn batch(&mut self) -> Batch {
        let mut batch = Batch::new(WriteKind::Growth);
        for _ in 0..self.random.usize(1..8) {
            let key = Key { space: self.random.u64(..SPACES), id: self.random.u64(..30) };
            let removed: Vec<_> = if self.random.u8(..3) > 0 {
                self.values += 1;
                let longest =
                    [60, 400, 400, 900, 6000][self.random.usize(..100).saturating_sub(80) / 4];
                let value = value(self.values, self.random.usize(20..longest) * 2);
                batch.put(key, |out| out.extend(&value));
                self.model.insert(key, value).into_iter().collect()
            } else {
                let end = Key { id: key.id + self.random.u64(1..6), ..key };
                batch.delete(key.space, key.id..end.id);
                self.model.extract_if(key..end, |_, _| true).map(|(_, value)| value).collect()
            };
            self.gone.extend(removed.into_iter().map(|value| (key.space, value[..20].to_vec())));
        }
        batch
    }

    fn step(&mut self, log: Log) -> Log {
        let before = self.model.clone();
        let log = match self.random.u32(..100) {
            0..65 => log.commit(&[self.batch(), self.batch()]).map(|()| log).unwrap(),
            65..90 => log.maintain().map(|_| log).unwrap(),
            90..94 => self.erase(log),
            94..97 => log.close().and_then(|()| try_open(&self.disk, &self.options)).unwrap(),
            _ => {
                self.disk = self.disk.crash();
                self.disk.take_crashes();
                try_open(&self.disk, &self.options).unwrap()
            }
        };
        for crashed in self.disk.take_crashes() {
            self.recover(&crashed, &[&before, &self.model.clone()], 0);
        }
        // What was acknowledged is there, whatever else is lost.
        self.recover(&self.disk.crash(), &[&self.model.clone()], 0);
        log
    }

    fn erase(&mut self, log: Log) -> Log {
        let space = self.random.u64(..SPACES);
        log.erase(|candidate| candidate == space).unwrap();
        let now = Readable::on(&self.disk, &self.options);
        let after_crash = Readable::on(&self.disk.crash(), &self.options);
        // Whatever the cipher and the compression, the search finds what is there.
        assert!(self.model.values().all(|value| now.contains(&value[..20])));
        for (_, value) in self.gone.extract_if(.., |(of, _)| *of == space) {
            assert!(
                !now.contains(&value) && !after_crash.contains(&value),
                "an erased value is on the disk"
            );
        }
        log
    }

    /// The log must open to one of `allowed`, and to that same one after any further crash.
    fn recover(&mut self, disk: &SimulatedDisk, allowed: &[&Model], depth: u32) {
        self.crash_points += 1;
        let go_deeper = depth < 2 && self.random.u32(..25) == 0;
        if go_deeper {
            disk.take_crashes();
        }
        let log = try_open(disk, &self.options).unwrap();
        let found = contents(&log);
        assert!(allowed.contains(&&found), "after a crash the log has {:?}", found.keys());
        if go_deeper {
            settle(&log);
            assert!(contents(&log) == found, "compaction changed what the log holds");
            disk.take_crashes()
                .iter()
                .for_each(|crashed| self.recover(crashed, &[&found], depth + 1));
        }
    }
}

#[test]
fn no_crash_loses_what_was_acknowledged_or_brings_back_what_was_deleted() {
    let (wanted, mut crash_points) = (variable("CRASH_POINTS", 20_000), 0);
    let mut seeds = variable("CRASH_SEED", 0)..;
    while crash_points < wanted {
        for (options, seed) in every_combination().into_iter().zip(&mut seeds) {
            println!("CRASH_SEED={} (run {} of its six)", seed / 6 * 6, seed % 6);
            let (random, disk) = (Rng::with_seed(seed), SimulatedDisk::new(seed));
            disk.take_crashes();
            let log = try_open(&disk, &options).unwrap();
            let mut run = Run {
                random,
                options,
                disk,
                model: Model::new(),
                gone: Vec::new(),
                values: 0,
                crash_points: 0,
            };
            (0..STEPS_PER_SEED).fold(log, |log, _| run.step(log));
            crash_points += run.crash_points;
        }
    }
    println!("{crash_points} crash points");
}
