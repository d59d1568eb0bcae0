//! Why a row stays in its table.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Its queue is at `limits.messages`, or another pass has got there first.
    QueueBusy,
    /// Its queue can't be given rows, for this reason.
    QueueAway(String),
    /// Another transaction has it locked.
    Locked,
    /// An earlier row with its order key is dead.
    BehindDeadRow,
    /// It can't be taken out of the table, for this reason.
    Stuck(String),
    /// The pass spent its time on finding other rows that are stuck.
    Untried,
}

impl Obstacle {
    pub(super) const SHORTEST_PAUSE: Duration = Duration::from_millis(50);

    /// Whether it holds up all later rows of the queue, and not just those of the row's order key.
    pub(super) fn stops_queue(&self) -> bool {
        matches!(self, Self::QueueBusy | Self::QueueAway(_))
    }

    /// The longest that a row waits before it is tried again.
    pub(super) fn longest_pause(&self) -> Duration {
        match self {
            Self::QueueBusy | Self::QueueAway(_) => Duration::from_millis(250),
            Self::Locked | Self::Untried => Duration::from_secs(1),
            Self::BehindDeadRow | Self::Stuck(_) => Duration::from_secs(5),
        }
    }

    /// How long it must last to be worth a person's attention. A full queue has its own metric.
    pub(super) fn reported_after(&self) -> Option<Duration> {
        match self {
            Self::QueueBusy => None,
            Self::QueueAway(_) => Some(Duration::from_secs(3)),
            Self::Locked | Self::Untried => Some(Duration::from_secs(30)),
            Self::BehindDeadRow | Self::Stuck(_) => Some(Duration::ZERO),
        }
    }

    /// The cause and the way out, for the log.
    pub(super) fn explain(&self, queue: &str) -> String {
        match self {
            Self::QueueBusy => format!("queue {queue:?} is full"),
            Self::QueueAway(cause) => format!("queue {queue:?} can't take its rows: {cause}"),
            Self::Locked => "it can't be locked; end the transaction that holds it, \
                or have row-level security let this role update it"
                .into(),
            Self::BehindDeadRow => format!(
                "a row with its order key is in doggedly.outbox_dead; mend and replay that row, \
                 delete it, or set on_dead = \"continue\" on queue {queue:?}"
            ),
            Self::Stuck(cause) => cause.clone(),
            Self::Untried => {
                "there is no time to try it, for all the other rows that are stuck".into()
            }
        }
    }
}
