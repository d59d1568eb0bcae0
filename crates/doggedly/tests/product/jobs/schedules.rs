//! Schedules over the API and in the config file.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::copy_of;
use crate::harness::*;

async fn names(server: &Server, queue: &str) -> Value {
    column(&server.get(&format!("{queue}/schedules")).await["schedules"], "name")
}

#[tokio::test]
async fn a_schedule_is_set_shown_listed_run_and_deleted() {
    let mut server = Server::with("").await;
    let message = json!({ "type": "report", "body": { "days": 1 }, "priority": 2 });
    let nightly = json!({ "cron": "30 2 * * *", "time_zone": "Europe/Berlin", "message": message, "paused": true });
    let set = server.put("q/schedules/nightly", nightly).await;
    assert_eq!(
        json!([set["missed"], set["overlap"], set["last"], set["message"]]),
        json!(["latest", "allow", null, message])
    );
    server.put("q/schedules/idle", json!({ "every": "36500d" })).await;

    server.start().await;
    for server in [&copy_of(&server).await, &server] {
        let next =
            server.get("q/schedules/nightly?after=2027-03-26T12:00:00Z").await["next"].take();
        let expected = ["03-27T01:30", "03-28T01:00", "03-29T00:30", "03-30T00:30", "03-31T00:30"];
        assert_eq!(next, json!(expected.map(|time| format!("2027-{time}:00Z"))));
        let page = server.get("q/schedules?limit=1").await;
        assert_eq!(
            (column(&page["schedules"], "name"), text(&page["cursor"])),
            (json!(["idle"]), "idle")
        );
        let page = server.get("q/schedules?limit=1&cursor=idle").await;
        assert_eq!(
            (column(&page["schedules"], "name"), page.get("cursor")),
            (json!(["nightly"]), None)
        );

        let id = server.post("q/schedules/nightly/run", json!({})).await["id"].take();
        let delivery = server.claim("q", json!({})).await[0].take();
        assert_eq!(
            json!([delivery["id"], delivery["type"], delivery["body"]]),
            json!([id, "report", { "days": 1 }])
        );
        server.call("DELETE", "q/schedules/nightly", Value::Null).await;
        for (method, path) in [("GET", ""), ("DELETE", ""), ("POST", "/run")] {
            server
                .refuses(
                    method,
                    &format!("q/schedules/nightly{path}"),
                    "",
                    404,
                    "no schedule named",
                )
                .await;
        }
    }
    server.start().await;
    assert_eq!(names(&server, "q").await, json!(["idle"]));
    assert_eq!(server.get("q").await["schedules"], 1);
}

#[tokio::test]
async fn a_tick_reaches_a_waiting_worker_and_is_counted() {
    let server = Server::with("").await;
    server.put("q/schedules/s", json!({ "cron": "* * * * * *", "overlap": "skip" })).await;
    let delivery = server.claim("q", json!({ "wait": 60, "lease": "1h" })).await[0].take();
    let overlapped =
        async || server.metric("ticks_overlapped_total{queue=\"q\"}").await >= Some(1.0);
    eventually("a tick to be left out", overlapped).await;
    let schedule = server.get("q/schedules/s").await;
    assert_eq!((&schedule["last"], &schedule["last_id"]), (&delivery["run_at"], &delivery["id"]));
    assert_eq!(server.metric("ticks_total{queue=\"q\"}").await, Some(1.0));
}

#[tokio::test]
async fn a_bad_schedule_is_refused_with_its_field_by_the_api_and_by_check_and_makes_no_queue() {
    let server = Server::with("").await;
    let bad = [
        (json!({ "cron": "0 0 30 2 *" }), "cron: \"0 0 30 2 *\" can never fire"),
        (json!({ "cron": "every day" }), "cron: \"every day\" is no cron expression"),
        (
            json!({ "cron": "@daily", "time_zone": "Berlin" }),
            "time_zone: \"Berlin\" is not a known zone",
        ),
        (
            json!({ "every": "1h", "time_zone": "Europe/Berlin" }),
            "time_zone: every is the same in all zones",
        ),
        (json!({ "every": "999ms" }), "every: it must be at least 1s"),
        (json!({ "every": "1h", "cron": "@daily" }), "cron: give either cron or every"),
        (json!({ "paused": true }), "cron: say when"),
        (
            json!({ "every": 5, "missed": "some" }),
            "missed: \"some\" is not one of: latest, all, skip",
        ),
        (json!({ "every": 5, "message": { "priority": 11 } }), "message.priority: 11"),
        (
            json!({ "every": 5, "message": { "delay": 5 } }),
            "message.delay: each message is due at its tick",
        ),
        (
            json!({ "every": 5, "message": { "dedup_key": "k" } }),
            "message.dedup_key: each tick makes a message",
        ),
        (json!({ "every": 5, "message": { "body": "x".repeat(65_536) } }), "the limit of 64KiB"),
        (json!({ "every": 5, "zone": "UTC" }), "unknown field `zone`"),
    ];
    for (schedule, words) in bad {
        server.refuses("PUT", "q/schedules/s", &schedule, 400, words).await;
        let table =
            toml::to_string(&json!({ "queues": { "q": { "schedules": { "s": schedule } } } }))
                .unwrap();
        std::fs::write(server.path("bad.toml"), table).unwrap();
        let checked = server.cli(&["check", "--config", "bad.toml"]).await;
        assert!(checked.err.contains("queues.q.schedules.s."), "{checked:?}");
        checked.fails(1, words);
    }
    server
        .refuses("PUT", "q/schedules/a%20b", json!({ "every": 5 }), 400, "is not a schedule name")
        .await;
    server
        .refuses(
            "PUT",
            "q",
            json!({ "schedules": { "s": { "every": 5 } } }),
            400,
            "doggedly schedule set",
        )
        .await;
    server.refuses("GET", "q", "", 404, "not_found").await;
}

#[tokio::test]
async fn the_config_files_schedules_follow_the_file_and_leave_the_apis_alone() {
    let with = |names: &[&str]| {
        let tables = names.iter().map(|name| format!("[queues.q.schedules.{name}]\nevery = '1s'\nmissed = 'all'\nmessage.body = '{name}'\n"));
        format!("[queues.q]\nlease = '1m'\n{}", tables.collect::<String>())
    };
    let mut server = Server::with(&with(&["a"])).await;
    server.put("q/schedules/own", json!({ "cron": "@yearly" })).await;
    for method in ["PUT", "DELETE"] {
        server
            .refuses(
                method,
                "q/schedules/a",
                json!({ "every": 5 }),
                409,
                "is set in the config file",
            )
            .await;
    }
    assert_eq!(server.get("q").await["policy"], json!({ "lease": "1m" }));

    server.configure(&with(&["b"]));
    server.signal(Signal::HUP);
    eventually("the reload", async || names(&server, "q").await == json!(["b", "own"])).await;
    until("a tick of the new one", async || {
        server.get("q/schedules/b").await["last"].as_str().map(drop)
    })
    .await;
    server.configure("");
    server.start().await;
    assert_eq!(names(&server, "q").await, json!(["own"]));
}

#[tokio::test]
async fn a_table_that_has_only_schedules_leaves_the_queues_policy_to_the_api() {
    let server = Server::with("").await;
    server.put("q", json!({ "max_age": "forever" })).await;
    server.configure(
        "[queues.q.schedules.s]\ncron = '@yearly'\n[queues.new.schedules.s]\ncron = '@yearly'",
    );
    server.signal(Signal::HUP);
    eventually("the reload", async || server.raw("GET", "new/schedules/s", "").await.0 == 200)
        .await;
    assert_eq!(names(&server, "q").await, json!(["s"]));
    let patched = server.call("PATCH", "q", json!({ "lease": "1m" })).await;
    assert_eq!(patched["policy"], json!({ "max_age": "forever", "lease": "1m" }));
    server
        .refuses("DELETE", "q", "", 409, "has a schedule or a subscription in the config file")
        .await;
}

#[tokio::test]
async fn a_body_in_the_config_file_that_could_not_be_sent_as_written_is_refused() {
    let server = Server::new("");
    let long = format!("'{}'", "x".repeat(1025));
    for (body, words) in [
        ("{ day = [2030-01-01] }", "in quotes"),
        ("{ limit = inf }", "in quotes"),
        (&long, "max_body"),
    ] {
        server.configure(&format!(
            "max_body = '1KiB'\n[queues.q.schedules.s]\nevery = 5\nmessage.body = {body}"
        ));
        let checked = server.cli(&["check", "--config", "doggedly.toml"]).await;
        assert!(checked.err.contains("queues.q.schedules.s.message.body"), "{checked:?}");
        checked.fails(1, words);
    }
}

#[tokio::test]
async fn a_body_with_line_breaks_goes_through_an_export_as_typed() {
    let server = Server::with("").await;
    let body = "{\n  \"report\": 1.0\r\n}";
    let schedule = format!(r#"{{"cron": "@yearly", "message": {{"body": {body}}}}}"#);
    assert_eq!(server.raw("PUT", "q/schedules/s", schedule).await.0, 200);
    let copy = super::copy_of(&server).await;
    copy.post("q/schedules/s/run", json!({})).await;
    assert!(copy.raw("POST", "q/claim", "").await.1.contains(body));
}

#[tokio::test]
async fn the_command_that_sets_a_schedule_again_ends_no_pause() {
    let server = Server::with("").await;
    let set = ["schedule", "set", "q", "s", "--cron", "@yearly"];
    for command in [&set[..], &["schedule", "pause", "q", "s"], &set] {
        server.cli(command).await.ok();
    }
    assert_eq!(server.get("q/schedules/s").await["paused"], true);
}

#[tokio::test]
async fn a_run_that_is_repeated_with_its_request_id_sends_one_message() {
    let mut server = Server::with("").await;
    server.put("q/schedules/s", json!({ "every": "365d" })).await;
    let first = server.post("q/schedules/s/run", json!({ "request_id": "a" })).await;
    server.start().await;
    assert_eq!(server.post("q/schedules/s/run", json!({ "request_id": "a" })).await, first);
    assert_ne!(server.post("q/schedules/s/run", json!({ "request_id": "b" })).await, first);
    assert_eq!(server.drain("q").await.len(), 2);
}
