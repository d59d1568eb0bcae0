//! `export` and `import`: a file of JSON Lines, each numbered and with a checksum of its item.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use doggedly_client::{Client, Code, Import, Timestamp, limits};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::lines;
use crate::options::Remote;
use crate::output::{self, plural};

const VERSION: u32 = 2;
const REQUEST_BYTES: usize = 4 << 20;

/// The first line.
#[derive(Serialize, Deserialize)]
struct Opening {
    doggedly_export: u32,
    /// Tells this export from every other.
    #[serde(default)]
    id: String,
}

/// Every other line. The last has no queue and no item.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    number: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    queue: Option<&'a str>,
    #[serde(default, borrow, skip_serializing_if = "Option::is_none")]
    item: Option<&'a RawValue>,
    crc32: u32,
}

impl<'a> Line<'a> {
    fn new(number: u64, queue: Option<&'a str>, item: Option<&'a RawValue>) -> Self {
        let mut sum = crc32fast::Hasher::new();
        queue
            .into_iter()
            .chain(item.map(RawValue::get))
            .for_each(|text| sum.update(text.as_bytes()));
        Self { number, queue, item, crc32: sum.finalize() }
    }
}

pub(crate) async fn export(remote: &Remote) -> Result<()> {
    output::keep_private()?;
    let client = remote.client()?;
    let (queues, bar, mut number) =
        (crate::queues::all(&client).await?, output::progress(None, "exporting"), 0);
    output::json(&Opening {
        doggedly_export: VERSION,
        id: format!("{}-{}", Timestamp::now(), std::process::id()),
    })?;
    for name in queues.iter().map(|queue| queue.name.as_str()) {
        let (queue, mut cursor) = (client.queue(name), None);
        loop {
            let page = match queue.export(cursor.take()).await {
                Err(error) if error.is(Code::NotFound) => break,
                page => page?,
            };
            let mut text = Vec::new();
            for item in &page.items {
                number += 1;
                serde_json::to_writer(&mut text, &Line::new(number, Some(name), Some(item)))?;
                text.push(b'\n');
            }
            output::bytes(&text)?;
            bar.set_message(format!("{number} items exported"));
            let Some(next) = page.cursor else { break };
            cursor = Some(next);
        }
    }
    output::json(&Line::new(number + 1, None, None))
}

#[derive(Args)]
pub(crate) struct ImportFile {
    /// What `doggedly export` printed, or - for standard input
    file: PathBuf,
}

/// Gathers a queue's items into requests.
struct Importer {
    client: Client,
    queue: String,
    request: Import,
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
            (self.queue, self.request.first) = (queue.into(), number);
        }
        self.bytes += item.get().len();
        self.request.items.push(item.to_owned());
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if !self.request.items.is_empty() {
            self.added += self
                .client
                .queue(&self.queue)
                .import(&self.request)
                .await
                .with_context(|| format!("queue {}", self.queue))?;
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
            request: Import::default(),
            bytes: 0,
            added: 0,
        };
        let read = self.read(&mut importer).await;
        // All that is before a bad line goes in, so that a damaged backup gives what it can.
        let result = importer.flush().await.and(read);
        let added = plural(importer.added, "message");
        result.with_context(|| match importer.added {
            0 => "nothing was added".into(),
            _ => format!("stopped after adding {added}; running it again doubles nothing"),
        })?;
        output::either(remote.json, &doggedly_wire::Affected { count: importer.added }, |_| {
            output::say(format!("added {added}"))
        })
    }

    async fn read(&self, importer: &mut Importer) -> Result<()> {
        let (length, mut groups) = lines::read(&self.file, limits::REQUEST_BYTES, limits::ENTRIES)?;
        let (bar, mut expected, mut last_line, mut ended) =
            (output::progress(length, "importing"), 0, 0, false);
        while let Some(group) = groups.recv().await.transpose()? {
            for lines::Line { number: at, bytes } in &group.lines {
                let bytes = bytes.as_deref().unwrap_or_default();
                ensure!(!ended, "line {at} follows the end of the export");
                if expected == 0 {
                    let opening: Opening = serde_json::from_slice(bytes)
                        .ok()
                        .with_context(|| format!("line {at} is not the start of an export"))?;
                    ensure!(
                        opening.doggedly_export <= VERSION,
                        "the export has version {}, and this release reads up to {VERSION}; run a newer doggedly",
                        opening.doggedly_export
                    );
                    importer.request.export = opening.id;
                } else {
                    let line: Line<'_> = serde_json::from_slice(bytes)
                        .ok()
                        .with_context(|| format!("line {at} is damaged or cut off"))?;
                    ensure!(
                        line.crc32 == Line::new(line.number, line.queue, line.item).crc32,
                        "line {at} is damaged: its checksum is wrong"
                    );
                    ensure!(
                        line.number == expected,
                        "line {at} has item {}, where item {expected} should be",
                        line.number
                    );
                    match line.queue.zip(line.item) {
                        Some((queue, item)) => importer.add(line.number, queue, item).await?,
                        None => ended = true,
                    }
                }
                (expected, last_line) = (expected + 1, *at);
            }
            bar.set_position(group.end);
        }
        if !ended {
            bail!("the export is cut off after line {last_line}");
        }
        Ok(())
    }
}
