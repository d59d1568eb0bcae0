//! The route that sends a request's body as it is, tried with `curl`.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

async fn curl(server: &Server, query: &str, arguments: &[&str]) -> Ran {
    let mut command = Command::new("curl");
    command.args(["--silent", "--show-error", "--fail", "--noproxy", "*"]).args(arguments);
    command.arg(format!("{}/v1/queues/q/send{query}", server.url)).current_dir(server.path(""));
    run(command).await
}

#[tokio::test]
async fn the_body_goes_byte_for_byte_with_its_content_type_and_the_querys_fields() {
    let server = Server::with("").await;
    std::fs::write(server.path("image"), [0xff, 0, 0xfe]).unwrap();
    let query = "?type=a.b&priority=-3&max_failures=2&lane=l%20%C3%A9&order_key=o&tag=t&weight=2&size=1KiB\
        &run_at=2001-01-01T01:00:00%2B01:00&expires_at=infinity&headers=%7B%22x-a%22:%221%22%7D";
    curl(&server, query, &["--data-binary", "@image", "-H", "Content-Type: image/png"]).await.ok();
    curl(
        &server,
        "?priority=-4",
        &["--data-binary", "\u{feff}{\"a\": 1.10}\r\n", "-H", "Content-Type: application/json"],
    )
    .await
    .ok();
    curl(&server, "?priority=-5", &["-X", "POST"]).await.ok();

    let claimed = server.claim("q", json!({ "max": 3 })).await;
    let fields = [
        "body_base64",
        "type",
        "priority",
        "max_failures",
        "lane",
        "order_key",
        "tag",
        "weight",
        "size",
        "run_at",
    ];
    let expected = json!(["/wD+", "a.b", -3, 2, "l é", "o", "t", 2, 1024, "2001-01-01T00:00:00Z"]);
    assert_eq!(json!(fields.map(|field| &claimed[0][field])), expected);
    assert_eq!(column(&claimed, "body"), json!([null, "\u{feff}{\"a\": 1.10}\r\n", ""]));
    let headers = json!([{ "content-type": "image/png", "x-a": "1" }, { "content-type": "application/json" }, null]);
    assert_eq!(column(&claimed, "headers"), headers);
}

#[tokio::test]
async fn an_idempotency_key_is_the_dedup_key() {
    let server = Server::with("").await;
    let send = async |query, body| {
        let reply = curl(&server, query, &["-d", body, "-H", "Idempotency-Key: k"]).await.ok();
        serde_json::from_str::<Value>(&reply).unwrap()
    };
    let first = send("", "1").await;
    assert_eq!(
        send("", "2").await,
        json!({ "id": first["id"], "state": "ready", "duplicate": true })
    );
    assert_eq!(send("?on_duplicate=replace&dedup_key=k", "3").await["replaced"], true);
    curl(&server, "?dedup_key=other", &["-d", "4", "-H", "Idempotency-Key: k"])
        .await
        .fails(22, "400");
    assert_eq!(server.drain("q").await, ["3"]);
}

#[tokio::test]
async fn a_refusal_has_a_status_of_its_own() {
    let server = Server::with("max_body = 10\n[queues.q]\nlimits.messages = 1").await;
    let bad = [
        ("priority=11", "priority: 11 is not between"),
        ("priority=high", "priority"),
        ("delay=soon", "delay: \"soon\" is not a duration"),
        ("run_at=2030-01-01T00:00:00+01:00", "write a + as %2B"),
        ("headers=x", "headers: expected a JSON object"),
        ("colour=red", "unknown field `colour`"),
    ];
    for (query, words) in bad {
        server.refuses("POST", &format!("q/send?{query}"), "x", 400, words).await;
    }
    server.refuses("POST", "q/send", "eleven long", 413, "max_body").await;
    server.refuses("POST", "unmade/send?priority=11", "x", 400, "priority").await;
    server.refuses("GET", "unmade", "", 404, "not_found").await;

    curl(&server, "", &["-d", "fits"]).await.ok();
    curl(&server, "", &["-d", "over"]).await.fails(22, "429");
    let full = server.request("POST", "q/send").send().await.unwrap();
    assert_eq!(full.headers()["retry-after"], "1");
    assert!(full.text().await.unwrap().contains("queue_full"));
}
