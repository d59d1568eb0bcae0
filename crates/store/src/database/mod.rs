//! Connections to PostgreSQL, by URLs as hosted providers hand them out.

pub mod tls;

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio::task::AbortHandle;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::tls::Verification;

/// Parameters that providers add for the sake of some other client.
const FOREIGN_PARAMETERS: [&str; 6] =
    ["connection_limit", "gssencmode", "pgbouncer", "pool_timeout", "schema", "supa"];

/// A database. Neither its text nor any of its errors has its password.
#[derive(Clone)]
pub struct Database {
    config: Config,
    tls: MakeRustlsConnect,
}

/// One connection. Dropping it closes the socket at once, which ends its transaction and frees its locks.
#[derive(Debug)]
pub struct Connection {
    client: Client,
    task: AbortHandle,
}

impl Database {
    /// Reads a URL, and the certificate files that it names.
    pub fn new(url: &str) -> Result<Self, String> {
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err("not a URL such as postgres://user:password@host/database".into());
        }
        // A password may have a bare `?`, so the parameters are looked for after it.
        let host = url
            .find('@')
            .filter(|&at| !url[..at].contains("?") || !url[..at].contains('='))
            .unwrap_or(0);
        let (base, query) = url[host..]
            .find('?')
            .map_or((url, ""), |mark| (&url[..host + mark], &url[host + mark + 1..]));
        let (mut mode, mut files, mut passed_on) =
            ("prefer".to_string(), tls::Files::default(), Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "sslmode" => mode = value,
                "sslrootcert" => files.roots = Some(value),
                "sslcert" => files.certificate = Some(value),
                "sslkey" => files.key = Some(value),
                _ if FOREIGN_PARAMETERS.contains(&name) => {}
                _ => passed_on.push(parameter),
            }
        }
        let (mode, verification) = match (mode.as_str(), files.roots.as_deref()) {
            ("disable", _) => (SslMode::Disable, Verification::None),
            ("verify-full", _) | (_, Some("system")) => {
                (SslMode::Require, Verification::ChainAndName)
            }
            ("verify-ca", _) | ("require", Some(_)) => (SslMode::Require, Verification::Chain),
            ("require", None) => (SslMode::Require, Verification::None),
            ("prefer" | "allow", _) => (SslMode::Prefer, Verification::None),
            _ => {
                return Err(
                    "sslmode is none of disable, prefer, require, verify-ca and verify-full".into(),
                );
            }
        };
        let mut config: Config =
            format!("{base}?{}", passed_on.join("&")).parse().map_err(|error| describe(&error))?;
        // What follows a bare `@` in a password would be taken for the host, and so show in errors.
        if base.matches('@').count() > 1 {
            return Err("the URL has more than one @; write one in a password as %40".into());
        }
        config.ssl_mode(mode).keepalives_idle(Duration::from_secs(30));
        if config.get_application_name().is_none() {
            config.application_name("doggedly");
        }
        Ok(Self { config, tls: MakeRustlsConnect::new(tls::for_postgres(verification, &files)?) })
    }

    /// Its host and port, unless it is reached through a Unix socket.
    pub fn address(&self) -> Option<(&str, u16)> {
        let Host::Tcp(host) = self.config.get_hosts().first()? else { return None };
        Some((host, self.config.get_ports().first().copied().unwrap_or(5432)))
    }

    /// The role that it connects as.
    pub fn user(&self) -> Option<&str> {
        self.config.get_user()
    }

    /// Connects. The caller bounds the time.
    pub async fn connect(&self) -> Result<Connection, tokio_postgres::Error> {
        let (client, connection) = self.config.connect(self.tls.clone()).await?;
        Ok(Connection { client, task: tokio::spawn(connection).abort_handle() })
    }
}

impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.config.get_hosts().first() {
            Some(Host::Tcp(name)) => f.write_str(name)?,
            Some(Host::Unix(folder)) => folder.display().fmt(f)?,
            None => {}
        }
        write!(
            f,
            ":{}/{}",
            self.config.get_ports().first().unwrap_or(&5432),
            self.config.get_dbname().unwrap_or_default()
        )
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
