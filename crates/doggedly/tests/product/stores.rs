//! One suite for every store: a scheduler's changes go to the store and to a plain model, which must agree.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use doggedly_client::Outcome;
use doggedly_core::{
    Attachment, Change, Claim, Content, Exchange, FollowUp, Form, Keys, Loader, Message, Metadata,
    Note, Policy, Progress, Queue, Received, Seq, Stored, Time, Verdict,
};
use doggedly_log::{Folder, Options};
use doggedly_store::database::Database;
use doggedly_store::{
    Commit, Embedded, Found, History, Opened, QueueRecord, QueueStore, Settings, Store,
};
use fastrand::Rng;
use futures_util::future::try_join_all;
use serde_json::json;

use crate::harness::{Postgres, connect, number_from};

#[derive(Default)]
struct Model {
    messages: BTreeMap<Seq, (Message, Option<Progress>, History)>,
    notes: BTreeMap<u64, Note>,
}

impl Model {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Insert(seq, message) => {
                drop(self.messages.insert(seq, (*message, None, History::default())))
            }
            Change::Progress(seq, progress) => {
                self.messages.get_mut(&seq).unwrap().1 = Some(progress)
            }
            Change::Attempt(seq, attempt) => {
                let attempts = &mut self.messages.get_mut(&seq).unwrap().2.attempts;
                attempts.push(*attempt);
                attempts.drain(..attempts.len().saturating_sub(10));
            }
            Change::Error(seq, error) => {
                self.messages.get_mut(&seq).unwrap().2.last_error = Some(error)
            }
            Change::Attach(seq, attachment) => {
                let history = &mut self.messages.get_mut(&seq).unwrap().2;
                match attachment {
                    Attachment::Result(json) if json.is_empty() => history.result = None,
                    Attachment::Result(json) => history.result = Some(json),
                    Attachment::Checkpoint(json) => history.checkpoint = Some(json),
                    Attachment::FirstFailure(attempt) => history.first_failure = Some(*attempt),
                }
            }
            Change::Damaged(..) => unreachable!("nothing is damaged here"),
            Change::Delete(seq) => drop(self.messages.remove(&seq)),
            Change::Note(number, note) => drop(self.notes.insert(number, note)),
            Change::DropNote(number) => drop(self.notes.remove(&number)),
        }
    }

    fn load(&self, mut loader: Loader) -> Queue {
        for (&seq, (message, progress, _)) in &self.messages {
            loader.add(&Stored::Message(seq, message.metadata.clone(), progress.clone()));
        }
        self.notes
            .iter()
            .for_each(|(&number, note)| loader.add(&Stored::Note(number, note.clone())));
        loader.finish()
    }

    /// All that a loaded queue shows of what the model has.
    fn seen_in(&self, queue: &Queue) -> String {
        let views: Vec<_> =
            self.messages.values().map(|(message, ..)| queue.get(message.metadata.id)).collect();
        format!(
            "{views:?} {:?} {:?} {:?}",
            queue.figures(),
            queue.ended_keys(None, usize::MAX),
            queue.mark("source")
        )
    }
}

fn message(rng: &mut Rng, now: Time) -> Message {
    let [order_key, dedup_key, tag] =
        [(); 3].map(|()| rng.bool().then(|| format!("k'\"\\é{}", rng.u8(..))));
    let metadata = Metadata {
        created_at: now.timestamp(),
        lane: ["", "a", "b"][rng.usize(..3)].into(),
        weight: rng.u32(1..3),
        reply_bytes: 1,
        message_type: rng.bool().then(|| "t'é".into()),
        priority: rng.i8(-10..=10),
        max_failures: std::num::NonZeroU32::new(rng.u32(..40)),
        replaces_duplicate: dedup_key.is_some() && rng.bool(),
        keys: Keys::of(order_key.as_deref(), dedup_key.as_deref(), tag.as_deref()),
        ..Metadata::default()
    };
    let headers = Vec::from_iter(rng.bool().then(|| ("x-a".into(), "\"{}".into())));
    let body = (0..rng.usize(..3000)).map(|_| rng.u8(..)).collect();
    Message {
        metadata,
        content: Content { body, form: Form::Bytes, headers, order_key, dedup_key, tag },
    }
}

fn act(queue: &mut Queue, rng: &mut Rng) {
    (0..rng.usize(..3)).for_each(|_| drop(queue.send(message(rng, queue.now()))));
    let claim = Claim {
        max: rng.usize(1..30),
        max_bytes: usize::MAX,
        lease: None,
        worker: Some("w".into()),
        lanes: None,
    };
    for granted in queue.claim(&claim).unwrap() {
        let outcome =
            [Outcome::Done, Outcome::Accepted, Outcome::Rejected].get(rng.usize(..20)).copied();
        let verdict = Verdict {
            outcome: outcome.unwrap_or(Outcome::Failed),
            error: rng.bool().then(|| "a\0\"b".into()),
            retry_after: None,
            is_outage: false,
            result: (rng.u8(..4) == 0).then(|| format!("[{}]", rng.u64(..))),
            exchange: rng.bool().then(|| {
                Arc::new(Exchange {
                    url: "http://127.0.0.1/'é".into(),
                    status: rng.bool().then(|| rng.u16(100..600)),
                    reply: rng.bool().then(|| "<a\0\"b>".into()),
                    duration: Duration::from_micros(rng.u64(..4_000_000_000)).into(),
                })
            }),
        };
        if rng.bool() {
            queue.extend(granted.receipt, None, Some(rng.u64(..).to_string())).unwrap();
        }
        if rng.u8(..10) > 0 {
            let follow_up =
                FollowUp { destination: "next".into(), message: message(rng, queue.now()) };
            queue.settle_then(granted.receipt, &verdict, vec![follow_up]).unwrap();
        }
    }
    if let Some(shipment) = queue.begin_shipment() {
        let count = rng.usize(..=shipment.transfers.len());
        queue.end_shipment(&shipment, Ok(Received { count, room: None }));
    }
    queue.set_mark("source", rng.u64(..).to_string());
}

async fn open(store: &dyn Store, name: &str) -> (Arc<dyn QueueStore>, Settings) {
    match store.open(name, true).await.unwrap() {
        Opened::Here(queue, record) => (queue, record.settings),
        other => panic!("{other:?}"),
    }
}

async fn join(url: &str) -> doggedly_store::Postgres {
    let (database, lease) = (Database::new(url, "".as_ref()).unwrap(), Duration::from_secs(60));
    let joining = doggedly_store::Joining::reach(database, lease).await.unwrap();
    joining.migrate(None).await.unwrap();
    joining.join("here".into(), 1).await.unwrap()
}

/// `check` is called now and then, for what only one store promises.
async fn suite<S: Store>(start: impl AsyncFn() -> S, check: impl AsyncFn(&dyn QueueStore)) {
    let mut rng = Rng::with_seed(number_from("STORE_SEED", fastrand::u64(..)));
    let policy = json!({ "keep_done_count": 3, "keep_dead": "1m", "lease": "3s", "retry": { "failed": { "base": "1s", "max": "1s" } }, "limits": { "rate": "500/10s" } });
    let policy = Policy::new(&policy).unwrap();
    let (mut model, mut now, mut kept) =
        (Model::default(), Time::from_millis(1_700_000_000_000), Settings::default());
    for run in 0..5 {
        let store = start().await;
        let (queue_store, settings) = open(&store, "q").await;
        let loader = || Loader::new(policy.clone(), now, run);
        let mut queue = queue_store.load(loader(), Seq::MAX >> 1).await.unwrap().finish();
        assert_eq!((model.seen_in(&queue), settings), (model.seen_in(&model.load(loader())), kept));

        // A neighbour that comes and goes leaves nothing, and takes nothing with it.
        let (neighbour, _) = open(&store, "neighbour").await;
        assert_eq!(neighbour.messages(vec![1]).await.unwrap(), [Found::Deleted]);
        neighbour
            .clone()
            .commit(Commit {
                record: None,
                changes: vec![Change::Insert(1, Box::new(message(&mut rng, now)))],
            })
            .await
            .unwrap();
        assert_eq!(store.queues().await.unwrap(), ["neighbour", "q"]);
        neighbour.delete().await.unwrap();
        assert!(matches!(store.open("neighbour", false).await, Ok(Opened::Missing)));

        kept = Settings {
            policy: json!({ "lease": run }).as_object().unwrap().clone(),
            paused: rng.bool(),
        };
        for round in 0..12 {
            let mut under_way = VecDeque::new();
            for step in 0..rng.usize(1..6) {
                for _ in 0..rng.usize(1..3) {
                    now = Time::from_millis(now.millis() + rng.u64(..2000));
                    while !queue.advance(now) {}
                    act(&mut queue, &mut rng);
                }
                let changes = queue.take_changes();
                changes.iter().cloned().for_each(|change| model.apply(change));
                if under_way.len() == queue_store.commits_at_once() {
                    assert_eq!(under_way.pop_front().unwrap().await, Ok(()));
                }
                let record = (round % 4 == 0 && step == 0)
                    .then(|| QueueRecord { settings: kept.clone(), next_seq: queue.horizon() });
                under_way.push_back(queue_store.clone().commit(Commit { record, changes }));
            }
            try_join_all(under_way).await.unwrap();
            let seqs: Vec<Seq> = (0..queue.horizon()).rev().collect();
            let expected = seqs.iter().map(|seq| model.messages.get(seq).cloned());
            let (messages, histories): (Vec<_>, Vec<_>) = expected
                .map(|found| {
                    found.map_or((Found::Deleted, History::default()), |(message, _, history)| {
                        (Found::Sound(message), history)
                    })
                })
                .unzip();
            assert!(queue_store.messages(seqs.clone()).await.unwrap() == messages);
            assert_eq!(queue_store.histories(seqs).await.unwrap(), histories);
            if round % 3 == 0 {
                check(&*queue_store).await;
            }
        }
        if rng.bool() {
            queue_store.scrub().await.unwrap();
        }
        store.close().await.unwrap();
    }
}

#[tokio::test]
async fn the_embedded_log_keeps_what_it_is_told() {
    let folder = tempfile::tempdir().unwrap();
    let options = || Options { block_size: 64 << 10, ..Options::default() };
    let start = async || {
        Embedded::open(Arc::new(Folder::create(folder.path()).unwrap()), options()).unwrap()
    };
    suite(start, async |_| {}).await;
}

#[tokio::test]
async fn postgresql_keeps_what_it_is_told_also_through_pgbouncer() {
    for way in ["postgres", "pgbouncer"] {
        let (postgres, url) = Postgres::reached_by(way).await;
        let database = connect(&postgres.url()).await;
        let shown = async |from: &str| {
            let select = format!(
                "SELECT (queue, seq, id, state, body, form, headers::jsonb, lane, order_key, dedup_key, tag, created_at, due_at, deliveries,
                    failures, dead_reason, last_error, history, result)::text FROM doggedly.{from} ORDER BY seq"
            );
            Vec::from_iter(
                database
                    .query(&select, &[])
                    .await
                    .unwrap()
                    .iter()
                    .map(|row| row.get::<_, String>(0)),
            )
        };
        // The view reads the journal by itself, and must show what a fold will write.
        let check = async |store: &dyn QueueStore| {
            let before = shown("messages").await;
            store.scrub().await.unwrap();
            assert_eq!(before, shown("folded").await);
        };
        suite(async || join(&url).await, check).await;
    }
}
