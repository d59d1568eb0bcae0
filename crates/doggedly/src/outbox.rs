//! `outbox`: commands that work on the user's database, with no server.

use anyhow::Result;
use clap::{Args, Subcommand};
use doggedly_server::{OUTBOX_SQL, install_outbox, replay_outbox};
use doggedly_wire::Affected;

use crate::output;

#[derive(Subcommand)]
pub(crate) enum OutboxCommand {
    /// Create the standard outbox, unless it is there
    Install(Database),
    /// Print the SQL that creates it, for your own migrations
    Sql,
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

impl OutboxCommand {
    pub(crate) async fn run(self, as_json: bool) -> Result<()> {
        match self {
            Self::Sql => output::bytes(OUTBOX_SQL.as_bytes()),
            Self::Install(database) => output::say(if install_outbox(&database.url).await? {
                "created doggedly.outbox"
            } else {
                "doggedly.outbox is there already"
            }),
            Self::Replay { database, source, ids } => {
                let count = replay_outbox(&database.url, source.as_deref(), &ids).await?;
                output::either(as_json, &Affected { count }, |_| {
                    output::say(format!("moved {} back", output::plural(count, "dead row")))
                })
            }
        }
    }
}
