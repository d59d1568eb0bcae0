//! What `/metrics` shows. No label holds a lane, a key or a tag.

mod outboxes;

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use doggedly_core::Event;
use doggedly_wire::{DeadReason, Outcome, QueueInfo};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use self::outboxes::Outboxes;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

/// What is counted as it happens. Gauges are read from the queues' figures at each scrape.
#[derive(Debug)]
pub(crate) struct Metrics {
    per_queue: bool,
    enqueued: Family<Labels, Counter>,
    merged: Family<Labels, Counter>,
    outcomes: Family<Labels, Counter>,
    dead: Family<Labels, Counter>,
    commit_seconds: Histogram,
    due_to_done_seconds: Histogram,
    pub(crate) outboxes: Outboxes,
}

/// One queue's counters, looked up once. Each exists from the start, so that its first rise shows.
#[derive(Debug)]
pub(crate) struct QueueCounters {
    enqueued: Counter,
    merged: Counter,
    outcomes: Vec<Counter>,
    dead: Vec<Counter>,
    due_to_done_seconds: Histogram,
}

impl QueueCounters {
    pub(crate) fn count(&self, events: &[Event]) {
        for event in events {
            match *event {
                Event::Sent => drop(self.enqueued.inc()),
                Event::Merged => drop(self.merged.inc()),
                Event::Outcome(outcome) => drop(self.outcomes[outcome.index()].inc()),
                Event::Died(reason) => drop(self.dead[reason.index()].inc()),
                Event::Done(after) => {
                    self.due_to_done_seconds.observe(after.duration().as_secs_f64())
                }
            }
        }
    }
}

impl Metrics {
    pub(crate) fn new(per_queue: bool) -> Self {
        Self {
            per_queue,
            enqueued: Family::default(),
            merged: Family::default(),
            outcomes: Family::default(),
            dead: Family::default(),
            outboxes: Outboxes::default(),
            commit_seconds: Histogram::new(exponential_buckets(0.000_25, 2.0, 16)),
            due_to_done_seconds: Histogram::new(exponential_buckets(0.001, 4.0, 16)),
        }
    }

    fn labels(&self, queue: &str, other: Option<(&'static str, &str)>) -> Labels {
        let labels = self.per_queue.then_some(("queue", queue)).into_iter().chain(other);
        labels.map(|(name, value)| (name, value.into())).collect()
    }

    fn outcome_labels(&self, queue: &str) -> impl Iterator<Item = Labels> {
        Outcome::ALL
            .iter()
            .map(move |outcome| self.labels(queue, Some(("outcome", outcome.as_str()))))
    }

    fn reason_labels(&self, queue: &str) -> impl Iterator<Item = Labels> {
        DeadReason::ALL
            .iter()
            .map(move |reason| self.labels(queue, Some(("reason", reason.as_str()))))
    }

    pub(crate) fn counters(&self, queue: &str) -> QueueCounters {
        QueueCounters {
            enqueued: self.enqueued.get_or_create_owned(&self.labels(queue, None)),
            merged: self.merged.get_or_create_owned(&self.labels(queue, None)),
            outcomes: self
                .outcome_labels(queue)
                .map(|labels| self.outcomes.get_or_create_owned(&labels))
                .collect(),
            dead: self
                .reason_labels(queue)
                .map(|labels| self.dead.get_or_create_owned(&labels))
                .collect(),
            due_to_done_seconds: self.due_to_done_seconds.clone(),
        }
    }

    /// Drops the series of a queue that this server no longer has.
    pub(crate) fn forget(&self, queue: &str) {
        if self.per_queue {
            self.enqueued.remove(&self.labels(queue, None));
            self.merged.remove(&self.labels(queue, None));
            self.outcome_labels(queue).for_each(|labels| _ = self.outcomes.remove(&labels));
            self.reason_labels(queue).for_each(|labels| _ = self.dead.remove(&labels));
        }
    }

    pub(crate) fn committed(&self, took: Duration) {
        self.commit_seconds.observe(took.as_secs_f64());
    }

    /// Everything, in Prometheus's text format.
    pub(crate) fn render(&self, queues: &[QueueInfo], store: &[(&str, &str, f64)]) -> String {
        let mut registry = Registry::with_prefix("doggedly");
        registry.register("enqueued", "Messages that were added", self.enqueued.clone());
        registry.register(
            "merged",
            "Messages whose body a zadd sink found in its set already",
            self.merged.clone(),
        );
        registry.register("outcomes", "Deliveries that ended", self.outcomes.clone());
        registry.register("dead", "Messages that died", self.dead.clone());
        registry.register(
            "commit_seconds",
            "Time that a queue waits for a commit",
            self.commit_seconds.clone(),
        );
        registry.register(
            "due_to_done_seconds",
            "Time from first due to done",
            self.due_to_done_seconds.clone(),
        );
        for &(name, help, value) in store {
            let gauge = Gauge::<f64, AtomicU64>::default();
            gauge.set(value);
            registry.register(name, help, gauge);
        }
        self.register_queues(&mut registry, queues);
        self.outboxes.register(&mut registry);

        let mut text = String::new();
        prometheus_client::encoding::text::encode_registry(&mut text, &registry)
            .expect("a string takes any text");
        for_prometheus(&text)
    }

    fn register_queues(&self, registry: &mut Registry, queues: &[QueueInfo]) {
        let mut gauges = |name, help| {
            let family = Gauges::default();
            registry.register(name, help, family.clone());
            family
        };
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
        let lag =
            gauges("resend_lag_seconds", "How far the most overdue re-send is behind its time");
        let sink_up = gauges("sink_up", "0 while an outage has stopped the sink");

        // Without a label for each queue, amounts add up and the worst of the others stands.
        for queue in queues {
            let labels = self.labels(&queue.name, None);
            for (state, count) in queue.counts.iter() {
                messages
                    .get_or_create(&self.labels(&queue.name, Some(("state", state.as_str()))))
                    .inc_by(count as f64);
            }
            in_flight.get_or_create(&labels).inc_by(queue.in_flight as f64);
            let ages = [
                (&age, queue.oldest_age_seconds),
                (&accepted, queue.oldest_accepted_seconds),
                (&lag, queue.resend_lag_seconds),
            ];
            for (family, seconds) in ages {
                let gauge = family.get_or_create(&labels);
                gauge.set(gauge.get().max(seconds));
            }
            if let Some(sink) = &queue.sink {
                let others_up = sink_up.get(&labels).is_none_or(|gauge| gauge.get() > 0.0);
                sink_up.get_or_create(&labels).set(f64::from(sink.up && others_up));
            }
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
