//! Producers, who send random messages to the queue, or to its intake while it loads.

use doggedly_core::{Admitted, Content, Intake, KeyHash, Keys, Message, Metadata, Time};
use doggedly_wire::State;
use sha2::{Digest, Sha256};

use super::contents::body_of;
use super::dedup_keys::check_send;
use super::ledger::{Entry, Life};
use super::rules::{LANES, REPLACE_MAX};
use super::world::{BACKLOG, HORIZON, World};

fn message_of(entry: &Entry) -> Message {
    let metadata = Metadata {
        created_at: Time::from_millis(entry.created_at).timestamp(),
        run_at: entry.run_at.map(Time::from_millis),
        expires_at: entry.expires_at.map(Time::from_millis),
        lane: entry.lane.to_string().into(),
        weight: entry.weight as u32,
        size: entry.size,
        reply_bytes: 1,
        priority: entry.priority,
        max_failures: entry.max_failures.and_then(std::num::NonZeroU32::new),
        keys: Keys {
            order: entry.order_key.map(|key| KeyHash::of(&key.to_string())),
            dedup: entry.dedup_key.as_deref().map(KeyHash::of),
            tag: None,
        },
        ..Metadata::default()
    };
    Message { metadata, content: Content { body: body_of(entry.content), ..Content::default() } }
}

impl World {
    fn random_entry(&mut self) -> Entry {
        let now = self.ledger.now;
        let run_at = self.one_in(5).then(|| now - 1000 + self.random.u64(..HORIZON));
        let due = run_at.unwrap_or(now).max(now);
        Entry {
            content: self.contents.new_content(),
            priority: if self.ledger.has_priorities {
                [-10, 0, 0, 4][self.random.usize(..4)]
            } else {
                0
            },
            max_failures: self.one_in(6).then(|| self.random.u32(1..8)),
            lane: self.random.u8(..LANES),
            order_key: Some(self.random.u8(..10)).filter(|&key| key < 3),
            dedup_key: self.one_in(4).then(|| self.random.u8(..15).to_string()),
            weight: [1, 1, 1, 2, 5][self.random.usize(..5)],
            size: self.random.u64(..150),
            created_at: now,
            run_at,
            expires_at: self.one_in(10).then(|| now + self.random.u64(..10_000)),
            first_due: due,
            not_before: due,
            due_by: due,
            turns_from: run_at.unwrap_or(now),
            ..Entry::default()
        }
    }

    fn enter(&mut self, mut entry: Entry, admitted: Admitted) {
        entry.id = admitted.id.to_string();
        let digest = Sha256::digest(entry.dedup_key.as_ref().unwrap_or(&entry.id));
        entry.hash = u64::from_be_bytes(digest[..8].try_into().unwrap());
        assert!(self.ledger.position(&entry.id).is_none(), "an id was given out twice");
        self.ledger.entries.push(entry);
    }

    pub(super) fn send(&mut self) {
        if self.ledger.entries.len() >= BACKLOG {
            return;
        }
        let entry = self.random_entry();
        self.fixture.queue.set_max_dedup_keys(self.ledger.rules.max_dedup_keys as u64);
        if self.one_in(6) {
            return self.send_replacing(entry);
        }
        let result = self.fixture.queue.send(message_of(&entry));
        let case = check_send(&self.ledger, entry.dedup_key.as_ref(), &result);
        self.count(case);
        if let Ok(admitted) = result
            && !admitted.duplicate
        {
            self.enter(entry, admitted);
        }
    }

    /// Few keys are used, so that one is often replaced many times.
    fn send_replacing(&mut self, mut entry: Entry) {
        let key = self.random.u8(..4).to_string();
        entry.dedup_key = Some(key.clone());
        let mut message = message_of(&entry);
        message.metadata.replaces_duplicate = true;
        let result = self.fixture.queue.send(message);

        let entries = &mut self.ledger.entries;
        let holder = entries
            .iter()
            .rposition(|other| other.life == Life::Live && other.dedup_key == entry.dedup_key);
        let Ok(admitted) = result else {
            assert!(holder.is_none(), "a replacing send was refused, though its key is not new");
            return;
        };
        self.contents.owe(&key, entry.content);
        let waiting = holder.filter(|&at| entries[at].held.is_none() && !entries[at].accepted);
        let is_unseen = waiting.is_some_and(|at| entries[at].deliveries == 0);
        assert_eq!(
            (admitted.replaced, admitted.duplicate),
            (waiting.is_some(), is_unseen),
            "{entry:?}"
        );
        match waiting {
            Some(position) if is_unseen => return self.replace_in_place(position, entry, admitted),
            Some(position) => {
                entries[position].end(Life::Cancelled);
                self.count("replaced after a delivery");
            }
            None if holder.is_some() => self.count("key taken over"),
            None => {}
        }
        self.ledger.dedup_keys.forget(&key);
        self.enter(entry, admitted);
    }

    fn replace_in_place(&mut self, position: usize, mut new: Entry, admitted: Admitted) {
        let now = self.ledger.now;
        let old = std::mem::take(&mut self.ledger.entries[position]);
        assert_eq!(admitted.id.to_string(), old.id);
        let first_due = old.first_due_unreplaced.unwrap_or(old.first_due).min(new.first_due);
        let latest = first_due + REPLACE_MAX;
        if new.due_by > latest {
            self.count("held to replace_max");
        }
        new.set_due(new.due_by.min(latest));
        new.turns_from = new.turns_from.min(latest);
        new.first_due = new.first_due.min(latest.max(now));
        new.first_due_unreplaced = Some(first_due);
        self.ledger.entries[position] =
            Entry { id: old.id, lane: old.lane, order_key: old.order_key, hash: old.hash, ..new };
        self.count("replaced in place");
    }

    pub(super) fn send_during_load(&mut self, intake: &mut Intake) {
        let entry = self.random_entry();
        let message = message_of(&entry);
        let now = Time::from_millis(self.ledger.now);
        let is_expired = entry.expires_at == Some(self.ledger.now);
        assert_eq!(intake.takes(&message, now), entry.dedup_key.is_none() && !is_expired);
        if !intake.takes(&message, now) || self.ledger.entries.len() >= BACKLOG {
            return;
        }
        let admitted = intake.send(message, now);
        assert_eq!(admitted.state == State::Scheduled, entry.first_due > self.ledger.now);
        let shares_its_key = entry.order_key.is_some()
            && self.ledger.entries.iter().any(|other| other.order_key == entry.order_key);
        assert!(admitted.state != State::Ready || !shares_its_key, "ready behind its order key");
        self.count("send during a load");
        self.enter(entry, admitted);
    }
}
