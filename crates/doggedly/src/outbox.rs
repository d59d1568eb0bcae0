//! `outbox`: commands that work on the user's database, with no server.

use anyhow::Result;
use clap::{Args, Subcommand};
use doggedly_outbox::{Installed, OUTBOX_SQL, copying_trigger, install, replay};
use doggedly_wire::Affected;

use crate::output;

#[derive(Subcommand)]
pub(crate) enum OutboxCommand {
    /// Create the standard outbox, or bring it up to date
    Install(Database),
    /// Print the SQL that does that, for your own migrations
    Sql {
        /// Add a trigger that copies each row inserted into this table to the standard outbox
        #[arg(long, value_name = "TABLE")]
        from: Option<String>,
        /// How the trigger fills a column, such as body=payload; may be repeated [default: as for Debezium]
        #[arg(long = "column", value_name = "NAME=SQL", requires = "from", value_parser = mapped_column)]
        columns: Vec<(String, String)>,
    },
    /// Move dead rows back to their tables
    Replay {
        #[command(flatten)]
        database: Database,
        /// Only those of this table, as the dead table's column `source` names it
        #[arg(long, value_name = "TABLE")]
        source: Option<String>,
        /// Only those with this `original_id`; may be repeated
        #[arg(long = "id", value_name = "ID")]
        ids: Vec<i64>,
    },
}

#[derive(Args)]
pub(crate) struct Database {
    /// The database, as postgres://…
    #[arg(long, env = "DOGGEDLY_OUTBOX", hide_env_values = true)]
    url: String,
}

fn mapped_column(text: &str) -> Result<(String, String), &'static str> {
    let (name, sql) =
        text.split_once('=').ok_or("write a column's name, =, and an SQL expression")?;
    Ok((name.trim().to_ascii_lowercase(), sql.into()))
}

impl OutboxCommand {
    pub(crate) async fn run(self, as_json: bool) -> Result<()> {
        match self {
            Self::Sql { from: None, .. } => output::bytes(OUTBOX_SQL.as_bytes()),
            Self::Sql { from: Some(table), columns } => {
                let sql = copying_trigger(&table, columns.into_iter().collect());
                output::bytes(sql.map_err(anyhow::Error::msg)?.as_bytes())
            }
            Self::Install(database) => output::say(match install(&database.url).await? {
                Installed::Created => "created doggedly.outbox",
                Installed::Upgraded => "brought doggedly.outbox up to date",
                Installed::Unchanged => "doggedly.outbox is there already",
            }),
            Self::Replay { database, source, ids } => {
                let count = replay(&database.url, source.as_deref(), &ids).await?;
                output::either(as_json, &Affected::from(count), |_| {
                    output::say(format!("moved {} back", output::plural(count, "dead row")))
                })
            }
        }
    }
}
