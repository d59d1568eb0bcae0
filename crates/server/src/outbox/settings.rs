//! `[[outboxes]]` in the config file.

use std::collections::BTreeMap;

use doggedly_store::database::Database;
use doggedly_wire::Span;
use serde::Deserialize;

pub(super) const STANDARD_TABLE: &str = "doggedly.outbox";
const MAX_BATCH: usize = 10_000;
const MAX_TIMEOUT: Span = Span::from_secs(3600);

/// What a row can give a message, each with the type that its expression is cast to.
pub(super) const COLUMNS: [(&str, &str); 14] = [
    ("id", "bigint"),
    ("queue", "text"),
    ("body", "text"),
    ("body_bytes", "bytea"),
    ("headers", "jsonb"),
    ("lane", "text"),
    ("order_key", "text"),
    ("dedup_key", "text"),
    ("tag", "text"),
    ("run_at", "timestamptz"),
    ("expires_at", "timestamptz"),
    ("weight", "bigint"),
    ("size", "bigint"),
    ("created_at", "timestamptz"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Section {
    url: String,
    name: Option<String>,
    table: Option<String>,
    batch: Option<usize>,
    interval: Option<Span>,
    timeout: Option<Span>,
    columns: Option<BTreeMap<String, String>>,
}

/// One outbox's settings, checked as far as they can be without its database.
#[derive(Clone, Debug)]
pub(crate) struct Outbox {
    /// Labels its metrics, and its marks in the queues.
    pub(crate) name: String,
    pub(super) database: Database,
    pub(super) table: String,
    pub(super) batch: usize,
    pub(super) interval: Span,
    pub(super) timeout: Span,
    /// An SQL expression for each of [`COLUMNS`] that is mapped.
    pub(super) columns: BTreeMap<String, String>,
}

impl Outbox {
    /// The outboxes of the file, with the standard one at `url` in place of the file's.
    pub(crate) fn all(mut sections: Vec<Section>, url: Option<&str>) -> Result<Vec<Self>, String> {
        if let Some(url) = url {
            match sections.iter_mut().find(|section| {
                section.table.as_deref().is_none_or(|table| table == STANDARD_TABLE)
            }) {
                Some(standard) => standard.url = url.into(),
                None => sections.push(Section { url: url.into(), ..Section::default() }),
            }
        }
        let mut outboxes: Vec<Self> = Vec::new();
        for (index, section) in sections.into_iter().enumerate() {
            let mut outbox =
                Self::new(section).map_err(|cause| format!("outboxes[{index}].{cause}"))?;
            if outboxes.iter().any(|other| {
                (other.database.to_string(), &other.table)
                    == (outbox.database.to_string(), &outbox.table)
            }) {
                return Err(format!(
                    "outboxes[{index}]: {} at {} is given twice",
                    outbox.table, outbox.database
                ));
            }
            if outboxes.iter().any(|other| other.name == outbox.name) {
                outbox.name = format!("{}@{}", outbox.name, outbox.database);
            }
            outboxes.push(outbox);
        }
        Ok(outboxes)
    }

    fn new(section: Section) -> Result<Self, String> {
        let table = section.table.unwrap_or_else(|| STANDARD_TABLE.into());
        let (batch, interval) =
            (section.batch.unwrap_or(1000), section.interval.unwrap_or(Span::from_millis(50)));
        let timeout = section.timeout.unwrap_or(Span::from_secs(15));
        if !(1..=MAX_BATCH).contains(&batch) {
            return Err(format!("batch: {batch} is not between 1 and {MAX_BATCH}"));
        }
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(format!(
                "timeout: {timeout} is not between 1ms and {MAX_TIMEOUT}; without one, a frozen server would keep its locks"
            ));
        }
        if interval.is_zero() {
            return Err("interval: must be longer than 0s".into());
        }
        // Without a mapping, a table is taken to have the standard columns.
        let mut columns = section
            .columns
            .unwrap_or_else(|| COLUMNS.map(|(name, _)| (name.into(), name.into())).into());
        columns.entry("id".into()).or_insert("id".into());
        if let Some(unknown) =
            columns.keys().find(|name| COLUMNS.iter().all(|(known, _)| known != name))
        {
            return Err(format!(
                "columns.{unknown}: not one of {}",
                COLUMNS.map(|(name, _)| name).join(", ")
            ));
        }
        for names in [&["queue"][..], &["body", "body_bytes"]] {
            if !names.iter().any(|&name| columns.contains_key(name)) {
                return Err(format!(
                    "columns.{}: is missing; give an SQL expression, such as a column or 'text'",
                    names[0]
                ));
            }
        }
        let database = Database::new(&section.url).map_err(|cause| format!("url: {cause}"))?;
        Ok(Self {
            name: section.name.unwrap_or_else(|| table.clone()),
            database,
            table,
            batch,
            interval,
            timeout,
            columns,
        })
    }
}
