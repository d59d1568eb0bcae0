//! Every setting, with every store and every sink: it takes effect, or it is refused by name.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};

use crate::harness::*;

/// Each setting of a policy with a value that is not its default, and where it is taken: on a queue for
/// `w`orkers, or one with an `h`ttp sink, an http sink with `b`atches, or a `r`edis sink.
const POLICY: [(&str, &str, &str); 63] = [
    ("lease", "'7s'", "w"),
    ("max_failures", "7", "whbr"),
    ("max_age", "'7h'", "whbr"),
    ("dedup_window", "'7s'", "whbr"),
    ("replace_max", "'7s'", "whbr"),
    ("priority_spare", "7", "whbr"),
    ("priority_spare", "0", ""),
    ("priority_spare", "10001", ""),
    ("keep_result", "'7s'", "whbr"),
    ("limits.share", "7", ""),
    ("lane_limits.share", "7", "whbr"),
    ("lanes.a.share", "1000", "whbr"),
    ("lanes.a.share", "1001", ""),
    ("keep_done", "'7s'", "whbr"),
    ("keep_done_count", "7", "whbr"),
    ("keep_done_count", "'unlimited'", "whbr"),
    ("notify", "'seven'", "whbr"),
    ("dead_queue", "'seven'", "whbr"),
    ("dead_queue", "'q'", ""),
    ("dedup_from", "'send'", "whbr"),
    ("annotations.team", "'seven'", "whbr"),
    ("annotations", "7", ""),
    ("retry.lease_expired", "'7s'", "whbr"),
    ("dead_queue", "'a b'", ""),
    ("keep_dead", "'7s'", "whbr"),
    ("on_dead", "'continue'", "whbr"),
    ("retry.failed.base", "'7h'", "whbr"),
    ("retry.failed.max", "'7ms'", "whbr"),
    ("retry.not_ready.base", "'7s'", "whbr"),
    ("retry.busy.max", "'7s'", "whbr"),
    ("retry.contended", "'7s'", "whbr"),
    ("retry.jitter", "0.7", "whbr"),
    ("retry.after_max", "'7s'", "whbr"),
    ("resend.interval", "'7h'", "whbr"),
    ("resend.backoff", "'7s'", "whbr"),
    ("resend.backoff", "'7h'", ""),
    ("resend.rate", "'7/7s'", "whbr"),
    ("resend.hold_quota", "true", "whbr"),
    ("limits.in_flight", "7", "whbr"),
    ("limits.in_flight_bytes", "7000", "whbr"),
    ("limits.rate", "'7/7s'", "whbr"),
    ("limits.messages", "7", "whbr"),
    ("lane_limits.in_flight", "7", "whbr"),
    ("lane_limits.messages", "7", ""),
    ("lanes.a.rate", "'7/7s'", "whbr"),
    ("pool.members", "['a']", "w"),
    ("sink.type", "'redis'", "r"),
    ("sink.url", "'http://127.0.0.1:7/'", "whb"),
    ("sink.concurrency", "7", "hbr"),
    ("sink.timeout", "'7s'", "hbr"),
    ("sink.batch", "7", "hbr"),
    ("sink.disable_after", "'7h'", "hbr"),
    ("sink.disable_after", "'0s'", ""),
    ("sink.old_secrets", "['whsec_eA==']", ""),
    ("sink.preflight_url", "'http://127.0.0.1:7/'", "hb"),
    ("sink.headers.Host", "'a'", ""),
    ("sink.secrets", "[]", "hb"),
    ("sink.confirm", "true", "hb"),
    ("sink.statuses.409", "'done'", "hb"),
    ("sink.outcome_header", "true", "hb"),
    ("sink.content_type", "'text/plain'", "h"),
    ("sink.command", "'xadd'", "r"),
    ("sink.key", "'seven'", "r"),
];

/// The names that the server offers in place of an unknown one in this table of its config file.
async fn names_in(server: &Server, table: &str, beside: &str) -> BTreeSet<String> {
    fs::write(server.path("probe.toml"), format!("{table}\n{beside}\nunheard_of = 1")).unwrap();
    let error = server.cli(&["check", "--config", "probe.toml"]).await.err;
    let offered = error.split_once("expected").unwrap_or_else(|| panic!("{table}: {error}")).1;
    offered.split('`').skip(1).step_by(2).map(String::from).collect()
}

fn as_json(value: &str) -> Value {
    serde_json::from_str(&value.replace('\'', "\"")).unwrap()
}

/// A table as one line of TOML.
fn inline(value: &Value) -> String {
    let Value::Object(table) = value else { return value.to_string() };
    let pairs: Vec<_> =
        table.iter().map(|(name, value)| format!("{name:?} = {}", inline(value))).collect();
    format!("{{ {} }}", pairs.join(", "))
}

#[tokio::test]
async fn the_table_of_policy_settings_has_every_one() {
    let server = Server::new("");
    let tables = [
        ("", ""),
        (".retry", ""),
        (".resend", ""),
        (".limits", ""),
        (".sink", "url = 'http://localhost'"),
        (".sink", "url = 'redis://localhost'"),
    ];
    for (table, beside) in tables {
        for name in names_in(&server, &format!("[queues.q{table}]"), beside).await {
            let path = format!("{table}.{name}.");
            assert!(
                POLICY.iter().any(|(known, ..)| format!(".{known}.").starts_with(&path)),
                "{path}"
            );
        }
    }
}

#[tokio::test]
async fn each_setting_of_a_policy_is_in_force_or_is_refused_by_the_api_and_check_alike() {
    let server = Server::with("").await;
    let kinds = [
        ('w', json!({})),
        ('h', json!({ "sink": { "type": "http", "url": "http://127.0.0.1:9/" } })),
        ('b', json!({ "sink": { "type": "http", "url": "http://127.0.0.1:9/", "batch": 9 } })),
        (
            'r',
            json!({ "sink": { "type": "redis", "url": "redis://127.0.0.1:9", "command": "zadd", "key": "k" } }),
        ),
    ];
    for (kind, base) in &kinds {
        for (path, value, taken_by) in POLICY {
            let mut policy = base.clone();
            *path.split('.').fold(&mut policy, |table, name| &mut table[name]) = as_json(value);
            let (status, reply) = server.raw("PUT", "q", policy.to_string()).await;
            fs::write(server.path("one.toml"), format!("queues.q = {}", inline(&policy))).unwrap();
            let checked = server.cli(&["check", "--config", "one.toml"]).await;

            let case = format!("{path} on {kind}: {reply} {checked:?}");
            if taken_by.contains(*kind) {
                let in_force = format!("/effective_policy/{}", path.replace('.', "/"));
                assert_eq!(as_json(&reply).pointer(&in_force), Some(&as_json(value)), "{case}");
                assert_eq!(checked.code, 0, "{case}");
                server.put("q", as_json(&reply)["effective_policy"].take()).await;
            } else {
                let table = path.split('.').next().unwrap();
                assert!(status == 400 && reply.contains(table), "{case}");
                assert!(checked.code == 1 && checked.err.contains(table), "{case}");
            }
        }
    }
}

#[tokio::test]
async fn what_is_only_inherited_is_passed_over_and_a_backoffs_one_end_moves_the_other() {
    let defaults = "[defaults.'*']\nlease = '1m'\nretry.busy.base = '5m'\n\
        sink = { content_type = 'text/plain', secrets = [], timeout = '2s' }";
    let server = Server::with(defaults).await;
    server.put("batches", json!({ "sink": { "url": "http://127.0.0.1:9", "batch": 5 } })).await;
    server.put("redis", json!({ "sink": { "type": "Redis", "url": "redis://127.0.0.1:9", "command": "ZADD", "key": "k" } })).await;

    let policy = json!({ "on_dead": "Continue", "retry": { "failed": { "base": "2h" }, "not_ready": { "max": "5ms" } } });
    let retry = server.put("q", policy).await["effective_policy"]["retry"].take();
    for (outcome, both) in [("failed", "2h"), ("not_ready", "5ms"), ("busy", "5m")] {
        assert_eq!(retry[outcome], json!({ "base": both, "max": both }));
    }
    let refused = [
        (
            json!({ "retry": { "failed": { "base": "2h", "max": "1h" } } }),
            "retry.failed.base: 2h is longer than",
        ),
        (json!({ "pool": { "members": ["a"], "me": "a" } }), "pool.me"),
        (
            json!({ "sink": { "url": "rediss://127.0.0.1:9#insecure", "command": "zadd", "key": "k" } }),
            "SSL_CERT_FILE",
        ),
        (json!({ "keep_done_count": "many" }), "expected a whole number"),
    ];
    for (policy, words) in refused {
        server.refuses("PUT", "q", policy, 400, words).await;
    }
}

#[tokio::test]
async fn a_setting_that_another_makes_idle_is_refused_unless_it_is_inherited() {
    let server = Server::with("[defaults.'*']\nmax_failures = 3\nretry.contended = '5s'").await;
    let pool = json!({ "pool": { "members": ["a", "b"] } });
    let topic = json!({ "sink": { "type": "topic" } });
    let cases = [
        (&pool, json!({ "retry": { "contended": "5s" } }), "retry.contended: in a pool"),
        (&pool, json!({ "retry": { "lease_expired": 0 } }), "retry.lease_expired: in a pool"),
        (&topic, json!({ "max_failures": 3 }), "max_failures: a topic only makes copies"),
        (&topic, json!({ "retry": { "jitter": 0 } }), "retry: a topic only makes copies"),
        (&topic, json!({ "resend": { "interval": "2h" } }), "resend: a topic only makes copies"),
        (&topic, json!({ "dead_queue": "spoiled" }), "dead_queue: a topic only makes copies"),
        (&json!({ "keep_done": 0 }), json!({ "keep_done_count": 5 }), "keep_done is 0s"),
        (&json!({ "keep_done_count": 0 }), json!({ "keep_done": "30d" }), "keep_done_count is 0"),
    ];
    for (policy, idle, words) in cases {
        let in_force = server.put("q", policy.clone()).await["effective_policy"].take();
        server.refuses("PATCH", "q", idle, 400, words).await;
        server.put("copy", in_force).await;
    }
    server.put("q", json!({ "keep_done": 0, "keep_done_count": 0 })).await;
}

#[tokio::test]
async fn a_setting_that_does_nothing_under_the_defaults_outlasts_them_and_is_in_no_changes_way() {
    let mut server = Server::with("").await;
    server.put("q", json!({ "lease": "1m" })).await;
    server.configure("[defaults.'*']\nsink.url = 'http://127.0.0.1:9'");
    server.start().await;
    server.logs("has no effect under these defaults: lease").await;
    server.call("PATCH", "q", json!({ "max_age": "1d" })).await;
    server.configure("");
    server.start().await;
    assert_eq!(server.get("q").await["effective_policy"]["lease"], "1m");
}

#[tokio::test]
async fn a_stored_lifetime_that_looks_like_months_stays_minutes_and_is_in_no_changes_way() {
    let mut cluster = Nodes::start(1, "10s", "").await;
    let database = connect(&cluster.postgres.url()).await;
    let server = &mut cluster.nodes[0];
    server.put("q", json!({})).await;
    server.stop().await;
    sql(&database, r#"UPDATE doggedly.queues SET policy = '{"keep_dead": "6M"}'"#).await;
    server.start().await;
    let changed = server.call("PATCH", "q", json!({ "lease": "1m" })).await;
    assert_eq!(changed["effective_policy"]["keep_dead"], "6m");
    server.refuses("PATCH", "q", json!({ "keep_dead": "7M" }), 400, "minutes or months").await;
}

#[tokio::test]
async fn what_an_earlier_release_took_and_passed_over_is_dropped_and_logged_once() {
    let (postgres, mut server) = (Postgres::start().await, Server::new(""));
    server.configure(&format!("store = '{}'", postgres.url()));
    server.start().await;
    server.put("q", json!({})).await;
    server.stop().await;
    let headers = json!({ "Host": "a", "Authorization": "Bearer x" });
    let sink = json!({ "url": "http://u:p@127.0.0.1:9/", "batch": 2, "content_type": "a/b", "headers": headers });
    let policy =
        json!({ "lease": "1m", "retry": { "busy": { "base": "2h", "max": "1h" } }, "sink": sink });
    let store = format!("UPDATE doggedly.queues SET policy = '{policy}'");
    sql(&connect(&postgres.url()).await, &store).await;

    let sink = json!({ "url": "http://127.0.0.1:9/", "batch": 2, "headers": { "Authorization": "********" } });
    for _ in 0..2 {
        server.start().await;
        server.has("q", 0, "ready").await;
        assert_eq!(
            server.get("q").await["policy"],
            json!({ "retry": { "busy": { "base": "1h", "max": "1h" } }, "sink": sink })
        );
    }
    assert_eq!(server.log().matches("has no effect, and is dropped").count(), 5);
}

/// The settings of the server that belong to one store, and whether that is the embedded log.
const OF_ONE_STORE: [(&str, &str, bool); 7] = [
    ("storage.block_size", "'4KiB'", true),
    ("storage.compression", "'ZSTD'", true),
    ("storage.cipher", "'AES-GCM'", true),
    ("storage.key_file", "'doggedly.key'", true),
    ("storage.old_key_files", "['doggedly.key']", true),
    ("cluster.lease", "'7s'", false),
    ("cluster.advertise", "'http://127.0.0.1:7'", false),
];

/// The others, all at once.
const OF_BOTH_STORES: &str =
    "data = 'data'\nlisten = '127.0.0.1:0'\nmax_body = 300\nauto_create = false
    metrics.per_queue = false\nsinks = { allow = [], max_connections = 1 }
    tokens = [{ token = 'a-token-that-is-long-enough', scopes = ['Admin'] }]
    defaults.'*'.max_age = '7h'\nqueues.q = {}";

#[tokio::test]
async fn each_setting_of_the_server_takes_effect_with_each_store_or_is_refused() {
    let (postgres, probe) = (Postgres::start().await, Server::new(""));
    for table in ["storage", "cluster"] {
        for name in names_in(&probe, &format!("[{table}]"), "").await {
            assert!(
                OF_ONE_STORE.iter().any(|(known, ..)| *known == format!("{table}.{name}")),
                "{name}"
            );
        }
    }
    // `max_memory`, `tls`, `sqs` and `outboxes` have tests of their own, which run on both stores.
    let tested_otherwise = ["store", "storage", "cluster", "max_memory", "tls", "sqs", "outboxes"];
    for name in names_in(&probe, "", "").await {
        assert!(OF_BOTH_STORES.contains(&name) || tested_otherwise.contains(&&*name), "{name}");
    }

    for (store, is_embedded) in
        [(String::new(), true), (format!("store = '{}'", postgres.url()), false)]
    {
        let mut server = Server::new("");
        fs::write(server.path("doggedly.key"), server.cli(&["storage", "keygen"]).await.ok())
            .unwrap();
        let mut config = format!("{store}\n{OF_BOTH_STORES}\n");
        for (name, value, is_of_embedded) in OF_ONE_STORE {
            if is_of_embedded == is_embedded {
                config += &format!("{name} = {value}\n");
                continue;
            }
            fs::write(server.path("doggedly.toml"), format!("{store}\n{name} = {value}")).unwrap();
            server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, name);
            run(server.serve()).await.fails(1, name);
        }
        fs::write(server.path("doggedly.toml"), config).unwrap();
        server.launch(server.command(&["serve", "--config", "doggedly.toml"])).await;
        check_effects(&mut server, is_embedded).await;
    }
}

async fn check_effects(server: &mut Server, is_embedded: bool) {
    server.refuses("GET", "q", "", 401, "unauthorized").await;
    server.token = Some("a-token-that-is-long-enough".into());
    assert_eq!(server.get("q").await["effective_policy"]["max_age"], "7h");
    server
        .refuses("POST", "other/messages", json!({ "messages": [{ "body": "x" }] }), 404, "other")
        .await;
    server
        .refuses(
            "PUT",
            "other",
            json!({ "sink": { "url": "http://127.0.0.1:9" } }),
            400,
            "sinks.allow",
        )
        .await;
    let too_long =
        server.post("q/messages", json!({ "messages": [{ "body": "x".repeat(301) }] })).await;
    assert_eq!(too_long["results"][0]["error"]["code"], "too_large");
    assert!(!server.raw("GET", "/metrics", "").await.1.contains("queue=\"q\""));

    for _ in 0..100 {
        server.send_bodies("q", ["legible ".repeat(37)]).await;
    }
    if is_embedded {
        server.stop().await;
        let found = as_json(
            &server.cli(&["storage", "inspect", "--config", "doggedly.toml", "--json"]).await.ok(),
        );
        let is_compressed = found["live_bytes"].as_u64().unwrap() < 100 * 296;
        assert!(
            list(&found["blocks"]).len() > 1 && is_compressed && !server.on_disk("legible"),
            "{found}"
        );
    } else {
        assert_eq!(server.get("/v1/nodes").await["nodes"][0]["address"], "http://127.0.0.1:7");
    }
}

#[tokio::test]
async fn the_server_has_as_many_threads_for_requests_as_it_is_told() {
    // With one, the main thread serves them.
    for (threads, workers) in [("1", 0), ("3", 3)] {
        let mut server = Server::new("");
        server.variables.push(("DOGGEDLY_THREADS".into(), threads.into()));
        server.start().await;
        let tasks = format!("/proc/{}/task", server.process.as_ref().unwrap().0.id());
        // Threads for blocking work have the same name, and end when they have been idle for a while.
        eventually("the runtime's threads", async || {
            let names = fs::read_dir(&tasks)
                .unwrap()
                .filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok());
            names.filter(|name| name.starts_with("tokio-")).count() == workers
        })
        .await;
    }
}

#[tokio::test]
async fn check_tries_the_store_and_changes_nothing_in_it() {
    let mut postgres = Postgres::start().await;
    let server = Server::new(&format!("store = '{}'", postgres.url()));
    server.cli(&["check", "--config", "doggedly.toml"]).await.ok();
    let schemas = "SELECT FROM pg_namespace WHERE nspname = 'doggedly'";
    assert!(connect(&postgres.url()).await.query(schemas, &[]).await.unwrap().is_empty());
    postgres.stop();
    server.cli(&["check", "--config", "doggedly.toml"]).await.fails(1, &postgres.port.to_string());
}
