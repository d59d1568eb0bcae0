//! Looking at messages, and acting on them from outside.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use doggedly_core::{Action, Seq};
use doggedly_wire::{Causes, Code, Record, RecordPage, Span, limits};
use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::routing::{QueueRef, RETRY_AFTER};
use crate::calls::{
    Act, AwaitEnd, Awaited, CountCauses, Filter, FindNeighbours, GetMessage, HasMatch, Hurry,
    ListMessages, Listing, ReplayAsCopies, Select,
};
use crate::error::{Error, Result};
use crate::registry::detached;

impl QueueRef {
    /// A page of messages, in the order sent.
    pub async fn list(&self, listing: Listing) -> Result<RecordPage> {
        self.call(&mut ListMessages(listing)).await
    }

    pub(super) async fn has_match(&self, listing: Listing) -> Result<bool> {
        self.call(&mut HasMatch(listing)).await
    }

    /// A message with its history and what it waits for. With a `wait`, that is once it has ended, or the time is up.
    pub async fn message(&self, id: &str, as_base64: bool, wait: Span) -> Result<Record> {
        limits::check_wait(wait).map_err(Error::invalid)?;
        let mut get = GetMessage { id: id.into(), as_base64 };
        let found = if wait.is_zero() {
            self.call(&mut get).await?
        } else {
            self.await_end(get, wait).await?
        };
        found.ok_or_else(|| {
            let message = format!(
                "queue {:?} has no message {id:?}; it may have ended and been deleted",
                self.name
            );
            Error::new(Code::NotFound, message)
        })
    }

    /// It goes on waiting through a change of owner, however that comes about.
    async fn await_end(&self, get: GetMessage, wait: Span) -> Result<Option<Record>> {
        let deadline = Instant::now() + wait.duration();
        let mut call = AwaitEnd { get, wait };
        loop {
            match self.call(&mut call).await {
                Ok(Awaited::Found(record)) => return Ok(record.map(|record| *record)),
                Ok(Awaited::Interrupted) | Err(Error::Unknown(_)) => {}
                Err(error) => return Err(error),
            }
            call.wait = deadline.saturating_duration_since(Instant::now()).into();
            if call.wait.is_zero() || self.is_closing() {
                return self.call(&mut call.get).await;
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Its dead messages, by their last error.
    pub async fn causes(&self) -> Result<Causes> {
        self.call(&mut CountCauses).await
    }

    /// Cancels, retries, replays or erases the matches, and counts them. Once begun, it goes on without its caller.
    ///
    /// It selects all first, and then acts in bounded steps. If the queue moves meanwhile, only the step that it
    /// missed is repeated, so no message is counted or replayed twice.
    pub fn act(self, filter: Filter) -> BoxFuture<'static, Result<u64>> {
        // So that its many calls are compiled once, here, and not in each way in.
        Box::pin(self.check_and_act(filter))
    }

    async fn check_and_act(self, filter: Filter) -> Result<u64> {
        match (filter.selection.narrows(), filter.selection.all == Some(true)) {
            (false, false) => {
                return Err(Error::invalid(
                    "say which messages: by a selector such as tag or state, by ids, or with all = true",
                ));
            }
            (true, true) => {
                return Err(Error::invalid("all: give either all or a selector, not both"));
            }
            _ => {}
        }
        if filter.selection.new_ids == Some(true) && filter.action != Action::Replay {
            return Err(Error::invalid("new_ids: only a replay takes it"));
        }
        detached(async move {
            let count = AtomicU64::new(0);
            let result = match filter.action {
                Action::Erase => self.erase(&filter, &count).await,
                Action::Cancel => self.cancel(&filter, &count).await,
                _ => self.act_on_matches(&filter, &count).await,
            };
            let count = count.into_inner();
            match result {
                Ok(()) => Ok(count),
                Err(error) if count == 0 || filter.selection.dry_run == Some(true) => Err(error),
                Err(error) => Err(error.after(&format!("it was applied to {count} messages"))),
            }
        })
        .await
    }

    /// Also drops the matches that are on their way here. It does that first, so that none arrives in between.
    async fn cancel(&self, filter: &Filter, count: &AtomicU64) -> Result<()> {
        let selection = &filter.selection;
        // Those have no id and no state yet, and none is a row of an outbox.
        if selection.ids.is_some() || selection.state.is_some() || filter.before_at_source.is_some()
        {
            return self.act_on_matches(filter, count).await;
        }
        let sources = self.call(&mut FindNeighbours).await?.sources;
        let withdrawn = self.withdraw_from(&sources, selection, count).await;
        self.act_on_matches(filter, count).await.and(withdrawn)
    }

    /// The matches among the messages that there are now.
    async fn select_all(&self, filter: &Filter) -> Result<Vec<Seq>> {
        let mut select = Select { filter: filter.clone(), start: 0 };
        let mut seqs = Vec::new();
        let mut first_horizon = None;
        loop {
            let matches = self.call(&mut select).await?;
            let horizon = *first_horizon.get_or_insert(matches.horizon);
            seqs.extend(matches.seqs.into_iter().filter(|&seq| seq < horizon));
            match matches.next {
                Some(next) if next < horizon => select.start = next,
                _ => return Ok(seqs),
            }
        }
    }

    /// Acts on this queue's own messages, and adds them to `count`.
    pub(super) async fn act_on_matches(&self, filter: &Filter, count: &AtomicU64) -> Result<()> {
        let selection = &filter.selection;
        let seqs = self.select_all(filter).await?;
        if selection.dry_run == Some(true) {
            count.fetch_add(seqs.len() as u64, Relaxed);
            return Ok(());
        }
        let mut rest = seqs.as_slice();
        while !rest.is_empty() {
            let seqs = rest[..rest.len().min(limits::ENTRIES)].to_vec();
            let mut act = Act { filter: filter.clone(), seqs };
            let acted = match selection.new_ids {
                Some(true) => self.call(&mut ReplayAsCopies(act)).await?,
                _ => self.call(&mut act).await?,
            };
            count.fetch_add(acted.count, Relaxed);
            rest = &rest[acted.looked_at..];
        }
        if filter.action == Action::Retry {
            let all_lanes = selection.all == Some(true);
            self.call(&mut Hurry { lane: selection.lane.clone(), all_lanes }).await?;
        }
        Ok(())
    }
}
