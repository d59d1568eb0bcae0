//! Lives under a load that never lets up, in which alone starvation and shares can show.
//!
//! A *stream* is the messages of one lane and one priority. Each gets a new message for each that is finished.

use doggedly_core::{Claim, Granted, Id};
use doggedly_wire::Outcome;
use fastrand::Rng;
use serde_json::{Value, json};

use super::variable;
use crate::fixture::{Fixture, both, lane, priority, up_to};

/// How many messages each stream has at all times.
const DEPTH: usize = 2;

#[derive(Debug)]
struct Stream {
    lane: usize,
    priority: i8,
    weight: u32,
    /// Its messages are accepted, and so are re-sent without end.
    is_resent: bool,
    ids: Vec<Id>,
}

struct Overload {
    fixture: Fixture,
    shares: Vec<u64>,
    spare: u64,
    streams: Vec<Stream>,
    /// What [`Overload::deliver`] asks for.
    claim: Claim,
}

fn seeds(count: u64) -> impl Iterator<Item = Rng> {
    let first = variable("SIMULATION_SEED", 1);
    (first..first + count).inspect(|seed| println!("SIMULATION_SEED={seed}")).map(Rng::with_seed)
}

impl Overload {
    /// Each lane has a stream for each priority that `priorities_of_lane` gives it.
    fn new(
        random: &mut Rng,
        mut policy: Value,
        mut priorities_of_lane: impl FnMut(&mut Rng) -> Vec<i8>,
    ) -> Self {
        let has_shares = random.bool();
        let shares: Vec<u64> = (0..random.usize(2..6))
            .map(|_| if has_shares { random.u64(1..5) } else { 1 })
            .collect();
        let spare = random.u64(1..6);
        policy["priority_spare"] = spare.into();
        let mut streams = Vec::new();
        for (lane, &share) in shares.iter().enumerate() {
            policy["lanes"][lane.to_string()]["share"] = share.into();
            for priority in priorities_of_lane(random) {
                streams.push(Stream {
                    lane,
                    priority,
                    weight: 1,
                    is_resent: false,
                    ids: Vec::new(),
                });
            }
        }
        Self { fixture: Fixture::new(policy), shares, spare, streams, claim: up_to(1) }
    }

    fn top_up(&mut self) {
        for stream in &mut self.streams {
            while stream.ids.len() < DEPTH {
                let name = stream.lane.to_string();
                let shape = both(lane(&name), priority(stream.priority));
                stream.ids.push(
                    self.fixture.send(both(shape, |metadata| metadata.weight = stream.weight)),
                );
            }
        }
    }

    fn stream_of(&self, granted: &Granted) -> usize {
        self.streams.iter().position(|stream| stream.ids.contains(&granted.receipt.id)).unwrap()
    }

    fn finish(&mut self, granted: &Granted) {
        let index = self.stream_of(granted);
        if self.streams[index].is_resent {
            self.fixture.settle(granted, Outcome::Accepted);
        } else {
            self.fixture.settle(granted, Outcome::Done);
            self.streams[index].ids.retain(|&id| id != granted.receipt.id);
        }
        self.fixture.commit();
    }

    /// With no limits and one worker: the stream of the next delivery.
    fn deliver(&mut self) -> &Stream {
        self.top_up();
        let granted = self.fixture.queue.claim(&self.claim).unwrap()[0];
        let index = self.stream_of(&granted);
        self.finish(&granted);
        &self.streams[index]
    }
}

fn some_priorities(random: &mut Rng) -> Vec<i8> {
    let chosen: Vec<i8> = [-3, 0, 10].into_iter().filter(|_| random.bool()).collect();
    if chosen.is_empty() { vec![0] } else { chosen }
}

#[test]
fn shares_hold_at_every_point_of_every_round() {
    for mut random in seeds(100) {
        let only_priority = random.i8(-1..=1);
        let mut load = Overload::new(&mut random, json!({}), |_| vec![only_priority]);
        if random.bool() {
            load.claim.lanes = Some((0..load.shares.len()).map(|lane| lane.to_string()).collect());
        }
        let round: u64 = load.shares.iter().sum();
        let mut turns = vec![0; load.shares.len()];
        for total in 1..=20 * round {
            turns[load.deliver().lane] += 1;
            for (lane, &share) in load.shares.iter().enumerate() {
                let fair = (total * share) as f64 / round as f64;
                assert!(
                    (f64::from(turns[lane]) - fair).abs() < 2.0,
                    "{turns:?} for shares {:?}",
                    load.shares
                );
            }
        }
    }
}

#[test]
fn the_highest_priority_gets_every_turn_but_the_spare_one_and_spare_turns_go_by_share() {
    for mut random in seeds(100) {
        let mut load = Overload::new(&mut random, json!({}), |_| vec![0]);
        // The urgent lane is one more in the spare rotation.
        load.streams.push(Stream {
            lane: load.shares.len(),
            priority: 7,
            weight: 1,
            is_resent: false,
            ids: Vec::new(),
        });
        let spare_round = load.shares.iter().sum::<u64>() + 1;
        let mut turns = vec![0; load.shares.len() + 1];
        for turn in 1..=10 * spare_round * load.spare {
            let spare = load.spare;
            let stream = load.deliver();
            assert!(
                stream.priority == 7 || turn % spare == 0,
                "turn {turn} is no spare one, with one in {spare}"
            );
            turns[stream.lane] += 1;
        }
        for (lane, &share) in load.shares.iter().enumerate() {
            assert!(
                (10 * share).abs_diff(turns[lane]) <= 1,
                "{turns:?} for shares {:?}",
                load.shares
            );
        }
    }
}

/// Workers ask in a fixed cycle, which is what can fall in step with a count of turns.
#[test]
fn no_priority_starves_another_whatever_the_limits_and_the_workers() {
    const STEPS: u64 = 6000;
    const LONGEST_WAIT: u64 = 2500;
    for mut random in seeds(120) {
        let mut policy = json!({ "resend": { "interval": "1ms", "backoff": "1ms", "rate": "100/1ms" }, "keep_done_count": 0 });
        for table in ["limits", "lane_limits"] {
            if random.bool() {
                policy[table]["in_flight"] = random.u64(1..6).into();
            }
        }
        // With room for the whole queue to fight over, it goes to whoever asks. So then each worker asks for all lanes, or
        // all messages are heavy enough to have room kept for them.
        let is_contested = !policy["limits"].is_null();
        let has_own_workers = random.bool();
        // A scarce re-send is not kept for a lane that is full or has no worker at that moment, whatever its priorities.
        if !is_contested && !has_own_workers && policy["lane_limits"].is_null() {
            policy["resend"]["rate"] = "1/7ms".into();
        }
        let mut load = Overload::new(&mut random, policy.clone(), some_priorities);
        for stream in &mut load.streams {
            stream.weight = if is_contested && has_own_workers {
                random.u32(2..4)
            } else {
                [1, 1, 3][random.usize(..3)]
            };
            stream.is_resent = !is_contested && random.u8(..4) == 0;
        }
        let lanes = load.shares.len();
        let workers: Vec<Claim> = (0..lanes)
            .map(|own| {
                let names = vec![own.to_string(), random.usize(..lanes).to_string()];
                Claim { lanes: has_own_workers.then_some(names), ..up_to(1) }
            })
            .collect();

        let work_takes = random.u64(1..8);
        let mut held: Vec<(u64, Granted)> = Vec::new();
        let mut last_served = vec![0; load.streams.len()];
        for step in 0..STEPS {
            load.fixture.pass("1ms");
            for (_, granted) in
                held.extract_if(.., |(since, _)| *since + work_takes <= step).collect::<Vec<_>>()
            {
                load.finish(&granted);
            }
            load.top_up();
            for granted in load.fixture.queue.claim(&workers[step as usize % lanes]).unwrap() {
                last_served[load.stream_of(&granted)] = step;
                held.push((step, granted));
            }
            for (stream, last) in load.streams.iter().zip(&last_served) {
                assert!(
                    step - last < LONGEST_WAIT,
                    "{stream:?} starves under {policy}, among {:?}, for {workers:?}",
                    load.streams
                );
            }
        }
    }
}
