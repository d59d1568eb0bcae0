//! The one place where frames are appended, and where one block gives way to the next.

use std::io;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::block::{self, Block, Extent};
use crate::format::{
    Codec, Control, FRAME_HEADER_BYTES, FrameHeader, FrameKind, HEADERS_BYTES, Header, Packed,
    encode_frame, frame_bytes,
};
use crate::index::Index;
use crate::room::{Room, SPARE};
use crate::{Disk, Error, File, Key, Need, Options};

/// Offsets in a block are 32 bits wide.
const MAX_FRAME_BYTES: usize = 1 << 31;
/// Every block keeps room for a frame that closes it and one that continues it.
const SEALS_BYTES: u64 = 2 * FRAME_HEADER_BYTES as u64;

/// What the writer works on.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) options: Options,
    pub(crate) index: RwLock<Index>,
    pub(crate) room: Room,
    /// Why nothing more may be written.
    pub(crate) stopped: OnceLock<Error>,
}

impl Shared {
    fn check(&self) -> Result<(), Error> {
        self.stopped.get().cloned().map_or(Ok(()), Err)
    }

    /// After a write or sync has failed, the page cache may hold what the disk never will.
    fn stop(&self, block: u64, error: &io::Error) -> Error {
        let file = self.disk.path(&block::file_name(block));
        self.stopped.get_or_init(|| Error::Failed { file, cause: error.to_string() }).clone()
    }
}

/// The end of a block, where its next frame goes.
#[derive(Debug)]
pub(crate) struct Tail {
    pub(crate) block: u64,
    pub(crate) file: Arc<dyn File>,
    pub(crate) codec: Arc<Codec>,
    pub(crate) offset: u64,
    pub(crate) next_frame: u32,
    pub(crate) next_record: u64,
    /// The file's length.
    pub(crate) capacity: u64,
}

impl Tail {
    fn append(&mut self, frame: &[u8]) -> io::Result<()> {
        self.file.write_at(frame, self.offset)?;
        self.file.sync()?;
        self.offset += frame.len() as u64;
        self.next_frame += 1;
        Ok(())
    }

    /// Ends the block, and gives back the space that it didn't use.
    pub(crate) fn seal(&mut self, kind: FrameKind) -> io::Result<()> {
        self.append(
            &FrameHeader::seal(kind, self.next_frame, self.next_record)
                .encode(self.codec.salt, self.offset),
        )?;
        self.capacity =
            self.offset + if kind == FrameKind::Closed { FRAME_HEADER_BYTES as u64 } else { 0 };
        self.file.truncate(self.capacity)
    }
}

/// All that one frame does.
#[derive(Debug, Default)]
pub(crate) struct Edit<'a> {
    pub(crate) records: Vec<Packed<'a>>,
    /// The keys whose present records `control.tombstones` covers.
    pub(crate) killed: Vec<Key>,
    pub(crate) control: Control,
}

#[derive(Debug)]
pub(crate) struct Writer {
    /// `None` only until a new log has its first block.
    tail: Option<Tail>,
}

impl Writer {
    /// Begins a new block after `tail`. A block is never taken up again, since a nonce that was used for
    /// a frame that is now lost, in a torn tail or since a backup, would be used twice.
    pub(crate) fn open(shared: &Shared, tail: Option<Tail>) -> Result<Self, Error> {
        let mut writer = Self { tail };
        writer.roll(shared, 0, Need::Compaction)?;
        Ok(writer)
    }

    fn tail(&mut self) -> &mut Tail {
        self.tail.as_mut().expect("an open log has a block")
    }

    /// Makes `edit` last, and only then lets readers see it.
    pub(crate) fn append(
        &mut self,
        shared: &Shared,
        edit: &Edit<'_>,
        need: Need,
    ) -> Result<(), Error> {
        shared.check()?;
        let (control, encrypted) = (edit.control.encode(), shared.options.encryption().is_some());
        let bytes = frame_bytes(&control, &edit.records, encrypted);
        if bytes > MAX_FRAME_BYTES {
            return Err(Error::TooLarge(bytes));
        }
        if !shared.room.admits(need) {
            return Err(Error::Full);
        }
        if self.tail().offset + bytes as u64 + SEALS_BYTES > self.tail().capacity {
            self.roll(shared, bytes as u64, need)?;
        }

        let tail = self.tail();
        let (block, first_record) = (tail.block, tail.next_record);
        let frame = encode_frame(
            &tail.codec,
            (tail.next_frame, tail.offset),
            first_record,
            &control,
            &edit.records,
        );
        if let Err(error) = tail.append(&frame) {
            return Err(shared.stop(block, &error));
        }
        tail.next_record += edit.records.len() as u64;

        let mut index = shared.index.write();
        edit.killed.iter().for_each(|&key| index.kill(key));
        let lengths = edit.records.iter().map(|record| record.bytes(encrypted) as u32);
        let mut offset = tail.offset as u32 - lengths.clone().sum::<u32>();
        for ((record, length), number) in edit.records.iter().zip(lengths).zip(first_record..) {
            index.set(record.key, number);
            index.active_mut().records.push(Extent { offset, length });
            index.active_mut().live_bytes += u64::from(length);
            offset += length;
        }
        if !edit.control.retired.is_empty() {
            index.retire(&edit.control.retired);
        }
        if !edit.control.doomed.is_empty() {
            index
                .blocks
                .iter_mut()
                .for_each(|block| block.doomed |= edit.control.doomed.contains(block.id()));
        }
        let active = index.blocks.len() - 1;
        index.hold_tombstones(active, &edit.control.tombstones);
        Ok(())
    }

    /// Begins a block with room for a frame of `bytes`.
    pub(crate) fn roll(&mut self, shared: &Shared, bytes: u64, need: Need) -> Result<(), Error> {
        shared.check()?;
        let (id, first_record) =
            self.tail.as_ref().map_or((1, 0), |tail| (tail.block + 1, tail.next_record));
        let (header, codec) = Header::new(id, first_record, shared.options.encryption());
        let control = {
            let index = shared.index.read();
            Control {
                roster: index.block_ids(|_| true),
                doomed: index.block_ids(|block| block.doomed),
                ..Control::default()
            }
        };
        let mut opening = header.encode();
        opening.extend(encode_frame(
            &codec,
            (0, HEADERS_BYTES as u64),
            first_record,
            &control.encode(),
            &[],
        ));
        let (codec, overhead) = (Arc::new(codec), opening.len() as u64);

        let begun = shared.room.take(overhead + bytes + SEALS_BYTES, need, |file, capacity| {
            let codec = codec.clone();
            let mut tail = Tail {
                block: id,
                file,
                codec,
                offset: 0,
                next_frame: 0,
                next_record: first_record,
                capacity,
            };
            // Each step must last before the next: a file with a block's name has a whole header, a block
            // that is pointed to exists, and a block with records has every earlier one sealed.
            tail.append(&opening)?;
            shared.disk.rename(SPARE, &block::file_name(id))?;
            shared.disk.sync()?;
            self.tail.as_mut().map_or(Ok(()), |old| old.seal(FrameKind::Continued)).map(|()| tail)
        })?;
        let tail = begun.map_err(|error| shared.stop(id, &error))?;

        let mut index = shared.index.write();
        let block = Block::new(header, codec, overhead + SEALS_BYTES, tail.capacity);
        if let Some(old) = self.tail.replace(tail) {
            index.active_mut().file_bytes = old.capacity;
            index.active_mut().records.shrink_to_fit();
        }
        index.blocks.push(block);
        Ok(())
    }

    /// Seals the log, so that damage to its last frame can't pass for a torn tail.
    pub(crate) fn close(&mut self, shared: &Shared) -> Result<(), Error> {
        shared.check()?;
        let block = self.tail().block;
        self.tail().seal(FrameKind::Closed).map_err(|error| shared.stop(block, &error))?;
        shared.stopped.get_or_init(|| Error::Io {
            file: shared.disk.path(""),
            cause: "the log is closed".into(),
        });
        Ok(())
    }
}
