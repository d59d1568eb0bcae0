//! A database's outboxes feed one store at a time.
//!
//! Two stores would each get some of an order key's rows, and a cancel would reach only one of them. So a
//! sweeper claims the database for its store, in `doggedly.outbox_owner`, and renews that claim as it runs.
//! Schema 1 has no such table. There the claim is the `application_name` of the sweeper's connection.

use std::time::Duration;

use doggedly_store::database::{Connection, begin};
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::locks::{CLAIM_LOCK, PASS_LOCK};
use crate::error::{Error, Result};

pub(crate) const CLAIM_LASTS: Duration = Duration::from_secs(6);
const RENEW_EVERY: Duration = Duration::from_secs(2);

/// The store that a server sweeps into.
#[derive(Clone, Debug)]
pub struct Store {
    /// Hexadecimal digits that are the same for all nodes of a cluster, and through a restart.
    pub id: String,
    /// Tells a person which store this is.
    pub description: String,
}

#[derive(Debug)]
pub(super) struct Claim {
    store: Store,
    /// Whether this role can use `doggedly.outbox_owner`.
    is_in_table: bool,
    timeout: Duration,
    pub(super) next_renewal: Instant,
}

/// Whether there is a `doggedly.outbox_owner` that this role can use.
pub(super) async fn may_use_owner_table(connection: &Connection) -> Result<bool> {
    let may_use = "SELECT coalesce(bool_and(has_table_privilege(to_regclass('doggedly.outbox_owner'), right_to)), false)
        FROM unnest(ARRAY['SELECT', 'INSERT', 'UPDATE']) AS right_to";
    Ok(connection.query_typed_one(may_use, &[]).await?.get(0))
}

impl Claim {
    pub(super) async fn take(
        connection: &Connection,
        store: Store,
        timeout: Duration,
    ) -> Result<Self> {
        let mut claim = Self {
            store,
            is_in_table: may_use_owner_table(connection).await?,
            timeout,
            next_renewal: Instant::now(),
        };
        if claim.is_in_table {
            claim.renew(connection).await?;
        } else {
            claim.take_by_name(connection).await?;
        }
        Ok(claim)
    }

    /// SQL that says whether this store still has the claim. It takes the store's id as the parameter `id`.
    pub(super) fn is_ours(&self, id: &str) -> String {
        if self.is_in_table {
            format!("EXISTS (SELECT FROM doggedly.outbox_owner WHERE store_id = {id})")
        } else {
            format!("{id} IS NOT NULL")
        }
    }

    /// SQL for a number that changes with each replay of a dead row of the table `source`. Without the table that
    /// counts replays, the dead rows themselves must tell.
    pub(super) fn replays(&self, source: &str) -> String {
        if self.is_in_table {
            "(SELECT coalesce(max(replays), 0) FROM doggedly.outbox_owner)".into()
        } else {
            format!(
                "(SELECT coalesce(sum(xmin::text::bigint), 0)::bigint FROM doggedly.outbox_dead WHERE source = {source})"
            )
        }
    }

    pub(super) fn store_id(&self) -> &str {
        &self.store.id
    }

    pub(super) async fn renew(&mut self, connection: &Connection) -> Result<()> {
        self.next_renewal = Instant::now() + RENEW_EVERY;
        if !self.is_in_table {
            // Any statement shows in pg_stat_activity that the connection is in use.
            return Ok(connection.batch_execute("SELECT").await?);
        }
        // A claim that ends further off than any can was made before the database's clock was set back.
        let lasts = format!("interval '{} s'", CLAIM_LASTS.as_secs());
        let claim = format!(
            "INSERT INTO doggedly.outbox_owner AS owner (store_id, store, expires_at)
             VALUES ($1, $2, clock_timestamp() + {lasts})
             ON CONFLICT (is_only_row) DO UPDATE
             SET store_id = excluded.store_id, store = excluded.store, expires_at = excluded.expires_at
             WHERE CASE
                 WHEN owner.store_id = $1 THEN true
                 WHEN owner.expires_at BETWEEN clock_timestamp() AND clock_timestamp() + {lasts} THEN false
                 ELSE pg_try_advisory_xact_lock({PASS_LOCK})
             END"
        );
        let owner = "SELECT store_id = $1, store, expires_at::text FROM doggedly.outbox_owner";
        let opening = begin(self.timeout);
        let store = [(&self.store.id as _, Type::TEXT), (&self.store.description as _, Type::TEXT)];
        let (_, _, owner, _) = tokio::try_join!(
            biased;
            connection.batch_execute(&opening),
            connection.query_typed(&claim, &store),
            connection.query_typed_one(owner, &store[..1]),
            connection.batch_execute("COMMIT"),
        )?;
        if owner.get::<_, Option<bool>>(0) == Some(true) {
            return Ok(());
        }
        let text = |column| owner.get::<_, Option<String>>(column).unwrap_or_default();
        Err(Error::FeedsAnotherStore { store: text(1), renewal: text(2) })
    }

    /// The lock has sweepers that start together take turns. `state_change` is null for another role's connection.
    async fn take_by_name(&self, connection: &Connection) -> Result<()> {
        const PREFIX: &str = "doggedly store ";
        let own = format!("{PREFIX}{:.8} ", self.store.id);
        let turn = format!("{} SELECT pg_advisory_xact_lock({CLAIM_LOCK})", begin(self.timeout));
        connection.batch_execute(&turn).await?;
        let others = format!(
            "SELECT substr(application_name, length($1) + 1), coalesce(state_change::text, '') FROM pg_stat_activity
             WHERE datname = current_database() AND starts_with(application_name, '{PREFIX}')
                 AND NOT starts_with(application_name, $1) AND pid <> pg_backend_pid()
                 AND (state <> 'idle' OR state_change > clock_timestamp() - interval '{} s') IS NOT false
             ORDER BY state_change DESC LIMIT 1",
            CLAIM_LASTS.as_secs()
        );
        if let Some(other) = connection.query_typed_opt(&others, &[(&own, Type::TEXT)]).await? {
            // PostgreSQL keeps only so much of an `application_name`.
            const KEPT_BYTES: usize = 63;
            let mut store: String = other.get(0);
            if own.len() + store.len() >= KEPT_BYTES {
                store.push('…');
            }
            return Err(Error::FeedsAnotherStore { store, renewal: other.get(1) });
        }
        let name = format!("{own}{}", self.store.description);
        let announce = "SELECT set_config('application_name', $1, false)";
        connection.query_typed(announce, &[(&name, Type::TEXT)]).await?;
        Ok(connection.batch_execute("COMMIT").await?)
    }

    /// Lets another store take over at once. Other nodes of this cluster claim it again.
    pub(super) async fn give_up(&self, connection: &Connection) -> Result<()> {
        if self.is_in_table {
            let end = "UPDATE doggedly.outbox_owner SET expires_at = NULL WHERE store_id = $1";
            connection.query_typed(end, &[(&self.store.id, Type::TEXT)]).await?;
        } else {
            connection.batch_execute("SET application_name = 'doggedly'").await?;
        }
        Ok(())
    }
}
