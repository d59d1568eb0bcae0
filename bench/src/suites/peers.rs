//! Messages a second through each system, on a fresh server in every round.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use crate::chart;
use crate::figures::{comparison_headings, comparison_row, headings, in_turns};
use crate::load::{BATCHES, SINGLES, Shape, System};
use crate::plan::Plan;
use crate::systems::{Beanstalkd, Doggedly, Nats, Redis, Table, database};

#[derive(Clone, Copy)]
enum Contender {
    Embedded,
    Redis,
    Nats,
    Beanstalkd,
    OnPostgres,
    Table,
}

/// In the order of [`Contender`], each with its name and whom it is compared with.
const CONTENDERS: [(Contender, &str, Contender); 6] = [
    (Contender::Embedded, "Doggedly, embedded log", Contender::Redis),
    (Contender::Redis, "Redis Streams", Contender::Redis),
    (Contender::Nats, "NATS JetStream, not syncing", Contender::Redis),
    (Contender::Beanstalkd, "beanstalkd", Contender::Redis),
    (Contender::OnPostgres, "Doggedly on PostgreSQL", Contender::Table),
    (Contender::Table, "A SKIP LOCKED table", Contender::Table),
];

impl Contender {
    async fn rate(self, doggedly: &Path, shape: Shape, length: Duration) -> Result<f64> {
        match self {
            Self::Embedded => Doggedly::start(doggedly, "").await?.rate(shape, length).await,
            Self::Redis => Redis::start().await?.rate(shape, length).await,
            Self::Nats => Nats::start().await?.rate(shape, length).await,
            Self::Beanstalkd => Beanstalkd::start()?.rate(shape, length).await,
            Self::OnPostgres => {
                let postgres = database().await;
                Doggedly::on(doggedly, &postgres).await?.rate(shape, length).await
            }
            Self::Table => {
                let postgres = database().await;
                Table::create(&postgres).await?.rate(shape, length).await
            }
        }
    }
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    let measure = async |shape| {
        in_turns(plan, &CONTENDERS, async |(contender, ..)| {
            contender.rate(&plan.doggedly, shape, plan.round()).await
        })
        .await
    };
    let (batches, singles) = (measure(BATCHES).await?, measure(SINGLES).await?);
    headings(&["Messages a second", "Batches", "Ratio", "Singles", "Ratio"]);
    for (contender, name, yardstick) in CONTENDERS {
        let [batches, singles] = [&batches, &singles].map(|rates| {
            let own = &rates[contender as usize];
            format!("{own} | {}", own.against(&rates[yardstick as usize]))
        });
        println!("| {name} | {batches} | {singles} |");
    }
    let groups = [("batches of 100", &batches), ("singles", &singles)].map(|(shape, rates)| {
        (
            format!("Messages a second, in {shape}"),
            CONTENDERS.iter().map(|(_, name, _)| *name).zip(rates).collect(),
        )
    });
    Ok(std::fs::write(&plan.chart, chart::bars(&groups)?)?)
}

pub(super) async fn compare(plan: &Plan, other: &Path) -> Result<()> {
    comparison_headings("Messages a second");
    for (contender, store) in
        [(Contender::Embedded, "Embedded log"), (Contender::OnPostgres, "PostgreSQL")]
    {
        for (shape, shape_name) in [(BATCHES, "batches"), (SINGLES, "singles")] {
            let measure = async |program: &Path| contender.rate(program, shape, plan.round()).await;
            comparison_row(plan, other, &format!("{store}, {shape_name}"), measure).await?;
        }
    }
    Ok(())
}
