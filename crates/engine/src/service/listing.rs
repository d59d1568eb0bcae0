//! A list of the messages of several queues.

use doggedly_wire::{RecordPage, limits};

use super::routing::{QUEUES_AT_ONCE, QueueRef, Service};
use crate::calls::Listing;
use crate::error::{Error, Result};

/// A page ends early once it has this much, so that with the next queue's part it is within the limit of a reply.
const PAGE_BYTES: usize = limits::REQUEST_BYTES / 2;

/// Where a page begins: in which queue, and at which of its messages.
fn read_cursor(cursor: &str) -> Option<(&str, u64)> {
    let (queue, start) = cursor.split_once(':')?;
    Some((queue, start.parse().ok()?))
}

impl Service {
    /// A page of the messages of the queues that are `wanted`, by queue and then in the order sent. The listing's `start`
    /// is not used.
    pub async fn list(
        &self,
        listing: Listing,
        cursor: Option<&str>,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<RecordPage> {
        let (first_queue, first_start) =
            cursor.map_or(Some(("", 0)), read_cursor).ok_or_else(Error::bad_cursor)?;
        let start_in = |queue: &str| if queue == first_queue { first_start } else { 0 };
        let mut names = self.queue_names().await?;
        names.retain(|name| name.as_str() >= first_queue && wanted(name));

        let mut messages = Vec::new();
        let mut bytes = 0;
        for some in names.chunks(QUEUES_AT_ONCE) {
            // Most queues have no match, and are asked side by side. Only the others' messages are read, in turn.
            let has_match = |queue: QueueRef| {
                let listing = Listing { start: start_in(&queue.name), ..listing.clone() };
                async move { Ok(queue.has_match(listing).await?.then_some(queue)) }
            };
            for queue in self.on_each(some, has_match).await?.into_iter().flatten() {
                let start = start_in(&queue.name);
                if messages.len() == listing.limit || bytes >= PAGE_BYTES {
                    return Ok(RecordPage {
                        messages,
                        cursor: Some(format!("{}:{start}", queue.name)),
                    });
                }
                let limit = listing.limit - messages.len();
                let part = Listing { start, limit, max_bytes: PAGE_BYTES, ..listing.clone() };
                let page = match queue.list(part).await {
                    Err(Error::NoSuchQueue(_)) => continue,
                    page => page?,
                };
                for mut record in page.messages {
                    record.queue = Some(queue.name.clone());
                    bytes += serde_json::to_vec(&record).expect("a record is JSON").len();
                    messages.push(record);
                }
                if let Some(next) = page.cursor {
                    return Ok(RecordPage {
                        messages,
                        cursor: Some(format!("{}:{next}", queue.name)),
                    });
                }
            }
        }
        Ok(RecordPage { messages, cursor: None })
    }
}
