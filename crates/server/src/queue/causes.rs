//! Dead messages by what they died of. Errors are in the store alone, so this reads them, in bounded steps.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use doggedly_core::{End, Selector, Seq, View};
use doggedly_wire::{Cause, Causes, Selection, State, limits};

use super::QueueHandle;
use crate::error::Result;

const SHOWN: usize = 100;
/// Causes that first appear after so many others are not told apart.
const COUNTED: usize = 10_000;

/// An error without the ids, times and addresses that would make it a group of one. Short numbers, such as
/// a status, stay.
fn generalised(error: &str) -> String {
    let in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '-';
    let mut cause = String::new();
    for piece in error.split_inclusive(|letter| !in_word(letter)) {
        let word = piece.trim_end_matches(|letter| !in_word(letter));
        let is_id = word.len() > 3 && word.bytes().filter(u8::is_ascii_digit).count() > 1;
        cause.extend([if is_id { "*" } else { word }, &piece[word.len()..]]);
    }
    cause
}

impl QueueHandle {
    pub(crate) async fn causes(&self) -> Result<Causes> {
        let dead = Selector::new(&Selection { state: Some(State::Dead), ..Selection::default() });
        let (mut groups, mut total) = (HashMap::new(), 0);
        self.visit_dead(&self.select_all(&Arc::new(dead)).await?, |view, cause| {
            total += 1;
            if groups.len() < COUNTED || groups.contains_key(&cause) {
                groups.entry(cause).or_insert((0, view.id)).0 += 1;
            }
        })
        .await?;
        let mut causes: Vec<_> = groups
            .into_iter()
            .map(|(cause, (count, first))| Cause { cause, count, example: first.to_string() })
            .collect();
        causes.sort_by(|a, b| (Reverse(a.count), &a.cause).cmp(&(Reverse(b.count), &b.cause)));
        causes.truncate(SHOWN);
        Ok(Causes { others: total - causes.iter().map(|cause| cause.count).sum::<u64>(), causes })
    }

    /// Those of `seqs` that died of `wanted`.
    pub(super) async fn dead_of(&self, wanted: &str, seqs: &[Seq]) -> Result<Vec<Seq>> {
        let mut found = Vec::new();
        self.visit_dead(seqs, |view, cause| found.extend((cause == wanted).then_some(view.seq)))
            .await?;
        Ok(found)
    }

    async fn visit_dead(&self, seqs: &[Seq], mut visit: impl FnMut(View, String)) -> Result<()> {
        for step in seqs.chunks(limits::ENTRIES).map(<[Seq]>::to_vec) {
            let mut views: Vec<View> = self
                .run(move |live| Ok(step.iter().filter_map(|&seq| live.core.view(seq)).collect()))
                .await?;
            views.retain(|view| view.state == State::Dead);
            let histories =
                self.store.histories(views.iter().map(|view| view.seq).collect()).await?;
            for (view, history) in views.into_iter().zip(histories) {
                if let Some(End::Dead(reason)) = view.progress.end() {
                    visit(
                        view,
                        history.last_error.map_or(reason.to_string(), |error| generalised(&error)),
                    );
                }
            }
        }
        Ok(())
    }
}

#[test]
fn ids_and_times_do_not_split_a_cause_and_a_status_does() {
    let error = "HTTP 500: order 48213 (9f1c2a7e-77aa) isn't utf-8 é at 2026-01-02T10";
    assert_eq!(generalised(error), "HTTP 500: order * (*) isn't utf-8 é at *");
}
