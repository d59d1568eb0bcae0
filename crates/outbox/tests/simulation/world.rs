//! An application, a database, two nodes that sweep it and their queues, and all that can go wrong among them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use doggedly_outbox::sweep::{
    Answer, FingerprintSource, Next, Origin, Position, PositionNames, QueueError, Relay, Relayed,
    Report, Request, Setup, Sweep,
};

use crate::database::{Database, Obstruction};
use crate::ledger::{Ledger, Serial, Values};
use crate::queues::{BLOCKING, CONTINUING, MISSING, Queues, SMALL};
use crate::session::{Fault, Session, Shape, id_number};

const STEPS: usize = 2500;
/// How long nothing goes wrong at the end, which is enough for each row to go or to be complained of.
const CALM: Duration = Duration::from_secs(20);
/// Far more steps than the tries of stuck rows take in that time, and half of what a busy loop would.
const IDLE_STEPS: usize = 10_000;

/// What can happen in one world. Each has only some of the faults, so that those get their turn.
#[derive(Debug)]
struct Climate {
    shape: Shape,
    batch: usize,
    has_crashes: bool,
    has_restores: bool,
    has_twins: bool,
    /// Whether ids are restarted, and a row may have all the values of an earlier one.
    has_equal_rows: bool,
    /// Whether columns that no mapping reads are changed.
    has_touches: bool,
}

#[derive(Debug)]
struct Node {
    sweep: Sweep,
    names: PositionNames,
    generation: u64,
    /// The next request of the pass that it is in.
    request: Option<Request>,
    transaction: u64,
    next_pass: Duration,
}

#[derive(Debug)]
pub(crate) struct World {
    random: fastrand::Rng,
    fault: Option<Fault>,
    climate: Climate,
    is_calm: bool,
    now: Duration,
    database: Database,
    queues: Queues,
    ledger: Ledger,
    nodes: [Option<Node>; 2],
    /// How often each thing of note has happened.
    events: BTreeMap<&'static str, u64>,
}

impl World {
    pub(crate) fn new(seed: u64, fault: Option<Fault>) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let shape =
            random.choice([Shape::Counted, Shape::Counted, Shape::View, Shape::Timed]).unwrap();
        let has_crashes = random.bool();
        let has_restores = random.u8(..4) == 0;
        // After a crash, nothing tells an equal row from one that was touched, and in a view or a restored dump
        // nothing tells it from the row itself.
        let has_equal_rows =
            random.bool() && !has_restores && !(has_crashes && shape == Shape::View);
        let climate = Climate {
            shape,
            batch: random.choice([1, 2, 5, 50]).unwrap(),
            has_crashes,
            has_restores,
            has_twins: random.u8(..4) == 0 && !has_equal_rows,
            has_equal_rows,
            has_touches: !has_crashes || shape == Shape::View,
        };
        Self {
            random,
            fault,
            climate,
            is_calm: false,
            now: Duration::ZERO,
            database: Database::default(),
            queues: Queues::new(),
            ledger: Ledger::default(),
            nodes: [None, None],
            events: BTreeMap::new(),
        }
    }

    /// Returns how often each thing of note happened, or the first broken promise.
    pub(crate) fn live(mut self) -> Result<BTreeMap<&'static str, u64>, String> {
        for _ in 0..STEPS {
            let pause = if self.one_in(100) { 1500 } else { 10 };
            self.now += Duration::from_millis(self.random.u64(..pause));
            match self.random.u8(..100) {
                0..70 => {
                    let node = self.random.usize(..2);
                    self.step_node(node)?;
                }
                70..94 => self.application_acts()?,
                _ => self.something_happens()?,
            }
        }
        self.calm_down()?;
        self.ledger.close(&self.database.rows.keys().copied().collect())?;
        Ok(self.events)
    }

    fn one_in(&mut self, chances: u32) -> bool {
        !self.is_calm && self.random.u32(..chances) == 0
    }

    fn note(&mut self, event: &'static str, count: usize) {
        if count > 0 {
            *self.events.entry(event).or_default() += count as u64;
        }
    }

    fn open_transactions(&self) -> Vec<u64> {
        self.database.open.values().filter(|open| !open.is_sweep).map(|open| open.handle).collect()
    }

    fn any_row(&mut self) -> Option<Serial> {
        self.random.choice(self.database.rows.keys().copied())
    }

    fn application_acts(&mut self) -> Result<(), String> {
        let open = self.open_transactions();
        // The oldest transaction is seldom chosen, so that it commits late.
        let skipped = usize::from(!self.one_in(8));
        let handle = match self.random.choice(open.iter().skip(skipped)) {
            Some(&handle) if open.len() > 3 || self.random.bool() => handle,
            _ => self.database.begin(false),
        };
        match self.random.u8(..20) {
            0..10 => self.insert(handle),
            10..17 => self.database.commit(handle, self.random.bool(), &mut self.ledger)?,
            17 => self.database.roll_back(handle, &mut self.ledger),
            _ => {
                if let Some(serial) = self.any_row() {
                    self.database.lock(handle, serial, self.random.bool());
                }
            }
        }
        Ok(())
    }

    fn insert(&mut self, handle: u64) {
        let mut id = self.database.draw_id();
        if self.fault == Some(Fault::TrustsCachedSequences) {
            id += 1_000_000 * (handle % 2) as i64;
        }
        if self.climate.has_twins
            && self.one_in(20)
            && let Some(other) = self.any_row()
        {
            id = self.database.rows[&other].values.id;
        }
        let is_plain = self.climate.has_equal_rows && !self.one_in(3);
        let queue = match self.random.u8(..40) {
            _ if is_plain => BLOCKING,
            0 => MISSING,
            1..14 => SMALL,
            14..22 => CONTINUING,
            _ => BLOCKING,
        };
        let values = Values {
            id,
            queue,
            order_key: if is_plain {
                Some(0)
            } else {
                self.random.choice([None, Some(0), Some(1), Some(2)]).unwrap()
            },
            content: if is_plain { 0 } else { self.database.count() as i64 },
        };
        let is_poison = !is_plain && self.one_in(30);
        let obstruction = self
            .random
            .choice([Obstruction::Error, Obstruction::Silent])
            .filter(|_| self.one_in(40));
        let serial = self.database.insert(handle, values, &mut self.ledger);
        if is_poison && queue == CONTINUING {
            self.ledger.unordered(serial);
        }
        let row = self.database.rows.get_mut(&serial).unwrap();
        row.is_poison = is_poison;
        row.obstruction = obstruction;
    }

    fn something_happens(&mut self) -> Result<(), String> {
        let node = self.random.usize(..2);
        let queue = self.random.choice([BLOCKING, SMALL, CONTINUING]).unwrap();
        match self.random.u8(..40) {
            0..8 => self.queues.make_room(self.random.usize(1..5)),
            8..11 => self.kill(node),
            // The database ends the transaction of a node that is frozen, and that node doesn't know.
            11..13 => self.time_out(node),
            13 => drop(self.queues.unreachable.insert(queue)),
            14..18 => self.queues.unreachable.clear(),
            18..22 => self.land_a_late_relay()?,
            22..25 if self.climate.has_crashes => self.crash()?,
            25 if self.climate.has_restores && self.one_in(2) => {
                self.database.restore(&mut self.ledger);
                self.stop_everything();
                self.note("restore", 1);
            }
            26 if self.climate.has_restores => {
                self.stop_everything();
                self.queues
                    .move_to_new_store(self.fault != Some(Fault::LeavesPositionsOutOfExports));
                self.note("move", 1);
            }
            27..30 if self.climate.has_equal_rows => {
                self.database.restart_ids(&mut self.ledger);
                self.note("restart of ids", 1);
            }
            30..32 if self.climate.has_touches => {
                if let Some(serial) = self.any_row() {
                    self.database.touch(serial);
                }
            }
            32..35 => self.database.rows.values_mut().for_each(|row| row.obstruction = None),
            35..40 => self.deal_with_a_dead_row(),
            _ => {}
        }
        Ok(())
    }

    /// Afterwards the application uses up the numbers of the transactions that were lost.
    fn crash(&mut self) -> Result<(), String> {
        let highest = self.database.last_number;
        self.database.crash(&mut self.ledger);
        while self.database.last_number < highest && !self.one_in(10) {
            let handle = self.database.begin(false);
            self.database.number(handle);
            self.database.commit(handle, false, &mut self.ledger)?;
            self.note("reused transaction", 1);
        }
        Ok(())
    }

    fn deal_with_a_dead_row(&mut self) {
        let Some(serial) = self.random.choice(self.database.dead.keys().copied()) else { return };
        if self.one_in(4) || self.database.dead[&serial].row.values.queue == MISSING {
            self.database.dead.remove(&serial);
            self.ledger.withdrawn(serial);
        } else if self.database.replay(serial, &mut self.ledger) {
            self.note("replay", 1);
        }
    }

    fn land_a_late_relay(&mut self) -> Result<(), String> {
        if let Some(index) = self.random.choice(0..self.queues.in_flight.len()) {
            let (queue, relay) = self.queues.in_flight.swap_remove(index);
            let relayed = self.queues.apply(&queue, relay, &mut self.ledger)?;
            self.note("late relay", usize::from(relayed != Relayed::Outdated));
        }
        Ok(())
    }

    fn time_out(&mut self, node: usize) {
        if let Some(node) = &self.nodes[node] {
            self.database.roll_back(node.transaction, &mut self.ledger);
        }
    }

    fn kill(&mut self, node: usize) {
        self.time_out(node);
        self.nodes[node] = None;
    }

    fn stop_everything(&mut self) {
        self.kill(0);
        self.kill(1);
        self.queues.in_flight.clear();
    }

    fn calm_down(&mut self) -> Result<(), String> {
        self.is_calm = true;
        self.queues.unreachable.clear();
        for handle in self.open_transactions() {
            self.database.commit(handle, true, &mut self.ledger)?;
        }
        let mut pending = BTreeSet::new();
        let mut last_change = self.now;
        let mut idle_steps = 0;
        while self.now < last_change + CALM {
            idle_steps += 1;
            if idle_steps > IDLE_STEPS {
                return Err("the sweep is busy without moving any row".into());
            }
            let is_busy = self
                .nodes
                .iter()
                .flatten()
                .any(|node| node.request.is_some() || node.next_pass <= self.now);
            self.now += Duration::from_millis(if is_busy { 1 } else { 500 });
            self.queues.make_room(4);
            let node = self.random.usize(..2);
            self.step_node(node)?;
            if !self.database.rows.keys().eq(&pending) {
                pending = self.database.rows.keys().copied().collect();
                last_change = self.now;
                idle_steps = 0;
            }
        }
        Ok(())
    }

    fn start_node(&mut self) -> Node {
        let names = PositionNames {
            own: Position::name_for(&self.database.cluster.to_string()),
            version_1: "outbox".into(),
        };
        let setup = Setup {
            names: names.clone(),
            siblings: Vec::new(),
            origin: Origin {
                table: "outbox".into(),
                lineage: Some("one database".into()),
                cluster: Some(self.database.cluster),
                run: self.database.run.to_string(),
                id: "id".into(),
                id_is_integer: self.climate.shape != Shape::Timed,
                fingerprint_source: FingerprintSource::Columns(Vec::new()),
            },
            ids_count_up: self.climate.shape != Shape::Timed,
            batch: self.climate.batch,
            interval: Duration::from_millis(50),
        };
        Node {
            sweep: Sweep::new(setup, self.random.u64(..)),
            names,
            generation: self.database.generation,
            request: None,
            transaction: 0,
            next_pass: self.now,
        }
    }

    /// Has a node do one request. A node whose database fails it starts afresh at its next step.
    fn step_node(&mut self, index: usize) -> Result<(), String> {
        let mut node = self.nodes[index].take().unwrap_or_else(|| self.start_node());
        let request = match node.request.take() {
            Some(request) => request,
            None if node.next_pass <= self.now => node.sweep.begin_pass(self.now),
            None => {
                for (queue, release) in node.sweep.releases() {
                    let _may_fail = self.relay(queue, release)?;
                }
                self.nodes[index] = Some(node);
                return Ok(());
            }
        };
        let Some(answer) = self.perform(&mut node, request)? else {
            self.database.roll_back(node.transaction, &mut self.ledger);
            return Ok(());
        };
        match node.sweep.answer(answer, self.now) {
            Next::Do(request) => node.request = Some(request),
            Next::Done(report) => {
                node.next_pass = report.next_pass;
                self.take_report(report);
            }
        }
        self.nodes[index] = Some(node);
        Ok(())
    }

    fn take_report(&mut self, report: Report) {
        self.note("message", report.dispatched);
        self.note("sent before", report.duplicates);
        self.note("refused", report.retried);
        self.note("buried", report.buried);
        self.note("complaint", report.complaints.len());
        for id in report.complaints.iter().filter_map(|complaint| complaint.row.as_ref()) {
            self.ledger.complained_of(id_number(id));
        }
    }

    fn relay(
        &mut self,
        queue: Arc<str>,
        relay: Relay,
    ) -> Result<Result<Relayed, QueueError>, String> {
        let unknown = Err(QueueError::Unknown("no answer".into()));
        if let Err(error) = self.queues.reach(&queue) {
            return Ok(Err(error));
        }
        if self.one_in(25) {
            self.queues.in_flight.push((queue, relay));
            return Ok(unknown);
        }
        let relayed = self.queues.apply(&queue, relay, &mut self.ledger)?;
        Ok(if self.one_in(25) { unknown } else { Ok(relayed) })
    }

    /// `None` if the connection to the database has failed.
    fn perform(&mut self, node: &mut Node, request: Request) -> Result<Option<Answer>, String> {
        if matches!(request, Request::Begin) && node.generation == self.database.generation {
            node.transaction = self.database.begin(true);
        }
        let is_connected = self.database.open.contains_key(&node.transaction);
        let mut session = Session {
            database: &mut self.database,
            handle: node.transaction,
            shape: self.climate.shape,
            fault: self.fault,
            random: &mut self.random,
        };
        Ok(Some(match request {
            Request::Look(queues) => Answer::Looked(
                queues.iter().map(|queue| self.queues.look(queue, &node.names)).collect(),
            ),
            Request::Relay(relays) => {
                let results = relays.into_iter().map(|(queue, relay)| self.relay(queue, relay));
                Answer::Relayed(results.collect::<Result<_, _>>()?)
            }
            Request::Cancel(cancels) => {
                let results: Vec<_> =
                    cancels.iter().map(|cancel| self.queues.reach(&cancel.queue)).collect();
                for (cancel, _) in cancels.iter().zip(&results).filter(|(_, result)| result.is_ok())
                {
                    self.queues.cancel(&cancel.queue);
                    self.ledger.cancel_applied(cancel.id);
                }
                Answer::Cancelled(results)
            }
            _ if !is_connected => return Ok(None),
            Request::Begin => Answer::Begun(session.begin()),
            Request::List(listing) => Answer::Listed(session.list(&listing)),
            Request::Read(ids) => session.read(&ids),
            Request::ReadCancels { except, limit } => {
                Answer::Cancels(session.read_cancels(&except, limit))
            }
            Request::RemoveCancels(ids) => {
                self.database.transaction(node.transaction).deleted_cancels = ids;
                Answer::CancelsRemoved
            }
            Request::FindDeadKeys(keys) => Answer::DeadKeys(session.find_dead_keys(keys)),
            Request::Inspect(positions) => Answer::Inspected(
                positions.iter().map(|position| session.inspect(position)).collect(),
            ),
            Request::Remove(removal) => session.remove(&removal),
            Request::Commit => {
                self.database.commit(node.transaction, true, &mut self.ledger)?;
                if self.one_in(40) {
                    return Ok(None);
                }
                Answer::Committed
            }
            Request::Rollback => {
                self.database.roll_back(node.transaction, &mut self.ledger);
                Answer::RolledBack
            }
        }))
    }
}
