//! The names of messages, leases and lanes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

/// A message's place in the order sent, within its queue. Stores key messages by it.
pub type Seq = u64;

/// A lane's place among its queue's lanes. The place is given to another lane once this lane is empty.
pub(crate) type LaneId = u32;

/// A message's id: the random epoch of the load of its queue in which it was sent, and a counter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    /// New each time that a queue is loaded, so that not even a restored backup repeats an id.
    pub epoch: u64,
    /// Tells the messages of one epoch apart.
    pub counter: u64,
}

/// The proof of one lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    /// The leased message.
    pub id: Id,
    /// The lease's token. One half is random, and the other tells which delivery it is.
    pub token: u64,
}

impl Receipt {
    pub(crate) fn new(id: Id, delivery: u32, random: u32) -> Self {
        let tag = delivery_tag(id, random, delivery);
        Self { id, token: (u64::from(random) << 32) | u64::from(tag) }
    }

    /// The receipt alone tells its delivery, so a message needs no memory of a lease that is gone.
    pub(crate) fn is_of_delivery(self, delivery: u32) -> bool {
        self == Self::new(self.id, delivery, (self.token >> 32) as u32)
    }
}

/// Mixed with the rest of the receipt, so that a mistyped receipt is no receipt of any delivery.
fn delivery_tag(id: Id, random: u32, delivery: u32) -> u32 {
    let rest = id.epoch ^ id.counter.rotate_left(32) ^ u64::from(random);
    (rest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 ^ delivery
}

const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// Numbers in hexadecimal with dashes between, and the first with all its digits. This is made three
/// times for every message, and `{:x}` takes several times as long.
#[inline]
fn dashed<const N: usize>(numbers: [u64; N]) -> String {
    let mut text = Vec::with_capacity(N * 17);
    for number in numbers {
        let digits: [u8; 16] =
            std::array::from_fn(|place| DIGITS[(number >> (60 - 4 * place)) as usize % 16]);
        let zeros = if text.is_empty() { 0 } else { (number | 1).leading_zeros() as usize / 4 };
        text.extend_from_slice(&digits[zeros..]);
        text.push(b'-');
    }
    text.pop();
    String::from_utf8(text).expect("digits and dashes are text")
}

/// The inverse of [`dashed`]. It takes capitals too, and any count of leading zeros.
fn parse_dashed<const N: usize>(text: &str) -> Option<[u64; N]> {
    let mut numbers = [0; N];
    let mut parts = text.as_bytes().split(|&byte| byte == b'-');
    for number in &mut numbers {
        for &byte in parts.next().filter(|part| !part.is_empty())? {
            *number = u64::checked_mul(*number, 16)? + u64::from(char::from(byte).to_digit(16)?);
        }
    }
    parts.next().is_none().then_some(numbers)
}

impl Receipt {
    /// The same as `to_string`, and quicker.
    pub fn text(self) -> String {
        dashed([self.id.epoch, self.id.counter, self.token])
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}

impl FromStr for Id {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        if let Some([epoch, counter]) = parse_dashed(text) {
            return Ok(Self { epoch, counter });
        }
        let bits = u128::from_str_radix(&text.replace('-', ""), 16).map_err(drop)?;
        let id = Self { epoch: (bits >> 64) as u64, counter: bits as u64 };
        if id.as_uuid().eq_ignore_ascii_case(text) { Ok(id) } else { Err(()) }
    }
}

impl Id {
    /// The same as `to_string`, and quicker.
    pub fn text(self) -> String {
        dashed([self.epoch, self.counter])
    }

    /// The same 128 bits in the form of a UUID, for a program that takes no other. It can be read back as an id.
    pub fn as_uuid(self) -> String {
        let bits = (u128::from(self.epoch) << 64) | u128::from(self.counter);
        let mut text = String::with_capacity(36);
        for place in 0..32 {
            if matches!(place, 8 | 12 | 16 | 20) {
                text.push('-');
            }
            text.push(char::from(DIGITS[(bits >> (124 - 4 * place)) as usize % 16]));
        }
        text
    }
}

impl serde::Serialize for Id {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Id {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?
            .parse()
            .map_err(|()| serde::de::Error::custom("not a message's id"))
    }
}

impl FromStr for Receipt {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let [epoch, counter, token] = parse_dashed(text).ok_or(())?;
        Ok(Self { id: Id { epoch, counter }, token })
    }
}

/// Translates between ids and sequence numbers, at no cost for each message: both count up together,
/// so one entry describes a whole run of messages.
#[derive(Debug, Default)]
pub(crate) struct Ids {
    /// Each run under its first sequence number.
    runs: BTreeMap<Seq, Run>,
    known: BTreeSet<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    epoch: u64,
    /// The sequence number less the counter. Only an import makes it other than zero.
    shift: u64,
}

impl Ids {
    /// Records a message's id. Calls come in ascending order of `seq`.
    pub(crate) fn add(&mut self, seq: Seq, id: Id) {
        let run = Run { epoch: id.epoch, shift: seq.wrapping_sub(id.counter) };
        if self.runs.last_key_value().is_none_or(|(_, last)| *last != run) {
            self.runs.insert(seq, run);
            self.known.insert(run);
        }
    }

    /// A number from `next` on for a message that has its id already: if it can, one that continues the last run.
    pub(crate) fn seq_for(&self, id: Id, next: Seq) -> Seq {
        const LONGEST_SKIP: u64 = 1 << 20;
        if let Some((_, last)) = self.runs.last_key_value()
            && last.epoch == id.epoch
        {
            let seq = id.counter.wrapping_add(last.shift);
            if (next..next + LONGEST_SKIP).contains(&seq) {
                return seq;
            }
        }
        next
    }

    /// The id of a message that was added.
    pub(crate) fn id(&self, seq: Seq) -> Id {
        let (_, run) = self.runs.range(..=seq).next_back().expect("every message is in a run");
        Id { epoch: run.epoch, counter: seq.wrapping_sub(run.shift) }
    }

    /// The sequence numbers that a message with this id could have.
    pub(crate) fn candidates(&self, id: Id) -> impl Iterator<Item = Seq> {
        let first = Run { epoch: id.epoch, shift: 0 };
        let last = Run { epoch: id.epoch, shift: u64::MAX };
        self.known.range(first..=last).map(move |run| id.counter.wrapping_add(run.shift))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_and_receipts_are_hexadecimal_and_read_back() {
        for number in [0, 1, 15, 16, 0xabc_def0, u64::MAX] {
            let receipt = Receipt { id: Id { epoch: number, counter: number }, token: number };
            assert_eq!(receipt.to_string(), format!("{number:016x}-{number:x}-{number:x}"));
            assert_eq!(receipt.to_string().parse(), Ok(receipt));
            assert_eq!(receipt.id.to_string().parse(), Ok(receipt.id));
            assert_eq!(receipt.id.as_uuid().parse(), Ok(receipt.id));
            assert_eq!(receipt.to_string().parse::<Id>(), Err(()));
        }
    }
}
