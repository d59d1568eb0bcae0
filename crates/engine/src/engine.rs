//! Starts the engine's parts in order, and stops them in order.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use doggedly_net::Guard;
use doggedly_sinks::{Budget, Dialers};
use doggedly_store::{Postgres, Store};
use doggedly_wire::{Code, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::call::{CallTable, Host};
use crate::calls;
use crate::clock::Clock;
use crate::error::Result;
use crate::memory_limit::{Gate, MemoryLimit};
use crate::memory_watch;
use crate::meters::{Meters, QueueLabels};
use crate::metrics::MetricsSource;
use crate::placement::{Cluster, Placement, Standalone};
use crate::policy::{CurrentPolicies, Policies};
use crate::positions::Positions;
use crate::presence::BEAT;
use crate::queue::QueueSetup;
use crate::registry::{Found, Registry};
use crate::service::{Service, Shared};
use crate::shutdown::spawn_vital;
use crate::survey::Survey;

/// How many queues are loaded at a time at the start.
const LOADED_AT_ONCE: usize = 8;
/// A statement that times out must not end a start. But the same error may stand for a missing right, which won't pass.
const TRIES_AT_START: u32 = 5;
const BETWEEN_TRIES: Duration = Duration::from_millis(500);

/// What an engine runs with.
#[derive(Debug)]
pub struct Options {
    /// Those of the config file.
    pub policies: Arc<Policies>,
    /// Whether a send creates its queue.
    pub auto_create: bool,
    /// Whether each queue is paused when this server first loads it.
    pub start_paused: bool,
    /// The largest body of a message.
    pub max_body: usize,
    /// At this, finished messages are forgotten early, and then sends are refused.
    pub memory_limit: Option<MemoryLimit>,
    /// What a sink that was aimed over the API may reach.
    pub guard: Arc<Guard>,
    /// How many pushes may be under way.
    pub max_sink_connections: usize,
    /// How many claims may wait at a time.
    pub max_waiting_claims: usize,
    /// How many calls to other nodes may be under way.
    pub max_peer_calls: usize,
    /// Which queues have series of their own in the metrics.
    pub queue_labels: QueueLabels,
    /// Metrics of other parts of the server.
    pub metrics_sources: Vec<Arc<dyn MetricsSource>>,
    /// How outboxes' positions are exported.
    pub positions: Arc<dyn Positions>,
    /// The calls that ways in have of their own.
    pub calls: CallTable,
}

/// A running engine.
#[derive(Debug)]
pub struct Engine {
    service: Service,
    registry: Arc<Registry>,
    placement: Arc<dyn Placement>,
    _background: AbortOnDropHandle<()>,
}

impl Engine {
    /// Starts on a store that no other server shares. Returns once every queue is loaded.
    pub async fn standalone(
        store: Arc<dyn Store>,
        address: String,
        options: Options,
    ) -> Result<Self> {
        let registry = new_registry(store, Timestamp::now(), &options);
        Self::start(Arc::new(Standalone::new(registry.clone(), address)), registry, options).await
    }

    /// Starts as a node that has joined a cluster. It loads the queues that it is given in the background.
    pub async fn clustered(store: Postgres, options: Options) -> Result<Self> {
        let store = Arc::new(store);
        let registry = new_registry(store.clone(), store.now().await?, &options);
        let settings = vec![
            ("auto_create", options.auto_create.into()),
            ("max_body", options.max_body.into()),
        ];
        Self::start(
            Arc::new(Cluster::new(store, registry.clone(), settings, options.max_peer_calls)),
            registry,
            options,
        )
        .await
    }

    async fn start(
        placement: Arc<dyn Placement>,
        registry: Arc<Registry>,
        mut options: Options,
    ) -> Result<Self> {
        calls::add_all(&mut options.calls);
        Survey::add_to(&mut options.calls);
        crate::node_calls::add_all(&mut options.calls);
        let host = Host {
            registry: registry.clone(),
            waiting_claims: Semaphore::new(options.max_waiting_claims),
            positions: options.positions,
        };
        let service = Service(Arc::new(Shared {
            host,
            placement: placement.clone(),
            calls: options.calls,
            memory: Arc::default(),
            metrics_sources: options.metrics_sources,
            auto_create: options.auto_create,
            max_body: options.max_body,
        }));
        let other_queues = Arc::downgrade(&service.0);
        registry.setup.other_queues.set(other_queues).expect("an engine starts once");
        let background = spawn_vital(keep_up(placement.clone(), registry.clone()));
        let engine =
            Self { service, registry, placement, _background: AbortOnDropHandle::new(background) };
        if let Err(error) = engine.load_at_start().await {
            // Or other nodes would wait out this one's lease.
            let _also_failed = engine.registry.setup.store.close().await;
            return Err(error);
        }
        Ok(engine)
    }

    async fn load_at_start(&self) -> Result<()> {
        let mut tries = 1;
        while let Err(error) = self.create_those_of_config().await {
            if error.code() != Code::Unavailable || tries == TRIES_AT_START {
                return Err(error);
            }
            tracing::warn!("waiting for the store: {error}");
            tries += 1;
            sleep(BETWEEN_TRIES).await;
        }
        self.load(self.placement.queues_to_load_at_start().await?, false).await
    }

    async fn create_those_of_config(&self) -> Result<()> {
        let policies = self.registry.setup.policies.get();
        self.load(policies.queue_names().map(String::from).collect(), true).await
    }

    async fn load(&self, names: Vec<String>, create: bool) -> Result<()> {
        let load_one = |name: String| async move {
            match self.registry.open(&name, create).await {
                Ok(Found::Here(queue)) => {
                    // A queue that fails to load is logged and tried again, and keeps no other from being served.
                    let _loaded = queue.wake().await;
                    Ok(())
                }
                Ok(Found::Elsewhere(_) | Found::Absent) => Ok(()),
                // That is no reason to keep all other queues from being served.
                Err(error) if error.code() == Code::Invalid => {
                    tracing::error!(
                        queue = name,
                        "the queue is not served, since its stored policy is wrong: {error}"
                    );
                    Ok(())
                }
                Err(error) => Err(error),
            }
        };
        stream::iter(names).map(load_one).buffer_unordered(LOADED_AT_ONCE).try_collect().await
    }

    /// What ways in call.
    pub fn service(&self) -> Service {
        self.service.clone()
    }

    /// Has every queue take up what the config file says now.
    pub async fn set_policies(&self, policies: Arc<Policies>) -> Result<()> {
        self.registry.setup.policies.replace(policies);
        self.registry.wake_all().await;
        self.create_those_of_config().await
    }

    /// Is set when [`Engine::begin_stop`] is called. A way in that fetches its own work stops then.
    pub fn stopping(&self) -> CancellationToken {
        self.registry.setup.shutdown.stopping.clone()
    }

    /// Is set when that returns. A way in that listens stops then.
    pub fn closing(&self) -> CancellationToken {
        self.registry.setup.shutdown.closing.clone()
    }

    /// Begins no more pushes, and hands each queue to another node if there is one. Pushes may go on until `deadline`.
    pub async fn begin_stop(&self, deadline: Instant) {
        let shutdown = &self.registry.setup.shutdown;
        shutdown.begin();
        self.placement.leave(deadline).await;
        shutdown.closing.cancel();
    }

    /// Stops every queue once its pushes have ended or it is `deadline`, and closes the store.
    pub async fn finish_stop(self, deadline: Instant) -> Result<()> {
        self.registry.close(deadline).await;
        Ok(self.registry.setup.store.close().await?)
    }
}

fn new_registry(store: Arc<dyn Store>, now: Timestamp, options: &Options) -> Arc<Registry> {
    Arc::new(Registry::new(Arc::new(QueueSetup {
        store,
        clock: Arc::new(Clock::starting_at(now)),
        board: Default::default(),
        presence: Default::default(),
        policies: Arc::new(CurrentPolicies::new(options.policies.clone())),
        dialers: Dialers::new(options.guard.clone()),
        sink_budget: Arc::new(Budget::new(options.max_sink_connections)),
        meters: Meters::new(options.queue_labels),
        memory_gate: Gate::new(options.memory_limit),
        shutdown: Arc::default(),
        other_queues: OnceLock::new(),
        paused_at_start: options.start_paused.then(Default::default),
    })))
}

/// All that goes on by itself, for as long as the engine runs.
async fn keep_up(placement: Arc<dyn Placement>, registry: Arc<Registry>) {
    let setup = &registry.setup;
    let give_signs_of_life = async {
        loop {
            setup.presence.back_at(setup.clock.elapsed());
            sleep(BEAT).await;
        }
    };
    tokio::join!(
        placement.tend(),
        setup.sink_budget.give_trials(),
        give_signs_of_life,
        memory_watch::watch(&registry)
    );
}
