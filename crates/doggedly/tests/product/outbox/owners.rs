//! Which store an outbox feeds, and queues whose node can't be reached.

use rustix::process::Signal;

use super::*;

#[tokio::test]
async fn a_second_store_is_refused_and_told_of_the_first_until_that_has_stopped() {
    let schema_1 = include_str!("../../fixtures/outbox-1.sql");
    for (schema, is_pooled) in [("", false), ("", true), (schema_1, false)] {
        let (mut postgres, database) = database_with(&format!("{PLAIN_TABLE} {schema}")).await;
        let url = if is_pooled { postgres.pooled_url().await } else { postgres.url() };
        let mut first = sweeping(&url, "").await;
        // Its table is another, but the table of cancels is the same.
        let mut second = Server::new(&outbox(&url, PLAIN));
        run(second.serve()).await.fails(1, &format!("feed another store, {}", first.url));

        first.start().await;
        first.stop().await;
        second.start().await;
        sql(&database, "INSERT INTO plain (body) VALUES ('x')").await;
        second.has("q", 1, "ready").await;
    }
}

#[tokio::test]
async fn a_store_that_was_frozen_while_another_took_over_sweeps_no_more() {
    let (postgres, database) = database_with("").await;
    let first = sweeping(&postgres.url(), "timeout = '1s'").await;
    first.signal(Signal::STOP);
    let second = sweeping(&postgres.url(), "").await;
    first.signal(Signal::CONT);
    first.logs(&format!("feed another store, {}", second.url)).await;
    for _ in 0..20 {
        sql(&database, &insert("q", "x")).await;
        rows(&database, "doggedly.outbox", 0).await;
    }
    assert_eq!(second.drain("q").await.len(), 20);
}

/// The node's lease outlasts the test, so its queue has no other owner.
#[tokio::test]
async fn only_the_rows_of_a_queue_whose_node_is_frozen_or_dead_wait() {
    let (postgres, database) = database_with("").await;
    let queues: String = (0..20).map(|number| format!("[queues.q{number}]\n")).collect();
    let mut sweeper = node(&postgres.url(), "1h", &outbox(&postgres.url(), &queues));
    let mut other = node(&postgres.url(), "1h", "");
    other.start().await;
    sweeper.start().await;
    let owned_by = async |server: &Server| {
        let owned = "SELECT min(name) FROM doggedly.queues JOIN doggedly.nodes ON id = owner
            WHERE address = $1 AND owner = doggedly.preferred_owner(name)";
        until("a queue", async || {
            database.query_one(owned, &[&server.url]).await.unwrap().get::<_, Option<String>>(0)
        })
        .await
    };
    let (near, far) = (owned_by(&sweeper).await, owned_by(&other).await);
    has_metric(&sweeper, "nodes 2.0").await;

    for signal in [Signal::STOP, Signal::KILL] {
        other.signal(signal);
        let cancels =
            format!("SELECT doggedly.cancel('{far}', n::text) FROM generate_series(1, 300) n;");
        for (body, cancels) in [("1", ""), ("2", cancels.as_str())] {
            sql(&database, &[cancels, &insert(&far, body), &insert(&near, body)].concat()).await;
            rows(&database, &format!("doggedly.outbox WHERE queue = '{near}'"), 0).await;
        }
        sweeper.logs(&format!("queue \"{far}\" can't take its rows")).await;
        assert_eq!(sweeper.drain(&near).await, ["1", "2"]);

        if signal == Signal::STOP {
            other.signal(Signal::CONT);
        } else {
            other.start().await;
        }
        rows(&database, "doggedly.outbox", 0).await;
        assert_eq!(sweeper.drain(&far).await, ["1", "2"]);
    }
}
