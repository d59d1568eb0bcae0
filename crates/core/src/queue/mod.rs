//! One queue: its table of messages, and the mechanisms that index it.
//!
//! A message's entries in every index follow from its [`Slot`] and the policy. So each command changes
//! a message through `Queue::update`, which lifts it out of all indexes and places it again, and no
//! path can forget to free a quota or a key.

mod act;
mod claim;
mod clock;
mod damage;
mod dead_letters;
mod export_import;
mod index;
mod inspect;
mod intake;
mod lane_list;
mod load;
mod marks;
mod moves;
mod notify;
mod polls;
mod push;
mod replace;
mod retention;
mod schedules;
mod select;
mod send;
mod settle;
mod timers;
mod topic;
mod update;

use std::collections::BTreeMap;
use std::sync::Arc;

use doggedly_wire::{Counts, DeadReason, Outcome, Span};

pub use self::act::Action;
pub use self::claim::{Claim, Granted};
pub use self::dead_letters::DeadLetter;
pub use self::export_import::{EndedKey, ImportedHistory};
pub use self::inspect::{Figures, View};
pub use self::intake::Intake;
pub use self::lane_list::LaneListing;
pub use self::load::Loader;
pub use self::moves::{Arriving, FollowUp, TransferView};
pub use self::select::{Selected, Selector};
pub use self::send::Admitted;
pub use self::settle::Target;
use crate::absence::Absence;
use crate::ages::Ages;
use crate::breaker::Breaker;
use crate::change::Changes;
use crate::dedup::Dedup;
use crate::id::Ids;
use crate::key_index::KeyIndex;
use crate::lanes::Lanes;
use crate::limits::Usage;
use crate::mark::Mark;
use crate::moves::{Holds, Outgoing, Sources};
use crate::notices::Notices;
use crate::policy::OnDead;
use crate::rates::Rates;
use crate::ready::Ready;
use crate::reservation::Reservation;
use crate::schedule::Schedules;
use crate::sink_record::SinkRecord;
use crate::table::{Slot, Table};
use crate::timeline::Timeline;
use crate::topic::Subscriptions;
use crate::watches::Watches;
use crate::{Change, Id, Policy, Seq, Time};

/// A queue as a state machine. Commands take effect at the time of the last [`Queue::advance`].
#[derive(Debug)]
pub struct Queue {
    /// What its copies, follow-ups and notices say that they are from.
    name: Arc<str>,
    policy: Policy,
    paused: bool,
    now: Time,
    random: fastrand::Rng,
    changes: Changes,
    events: Vec<Event>,

    table: Table,
    ids: Ids,
    epoch: u64,
    next_seq: Seq,

    counts: Counts,
    usage: Usage,
    /// How many due messages have a weight above 1.
    heavy_due: u64,
    /// The largest `reply_bytes` of any message since the queue was last empty.
    largest_reply_bytes: u32,
    lanes: Lanes,
    ready: Ready,
    keys: KeyIndex,
    dedup: Dedup,
    rates: Rates,
    reservation: Reservation,
    breaker: Breaker,
    sink: SinkRecord,
    /// How long every delivery of the sink may go wrong before the queue pauses itself.
    disable_after: Option<Span>,
    absence: Absence,
    /// Each source's mark.
    marks: BTreeMap<String, Mark>,
    stamp: u64,
    schedules: Schedules,
    watches: Watches,

    subscriptions: Subscriptions,
    outgoing: Outgoing,
    sources: Sources,
    holds: Holds,
    notices: Notices,

    /// Each message that time alone will change, at the time of its next change.
    timers: Timeline,
    ages: Ages,
    /// Accepted messages, by their first acceptance.
    accepted: Timeline,
    /// Re-sends that are due, by when they became due.
    overdue: Timeline,
    /// Done and cancelled messages, by when they ended.
    finished: Timeline,
    /// Dead messages, by when they died.
    dead: Timeline,
    /// Messages that are in neither of those two until `keep_result` has passed, by when they ended.
    with_result: Timeline,
    /// Dead messages that have yet to move to the `dead_queue`, by when they died.
    dead_letters: Timeline,
}

/// Something to count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A message was added.
    Sent,
    /// A send took the place of a waiting message.
    Replaced,
    /// A schedule's tick made a message.
    Tick,
    /// A schedule's tick was left out, since the one before was still live.
    TickOverlapped,
    /// A delivery ended.
    Outcome(Outcome),
    /// A sink found a message's body at its receiver already.
    Merged,
    /// A topic's message matched no subscription.
    Unrouted,
    /// A message was done, so long after it was first due.
    Done(Span),
    /// A message died.
    Died(DeadReason),
}

/// Why a command changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refused {
    /// The backlog is at this limit.
    #[error("the queue holds its limit of {0} messages; drain it, or raise limits.messages")]
    QueueFull(u64),
    /// The queue remembers this many dedup keys of ended messages, and the message has a new key.
    #[error(
        "the queue remembers its limit of {0} dedup keys of ended messages; wait for some to lapse, or shorten dedup_window"
    )]
    TooManyDedupKeys(u64),
    /// The receipt's lease has ended.
    #[error("the receipt's lease has ended; the message may be with another holder by now")]
    StaleReceipt,
    /// The leased message was cancelled.
    #[error("the message was cancelled; stop working on it, and settle it to free its quota")]
    Cancelled,
    /// The confirmation needs an accepted message.
    #[error("only an accepted message can be confirmed as failed or rejected")]
    NotAccepted,
    /// The claim's worker is none of these.
    #[error("worker: this queue has a pool, so name one of its members: {}", .0.join(", "))]
    NotAMember(Vec<String>),
    /// The queue has no schedule of this name.
    #[error("the queue has no schedule named {0:?}")]
    NoSuchSchedule(String),
    /// The config file sets the schedule of this name.
    #[error("schedule {0:?} is set in the config file; change it there, and send SIGHUP")]
    ScheduleIsFromConfig(String),
    /// The queue has as many schedules as it can have.
    #[error(
        "the queue has its limit of {0} schedules; delete some, or spread them over more queues"
    )]
    TooManySchedules(usize),
    /// The queue of this name doesn't subscribe.
    #[error("queue {0:?} has no subscription to this topic")]
    NoSuchSubscription(String),
    /// The config file sets the subscription of this queue.
    #[error(
        "the subscription of {0:?} is set in the config file; change it there, and send SIGHUP"
    )]
    SubscriptionIsFromConfig(String),
    /// The topic has as many subscriptions as it can have.
    #[error("the topic has its limit of {0} subscriptions; delete some, or use more topics")]
    TooManySubscriptions(usize),
}

impl Queue {
    /// An empty queue. `seed` must be random: the ids of its messages follow from it.
    pub fn new(policy: Policy, now: Time, seed: u64) -> Self {
        Self {
            ready: Ready::new(policy.members()),
            name: Arc::default(),
            policy,
            paused: false,
            now,
            random: fastrand::Rng::with_seed(seed),
            changes: Changes::default(),
            events: Vec::new(),
            table: Table::default(),
            ids: Ids::default(),
            epoch: seed,
            next_seq: 0,
            counts: Counts::default(),
            usage: Usage::default(),
            heavy_due: 0,
            largest_reply_bytes: 0,
            lanes: Lanes::default(),
            keys: KeyIndex::default(),
            dedup: Dedup::default(),
            rates: Rates::default(),
            reservation: Reservation::default(),
            breaker: Breaker::default(),
            sink: SinkRecord::default(),
            disable_after: None,
            absence: Absence::default(),
            marks: BTreeMap::new(),
            stamp: seed,
            schedules: Schedules::default(),
            watches: Watches::default(),
            subscriptions: Subscriptions::default(),
            outgoing: Outgoing::default(),
            sources: Sources::default(),
            holds: Holds::default(),
            notices: Notices::default(),
            timers: Timeline::default(),
            ages: Ages::default(),
            accepted: Timeline::default(),
            overdue: Timeline::default(),
            finished: Timeline::default(),
            dead: Timeline::default(),
            with_result: Timeline::default(),
            dead_letters: Timeline::default(),
        }
    }

    /// Its settings.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The time of the last [`Queue::advance`].
    pub fn now(&self) -> Time {
        self.now
    }

    /// Tells the queue its name.
    pub fn set_name(&mut self, name: Arc<str>) {
        self.name = name;
    }

    /// Stops or resumes handing messages out. Their clocks run on. A resumed sink has all of `disable_after` again.
    pub fn set_paused(&mut self, paused: bool) {
        if self.paused && !paused {
            if std::mem::take(&mut self.sink.history.is_disabled) {
                self.breaker.probe_at_once(self.now);
            }
            self.sink.history.failing_since = None;
        }
        self.paused = paused;
    }

    /// Whether the queue hands nothing out. It pauses itself when it disables its sink.
    pub fn is_paused(&self) -> bool {
        self.paused
    }

    /// Applies new settings to all messages. Delays that are running keep their length. Call
    /// [`Queue::advance`] next, since what was not due before may be now.
    pub fn set_policy(&mut self, policy: Policy) {
        let old = &self.policy;
        let moves_messages = old.pool != policy.pool
            || old.on_dead != policy.on_dead
            || old.keep_result != policy.keep_result
            || old.dead_queue.is_some() != policy.dead_queue.is_some()
            || old.resend.hold_quota != policy.resend.hold_quota;
        if moves_messages {
            self.reindex(policy);
        } else {
            self.policy = policy;
        }
        self.rates.apply(&self.policy);
        for lane in self.lanes.ids() {
            self.ready.set_share(lane, self.policy.share_of(&self.lanes[lane].name));
            self.ready.wake(lane);
        }
    }

    /// Whether a dead message holds its order key.
    pub fn dead_messages_block(&self) -> bool {
        self.policy.on_dead == OnDead::Block
    }

    /// Whether any message is due. If none is, no claim gets anything.
    pub fn has_due(&self) -> bool {
        !self.paused && (self.counts.ready > 0 || self.overdue.len() > 0)
    }

    /// How many changes there are to take.
    pub fn pending_changes(&self) -> usize {
        self.changes.list.len() + usize::from(self.notices.has_pending())
    }

    /// About how many bytes those changes take to store.
    pub fn pending_bytes(&self) -> usize {
        self.changes.bytes
    }

    /// The changes since the last call. No result since then may be passed on until they are stored.
    pub fn take_changes(&mut self) -> Vec<Change> {
        self.sink.store(&mut self.changes);
        self.send_notices();
        self.changes.take()
    }

    /// What has happened since the last call. An event counts once the changes up to here are stored.
    pub fn take_events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    #[inline]
    fn slot(&self, seq: Seq) -> Slot<'_> {
        self.table.slot(seq)
    }

    fn find(&self, id: Id) -> Option<Seq> {
        self.ids.candidates(id).find(|&seq| self.table.has(seq) && self.ids.id(seq) == id)
    }
}
