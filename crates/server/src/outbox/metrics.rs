//! The metrics of outboxes.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use doggedly_engine::MetricsSource;
use doggedly_outbox::sweep::Report;
use doggedly_wire::Timestamp;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

#[derive(Debug, Default)]
pub(crate) struct OutboxMetrics(Mutex<Vec<(String, OutboxMeters)>>);

/// One outbox's figures.
#[derive(Clone, Debug, Default)]
pub(crate) struct OutboxMeters(Arc<Mutex<Figures>>);

#[derive(Debug, Default)]
struct Figures {
    dispatched: usize,
    duplicates: usize,
    retried: usize,
    buried: usize,
    is_up: bool,
    dead_rows: u64,
    stuck_rows: usize,
    /// The creation of the oldest row. Its age goes on growing while the outbox can't be read.
    oldest: Option<Timestamp>,
}

impl OutboxMeters {
    /// Takes in a pass's report, or `None` if the pass has failed.
    pub(crate) fn observe(&self, report: Option<&Report>) {
        let mut figures = self.0.lock();
        figures.is_up = report.is_some();
        if let Some(report) = report {
            figures.dispatched += report.dispatched;
            figures.duplicates += report.duplicates;
            figures.retried += report.retried;
            figures.buried += report.buried;
            figures.dead_rows = report.dead_rows;
            figures.stuck_rows = report.stuck_rows;
            figures.oldest = report.oldest;
        }
    }
}

impl OutboxMetrics {
    pub(crate) fn add(&self, name: &str) -> OutboxMeters {
        let meters = OutboxMeters::default();
        self.0.lock().push((name.into(), meters.clone()));
        meters
    }
}

impl MetricsSource for OutboxMetrics {
    fn register(&self, registry: &mut Registry) {
        let rows = Family::<Labels, Counter>::default();
        let [up, age, dead, stuck] = std::array::from_fn(|_| Gauges::default());
        for (name, meters) in self.0.lock().iter() {
            let figures = meters.0.lock();
            let outcomes = [
                ("dispatched", figures.dispatched),
                ("duplicate", figures.duplicates),
                ("retried", figures.retried),
                ("dead_lettered", figures.buried),
            ];
            for (outcome, count) in outcomes {
                let labels = vec![("outbox", name.clone()), ("outcome", outcome.into())];
                rows.get_or_create(&labels).inc_by(count as u64);
            }
            let labels = vec![("outbox", name.clone())];
            let waited = figures.oldest.map(|at| Timestamp::now().duration_since(at).as_secs_f64());
            up.get_or_create(&labels).set(figures.is_up.into());
            age.get_or_create(&labels).set(waited.unwrap_or_default().max(0.0));
            dead.get_or_create(&labels).set(figures.dead_rows as f64);
            stuck.get_or_create(&labels).set(figures.stuck_rows as f64);
        }
        registry.register("outbox_rows", "Rows that a sweep has dealt with", rows);
        registry.register("outbox_up", "0 while the outbox can't be swept", up);
        registry.register(
            "outbox_oldest_age_seconds",
            "Age of the oldest row that is known to wait",
            age,
        );
        registry.register("outbox_dead_rows", "The outbox's rows in the dead table", dead);
        registry.register(
            "outbox_stuck_rows",
            "Rows that wait for something that the log has named",
            stuck,
        );
    }
}
