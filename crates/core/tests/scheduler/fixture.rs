use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_core::*;
use doggedly_wire::{Outcome, Selection, Span, State, WaitReason};
use serde_json::Value;

pub(crate) const START: u64 = 1_800_000_000_000;

/// A queue with the store and the clock that it lacks.
pub(crate) struct Fixture {
    pub(crate) queue: Queue,
    policy: Policy,
    messages: BTreeMap<Seq, (Metadata, Option<Progress>)>,
    /// The stored body of each message.
    pub(crate) bodies: BTreeMap<Seq, Vec<u8>>,
    pub(crate) notes: BTreeMap<u64, Note>,
    epoch: u64,
    name: Arc<str>,
}

pub(crate) fn span(text: &str) -> Span {
    text.parse().unwrap()
}

pub(crate) fn lane(name: &str) -> impl Fn(&mut Metadata) {
    move |metadata| metadata.lane = name.into()
}

pub(crate) fn order_key(key: &str) -> impl Fn(&mut Metadata) {
    move |metadata| metadata.keys.order = Some(KeyHash::of(key))
}

pub(crate) fn dedup_key(key: &str) -> impl Fn(&mut Metadata) {
    move |metadata| metadata.keys.dedup = Some(KeyHash::of(key))
}

pub(crate) fn priority(priority: i8) -> impl Fn(&mut Metadata) {
    move |metadata| metadata.priority = priority
}

pub(crate) fn both(
    first: impl Fn(&mut Metadata),
    second: impl Fn(&mut Metadata),
) -> impl Fn(&mut Metadata) {
    move |metadata| {
        first(metadata);
        second(metadata);
    }
}

pub(crate) fn plain(_: &mut Metadata) {}

pub(crate) fn ids(granted: &[Granted]) -> Vec<Id> {
    granted.iter().map(|granted| granted.receipt.id).collect()
}

pub(crate) fn up_to(max: usize) -> Claim {
    Claim { max, max_bytes: usize::MAX, ..Claim::default() }
}

impl Fixture {
    pub(crate) fn new(policy: Value) -> Self {
        Self::seeded(policy, 1)
    }

    pub(crate) fn seeded(policy: Value, epoch: u64) -> Self {
        let policy = Policy::new(&policy).unwrap();
        let queue = Queue::new(policy.clone(), Time::from_millis(START), epoch);
        Self {
            queue,
            policy,
            messages: BTreeMap::new(),
            bodies: BTreeMap::new(),
            notes: BTreeMap::new(),
            epoch,
            name: Arc::default(),
        }
    }

    pub(crate) fn set_name(&mut self, name: &str) {
        self.name = name.into();
        self.queue.set_name(self.name.clone());
    }

    pub(crate) fn set_policy(&mut self, policy: &Value) {
        self.policy = Policy::new(policy).unwrap();
        self.queue.set_policy(self.policy.clone());
        self.pass_to(self.queue.now());
    }

    pub(crate) fn pass(&mut self, time: &str) {
        self.pass_to(self.queue.now() + span(time));
    }

    pub(crate) fn pass_to(&mut self, time: Time) {
        while !self.queue.advance(time) {}
    }

    pub(crate) fn commit(&mut self) {
        self.queue.take_events();
        let changes = self.queue.take_changes();
        self.store(changes);
    }

    pub(crate) fn store(&mut self, changes: Vec<Change>) {
        for change in changes {
            match change {
                Change::Insert(seq, message) => {
                    self.bodies.insert(seq, message.content.body);
                    assert!(self.messages.insert(seq, (message.metadata, None)).is_none())
                }
                Change::Progress(seq, progress) => {
                    self.messages.get_mut(&seq).unwrap().1 = Some(progress)
                }
                Change::Attempt(seq, _) | Change::Error(seq, _) | Change::Attach(seq, _) => {
                    assert!(self.messages.contains_key(&seq))
                }
                Change::Damaged(seq, metadata) => {
                    self.messages.get_mut(&seq).unwrap().0 = *metadata
                }
                Change::Delete(seq) => assert!(
                    self.messages.remove(&seq).is_some() && self.bodies.remove(&seq).is_some()
                ),
                Change::Note(number, note) => assert!(self.notes.insert(number, note).is_none()),
                Change::DropNote(number) => assert!(self.notes.remove(&number).is_some()),
            }
        }
    }

    /// A message or a transfer, with no content but its body.
    pub(crate) fn stored_message(&self, seq: Seq) -> Message {
        let content = Content { body: self.bodies[&seq].clone(), ..Content::default() };
        Message { metadata: self.messages[&seq].0.clone(), content }
    }

    pub(crate) fn cargo_of(&self, shipment: &Shipment) -> Vec<Arriving> {
        let arriving = |shipped: &Shipped| Arriving {
            message: self.stored_message(shipped.seq),
            is_overdue: shipped.is_overdue,
        };
        shipment.transfers.iter().map(arriving).collect()
    }

    /// How many messages and notes the store has.
    pub(crate) fn stored(&mut self) -> usize {
        self.commit();
        // A sink that has failed last is remembered until it succeeds, in one note.
        let is_of_the_sink = |note: &&Note| matches!(note, Note::Sink { .. });
        let of_the_sink = self.notes.values().filter(is_of_the_sink).count();
        assert!(of_the_sink <= 1);
        self.messages.len() + self.notes.len() - of_the_sink
    }

    /// The `run_at` of each stored message, in the order sent.
    pub(crate) fn stored_run_ats(&mut self) -> Vec<Time> {
        self.commit();
        self.messages.values().filter_map(|(metadata, _)| metadata.run_at).collect()
    }

    /// Restarts without what has changed since the last commit.
    pub(crate) fn crash_until(&mut self, now: Time) {
        self.queue.take_changes();
        self.restart_at(now);
    }

    pub(crate) fn restart(&mut self) {
        self.restart_at(self.queue.now());
    }

    pub(crate) fn restart_at(&mut self, now: Time) {
        self.restart_reading(now, |stored| stored);
    }

    /// Restarts from a store that gives each message as `read` makes it.
    pub(crate) fn restart_reading(&mut self, now: Time, read: impl Fn(Stored) -> Stored) {
        self.commit();
        self.epoch += 1;
        let mut loader = Loader::new(self.policy.clone(), now, self.epoch);
        for (&seq, (metadata, progress)) in &self.messages {
            loader.add(&read(Stored::Message(seq, metadata.clone(), progress.clone())));
        }
        for (&number, note) in &self.notes {
            loader.add(&Stored::Note(number, note.clone()));
        }
        loader.continue_at(self.queue.horizon());
        self.queue = loader.finish();
        self.queue.set_name(self.name.clone());
        self.pass_to(now);
    }

    /// The intake that would have gone with the last load.
    pub(crate) fn intake(&self) -> Intake {
        Intake::new(&self.policy, self.epoch, self.queue.horizon())
    }

    /// Tells the queue that the present is now called `to`.
    pub(crate) fn step_clock_to(&mut self, to: Time) {
        self.queue.follow_clock(self.queue.now(), to);
        self.pass_to(to);
    }

    pub(crate) fn message(&self, shape: impl Fn(&mut Metadata)) -> Message {
        let mut metadata = Metadata {
            created_at: self.queue.now().timestamp(),
            weight: 1,
            size: 1,
            reply_bytes: 1,
            ..Metadata::default()
        };
        shape(&mut metadata);
        Message { metadata, content: Content::default() }
    }

    pub(crate) fn try_send(&mut self, shape: impl Fn(&mut Metadata)) -> Result<Admitted, Refused> {
        self.queue.send(self.message(shape))
    }

    pub(crate) fn send(&mut self, shape: impl Fn(&mut Metadata)) -> Id {
        self.try_send(shape).unwrap().id
    }

    pub(crate) fn send_many(&mut self, count: usize, shape: impl Fn(&mut Metadata)) -> Vec<Id> {
        (0..count).map(|_| self.send(&shape)).collect()
    }

    pub(crate) fn claim(&mut self, max: usize) -> Vec<Granted> {
        self.queue.claim(&up_to(max)).unwrap()
    }

    pub(crate) fn claim_lane(&mut self, lane: &str) -> Vec<Granted> {
        self.queue.claim(&Claim { lanes: Some(vec![lane.into()]), ..up_to(1) }).unwrap()
    }

    /// Claims the only message that may go.
    #[track_caller]
    pub(crate) fn claim_only(&mut self, id: Id) -> Granted {
        let granted = self.claim(1000);
        assert_eq!(ids(&granted), [id]);
        granted[0]
    }

    pub(crate) fn settle(&mut self, granted: &Granted, outcome: Outcome) -> State {
        self.queue.settle(granted.receipt, &outcome.into()).unwrap().state
    }

    pub(crate) fn settle_after(&mut self, granted: &Granted, outcome: Outcome, retry_after: &str) {
        self.queue
            .settle(
                granted.receipt,
                &Verdict { retry_after: Some(span(retry_after)), ..outcome.into() },
            )
            .unwrap();
    }

    /// Waits for a message to be due, delivers it, and returns the delay that `outcome` gives it.
    pub(crate) fn delay_after(&mut self, id: Id, outcome: Outcome) -> Span {
        self.pass_to(self.view(id).progress.due);
        let granted = self.claim_only(id);
        self.settle(&granted, outcome);
        self.view(id).progress.due.since(self.queue.now())
    }

    pub(crate) fn view(&self, id: Id) -> View {
        self.queue.get(id).unwrap()
    }

    pub(crate) fn state(&self, id: Id) -> State {
        self.queue.get(id).map_or(State::Gone, |view| view.state)
    }

    pub(crate) fn reason(&self, id: Id) -> WaitReason {
        self.view(id).waiting.unwrap().reason
    }

    pub(crate) fn select(&self, selector: &Selector) -> Vec<Seq> {
        let steps =
            std::iter::successors(Some(self.queue.select(selector, 0, usize::MAX)), |step| {
                Some(self.queue.select(selector, step.next?, usize::MAX))
            });
        steps.flat_map(|step| step.seqs).collect()
    }

    pub(crate) fn listing(&self) -> Vec<View> {
        self.select(&Selector::new(&Selection::default()))
            .into_iter()
            .filter_map(|seq| self.queue.view(seq))
            .collect()
    }

    pub(crate) fn act(&mut self, action: Action, selection: Selection) -> u64 {
        let selector = action.narrow(Selector::new(&selection));
        let seqs = self.select(&selector);
        self.queue.act(action, &selector, &seqs)
    }

    pub(crate) fn act_on(&mut self, action: Action, id: Id) -> u64 {
        self.act(action, Selection { ids: Some(vec![id.to_string()]), ..Selection::default() })
    }
}
