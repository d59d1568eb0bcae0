//! Finding messages by a selector, in bounded steps.

use doggedly_wire::{Counts, Selection, State, Timestamp};

use super::Queue;
use crate::table::Slot;
use crate::{Ancestor, Id, KeyHash, Keys, Metadata, Provenance, Seq};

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
    /// Whether the selection has named a state or a cause of death.
    names_state: bool,
    /// A replay with new ids leaves out the copies that earlier ones have made of done messages, or each would double their number.
    leaves_out_replays: bool,
    ancestor: Option<Box<AncestorSelector>>,
}

/// What a copy doesn't share with its original, and so must be asked of its [`Ancestor`].
#[derive(Clone, Debug)]
struct AncestorSelector {
    queue: String,
    /// In ascending order. If there are none, nothing matches.
    ids: Option<Vec<Id>>,
    state: Option<State>,
    dedup: Option<KeyHash>,
    before: Option<Timestamp>,
    after: Option<Timestamp>,
}

impl AncestorSelector {
    fn matches(&self, ancestor: &Ancestor) -> bool {
        let state = if ancestor.was_dead { State::Cancelled } else { State::Done };
        *ancestor.queue == *self.queue
            && self.state.is_none_or(|wanted| wanted == state)
            && self.ids.as_ref().is_none_or(|ids| ids.binary_search(&ancestor.id).is_ok())
            && (self.dedup.is_none() || self.dedup == ancestor.dedup)
            && self.before.is_none_or(|before| ancestor.created_at < before)
            && self.after.is_none_or(|after| ancestor.created_at > after)
    }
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
            names_state: selection.state.is_some() || selection.cause.is_some(),
            leaves_out_replays: selection.new_ids == Some(true) && selection.ids.is_none(),
            ancestor: None,
        };
        selector.only(|state| {
            state != State::Gone && selection.state.is_none_or(|wanted| wanted == state)
        })
    }

    /// The copies of those messages of `queue` that `selection` names, however many topics and replays lie between.
    pub fn descendants(queue: &str, selection: &Selection) -> Self {
        let mut selector = Self::new(&Selection { state: None, ..selection.clone() });
        // A cause selects dead messages, and none of those has a copy.
        let mut ids =
            if selection.cause.is_none() { selector.ids.take() } else { Some(Vec::new()) };
        if let Some(ids) = &mut ids {
            ids.sort_unstable();
        }
        selector.before_at_source = None;
        selector.ancestor = Some(Box::new(AncestorSelector {
            queue: queue.into(),
            ids,
            state: selection.state,
            dedup: selector.keys.dedup.take(),
            before: selector.before.take(),
            after: selector.after.take(),
        }));
        selector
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

    fn goes_by_state_and_lane_alone(&self) -> bool {
        let Self { message_type, keys, before, before_at_source, after, ids, ancestor, .. } = self;
        (message_type.is_none() && *keys == Keys::default() && ids.is_none())
            && (before.is_none() && before_at_source.is_none() && after.is_none())
            && (ancestor.is_none() && !self.leaves_out_replays)
    }

    pub(super) fn names_ids_or_state(&self) -> bool {
        self.ids.is_some() || self.names_state
    }

    /// A transfer has no state, and no id that anyone knows.
    pub(super) fn matches_transfer(&self, transfer: &Metadata) -> bool {
        let originals = transfer.provenance.as_deref().map_or(&[][..], Provenance::originals);
        !self.names_ids_or_state()
            && self.matches_labels(transfer.message_type.as_deref(), &transfer.lane, &transfer.keys)
            && self.before.is_none_or(|before| transfer.created_at < before)
            && self.after.is_none_or(|after| transfer.created_at > after)
            && self.matches_any_of(originals)
    }

    fn matches_labels(&self, message_type: Option<&str>, lane: &str, keys: &Keys) -> bool {
        let key_matches = |wanted: Option<KeyHash>, key| wanted.is_none() || wanted == key;
        self.message_type.as_deref().is_none_or(|wanted| wanted == message_type.unwrap_or_default())
            && self.lane.as_deref().is_none_or(|wanted| wanted == lane)
            && key_matches(self.keys.order, keys.order)
            && key_matches(self.keys.dedup, keys.dedup)
            && key_matches(self.keys.tag, keys.tag)
    }

    fn matches_any_of(&self, ancestors: &[Ancestor]) -> bool {
        let Some(wanted) = &self.ancestor else { return true };
        ancestors.iter().any(|ancestor| wanted.matches(ancestor))
    }

    fn takes(&self, state: State) -> bool {
        self.left_out & (1 << state.index()) == 0
    }
}

impl Queue {
    /// The id of a message that the queue has.
    pub fn id_of(&self, seq: Seq) -> crate::Id {
        self.ids.id(seq)
    }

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

    /// Adds the matches from `start` on to `counts`, looking at a bounded number of messages. Returns where to go on, unless
    /// that was all.
    pub fn count(&self, selector: &Selector, start: Seq, counts: &mut Counts) -> Option<Seq> {
        let mut add = |state, count| {
            if let Some(sum) = counts.of_mut(state) {
                *sum += count;
            }
        };
        if start == 0 && selector.goes_by_state_and_lane_alone() {
            for (state, count) in self.counts_in_lane_of(selector).iter() {
                add(state, if selector.takes(state) { count } else { 0 });
            }
            return None;
        }
        let selected = self.select(selector, start, usize::MAX);
        for seq in selected.seqs {
            add(self.slot(seq).state(), 1);
        }
        selected.next
    }

    /// Those of the whole queue, if the selector names no lane.
    fn counts_in_lane_of(&self, selector: &Selector) -> Counts {
        match &selector.lane {
            Some(name) => {
                self.lanes.find(name).map(|lane| self.lanes[lane].counts).unwrap_or_default()
            }
            None => self.counts,
        }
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
    ) -> Box<dyn Iterator<Item = (Seq, Slot<'a>)> + 'a> {
        let counts = self.counts_in_lane_of(selector);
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
        match self.keys.candidates(&selector.keys, start) {
            Some(seqs) => Box::new(seqs.map(|seq| (seq, self.slot(seq)))),
            None => Box::new(self.table.iter_from(start)),
        }
    }

    /// Whether a message matches in all but its id.
    pub(super) fn matches(&self, selector: &Selector, slot: Slot<'_>) -> bool {
        let created = i128::from(slot.created_micros()) * 1000;
        let before =
            if slot.is_dated_by_source() { selector.before_at_source } else { selector.before };
        selector.takes(slot.state())
            && selector.matches_labels(
                slot.message_type(),
                &self.lanes[slot.lane()].name,
                &slot.keys(),
            )
            && before.is_none_or(|before| created < before.as_nanosecond())
            && selector.after.is_none_or(|after| created > after.as_nanosecond())
            && selector.matches_any_of(slot.provenance().map_or(&[], Provenance::originals))
            && !(selector.leaves_out_replays && self.repeats_a_done_message(slot))
    }

    /// Whether this is a done copy of a message that was done too. The copy of a dead one has taken that one's place.
    fn repeats_a_done_message(&self, slot: Slot<'_>) -> bool {
        let original = slot.provenance().and_then(|provenance| provenance.originals().last());
        slot.state() == State::Done
            && original.is_some_and(|original| original.queue == self.name && !original.was_dead)
    }

    /// Whether a replay with new ids has made this message.
    pub(super) fn is_replay(&self, slot: Slot<'_>) -> bool {
        let original = slot.provenance().and_then(|provenance| provenance.originals().last());
        original.is_some_and(|original| original.queue == self.name)
    }
}
