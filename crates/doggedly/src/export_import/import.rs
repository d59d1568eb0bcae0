//! `import`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use doggedly_client::{Client, Hold, HoldPurpose, Import, Span, limits};
use serde_json::value::RawValue;

use super::format::{Header, Line, VERSION};
use super::holds;
use crate::lines;
use crate::options::Remote;
use crate::output::{self, plural};

/// A request has items of at most this many bytes, unless one item alone is larger.
const REQUEST_BYTES: usize = 4 << 20;

#[derive(Args)]
pub(crate) struct ImportFile {
    /// What `doggedly export` printed, or - for standard input
    file: PathBuf,
    /// Pause every queue of the export, so that a restored copy delivers nothing
    #[arg(long)]
    paused: bool,
    /// If the file is damaged or cut off, let messages move between the imported queues all the same
    #[arg(long)]
    partial: bool,
}

/// What the next line of the file must be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expected {
    Header,
    /// The item with this number, or the last line.
    Item(u64),
    /// The export has ended.
    Nothing,
}

/// Gathers a queue's items into requests.
struct Importer {
    client: Client,
    queue: String,
    request: Import,
    /// The queues that have been sent items.
    queues: BTreeSet<String>,
    bytes: usize,
    added: u64,
}

impl Importer {
    async fn add(&mut self, number: u64, queue: &str, item: &RawValue) -> Result<()> {
        if queue != self.queue
            || self.request.items.len() == limits::ENTRIES
            || self.bytes + item.get().len() > REQUEST_BYTES
        {
            self.flush().await?;
            self.queue = queue.into();
            self.request.first = number;
        }
        self.bytes += item.get().len();
        self.request.items.push(item.to_owned());
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.request.items.is_empty() {
            self.queues.insert(self.queue.clone());
            let added = self.client.queue(&self.queue).import(&self.request).await;
            self.added += added.with_context(|| format!("queue {}", self.queue))?;
        }
        self.request.items.clear();
        self.bytes = 0;
        Ok(())
    }
}

impl ImportFile {
    pub(crate) async fn run(self, remote: &Remote) -> Result<()> {
        let mut importer = Importer {
            client: remote.client()?,
            queue: String::new(),
            request: Import { paused: self.paused.then_some(true), ..Import::default() },
            queues: BTreeSet::new(),
            bytes: 0,
            added: 0,
        };
        let read = self.read(&mut importer).await;
        // All that is before a bad line goes in, so that a damaged backup gives what it can.
        let mut result = importer.flush().await.and(read);
        if result.is_ok() || self.partial {
            let end = Hold::new(importer.request.export, HoldPurpose::Import, Span::ZERO);
            let queues = Vec::from_iter(importer.queues);
            result = result.and(holds::set_on_each(&importer.client, &queues, &end).await);
        }
        let added = plural(importer.added, "message");
        result.with_context(|| match importer.added {
            0 => "nothing was added".into(),
            _ => format!("stopped after adding {added}; running it again doubles nothing"),
        })?;
        output::either(remote.json, &doggedly_wire::Affected::from(importer.added), |_| {
            output::say(format!("added {added}"))
        })
    }

    async fn read(&self, importer: &mut Importer) -> Result<()> {
        let mut input = lines::read(&self.file, limits::REQUEST_BYTES, limits::ENTRIES)?;
        let bar = output::progress(input.length, "importing");
        let mut expected = Expected::Header;
        let mut last_line = 0;
        while let Some(group) = input.next_group().await? {
            for line in &group.lines {
                let bytes = line.bytes.as_deref().unwrap_or_default();
                expected = match expected {
                    Expected::Header => {
                        importer.request.export = read_header(bytes, line.number)?.id;
                        Expected::Item(1)
                    }
                    Expected::Item(number) => match read_item(bytes, line.number, number)? {
                        Line { queue: Some(queue), item: Some(item), .. } => {
                            importer.add(number, queue, item).await?;
                            Expected::Item(number + 1)
                        }
                        _ => Expected::Nothing,
                    },
                    Expected::Nothing => {
                        bail!("line {} follows the end of the export", line.number)
                    }
                };
                last_line = line.number;
            }
            bar.set_position(group.end);
        }
        ensure!(expected == Expected::Nothing, "the export is cut off after line {last_line}");
        Ok(())
    }
}

/// Reads the line `at` of the file as the export's header.
fn read_header(bytes: &[u8], at: u64) -> Result<Header> {
    let Ok(header) = serde_json::from_slice::<Header>(bytes) else {
        bail!("line {at} is not the start of an export");
    };
    let version = header.doggedly_export;
    ensure!(
        version <= VERSION,
        "the export has version {version}, and this release reads up to {VERSION}; run a newer doggedly"
    );
    Ok(header)
}

/// Reads the line `at` of the file, which must have the number `expected`.
fn read_item(bytes: &[u8], at: u64, expected: u64) -> Result<Line<'_>> {
    let Ok(line) = serde_json::from_slice::<Line<'_>>(bytes) else {
        bail!("line {at} is damaged or cut off");
    };
    ensure!(line.has_right_checksum(), "line {at} is damaged: its checksum is wrong");
    ensure!(
        line.number == expected,
        "line {at} has item {}, where item {expected} should be",
        line.number
    );
    Ok(line)
}
