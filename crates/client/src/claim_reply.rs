//! A claim that may also settle, and its reply.

use doggedly_wire::{ApiError, Claimed, Delivery, Report, Settled, Span};
use reqwest::RequestBuilder;

use crate::error::Error;
use crate::transport::{REQUEST_TIMEOUT, Transport};

/// What came of a claim and of the reports that it carried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClaimReply {
    /// The messages that are now leased.
    pub messages: Vec<Delivery>,
    /// A result for each entry of the claim's `settle`, in their order.
    pub results: Vec<Result<Settled, ApiError>>,
}

impl ClaimReply {
    /// Sends a claim that has this `wait` and this `settle`.
    pub(crate) async fn to(
        transport: &Transport,
        request: RequestBuilder,
        wait: Option<Span>,
        settle: Option<&[Report]>,
    ) -> Result<Self, Error> {
        let request = request.timeout(REQUEST_TIMEOUT + wait.unwrap_or_default().duration());
        let reply: Claimed = transport.send(request).await?;
        let results = reply.results.unwrap_or_default();
        transport.check_count(results.len(), settle.unwrap_or_default().len())?;
        Ok(Self {
            messages: reply.messages,
            results: results.into_iter().map(Into::into).collect(),
        })
    }
}
