//! What the scheduler asks a store to keep, and gets back from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use doggedly_wire::{Attempt, HoldPurpose, State};

use crate::{HighestNumber, Id, KeyHash, Message, Metadata, Progress, Seq, Time};

/// One write. A store applies a queue's changes in order, and a commit's changes all or not at all.
/// A commit with a message's `Attempt`, `Error` or `Attach` also has its `Progress` or its `Delete`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Keep a new message, or a [transfer](Metadata::destinations).
    Insert(Seq, Box<Message>),
    /// Replace a message's progress.
    Progress(Seq, Progress),
    /// Add to a message's history, which keeps the last ten deliveries.
    Attempt(Seq, Box<Attempt>),
    /// Replace a message's last error.
    Error(Seq, String),
    /// Keep something beside a message, in place of the last one of its kind.
    Attach(Seq, Attachment),
    /// Keep the metadata of a message whose record can't be read, so that it stays known by its id and keys. Its
    /// content stays unreadable, unless someone mends that.
    Damaged(Seq, Box<Metadata>),
    /// Forget a message with its progress, history, error and attachments.
    Delete(Seq),
    /// Keep a note under a new number.
    Note(u64, Note),
    /// Forget a note.
    DropNote(u64),
}

// A list of changes is written and read once for each commit, so what is large in a change is boxed.
const _: () = assert!(size_of::<Change>() <= 144);

/// What is kept beside a message, and read only when the message is looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attachment {
    /// The JSON that a holder reported with its outcome. An empty text takes an earlier result away.
    Result(String),
    /// The JSON by which a holder said how far it had come. The API calls this `progress`.
    Checkpoint(String),
    /// The delivery that first counted as a failure, which outlasts the last ten.
    FirstFailure(Box<Attempt>),
}

/// Something that a queue must remember and that outlives its message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Note {
    /// A dedup key stays taken, until `dedup_window` after its message ended.
    Dedup {
        /// The key.
        key: KeyHash,
        /// The message.
        id: Id,
        /// Done or dead. Under `dedup_from = "send"` it is `Gone`, and the message itself is asked.
        state: State,
        /// When the key's window began.
        at: Time,
    },
    /// Deliveries count against a rate, until its window has passed.
    Spent {
        /// Which rate.
        meter: Meter,
        /// When they began.
        at: Time,
        /// How many.
        count: u32,
    },
    /// How far a source of messages has come, stored in the same commit as those messages.
    Mark {
        /// The source's name.
        source: String,
        /// What only the source can read.
        value: String,
    },
    /// A schedule.
    Schedule {
        /// Its name.
        name: String,
        /// Its definition, as the API's JSON.
        definition: String,
        /// Whether the config file sets it.
        from_config: bool,
    },
    /// How far a schedule has come, stored in the same commit as its last tick's message. It follows its schedule's note.
    SchedulePosition {
        /// The schedule's name.
        name: String,
        /// The position, as JSON.
        position: String,
    },
    /// A queue subscribes to this one, or once did.
    Subscription {
        /// That queue.
        subscriber: Arc<str>,
        /// Its filter, as the API's JSON; or `None` once the subscription has ended.
        filter: Option<String>,
        /// Whether the config file sets it.
        from_config: bool,
    },
    /// How far another queue's transfers have come, stored in the same commit as their messages.
    Source {
        /// That queue.
        name: String,
        /// One for each of its recent loads.
        numbers: Vec<HighestNumber>,
    },
    /// One destination needs none of the transfers below a number, though others still do.
    LinkPosition {
        /// That queue.
        destination: Arc<str>,
        /// That number.
        next: Seq,
    },
    /// One destination is not to get a transfer, though others still are.
    Withdrawal {
        /// That queue.
        destination: Arc<str>,
        /// The transfer.
        seq: Seq,
    },
    /// An export or an import holds the queue's transfers.
    Hold {
        /// Which of the two.
        purpose: HoldPurpose,
        /// The export's name.
        export: String,
        /// When the hold ends, unless it is renewed.
        until: Time,
    },
    /// Messages have died that no notice has told of yet.
    UntoldDeaths {
        /// How many.
        count: u64,
        /// When one notice tells of them all.
        until: Time,
    },
    /// The queue's sink is not well.
    Sink {
        /// In which way.
        history: SinkHistory,
    },
    /// A lane rests, since its receiver was busy.
    Rest {
        /// The lane.
        lane: Arc<str>,
        /// When the rest ends.
        until: Time,
        /// How often the lane has rested since its last success.
        count: u32,
    },
}

impl Note {
    /// The length of its texts that can be long.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Mark { value: text, .. }
            | Self::Schedule { definition: text, .. }
            | Self::Subscription { filter: Some(text), .. } => text.len(),
            _ => 0,
        }
    }
}

/// What a rate limits.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Meter {
    /// All deliveries of the queue.
    Queue,
    /// Its re-sends.
    Resend,
    /// The deliveries of one lane.
    Lane(Arc<str>),
}

/// What a store gives a [`Loader`](crate::Loader): messages by ascending [`Seq`], and notes by
/// ascending number.
#[derive(Clone, Debug)]
#[allow(
    clippy::large_enum_variant,
    reason = "nearly all are messages, and each is taken apart at once"
)]
pub enum Stored {
    /// A message, without its content.
    Message(Seq, Metadata, Option<Progress>),
    /// A message whose metadata or progress can't be read. It is dead once it is loaded.
    Damaged {
        /// Its place in the order sent.
        seq: Seq,
        /// Its metadata, if the store can tell that. Otherwise it gets a new id.
        metadata: Option<Metadata>,
        /// What is wrong, which becomes its last error.
        cause: String,
    },
    /// A note.
    Note(u64, Note),
}

/// The changes that have yet to be taken.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    pub(crate) list: Vec<Change>,
    /// About how much `list` has to write, counting only what can be large.
    pub(crate) bytes: usize,
    /// How many were taken last. The next list begins with room for as many, since growing it copies each.
    last_length: usize,
    pub(crate) next_note: u64,
    /// See [`Queue::take_lacking_order_key`](crate::Queue::take_lacking_order_key).
    pub(crate) lacking_order_key: BTreeSet<Seq>,
}

impl Changes {
    pub(crate) fn push(&mut self, change: Change) {
        self.bytes += match &change {
            Change::Insert(_, message) => {
                let metadata = &message.metadata;
                let destinations = metadata.destinations.iter().flat_map(|names| names.iter());
                metadata.reply_bytes as usize + destinations.map(|name| name.len()).sum::<usize>()
            }
            Change::Attempt(_, attempt) => attempt.reply.as_ref().map_or(0, String::len),
            Change::Error(_, error) => 2 * error.len(), // Its attempt has it too.
            Change::Attach(_, Attachment::Result(json) | Attachment::Checkpoint(json)) => {
                json.len()
            }
            Change::Note(_, note) => note.text_bytes(),
            _ => 0,
        };
        if self.list.is_empty() {
            self.list.reserve(self.last_length);
        }
        self.list.push(change);
    }

    pub(crate) fn take(&mut self) -> Vec<Change> {
        self.bytes = 0;
        self.last_length = self.list.len().min(doggedly_wire::limits::ENTRIES);
        std::mem::take(&mut self.list)
    }

    /// Has a note kept, and returns its number.
    pub(crate) fn note(&mut self, note: Note) -> u64 {
        let number = self.next_note;
        self.next_note += 1;
        self.push(Change::Note(number, note));
        number
    }
}

/// How a sink has fared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SinkHistory {
    /// Whether an outage has stopped it, and no request has been answered since.
    pub is_down: bool,
    /// When the first delivery went wrong that came after the last success.
    pub failing_since: Option<Time>,
    /// What went wrong when one of these last changed. It has nothing of a receiver's reply but its status.
    pub cause: String,
    /// Whether `disable_after` has paused the queue.
    pub is_disabled: bool,
}
