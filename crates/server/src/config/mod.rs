//! The server's settings: from flags, variables and the config file, in that order.

mod file;
mod settings;
mod text;
mod tokens;

pub use self::settings::{Config, Overrides};
pub use self::text::read_key;
