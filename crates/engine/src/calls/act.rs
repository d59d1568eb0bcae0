//! The steps of a cancel, a retry, a replay and an erase.
//!
//! Between two steps the queue serves others, and may even change its owner. A message is named by its sequence
//! number meanwhile, which no other message of its queue ever gets.

use doggedly_core::{Action, Id, KeyHash, Selector, Seq};
use doggedly_store::WriteKind;
use doggedly_wire::{Selection, Timestamp, limits};
use serde::{Deserialize, Serialize};

use super::causes::dead_of;
use super::stored_message::read;
use crate::call::{Call, LocalQueue};
use crate::error::Result;
use crate::queue::QueueState;

/// One step of a replay with new ids reads messages of so many bytes.
const COPIED_BYTES: usize = 8 << 20;

/// What is to be done, and to which messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Filter {
    /// What is to be done.
    pub action: Action,
    /// To which messages.
    pub selection: Selection,
    /// The selection's `before` as a source's clock has it, for the messages that are dated by that clock.
    pub before_at_source: Option<Timestamp>,
    /// Set if the selection is of this topic's messages, and their copies are meant.
    pub copies_of: Option<String>,
}

impl Filter {
    fn names_ids(&self) -> bool {
        self.selection.ids.is_some() && self.copies_of.is_none()
    }

    /// With no clock but the server's.
    pub fn new(action: Action, selection: Selection) -> Self {
        Self { action, selection, before_at_source: None, copies_of: None }
    }

    fn selector(&self) -> Selector {
        if let Some(topic) = &self.copies_of {
            return Selector::descendants(topic, &self.selection);
        }
        let selector = self.action.narrow(Selector::new(&self.selection));
        match self.before_at_source {
            Some(before) => selector.before_at_source(before),
            None => selector,
        }
    }
}

/// Looks at a bounded number of messages from `start` on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Select {
    pub(crate) filter: Filter,
    pub(crate) start: Seq,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Matches {
    pub(crate) messages: Vec<Match>,
    /// Where to go on, unless that was all.
    pub(crate) next: Option<Seq>,
    /// The number that the next message to be sent will have.
    pub(crate) horizon: Seq,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Match {
    pub(crate) seq: Seq,
    epoch: u64,
    counter: u64,
}

impl Match {
    fn new(seq: Seq, Id { epoch, counter }: Id) -> Self {
        Self { seq, epoch, counter }
    }

    pub(crate) fn id(&self) -> Id {
        Id { epoch: self.epoch, counter: self.counter }
    }
}

impl Call for Select {
    type Output = Matches;
    const NAME: &str = "select";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Matches> {
        let selector = self.filter.selector();
        let start = self.start;
        let step = queue.run(move |queue| {
            let selected = queue.scheduler.select(&selector, start, usize::MAX);
            let with_id = |seq| Match::new(seq, queue.scheduler.id_of(seq));
            Ok(Matches {
                messages: selected.seqs.into_iter().map(with_id).collect(),
                next: selected.next,
                horizon: queue.scheduler.horizon(),
            })
        });
        let mut matches = step.await?;
        if let Some(wanted) = &self.filter.selection.cause {
            let seqs: Vec<Seq> = matches.messages.iter().map(|found| found.seq).collect();
            let dead = dead_of(wanted, queue, &seqs).await?;
            matches.messages = dead.iter().map(|view| Match::new(view.seq, view.id)).collect();
        }
        Ok(matches)
    }
}

/// Acts on the first of `seqs`, as many as one commit may change, if they still match.
#[derive(Serialize, Deserialize)]
pub(crate) struct Act {
    pub(crate) filter: Filter,
    pub(crate) seqs: Vec<Seq>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Acted {
    pub(crate) looked_at: usize,
    pub(crate) count: u64,
}

impl Call for Act {
    type Output = Acted;
    const NAME: &str = "act";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Acted> {
        let action = self.filter.action;
        let selector = self.filter.selector();
        let names_ids = self.filter.names_ids();
        queue
            .run_with(&mut self.seqs, move |mut seqs, queue| {
                queue.setup.admit(if matches!(action, Action::Cancel | Action::Erase) {
                    WriteKind::Release
                } else {
                    WriteKind::Update
                })?;
                seqs.truncate(queue.setup.step_size());
                let looked_at = seqs.len();
                if names_ids {
                    let named = named_by(&selector, queue);
                    seqs.retain(|seq| named.binary_search(seq).is_ok());
                }
                Ok(Acted { looked_at, count: queue.scheduler.act(action, &selector, &seqs) })
            })
            .await
    }
}

/// The messages whose ids the selector has. The queue may have been deleted and made again since they were first selected.
fn named_by(selector: &Selector, queue: &QueueState) -> Vec<Seq> {
    queue.scheduler.select(selector, 0, usize::MAX).seqs
}

/// Sends a copy of each of the first of `seqs`, as many as one commit may take, if they still match.
#[derive(Serialize, Deserialize)]
pub(crate) struct ReplayAsCopies(pub(crate) Act);

impl Call for ReplayAsCopies {
    type Output = Acted;
    const NAME: &str = "replay-as-copies";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Acted> {
        let seqs = self.0.seqs.clone();
        let by_ids = self.0.filter.names_ids().then(|| self.0.filter.selector());
        let first_step = queue.run(move |queue| {
            let mut views = Vec::new();
            let mut looked_at = 0;
            let mut bytes = 0;
            while bytes < COPIED_BYTES
                && let Some(&seq) = seqs.get(looked_at)
            {
                looked_at += 1;
                if let Some(view) = queue.view(seq) {
                    bytes += view.reply_bytes as usize;
                    views.push(view);
                }
            }
            if let Some(selector) = by_ids {
                let named = named_by(&selector, queue);
                views.retain(|view| named.binary_search(&view.seq).is_ok());
            }
            Ok((views, looked_at))
        });
        let (views, looked_at) = first_step.await?;
        let originals = read(queue, views).await?;

        let selector = self.0.filter.selector();
        queue
            .run(move |queue| {
                queue.setup.admit(WriteKind::Growth)?;
                let mut count = 0;
                for original in originals.into_iter().filter(|original| !original.is_damaged) {
                    count += u64::from(queue.scheduler.replay_as_copy(&selector, original.message));
                }
                Ok(Acted { looked_at, count })
            })
            .await
    }
}

/// The part of a retry that needs no message: has a stopped sink probe, and ends the rest of one lane or of all.
#[derive(Serialize, Deserialize)]
pub(crate) struct EndRests {
    pub(crate) lane: Option<String>,
    pub(crate) all_lanes: bool,
}

impl Call for EndRests {
    type Output = ();
    const NAME: &str = "end-rests";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        let lane = self.lane.clone();
        let all_lanes = self.all_lanes;
        queue.run(move |queue| Ok(queue.scheduler.end_rests(lane.as_deref(), all_lanes))).await
    }
}

/// Frees one dedup key that has outlived its message, or else a bounded number of any. Says whether that was all.
#[derive(Serialize, Deserialize)]
pub(crate) struct FreeDedupKeys(pub(crate) Option<String>);

impl Call for FreeDedupKeys {
    type Output = bool;
    const NAME: &str = "free-dedup-keys";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<bool> {
        let key = self.0.as_deref().map(KeyHash::of);
        queue
            .run(move |queue| match key {
                Some(key) => {
                    queue.scheduler.free_dedup_key(key);
                    Ok(true)
                }
                None => Ok(queue.scheduler.free_dedup_keys(limits::ENTRIES)),
            })
            .await
    }
}

/// Has the store destroy what is left of deleted messages.
#[derive(Serialize, Deserialize)]
pub(crate) struct Scrub;

impl Call for Scrub {
    type Output = ();
    const NAME: &str = "scrub";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<()> {
        queue.run(|queue| Ok(queue.scheduler.forget_last_reply())).await?;
        Ok(queue.handle.store.scrub().await?)
    }
}
