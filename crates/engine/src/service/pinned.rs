//! The messages that a dry run has counted, as a text that its caller keeps. So no node need remember them.

use std::fmt::Write;
use std::ops::Range;

use doggedly_core::Seq;

use crate::error::{Error, Result};

/// The text has two numbers for each run of messages, each followed by a dot: how many lie before the run, and how many in it.
#[derive(Debug)]
pub(super) struct Pinned {
    /// In ascending order.
    runs: Vec<Range<Seq>>,
}

impl Pinned {
    /// `seqs` are in ascending order.
    pub(super) fn text_for(seqs: &[Seq]) -> String {
        let mut text = String::new();
        let mut position = 0;
        for run in seqs.chunk_by(|one, next| one + 1 == *next) {
            write!(text, "{}.{}.", run[0] - position, run.len()).expect("memory takes any write");
            position = run[0] + run.len() as u64;
        }
        text
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        Self::read(text)
            .ok_or_else(|| Error::invalid("pinned: give what a dry run with pin has given"))
    }

    fn read(text: &str) -> Option<Self> {
        let mut numbers = text.split_terminator('.').map(|number| number.parse::<u64>().ok());
        let mut runs: Vec<Range<Seq>> = Vec::new();
        while let Some(gap) = numbers.next() {
            let start = runs.last().map_or(0, |last| last.end).checked_add(gap?)?;
            runs.push(start..start.checked_add(numbers.next()??)?);
        }
        Some(Self { runs })
    }

    pub(super) fn has(&self, seq: Seq) -> bool {
        let index = self.runs.partition_point(|run| run.end <= seq);
        self.runs.get(index).is_some_and(|run| run.contains(&seq))
    }
}
