//! A worker claims messages, keeps their leases alive, and reports what became of them.
//!
//! The workers for Python and TypeScript follow the same rules, which `docs/clients.md` states.

mod calls;
mod drain;
mod holdings;
mod options;
mod running;

pub use self::options::Worker;
