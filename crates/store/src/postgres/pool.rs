//! Connections, and transactions that take one round trip.

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::Row;
use tokio_postgres::error::Severity;

use super::statement::Statement;
use crate::Error;
use crate::database::{ConnectError, Connection, Database, begin, describe};

/// The node's lease takes one more, and waits for no turn.
const CONNECTIONS: usize = 8;
/// Reads and deletions can be slow and many. They leave the other connections to commits.
const READING_CONNECTIONS: usize = 4;
/// A deletion or a slow fold can take minutes. Those leave the other connections to reads and commits.
const SLOW_CONNECTIONS: usize = 2;
/// What all commits that are under way may carry. A larger one goes alone.
const COMMIT_KIB: usize = 32 << 10;
/// A connection keeps buffers as large as its largest request, so it is closed after a commit of this size.
const LARGE_COMMIT_KIB: usize = 12 << 10;

/// The database gives up after this share of a timeout, so that a slow statement is known not to have landed.
pub(super) const DATABASES_SHARE: f64 = 0.9;

/// The code with which `doggedly.fence` refuses a term.
const TERM_LOST: &str = "DG001";
/// The start of the codes for a lost connection. A pooler gives one when the database's replies are lost, whatever those said.
const CONNECTION_LOST: &str = "08";
/// The starts of the codes of errors that may pass by themselves: a read-only standby, a deadlock, a lack of
/// resources, a lock that is taken, and a timeout or shutdown.
const PASSING: [&str; 5] = ["25006", "40", "53", "55P03", "57"];

/// Each statement's rows.
pub(super) type Results = Vec<Vec<Row>>;

#[derive(Debug)]
pub(super) struct Pool {
    pub(super) database: Database,
    pub(super) timeout: Duration,
    idle: Mutex<Vec<Connection>>,
    turns: Semaphore,
    reading_turns: Semaphore,
    pub(super) slow_turns: Semaphore,
    commit_kib: Semaphore,
}

/// How long each statement of a transaction may take, and how much of that it may wait for a lock.
#[derive(Clone, Copy)]
struct Timeouts {
    statement: Duration,
    lock: Duration,
}

impl Timeouts {
    fn both(timeout: Duration) -> Self {
        Self { statement: timeout, lock: timeout }
    }
}

/// The right to send one commit.
pub(super) struct CommitTurn<'a> {
    pool: &'a Pool,
    kib: SemaphorePermit<'a>,
    _turn: SemaphorePermit<'a>,
}

impl Pool {
    pub(super) fn new(database: Database, timeout: Duration) -> Self {
        Self {
            database,
            timeout,
            idle: Mutex::default(),
            turns: Semaphore::new(CONNECTIONS),
            reading_turns: Semaphore::new(READING_CONNECTIONS),
            slow_turns: Semaphore::new(SLOW_CONNECTIONS),
            commit_kib: Semaphore::new(COMMIT_KIB),
        }
    }

    /// The text of an error.
    pub(super) fn says(&self, cause: impl Display) -> String {
        format!("the database at {}: {cause}", self.database)
    }

    /// An error that came before any `COMMIT` could take effect, unless the connection broke.
    fn classify(&self, error: &tokio_postgres::Error) -> Error {
        let text = self.says(describe(error));
        match error.code().map(|code| code.code()) {
            None => Error::Unknown(text),
            Some(code) if code.starts_with(CONNECTION_LOST) => Error::Unknown(text),
            Some(TERM_LOST) => Error::TermLost,
            Some(code) if PASSING.iter().any(|start| code.starts_with(start)) => {
                Error::Unavailable(text)
            }
            Some(_) => Error::Refused(text),
        }
    }

    fn silence(&self, timeout: Duration) -> String {
        self.says(format_args!("no answer within {timeout:?}"))
    }

    async fn connect(&self, patience: Duration) -> Result<Connection, Error> {
        self.database.connect(patience).await.map_err(|error| match error {
            ConnectError::Refused(cause) | ConnectError::Mismatch(cause) => {
                Error::Refused(self.says(cause))
            }
            ConnectError::Away(cause) => Error::Unavailable(self.says(cause)),
        })
    }

    /// Does `work` on a connection of its own.
    pub(super) async fn alone<T>(
        &self,
        timeout: Duration,
        work: impl AsyncFnOnce(Connection) -> Result<T, tokio_postgres::Error>,
    ) -> Result<T, Error> {
        let connection = self.connect(timeout).await?;
        match tokio::time::timeout(timeout, work(connection)).await {
            Ok(result) => result.map_err(|error| self.classify(&error)),
            Err(_) => Err(Error::Unknown(self.silence(timeout))),
        }
    }

    async fn turn<'a>(&self, turns: &'a Semaphore) -> Result<SemaphorePermit<'a>, Error> {
        match tokio::time::timeout(self.timeout, turns.acquire()).await {
            Ok(Ok(turn)) => Ok(turn),
            _ => Err(Error::Unavailable(self.says("every connection is busy"))),
        }
    }

    /// Runs short statements as one transaction.
    pub(super) async fn transaction(&self, statements: &[Statement<'_>]) -> Result<Results, Error> {
        let _turn = self.turn(&self.turns).await?;
        self.transaction_at_once(statements).await
    }

    /// The same for one statement, which gives one row.
    pub(super) async fn one(&self, statement: Statement<'_>) -> Result<Row, Error> {
        let row = self.transaction(&[statement]).await?.remove(0).pop();
        row.ok_or_else(|| Error::Refused(self.says("a row that the schema needs is missing")))
    }

    /// Runs statements that may be slow, on the connections that are not kept for commits.
    pub(super) async fn slow_transaction(
        &self,
        statements: &[Statement<'_>],
        timeout: Duration,
    ) -> Result<Results, Error> {
        let _reading_turn = self.turn(&self.reading_turns).await?;
        let _turn = self.turn(&self.turns).await?;
        self.run(statements, Timeouts::both(timeout), true).await
    }

    /// The same for one statement that only reads.
    pub(super) async fn read(&self, statement: Statement<'_>) -> Result<Vec<Row>, Error> {
        match self.slow_transaction(&[statement], self.timeout).await {
            Ok(mut results) => Ok(results.remove(0)),
            Err(Error::Unknown(cause)) => Err(Error::Unavailable(cause)),
            Err(error) => Err(error),
        }
    }

    /// Runs statements without waiting for a turn.
    pub(super) async fn transaction_at_once(
        &self,
        statements: &[Statement<'_>],
    ) -> Result<Results, Error> {
        self.run(statements, Timeouts::both(self.timeout), true).await
    }

    /// Waits, for as long as it takes, until a commit of so many bytes may be sent. That is what slows senders.
    pub(super) async fn commit_turn(&self, bytes: usize) -> CommitTurn<'_> {
        const OPEN: &str = "no semaphore is ever closed";
        let kib =
            self.commit_kib.acquire_many((bytes >> 10).min(COMMIT_KIB) as u32).await.expect(OPEN);
        CommitTurn { pool: self, kib, _turn: self.turns.acquire().await.expect(OPEN) }
    }

    async fn connection(&self, patience: Duration) -> Result<Connection, Error> {
        let idle = {
            let mut idle = self.idle.lock();
            idle.retain(|connection| !connection.is_closed());
            idle.pop()
        };
        match idle {
            Some(connection) => Ok(connection),
            None => self.connect(patience).await,
        }
    }

    /// How long the database is to wait for a lock, where it can't be given a limit for the whole statement.
    pub(super) fn databases_patience(&self) -> Duration {
        self.timeout.mul_f64(DATABASES_SHARE)
    }

    /// A connection goes back only after a transaction that succeeded: dropping it in any other case is what
    /// ends that transaction.
    async fn run(
        &self,
        statements: &[Statement<'_>],
        Timeouts { statement: timeout, lock: lock_timeout }: Timeouts,
        keeps_connection: bool,
    ) -> Result<Results, Error> {
        // Statements find their rows by key and in its order, whatever the statistics say of tables that churn.
        let opening = format!(
            "{} SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = {};
             SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL jit = off",
            begin(self.timeout),
            timeout.mul_f64(DATABASES_SHARE).as_millis(),
            lock_timeout.mul_f64(DATABASES_SHARE).as_millis()
        );
        let connection = self.connection(self.timeout).await?;
        let deadline = Instant::now() + timeout;
        // Requests go out in the order of their first poll. After an error the rest fail, and COMMIT rolls back.
        let queries = join_all(statements.iter().map(|statement| statement.run(&connection)));
        let exchange = async {
            tokio::join!(biased; connection.batch_execute(&opening), queries, connection.batch_execute("COMMIT"))
        };
        let Ok((begun, results, committed)) = timeout_at(deadline, exchange).await else {
            self.idle.lock().clear(); // Whatever swallowed this one has the others too.
            return Err(Error::Unknown(self.silence(timeout)));
        };
        begun.map_err(|error| self.classify(&error))?;
        let results = results
            .into_iter()
            .collect::<Result<Results, _>>()
            .map_err(|error| self.classify(&error))?;
        committed.map_err(|error| Error::Unknown(self.says(describe(&error))))?;
        if keeps_connection {
            self.idle.lock().push(connection);
        }
        Ok(results)
    }
}

impl CommitTurn<'_> {
    /// The statements may take `timeout`, but wait no longer for a lock than any others.
    pub(super) async fn run(
        self,
        statements: &[Statement<'_>],
        timeout: Duration,
    ) -> Result<(), Error> {
        let keeps_connection = self.kib.num_permits() < LARGE_COMMIT_KIB;
        let timeouts = Timeouts { statement: timeout, lock: self.pool.timeout };
        self.pool.run(statements, timeouts, keeps_connection).await.map(drop)
    }

    /// Runs one statement with no `BEGIN` and `COMMIT` around it, which would cost the database as much again.
    pub(super) async fn run_bare(self, statement: Statement<'_>) -> Result<Vec<Row>, Error> {
        let pool = self.pool;
        let connection = pool.connection(pool.timeout).await?;
        let Ok(result) = tokio::time::timeout(pool.timeout, statement.run(&connection)).await
        else {
            pool.idle.lock().clear(); // Whatever swallowed this one has the others too.
            return Err(Error::Unknown(pool.silence(pool.timeout)));
        };
        let rows = result.map_err(|error| match error.as_db_error() {
            // An error that ends the session may have come after the commit.
            Some(refusal) if refusal.parsed_severity() == Some(Severity::Error) => {
                pool.classify(&error)
            }
            _ => Error::Unknown(pool.says(describe(&error))),
        })?;
        if self.kib.num_permits() < LARGE_COMMIT_KIB {
            pool.idle.lock().push(connection);
        }
        Ok(rows)
    }
}
