//! The sinks for Kafka, NATS and AMQP, against librdkafka's mock cluster, a real NATS server and a real RabbitMQ.

mod amqp;
mod kafka;
mod nats;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::*;

const ROWS: usize = 50_000;
const ORDER_KEYS: usize = 500;

/// A message as it is read back from a broker.
struct Arrived {
    id: String,
    body: String,
}

/// A broker that has a place called `events`.
trait Broker {
    /// A sink's table for that place.
    fn sink(&self) -> Value;
    async fn go_down(&mut self);
    async fn come_back(&mut self);
    /// All that it has there. Messages with one order key are in the order in which it has stored them.
    async fn read(&self) -> Vec<Arrived>;
}

/// Sweeps rows from an outbox into a broker, through kills of Doggedly and an outage of the broker. Returns how many
/// messages the broker has got twice.
async fn relay_through_kills_and_an_outage(broker: &mut impl Broker) -> usize {
    let postgres = Postgres::start().await;
    let mut server = Server::with(&format!("[[outboxes]]\nurl = '{}'", postgres.url())).await;
    let mut sink = broker.sink();
    sink["timeout"] = "3s".into();
    // One failure would make a message dead.
    let retry = json!({ "busy": { "base": "50ms", "max": "200ms" } });
    server
        .put("q", json!({ "sink": sink, "max_failures": 1, "keep_done": "1h", "retry": retry }))
        .await;
    let database = connect(&postgres.url()).await;
    let done =
        async |server: &Server| server.get("q").await["counts"]["done"].as_u64().unwrap() as usize;

    const STEP: usize = ROWS / 4;
    for step in 0..4 {
        let (first, last) = (step * STEP, (step + 1) * STEP - 1);
        let insert = format!(
            "INSERT INTO doggedly.outbox (queue, body, order_key)
             SELECT 'q', number, number % {ORDER_KEYS} FROM generate_series({first}, {last}) number"
        );
        sql(&database, &insert).await;
        eventually("deliveries", async || done(&server).await > first + STEP / 10).await;
        if step == 2 {
            broker.go_down().await;
            sql(&database, "INSERT INTO doggedly.outbox (queue, body) SELECT 'q', 'late' FROM generate_series(1, 5)").await;
            eventually("an unanswered delivery", async || {
                server.get("q").await["outcomes"]["unavailable"].as_u64() > Some(0)
            })
            .await;
            broker.come_back().await;
        } else if step < 2 {
            server.start().await;
        }
    }
    eventually("the end", async || {
        let counts = server.get("q").await["counts"].take();
        counts["dead"] != 0 || counts["done"] == ROWS + 5
    })
    .await;
    assert_eq!(server.get("q/messages?limit=1").await["messages"], json!([]));

    let mut sent = BTreeMap::new();
    let mut cursor = "0".to_string();
    loop {
        let page = server.get(&format!("q/messages?state=done&limit=1000&cursor={cursor}")).await;
        for record in list(&page["messages"]) {
            sent.insert(text(&record["id"]).to_string(), text(&record["body"]).to_string());
        }
        let Some(next) = page["cursor"].as_str() else { break };
        cursor = next.into();
    }
    let arrived = broker.read().await;
    let mut seen = BTreeSet::new();
    let mut next_of_key = Vec::from_iter(0..ORDER_KEYS);
    for Arrived { id, body } in &arrived {
        assert_eq!(sent.get(id), Some(body));
        if let (true, Ok(number)) = (seen.insert(id), body.parse::<usize>()) {
            assert_eq!(number, next_of_key[number % ORDER_KEYS], "out of order");
            next_of_key[number % ORDER_KEYS] += ORDER_KEYS;
        }
    }
    assert_eq!(seen.len(), ROWS + 5);
    arrived.len() - seen.len()
}

/// Sends messages to a new queue with this sink, and gives their records once each has had a delivery.
async fn first_deliveries(
    server: &Server,
    queue: &str,
    sink: Value,
    messages: Value,
) -> Vec<Value> {
    let hour = json!({ "base": "1h" });
    server.put(queue, json!({ "sink": sink, "retry": { "failed": hour, "busy": hour } })).await;
    let mut records = Vec::new();
    for id in server.send(queue, messages).await {
        records.push(server.after_deliveries(queue, &id, 1).await);
    }
    records
}

#[track_caller]
fn assert_ended(record: &Value, outcome: &str, saying: &str) {
    let delivery = &record["history"][0];
    let error = delivery["error"].as_str().unwrap_or_default();
    assert!(
        delivery["outcome"] == outcome && error.contains(saying),
        "expected {outcome} with {saying:?}: {delivery}"
    );
    assert_eq!(record["failures"], u32::from(outcome == "failed"), "{delivery}");
}

/// Asserts how one message ends with a sink, whose secret must be shown nowhere.
async fn one_ends(server: &Server, sink: Value, outcome: &str, saying: &str) {
    let queue = format!("q{}", fastrand::u64(..));
    let records = first_deliveries(server, &queue, sink, json!([{ "body": "x" }])).await;
    assert_ended(&records[0], outcome, saying);
    let shown = format!("{} {} {}", records[0], server.get(&queue).await, server.log());
    assert!(!shown.contains("hunter"), "{shown}");
}

/// `sink` with these keys in place of its own.
fn with(mut sink: Value, changes: Value) -> Value {
    sink.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    sink
}

/// A server that trusts the authority in its folder, which also has a certificate for 127.0.0.1.
async fn server_with_certificates(config: &str) -> Server {
    let mut server = Server::new(config);
    make_certificates(&server.path("")).await;
    server.variables.push(("SSL_CERT_FILE".into(), server.path("ca.crt").display().to_string()));
    server.start().await;
    server
}

#[tokio::test]
async fn wrong_settings_are_refused_by_name_and_the_guard_holds() {
    let server = Server::with("[sinks]\nallow = []").await;
    let kafka = json!({ "brokers": ["broker.invalid:9092"], "topic": "t" });
    let nats = json!({ "url": "nats://broker.invalid", "subject": "s" });
    let amqp = json!({ "url": "amqp://broker.invalid", "routing_key": "k" });
    for (base, changes, saying) in [
        (&kafka, json!({ "brokers": [] }), "sink.brokers: give at least one"),
        (&kafka, json!({ "brokers": ["a:1,b:2"] }), "sink.brokers[0]: not one host with its port"),
        (&kafka, json!({ "brokers": ["127.0.0.1:9"] }), "not a public address"),
        (&kafka, json!({ "topic": "a b" }), "sink.topic"),
        (&kafka, json!({ "compression": "rar" }), "sink.compression"),
        (
            &kafka,
            json!({ "sasl": { "mechanism": "gssapi", "username": "u", "password": "p" } }),
            "scram-sha-512",
        ),
        (&nats, json!({ "subject": "a.*" }), "sink.subject"),
        (&nats, json!({ "credentials_file": "user.creds" }), "from the config file only"),
        (&nats, json!({ "url": "nats://127.0.0.1:9" }), "not a public address"),
        (&amqp, json!({ "routing_key": "" }), "sink.routing_key"),
        (&amqp, json!({ "exchange": "{nope}" }), "sink.exchange"),
        (&amqp, json!({ "url": "amqp://127.0.0.1:9" }), "not a public address"),
    ] {
        let policy = json!({ "sink": with(base.clone(), changes) });
        server.refuses("PUT", "q", &policy.to_string(), 400, saying).await;
    }
    // A name is checked when it is looked up.
    for sink in [
        with(kafka, json!({ "brokers": ["localhost:9"] })),
        with(nats, json!({ "url": "nats://localhost:9" })),
        with(amqp.clone(), json!({ "url": "amqp://localhost:9" })),
        with(amqp, json!({ "url": "amqps://localhost:9" })),
    ] {
        one_ends(&server, sink, "unavailable", "not a public address").await;
    }
}

/// Whoever may set one queue's policy could otherwise have the config file's password sent to a broker of their own.
#[tokio::test]
async fn an_inherited_login_goes_only_where_the_config_file_says() {
    let mut server = Server::new(
        "[defaults.'kafka'.sink]\nbrokers = ['127.0.0.1:9']\ntopic = 't'\ntls = true
         sasl = { mechanism = 'SCRAM-SHA-512', username = 'app', password = 'hunter2' }
         [defaults.'nats'.sink]\nurl = 'nats://127.0.0.1:9'\nsubject = 's'\ncredentials_file = 'doggedly.toml'",
    );
    server.start().await;
    for (queue, sink) in [
        ("kafka", json!({ "brokers": ["127.0.0.1:7"] })),
        ("kafka", json!({ "tls": false })),
        ("kafka", json!({ "sasl": { "mechanism": "plain" } })),
        ("nats", json!({ "url": "nats://127.0.0.1:7" })),
    ] {
        server.refuses("PUT", queue, json!({ "sink": sink }), 400, "the queue inherits").await;
    }
    let shown =
        server.put("kafka", json!({ "sink": { "topic": "other" } })).await["effective_policy"]
            .take();
    server.put("kafka", shown).await;
    server
        .put(
            "kafka",
            json!({ "sink": { "brokers": ["127.0.0.1:7"], "sasl": { "password": "mine" } } }),
        )
        .await;
}
