//! What is done to the cluster. Each fault must be seen to fire, or the test fails.

use std::time::Duration;

use doggedly_client::Timestamp;
use fastrand::Rng;
use rustix::process::Signal;

use super::QUEUES;
use super::clients::Clients;
use super::failures::Outage;
use crate::harness::*;

const SENDS_BETWEEN_FAULTS: usize = 40;
/// What every commit of a queue says to the database.
const COMMIT: &str = "doggedly.append";
/// Every request has this in it.
const ANYTHING: &str = "";

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Freeze,
    Stop,
    CutOffFromDatabase,
    LoseReplyToCommit,
    CommitLate,
    CrashDatabase,
}

/// Each round has every kind of fault once, in a random order.
pub(super) async fn break_things(
    cluster: &mut Nodes,
    clients: &Clients,
    mut rng: Rng,
    rounds: u64,
) -> Vec<Outage> {
    let mut outages = Vec::new();
    for _ in 0..rounds {
        let mut faults = [
            Fault::Kill,
            Fault::Freeze,
            Fault::Stop,
            Fault::CutOffFromDatabase,
            Fault::LoseReplyToCommit,
            Fault::CommitLate,
            Fault::CrashDatabase,
        ];
        rng.shuffle(&mut faults);
        for fault in faults {
            let sent = clients.history().sent.len();
            eventually("work between faults", async || {
                clients.history().sent.len() > sent + SENDS_BETWEEN_FAULTS
            })
            .await;
            // Some are shorter than a lease, and some longer.
            let length = Duration::from_millis(rng.u64(1000..3000));
            let outage =
                until("a fault to fire", async || strike(cluster, clients, fault, length).await);
            outages.push(outage.await);
        }
    }
    outages
}

/// Does a fault to the owner of a queue of which a worker holds a message, and undoes the fault after `length`.
/// Returns `None` if that node gave up its queues before the fault could fire.
async fn strike(
    cluster: &mut Nodes,
    clients: &Clients,
    fault: Fault,
    length: Duration,
) -> Option<Outage> {
    let queue = clients.begin_long_job().await;
    let looked_at = Timestamp::now();
    let placement = clients.placement().await;
    let Some(node) = placement.iter().position(|queues| queues.contains(&queue)) else {
        clients.end_long_job(0);
        return None;
    };
    println!(
        "{looked_at} {fault:?} for {length:?}: node {node}, with queues {:?}",
        placement[node]
    );

    let proxy = &cluster.proxies[node];
    match fault {
        Fault::Kill => cluster.nodes[node].process = None,
        Fault::Freeze => cluster.nodes[node].signal(Signal::STOP),
        Fault::Stop => cluster.nodes[node].stop().await,
        Fault::CutOffFromDatabase => proxy.swallow_from(ANYTHING, Lands::Never),
        Fault::LoseReplyToCommit => proxy.swallow_from(COMMIT, Lands::AtOnce),
        Fault::CommitLate => proxy.swallow_from(COMMIT, Lands::Late),
        Fault::CrashDatabase => cluster.postgres.stop(),
    }
    clients.end_long_job(node);
    if let Fault::CutOffFromDatabase | Fault::LoseReplyToCommit | Fault::CommitLate = fault {
        // A node that is still handing queues to one that has just come back may never commit again.
        let owns_nothing = async || clients.placement().await[node].is_empty();
        tokio::select! {
            () = proxy.springs() => {}
            () = eventually("the proxy to swallow", owns_nothing) => {
                proxy.heal();
                return None;
            }
        }
    }
    let outage = Outage {
        node,
        queues: match fault {
            Fault::CrashDatabase => (0..QUEUES).collect(),
            _ => placement[node].clone(),
        },
        looked_at,
        began: Timestamp::now(),
        owner_runs_on: !matches!(fault, Fault::Kill | Fault::Freeze | Fault::Stop),
    };

    let shows = async {
        match fault {
            Fault::Kill | Fault::Freeze | Fault::Stop => {
                assert!(
                    !clients.passes(node, "/healthz").await,
                    "{fault:?} left the node answering"
                );
            }
            Fault::CrashDatabase => {
                let is_unready = async || !clients.passes(node, "/readyz").await;
                eventually("the node to miss its database", is_unready).await;
            }
            // The proxy has swallowed a request.
            Fault::CutOffFromDatabase | Fault::LoseReplyToCommit | Fault::CommitLate => {}
        }
    };
    tokio::join!(shows, tokio::time::sleep(length));

    match fault {
        Fault::Kill | Fault::Stop => cluster.nodes[node].start().await,
        Fault::Freeze => cluster.nodes[node].signal(Signal::CONT),
        Fault::CutOffFromDatabase | Fault::LoseReplyToCommit | Fault::CommitLate => proxy.heal(),
        Fault::CrashDatabase => cluster.postgres.restart(&[]).await,
    }
    Some(outage)
}
