//! Gives a replaced message the text of the order key that it keeps.
//!
//! The scheduler has only a key's hash. So where a replacing send names another order key, or none, the text is copied from the
//! message's record before the commit that replaces that record.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use doggedly_core::{Change, Seq};
use doggedly_store::{Commit, Error, QueueStore};

/// Records are read so many at a time, since each may have a large body.
const READ_AT_ONCE: usize = 32;

/// No other commit of the queue may be under way from its start to its end.
pub(super) async fn commit_with_order_keys(
    store: Arc<dyn QueueStore>,
    mut commit: Commit,
    lacking: BTreeSet<Seq>,
) -> Result<(), Error> {
    let mut texts = stored_order_keys(&*store, &lacking).await?;
    for change in &mut commit.changes {
        if let Change::Insert(seq, message) = change
            && lacking.contains(seq)
            && !message.metadata.is_shell()
        {
            // The record before may be an earlier change of this commit.
            match &message.content.order_key {
                Some(text) => drop(texts.insert(*seq, text.clone())),
                None => message.content.order_key = texts.get(seq).cloned(),
            }
        }
    }
    store.commit(commit).await
}

async fn stored_order_keys(
    store: &dyn QueueStore,
    seqs: &BTreeSet<Seq>,
) -> Result<HashMap<Seq, String>, Error> {
    let seqs: Vec<Seq> = seqs.iter().copied().collect();
    let mut texts = HashMap::new();
    for some in seqs.chunks(READ_AT_ONCE) {
        for (&seq, found) in some.iter().zip(store.messages(some.to_vec()).await?) {
            if let Some(text) = found.sound().and_then(|message| message.content.order_key) {
                texts.insert(seq, text);
            }
        }
    }
    Ok(texts)
}
