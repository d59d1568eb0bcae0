//! The outbox sweep into the PostgreSQL store, with rows for one queue and for many.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::figures::{headings, in_turns};
use crate::load::body;
use crate::plan::Plan;
use crate::postgres::connect;
use crate::systems::{Doggedly, database};

const ROWS: i32 = 50_000;
const LOCK: &str = "(hashtext('doggedly'), hashtext('doggedly.outbox'))";

async fn rate(plan: &Plan, queues: i32) -> Result<f64> {
    let postgres = database().await;
    let url = postgres.url();
    let _server =
        Doggedly::start(&plan.doggedly, &format!("store = '{url}'\n[[outboxes]]\nurl = '{url}'"))
            .await?;
    let database = connect(&url).await;
    let sweep = async |rows: i32| {
        database.batch_execute(&format!("SELECT pg_advisory_lock{LOCK}")).await?;
        let insert = "INSERT INTO doggedly.outbox (queue, body) SELECT 'q' || number % $1, $2::text FROM generate_series(1, $3) number";
        database.execute(insert, &[&queues, &body(), &rows]).await?;
        let last: i64 =
            database.query_one("SELECT max(id) FROM doggedly.outbox", &[]).await?.get(0);
        let began = Instant::now();
        database.batch_execute(&format!("SELECT pg_advisory_unlock{LOCK}")).await?;
        while database
            .query_opt("SELECT FROM doggedly.outbox WHERE id = $1", &[&last])
            .await?
            .is_some()
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        anyhow::Ok(f64::from(rows) / began.elapsed().as_secs_f64())
    };
    sweep(queues).await?; // This creates the queues.
    sweep(ROWS).await
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let [one, many] = in_turns(plan, &[1, 200], async |&queues| rate(plan, queues).await).await?;
    headings(&[
        "Rows a second, into the PostgreSQL store",
        "For one queue",
        "For 200 in turn",
        "Ratio",
    ]);
    Ok(println!("| Swept | {one} | {many} | {} |", many.against(&one)))
}
