//! One connection to an outbox's database: what is checked when it opens, and how a pass begins and ends.

use std::time::Duration;

use doggedly_store::database::{Connection, begin};
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::claim::{Claim, Store};
use super::dead_count::DeadCount;
use super::encoding::{self, Encoding};
use super::findings::{self, Finding};
use super::identity::Identity;
use super::locks::{PASS_LOCK, TABLE_LOCK};
use super::table::{PLANNER_SETTINGS, Table};
use super::watch::Watch;
use super::{install, mapping};
use crate::Outbox;
use crate::error::{Error, Result};
use crate::settings::STANDARD_TABLE;
use crate::sweep::{Begun, PositionNames, RowId, Setup};

#[derive(Debug)]
pub(crate) struct Session {
    pub(super) connection: Connection,
    pub(super) table: Table,
    pub(crate) identity: Identity,
    pub(crate) findings: Vec<Finding>,
    claim: Claim,
    watch: Watch,
    pub(super) timeout: Duration,
    dead_count: DeadCount,
    /// Begins a pass's transaction.
    opening: String,
    /// Whether the present pass has the savepoint that undoes its removal.
    pub(super) has_removal: bool,
    /// The rows of a removal that is sure to succeed, and has yet to be made.
    pub(super) promised: Vec<RowId>,
    /// Whether the last pass had a row that was larger than its share of the pass's bytes.
    pub(super) has_large_rows: bool,
}

/// Checks all that a sweep would, and changes nothing. An outbox that a start would create has no identity yet.
pub(crate) async fn check(
    outbox: &Outbox,
    max_body: usize,
) -> Result<(Option<Identity>, Vec<Finding>)> {
    let connection = outbox.database.connect(outbox.timeout.duration()).await?;
    findings::check_database(&connection).await?;
    let version = install::version(&connection).await?;
    if version.is_some() {
        findings::check_schema_grants(&connection).await?;
    } else {
        let may_create = "SELECT has_database_privilege(current_database(), 'CREATE')";
        if !connection.query_typed_one(may_create, &[]).await?.get::<_, bool>(0) {
            return Err(Error::Wrong(format!("{NOT_CREATED}: this role may not create a schema")));
        }
        if outbox.table == STANDARD_TABLE {
            return Ok((None, Vec::new()));
        }
    }
    let table = mapping::check(&connection, outbox, max_body).await?;
    findings::check_ids_are_unique(&connection, &table).await?;
    let mut found = findings::examine(&connection, outbox, &table).await?;
    found.extend(upgrade_advice(version));
    let identity = Identity::read(&connection, &table).await?;
    Ok((version.map(|_| identity), found))
}

const NOT_CREATED: &str =
    "the outbox can't be created; have its owner run `doggedly outbox install`";

fn upgrade_advice(version: Option<i32>) -> Option<Finding> {
    let version = version.filter(|&version| version < install::VERSION)?;
    Some(Finding::advice(format!(
        "the schema doggedly has version {version}; have its owner run `doggedly outbox install`"
    )))
}

impl Session {
    /// Connects, checks the table, and claims the database for `store`. It creates the schema if that is missing,
    /// but only once the mapping has passed, so that a start that is refused changes nothing.
    pub(crate) async fn open(
        outbox: &Outbox,
        store: &Store,
        max_body: usize,
        is_start: bool,
    ) -> Result<Self> {
        let connection = outbox.database.connect(outbox.timeout.duration()).await?;
        findings::check_database(&connection).await?;
        let version = install::version(&connection).await?;
        let create = async || {
            install::create(&connection)
                .await
                .map_err(|error| Error::from(error).about(NOT_CREATED))
        };
        let is_standard = outbox.table == STANDARD_TABLE;
        if version.is_none() && is_standard {
            create().await?;
        }
        let table = mapping::check(&connection, outbox, max_body).await?;
        if is_start {
            findings::check_ids_are_unique(&connection, &table).await?;
        }
        let mut findings = findings::examine(&connection, outbox, &table).await?;
        findings.extend(upgrade_advice(version));
        if version.is_none() && !is_standard {
            create().await?;
        }
        findings::check_schema_grants(&connection).await?;

        let timeout = outbox.timeout.duration();
        let store = Store {
            id: store.id.clone(),
            description: table.encoding.storable(&store.description),
        };
        let claim = Claim::take(&connection, store, timeout).await?;
        if table.encoding != Encoding::Utf8 {
            encoding::delete_unreadable_cancels(&connection).await?;
        }
        let watch = Watch::begin(&connection, &table).await?;
        // The table's lock comes before the look for changes, so no TRUNCATE falls between that and the rows.
        // A deferred constraint would fail the commit, after the rows were sent.
        let opening = format!(
            "{} {PLANNER_SETTINGS} SET CONSTRAINTS ALL IMMEDIATE; SELECT FROM {} LIMIT 0",
            begin(timeout),
            table.name
        );
        Ok(Self {
            identity: Identity::read(&connection, &table).await?,
            connection,
            table,
            findings,
            claim,
            watch,
            timeout,
            dead_count: DeadCount::default(),
            opening,
            has_removal: false,
            promised: Vec::new(),
            has_large_rows: false,
        })
    }

    /// What a sweep of this table is told.
    pub(crate) fn setup(&self, outbox: &Outbox, siblings: Vec<String>) -> Setup {
        Setup {
            names: PositionNames {
                own: self.identity.position_name(),
                version_1: outbox.name.clone(),
            },
            siblings,
            origin: self.identity.origin.clone(),
            ids_count_up: self.table.ids_count_up,
            batch: outbox.batch,
            interval: outbox.interval.duration(),
        }
    }

    pub(crate) fn next_renewal(&self) -> Instant {
        self.claim.next_renewal
    }

    pub(crate) async fn renew_claim_if_due(&mut self) -> Result<()> {
        if self.claim.next_renewal <= Instant::now() {
            self.claim.renew(&self.connection).await?;
        }
        Ok(())
    }

    pub(crate) async fn give_up_claim(&self) -> Result<()> {
        self.claim.give_up(&self.connection).await
    }

    /// How many dead rows the table had a short while ago.
    pub(crate) async fn count_dead(&mut self) -> Result<u64> {
        self.dead_count.get(&self.connection, &self.table.name).await
    }

    /// Begins a pass. `None` if this session must be opened again, because the table or the claim has changed.
    pub(crate) async fn begin(&mut self) -> Result<Option<Begun>> {
        self.has_removal = false;
        self.promised.clear();
        let locks = format!(
            "SELECT pg_try_advisory_xact_lock_shared({PASS_LOCK}) AND pg_try_advisory_xact_lock({TABLE_LOCK})"
        );
        // This is a statement of its own, so that its snapshot has all that the locks' last holder did.
        let facts = format!(
            "SELECT {}, {}, pg_snapshot_xmin(pg_current_snapshot())::text::bigint,
                 EXISTS (SELECT FROM doggedly.outbox_dead WHERE source = $1)",
            self.claim.is_ours("$2"),
            self.claim.replays("$1")
        );
        let store_id = self.claim.store_id();
        let parameters = [(&self.table.name as _, Type::TEXT), (&store_id as _, Type::TEXT)];
        let ((), locks, facts, has_changed) = tokio::try_join!(
            biased;
            self.connection.batch_execute(&self.opening),
            self.connection.query_typed_one(&locks, &parameters[..1]),
            self.connection.query_typed_one(&facts, &parameters),
            self.watch.has_changed(&self.connection, &self.table),
        )?;
        if has_changed || !facts.get::<_, bool>(0) {
            // Dropping the connection would do, but a pooler then closes its own too.
            self.roll_back().await?;
            return Ok(None);
        }
        Ok(Some(Begun {
            has_lock: locks.get(0),
            replays: facts.get(1),
            oldest_running: facts.get(2),
            has_dead_rows: facts.get(3),
        }))
    }

    pub(crate) async fn commit(&mut self) -> Result<()> {
        self.make_promised_removal().await?;
        Ok(self.connection.batch_execute("COMMIT").await?)
    }

    pub(crate) async fn roll_back(&self) -> Result<()> {
        Ok(self.connection.batch_execute("ROLLBACK").await?)
    }

    /// Does `work` in a savepoint, which is rolled back unless `keep` holds for the result. The first request of
    /// `work` travels with the savepoint's.
    pub(super) async fn attempt<T>(
        &self,
        work: impl Future<Output = T>,
        keep: fn(&T) -> bool,
    ) -> Result<T> {
        let (saved, result) =
            tokio::join!(biased; self.connection.batch_execute("SAVEPOINT attempt"), work);
        saved?;
        let ending =
            if keep(&result) { "RELEASE attempt" } else { "ROLLBACK TO attempt; RELEASE attempt" };
        self.connection.batch_execute(ending).await?;
        Ok(result)
    }
}
