//! Three nodes under faults. Messages come in by HTTP and through an outbox, and go out to workers and to a
//! sink. The nodes are judged by what their clients saw, and by the failures that they charged.

mod clients;
mod failures;
mod faults;
mod history;

use std::time::Duration;

use fastrand::Rng;
use futures_util::future::join_all;

use self::clients::{Clients, Entrance};
use crate::harness::*;

const NODES: usize = 3;
/// Queues are named `q0`, `q1` and so on. Workers take the first ones, and the rest have a sink.
const QUEUES: usize = 6;
const WORKER_QUEUES: usize = 4;
/// In each queue. The even ones are sent by HTTP, and the odd ones through the outbox.
const ORDER_KEYS: usize = 4;
/// How many messages of a queue may be in flight.
const LIMIT: usize = 2;
/// Of a message, and of a node.
const LEASE: Duration = Duration::from_millis(1500);

/// `database` is the URL by which this node reaches both its store and the outbox.
fn config(database: &str, receiver: &Receiver) -> String {
    let mut config = format!(
        "[[outboxes]]
         url = '{database}'
         interval = '20ms'
         timeout = '1s'
         [defaults.'*']
         lease = '{LEASE:?}'
         max_failures = 10
         keep_done_count = 1000000
         keep_done = '7d'
         retry.failed = {{ base = '5ms', max = '20ms' }}
         retry.busy = {{ base = '5ms', max = '20ms' }}
         limits.in_flight = {LIMIT}\n"
    );
    for queue in WORKER_QUEUES..QUEUES {
        config +=
            &format!("[queues.q{queue}]\nsink = {{ url = '{}', timeout = '1s' }}\n", receiver.url);
    }
    config
}

async fn start_cluster(receiver: &Receiver) -> Nodes {
    let postgres = Postgres::start().await;
    let proxies = join_all((0..NODES).map(|_| Proxy::to(postgres.port))).await;
    let mut nodes = Vec::new();
    for proxy in &proxies {
        let database = Postgres::url_at(proxy.port);
        nodes.push(node(&database, &format!("{LEASE:?}"), &config(&database, receiver)));
    }
    join_all(nodes.iter_mut().map(Server::start)).await;
    Nodes { nodes, proxies, postgres }
}

#[tokio::test]
async fn under_chaos_nothing_is_lost_doubled_or_blamed_and_no_limit_or_order_is_broken() {
    let mut rng = Rng::with_seed(number_from("CHAOS_SEED", fastrand::u64(..)));
    let rounds = number_from("CHAOS_ROUNDS", 1);
    let history = history::Shared::default();
    let receiver = clients::receiver(history.clone(), rng.fork()).await;
    let mut cluster = start_cluster(&receiver).await;
    let clients = Clients::new(&cluster, history.clone(), rng.fork()).await;

    let workers = join_all(
        (0..WORKER_QUEUES * (LIMIT + 2)).map(|worker| clients.work(worker % WORKER_QUEUES)),
    );
    let producers = join_all((0..QUEUES * ORDER_KEYS).map(|producer| {
        let key = producer / QUEUES;
        let entrance = if key.is_multiple_of(2) { Entrance::Http } else { Entrance::Outbox };
        clients.produce(producer % QUEUES, key, entrance)
    }));
    let story = async {
        let faults = async {
            let outages = faults::break_things(&mut cluster, &clients, rng, rounds).await;
            clients.stop_sending();
            outages
        };
        let (outages, _) = tokio::join!(faults, producers);
        clients.drain().await;
        outages
    };
    let (outages, _) = tokio::join!(story, workers);

    let records = clients.done_records().await;
    let mut history = history.lock().unwrap();
    history.check(LIMIT);
    failures::check(&records, &history, &outages);
}
