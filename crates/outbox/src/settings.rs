//! `[[outboxes]]` in the config file.

use std::collections::BTreeMap;
use std::path::Path;

use doggedly_store::database::Database;
use doggedly_wire::Span;
use serde::Deserialize;

pub(crate) const STANDARD_TABLE: &str = "doggedly.outbox";
const MAX_BATCH: usize = 10_000;
const MAX_TIMEOUT: Span = Span::from_secs(3600);

/// What a row can give a message, each with the type that its expression is cast to.
pub(crate) const FIELDS: [(&str, &str); 17] = [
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
    ("type", "text"),
    ("priority", "bigint"),
    ("on_duplicate", "text"),
    ("max_failures", "bigint"),
];

/// The fields that the standard outbox has from version 2 on. Any other table may well have a `type` or a `priority` that
/// means something else, so there they are read only where `columns` maps them.
pub(crate) const JOB_FIELDS: [&str; 4] = ["type", "priority", "on_duplicate", "max_failures"];

/// One `[[outboxes]]`, as it is written.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    url: String,
    name: Option<String>,
    table: Option<String>,
    batch: Option<usize>,
    interval: Option<Span>,
    timeout: Option<Span>,
    order_by: Option<Sql>,
    #[serde(rename = "where")]
    pending: Option<String>,
    set: Option<Sql>,
    columns: Option<BTreeMap<String, Sql>>,
}

/// SQL. Where it is a list, such as the columns of a key, the file may have a list of its items.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected SQL in quotes, such as \"created_at\"")]
enum Sql {
    Text(String),
    List(Vec<String>),
}

impl Sql {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::List(items) => items.join(", "),
        }
    }
}

/// One outbox's settings, checked as far as they can be without its database.
#[derive(Clone, Debug)]
pub struct Outbox {
    /// Labels its metrics and its lines in the log.
    pub name: String,
    pub(crate) database: Database,
    pub(crate) table: String,
    pub(crate) batch: usize,
    pub(crate) interval: Span,
    pub(crate) timeout: Span,
    /// `columns.id`.
    pub(crate) id: String,
    /// An SQL expression for each of [`FIELDS`] that is mapped.
    pub(crate) fields: BTreeMap<String, String>,
    /// Whether `columns` was given. If not, the table is taken to have the standard columns.
    pub(crate) is_mapped: bool,
    pub(crate) order_by: Option<String>,
    /// `where`.
    pub(crate) pending: Option<String>,
    pub(crate) set: Option<String>,
}

impl Outbox {
    /// The outboxes of the file, with the standard one at `url` in place of the file's. `folder` is the file's own.
    pub fn all(
        mut sections: Vec<Section>,
        url: Option<&str>,
        folder: &Path,
    ) -> Result<Vec<Self>, String> {
        if let Some(url) = url {
            let is_standard = |section: &&mut Section| {
                section.table.as_deref().is_none_or(|table| table == STANDARD_TABLE)
            };
            match sections.iter_mut().find(is_standard) {
                Some(standard) => standard.url = url.into(),
                None => sections.push(Section { url: url.into(), ..Section::default() }),
            }
        }
        let mut outboxes: Vec<Self> = Vec::new();
        let mut given_names = Vec::new();
        for (index, section) in sections.into_iter().enumerate() {
            if let Some(name) = &section.name {
                if given_names.contains(name) {
                    return Err(format!(
                        "outboxes[{index}].name: another outbox is named {name:?}; give each its own name"
                    ));
                }
                given_names.push(name.clone());
            }
            let mut outbox =
                Self::new(section, folder).map_err(|cause| format!("outboxes[{index}].{cause}"))?;
            if outboxes.iter().any(|other| other.has_table_of(&outbox)) {
                return Err(format!(
                    "outboxes[{index}]: {} at {} is given twice",
                    outbox.table, outbox.database
                ));
            }
            let user = outbox.database.user();
            let Self { name, database, .. } = &outbox;
            let names =
                [name.clone(), format!("{name}@{database}"), format!("{name}@{user}@{database}")];
            let is_free = |name: &String| outboxes.iter().all(|other| other.name != *name);
            outbox.name = names.into_iter().find(is_free).ok_or_else(|| {
                format!(
                    "outboxes[{index}].name: is missing, and is needed to tell it from the others"
                )
            })?;
            outboxes.push(outbox);
        }
        Ok(outboxes)
    }

    /// Behind one pooler's address, the user may choose the database.
    fn has_table_of(&self, other: &Self) -> bool {
        self.table == other.table
            && self.database.to_string() == other.database.to_string()
            && self.database.user() == other.database.user()
    }

    /// How the log and errors name it.
    pub(crate) fn title(&self) -> String {
        format!("outbox {} at {}", self.name, self.database)
    }

    fn new(section: Section, folder: &Path) -> Result<Self, String> {
        let table = section.table.unwrap_or_else(|| STANDARD_TABLE.into());
        let batch = section.batch.unwrap_or(1000);
        if !(1..=MAX_BATCH).contains(&batch) {
            return Err(format!("batch: {batch} is not between 1 and {MAX_BATCH}"));
        }
        let timeout = section.timeout.unwrap_or(Span::from_secs(15));
        if timeout.is_zero() || timeout > MAX_TIMEOUT {
            return Err(format!(
                "timeout: {timeout} is not between 1ms and {MAX_TIMEOUT}; without one, a frozen server would keep its locks"
            ));
        }
        let interval = section.interval.unwrap_or(Span::from_millis(50));
        if interval.is_zero() {
            return Err("interval: must be longer than 0s".into());
        }

        let order_by = section.order_by.map(Sql::into_text);
        let set = section.set.map(Sql::into_text);
        for (name, sql) in [("order_by", &order_by), ("where", &section.pending), ("set", &set)] {
            if sql.as_ref().is_some_and(|sql| sql.trim().is_empty()) {
                return Err(format!("{name}: is empty; write SQL there, or leave it out"));
            }
        }
        if set.is_some() && section.pending.is_none() {
            return Err("where: is missing, and with set it must say which rows are still to be \
                sent, such as where = \"sent_at IS NULL\""
                .into());
        }

        let is_mapped = section.columns.is_some();
        let mut fields: BTreeMap<String, String> = match section.columns {
            Some(columns) => {
                columns.into_iter().map(|(name, sql)| (name, sql.into_text())).collect()
            }
            None => {
                let names =
                    FIELDS.iter().map(|(name, _)| *name).filter(|name| !JOB_FIELDS.contains(name));
                names.map(|name| (name.into(), name.into())).collect()
            }
        };
        let id = fields.remove("id").unwrap_or_else(|| "id".into());
        check_fields(&fields).map_err(|cause| format!("columns.{cause}"))?;

        Ok(Self {
            name: section.name.unwrap_or_else(|| table.clone()),
            database: Database::new(&section.url, folder)
                .map_err(|cause| format!("url: {cause}"))?,
            table,
            batch,
            interval,
            timeout,
            id,
            fields,
            is_mapped,
            order_by,
            pending: section.pending,
            set,
        })
    }
}

/// Checks that a mapping has a queue and a body, and no unknown field. An error begins with the field's name.
pub(crate) fn check_fields(fields: &BTreeMap<String, String>) -> Result<(), String> {
    let known = FIELDS.map(|(name, _)| name);
    if let Some(unknown) = fields.keys().find(|name| !known.contains(&name.as_str())) {
        return Err(format!("{unknown}: not one of {}", known.join(", ")));
    }
    for names in [&["queue"][..], &["body", "body_bytes"]] {
        if !names.iter().any(|&name| fields.contains_key(name)) {
            return Err(format!(
                "{}: is missing; give an SQL expression, such as a column or 'text'",
                names[0]
            ));
        }
    }
    Ok(())
}
