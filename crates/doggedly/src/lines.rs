//! Reads a file line by line, as people save one, with memory for one line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::sync::mpsc;

/// Lines are passed on in groups of about this size, or sooner if the input pauses.
const GROUP_BYTES: usize = 2 << 20;

pub(crate) struct Line {
    /// From 1.
    pub(crate) number: u64,
    /// Without its ending. `None` if it is too long to hold.
    pub(crate) bytes: Option<Vec<u8>>,
}

#[derive(Default)]
pub(crate) struct Group {
    /// Those that are not blank.
    pub(crate) lines: Vec<Line>,
    pub(crate) blank: u64,
    /// How far into the input it reaches.
    pub(crate) end: u64,
}

/// Reads `path`, or standard input for `-`, in the background. Returns the input's length, if known.
pub(crate) fn read(
    path: &Path,
    longest: usize,
    group_lines: usize,
) -> Result<(Option<u64>, mpsc::Receiver<Result<Group>>)> {
    let name = path.display().to_string();
    let (input, length): (Box<dyn Read + Send>, _) = if name == "-" {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path).context(name.clone())?;
        let metadata = file.metadata()?;
        (Box::new(file), metadata.is_file().then_some(metadata.len()))
    };
    let (sender, receiver) = mpsc::channel(2);
    let mut reader = Reader {
        input: BufReader::with_capacity(GROUP_BYTES, input),
        longest,
        group_lines,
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
    Ok((length, receiver))
}

struct Reader {
    input: BufReader<Box<dyn Read + Send>>,
    longest: usize,
    group_lines: usize,
    number: u64,
    position: u64,
}

impl Reader {
    fn group(&mut self) -> Result<Option<Group>> {
        let (mut group, start) = (Group::default(), self.position);
        while let Some(line) = self.line()? {
            match &line.bytes {
                Some(bytes) if bytes.trim_ascii().is_empty() => group.blank += 1,
                _ => group.lines.push(line),
            }
            let next_may_wait = !self.input.buffer().contains(&b'\n');
            if next_may_wait
                || group.lines.len() == self.group_lines
                || self.position - start >= GROUP_BYTES as u64
            {
                break;
            }
        }
        Ok((self.position > start).then_some(Group { end: self.position, ..group }))
    }

    fn line(&mut self) -> Result<Option<Line>> {
        let (mut bytes, limit) = (Vec::new(), self.longest as u64 + 5);
        let read = self.input.by_ref().take(limit).read_until(b'\n', &mut bytes)? as u64;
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
        if self.number == 1 && bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        b"\n\r".iter().for_each(|ending| _ = bytes.pop_if(|last| last == ending));
        Ok((read > 0).then_some(Line { number: self.number, bytes: Some(bytes) }))
    }
}
