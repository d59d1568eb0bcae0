//! The producers, the workers and the sink's receiver. Each writes what it sees into the history.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use doggedly_client::Timestamp;
use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};
use tokio_postgres::Client;

use super::history::{History, Hold, Message, Report, Shared};
use super::{NODES, QUEUES};
use crate::harness::*;

/// How many messages of a key may wait for their first delivery.
const WINDOW: usize = 3;
/// Holding a message for a while is what lets an overlap show.
const LONGEST_JOB_MILLIS: u64 = 30;
const FAILING_PERCENT: usize = 14;

/// An app's own table and the outbox in one statement, which can be repeated when its outcome is unknown.
/// The row has no dedup key, so nothing but the sweep keeps it from becoming two messages.
const INSERT_ONCE: &str = "
    WITH new AS (INSERT INTO written VALUES ($1) ON CONFLICT DO NOTHING RETURNING body)
    INSERT INTO doggedly.outbox (queue, order_key, body) SELECT $2, $3, body FROM new";

#[derive(Clone, Copy)]
pub(super) enum Entrance {
    Http,
    Outbox,
}

/// A job that lasts until a fault begins, so that every fault finds a lease that is held.
#[derive(Clone, Copy, PartialEq)]
enum LongJob {
    None,
    Wanted,
    Running { queue: usize },
    Ended { report_to: usize },
}

pub(super) struct Clients {
    urls: Vec<String>,
    database_url: String,
    http: reqwest::Client,
    rng: RefCell<Rng>,
    history: Shared,
    sending: Cell<bool>,
    working: Cell<bool>,
    long_job: Cell<LongJob>,
}

impl Clients {
    pub(super) async fn new(cluster: &Nodes, history: Shared, rng: Rng) -> Self {
        let database_url = cluster.postgres.url();
        sql(&connect(&database_url).await, "CREATE TABLE written (body text PRIMARY KEY)").await;
        Self {
            urls: cluster.nodes.iter().map(|node| node.url.clone()).collect(),
            database_url,
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .timeout(Duration::from_secs(1))
                .build()
                .unwrap(),
            rng: rng.into(),
            history,
            sending: true.into(),
            working: true.into(),
            long_job: LongJob::None.into(),
        }
    }

    pub(super) fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    /// Whether a node answers a health check with 200.
    pub(super) async fn passes(&self, node: usize, check: &str) -> bool {
        let response = self.http.get(format!("{}{check}", self.urls[node])).send().await;
        response.is_ok_and(|response| response.status() == 200)
    }

    fn random(&self, below: usize) -> usize {
        self.rng.borrow_mut().usize(..below)
    }

    /// `None` for a 503, or no answer.
    async fn try_once(&self, node: usize, method: Method, path: &str, body: &str) -> Option<Value> {
        let request = self.http.request(method, format!("{}{path}", self.urls[node]));
        let response = request.body(body.to_string()).send().await.ok()?;
        let status = response.status().as_u16();
        let reply = response.text().await.ok()?;
        assert!(status == 200 || status == 503, "{path}: {status} {reply}");
        (status == 200).then(|| serde_json::from_str(&reply).unwrap())
    }

    /// Asks the node `first`, and then any until one answers.
    async fn call(&self, first: usize, method: Method, path: &str, body: &str) -> Value {
        let mut node = first;
        until("any node to answer", async || {
            let reply = self.try_once(node, method.clone(), path, body).await;
            node = self.random(NODES);
            reply
        })
        .await
    }

    async fn get(&self, path: &str) -> Value {
        self.call(self.random(NODES), Method::GET, path, "").await
    }

    async fn post(&self, queue: usize, route: &str, body: Value) -> Value {
        self.post_first_to(self.random(NODES), queue, route, body).await
    }

    async fn post_first_to(&self, node: usize, queue: usize, route: &str, body: Value) -> Value {
        let path = format!("/v1/queues/q{queue}/{route}");
        self.call(node, Method::POST, &path, &body.to_string()).await
    }

    /// The queues that each node owns.
    pub(super) async fn placement(&self) -> [Vec<usize>; NODES] {
        let mut placement: [Vec<usize>; NODES] = Default::default();
        for entry in list(&self.get("/v1/nodes").await["nodes"]) {
            let node = self.urls.iter().position(|url| url == text(&entry["address"])).unwrap();
            let names = list(&entry["queues"]).iter().map(text);
            placement[node].extend(names.map(|name| name[1..].parse::<usize>().unwrap()));
        }
        placement
    }

    /// Sends one key's messages, each once the one before is acknowledged and few enough are waiting.
    pub(super) async fn produce(&self, queue: usize, key: usize, entrance: Entrance) {
        let mut database = None;
        for number in (0..).take_while(|_| self.sending.get()) {
            let message = (queue, key, number);
            let id = match entrance {
                Entrance::Http => Some(self.send(message).await),
                Entrance::Outbox => {
                    self.insert(&mut database, message).await;
                    None
                }
            };
            self.history().sent.insert(message, id);
            if let Some(earlier) = number.checked_sub(WINDOW) {
                let earlier = (queue, key, earlier);
                let what = format!("a delivery of {earlier:?}");
                eventually(&what, async || self.history().holds.contains_key(&earlier)).await;
            }
        }
    }

    /// Returns the id that the send was acknowledged with.
    async fn send(&self, message: Message) -> String {
        let (queue, key, number) = message;
        let message = json!({ "body": message, "order_key": key.to_string(), "dedup_key": format!("{key}-{number}") });
        let reply = self.post(queue, "messages", json!({ "messages": [message] })).await;
        text(&reply["results"][0]["id"]).into()
    }

    async fn insert(&self, database: &mut Option<Client>, message: Message) {
        let (queue, key, _) = message;
        let [body, queue, key] = [json!(message).to_string(), format!("q{queue}"), key.to_string()];
        eventually("an insert into the outbox", async || {
            let client = match database.take() {
                Some(client) => client,
                None => connect(&self.database_url).await,
            };
            let inserted = client.execute(INSERT_ONCE, &[&body, &queue, &key]).await.is_ok();
            *database = inserted.then_some(client);
            inserted
        })
        .await;
    }

    /// Waits until a worker has begun a job that lasts until [`Clients::end_long_job`], and returns its queue.
    pub(super) async fn begin_long_job(&self) -> usize {
        eventually("the last long job", async || self.long_job.get() == LongJob::None).await;
        self.long_job.set(LongJob::Wanted);
        until("a long job", async || match self.long_job.get() {
            LongJob::Running { queue } => Some(queue),
            _ => None,
        })
        .await
    }

    pub(super) fn end_long_job(&self, report_to: usize) {
        self.long_job.set(LongJob::Ended { report_to });
    }

    /// Does a job. Returns its outcome and the node to tell, or `None` for a worker that dies.
    async fn do_job(&self, queue: usize) -> Option<(&'static str, usize)> {
        if self.long_job.get() == LongJob::Wanted {
            self.long_job.set(LongJob::Running { queue });
            let node = until("a fault", async || match self.long_job.get() {
                LongJob::Ended { report_to } => Some(report_to),
                _ => None,
            })
            .await;
            self.long_job.set(LongJob::None);
            return Some(("done", node));
        }
        let millis = self.rng.borrow_mut().u64(..LONGEST_JOB_MILLIS);
        tokio::time::sleep(Duration::from_millis(millis)).await;
        let outcome = match self.random(100) {
            0 => return None,
            1..=FAILING_PERCENT => "failed",
            _ => "done",
        };
        Some((outcome, self.random(NODES)))
    }

    pub(super) async fn work(&self, queue: usize) {
        while self.working.get() {
            let claimed = self.post(queue, "claim", json!({ "wait": 0.2 })).await;
            let Some(delivery) = list(&claimed["messages"]).first() else { continue };
            let expires_at = text(&delivery["lease_expires_at"]).parse().unwrap();
            let mut hold = Hold {
                id: text(&delivery["id"]).into(),
                number: delivery["deliveries"].as_u64().unwrap(),
                from: Timestamp::now(),
                until: expires_at,
                report: None,
                acknowledged: false,
            };
            if let Some((outcome, node)) = self.do_job(queue).await {
                let at = Timestamp::now();
                hold.until = expires_at.min(at);
                hold.report = Some(Report { outcome, at, node: Some(node) });
                let results = json!([{ "receipt": delivery["receipt"], "outcome": outcome }]);
                let settled =
                    self.post_first_to(node, queue, "settle", json!({ "results": results })).await;
                hold.acknowledged = outcome == "done"
                    && settled["results"][0]["state"] == "done"
                    && Timestamp::now() < expires_at;
            }
            self.history().holds.entry(message_in(&delivery["body"])).or_default().push(hold);
        }
    }

    pub(super) fn stop_sending(&self) {
        self.sending.set(false);
    }

    /// Waits until the outbox and all queues are empty, and then has the workers end.
    pub(super) async fn drain(&self) {
        rows(&connect(&self.database_url).await, "doggedly.outbox", 0).await;
        for queue in 0..QUEUES {
            eventually("the queues to drain", async || {
                let left = self.get(&format!("/v1/queues/q{queue}/messages")).await;
                let left = list(&left["messages"]);
                assert!(left.iter().all(|record| record["state"] != "dead"), "dead: {left:?}");
                left.is_empty()
            })
            .await;
        }
        self.working.set(false);
    }

    /// The nodes' records of all the messages that are done.
    pub(super) async fn done_records(&self) -> Vec<Value> {
        let mut records = Vec::new();
        for queue in 0..QUEUES {
            let mut cursor = String::new();
            loop {
                let page =
                    self.get(&format!("/v1/queues/q{queue}/messages?state=done{cursor}")).await;
                records.extend_from_slice(list(&page["messages"]));
                let Some(next) = page["cursor"].as_str() else { break };
                cursor = format!("&cursor={next}");
            }
        }
        records
    }
}

/// The message that a body names. A body that came through the outbox is text.
pub(super) fn message_in(body: &Value) -> Message {
    match body {
        Value::String(text) => serde_json::from_str(text).unwrap(),
        _ => serde_json::from_value(body.clone()).unwrap(),
    }
}

/// What the sinks push to. It takes as long, and fails as often, as a worker does.
pub(super) async fn receiver(history: Shared, rng: Rng) -> Receiver {
    let rng = Arc::new(Mutex::new(rng));
    Receiver::start(move |seen| receive(seen, history.clone(), rng.lock().unwrap().fork())).await
}

async fn receive(seen: Seen, history: Shared, mut rng: Rng) -> axum::response::Response {
    let header = |name: &str| seen.headers[name].to_str().unwrap();
    let fails = rng.usize(..100) < FAILING_PERCENT;
    let now = Timestamp::now();
    // It is written down first, since this future is dropped if the node hangs up.
    let hold = Hold {
        id: header("webhook-id").into(),
        number: header("doggedly-deliveries").parse().unwrap(),
        from: now,
        until: Timestamp::MIN,
        report: Some(Report {
            outcome: if fails { "failed" } else { "done" },
            at: now,
            node: None,
        }),
        acknowledged: false,
    };
    let message = serde_json::from_slice(&seen.body).unwrap();
    history.lock().unwrap().holds.entry(message).or_default().push(hold);
    tokio::time::sleep(Duration::from_millis(rng.u64(..LONGEST_JOB_MILLIS))).await;
    reply(if fails { 500 } else { 200 }, &[], "")
}
