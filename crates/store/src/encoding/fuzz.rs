//! What the fuzzer checks of any bytes. The ordinary tests run it too, on mangled values.

use std::fmt::Debug;

use doggedly_core::{Attachment, Message, Metadata, Note, Progress};
use doggedly_wire::Attempt;

use super::{Encoded, LostContent};

/// Reads `bytes` as each kind of stored value, and returns how many kinds they are.
///
/// # Panics
///
/// If reading panics, or a value that was read doesn't survive being written and read again.
pub(crate) fn check_every_kind(bytes: &[u8]) -> usize {
    let is_kind = [
        check::<Message>(bytes),
        check::<Metadata>(bytes),
        check::<LostContent>(bytes),
        check::<Progress>(bytes),
        check::<Attempt>(bytes),
        check::<Attachment>(bytes),
        check::<Note>(bytes),
        check::<String>(bytes),
    ];
    is_kind.into_iter().filter(|&is_kind| is_kind).count()
}

fn check<T: Encoded + PartialEq + Debug>(mut bytes: &[u8]) -> bool {
    let Some(value) = T::take(&mut bytes) else { return false };
    let mut written = Vec::new();
    value.put(&mut written);
    let mut rest = written.as_slice();
    assert_eq!(T::take(&mut rest), Some(value));
    assert!(rest.is_empty(), "reading left some of what was written");
    true
}
