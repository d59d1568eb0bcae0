//! Trying a database's hosts one after the other, as libpq does.

use std::net::IpAddr;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, SimpleQueryMessage};

use super::connection::{Connection, describe};
use super::hosts::Host;
use super::password_file;
use super::settings::Database;

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The server has refused the login, and will again.
    #[error("{0}")]
    Refused(String),
    /// Every host answers, and none can be used with these settings, as when its certificate is not trusted.
    #[error("{0}")]
    Mismatch(String),
    /// The cause may pass by itself.
    #[error("{0}")]
    Away(String),
}

/// Why one address gave no connection.
enum Failure {
    /// The next address may still give one.
    TryNext(String),
    /// The same, and this address will give none until someone changes a setting.
    Mismatch(String),
    /// The server has refused us, and then libpq tries no other address.
    Stop(ConnectError),
}

/// A host, and the kind of server that it must be to be taken.
struct Candidate<'a> {
    host: &'a Host,
    kind: &'static str,
}

/// Whether a connection could not be made or has broken, and was not given up for its TLS or its password.
fn is_of_the_network(error: &tokio_postgres::Error) -> bool {
    match std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<std::io::Error>())
    {
        Some(cause) => !cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
        None => error.is_closed(),
    }
}

impl Database {
    /// Connects to the first host that answers and is of the wanted kind. Each of their addresses gets
    /// `connect_timeout`, or its share of `patience` if that is less.
    pub async fn connect(&self, patience: Duration) -> Result<Connection, ConnectError> {
        let deadline = Instant::now() + patience;
        let candidates = self.candidates();
        let mut causes = Vec::new();
        let mut mismatches = 0;
        for (index, &Candidate { host, kind }) in candidates.iter().enumerate() {
            let later_hosts = candidates.len() - index - 1;
            let time = self.time_for_one_try(deadline, later_hosts + 1);
            let addresses = match timeout(time, host.addresses()).await {
                Ok(Ok(addresses)) => addresses,
                Ok(Err(error)) => {
                    causes.push(self.about_host(host, &error.to_string()));
                    continue;
                }
                Err(_) => {
                    causes.push(self.about_host(host, "looking its name up took too long"));
                    continue;
                }
            };
            for (tried, &address) in addresses.iter().enumerate() {
                let time = self.time_for_one_try(deadline, later_hosts + addresses.len() - tried);
                match timeout(time, self.connect_to(host, address, kind)).await {
                    Ok(Ok(connection)) => return Ok(connection),
                    Ok(Err(Failure::Stop(error))) => return Err(error),
                    Ok(Err(Failure::TryNext(cause))) => causes.push(self.about_host(host, &cause)),
                    Ok(Err(Failure::Mismatch(cause))) => {
                        mismatches += 1;
                        causes.push(self.about_host(host, &cause));
                    }
                    Err(_) => causes.push(self.about_host(host, "no answer in time")),
                }
            }
        }
        let all_mismatch = mismatches == causes.len();
        causes.dedup();
        let cause = causes.join("; ");
        Err(if all_mismatch { ConnectError::Mismatch(cause) } else { ConnectError::Away(cause) })
    }

    /// What to try, in order. For `prefer-standby`, each host is there twice: first as a standby, then as any server.
    fn candidates(&self) -> Vec<Candidate<'_>> {
        let mut hosts: Vec<&Host> = self.hosts.iter().collect();
        if self.shuffles {
            fastrand::shuffle(&mut hosts);
        }
        let kinds: &[&str] =
            if self.kind == "prefer-standby" { &["standby", "any"] } else { &[self.kind] };
        let mut candidates = Vec::new();
        for &kind in kinds {
            for &host in &hosts {
                candidates.push(Candidate { host, kind });
            }
        }
        candidates
    }

    fn time_for_one_try(&self, deadline: Instant, tries_left: usize) -> Duration {
        let share = deadline.saturating_duration_since(Instant::now()) / tries_left as u32;
        match self.connect_timeout {
            Some(limit) => limit.min(share),
            None => share,
        }
    }

    /// Puts the host's name before a cause, if there are several hosts.
    fn about_host(&self, host: &Host, cause: &str) -> String {
        if self.hosts.len() == 1 {
            cause.into()
        } else {
            format!("{}:{}: {cause}", host.name, host.port)
        }
    }

    async fn connect_to(
        &self,
        host: &Host,
        address: Option<IpAddr>,
        kind: &str,
    ) -> Result<Connection, Failure> {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port);
        let mut modes = self.encryption.modes;
        if let Some(address) = address {
            config.hostaddr(address);
        } else {
            // A Unix socket is never encrypted.
            modes = &[SslMode::Disable];
            config.ssl_negotiation(SslNegotiation::Postgres);
        }
        let trouble_with_file = self.add_password(&mut config, host).err();

        let mut errors = Vec::new();
        for &mode in modes {
            match config.ssl_mode(mode).connect(self.encryption.connector.clone()).await {
                Ok((client, driver)) => {
                    let connection = Connection::new(client, tokio::spawn(driver).abort_handle());
                    return check_kind(connection, kind).await.map_err(Failure::TryNext);
                }
                Err(error) => {
                    // Class 28 is a login that was refused, which `pg_hba.conf` may do for one mode alone.
                    let other_mode_may_work =
                        error.code().is_none_or(|code| code.code().starts_with("28"));
                    errors.push(error);
                    if !other_mode_may_work {
                        break;
                    }
                }
            }
        }

        let mut causes: Vec<String> = errors.iter().map(describe).collect();
        causes.dedup();
        causes.extend(trouble_with_file);
        let cause = causes.join("; ");
        let last_code = errors.iter().rev().find_map(tokio_postgres::Error::code);
        Err(match last_code {
            None if !errors.iter().any(is_of_the_network) => Failure::Mismatch(cause),
            None | Some(&SqlState::CANNOT_CONNECT_NOW) => Failure::TryNext(cause),
            // A wrong login, database or option, or a role that may not connect.
            Some(code) if ["22", "28", "3D", "42"].contains(&&code.code()[..2]) => {
                Failure::Stop(ConnectError::Refused(cause))
            }
            Some(_) => Failure::Stop(ConnectError::Away(cause)),
        })
    }

    /// The password file is read for each connection, so that a password can be changed under a running server.
    fn add_password(&self, config: &mut Config, host: &Host) -> Result<(), String> {
        let (None, Some(path)) = (config.get_password(), &self.password_file) else {
            return Ok(());
        };
        let wanted =
            [host.name_in_password_file(), &host.port.to_string(), self.name(), self.user()];
        if let Some(password) = password_file::find(path, wanted)? {
            config.password(password);
        }
        Ok(())
    }
}

/// Keeps a connection if its server is of the kind that `target_session_attrs` asks for.
async fn check_kind(connection: Connection, kind: &str) -> Result<Connection, String> {
    let question = match kind {
        "any" => return Ok(connection),
        "read-write" => "SELECT current_setting('transaction_read_only') = 'off'",
        "read-only" => "SELECT current_setting('transaction_read_only') = 'on'",
        "primary" => "SELECT NOT pg_is_in_recovery()",
        _ => "SELECT pg_is_in_recovery()",
    };
    let answer = connection.simple_query(question).await.map_err(|error| describe(&error))?;
    for message in &answer {
        if let SimpleQueryMessage::Row(row) = message
            && row.get(0) == Some("t")
        {
            return Ok(connection);
        }
    }
    Err(format!("it is not {kind}, as target_session_attrs asks"))
}
