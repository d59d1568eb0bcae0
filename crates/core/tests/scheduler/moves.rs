//! Topics, follow-ups and notices, case by case. `simulation/moves.rs` has them under crashes.

use doggedly_core::*;
use doggedly_wire::{DeadReason, HoldPurpose, Outcome, Selection, State};
use serde_json::{Value, json};

use crate::fixture::*;

fn named(name: &str, policy: Value) -> Fixture {
    let mut fixture = Fixture::seeded(policy, KeyHash::of(name).prefix() >> 1);
    fixture.set_name(name);
    fixture
}

fn subscribe(topic: &mut Fixture, subscriber: &str, filter: Value) {
    topic.queue.subscribe(subscriber, &serde_json::from_value(filter).unwrap()).unwrap();
}

fn route_all(topic: &mut Fixture) {
    let granted = topic.claim(1000);
    topic.commit();
    for lease in granted {
        topic.queue.route(lease.receipt, topic.stored_message(lease.seq));
    }
    topic.commit();
}

/// Takes one shipment to the only queue that the source has transfers for.
fn ship(source: &mut Fixture, name: &str, destination: &mut Fixture) -> Received {
    let shipment = source.queue.begin_shipment().unwrap();
    source.commit();
    let received = destination.queue.receive(name, source.cargo_of(&shipment));
    source.queue.end_shipment(&shipment, Ok(received));
    received
}

/// The bodies of the notices that a queue has made, which are taken away.
fn notices(queue: &mut Fixture) -> Vec<(String, Value)> {
    queue.commit();
    let seqs: Vec<Seq> = queue.queue.transfers(0).map(|transfer| transfer.seq).collect();
    let read = |&seq| {
        let message = queue.stored_message(seq);
        let body = serde_json::from_slice(&message.content.body).unwrap();
        (message.metadata.message_type.unwrap().to_string(), body)
    };
    let notices = seqs.iter().map(read).collect();
    queue.queue.erase_transfers(None, &seqs);
    queue.commit();
    notices
}

fn types(notices: Vec<(String, Value)>) -> Vec<String> {
    notices.into_iter().map(|(message_type, _)| message_type).collect()
}

fn push(queue: &mut Fixture, outcome: Outcome) {
    queue.send(plain);
    queue.queue.end_rests(None, true);
    let (ticket, granted) = queue.queue.begin_push(&up_to(1)).unwrap();
    let verdict = Verdict { error: Some("refused".into()), ..outcome.into() };
    queue.queue.end_push(ticket, &[(granted[0].receipt, verdict)]);
}

#[test]
fn a_filter_matches_by_any_entry_of_each_of_its_lists_and_only_a_star_is_a_wildcard() {
    let mut topic = named("t", json!({}));
    for (subscriber, filter) in [
        ("all", json!({})),
        ("both", json!({ "types": ["order.*", "refund"], "lanes": ["acme"] })),
        ("eu", json!({ "headers": { "Region": "eu-*" } })),
        ("gold-eu", json!({ "headers": { "region": "eu-1", "tier": "gold" } })),
        ("no-lane", json!({ "lanes": [""] })),
        ("question", json!({ "tags": ["a?*"] })),
    ] {
        subscribe(&mut topic, subscriber, filter);
    }
    subscribe(&mut topic, "moved", json!({ "lanes": ["acme"] }));
    subscribe(&mut topic, "moved", json!({ "lanes": ["other"] }));
    topic.restart();

    for (mut sent, expected) in [
        (json!({}), "all no-lane"),
        (json!({ "type": "order.paid", "lane": "acme" }), "all both"),
        (json!({ "type": "refund", "lane": "other", "tag": "ab" }), "all moved"),
        (json!({ "type": "refunded", "lane": "acme", "tag": "a?b" }), "all question"),
        (json!({ "lane": "x", "headers": { "REGION": "eu-1" } }), "all eu"),
        (json!({ "lane": "x", "headers": { "region": "eu-1", "tier": "gold" } }), "all eu gold-eu"),
    ] {
        sent["body"] = "".into();
        let message = serde_json::from_str(&sent.to_string()).unwrap();
        let message = convert::accept(message, topic.queue.now().timestamp(), 100).unwrap();
        let id = topic.queue.send(message.clone()).unwrap().id;
        let lease = topic.claim_only(id);
        topic.queue.route(lease.receipt, message);
        let found = topic.queue.destinations_of(&[topic.queue.horizon() - 1]);
        assert_eq!(Vec::from_iter(found).join(" "), expected, "{sent}");
    }
}

#[test]
fn a_message_that_is_cancelled_while_it_is_being_routed_is_copied_to_nobody() {
    let mut topic = named("t", json!({}));
    subscribe(&mut topic, "a", json!({}));
    for action in [Action::Cancel, Action::Erase] {
        let id = topic.send(plain);
        let lease = topic.claim_only(id);
        topic.act_on(action, id);
        topic.queue.route(lease.receipt, topic.message(plain));
    }
    assert_eq!((topic.queue.transfers(0).count(), topic.queue.figures().in_flight), (0, 0));
}

#[test]
fn a_full_destination_gets_what_it_has_room_for_and_what_has_waited_too_long_arrives_dead() {
    let mut topic = named("t", json!({ "max_age": "1h" }));
    let mut small = named("small", json!({ "limits": { "messages": 2 } }));
    subscribe(&mut topic, "small", json!({}));
    topic.send_many(3, plain);
    route_all(&mut topic);
    assert_eq!(ship(&mut topic, "t", &mut small), Received { count: 2, room: Some(0) });
    assert_eq!(topic.queue.links(None, 10)[0].cause.as_deref(), Some("the queue is full"));
    assert!(!topic.queue.has_shipment());

    topic.pass("59m");
    topic.send(plain);
    route_all(&mut topic);
    assert_eq!(ship(&mut topic, "t", &mut small).count, 0);
    topic.pass("1m");
    topic.restart();
    assert_eq!(ship(&mut topic, "t", &mut small).count, 1);
    let ends: Vec<_> = small.listing().iter().map(|view| view.progress.end()).collect();
    assert_eq!(ends, [None, None, Some(End::Dead(DeadReason::QueueFull))]);
    assert_eq!(topic.queue.figures().transfers_waiting, 1);
}

#[test]
fn after_a_restart_a_quick_link_ships_nothing_again_that_a_slow_one_still_needs() {
    let mut topic = named("t", json!({}));
    subscribe(&mut topic, "quick", json!({}));
    subscribe(&mut topic, "slow", json!({}));
    topic.send_many(5, plain);
    route_all(&mut topic);
    ship(&mut topic, "t", &mut named("quick", json!({})));
    topic.restart();
    let links = topic.queue.links(None, 10);
    assert_eq!((links.len(), links[0].to.as_str(), links[0].waiting), (1, "slow", 5));
}

#[test]
fn a_transfer_of_an_earlier_load_arrives_once_though_replies_are_lost_a_day_apart() {
    let mut topic = named("t", json!({}));
    let mut queue = named("q", json!({}));
    subscribe(&mut topic, "q", json!({}));
    for hours_of_downtime in ["0h", "25h", "0h", "0h"] {
        topic.send(plain);
        route_all(&mut topic);
        let shipment = topic.queue.begin_shipment().unwrap();
        topic.commit();
        queue.queue.receive("t", topic.cargo_of(&shipment));
        topic.restart();
        queue.pass(hours_of_downtime);
    }
    assert_eq!(queue.queue.figures().counts.ready, 4);
}

#[test]
fn the_topic_that_would_move_a_message_for_the_seventeenth_time_makes_it_dead() {
    let mut topics = [named("a", json!({})), named("b", json!({}))];
    subscribe(&mut topics[0], "b", json!({}));
    subscribe(&mut topics[1], "a", json!({}));
    topics[0].send(plain);
    for round in 0..8 {
        let [a, b] = &mut topics;
        route_all(a);
        assert_eq!(ship(a, "a", b).count, 1, "{round}");
        route_all(b);
        ship(b, "b", a);
    }
    let a = &mut topics[0];
    route_all(a);
    let last = a.listing().pop().unwrap();
    assert_eq!(
        (last.progress.end(), a.queue.has_shipment()),
        (Some(End::Dead(DeadReason::Loop)), false)
    );
    a.act_on(Action::Replay, last.id);
    route_all(a);
    assert!(a.queue.has_shipment());
}

#[test]
fn an_export_keeps_transfers_that_have_arrived_and_an_import_stops_them_both_until_their_hold_ends()
{
    let mut topic = named("t", json!({ "keep_done_count": 0 }));
    subscribe(&mut topic, "a", json!({}));
    topic.queue.hold(HoldPurpose::Export, "one".into(), span("2m"));
    topic.queue.hold(HoldPurpose::Import, "other".into(), span("1m"));
    topic.send(plain);
    route_all(&mut topic);
    topic.restart();
    assert!(topic.queue.begin_shipment().is_none());
    topic.pass("1m");
    ship(&mut topic, "t", &mut named("a", json!({})));
    assert_eq!((topic.queue.figures().transfers_waiting, topic.queue.transfers(0).count()), (0, 1));
    topic.pass("1m");
    assert_eq!(topic.stored(), 1, "only the subscription is left");
}

#[test]
fn a_hold_keeps_its_time_through_a_step_of_the_clock_and_a_restart() {
    let mut topic = named("t", json!({}));
    subscribe(&mut topic, "a", json!({}));
    topic.send(plain);
    route_all(&mut topic);
    topic.queue.hold(HoldPurpose::Import, "one".into(), span("2m"));
    topic.step_clock_to(topic.queue.now() + span("1h"));
    topic.restart();
    topic.pass("1m");
    assert!(topic.queue.begin_shipment().is_none());
    topic.pass("1m");
    assert!(topic.queue.begin_shipment().is_some());
}

#[test]
fn a_copy_is_selected_by_what_its_original_had_through_two_topics() {
    let [mut first, mut second, mut last] =
        ["first", "second", "last"].map(|name| named(name, json!({})));
    subscribe(&mut first, "second", json!({}));
    subscribe(&mut second, "last", json!({}));
    let keyed = first.send(dedup_key("k"));
    let between = first.queue.now() + span("1s");
    first.pass("2s");
    first.send(lane("x"));
    route_all(&mut first);
    last.pass("1h");
    ship(&mut first, "first", &mut second);
    route_all(&mut second);
    ship(&mut second, "second", &mut last);
    last.send(lane("x"));
    last.restart();

    for (topic, selection, expected) in [
        ("first", json!({}), vec![0, 1]),
        ("first", json!({ "ids": [keyed.to_string()] }), vec![0]),
        ("first", json!({ "dedup_key": "k" }), vec![0]),
        ("first", json!({ "before": between.timestamp() }), vec![0]),
        ("first", json!({ "lane": "x", "state": "done" }), vec![1]),
        ("first", json!({ "state": "dead" }), vec![]),
        ("second", json!({ "ids": [keyed.to_string()] }), vec![]),
        ("other", json!({}), vec![]),
    ] {
        let parsed: Selection = serde_json::from_value(selection.clone()).unwrap();
        assert_eq!(
            last.select(&Selector::descendants(topic, &parsed)),
            expected,
            "{topic} {selection}"
        );
    }
}

#[test]
fn follow_ups_are_not_sent_for_a_message_that_was_cancelled_or_confirmed_meanwhile() {
    let mut queue = named("q", json!({}));
    let [cancelled, confirmed] = [(); 2].map(|()| queue.send(plain));
    let granted = queue.claim(2);
    queue.act_on(Action::Cancel, cancelled);
    queue.queue.confirm(Target::Id(confirmed), &Outcome::Done.into()).unwrap();
    for lease in granted {
        let follow_up = FollowUp { destination: "next".into(), message: queue.message(plain) };
        queue.queue.settle_then(lease.receipt, &Outcome::Done.into(), vec![follow_up]).unwrap();
    }
    assert_eq!(queue.queue.transfers(0).count(), 0);
}

#[test]
fn ten_deaths_in_a_minute_get_a_notice_each_and_the_rest_one_together_also_through_a_restart() {
    let mut queue = named("q", json!({ "notify": "alerts" }));
    let ids = queue.send_many(25, plain);
    for lease in queue.claim(25) {
        queue.settle(&lease, Outcome::Rejected);
    }
    let told = notices(&mut queue);
    let first = json!({ "queue": "q", "at": queue.queue.now().timestamp(), "id": ids[0].to_string(), "dead_reason": "rejected" });
    assert_eq!((told.len(), &told[0]), (10, &("message.dead".into(), first)));

    queue.restart();
    queue.pass("59s");
    assert_eq!(notices(&mut queue), []);
    queue.pass("1s");
    let [(_, gathered)] = &notices(&mut queue)[..] else { panic!() };
    assert_eq!((&gathered["count"], queue.queue.deadline()), (&json!(15), None));
}

#[test]
fn a_notice_causes_no_notice_by_its_death_or_by_its_sinks_outage() {
    let mut queue = named("q", json!({ "notify": "alerts" }));
    let mut alerts = named("alerts", json!({ "notify": "alerts" }));
    queue.send_many(6, plain);
    for lease in queue.claim(6) {
        queue.settle(&lease, Outcome::Rejected);
    }
    queue.commit();
    ship(&mut queue, "q", &mut alerts);
    for outcome in [[Outcome::Rejected].as_slice(), &[Outcome::Unavailable; 5]].concat() {
        let (ticket, granted) = alerts.queue.begin_push(&up_to(1)).unwrap();
        alerts.queue.end_push(ticket, &[(granted[0].receipt, outcome.into())]);
    }
    assert_eq!((alerts.queue.sink_is_up(), notices(&mut alerts)), (false, vec![]));
}

#[test]
fn an_outage_survives_a_restart_and_is_told_once_as_is_its_end() {
    let mut queue = named("q", json!({ "notify": "alerts" }));
    let began = queue.queue.now();
    for _ in 0..5 {
        push(&mut queue, Outcome::Unavailable);
    }
    assert_eq!(types(notices(&mut queue)), ["sink.down"]);
    queue.pass("1h");
    queue.restart();
    let sink = queue.queue.figures().sink;
    assert_eq!((sink.up, sink.failing_since), (false, Some(began.timestamp())));
    push(&mut queue, Outcome::Unavailable);
    assert_eq!(notices(&mut queue), []);
    push(&mut queue, Outcome::Done);
    assert_eq!(types(notices(&mut queue)), ["sink.up"]);
    queue.restart();
    let sink = queue.queue.figures().sink;
    assert_eq!((sink.up, sink.failing_since), (true, None));
}

#[test]
fn a_sink_is_disabled_only_once_every_delivery_has_gone_wrong_for_long_enough() {
    let mut queue = named("q", json!({ "notify": "alerts" }));
    queue.queue.set_disable_after(Some(span("1h")));
    for (outcome, then) in [
        (Outcome::Failed, "50m"),
        (Outcome::Done, "50m"),
        (Outcome::Failed, "59m"),
        (Outcome::Busy, "1m"),
    ] {
        push(&mut queue, outcome);
        queue.pass(then);
    }
    assert!(!queue.queue.is_paused(), "time alone disables nothing");
    push(&mut queue, Outcome::Failed);
    assert_eq!(types(notices(&mut queue)), ["sink.disabled"]);
    assert_eq!(
        (queue.queue.is_paused(), queue.queue.figures().disabled_by),
        (true, Some("failed".into()))
    );

    queue.queue.set_paused(false);
    push(&mut queue, Outcome::Failed);
    assert_eq!((queue.queue.is_paused(), queue.queue.figures().disabled_by), (false, None));
}

#[test]
fn a_lanes_rest_survives_a_restart_also_while_it_has_no_messages() {
    let mut queue = Fixture::new(json!({ "keep_done_count": 0 }));
    let first = queue.send(lane("a"));
    let lease = queue.claim_only(first);
    queue.settle_after(&lease, Outcome::Busy, "10m");
    queue.act_on(Action::Cancel, first);
    queue.pass("4m");
    queue.restart();
    let second = queue.send(lane("a"));
    assert_eq!(queue.claim(1), []);
    queue.pass("6m");
    let lease = queue.claim_only(second);
    assert_eq!((queue.settle(&lease, Outcome::Done), queue.stored()), (State::Done, 0));
}

#[test]
fn a_policy_that_sets_keep_done_and_no_count_keeps_any_number() {
    for (policy, kept) in [
        (json!({}), 1000),
        (json!({ "keep_done": "30d" }), 1500),
        (json!({ "keep_done_count": "unlimited" }), 1500),
        (json!({ "keep_done": "30d", "keep_done_count": 7 }), 7),
    ] {
        let mut queue = Fixture::new(policy);
        queue.send_many(1500, plain);
        for lease in queue.claim(1500) {
            queue.settle(&lease, Outcome::Done);
        }
        assert_eq!(queue.queue.figures().counts.done, kept);
    }
}

#[test]
fn no_small_transfer_names_all_of_a_thousand_subscribers() {
    let mut topic = named("t", json!({}));
    for number in 0..1000 {
        subscribe(&mut topic, &format!("q{number}"), json!({}));
    }
    topic.send(plain);
    route_all(&mut topic);
    let counts: Vec<usize> = topic.queue.transfers(0).map(|view| view.destinations.len()).collect();
    assert_eq!((counts.iter().sum::<usize>(), counts.iter().max()), (1000, Some(&16)));
}
