//! Authenticated encryption: a random key for each block, wrapped by the master key.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::aead::{
    AES_256_GCM, Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey,
};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

const KEY_BYTES: usize = 32;
pub(crate) const TAG_BYTES: usize = 16;
/// A nonce, then a block's key encrypted under the master key, then the tag.
pub(crate) type WrappedKey = [u8; NONCE_LEN + KEY_BYTES + TAG_BYTES];

/// How blocks are encrypted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Cipher {
    /// Not at all.
    #[default]
    #[serde(rename = "none")]
    None = 0,
    /// AES-256-GCM.
    #[serde(rename = "aes-gcm")]
    AesGcm = 1,
    /// ChaCha20-Poly1305.
    #[serde(rename = "chacha20-poly1305")]
    ChaCha20Poly1305 = 2,
}

impl Cipher {
    /// Every cipher.
    pub const ALL: [Self; 3] = [Self::None, Self::AesGcm, Self::ChaCha20Poly1305];
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has randomness");
    bytes
}

/// The key under which blocks' keys are kept.
#[derive(Clone)]
pub struct MasterKey(Zeroizing<[u8; KEY_BYTES]>);

impl MasterKey {
    /// A new random key.
    pub fn generate() -> Self {
        Self(Zeroizing::new(random()))
    }

    /// The key as a key file holds it.
    pub fn to_base64(&self) -> Zeroizing<String> {
        Zeroizing::new(STANDARD.encode(*self.0))
    }

    /// Names the key without giving it away, so that a wrong key is told from damage.
    pub(crate) fn fingerprint(&self) -> u64 {
        let tag =
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &*self.0), b"doggedly key fingerprint");
        u64::from_be_bytes(std::array::from_fn(|index| tag.as_ref()[index]))
    }

    /// Makes a block's key, and wraps it together with `context`, which unwrapping must repeat.
    pub(crate) fn new_block_key(&self, cipher: Cipher, context: &[u8]) -> (BlockKey, WrappedKey) {
        let key = Zeroizing::new(random::<KEY_BYTES>());
        let nonce = random::<NONCE_LEN>();
        let mut wrapped = Vec::with_capacity(size_of::<WrappedKey>());
        wrapped.extend(nonce.iter().chain(&*key));
        BlockKey::new(Cipher::AesGcm, &*self.0).seal_with(nonce, context, &mut wrapped, NONCE_LEN);
        (BlockKey::new(cipher, &*key), std::array::from_fn(|index| wrapped[index]))
    }

    pub(crate) fn unwrap_block_key(
        &self,
        cipher: Cipher,
        context: &[u8],
        wrapped: &WrappedKey,
    ) -> Option<BlockKey> {
        let (nonce, sealed) = wrapped.split_first_chunk()?;
        let key = Zeroizing::new(
            BlockKey::new(Cipher::AesGcm, &*self.0).open_with(*nonce, context, sealed)?,
        );
        Some(BlockKey::new(cipher, &key))
    }
}

impl FromStr for MasterKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = STANDARD.decode(text.trim()).ok().map(Zeroizing::new);
        let key = bytes.and_then(|bytes| bytes.as_slice().try_into().ok()).map(Zeroizing::new);
        key.map(Self)
            .ok_or("it is not 32 bytes in base64; make a key with `doggedly storage keygen`")
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MasterKey({:016x})", self.fingerprint())
    }
}

/// What is encrypted. No two things in a block have the same place, and a block is written by one
/// run of one process only, so no nonce repeats under a key.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Record(u64),
    Control(u32),
}

impl Place {
    fn nonce(self) -> [u8; NONCE_LEN] {
        let (kind, number) = match self {
            Self::Record(number) => (0, number),
            Self::Control(frame) => (1, frame.into()),
        };
        let mut nonce = [0; NONCE_LEN];
        nonce[0] = kind;
        nonce[4..].copy_from_slice(&number.to_le_bytes());
        nonce
    }
}

#[derive(Debug)]
pub(crate) struct BlockKey(LessSafeKey);

impl BlockKey {
    fn new(cipher: Cipher, key: &[u8]) -> Self {
        let algorithm =
            if cipher == Cipher::ChaCha20Poly1305 { &CHACHA20_POLY1305 } else { &AES_256_GCM };
        Self(LessSafeKey::new(
            UnboundKey::new(algorithm, key).expect("both ciphers take 32-byte keys"),
        ))
    }

    /// Encrypts `bytes` from `start` on, and appends the tag.
    pub(crate) fn seal(&self, place: Place, context: &[u8], bytes: &mut Vec<u8>, start: usize) {
        self.seal_with(place.nonce(), context, bytes, start);
    }

    /// The plain text, unless `sealed` is not what was sealed for this place and context.
    pub(crate) fn open(&self, place: Place, context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        self.open_with(place.nonce(), context, sealed)
    }

    fn seal_with(&self, nonce: [u8; NONCE_LEN], context: &[u8], bytes: &mut Vec<u8>, start: usize) {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self.0.seal_in_place_separate_tag(nonce, Aad::from(context), &mut bytes[start..]);
        bytes.extend_from_slice(tag.expect("a frame is far below the ciphers' limits").as_ref());
    }

    fn open_with(&self, nonce: [u8; NONCE_LEN], context: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let mut bytes = sealed.to_vec();
        let length = self
            .0
            .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(context), &mut bytes)
            .ok()?
            .len();
        bytes.truncate(length);
        Some(bytes)
    }
}
