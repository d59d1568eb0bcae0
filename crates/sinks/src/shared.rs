//! A connection that all sinks with the same endpoint and login use.

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use tokio::sync::Mutex;

/// The connections that one dialer's sinks share. Each lasts for as long as any sink has it.
#[derive(Default)]
pub(crate) struct SharedConnections(
    parking_lot::Mutex<HashMap<String, Weak<dyn Any + Send + Sync>>>,
);

/// The keys have passwords.
impl fmt::Debug for SharedConnections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedConnections")
    }
}

impl SharedConnections {
    /// `key` must have every setting that the connection depends on.
    pub(crate) fn get<C: Send + Sync + 'static>(&self, key: String) -> Arc<Shared<C>> {
        let mut all = self.0.lock();
        if let Some(known) = all.get(&key).and_then(Weak::upgrade)
            && let Ok(shared) = known.downcast()
        {
            return shared;
        }
        // Those that are no longer used are dropped whenever the map would otherwise grow.
        if all.len() == all.capacity() {
            all.retain(|_, shared| shared.strong_count() > 0);
        }
        let shared = Arc::new(Shared(Mutex::new(None)));
        all.insert(key, Arc::downgrade(&shared) as Weak<dyn Any + Send + Sync>);
        shared
    }
}

/// A connection that is opened when it is first needed, and again after it has broken.
pub(crate) struct Shared<C>(Mutex<Option<Arc<C>>>);

/// A connection to a broker.
pub(crate) trait Connection {
    /// Whether it has broken, or a push has given up on it.
    fn is_broken(&self) -> bool;
}

impl<C: Connection> Shared<C> {
    pub(crate) async fn get_or_open(
        &self,
        open: impl Future<Output = Result<C, String>>,
    ) -> Result<Arc<C>, String> {
        let mut kept = self.0.lock().await;
        kept.take_if(|connection| connection.is_broken());
        if let Some(connection) = &*kept {
            return Ok(connection.clone());
        }
        Ok(kept.insert(Arc::new(open.await?)).clone())
    }
}
