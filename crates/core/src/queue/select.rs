//! Finding messages by a selector, in bounded steps.

use doggedly_wire::{Selection, State, Timestamp};

use super::Queue;
use crate::slot::Slot;
use crate::{Id, KeyHash, Keys, Seq};

/// How many messages one call of [`Queue::select`] looks at.
const MESSAGES_PER_STEP: usize = 20_000;

/// Which messages are meant. All that is given must match.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    /// A bit for each state that is left out.
    left_out: u16,
    message_type: Option<String>,
    lane: Option<String>,
    keys: Keys,
    before: Option<Timestamp>,
    /// In place of `before`, for messages that are dated by their source's clock.
    before_at_source: Option<Timestamp>,
    after: Option<Timestamp>,
    ids: Option<Vec<Id>>,
}

/// One step of a search.
#[derive(Debug)]
pub struct Selected {
    /// The matches, in the order sent.
    pub seqs: Vec<Seq>,
    /// Where to go on, unless that was all.
    pub next: Option<Seq>,
}

impl Selector {
    /// The messages that `selection` names. What is not an id names nothing.
    pub fn new(selection: &Selection) -> Self {
        let selector = Self {
            left_out: 0,
            message_type: selection.r#type.clone(),
            lane: selection.lane.clone(),
            keys: Keys::of(
                selection.order_key.as_deref(),
                selection.dedup_key.as_deref(),
                selection.tag.as_deref(),
            ),
            before: selection.before,
            before_at_source: selection.before,
            after: selection.after,
            ids: selection
                .ids
                .as_ref()
                .map(|ids| ids.iter().filter_map(|id| id.parse().ok()).collect()),
        };
        selector.only(|state| {
            state != State::Gone && selection.state.is_none_or(|wanted| wanted == state)
        })
    }

    /// Narrows the selector to the states for which `wanted` holds.
    pub fn only(mut self, wanted: impl Fn(State) -> bool) -> Self {
        for &state in State::ALL.iter() {
            if !wanted(state) {
                self.left_out |= 1 << state.index();
            }
        }
        self
    }

    /// Gives `before` as a source's clock has it, for the messages that are dated by that clock.
    pub fn before_at_source(self, before: Timestamp) -> Self {
        Self { before_at_source: Some(before), ..self }
    }

    pub(super) fn names_ids(&self) -> bool {
        self.ids.is_some()
    }

    fn takes(&self, state: State) -> bool {
        self.left_out & (1 << state.index()) == 0
    }
}

impl Queue {
    /// Finds up to `limit` matches from `start` on, looking at a bounded number of messages.
    pub fn select(&self, selector: &Selector, start: Seq, limit: usize) -> Selected {
        let mut seqs = Vec::new();
        for (looked_at, (seq, slot)) in self.candidates(selector, start).enumerate() {
            let matches = self.matches(selector, slot);
            if looked_at == MESSAGES_PER_STEP || (matches && seqs.len() == limit) {
                return Selected { seqs, next: Some(seq) };
            }
            if matches {
                seqs.push(seq);
            }
        }
        Selected { seqs, next: None }
    }

    /// The number that the next message will have. A search that stops there comes to an end.
    pub fn horizon(&self) -> Seq {
        self.next_seq
    }

    /// The messages that may match, from the narrowest index that the selector allows.
    fn candidates<'a>(
        &'a self,
        selector: &Selector,
        start: Seq,
    ) -> Box<dyn Iterator<Item = (Seq, &'a Slot)> + 'a> {
        let counts = match &selector.lane {
            Some(name) => {
                self.lanes.find(name).map(|lane| self.lanes[lane].counts).unwrap_or_default()
            }
            None => self.counts,
        };
        if counts.iter().all(|(state, count)| count == 0 || !selector.takes(state)) {
            return Box::new(std::iter::empty());
        }
        if let Some(ids) = &selector.ids {
            let mut seqs: Vec<Seq> =
                ids.iter().filter_map(|&id| self.find(id)).filter(|&seq| seq >= start).collect();
            seqs.sort_unstable();
            seqs.dedup();
            return Box::new(seqs.into_iter().map(|seq| (seq, self.slot(seq))));
        }
        match selector.keys.dedup.or(selector.keys.order).or(selector.keys.tag) {
            Some(key) => Box::new(self.labels.find(key, start).map(|seq| (seq, self.slot(seq)))),
            None => Box::new(self.table.iter_from(start)),
        }
    }

    /// Whether a message matches in all but its id.
    pub(super) fn matches(&self, selector: &Selector, slot: &Slot) -> bool {
        let created = i128::from(slot.created_micros) * 1000;
        let before =
            if slot.is_dated_by_source { selector.before_at_source } else { selector.before };
        let key_matches = |wanted: Option<KeyHash>, key| wanted.is_none() || wanted == key;
        let message_type = slot.message_type().unwrap_or_default();
        selector.takes(slot.state)
            && selector.message_type.as_deref().is_none_or(|wanted| wanted == message_type)
            && selector.lane.as_deref().is_none_or(|lane| *lane == *self.lanes[slot.lane].name)
            && before.is_none_or(|before| created < before.as_nanosecond())
            && selector.after.is_none_or(|after| created > after.as_nanosecond())
            && key_matches(selector.keys.order, slot.keys().order)
            && key_matches(selector.keys.dedup, slot.keys().dedup)
            && key_matches(selector.keys.tag, slot.keys().tag)
    }
}
