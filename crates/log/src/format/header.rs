//! The start of a block. It stands twice, so that one flipped bit can't cost a block its key.

use super::{Codec, VERSION, append_checksum, checked, take};
use crate::crypto::{self, WrappedKey};
use crate::{Cipher, MasterKey};

const MAGIC: [u8; 8] = *b"DOGGEDLY";
const HEADER_BYTES: usize = 112;
pub(crate) const HEADERS_BYTES: usize = 2 * HEADER_BYTES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    /// The format in which the block was written. Its key is wrapped together with this.
    version: u32,
    pub(crate) cipher: Cipher,
    pub(crate) block: u64,
    /// The number of its first record. An empty block has one too, so no number is given out twice.
    pub(crate) first_record: u64,
    pub(crate) salt: u64,
    /// Of the master key; zero without a cipher.
    pub(crate) fingerprint: u64,
    wrapped_key: WrappedKey,
}

#[derive(Debug)]
pub(crate) struct DecodedHeader {
    pub(crate) header: Header,
    /// The offset of the other copy, if that one can't be read.
    pub(crate) damaged_copy: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum HeaderFault {
    Unreadable,
    Newer(u32),
}

impl Header {
    /// The header of a new block, with a new salt and key.
    pub(crate) fn new(
        block: u64,
        first_record: u64,
        encryption: Option<(Cipher, &MasterKey)>,
    ) -> (Self, Codec) {
        let mut header = Self {
            version: VERSION,
            cipher: encryption.map_or(Cipher::None, |(cipher, _)| cipher),
            block,
            first_record,
            salt: u64::from_le_bytes(crypto::random()),
            fingerprint: encryption.map_or(0, |(_, master)| master.fingerprint()),
            wrapped_key: [0; _],
        };
        let mut codec = Codec { salt: header.salt, key: None };
        if let Some((cipher, master)) = encryption {
            let (key, wrapped_key) = master.new_block_key(cipher, &header.plain_fields());
            header.wrapped_key = wrapped_key;
            codec.key = Some(key);
        }
        (header, codec)
    }

    /// The block's codec, unless it needs a master key that is not among these.
    pub(crate) fn codec<'a>(
        &self,
        mut masters: impl Iterator<Item = &'a MasterKey>,
    ) -> Option<Codec> {
        let key = match self.cipher {
            Cipher::None => None,
            cipher => Some(masters.find_map(|master| {
                master.unwrap_block_key(cipher, &self.plain_fields(), &self.wrapped_key)
            })?),
        };
        Some(Codec { salt: self.salt, key })
    }

    fn plain_fields(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        out.extend([self.version, self.cipher as u32].map(u32::to_le_bytes).as_flattened());
        out.extend(
            [self.block, self.first_record, self.salt, self.fingerprint]
                .map(u64::to_le_bytes)
                .as_flattened(),
        );
        out
    }

    /// Both copies.
    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = self.plain_fields();
        out.extend(self.wrapped_key);
        append_checksum(0, 0, &mut out, 0);
        out.repeat(2)
    }

    /// Reads either copy.
    pub(crate) fn decode(block: &[u8]) -> Result<DecodedHeader, HeaderFault> {
        let copy = |offset: usize| Self::decode_copy(block.get(offset..offset + HEADER_BYTES)?);
        match (copy(0), copy(HEADER_BYTES)) {
            (Some(first), Some(_)) => Ok(DecodedHeader { header: first?, damaged_copy: None }),
            (Some(first), None) => {
                Ok(DecodedHeader { header: first?, damaged_copy: Some(HEADER_BYTES) })
            }
            (None, Some(second)) => Ok(DecodedHeader { header: second?, damaged_copy: Some(0) }),
            (None, None) => Err(HeaderFault::Unreadable),
        }
    }

    /// `None` if this copy is damaged.
    fn decode_copy(bytes: &[u8]) -> Option<Result<Self, HeaderFault>> {
        let bytes = &mut checked(0, 0, bytes)?.strip_prefix(&MAGIC)?;
        let version = u32::from_le_bytes(take(bytes)?);
        if version > VERSION {
            return Some(Err(HeaderFault::Newer(version)));
        }
        let cipher = *Cipher::ALL.get(u32::from_le_bytes(take(bytes)?) as usize)?;
        let mut number = || take(bytes).map(u64::from_le_bytes);
        let block = number()?;
        let first_record = number()?;
        let salt = number()?;
        let fingerprint = number()?;
        let wrapped_key = take(bytes)?;
        Some(Ok(Self { version, cipher, block, first_record, salt, fingerprint, wrapped_key }))
    }
}
