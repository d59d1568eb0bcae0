//! The metrics of outboxes.

use std::sync::atomic::AtomicU64;

use doggedly_engine::MetricsSource;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::watch::Watch;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

impl MetricsSource for Watch {
    fn register(&self, registry: &mut Registry) {
        let rows = Family::<Labels, Counter>::default();
        let [up, age, dead, stuck] = std::array::from_fn(|_| Gauges::default());
        for watched in &self.outboxes {
            let name = &watched.outbox.name;
            let figures = watched.figures.lock();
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
            up.get_or_create(&labels).set(figures.is_up().into());
            age.get_or_create(&labels).set(figures.oldest_age_seconds());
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
