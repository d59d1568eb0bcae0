//! The routes, fields, flags, config keys and metric names that programs may rely on.

use std::fs;

use serde_json::Value;

use super::{fixture, read_fixture};
use crate::harness::*;
use crate::outbox::sweeping;

/// Checks that a part of the API's description still says all that it did. Its prose may change, and its
/// lists may grow.
fn compare(now: &Value, released: &Value, path: &str) -> Result<(), String> {
    const PROSE: [&str; 3] = ["description", "summary", "info"];
    // A parameter may come to take more than it did.
    if let Some(choices) = now["anyOf"].as_array()
        && path.ends_with("/parameters/schema")
        && choices.iter().any(|choice| choice == released)
    {
        return Ok(());
    }
    match released {
        Value::Object(fields) => {
            let names_fields = path.ends_with("/properties");
            for (name, value) in fields {
                if names_fields || !PROSE.contains(&name.as_str()) {
                    compare(&now[name], value, &format!("{path}/{name}"))?;
                }
            }
            Ok(())
        }
        Value::Array(items) => {
            let present = now.as_array().ok_or(format!("{path} is gone"))?;
            for item in items {
                if !present.iter().any(|candidate| compare(candidate, item, path).is_ok()) {
                    return Err(format!("{path} lacks {item}"));
                }
            }
            Ok(())
        }
        _ if now == released => Ok(()),
        _ => Err(format!("{path} was {released}, and is {now}")),
    }
}

#[tokio::test]
async fn every_route_field_and_word_of_the_api_is_there() {
    let released: Value = serde_json::from_str(&read_fixture("interface/openapi.json")).unwrap();
    let now = Server::with("").await.get("/openapi.json").await;
    assert_eq!(compare(&now, &released, ""), Ok(()));

    // A request, which is a shape that takes no unknown field, must not need a field that it didn't.
    for (name, shape) in released["components"]["schemas"].as_object().unwrap() {
        if shape["additionalProperties"] == false {
            assert_eq!(now["components"]["schemas"][name]["required"], shape["required"], "{name}");
        }
    }
}

#[tokio::test]
async fn every_command_flag_and_variable_is_there() {
    let server = Server::new("");
    for line in read_fixture("interface/commands.txt").lines() {
        let (command, names) = line.split_once(':').unwrap();
        let arguments: Vec<&str> = command.split_whitespace().chain(["--help"]).collect();
        let help = server.cli(&arguments).await.ok();
        let words: Vec<&str> = help.split([' ', '\n', ',', '=', ']']).collect();
        for name in names.split_whitespace() {
            assert!(words.contains(&name), "doggedly {command} lacks {name}");
        }
    }
}

#[tokio::test]
async fn every_config_key_is_taken() {
    let server = Server::new("");
    make_certificates(&server.path("")).await;
    fs::copy(fixture("fixture.key"), server.path("fixture.key")).unwrap();
    for name in ["embedded.toml", "cluster.toml"] {
        fs::copy(fixture("interface").join(name), server.path(name)).unwrap();
        let overrides =
            doggedly_server::Overrides { config: Some(server.path(name)), ..Default::default() };
        doggedly_server::Config::load(&overrides).unwrap();
    }
}

/// Each line of the fixture is a metric's name and its labels, with those values that are fixed words.
#[tokio::test]
async fn every_metric_and_label_is_there() {
    let (postgres, receiver) = tokio::join!(Postgres::start(), Receiver::accepting());
    let server =
        sweeping(&postgres.url(), &format!("[queues.q.sink]\nurl = '{}'", receiver.url)).await;
    let metrics = server.raw("GET", "/metrics", "").await.1;
    for line in read_fixture("interface/metrics.txt").lines() {
        let expected: Vec<&str> = line.split(' ').collect();
        let is_this_series = |series: &str| {
            let parts: Vec<&str> = series.split(['{', ',', '}', ' ']).collect();
            expected.iter().all(|wanted| {
                parts.iter().any(|part| part == wanted || part.split('=').next() == Some(wanted))
            })
        };
        assert!(metrics.lines().any(is_this_series), "{line}");
    }
}
