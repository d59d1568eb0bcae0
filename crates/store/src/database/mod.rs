//! Connections to PostgreSQL. Where `psql` connects with a string and an environment, so does this.

mod encryption;
mod hosts;
mod parameters;
mod password_file;

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::task::AbortHandle;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};
use tokio_postgres::{Client, Config};

use self::encryption::Encryption;
use self::hosts::Host;
use self::parameters::{Parameters, in_home};

/// A database. Neither its text nor any of its errors has its password.
#[derive(Clone)]
pub struct Database {
    /// All that is the same for every host.
    config: Config,
    hosts: Vec<Host>,
    /// Whether the hosts are tried in a random order.
    shuffles: bool,
    /// `target_session_attrs`.
    kind: &'static str,
    connect_timeout: Option<Duration>,
    encryption: Encryption,
    password_file: Option<PathBuf>,
}

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The server has refused the login, and will again.
    #[error("{0}")]
    Refused(String),
    /// It may pass by itself.
    #[error("{0}")]
    Away(String),
}

/// One connection. Dropping it closes the socket at once, which ends its transaction and frees its locks.
#[derive(Debug)]
pub struct Connection {
    client: Client,
    task: AbortHandle,
}

impl Database {
    /// Reads a connection string, the `PG*` variables, and the certificate files that they name. A relative path
    /// is looked for in `folder` first.
    pub fn new(text: &str, folder: &Path) -> Result<Self, String> {
        let parameters = Parameters::gather(text)?;
        refuse_what_is_not_supported(&parameters)?;
        let kinds = ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"];
        let hosts = Host::all(&parameters)?;
        Ok(Self {
            config: config(&parameters)?,
            shuffles: parameters.word("load_balance_hosts", &["disable", "random"])? == "random",
            kind: parameters.word("target_session_attrs", &kinds)?,
            connect_timeout: parameters.positive("connect_timeout")?.map(seconds),
            encryption: Encryption::new(&parameters, &hosts, folder)?,
            hosts,
            password_file: parameters
                .get("passfile")
                .map(PathBuf::from)
                .or_else(|| in_home(".pgpass")),
        })
    }

    /// Its first host and port, unless that is reached through a Unix socket.
    pub fn address(&self) -> Option<(String, u16)> {
        let host = self.hosts.first().filter(|host| !host.is_socket())?;
        Some((host.address.map_or(host.name.clone(), |address| address.to_string()), host.port))
    }

    /// The role that it connects as.
    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.config.get_dbname().unwrap_or(self.user())
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

/// These make a connection safer, so to pass them over would be less safe than `psql` is.
fn refuse_what_is_not_supported(parameters: &Parameters) -> Result<(), String> {
    for name in ["require_auth", "requirepeer"] {
        if parameters.get(name).is_some() {
            return Err(format!(
                "{name} is not supported; leave it out, and use sslmode=verify-full or channel_binding=require"
            ));
        }
    }
    parameters.word("gssencmode", &["prefer", "disable"])?;
    parameters.word("replication", &["false", "off", "no", "0"]).map(drop)
}

fn config(parameters: &Parameters) -> Result<Config, String> {
    let mut config = Config::new();
    match parameters.get("user") {
        Some(user) => config.user(user),
        None => config.user(
            whoami::username().map_err(|_| "it names no user, and this process has no name")?,
        ),
    };
    if let Some(password) = parameters.get("password") {
        config.password(password);
    }
    if let Some(name) = parameters.get("dbname") {
        config.dbname(name);
    }
    if let Some(options) = parameters.get("options") {
        config.options(options);
    }
    let name = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    config.application_name(name.unwrap_or("doggedly"));
    config.channel_binding(
        match parameters.word("channel_binding", &["prefer", "require", "disable"])? {
            "require" => ChannelBinding::Require,
            "disable" => ChannelBinding::Disable,
            _ => ChannelBinding::Prefer,
        },
    );
    if parameters.word("sslnegotiation", &["postgres", "direct"])? == "direct" {
        if parameters
            .word("sslmode", &["", "require", "verify-ca", "verify-full"])
            .unwrap_or_default()
            .is_empty()
        {
            return Err(
                "sslnegotiation=direct needs sslmode to be require, verify-ca or verify-full"
                    .into(),
            );
        }
        config.ssl_negotiation(SslNegotiation::Direct);
    }

    config.keepalives(parameters.get("keepalives") != Some("0"));
    config.keepalives_idle(seconds(parameters.positive("keepalives_idle")?.unwrap_or(30)));
    if let Some(interval) = parameters.positive("keepalives_interval")? {
        config.keepalives_interval(seconds(interval));
    }
    if let Some(count) = parameters.positive("keepalives_count")? {
        config.keepalives_retries(count);
    }
    if let Some(millis) = parameters.positive("tcp_user_timeout")? {
        config.tcp_user_timeout(Duration::from_millis(millis.into()));
    }
    Ok(config)
}

/// The first host, and the database's name if one is given.
impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Host { name, port, .. } = &self.hosts[0];
        // In `user:12/34@host`, what looks like a port and a database is a password.
        match self.config.get_dbname().unwrap_or_default() {
            database if database.contains('@') => write!(f, "{name}"),
            database => write!(f, "{name}:{port}/{database}"),
        }
    }
}

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Database({self})")
    }
}

impl Connection {
    /// What tells this database cluster and its standbys from all others. Some providers keep it to themselves.
    pub async fn system_identifier(&self) -> Result<Option<i64>, tokio_postgres::Error> {
        let may_ask = "SELECT has_function_privilege('pg_control_system()', 'EXECUTE')";
        if !self.query_typed_one(may_ask, &[]).await?.get::<_, bool>(0) {
            return Ok(None);
        }
        Ok(self
            .query_typed_one("SELECT system_identifier FROM pg_control_system()", &[])
            .await?
            .get(0))
    }
}

impl std::ops::Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// An error's cause, which its own text leaves out. The database's detail is left out too: it may quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Begins a transaction that the database itself ends if this side freezes or is cut off for `timeout`, and
/// whose commit is durable. It sets nothing that outlasts it, so it works through a pooler.
pub fn begin(timeout: Duration) -> String {
    let millis = timeout.as_millis();
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL statement_timeout = {millis};
         SET LOCAL idle_in_transaction_session_timeout = {millis};
         SET LOCAL tcp_user_timeout = {millis};
         SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';"
    )
}
