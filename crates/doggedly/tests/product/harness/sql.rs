//! Statements that a test runs on its database.

use tokio_postgres::Client;

use super::eventually;

pub(crate) async fn sql(database: &Client, statements: &str) {
    database.batch_execute(statements).await.unwrap();
}

pub(crate) async fn rows(database: &Client, from: &str, count: i64) {
    let query = format!("SELECT count(*) FROM {from}");
    eventually(&query, async || {
        database.query_typed_one(&query, &[]).await.unwrap().get::<_, i64>(0) == count
    })
    .await;
}

/// Waits until each message of a PostgreSQL store has its own row, in `doggedly.folded`.
pub(crate) async fn folded(database: &Client) {
    rows(database, "doggedly.journal", 0).await;
}
