//! A claim across several queues.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{done, has_waiting_requests, is_refused};
use crate::harness::*;

async fn claim(server: &Server, claim: Value) -> Value {
    // A send may be answered while its queue is being loaded, and a pattern passes over such a queue.
    eventually("all queues to be loaded", async || {
        let queues = server.get("/v1/queues?brief=true&limit=1000").await["queues"].take();
        list(&queues).iter().all(|queue| queue["loading"] != true)
    })
    .await;
    server.post("/v1/claim", claim).await["messages"].take()
}

#[tokio::test]
async fn queues_take_turns_within_a_request_and_from_one_to_the_next() {
    let server = Server::with("").await;
    for (queue, count) in [("img-a", 20), ("img-b", 20), ("mail", 3), ("other", 5)] {
        server.send_bodies(queue, 0..count).await;
    }
    let mut queues = Vec::new();
    for max in [1, 1, 1, 2, 2, 2, 4] {
        let claimed =
            claim(&server, json!({ "queues": ["mail", "img-*", "img-a", "missing"], "max": max }))
                .await;
        queues.extend(list(&claimed).iter().map(|delivery| text(&delivery["queue"]).to_string()));
    }
    assert_eq!(
        queues,
        [["img-a", "img-b", "mail"].repeat(3), ["img-a", "img-b"].repeat(2)].concat()
    );
    // It has leased nothing else.
    for (queue, count) in [("img-a", 5), ("img-b", 5), ("mail", 3), ("other", 0)] {
        assert_eq!(server.get(queue).await["counts"]["leased"], count);
    }
}

#[tokio::test]
async fn what_a_limited_queue_can_not_give_comes_from_the_others() {
    let server = Server::with("[queues.limited]\nlimits.in_flight = 1").await;
    for queue in ["limited", "free"] {
        server.send_bodies(queue, 0..20).await;
    }
    for limited in [1, 0] {
        let claimed = claim(&server, json!({ "queues": ["*"], "max": 10 })).await;
        let of_limited = list(&claimed).iter().filter(|delivery| delivery["queue"] == "limited");
        assert_eq!((list(&claimed).len(), of_limited.count()), (10, limited));
    }
}

#[tokio::test]
async fn patterns_pass_over_a_sink_or_a_pool_and_a_name_says_why_it_can_not() {
    let config =
        "[queues.pushed.sink]\nurl = 'http://127.0.0.1:9'\n[queues.pooled.pool]\nmembers = ['a']";
    let server = Server::with(config).await;
    for queue in ["pushed", "pooled", "plain"] {
        server.send_bodies(queue, ["x"]).await;
    }
    server
        .refuses(
            "POST",
            "/v1/claim",
            json!({ "queues": ["plain", "pushed"] }),
            409,
            "\"pushed\" has a sink",
        )
        .await;
    server
        .refuses("POST", "/v1/claim", json!({ "queues": vec!["p*"; 33] }), 413, "limit of 32")
        .await;
    server
        .refuses(
            "POST",
            "/v1/claim",
            json!({ "queues": ["pooled"] }),
            400,
            "name one of its members",
        )
        .await;
    assert_eq!(
        column(&claim(&server, json!({ "queues": ["p*"], "max": 9 })).await, "queue"),
        json!(["plain"])
    );
    let as_member = claim(&server, json!({ "queues": ["p*"], "max": 9, "worker": "a" })).await;
    assert_eq!(column(&as_member, "queue"), json!(["pooled"]));

    let bad = [
        (json!({}), "queues: name at least one"),
        (json!({ "queues": ["a b"] }), "queues: \"a b\" is not a queue's name"),
        (json!({ "queues": ["q"], "lanes": ["a"] }), "lanes"),
        (json!({ "queues": ["q"], "wait": 61 }), "wait"),
    ];
    for (request, words) in bad {
        server.refuses("POST", "/v1/claim", request, 400, words).await;
    }
}

#[tokio::test]
async fn it_wakes_for_a_new_queue_a_delay_freed_room_and_a_resume() {
    let server = Server::with("[defaults.'*']\nlimits.in_flight = 1").await;
    let wakes_for = async |cause: &dyn Fn() -> (String, Value)| {
        let (path, body) = cause();
        let later = async {
            has_waiting_requests(&server).await;
            server.post(&path, body).await
        };
        let (claimed, _) =
            tokio::join!(claim(&server, json!({ "queues": ["new-*"], "wait": 60 })), later);
        assert_eq!(list(&claimed).len(), 1, "{path}");
        claimed
    };
    let two = json!({ "messages": [{ "body": "1" }, { "body": "2" }] });
    let held = wakes_for(&|| ("new-a/messages".into(), two.clone())).await;
    wakes_for(&|| ("new-a/settle".into(), json!({ "results": [done(&held[0])] }))).await;
    wakes_for(&|| {
        ("new-b/messages".into(), json!({ "messages": [{ "body": "", "delay": "100ms" }] }))
    })
    .await;
    server.put("new-c", json!({})).await;
    server.post("new-c/pause", json!({})).await;
    server.post("new-c/messages", two.clone()).await;
    wakes_for(&|| ("new-c/resume".into(), json!({}))).await;
}

#[tokio::test]
async fn fifty_waiting_workers_get_one_each_of_fifty_messages() {
    let server = Server::with("").await;
    let workers = join_all((0..50).map(|_| claim(&server, json!({ "queues": ["*"], "wait": 60 }))));
    let producer = async {
        has_waiting_requests(&server).await;
        for queue in 0..10 {
            server.send_bodies(&format!("q{queue}"), 0..5).await;
        }
    };
    let (claimed, ()) = tokio::join!(workers, producer);
    assert!(claimed.iter().all(|deliveries| list(deliveries).len() == 1));
}

#[tokio::test]
async fn each_report_goes_to_its_own_queue_and_keeps_its_place_among_the_results() {
    let server = Server::with("").await;
    for queue in ["a", "b"] {
        server
            .send(
                queue,
                json!([{ "body": "1", "order_key": "k" }, { "body": "2", "order_key": "k" }]),
            )
            .await;
    }
    let held = claim(&server, json!({ "queues": ["*"], "max": 9 })).await;
    let mut failed = done(&held[1]);
    failed["outcome"] = "failed".into();
    let unnamed = json!({ "receipt": held[0]["receipt"], "outcome": "done" });
    let astray = json!({ "receipt": held[0]["receipt"], "outcome": "done", "queue": "missing" });
    let reply = server
        .post(
            "/v1/claim",
            json!({ "queues": ["a"], "settle": [failed, unnamed, astray, done(&held[0])] }),
        )
        .await;
    assert_eq!(column(&reply["results"], "state"), json!(["retrying", null, null, "done"]));
    is_refused(&reply["results"][1], "invalid", "queue: name the queue");
    is_refused(&reply["results"][2], "not_found", "missing");
    assert_eq!(column(&reply["messages"], "body"), json!(["2"]));
}

#[tokio::test]
async fn a_token_reaches_only_its_queues_by_name_pattern_or_report() {
    let config = "[[tokens]]\ntoken = 'the-administrators-token'\nscopes = ['admin']\n\
        [[tokens]]\ntoken = 'a-token-for-own-queues'\nscopes = ['work']\nqueues = ['own-*']";
    let mut server = Server::with(config).await;
    server.token = Some("the-administrators-token".into());
    for queue in ["own-a", "secret"] {
        server.send_bodies(queue, ["1", "2"]).await;
    }
    let secret = claim(&server, json!({ "queues": ["secret"] })).await;

    server.token = Some("a-token-for-own-queues".into());
    server
        .refuses("POST", "/v1/claim", json!({ "queues": ["secret"] }), 403, "not for queue")
        .await;
    let reply = server
        .post("/v1/claim", json!({ "queues": ["*"], "max": 9, "settle": [done(&secret[0])] }))
        .await;
    assert_eq!(column(&reply["messages"], "queue"), json!(["own-a", "own-a"]));
    is_refused(&reply["results"][0], "forbidden", "secret");
    server.token = None;
    server.refuses("POST", "/v1/claim", json!({ "queues": ["*"] }), 401, "token").await;
}

#[tokio::test]
async fn without_auto_create_a_missing_queue_is_named() {
    let server = Server::with("auto_create = false").await;
    server
        .refuses("POST", "/v1/claim", json!({ "queues": ["typo"], "wait": 60 }), 404, "typo")
        .await;
}

#[tokio::test]
async fn one_request_extends_or_settles_leases_of_several_queues_and_a_bad_entry_harms_no_other() {
    let config = "[[tokens]]\ntoken = 'a-token-of-the-worker'\nscopes = ['send', 'work', 'read']\nqueues = ['q-*']";
    let mut server = Server::with(config).await;
    server.token = Some("a-token-of-the-worker".into());
    for queue in ["q-a", "q-b"] {
        server.send_bodies(queue, ["x"]).await;
    }
    let held = claim(&server, json!({ "queues": ["q-*"], "max": 2 })).await;
    let entries = |more: Value| -> Value {
        let queues = ["q-b", "theirs", "q-missing", "q-/", "q-a"];
        let entry = |queue: &str| {
            let mut entry = more.clone();
            entry["queue"] = queue.into();
            entry["receipt"] = held[usize::from(queue == "q-b")]["receipt"].clone();
            entry
        };
        queues.map(entry).into()
    };
    let codes = json!([null, "forbidden", "not_found", "invalid", null]);

    let extended = server
        .post("/v1/extend", json!({ "leases": entries(json!({ "progress": 7 })), "lease": "1h" }))
        .await;
    assert_eq!(column(&extended["results"], "error/code"), codes);
    let record = server.record("q-b", text(&held[1]["id"])).await;
    assert_eq!(
        (&record["progress"], &record["lease_expires_at"]),
        (&json!(7), &extended["results"][0]["lease_expires_at"])
    );

    let settled = server
        .post("/v1/settle", json!({ "results": entries(json!({ "outcome": "done" })) }))
        .await;
    assert_eq!(column(&settled["results"], "error/code"), codes);
    assert_eq!(column(&settled["results"], "state"), json!(["done", null, null, null, "done"]));
}

#[tokio::test]
async fn a_claim_can_have_json_bodies_as_their_text() {
    let server = Server::with("").await;
    for (route, claim) in
        [("q/claim", json!({ "max": 3 })), ("/v1/claim", json!({ "queues": ["q"], "max": 3 }))]
    {
        let messages = r#"{"messages": [{"body": {"n": 1.10}}, {"body": "text"}, {"body": null}]}"#;
        server.raw("POST", "q/messages", messages).await;
        let claimed = server.post(&format!("{route}?json_as_text=true"), claim).await;
        assert_eq!(
            column(&claimed["messages"], "body_json"),
            json!([r#"{"n": 1.10}"#, null, "null"])
        );
        assert_eq!(column(&claimed["messages"], "body"), json!([null, "text", null]));
    }
}
