//! The values that both stores keep, as `docs/log-format.md` lays them out.
//!
//! Each layout is one list of fields, from which both its writing and its reading follow. A layout that
//! has been released never changes without a new format version.

use std::sync::Arc;

use doggedly_core::{
    Content, End, Ending, Form, Id, KeyHash, Keys, Lease, Message, Meter, Note, Progress, Streak,
    Terms, Time,
};
use doggedly_log::varint;
use doggedly_wire::{Attempt, DeadReason, Outcome, State, Timestamp};

pub(crate) trait Encoded: Sized {
    fn put(&self, out: &mut Vec<u8>);
    /// Takes one off the front.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                varint::put(out, (*self).into());
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                varint::take(bytes)?.try_into().ok()
            }
        }
    )*};
}

/// Structs, as their fields in this order.
macro_rules! structs {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Encoded::take(bytes)?),* })
            }
        }
    )*};
}

/// Enums, as a variant's number and then its fields.
macro_rules! enums {
    ($($type:ident { $($number:literal: $variant:ident $(($inner:ident))? $({ $($field:ident),* })?),* })*) => {$(
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => {
                        out.push($number);
                        $($inner.put(out);)?
                        $($($field.put(out);)*)?
                    })*
                    #[allow(unreachable_patterns, reason = "only the API's words have another variant")]
                    _ => unreachable!("a server refuses each word that it doesn't know"),
                }
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                match bytes.split_off_first()? {
                    $($number => {
                        $(let $inner = Encoded::take(bytes)?;)?
                        Some(Self::$variant $(($inner))? $({ $($field: Encoded::take(bytes)?),* })?)
                    })*
                    _ => None,
                }
            }
        }
    )*};
}

numbers!(u8, u32, u64);

structs! {
    Message { terms, content }
    Id { epoch, counter }
    Keys { order, dedup, tag }
    Progress {
        due, first_due, deliveries, failures, streak, started_at, accepted_at, lease, turns_from, first_member,
        replayed, ending
    }
    Streak { outcome, count }
    Lease { token, granted_at, expires_at, worker }
    Ending { end, at }
    Attempt { delivery, at, ended_at, outcome, worker, error }
}

enums! {
    Form { 0: Text, 1: Json, 2: Bytes }
    End { 0: Done, 1: Cancelled, 2: Dead(reason), 3: Erased }
    DeadReason { 0: MaxFailures, 1: Rejected, 2: Expired, 3: Salvaged, 4: Damaged }
    Outcome {
        0: Done, 1: Accepted, 2: NotReady, 3: Busy, 4: Contended, 5: Failed, 6: Rejected, 7: LeaseExpired,
        8: Unavailable
    }
    State {
        0: Scheduled, 1: Blocked, 2: Ready, 3: Leased, 4: Retrying, 5: Accepted, 6: Done, 7: Cancelled, 8: Dead,
        9: Gone
    }
    Note { 0: Dedup { key, id, state, at }, 1: Spent { meter, at, count }, 2: Mark { source, value } }
    Meter { 0: Queue, 1: Resend, 2: Lane(name) }
}

impl Encoded for Terms {
    fn put(&self, out: &mut Vec<u8>) {
        self.id.put(out);
        self.created_at.put(out);
        self.run_at.put(out);
        self.expires_at.put(out);
        self.lane.put(out);
        self.weight.put(out);
        self.size.put(out);
        self.reply_bytes.put(out);
        self.keys.put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self {
            id: Encoded::take(bytes)?,
            created_at: Encoded::take(bytes)?,
            run_at: Encoded::take(bytes)?,
            expires_at: Encoded::take(bytes)?,
            lane: Encoded::take(bytes)?,
            weight: Encoded::take(bytes)?,
            size: Encoded::take(bytes)?,
            reply_bytes: Encoded::take(bytes)?,
            keys: Encoded::take(bytes)?,
            is_dated_by_source: false,
        })
    }
}

/// The body comes last and takes all that is left.
impl Encoded for Content {
    fn put(&self, out: &mut Vec<u8>) {
        self.form.put(out);
        (self.headers.len() as u64).put(out);
        self.headers.iter().flat_map(|(name, value)| [name, value]).for_each(|text| text.put(out));
        [&self.order_key, &self.dedup_key, &self.tag].into_iter().for_each(|text| text.put(out));
        out.extend_from_slice(&self.body);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self {
            form: Encoded::take(bytes)?,
            headers: (0..u64::take(bytes)?)
                .map(|_| String::take(bytes).zip(String::take(bytes)))
                .collect::<Option<_>>()?,
            order_key: Encoded::take(bytes)?,
            dedup_key: Encoded::take(bytes)?,
            tag: Encoded::take(bytes)?,
            body: std::mem::take(bytes).to_vec(),
        })
    }
}

impl Encoded for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off_first().map(|&byte| byte != 0)
    }
}

impl<T: Encoded> Encoded for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        if bool::take(bytes)? { T::take(bytes).map(Some) } else { Some(None) }
    }
}

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Encoded for $type {
            fn put(&self, out: &mut Vec<u8>) {
                (self.len() as u64).put(out);
                out.extend_from_slice(self.as_bytes());
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                let length = u64::take(bytes)?.try_into().ok()?;
                let text = str::from_utf8(bytes.split_off(..length)?).ok()?;
                Some(if text.is_empty() { Self::default() } else { text.into() })
            }
        }
    )*};
}

texts!(String, Arc<str>);

impl Encoded for Time {
    fn put(&self, out: &mut Vec<u8>) {
        self.millis().put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        u64::take(bytes).map(Self::from_millis)
    }
}

impl Encoded for Timestamp {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_microsecond().cast_unsigned().put(out);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Self::from_microsecond(u64::take(bytes)?.cast_signed()).ok()
    }
}

impl Encoded for KeyHash {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.to_bytes());
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..16)?.try_into().ok().map(Self::from_bytes)
    }
}
