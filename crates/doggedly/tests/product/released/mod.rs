//! What the release f187b94 promised: its data opens whole, and its names are all still there.
//!
//! That release's own binary wrote the fixtures. They are never written again.

mod data;
mod interface;
mod upgrade;

use std::fs;
use std::path::PathBuf;

use crate::harness::in_repository;

fn fixture(name: &str) -> PathBuf {
    in_repository("crates/doggedly/tests/fixtures/f187b94").join(name)
}

pub(crate) fn read_fixture(name: &str) -> String {
    fs::read_to_string(fixture(name)).unwrap()
}
