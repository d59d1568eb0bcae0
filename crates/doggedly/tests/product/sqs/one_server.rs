use std::fs;

use super::*;

#[tokio::test]
async fn boto3_passes_its_suite() {
    run_boto3_suite(&[&Server::with(CONFIG).await]).await;
}

#[tokio::test]
async fn the_javascript_sdk_passes_its_suite_with_its_digest_checks_on() {
    let server = Server::with(CONFIG).await;
    let mut node = client("node", &[&server]);
    node.arg("with-sdk.js");
    let ran = run(node).await;
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

/// The app's settings are those of the manual.
#[tokio::test]
async fn a_celery_worker_runs_tasks_with_a_retry_and_a_countdown() {
    let mut server = Server::with(CONFIG).await;
    server.token = Some("admin-secret".into());
    let page = fs::read_to_string(in_repository("docs/sqs.md")).unwrap();
    let settings =
        samples(&page, "python").into_iter().find(|sample| sample.contains("Celery(")).unwrap();
    let settings = settings
        .replace("127.0.0.1:7733", server.url.trim_start_matches("http://"))
        .replace("celery:change-me", "ADMIN:admin-secret");
    fs::write(server.path("manual.py"), settings).unwrap();
    let python = |arguments: &[&str]| {
        let mut command = client(installed(PYTHON), &[&server]);
        command
            .args(arguments)
            .env("PYTHONPATH", server.path(""))
            .env("RESULTS", server.path("results"));
        command
    };

    let mut worker =
        python(&["-m", "celery", "--quiet", "--app", "celery_tasks", "worker", "--pool", "solo"]);
    let _worker = Process::spawn(&mut worker);
    run(python(&["-c", "import celery_tasks; celery_tasks.send()"])).await.ok();
    let results = || fs::read_to_string(server.path("results")).unwrap_or_default();
    eventually("three tasks", async || results().lines().count() == 3).await;
    let mut lines = Vec::from_iter(results().lines().map(String::from));
    lines.sort();
    assert_eq!(lines, ["added 5", "done after 2 retries", "not early"]);
    server.has("celery", 5, "done").await;
}

#[tokio::test]
async fn a_message_that_is_sent_one_way_is_taken_the_other() {
    let server = Server::with("").await;
    let url = ok(&server, "CreateQueue", json!({ "QueueName": "q" })).await["QueueUrl"].take();
    assert_eq!(url, format!("{}/000000000000/q", server.url));
    let attributes = json!({ "region": { "DataType": "String", "StringValue": "eu" } });
    let message = json!({ "QueueUrl": url, "MessageBody": "é", "MessageGroupId": "tenant", "MessageAttributes": attributes });
    let sent = ok(&server, "SendMessage", message).await;
    let claimed =
        server.post("q/claim?with_created_at=true", json!({})).await["messages"][0].take();
    assert_eq!(
        [&claimed["body"], &claimed["lane"], &claimed["headers"]],
        [&json!("é"), &json!("tenant"), &json!({ "region": "eu" })]
    );
    let record = server.record("q", text(&sent["MessageId"])).await;
    assert_eq!(record["id"], claimed["id"]);
    assert_eq!(text(&record["created_at"])[..19], text(&claimed["created_at"])[..19]);

    let odd = json!({ "sqs-attributes": "first-line", "a!b": "no name of SQS" });
    let messages = json!([
        { "body": { "a": 1 }, "headers": { "region": "eu", "empty": "" } },
        { "body_base64": "/wA=" },
        { "body": "one\ntwo", "headers": odd },
    ]);
    server.send("q", messages).await;
    let receive =
        json!({ "QueueUrl": url, "MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"] });
    let received = ok(&server, "ReceiveMessage", receive).await["Messages"].take();
    assert_eq!(column(&received, "Body"), json!(["{\"a\":1}", "/wA=", "one\ntwo"]));
    let encoded =
        json!({ "content-transfer-encoding": { "DataType": "String", "StringValue": "base64" } });
    assert_eq!(column(&received, "MessageAttributes"), json!([attributes, encoded, null]));
}

#[tokio::test]
async fn creating_a_queue_that_has_messages_changes_nothing_of_it() {
    let server = Server::with("").await;
    server.send_bodies("q", ["x"]).await;
    ok(&server, "CreateQueue", json!({ "QueueName": "q" })).await;
    let short_lived = json!({ "QueueName": "q", "Attributes": { "MessageRetentionPeriod": "60" } });
    assert_eq!(ask(&server, "CreateQueue", &short_lived).await.1, "QueueAlreadyExists;Sender");
    assert_eq!(server.get("q").await["policy"], json!({}));
}

#[tokio::test]
async fn attributes_tags_and_dead_letters_last_through_a_restart_and_an_export_and_an_erase_finds_them()
 {
    let (mut server, other) = tokio::join!(Server::with(""), Server::with(""));
    create_with_dead_letter_queue(&server).await;
    let id = ok(&server, "SendMessage", json!({ "QueueUrl": "q", "MessageBody": "x" })).await["MessageId"].take();
    // A timeout that ends while the disk stalls doesn't count, so it may take more than one receive.
    eventually("the move", async || {
        ok(&server, "ReceiveMessage", json!({ "QueueUrl": "q" })).await;
        server.get("spoiled").await["counts"]["ready"] == 1
    })
    .await;
    let all = json!({ "QueueUrl": "q", "AttributeNames": ["All"] });
    let attributes = ok(&server, "GetQueueAttributes", all.clone()).await;

    server.start().await;
    fs::write(other.path("export"), server.cli(&["export"]).await.ok()).unwrap();
    other.cli(&["import", "export"]).await.ok();
    assert_eq!(ok(&other, "GetQueueAttributes", all).await, attributes);
    assert_eq!(
        ok(&other, "ListQueueTags", json!({ "QueueUrl": "q" })).await,
        json!({ "Tags": { "team": "shop" } })
    );
    let moved =
        ok(&other, "ReceiveMessage", json!({ "QueueUrl": "spoiled" })).await["Messages"].take();
    assert_eq!(column(&moved, "MessageId"), json!([id]));

    ok(&server, "PurgeQueue", json!({ "QueueUrl": "q" })).await;
    server.has("spoiled", 1, "ready").await;
    server.post("q/erase", json!({ "ids": [id] })).await;
    assert_eq!(server.get("spoiled").await["counts"]["ready"], 0);
}

#[tokio::test]
async fn what_no_sdk_would_send_gets_an_error_that_names_the_cause() {
    let server = Server::with("max_body = '2KiB'\nqueues.q.limits.messages = 1\nqueues.odd.annotations.sqs.DelaySeconds = 901").await;
    let send = |body: &str| format!(r#"{{"QueueUrl": "q", "MessageBody": "{body}"}}"#);
    ok(&server, "SendMessage", serde_json::from_str(&send("x")).unwrap()).await;
    for (action, parameters, status, code, saying) in [
        ("SendMessage", "{".into(), 400, "MalformedInput", "EOF"),
        (
            "ReceiveMessage",
            r#"{"WaitTimeSeconds": "1"}"#.into(),
            400,
            "MalformedInput",
            "WaitTimeSeconds",
        ),
        ("SendMessage", "{}".into(), 400, "MissingParameter", "QueueUrl"),
        ("Juggle", "{}".into(), 400, "InvalidAction", "Juggle"),
        ("SendMessage", send("\\ud800"), 400, "InvalidMessageContents", "surrogate"),
        ("SendMessage", send(&"x".repeat(3000)), 400, "InvalidParameterValue", "max_body"),
        ("SendMessage", send(&"x".repeat(8 << 20)), 400, "InvalidParameterValue", "larger than"),
        ("SendMessage", send("x"), 403, "RequestThrottled", "limits.messages"),
        (
            "SendMessage",
            send("x").replace("\"q\"", "\"odd\""),
            400,
            "InvalidAttributeValue",
            "annotations.sqs",
        ),
    ] {
        let (found_status, found_code, reply) = ask(&server, action, parameters).await;
        assert_eq!((found_status, found_code), (status, format!("{code};Sender")), "{reply}");
        assert!(text(&reply["message"]).contains(saying), "{reply}");
    }

    let form = server
        .request("POST", "/000000000000/q")
        .header("content-type", "application/x-www-form-urlencoded");
    for request in [form.body("Action=SendMessage"), server.request("GET", "/?Action=ListQueues")] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 400);
        assert!(response.text().await.unwrap().contains("older Query protocol"));
    }
    let from_a_page = server.request("POST", "/").header("x-amz-target", "AmazonSQS.ListQueues");
    let response =
        from_a_page.header("origin", "http://page.invalid").body("{}").send().await.unwrap();
    assert_eq!(response.headers()["x-amzn-query-error"], "AccessDenied;Sender");
}

#[tokio::test]
async fn the_manuals_first_sample_runs() {
    let server = Server::with("").await;
    let page = fs::read_to_string(in_repository("docs/sqs.md")).unwrap();
    let mut python = client(installed(PYTHON), &[&server]);
    python.args(["-c", &samples(&page, "python")[0].replace("http://127.0.0.1:7733", &server.url)]);
    assert_eq!(run(python).await.ok(), "hello\n");
    server.has("mail", 1, "done").await;
}

#[tokio::test]
async fn a_wrong_access_key_or_account_is_refused_by_name() {
    let token = |token: &str, key: &str| {
        format!("[[tokens]]\ntoken = '{token}'\naccess_key = '{key}'\nscopes = ['send']\n")
    };
    for (config, saying) in [
        (token("one", "a/b"), "tokens[0].access_key: use only"),
        (token("one", "one"), "must differ from the token"),
        (token("one", "key") + &token("two", "key"), "tokens[1].access_key: another token"),
        ("sqs.account = '123'".into(), "sqs.account: give twelve digits"),
    ] {
        Server::new(&config).cli(&["check", "--config", "doggedly.toml"]).await.fails(1, saying);
    }
}
