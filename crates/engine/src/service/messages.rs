//! Looking at messages.

use doggedly_wire::{Causes, Code, Counts, Record, RecordPage, Span, limits};
use tokio::time::Instant;

use super::routing::{QueueRef, RETRY_AFTER};
use crate::calls::{
    AwaitEnd, Awaited, CountCauses, CountMessages, GetMessage, HasMatch, ListMessages, Listing,
    RecordForm,
};
use crate::error::{Error, Result};

impl QueueRef {
    /// A page of messages, in the order sent.
    pub async fn list(&self, listing: Listing) -> Result<RecordPage> {
        self.call(&mut ListMessages(listing)).await
    }

    /// How many messages all pages of a list would have, in each state.
    pub async fn count(&self, listing: Listing) -> Result<Counts> {
        self.call(&mut CountMessages(listing)).await
    }

    pub(super) async fn has_match(&self, listing: Listing) -> Result<bool> {
        self.call(&mut HasMatch(listing)).await
    }

    /// A message with its history and what it waits for. With a `wait`, that is once it has ended, or the time is up.
    pub async fn message(&self, id: &str, form: RecordForm, wait: Span) -> Result<Record> {
        limits::check_wait(wait).map_err(Error::invalid)?;
        let mut get = GetMessage { id: id.into(), form };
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
                Ok(Awaited::Interrupted) | Err(Error::Moving(_) | Error::Unknown(_)) => {}
                Err(error) => return Err(error),
            }
            call.wait = deadline.saturating_duration_since(Instant::now()).into();
            if call.wait.is_zero() || self.is_closing() {
                return self.call(&mut call.get).await;
            }
            tokio::time::sleep(RETRY_AFTER).await;
        }
    }

    /// Its dead messages by their last error: all, or the earliest so many.
    pub async fn causes(&self, among: Option<u64>) -> Result<Causes> {
        self.call(&mut CountCauses { among }).await
    }
}
