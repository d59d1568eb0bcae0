//! The table and the indexes keep only as many bytes as they must. These tests use the values that would show a loss.

use std::num::NonZeroU32;

use doggedly_core::{KeyHash, Keys, Metadata, Target, Time};
use doggedly_wire::{Outcome, State, Timestamp};
use serde_json::json;

use crate::fixture::*;

/// Hashes that differ only in their last byte, and so stand together in the index of keys.
fn near_twin(last_byte: u8) -> Option<KeyHash> {
    let mut bytes = [0xab; 16];
    bytes[15] = last_byte;
    Some(KeyHash::from_bytes(bytes))
}

#[test]
fn order_keys_whose_hashes_begin_alike_do_not_block_each_other() {
    for restarts in [false, true] {
        let mut f = Fixture::new(json!({}));
        let [a1, a2, b1, b2] =
            [1, 1, 2, 2].map(|key| f.send(|metadata| metadata.keys.order = near_twin(key)));
        if restarts {
            f.restart();
        }
        let granted = f.claim(9);
        assert_eq!(ids(&granted), [a1, b1]);
        f.settle(&granted[1], Outcome::Done);
        assert_eq!([a2, b2].map(|id| f.state(id)), [State::Blocked, State::Ready]);
    }
}

#[test]
fn dedup_keys_whose_hashes_begin_alike_are_no_duplicates() {
    let mut f = Fixture::new(json!({}));
    let mut send = |key| f.try_send(|metadata| metadata.keys.dedup = near_twin(key)).unwrap();
    let [first, second, repeat] = [1, 2, 1].map(&mut send);
    assert_eq!((second.duplicate, repeat.duplicate, repeat.id), (false, true, first.id));

    let by_key = Target::DedupKey(near_twin(1).unwrap());
    assert_eq!(f.queue.confirm(by_key, &Outcome::Done.into()), Ok(State::Done));
    assert_eq!([first.id, second.id].map(|id| f.state(id)), [State::Done, State::Ready]);
}

/// The scheduler gives a message's metadata back when its record is damaged.
#[test]
fn neighbours_with_the_lowest_and_the_highest_values_keep_each_field() {
    let lowest = Metadata {
        created_at: Timestamp::from_microsecond(-1).unwrap(),
        run_at: Some(Time::from_millis(0)),
        weight: 1,
        reply_bytes: 1,
        priority: -10,
        ..Metadata::default()
    };
    let highest = Metadata {
        created_at: "9999-01-01T00:00:00.000001Z".parse().unwrap(),
        run_at: Some(Time::from_millis(u64::MAX)),
        expires_at: Some(Time::from_millis(u64::MAX)),
        lane: "lane".into(),
        weight: u32::MAX,
        size: u64::MAX,
        reply_bytes: u32::MAX,
        keys: Keys { order: near_twin(1), dedup: None, tag: Some(KeyHash::from_bytes([0xff; 16])) },
        is_dated_by_source: true,
        is_delayed: true,
        message_type: Some("type".into()),
        priority: 10,
        max_failures: Some(NonZeroU32::MAX),
        ..Metadata::default()
    };
    let other_type = Metadata { message_type: Some("other".into()), ..lowest.clone() };

    let mut f = Fixture::new(json!({}));
    let all = [&lowest, &highest, &other_type, &highest, &lowest];
    let sent = all.map(|wanted| f.send(|metadata| *metadata = wanted.clone()));
    for (id, wanted) in sent.into_iter().zip(all) {
        assert_eq!(f.queue.end_as_damaged(id, "test"), Some(Metadata { id, ..wanted.clone() }));
    }
}
