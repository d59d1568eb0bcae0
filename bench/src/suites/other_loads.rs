//! Both stores beside their peers, under loads that the suite `peers` spares them.

use anyhow::Result;

use crate::figures::{headings, in_turns, rounded};
use crate::load::{BATCHES, BODY_BYTES, Shape, System, USUAL_BODY_BYTES};
use crate::plan::Plan;
use crate::systems::{Doggedly, QUEUE, Redis, Table, database};

const BACKLOG: usize = 2_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Load {
    DeepBacklog,
    /// The peers still keep no done message.
    DefaultPolicy,
    LargeBodies,
}

#[derive(Clone, Copy)]
enum Contender {
    Embedded,
    Redis,
    OnPostgres,
    Table,
}

impl Load {
    fn name(self, plan: &Plan) -> String {
        match self {
            Self::DeepBacklog => {
                format!("{} sent, and then drained", rounded(backlog(plan) as f64))
            }
            Self::DefaultPolicy => "The default policy, which keeps 1,000 done messages".into(),
            Self::LargeBodies => "Bodies of 64 KiB, in batches of ten".into(),
        }
    }

    async fn rate(self, plan: &Plan, system: impl System) -> Result<f64> {
        match self {
            Self::DeepBacklog => system.rate_through_backlog(BATCHES, backlog(plan)).await,
            Self::DefaultPolicy => system.rate(BATCHES, plan.round()).await,
            Self::LargeBodies => {
                BODY_BYTES.set(64 << 10);
                let rate = system.rate(Shape { batch: 10, ..BATCHES }, plan.round()).await;
                BODY_BYTES.set(USUAL_BODY_BYTES);
                rate
            }
        }
    }

    async fn rate_of(self, plan: &Plan, contender: Contender) -> Result<f64> {
        let policy = if self == Self::DefaultPolicy {
            format!("queues.{QUEUE}.keep_done_count = 1000")
        } else {
            String::new()
        };
        match contender {
            Contender::Embedded => {
                self.rate(plan, Doggedly::start(&plan.doggedly, &policy).await?).await
            }
            Contender::Redis => self.rate(plan, Redis::start().await?).await,
            Contender::OnPostgres => {
                let postgres = database().await;
                let config = format!("store = '{}'\n{policy}", postgres.url());
                self.rate(plan, Doggedly::start(&plan.doggedly, &config).await?).await
            }
            Contender::Table => {
                let postgres = database().await;
                self.rate(plan, Table::create(&postgres).await?).await
            }
        }
    }
}

fn backlog(plan: &Plan) -> usize {
    BACKLOG * usize::from(plan.percent) / 100
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    headings(&[
        "Messages a second",
        "Embedded log",
        "Redis Streams",
        "Ratio",
        "On PostgreSQL",
        "The table",
        "Ratio",
    ]);
    let contenders =
        [Contender::Embedded, Contender::Redis, Contender::OnPostgres, Contender::Table];
    for load in [Load::DeepBacklog, Load::DefaultPolicy, Load::LargeBodies] {
        let [embedded, redis, on_postgres, table] =
            in_turns(plan, &contenders, async |&contender| load.rate_of(plan, contender).await)
                .await?;
        println!(
            "| {} | {embedded} | {redis} | {} | {on_postgres} | {table} | {} |",
            load.name(plan),
            embedded.against(&redis),
            on_postgres.against(&table)
        );
    }
    Ok(())
}
