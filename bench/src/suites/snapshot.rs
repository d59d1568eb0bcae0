//! Batches beside a transaction that keeps PostgreSQL from removing any dead row.

use std::time::Duration;

use anyhow::Result;

use crate::figures::{Samples, headings};
use crate::load::{BATCHES, System};
use crate::plan::Plan;
use crate::postgres::Postgres;
use crate::systems::{Doggedly, Table, database, old_snapshot};

const AGE: Duration = Duration::from_secs(30);

/// The rate alone, and after [`AGE`] of full load beside the snapshot.
async fn rates(plan: &Plan, postgres: &Postgres, system: impl System) -> Result<[f64; 2]> {
    let alone = system.rate(BATCHES, plan.round()).await?;
    let _open = old_snapshot(postgres).await?;
    system.rate(BATCHES, AGE).await?;
    Ok([alone, system.rate(BATCHES, plan.round()).await?])
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..plan.long_rounds() {
        let postgres = database().await;
        ours.push(rates(plan, &postgres, Doggedly::on(&plan.doggedly, &postgres).await?).await?);
        drop(postgres);
        let postgres = database().await;
        theirs.push(rates(plan, &postgres, Table::create(&postgres).await?).await?);
    }
    headings(&["Messages a second", "Alone", "After 30 s beside an old snapshot", "Ratio"]);
    for (name, rounds) in [("Doggedly on PostgreSQL", ours), ("A SKIP LOCKED table", theirs)] {
        let [alone, beside]: [Samples; 2] =
            [0, 1].map(|which| rounds.iter().map(|rates| rates[which]).collect());
        println!("| {name} | {alone} | {beside} | {} |", beside.against(&alone));
    }
    Ok(())
}
