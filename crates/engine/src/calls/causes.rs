//! Dead messages by what they died of. Errors are in the store alone, so this reads them, in bounded steps.

use std::cmp::Reverse;
use std::collections::HashMap;

use doggedly_core::{End, Selector, Seq, View};
use doggedly_wire::{Cause, Causes, Selection, State, limits};
use serde::{Deserialize, Serialize};

use super::cause_text::generalised;
use crate::call::{Call, LocalQueue};
use crate::error::Result;

const SHOWN: usize = 100;
/// Causes that first appear after so many others are not told apart.
const COUNTED: usize = 10_000;

/// A dead message, with its last error generalised, or else its reason.
struct Death {
    view: View,
    cause: String,
}

/// Those of these messages that are dead.
async fn deaths(queue: &LocalQueue<'_>, seqs: &[Seq]) -> Result<Vec<Death>> {
    let mut deaths = Vec::new();
    for step in seqs.chunks(limits::ENTRIES).map(<[Seq]>::to_vec) {
        let mut views: Vec<View> = queue
            .run(move |queue| {
                Ok(step.iter().filter_map(|&seq| queue.scheduler.view(seq)).collect())
            })
            .await?;
        views.retain(|view| view.state == State::Dead);
        let histories =
            queue.handle.store.histories(views.iter().map(|view| view.seq).collect()).await?;
        for (view, history) in views.into_iter().zip(histories) {
            if let Some(End::Dead(reason)) = view.progress.end() {
                let cause =
                    history.last_error.map_or(reason.to_string(), |error| generalised(&error));
                deaths.push(Death { view, cause });
            }
        }
    }
    Ok(deaths)
}

/// Those of these messages that are dead of this cause.
pub(super) async fn dead_of(
    cause: &str,
    queue: &LocalQueue<'_>,
    seqs: &[Seq],
) -> Result<Vec<View>> {
    let deaths = deaths(queue, seqs).await?.into_iter();
    Ok(deaths.filter(|death| death.cause == cause).map(|death| death.view).collect())
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CountCauses {
    /// Only so many of the earliest dead messages are read.
    pub(crate) among: Option<u64>,
}

impl Call for CountCauses {
    type Output = Causes;
    const NAME: &str = "causes";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Causes> {
        let dead = Selector::new(&Selection { state: Some(State::Dead), ..Selection::default() });
        // Messages that are sent meanwhile are left out, so that this comes to an end.
        let at_start =
            queue.run(|queue| Ok((queue.scheduler.horizon(), queue.scheduler.figures().counts)));
        let (horizon, counts) = at_start.await?;
        let most = self.among.unwrap_or(u64::MAX);
        let mut groups: HashMap<String, Cause> = HashMap::new();
        let mut total = 0;
        let mut next = Some(0);
        while let Some(start) = next.filter(|&start| start < horizon && total < most) {
            let dead = dead.clone();
            let limit = (most - total).min(limits::ENTRIES as u64) as usize;
            let selected =
                queue.run(move |queue| Ok(queue.scheduler.select(&dead, start, limit))).await?;
            next = selected.next;
            for Death { view, cause } in deaths(queue, &selected.seqs).await? {
                total += 1;
                if let Some(group) = groups.get_mut(&cause) {
                    group.count += 1;
                } else if groups.len() < COUNTED {
                    groups.insert(
                        cause.clone(),
                        Cause { cause, count: 1, example: view.id.to_string() },
                    );
                }
            }
        }
        let mut causes: Vec<Cause> = groups.into_values().collect();
        causes.sort_by(|a, b| (Reverse(a.count), &a.cause).cmp(&(Reverse(b.count), &b.cause)));
        causes.truncate(SHOWN);
        let others = total - causes.iter().map(|cause| cause.count).sum::<u64>();
        let unread = (total == most && counts.dead > total).then(|| counts.dead - total);
        Ok(Causes { causes, others, unread })
    }
}
