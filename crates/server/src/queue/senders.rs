//! Sends that can be repeated safely without dedup keys.
//!
//! A sender names itself and numbers its requests. The queue keeps the results of each sender's last request,
//! in the same commit as its messages, and answers a repeat from those.

use doggedly_core::{Message, Queue, Time};
use doggedly_wire::{Code, Entry, RequestNumber, Sent, Span};
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, into_entry};

const PREFIX: &str = "sender ";
/// How long a sender is remembered after its last request, and how many are.
const REMEMBERED_FOR: Span = Span::from_secs(24 * 3600);
const MAX_SENDERS: usize = 1000;

/// The front of a sender's mark. The results follow on a line of their own.
#[derive(Serialize, Deserialize)]
struct Last {
    number: u64,
    at: Time,
}

fn read_mark(mark: &str) -> Option<(Last, &str)> {
    let (last, results) = mark.split_once('\n')?;
    Some((serde_json::from_str(last).ok()?, results))
}

/// Sends each message that is valid.
pub(crate) fn send(queue: &mut Queue, messages: Vec<Result<Message>>) -> Vec<Entry<Sent>> {
    let send_one = |message: Result<Message>| {
        let sent = queue.send(message?)?;
        Ok(Sent { id: sent.id.to_string(), state: sent.state, duplicate: sent.duplicate })
    };
    messages.into_iter().map(send_one).map(into_entry).collect()
}

/// The same, unless the queue has had this request before.
pub(crate) fn send_once(
    queue: &mut Queue,
    request: &RequestNumber,
    messages: Vec<Result<Message>>,
) -> Result<Vec<Entry<Sent>>> {
    let name = format!("{PREFIX}{}", request.sender);
    match queue.mark(&name).and_then(read_mark) {
        Some((last, results)) if last.number == request.number => {
            return serde_json::from_str(results)
                .map_err(|error| Error::unavailable(error.to_string()));
        }
        Some((last, _)) if last.number > request.number => {
            let cause = format!("request.number: this sender has gone on to {}", last.number);
            return Err(Error::new(Code::Conflict, cause));
        }
        Some(_) => {}
        None => make_room(queue),
    }
    let results = send(queue, messages);
    let last = Last { number: request.number, at: queue.now() };
    queue.set_mark(&name, format!("{}\n{}", serde_json::json!(last), serde_json::json!(results)));
    Ok(results)
}

/// Forgets the senders that have been silent for long, and the longest silent one if there are too many.
fn make_room(queue: &mut Queue) {
    let marks = queue.marks().filter(|(name, _)| name.starts_with(PREFIX));
    let mut senders: Vec<(Time, String)> =
        marks.filter_map(|(name, mark)| Some((read_mark(mark)?.0.at, name.to_string()))).collect();
    senders.sort();
    let too_many = (senders.len() + 1).saturating_sub(MAX_SENDERS);
    for (place, (at, name)) in senders.into_iter().enumerate() {
        if place < too_many || at + REMEMBERED_FOR < queue.now() {
            queue.remove_mark(&name);
        }
    }
}
