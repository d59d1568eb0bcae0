//! Makes the outbox a way in: it gives each sweep the engine's queues, and its figures to the metrics.

mod metrics;
mod positions;
mod queues;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use doggedly_core::KeyHash;
use doggedly_engine::{Engine, MetricsSource, spawn_vital};
use doggedly_outbox::sweep::Report;
use doggedly_outbox::{Store, Sweeper};
use doggedly_store::Joining;
use tokio::task::JoinHandle;

use self::metrics::OutboxMetrics;
pub(crate) use self::positions::OutboxPositions;
use self::queues::AllQueues;
pub(crate) use self::queues::add_calls;
use crate::config::Config;
use crate::error::{Error, because};

/// A server's outboxes, checked and ready to be swept.
pub(crate) struct Outboxes {
    sweepers: Vec<Sweeper>,
    metrics: Arc<OutboxMetrics>,
}

impl Outboxes {
    /// `joining` is the server's PostgreSQL store, if it has one, and `url` is where it is reached.
    pub(crate) async fn prepare(
        config: &Config,
        joining: Option<&Joining>,
        url: &str,
    ) -> Result<Self, Error> {
        let mut outboxes = Self { sweepers: Vec::new(), metrics: Arc::default() };
        if config.outboxes.is_empty() {
            return Ok(outboxes);
        }
        let store = match joining.zip(config.store.as_ref()) {
            Some((joining, database)) => Store {
                id: store_id(&joining.identity().await.map_err(because)?),
                description: format!("{url} (the store at {database})"),
            },
            None => embedded_store(&config.data, url).map_err(because)?,
        };
        outboxes.sweepers =
            doggedly_outbox::prepare(config.outboxes.clone(), &store, config.max_body)
                .await
                .map_err(because)?;
        Ok(outboxes)
    }

    pub(crate) fn metrics(&self) -> Arc<dyn MetricsSource> {
        self.metrics.clone()
    }

    /// Sweeps each in a task of its own, until the engine begins to stop.
    pub(crate) fn sweep(self, engine: &Engine) -> Vec<JoinHandle<()>> {
        let start = |sweeper: Sweeper| {
            let meters = self.metrics.add(sweeper.name());
            let observe = move |report: Option<&Report>| meters.observe(report);
            spawn_vital(sweeper.run(AllQueues(engine.service()), observe, engine.stopping()))
        };
        self.sweepers.into_iter().map(start).collect()
    }
}

/// The embedded log in `folder`, as served at `url`. Its id need only outlast a restart of the server, since a
/// claim on a database ends within seconds. Only one process at a time can have a folder of one running system.
fn embedded_store(folder: &Path, url: &str) -> std::io::Result<Store> {
    let folder = folder.canonicalize()?;
    let metadata = folder.metadata()?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let system = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or(host.clone());
    Ok(Store {
        id: store_id(&format!("{system} {} {}", metadata.dev(), metadata.ino())),
        description: format!("{url} (the folder {} on {host})", folder.display()),
    })
}

fn store_id(identity: &str) -> String {
    format!("{:016x}", KeyHash::of(identity).prefix())
}
