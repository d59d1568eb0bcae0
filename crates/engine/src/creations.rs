//! Claims that wait for their queue to be created. Workers may well start before producers.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

/// Each name that is waited for, with the channel whose closing wakes that name's claims and no others.
#[derive(Debug, Default)]
pub(crate) struct Creations(Mutex<HashMap<Arc<str>, watch::Sender<()>>>);

/// One claim's wait.
#[derive(Debug)]
pub(crate) struct Awaited<'a> {
    creations: &'a Creations,
    name: &'a str,
    /// `None` only while being dropped.
    receiver: Option<watch::Receiver<()>>,
}

impl Creations {
    /// Begins to wait. An announcement from now on is not missed.
    pub(crate) fn await_name<'a>(&'a self, name: &'a str) -> Awaited<'a> {
        let receiver = self.0.lock().entry(name.into()).or_default().subscribe();
        Awaited { creations: self, name, receiver: Some(receiver) }
    }

    /// Says that a queue of this name exists.
    pub(crate) fn announce(&self, name: &str) {
        self.0.lock().remove(name);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(crate) fn names(&self) -> Vec<Arc<str>> {
        self.0.lock().keys().cloned().collect()
    }
}

impl Awaited<'_> {
    pub(crate) async fn announced(mut self) {
        if let Some(receiver) = &mut self.receiver {
            let _closed = receiver.changed().await;
        }
    }
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        let mut names = self.creations.0.lock();
        self.receiver = None;
        if names.get(self.name).is_some_and(watch::Sender::is_closed) {
            names.remove(self.name);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_creation_wakes_only_its_own_name_and_an_ended_wait_leaves_nothing() {
        let creations = Creations::default();
        let [made, other, same_other] =
            ["made", "other", "other"].map(|name| creations.await_name(name));
        creations.announce("made");
        assert_eq!(made.announced().now_or_never(), Some(()));
        assert_eq!(other.announced().now_or_never(), None);
        assert_eq!(creations.names(), [Arc::from("other")]);
        drop(same_other);
        assert!(creations.is_empty());
    }
}
