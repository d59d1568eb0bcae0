//! `doggedly work`.

use std::fs;

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_exit_code_is_the_outcome_and_the_end_of_standard_error_is_kept() {
    let server = Server::with(
        "[queues.q]\nmax_failures = 2\nretry = { failed.base = '1ms', not_ready.base = '1ms' }",
    )
    .await;
    let scripts = [
        "echo $DOGGEDLY_MESSAGE_TAG",
        "[ $DOGGEDLY_MESSAGE_DELIVERIES = 4 ] || exit 75",
        "exit 65",
        "seq 9000 >&2; exit 3",
    ];
    let ids = server
        .send(
            "q",
            scripts
                .iter()
                .map(|script| json!({ "body": script, "tag": "$(touch injected)" }))
                .collect(),
        )
        .await;
    assert_eq!(
        server.cli(&["work", "q", "--drain", "--concurrency", "3", "--", "sh"]).await.ok(),
        "$(touch injected)\n"
    );

    let dead = server.get("q/messages").await["messages"].take();
    assert_eq!(column(&dead, "dead_reason"), json!(["rejected", "max_failures"]));
    assert!(
        text(&dead[1]["last_error"]).starts_with("exit 3: ")
            && text(&dead[1]["last_error"]).ends_with("8999\n9000")
    );
    assert!(!server.path("injected").exists());
    assert_eq!(server.record("q", &ids[1]).await["deliveries"], 4);
}

#[tokio::test]
async fn a_command_that_outlasts_its_timeout_has_failed() {
    let server = Server::with("[queues.q]\nmax_failures = 1").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    server.cli(&["work", "q", "--drain", "--timeout", "100ms", "--", "sleep", "600"]).await.ok();
    let record = server.record("q", &id).await;
    assert!(
        record["state"] == "dead" && text(&record["last_error"]).contains("timeout"),
        "{record}"
    );
}

/// Starts a worker on a command that never ends, and returns the id of a process that this started.
async fn stuck_worker(server: &Server, grace: &str) -> (Process, Pid) {
    let worker = Process::spawn(&mut server.command(&[
        "work",
        "q",
        "--grace",
        grace,
        "--",
        "sh",
        "-c",
        "sleep 600 & echo $! > pid; wait",
    ]));
    let pid = until("the command", async || {
        fs::read_to_string(server.path("pid")).ok()?.trim().parse().ok()
    })
    .await;
    (worker, Pid::from_raw(pid).unwrap())
}

async fn ends(pid: Pid) {
    let is_zombie =
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    eventually("the command to end", async || test_kill_process(pid).is_err() || is_zombie()).await;
}

#[tokio::test]
async fn the_lease_is_extended_while_the_command_runs_and_a_cancel_stops_it() {
    let server = Server::with("[queues.q]\nlease = '1h'").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let (_worker, pid) = stuck_worker(&server, "1h").await;
    let first = server.record("q", &id).await;
    let extended = until("an extension", async || {
        Some(server.record("q", &id).await)
            .filter(|now| now["lease_expires_at"] != first["lease_expires_at"])
    })
    .await;
    assert_eq!((text(&extended["state"]), &extended["deliveries"]), ("leased", &json!(1)));
    server.cli(&["cancel", "q", &id]).await.ok();
    ends(pid).await;
    eventually("the quota to be free", async || server.get("q").await["in_flight"] == 0).await;
}

#[tokio::test]
async fn on_sigterm_what_does_not_finish_in_time_is_handed_back() {
    let server = Server::with("").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let (mut worker, pid) = stuck_worker(&server, "10ms").await;
    worker.signal(Signal::TERM);
    assert!(worker.exit().await.success());
    ends(pid).await;
    let record = server.record("q", &id).await;
    assert_eq!((text(&record["state"]), &record["failures"]), ("ready", &json!(0)));
}

#[tokio::test]
async fn a_worker_drains_only_its_lanes_and_a_missing_command_costs_no_failure() {
    let server = Server::with("").await;
    server.send("q", json!([{ "body": "a", "lane": "a" }, { "body": "b", "lane": "b" }])).await;
    server.cli(&["work", "q", "--", "./missing"]).await.fails(1, "./missing can't be run");
    assert_eq!(
        server.cli(&["work", "q", "--lanes", "b,c", "--drain", "--", "cat"]).await.ok(),
        "b"
    );
    assert_eq!(column(&server.get("q/messages").await["messages"], "failures"), json!([0]));

    server.send_bodies("q", ["in no lane"]).await;
    server.cli(&["work", "q", "--lanes", "", "--", "cat"]).await.fails(2, "--no-lane");
    let printed = server.cli(&["work", "q", "--no-lane", "--drain", "--", "cat"]).await.ok();
    assert_eq!(printed, "in no lane");
}

#[tokio::test]
async fn a_sigterm_that_reaches_the_command_too_costs_no_failure_and_one_to_the_command_alone_does()
{
    let server = Server::with("[queues.q]\nretry.failed.base = '1ms'").await;
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    let script = "[ $DOGGEDLY_MESSAGE_DELIVERIES = 1 ] || kill -TERM $PPID; kill -TERM $$";
    server.cli(&["work", "q", "--", "sh", "-c", script]).await.ok();
    let record = server.record("q", &id).await;
    // A claim that was under way may get the message once more, and hand it back.
    let mut outcomes = list(&column(&record["history"], "outcome")).to_vec();
    outcomes.dedup();
    assert_eq!(outcomes, ["failed", "not_ready"]);
    assert_eq!((text(&record["state"]), &record["failures"]), ("ready", &json!(1)));
}
