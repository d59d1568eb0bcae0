//! What is printed. Users' text stays text: a control character in it never reaches the terminal.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::time::Duration;

use anyhow::Context;
use doggedly_client::Timestamp;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

/// The program that read standard output has stopped, as `head` does. The command has not failed.
#[derive(Debug)]
pub(crate) struct ReaderGone;

impl std::fmt::Display for ReaderGone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("standard output was closed")
    }
}

pub(crate) fn bytes(bytes: &[u8]) -> anyhow::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(anyhow::Error::msg(ReaderGone))
        }
        result => Ok(result?),
    }
}

/// For the result of printing, where a failure of the command itself may follow. A reader that has gone must not hide that.
pub(crate) fn with_or_without_reader(printed: anyhow::Result<()>) -> anyhow::Result<()> {
    match printed {
        Err(error) if error.is::<ReaderGone>() => Ok(()),
        printed => printed,
    }
}

/// Call this before printing secrets. If standard output is a file, only its owner may read it from now on.
pub(crate) fn keep_private() -> anyhow::Result<()> {
    let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.mode() & 0o077 != 0 {
        file.set_permissions(Permissions::from_mode(metadata.mode() & 0o700)).context(
            "the output will hold secrets, and its file can't be made its owner's alone; to write it anyway, pipe it through cat",
        )?;
    }
    Ok(())
}

/// Prints text, which may have several lines.
pub(crate) fn say(text: impl AsRef<str>) -> anyhow::Result<()> {
    bytes(format!("{}\n", block(text.as_ref())).as_bytes())
}

pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    bytes(format!("{}\n", serde_json::to_string(value)?).as_bytes())
}

/// Prints `value` as JSON if that was asked for, or else has `plain` print it.
pub(crate) fn either<T: Serialize>(
    as_json: bool,
    value: &T,
    plain: impl FnOnce(&T) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    if as_json { json(value) } else { plain(value) }
}

/// Prints rows in columns.
pub(crate) fn table<Row: IntoIterator<Item: AsRef<str>>>(
    rows: impl IntoIterator<Item = Row>,
) -> anyhow::Result<()> {
    let mut columns = tabwriter::TabWriter::new(Vec::new()).minwidth(0);
    for row in rows {
        let cells: Vec<String> = row.into_iter().map(|cell| line(cell.as_ref())).collect();
        writeln!(columns, "{}", cells.join("\t"))?;
    }
    let text = String::from_utf8(columns.into_inner()?)?;
    let lines: Vec<&str> = text.lines().map(str::trim_end).collect();
    say(lines.join("\n"))
}

/// Prints rows under headings. Spaces separate the headings, and `_` stands for a space within one.
pub(crate) fn headed(
    headings: &str,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> anyhow::Result<()> {
    let headings: Vec<String> =
        headings.split(' ').map(|heading| heading.replace('_', " ")).collect();
    let mut all_rows = vec![headings];
    all_rows.extend(rows);
    table(all_rows)
}

/// Names and their values, to be printed in two columns.
#[derive(Default)]
pub(crate) struct Fields {
    rows: Vec<[String; 2]>,
}

impl Fields {
    pub(crate) fn add(&mut self, name: &str, value: impl ToString) {
        self.rows.push([name.into(), value.to_string()]);
    }

    pub(crate) fn add_if_some(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(crate) fn print(self) -> anyhow::Result<()> {
        table(self.rows)
    }
}

/// Text on one line, with control characters and those that reverse its direction as escapes.
pub(crate) fn line(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// As [`line`], but keeping line breaks.
pub(crate) fn block(text: &str) -> String {
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// The start of a text.
pub(crate) fn excerpt(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// A length of time in its two largest units.
pub(crate) fn duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0 if seconds >= 0.001 => format!("{:.0}ms", seconds * 1000.0),
        0..60 => format!("{whole}s"),
        60..3600 => format!("{}m {}s", whole / 60, whole % 60),
        3600..86_400 => format!("{}h {}m", whole / 3600, whole / 60 % 60),
        _ => format!("{}d {}h", whole / 86_400, whole / 3600 % 24),
    }
}

/// "in 5s" or "2m 3s ago".
pub(crate) fn relative(time: Timestamp) -> String {
    let ahead = time.duration_since(Timestamp::now()).as_secs_f64();
    if ahead > 0.0 {
        format!("in {}", duration(ahead))
    } else {
        format!("{} ago", duration(-ahead))
    }
}

/// A time, and how far that is from now.
pub(crate) fn time(time: Timestamp) -> String {
    format!("{time:.3} ({})", relative(time))
}

/// "1 message" or "2 messages".
pub(crate) fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Shows a bar, or with no length a spinner, on standard error if that is a terminal. Dropping the bar removes it.
pub(crate) fn progress(length: Option<u64>, message: &str) -> ProgressBar {
    let template = if length.is_some() {
        "{bar:30} {percent:>3}%  {msg}"
    } else {
        "{spinner} {msg} ({elapsed})"
    };
    let bar = match length {
        Some(length) => ProgressBar::new(length),
        None => ProgressBar::new_spinner(),
    };
    bar.set_style(ProgressStyle::with_template(template).expect("both templates are valid"));
    bar.set_message(message.to_string());
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(150));
    }
    bar
}
