//! `storage`: the embedded log, with the server stopped.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;
use clap::{Args, Subcommand};
use doggedly_log::{BlockSummary, Cipher, Folder, MasterKey, Options, Survey};
use doggedly_server::{Config, Overrides};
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

impl Source {
    fn survey(self) -> Result<(Survey, PathBuf, Options)> {
        let config = Config::load(&Overrides {
            config: self.config,
            data: self.data,
            ..Overrides::default()
        })?;
        let (folder, mut options) = (config.data, config.storage);
        for path in self.key_files {
            let key = doggedly_server::read_key(&path).map_err(anyhow::Error::msg)?;
            options.old_keys.extend(options.key.replace(key));
        }

        let survey = Survey::take(
            Arc::new(Folder::open(&folder)?),
            options.clone(),
            &mut progress("reading blocks"),
        )?;
        Ok((survey, folder, options))
    }
}

impl StorageCommand {
    pub(crate) fn run(self, as_json: bool) -> Result<()> {
        match self {
            Self::Verify(source) => report(&source.survey()?.0, as_json, false),
            Self::Inspect(source) => report(&source.survey()?.0, as_json, true),
            Self::Salvage { source, to } => salvage(source, to, as_json),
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

fn report(survey: &Survey, as_json: bool, each_block: bool) -> Result<()> {
    let blocks = survey.blocks();
    let sum = |part: fn(&BlockSummary) -> u64| blocks.iter().map(part).sum::<u64>();
    let (bytes, live_bytes, live_records) =
        (sum(|block| block.bytes), sum(|block| block.live_bytes), sum(|block| block.live_records));
    let torn = survey.torn_tails.iter().map(|torn| {
        format!("{}: a crash tore the write at offset {}; it was never acknowledged, and the next start cuts it off", torn.file, torn.offset)
    });
    let (damage, notes) = (losses(survey), torn.collect::<Vec<_>>());
    let all = json!({ "ok": damage.is_empty(), "damage": damage, "notes": notes, "bytes": bytes, "live_bytes": live_bytes, "live_records": live_records, "blocks": blocks });
    output::either(as_json, &all, |_| {
        if each_block {
            output::headed(
                "FILE SIZE RECORDS ALIVE LIVE_SIZE TOMBSTONE_RANGES CIPHER KEY",
                blocks.iter().map(row),
            )?;
        }
        damage.iter().chain(&notes).try_for_each(output::say)?;
        let verdict = if damage.is_empty() { "ok" } else { "damaged" };
        let (blocks, records) =
            (plural(blocks.len() as u64, "block"), plural(live_records, "live record"));
        output::say(format!(
            "{verdict}: {blocks} of {}, with {records} of {}",
            ByteSize(bytes),
            ByteSize(live_bytes)
        ))
    })?;
    match survey.losses.first() {
        Some(first) => Err(first.error.clone().into()),
        None => Ok(()),
    }
}

fn row(block: &BlockSummary) -> Vec<String> {
    let cipher = json!(block.cipher).as_str().unwrap_or_default().into();
    let (size, live_size) =
        (ByteSize(block.bytes).to_string(), ByteSize(block.live_bytes).to_string());
    let (records, alive, ranges) = (
        block.records.to_string(),
        block.live_records.to_string(),
        block.tombstones.len().to_string(),
    );
    vec![
        block.file.clone(),
        size,
        records,
        alive,
        live_size,
        ranges,
        cipher,
        block.key.clone().unwrap_or("-".into()),
    ]
}

fn salvage(source: Source, to: Option<PathBuf>, as_json: bool) -> Result<()> {
    let (survey, folder, mut options) = source.survey()?;
    let to = match to {
        Some(to) => to,
        None => std::fs::canonicalize(&folder)?.with_added_extension("salvaged"),
    };
    if std::fs::canonicalize(&to).ok() == std::fs::canonicalize(&folder).ok() {
        bail!("salvage works on a copy; name another folder with --to");
    }
    // A copy of what was encrypted is encrypted too, whether or not the config file was named.
    if let (Cipher::None, Some(newest)) = (options.cipher, survey.blocks().last()) {
        options.cipher = newest.cipher;
    }
    let copy = survey.salvage(
        Arc::new(Folder::create(&to)?),
        options,
        &mut progress("copying records"),
    )?;
    let queues = doggedly_store::mend_salvaged(&copy, &survey).context("the copy is unfinished")?;
    copy.close()?;

    let (lost, tombstones_lost) =
        (losses(&survey), survey.losses.iter().any(|loss| loss.tombstones));
    let all =
        json!({ "folder": to, "lost": lost, "tombstones_lost": tombstones_lost, "queues": queues });
    output::either(as_json, &all, |_| {
        lost.iter().try_for_each(|loss| output::say(format!("lost: {loss}")))?;
        if !lost.is_empty() {
            output::say(
                "warning: a message whose body was lost is gone, and a cancel or confirmation whose own record was lost is undone",
            )?;
        }
        for queue in &queues {
            let note = if queue.renamed {
                " (its name and policy were lost, so it is paused)"
            } else {
                ""
            };
            output::say(format!(
                "kept {} of {}{note}",
                plural(queue.messages, "message"),
                queue.name
            ))?;
            if queue.in_doubt > 0 {
                output::say(format!(
                    "  {} of them may have been done, cancelled or erased, and so are dead, for the reason salvaged; \
                     `doggedly replay` sends those that you still want",
                    queue.in_doubt
                ))?;
            }
        }
        output::say(format!(
            "{} is unchanged. Serve the copy with --data {}",
            folder.display(),
            to.display()
        ))
    })
}
