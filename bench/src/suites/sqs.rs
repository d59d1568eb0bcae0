//! The SQS protocol beside the API, in the largest batches that SQS has.

use anyhow::Result;

use crate::figures::{headings, in_turns};
use crate::load::{Shape, System};
use crate::plan::Plan;
use crate::systems::{Doggedly, Sqs, database};

pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&["Messages a second, in batches of ten", "The API", "SQS", "Ratio"]);
    for (store, is_on_postgres) in [("Embedded log", false), ("PostgreSQL", true)] {
        for connections in [4, 32] {
            let shape = Shape { connections, batch: 10 };
            let measure = async |&speaks_sqs: &bool| {
                let postgres = if is_on_postgres { Some(database().await) } else { None };
                let server = match &postgres {
                    Some(postgres) => Doggedly::on(&plan.doggedly, postgres).await?,
                    None => Doggedly::start(&plan.doggedly, "").await?,
                };
                if speaks_sqs {
                    Sqs::on(server).await?.rate(shape, plan.round()).await
                } else {
                    server.rate(shape, plan.round()).await
                }
            };
            let [api, sqs] = in_turns(plan, &[false, true], measure).await?;
            println!(
                "| {store}, {connections} connections | {api} | {sqs} | {} |",
                sqs.against(&api)
            );
        }
    }
    Ok(())
}
