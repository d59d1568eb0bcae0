//! The fixed limits of the API. A value past one is refused, except that error text is cut.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Bytes in a request, and in the reply to a claim.
pub const REQUEST_BYTES: usize = 32 << 20;
/// Entries in a request, and in a page or a claim.
pub const ENTRIES: usize = 1000;
/// The patterns among a claim's queues. Each costs a pass over the queues that have work.
pub const PATTERNS: usize = 32;
/// The most that `max_body` can be set to.
pub const BODY_BYTES: usize = 16 << 20;
/// Bytes in a queue's name.
pub const QUEUE_NAME_BYTES: usize = 128;
/// Bytes in a type, lane, key, tag or worker name.
pub const LABEL_BYTES: usize = 256;
/// Headers of one message.
pub const HEADERS: usize = 32;
/// Bytes in all the header names and values of one message.
pub const HEADER_BYTES: usize = 8 << 10;
/// Bytes of error text that are kept.
pub const ERROR_BYTES: usize = 2 << 10;
/// Bytes of JSON in a result.
pub const RESULT_BYTES: usize = 64 << 10;
/// Bytes of JSON in a note of progress.
pub const PROGRESS_BYTES: usize = 4 << 10;
/// Bytes of JSON in the message of a schedule.
pub const SCHEDULE_MESSAGE_BYTES: usize = 64 << 10;
/// Bytes of JSON in a policy's annotations.
pub const ANNOTATION_BYTES: usize = 128 << 10;
/// Schedules of one queue.
pub const SCHEDULES: usize = 100_000;
/// Subscriptions to one topic.
pub const SUBSCRIPTIONS: usize = 100_000;
/// Bytes of JSON in a subscription's filter.
pub const FILTER_BYTES: usize = 64 << 10;
/// How often in a row topics move a message. The next topic makes it dead.
pub const TOPIC_MOVES: usize = 16;
/// The follow-ups of all reports of one request.
pub const FOLLOW_UPS: usize = 100_000;
/// Bytes of a receiver's reply that a history keeps.
pub const REPLY_BYTES: usize = 2 << 10;
/// The priorities that a message may have.
pub const PRIORITIES: RangeInclusive<i32> = -10..=10;
/// The latest deliveries of which a message keeps the history, beside its first failure.
pub const HISTORY: usize = 10;
/// How long a claim may wait, or a request for a message's end.
pub const WAIT: Duration = Duration::from_secs(60);
/// How long a hold on transfers may last before it is renewed.
pub const HOLD: Duration = Duration::from_secs(3600);
/// How long a lease may be.
pub const LEASE: Duration = Duration::from_secs(12 * 3600);

/// Checks that `name` can be a queue's name.
pub fn check_queue_name(name: &str) -> Result<(), String> {
    check_name("queue", name)
}

/// Checks that `text` is a queue's name, or one in which `*` stands for any characters.
pub fn check_queue_pattern(text: &str) -> Result<(), String> {
    check_queue_name(&text.replace('*', "x")).map_err(|_| {
        let shown = &text[..text.floor_char_boundary(QUEUE_NAME_BYTES + 1)];
        format!("{shown:?} is not a queue's name, or one with * in it such as \"hook-*\"")
    })
}

/// Refuses a duration such as `6M`. It is read as minutes, which deletes too much where months were meant.
pub fn check_for_months(duration: &str) -> Result<(), String> {
    match duration.trim().strip_suffix('M').map(|count| count.trim().parse::<u32>()) {
        Some(Ok(count)) => Err(format!(
            "{duration:?} could be minutes or months; write {count}m, or {}d",
            u64::from(count) * 30
        )),
        _ => Ok(()),
    }
}

/// Checks that `name` can be a schedule's name. The rule is that for queues.
pub fn check_schedule_name(name: &str) -> Result<(), String> {
    check_name("schedule", name)
}

fn check_name(of_what: &str, name: &str) -> Result<(), String> {
    let valid = name.len() <= QUEUE_NAME_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c));
    if valid {
        return Ok(());
    }
    let shown = &name[..name.floor_char_boundary(QUEUE_NAME_BYTES + 1)];
    Err(format!(
        "{shown:?} is not a {of_what} name: use 1 to {QUEUE_NAME_BYTES} of A-Z a-z 0-9 . _ -, starting with a letter or digit"
    ))
}

/// Checks that `text` can be a type, lane, key, tag or worker name. The error starts with `field`.
pub fn check_label(field: &str, text: &str) -> Result<(), String> {
    if text.len() > LABEL_BYTES {
        Err(format!("{field}: {} bytes is more than the limit of {LABEL_BYTES}", text.len()))
    } else if text.chars().any(char::is_control) {
        Err(format!("{field}: {text:?} has a control character"))
    } else {
        Ok(())
    }
}

/// Checks that headers are within the limits, and that HTTP can carry each.
pub fn check_headers<'a>(
    headers: impl IntoIterator<Item = (&'a str, &'a str)> + Clone,
) -> Result<(), String> {
    let mut count = 0;
    let mut bytes = 0;
    for (name, value) in headers.clone() {
        count += 1;
        bytes += name.len() + value.len();
    }
    if count > HEADERS || bytes > HEADER_BYTES {
        return Err(format!(
            "headers: {count} with {bytes} bytes is past the limit of {HEADERS} with {HEADER_BYTES}"
        ));
    }
    for (name, value) in headers {
        if http::HeaderName::from_bytes(name.as_bytes()).is_err() {
            return Err(format!("headers: {name:?} is not the name of an HTTP header"));
        }
        if http::HeaderValue::from_bytes(value.as_bytes()).is_err() {
            return Err(format!("headers.{name}: the value has a control character"));
        }
    }
    Ok(())
}

/// Checks a number of entries that is asked for in `field`.
pub fn check_count(field: &str, count: u32) -> Result<(), String> {
    if !(1..=ENTRIES).contains(&(count as usize)) {
        return Err(format!("{field}: {count} is not between 1 and {ENTRIES}"));
    }
    Ok(())
}

/// Checks that a lease is longer than nothing and within [`LEASE`].
pub fn check_lease(lease: crate::Span) -> Result<(), String> {
    if lease.is_zero() || lease.duration() > LEASE {
        return Err(format!("lease: {lease} is not between 1ms and {}", crate::Span::from(LEASE)));
    }
    Ok(())
}

/// Checks that a wait is within [`WAIT`].
pub fn check_wait(wait: crate::Span) -> Result<(), String> {
    if wait.duration() > WAIT {
        return Err(format!("wait: {wait} is longer than the limit of {}s", WAIT.as_secs()));
    }
    Ok(())
}

/// Stands for the first entry past the limit, and fails to be read. The error's path thus ends in the index
/// [`ENTRIES`], by which a caller can tell this error from others.
struct OneTooMany;

impl<'de> serde::Deserialize<'de> for OneTooMany {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom(format!("more entries than the limit of {ENTRIES}")))
    }
}

/// Reads a list of at most [`ENTRIES`], and refuses a longer one before it has taken up memory.
pub fn entries<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    struct Bounded<T> {
        entries: Vec<T>,
    }

    impl<'de, T: serde::Deserialize<'de>> serde::de::Visitor<'de> for Bounded<T> {
        type Value = Vec<T>;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: serde::de::SeqAccess<'de>>(
            mut self,
            mut list: A,
        ) -> Result<Vec<T>, A::Error> {
            while self.entries.len() < ENTRIES {
                let Some(entry) = list.next_element()? else { return Ok(self.entries) };
                self.entries.push(entry);
            }
            list.next_element::<OneTooMany>()?;
            Ok(self.entries)
        }
    }

    from.deserialize_seq(Bounded { entries: Vec::new() })
}

/// Reads an optional list as [`entries`] does.
pub fn some_entries<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<T>>, D::Error> {
    #[derive(serde::Deserialize)]
    #[serde(bound = "T: serde::Deserialize<'de>")]
    struct Entries<T>(#[serde(deserialize_with = "entries")] Vec<T>);

    let list: Option<Entries<T>> = serde::Deserialize::deserialize(from)?;
    Ok(list.map(|Entries(entries)| entries))
}
