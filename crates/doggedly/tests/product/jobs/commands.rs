//! The commands for jobs, and the Rust client's calls that they don't make.

use doggedly_client::{Claim, ClaimAcross, Client, Message, Outcome, RawJson, Report, State};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_commands_output_becomes_the_result_and_its_progress_reaches_its_next_try() {
    let server = Server::with("[queues.q]\nretry.failed.base = '1ms'").await;
    let id = server.cli(&["send", "q", "x", "--type", "count", "--priority", "-2"]).await.ok();
    let script = format!(
        r#"[ -n "$DOGGEDLY_MESSAGE_PROGRESS" ] || {{ '{}' progress '{{"page": 7}}'; exit 1; }}
        echo "[$DOGGEDLY_MESSAGE_PROGRESS, \"$DOGGEDLY_MESSAGE_TYPE\", $DOGGEDLY_MESSAGE_PRIORITY]""#,
        env!("CARGO_BIN_EXE_doggedly")
    );
    let result = ["result", "q", id.trim()];
    let work = ["work", "q", "--drain", "--result", "json", "--", "sh", "-c", &script];
    let (result, worked) = tokio::join!(server.cli(&result), server.cli(&work));
    assert_eq!(
        (result.ok().as_str(), worked.ok().as_str()),
        ("[{\"page\": 7}, \"count\", -2]\n", "")
    );
    assert!(server.cli(&["show", "q", id.trim()]).await.ok().contains("{\"page\": 7}"));
}

#[tokio::test]
async fn output_that_can_be_no_result_fails_its_message_and_a_waiter_is_told() {
    let server = Server::with("").await;
    let cases = [
        ("json", "echo hello", "it is not JSON"),
        ("text", "yes | head -c 900000", "longer than the limit"),
        ("text", "yes | head -c 60000", "result: 90000 bytes"),
    ];
    for (form, script, words) in cases {
        let id = server.cli(&["send", "q", "x", "--max-failures", "1"]).await.ok();
        server
            .cli(&["work", "q", "--drain", "--result", form, "--", "sh", "-c", script])
            .await
            .ok();
        server.cli(&["result", "q", id.trim()]).await.fails(1, words);
    }
    server.cli(&["send", "q", "x", "--wait", "10ms"]).await.fails(1, "is still ready after 10ms");
}

#[tokio::test]
async fn why_counts_the_higher_priorities_that_go_first() {
    let server = Server::with("").await;
    let ids = server
        .send(
            "q",
            json!([{ "body": "" }, { "body": "", "priority": 1 }, { "body": "", "priority": 1 }]),
        )
        .await;
    server.claim("q", json!({})).await;
    let said = server.cli(&["why", "q", &ids[0]]).await.ok();
    assert!(
        said.contains("behind 1 message of a higher priority") && said.contains("One turn in 10"),
        "{said}"
    );
}

#[tokio::test]
async fn a_schedule_keeps_its_settings_through_a_pause_and_a_resume() {
    let server = Server::with("").await;
    let set = [
        "schedule",
        "set",
        "q",
        "s",
        "body",
        "--cron",
        "@yearly",
        "--missed",
        "all",
        "--overlap",
        "skip",
        "--type",
        "t",
    ];
    server.cli(&set).await.ok();
    let shown = "q/schedules/s?after=2030-06-01T00:00:00Z";
    let before = server.get(shown).await;
    server.cli(&["schedule", "pause", "q", "s"]).await.ok();
    assert!(server.cli(&["schedule", "list", "q"]).await.ok().contains("paused"));
    server.cli(&["schedule", "resume", "q", "s"]).await.ok();
    assert_eq!(server.get(shown).await, before);

    server.cli(&["schedule", "set", "q", "s"]).await.fails(2, "--cron");
    server.cli(&["schedule", "delete", "q", "s"]).await.ok();
    server.cli(&["schedule", "show", "q", "s"]).await.fails(4, "no schedule named");
}

#[tokio::test]
async fn the_client_settles_in_a_claim_on_one_queue_and_across_queues() {
    let server = Server::with("").await;
    let client = Client::new(&server.url).unwrap();
    let queue = client.queue("q");
    queue.send(&[Message::new("1"), Message::new("2")]).await.unwrap();
    let first = queue.claim(&Claim::default()).await.unwrap().remove(0);

    let report = Report {
        result: Some(RawJson::new(&[1, 2]).unwrap()),
        ..Report::new(first.receipt, Outcome::Done)
    };
    let reply = queue
        .settle_and_claim(&Claim { settle: Some(vec![report]), ..Claim::default() })
        .await
        .unwrap();
    assert_eq!(reply.results[0].as_ref().unwrap().state, State::Done);
    let record = queue.wait_for_end(&first.id, PATIENCE).await.unwrap();
    assert_eq!(record.result.unwrap().parse::<Vec<u8>>().unwrap(), [1, 2]);

    let report = Report {
        queue: Some("q".into()),
        ..Report::new(&reply.messages[0].receipt, Outcome::Done)
    };
    client.queue("other").send_one(Message::new("3")).await.unwrap();
    let claim = ClaimAcross {
        queues: vec!["*".into()],
        settle: Some(vec![report]),
        ..ClaimAcross::default()
    };
    let reply = client.claim(&claim).await.unwrap();
    assert!(reply.results[0].is_ok() && reply.messages[0].queue.as_deref() == Some("other"));
}
