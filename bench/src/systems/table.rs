//! A queue as teams write it by hand: one PostgreSQL table, `SKIP LOCKED`, and a prepared statement for each step.

use anyhow::{Result, ensure};
use tokio_postgres::{Client, Statement};

use crate::load::{Connection, System, body};
use crate::postgres::{self, Postgres};

const SCHEMA: &str = "
    CREATE TABLE jobs (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        due_at timestamptz NOT NULL DEFAULT now(),
        deliveries integer NOT NULL DEFAULT 0,
        body text NOT NULL
    ) WITH (autovacuum_vacuum_scale_factor = 0.02);
    CREATE INDEX ON jobs (due_at)";
const SEND: &str = "INSERT INTO jobs (body) SELECT unnest($1::text[])";
const CLAIM: &str = "
    UPDATE jobs SET due_at = now() + interval '30 seconds', deliveries = deliveries + 1
    WHERE id = ANY(ARRAY(SELECT id FROM jobs WHERE due_at <= now() ORDER BY due_at LIMIT $1 FOR UPDATE SKIP LOCKED))
    RETURNING id, body";
const SETTLE: &str = "DELETE FROM jobs WHERE id = ANY($1)";
/// The table's statistics are always out of date, and any other plan visits every dead row at every claim.
const BY_INDEX: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off";

pub(crate) struct Table {
    url: String,
}

impl Table {
    pub(crate) async fn create(postgres: &Postgres) -> Result<Self> {
        let url = postgres.url();
        postgres::connect(&url).await.batch_execute(SCHEMA).await?;
        Ok(Self { url })
    }
}

impl System for Table {
    type Connection = Statements;

    async fn connect(&self) -> Result<Statements> {
        let client = postgres::connect(&self.url).await;
        client.batch_execute(BY_INDEX).await?;
        let (send, claim, settle) =
            tokio::try_join!(client.prepare(SEND), client.prepare(CLAIM), client.prepare(SETTLE))?;
        Ok(Statements { client, send, claim, settle, ids: Vec::new() })
    }
}

pub(crate) struct Statements {
    client: Client,
    send: Statement,
    claim: Statement,
    settle: Statement,
    ids: Vec<i64>,
}

impl Connection for Statements {
    async fn send(&mut self, count: usize) -> Result<()> {
        let bodies: Vec<&str> = (0..count).map(|_| body()).collect();
        Ok(self.client.execute(&self.send, &[&bodies]).await.map(drop)?)
    }

    async fn claim(&mut self, count: usize) -> Result<usize> {
        let rows = self.client.query(&self.claim, &[&(count as i64)]).await?;
        self.ids = rows.iter().map(|row| row.get(0)).collect();
        Ok(self.ids.len())
    }

    async fn settle(&mut self) -> Result<()> {
        let deleted = self.client.execute(&self.settle, &[&self.ids]).await?;
        ensure!(deleted == self.ids.len() as u64, "a claimed row was gone");
        Ok(())
    }
}
