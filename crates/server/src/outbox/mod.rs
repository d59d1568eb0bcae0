//! Makes the outbox a way in: it gives each sweep the engine's queues, and its figures to the metrics and the API.

mod metrics;
mod positions;
mod queues;
mod watch;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use doggedly_core::KeyHash;
use doggedly_engine::{Engine, spawn_vital};
use doggedly_outbox::sweep::Report;
use doggedly_outbox::{Store, Sweeper};
use doggedly_store::Joining;
use tokio::task::JoinHandle;

pub(crate) use self::positions::OutboxPositions;
use self::queues::AllQueues;
pub(crate) use self::queues::add_calls;
pub(crate) use self::watch::Watch;
use self::watch::Watched;
use crate::config::Config;
use crate::error::{Error, because};

/// A server's outboxes, checked and ready to be swept.
pub(crate) struct Outboxes {
    sweepers: Vec<Sweeper>,
    /// It has them in the same order.
    pub(crate) watch: Arc<Watch>,
}

impl Outboxes {
    /// `joining` is the server's PostgreSQL store, if it has one, and `url` is where it is reached.
    pub(crate) async fn prepare(
        config: &Config,
        joining: Option<&Joining>,
        url: &str,
    ) -> Result<Self, Error> {
        if config.outboxes.is_empty() {
            return Ok(Self { sweepers: Vec::new(), watch: Arc::default() });
        }
        let store = match joining.zip(config.store.as_ref()) {
            Some((joining, database)) => Store {
                id: store_id(&joining.identity().await.map_err(because)?),
                description: format!("{url} (the store at {database})"),
            },
            None => embedded_store(&config.data, url).map_err(because)?,
        };
        let sweepers = doggedly_outbox::prepare(config.outboxes.clone(), &store, config.max_body)
            .await
            .map_err(because)?;
        let watched =
            sweepers.iter().map(|sweeper| Arc::new(Watched::new(sweeper.outbox().clone())));
        let watch = Arc::new(Watch { outboxes: watched.collect() });
        Ok(Self { sweepers, watch })
    }

    /// Sweeps each in a task of its own, until the engine begins to stop.
    pub(crate) fn sweep(self, engine: &Engine) -> Vec<JoinHandle<()>> {
        let start = |(sweeper, watched): (Sweeper, Arc<Watched>)| {
            let observe = move |pass: Result<&Report, &str>| watched.observe(pass);
            spawn_vital(sweeper.run(AllQueues(engine.service()), observe, engine.stopping()))
        };
        self.sweepers.into_iter().zip(self.watch.outboxes.clone()).map(start).collect()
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
