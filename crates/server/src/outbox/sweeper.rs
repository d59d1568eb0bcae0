//! Sweeps one outbox for as long as the server runs, and remembers from pass to pass where to look.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use doggedly_core::KeyHash;
use doggedly_store::database::Connection;
use doggedly_wire::Timestamp;
use tokio::time::Instant;

use super::cursor::Cursor;
use super::pass::{Pass, QueueResult, Scope, Swept};
use super::settings::STANDARD_TABLE;
use super::table::Table;
use super::{Outbox, OutboxError, Release, Result, install, within};
use crate::cluster::Errand;
use crate::metrics::OutboxMeters;
use crate::queue::Registry;

const RECONNECT_AFTER: Duration = Duration::from_millis(500);
/// A scan from the start finds rows whose ids were restarted, cached or chosen. It runs at most this
/// often, and for at most a twentieth of the time.
const FULL_SCAN_EVERY: Duration = Duration::from_millis(500);
const FULL_SCAN_SHARE: u32 = 20;
/// How soon a queue that took no more is offered its rows again.
const FULL_QUEUE_RETRY: Duration = Duration::from_millis(250);

pub(crate) struct Sweeper {
    outbox: Outbox,
    registry: Arc<Registry>,
    meters: OutboxMeters,
    session: Option<Session>,
}

/// A connection, and all that is known only for as long as it lasts: the next may be to a restored database.
struct Session {
    connection: Connection,
    table: Table,
    cluster: Option<i64>,
    cursor: Cursor,
    backlogs: BTreeMap<String, Backlog>,
    settled: HashMap<String, u64>,
    /// Queues whose marks still name rows that are deleted.
    unreleased: HashSet<String>,
    next_full_scan: Instant,
}

/// A queue with rows that had to stay. The main scan goes on past all its rows, so that it holds up no other
/// queue, and rounds of its own take them in order.
struct Backlog {
    /// Where this round reads on.
    next: i64,
    /// The first row that this round has left, where the next begins.
    first_left: Option<i64>,
    held_keys: HashSet<KeyHash>,
    oldest: Timestamp,
    due: Instant,
}

/// Checks an outbox against its database, and changes nothing there.
pub(crate) async fn check(outbox: &Outbox, max_body: usize) -> Result<()> {
    let work = async {
        let connection = outbox.database.connect().await?;
        let created_at_start =
            !install::is_installed(&connection).await? && outbox.table == STANDARD_TABLE;
        if created_at_start {
            Ok(())
        } else {
            Table::check(&connection, outbox, max_body).await.map(drop)
        }
    };
    within(outbox.timeout, work).await.map_err(|error| error.about(&title(outbox)))
}

fn title(outbox: &Outbox) -> String {
    format!("outbox {} at {}", outbox.name, outbox.database)
}

impl Sweeper {
    /// Installs and checks an outbox, and fails if something must be mended first. A database that is away is
    /// left for the sweep to wait for.
    pub(crate) async fn prepare(outbox: &Outbox, max_body: usize) -> Result<()> {
        match within(outbox.timeout, Session::open(outbox, max_body)).await {
            Err(error @ OutboxError::Wrong(_)) => Err(error.about(&title(outbox))),
            _ => Ok(()),
        }
    }

    pub(crate) fn new(outbox: Outbox, registry: Arc<Registry>) -> Self {
        let meters = registry.context.metrics.outbox(&outbox.name);
        Self { outbox, registry, meters, session: None }
    }

    pub(crate) async fn run(mut self) {
        let (stopping, mut trouble) = (self.registry.context.stopping.clone(), None);
        while !stopping.is_cancelled() {
            let began = Instant::now();
            let result = self.sweep().await;
            self.meters.set_up(result.is_ok());
            let rest = match result {
                Ok(more) => {
                    if trouble.take().is_some() {
                        tracing::info!("{} is swept again", title(&self.outbox));
                    }
                    if more { continue } else { self.outbox.interval.duration() }
                }
                Err(error) => {
                    if trouble.as_ref() != Some(&error) {
                        tracing::error!(
                            "{} can't be swept, and is tried again until it can: {error}",
                            title(&self.outbox)
                        );
                    }
                    trouble = Some(error);
                    began.elapsed() + RECONNECT_AFTER
                }
            };
            stopping.run_until_cancelled(tokio::time::sleep_until(began + rest)).await;
        }
        if let Some(session) = &mut self.session {
            session.release_marks(&self.outbox, &self.registry).await;
        }
    }

    /// Does the passes that are due, and says whether there is more to do at once. After an error the
    /// connection is dropped, which ends its transaction.
    async fn sweep(&mut self) -> Result<bool> {
        let (outbox, registry, meters) = (&self.outbox, &self.registry, &self.meters);
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                within(outbox.timeout, Session::open(outbox, registry.context.max_body)).await?
            }
        };
        let parts = (outbox, registry, meters);
        if session.next_full_scan <= Instant::now() {
            within(outbox.timeout, session.scan_from_start(parts)).await?;
        }
        let mut more = within(outbox.timeout, session.main_pass(parts)).await?;
        let due = session
            .backlogs
            .iter()
            .filter(|(_, backlog)| backlog.due <= Instant::now())
            .min_by_key(|(_, backlog)| backlog.due);
        if let Some(queue) = due.map(|(queue, _)| queue.clone()) {
            within(outbox.timeout, session.backlog_pass(parts, &queue)).await?;
        }
        more |= session.backlogs.values().any(|backlog| backlog.due <= Instant::now());
        meters.set_oldest(session.backlogs.values().map(|backlog| backlog.oldest).min());
        if !more {
            session.release_marks(outbox, registry).await;
        }
        self.session = Some(session);
        Ok(more)
    }
}

type Parts<'a> = (&'a Outbox, &'a Arc<Registry>, &'a OutboxMeters);

impl Session {
    async fn open(outbox: &Outbox, max_body: usize) -> Result<Self> {
        let connection = outbox.database.connect().await?;
        install::ensure(&connection).await?;
        let table = Table::check(&connection, outbox, max_body).await?;
        // Some providers keep this to themselves. Rows are then told apart by their fingerprints alone.
        let cluster = connection
            .query_typed_one("SELECT system_identifier FROM pg_control_system()", &[])
            .await
            .ok()
            .map(|row| row.get(0));
        let (backlogs, settled, unreleased) = Default::default();
        Ok(Self {
            connection,
            table,
            cluster,
            cursor: Cursor::at_start(),
            backlogs,
            settled,
            unreleased,
            next_full_scan: Instant::now(),
        })
    }

    fn pass<'a>(&'a self, (outbox, registry, meters): Parts<'a>) -> Pass<'a> {
        Pass {
            outbox,
            registry,
            meters,
            connection: &self.connection,
            table: &self.table,
            cluster: self.cluster,
            settled: &self.settled,
        }
    }

    fn backlog_names(&self) -> Vec<&str> {
        self.backlogs.keys().map(String::as_str).collect()
    }

    async fn scan_from_start(&mut self, parts: Parts<'_>) -> Result<()> {
        let began = Instant::now();
        if self.pass(parts).begin().await?.is_some() {
            let stray = self
                .table
                .first_stray(&self.connection, &self.cursor.spans(), &self.backlog_names())
                .await?;
            self.connection.batch_execute("COMMIT").await?;
            stray.into_iter().for_each(|id| self.cursor.rewind(id));
        }
        self.next_full_scan = began + FULL_SCAN_EVERY.max(began.elapsed() * FULL_SCAN_SHARE);
        Ok(())
    }

    async fn main_pass(&mut self, parts: Parts<'_>) -> Result<bool> {
        let scope = Scope {
            spans: self.cursor.spans(),
            only: None,
            but: self.backlog_names(),
            held_keys: HashSet::new(),
        };
        let Some(Swept { reading, queues, more }) = self.pass(parts).run(scope).await? else {
            return Ok(false);
        };
        self.cursor.advance(&reading);
        for result in queues {
            self.note_mark(&result);
            if let Some((id, oldest)) = result.first_left {
                let new = Backlog {
                    next: id,
                    first_left: None,
                    held_keys: HashSet::new(),
                    oldest,
                    due: Instant::now() + FULL_QUEUE_RETRY,
                };
                let backlog = self.backlogs.entry(result.queue).or_insert(new);
                backlog.next = backlog.next.min(id);
            }
        }
        Ok(more)
    }

    async fn backlog_pass(&mut self, parts: Parts<'_>, queue: &str) -> Result<()> {
        let Some(mut backlog) = self.backlogs.remove(queue) else { return Ok(()) };
        // It stays behind the main scan, which alone knows of rows that commit late.
        let scope = Scope {
            spans: vec![backlog.next..=self.cursor.next.saturating_sub(1)],
            only: Some(queue),
            but: Vec::new(),
            held_keys: backlog.held_keys.clone(),
        };
        backlog.due = Instant::now() + FULL_QUEUE_RETRY;
        if let Some(Swept { reading, mut queues, more }) = self.pass(parts).run(scope).await? {
            let result = queues.pop().unwrap_or_default();
            self.note_mark(&result);
            if let Some((id, created_at)) = result
                .first_left
                .filter(|(id, _)| backlog.first_left.is_none_or(|first| *id < first))
            {
                (backlog.first_left, backlog.oldest) = (Some(id), created_at);
            }
            if more && !result.full {
                backlog.next = reading.ids.last().map_or(backlog.next, |last| last + 1);
                backlog.held_keys.extend(result.held_keys);
                backlog.due = Instant::now();
            } else if let Some(first) = backlog.first_left.take() {
                (backlog.next, backlog.held_keys) = (first, HashSet::new());
            } else {
                return Ok(());
            }
        }
        self.backlogs.insert(queue.into(), backlog);
        Ok(())
    }

    fn note_mark(&mut self, result: &QueueResult) {
        if let Some(pass) = result.marked {
            self.settled.insert(result.queue.clone(), pass);
            self.unreleased.insert(result.queue.clone());
        }
    }

    /// One that fails leaves its mark to be sorted out by the next pass that meets it.
    async fn release_marks(&mut self, outbox: &Outbox, registry: &Arc<Registry>) {
        let releases = std::mem::take(&mut self.unreleased).into_iter().map(|queue| {
            let release = Release { outbox: outbox.name.clone(), pass: self.settled[&queue] };
            async move { release.run(registry, &queue).await }
        });
        futures_util::future::join_all(releases).await;
    }
}
