//! Carries outboxes' positions through an export and an import.

use doggedly_core::Queue;
use doggedly_engine::{ExportedPosition, Positions};
use doggedly_outbox::sweep;

#[derive(Debug)]
pub(crate) struct OutboxPositions;

fn parse(
    ExportedPosition(name, text): ExportedPosition,
) -> Result<sweep::ExportedPosition, String> {
    (name, text).try_into()
}

impl Positions for OutboxPositions {
    fn export(&self, queue: &Queue) -> Vec<ExportedPosition> {
        let marks =
            sweep::ExportedPosition::all_of(queue).into_iter().map(<(String, String)>::from);
        marks.map(|(name, text)| ExportedPosition(name, text)).collect()
    }

    fn check(&self, position: &ExportedPosition) -> Result<(), String> {
        parse(position.clone()).map(drop)
    }

    fn import(&self, queue: &mut Queue, position: ExportedPosition) {
        parse(position).expect("it was checked").import(queue);
    }
}
