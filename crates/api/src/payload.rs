//! Reads a request's body, within the limits on its size, its time and the server's memory.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use doggedly_engine::{Error, Memory, PEER_BYTES, Purpose, Reservation, Result};
use doggedly_wire::limits::REQUEST_BYTES;
use doggedly_wire::{Code, Size};
use http_body_util::{BodyExt, Limited};
use tokio::time::{Instant, timeout, timeout_at};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Room for the whole of a body is kept for this long. After that only what has come counts, so that senders who
/// are slow or silent can't hold the budget.
const ROOM_IS_KEPT_FOR: Duration = Duration::from_secs(2);

/// A request's body, with the memory that is reserved for it.
pub struct Payload {
    /// All of the body.
    pub bytes: Vec<u8>,
    /// Keep it until the request's calls have ended.
    pub memory: Reservation,
}

impl Payload {
    pub(crate) async fn of_user(body: Body, memory: &Arc<Memory>) -> Result<Self> {
        Self::of_up_to(REQUEST_BYTES, body, memory).await
    }

    /// Reads a body of up to `limit` bytes.
    pub async fn of_up_to(limit: usize, body: Body, memory: &Arc<Memory>) -> Result<Self> {
        Self::read(body, limit, memory, Purpose::Body).await
    }

    pub(crate) async fn of_peer(body: Body, memory: &Arc<Memory>) -> Result<Self> {
        Self::read(body, PEER_BYTES, memory, Purpose::PeerCall).await
    }

    async fn read(
        mut body: Body,
        limit: usize,
        memory: &Arc<Memory>,
        purpose: Purpose,
    ) -> Result<Self> {
        let read = Self::read_to_end(&mut body, limit, memory, purpose).await;
        if read.as_ref().is_err_and(|error| error.code() != Code::Timeout) {
            // Many clients read no reply until they have sent everything, so let them, for a while.
            let mut rest = Limited::new(body, 4 * REQUEST_BYTES);
            tokio::spawn(timeout(BODY_TIMEOUT, async move {
                while let Some(Ok(_)) = rest.frame().await {}
            }));
        }
        read
    }

    async fn read_to_end(
        body: &mut Body,
        limit: usize,
        memory: &Arc<Memory>,
        purpose: Purpose,
    ) -> Result<Self> {
        let too_large = || {
            Error::new(
                Code::TooLarge,
                format!("the request is larger than the limit of {}", Size(limit as u64)),
            )
        };
        let announced = usize::try_from(body.size_hint().lower())
            .ok()
            .filter(|&bytes| bytes <= limit)
            .ok_or_else(too_large)?;
        let memory = memory.reserve(announced, purpose).await?;
        let mut payload = Self { bytes: Vec::with_capacity(announced), memory };

        let began = Instant::now();
        let mut is_room_kept = true;
        while !body.is_end_stream() {
            let deadline = began + if is_room_kept { ROOM_IS_KEPT_FOR } else { BODY_TIMEOUT };
            let chunk = match timeout_at(deadline, body.frame()).await {
                Ok(None) => break,
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(error))) => {
                    return Err(Error::invalid(format!(
                        "the request's body can't be read: {error}"
                    )));
                }
                Err(_) if is_room_kept => {
                    is_room_kept = false;
                    payload.memory.lower_to(payload.bytes.len());
                    continue;
                }
                Err(_) => {
                    let message =
                        format!("the request's body took more than {BODY_TIMEOUT:?} to arrive");
                    return Err(Error::new(Code::Timeout, message));
                }
            };
            let length = payload.bytes.len() + chunk.len();
            if length > limit {
                return Err(too_large());
            }
            payload.memory.cover(length, purpose)?;
            payload.bytes.extend_from_slice(&chunk);
        }
        Ok(payload)
    }
}
