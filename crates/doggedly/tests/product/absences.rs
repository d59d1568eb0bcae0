//! Workers stay busy while the server or its database is away for longer than their lease.

use std::fs;

use doggedly_client::Timestamp;
use rustix::process::Signal;
use serde_json::json;

use crate::harness::*;

const POLICY: &str = "[queues.q]\nlease = '4s'\nmax_failures = 1";
/// Each job notes that it has begun, and ends when a file of its name is there.
const JOB: &str = "job=$(cat); echo $job >> begun; until [ -e $job ]; do sleep 0.02; done";

/// Starts a worker on two jobs.
async fn busy_worker(server: &Server) -> Process {
    server.send_bodies("q", ["early", "late"]).await;
    let worker = Process::spawn(&mut server.command(&[
        "work",
        "q",
        "--concurrency",
        "4",
        "--",
        "sh",
        "-c",
        JOB,
    ]));
    let begun = || fs::read_to_string(server.path("begun")).unwrap_or_default().lines().count();
    eventually("both jobs to begin", async || begun() == 2).await;
    worker
}

/// One job ends meanwhile.
async fn a_lease_passes(server: &Server) {
    fs::write(server.path("early"), "").unwrap();
    let began = Timestamp::now();
    eventually("more than a lease", async || Timestamp::now().duration_since(began).as_secs() >= 5)
        .await;
}

async fn each_is_done_once(server: &Server) {
    server.has("q", 1, "done").await;
    fs::write(server.path("late"), "").unwrap();
    server.has("q", 2, "done").await;
    let done = server.get("q/messages?state=done").await["messages"].take();
    assert_eq!(
        (column(&done, "deliveries"), column(&done, "failures")),
        (json!([1, 1]), json!([0, 0]))
    );
    assert_eq!(fs::read_to_string(server.path("begun")).unwrap().lines().count(), 2);
}

#[tokio::test]
async fn a_server_that_is_killed_costs_them_nothing() {
    let mut server = Server::with(POLICY).await;
    let _worker = busy_worker(&server).await;
    server.process = None;
    a_lease_passes(&server).await;
    server.start().await;
    each_is_done_once(&server).await;
}

#[tokio::test]
async fn a_server_that_is_frozen_costs_them_nothing() {
    let server = Server::with(POLICY).await;
    let _worker = busy_worker(&server).await;
    server.signal(Signal::STOP);
    a_lease_passes(&server).await;
    server.signal(Signal::CONT);
    each_is_done_once(&server).await;
}

#[tokio::test]
async fn a_freeze_that_ends_just_before_a_lease_does_is_an_absence_too() {
    let server = Server::with("[queues.q]\nlease = '6s'\nmax_failures = 1").await;
    let id = &server.send_bodies("q", ["x"]).await[0];
    let ends_at: Timestamp =
        text(&server.claim("q", json!({})).await[0]["lease_expires_at"]).parse().unwrap();
    server.signal(Signal::STOP);
    eventually("the lease's last moment", async || {
        ends_at.duration_since(Timestamp::now()).as_millis() < 300
    })
    .await;
    server.signal(Signal::CONT);
    let record = server.after_deliveries("q", id, 1).await;
    assert_eq!((&record["state"], &record["failures"]), (&json!("ready"), &json!(0)));
}

#[tokio::test]
async fn a_database_that_is_down_costs_them_nothing() {
    let mut postgres = Postgres::start().await;
    let mut server = node(&postgres.url(), "10s", POLICY);
    server.start().await;
    let _worker = busy_worker(&server).await;
    postgres.stop();
    a_lease_passes(&server).await;
    postgres.restart(&[]).await;
    each_is_done_once(&server).await;
}

#[tokio::test]
async fn a_push_that_a_crash_cut_off_is_repeated_with_no_failure() {
    let receiver = Receiver::start(async |seen: Seen| {
        if seen.number == 0 { std::future::pending().await } else { reply(200, &[], "") }
    })
    .await;
    let config = format!(
        "[queues.q]\nmax_failures = 1\nsink = {{ url = '{}', timeout = '5s' }}",
        receiver.url
    );
    let mut server = Server::with(&config).await;
    let id = &server.send_bodies("q", ["x"]).await[0];
    receiver.gets(1).await;
    server.start().await;
    let record = server.after_deliveries("q", id, 2).await;
    assert_eq!((&record["state"], &record["failures"]), (&json!("done"), &json!(0)));
}
