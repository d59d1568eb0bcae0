//! Reads blocks and checks their checksums. That is most of a start's work, and needs nothing of other blocks. So several
//! blocks are scanned at once.

use std::thread;

use crate::format::{DecodedHeader, Frame, Header, HeaderFault, Scan};
use crate::{Disk, Error, Options, block};

const MOST_AT_ONCE: usize = 4;
/// Smaller blocks aren't worth a thread, and several larger ones would take too much memory.
const SIZES_SCANNED_AT_ONCE: std::ops::RangeInclusive<u64> = (1 << 20)..=(32 << 20);

pub(super) struct ScannedBlock<'a> {
    pub(super) id: u64,
    pub(super) file_bytes: u64,
    pub(super) header: Result<DecodedHeader, HeaderFault>,
    /// There are none if the header can't be read.
    pub(super) frames: Vec<Frame<'a>>,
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
    disk.read_into(&block::file_name(id), buffer)?;
    let header = Header::decode(buffer);
    let frames = match &header {
        Ok(decoded) => Scan::new(&decoded.header, buffer).collect(),
        Err(_) => Vec::new(),
    };
    Ok(ScannedBlock { id, file_bytes: buffer.len() as u64, header, frames })
}
