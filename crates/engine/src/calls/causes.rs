//! Dead messages by what they died of. Errors are in the store alone, so this reads them, in bounded steps.

use std::cmp::Reverse;
use std::collections::HashMap;

use doggedly_core::{End, Selector, Seq, View};
use doggedly_wire::{Cause, Causes, Selection, State, limits};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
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

/// A dead message, with its last error generalised, or else its reason.
pub(super) struct Death {
    pub(super) view: View,
    pub(super) cause: String,
}

/// Those of these messages that are dead.
pub(super) async fn deaths(queue: &LocalQueue<'_>, seqs: &[Seq]) -> Result<Vec<Death>> {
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

#[derive(Serialize, Deserialize)]
pub(crate) struct CountCauses;

impl Call for CountCauses {
    type Output = Causes;
    const NAME: &str = "causes";

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Causes> {
        let dead = Selector::new(&Selection { state: Some(State::Dead), ..Selection::default() });
        // Messages that are sent meanwhile are left out, so that this comes to an end.
        let horizon = queue.run(|queue| Ok(queue.scheduler.horizon())).await?;
        let mut groups: HashMap<String, Cause> = HashMap::new();
        let mut total = 0;
        let mut next = Some(0);
        while let Some(start) = next.filter(|&start| start < horizon) {
            let dead = dead.clone();
            let selected = queue
                .run(move |queue| Ok(queue.scheduler.select(&dead, start, limits::ENTRIES)))
                .await?;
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
        Ok(Causes { others: total - causes.iter().map(|cause| cause.count).sum::<u64>(), causes })
    }
}

#[test]
fn ids_and_times_do_not_split_a_cause_and_a_status_does() {
    let error = "HTTP 500: order 48213 (9f1c2a7e-77aa) isn't utf-8 é at 2026-01-02T10";
    assert_eq!(generalised(error), "HTTP 500: order * (*) isn't utf-8 é at *");
}
