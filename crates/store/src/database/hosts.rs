//! The servers that a connection string names.

use std::net::IpAddr;
use std::path::Path;

use super::parameters::Parameters;

const DEFAULT_PORT: u16 = 5432;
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
        let names = parameters.list("host");
        let addresses = parameters.list("hostaddr");
        let ports = parameters.list("port");
        let count = names.len().max(addresses.len()).max(1);
        if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
            return Err("host and hostaddr are lists of different lengths".into());
        }
        if ![0, 1, count].contains(&ports.len()) {
            return Err("port must have one number, or one for each host".into());
        }
        let mut hosts = Vec::new();
        for index in 0..count {
            let port = item(&ports, if ports.len() == 1 { 0 } else { index });
            hosts.push(Self::new(item(&names, index), item(&addresses, index), port)?);
        }
        Ok(hosts)
    }

    fn new(name: Option<&str>, address: Option<&str>, port: Option<&str>) -> Result<Self, String> {
        let address: Option<IpAddr> = match address {
            Some(text) => Some(text.parse().map_err(|_| "hostaddr is not an IP address")?),
            None => None,
        };
        let port = match port {
            Some(text) => text.parse().map_err(
                |_| "the port is not a number up to 65535; escape any @ / ? or # in a password",
            )?,
            None => DEFAULT_PORT,
        };
        let name = match (name, address) {
            (Some(name), _) => name.to_string(),
            (None, Some(address)) => address.to_string(),
            (None, None) => default_socket_folder().to_string(),
        };
        Ok(Self { name, address, port })
    }

    /// The name by which the password file knows this host.
    pub(super) fn name_in_password_file(&self) -> &str {
        if SOCKET_FOLDERS.contains(&self.name.as_str()) { "localhost" } else { &self.name }
    }

    pub(super) fn is_socket(&self) -> bool {
        self.address.is_none() && self.name.starts_with('/')
    }

    /// The addresses to try. `None` stands for the host's Unix socket.
    pub(super) async fn addresses(&self) -> std::io::Result<Vec<Option<IpAddr>>> {
        if self.is_socket() || self.address.is_some() {
            return Ok(vec![self.address]);
        }
        let found = tokio::net::lookup_host((self.name.as_str(), self.port)).await?;
        Ok(found.map(|address| Some(address.ip())).collect())
    }
}

/// An item of a list, unless it is missing or blank.
fn item<'a>(list: &[&'a str], index: usize) -> Option<&'a str> {
    let item = list.get(index)?.trim();
    if item.is_empty() { None } else { Some(item) }
}

fn default_socket_folder() -> &'static str {
    let [usual, fallback] = SOCKET_FOLDERS;
    if Path::new(usual).exists() { usual } else { fallback }
}
