//! Divides a claim's messages and bytes among the queues that have work, as if they took one message each in turn.

use std::collections::{HashSet, VecDeque};

use crate::board::Offer;
use crate::calls::Portion;

/// What one queue is asked for.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) offer: Offer,
    pub(super) max: usize,
    pub(super) portion: Portion,
}

#[derive(Debug)]
pub(super) struct Round {
    /// In the order of their turns.
    offers: VecDeque<Offer>,
    messages_left: usize,
    bytes_left: usize,
    has_messages: bool,
    last_ticket: u64,
}

impl Round {
    pub(super) fn new(mut offers: Vec<Offer>, max: usize, max_bytes: usize) -> Self {
        offers.sort_unstable_by(|one, other| {
            (one.work.ticket, &one.queue).cmp(&(other.work.ticket, &other.queue))
        });
        // A queue may match several patterns, and during a move two nodes may offer it.
        let mut seen = HashSet::new();
        offers.retain(|offer| seen.insert(offer.queue.clone()));
        let last_ticket = offers.last().map_or(0, |offer| offer.work.ticket);
        Self {
            offers: offers.into(),
            messages_left: max,
            bytes_left: max_bytes,
            has_messages: false,
            last_ticket,
        }
    }

    /// The parts to claim side by side. None are left once the claim is full, or each queue has given all that it can.
    pub(super) fn next_parts(&mut self) -> Vec<Part> {
        let (mut parts, spare_bytes) = self.take_those_that_fit();
        let mut turns: VecDeque<usize> = (0..parts.len()).collect();
        let mut messages_left = self.messages_left;
        while messages_left > 0
            && let Some(index) = turns.pop_front()
        {
            let part = &mut parts[index];
            part.max += 1;
            messages_left -= 1;
            self.last_ticket += 1;
            part.portion.ticket = self.last_ticket;
            if (part.max as u64) < part.offer.work.due {
                turns.push_back(index);
            }
        }
        // More may have come due since the queues were looked at, or will when the claim's reports are applied.
        let count = parts.len();
        for (index, part) in parts.iter_mut().enumerate() {
            part.max += messages_left / count + usize::from(index < messages_left % count);
            part.portion.max_bytes += spare_bytes / count;
        }
        parts
    }

    /// The next queues whose first messages surely fit in the reply together, and the bytes that are left beside those.
    /// A queue that doesn't fit keeps its ticket, and so is first in a later claim.
    fn take_those_that_fit(&mut self) -> (Vec<Part>, usize) {
        let mut parts = Vec::new();
        let mut bytes_left = self.bytes_left;
        while parts.len() < self.messages_left {
            let is_first = parts.is_empty() && !self.has_messages;
            let Some(offer) = self
                .offers
                .pop_front_if(|offer| is_first || offer.work.largest_bytes <= bytes_left)
            else {
                break;
            };
            bytes_left = bytes_left.saturating_sub(offer.work.largest_bytes);
            let portion = Portion { max_bytes: offer.work.largest_bytes, ticket: 0 };
            parts.push(Part { offer, max: 0, portion });
        }
        (parts, bytes_left)
    }

    /// Takes in how many messages a part got.
    pub(super) fn note(&mut self, Part { mut offer, max, portion }: Part, got: usize) {
        self.messages_left -= got;
        self.has_messages |= got > 0;
        let bytes = portion.max_bytes.min(got.saturating_mul(offer.work.largest_bytes));
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        if got == max && offer.work.due > got as u64 {
            offer.work.due -= got as u64;
            self.offers.push_back(offer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::board::Work;

    fn offer(queue: &str, due: u64, largest_bytes: usize, ticket: u64) -> Offer {
        Offer { queue: queue.into(), work: Work { due, largest_bytes, ticket } }
    }

    fn asked(parts: &[Part]) -> Vec<(&str, usize)> {
        parts.iter().map(|part| (&*part.offer.queue, part.max)).collect()
    }

    #[test]
    fn queues_get_equal_parts_and_the_one_that_got_the_odd_message_goes_last_next_time() {
        let offers = vec![
            offer("a", 100, 1, 9),
            offer("b", 100, 1, 3),
            offer("c", 1, 1, 5),
            offer("a", 100, 1, 9),
        ];
        let parts = Round::new(offers, 8, 1000).next_parts();
        assert_eq!(asked(&parts), [("b", 4), ("c", 1), ("a", 3)]);
        assert_eq!(parts.iter().map(|part| part.portion.ticket).collect::<Vec<_>>(), [17, 11, 16]);
    }

    #[test]
    fn what_one_queue_lacks_is_asked_of_the_others() {
        let mut round = Round::new(vec![offer("a", 100, 1, 0), offer("b", 100, 1, 0)], 10, 1000);
        for (part, got) in round.next_parts().into_iter().zip([5, 1]) {
            round.note(part, got);
        }
        assert_eq!(asked(&round.next_parts()), [("a", 4)]);
    }

    #[test]
    fn the_first_messages_of_all_parts_fit_in_one_reply() {
        let offers = ["a", "b", "c"].map(|queue| offer(queue, 5, 40, 0));
        let mut round = Round::new(offers.into(), 10, 100);
        let parts = round.next_parts();
        assert_eq!(parts.iter().map(|part| part.portion.max_bytes).collect::<Vec<_>>(), [50, 50]);
        for part in parts {
            round.note(part, 1);
        }
        assert!(round.next_parts().is_empty());
    }
}
