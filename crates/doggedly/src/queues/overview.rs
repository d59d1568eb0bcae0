//! `queues`: one line for each queue.

use anyhow::Result;
use doggedly_client::{Client, Page, QueueInfo, QueuePage};

use super::show::status;
use crate::options::Remote;
use crate::output;

/// All queues of a server, from as many pages as that takes.
pub(super) async fn all(client: &Client) -> Result<Vec<QueueInfo>> {
    let mut queues = Vec::new();
    let mut page = Page::largest();
    loop {
        let found = client.queues(&page).await?;
        queues.extend(found.queues);
        page.cursor = found.cursor;
        if page.cursor.is_none() {
            return Ok(queues);
        }
    }
}

pub(crate) async fn list(remote: &Remote) -> Result<()> {
    let queues = all(&remote.client()?).await?;
    if remote.json {
        return output::json(&QueuePage { queues, cursor: None });
    }
    if queues.is_empty() {
        return output::say("no queues yet; `doggedly send QUEUE BODY` makes one");
    }
    output::headed(
        "QUEUE SCHEDULED BLOCKED READY LEASED RETRYING ACCEPTED DEAD OLDEST STATUS",
        queues.iter().map(row),
    )
}

fn row(queue: &QueueInfo) -> Vec<String> {
    let counts = queue.counts;
    let oldest = if queue.oldest_age_seconds > 0.0 {
        output::duration(queue.oldest_age_seconds)
    } else {
        "-".into()
    };
    vec![
        queue.name.clone(),
        counts.scheduled.to_string(),
        counts.blocked.to_string(),
        counts.ready.to_string(),
        counts.leased.to_string(),
        counts.retrying.to_string(),
        counts.accepted.to_string(),
        counts.dead.to_string(),
        oldest,
        status(queue).into(),
    ]
}
