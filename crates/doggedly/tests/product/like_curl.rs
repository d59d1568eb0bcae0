//! A receiver that `curl` can talk to is understood by a sink, and its status is its answer.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

/// Answers every request with the same bytes as soon as its head has come, and hangs up.
async fn answering(reply: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let mut request = Vec::new();
            while !request.windows(4).any(|window| window == b"\r\n\r\n")
                && stream.read_buf(&mut request).await.is_ok_and(|length| length > 0)
            {}
            drop(stream.write_all(reply.as_bytes()).await);
            drop(stream.shutdown().await);
            drop(stream.read_to_end(&mut request).await);
        }
    });
    url
}

async fn status_by_curl(server: &Server, url: &str, more: &[&str]) -> String {
    let mut curl = Command::new("curl");
    curl.args(["-qs", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "-d", "x", url]);
    curl.args(more).current_dir(server.path(""));
    run(curl).await.out
}

/// The record of a new message in a new queue with this sink, after its first delivery.
async fn after_one_push(server: &Server, sink: Value) -> Value {
    let queue = format!("q{}", fastrand::u64(..));
    let slow = json!({ "base": "1h" });
    server.put(&queue, json!({ "sink": sink, "retry": { "failed": slow, "busy": slow } })).await;
    let id = &server.send_bodies(&queue, ["x"]).await[0];
    server.after_deliveries(&queue, id, 1).await
}

#[tokio::test]
async fn whatever_follows_a_status_the_sink_and_curl_read_the_same_one() {
    let server = Server::with("").await;
    let many =
        |count: usize| (0..count).map(|number| format!("h{number}: x\r\n")).collect::<String>();
    let endings = [
        "Content-Length: 2\r\n\r\nok".to_string(),
        "\r\na body that ends with the connection".into(),
        "X-Folded: one\r\n  two\r\nContent-Length: 0\r\n\r\n".into(),
        format!("{}\r\n", many(101)),
        format!("{}\r\n", many(1500)),
        "X-Spaced : one\r\nContent-Length: 0\r\n\r\n".into(),
        "Bad Name: one\r\nContent-Length: 0\r\n\r\n".into(),
        "Content-Length: 0\n\n".into(),
        "X-Name: Zoë\r\n\r\n".into(),
        "Content-Length: 100\r\n\r\ncut off".into(),
        "Content-Length: 2\r\n\r\nmore than was said".into(),
        "Transfer-Encoding: chunked\r\n\r\nno chunk".into(),
        "Content-Type: text/plain\r\n".into(),
    ];
    let beginnings = [
        "HTTP/1.1 200 OK",
        "HTTP/1.0 200",
        "http/1.1 200 OK",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK",
    ];
    let mut cases: Vec<_> =
        beginnings.map(|line| (format!("{line}\r\n\r\n"), "200", "done")).into();
    for (status, outcome) in [("200", "done"), ("410", "rejected")] {
        cases.extend(
            endings
                .iter()
                .map(|ending| (format!("HTTP/1.1 {status} X\r\n{ending}"), status, outcome)),
        );
    }
    cases.extend([
        (String::new(), "000", "unavailable"),
        ("SSH-2.0-x\r\n".into(), "000", "unavailable"),
    ]);
    for (reply, status, outcome) in cases {
        let url = answering(reply.clone()).await;
        assert_eq!(status_by_curl(&server, &url, &[]).await, status, "{reply:.80?}");
        let record = after_one_push(&server, json!({ "url": url })).await;
        assert_eq!(record["history"][0]["outcome"], outcome, "{reply:.80?}: {record}");
    }
}

#[tokio::test]
async fn a_part_that_is_lost_and_could_have_changed_the_answer_makes_a_failure() {
    let server = Server::with("").await;
    let cut_results = answering("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{\"res".into()).await;
    let cut_headers = answering("HTTP/1.1 200 OK\r\nDoggedly-Out".into()).await;
    for sink in [
        json!({ "url": cut_results, "batch": 2 }),
        json!({ "url": cut_headers, "outcome_header": true }),
    ] {
        let record = after_one_push(&server, sink).await;
        assert!(
            record["failures"] == 1 && text(&record["last_error"]).contains("can't be read"),
            "{record}"
        );
    }
}

#[tokio::test]
async fn a_status_counts_before_silence_and_the_previous_replys_does_not() {
    let server = Server::with("").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let sink =
        json!({ "url": format!("http://{}", listener.local_addr().unwrap()), "timeout": "4s" });
    server.put("q", json!({ "sink": sink, "retry": { "busy": { "base": "1h" } } })).await;
    let mut connection = None;
    let replies = [
        ("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n", "done"),
        ("", "unavailable"),
        ("HTTP/1.1 200 OK\r\nX: y\r\n", "done"),
    ];
    for (reply, outcome) in replies {
        let id = &server.send_bodies("q", ["x"]).await[0];
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\nx") {
            let is_open = match &mut connection {
                Some(stream) => {
                    TcpStream::read_buf(stream, &mut request).await.is_ok_and(|length| length > 0)
                }
                None => false,
            };
            if !is_open {
                connection = Some(listener.accept().await.unwrap().0);
            }
        }
        connection.as_mut().unwrap().write_all(reply.as_bytes()).await.unwrap();
        assert_eq!(server.after_deliveries("q", id, 1).await["history"][0]["outcome"], outcome);
    }
}

#[tokio::test]
async fn an_answer_that_comes_before_a_large_body_is_read_counts() {
    let server = Server::with("max_body = '8MiB'").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    server.put("q", json!({ "sink": { "url": url } })).await;
    let id = &server.send_bodies("q", ["x".repeat(8_000_000)]).await[0];
    let (mut stream, _) = listener.accept().await.unwrap();
    stream.read_u8().await.unwrap();
    stream.write_all(b"HTTP/1.1 410 Gone\r\nContent-Length: 0\r\n\r\n").await.unwrap();
    drop(stream);
    assert_eq!(server.after_deliveries("q", id, 1).await["history"][0]["outcome"], "rejected");
}

/// Python's own server, which closes without `close_notify`.
const PYTHON_RECEIVER: &str = "
import http.server, ssl, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['content-length']))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b'ok')
server = http.server.HTTPServer(('127.0.0.1', int(sys.argv[1])), Handler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain('self.crt', 'self.key')
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()";

#[tokio::test]
async fn a_self_signed_receiver_that_closes_abruptly_is_trusted_where_curl_trusts_it() {
    let (mut server, port) = (Server::new(""), free_port().to_string());
    make_self_signed(&server.path("")).await;
    let mut python = Command::new("python3");
    python.args(["-c", PYTHON_RECEIVER, &port]).current_dir(server.path("")).stderr(Stdio::null());
    let _receiver = Process::spawn(&mut python);
    let [by_name, by_address] =
        ["localhost", "127.0.0.1"].map(|host| format!("https://{host}:{port}"));
    let trusting = ["--cacert", "self.crt"];
    eventually("the receiver", async || {
        status_by_curl(&server, &by_name, &trusting).await == "200"
    })
    .await;

    server.start().await;
    assert_eq!(status_by_curl(&server, &by_name, &[]).await, "000");
    let record = after_one_push(&server, json!({ "url": by_name })).await;
    assert!(text(&record["last_error"]).contains("SSL_CERT_FILE"), "{record}");

    server.variables.push(("SSL_CERT_FILE".into(), "self.crt".into()));
    server.start().await;
    let record = after_one_push(&server, json!({ "url": by_name, "batch": 2 })).await;
    assert_eq!((&record["state"], &record["deliveries"]), (&json!("done"), &json!(1)));
    assert_eq!(status_by_curl(&server, &by_address, &trusting).await, "000");
    let record = after_one_push(&server, json!({ "url": by_address })).await;
    assert_eq!(record["history"][0]["outcome"], "unavailable");
}

#[tokio::test]
async fn statuses_of_proxies_are_outages_and_a_redirect_says_where_to() {
    let server = Server::with("").await;
    for status in [408, 520, 522, 530] {
        let url = answering(format!("HTTP/1.1 {status} X\r\n\r\n")).await;
        let record = after_one_push(&server, json!({ "url": url })).await;
        assert!(
            record["history"][0]["outcome"] == "unavailable" && record["failures"] == 0,
            "{record}"
        );
    }
    for (location, shown) in [
        ("/hook/?key=hunter2", "/hook/"),
        ("https://me:hunter2@example.com/@team/", "https://example.com/@team/"),
    ] {
        let url = answering(format!("HTTP/1.1 308 X\r\nLocation: {location}\r\n\r\n")).await;
        let record = after_one_push(&server, json!({ "url": url })).await;
        assert!(
            text(&record["last_error"]).starts_with(&format!("HTTP 308 to {shown};")),
            "{record}"
        );
    }
}

#[tokio::test]
async fn results_that_cant_be_read_fail_a_batch_and_a_page_with_that_word_does_not() {
    let server = Server::with("").await;
    for (body, outcome) in
        [(r#"{"results": "error"}"#, "failed"), (r#"<p class="results">"#, "done")]
    {
        let receiver = Receiver::start(move |_| std::future::ready(reply(200, &[], body))).await;
        let record = after_one_push(&server, json!({ "url": receiver.url, "batch": 2 })).await;
        assert_eq!(record["history"][0]["outcome"], outcome, "{body}");
    }
}

#[tokio::test]
async fn a_lane_rests_for_as_long_as_the_receiver_asks() {
    let server = Server::with("").await;
    let url = answering("HTTP/1.1 429 X\r\nRetry-After: 7200\r\n\r\n".into()).await;
    server.put("q", json!({ "sink": { "url": url } })).await;
    let first = &server.send_bodies("q", ["x"]).await[0];
    let first = server.after_deliveries("q", first, 1).await;
    let second = server.record("q", &server.send_bodies("q", ["y"]).await[0]).await;
    assert_eq!(delay(&first), 7200.0);
    assert_eq!(
        (&second["waiting"]["reason"], &second["waiting"]["until"]),
        (&json!("lane_busy"), &first["due_at"])
    );
}
