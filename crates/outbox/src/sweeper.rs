//! Sweeps one outbox for as long as the server runs, by doing what its [`Sweep`] asks.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result, within};
use crate::postgres::{Session, Store};
use crate::queues::QueuesWithTimeout;
use crate::sweep::{Answer, Next, Report, Request, Setup, Sweep};
use crate::{Outbox, Queues};

const RECONNECT_AFTER: Duration = Duration::from_millis(500);
const MAX_CHANGES_IN_A_ROW: u32 = 5;

/// One outbox that is ready to be swept.
#[derive(Debug)]
pub struct Sweeper {
    outbox: Outbox,
    store: Store,
    max_body: usize,
    /// The names of the positions of this server's other outboxes.
    siblings: Vec<String>,
    /// The sweep's times count from here.
    epoch: Instant,
    connected: Option<Connected>,
    /// What has been logged of the table's findings.
    warned_of: Vec<String>,
    changes_in_a_row: u32,
}

/// A connection, and all that is known only for as long as it lasts: the next may be to a restored database.
#[derive(Debug)]
struct Connected {
    session: Session,
    setup: Setup,
    sweep: Sweep,
    next_pass: Instant,
}

impl Sweeper {
    pub(crate) fn new(
        outbox: Outbox,
        store: Store,
        max_body: usize,
        siblings: Vec<String>,
        session: Option<Session>,
    ) -> Self {
        let mut sweeper = Self {
            outbox,
            store,
            max_body,
            siblings,
            epoch: Instant::now(),
            connected: None,
            warned_of: Vec::new(),
            changes_in_a_row: 0,
        };
        sweeper.connected = session.map(|session| sweeper.start_sweep(session));
        sweeper
    }

    /// Its outbox's settings.
    pub fn outbox(&self) -> &Outbox {
        &self.outbox
    }

    /// Sweeps until `stopping` is set. `observe` gets each pass's report, or why it has failed.
    pub async fn run(
        mut self,
        queues: impl Queues,
        observe: impl Fn(Result<&Report, &str>),
        stopping: CancellationToken,
    ) {
        let queues = QueuesWithTimeout::new(queues, self.outbox.timeout.duration());
        let mut trouble = None;
        while !stopping.is_cancelled() {
            match self.do_what_is_due(&queues, &observe).await {
                Ok(next) => {
                    if trouble.take().is_some() {
                        tracing::info!("{} is swept again", self.outbox.title());
                    }
                    if next > Instant::now() {
                        self.release_positions(&queues).await;
                        stopping.run_until_cancelled(sleep_until(next)).await;
                    }
                }
                Err(error) => {
                    let error = error.to_string();
                    observe(Err(&error));
                    if trouble.as_ref() != Some(&error) {
                        tracing::error!(
                            "{} can't be swept, and is tried again until it can: {error}",
                            self.outbox.title()
                        );
                    }
                    trouble = Some(error);
                    stopping.run_until_cancelled(sleep(RECONNECT_AFTER)).await;
                }
            }
        }
        self.release_positions(&queues).await;
        if let Some(Connected { session, .. }) = &self.connected {
            // A claim that is not given up ends by itself.
            let _ = within(self.outbox.timeout, session.give_up_claim()).await;
        }
    }

    /// Returns when there is next something to do. An error drops the connection, which ends its transaction.
    async fn do_what_is_due(
        &mut self,
        queues: &QueuesWithTimeout<impl Queues>,
        observe: &impl Fn(Result<&Report, &str>),
    ) -> Result<Instant> {
        let timeout = self.outbox.timeout;
        let mut connected = match self.connected.take() {
            Some(connected) => connected,
            None => {
                let opening = Session::open(&self.outbox, &self.store, self.max_body, false);
                let session = within(timeout, opening).await?;
                self.start_sweep(session)
            }
        };
        within(timeout, connected.session.renew_claim_if_due()).await?;
        if connected.next_pass <= Instant::now() {
            let Some(report) = within(timeout, connected.pass(queues, self.epoch)).await? else {
                // The table or the database has changed, and is checked again on a new connection.
                self.changes_in_a_row += 1;
                if self.changes_in_a_row > MAX_CHANGES_IN_A_ROW {
                    return Err(Error::Away(
                        "its table keeps being changed or truncated before a pass can begin".into(),
                    ));
                }
                return Ok(Instant::now() + self.outbox.interval.duration().min(RECONNECT_AFTER));
            };
            self.changes_in_a_row = 0;
            self.log(&report);
            observe(Ok(&report));
            connected.next_pass = self.epoch + report.next_pass;
        }
        let next = connected.next_pass.min(connected.session.next_renewal());
        self.connected = Some(connected);
        Ok(next)
    }

    fn start_sweep(&mut self, session: Session) -> Connected {
        for finding in &session.findings {
            if !self.warned_of.contains(&finding.text) {
                tracing::warn!("{}: {}", self.outbox.title(), finding.text);
                self.warned_of.push(finding.text.clone());
            }
        }
        let setup = session.setup(&self.outbox, self.siblings.clone());
        // The standard library keys each of its hashers with the system's randomness.
        let sweep = Sweep::new(setup.clone(), RandomState::new().hash_one(()));
        Connected { session, setup, sweep, next_pass: Instant::now() }
    }

    async fn release_positions(&mut self, queues: &QueuesWithTimeout<impl Queues>) {
        let Some(Connected { sweep, .. }) = &mut self.connected else { return };
        join_all(sweep.releases().into_iter().map(|(queue, relay)| queues.relay(queue, relay)))
            .await;
    }

    /// Writes one line for each cause, with the ids of all its rows.
    fn log(&self, report: &Report) {
        let outbox = self.outbox.name.as_str();
        if report.buried > 0 {
            tracing::warn!(
                outbox,
                rows = report.buried,
                "rows can never become messages; doggedly.outbox_dead has them, and says why"
            );
        }
        let mut by_cause: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for complaint in &report.complaints {
            let ids = by_cause.entry(&complaint.cause).or_default();
            ids.extend(complaint.row.as_ref().map(ToString::to_string));
        }
        for (cause, ids) in by_cause {
            match ids.as_slice() {
                [] => tracing::error!(outbox, "rows stay in the table: {cause}"),
                [id] => tracing::error!(outbox, "row {id} stays in the table: {cause}"),
                ids => tracing::error!(
                    outbox,
                    "each of the rows {} stays in the table: {cause}",
                    ids.join(", ")
                ),
            }
        }
    }
}

impl Connected {
    /// Does one pass. `None` if what was checked of the table may no longer hold.
    async fn pass(
        &mut self,
        queues: &QueuesWithTimeout<impl Queues>,
        epoch: Instant,
    ) -> Result<Option<Report>, Error> {
        let session = &mut self.session;
        let accept = |message, created_at| queues.queues.accept(message, created_at);
        let mut request = self.sweep.begin_pass(epoch.elapsed());
        loop {
            let answer = match request {
                Request::Begin => match session.begin().await? {
                    Some(begun) => Answer::Begun(begun),
                    None => return Ok(None),
                },
                Request::List(listing) => Answer::Listed(session.list(&listing).await?),
                Request::Read(ids) => {
                    let read = session.lock_and_read(&ids, &accept).await?;
                    Answer::Read { rows: read.rows, unread: read.unread }
                }
                Request::ReadCancels { except, limit } => {
                    Answer::Cancels(session.read_cancels(&except, limit).await?)
                }
                Request::Cancel(cancels) => {
                    let ahead = session.how_far_ahead(|| queues.queues.now()).await?;
                    let calls = cancels.into_iter().map(|cancel| queues.cancel(cancel, ahead));
                    Answer::Cancelled(join_all(calls).await)
                }
                Request::RemoveCancels(ids) => {
                    session.remove_cancels(&ids).await?;
                    Answer::CancelsRemoved
                }
                Request::FindDeadKeys(keys) => {
                    Answer::DeadKeys(session.find_dead_keys(&keys).await?)
                }
                Request::Look(names) => {
                    let calls =
                        names.into_iter().map(|queue| queues.look(queue, &self.setup.names));
                    Answer::Looked(join_all(calls).await)
                }
                Request::Inspect(positions) => {
                    let mut inspections = Vec::new();
                    for position in &positions {
                        inspections.push(session.inspect(position, &accept).await?);
                    }
                    Answer::Inspected(inspections)
                }
                Request::Remove(removal) => session.remove(&removal).await?,
                Request::Relay(relays) => {
                    // Queues are served together, so that their commits share a sync.
                    let calls = relays.into_iter().map(|(queue, relay)| queues.relay(queue, relay));
                    let (removed, results) =
                        tokio::join!(biased; session.make_promised_removal(), join_all(calls));
                    removed?;
                    Answer::Relayed(results)
                }
                Request::Commit => {
                    session.commit().await?;
                    Answer::Committed
                }
                Request::Rollback => {
                    session.roll_back().await?;
                    Answer::RolledBack
                }
            };
            match self.sweep.answer(answer, epoch.elapsed()) {
                Next::Do(next) => request = next,
                Next::Done(report) => {
                    let dead_rows = session.count_dead().await?;
                    return Ok(Some(Report {
                        source: session.source().into(),
                        dead_rows,
                        ..report
                    }));
                }
            }
        }
    }
}
