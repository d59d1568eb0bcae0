//! Which pending rows a queue has stored already, judged by its positions.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::position::{Origin, Position, QueueView};
use super::request::{Inspection, RowWithSameId};
use super::row::{Fingerprint, RowId};
use super::setup::Setup;

/// A sweep that is alive replaces its position within moments. A position of another database that has stood
/// for this long was left by a sweep that ended.
const ABANDONED_AFTER: Duration = Duration::from_secs(2);

/// What one pass knows of one queue.
#[derive(Debug, Default)]
pub(super) struct Target {
    pub(super) dead_rows_block: bool,
    pub(super) stamp: u64,
    /// The pass of the table's own position.
    pub(super) after: Option<u64>,
    /// The pending rows that the queue has stored.
    pub(super) stored: BTreeMap<RowId, Fingerprint>,
    /// The name of a position of version 1 that is accounted for.
    pub(super) replaces: Option<String>,
}

/// A position that may name pending rows.
#[derive(Debug)]
pub(super) struct Doubt {
    owner: Owner,
    pub(super) position: Position,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Owner {
    ThisTable,
    /// This outbox, by its name in a position of version 1.
    ThisOutbox,
    /// A table of this name in another database, of which this one may be a restored dump.
    Ancestor,
}

/// What became of the transaction that was to remove a position's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fate {
    Committed,
    /// Its number has committed, but the database has started since. A crash may have lost all trace of the
    /// transaction, and then the number is given out again.
    NumberCommitted,
    /// It was rolled back, or it ran in another cluster.
    NotCommitted,
}

/// Reads a queue's positions, and returns those that the database must be asked about. `committed` is what
/// is left of the position that this sweep last committed for the queue. An error says why the queue's rows must wait.
pub(super) fn read_view(
    view: &QueueView,
    setup: &Setup,
    committed: Option<&Position>,
) -> Result<(Target, Vec<Doubt>), String> {
    let mut target =
        Target { dead_rows_block: view.dead_rows_block, stamp: view.stamp, ..Target::default() };
    let mut doubts = Vec::new();
    for (name, text) in &view.positions {
        let owner = match name {
            name if *name == setup.names.own => Owner::ThisTable,
            name if *name == setup.names.version_1 => Owner::ThisOutbox,
            _ => Owner::Ancestor,
        };
        let known = committed.filter(|committed| Position::pass_in(text) == Some(committed.pass));
        let position = match known.cloned().map_or_else(|| Position::parse(text), Ok) {
            Ok(position) => position,
            Err(_) if owner == Owner::Ancestor => continue,
            Err(error) => {
                return Err(format!(
                    "its position {name:?} can't be read ({error}), so it may have stored some of them; \
                     run the release that wrote the position, or export, delete and import the queue"
                ));
            }
        };
        match owner {
            Owner::ThisTable => target.after = Some(position.pass),
            Owner::ThisOutbox if position.is_settled() => target.replaces = Some(name.clone()),
            Owner::ThisOutbox => {}
            Owner::Ancestor => {
                if setup.siblings.contains(name) || !may_descend(&setup.origin, &position.origin) {
                    continue;
                }
            }
        }
        if !position.is_settled() {
            doubts.push(Doubt { owner, position });
        }
    }
    Ok((target, doubts))
}

fn may_descend(table: &Origin, ancestor: &Origin) -> bool {
    let same_lineage = match (&table.lineage, &ancestor.lineage) {
        (Some(own), Some(other)) => own == other,
        _ => true,
    };
    same_lineage && table.table == ancestor.table && table.id == ancestor.id
}

/// Since when each position of another database has been known to name rows of this table, by its pass.
#[derive(Debug, Default)]
pub(super) struct Ancestors(HashMap<u64, Duration>);

impl Doubt {
    /// Adds the rows that the queue has stored to `target`. An error says why the queue's rows must wait.
    ///
    /// A pending row with an id that the position names is stored if it has that fingerprint too, unless it is
    /// a new row just like one that was removed:
    ///
    /// | The position has the row as | Its transaction | So the pending row is |
    /// |---|---|---|
    /// | lingering | doesn't matter | the stored one |
    /// | being removed | has not committed | the stored one |
    /// | being removed | has committed | a new one |
    /// | being removed | has a number that has committed | a new one only if it is newer than that number |
    pub(super) fn resolve(
        self,
        inspection: Inspection,
        target: &mut Target,
        setup: &Setup,
        ancestors: &mut Ancestors,
        now: Duration,
    ) -> Result<(), String> {
        let position = &self.position;
        let fate = self.fate(&inspection, &setup.origin);
        let is_gone = fate != Fate::NotCommitted && position.lingering.is_empty();
        if !is_gone && !setup.origin.has_ids_of(&position.origin) {
            return Err(format!(
                "it may have stored some of them under another columns.id ({}); \
                 sweep them with that mapping, by the release that took it, and then change it",
                if position.origin.id.is_empty() { "an integer" } else { &position.origin.id }
            ));
        }

        let named: Vec<&(RowId, Fingerprint)> = position.rows().collect();
        let is_stored = |row: &RowWithSameId| {
            let (_, fingerprint) = named[row.place];
            let is_alike = row.fingerprint_as_then.is_none_or(|then| then == *fingerprint);
            let was_removed = row.place < position.removing.len()
                && match fate {
                    Fate::Committed => true,
                    Fate::NumberCommitted => row.is_newer,
                    Fate::NotCommitted => false,
                };
            is_alike && !was_removed
        };
        let stored: Vec<RowWithSameId> = inspection.rows.into_iter().filter(is_stored).collect();

        match self.owner {
            Owner::ThisTable => {}
            Owner::ThisOutbox => {
                // Two databases may have shared this position, and then it is left for the other one.
                if !stored.is_empty() || position.origin.cluster == setup.origin.cluster {
                    target.replaces = Some(setup.names.version_1.clone());
                }
            }
            Owner::Ancestor if stored.is_empty() => {}
            Owner::Ancestor => {
                let first_seen = *ancestors.0.entry(position.pass).or_insert(now);
                if now < first_seen + ABANDONED_AFTER {
                    return Err("it is storing equal rows from a copy of this database".into());
                }
            }
        }
        target.stored.extend(stored.into_iter().map(|row| (row.id, row.fingerprint)));
        Ok(())
    }

    fn fate(&self, inspection: &Inspection, table: &Origin) -> Fate {
        let then = &self.position.origin;
        if !inspection.has_committed {
            Fate::NotCommitted
        } else if then.run == inspection.run {
            Fate::Committed
        } else if then.cluster.is_some() && then.cluster == table.cluster {
            Fate::NumberCommitted
        } else {
            Fate::NotCommitted
        }
    }
}

impl Origin {
    /// Whether the ids in a position from `earlier` are ids of this mapping.
    pub fn has_ids_of(&self, earlier: &Self) -> bool {
        self.id_is_integer == earlier.id_is_integer
            && (earlier.id.is_empty() || self.id == earlier.id)
    }
}
