use std::fmt::Debug;

use doggedly_core::{
    Content, End, Ending, Form, Id, Keys, Lease, Message, Metadata, Meter, Note, Progress, Streak,
    Time,
};
use doggedly_wire::{Attempt, DeadReason, Outcome, State, Timestamp};

use super::macros::{growing_enum, growing_struct};
use super::tagged::{TagWriter, Tagged};
use super::{Encoded, LostContent, fuzz};

fn encoded(value: &impl Encoded) -> Vec<u8> {
    let mut bytes = Vec::new();
    value.put(&mut bytes);
    bytes
}

fn decoded<T: Encoded>(mut bytes: &[u8]) -> Option<T> {
    T::take(&mut bytes)
}

fn from_hex(text: &str) -> Vec<u8> {
    let byte = |start| u8::from_str_radix(&text[start..start + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

fn message() -> Message {
    let metadata = Metadata {
        id: Id { epoch: 7, counter: 8 },
        created_at: Timestamp::from_microsecond(9).unwrap(),
        expires_at: Some(Time::from_millis(1_700_000_000_000)),
        lane: "lane".into(),
        weight: 1,
        reply_bytes: 600,
        keys: Keys::of(Some("order"), None, Some("tag")),
        ..Metadata::default()
    };
    let content = Content {
        body: vec![255, 0, 1],
        form: Form::Bytes,
        headers: vec![("x-name".into(), "Zoë".into())],
        order_key: Some("order".into()),
        tag: Some("tag".into()),
        ..Content::default()
    };
    Message { metadata, content }
}

fn progress() -> Progress {
    let at = Time::from_millis(1_700_000_000_000);
    Progress {
        deliveries: 3,
        streak: Some(Streak { outcome: Outcome::Failed, count: 2 }),
        lease: Some(Lease { token: 5, granted_at: at, expires_at: at, worker: Some("w".into()) }),
        ending: Some(Ending { end: End::Dead(DeadReason::Damaged), at }),
        ..Progress::default()
    }
}

/// Delivery 1, from microsecond 2 to 3, failed, by the worker `w`, with no error.
const ATTEMPT: [u8; 8] = [1, 2, 3, 5, 1, 1, b'w', 0];

fn notes() -> [Note; 3] {
    let at = Time::from_millis(5);
    let key = message().metadata.keys.order.unwrap();
    [
        Note::Dedup { key, id: Id::default(), state: State::Done, at },
        Note::Spent { meter: Meter::Lane("lane".into()), at, count: 2 },
        Note::Mark { source: "source".into(), value: "value".into() },
    ]
}

/// The bytes are from a database that the release with format 1 has written.
#[test]
fn values_of_version_1_read_as_they_are_and_are_written_with_the_same_bytes() {
    let bytes = from_hex("a1b38a96838894924a09afdfcaa8ddf898030000000105dd04000000");
    let metadata: Metadata = decoded(&bytes).unwrap();
    assert_eq!(metadata.id.to_string(), "4a24504032c299a1-9");
    assert_eq!((metadata.size, metadata.is_dated_by_source), (5, false));
    assert_eq!(encoded(&metadata), bytes);

    let bytes = from_hex("00283bb9deef02e6843abfb538efa1eca7a1b38a96838894924a0006e9988590ac34");
    let note: Note = decoded(&bytes).unwrap();
    assert!(matches!(note, Note::Dedup { state: State::Done, .. }));
    assert_eq!(encoded(&note), bytes);
}

#[test]
fn a_tagged_field_is_kept() {
    let mut message = message();
    message.metadata.is_dated_by_source = true;
    assert_eq!(decoded(&encoded(&message)), Some(message.clone()));
    assert_eq!(encoded(&message.metadata)[..8], [7, 8, 9, 255, 1, 1, 1, 0]);
}

#[test]
fn every_value_passes_over_tags_that_it_does_not_know() {
    #[track_caller]
    fn check<T: Encoded + PartialEq + Debug>(value: T, place: usize) {
        let mut bytes = encoded(&value);
        bytes.splice(place..place, [255, 99, 2, 255, 0, 200, 1, 0, 0]);
        assert_eq!(decoded(&bytes), Some(value));
    }
    check(message(), 3);
    check(message().content, 0);
    check(progress(), 4);
    check(decoded::<Attempt>(&ATTEMPT).unwrap(), 3);
    for note in notes() {
        check(note, 0);
    }
}

#[test]
fn a_struct_and_a_variant_can_take_a_new_field_and_old_and_new_read_each_other() {
    #[derive(Debug, PartialEq)]
    struct NewStreak {
        count: u32,
        reason: Option<String>,
        priority: u8,
        result: Option<String>,
    }
    growing_struct!(NewStreak {
        before: [count],
        tagged: [1: priority, 2: result],
        after: [reason],
    });
    let new = NewStreak { count: 1, reason: None, priority: 0, result: Some("r".into()) };
    assert_eq!(encoded(&new), [1, 255, 2, 3, 1, 1, b'r', 0, 0]);
    assert_eq!(decoded(&encoded(&new)), Some(new));

    #[derive(Debug, PartialEq)]
    enum NewNote {
        Mark { source: String, value: String, priority: u8 },
    }
    growing_enum!(NewNote {
        2: Mark { source, value } tagged [1: priority],
    });
    let new = |priority| NewNote::Mark { source: "source".into(), value: "value".into(), priority };
    let [.., old] = notes();
    assert_eq!(decoded(&encoded(&new(4))), Some(new(4)));
    assert_eq!(decoded(&encoded(&old)), Some(new(0)));
    assert_eq!(decoded(&encoded(&new(4))), Some(old));
}

#[test]
fn lost_content_never_reads_as_content_nor_content_as_lost() {
    let lost = LostContent { cause: String::new() };
    let followed_by_content = [encoded(&lost), encoded(&message().content)].concat();
    assert_eq!(decoded::<Content>(&followed_by_content), None);
    assert_eq!(decoded(&encoded(&lost)), Some(lost));
    assert_eq!(decoded::<LostContent>(&encoded(&message().content)), None);
}

#[test]
fn no_mangled_value_makes_a_reader_panic_or_changes_by_being_written_again() {
    let seed = 1;
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut dated = message();
    dated.metadata.is_dated_by_source = true;
    let lost = LostContent { cause: "a cause".into() };
    let mut samples =
        vec![encoded(&message()), encoded(&dated), encoded(&progress()), encoded(&lost)];
    samples.push(ATTEMPT.to_vec());
    samples.extend(notes().iter().map(encoded));

    let mut readable = 0;
    for _ in 0..30_000 {
        let mut bytes = samples[random.usize(..samples.len())].clone();
        for _ in 0..random.usize(1..4) {
            let place = random.usize(..bytes.len());
            let byte = [0, 1, 127, 255, random.u8(..)][random.usize(..5)];
            match random.u8(..4) {
                0 => bytes.truncate(place + 1),
                1 => drop(bytes.splice(place..place, vec![byte; random.usize(1..12)])),
                _ => bytes[place] = byte,
            }
        }
        readable += fuzz::check_every_kind(&bytes).min(1);
    }
    assert!((5_000..25_000).contains(&readable), "{readable} could be read");
}
