//! A broadcaster re-sends transactions that a network has accepted and not yet confirmed, and its backlog
//! is ten times its re-send budget. A loop that takes the newest on each pass never reaches the older
//! ones. Here each one is re-sent before any is re-sent twice.

mod scratch;

use anyhow::ensure;
use doggedly_client::{Claim, Confirm, Message, Outcome, Report, Span};

const CONFIG: &str = r#"
[queues.transactions.resend]
interval = "50ms"
rate = "20/100ms"
"#;
const BACKLOG: usize = 200;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    scratch::with_server(CONFIG, async |client| {
        let queue = client.queue("transactions");
        let hashes: Vec<String> = (0..BACKLOG).map(|number| format!("0x{number:04x}")).collect();
        for hash in &hashes {
            let mut message = Message::new(format!("transaction {hash}"));
            message.dedup_key = Some(hash.clone());
            queue.send_one(message).await?;
        }

        let mut claim = Claim::default();
        claim.max = Some(1000);
        claim.wait = Some(Span::from_secs(10));
        let mut broadcast = Vec::new();
        while broadcast.len() < 3 * BACKLOG {
            let deliveries = queue.claim(&claim).await?;
            let reports: Vec<_> = deliveries
                .iter()
                .map(|delivery| Report::new(&delivery.receipt, Outcome::Accepted))
                .collect();
            queue.settle(&reports).await?;
            broadcast.extend(deliveries.into_iter().filter_map(|delivery| delivery.dedup_key));
        }
        for (pass, sent) in broadcast.chunks_exact(BACKLOG).enumerate() {
            ensure!(sent == hashes, "pass {pass} skipped a transaction");
            println!("pass {pass}: all {BACKLOG} transactions went out, the longest waiting first");
        }

        // Whatever watches the chain needs only the hashes.
        let mut confirm = Confirm::default();
        confirm.dedup_keys = Some(hashes);
        queue.confirm(&confirm).await?;
        ensure!(queue.info().await?.counts.live() == 0);
        println!("all are confirmed, and nothing is left to re-send");
        Ok(())
    })
    .await
}

#[test]
fn no_resend_starves() -> anyhow::Result<()> {
    main()
}
