//! One record. It is compressed, encrypted and checksummed by itself, so that it can be read by itself.

use std::borrow::Cow;

use super::{CHECKSUM_BYTES, Codec, append_checksum, checked, varint};
use crate::batch::ValueKind;
use crate::crypto::{Place, TAG_BYTES};
use crate::{Error, Key};

/// The longest value of a record, and so the most that decompressing one can allocate.
const MAX_VALUE_BYTES: usize = 32 << 20;
/// Shorter values have too little in them to be worth an attempt.
const SHORTEST_COMPRESSED: usize = 128;
const ZSTD_LEVEL: i32 = 1;

const UNCOMPRESSED: u64 = 0;
/// No compressed value is this short.
const DAMAGE_MARKER: u64 = 1;

/// Every byte of a blank's content. No varint is made of these alone, so a blank never reads as a record.
const BLANK: u8 = 0xff;

/// How new records are compressed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compression {
    /// Not at all.
    #[default]
    None,
    /// With zstd, where that makes them shorter.
    Zstd,
}

/// A record as it goes into a frame or comes out of one: compressed perhaps, but not encrypted.
#[derive(Debug)]
pub(crate) struct Packed<'a> {
    pub(crate) key: Key,
    /// [`UNCOMPRESSED`], [`DAMAGE_MARKER`], or else the length that `stored` decompresses to.
    form: u64,
    stored: Cow<'a, [u8]>,
}

pub(crate) struct Packer {
    compressor: Option<zstd::bulk::Compressor<'static>>,
}

impl Packer {
    pub(crate) fn new(compression: Compression) -> Self {
        let compressor = match compression {
            Compression::None => None,
            Compression::Zstd => Some(
                zstd::bulk::Compressor::new(ZSTD_LEVEL).expect("the level is one that zstd has"),
            ),
        };
        Self { compressor }
    }

    pub(crate) fn pack<'a>(
        &mut self,
        key: Key,
        kind: ValueKind,
        value: &'a [u8],
    ) -> Result<Packed<'a>, Error> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(Error::TooLarge(value.len()));
        }
        if kind == ValueKind::DamageMarker {
            return Ok(Packed { key, form: DAMAGE_MARKER, stored: value.into() });
        }
        Ok(match self.compress(value) {
            Some(compressed) => Packed { key, form: value.len() as u64, stored: compressed.into() },
            None => Packed { key, form: UNCOMPRESSED, stored: value.into() },
        })
    }

    /// The compressed value, if compression is on and makes the record shorter.
    fn compress(&mut self, value: &[u8]) -> Option<Vec<u8>> {
        if value.len() < SHORTEST_COMPRESSED {
            return None;
        }
        let compressed = self.compressor.as_mut()?.compress(value).ok()?;
        (compressed.len() + varint::MAX_BYTES < value.len()).then_some(compressed)
    }
}

impl std::fmt::Debug for Packer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Packer").field("compresses", &self.compressor.is_some()).finish()
    }
}

impl<'a> Packed<'a> {
    fn fields(&self) -> [u64; 3] {
        [self.key.space, self.key.id, self.form]
    }

    fn content_bytes(&self, encrypted: bool) -> usize {
        self.fields().map(varint::length).iter().sum::<usize>()
            + self.stored.len()
            + usize::from(encrypted) * TAG_BYTES
    }

    /// Its length in a block.
    pub(crate) fn bytes(&self, encrypted: bool) -> usize {
        let content = self.content_bytes(encrypted);
        varint::length(content as u64) + content + CHECKSUM_BYTES
    }

    pub(super) fn encode(&self, codec: &Codec, number: u64, out: &mut Vec<u8>) {
        let start = out.len();
        varint::put(out, self.content_bytes(codec.key.is_some()) as u64);
        let content = out.len();
        for field in self.fields() {
            varint::put(out, field);
        }
        out.extend_from_slice(&self.stored);
        if let Some(key) = &codec.key {
            key.seal(Place::Record(number), &[], out, content);
        }
        append_checksum(codec.salt, number, out, start);
    }

    #[inline]
    pub(crate) fn kind(&self) -> ValueKind {
        if self.form == DAMAGE_MARKER { ValueKind::DamageMarker } else { ValueKind::Data }
    }

    /// The value, unless it doesn't decompress to its stated length.
    #[inline]
    pub(crate) fn value(self) -> Option<Cow<'a, [u8]>> {
        if matches!(self.form, UNCOMPRESSED | DAMAGE_MARKER) {
            return Some(self.stored);
        }
        let length = usize::try_from(self.form).ok().filter(|&length| length <= MAX_VALUE_BYTES)?;
        let value = zstd::bulk::decompress(&self.stored, length).ok()?;
        (value.len() == length).then_some(Cow::Owned(value))
    }
}

/// Appends what takes the place of an erased record of this number and length. Its first bytes, which give the length, are
/// the record's own. So the records after it are found even if the overwrite is torn.
pub(crate) fn put_blank(salt: u64, number: u64, length: usize, out: &mut Vec<u8>) {
    let without_checksum = length - CHECKSUM_BYTES;
    let content = (1..=varint::MAX_BYTES)
        .map(|prefix| without_checksum - prefix)
        .find(|&content| varint::length(content as u64) + content == without_checksum)
        .expect("it is the length of a record");
    let start = out.len();
    varint::put(out, content as u64);
    out.resize(start + without_checksum, BLANK);
    append_checksum(salt, number, out, start);
}

/// A record whose checksum is right.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record<'a> {
    pub(crate) number: u64,
    content: &'a [u8],
}

impl<'a> Record<'a> {
    /// The length of the record at the front of `bytes`, as the record states it.
    pub(super) fn length(bytes: &[u8]) -> Option<usize> {
        let mut rest = bytes;
        let content = usize::try_from(varint::take(&mut rest)?).ok()?;
        content
            .checked_add(bytes.len() - rest.len() + CHECKSUM_BYTES)
            .filter(|&length| length <= bytes.len())
    }

    /// Checks that `bytes` are exactly the record of this number.
    #[inline]
    pub(crate) fn check(salt: u64, number: u64, bytes: &'a [u8]) -> Option<Self> {
        let mut content = checked(salt, number, bytes)?;
        varint::take(&mut content)?;
        Some(Self { number, content })
    }

    pub(crate) fn is_blank(self) -> bool {
        self.content.iter().all(|&byte| byte == BLANK)
    }

    /// Decrypts it, unless it is not authentic.
    #[inline]
    pub(crate) fn open(self, codec: &Codec) -> Option<Packed<'a>> {
        let plain: Cow<'a, [u8]> = match &codec.key {
            Some(key) => key.open(Place::Record(self.number), &[], self.content)?.into(),
            None => self.content.into(),
        };
        let mut rest = &*plain;
        let key = Key { space: varint::take(&mut rest)?, id: varint::take(&mut rest)? };
        let form = varint::take(&mut rest)?;
        let fields_bytes = plain.len() - rest.len();
        let stored = match plain {
            Cow::Borrowed(bytes) => bytes[fields_bytes..].into(),
            Cow::Owned(mut bytes) => {
                bytes.drain(..fields_bytes);
                bytes.into()
            }
        };
        Some(Packed { key, form, stored })
    }
}
