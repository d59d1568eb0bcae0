//! Looks into a log that is not going to be served.

use std::path::Path;
use std::sync::Arc;

use doggedly_core::Progress;
use doggedly_log::{Folder, Options, Survey};

use super::layout::{Part, QueueId};
use super::records::decode;
use crate::Error;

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
        if let Some(queue) = QueueId::of_space(space)
            && space == queue.space(Part::Messages)
        {
            live += survey.count(space).saturating_sub(count_ended(&survey, queue)?);
        }
    }
    Ok(live)
}

/// A message whose progress can't be read is not known to have ended.
fn count_ended(survey: &Survey, queue: QueueId) -> Result<usize, Error> {
    let mut ended = 0;
    survey.scan(queue.space(Part::Progress), |seq, value| {
        if let Ok(Progress { ending: Some(_), .. }) = decode(queue.key(Part::Progress, seq), value)
        {
            ended += 1;
        }
    })?;
    Ok(ended)
}
