//! Lists the ids of pending rows.

use super::Session;
use super::id::Parameters;
use super::table::Table;
use crate::error::{Error, Result, may_be_of_one_row};
use crate::sweep::{Listed, Listing};

impl Session {
    pub(crate) async fn list(&self, listing: &Listing) -> Result<Listed> {
        let table = &self.table;
        let Table { name, id, order, .. } = table;
        let limit = listing.limit;
        let mut has_null_id = "false".to_string();
        let (ids, parameters) = match &listing.ranges {
            Some(ranges) => {
                let (firsts, lasts) =
                    ranges.iter().map(|range| (*range.start(), *range.end())).unzip();
                let lookup = id.lookup_ranges(firsts, lasts);
                let ids = format!(
                    "SELECT doggedly_id FROM {}, LATERAL (
                         SELECT {} AS doggedly_id FROM {name} WHERE {} ORDER BY {order} LIMIT {limit}) AS found
                     ORDER BY 1 LIMIT {limit}",
                    lookup.from,
                    id.select(),
                    lookup.matches
                );
                (ids, lookup.parameters)
            }
            None => {
                let pending = table.is_pending();
                let has_id = format!("num_nulls({}) = 0", id.list());
                if self.id_may_be_null() {
                    let is_null = id.each_part(|part| format!("{part} IS NULL"), " OR ");
                    has_null_id =
                        format!("EXISTS (SELECT FROM {name} WHERE {pending} AND ({is_null}))");
                }
                let ids = format!(
                    "SELECT {} AS doggedly_id FROM {name} WHERE {pending} AND {has_id} ORDER BY {order} LIMIT {limit}",
                    id.select()
                );
                (ids, Parameters::default())
            }
        };
        // A list that finds nothing takes no transaction id.
        let statement = format!(
            "SELECT ids, {has_null_id}, CASE WHEN {} AND cardinality(ids) > 0 THEN pg_current_xact_id()::text::bigint ELSE 0 END
             FROM (SELECT ARRAY({ids}) AS ids OFFSET 0) AS listed",
            table.ids_count_up
        );
        match self.connection.query_typed_one(&statement, &parameters.borrowed()).await {
            Ok(row) => Ok(Listed { ids: id.get_all(&row, 0), has_null_id: row.get(1), transaction: row.get(2) }),
            Err(error) if may_be_of_one_row(&error) => Err(Error::from(error).about(
                "where, order_by or columns.id fails on a row; mend that row, or write one that can't fail",
            )),
            Err(error) => Err(error.into()),
        }
    }

    fn id_may_be_null(&self) -> bool {
        let Some(names) = self.table.id.columns() else { return true };
        self.table
            .columns
            .iter()
            .any(|column| column.is_nullable && names.contains(&column.name.as_str()))
    }
}
