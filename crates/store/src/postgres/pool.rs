//! Connections, and transactions that take one round trip.

use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::Error;
use crate::database::{Connection, Database, begin, describe};

const CONNECTIONS: usize = 8;

pub(super) struct Statement<'a> {
    sql: &'a str,
    parameters: Vec<(Box<dyn ToSql + Send + Sync + 'a>, Type)>,
}

impl<'a> Statement<'a> {
    pub(super) fn new(sql: &'a str) -> Self {
        Self { sql, parameters: Vec::new() }
    }

    pub(super) fn with(mut self, value: impl ToSql + Send + Sync + 'a, kind: Type) -> Self {
        self.parameters.push((Box::new(value), kind));
        self
    }

    async fn run(&self, connection: &Connection) -> Result<Vec<Row>, tokio_postgres::Error> {
        let parameters: Vec<_> =
            self.parameters.iter().map(|(value, kind)| (&**value as _, kind.clone())).collect();
        connection.query_typed(self.sql, &parameters).await
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) database: Database,
    pub(super) timeout: Duration,
    idle: Mutex<Vec<Connection>>,
    turns: Semaphore,
}

impl Pool {
    pub(super) fn new(database: Database, timeout: Duration) -> Self {
        Self { database, timeout, idle: Mutex::default(), turns: Semaphore::new(CONNECTIONS) }
    }

    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Error {
        Error::Unknown(format!("the database at {}: {cause}", self.database))
    }

    async fn connect(&self, patience: Duration) -> Result<Connection, Error> {
        self.database.connect(patience).await.map_err(|error| self.failure(error))
    }

    /// Does `work` on a connection of its own.
    pub(super) async fn alone<T>(
        &self,
        timeout: Duration,
        work: impl AsyncFnOnce(Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let connection = self.connect(timeout).await?;
        match tokio::time::timeout(timeout, work(connection)).await {
            Ok(result) => result.map_err(|error| self.failure(describe(&error))),
            Err(_) => Err(self.failure(format_args!("no answer within {timeout:?}"))),
        }
    }

    /// Runs statements as one transaction, and returns each one's rows.
    pub(super) async fn transaction(
        &self,
        statements: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, Error> {
        self.transaction_with(statements, self.timeout).await
    }

    pub(super) async fn transaction_with(
        &self,
        statements: &[Statement<'_>],
        timeout: Duration,
    ) -> Result<Vec<Vec<Row>>, Error> {
        let turn = tokio::time::timeout(self.timeout, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| self.failure("every connection is busy"))?;
        self.transaction_at_once(statements, timeout).await
    }

    pub(super) async fn rows(&self, statement: Statement<'_>) -> Result<Vec<Row>, Error> {
        Ok(self.transaction(&[statement]).await?.remove(0))
    }

    pub(super) async fn one(&self, statement: Statement<'_>) -> Result<Row, Error> {
        self.rows(statement)
            .await?
            .pop()
            .ok_or_else(|| self.failure("a row that the schema needs is missing"))
    }

    /// Without waiting for a turn. A connection goes back only after a transaction that succeeded: dropping
    /// it in any other case is what ends that transaction.
    pub(super) async fn transaction_at_once(
        &self,
        statements: &[Statement<'_>],
        timeout: Duration,
    ) -> Result<Vec<Vec<Row>>, Error> {
        let work = async {
            let idle = std::iter::from_fn(|| self.idle.lock().pop())
                .find(|connection| !connection.is_closed());
            let connection = match idle {
                Some(connection) => connection,
                None => self.connect(timeout).await?,
            };
            // Statements find their rows by key, whatever the statistics say of tables that churn.
            let longest = timeout.as_millis();
            let opening = format!(
                "{} SET LOCAL statement_timeout = {longest}; SET LOCAL enable_seqscan = off; SET LOCAL jit = off",
                begin(self.timeout)
            );
            // Requests go out in the order of their first poll. After an error the rest fail, and COMMIT rolls back.
            let queries = statements.iter().map(|statement| statement.run(&connection));
            let (begun, results, committed) = tokio::join!(biased; connection.batch_execute(&opening), join_all(queries), connection.batch_execute("COMMIT"));
            let rows = begun
                .and(results.into_iter().collect::<Result<Vec<_>, _>>())
                .and_then(|rows| committed.map(|()| rows))
                .map_err(|error| self.failure(describe(&error)))?;
            self.idle.lock().push(connection);
            Ok(rows)
        };
        match tokio::time::timeout(timeout, work).await {
            Ok(result) => result,
            Err(_) => {
                self.idle.lock().clear(); // Whatever swallowed this one has the others too.
                Err(self.failure(format_args!("no answer within {timeout:?}")))
            }
        }
    }
}
