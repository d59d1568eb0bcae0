//! Starts the parts of a server in order, and stops them in order.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use doggedly_api::{Listener, Tokens};
use doggedly_engine::{
    CallTable, Engine, HANDOVER_GRACE, MetricsSource, Options, PROTOCOL, spawn_vital,
};
use doggedly_net::Guard;
use doggedly_sqs::Sqs;
use doggedly_store::{Embedded, Joining};
use parking_lot::RwLock;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, timeout_at};

use crate::config::Config;
use crate::data_folder::{DataFolder, FreeSpace};
use crate::descriptors::Descriptors;
use crate::error::{Error, because};
use crate::joining;
use crate::outbox::{self, Outboxes};

/// How long shutdown waits for requests and pushes that are under way.
const GRACE: Duration = Duration::from_secs(20);

/// A running server.
#[derive(Debug)]
pub struct Server {
    url: String,
    address: SocketAddr,
    engine: Engine,
    guard: Arc<Guard>,
    tokens: Arc<RwLock<Tokens>>,
    /// The listener and the outboxes' sweeps. Each ends by itself during shutdown.
    ways_in: Vec<JoinHandle<()>>,
}

/// A store that is ready to be served.
enum ReadyStore {
    Embedded(Embedded),
    Postgres(Joining),
}

impl Server {
    /// Returns once requests are served. It waits for a PostgreSQL store that is away.
    pub async fn start(config: Config) -> Result<Self, Error> {
        let cannot_listen = |error| {
            because(format!(
                "can't listen on {}: {error}; choose another address with --listen",
                config.listen
            ))
        };
        let addresses: Vec<SocketAddr> =
            tokio::net::lookup_host(&config.listen).await.map_err(cannot_listen)?.collect();
        for &address in &addresses {
            config.check_exposure(address)?;
        }
        config.check_place_for_rows()?;
        let first_address =
            *addresses.first().ok_or_else(|| cannot_listen(std::io::ErrorKind::NotFound.into()))?;
        let store = prepare_store(&config, first_address).await?;

        let socket = doggedly_api::bind(&addresses).map_err(cannot_listen)?;
        let address = socket.local_addr().map_err(cannot_listen)?;
        let advertised = joining::advertised(&config, address).await;
        // Before joining, since other nodes hand their queues over from then on.
        let joining = match &store {
            ReadyStore::Embedded(_) => None,
            ReadyStore::Postgres(joining) => Some(joining),
        };
        let outboxes = Outboxes::prepare(&config, joining, &advertised).await?;

        let guard = Arc::new(Guard::new(address));
        guard.allow(config.sinks.allow.as_deref(), !config.tokens.is_empty());
        let descriptors = Descriptors::of_this_process(
            config.sinks.max_connections.map(NonZeroUsize::get),
            config.store.is_some(),
        );
        let options = engine_options(&config, guard.clone(), &descriptors, outboxes.watch.clone());
        let engine = match store {
            ReadyStore::Embedded(store) => {
                Engine::standalone(Arc::new(store), advertised, options).await
            }
            ReadyStore::Postgres(joining) => {
                Engine::clustered(
                    joining.join(advertised, PROTOCOL).await.map_err(because)?,
                    options,
                )
                .await
            }
        };
        let engine = engine.map_err(because)?;

        let url = joining::url_of(&config, address);
        let tokens = Arc::new(RwLock::new(config.tokens));
        let sqs = Sqs {
            service: engine.service(),
            tokens: tokens.clone(),
            account: config.sqs_account,
            uses_tls: config.tls.is_some(),
        };
        let listener = Listener {
            socket,
            tls: config.tls,
            tokens: tokens.clone(),
            max_connections: descriptors.connections,
            outboxes: outboxes.watch.clone(),
            other_protocol: Arc::new(sqs),
        };
        let mut ways_in = outboxes.sweep(&engine);
        ways_in.push(spawn_vital(listener.serve(engine.service(), engine.closing())));
        Ok(Self { url, address, engine, guard, tokens, ways_in })
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Takes up the policies, tokens and `sinks.allow` of `config`. Other settings need a restart.
    pub async fn reload(&self, config: Config) -> Result<(), Error> {
        config.check_exposure(self.address)?;
        self.guard.allow(config.sinks.allow.as_deref(), !config.tokens.is_empty());
        *self.tokens.write() = config.tokens;
        self.engine.set_policies(config.policies).await.map_err(because)
    }

    /// Takes on nothing new, finishes what is under way for a bounded time, and closes the store.
    pub async fn stop(self) -> Result<(), Error> {
        let began = Instant::now();
        let deadline = began + GRACE;
        self.engine.begin_stop(began + HANDOVER_GRACE).await;
        let wind_down = async {
            for way_in in self.ways_in {
                let _ended = way_in.await;
            }
        };
        let has_wound_down = timeout_at(deadline, wind_down).await.is_ok();
        let closed = self.engine.finish_stop(deadline).await;
        if !has_wound_down || deadline <= Instant::now() {
            tracing::warn!(
                "stopped with requests or pushes unfinished; their messages are delivered again when their leases end"
            );
        }
        closed.map_err(because)
    }
}

/// Opens the embedded log. With a PostgreSQL store, it makes sure that no message is left in one.
async fn prepare_store(config: &Config, address: SocketAddr) -> Result<ReadyStore, Error> {
    let folder = DataFolder::new(config);
    let Some(database) = &config.store else {
        let log = spawn_blocking(|| folder.open()).await.map_err(because)?.map_err(because)?;
        return Ok(ReadyStore::Embedded(log));
    };
    spawn_blocking(|| folder.refuse_to_leave_messages())
        .await
        .map_err(because)?
        .map_err(because)?;
    Ok(ReadyStore::Postgres(joining::prepare(config, database, address).await?))
}

fn engine_options(
    config: &Config,
    guard: Arc<Guard>,
    descriptors: &Descriptors,
    of_outboxes: Arc<dyn MetricsSource>,
) -> Options {
    let mut metrics_sources = vec![of_outboxes];
    if config.store.is_none() {
        metrics_sources.push(Arc::new(FreeSpace(config.data.clone())));
    }
    let mut calls = CallTable::default();
    outbox::add_calls(&mut calls);
    doggedly_sqs::add_calls(&mut calls);
    Options {
        policies: config.policies.clone(),
        auto_create: config.auto_create,
        start_paused: config.start_paused,
        max_body: config.max_body,
        memory_limit: config.memory_limit,
        guard,
        max_sink_connections: descriptors.sink_connections,
        max_waiting_claims: descriptors.waiting_claims,
        max_peer_calls: descriptors.connections / 2,
        queue_labels: config.queue_labels,
        metrics_sources,
        positions: Arc::new(outbox::OutboxPositions),
        calls,
    }
}
