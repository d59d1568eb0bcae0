//! A coordinator limits the replication commands and bytes in flight to each storage node, with a lease
//! of 12 minutes. A failed command that is never reported holds its slot and its bytes for all that time.
//! Here a reported failure frees both at once.

mod scratch;

use anyhow::ensure;
use doggedly_client::{Claim, Message, Outcome, Report, Size, Span, WaitReason};

const CONFIG: &str = r#"
[queues.replication]
lease = "12m"
lane_limits = { in_flight = 2, in_flight_bytes = "10GiB" }
retry.failed.base = "1m"
"#;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    scratch::with_server(CONFIG, async |client| {
        let queue = client.queue("replication");
        let mut ids = Vec::new();
        for container in 1..=3 {
            let mut command = Message::new(format!("copy container {container}"));
            command.lane = Some("node-1".into());
            command.size = Some(Size(5 << 30));
            ids.push(queue.send_one(command).await?.id);
        }

        let mut claim = Claim::default();
        claim.max = Some(10);
        claim.wait = Some(Span::from_secs(30));
        let running = queue.claim(&claim).await?;
        let waiting = queue.message(&ids[2]).await?.waiting;
        ensure!(running.len() == 2);
        ensure!(waiting.is_some_and(|waiting| waiting.reason == WaitReason::LaneLimit));
        println!("two commands and 10 GiB are in flight to node-1, so the third waits");

        let mut failure = Report::new(&running[0].receipt, Outcome::Failed);
        failure.error = Some("the source replica is unreadable".into());
        let reports = [failure];
        let (next, _) = tokio::try_join!(queue.claim(&claim), queue.settle(&reports))?;
        ensure!(next.len() == 1 && next[0].id == ids[2]);
        ensure!(queue.info().await?.in_flight_bytes == 10 << 30);
        println!("the first failed and said so: the third has its slot and bytes now, and not in 12 minutes");
        Ok(())
    })
    .await
}

#[test]
fn a_reported_failure_frees_its_quota_at_once() -> anyhow::Result<()> {
    main()
}
