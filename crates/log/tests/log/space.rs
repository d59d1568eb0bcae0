use doggedly_log::*;

use crate::fixture::*;

#[track_caller]
fn assert_within_bound(disk: &SimulatedDisk, log: &Log, block_size: u64) {
    settle(log);
    let live: usize = contents(log).values().map(Vec::len).sum();
    assert!(
        disk.used() <= 2 * live as u64 + 16 * block_size,
        "{} bytes are used for {live}",
        disk.used()
    );
}

#[test]
fn disk_use_follows_what_is_alive_when_two_million_pass_and_few_stay() {
    let (disk, block_size) = (SimulatedDisk::new(1), 256 << 10);
    let log = try_open(&disk, &Options { block_size, ..Options::default() }).unwrap();
    for start in (0..2_000_000).step_by(10_000) {
        put(&log, start..start + 10_000, 8);
        delete(&log, start + 1..start + 10_000);
        log.maintain().unwrap();
    }
    assert_within_bound(&disk, &log, block_size);
    assert_eq!(ids(&open(&disk.crash())), (0..2_000_000).step_by(10_000).collect::<Vec<_>>());
}

#[test]
fn disk_use_comes_within_its_bound_whatever_is_deleted() {
    for seed in 0..12 {
        println!("seed {seed}");
        let (mut random, disk) = (fastrand::Rng::with_seed(seed), SimulatedDisk::new(seed));
        let (length, share_deleted) =
            ([100, 700, 2100][seed as usize % 3], [30, 55, 80, 99][seed as usize % 4]);
        let mut log = open(&disk);
        for start in (0..1500).step_by(5) {
            put(&log, start..start + 5, length);
            if random.u8(..20) == 0 {
                log = open(&disk);
            }
        }
        (0..1500)
            .filter(|_| random.u8(..100) < share_deleted)
            .for_each(|id| delete(&log, id..id + 1));
        assert_within_bound(&disk, &log, BLOCK);
    }
}

#[test]
fn a_large_write_gets_a_large_block_that_goes_with_it() {
    let disk = SimulatedDisk::new(1);
    let log = open(&disk);
    put(&log, 0..1, 1 << 20);
    delete(&log, 0..1);
    assert_within_bound(&disk, &log, BLOCK);
}
