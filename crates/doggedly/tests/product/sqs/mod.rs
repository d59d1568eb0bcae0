//! The SQS protocol, used by AWS's own clients and by Celery. Each is given a loopback endpoint and made-up keys.

mod in_a_cluster;
mod one_server;

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const CONFIG: &str = r#"
tokens = [
    { access_key = "ADMIN", token = "admin-secret", scopes = ["admin"] },
    { access_key = "SENDER", token = "sender-secret", scopes = ["send"], queues = ["shop-*"] },
    { access_key = "WORKER", token = "worker-secret", scopes = ["send", "work", "read"] },
    { access_key = "SHOP", token = "shop-secret", scopes = ["admin"], queues = ["shop-*"] },
]
sqs.account = "123456789012"
queues.configured.lease = "1m"
"#;

/// A program in this folder, which can find no keys and no endpoint but the servers'.
fn client(program: impl AsRef<std::ffi::OsStr>, servers: &[&Server]) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .current_dir(in_repository("crates/doggedly/tests/product/sqs"))
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("HOME", servers[0].path(""))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("AWS_ENDPOINT_URL", &servers[0].url)
        .env("ENDPOINTS", Vec::from_iter(servers.iter().map(|server| &*server.url)).join(" "));
    command
}

/// Requests go to the servers in turn.
async fn run_boto3_suite(servers: &[&Server]) {
    let mut pytest = client(installed(PYTHON), servers);
    pytest.args(["-m", "pytest", "--quiet", "--tb=short", "-p", "no:cacheprovider", "with_boto3"]);
    let ran = run(pytest).await;
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

/// An unsigned request. Gives its status, its error's code if it has one, and its body.
async fn ask(server: &Server, action: &str, parameters: impl ToString) -> (u16, String, Value) {
    let request = server.request("POST", "/").header("x-amz-target", format!("AmazonSQS.{action}"));
    let response = request.body(parameters.to_string()).send().await.unwrap();
    let code = response
        .headers()
        .get("x-amzn-query-error")
        .map_or("", |code| code.to_str().unwrap())
        .to_string();
    (
        response.status().as_u16(),
        code,
        serde_json::from_str(&response.text().await.unwrap()).unwrap(),
    )
}

async fn ok(server: &Server, action: &str, parameters: Value) -> Value {
    let (status, _, reply) = ask(server, action, parameters).await;
    assert_eq!(status, 200, "{action}: {reply}");
    reply
}

/// Creates the queues `spoiled` and `q`. A message moves from `q` to `spoiled` after one receive.
async fn create_with_dead_letter_queue(server: &Server) {
    ok(server, "CreateQueue", json!({ "QueueName": "spoiled" })).await;
    let redrive = json!({ "deadLetterTargetArn": "arn:aws:sqs:us-east-1:000000000000:spoiled", "maxReceiveCount": 1 });
    let attributes = json!({ "RedrivePolicy": redrive.to_string(), "VisibilityTimeout": "0" });
    ok(
        server,
        "CreateQueue",
        json!({ "QueueName": "q", "Attributes": attributes, "tags": { "team": "shop" } }),
    )
    .await;
}
