//! The outbox, against a real PostgreSQL.

mod crashes;
mod encodings;
mod jobs;
mod manual;
mod mappings;
mod order;
mod own_tables;
mod owners;
mod positions;
mod schema_dumps;
mod shapes;
mod standard;
mod stuck_rows;
mod times;

use tokio_postgres::Client;

use crate::harness::*;

/// A table that many tests map, and that mapping.
const PLAIN_TABLE: &str = "CREATE TABLE plain (id serial PRIMARY KEY, body text);";
const PLAIN: &str = "table = 'plain'\ncolumns = { queue = \"'q'\", body = 'body' }";
/// Steps of a pass that has found rows, for a [`Proxy`].
const REMOVAL: &str = "SAVEPOINT removal";
/// A NUL ends the statement, so this doesn't match the `READ COMMITTED` that begins the next pass.
const COMMIT: &str = "SAVEPOINT removal|COMMIT\0";

/// The config of an outbox at `url`. `more` continues its table.
fn outbox(url: &str, more: &str) -> String {
    format!("[[outboxes]]\nurl = '{url}'\ninterval = '10ms'\n{more}\n")
}

/// A server with an outbox at `url`.
pub(crate) async fn sweeping(url: &str, more: &str) -> Server {
    Server::with(&outbox(url, more)).await
}

/// A new database in which `statements` have run.
async fn database_with(statements: &str) -> (Postgres, Client) {
    let postgres = Postgres::start().await;
    let database = connect(&postgres.url()).await;
    sql(&database, statements).await;
    (postgres, database)
}

fn insert(queue: &str, body: &str) -> String {
    format!("INSERT INTO doggedly.outbox (queue, body) VALUES ('{queue}', '{body}');")
}

/// Inserts rows, and kills the server once it has stored them and before their removal commits. The outbox must
/// be reached through `proxy`, and have a short timeout, after which the database ends that transaction.
async fn cut_pass_short(server: &mut Server, proxy: &Proxy, database: &Client, inserts: &str) {
    proxy.swallow_from(COMMIT, Lands::Never);
    sql(database, inserts).await;
    proxy.springs().await;
    server.process = None;
    proxy.heal();
}

async fn has_metric(server: &Server, line: &str) {
    let line = format!("\ndoggedly_{line}\n");
    eventually(&line, async || server.raw("GET", "/metrics", "").await.1.contains(&line)).await;
}

async fn check(server: &Server) -> Ran {
    server.cli(&["check", "--config", "doggedly.toml"]).await
}

/// Asserts that `check` and a start both refuse the server's config, with all these words.
async fn is_refused(server: &Server, words: &[&str]) {
    for ran in [check(server).await, run(server.serve()).await] {
        assert!(
            ran.code == 1 && words.iter().all(|word| ran.err.contains(word)),
            "expected {words:?}: {ran:?}"
        );
    }
}

/// The statement in a message that says to run one.
fn advised_statement(message: &str) -> &str {
    let (_, statement) =
        message.split_once("; run ").unwrap_or_else(|| panic!("no statement in {message}"));
    statement.lines().next().unwrap()
}
