use doggedly_core::Action;
use doggedly_wire::Outcome;
use serde_json::json;

use crate::fixture::*;

fn opened(f: &mut Fixture) -> Vec<String> {
    let mut names = Vec::new();
    f.queue.take_opened_lanes(|name| names.push(name.to_string()));
    names.sort();
    names
}

#[test]
fn a_send_opens_only_its_own_lane_and_only_once() {
    let mut f = Fixture::new(json!({}));
    f.send_many(3, lane("a"));
    f.send(lane("b"));
    assert_eq!(opened(&mut f), ["a", "b"]);
    f.send(lane("c"));
    assert_eq!(opened(&mut f), ["c"]);
    f.claim_lane("b");
    assert!(opened(&mut f).is_empty());
    assert_eq!(["a", "b", "unknown"].map(|name| f.queue.lane_has_due(name)), [true, false, false]);
}

#[test]
fn a_full_lane_opens_again_when_it_has_room() {
    let mut f = Fixture::new(json!({ "lane_limits": { "in_flight": 1 } }));
    f.send_many(2, lane("a"));
    let granted = f.claim(9);
    opened(&mut f);
    assert!(!f.queue.lane_has_due("a"));
    f.settle(&granted[0], Outcome::Done);
    assert_eq!(opened(&mut f), ["a"]);
}

#[test]
fn lanes_that_came_and_went_are_not_visited() {
    let mut f = Fixture::new(json!({}));
    f.send(lane("stays"));
    for number in 0..1000 {
        let id = f.send(lane(&number.to_string()));
        f.act_on(Action::Erase, id);
    }
    assert_eq!(opened(&mut f), ["stays"]);
}

#[test]
fn nothing_may_be_granted_while_the_queue_is_empty_full_paused_or_out_of_rate() {
    let mut f = Fixture::new(json!({ "limits": { "in_flight": 1, "rate": "2/s" } }));
    assert!(!f.queue.may_grant());
    f.send_many(9, plain);
    for has_rate_left in [true, false] {
        let granted = f.claim(9);
        assert!(!f.queue.may_grant());
        f.settle(&granted[0], Outcome::Done);
        assert_eq!(f.queue.may_grant(), has_rate_left);
    }
    f.pass("1s");
    assert!(f.queue.may_grant());
    f.queue.set_paused(true);
    assert!(!f.queue.may_grant());
}

#[test]
fn a_driver_that_skips_its_polls_starves_no_heavy_message() {
    for limits in [json!({ "in_flight": 4 }), json!({ "in_flight": 4, "in_flight_bytes": 10 })] {
        let is_by_bytes = !limits["in_flight_bytes"].is_null();
        let mut f = Fixture::new(json!({ "limits": limits }));
        f.send_many(100, lane("light"));
        let mut held = f.claim(4);
        let heavy = f.send(|metadata| {
            metadata.lane = "heavy".into();
            if is_by_bytes { metadata.size = 10 } else { metadata.weight = 4 }
        });
        // The light lane's poll is always tried first, and fills the queue if it can.
        for _ in 0..6 {
            for name in ["light", "heavy"] {
                if f.queue.may_grant() {
                    held.extend(f.claim_lane(name));
                }
            }
            f.settle(&held.remove(0), Outcome::Done);
        }
        assert_eq!(f.view(heavy).progress.deliveries, 1, "{limits}");
    }
}
