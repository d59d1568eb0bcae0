//! The fields of each stored value, in order.
//!
//! To add a field, give it the next free tag in its type's `tagged` list. It is then stored only where it
//! differs from its type's default, and older values read as having that default. Nothing else in a
//! released layout may change, and no tag or variant's number is ever used again.

use doggedly_core::{
    Ancestor, Attachment, Content, Descent, End, Ending, Form, HighestNumber, Id, Keys, Lease,
    Message, Metadata, Meter, Note, Progress, Provenance, SinkHistory, Streak,
};
use doggedly_wire::{Attempt, DeadReason, HoldPurpose, Outcome, Seconds, State};

use super::Encoded;
use super::macros::{fixed_enum, fixed_struct, growing_enum, growing_struct};
use super::tagged::{TagWriter, Tagged};

growing_struct!(Metadata {
    before: [id, created_at],
    tagged: [
        1: is_dated_by_source, 2: is_delayed, 3: message_type, 4: priority, 5: max_failures, 6: replaces_duplicate,
        7: provenance, 8: destinations,
    ],
    after: [run_at, expires_at, lane, weight, size, reply_bytes, keys],
});

growing_struct!(Progress {
    before: [due, first_due, deliveries, failures],
    tagged: [1: failed_before_replay, 2: first_due_unreplaced, 3: result_bytes, 4: checkpoint_bytes],
    after: [streak, started_at, accepted_at, lease, turns_from, first_member, replayed, ending],
});

growing_struct!(Attempt {
    before: [delivery, at, ended_at],
    tagged: [1: url, 2: status, 3: reply, 4: duration_seconds],
    after: [outcome, worker, error],
});

growing_enum!(Note {
    0: Dedup { key, id, state, at } tagged [],
    1: Spent { meter, at, count } tagged [],
    2: Mark { source, value } tagged [],
    3: Schedule { name, definition, from_config } tagged [],
    4: SchedulePosition { name, position } tagged [],
    5: Subscription { subscriber, filter, from_config } tagged [],
    6: Source { name, numbers } tagged [],
    7: LinkPosition { destination, next } tagged [],
    8: Withdrawal { destination, seq } tagged [],
    9: Hold { purpose, export, until } tagged [],
    10: UntoldDeaths { count, until } tagged [],
    11: Sink { history } tagged [],
    12: Rest { lane, until, count } tagged [],
});

/// The tag, among those of [`Content`], that makes it a [`LostContent`].
const WHY_LOST: u64 = 1;

/// The body comes last, and takes all that is left.
macro_rules! content {
    (tagged: [$($tag:literal: $tagged:ident),* $(,)?], after: [$($field:ident),*],) => {
        impl Encoded for Content {
            fn put(&self, out: &mut Vec<u8>) {
                TagWriter::new(out)$(.field($tag, &self.$tagged))*.finish();
                $(self.$field.put(out);)*
                out.extend_from_slice(&self.body);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let tagged = Tagged::take(bytes)?;
                if tagged.field::<Option<String>>(WHY_LOST)?.is_some() {
                    return None;
                }
                Some(Self {
                    $($tagged: tagged.field($tag)?,)*
                    $($field: Encoded::take(bytes)?,)*
                    body: std::mem::take(bytes).to_vec(),
                })
            }
        }
    };
}

// Tag 1 is `WHY_LOST`.
content! {
    tagged: [],
    after: [form, headers, order_key, dedup_key, tag],
}

/// Stands in place of a message's content that could not be read. It never reads as a [`Content`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LostContent {
    pub(crate) cause: String,
}

impl Encoded for LostContent {
    fn put(&self, out: &mut Vec<u8>) {
        TagWriter::new(out).field(WHY_LOST, &Some(self.cause.clone())).finish();
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let cause: Option<String> = Tagged::take(bytes)?.field(WHY_LOST)?;
        Some(Self { cause: cause? })
    }
}

fixed_struct!(Message { metadata, content });
fixed_struct!(Id { epoch, counter });
fixed_struct!(Keys { order, dedup, tag });
fixed_struct!(Streak { outcome, count });
fixed_struct!(Lease { token, granted_at, expires_at, worker });
fixed_struct!(Ending { end, at });
fixed_struct!(Provenance { kind, ancestors });
fixed_struct!(Ancestor { queue, id, created_at, dedup, was_dead });
fixed_struct!(HighestNumber { id, superseded_at });
fixed_struct!(SinkHistory { is_down, failing_since, cause, is_disabled });
fixed_struct!(Seconds { micros });

fixed_enum!(Attachment { 0: Result(json), 1: Checkpoint(json), 2: FirstFailure(attempt) });
fixed_enum!(Form { 0: Text, 1: Json, 2: Bytes });
fixed_enum!(End { 0: Done, 1: Cancelled, 2: Dead(reason), 3: Erased });
fixed_enum!(DeadReason {
    0: MaxFailures,
    1: Rejected,
    2: Expired,
    3: Salvaged,
    4: Damaged,
    5: Loop,
    6: QueueFull
});
fixed_enum!(Descent { 0: Copy, 1: FollowUp, 2: Notice, 3: DeadLetter });
fixed_enum!(HoldPurpose { 0: Export, 1: Import });
fixed_enum!(Meter { 0: Queue, 1: Resend, 2: Lane(name) });
fixed_enum!(Outcome {
    0: Done,
    1: Accepted,
    2: NotReady,
    3: Busy,
    4: Contended,
    5: Failed,
    6: Rejected,
    7: LeaseExpired,
    8: Unavailable,
});
fixed_enum!(State {
    0: Scheduled,
    1: Blocked,
    2: Ready,
    3: Leased,
    4: Retrying,
    5: Accepted,
    6: Done,
    7: Cancelled,
    8: Dead,
    9: Gone,
});
