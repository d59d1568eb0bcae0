//! Ordered collections for keys that mostly arrive in ascending order.
//!
//! The standard B-trees leave their nodes half empty under such keys, which would double the memory
//! that a backlog needs. This crate is internal to Doggedly, and may change in any release.

mod map;
mod set;

pub use map::DenseMap;
pub use set::SortedSet;
