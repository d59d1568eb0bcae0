//! Starts the parts of a server in order, and stops them in order.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use doggedly_outbox::Sweeper;
use doggedly_outbox::sweep::Report;
use doggedly_store::database::Database;
use doggedly_store::{Postgres, Store};
use doggedly_wire::Timestamp;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use crate::clock::Clock;
use crate::cluster::{self, Cluster};
use crate::config::Config;
use crate::context::Context;
use crate::data_folder::DataFolder;
use crate::metrics::Metrics;
use crate::net::Guard;
use crate::outbox::{self, AllQueues};
use crate::queue::Registry;
use crate::sink::Outlets;

/// How long shutdown waits for requests and pushes that are under way.
const GRACE: Duration = Duration::from_secs(20);

/// Why a server can't start, reload or stop cleanly, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

fn because(cause: impl ToString) -> StartError {
    StartError(cause.to_string())
}

/// A running server.
#[derive(Debug)]
pub struct Server {
    url: String,
    address: SocketAddr,
    registry: Arc<Registry>,
}

impl Server {
    /// Returns once every queue is loaded and requests are served.
    pub async fn start(config: Config) -> Result<Self, StartError> {
        let cannot_listen = |error| {
            because(format!(
                "can't listen on {}: {error}; choose another address with --listen",
                config.listen
            ))
        };
        let addresses: Vec<_> =
            tokio::net::lookup_host(&config.listen).await.map_err(cannot_listen)?.collect();
        addresses.iter().try_for_each(|&address| check_exposure(&config, address))?;
        if !config.outboxes.is_empty() && !config.data_is_chosen && config.store.is_none() {
            return Err(because(
                "an outbox moves rows out of your database, so say where they are kept from then on: give --data a folder that lasts, or --store",
            ));
        }
        let embedded = open_log(&config).await?;
        let listener = TcpListener::bind(&*addresses).await.map_err(cannot_listen)?;
        let address = listener.local_addr().map_err(cannot_listen)?;

        let scheme = if config.tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{address}");
        let advertised = config
            .advertise
            .clone()
            .unwrap_or_else(|| format!("{scheme}://{}", reachable(address, config.store.as_ref())));
        // Before joining, since other nodes hand their queues over from then on.
        let sweepers = prepare_outboxes(&config, &advertised).await?;

        let closing = CancellationToken::new();
        let (store, cluster, now) = match (embedded, config.store) {
            (Some(embedded), _) => (embedded, None, Timestamp::now()),
            (None, database) => {
                let (database, lease) = (
                    database.expect("without a log there is a database"),
                    config.cluster_lease.duration(),
                );
                let store = Arc::new(
                    Postgres::join(database, advertised.clone(), lease).await.map_err(because)?,
                );
                let now = store.now().await.map_err(because)?;
                (
                    store.clone() as Arc<dyn Store>,
                    Some(Cluster::new(store, lease, closing.clone())),
                    now,
                )
            }
        };

        let guard = Guard::new(address);
        guard.allow(config.sinks.allow.as_deref(), !config.tokens.is_empty());
        let context = Arc::new(Context {
            store,
            data: cluster.is_none().then_some(config.data),
            cluster,
            address: advertised,
            clock: Clock::starting_at(now),
            presence: Default::default(),
            max_body: config.max_body,
            auto_create: config.auto_create,
            policies: RwLock::new(config.policies),
            tokens: RwLock::new(config.tokens),
            outlets: Outlets::new(
                guard,
                config.sinks.max_connections.map_or(1024, NonZeroUsize::get),
            ),
            metrics: Metrics::new(config.metrics_per_queue),
            stopping: Default::default(),
            closing,
            under_way: Default::default(),
        });
        let beating = context.clone();
        tokio::spawn(async move {
            beating.closing.run_until_cancelled(beating.presence.beat(beating.clock)).await
        });
        let registry = Registry::new(context.clone());
        if let Err(error) = registry.load_all().await {
            drop(context.store.close().await); // Or other nodes would wait out this one's lease.
            return Err(because(error));
        }
        for sweeper in sweepers {
            let meters = context.metrics.outboxes.add(sweeper.name());
            let observe = move |report: Option<&Report>| meters.observe(report);
            let queues = AllQueues(registry.clone());
            context.under_way.spawn(sweeper.run(queues, observe, context.stopping.clone()));
        }

        context.under_way.spawn(cluster::tend(registry.clone()));
        context.under_way.spawn(crate::api::serve(listener, config.tls, registry.clone()));
        Ok(Self { url, address, registry })
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Takes up the policies, tokens and `sinks.allow` of `config`. Other settings need a restart.
    pub async fn reload(&self, config: Config) -> Result<(), StartError> {
        check_exposure(&config, self.address)?;
        let context = &self.registry.context;
        context.outlets.guard.allow(config.sinks.allow.as_deref(), !config.tokens.is_empty());
        *context.tokens.write() = config.tokens;
        *context.policies.write() = config.policies;
        self.registry.reload_policies().await.map_err(because)
    }

    /// Takes on nothing new, finishes what is under way for a bounded time, and closes the store.
    pub async fn stop(self) -> Result<(), StartError> {
        let context = &self.registry.context;
        context.stopping.cancel();
        if context.cluster.is_none() {
            context.closing.cancel();
        }
        context.under_way.close();
        if tokio::time::timeout(GRACE, context.under_way.wait()).await.is_err() {
            tracing::warn!(
                "stopping with requests or pushes unfinished; their messages are delivered again when their leases end"
            );
        }
        self.registry.close().await;
        context.store.close().await.map_err(because)
    }
}

async fn prepare_outboxes(config: &Config, url: &str) -> Result<Vec<Sweeper>, StartError> {
    if config.outboxes.is_empty() {
        return Ok(Vec::new());
    }
    let store = match &config.store {
        Some(database) => outbox::postgres_store(database, url).await.map_err(because)?,
        None => outbox::embedded_store(&config.data, url).map_err(because)?,
    };
    doggedly_outbox::prepare(config.outboxes.clone(), &store, config.max_body)
        .await
        .map_err(because)
}

fn check_exposure(config: &Config, address: SocketAddr) -> Result<(), StartError> {
    if address.ip().is_loopback() || config.no_auth || !config.tokens.is_empty() {
        return Ok(());
    }
    Err(because(format!(
        "{address} is not a loopback address and there are no tokens, so anyone who can reach it could do anything; \
         add [[tokens]] to the config file, or pass --no-auth"
    )))
}

/// The address listened on. Where that is "any", the one by which this machine reaches the database:
/// connecting a UDP socket finds it, and sends nothing.
fn reachable(listening: SocketAddr, database: Option<&Database>) -> SocketAddr {
    let towards_database = || {
        let socket = std::net::UdpSocket::bind((listening.ip(), 0)).ok()?;
        socket.connect(database?.address()?).and_then(|()| socket.local_addr()).ok()
    };
    let own = if listening.ip().is_unspecified() { towards_database() } else { None };
    own.map_or(listening, |own| SocketAddr::new(own.ip().to_canonical(), listening.port()))
}

/// Opens the embedded log. With a PostgreSQL store, it makes sure that no message is left in one.
async fn open_log(config: &Config) -> Result<Option<Arc<dyn Store>>, StartError> {
    let folder = DataFolder::new(config);
    if config.store.is_some() {
        spawn_blocking(|| folder.refuse_to_leave_messages())
            .await
            .map_err(because)?
            .map_err(because)?;
        return Ok(None);
    }
    let log = spawn_blocking(|| folder.open()).await.map_err(because)?.map_err(because)?;
    Ok(Some(Arc::new(log)))
}
