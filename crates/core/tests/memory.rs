//! An idle queue costs a few KB, whatever it has been through, and a waiting message a few bytes. This binary counts what it allocates.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::time::Duration;

use doggedly_core::{Claim, Content, KeyHash, Keys, Message, Metadata, Policy, Queue, Time};
use doggedly_wire::{Outcome, Span};
use serde_json::json;

/// The bytes that a queue holds after `work`, its own size included.
fn bytes_after(work: impl FnOnce(&mut Queue)) -> i64 {
    let policy = Policy::new(&json!({ "lane_limits": { "rate": "100/s" } })).unwrap();
    let mut kept = None;
    let allocated = allocation_counter::measure(|| {
        let mut queue = Box::new(Queue::new(policy.clone(), Time::from_millis(1_000_000), 1));
        work(&mut queue);
        queue.take_changes();
        queue.take_events();
        kept = Some(queue);
    });
    println!("{} bytes", allocated.bytes_current);
    allocated.bytes_current
}

fn send(queue: &mut Queue, metadata: Metadata) {
    let metadata =
        Metadata { created_at: queue.now().timestamp(), weight: 1, reply_bytes: 1, ..metadata };
    queue.send(Message { metadata, content: Content::default() }).unwrap();
}

/// Sends messages that each have a lane and keys of their own, finishes them, and lets retention end.
fn work_through(queue: &mut Queue, messages: usize) {
    for number in 0..messages {
        let name = number.to_string();
        let mut metadata = Metadata { lane: name.as_str().into(), ..Metadata::default() };
        metadata.keys.order = Some(KeyHash::of(&name));
        metadata.keys.dedup = Some(KeyHash::of(&name));
        send(queue, metadata);
    }
    let claim = Claim { max: messages, max_bytes: usize::MAX, ..Claim::default() };
    let granted = queue.claim(&claim).unwrap();
    assert_eq!(granted.len(), messages);
    for granted in granted {
        queue.settle(granted.receipt, &Outcome::Done.into()).unwrap();
    }
    let later = queue.now() + Span::from_secs(7200);
    while !queue.advance(later) {}
}

#[test]
fn a_new_queue_takes_under_4_kb() {
    assert!(bytes_after(|_| {}) < 4000);
}

#[test]
fn a_queue_with_one_message_takes_under_5500_bytes() {
    assert!(bytes_after(|queue| send(queue, Metadata::default())) < 5500);
}

#[test]
fn a_queue_that_has_had_one_message_takes_under_4600_bytes() {
    assert!(bytes_after(|queue| work_through(queue, 1)) < 4600);
}

#[test]
fn a_queue_that_has_had_20_000_lanes_and_keys_takes_under_4_kb() {
    assert!(bytes_after(|queue| work_through(queue, 20_000)) < 4000);
}

/// The bytes that each of many waiting messages takes. They are sent 50 µs apart, and differ in size.
fn bytes_each(shape: impl Fn(&mut Metadata, u64)) -> i64 {
    const MESSAGES: u64 = 100_000;
    let bytes = bytes_after(|queue| {
        let start = queue.now().timestamp();
        for number in 0..MESSAGES {
            let created_at = start + Duration::from_micros(50 * number);
            while !queue.advance(Time::floor(created_at)) {}
            let size = 100 + number * 7919 % 900;
            let reply_bytes = size as u32 + 600;
            let mut metadata =
                Metadata { created_at, weight: 1, size, reply_bytes, ..Metadata::default() };
            shape(&mut metadata, number);
            queue.send(Message { metadata, content: Content::default() }).unwrap();
        }
    });
    bytes / MESSAGES as i64
}

#[test]
fn a_waiting_message_takes_under_25_bytes_also_with_a_type_or_a_delay() {
    assert!(bytes_each(|_, _| {}) < 25);
    let with_type = |metadata: &mut Metadata, number| {
        metadata.message_type = Some(format!("task-{}", number % 10).into());
    };
    assert!(bytes_each(with_type) < 25);
    let with_delay = |metadata: &mut Metadata, _| {
        metadata.run_at = Some(Time::floor(metadata.created_at) + Span::from_secs(3600));
    };
    assert!(bytes_each(with_delay) < 25);
}

#[test]
fn a_waiting_message_with_a_lane_and_all_keys_takes_under_100_bytes() {
    let with_all = |metadata: &mut Metadata, number: u64| {
        metadata.lane = format!("tenant-{}", number % 100).into();
        let [order, dedup, tag] = [number % 10_000, number, number % 100].map(|n| n.to_string());
        metadata.keys = Keys::of(Some(&order), Some(&dedup), Some(&tag));
    };
    assert!(bytes_each(with_all) < 100);
}
