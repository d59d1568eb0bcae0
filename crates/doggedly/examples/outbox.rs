//! An order is paid and its message sent in one transaction, so both happen or neither does. A row that
//! can never be sent and a job that is cancelled leave nothing behind to age in the outbox.
//!
//! It starts a PostgreSQL of its own, from the programs that `scripts/install-test-tools` installs.

#[path = "../tests/product/harness/postgres.rs"]
mod postgres;
mod scratch;

use anyhow::ensure;
use doggedly_client::{Claim, Span};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let postgres = postgres::Postgres::start().await;
    scratch::with_server(&format!("[[outboxes]]\nurl = '{}'", postgres.url()), async |client| {
        let mut database = postgres::connect(&postgres.url()).await;
        database.batch_execute("CREATE TABLE orders AS SELECT generate_series(7, 8) AS id, false AS paid").await?;
        database.batch_execute("INSERT INTO doggedly.outbox (queue, body, tag) VALUES ('not a name', 'x', NULL), ('orders', 'x', 'job-42');
            SELECT doggedly.cancel('orders', 'job-42')").await?;

        // The payment of order 8 is rolled back, and that of order 7 commits.
        for order in [8, 7] {
            let payment = database.transaction().await?;
            payment.execute("UPDATE orders SET paid = true WHERE id = $1", &[&order]).await?;
            payment.execute("INSERT INTO doggedly.outbox (queue, body) VALUES ('orders', $1)", &[&format!("paid {order}")]).await?;
            if order == 7 { payment.commit().await? } else { payment.rollback().await? }
        }

        let mut claim = Claim::default();
        claim.max = Some(10);
        claim.wait = Some(Span::from_secs(60));
        let delivered = client.queue("orders").claim(&claim).await?;
        ensure!(delivered.len() == 1 && delivered[0].bytes() == b"paid 7");
        println!("order 7's message arrived; order 8's was rolled back with it, and job-42's was cancelled");

        // The lock waits for the sweep's own transaction to end.
        let look = database.transaction().await?;
        look.batch_execute("LOCK doggedly.outbox").await?;
        let left = look.query_one("SELECT (SELECT count(*) FROM doggedly.outbox), error FROM doggedly.outbox_dead", &[]).await?;
        ensure!(left.get::<_, i64>(0) == 0);
        println!("the outbox is empty, and the dead table says: {}", left.get::<_, &str>(1));
        Ok(look.commit().await?)
    })
    .await
}

#[test]
fn nothing_is_left_to_age() -> anyhow::Result<()> {
    main()
}
