//! Reads blocks and checks their checksums. That is most of a start's work, and needs nothing of other blocks. So several
//! blocks are scanned at once.

use std::{io, thread};

use crate::block::PAGE;
use crate::disk::is_damage;
use crate::format::{DecodedHeader, Frame, Header, HeaderFault, Scan};
use crate::{Disk, Error, File, Options, block};

const MOST_AT_ONCE: usize = 4;
/// Smaller blocks aren't worth a thread, and several larger ones would take too much memory.
const SIZES_SCANNED_AT_ONCE: std::ops::RangeInclusive<u64> = (1 << 20)..=(32 << 20);

pub(super) struct ScannedBlock<'a> {
    pub(super) id: u64,
    pub(super) file_bytes: u64,
    pub(super) header: Result<DecodedHeader, HeaderFault>,
    /// There are none if the header can't be read.
    pub(super) frames: Vec<Frame<'a>>,
    /// Where the last page ends that the disk could not read; or 0. Such pages have been taken for zeros.
    pub(super) unreadable_until: usize,
}

/// One buffer for each block that is to be scanned at once.
pub(super) fn buffers(options: &Options) -> Vec<Vec<u8>> {
    if !SIZES_SCANNED_AT_ONCE.contains(&options.block_size) {
        return vec![Vec::new()];
    }
    let cores = thread::available_parallelism().map_or(1, usize::from);
    vec![Vec::new(); cores.min(MOST_AT_ONCE)]
}

/// Scans these blocks, each into one of the buffers, and visits them in their order.
pub(super) fn scan_each(
    disk: &dyn Disk,
    ids: &[u64],
    buffers: &mut [Vec<u8>],
    mut visit: impl FnMut(ScannedBlock<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut blocks = ids.iter().copied().zip(buffers);
    let Some((first_id, first_buffer)) = blocks.next() else { return Ok(()) };
    thread::scope(|scope| {
        let others: Vec<_> =
            blocks.map(|(id, buffer)| scope.spawn(move || scan(disk, id, buffer))).collect();
        visit(scan(disk, first_id, first_buffer)?)?;
        for other in others {
            visit(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)?;
        }
        Ok(())
    })
}

fn scan<'a>(disk: &dyn Disk, id: u64, buffer: &'a mut Vec<u8>) -> Result<ScannedBlock<'a>, Error> {
    let name = block::file_name(id);
    let unreadable_until =
        disk.on(&name, || read_what_can_be(&*disk.open_to_read(&name)?, buffer))?;
    let header = Header::decode(buffer);
    let frames = match &header {
        Ok(decoded) => Scan::new(&decoded.header, buffer).collect(),
        Err(_) => Vec::new(),
    };
    Ok(ScannedBlock { id, file_bytes: buffer.len() as u64, header, frames, unreadable_until })
}

/// Replaces what `bytes` has by a whole file. Returns [`ScannedBlock::unreadable_until`].
fn read_what_can_be(file: &dyn File, bytes: &mut Vec<u8>) -> io::Result<usize> {
    let length = file.size()? as usize;
    bytes.reserve_exact(length.saturating_sub(bytes.len()));
    bytes.resize(length, 0);
    match file.read_at(bytes, 0) {
        Err(error) if is_damage(&error) => {}
        read => return read.map(|()| 0),
    }
    let mut unreadable_until = 0;
    for (page, offset) in bytes.chunks_mut(PAGE as usize).zip((0..).step_by(PAGE as usize)) {
        match file.read_at(page, offset as u64) {
            Err(error) if is_damage(&error) => {
                page.fill(0);
                unreadable_until = offset + page.len();
            }
            read => read?,
        }
    }
    Ok(unreadable_until)
}
