//! Takes rows out of the pending ones, and checks that exactly those have gone.

use doggedly_store::database::describe;
use tokio::time::Instant;
use tokio_postgres::types::Type;

use super::Session;
use super::catalog::Kind;
use super::id::{self, Parameters};
use super::table::Table;
use crate::error::{Error, Result, is_of_the_moment};
use crate::sweep::{Answer, DeadRow, Removal, RowId};

/// The rows themselves are locked already. A trigger or a foreign key may wait for others.
const LOCK_TIMEOUT: &str = "SET LOCAL lock_timeout = '1s'";
/// The search for a row that waits so meets its lock many times.
const LOCK_TIMEOUT_IN_SEARCH: &str = "SET LOCAL lock_timeout = '10ms'";

/// Why an attempt to remove some rows was undone.
enum Failure {
    Error(tokio_postgres::Error),
    /// It removed more rows than it was given ids.
    TooMany,
    /// These are still pending.
    Left(Vec<RowId>),
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Error(error)
    }
}

impl Session {
    /// Where a removal fails, its ids are halved until each row that is the cause stands alone. One that can't
    /// fail is only promised here, so that the database can make it while the queues store the rows.
    pub(crate) async fn remove(&mut self, removal: &Removal) -> Result<Answer> {
        let opening = if self.has_removal {
            format!("ROLLBACK TO removal; {LOCK_TIMEOUT}")
        } else {
            // Planning a removal takes the table's lock. A wait for that is no fault of any row.
            format!("EXPLAIN {}; SAVEPOINT removal; {LOCK_TIMEOUT}", self.table.removal("false"))
        };
        self.has_removal = true;
        let transaction = "SELECT pg_current_xact_id()::text::bigint";
        self.promised.clear();
        let is_sure = self.table.deletes_are_sure && removal.dead.is_empty();
        let at_once = if is_sure { &[] } else { removal.ids.as_slice() };
        let (opened, transaction, whole) = tokio::join!(
            biased;
            self.connection.batch_execute(&opening),
            self.connection.query_typed_one(transaction, &[]),
            self.remove_part(at_once, &removal.dead),
        );
        opened?;
        let transaction = transaction?.get(0);
        if is_sure {
            self.promised = removal.ids.clone();
        }

        if whole.is_err() {
            self.connection
                .batch_execute(&format!("ROLLBACK TO removal; {LOCK_TIMEOUT_IN_SEARCH}"))
                .await?;
            let stuck = self.remove_in_halves(removal).await?;
            if !stuck.is_empty() {
                self.connection.batch_execute("ROLLBACK TO removal").await?;
                return Ok(Answer::Stuck(stuck));
            }
        }
        Ok(Answer::Removed { transaction })
    }

    /// If it fails after all, so does the pass, and the queues' positions keep the rows from being sent again.
    pub(crate) async fn make_promised_removal(&mut self) -> Result<()> {
        let ids = std::mem::take(&mut self.promised);
        if ids.is_empty() {
            return Ok(());
        }
        let (condition, parameters) = self.has_one_of(&ids);
        let delete = self.table.removal(&condition);
        let deleted = self.connection.execute_typed(&delete, &parameters.borrowed()).await?;
        if deleted != ids.len() as u64 {
            return Err(Error::Away(format!("a DELETE of {} rows found {deleted}", ids.len())));
        }
        Ok(())
    }

    /// Removes the rows that can be removed, and returns the others with their causes.
    async fn remove_in_halves(&self, removal: &Removal) -> Result<Vec<(RowId, Option<String>)>> {
        let mut stuck = Vec::new();
        let mut parts = vec![removal.ids.clone()];
        // A pass that timed out would meet the same rows again, and so would every later one.
        let deadline = Instant::now() + self.timeout / 4;
        while let Some(mut part) = parts.pop() {
            if Instant::now() > deadline && !stuck.is_empty() {
                stuck.extend(part.into_iter().map(|id| (id, None)));
                continue;
            }
            let dead: Vec<DeadRow> =
                removal.dead.iter().filter(|row| part.contains(&row.id)).cloned().collect();
            match self.attempt(self.remove_part(&part, &dead), Result::is_ok).await? {
                Ok(()) => {}
                Err(Failure::Error(error)) if is_of_the_moment(&error) => return Err(error.into()),
                Err(Failure::Left(left)) if left.iter().any(|id| part.contains(id)) => {
                    let cause = self.explain(&Failure::Left(Vec::new()));
                    stuck.extend(
                        part.extract_if(.., |id| left.contains(id))
                            .map(|id| (id, Some(cause.clone()))),
                    );
                    parts.push(part);
                }
                Err(failure) if part.len() == 1 => {
                    stuck.push((part.remove(0), Some(self.explain(&failure))))
                }
                Err(_) => {
                    let second = part.split_off(part.len() / 2);
                    parts.extend([second, part]);
                }
            }
        }
        Ok(stuck)
    }

    fn explain(&self, failure: &Failure) -> String {
        let verb = self.table.removal_verb();
        let cause = match failure {
            Failure::Error(error) => describe(error),
            Failure::TooMany => "another row has the same columns.id; map a key that is unique".into(),
            Failure::Left(_) if self.table.set.is_some() => {
                "it is still pending after set; set must make where false, and no policy or trigger may undo that".into()
            }
            Failure::Left(_) => {
                "the DELETE leaves it in place; let this role delete it, past any row-level security, trigger or rule".into()
            }
        };
        format!("it is not sent, because Doggedly can't {verb} it: {cause}")
    }

    async fn remove_part(&self, ids: &[RowId], dead: &[DeadRow]) -> Result<(), Failure> {
        if ids.is_empty() {
            return Ok(());
        }
        self.bury(dead).await?;
        let table = &self.table;
        let (condition, parameters) = self.has_one_of(ids);
        let removal = table.removal(&condition);
        let lookup = table.id.lookup(ids);
        let left = format!(
            "SELECT ARRAY(SELECT found.* FROM {}, LATERAL (SELECT {} FROM {} WHERE {} AND {} OFFSET 0) AS found)",
            lookup.from,
            table.id.select(),
            table.name,
            lookup.matches,
            table.is_still_pending()
        );
        let parameters = parameters.borrowed();
        let lookup_parameters = lookup.parameters.borrowed();
        let (removed, left) = tokio::join!(
            biased;
            self.connection.execute_typed(&removal, &parameters),
            self.connection.query_typed_one(&left, &lookup_parameters),
        );
        if removed? > ids.len() as u64 {
            return Err(Failure::TooMany);
        }
        let left = table.id.get_all(&left?, 0);
        if left.is_empty() { Ok(()) } else { Err(Failure::Left(left)) }
    }

    /// A condition that is true of the rows with these ids. It has no join, for which the planner might read the
    /// whole table.
    fn has_one_of(&self, ids: &[RowId]) -> (String, Parameters) {
        let Table { name, id, kind, .. } = &self.table;
        if id.is_integer {
            if let [(first, last)] = id::runs(ids)[..] {
                let ends = Parameters::default().with(first, Type::INT8).with(last, Type::INT8);
                return (format!("{} BETWEEN $1 AND $2", id.list()), ends);
            }
            let numbers: Vec<i64> = ids.iter().filter_map(RowId::number).collect();
            return (
                format!("{} = ANY($1)", id.list()),
                Parameters::default().with(numbers, Type::INT8_ARRAY),
            );
        }

        let lookup = id.lookup(ids);
        let first = &id.parts[0];
        let condition = if id.parts.len() == 1 {
            format!("{} = ANY(ARRAY(SELECT unnest($1)::{}))", id.list(), first.type_name)
        } else if *kind == Kind::View {
            format!(
                "({}) = ANY(ARRAY(SELECT (doggedly_text::text[])[1]::{} FROM {})) AND {} = ANY($1)",
                first.expression,
                first.type_name,
                lookup.from,
                id.select()
            )
        } else {
            // Partitions share their places, so the id is compared too.
            format!(
                "ctid = ANY(ARRAY(SELECT found.* FROM {}, LATERAL (SELECT ctid FROM {name} WHERE {} OFFSET 0) AS found))
                 AND {} = ANY($1)",
                lookup.from,
                lookup.matches,
                id.select()
            )
        };
        (condition, lookup.parameters)
    }
}
