//! Which table of which database an outbox is, whatever URL leads to it and whatever it is named.

use doggedly_core::KeyHash;
use doggedly_store::database::Connection;

use super::claim::may_use_owner_table;
use super::table::Table;
use crate::error::Result;
use crate::sweep::{FingerprintSource, Origin, Position};

/// Selects a cluster's [run](Origin::run). A crash of one backend leaves the first time as it is, but the
/// recovery from it discards the statistics.
pub(super) const RUN: &str = "concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
    (SELECT extract(epoch FROM stats_reset) FROM pg_stat_bgwriter))";

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub(crate) origin: Origin,
    database_oid: u32,
    table_oid: u32,
}

impl Identity {
    pub(super) async fn read(connection: &Connection, table: &Table) -> Result<Self> {
        let mut lineage = None;
        if may_use_owner_table(connection).await? {
            let id = "SELECT database_id::text FROM doggedly.outbox_owner";
            lineage = connection.query_typed_opt(id, &[]).await?.map(|row| row.get(0));
        }
        let facts =
            format!("SELECT oid, {RUN} FROM pg_database WHERE datname = current_database()");
        let facts = connection.query_typed_one(&facts, &[]).await?;
        let columns =
            table.sources.iter().map(|column| (column.name.clone(), column.type_name.clone()));
        Ok(Self {
            origin: Origin {
                table: table.name.clone(),
                lineage,
                cluster: connection.system_identifier().await?,
                run: facts.get(1),
                id: table.id.normalized(),
                id_is_integer: table.id.is_integer,
                fingerprint_source: FingerprintSource::Columns(columns.collect()),
            },
            database_oid: facts.get(0),
            table_oid: table.oid,
        })
    }

    /// The name of the table's position in each queue. A standby that takes over has the same, and a restored
    /// dump has another.
    pub(crate) fn position_name(&self) -> String {
        let identity = format!(
            "{} {} {} {}",
            self.origin.lineage.as_deref().unwrap_or_default(),
            self.origin.cluster.unwrap_or_default(),
            self.database_oid,
            self.table_oid
        );
        Position::name_for(&format!("{:016x}", KeyHash::of(&identity).prefix()))
    }
}
