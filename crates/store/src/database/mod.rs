//! Connections to PostgreSQL. Where `psql` connects with a string and an environment, so does this.

mod connect;
mod connection;
mod encryption;
mod hosts;
mod parameters;
mod password_file;
mod settings;

pub use self::connect::ConnectError;
pub use self::connection::{Connection, begin, describe};
pub use self::settings::Database;
