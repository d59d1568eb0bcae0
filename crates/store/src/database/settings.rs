//! A database as its connection string describes it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::encryption::Encryption;
use super::hosts::Host;
use super::parameters::{Parameters, in_home};

/// A database. Neither its text nor any of its errors has its password.
#[derive(Clone)]
pub struct Database {
    /// The settings that are the same for every host.
    pub(super) config: Config,
    pub(super) hosts: Vec<Host>,
    /// Whether the hosts are tried in a random order.
    pub(super) shuffles: bool,
    /// The kind of server that is wanted: the value of `target_session_attrs`.
    pub(super) kind: &'static str,
    pub(super) connect_timeout: Option<Duration>,
    pub(super) encryption: Encryption,
    pub(super) password_file: Option<PathBuf>,
}

impl Database {
    /// Reads a connection string, the `PG*` variables, and the certificate files that they name. A relative path
    /// is looked for in `folder` first.
    pub fn new(text: &str, folder: &Path) -> Result<Self, String> {
        let parameters = Parameters::gather(text)?;
        refuse_what_is_not_supported(&parameters)?;
        let kinds = ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"];
        let hosts = Host::all(&parameters)?;
        let password_file = match parameters.get("passfile") {
            Some(path) => Some(PathBuf::from(path)),
            None => in_home(".pgpass"),
        };
        Ok(Self {
            config: config(&parameters)?,
            shuffles: parameters.word("load_balance_hosts", &["disable", "random"])? == "random",
            kind: parameters.word("target_session_attrs", &kinds)?,
            connect_timeout: parameters.positive("connect_timeout")?.map(seconds),
            encryption: Encryption::new(&parameters, &hosts, folder)?,
            hosts,
            password_file,
        })
    }

    /// The first host and its port, unless that host is reached through a Unix socket.
    pub fn address(&self) -> Option<(String, u16)> {
        let host = self.hosts.first()?;
        if host.is_socket() {
            return None;
        }
        match host.address {
            Some(address) => Some((address.to_string(), host.port)),
            None => Some((host.name.clone(), host.port)),
        }
    }

    /// The role to connect as.
    pub fn user(&self) -> &str {
        self.config.get_user().unwrap_or_default()
    }

    pub(super) fn name(&self) -> &str {
        self.config.get_dbname().unwrap_or(self.user())
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

/// These parameters make a connection safer, so to ignore them would be less safe than `psql` is.
fn refuse_what_is_not_supported(parameters: &Parameters) -> Result<(), String> {
    for name in ["require_auth", "requirepeer"] {
        if parameters.get(name).is_some() {
            return Err(format!(
                "{name} is not supported; leave it out, and use sslmode=verify-full or channel_binding=require"
            ));
        }
    }
    parameters.word("gssencmode", &["prefer", "disable"])?;
    parameters.word("replication", &["false", "off", "no", "0"])?;
    Ok(())
}

fn config(parameters: &Parameters) -> Result<Config, String> {
    let mut config = Config::new();
    let user = match parameters.get("user") {
        Some(user) => user.to_string(),
        None => whoami::username().map_err(|_| "it names no user, and this process has no name")?,
    };
    config.user(user);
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
    let binding = match parameters.word("channel_binding", &["prefer", "require", "disable"])? {
        "require" => ChannelBinding::Require,
        "disable" => ChannelBinding::Disable,
        _ => ChannelBinding::Prefer,
    };
    config.channel_binding(binding);
    if parameters.word("sslnegotiation", &["postgres", "direct"])? == "direct" {
        let mode = parameters.get("sslmode").unwrap_or_default().to_ascii_lowercase();
        if !["require", "verify-ca", "verify-full"].contains(&mode.as_str()) {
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
