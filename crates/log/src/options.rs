use crate::{Cipher, Compression, MasterKey};

/// How a log is written. All of it can change from one opening to the next.
#[derive(Clone, Debug)]
pub struct Options {
    /// The size of a block. A larger commit gets a larger block.
    pub block_size: u64,
    /// How new records are compressed.
    pub compression: Compression,
    /// How blocks are encrypted, given `key`. Blocks under another cipher or key are rewritten.
    pub cipher: Cipher,
    /// The master key.
    pub key: Option<MasterKey>,
    /// Earlier master keys, for blocks that are yet to be rewritten.
    pub old_keys: Vec<MasterKey>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            block_size: 8 << 20,
            compression: Compression::None,
            cipher: Cipher::None,
            key: None,
            old_keys: Vec::new(),
        }
    }
}

impl Options {
    /// The cipher and the master key of new blocks, if those are encrypted.
    pub(crate) fn encryption(&self) -> Option<(Cipher, &MasterKey)> {
        match self.cipher {
            Cipher::None => None,
            cipher => Some((cipher, self.key.as_ref().expect("a cipher comes with a key"))),
        }
    }

    /// Every master key that a block may be read with.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &MasterKey> {
        self.key.iter().chain(&self.old_keys)
    }
}
