//! Sending messages.
//!
//! A send can be made safe to repeat without dedup keys: its sender names itself and numbers its requests. The queue
//! keeps the results of each sender's last request, in the same commit as its messages, and answers a repeat from those.

use doggedly_core::{Admitted, Queue, Time};
use doggedly_store::WriteKind;
use doggedly_wire::{ApiError, Code, Entry, RequestNumber, Sent, Span, Timestamp};
use serde::{Deserialize, Serialize};

use crate::call::{Call, LocalQueue};
use crate::error::{Error, Result};
use crate::portable::Portable;
use crate::queue::{EarlySends, QueueState};

const PREFIX: &str = "sender ";
/// How long a sender is remembered after its last request, and how many are.
const REMEMBERED_FOR: Span = Span::from_secs(24 * 3600);
const MAX_SENDERS: usize = 1000;
/// A repeat's `age` is as of when it was sent. It may have taken this long to get here.
const LONGEST_TRIP: Span = Span::from_secs(60);

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct SendMessages {
    /// An entry that was refused when it was read keeps its place among the results.
    pub(crate) messages: Vec<Result<Portable, ApiError>>,
    pub(crate) request: Option<RequestNumber>,
    pub(crate) creates_queue: bool,
}

impl Call for SendMessages {
    type Output = Vec<Entry<Sent>>;
    const NAME: &str = "send";
    const WRITE_KIND: Option<WriteKind> = Some(WriteKind::Growth);

    fn creates_queue(&self) -> bool {
        self.creates_queue
    }

    async fn run(&mut self, queue: &LocalQueue<'_>) -> Result<Self::Output> {
        queue.handle.run(self, Self::send, Some(Self::send_early), queue.memory.cloned()).await
    }
}

impl SendMessages {
    fn send(mut self, queue: &mut QueueState) -> Result<Vec<Entry<Sent>>> {
        queue.check_room_to_grow()?;
        self.date(queue.timestamp());
        match &self.request {
            Some(request) => send_once(&mut queue.scheduler, request, self.messages),
            None => Ok(send_each(&mut queue.scheduler, self.messages)),
        }
    }

    /// Sends all of its messages to a queue that is still loading, or else none.
    fn send_early(mut self, early: &mut EarlySends) -> Result<Vec<Entry<Sent>>, Self> {
        self.date(early.now.timestamp());
        let mut valid = self.messages.iter().flatten();
        if self.request.is_some() || !valid.all(|message| early.intake.takes(&message.0, early.now))
        {
            return Err(self);
        }
        let results = self
            .messages
            .into_iter()
            .map(|message| Ok(sent(early.intake.send(message?.0, early.now))));
        Ok(results.map(Entry::from).collect())
    }

    /// The node that took the request has dated its messages, and its clock may differ from the owner's. Sends through
    /// different nodes would then be due in another order than they were made in.
    fn date(&mut self, now: Timestamp) {
        for Portable(message) in self.messages.iter_mut().flatten() {
            message.metadata.date(now);
        }
    }
}

fn sent(admitted: Admitted) -> Sent {
    Sent {
        id: admitted.id.text(),
        state: admitted.state,
        duplicate: admitted.duplicate,
        replaced: admitted.replaced.then_some(true),
    }
}

fn send_each(queue: &mut Queue, messages: Vec<Result<Portable, ApiError>>) -> Vec<Entry<Sent>> {
    let results =
        messages.into_iter().map(|message| Ok(sent(queue.send(message?.0).map_err(Error::from)?)));
    results.map(Entry::from).collect()
}

/// The front of a sender's mark. The results follow on a line of their own.
#[derive(Serialize, Deserialize)]
struct LastRequest {
    number: u64,
    at: Time,
}

fn read_mark(mark: &str) -> Option<(LastRequest, &str)> {
    let (last, results) = mark.split_once('\n')?;
    Some((serde_json::from_str(last).ok()?, results))
}

/// Sends each message, unless the queue has had this request before.
fn send_once(
    queue: &mut Queue,
    request: &RequestNumber,
    messages: Vec<Result<Portable, ApiError>>,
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
        None => {
            let senders = senders_by_silence(queue);
            refuse_if_forgotten(request, &senders, queue.now())?;
            make_room(queue, senders);
        }
    }
    let results = send_each(queue, messages);
    let last = LastRequest { number: request.number, at: queue.now() };
    queue.set_mark(&name, format!("{}\n{}", serde_json::json!(last), serde_json::json!(results)));
    Ok(results)
}

/// The time of each sender's last request and the name of its mark, the longest silent first.
fn senders_by_silence(queue: &Queue) -> Vec<(Time, String)> {
    let marks = queue.marks().filter(|(name, _)| name.starts_with(PREFIX));
    let mut senders: Vec<(Time, String)> =
        marks.filter_map(|(name, mark)| Some((read_mark(mark)?.0.at, name.to_string()))).collect();
    senders.sort();
    senders
}

/// A repeat from an unknown sender is taken only if its first try can't have been applied and forgotten.
fn refuse_if_forgotten(
    request: &RequestNumber,
    senders: &[(Time, String)],
    now: Time,
) -> Result<()> {
    let Some(age) = request.age else { return Ok(()) };
    // Whoever was forgotten had been silent for at least this long.
    let least_silence = match senders.first() {
        Some(&(oldest, _)) if senders.len() >= MAX_SENDERS => now.since(oldest).min(REMEMBERED_FOR),
        _ => REMEMBERED_FOR,
    };
    if age.duration() + LONGEST_TRIP.duration() < least_silence.duration() {
        return Ok(());
    }
    let cause = format!(
        "request.age: the queue remembers its {MAX_SENDERS} latest senders for a day, and can't tell whether this request was applied; \
         give messages a dedup_key"
    );
    Err(Error::new(Code::Conflict, cause))
}

/// Forgets the senders that have been silent for long, and the longest silent one if there are too many.
fn make_room(queue: &mut Queue, senders: Vec<(Time, String)>) {
    let too_many = (senders.len() + 1).saturating_sub(MAX_SENDERS);
    for (place, (at, name)) in senders.into_iter().enumerate() {
        if place < too_many || at + REMEMBERED_FOR < queue.now() {
            queue.remove_mark(&name);
        }
    }
}
