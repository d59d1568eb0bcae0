//! What stands for a message's order key, dedup key or tag in memory.

use std::num::NonZeroU64;

use sha2::{Digest, Sha256};

/// The first 128 bits of a key's SHA-256, which stand for the key in memory.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(from = "[u8; 16]", into = "[u8; 16]")]
pub struct KeyHash {
    // Two halves need less alignment than a `u128`, and so less padding in every index.
    high: u64,
    // The one hash in 2^64 whose half is 0 gets a 1 there, so that an `Option` of a hash takes no more room.
    low: NonZeroU64,
}

impl KeyHash {
    /// The hash of `text`.
    pub fn of(text: &str) -> Self {
        Self::of_parts(&[text.as_bytes()])
    }

    /// The hash of these bytes, one after the other.
    pub fn of_parts(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        let digest: [u8; 32] = hasher.finalize().into();
        Self::from_bytes(std::array::from_fn(|index| digest[index]))
    }

    /// The inverse of [`KeyHash::to_bytes`].
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self {
            high: (number >> 64) as u64,
            low: NonZeroU64::new(number as u64).unwrap_or(NonZeroU64::MIN),
        }
    }

    /// The digest's first 16 bytes.
    pub fn to_bytes(self) -> [u8; 16] {
        ((u128::from(self.high) << 64) | u128::from(self.low.get())).to_be_bytes()
    }

    /// The hash as two numbers, of which the second is never 0.
    #[inline]
    pub(crate) fn halves(self) -> [u64; 2] {
        [self.high, self.low.get()]
    }

    /// The inverse of [`KeyHash::halves`].
    #[inline]
    pub(crate) fn from_halves([high, low]: [u64; 2]) -> Option<Self> {
        Some(Self { high, low: NonZeroU64::new(low)? })
    }

    /// The digest's first 8 bytes, big-endian.
    pub fn prefix(self) -> u64 {
        self.high
    }
}

impl From<[u8; 16]> for KeyHash {
    fn from(bytes: [u8; 16]) -> Self {
        Self::from_bytes(bytes)
    }
}

impl From<KeyHash> for [u8; 16] {
    fn from(hash: KeyHash) -> Self {
        hash.to_bytes()
    }
}
