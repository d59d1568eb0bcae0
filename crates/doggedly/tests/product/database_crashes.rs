//! PostgreSQL itself crashes under the store.
//!
//! The database is set up so that a crash loses every commit that didn't wait for its log to be written. And since a
//! node's memory would hide such a loss, the node is killed too before the tests look at what is left.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use fastrand::Rng;
use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

/// Nothing writes the log in the background for ten seconds, so an asynchronous commit stays in memory.
const LAZY_LOG: [&str; 3] = ["--wal_writer_delay=10s", "--bgwriter_delay=10s", "--autovacuum=off"];
const ASYNCHRONOUS: &str = "--synchronous_commit=off";

/// A node on a database whose commits are asynchronous unless a transaction says otherwise.
struct AsynchronousStore {
    postgres: Postgres,
    settings: Vec<&'static str>,
    server: Server,
    /// How many crashes lost an ordinary commit that came just before.
    lossy_crashes: usize,
}

impl AsynchronousStore {
    /// `way` is as for [`Postgres::reached_by`]. `statement` and `settings` say where commits are made asynchronous.
    async fn start(way: &str, statement: &str, settings: &[&'static str]) -> Self {
        let (mut postgres, url) = Postgres::reached_by(way).await;
        sql(&connect(&postgres.url()).await, "CREATE TABLE canaries (id int)").await;
        sql(&connect(&postgres.admin_url("app")).await, statement).await;
        let settings = [&LAZY_LOG, settings].concat();
        postgres.restart(&settings).await;
        // A renewal of the node's lease would write the log, and with it all commits before.
        let mut server = node(&url, "1h", "");
        server.start().await;
        Self { postgres, settings, server, lossy_crashes: 0 }
    }

    /// Crashes the database and the node, and starts both again.
    async fn crash(&mut self) {
        let app = connect(&self.postgres.url()).await;
        let canary = "INSERT INTO canaries SELECT count(*) FROM canaries RETURNING id";
        let canary: i32 = app.query_one(canary, &[]).await.unwrap().get(0);
        self.postgres.stop();
        self.server.process = None;
        self.postgres.restart(&self.settings).await;
        let app = connect(&self.postgres.url()).await;
        let found = app.query("SELECT FROM canaries WHERE id = $1", &[&canary]).await.unwrap();
        self.lossy_crashes += usize::from(found.is_empty());
        self.server.start().await;
    }

    async fn keeps_each_step_through_a_crash(mut self) {
        self.server.put("q", json!({ "lease": "1h" })).await;
        self.crash().await;
        assert_eq!(self.server.get("q").await["policy"]["lease"], "1h");

        let id = &self.server.send_bodies("q", ["x"]).await[0];
        self.crash().await;
        assert_eq!(self.server.record("q", id).await["state"], "ready");

        let deliveries = self.server.claim("q", json!({})).await;
        self.crash().await;
        assert_eq!(self.server.record("q", id).await["state"], "leased");

        self.server.settle("q", list(&deliveries), "done").await;
        self.crash().await;
        assert_eq!(self.server.record("q", id).await["state"], "done");

        self.server.call("DELETE", "q", Value::Null).await;
        self.crash().await;
        self.server.refuses("GET", "q", "", 404, "not_found").await;

        assert!(self.lossy_crashes > 0, "no crash lost an ordinary commit, so this proves nothing");
    }
}

#[tokio::test]
async fn commits_are_synchronous_though_the_servers_are_not() {
    let store = AsynchronousStore::start("postgres", "", &[ASYNCHRONOUS]).await;
    store.keeps_each_step_through_a_crash().await;
}

#[tokio::test]
async fn commits_are_synchronous_though_the_databases_are_not() {
    let statement = "ALTER DATABASE app SET synchronous_commit = off";
    let store = AsynchronousStore::start("postgres", statement, &[]).await;
    store.keeps_each_step_through_a_crash().await;
}

#[tokio::test]
async fn commits_are_synchronous_though_the_roles_are_not_also_through_pgbouncer() {
    let statement = "ALTER ROLE app SET synchronous_commit = off";
    let store = AsynchronousStore::start("pgbouncer", statement, &[]).await;
    store.keeps_each_step_through_a_crash().await;
}

/// Producers and workers on one queue, and what they have been told.
struct Load {
    url: String,
    http: reqwest::Client,
    sending: Cell<bool>,
    working: Cell<bool>,
    /// The ids of the messages whose send was acknowledged, that were delivered, and whose `done` was acknowledged.
    sent: RefCell<BTreeSet<String>>,
    delivered: RefCell<BTreeSet<String>>,
    done: RefCell<BTreeSet<String>>,
}

impl Load {
    /// Enough that a crash finds messages in each state.
    const BACKLOG: usize = 50;

    fn on(server: &Server) -> Self {
        Self {
            url: format!("{}/v1/queues/q", server.url),
            http: server.http.clone(),
            sending: true.into(),
            working: true.into(),
            sent: RefCell::default(),
            delivered: RefCell::default(),
            done: RefCell::default(),
        }
    }

    async fn post(&self, route: &str, body: Value) -> Value {
        until("the node to answer", async || {
            let request = self.http.post(format!("{}/{route}", self.url)).body(body.to_string());
            let response = request.send().await.ok()?;
            let status = response.status().as_u16();
            let reply = response.text().await.ok()?;
            assert!(status == 200 || status == 503, "{route}: {status} {reply}");
            (status == 200).then(|| serde_json::from_str(&reply).unwrap())
        })
        .await
    }

    async fn produce(&self) {
        while self.sending.get() {
            let reply = self.post("messages", json!({ "messages": [{ "body": "x" }] })).await;
            let id = text(&reply["results"][0]["id"]);
            assert!(self.sent.borrow_mut().insert(id.into()), "two sends got the id {id}");
            let has_room = || self.sent.borrow().len() < self.done.borrow().len() + Self::BACKLOG;
            eventually("room", async || has_room() || !self.sending.get()).await;
        }
    }

    async fn work(&self) {
        while self.working.get() {
            // A reply may be slow, so only a claim that began after a `done` can prove that its message came back.
            let done_before = self.done.borrow().clone();
            let reply = self.post("claim", json!({ "wait": 0.1 })).await;
            let Some(delivery) = list(&reply["messages"]).first() else { continue };
            let id = text(&delivery["id"]);
            assert!(!done_before.contains(id), "{id} came back after it was done");
            self.delivered.borrow_mut().insert(id.into());
            let results = json!([{ "receipt": delivery["receipt"], "outcome": "done" }]);
            let reply = self.post("settle", json!({ "results": results })).await;
            if reply["results"][0]["state"] == "done" {
                self.done.borrow_mut().insert(id.into());
            }
        }
    }
}

#[tokio::test]
async fn crashes_under_load_lose_nothing_acknowledged_and_bring_back_nothing_done() {
    let mut rng = Rng::with_seed(number_from("CRASH_SEED", fastrand::u64(..)));
    let settings = [&LAZY_LOG[..], &[ASYNCHRONOUS]].concat();
    let mut postgres = Postgres::start().await;
    postgres.restart(&settings).await;
    let mut server =
        node(&postgres.url(), "10s", "[queues.q]\nlease = '1s'\nkeep_done_count = 1000000");
    server.start().await;
    let load = Load::on(&server);

    let producers = join_all((0..4).map(|_| load.produce()));
    let workers = join_all((0..4).map(|_| load.work()));
    let story = async {
        let crashes = async {
            for node_crashes_too in [false, true, false, true] {
                let enough = load.done.borrow().len() + rng.usize(50..150);
                eventually("work between crashes", async || load.done.borrow().len() > enough)
                    .await;
                postgres.stop();
                if node_crashes_too {
                    server.process = None;
                }
                postgres.restart(&settings).await;
                if node_crashes_too {
                    server.start().await;
                }
            }
            load.sending.set(false);
        };
        tokio::join!(crashes, producers);
        let is_empty = async || server.get("q/messages").await["messages"] == json!([]);
        eventually("the queue to drain", is_empty).await;
        load.working.set(false);
    };
    tokio::join!(story, workers);

    let lost: Vec<_> = load.sent.take().difference(&load.delivered.take()).cloned().collect();
    assert!(lost.is_empty(), "acknowledged, and never delivered: {lost:?}");
    for id in load.done.take() {
        assert_eq!(server.record("q", &id).await["state"], "done");
    }
}
