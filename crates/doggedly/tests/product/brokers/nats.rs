use std::fs;
use std::process::{Command, Stdio};

use async_nats::{Client, ConnectOptions};
use futures_util::StreamExt;
use rustix::process::Signal;
use tempfile::TempDir;

use super::*;

const USERS: &str = r#"users = [
    { user: app, password: "hunter/2" }
    { user: limited, password: hunter2, permissions: { publish: { deny: "events.>" } } }
]"#;

struct Nats {
    process: Option<Process>,
    folder: TempDir,
    port: u16,
}

impl Nats {
    /// `config` ends its config file.
    async fn with(config: &str) -> Self {
        let mut nats =
            Self { process: None, folder: tempfile::tempdir().unwrap(), port: free_port() };
        fs::write(
            nats.folder.path().join("config"),
            format!("listen: 127.0.0.1:{}\n{config}", nats.port),
        )
        .unwrap();
        nats.come_back().await;
        nats
    }

    async fn start() -> Self {
        let nats = Self::with(&format!(
            "max_payload: 100000\njetstream {{ store_dir: data }}\nauthorization {{ {USERS} }}"
        ))
        .await;
        nats.add_stream("events", json!({})).await;
        nats
    }

    async fn client(&self) -> Client {
        let options = ConnectOptions::with_user_and_password("app".into(), "hunter/2".into());
        options.connect(format!("127.0.0.1:{}", self.port)).await.unwrap()
    }

    async fn ask(&self, call: &str, request: Value) -> Value {
        let reply = self
            .client()
            .await
            .request(format!("$JS.API.{call}"), request.to_string().into())
            .await;
        let reply: Value = serde_json::from_slice(&reply.unwrap().payload).unwrap();
        assert!(reply["error"].is_null(), "{reply}");
        reply
    }

    async fn add_stream(&self, name: &str, settings: Value) {
        let subjects = json!({ "name": name, "subjects": [format!("{name}.>")] });
        self.ask(&format!("STREAM.CREATE.{name}"), with(subjects, settings)).await;
    }

    async fn messages(&self) -> Vec<async_nats::Message> {
        let client = self.client().await;
        let inbox = client.new_inbox();
        let subscription = client.subscribe(inbox.clone()).await.unwrap();
        client.flush().await.unwrap();
        let count =
            self.ask("STREAM.INFO.events", json!({})).await["state"]["messages"].as_u64().unwrap();
        let config =
            json!({ "deliver_subject": inbox, "ack_policy": "none", "deliver_policy": "all" });
        self.ask("CONSUMER.CREATE.events", json!({ "stream_name": "events", "config": config }))
            .await;
        tokio::time::timeout(PATIENCE, subscription.take(count as usize).collect()).await.unwrap()
    }
}

fn header<'a>(message: &'a async_nats::Message, name: &str) -> Option<&'a str> {
    Some(message.headers.as_ref()?.get(name)?.as_str())
}

impl Broker for Nats {
    fn sink(&self) -> Value {
        json!({ "url": format!("nats://app:hunter%2F2@127.0.0.1:{}", self.port), "subject": "events.{queue}" })
    }

    /// As for an upgrade. Its streams stop before its connections do.
    async fn go_down(&mut self) {
        let mut process = self.process.take().unwrap();
        process.signal(Signal::INT);
        process.exit().await;
    }

    async fn come_back(&mut self) {
        let mut command = Command::new("/usr/sbin/nats-server");
        command.args(["--config", "config"]).current_dir(&self.folder).stderr(Stdio::null());
        self.process = Some(Process::spawn(&mut command));
        listens(self.port).await;
    }

    async fn read(&self) -> Vec<Arrived> {
        let arrived = |message: &async_nats::Message| Arrived {
            id: header(message, "Nats-Msg-Id").unwrap().into(),
            body: String::from_utf8(message.payload.to_vec()).unwrap(),
        };
        self.messages().await.iter().map(arrived).collect()
    }
}

#[tokio::test]
async fn outbox_rows_arrive_once_and_in_order_by_key_through_kills_and_an_outage() {
    assert_eq!(relay_through_kills_and_an_outage(&mut Nats::start().await).await, 0);
}

#[tokio::test]
async fn each_message_of_a_push_has_its_own_outcome_and_none_gives_the_stream_orders() {
    let (server, nats) = tokio::join!(Server::with(""), Nats::start());
    nats.add_stream("small", json!({ "max_msg_size": 1000 })).await;
    nats.add_stream("full", json!({ "max_bytes": 1, "discard": "new" })).await;
    let headers = json!({ "Nats-Msg-Id": "mine", "Nats-Rollup": "all", "traceparent": "é" });
    let messages = json!([
        { "body": "good", "lane": "events.a", "type": "paid", "headers": headers },
        { "body": "x", "lane": "nowhere" },
        { "body": "x", "lane": "$JS.API.STREAM.PURGE.events" },
        { "body": "x".repeat(2000), "lane": "small.a" },
        { "body": "x".repeat(200_000), "lane": "events.b" },
        { "body": "x", "lane": "full.a" },
    ]);
    let records =
        first_deliveries(&server, "q", with(nats.sink(), json!({ "subject": "{lane}" })), messages)
            .await;
    let expected = [
        ("done", ""),
        ("failed", "no stream takes the subject \"nowhere\""),
        ("failed", "no subject to publish to"),
        ("failed", "size exceeds"),
        ("failed", "limit of 100000"),
        ("busy", "maximum bytes"),
    ];
    for (record, (outcome, saying)) in records.iter().zip(expected) {
        assert_ended(record, outcome, saying);
    }
    let [message] = &nats.messages().await[..] else { panic!("the stream has more than one") };
    assert_eq!(
        ["Nats-Msg-Id", "type", "header-Nats-Rollup", "Nats-Rollup", "traceparent"]
            .map(|name| header(message, name)),
        [records[0]["id"].as_str(), Some("paid"), Some("all"), None, Some("é")]
    );
}

#[tokio::test]
async fn a_wrong_login_a_missing_right_and_no_jetstream_are_outages() {
    let (server, nats, plain) = tokio::join!(
        Server::with(""),
        Nats::start(),
        Nats::with("authorization { token: hunter2 }")
    );
    for (login, port, saying) in [
        ("app:hunter3", nats.port, "authorization violation"),
        ("limited:hunter2", nats.port, "Permissions Violation"),
        ("hunter2", plain.port, "JetStream is off"),
    ] {
        let changes = json!({ "url": format!("nats://{login}@127.0.0.1:{port}"), "timeout": "4s" });
        one_ends(&server, with(nats.sink(), changes), "unavailable", saying).await;
    }
}

#[tokio::test]
async fn each_push_that_lacks_a_right_says_so_and_none_ends_the_connection_of_another() {
    let (server, nats) = tokio::join!(Server::with(""), Nats::start());
    let url = format!("nats://limited:hunter2@127.0.0.1:{}", nats.port);
    let with_timeout = |timeout| with(nats.sink(), json!({ "url": url, "timeout": timeout }));
    tokio::join!(
        one_ends(&server, with_timeout("3s"), "unavailable", "Permissions Violation"),
        one_ends(&server, with_timeout("5s"), "unavailable", "Permissions Violation"),
    );
}

#[tokio::test]
async fn queues_share_one_connection() {
    let monitor = free_port();
    let config = format!("http: 127.0.0.1:{monitor}\njetstream {{ store_dir: data }}");
    let (server, nats) = tokio::join!(Server::with(""), Nats::with(&config));
    nats.add_stream("events", json!({})).await;
    for _ in 0..5 {
        one_ends(&server, nats.sink(), "done", "").await;
    }
    let mut curl = Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", &format!("127.0.0.1:{monitor}/connz?state=all")]);
    assert_eq!(run(curl).await.ok().matches("\"doggedly\"").count(), 1);
}

#[tokio::test]
async fn a_credentials_file_beside_the_config_file_logs_in_over_tls() {
    let mut server = server_with_certificates("").await;
    let (operator, account, user) =
        (nkeys::KeyPair::new_operator(), nkeys::KeyPair::new_account(), nkeys::KeyPair::new_user());
    let system = nkeys::KeyPair::new_account();
    let unlimited = json!({ "subs": -1, "data": -1, "payload": -1 });
    let limits = with(
        unlimited.clone(),
        json!({ "conn": -1, "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1 }),
    );
    let config = format!(
        "jetstream {{ store_dir: data }}\ntls {{ cert_file: {:?}, key_file: {:?} }}
         operator: {}\nsystem_account: {}\nresolver: MEMORY\nresolver_preload: {{ {}: {}, {3}: {} }}",
        server.path("server.crt"), server.path("server.key"),
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "limits": limits })),
        jwt(&operator, &system, json!({ "type": "account" })),
    );
    let nats = Nats::with(&config).await;
    let credentials = format!(
        "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n\n-----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n",
        jwt(&account, &user, with(unlimited, json!({ "type": "user" }))),
        user.seed().unwrap()
    );
    server.configure(&format!(
        "[queues.q.sink]\nurl = 'tls://127.0.0.1:{}'\nsubject = 'events.a'\ncredentials_file = 'user.creds'",
        nats.port
    ));
    server
        .cli(&["check", "--config", "doggedly.toml"])
        .await
        .fails(1, "queues.q.sink.credentials_file");
    fs::write(server.path("user.creds"), credentials.replace('\n', "\r\n")).unwrap();
    let mut elsewhere = server.command(&["serve", "--listen", "127.0.0.1:0", "--config"]);
    elsewhere
        .arg(server.path("doggedly.toml"))
        .current_dir(&nats.folder)
        .envs(server.variables.clone());
    server.launch(elsewhere).await;

    // Only a client that has logged in can learn this.
    let id = server.send_bodies("q", ["x"]).await.remove(0);
    assert_ended(&server.after_deliveries("q", &id, 1).await, "failed", "no stream takes");
}

/// What `nsc` would issue.
fn jwt(issuer: &nkeys::KeyPair, subject: &nkeys::KeyPair, claims: Value) -> String {
    use base64::Engine;
    let encode = |bytes: &[u8]| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(bytes);
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "name": "test", "nats": with(claims, json!({ "version": 2 })) });
    let signed = format!(
        "{}.{}",
        encode(br#"{"typ":"JWT","alg":"ed25519-nkey"}"#),
        encode(claims.to_string().as_bytes())
    );
    format!("{signed}.{}", encode(&issuer.sign(signed.as_bytes()).unwrap()))
}
