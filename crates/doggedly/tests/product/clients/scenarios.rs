//! What every worker and client must do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::program::Language;
use crate::harness::*;

async fn send(server: &Server, queue: &str, body: &str) -> String {
    server.send(queue, json!([{ "body": body, "type": "known" }])).await.remove(0)
}

/// The outcome of each delivery, once the message is done.
async fn outcomes_when_done(server: &Server, queue: &str, id: &str) -> Value {
    until("a message to be done", async || {
        let (_, record) = server.raw("GET", &format!("{queue}/messages/{id}"), "").await;
        let record: Value = serde_json::from_str(&record).unwrap();
        (record["state"] == "done").then(|| column(&record["history"], "outcome"))
    })
    .await
}

async fn handles_a_new_message(server: &Server) {
    let id = send(server, "b", "quick").await;
    assert_eq!(outcomes_when_done(server, "b", &id).await, json!(["done"]));
}

/// Returns once a lease has been extended so often.
async fn is_extended(server: &Server, id: &str, times: usize) {
    let mut ends = BTreeSet::new();
    eventually("extensions", async || {
        let record = server.record("a", id).await;
        assert_eq!((text(&record["state"]), &record["deliveries"]), ("leased", &json!(1)));
        ends.insert(record["lease_expires_at"].to_string());
        ends.len() > times
    })
    .await;
}

/// Mishandles the first request that has these words.
fn once(words: &'static str, handling: Handling) -> impl Fn(&Seen) -> Handling + Clone {
    let is_spent = Arc::new(AtomicBool::new(false));
    move |request| {
        let is_first = request.text().contains(words) && !is_spent.swap(true, Ordering::Relaxed);
        if is_first { handling } else { Handling::PassOn }
    }
}

pub(super) async fn work_that_ends_while_the_server_is_killed_is_reported_afterwards(
    language: Language,
) {
    let mut server = Server::with("").await;
    let id = send(&server, "a", "hold").await;
    let worker = language.work(&server.url, 1);
    worker.starts(1).await;
    server.process = None;
    worker.release();
    eventually("the worker to notice", async || worker.log().contains("no server answers")).await;
    server.start().await;
    assert_eq!(outcomes_when_done(&server, "a", &id).await, json!(["done"]));
    handles_a_new_message(&server).await;
}

/// Two nodes, and their URLs with that of the owner of `a` first. The owner is the first of the nodes too.
async fn cluster(more: &str) -> (Nodes, String) {
    let mut cluster = Nodes::start(2, SHORT_LEASE, more).await;
    cluster.nodes[0].put("a", json!({})).await;
    let owner = cluster.owner(0, "a").await;
    cluster.nodes.swap(0, owner);
    let urls = format!("{},{}", cluster.nodes[0].url, cluster.nodes[1].url);
    (cluster, urls)
}

pub(super) async fn a_worker_goes_on_at_another_node_when_its_own_is_killed(language: Language) {
    let (mut cluster, urls) = cluster("").await;
    let id = send(&cluster.nodes[0], "a", "hold").await;
    let worker = language.work(&urls, 2);
    worker.starts(1).await;
    cluster.nodes[0].process = None;
    worker.release();
    assert_eq!(outcomes_when_done(&cluster.nodes[1], "a", &id).await, json!(["done"]));
    handles_a_new_message(&cluster.nodes[1]).await;
    assert_eq!(language.send(&urls, 3).await.len(), 3);
}

pub(super) async fn a_lease_is_extended_at_another_node_when_its_own_is_frozen(language: Language) {
    // The lease is shorter than the time that a claim or a report waits for its reply.
    let (cluster, urls) = cluster("[defaults.a]\nlease = '9s'").await;
    let id = send(&cluster.nodes[0], "a", "hold").await;
    let worker = language.work(&urls, 1);
    worker.starts(1).await;
    cluster.nodes[0].signal(Signal::STOP);
    let survivor = &cluster.nodes[1];
    eventually("a takeover", async || cluster.owner(1, "a").await == 1).await;
    is_extended(survivor, &id, 2).await;
    worker.release();
    assert_eq!(outcomes_when_done(survivor, "a", &id).await, json!(["done"]));
}

/// With room for one message, the worker takes the next only if its handler has stopped.
pub(super) async fn a_handler_is_told_of_a_lost_lease(language: Language) {
    let server = Server::with("[queues.a]\nlease = '2s'").await;
    let id = send(&server, "a", "stuck").await;
    let worker = language.work(&server.url, 1);
    worker.starts(1).await;
    worker.process.signal(Signal::STOP);
    let taken_over = server.claim("a", json!({ "wait": 60, "lease": "1h" })).await;
    assert_eq!(taken_over[0]["id"], id.as_str());
    worker.process.signal(Signal::CONT);
    handles_a_new_message(&server).await;
    assert_eq!(server.record("a", &id).await["state"], "leased");
}

pub(super) async fn a_handler_is_told_of_a_cancel(language: Language) {
    let server = Server::with("[queues.a]\nlease = '1h'").await;
    let id = send(&server, "a", "stuck").await;
    let worker = language.work(&server.url, 1);
    worker.starts(1).await;
    server.post("a/cancel", json!({ "ids": [id] })).await;
    handles_a_new_message(&server).await;
    assert_eq!(server.get("a").await["in_flight"], 0);
}

pub(super) async fn a_handler_that_never_yields_keeps_its_lease(language: Language) {
    let server = Server::with("[queues.a]\nlease = '6s'").await;
    let id = send(&server, "a", "spin").await;
    let worker = language.work(&server.url, 1);
    worker.starts(1).await;
    is_extended(&server, &id, 2).await;
    worker.release();
    assert_eq!(outcomes_when_done(&server, "a", &id).await, json!(["done"]));
}

pub(super) async fn on_sigterm_work_may_finish_and_the_rest_is_handed_back(language: Language) {
    let server = Server::with("").await;
    let finishing = send(&server, "a", "hold").await;
    let stuck = send(&server, "b", "stuck").await;
    let mut worker = language.work_with(&server.url, &["2", "6s", "stopped"]);
    worker.starts(2).await;
    let waiting = send(&server, "a", "quick").await;
    worker.process.signal(Signal::TERM);
    // Leases are kept meanwhile. By then the signal has arrived, too.
    is_extended(&server, &finishing, 1).await;
    worker.release();
    assert!(worker.process.exit().await.success());

    assert_eq!(outcomes_when_done(&server, "a", &finishing).await, json!(["done"]));
    let stuck = server.record("b", &stuck).await;
    assert_eq!((text(&stuck["state"]), &stuck["failures"]), ("ready", &json!(0)));
    assert_eq!(server.record("a", &waiting).await["deliveries"], 0);
}

pub(super) async fn a_report_whose_reply_is_lost_is_repeated(language: Language) {
    let server = Server::with("").await;
    let proxy = go_between(&server, once("outcome", Handling::LoseReply)).await;
    let id = send(&server, "a", "quick").await;
    let worker = language.work(&proxy.url, 1);
    let reports =
        || proxy.seen().iter().filter(|request| request.text().contains("outcome")).count();
    eventually("the repeat", async || reports() == 2).await;
    assert_eq!(outcomes_when_done(&server, "a", &id).await, json!(["done"]));
    handles_a_new_message(&server).await;
    assert_eq!(worker.starts(2).await.len(), 2);
}

pub(super) async fn so_is_one_that_meets_a_proxys_own_page(language: Language) {
    let server = Server::with("").await;
    let proxy = go_between(&server, once("outcome", Handling::NoRoute)).await;
    let id = send(&server, "a", "quick").await;
    let _worker = language.work(&proxy.url, 1);
    assert_eq!(outcomes_when_done(&server, "a", &id).await, json!(["done"]));
    handles_a_new_message(&server).await;
}

pub(super) async fn a_send_whose_reply_is_lost_is_repeated_and_not_doubled(language: Language) {
    let server = Server::with("").await;
    let proxy = go_between(&server, once("messages", Handling::LoseReply)).await;
    let ids = language.send(&proxy.url, 50).await;
    assert_eq!(proxy.seen().len(), 2, "one request for all, and its repeat");
    let stored = server.get("a/messages").await["messages"].take();
    assert_eq!(column(&stored, "id"), json!(ids));
    assert_eq!(column(&stored, "body"), json!(Vec::from_iter(0..50)));
}

pub(super) async fn an_unknown_type_waits_and_a_failure_ends_no_worker(language: Language) {
    let server = Server::with("[queues.a]\nmax_failures = 1").await;
    let unknown =
        server.send("a", json!([{ "body": "x", "type": "newer" }, { "body": "x" }])).await;
    let failing = send(&server, "a", "fail").await;
    let last = send(&server, "a", "quick").await;
    let mut worker = language.work_with(&server.url, &["1", "1h", "drained"]);
    assert!(worker.process.exit().await.success());

    assert_eq!(worker.starts(2).await, [&*failing, &last]);
    assert!(text(&server.record("a", &failing).await["last_error"]).contains("it went wrong"));
    for id in &unknown {
        let record = server.record("a", id).await;
        assert_eq!(
            (text(&record["history"][0]["outcome"]), &record["failures"]),
            ("not_ready", &json!(0))
        );
        assert!(text(&record["last_error"]).contains("no handler for the type"), "{record}");
    }
}

pub(super) async fn a_drain_waits_for_its_retries_though_what_it_passed_over_is_gone(
    language: Language,
) {
    let policy = "max_failures = 2\nretry = { not_ready.base = '1h', failed.base = '3s' }";
    let server = Server::with(&format!("[queues.a]\n{policy}")).await;
    send(&server, "a", "hold").await;
    let unknown = server.send("a", json!([{ "body": "x", "type": "newer" }])).await;
    let mut worker = language.work_with(&server.url, &["2", "1h", "drained"]);
    server.has("a", 1, "retrying").await;
    server.post("a/cancel", json!({ "ids": unknown })).await;
    let failing = send(&server, "a", "fail").await;
    worker.release();
    assert!(worker.process.exit().await.success());
    assert_eq!(server.record("a", &failing).await["state"], "dead");
}

pub(super) async fn a_drain_waits_for_a_follow_up_that_is_on_its_way(language: Language) {
    let server = Server::with("[defaults.'*']\nlimits.messages = 1").await;
    // A drain doesn't wait for these, and they keep the follow-ups out. The worker doesn't serve the second queue.
    let filler = json!([{ "body": "x", "delay": "1h" }]);
    let in_b = server.send("b", filler.clone()).await;
    server.send("other", filler).await;
    send(&server, "a", "parent").await;
    let mut report = crate::jobs::done(&server.claim("a", json!({})).await[0]);
    let follow_up = |queue| json!({ "queue": queue, "body": "quick", "type": "known" });
    report["then"] = json!(["b", "other"].map(follow_up));
    server.post("a/settle", json!({ "results": [report] })).await;

    let proxy = go_between(&server, |_| Handling::PassOn).await;
    let mut worker = language.work_with(&proxy.url, &["1", "1h", "drained"]);
    let claims = || proxy.seen().iter().filter(|request| request.path == "/v1/claim").count();
    eventually("a third claim", async || claims() >= 3).await;
    server.post("b/cancel", json!({ "ids": in_b })).await;
    assert!(worker.process.exit().await.success());
    assert_eq!(server.get("b").await["counts"]["done"], 1);
}

pub(super) async fn it_holds_only_what_it_runs_and_extends_and_reports_all_together(
    language: Language,
) {
    let server = Server::with("").await;
    let proxy = go_between(&server, |_| Handling::PassOn).await;
    for queue in ["a", "b"].repeat(5) {
        send(&server, queue, "hold").await;
    }
    let worker = language.work(&proxy.url, 4);
    let extension = until("an extension", async || {
        proxy.seen().into_iter().find(|request| request.path.ends_with("/extend"))
    })
    .await;
    assert_eq!(list(&json_of(&extension)["leases"]).len(), 4);
    for queue in ["a", "b"] {
        assert_eq!(server.get(queue).await["counts"]["leased"], 2);
    }

    worker.release();
    for queue in ["a", "b"] {
        server.has(queue, 5, "done").await;
    }
    let first_report =
        proxy.seen().into_iter().find(|request| request.text().contains("outcome")).unwrap();
    assert_eq!(first_report.path, "/v1/claim");
}

pub(super) async fn no_report_waits_behind_a_long_poll(language: Language) {
    let server = Server::with("").await;
    let is_poll = |request: &Seen| {
        let wait = json_of(request)["wait"].take();
        !wait.is_null() && wait != 0 && wait != "0s"
    };
    let proxy =
        go_between(
            &server,
            move |request| if is_poll(request) { Handling::Hang } else { Handling::PassOn },
        )
        .await;
    let id = send(&server, "a", "hold").await;
    let worker = language.work(&proxy.url, 2);
    let polls = || proxy.seen().iter().filter(|request| is_poll(request)).count();
    eventually("a poll", async || polls() == 1).await;
    worker.release();
    outcomes_when_done(&server, "a", &id).await;
    let report =
        proxy.seen().into_iter().find(|request| request.text().contains("outcome")).unwrap();
    assert_eq!((report.path.as_str(), polls()), ("/v1/settle", 1));
}

pub(super) async fn a_wrong_token_or_no_server_ends_it_at_once(language: Language) {
    let server = Server::with("[[tokens]]\ntoken = 'a-token-of-a-worker'\nscopes = ['work']").await;
    let nobody = format!("http://127.0.0.1:{},http://127.0.0.1:{}", free_port(), free_port());
    for (url, words) in [(&server.url, "token"), (&nobody, "no server answers at http://127.0.0.1")]
    {
        let mut worker = language.work(url, 1);
        assert!(!worker.process.exit().await.success());
        assert!(worker.log().contains(words), "{}", worker.log());
    }
}
