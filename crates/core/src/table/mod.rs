//! A queue's messages in memory.
//!
//! A message is a row of numbers, and a row takes only the bytes by which it differs from its neighbours. So a message that
//! only waits takes about 8 bytes here, and 16 more for each key. Its progress, once it has one, is kept beside the rows.

mod columns;
mod extras;
mod slot;
mod tracked;
mod types;

use doggedly_dense::RowMap;

use self::columns::{COLUMNS, Column};
pub(crate) use self::columns::{Kept, Standing, first_due};
use self::extras::Extras;
pub(crate) use self::slot::Slot;
use self::tracked::TrackedProgress;
use crate::clock_step::ClockStep;
use crate::id::LaneId;
use crate::{Keys, Metadata, Progress, Seq, Time};

const IS_THERE: &str = "an index names only messages that are in the table";

#[derive(Debug, Default)]
pub(crate) struct Table {
    rows: RowMap<COLUMNS>,
    extras: Extras,
    has_had_keys: bool,
}

impl Table {
    #[inline(always)]
    pub(crate) fn get(&self, seq: Seq) -> Option<Slot<'_>> {
        Some(Slot::new(&self.extras, seq, self.rows.get(seq)?))
    }

    /// A message that is known to be there.
    #[inline]
    pub(crate) fn slot(&self, seq: Seq) -> Slot<'_> {
        self.get(seq).expect(IS_THERE)
    }

    #[inline]
    pub(crate) fn has(&self, seq: Seq) -> bool {
        self.rows.get(seq).is_some()
    }

    /// Whether any message has ever had a key or a tag.
    pub(crate) fn has_had_keys(&self) -> bool {
        self.has_had_keys
    }

    /// The messages from `start` on, in the order sent.
    pub(crate) fn iter_from(&self, start: Seq) -> impl Iterator<Item = (Seq, Slot<'_>)> {
        self.rows.iter_from(start).map(|(seq, row)| (seq, Slot::new(&self.extras, seq, row)))
    }

    /// Adds a message. Its [`Standing`] says nothing until it is set.
    pub(crate) fn insert(
        &mut self,
        seq: Seq,
        metadata: &Metadata,
        lane: LaneId,
        progress: Option<Progress>,
        now: Time,
    ) {
        let type_number = self.extras.types.add_use(metadata.message_type.as_ref());
        self.rows.insert(seq, &columns::row(metadata, lane, type_number, now));
        self.has_had_keys |= metadata.keys != Keys::default();
        if let Some(progress) = progress {
            self.extras.progresses.insert(seq, TrackedProgress::new(progress));
        }
        if let Some(provenance) = &metadata.provenance {
            self.extras.provenances.insert(seq, provenance.clone());
        }
    }

    pub(crate) fn remove(&mut self, seq: Seq) {
        let type_number = self.rows.remove(seq, |row| row.get(Column::Type as usize));
        self.extras.types.remove_use(type_number.expect(IS_THERE));
        self.extras.progresses.remove(seq);
        self.extras.provenances.remove(seq);
    }

    #[inline]
    fn set(&mut self, seq: Seq, column: Column, number: u64) {
        self.rows.get_mut(seq).expect(IS_THERE).set(column as usize, number);
    }

    #[inline]
    pub(crate) fn set_standing(&mut self, seq: Seq, standing: Standing) {
        self.set(seq, Column::Standing, standing.to_number());
    }

    /// A message's progress, to change. If nothing has happened to the message, it gets its initial progress.
    #[inline]
    pub(crate) fn tracked_mut(&mut self, seq: Seq) -> &mut TrackedProgress {
        let rows = &self.rows;
        self.extras.progresses.get_or_insert_with(seq, || {
            TrackedProgress::new(slot::initial_progress(rows.get(seq).expect(IS_THERE)))
        })
    }

    pub(crate) fn progress_mut(&mut self, seq: Seq) -> &mut Progress {
        &mut self.tracked_mut(seq).progress
    }

    /// Sets the first due time as a load would under the new clock, since a creation counts only up to the present.
    pub(crate) fn move_origin(&mut self, seq: Seq, step: ClockStep) {
        let slot = self.slot(seq);
        if Time::floor(slot.created_at()) > step.to && slot.origin() <= step.to {
            return; // The creation is in the future still, and the origin is as good as any.
        }
        let origin = first_due(slot.created_at(), slot.run_at(), step.to);
        self.set(seq, Column::Origin, origin.millis());
    }

    pub(crate) fn move_set_times(&mut self, seq: Seq, step: ClockStep) {
        if let Some(tracked) = self.extras.progresses.get_mut(seq) {
            tracked.due_set_at = step.moment(tracked.due_set_at);
            tracked.lease_set_at = step.moment(tracked.lease_set_at);
        }
    }
}
