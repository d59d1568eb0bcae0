//! Reads a file line by line, as people save one, with memory for one line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc;

/// Lines are passed on in groups of about this size, or sooner if the input pauses.
const GROUP_BYTES: usize = 2 << 20;
/// What a line may have beside its content: a byte order mark and CRLF.
const FRAMING_BYTES: u64 = 5;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// An input that is being read in the background.
pub(crate) struct Input {
    /// In bytes. The length of a pipe is not known.
    pub(crate) length: Option<u64>,
    groups: mpsc::Receiver<Result<Group>>,
}

impl Input {
    /// The next lines, or `None` at the end of the input.
    pub(crate) async fn next_group(&mut self) -> Result<Option<Group>> {
        self.groups.recv().await.transpose()
    }
}

pub(crate) struct Line {
    /// From 1.
    pub(crate) number: u64,
    /// The line without its ending. `None` if the line is too long to hold.
    pub(crate) bytes: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Group {
    /// The lines that are not blank.
    pub(crate) lines: Vec<Line>,
    /// How many lines were blank.
    pub(crate) blank: u64,
    /// The offset in the input, in bytes, at which the group ends.
    pub(crate) end: u64,
}

/// Starts to read `path`, or standard input for `-`.
pub(crate) fn read(path: &Path, max_line_bytes: usize, max_group_lines: usize) -> Result<Input> {
    let name = path.display().to_string();
    let mut length = None;
    let input: Box<dyn Read + Send> = if name == "-" {
        Box::new(io::stdin())
    } else {
        let file = File::open(path).context(name.clone())?;
        let metadata = file.metadata()?;
        if metadata.is_file() {
            length = Some(metadata.len());
        }
        Box::new(file)
    };
    let (sender, receiver) = mpsc::channel(2);
    let mut reader = Reader {
        input: BufReader::with_capacity(GROUP_BYTES, input),
        max_line_bytes,
        max_group_lines,
        number: 0,
        position: 0,
    };
    std::thread::spawn(move || {
        while let Some(group) = reader.group().context(name.clone()).transpose() {
            let failed = group.is_err();
            if sender.blocking_send(group).is_err() || failed {
                return;
            }
        }
    });
    Ok(Input { length, groups: receiver })
}

struct Reader {
    input: BufReader<Box<dyn Read + Send>>,
    max_line_bytes: usize,
    max_group_lines: usize,
    number: u64,
    position: u64,
}

impl Reader {
    fn group(&mut self) -> Result<Option<Group>> {
        let mut group = Group::default();
        let start = self.position;
        while let Some(line) = self.line()? {
            match &line.bytes {
                Some(bytes) if bytes.trim_ascii().is_empty() => group.blank += 1,
                _ => group.lines.push(line),
            }
            let next_may_wait = !self.input.buffer().contains(&b'\n');
            if next_may_wait
                || group.lines.len() == self.max_group_lines
                || self.position - start >= GROUP_BYTES as u64
            {
                break;
            }
        }
        if self.position == start {
            return Ok(None);
        }
        group.end = self.position;
        Ok(Some(group))
    }

    fn line(&mut self) -> Result<Option<Line>> {
        let mut bytes = Vec::new();
        let limit = self.max_line_bytes as u64 + FRAMING_BYTES;
        let read = self.input.by_ref().take(limit).read_until(b'\n', &mut bytes)? as u64;
        if read == 0 {
            return Ok(None);
        }
        self.position += read;
        self.number += 1;
        if self.number == 1 && (bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff")) {
            bail!("it is UTF-16; save it as UTF-8");
        }
        if read == limit && !bytes.ends_with(b"\n") {
            self.position += self.input.skip_until(b'\n')? as u64;
            return Ok(Some(Line { number: self.number, bytes: None }));
        }
        if self.number == 1 && !bytes.ends_with(b"\n") && bytes.trim_ascii_end().contains(&b'\r') {
            bail!("its lines end in CR alone; save it with LF or CRLF line endings");
        }
        if self.number == 1 && bytes.starts_with(BYTE_ORDER_MARK) {
            bytes.drain(..BYTE_ORDER_MARK.len());
        }
        bytes.pop_if(|last| *last == b'\n');
        bytes.pop_if(|last| *last == b'\r');
        Ok(Some(Line { number: self.number, bytes: Some(bytes) }))
    }
}
