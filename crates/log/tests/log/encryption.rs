use doggedly_log::*;

use crate::fixture::*;

fn under(cipher: Cipher, key: &MasterKey) -> Options {
    Options { cipher, key: Some(key.clone()), ..small_blocks() }
}

#[test]
fn encryption_hides_values_and_compression_comes_first() {
    for options in every_combination() {
        let disk = SimulatedDisk::new(1);
        let log = try_open(&disk, &options).unwrap();
        put(&log, 0..1, 3000);
        assert_eq!(contents(&log).into_values().collect::<Vec<_>>(), [value(0, 3000)]);
        assert_eq!(on_disk(&disk, b"<value 0>"), options.cipher == Cipher::None);
        assert_eq!(log.blocks()[0].live_bytes < 100, options.compression == Compression::Zstd);
    }
}

#[test]
fn a_wrong_or_missing_key_says_so_and_changes_nothing() {
    let disk = SimulatedDisk::new(1);
    put(&try_open(&disk, &under(Cipher::AesGcm, &MasterKey::generate())).unwrap(), 0..1, 10);
    let before = disk.files();
    for options in [under(Cipher::AesGcm, &MasterKey::generate()), small_blocks()] {
        assert!(matches!(try_open(&disk, &options), Err(Error::WrongKey { .. })));
    }
    assert!(disk.files() == before);
}

#[test]
fn cipher_and_key_can_change_and_the_old_key_is_soon_not_needed() {
    let (disk, first, second) =
        (SimulatedDisk::new(1), MasterKey::generate(), MasterKey::generate());
    put(&open(&disk), 0..50, 300);
    let settings = [
        under(Cipher::AesGcm, &first),
        Options {
            compression: Compression::Zstd,
            old_keys: vec![first.clone()],
            ..under(Cipher::AesGcm, &second)
        },
        under(Cipher::ChaCha20Poly1305, &second),
        under(Cipher::None, &second),
    ];
    for options in settings {
        disk.take_crashes();
        let log = try_open(&disk, &options).unwrap();
        assert!(log.is_rewriting());
        settle(&log);
        for crashed in disk.take_crashes() {
            assert_eq!(ids(&try_open(&crashed, &options).unwrap()).len(), 50);
        }
        assert_eq!(on_disk(&disk, b"<value 7>"), options.cipher == Cipher::None);
        let needed = Options {
            old_keys: Vec::new(),
            key: options.key.filter(|_| options.cipher != Cipher::None),
            ..options
        };
        assert!(!try_open(&disk.crash(), &needed).unwrap().is_rewriting());
    }
}

/// With the same key and nonce, the same value would give the same bytes.
#[test]
fn a_restored_backup_never_encrypts_under_a_key_and_nonce_that_were_used_since() {
    let (disk, options) = (SimulatedDisk::new(1), under(Cipher::AesGcm, &MasterKey::generate()));
    put(&try_open(&disk, &options).unwrap(), 0..1, 100);
    let [first, second] = [(); 2].map(|()| {
        let restored = SimulatedDisk::with_files(1, disk.files());
        put(&try_open(&restored, &options).unwrap(), 1..2, 1000);
        restored
    });
    let written = first.files().remove("000000000002.block").unwrap();
    assert!(written[500..532] != [0; 32] && !on_disk(&second, &written[500..532]));
}
