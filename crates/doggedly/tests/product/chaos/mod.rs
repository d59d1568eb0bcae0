//! Three nodes under faults, judged by nothing but what their clients saw.

mod history;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use doggedly_client::Timestamp;
use fastrand::Rng;
use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};

use self::history::{History, Hold};
use crate::harness::*;

const QUEUES: usize = 4;
const ORDER_KEYS: usize = 4;
const LIMIT: usize = 2;

struct Clients {
    urls: Vec<String>,
    http: reqwest::Client,
    rng: RefCell<Rng>,
    history: RefCell<History>,
    sending: Cell<bool>,
    working: Cell<bool>,
}

impl Clients {
    fn random(&self, below: usize) -> usize {
        self.rng.borrow_mut().usize(..below)
    }

    /// Asks any node, and others until one answers.
    async fn post(&self, queue: usize, route: &str, body: Value) -> Value {
        until("any node to answer", async || {
            let url =
                format!("{}/v1/queues/q{queue}/{route}", self.urls[self.random(self.urls.len())]);
            let response = self.http.post(url).body(body.to_string()).send().await.ok()?;
            let (status, reply) = (response.status().as_u16(), response.text().await.ok()?);
            assert!(status == 200 || status == 503, "{status} {reply}");
            (status == 200).then(|| serde_json::from_str(&reply).unwrap())
        })
        .await
    }

    /// Sends one key's messages, each once the one before is acknowledged and few enough are waiting.
    async fn produce(&self, queue: usize, key: usize) {
        for number in (0..).take_while(|_| self.sending.get()) {
            let message = json!({ "body": [queue, key, number], "order_key": key.to_string(), "dedup_key": format!("{key}-{number}") });
            let sent = self.post(queue, "messages", json!({ "messages": [message] })).await;
            self.history
                .borrow_mut()
                .sent
                .insert((queue, key, number), text(&sent["results"][0]["id"]).into());
            eventually("a delivery", async || {
                number < 3 || self.history.borrow().holds.contains_key(&(queue, key, number - 3))
            })
            .await;
        }
    }

    async fn work(&self, queue: usize) {
        while self.working.get() {
            let claimed = self.post(queue, "claim", json!({ "wait": 0.2 })).await;
            let Some(delivery) = list(&claimed["messages"]).first() else { continue };
            let (from, expires_at) =
                (Timestamp::now(), text(&delivery["lease_expires_at"]).parse().unwrap());
            let mut hold = Hold {
                id: text(&delivery["id"]).into(),
                number: delivery["deliveries"].as_u64().unwrap(),
                from,
                until: expires_at,
                said_done: None,
                acknowledged: false,
            };
            // Holding it for a while is what lets an overlap show.
            tokio::time::sleep(Duration::from_millis(self.random(30) as u64)).await;
            let outcome = match self.random(100) {
                0 => None,
                1..15 => Some("failed"),
                _ => Some("done"),
            };
            if let Some(outcome) = outcome {
                hold.until = expires_at.min(Timestamp::now());
                hold.said_done = (outcome == "done").then(Timestamp::now);
                let settled = self.post(queue, "settle", json!({ "results": [{ "receipt": delivery["receipt"], "outcome": outcome }] })).await;
                hold.acknowledged = outcome == "done"
                    && settled["results"][0]["state"] == "done"
                    && Timestamp::now() < expires_at;
            }
            let message = serde_json::from_value(delivery["body"].clone()).unwrap();
            self.history.borrow_mut().holds.entry(message).or_default().push(hold);
        }
    }
}

/// Each round has every kind of fault once, in a random order.
async fn break_things(cluster: &mut Nodes, clients: &Clients, mut rng: Rng, rounds: u64) {
    for _ in 0..rounds {
        let mut faults = [
            "kill",
            "freeze",
            "stall",
            "lose a reply",
            "commit late",
            "restart the database",
            "stop",
        ];
        rng.shuffle(&mut faults);
        for fault in faults {
            let sent = clients.history.borrow().sent.len();
            eventually("work between faults", async || {
                clients.history.borrow().sent.len() > sent + 40
            })
            .await;
            let (node, length) = (rng.usize(..3), Duration::from_millis(rng.u64(1000..3000)));
            println!("{} {fault}: node {node}, {length:?}", Timestamp::now());
            match fault {
                "kill" => cluster.nodes[node].process = None,
                "freeze" => cluster.nodes[node].signal(Signal::STOP),
                "stall" => cluster.proxies[node].swallow_from("BEGIN", Lands::Never),
                "lose a reply" => {
                    cluster.proxies[node].swallow_from("doggedly.write", Lands::AtOnce)
                }
                "commit late" => cluster.proxies[node].swallow_from("doggedly.write", Lands::Late),
                "restart the database" => cluster.postgres.restart(&[]).await,
                _ => cluster.nodes[node].stop().await,
            }
            tokio::time::sleep(length).await;
            cluster.proxies[node].heal();
            match &cluster.nodes[node].process {
                Some(process) => process.signal(Signal::CONT),
                None => cluster.nodes[node].start().await,
            }
        }
    }
}

#[tokio::test]
async fn under_chaos_nothing_is_lost_or_doubled_and_no_limit_or_order_is_broken() {
    let (mut rng, rounds) = (
        Rng::with_seed(number_from("CHAOS_SEED", fastrand::u64(..))),
        number_from("CHAOS_ROUNDS", 1),
    );
    let policy = format!(
        "[defaults.'*']\nlease = '1500ms'\nmax_failures = 'unlimited'\nretry.failed = {{ base = '5ms', max = '20ms' }}\nlimits.in_flight = {LIMIT}"
    );
    let mut cluster = Nodes::start(3, "1500ms", &policy).await;
    let clients = Clients {
        urls: cluster.nodes.iter().map(|node| node.url.clone()).collect(),
        http: reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .timeout(Duration::from_secs(1))
            .build()
            .unwrap(),
        rng: rng.fork().into(),
        history: RefCell::default(),
        sending: true.into(),
        working: true.into(),
    };
    let workers = join_all((0..QUEUES * (LIMIT + 2)).map(|worker| clients.work(worker % QUEUES)));
    let producers = join_all(
        (0..QUEUES * ORDER_KEYS)
            .map(|producer| clients.produce(producer % QUEUES, producer / QUEUES)),
    );
    let story = async {
        let faults = async {
            break_things(&mut cluster, &clients, rng, rounds).await;
            clients.sending.set(false);
        };
        tokio::join!(faults, producers);
        for queue in 0..QUEUES {
            let is_empty = async || {
                cluster.nodes[0].raw("GET", &format!("q{queue}/messages"), "").await.1
                    == r#"{"messages":[]}"#
            };
            eventually("the queues to drain", is_empty).await;
        }
        clients.working.set(false);
    };
    tokio::join!(story, workers);
    clients.history.into_inner().check(LIMIT);
}
