//! `storage`: the embedded log, with the server stopped.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use doggedly_log::{BlockSummary, Cipher, Disk, Folder, MasterKey, Options, Survey};
use doggedly_server::{Config, Overrides};
use doggedly_store::{QueueSummary, UNFINISHED_SALVAGE};
use serde_json::json;

use crate::output::{self, plural};

#[derive(Subcommand)]
pub(crate) enum StorageCommand {
    /// Check every byte, and change nothing
    Verify(Source),
    /// List the blocks, and how much of each is alive
    Inspect(Source),
    /// Copy all that can be read into a new folder, and say what was lost
    Salvage {
        #[command(flatten)]
        source: Source,
        /// The new folder [default: the data folder's name and .salvaged]
        #[arg(long, value_name = "DIR")]
        to: Option<PathBuf>,
    },
    /// Print a new master key
    Keygen,
}

#[derive(Args)]
pub(crate) struct Source {
    /// The log's folder [default: the config file's, or doggedly-data]
    #[arg(long, env = "DOGGEDLY_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's config file, for its folder and keys
    #[arg(long, env = "DOGGEDLY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// A master key's file, if the config file doesn't name it; may be repeated
    #[arg(long = "key-file", value_name = "FILE")]
    key_files: Vec<PathBuf>,
}

/// A log that has been read, with the settings by which it was found.
struct Surveyed {
    survey: Survey,
    folder: PathBuf,
    options: Options,
}

impl Source {
    fn survey(self) -> Result<Surveyed> {
        let config = Config::load(&Overrides {
            config: self.config,
            data: self.data,
            ..Overrides::default()
        })?;
        let folder = config.data;
        let mut options = config.storage;
        for path in self.key_files {
            let key = doggedly_server::read_key(&path).map_err(anyhow::Error::msg)?;
            if let Some(earlier) = options.key.replace(key) {
                options.old_keys.push(earlier);
            }
        }

        let disk = Arc::new(Folder::open(&folder)?);
        let survey = Survey::take(disk, options.clone(), &mut progress("reading blocks"))?;
        Ok(Surveyed { survey, folder, options })
    }
}

/// How much a report says, in text. As JSON it always lists the blocks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Summary,
    EachBlock,
}

impl StorageCommand {
    pub(crate) fn run(self, as_json: bool) -> Result<()> {
        match self {
            Self::Verify(source) => report(&source.survey()?.survey, Detail::Summary, as_json),
            Self::Inspect(source) => report(&source.survey()?.survey, Detail::EachBlock, as_json),
            Self::Salvage { source, to } => salvage(source.survey()?, to, as_json),
            Self::Keygen => {
                output::keep_private()?;
                output::say(&*MasterKey::generate().to_base64())
            }
        }
    }
}

fn progress(message: &str) -> impl FnMut(u64, u64) + use<> {
    let bar = output::progress(Some(1), message);
    move |done, all| {
        bar.set_length(all);
        bar.set_position(done);
    }
}

fn losses(survey: &Survey) -> Vec<String> {
    survey.losses.iter().map(ToString::to_string).collect()
}

/// What is wrong with the log, but loses nothing and stops no start.
fn notes(survey: &Survey) -> Vec<String> {
    let mut notes = Vec::new();
    for torn in &survey.torn_tails {
        notes.push(format!(
            "{}: a crash tore the write at offset {}; it was never acknowledged, and the next start cuts it off",
            torn.file, torn.offset
        ));
    }
    for damage in &survey.harmless_damage {
        notes.push(format!(
            "{damage}; only deleted records are hit, and the next start rewrites the block. Check the disk"
        ));
    }
    notes
}

/// Prints what a survey has found, and fails if that keeps the log from opening.
fn report(survey: &Survey, detail: Detail, as_json: bool) -> Result<()> {
    let blocks = survey.blocks();
    let bytes: u64 = blocks.iter().map(|block| block.bytes).sum();
    let live_bytes: u64 = blocks.iter().map(|block| block.live_bytes).sum();
    let live_records: u64 = blocks.iter().map(|block| block.live_records).sum();
    let damage = losses(survey);
    let notes = notes(survey);
    let all = json!({
        "ok": damage.is_empty(),
        "damage": damage,
        "notes": notes,
        "bytes": bytes,
        "live_bytes": live_bytes,
        "live_records": live_records,
        "blocks": blocks,
    });
    let printed = output::either(as_json, &all, |_| {
        if detail == Detail::EachBlock {
            output::headed(
                "FILE SIZE RECORDS ALIVE LIVE_SIZE TOMBSTONE_RANGES CIPHER KEY",
                blocks.iter().map(row),
            )?;
        }
        for line in damage.iter().chain(&notes) {
            output::say(line)?;
        }
        output::say(format!(
            "{}: {} of {}, with {} of {}",
            if damage.is_empty() { "ok" } else { "damaged" },
            plural(blocks.len() as u64, "block"),
            ByteSize(bytes),
            plural(live_records, "live record"),
            ByteSize(live_bytes)
        ))
    });
    output::with_or_without_reader(printed)?;
    match survey.losses.first() {
        Some(first) => Err(first.error.clone().into()),
        None => Ok(()),
    }
}

fn row(block: &BlockSummary) -> Vec<String> {
    vec![
        block.file.clone(),
        ByteSize(block.bytes).to_string(),
        block.records.to_string(),
        block.live_records.to_string(),
        ByteSize(block.live_bytes).to_string(),
        block.tombstones.len().to_string(),
        json!(block.cipher).as_str().unwrap_or_default().into(),
        block.key.clone().unwrap_or("-".into()),
    ]
}

fn salvage(source: Surveyed, to: Option<PathBuf>, as_json: bool) -> Result<()> {
    let Surveyed { survey, folder, mut options } = source;
    let to = match to {
        Some(to) => to,
        None => std::fs::canonicalize(&folder)?.with_added_extension("salvaged"),
    };
    if std::fs::canonicalize(&to).ok() == std::fs::canonicalize(&folder).ok() {
        bail!("salvage works on a copy; name another folder with --to");
    }
    // A copy of what was encrypted is encrypted too, whether or not the config file was named.
    if options.cipher == Cipher::None
        && let Some(newest) = survey.blocks().last()
    {
        options.cipher = newest.cipher;
    }
    let disk = Arc::new(Folder::create(&to)?);
    if Folder::has_log(&to)? {
        bail!(doggedly_log::Error::NotEmpty { folder: to.display().to_string() });
    }
    disk.open_or_create(UNFINISHED_SALVAGE)?;
    disk.sync()?;
    let copy = survey.salvage(disk.clone(), options, &mut progress("copying records"))?;
    let queues = doggedly_store::mend_salvaged(&copy, &survey).context("the copy is unfinished")?;
    copy.close()?;
    disk.remove(UNFINISHED_SALVAGE)?;
    disk.sync()?;

    let lost = losses(&survey);
    let tombstones_lost = survey.losses.iter().any(|loss| loss.tombstones);
    let all =
        json!({ "folder": to, "lost": lost, "tombstones_lost": tombstones_lost, "queues": queues });
    output::either(as_json, &all, |_| {
        for loss in &lost {
            output::say(format!("lost: {loss}"))?;
        }
        if !lost.is_empty() {
            output::say(
                "warning: a message whose body was lost is gone, and a cancel or confirmation whose own record was lost is undone",
            )?;
        }
        for queue in &queues {
            say_what_was_kept(queue)?;
        }
        output::say(format!(
            "{} is unchanged. Serve the copy with --data {}",
            folder.display(),
            to.display()
        ))
    })
}

fn say_what_was_kept(queue: &QueueSummary) -> Result<()> {
    let note = if queue.renamed { " (its name and policy were lost, so it is paused)" } else { "" };
    output::say(format!("kept {} of {}{note}", plural(queue.messages, "message"), queue.name))?;
    if queue.in_doubt > 0 {
        output::say(format!(
            "  {} of them may have been done, cancelled or erased, and so are dead, for the reason salvaged; \
             `doggedly replay` sends those that you still want",
            queue.in_doubt
        ))?;
    }
    Ok(())
}
