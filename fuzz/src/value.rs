//! No bytes may make the reader of a stored value panic or allocate without bound, and what it reads must
//! survive being written again.

#![no_main]

// The module is private to the store, and the rest of that crate would only slow the build down.
#[path = "../../crates/store/src/encoding/mod.rs"]
mod encoding;

libfuzzer_sys::fuzz_target!(|value: &[u8]| {
    encoding::fuzz::check_every_kind(value);
});
