//! `serve` and `check`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum, value_parser};
use doggedly_client::Size;
use doggedly_server::{Config, Overrides, Server};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::output;
use crate::signals::StopSignals;

/// What `serve` runs with, and so what `check` checks.
#[derive(Args)]
struct Settings {
    /// The address to listen on; port 0 picks a free one [default: 127.0.0.1:7733]
    #[arg(long, env = "DOGGEDLY_LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    /// The folder for the embedded log [default: doggedly-data]
    #[arg(long, env = "DOGGEDLY_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Refuse a data folder on the root file system, which in a container does not last
    #[arg(long, env = "DOGGEDLY_DATA_MUST_BE_MOUNTED", value_parser = BoolishValueParser::new())]
    data_must_be_mounted: bool,
    /// A config file; SIGHUP reloads its policies and tokens
    #[arg(long, env = "DOGGEDLY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Run without a config file, though there is a doggedly.toml in the working folder
    #[arg(long, env = "DOGGEDLY_NO_CONFIG", value_parser = BoolishValueParser::new())]
    no_config: bool,
    /// Keep queues in this database, as postgres://…, in place of the embedded log
    #[arg(long, env = "DOGGEDLY_STORE", hide_env_values = true, value_name = "URL")]
    store: Option<String>,
    /// Where other nodes reach this one [default: the address listened on]
    #[arg(long, env = "DOGGEDLY_ADVERTISE", value_name = "URL")]
    advertise: Option<String>,
    /// Install and sweep the standard outbox in this database, as postgres://…
    #[arg(long, env = "DOGGEDLY_OUTBOX", hide_env_values = true, value_name = "URL")]
    outbox: Option<String>,
    /// The largest body of a message [default: 1MiB]
    #[arg(long, env = "DOGGEDLY_MAX_BODY", value_name = "SIZE")]
    max_body: Option<Size>,
    /// Whether a send creates its queue [default: true]
    #[arg(long, env = "DOGGEDLY_AUTO_CREATE", value_name = "BOOL", value_parser = BoolishValueParser::new())]
    auto_create: Option<bool>,
    /// Serve an address other than loopback with no tokens
    #[arg(long, env = "DOGGEDLY_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,
}

impl Settings {
    fn overrides(self) -> Result<Overrides> {
        if self.config.is_none() && !self.no_config && Path::new("doggedly.toml").exists() {
            bail!(
                "doggedly.toml is here, and its tokens and cipher would not be in force; \
                 pass --config doggedly.toml, or --no-config to do without it"
            );
        }
        Ok(Overrides {
            config: self.config,
            listen: self.listen,
            data: self.data,
            store: self.store,
            advertise: self.advertise,
            outbox: self.outbox,
            max_body: self.max_body,
            auto_create: self.auto_create,
            no_auth: self.no_auth,
            start_paused: false,
            data_must_be_mounted: self.data_must_be_mounted,
        })
    }
}

#[derive(Args)]
pub(crate) struct Serve {
    #[command(flatten)]
    settings: Settings,
    /// Pause every queue that this server loads or creates, so that a restored copy delivers nothing. Each stays paused until it is resumed
    #[arg(long, env = "DOGGEDLY_PAUSED", value_parser = BoolishValueParser::new())]
    paused: bool,
    /// How logs are written to standard error
    #[arg(
        long,
        env = "DOGGEDLY_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: LogFormat,
    /// How many threads serve requests [default: one less than the machine's cores]
    #[arg(long, env = "DOGGEDLY_THREADS", value_name = "COUNT", value_parser = value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,
    /// The least that is logged: error, warn or info
    #[arg(long, env = "DOGGEDLY_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<()> {
        self.start_logging();
        let overrides = Overrides { start_paused: self.paused, ..self.settings.overrides()? };
        if self.paused {
            tracing::warn!(
                "every queue that this server loads or creates is paused; `doggedly queue resume '*'` has them deliver"
            );
        }
        // Each connection takes a file, and the usual soft limit is 1,024.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });

        let mut stop = StopSignals::catch()?;
        let mut hangup = signal(SignalKind::hangup())?;
        let server = tokio::select! {
            server = Server::start(Config::load(&overrides)?) => server?,
            () = stop.next() => return Ok(()),
        };
        // It serves whether or not anyone reads this.
        drop(output::say(format!("listening on {}", server.url())));
        loop {
            tokio::select! {
                () = stop.next() => break,
                _ = hangup.recv() => match reload(&server, &overrides).await {
                    Ok(()) => tracing::info!("reloaded policies, tokens and sinks.allow; other settings need a restart"),
                    Err(error) => tracing::error!("the config was not reloaded: {error}"),
                },
            }
        }
        tokio::select! {
            stopped = server.stop() => Ok(stopped?),
            () = stop.next() => bail!("stopped by a second signal; unfinished pushes are repeated after the next start"),
        }
    }

    fn start_logging(&self) {
        // Libraries' own logs may quote requests and queries, and with them bodies and secrets.
        let logs = tracing_subscriber::registry()
            .with(Targets::new().with_target("doggedly", self.log_level));
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => logs.with(lines).init(),
            LogFormat::Json => logs.with(lines.json().flatten_event(true)).init(),
        }
    }
}

async fn reload(server: &Server, overrides: &Overrides) -> Result<()> {
    // It reads files, which must hold up no request.
    let overrides = overrides.clone();
    let config = tokio::task::spawn_blocking(move || Config::load(&overrides)).await??;
    Ok(server.reload(config).await?)
}

#[derive(Args)]
pub(crate) struct Check {
    #[command(flatten)]
    settings: Settings,
}

impl Check {
    pub(crate) async fn run(self) -> Result<()> {
        let config = Config::load(&self.settings.overrides()?)?;
        config.check_store().await?;
        // These are no errors, since `serve` may well be given a flag that mends them.
        for need in config.needs_of_start().await {
            output::say(format!("warning: `serve` won't start with just these settings: {need}"))?;
        }
        for advice in config.check_outboxes().await? {
            output::say(format!("warning: {advice}"))?;
        }
        output::say(format!(
            "ok: the config is valid, and sets {}",
            output::plural(config.queue_count() as u64, "queue")
        ))
    }
}
