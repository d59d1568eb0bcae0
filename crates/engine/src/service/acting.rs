//! Cancels, retries and replays, each made of bounded steps.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use doggedly_core::Action;
use doggedly_wire::{Affected, Selection, limits};
use futures_util::future::BoxFuture;

use super::pinned::Pinned;
use super::routing::QueueRef;
use crate::calls::{Act, EndRests, Filter, FindNeighbours, Match, ReplayAsCopies, Select};
use crate::error::{Error, Result};
use crate::registry::detached;

fn check(action: Action, selection: &Selection) -> Result<()> {
    let pins = selection.pin == Some(true);
    let cause = match (selection.narrows(), selection.all == Some(true)) {
        (false, false) => {
            "say which messages: by a selector such as tag or state, by ids, or with all = true"
        }
        (true, true) => "all: give either all or a selector, not both",
        _ if selection.new_ids == Some(true) && action != Action::Replay => {
            "new_ids: only a replay takes it"
        }
        _ if pins && selection.dry_run != Some(true) => "pin: only a dry run takes it",
        _ if (pins || selection.pinned.is_some()) && action == Action::Erase => {
            "pin: an erase also reaches what a dry run can't pin, such as copies; select by ids or by a tag"
        }
        _ => return Ok(()),
    };
    Err(Error::invalid(cause))
}

impl QueueRef {
    /// Cancels, retries, replays or erases the matches, and counts them. Once begun, it goes on without its caller.
    ///
    /// It selects all first, and then acts in bounded steps. If the queue moves meanwhile, only the step that it
    /// missed is repeated, so no message is counted or replayed twice.
    pub fn act(self, filter: Filter) -> BoxFuture<'static, Result<Affected>> {
        // So that its many calls are compiled once, here, and not in each way in.
        Box::pin(self.check_and_act(filter))
    }

    async fn check_and_act(self, mut filter: Filter) -> Result<Affected> {
        check(filter.action, &filter.selection)?;
        // It can be long, so it is kept out of the calls.
        let pinned = filter.selection.pinned.take().map(|text| Pinned::parse(&text)).transpose()?;
        if filter.selection.pin == Some(true) {
            let ids = self.select(&filter, pinned.as_ref(), Match::id).await?;
            return Ok(Affected { count: ids.len() as u64, pinned: Some(Pinned::text_for(ids)) });
        }
        detached(async move {
            let count = AtomicU64::new(0);
            let result = match filter.action {
                Action::Erase => self.erase(&filter, &count).await,
                Action::Cancel if pinned.is_none() => self.cancel(&filter, &count).await,
                _ => self.act_on_pinned(&filter, pinned.as_ref(), &count).await,
            };
            let count = count.into_inner();
            match result {
                Ok(()) => Ok(count.into()),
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

    /// Gives `name` of each match, among the messages that there are now. With `pinned`, only those count.
    async fn select<Name>(
        &self,
        filter: &Filter,
        pinned: Option<&Pinned>,
        name: fn(&Match) -> Name,
    ) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        if pinned.is_some_and(Pinned::is_empty) {
            return Ok(names);
        }
        let mut select = Select { filter: filter.clone(), start: 0 };
        let mut first_horizon = None;
        loop {
            let matches = self.call(&mut select).await?;
            let horizon = *first_horizon.get_or_insert(matches.horizon);
            for found in &matches.messages {
                if found.seq < horizon && pinned.is_none_or(|pinned| pinned.has(found.id())) {
                    names.push(name(found));
                }
            }
            match matches.next {
                Some(next) if next < horizon => select.start = next,
                _ => return Ok(names),
            }
        }
    }

    /// Acts on this queue's own messages, and adds them to `count`.
    pub(super) async fn act_on_matches(&self, filter: &Filter, count: &AtomicU64) -> Result<()> {
        self.act_on_pinned(filter, None, count).await
    }

    async fn act_on_pinned(
        &self,
        filter: &Filter,
        pinned: Option<&Pinned>,
        count: &AtomicU64,
    ) -> Result<()> {
        let selection = &filter.selection;
        let seqs = self.select(filter, pinned, |found| found.seq).await?;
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
            self.call(&mut EndRests { lane: selection.lane.clone(), all_lanes }).await?;
        }
        Ok(())
    }
}
