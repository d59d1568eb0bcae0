//! Connections to other servers: dialling, TLS, an HTTP client, and the guard on addresses.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod connect;
mod dial;
mod guard;
mod http;
mod reply_recorder;
pub mod tls;
mod tunnel;

pub use self::connect::{Stream, connect, tls_config};
pub use self::dial::{dial, resolve};
pub use self::guard::Guard;
pub use self::http::{Connector, HttpClient, http_client};
pub use self::reply_recorder::status_before;
pub use self::tunnel::{Opening, Tunnel};

/// An error with all of its causes, which libraries tend to keep out of their own text.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
