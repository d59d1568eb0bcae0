//! One open connection, and what all users of a connection share.

use std::time::Duration;

use tokio::task::AbortHandle;
use tokio_postgres::Client;

/// One connection. Dropping it closes the socket at once, which ends its transaction and frees its locks.
#[derive(Debug)]
pub struct Connection {
    client: Client,
    /// The task that reads and writes the socket.
    task: AbortHandle,
}

impl Connection {
    pub(super) fn new(client: Client, task: AbortHandle) -> Self {
        Self { client, task }
    }

    /// The number that tells this database cluster and its standbys from all others. `None` if the role may not
    /// read it, as with some providers.
    pub async fn system_identifier(&self) -> Result<Option<i64>, tokio_postgres::Error> {
        let may_ask = "SELECT has_function_privilege('pg_control_system()', 'EXECUTE')";
        if !self.query_typed_one(may_ask, &[]).await?.get::<_, bool>(0) {
            return Ok(None);
        }
        let ask = "SELECT system_identifier FROM pg_control_system()";
        Ok(self.query_typed_one(ask, &[]).await?.get(0))
    }
}

impl std::ops::Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// An error's text with its cause, which the driver leaves out. The database's detail is not included, since it may
/// quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

/// Begins a transaction that the database itself ends if this side freezes or is cut off for `timeout`, and
/// whose commit is durable. It sets nothing that outlasts it, so it works through a pooler.
pub fn begin(timeout: Duration) -> String {
    let millis = timeout.as_millis();
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL statement_timeout = {millis};
         SET LOCAL idle_in_transaction_session_timeout = {millis};
         SET LOCAL tcp_user_timeout = {millis};
         SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';"
    )
}
