//! Which addresses a sink that was set over the API may reach.

use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::sync::LazyLock;

use ipnet::IpNet;
use parking_lot::RwLock;

fn nets(list: &str) -> Vec<IpNet> {
    list.split_whitespace().map(|net| net.parse().expect("the lists below are of ranges")).collect()
}

static LOOPBACK: LazyLock<Vec<IpNet>> = LazyLock::new(|| nets("127.0.0.0/8 ::1/128"));

/// What IANA sets aside for special purposes. Of IPv6 that is all but 2000::/3, and within it the ranges
/// for documentation and for tunnels, which can hide an IPv4 address. And 168.63.129.16, which is registered
/// as public, but in Azure leads to the platform's own agent.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    nets(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
         192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
         ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    )
});

/// Keeps whoever may set a sink from reaching the server's own network through it.
#[derive(Debug)]
pub struct Guard {
    /// Where this server listens.
    own: SocketAddr,
    allowed: RwLock<Vec<IpNet>>,
}

impl Guard {
    /// A guard for the server that listens on `own`.
    pub fn new(own: SocketAddr) -> Self {
        Self { own, allowed: RwLock::default() }
    }

    /// Sets `sinks.allow`. By default loopback is allowed only to callers who can reach it themselves.
    pub fn allow(&self, ranges: Option<&[IpNet]>, has_tokens: bool) {
        let local_callers_only = self.own.ip().is_loopback() && !has_tokens;
        *self.allowed.write() =
            ranges.unwrap_or(if local_callers_only { &LOOPBACK } else { &[] }).to_vec();
    }

    /// Says why an address may not be reached, if it may not.
    pub fn check(&self, address: SocketAddr) -> Result<(), String> {
        let ip = address.ip().to_canonical();
        let within = |nets: &[IpNet]| nets.iter().any(|net| net.contains(&ip));
        if address.port() == self.own.port() && self.listens_on(ip) {
            Err(format!("{address} is this server itself"))
        } else if within(&NOT_PUBLIC) && !within(&self.allowed.read()) {
            Err(format!(
                "{ip} is not a public address; add its range to sinks.allow, or set this sink in the config file"
            ))
        } else {
            Ok(())
        }
    }

    fn listens_on(&self, ip: IpAddr) -> bool {
        let is_this_machine = || UdpSocket::bind((ip, 0)).is_ok();
        ip == self.own.ip().to_canonical()
            || ip.is_unspecified()
            || (self.own.ip().is_unspecified() && is_this_machine())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(own: &str, allow: Option<&str>, has_tokens: bool, address: &str) -> bool {
        let guard = Guard::new(own.parse().unwrap());
        guard.allow(allow.map(nets).as_deref(), has_tokens);
        guard.check(address.parse().unwrap()).is_ok()
    }

    #[test]
    fn only_public_addresses_pass_by_default() {
        let not_public = "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 168.63.129.16 169.254.1.1 172.31.0.1 192.168.1.1 224.0.0.1 255.255.255.255
            [::] [::1] [::ffff:10.0.0.1] [::ffff:127.0.0.1] [64:ff9b::a00:1] [2002:a00:1::] [fd00::1] [fe80::1] [ff02::1]";
        for host in not_public.split_whitespace() {
            assert!(!passes("127.0.0.1:7733", None, true, &format!("{host}:80")), "{host}");
        }
        for host in ["11.0.0.1", "168.63.129.17", "172.32.0.1", "[::ffff:11.0.0.1]", "[2600::1]"] {
            assert!(passes("127.0.0.1:7733", None, true, &format!("{host}:80")), "{host}");
        }
    }

    #[test]
    fn loopback_passes_by_default_only_for_a_local_server_without_tokens() {
        assert!(passes("127.0.0.1:7733", None, false, "127.0.0.1:80"));
        assert!(!passes("127.0.0.1:7733", None, false, "10.0.0.1:80"));
        assert!(!passes("127.0.0.1:7733", Some(""), false, "127.0.0.1:80"));
        assert!(!passes("0.0.0.0:7733", None, false, "127.0.0.1:80"));
        assert!(passes("0.0.0.0:7733", Some("10.0.0.0/8"), true, "[::ffff:10.0.0.1]:80"));
    }

    #[test]
    fn the_server_itself_never_passes() {
        for (own, address) in [
            ("127.0.0.1:7733", "127.0.0.1:7733"),
            ("127.0.0.1:7733", "0.0.0.0:7733"),
            ("0.0.0.0:7733", "127.0.0.9:7733"),
        ] {
            assert!(!passes(own, Some("0.0.0.0/0"), false, address), "{address}");
        }
    }
}
