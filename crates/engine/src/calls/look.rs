//! A queue's settings and figures, and its lanes.

use doggedly_wire::{LaneInfo, QueueInfo};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
use crate::error::Result;

/// The queue as it is after all that was done to it before. It waits for a load.
#[derive(Serialize, Deserialize)]
pub(crate) struct Describe;

impl Call for Describe {
    type Output = QueueInfo;
    const NAME: &str = "describe";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<QueueInfo> {
        queue.run(|queue| Ok(queue.info())).await
    }
}

/// The queue as of its last commit. Its task is not asked, so a list doesn't wait for one that is loading or busy.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summarize {
    pub(crate) is_brief: bool,
}

impl Call for Summarize {
    type Output = QueueInfo;
    const NAME: &str = "summarize";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<QueueInfo> {
        let handle = &queue.handle;
        if !handle.store.is_held() {
            // Another node may have changed it since. Once woken, the task sees that and ends.
            handle.wake().await?;
        }
        let status = handle.status();
        let now = queue.host.registry.setup.clock.now();
        Ok(if self.is_brief {
            status.brief_info(&handle.name, now)
        } else {
            status.info(&handle.name, now)
        })
    }
}

/// Lanes, largest backlog first.
#[derive(Serialize, Deserialize)]
pub(crate) struct ListLanes {
    /// The backlog and the name of the last lane of the page before.
    pub(crate) after: Option<(u64, String)>,
    pub(crate) limit: usize,
}

impl Call for ListLanes {
    type Output = Vec<LaneInfo>;
    const NAME: &str = "lanes";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        let after = self.after.clone();
        let limit = self.limit;
        queue
            .run(move |queue| {
                Ok(queue
                    .scheduler
                    .lanes(after.as_ref().map(|(backlog, name)| (*backlog, name.as_str())), limit))
            })
            .await
    }
}
