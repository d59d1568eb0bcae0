//! A queue's settings and figures, its lanes, and its last hour.

use doggedly_core::LaneListing;
use doggedly_wire::{LaneInfo, QueueInfo, Trend};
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

#[derive(Serialize, Deserialize)]
pub(crate) struct ListLanes(pub(crate) LaneListing);

impl Call for ListLanes {
    type Output = Vec<LaneInfo>;
    const NAME: &str = "lanes";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        queue.run_with(&mut self.0, |listing, queue| Ok(queue.scheduler.lanes(&listing))).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReadTrend;

impl Call for ReadTrend {
    type Output = Trend;
    const NAME: &str = "trend";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Trend> {
        queue.run(|queue| Ok(queue.trend())).await
    }
}
