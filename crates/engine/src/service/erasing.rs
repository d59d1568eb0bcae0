//! An erase reaches all that has come of a message, in whichever queue that is.
//!
//! Messages go on moving meanwhile. So each place is erased before the places that it feeds: a queue's messages before its
//! transfers, and those before their destinations. What leaves a place before that is erased is found in the next.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use doggedly_wire::Selection;
use doggedly_wire::limits::TOPIC_MOVES;

use super::routing::QueueRef;
use crate::calls::{
    EraseTransfers, Filter, FindNeighbours, FreeDedupKeys, Scrub, TransferSelection,
};
use crate::error::Result;

impl QueueRef {
    /// Adds what it erases to `count`: messages, copies, and transfers.
    pub(super) async fn erase(&self, filter: &Filter, count: &AtomicU64) -> Result<()> {
        let selection = &filter.selection;
        let sources = self.call(&mut FindNeighbours).await?.sources;
        // A source that can't be reached fails the erase, but only after all else has been done.
        let withdrawn = self.withdraw_from(&sources, selection, count).await;
        self.act_on_matches(filter, count).await?;
        self.erase_replays(filter, count).await?;
        self.erase_transfers(selection, TransferSelection::All, count).await?;
        let mut reached = self.erase_copies(filter, count).await?;
        if selection.dry_run == Some(true) {
            return withdrawn;
        }
        self.free_dedup_keys(selection.clone()).await?;

        // A source's disk has the remains of the transfers that it has shipped.
        reached.extend(sources);
        reached.insert(self.name.clone());
        let scrub = |queue: Self| async move { queue.call(&mut Scrub).await };
        withdrawn.and(self.service.on_each(&Vec::from_iter(reached), scrub).await.map(drop))
    }

    /// Drops the matches that are on their way to this queue.
    pub(super) async fn withdraw_from(
        &self,
        sources: &[String],
        selection: &Selection,
        count: &AtomicU64,
    ) -> Result<()> {
        let withdraw = |source: Self| async move {
            source
                .erase_transfers(selection, TransferSelection::BoundFor(self.name.clone()), count)
                .await
        };
        self.service.on_each(sources, withdraw).await.map(drop)
    }

    /// Erases the copies that replays with new ids have made of the matches.
    async fn erase_replays(&self, filter: &Filter, count: &AtomicU64) -> Result<()> {
        let Selection { ids, dedup_key, dry_run, .. } = &filter.selection;
        // Any other selector may have matched the copy itself, which a dry run would then count twice.
        if *dry_run == Some(true) && ids.is_none() && dedup_key.is_none() {
            return Ok(());
        }
        self.act_on_matches(&Filter { copies_of: Some(self.name.clone()), ..filter.clone() }, count)
            .await
    }

    /// Goes to the subscribers, then to theirs, and so on. Returns all of them.
    async fn erase_copies(&self, filter: &Filter, count: &AtomicU64) -> Result<BTreeSet<String>> {
        let copies = &Filter { copies_of: Some(self.name.clone()), ..filter.clone() };
        let erase_in = |queue: Self| async move {
            queue.act_on_matches(copies, count).await?;
            let reach = TransferSelection::CopiesOf(self.name.clone());
            queue.erase_transfers(&copies.selection, reach, count).await?;
            Ok(queue.call(&mut FindNeighbours).await?.subscribers)
        };

        let mut reached = BTreeSet::new();
        let mut next = self.call(&mut FindNeighbours).await?.subscribers;
        for _ in 0..TOPIC_MOVES {
            // A queue that two ways of different lengths lead to is erased after each. A dry run counts it once.
            if filter.selection.dry_run == Some(true) {
                next.retain(|name| !reached.contains(name));
            }
            reached.extend(next.iter().cloned());
            let further = self.service.on_each(&next, erase_in).await?;
            next = Vec::from_iter(BTreeSet::from_iter(further.into_iter().flatten()));
        }
        Ok(reached)
    }

    pub(super) async fn erase_transfers(
        &self,
        selection: &Selection,
        reach: TransferSelection,
        count: &AtomicU64,
    ) -> Result<()> {
        let mut step = EraseTransfers { selection: selection.clone(), reach, start: 0 };
        loop {
            let erased = self.call(&mut step).await?;
            count.fetch_add(erased.count, Relaxed);
            match erased.next {
                Some(next) => step.start = next,
                None => return Ok(()),
            }
        }
    }

    /// Frees the dedup keys that have outlived the selected messages.
    async fn free_dedup_keys(&self, mut selection: Selection) -> Result<()> {
        let key = selection.dedup_key.take();
        // Of a deleted message nothing but its key is known, so no other selector can match one.
        if !selection.narrows() {
            while !self.call(&mut FreeDedupKeys(key.clone())).await? {}
        }
        Ok(())
    }
}
