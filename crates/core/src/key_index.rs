//! Finds the messages that have an order key, a dedup key or a tag, and tells which of them has the right to a key.
//!
//! An entry has only the first 48 bits of its key's hash, and the table has the whole. So each message that is found is
//! checked there. Keys that share those bits cost each other time, and nothing else.

use doggedly_dense::SortedSet;

use crate::policy::OnDead;
use crate::table::{Slot, Table};
use crate::{End, KeyHash, Keys, Seq};

/// How strong a message's right to its key is, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Right {
    /// Its delivery has begun. For order keys only.
    UnderWay,
    /// It was delivered and is dead, under `on_dead = "block"`. For order keys only.
    DiedHoldingKey,
    Waiting,
    /// It has ended, or the key is a tag. The entry is there only so that the message can be found.
    None,
}

impl Right {
    const ALL: [Self; 4] = [Self::UnderWay, Self::DiedHoldingKey, Self::Waiting, Self::None];
}

/// The first number of an entry: the start of a hash, and a right in the two bits below it. The second is the message's.
fn group(key: KeyHash, right: Right) -> u64 {
    (key.prefix() >> 16) << 2 | right as u64
}

fn hash_prefix_of(group: u64) -> u64 {
    group >> 2
}

fn right_of(group: u64) -> Right {
    Right::ALL[(group % 4) as usize]
}

/// The groups in which one message stands: for its order key, its dedup key and its tag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct KeyEntries([Option<u64>; 3]);

// The place of each kind of key, in `KeyEntries` and in `KeyIndex`.
const ORDER: usize = 0;
const DEDUP: usize = 1;
const TAG: usize = 2;

impl KeyEntries {
    #[inline]
    pub(crate) fn of(table: &Table, seq: Seq, on_dead: OnDead) -> Self {
        if !table.has_had_keys() {
            return Self::default();
        }
        let slot = table.slot(seq);
        let group_for =
            |kind| key_and_right(kind, slot, on_dead).map(|(key, right)| group(key, right));
        Self([group_for(ORDER), group_for(DEDUP), group_for(TAG)])
    }

    /// Whether another message may lose or gain an order key when these entries give way to `new`. A message that is new and
    /// only waits stands behind all others.
    pub(crate) fn may_pass_order_key_on(self, new: Self) -> bool {
        match (self.0[ORDER], new.0[ORDER]) {
            (None, Some(group)) => {
                matches!(right_of(group), Right::UnderWay | Right::DiedHoldingKey)
            }
            (old, new) => old != new,
        }
    }
}

#[inline]
fn key_and_right(kind: usize, slot: Slot<'_>, on_dead: OnDead) -> Option<(KeyHash, Right)> {
    match kind {
        ORDER => Some((slot.order_key()?, right_to_order_key(slot, on_dead))),
        DEDUP if slot.end().is_none() => Some((slot.dedup_key()?, Right::Waiting)),
        DEDUP => Some((slot.dedup_key()?, Right::None)),
        TAG => Some((slot.tag()?, Right::None)),
        _ => unreachable!("there are three kinds of key"),
    }
}

fn right_to_order_key(slot: Slot<'_>, on_dead: OnDead) -> Right {
    let blocks = on_dead == OnDead::Block;
    match slot.end() {
        _ if slot.started_at().is_some() || slot.lease().is_some() => Right::UnderWay,
        None => Right::Waiting,
        Some(End::Dead(_)) if blocks && slot.deliveries() > 0 => Right::DiedHoldingKey,
        Some(End::Dead(_)) if blocks => Right::Waiting,
        Some(_) => Right::None,
    }
}

/// The first message of each order key that has any right to it, in the order sent. The entries are sorted.
fn holders_among(entries: &[[u64; 2]], table: &Table) -> Vec<Seq> {
    let mut holders = Vec::new();
    let mut held_keys = Vec::new();
    for same_prefix in
        entries.chunk_by(|[one, _], [next, _]| hash_prefix_of(*one) == hash_prefix_of(*next))
    {
        held_keys.clear();
        for &[_, seq] in same_prefix.iter().filter(|[group, _]| right_of(*group) != Right::None) {
            let key = table.slot(seq).order_key();
            if !held_keys.contains(&key) {
                held_keys.push(key);
                holders.push(seq);
            }
        }
    }
    holders.sort_unstable();
    holders
}

#[derive(Debug, Default)]
pub(crate) struct KeyIndex {
    /// For [`ORDER`], [`DEDUP`] and [`TAG`].
    sets: [SortedSet<2>; 3],
}

impl KeyIndex {
    /// The index of a whole table, and the messages that hold an order key.
    pub(crate) fn of(table: &Table, on_dead: OnDead) -> (Self, Vec<Seq>) {
        if !table.has_had_keys() {
            return Default::default();
        }
        // One set is made at a time, so that a load needs little memory beyond what it keeps.
        let mut entries = Vec::with_capacity(table.iter_from(0).count());
        let mut holders = Vec::new();
        let sets = [ORDER, DEDUP, TAG].map(|kind| {
            entries.clear();
            for (seq, slot) in table.iter_from(0) {
                if let Some((key, right)) = key_and_right(kind, slot, on_dead) {
                    entries.push([group(key, right), seq]);
                }
            }
            // One wide number is compared more quickly than two narrow ones.
            entries.sort_unstable_by_key(|&[group, seq]| u128::from(group) << 64 | u128::from(seq));
            if kind == ORDER {
                holders = holders_among(&entries, table);
            }
            SortedSet::of_sorted(entries.iter().copied())
        });
        (Self { sets }, holders)
    }

    /// Gives a message the entries `new` in place of `old`.
    #[inline]
    pub(crate) fn replace(&mut self, seq: Seq, old: KeyEntries, new: KeyEntries) {
        for (kind, set) in self.sets.iter_mut().enumerate() {
            if old.0[kind] == new.0[kind] {
                continue;
            }
            if let Some(group) = old.0[kind] {
                set.set([group, seq], false);
            }
            if let Some(group) = new.0[kind] {
                set.set([group, seq], true);
            }
        }
    }

    /// The message with the strongest right to an order key. Among equals the earliest sent wins. So a replayed message
    /// waits for a message that has had the key, and goes before all others.
    pub(crate) fn order_holder(&self, key: KeyHash, table: &Table) -> Option<Seq> {
        let mut start = [group(key, Right::UnderWay), 0];
        loop {
            let [found, seq] = self.sets[ORDER].first_from(start)?;
            if found >= group(key, Right::None) {
                return None;
            }
            if table.slot(seq).order_key() == Some(key) {
                return Some(seq);
            }
            start = [found, seq + 1];
        }
    }

    /// The live message that has a dedup key. There are several only after a replay or a replacing send, and then
    /// this is the one sent last.
    pub(crate) fn live_with_dedup_key(&self, key: KeyHash, table: &Table) -> Option<Seq> {
        self.latest_with_dedup_key(key, Right::Waiting, table)
    }

    /// Of the messages that have ended with a dedup key and are still kept, the one sent last.
    pub(crate) fn ended_with_dedup_key(&self, key: KeyHash, table: &Table) -> Option<Seq> {
        self.latest_with_dedup_key(key, Right::None, table)
    }

    fn latest_with_dedup_key(&self, key: KeyHash, right: Right, table: &Table) -> Option<Seq> {
        let mut end = [group(key, right), Seq::MAX];
        loop {
            let [found, seq] = self.sets[DEDUP].last_below(end)?;
            if found != group(key, right) {
                return None;
            }
            if table.slot(seq).dedup_key() == Some(key) {
                return Some(seq);
            }
            end = [found, seq];
        }
    }

    /// The messages from `start` on that may have these keys, in the order sent. The caller must check each.
    /// `None` if no key is given.
    pub(crate) fn candidates(
        &self,
        keys: &Keys,
        start: Seq,
    ) -> Option<impl Iterator<Item = Seq> + use<'_>> {
        let narrowest_first = [(DEDUP, keys.dedup), (ORDER, keys.order), (TAG, keys.tag)];
        let (kind, key) = narrowest_first.into_iter().find_map(|(kind, key)| Some((kind, key?)))?;
        let mut by_right = Right::ALL.map(|right| {
            let wanted = group(key, right);
            let entries = self.sets[kind].iter_from([wanted, start]);
            entries.take_while(move |&[found, _]| found == wanted).map(|[_, seq]| seq).peekable()
        });
        Some(std::iter::from_fn(move || {
            let earliest = by_right.iter_mut().filter_map(|seqs| seqs.peek().copied()).min()?;
            by_right.iter_mut().find_map(|seqs| seqs.next_if_eq(&earliest))
        }))
    }
}
