//! Workers that take turns, so that two of them don't send the same thing.

use doggedly_wire::Span;
use doggedly_wire::limits::check_label;
use serde::{Deserialize, Serialize};

use crate::{KeyHash, Time};

/// One bit of a `u64` stands for each member.
const MAX_MEMBERS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with the pool's members")]
pub(crate) struct Pool {
    /// Sorted by name.
    pub(crate) members: Vec<String>,
    #[serde(default = "one_minute")]
    pub(crate) interval: Span,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) me: Option<String>,
}

fn one_minute() -> Span {
    Span::from_secs(60)
}

impl Pool {
    pub(crate) fn check(&self) -> Result<(), String> {
        if !(1..=MAX_MEMBERS).contains(&self.members.len()) {
            return Err(format!(
                "pool.members: name 1 to {MAX_MEMBERS} workers, not {}",
                self.members.len()
            ));
        }
        for name in &self.members {
            check_label("pool.members", name)?;
        }
        if let Some(pair) = self.members.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("pool.members: {:?} is named twice", pair[0]));
        }
        if self.interval.is_zero() {
            return Err("pool.interval: a turn must be longer than 0s".into());
        }
        match &self.me {
            Some(me) if self.index_of(me).is_none() => {
                Err(format!("pool.me: {me:?} is not in pool.members"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn size(&self) -> u8 {
        self.members.len() as u8
    }

    pub(crate) fn index_of(&self, worker: &str) -> Option<u8> {
        let index = self.members.binary_search_by(|member| member.as_str().cmp(worker)).ok()?;
        Some(index as u8)
    }

    /// The member of rank 0 for a message whose dedup key, or else id, has this hash.
    pub(crate) fn first_member(&self, hash: KeyHash) -> u8 {
        (hash.prefix() % u64::from(self.size())) as u8
    }

    pub(crate) fn rank(&self, first_member: u8, member: u8) -> u8 {
        (member + self.size() - first_member) % self.size()
    }

    /// When the member of `rank` may claim, if turns began at `from`.
    pub(crate) fn turn(&self, from: Time, rank: u8) -> Time {
        from + Span::from_millis(self.interval.millis() * u64::from(rank))
    }

    /// How many members' turns have come by `now`.
    pub(crate) fn turns_come(&self, from: Time, now: Time) -> u8 {
        if now < from {
            return 0;
        }
        let whole_intervals = now.since(from).millis() / self.interval.millis();
        (whole_intervals + 1).min(self.size().into()) as u8
    }
}
