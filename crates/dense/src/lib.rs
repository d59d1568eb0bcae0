//! Ordered collections that take a few bytes for each entry, where entries that are neighbours have similar numbers.
//!
//! A backlog is like that: its messages are numbered in a row, were sent at nearly the same time, and are of about
//! one size. The standard B-trees would store each number in full, and leave their nodes half empty under ascending keys.
//!
//! This crate is internal to Doggedly, and may change in any release.

mod map;
mod pages;
mod row_map;
mod rows;
mod set;

pub use map::DenseMap;
pub use row_map::RowMap;
pub use rows::{Row, RowMut};
pub use set::SortedSet;
