//! No bytes may make the block decoder panic, or allocate without bound.

#![no_main]

libfuzzer_sys::fuzz_target!(|block: &[u8]| {
    doggedly_log::fuzz::decode_block(block);
});
