//! The servers that a connection string names, and how each is tried.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_postgres::config::{SslMode, SslNegotiation};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Config, SimpleQueryMessage};

use super::parameters::Parameters;
use super::{ConnectError, Connection, Database, describe, password_file};

/// Where builds of libpq look for a server's socket, if no host is named.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone)]
pub(super) struct Host {
    /// A name, an address, or the folder of a Unix socket.
    pub(super) name: String,
    /// `hostaddr`, which spares looking the name up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl Host {
    pub(super) fn all(parameters: &Parameters) -> Result<Vec<Self>, String> {
        let [names, addresses, ports] =
            ["host", "hostaddr", "port"].map(|name| parameters.list(name));
        let count = names.len().max(addresses.len()).max(1);
        if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
            return Err("host and hostaddr are lists of different lengths".into());
        }
        if ![0, 1, count].contains(&ports.len()) {
            return Err("port must have one number, or one for each host".into());
        }
        let mut hosts = Vec::new();
        for place in 0..count {
            let given = |list: &[&str], place: usize| {
                list.get(place).map(|item| item.trim().to_string()).filter(|item| !item.is_empty())
            };
            let address = given(&addresses, place).map(|address| address.parse::<IpAddr>());
            let address = address.transpose().map_err(|_| "hostaddr is not an IP address")?;
            let port = given(&ports, if ports.len() == 1 { 0 } else { place })
                .map_or(Ok(5432), |port| port.parse());
            let default_folder =
                || SOCKET_FOLDERS[usize::from(!Path::new(SOCKET_FOLDERS[0]).exists())].to_string();
            hosts.push(Self {
                name: given(&names, place)
                    .or(address.map(|address| address.to_string()))
                    .unwrap_or_else(default_folder),
                address,
                port: port.map_err(
                    |_| "the port is not a number up to 65535; escape any @ / ? or # in a password",
                )?,
            });
        }
        Ok(hosts)
    }

    pub(super) fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    /// `None` stands for its Unix socket.
    async fn addresses(&self) -> std::io::Result<Vec<Option<IpAddr>>> {
        if self.is_socket() || self.address.is_some() {
            return Ok(vec![self.address]);
        }
        let found = tokio::net::lookup_host((self.name.as_str(), self.port)).await?;
        Ok(found.map(|address| Some(address.ip())).collect())
    }
}

/// Why one address gave no connection.
enum Miss {
    /// The next may.
    TryNext(String),
    /// The server has refused us, and then libpq tries no other.
    Stop(ConnectError),
}

impl Database {
    /// Connects to the first host that answers and is of the wanted kind. Each of their addresses gets
    /// `connect_timeout`, or its share of `patience` if that is less.
    pub async fn connect(&self, patience: Duration) -> Result<Connection, ConnectError> {
        let deadline = Instant::now() + patience;
        let time_for_one_of = |count: usize| {
            let share = deadline.saturating_duration_since(Instant::now()) / count as u32;
            self.connect_timeout.map_or(share, |limit| limit.min(share))
        };
        let mut hosts: Vec<&Host> = self.hosts.iter().collect();
        if self.shuffles {
            fastrand::shuffle(&mut hosts);
        }
        let kinds: &[&str] =
            if self.kind == "prefer-standby" { &["standby", "any"] } else { &[self.kind] };
        let tries: Vec<(&str, &Host)> =
            kinds.iter().flat_map(|kind| hosts.iter().map(|host| (*kind, *host))).collect();

        let mut misses = Vec::new();
        for (place, &(kind, host)) in tries.iter().enumerate() {
            let later_hosts = tries.len() - place - 1;
            let mut miss = |cause: String| {
                misses.push(if hosts.len() == 1 {
                    cause
                } else {
                    format!("{}:{}: {cause}", host.name, host.port)
                });
            };
            let addresses = match timeout(time_for_one_of(later_hosts + 1), host.addresses()).await
            {
                Ok(Ok(addresses)) => addresses,
                Ok(Err(error)) => {
                    miss(error.to_string());
                    continue;
                }
                Err(_) => {
                    miss("looking its name up took too long".into());
                    continue;
                }
            };
            for (place, &address) in addresses.iter().enumerate() {
                let time = time_for_one_of(later_hosts + addresses.len() - place);
                match timeout(time, self.connect_to(host, address, kind)).await {
                    Ok(Ok(connection)) => return Ok(connection),
                    Ok(Err(Miss::Stop(error))) => return Err(error),
                    Ok(Err(Miss::TryNext(cause))) => miss(cause),
                    Err(_) => miss("no answer in time".into()),
                }
            }
        }
        misses.dedup();
        Err(ConnectError::Away(misses.join("; ")))
    }

    async fn connect_to(
        &self,
        host: &Host,
        address: Option<IpAddr>,
        kind: &str,
    ) -> Result<Connection, Miss> {
        let mut config = self.config.clone();
        config.host(&host.name).port(host.port);
        let mut ways = self.encryption.ways;
        match address {
            Some(address) => config.hostaddr(address),
            None => {
                ways = &[SslMode::Disable];
                config.ssl_negotiation(SslNegotiation::Postgres)
            }
        };
        let trouble_with_file = self.add_password(&mut config, host).err();

        let mut errors = Vec::new();
        for &way in ways {
            match config.ssl_mode(way).connect(self.encryption.connector.clone()).await {
                Ok((client, driver)) => {
                    let connection =
                        Connection { client, task: tokio::spawn(driver).abort_handle() };
                    return check_kind(connection, kind).await.map_err(Miss::TryNext);
                }
                Err(error) => {
                    // Class 28 is a login that was refused, which `pg_hba.conf` may do for one way alone.
                    let other_way_may_work =
                        error.code().is_none_or(|code| code.code().starts_with("28"));
                    errors.push(error);
                    if !other_way_may_work {
                        break;
                    }
                }
            }
        }

        let mut causes: Vec<String> = errors.iter().map(describe).collect();
        causes.dedup();
        causes.extend(trouble_with_file);
        let cause = causes.join("; ");
        Err(match errors.iter().filter_map(tokio_postgres::Error::code).next_back() {
            None | Some(&SqlState::CANNOT_CONNECT_NOW) => Miss::TryNext(cause),
            // A wrong login, database or option, or a role that may not connect.
            Some(code) if ["22", "28", "3D", "42"].contains(&&code.code()[..2]) => {
                Miss::Stop(ConnectError::Refused(cause))
            }
            Some(_) => Miss::Stop(ConnectError::Away(cause)),
        })
    }

    /// The file is read for each connection, so that a password can be changed under a running server.
    fn add_password(&self, config: &mut Config, host: &Host) -> Result<(), String> {
        let (None, Some(path)) = (config.get_password(), &self.password_file) else {
            return Ok(());
        };
        let name =
            if SOCKET_FOLDERS.contains(&host.name.as_str()) { "localhost" } else { &host.name };
        let wanted = [name, &host.port.to_string(), self.name(), self.user()];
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
    let says_yes = |message: &SimpleQueryMessage| matches!(message, SimpleQueryMessage::Row(row) if row.get(0) == Some("t"));
    if answer.iter().any(says_yes) {
        Ok(connection)
    } else {
        Err(format!("it is not {kind}, as target_session_attrs asks"))
    }
}
