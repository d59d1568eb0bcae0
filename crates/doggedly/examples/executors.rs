//! Three executors take turns of 60 s, so that two don't send the same thing. With one delay for every
//! retry, data that comes a moment late costs a whole round of turns. Here it costs a second, while a
//! transmit that may yet take effect still keeps the stagger.

mod scratch;

use anyhow::{Context, ensure};
use doggedly_client::{Claim, Delivery, Message, Outcome, Queue, Report, Span, WaitReason};

const CONFIG: &str = r#"
[queues.reports.pool]
members = ["a", "b", "c"]
interval = "60s"
"#;

async fn claim(queue: &Queue, executor: &str, wait: Span) -> anyhow::Result<Option<Delivery>> {
    let mut claim = Claim::default();
    claim.worker = Some(executor.into());
    claim.wait = Some(wait);
    Ok(queue.claim(&claim).await?.pop())
}

/// An executor that has claimed the message.
struct Holder {
    executor: &'static str,
    delivery: Delivery,
}

/// All executors that get the message if they ask now.
async fn all_ask(queue: &Queue) -> anyhow::Result<Vec<Holder>> {
    let mut served = Vec::new();
    for executor in ["a", "b", "c"] {
        if let Some(delivery) = claim(queue, executor, Span::ZERO).await? {
            served.push(Holder { executor, delivery });
        }
    }
    Ok(served)
}

/// Reports an outcome, and returns the delay in seconds that it led to.
async fn report(queue: &Queue, delivery: &Delivery, outcome: Outcome) -> anyhow::Result<f64> {
    queue.settle(&[Report::new(&delivery.receipt, outcome)]).await?;
    let record = queue.message(&delivery.id).await?;
    let attempt = record.history.last().context("no history")?;
    Ok(record.due_at.duration_since(attempt.ended_at).as_secs_f64())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    scratch::with_server(CONFIG, async |client| {
        let queue = client.queue("reports");
        queue.send_one(Message::new("report 7")).await?;
        let Holder { executor: first, delivery } = all_ask(&queue).await?.pop().context("it is nobody's turn")?;

        let delay = report(&queue, &delivery, Outcome::NotReady).await?;
        ensure!(delay < 2.0);
        println!("{first} has the first turn, but its data is late: it may try again in {delay:.1} s");

        let delivery = claim(&queue, first, Span::from_secs(30)).await?.context("it lost its turn")?;
        let delay = report(&queue, &delivery, Outcome::Contended).await?;
        let waiting = queue.message(&delivery.id).await?.waiting.context("it waits for nothing")?;
        ensure!(delay == 60.0);
        ensure!(waiting.reason == WaitReason::Turn);
        ensure!(all_ask(&queue).await?.is_empty());
        println!("{first} transmitted, which may yet take effect: nobody may claim for {delay} s, and the next member is first");
        Ok(())
    })
    .await
}

#[test]
fn late_data_costs_seconds_and_a_transmit_keeps_the_stagger() -> anyhow::Result<()> {
    main()
}
