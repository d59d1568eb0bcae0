//! What `/metrics` shows. A scrape asks no queue's task, and runs on a thread of its own.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use doggedly_wire::{Counts, DeadReason, Outcome, QueueInfo};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use crate::meters::{Counters, Meters, QueueLabels};

/// The label of the queues that have no series of their own. No queue can have this name.
const OTHERS: &str = "(others)";

type Labels = Vec<(&'static str, String)>;

/// Metrics that come from outside the engine.
pub trait MetricsSource: Debug + Send + Sync {
    /// Adds its present figures to one scrape. It may block.
    fn register(&self, registry: &mut Registry);
}

/// Figures of the server as a whole.
#[derive(Debug)]
pub(crate) struct ServerFigures {
    pub(crate) store_bytes: u64,
    pub(crate) is_store_writable: bool,
    pub(crate) is_memory_full: bool,
    pub(crate) nodes: u64,
    pub(crate) request_bytes: usize,
}

/// The gauges of one queue, or of several: amounts add up, and of the rest the worst stands.
#[derive(Debug, Default)]
struct Gauges {
    counts: Counts,
    in_flight: u64,
    transfers_waiting: u64,
    oldest_age_seconds: f64,
    oldest_accepted_seconds: f64,
    resend_lag_seconds: f64,
    is_sink_up: Option<bool>,
}

impl Gauges {
    fn add(&mut self, queue: &QueueInfo) {
        for (state, count) in queue.counts.iter() {
            if let Some(sum) = self.counts.of_mut(state) {
                *sum += count;
            }
        }
        self.in_flight += queue.in_flight;
        self.transfers_waiting += queue.transfers_waiting.unwrap_or(0);
        self.oldest_age_seconds = self.oldest_age_seconds.max(queue.oldest_age_seconds);
        self.oldest_accepted_seconds =
            self.oldest_accepted_seconds.max(queue.oldest_accepted_seconds);
        self.resend_lag_seconds = self.resend_lag_seconds.max(queue.resend_lag_seconds);
        if let Some(sink) = &queue.sink {
            self.is_sink_up = Some(sink.up && self.is_sink_up != Some(false));
        }
    }
}

/// Everything, in Prometheus's text format.
pub(crate) fn render(
    meters: &Meters,
    queues: impl Iterator<Item = QueueInfo>,
    server: &ServerFigures,
    sources: &[Arc<dyn MetricsSource>],
) -> String {
    let named = meters.named();
    let labels_of = |queue: &str| match meters.labels {
        QueueLabels::None => Labels::new(),
        QueueLabels::UpTo(_) if named.contains_key(queue) => vec![("queue", queue.into())],
        QueueLabels::UpTo(_) => vec![("queue", OTHERS.into())],
    };
    let mut gauges: BTreeMap<Labels, Gauges> = BTreeMap::new();
    let mut loading = 0;
    for queue in queues {
        if queue.loading == Some(true) {
            loading += 1;
        } else {
            gauges.entry(labels_of(&queue.name)).or_default().add(&queue);
        }
    }
    let mut counters: Vec<(Labels, &Counters)> =
        named.iter().map(|(name, own)| (labels_of(name), &**own)).collect();
    if gauges.contains_key(&labels_of(OTHERS)) || meters.labels == QueueLabels::None {
        counters.push((labels_of(OTHERS), &meters.others));
    }

    let mut registry = Registry::with_prefix("doggedly");
    register_counters(&mut registry, &counters);
    register_server(&mut registry, meters, server);
    registry.register(
        "queues_loading",
        "Queues that are being loaded, and have no gauges yet",
        ConstGauge::new(loading as f64),
    );
    register_gauges(&mut registry, &gauges);
    for source in sources {
        source.register(&mut registry);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode_registry(&mut text, &registry)
        .expect("a string takes any text");
    for_prometheus(&text)
}

fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    [labels.clone(), vec![(name, value.into())]].concat()
}

fn family<Metric>(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, Metric>
where
    Metric: Default,
    Family<Labels, Metric>: prometheus_client::registry::Metric,
{
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

/// Each series exists from the start, so that its first rise shows.
fn register_counters(registry: &mut Registry, queues: &[(Labels, &Counters)]) {
    let enqueued = family::<Counter>(registry, "enqueued", "Messages that were added");
    let replaced =
        family::<Counter>(registry, "replaced", "Sends that took the place of a waiting message");
    let ticks = family::<Counter>(registry, "ticks", "Ticks of schedules that made a message");
    let ticks_overlapped = family::<Counter>(
        registry,
        "ticks_overlapped",
        "Ticks that were left out, since the one before was still live",
    );
    let merged = family::<Counter>(
        registry,
        "merged",
        "Messages whose body a zadd sink found in its set already",
    );
    let unrouted =
        family::<Counter>(registry, "unrouted", "Messages of a topic that matched no subscription");
    let outcomes = family::<Counter>(registry, "outcomes", "Deliveries that ended");
    let dead = family::<Counter>(registry, "dead", "Messages that died");
    for (labels, counters) in queues {
        enqueued.get_or_create(labels).inc_by(counters.enqueued.load(Relaxed));
        replaced.get_or_create(labels).inc_by(counters.replaced.load(Relaxed));
        ticks.get_or_create(labels).inc_by(counters.ticks.load(Relaxed));
        ticks_overlapped.get_or_create(labels).inc_by(counters.ticks_overlapped.load(Relaxed));
        merged.get_or_create(labels).inc_by(counters.merged.load(Relaxed));
        unrouted.get_or_create(labels).inc_by(counters.unrouted.load(Relaxed));
        for (outcome, count) in Outcome::ALL.iter().zip(&counters.outcomes) {
            outcomes
                .get_or_create(&with(labels, "outcome", outcome.as_str()))
                .inc_by(count.load(Relaxed));
        }
        for (reason, count) in DeadReason::ALL.iter().zip(&counters.dead) {
            dead.get_or_create(&with(labels, "reason", reason.as_str()))
                .inc_by(count.load(Relaxed));
        }
    }
}

fn register_server(registry: &mut Registry, meters: &Meters, server: &ServerFigures) {
    registry.register(
        "commit_seconds",
        "Time that a queue waits for a commit",
        meters.commit_seconds.clone(),
    );
    registry.register(
        "due_to_done_seconds",
        "Time from first due to done",
        meters.due_to_done_seconds.clone(),
    );
    let reloads = family::<Counter>(
        registry,
        "queue_reloads",
        "Times that a queue has stopped, and had to be loaded again",
    );
    for (cause, count) in
        [("store", &meters.reloads_for_store), ("panic", &meters.reloads_for_panic)]
    {
        reloads.get_or_create(&vec![("cause", cause.into())]).inc_by(count.load(Relaxed));
    }
    let mut gauge = |name, help, value: f64| registry.register(name, help, ConstGauge::new(value));
    gauge("store_bytes", "Space that the store takes", server.store_bytes as f64);
    gauge(
        "store_writable",
        "0 while the store refuses sends: it is full, hangs, has failed or can't be reached",
        server.is_store_writable.into(),
    );
    gauge(
        "memory_full",
        "1 while sends are refused at max_memory",
        f64::from(server.is_memory_full),
    );
    gauge("nodes", "Nodes that held a lease when this one last looked", server.nodes as f64);
    gauge(
        "request_bytes",
        "Memory that is reserved for requests until they are stored",
        server.request_bytes as f64,
    );
}

fn register_gauges(registry: &mut Registry, queues: &BTreeMap<Labels, Gauges>) {
    let mut gauges = |name, help| family::<Gauge<f64, AtomicU64>>(registry, name, help);
    let messages = gauges("messages", "Messages by state");
    let in_flight = gauges("in_flight", "Summed weight of the messages that hold quota");
    let age = gauges(
        "oldest_age_seconds",
        "Longest wait of a live message that is not accepted, since it was first due",
    );
    let accepted = gauges(
        "oldest_accepted_seconds",
        "Longest wait of a live message since it was first accepted",
    );
    let lag = gauges("resend_lag_seconds", "How far the most overdue re-send is behind its time");
    let transfers = gauges(
        "transfers_waiting",
        "Copies, follow-ups and notices that have yet to reach other queues",
    );
    let sink_up = gauges("sink_up", "0 while an outage has stopped the sink");

    for (labels, queue) in queues {
        for (state, count) in queue.counts.iter() {
            messages.get_or_create(&with(labels, "state", state.as_str())).set(count as f64);
        }
        in_flight.get_or_create(labels).set(queue.in_flight as f64);
        age.get_or_create(labels).set(queue.oldest_age_seconds);
        accepted.get_or_create(labels).set(queue.oldest_accepted_seconds);
        lag.get_or_create(labels).set(queue.resend_lag_seconds);
        transfers.get_or_create(labels).set(queue.transfers_waiting as f64);
        if let Some(is_up) = queue.is_sink_up {
            sink_up.get_or_create(labels).set(is_up.into());
        }
    }
}

/// The library writes OpenMetrics, which names a counter without `_total` in its comments. Prometheus's
/// own format, the only one that `promtool` reads, wants the full name there.
fn for_prometheus(open_metrics: &str) -> String {
    let mut text = open_metrics.to_string();
    for name in open_metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"))
    {
        for comment in ["HELP", "TYPE"] {
            text = text.replacen(
                &format!("# {comment} {name} "),
                &format!("# {comment} {name}_total "),
                1,
            );
        }
    }
    text
}
