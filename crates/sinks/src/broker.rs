//! What the sinks for Kafka, NATS and AMQP do alike.

use std::borrow::Cow;
use std::sync::Arc;

use doggedly_core::{Message, Verdict};
use tokio::time::{Instant, timeout_at};

use crate::shared::{Connection, Shared};
use crate::sink::{Outgoing, Setup, outage};

/// The verdicts of one push, as far as they are known.
pub(crate) struct Verdicts(Vec<Option<Verdict>>);

impl Verdicts {
    pub(crate) fn set(&mut self, place: usize, verdict: Verdict) {
        self.0[place] = Some(verdict);
    }

    /// The rest are `unavailable`.
    fn complete(self, cause: &str) -> Vec<Verdict> {
        let unavailable = || outage(cause);
        self.0.into_iter().map(|known| known.unwrap_or_else(unavailable)).collect()
    }
}

/// A sink that publishes over a shared connection.
pub(crate) trait Publisher: Sync {
    type Connection: Connection + Send + Sync;

    fn setup(&self) -> &Setup;

    fn shared(&self) -> &Arc<Shared<Self::Connection>>;

    fn connect(&self) -> impl Future<Output = Result<Self::Connection, String>> + Send;

    /// Sets a verdict for each message as it becomes known. An error is the cause for which the rest have none.
    fn publish(
        &self,
        connection: &Self::Connection,
        messages: &[Outgoing],
        verdicts: &mut Verdicts,
    ) -> impl Future<Output = Result<(), String>> + Send;

    /// Is told that a push has had no answer in time. Returns what is known of the cause.
    fn give_up(&self, connection: &Self::Connection) -> Option<String>;
}

/// Connects and publishes within the timeout. What the broker has acknowledged by then is done, whatever becomes of the rest.
pub(crate) async fn push(publisher: &impl Publisher, messages: Vec<Outgoing>) -> Vec<Verdict> {
    let timeout = publisher.setup().timeout;
    let deadline = Instant::now() + timeout.duration();
    let mut verdicts = Verdicts(vec![None; messages.len()]);
    let connection = match timeout_at(deadline, publisher.shared().get_or_open(publisher.connect()))
        .await
    {
        Ok(Ok(connection)) => connection,
        Ok(Err(cause)) => return verdicts.complete(&cause),
        Err(_) => {
            return verdicts.complete(&format!("no connection within the timeout of {timeout}"));
        }
    };
    let cause = match timeout_at(deadline, publisher.publish(&connection, &messages, &mut verdicts))
        .await
    {
        Ok(Ok(())) => "the broker gave no answer for it".into(),
        Ok(Err(cause)) => cause,
        Err(_) => {
            let known = publisher.give_up(&connection).map(|cause| format!("; {cause}"));
            format!(
                "no acknowledgement within the timeout of {timeout}{}",
                known.unwrap_or_default()
            )
        }
    };
    verdicts.complete(&cause)
}

/// A message's headers. Each whose name the sink or the broker has a use for gets `header-` before that.
pub(crate) fn headers(
    message: &Message,
    is_reserved: impl Fn(&str) -> bool,
) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    message.content.headers.iter().map(move |(name, value)| {
        let name = if is_reserved(name) { format!("header-{name}").into() } else { name.into() };
        (name, value.as_str())
    })
}
