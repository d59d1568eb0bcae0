use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use super::*;

const UNKNOWN_TOPIC: i32 = 3;
const NOT_LEADER: i32 = 6;
const TOO_LARGE: i32 = 10;
const NOT_ENOUGH_REPLICAS: i32 = 19;
const TOPIC_FORBIDDEN: i32 = 29;

struct Kafka {
    process: Process,
    answers: BufReader<ChildStdout>,
    brokers: String,
}

impl Kafka {
    fn start(arguments: &[std::path::PathBuf]) -> Self {
        let mut command = Command::new(installed(PYTHON));
        command
            .arg(in_repository("crates/doggedly/tests/product/brokers/mock_kafka.py"))
            .args(arguments);
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let answers = BufReader::new(process.0.stdout.take().unwrap());
        let mut kafka = Self { process, answers, brokers: String::new() };
        kafka.brokers = kafka.answer();
        kafka.steer("topic events 12");
        kafka
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        line.trim().into()
    }

    fn steer(&mut self, line: &str) {
        writeln!(self.process.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert_eq!(self.answer(), "ok");
    }

    /// The records of a topic, as kcat gives them.
    async fn records(&self, topic: &str, options: &[&str]) -> Vec<Value> {
        let mut kcat = Command::new("kcat");
        kcat.args(["-C", "-e", "-q", "-J", "-b", &self.brokers, "-t", topic]).args(options);
        run(kcat).await.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl Broker for Kafka {
    fn sink(&self) -> Value {
        json!({ "type": "kafka", "brokers": Vec::from_iter(self.brokers.split(',')), "topic": "events" })
    }

    async fn go_down(&mut self) {
        self.steer("down");
    }

    async fn come_back(&mut self) {
        self.steer("up");
    }

    async fn read(&self) -> Vec<Arrived> {
        let arrived = |record: &Value| {
            assert_eq!(record["headers"][0], "id");
            Arrived {
                id: text(&record["headers"][1]).into(),
                body: text(&record["payload"]).into(),
            }
        };
        self.records("events", &[]).await.iter().map(arrived).collect()
    }
}

#[tokio::test]
async fn outbox_rows_arrive_in_order_by_key_through_kills_and_an_outage() {
    relay_through_kills_and_an_outage(&mut Kafka::start(&[])).await;
}

#[tokio::test]
async fn a_record_has_its_id_its_headers_and_the_partition_that_java_gives_its_key_in_every_compression()
 {
    let (server, mut kafka) = (Server::with("").await, Kafka::start(&[]));
    let keys = Vec::from_iter((0..20).map(|number| format!("key-é{number}")));
    let partitions = |records: &[Value]| {
        BTreeMap::from_iter(
            records.iter().map(|record| (record["key"].to_string(), record["partition"].clone())),
        )
    };
    let lines: String = keys.iter().map(|key| format!("{key}:x\n")).collect();
    std::fs::write(server.path("lines"), lines).unwrap();
    let mut kcat = Command::new("kcat");
    kcat.args([
        "-P",
        "-K:",
        "-X",
        "partitioner=murmur2_random",
        "-b",
        &kafka.brokers,
        "-t",
        "events",
        "-l",
    ])
    .arg(server.path("lines"));
    run(kcat).await.ok();
    let expected = partitions(&kafka.records("events", &[]).await);
    assert_eq!(expected.len(), keys.len());

    for compression in ["none", "gzip", "snappy", "lz4", "ZSTD"] {
        kafka.steer(&format!("topic to-{compression} 12"));
        let sink = with(kafka.sink(), json!({ "topic": "to-{queue}", "compression": compression }));
        let message = |key| json!({ "body": "{\"a\": 1.0}", "order_key": key, "type": "paid", "headers": { "id": "mine" } });
        let sent =
            first_deliveries(&server, compression, sink, keys.iter().map(message).collect()).await;
        let records = kafka.records(&format!("to-{compression}"), &[]).await;
        assert_eq!(partitions(&records), expected, "{compression}");
        let first = records.iter().find(|record| record["key"] == keys[0]).unwrap();
        assert_eq!(
            (&first["payload"], &first["headers"]),
            (
                &json!("{\"a\": 1.0}"),
                &json!(["id", sent[0]["id"], "type", "paid", "header-id", "mine"])
            )
        );
    }
}

#[tokio::test]
async fn a_refusal_fails_one_message_and_trouble_of_the_cluster_fails_none() {
    let (server, mut kafka) = (Server::with("").await, Kafka::start(&[]));
    kafka.steer(&format!("topic-error missing {UNKNOWN_TOPIC}"));
    kafka.steer(&format!("topic-error forbidden {TOPIC_FORBIDDEN}"));
    let by_lane = with(kafka.sink(), json!({ "topic": "{lane}" }));
    let lanes = ["events", "missing", "__consumer_offsets", "forbidden"];
    let messages = lanes.map(|lane| json!({ "body": lane, "lane": lane }));
    let records = first_deliveries(&server, "lanes", by_lane, json!(messages)).await;
    assert_ended(&records[0], "done", "");
    assert_ended(&records[1], "failed", "missing");
    assert_ended(&records[2], "failed", "no name of a topic");
    assert_eq!(records[3]["history"][0]["outcome"], "unavailable");

    kafka.steer(&format!("produce-errors {NOT_LEADER} {NOT_ENOUGH_REPLICAS}"));
    one_ends(&server, kafka.sink(), "done", "").await;
    // A record that is refused once may only have shared its batch with a wrong one.
    kafka.steer(&format!("produce-errors {TOO_LARGE}"));
    one_ends(&server, kafka.sink(), "done", "").await;
    kafka.steer(&format!("produce-errors {TOO_LARGE} {TOO_LARGE}"));
    one_ends(&server, kafka.sink(), "failed", "MessageTooLarge").await;
    assert_eq!(kafka.read().await.len(), 3);
}

#[tokio::test]
async fn the_guard_holds_for_the_brokers_that_a_cluster_advertises() {
    let (server, mut kafka) =
        (Server::with("[sinks]\nallow = ['127.0.0.1/32']").await, Kafka::start(&[]));
    let forbidden = std::net::TcpListener::bind("127.0.0.2:0").unwrap();
    kafka.steer(&format!("advertise 127.0.0.2 {}", forbidden.local_addr().unwrap().port()));
    one_ends(
        &server,
        with(kafka.sink(), json!({ "timeout": "8s" })),
        "unavailable",
        "127.0.0.2 is not a public address",
    )
    .await;
    forbidden.set_nonblocking(true).unwrap();
    assert!(forbidden.accept().is_err());
}

#[tokio::test]
async fn each_way_to_log_in_works_over_tls_and_a_wrong_password_is_an_outage() {
    let server = server_with_certificates("").await;
    let kafka = Kafka::start(&["server.crt", "server.key"].map(|name| server.path(name)));
    let authority = format!("ssl.ca.location={}", server.path("ca.crt").display());
    for (count, mechanism) in (1..).zip(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]) {
        let sink = |password| {
            let sasl = json!({ "mechanism": mechanism, "username": "app", "password": password });
            with(kafka.sink(), json!({ "tls": true, "sasl": sasl }))
        };
        one_ends(&server, sink("hunter2"), "done", "").await;
        one_ends(&server, sink("hunter3"), "unavailable", "authentication").await;

        // kcat logs in the same way, which shows that the front asks what Kafka does.
        let settings = format!(
            "security.protocol=sasl_ssl sasl.mechanism={mechanism} sasl.username=app sasl.password=hunter2 ssl.endpoint.identification.algorithm=none"
        );
        let options = settings.split(' ').chain([&*authority]).flat_map(|setting| ["-X", setting]);
        assert_eq!(kafka.records("events", &Vec::from_iter(options)).await.len(), count);
    }
    let distrustful = Server::with("").await;
    one_ends(
        &distrustful,
        with(kafka.sink(), json!({ "tls": true })),
        "unavailable",
        "SSL_CERT_FILE",
    )
    .await;
}
