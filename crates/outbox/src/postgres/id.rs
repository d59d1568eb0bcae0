//! `columns.id` in SQL: how a row's id is selected, and how rows are found by theirs.
//!
//! The statistics of a table that churns are always wrong. So each statement is written to leave the planner no
//! way to find its rows but the id's index.

use tokio_postgres::types::{ToSql, Type};

use crate::sql_text::quoted;
use crate::sweep::RowId;

/// One of the expressions that make up an id.
#[derive(Debug)]
pub(super) struct IdPart {
    /// As it is in the config file.
    pub(super) expression: String,
    /// Its type, as a cast takes it.
    pub(super) type_name: String,
    /// The column's name, if the expression is no more than that.
    pub(super) column: Option<String>,
}

#[derive(Debug)]
pub(super) struct Id {
    pub(super) parts: Vec<IdPart>,
    /// Whether it is one integer. Any other id travels as text, and one of several parts as the text of an array.
    pub(super) is_integer: bool,
}

/// A source of rows to join to, laterally, with the parameters that it takes from `$1` on.
pub(super) struct Lookup {
    pub(super) from: &'static str,
    /// True of the table's rows that the source's row names.
    pub(super) matches: String,
    pub(super) parameters: Parameters,
}

#[derive(Default)]
pub(super) struct Parameters(Vec<(Box<dyn ToSql + Send + Sync>, Type)>);

impl Parameters {
    pub(super) fn with(mut self, value: impl ToSql + Send + Sync + 'static, kind: Type) -> Self {
        self.0.push((Box::new(value), kind));
        self
    }

    pub(super) fn borrowed(&self) -> Vec<(&(dyn ToSql + Sync), Type)> {
        self.0.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect()
    }
}

/// The ids as the text that [`Id::matches_text`] reads.
pub(super) fn texts<'a>(ids: impl IntoIterator<Item = &'a RowId>) -> Vec<String> {
    let text = |id: &RowId| match id {
        RowId::Number(number) => number.to_string(),
        RowId::Text(text) => text.to_string(),
    };
    ids.into_iter().map(text).collect()
}

impl Id {
    pub(super) fn new(parts: Vec<IdPart>) -> Self {
        let is_integer = matches!(parts.as_slice(), [only] if ["bigint", "integer", "smallint"].contains(&only.type_name.as_str()));
        Self { parts, is_integer }
    }

    /// The same text for all ways to write the same columns.
    pub(super) fn normalized(&self) -> String {
        let part = |part: &IdPart| part.column.as_deref().map_or(part.expression.clone(), quoted);
        self.parts.iter().map(part).collect::<Vec<_>>().join(", ")
    }

    /// The names of its columns, if each part is one.
    pub(super) fn columns(&self) -> Option<Vec<&str>> {
        self.parts.iter().map(|part| part.column.as_deref()).collect()
    }

    /// Joins what `sql` makes of each part's expression.
    pub(super) fn each_part(&self, sql: impl Fn(&str) -> String, separator: &str) -> String {
        let parts = self.parts.iter().map(|part| sql(&format!("({})", part.expression)));
        parts.collect::<Vec<_>>().join(separator)
    }

    /// Its parts with commas between, as in `ORDER BY`.
    pub(super) fn list(&self) -> String {
        self.each_part(str::to_string, ", ")
    }

    /// Selects a row's id, in the form that [`Id::get`] reads.
    pub(super) fn select(&self) -> String {
        match self.parts.len() {
            _ if self.is_integer => format!("{}::bigint", self.list()),
            1 => format!("{}::text", self.list()),
            _ => format!("ARRAY[{}]::text", self.each_part(|part| format!("{part}::text"), ", ")),
        }
    }

    pub(super) fn get(&self, row: &tokio_postgres::Row, column: usize) -> RowId {
        if self.is_integer {
            RowId::Number(row.get(column))
        } else {
            RowId::Text(row.get::<_, &str>(column).into())
        }
    }

    /// Reads an array of what [`Id::select`] selects.
    pub(super) fn get_all(&self, row: &tokio_postgres::Row, column: usize) -> Vec<RowId> {
        if self.is_integer {
            row.get::<_, Vec<i64>>(column).into_iter().map(RowId::Number).collect()
        } else {
            let texts = row.get::<_, Vec<&str>>(column);
            texts.into_iter().map(|text| RowId::Text(text.into())).collect()
        }
    }

    /// True of the rows whose id is the text `doggedly_text`.
    pub(super) fn matches_text(&self) -> String {
        if let [only] = self.parts.as_slice() {
            // An integer's column may have been narrower, or wider, when the text was written.
            let type_name = if self.is_integer { "bigint" } else { &only.type_name };
            return format!("({}) = doggedly_text::{type_name}", only.expression);
        }
        let parts = self.parts.iter().zip(1..).map(|(part, place)| {
            format!("({}) = (doggedly_text::text[])[{place}]::{}", part.expression, part.type_name)
        });
        parts.collect::<Vec<_>>().join(" AND ")
    }

    /// Looks for these ids, in their order.
    pub(super) fn lookup(&self, ids: &[RowId]) -> Lookup {
        if self.is_integer {
            let (firsts, lasts) = runs(ids).into_iter().unzip();
            return self.lookup_ranges(firsts, lasts);
        }
        Lookup {
            from: "unnest($1) AS doggedly_wanted (doggedly_text)",
            matches: self.matches_text(),
            parameters: Parameters::default().with(texts(ids), Type::TEXT_ARRAY),
        }
    }

    /// Looks for the integers from each of `firsts` to the same place in `lasts`.
    pub(super) fn lookup_ranges(&self, firsts: Vec<i64>, lasts: Vec<i64>) -> Lookup {
        Lookup {
            from: "unnest($1, $2) AS doggedly_wanted (doggedly_first, doggedly_last)",
            matches: format!("{} BETWEEN doggedly_first AND doggedly_last", self.list()),
            parameters: Parameters::default()
                .with(firsts, Type::INT8_ARRAY)
                .with(lasts, Type::INT8_ARRAY),
        }
    }
}

/// The first and last of each run of consecutive integers. A run takes one descent of the index, and not one
/// for each id.
pub(super) fn runs(ids: &[RowId]) -> Vec<(i64, i64)> {
    let mut runs: Vec<(i64, i64)> = Vec::new();
    for id in ids.iter().filter_map(RowId::number) {
        match runs.last_mut() {
            Some((_, last)) if last.checked_add(1) == Some(id) => *last = id,
            _ => runs.push((id, id)),
        }
    }
    runs
}
