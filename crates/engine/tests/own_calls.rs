//! A way in adds calls of its own without touching the engine. One that breaks an invariant harms only its queue.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_core::Queue;
use doggedly_engine::{
    Applied, Call, CallTable, Engine, ExportedPosition, LocalQueue, Options, Policies, Positions,
    QueueLabels, Result,
};
use doggedly_log::SimulatedDisk;
use doggedly_net::Guard;
use doggedly_store::Embedded;
use doggedly_wire::{Claim, Message};
use serde::{Deserialize, Serialize};

#[derive(Debug)]
struct NoOutboxes;

impl Positions for NoOutboxes {
    fn export(&self, _: &Queue) -> Vec<ExportedPosition> {
        Vec::new()
    }

    fn check(&self, _: &ExportedPosition) -> Result<(), String> {
        Err("there is no outbox".into())
    }

    fn import(&self, _: &mut Queue, _: ExportedPosition) {}
}

async fn start() -> Engine {
    let log = doggedly_log::Options { block_size: 64 << 10, ..Default::default() };
    let store = Embedded::open(Arc::new(SimulatedDisk::new(1)), log).unwrap();
    let options = Options {
        policies: Arc::new(Policies::new(BTreeMap::new(), BTreeMap::new()).unwrap()),
        auto_create: true,
        start_paused: false,
        memory_limit: None,
        max_body: 100,
        guard: Arc::new(Guard::new(([127, 0, 0, 1], 0).into())),
        max_sink_connections: 1,
        max_waiting_claims: 10,
        max_peer_calls: 0,
        queue_labels: QueueLabels::None,
        metrics_sources: Vec::new(),
        positions: Arc::new(NoOutboxes),
        calls: CallTable::default(),
    };
    Engine::standalone(Arc::new(store), "here".into(), options).await.unwrap()
}

/// Changes the queue's memory, and panics before that can be stored.
#[derive(Serialize, Deserialize)]
struct BreakInvariant;

impl Call for BreakInvariant {
    type Output = ();
    const NAME: &str = "break";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        queue
            .run(|queue| {
                queue.scheduler.set_paused(true);
                panic!("an invariant is broken")
            })
            .await
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_panic_has_its_queue_loaded_again_and_counted_and_the_calls_behind_it_go_on() {
    let engine = start().await;
    let service = engine.service();
    let send = async |queue: &str, body: &str| {
        let queue = service.queue(queue);
        queue.send(queue.accept_each([Ok(Message::new(body))]), None).await
    };
    send("broken", "before").await.unwrap();
    send("other", "untouched").await.unwrap();

    let broken = service.queue("broken");
    let mut call = BreakInvariant;
    let (failed, behind) = tokio::join!(biased; broken.call(&mut call), send("broken", "behind"));
    assert_eq!(failed.unwrap_err().applied(), Applied::Unknown);
    behind.unwrap();

    for (queue, expected) in [("broken", &["before", "behind"][..]), ("other", &["untouched"])] {
        let claimed = service
            .queue(queue)
            .claim(Claim { max: Some(9), ..Claim::default() }, None)
            .await
            .unwrap()
            .messages;
        let bodies: Vec<_> =
            claimed.iter().map(|delivery| String::from_utf8_lossy(delivery.bytes())).collect();
        assert_eq!(bodies, expected);
    }
    let metrics = service.metrics().await.unwrap();
    assert!(metrics.contains("doggedly_queue_reloads_total{cause=\"panic\"} 1\n"), "{metrics}");
}

#[test]
fn the_release_build_unwinds_so_that_a_panic_can_be_caught() {
    assert!(!include_str!("../../../Cargo.toml").contains("panic = \"abort\""));
}
