//! Topics, follow-ups and dead letters among several queues, each with a store of its own, over a network that loses, repeats and
//! delays. Any queue may crash between any two steps. The ledger knows only what was sent, and what each store was given.

use std::collections::{BTreeMap, BTreeSet};

use doggedly_core::*;
use doggedly_wire::{HoldPurpose, Outcome, Span, State};
use fastrand::Rng;
use serde_json::json;

use super::variable;
use crate::fixture::*;

const STEPS: usize = 4000;
const TOPICS: [&str; 2] = ["front", "back"];
const WORKED: [&str; 5] = ["all", "small", "reds", "after", DEAD_QUEUE];
/// That of `reds`.
const DEAD_QUEUE: &str = "spoiled";
/// A topic, a queue that subscribes to it, and the one lane that it wants, if not all.
const SUBSCRIPTIONS: [(&str, &str, Option<&str>); 5] = [
    ("front", "all", None),
    ("front", "small", None),
    ("front", "back", Some("blue")),
    ("front", "reds", Some("red")),
    ("back", "after", None),
];

struct Node {
    fixture: Fixture,
    /// Counts its loads, so that an answer to an earlier one is lost.
    load: u64,
    /// What must arrive somewhere if the next commit is stored.
    promised: Vec<(&'static str, Vec<u8>)>,
}

#[derive(Clone)]
struct Packet {
    source: &'static str,
    /// `None` for a repeat, or one that has timed out: nobody waits for its answer.
    load: Option<u64>,
    shipment: Shipment,
    cargo: Vec<Arriving>,
}

#[derive(Default)]
struct Ledger {
    expected: BTreeMap<&'static str, BTreeSet<Vec<u8>>>,
    /// The bodies that each queue's store was given as messages, in their order.
    arrived: BTreeMap<&'static str, Vec<Message>>,
    /// What was withdrawn on its way may or may not arrive.
    withdrawn: BTreeSet<Vec<u8>>,
}

struct World {
    rng: Rng,
    now: Time,
    nodes: BTreeMap<&'static str, Node>,
    network: Vec<Packet>,
    ledger: Ledger,
    sent: u64,
}

/// The queues that a message in this lane reaches from a queue, that one included.
fn reached(queue: &'static str, lane: &str) -> Vec<&'static str> {
    let mut all = vec![queue];
    for (topic, subscriber, wanted) in SUBSCRIPTIONS {
        if topic == queue && wanted.is_none_or(|wanted| wanted == lane) {
            all.extend(reached(subscriber, lane));
        }
    }
    all
}

impl World {
    fn new(seed: u64) -> Self {
        let mut nodes = BTreeMap::new();
        for (name, place) in TOPICS.into_iter().chain(WORKED).zip(0..) {
            let mut policy = json!({ "lease": "2s", "max_age": "forever", "max_failures": "unlimited", "keep_done_count": 0 });
            if name == "small" {
                policy["limits"] = json!({ "messages": 3 });
            }
            if name == "reds" {
                policy["dead_queue"] = DEAD_QUEUE.into();
            }
            let mut fixture = Fixture::seeded(policy, (seed << 24) + (place << 20));
            fixture.set_name(name);
            for (_, subscriber, lane) in SUBSCRIPTIONS.iter().filter(|(topic, ..)| *topic == name) {
                let filter = serde_json::from_value(json!({ "lanes": lane.map(|lane| [lane]) }));
                fixture.queue.subscribe(subscriber, &filter.unwrap()).unwrap();
            }
            fixture.commit();
            nodes.insert(name, Node { fixture, load: 0, promised: Vec::new() });
        }
        let now = Time::from_millis(START);
        Self {
            rng: Rng::with_seed(seed),
            now,
            nodes,
            network: vec![],
            ledger: Ledger::default(),
            sent: 0,
        }
    }

    fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    fn any_queue(&mut self) -> &'static str {
        self.rng.choice(self.nodes.keys()).unwrap()
    }

    fn commit(&mut self, name: &'static str) {
        let node = self.nodes.get_mut(name).unwrap();
        let changes = node.fixture.queue.take_changes();
        for change in &changes {
            if let Change::Insert(_, message) = change
                && message.metadata.destinations.is_none()
            {
                self.ledger.arrived.entry(name).or_default().push(Message::clone(message));
            }
        }
        node.fixture.store(changes);
        for (queue, body) in node.promised.drain(..) {
            self.ledger.expected.entry(queue).or_default().insert(body);
        }
    }

    fn crash(&mut self, name: &str) {
        let now = self.now;
        let node = self.node(name);
        node.fixture.crash_until(now);
        node.promised.clear();
        node.load += 1;
    }

    /// Its body is its number, and so tells the order in which messages were sent.
    fn new_message(&mut self, for_queue: &'static str, from: &str) -> Message {
        self.sent += 1;
        let lane_name = ["red", "blue", "green"][self.rng.usize(..3)];
        // Order is kept on one way, so a key belongs to the queue that its messages start from.
        let key = format!("{from} {for_queue} {lane_name} {}", self.rng.u8(..3));
        let mut message = self.nodes[from].fixture.message(both(lane(lane_name), order_key(&key)));
        message.content.body = self.sent.to_be_bytes().into();
        message
    }

    fn promise(&mut self, by: &str, queue: &'static str, message: &Message) {
        for reached in reached(queue, &message.metadata.lane) {
            self.node(by).promised.push((reached, message.content.body.clone()));
        }
    }

    fn send(&mut self) {
        let message = self.new_message("front", "front");
        self.promise("front", "front", &message);
        self.node("front").fixture.queue.send(message).unwrap();
    }

    fn route(&mut self, topic: &'static str) {
        let most = self.rng.usize(1..10);
        let granted = self.node(topic).fixture.claim(most);
        self.commit(topic);
        let fixture = &mut self.node(topic).fixture;
        for lease in granted {
            let message = fixture.stored_message(lease.seq);
            fixture.queue.route(lease.receipt, message.clone());
            fixture.queue.route(lease.receipt, message);
        }
    }

    fn work(&mut self, name: &'static str, may_follow_up: bool) {
        let most = self.rng.usize(1..5);
        let granted = self.node(name).fixture.claim(most);
        self.commit(name);
        for lease in granted {
            if name == "reds" && self.rng.bool() {
                let node = self.node(name);
                node.promised
                    .push((DEAD_QUEUE, node.fixture.stored_message(lease.seq).content.body));
                node.fixture.settle(&lease, Outcome::Rejected);
                continue;
            }
            let mut follow_ups = Vec::new();
            while may_follow_up && self.rng.u8(..5) == 0 {
                let destination = self.any_queue();
                let message = self.new_message(destination, name);
                self.promise(name, destination, &message);
                follow_ups.push(FollowUp { destination: destination.into(), message });
            }
            // A report is repeated, and one with another's receipt is refused.
            let queue = &mut self.node(name).fixture.queue;
            let done = Outcome::Done.into();
            let stale = Receipt { token: !lease.receipt.token, ..lease.receipt };
            assert_eq!(
                queue.settle_then(stale, &done, follow_ups.clone()).unwrap_err(),
                Refused::StaleReceipt
            );
            assert_eq!(
                queue.settle_then(lease.receipt, &done, follow_ups.clone()).unwrap().state,
                State::Done
            );
            queue.settle_then(lease.receipt, &done, follow_ups).unwrap();
        }
    }

    fn move_dead_letters(&mut self) {
        let letters = self.node("reds").fixture.queue.dead_letters(1);
        self.commit("reds");
        let fixture = &mut self.node("reds").fixture;
        for letter in letters {
            let message = fixture.stored_message(letter.seq);
            fixture.queue.move_dead_letter(message);
        }
    }

    fn ship(&mut self, source: &'static str) {
        let Some(shipment) = self.node(source).fixture.queue.begin_shipment() else { return };
        self.commit(source);
        let node = &self.nodes[source];
        let cargo = node.fixture.cargo_of(&shipment);
        self.network.push(Packet { source, load: Some(node.load), shipment, cargo });
    }

    /// With `faults`, the packet may be lost or stay in the network, and its answer may be lost.
    fn deliver(&mut self, faults: bool) {
        if self.network.is_empty() {
            return;
        }
        let packet = self.network.swap_remove(self.rng.usize(..self.network.len()));
        let mut happens = |one_in: u8| faults && self.rng.u8(..one_in) == 0;
        let [is_repeated, is_lost, destination_crashes, answer_is_lost] =
            [5, 8, 8, 5].map(&mut happens);
        if is_repeated {
            self.network.push(Packet { load: None, ..packet.clone() });
        }
        let name = *self.nodes.get_key_value(&*packet.shipment.destination).unwrap().0;
        let mut answer = Err("no answer".to_string());
        if !is_lost {
            let received = self.node(name).fixture.queue.receive(packet.source, packet.cargo);
            if destination_crashes {
                self.crash(name);
            } else {
                self.commit(name);
                answer = if answer_is_lost { answer } else { Ok(received) };
            }
        }
        let source = self.node(packet.source);
        if packet.load == Some(source.load) {
            source.fixture.queue.end_shipment(&packet.shipment, answer);
        }
    }

    /// Takes one transfer off the link to a queue that feeds no other.
    fn withdraw(&mut self) {
        self.commit("front");
        let fixture = &mut self.nodes.get_mut("front").unwrap().fixture;
        let everything = [Selector::new(&Default::default())];
        let seqs = fixture.queue.select_transfers(&everything, Some("small"), 0, 50).seqs;
        let Some(seq) = self.rng.choice(seqs) else { return };
        self.ledger.withdrawn.insert(fixture.stored_message(seq).content.body);
        fixture.queue.erase_transfers(Some("small"), &[seq]);
        self.commit("front");
        if self.rng.bool() {
            self.crash("front");
        }
        let queue = &self.nodes["front"].fixture.queue;
        assert!(
            !queue.destinations_of(&[seq]).contains("small"),
            "a withdrawn transfer has come back"
        );
    }

    fn pass(&mut self, millis: u64) {
        self.now = self.now + Span::from_millis(millis);
        for node in self.nodes.values_mut() {
            node.fixture.pass_to(self.now);
        }
    }

    fn step(&mut self) {
        let queue = self.any_queue();
        match self.rng.u8(..100) {
            0..14 => self.send(),
            14..38 if TOPICS.contains(&queue) => self.route(queue),
            14..38 => self.work(queue, true),
            38..58 => self.ship(queue),
            58..76 => self.deliver(true),
            76..86 => self.commit(queue),
            86..89 => self.crash(queue),
            89 => self.withdraw(),
            90 => {
                let purpose = *self.rng.choice(HoldPurpose::ALL).unwrap();
                let length = Span::from_millis(self.rng.u64(..3000));
                self.node(queue).fixture.queue.hold(purpose, "export".into(), length);
            }
            91 | 92 => self.move_dead_letters(),
            _ => {
                let millis = self.rng.u64(..500);
                self.pass(millis);
            }
        }
    }

    fn is_at_rest(&self) -> bool {
        let is_idle = |node: &Node| {
            let queue = &node.fixture.queue;
            let counts = queue.figures().counts;
            counts.live() + counts.dead == 0 && queue.transfers(0).next().is_none()
        };
        self.network.is_empty() && self.nodes.values().all(is_idle)
    }

    /// With no more faults and no new work, everything must arrive.
    fn settle_down(&mut self) {
        for _ in 0..20_000 {
            if self.is_at_rest() {
                return;
            }
            for name in TOPICS {
                self.route(name);
            }
            for name in WORKED {
                self.work(name, false);
            }
            self.move_dead_letters();
            for name in TOPICS.into_iter().chain(WORKED) {
                self.ship(name);
                self.deliver(false);
                self.commit(name);
            }
            self.pass(1000);
        }
        panic!("messages are stuck");
    }

    fn check(&mut self) {
        for name in TOPICS.into_iter().chain(WORKED) {
            self.commit(name);
            let mut missing = self.ledger.expected.remove(name).unwrap_or_default();
            let mut latest = BTreeMap::new();
            for message in &self.ledger.arrived[name] {
                let body = &message.content.body;
                assert!(
                    missing.remove(body),
                    "{name} has got {body:?} twice, or was not to get it"
                );
                let before = latest.insert(message.metadata.keys.order, body);
                assert!(before < Some(body), "in {name}, {body:?} has come after {before:?}");
            }
            missing.retain(|body| name != "small" || !self.ledger.withdrawn.contains(body));
            assert_eq!(missing, BTreeSet::new(), "these never reached {name}");

            let fixture = &mut self.node(name).fixture;
            assert_eq!(fixture.queue.figures().transfers_waiting, 0);
            let is_lasting = |note: &Note| {
                matches!(note, Note::Source { .. } | Note::Subscription { .. } | Note::Hold { .. })
            };
            assert!(
                fixture.bodies.is_empty() && fixture.notes.values().all(is_lasting),
                "{:?}",
                fixture.notes
            );
        }
    }
}

#[test]
fn each_queue_gets_exactly_its_copies_and_follow_ups_once_and_in_order_through_any_crash() {
    let first = variable("SIMULATION_SEED", 1);
    let runs = variable("SIMULATION_STEPS", 160_000).div_ceil(STEPS as u64);
    for seed in first..first + runs {
        println!("SIMULATION_SEED={seed}");
        let mut world = World::new(seed);
        for _ in 0..STEPS {
            world.step();
        }
        world.settle_down();
        world.check();
    }
}
