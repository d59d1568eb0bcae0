//! The README and the manual do what they say.

use std::fs;
use std::path::PathBuf;

use crate::harness::*;

fn pages() -> Vec<(PathBuf, String)> {
    let manual = fs::read_dir(in_repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = manual
        .filter(|path| path.extension().is_some_and(|kind| kind == "md"))
        .chain(["README.md", "CHANGELOG.md"].map(in_repository));
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// Runs a page's commands, but for those that build or start the server, which the test has done.
async fn follow(page: &str) -> (String, Receiver) {
    let (server, receiver) = tokio::join!(Server::with(""), Receiver::accepting());
    let page = fs::read_to_string(in_repository(page)).unwrap();
    let mut steps = samples(&page, "sh");
    steps.retain(|step| !step.contains("serve\n") && !step.starts_with("cargo "));
    let script = steps
        .concat()
        .replace("http://127.0.0.1:8080", &receiver.url)
        .replace("127.0.0.1:7733", server.url.trim_start_matches("http://"));
    let output = run(server.shell(&script)).await.ok();
    if script.contains(&receiver.url) {
        receiver.gets(1).await;
    }
    (output, receiver)
}

#[tokio::test]
async fn the_readmes_commands_deliver_a_message_to_a_command_and_to_a_url() {
    let (output, receiver) = follow("README.md").await;
    assert!(output.contains("hello, world"), "{output}");
    assert_eq!(receiver.seen()[0].text(), r#"{"paid": 7}"#);
}

#[tokio::test]
async fn getting_started_has_a_message_die_and_replays_it() {
    let (output, _) = follow("docs/getting-started.md").await;
    assert!(
        output.contains("no such mailbox") && output.contains("sent to ada@example.com"),
        "{output}"
    );
}

#[tokio::test]
async fn each_concepts_example_does_what_the_page_says() {
    let (output, _) = follow("docs/concepts.md").await;
    for words in [
        r#""deliveries":2"#,
        "no such customer",
        "big-1 small-1 big-2 big-3",
        "open 7",
        "open 8",
        "cancelled 1 message",
    ] {
        assert!(output.contains(words), "no {words} in {output}");
    }
    assert!(!output.contains("close 7"), "{output}");
}

#[tokio::test]
async fn the_page_on_policies_sets_one() {
    let (output, _) = follow("docs/policies.md").await;
    assert!(output.contains("10m"), "{output}");
}

#[tokio::test]
async fn the_page_on_jobs_gets_a_result_and_debounces() {
    let (output, _) = follow("docs/jobs.md").await;
    assert!(output.contains("reset for ada"), "{output}");
    assert!(output.contains("second draft") && !output.contains("first draft"), "{output}");
    assert!(output.contains("HELLO"), "{output}");
}

#[tokio::test]
async fn the_page_on_schedules_sets_one_and_runs_it() {
    let (output, _) = follow("docs/schedules.md").await;
    assert!(
        output.contains("30 2 * * * in Europe/Berlin") && output.contains("got nightly"),
        "{output}"
    );
}

#[tokio::test]
async fn the_page_on_topics_subscribes_two_queues() {
    let (output, _) = follow("docs/topics.md").await;
    assert!(output.contains("type order.paid or refund.*"), "{output}");
    assert!(output.contains("search gets from orders: everything"), "{output}");
}

#[tokio::test]
async fn the_page_on_testing_has_a_drain_see_every_failure_and_a_scheduled_message() {
    let page = fs::read_to_string(in_repository("docs/testing.md")).unwrap();
    let server = Server::with(samples(&page, "toml")[0]).await;
    let output = run(server.shell(&samples(&page, "sh").concat())).await.ok();
    assert_eq!(output.matches("trying reminder").count(), 3, "{output}");
    server.has("mail", 1, "dead").await;
}

#[tokio::test]
async fn every_config_sample_loads() {
    let server = Server::new("");
    make_certificates(&server.path("")).await;
    for name in ["doggedly.key", "old.key"] {
        fs::write(server.path(name), server.cli(&["storage", "keygen"]).await.ok()).unwrap();
    }
    let mut loaded = 0;
    for (path, page) in pages() {
        for sample in samples(&page, "toml") {
            fs::write(server.path("sample.toml"), sample).unwrap();
            let overrides = doggedly_server::Overrides {
                config: Some(server.path("sample.toml")),
                ..Default::default()
            };
            doggedly_server::Config::load(&overrides)
                .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            loaded += 1;
        }
    }
    assert!(loaded >= 10);
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let anchor = |heading: &str| {
        heading
            .trim_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-")
            .replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    for (path, page) in pages() {
        for link in page
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.starts_with("http"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = || {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == heading)
            };
            assert!(
                target.exists() && (heading.is_empty() || has_heading()),
                "{}: {link}",
                path.display()
            );
        }
    }
}
