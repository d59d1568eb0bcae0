//! The sweep of a table with a UUID key that keeps its rows: when it is empty, and when it has sent millions.

use anyhow::Result;

use super::outbox::round;
use crate::figures::{headings, in_turns};
use crate::load::body;
use crate::plan::Plan;
use crate::postgres;
use crate::systems::{Doggedly, database};

const SENT_ROWS: u32 = 10_000_000;
const EMPTY: &str = "public.empty";
const FULL: &str = "public.filled";

/// The second index is the one that `doggedly check` asks for.
fn create(table: &str, sent_rows: u32) -> String {
    format!(
        "CREATE TABLE {table} (id uuid DEFAULT gen_random_uuid(), queue text, body text,
             created_at timestamptz DEFAULT clock_timestamp(), sent_at timestamptz);
         INSERT INTO {table} (queue, body, sent_at) SELECT 'backlog', '{}', now() FROM generate_series(1, {sent_rows});
         ALTER TABLE {table} ADD PRIMARY KEY (id);
         CREATE INDEX ON {table} (created_at) WHERE sent_at IS NULL",
        body()
    )
}

fn outbox(url: &str, table: &str) -> String {
    format!(
        "[[outboxes]]\nurl = '{url}'\ntable = '{table}'\norder_by = 'created_at'\nwhere = 'sent_at IS NULL'\n\
         set = 'sent_at = now()'\ncolumns = {{ queue = 'queue', body = 'body' }}\n"
    )
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let postgres = database().await;
    let database = postgres::connect(&postgres.url()).await;
    for statements in [create(EMPTY, 0), create(FULL, SENT_ROWS), format!("VACUUM ANALYZE {FULL}")]
    {
        database.batch_execute(&statements).await?;
    }
    postgres::connect(&postgres.admin_url("app")).await.batch_execute("CHECKPOINT").await?;
    let server = Doggedly::start(
        &plan.doggedly,
        &[EMPTY, FULL].map(|table| outbox(&postgres.url(), table)).concat(),
    )
    .await?;

    let [empty, full] = in_turns(plan, &[EMPTY, FULL], async |table| {
        let [_, swept] = round(&database, &server.client, table).await?;
        database.batch_execute(&format!("TRUNCATE {EMPTY}")).await?;
        Ok(swept)
    })
    .await?;
    headings(&["A table that keeps its rows", "Rows a second", "Ratio"]);
    println!("| Empty | {empty} | |");
    println!("| With ten million sent | {full} | {} |", full.against(&empty));
    Ok(())
}
