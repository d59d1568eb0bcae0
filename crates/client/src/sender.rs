//! Has single sends share requests, and repeats a request whose reply was lost.
//!
//! Each queue has one request under way at a time, and whatever is sent meanwhile goes in the next. The requests are
//! numbered, so the queue adds nothing for a repeat.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use doggedly_wire::{ApiError, Code, Message, RawJson, RequestNumber, Results, Sent, limits};
use reqwest::Method;
use serde::Serialize;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use crate::error::Error;
use crate::transport::{ATTEMPT_TIMEOUT, Transport, with_json};

/// How long a request is repeated. That outlasts a failover under the default `cluster.lease`.
const PATIENCE: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(200);
/// A request takes no further message beyond this.
const BYTES_PER_REQUEST: usize = 8 << 20;

#[derive(Debug)]
pub(crate) struct Sender {
    transport: Transport,
    name: String,
    last_number: AtomicU64,
    /// For each queue that has a request under way, the sends that wait for the next.
    lines: Mutex<HashMap<String, VecDeque<Waiting>>>,
}

#[derive(Debug)]
struct Waiting {
    message: RawJson,
    since: Instant,
    reply: oneshot::Sender<Result<Sent, Error>>,
}

#[derive(Serialize)]
struct Request<'a> {
    request: &'a RequestNumber,
    messages: &'a [&'a RawJson],
}

/// The right to make one queue's requests.
struct Turn {
    sender: Arc<Sender>,
    queue: String,
    is_over: bool,
}

impl Sender {
    pub(crate) fn new(transport: Transport) -> Self {
        // The hasher's keys come from the system's randomness.
        let random = || std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        let name = format!("{:016x}{:016x}", random(), random());
        Self { transport, name, last_number: AtomicU64::new(0), lines: Mutex::default() }
    }

    fn lines(&self) -> MutexGuard<'_, HashMap<String, VecDeque<Waiting>>> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The queue's name has been checked.
    pub(crate) async fn send(
        self: &Arc<Self>,
        queue: &str,
        message: &Message,
    ) -> Result<Sent, Error> {
        let message = RawJson::new(message).expect("a message is JSON");
        let (reply, replied) = oneshot::channel();
        let waiting = Waiting { message, since: Instant::now(), reply };
        let is_first = {
            let mut lines = self.lines();
            let is_first = !lines.contains_key(queue);
            lines.entry(queue.into()).or_default().push_back(waiting);
            is_first
        };
        if is_first {
            // On a task of its own, so that a caller who gives up takes no other's send along.
            tokio::spawn(Turn { sender: self.clone(), queue: queue.into(), is_over: false }.run());
        }
        let cut_off =
            || self.transport.interrupted("the runtime that made the request has shut down".into());
        replied.await.unwrap_or_else(|_| Err(cut_off()))
    }

    /// Makes a request until it is answered, or the patience has run out.
    async fn deliver(
        &self,
        queue: &str,
        batch: &[Waiting],
    ) -> Result<Vec<Result<Sent, ApiError>>, Error> {
        let messages: Vec<&RawJson> = batch.iter().map(|waiting| &waiting.message).collect();
        let mut number =
            RequestNumber::new(&self.name, self.last_number.fetch_add(1, Ordering::Relaxed) + 1);
        let began = Instant::now();
        let mut lost_reply = None;
        loop {
            let request =
                self.transport.request(Method::POST, &format!("/v1/queues/{queue}/messages"));
            let request = with_json(request, &Request { request: &number, messages: &messages });
            let error = match self
                .transport
                .send::<Results<Sent>>(request.timeout(ATTEMPT_TIMEOUT))
                .await
            {
                Ok(reply) => {
                    self.transport.check_count(reply.results.len(), batch.len())?;
                    return Ok(reply.results.into_iter().map(Into::into).collect());
                }
                Err(error) => error,
            };
            let had_no_effect = matches!(error, Error::Unreachable { .. });
            let is_worth_repeating = error.is_passing() && self.transport.has_reached_a_server();
            if !is_worth_repeating || began.elapsed() >= PATIENCE {
                // The caller must not take the last try's error for proof that nothing was sent.
                let says_nothing_of_earlier_tries = had_no_effect || error.is(Code::Conflict);
                return Err(lost_reply.filter(|_| says_nothing_of_earlier_tries).unwrap_or(error));
            }
            if !had_no_effect {
                lost_reply = Some(error);
            }
            sleep(RETRY_AFTER).await;
            number.age = lost_reply.as_ref().map(|_| began.elapsed().into());
        }
    }
}

impl Turn {
    async fn run(mut self) {
        while let Some(batch) = self.next_batch() {
            match self.sender.deliver(&self.queue, &batch).await {
                Ok(results) => {
                    for (waiting, result) in batch.into_iter().zip(results) {
                        let _caller_has_gone = waiting.reply.send(result.map_err(Error::Refused));
                    }
                }
                Err(error) => {
                    for waiting in batch.into_iter().chain(self.take_overdue()) {
                        let _caller_has_gone = waiting.reply.send(Err(error.clone()));
                    }
                }
            }
        }
    }

    /// `None` ends the turn, under the same lock that found the line empty.
    fn next_batch(&mut self) -> Option<Vec<Waiting>> {
        let mut lines = self.sender.lines();
        let line = lines.get_mut(&self.queue)?;
        let mut batch: Vec<Waiting> = Vec::new();
        let mut bytes = 0;
        while batch.len() < limits::ENTRIES
            && let Some(waiting) = line.pop_front_if(|next| {
                batch.is_empty() || bytes + next.message.as_str().len() <= BYTES_PER_REQUEST
            })
        {
            if !waiting.reply.is_closed() {
                bytes += waiting.message.as_str().len();
                batch.push(waiting);
            }
        }
        if batch.is_empty() {
            lines.remove(&self.queue);
            self.is_over = true;
            return None;
        }
        Some(batch)
    }

    /// The sends that have waited out the whole patience behind a request that has failed.
    fn take_overdue(&self) -> Vec<Waiting> {
        let mut lines = self.sender.lines();
        let Some(line) = lines.get_mut(&self.queue) else { return Vec::new() };
        std::iter::from_fn(|| line.pop_front_if(|next| next.since.elapsed() >= PATIENCE)).collect()
    }
}

/// A task is dropped when its runtime shuts down. The next send, on another runtime, must begin a turn of its own.
impl Drop for Turn {
    fn drop(&mut self) {
        if !self.is_over {
            self.sender.lines().remove(&self.queue);
        }
    }
}
