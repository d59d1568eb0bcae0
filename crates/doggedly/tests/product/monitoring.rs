//! What programs around the server read: metrics, alert rules, logs and the API's description.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;
use crate::outbox::sweeping;

#[tokio::test]
async fn promtool_reads_the_metrics_and_the_alerts_fire_on_metrics_that_exist_and_have_runbooks() {
    let (postgres, receiver) = tokio::join!(Postgres::start(), Receiver::accepting());
    let server =
        sweeping(&postgres.url(), &format!("[queues.q.sink]\nurl = '{}'", receiver.url)).await;
    server.send_bodies("q", ["x"]).await;
    server.has("q", 1, "done").await;
    let metrics = server.raw("GET", "/metrics", "").await.1;
    fs::write(server.path("metrics"), &metrics).unwrap();
    let mut check = Command::new("promtool");
    check.args(["check", "metrics"]).stdin(fs::File::open(server.path("metrics")).unwrap());
    run(check).await.ok();

    let mut test = Command::new("promtool");
    test.args(["test", "rules"]).arg(in_repository("deploy/alerts.test.yml"));
    run(test).await.ok();
    let [rules, tests, runbooks] =
        ["deploy/alerts.yml", "deploy/alerts.test.yml", "docs/monitoring.md"]
            .map(|path| fs::read_to_string(in_repository(path)).unwrap());
    let words = || rules.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    for metric in words().filter(|word| word.starts_with("doggedly_")) {
        assert!(metrics.contains(&format!("# TYPE {metric} ")), "{metric}");
    }
    for alert in rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        assert!(tests.contains(alert) && runbooks.contains(&format!("### {alert}")), "{alert}");
    }
}

#[tokio::test]
async fn logs_are_quiet_while_all_is_well_and_never_have_a_body_or_a_secret() {
    let mut server = Server::new("");
    server.variables.push(("DOGGEDLY_LOG_FORMAT".into(), "json".into()));
    server.start().await;
    server.send_bodies("q", ["private"]).await;
    server.drain("q").await;
    assert!(server.log().lines().count() == 1 && server.log().contains("created a new"));

    server.put("q", json!({ "sink": { "url": format!("http://user:private@127.0.0.1:{}/private", free_port()) } })).await;
    server.send_bodies("q", ["private"; 10]).await;
    server.logs("the sink is down").await;
    let line: Value = serde_json::from_str(server.log().lines().nth(1).unwrap()).unwrap();
    assert_eq!((&line["level"], &line["queue"]), (&json!("WARN"), &json!("q")));
    assert!(!server.log().contains("private"));
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => fields
            .get("$ref")
            .map(text)
            .into_iter()
            .chain(fields.values().flat_map(references))
            .collect(),
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn the_description_of_the_api_is_whole_and_names_the_scope_that_each_route_checks() {
    let scopes = ["send", "work", "read", "admin"];
    let tokens = scopes
        .map(|scope| format!("[[tokens]]\ntoken = 'the-token-to-{scope}'\nscopes = ['{scope}']\n"));
    let mut server = Server::with(&tokens.concat()).await;
    let document = server.get("/openapi.json").await;
    references(&document)
        .into_iter()
        .for_each(|reference| assert!(document.pointer(&reference[1..]).is_some(), "{reference}"));

    let words = |name: &str| document["components"]["schemas"][name]["enum"].clone();
    assert_eq!(
        [words("State"), words("Outcome")],
        [json!(doggedly_client::State::ALL), json!(doggedly_client::Outcome::ALL)]
    );

    let mut names = BTreeSet::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in
            item.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters")
        {
            assert!(
                names.insert(text(&operation["operationId"])) && operation["summary"].is_string(),
                "{operation}"
            );
            for scope in scopes {
                server.token = Some(format!("the-token-to-{scope}"));
                let (status, reply) =
                    server.raw(&method.to_uppercase(), &path.replace(['{', '}'], ""), "").await;
                let allowed = scope == "admin"
                    || operation["security"][0]["token"][0]
                        .as_str()
                        .is_none_or(|needed| needed == scope);
                assert!(
                    (status != 403) == allowed && !reply.contains("no route"),
                    "{method} {path} by {scope}: {reply}"
                );
            }
        }
    }
    assert!(names.contains("claim") && names.contains("list_queues"));
}
