//! What the tests start, and how they wait.

mod browser;
mod go_between;
mod nodes;
mod postgres;
mod proxy;
mod receiver;
mod server;
mod sql;

use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};

use doggedly_client::Timestamp;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

pub(crate) use self::browser::Browser;
pub(crate) use self::go_between::{Handling, go_between, json_of};
pub(crate) use self::nodes::{Nodes, SHORT_LEASE, node};
pub(crate) use self::postgres::{Postgres, connect, free_port};
pub(crate) use self::proxy::{Lands, Proxy};
pub(crate) use self::receiver::{Receiver, Seen, reply};
pub(crate) use self::server::Server;
pub(crate) use self::sql::{folded, rows, sql};

/// Long enough for the slowest machine. A test that passes never waits for it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `check` gives something.
pub(crate) async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            if let Some(found) = check().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub(crate) async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    until(what, async || check().await.then_some(())).await;
}

/// The number in a variable, such as the seed of a run that is to be repeated.
pub(crate) fn number_from(variable: &str, default: u64) -> u64 {
    let number = std::env::var(variable).map_or(default, |text| text.parse().unwrap());
    println!("{variable}={number}");
    number
}

/// A process that ends with its test.
pub(crate) struct Process(pub(crate) Child);

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| {
            panic!("{command:?}: {error}; scripts/test installs what the tests need")
        }))
    }

    /// After `STOP` it returns only once every thread has stopped. Until then one of them could still answer a request.
    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        let began = Instant::now();
        while signal == Signal::STOP && self.has_running_thread() {
            assert!(began.elapsed() < PATIENCE, "the process doesn't stop");
            std::thread::yield_now();
        }
    }

    fn has_running_thread(&self) -> bool {
        let threads = std::fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap();
        let mut states = threads
            .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("status")).ok());
        states.any(|status| status.contains("State:\tR") || status.contains("State:\tS"))
    }

    pub(crate) async fn exit(&mut self) -> ExitStatus {
        until("a process to end", async || self.0.try_wait().unwrap()).await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// What a command printed, and how it ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

pub(crate) async fn run(mut command: Command) -> Ran {
    let Output { status, stdout, stderr } =
        tokio::task::spawn_blocking(move || command.output()).await.unwrap().unwrap();
    Ran {
        code: status.code().unwrap(),
        out: String::from_utf8_lossy(&stdout).into(),
        err: String::from_utf8_lossy(&stderr).into(),
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, saying: &str) {
        assert!(
            self.code == code && self.err.contains(saying),
            "expected {code} and {saying:?}: {self:?}"
        );
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value}"))
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// One field of each entry of a list.
pub(crate) fn column(entries: &Value, field: &str) -> Value {
    list(entries)
        .iter()
        .map(|entry| entry.pointer(&format!("/{field}")).cloned().unwrap_or_default())
        .collect()
}

/// The delay that a record's last outcome gave it, in seconds.
pub(crate) fn delay(record: &Value) -> f64 {
    let time = |value| text(value).parse::<Timestamp>().unwrap();
    time(&record["due_at"])
        .duration_since(time(&list(&record["history"]).last().unwrap()["ended_at"]))
        .as_secs_f64()
}

/// Writes `ca.crt`, and `server.crt` and `server.key` for 127.0.0.1 alone, into a folder.
pub(crate) async fn make_certificates(folder: &std::path::Path) {
    let script =
        "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        $new -subj /CN=ca -keyout ca.key -out ca.crt &&
        $new -subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(folder);
    run(command).await.ok();
}

/// Writes `self.crt` and `self.key` for `localhost` into a folder, as most guides do.
pub(crate) async fn make_self_signed(folder: &std::path::Path) {
    let arguments =
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout self.key -out self.crt";
    let mut command = Command::new("openssl");
    command.args(arguments.split(' ')).current_dir(folder);
    run(command).await.ok();
}

pub(crate) fn in_repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// What `LD_PRELOAD` takes to give a process a clock of the test's choosing.
pub(crate) fn faketime_library() -> String {
    let folders = std::fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let library =
        folders.map(|folder| folder.join("faketime/libfaketimeMT.so.1")).find(|path| path.exists());
    library.expect("scripts/test installs faketime").display().to_string()
}

/// The blocks of code in one language on a page of Markdown.
pub(crate) fn samples<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// A path that `scripts/test` has made.
pub(crate) fn installed(path: &str) -> std::path::PathBuf {
    let path = in_repository(path);
    assert!(path.exists(), "there is no {}; scripts/test makes it", path.display());
    path
}

pub(crate) const PYTHON: &str = "clients/python/.venv/bin/python";

/// Waits until a server that the test has started listens on this port of loopback.
pub(crate) async fn listens(port: u16) {
    eventually("a port to open", async || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    })
    .await;
}
