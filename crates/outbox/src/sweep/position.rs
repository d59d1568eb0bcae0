//! What a queue remembers of an outbox, so that a row becomes one message although its send and its
//! removal from the table are two commits.
//!
//! A queue stores an outbox's position in the same commit as the messages, and only in place of the
//! position that the sweep has seen. So no pass can send without knowing which rows the pass before it
//! stored, and a pass that timed out can't land after a newer one.

use doggedly_core::{Message, Queue};
use serde::{Deserialize, Serialize};

use super::row::{Fingerprint, RowId};

/// Begins the name of every position.
const PREFIX: &str = "outbox ";

/// The table that a position belongs to, and how that table's rows were told apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// The table's name, with its schema.
    pub table: String,
    /// The database's random id, which a dump carries along. Outbox schema 1 has none.
    pub lineage: Option<String>,
    /// The database cluster's system identifier. Some providers keep it to themselves.
    pub cluster: Option<i64>,
    /// Changes whenever the cluster starts or recovers from a crash. Empty if it is not known.
    pub run: String,
    /// `columns.id`. Empty if it is not known.
    pub id: String,
    /// Whether that is one integer.
    pub id_is_integer: bool,
    /// What fingerprints are made from.
    #[serde(rename = "recipe")]
    pub fingerprint_source: FingerprintSource,
}

/// What a row's fingerprint is made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FingerprintSource {
    /// The values of these columns, each given by its name and type.
    Columns(Vec<(String, String)>),
    /// The mapped body, and in the standard table the time of creation. Positions of version 1 have this.
    #[default]
    Body,
}

/// The rows that a queue has stored, until they are known to have left their table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Position {
    /// A random number for the pass that wrote it.
    pub pass: u64,
    /// The table.
    pub origin: Origin,
    /// That pass's transaction in the table's database.
    pub transaction: i64,
    /// The rows that have left the table if that transaction has committed.
    pub removing: Vec<(RowId, Fingerprint)>,
    /// Rows that an earlier pass stored, and that this one left in the table.
    pub lingering: Vec<(RowId, Fingerprint)>,
}

/// A position of version 1, which a queue keeps under its outbox's name.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Version1 {
    pass: u64,
    cluster: Option<i64>,
    transaction: i64,
    rows: Vec<(i64, u64)>,
}

impl Position {
    /// The name under which queues keep the position of the table with this identity.
    pub fn name_for(identity: &str) -> String {
        format!("{PREFIX}{identity}")
    }

    /// Reads a position of either version.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        if text.contains("\"origin\"") {
            return serde_json::from_str(text);
        }
        let old: Version1 = serde_json::from_str(text)?;
        let rows = old.rows.into_iter();
        Ok(Self {
            pass: old.pass,
            origin: Origin { cluster: old.cluster, id_is_integer: true, ..Origin::default() },
            transaction: old.transaction,
            removing: rows.map(|(id, hash)| (RowId::Number(id), hash.cast_signed())).collect(),
            lingering: Vec::new(),
        })
    }

    /// The pass of a stored position, without the cost of reading its rows. It is the first field.
    pub(super) fn pass_in(text: &str) -> Option<u64> {
        text.strip_prefix("{\"pass\":")?.split_once(',')?.0.parse().ok()
    }

    /// All rows that it names: first those that were being removed.
    pub fn rows(&self) -> impl Iterator<Item = &(RowId, Fingerprint)> {
        self.removing.iter().chain(&self.lingering)
    }

    /// Whether it names no row.
    pub fn is_settled(&self) -> bool {
        self.removing.is_empty() && self.lingering.is_empty()
    }

    fn store(&self, name: &str, queue: &mut Queue) {
        queue.set_mark(name, serde_json::to_string(self).expect("a position is JSON"));
    }
}

/// The names under which a queue may keep one table's position.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PositionNames {
    /// The name that it is written under.
    pub own: String,
    /// The name of a position of version 1.
    pub version_1: String,
}

/// What a pass needs to know of a queue.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueView {
    /// Whether the dead hold their order keys: `on_dead = "block"`.
    pub dead_rows_block: bool,
    /// The queue's [stamp](Queue::stamp), which each cancel from an outbox changes.
    pub stamp: u64,
    /// Names and texts: the table's own position, or if it has none here, all that may once have been its own.
    pub positions: Vec<(String, String)>,
}

impl QueueView {
    /// Looks at a queue. What it shows need not be stored yet, since a [`Relay`] checks it again.
    pub fn of(queue: &Queue, names: &PositionNames) -> Self {
        let positions = match queue.mark(&names.own) {
            Some(own) => vec![(names.own.clone(), own.to_string())],
            None => queue
                .marks()
                .filter(|(name, _)| name.starts_with(PREFIX) || *name == names.version_1)
                .map(|(name, text)| (name.to_string(), text.to_string()))
                .collect(),
        };
        Self { dead_rows_block: queue.dead_messages_block(), stamp: queue.stamp(), positions }
    }
}

/// Messages for one queue, with the position that records them. `M` is a message in whatever form it travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relay<M = Message> {
    /// The position's name.
    pub name: String,
    /// The pass of the position that the sweep has seen, if it has seen one.
    pub after: Option<u64>,
    /// The stamp that the sweep has seen. If it has changed, one of the rows may have been cancelled since.
    pub stamp: u64,
    /// The new position, to which each row that the queue takes is added.
    pub position: Position,
    /// The name of a position of version 1 that the new one replaces.
    pub replaces: Option<String>,
    /// The rows to send, in order.
    pub rows: Vec<(RowId, Fingerprint, M)>,
}

/// What a queue did with a [`Relay`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Relayed {
    /// It has stored the position.
    Stored {
        /// How many rows it took, from the first on, before it was full.
        taken: usize,
        /// How many of those had a dedup key that was in use.
        duplicates: usize,
    },
    /// It did nothing, because its position or its stamp has changed since the sweep saw it.
    Outdated,
}

impl<M> Relay<M> {
    /// Puts each message into another form.
    pub fn map<N>(self, convert: impl Fn(M) -> N) -> Relay<N> {
        let Self { name, after, stamp, position, replaces, rows } = self;
        let rows = rows.into_iter().map(|(id, hash, message)| (id, hash, convert(message)));
        Relay { name, after, stamp, position, replaces, rows: rows.collect() }
    }
}

impl Relay {
    /// Applies it. The result may be passed on once the queue's changes are stored, in one commit.
    pub fn apply(mut self, queue: &mut Queue) -> Relayed {
        let is_expected = match queue.mark(&self.name) {
            Some(text) => self.after.is_some() && Position::pass_in(text) == self.after,
            None => self.after.is_none(),
        };
        if !is_expected || (self.stamp != queue.stamp() && !self.rows.is_empty()) {
            return Relayed::Outdated;
        }
        let mut taken = 0;
        let mut duplicates = 0;
        for (id, fingerprint, message) in self.rows {
            let Ok(admitted) = queue.send(message) else { break };
            self.position.removing.push((id, fingerprint));
            taken += 1;
            duplicates += usize::from(admitted.duplicate);
        }
        self.position.store(&self.name, queue);
        if let Some(replaced) = &self.replaces {
            queue.remove_mark(replaced);
        }
        Relayed::Stored { taken, duplicates }
    }
}

/// A position on its way to another store, in an export.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "(String, String)", into = "(String, String)")]
pub struct ExportedPosition {
    name: String,
    text: String,
    position: Box<Position>,
}

impl ExportedPosition {
    /// Those of a queue's positions that name rows. A mark that is no position is left out.
    pub fn all_of(queue: &Queue) -> Vec<Self> {
        let marks = queue.marks().map(|(name, text)| (name.to_string(), text.to_string()));
        let positions = marks.filter_map(|mark| Self::try_from(mark).ok());
        positions.filter(|exported| !exported.position.is_settled()).collect()
    }

    /// Takes it into a queue, which keeps the rows that its own position for that table names.
    pub fn import(self, queue: &mut Queue) {
        let present = queue.mark(&self.name).and_then(|text| Position::parse(text).ok());
        match present {
            Some(mut present)
                if !present.is_settled()
                    && present.origin.fingerprint_source != FingerprintSource::Body =>
            {
                present.lingering.extend(self.position.rows().cloned());
                // A pass that has seen the position without these rows must not replace it.
                present.pass = present.pass.wrapping_add(1);
                present.store(&self.name, queue);
            }
            _ => queue.set_mark(&self.name, self.text),
        }
    }
}

impl TryFrom<(String, String)> for ExportedPosition {
    type Error = String;

    fn try_from((name, text): (String, String)) -> Result<Self, String> {
        match Position::parse(&text) {
            Ok(position) => Ok(Self { name, text, position: Box::new(position) }),
            Err(error) => Err(format!("the position {name:?} can't be read: {error}")),
        }
    }
}

impl From<ExportedPosition> for (String, String) {
    fn from(exported: ExportedPosition) -> Self {
        (exported.name, exported.text)
    }
}
