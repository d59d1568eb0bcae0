//! What one claim costs among a thousand messages, lanes or order keys, and among many more.

use std::time::{Duration, Instant};

use doggedly_core::{Claim, KeyHash, Message, Metadata, Policy, Queue, Time, Verdict};
use doggedly_wire::{Outcome, Span};
use serde_json::json;

use crate::figures::{Samples, headings, rounded};
use crate::plan::Plan;

const NOW: u64 = 1_800_000_000_000;
const CLAIMS_PER_ROUND: u32 = 100_000;

/// A backlog of some size, and how each message that goes is replaced, so that the size stays.
struct Scenario {
    name: &'static str,
    large: usize,
    fill: fn(&mut Queue, usize),
    refill: fn(usize, usize) -> Metadata,
}

fn metadata(lane: Option<usize>, order_key: Option<usize>) -> Metadata {
    let mut metadata = Metadata {
        created_at: Time::from_millis(NOW).timestamp(),
        weight: 1,
        reply_bytes: 1,
        ..Metadata::default()
    };
    metadata.lane = lane.map(|lane| lane.to_string()).unwrap_or_default().into();
    metadata.keys.order = order_key.map(|key| KeyHash::of(&key.to_string()));
    metadata
}

fn send(queue: &mut Queue, all: impl IntoIterator<Item = Metadata>) {
    for metadata in all {
        queue.send(Message { metadata, ..Message::default() }).expect("there is no backlog limit");
        drop((queue.take_changes(), queue.take_events()));
    }
}

fn claim(queue: &mut Queue, max: usize) -> Vec<doggedly_core::Granted> {
    queue
        .claim(&Claim { max, max_bytes: usize::MAX, ..Claim::default() })
        .expect("there is no pool")
}

const SCENARIOS: [Scenario; 5] = [
    Scenario {
        name: "waiting messages",
        large: 1_000_000,
        fill: |queue, size| send(queue, (0..size).map(|_| metadata(None, None))),
        refill: |_, _| metadata(None, None),
    },
    Scenario {
        name: "messages due next week",
        large: 1_000_000,
        fill: |queue, size| {
            let run_at = Some(queue.now() + Span::from_secs(7 * 86_400));
            send(
                queue,
                (0..size)
                    .map(|_| Metadata { run_at, ..metadata(None, None) })
                    .chain([metadata(None, None)]),
            );
        },
        refill: |_, _| metadata(None, None),
    },
    Scenario {
        name: "lanes",
        large: 100_000,
        fill: |queue, size| {
            send(queue, (0..2 * size).map(|number| metadata(Some(number % size), None)))
        },
        refill: |number, size| metadata(Some(number % size), None),
    },
    Scenario {
        name: "blocked order keys",
        large: 100_000,
        fill: |queue, size| {
            send(queue, (0..2 * size).map(|number| metadata(None, Some(number % size))));
            let later =
                Verdict { retry_after: Some(Span::from_secs(3600)), ..Outcome::Failed.into() };
            claim(queue, size).iter().for_each(|head| drop(queue.settle(head.receipt, &later)));
            send(queue, [metadata(None, Some(size))]);
        },
        refill: |number, size| metadata(None, Some(size + number)),
    },
    Scenario {
        name: "messages under order keys, as many keys as each has messages",
        large: 1_000_000,
        fill: |queue, size| {
            send(queue, (0..size).map(|number| metadata(None, Some(number % size.isqrt()))))
        },
        refill: |number, size| metadata(None, Some(number % size.isqrt())),
    },
];

/// A claim's mean time in each round, in nanoseconds. Settling and refilling are not timed.
fn measure(plan: &Plan, scenario: &Scenario, size: usize) -> Samples {
    let mut queue = Queue::new(
        Policy::new(&json!({ "keep_done_count": 0 })).expect("it is valid"),
        Time::from_millis(NOW),
        1,
    );
    (scenario.fill)(&mut queue, size);
    let mut numbers = 0..;
    let rounds = (0..plan.rounds).map(|_| {
        let mut spent = Duration::ZERO;
        for number in numbers.by_ref().take(CLAIMS_PER_ROUND as usize) {
            let began = Instant::now();
            let granted = claim(&mut queue, 1);
            spent += began.elapsed();
            queue.settle(granted[0].receipt, &Outcome::Done.into()).expect("the lease is good");
            send(&mut queue, [(scenario.refill)(number, size)]);
        }
        (spent / CLAIMS_PER_ROUND).as_nanos() as f64
    });
    rounds.collect()
}

pub(super) fn run(plan: &Plan) {
    headings(&["Nanoseconds for a claim among", "1,000", "That many", "Ratio"]);
    for scenario in &SCENARIOS {
        let [small, large] = [1000, scenario.large].map(|size| measure(plan, scenario, size));
        let size = rounded(scenario.large as f64);
        println!("| {size} {} | {small} | {large} | {} |", scenario.name, large.against(&small));
    }
}
