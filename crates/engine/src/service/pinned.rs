//! The messages that a dry run has counted, as a text that its caller keeps. So no node need remember them.
//!
//! They are named by their ids. A queue that is deleted and made again gives out the same sequence numbers, but never the same ids.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::ops::Range;

use doggedly_core::Id;

use crate::error::{Error, Result};

/// The text has a part for each epoch, such as `5c1f0a77e3b2d940:0.10.5.1;`. After the epoch come two numbers for each
/// run of counters: how many lie before the run, and how many in it.
#[derive(Debug)]
pub(super) struct Pinned {
    /// By epoch, and in ascending order.
    counters: BTreeMap<u64, Vec<Range<u64>>>,
}

impl Pinned {
    pub(super) fn text_for(mut ids: Vec<Id>) -> String {
        ids.sort_unstable();
        let mut text = String::new();
        for of_epoch in ids.chunk_by(|one, next| one.epoch == next.epoch) {
            let mut separator = ':';
            let mut position = 0;
            write!(text, "{:x}", of_epoch[0].epoch).expect("memory takes any write");
            for run in of_epoch.chunk_by(|one, next| one.counter + 1 == next.counter) {
                let gap = run[0].counter - position;
                write!(text, "{separator}{gap}.{}", run.len()).expect("memory takes any write");
                separator = '.';
                position = run[0].counter + run.len() as u64;
            }
            text.push(';');
        }
        text
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let counters = text.split_terminator(';').map(read_part).collect::<Option<_>>();
        let counters = counters
            .ok_or_else(|| Error::invalid("pinned: give what a dry run with pin has given"))?;
        Ok(Self { counters })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.counters.is_empty()
    }

    pub(super) fn has(&self, id: Id) -> bool {
        let Some(runs) = self.counters.get(&id.epoch) else { return false };
        let index = runs.partition_point(|run| run.end <= id.counter);
        runs.get(index).is_some_and(|run| run.contains(&id.counter))
    }
}

/// An epoch, and its runs of counters.
fn read_part(text: &str) -> Option<(u64, Vec<Range<u64>>)> {
    let (epoch, numbers) = text.split_once(':')?;
    let mut numbers = numbers.split('.').map(|number| number.parse::<u64>().ok());
    let mut runs: Vec<Range<u64>> = Vec::new();
    while let Some(gap) = numbers.next() {
        let start = runs.last().map_or(0, |last| last.end).checked_add(gap?)?;
        runs.push(start..start.checked_add(numbers.next()??)?);
    }
    Some((u64::from_str_radix(epoch, 16).ok()?, runs))
}
