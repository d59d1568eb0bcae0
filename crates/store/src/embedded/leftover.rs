//! Looks into a log that is not going to be served.

use std::path::Path;
use std::sync::Arc;

use doggedly_core::Progress;
use doggedly_log::{Folder, Options, Survey};

use super::layout::{Part, QueueId};
use crate::Error;
use crate::encoding::Encoded;

/// How many messages in a folder have yet to end. This reads all of it, and changes nothing.
pub fn live_messages_in(path: &Path, options: Options) -> Result<usize, Error> {
    if !Folder::has_log(path)? {
        return Ok(0);
    }
    let survey = Survey::take(Arc::new(Folder::open(path)?), options, &mut |_, _| {})?;
    if let Some(loss) = survey.losses.first() {
        return Err(loss.error.clone().into());
    }
    let mut live = 0;
    for space in survey.spaces() {
        let Some(queue) =
            QueueId::of_space(space).filter(|queue| queue.space(Part::Messages) == space)
        else {
            continue;
        };
        let mut ended = 0;
        survey.scan(queue.space(Part::Progress), |_, mut bytes| {
            ended += usize::from(
                Progress::take(&mut bytes).is_some_and(|progress| progress.ending.is_some()),
            );
        })?;
        live += survey.count(space).saturating_sub(ended);
    }
    Ok(live)
}
