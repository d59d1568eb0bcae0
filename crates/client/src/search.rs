//! A list of messages across queues.

use doggedly_wire::Selection;
use serde::Serialize;

use crate::transport::query;

/// Where [`Client::list`](crate::Client::list) looks, beside its selection.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Search {
    /// Names of queues, or patterns with `*`. With none, all that the token is for.
    pub queues: Vec<String>,
    /// Only the message with this id.
    pub id: Option<String>,
    /// Whether done and cancelled messages are listed too, where the selection names no state.
    pub any_state: bool,
}

#[derive(Serialize)]
struct Parameters<'a> {
    queues: Option<String>,
    id: Option<&'a str>,
    state: Option<&'a str>,
}

impl Search {
    pub(crate) fn query(&self, selection: &Selection) -> String {
        let own = Parameters {
            queues: (!self.queues.is_empty()).then(|| self.queues.join(",")),
            id: self.id.as_deref(),
            state: (self.any_state && selection.state.is_none()).then_some("any"),
        };
        format!("{}&{}", query(&own), query(selection))
    }
}
