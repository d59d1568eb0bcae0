use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Postgres, Process, Ran, column, eventually, free_port, list, run, text, until};

/// The binary, with none of the caller's settings.
fn doggedly(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_doggedly"));
    std::env::vars()
        .filter(|(name, _)| name.starts_with("DOGGEDLY_") || name.starts_with("PG"))
        .for_each(|(name, _)| _ = command.env_remove(name));
    command.env("HOME", folder);
    command.args(arguments).current_dir(folder).stdin(std::process::Stdio::null());
    command
}

/// `doggedly serve` in a folder of its own.
pub(crate) struct Server {
    pub(crate) process: Option<Process>,
    pub(crate) url: String,
    pub(crate) token: Option<String>,
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) http: reqwest::Client,
    folder: TempDir,
    database: Option<(Postgres, String)>,
}

impl Server {
    /// One that is not yet started.
    pub(crate) fn new(config: &str) -> Self {
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .pool_max_idle_per_host(0)
            .build()
            .unwrap();
        let url = format!("http://127.0.0.1:{}", free_port());
        let server = Self {
            process: None,
            url,
            token: None,
            variables: Vec::new(),
            http,
            folder: tempfile::tempdir().unwrap(),
            database: None,
        };
        server.configure(config);
        server
    }

    pub(crate) async fn with(config: &str) -> Self {
        let mut server = Self::new(config);
        server.start().await;
        server
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Small blocks keep the tests quick, and have them cross many.
    pub(crate) fn configure(&self, config: &str) {
        let is_on_postgres = config.contains("store =") || std::env::var("TEST_STORE").is_ok();
        let storage = if is_on_postgres || config.contains("[storage]") {
            ""
        } else {
            "[storage]\nblock_size = '64KiB'"
        };
        fs::write(self.path("doggedly.toml"), format!("data = 'data'\n{config}\n{storage}\n"))
            .unwrap();
    }

    /// Gives it a copy of a log, before its first start.
    pub(crate) fn copy_log_from(&self, folder: &Path) {
        fs::create_dir(self.path("data")).unwrap();
        for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), self.path("data").join(file.file_name())).unwrap();
        }
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = doggedly(self.folder.path(), arguments);
        command
            .env("DOGGEDLY_SERVER", &self.url)
            .envs(self.token.iter().map(|token| ("DOGGEDLY_TOKEN", token)));
        command
    }

    pub(crate) async fn cli(&self, arguments: &[&str]) -> Ran {
        run(self.command(arguments)).await
    }

    /// A shell that runs a script, in which `doggedly` talks to this server.
    pub(crate) fn shell(&self, script: &str) -> Command {
        let binaries = Path::new(env!("CARGO_BIN_EXE_doggedly")).parent().unwrap().display();
        let mut shell = Command::new("bash");
        shell
            .args(["-euc", &format!("PATH='{binaries}':$PATH\n{script}")])
            .current_dir(self.path(""))
            .env("DOGGEDLY_SERVER", &self.url)
            .envs(self.token.iter().map(|token| ("DOGGEDLY_TOKEN", token)))
            .env("no_proxy", "*");
        shell
    }

    pub(crate) fn serve(&self) -> Command {
        let mut command = self.command(&[
            "serve",
            "--config",
            "doggedly.toml",
            "--listen",
            self.url.split_once("://").unwrap().1,
        ]);
        // Whatever the machine's cores, so that a run of the tests covers the runtime that it means to.
        command.env("DOGGEDLY_THREADS", std::env::var("TEST_THREADS").unwrap_or("1".into()));
        command.envs(self.variables.iter().cloned());
        command
    }

    /// Starts it, after a `kill -9` if it runs.
    pub(crate) async fn start(&mut self) {
        self.launch(self.serve()).await;
    }

    /// It runs on the embedded log, unless `TEST_STORE` is `postgres` or `pgbouncer`.
    pub(crate) async fn launch(&mut self, command: Command) {
        self.begin_launch(command).await;
        self.listens().await;
    }

    /// The same, without waiting for it to listen.
    pub(crate) async fn begin_launch(&mut self, mut command: Command) {
        self.process = None;
        if let (Ok(store), None) = (std::env::var("TEST_STORE"), &self.database) {
            self.database = Some(Postgres::reached_by(&store).await);
        }
        command.envs(self.database.iter().map(|(_, url)| ("DOGGEDLY_STORE", url)));
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.process = Some(Process::spawn(
            command.stdout(fs::File::create(self.path("out")).unwrap()).stderr(log),
        ));
    }

    pub(crate) async fn listens(&mut self) {
        let mut process = self.process.take().unwrap();
        self.url = until("the server to listen", async || {
            assert_eq!(process.0.try_wait().unwrap(), None, "{}", self.log());
            Some(
                fs::read_to_string(self.path("out"))
                    .ok()?
                    .strip_prefix("listening on ")?
                    .strip_suffix('\n')?
                    .to_string(),
            )
        })
        .await;
        self.process = Some(process);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    pub(crate) async fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.take().unwrap().exit().await.success(), "{}", self.log());
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub(crate) async fn logs(&self, words: &str) {
        eventually(words, async || self.log().contains(words)).await;
    }

    pub(crate) fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        let path = if path.starts_with('/') { path.into() } else { format!("/v1/queues/{path}") };
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        self.token.iter().fold(request, reqwest::RequestBuilder::bearer_auth)
    }

    /// A path that doesn't begin with `/` is below `/v1/queues/`.
    pub(crate) async fn raw(
        &self,
        method: &str,
        path: &str,
        body: impl Into<reqwest::Body>,
    ) -> (u16, String) {
        let response = self.request(method, path).body(body).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self
            .raw(method, path, if body.is_null() { String::new() } else { body.to_string() })
            .await;
        assert_eq!(status, 200, "{method} {path}: {reply}");
        serde_json::from_str(&reply).unwrap()
    }

    /// Asserts a refusal's status, and that its code or message has `words`.
    pub(crate) async fn refuses(
        &self,
        method: &str,
        path: &str,
        body: impl ToString,
        status: u16,
        words: &str,
    ) {
        let (found, reply) = self.raw(method, path, body.to_string()).await;
        let error = &serde_json::from_str::<Value>(&reply).unwrap()["error"];
        assert!(
            found == status
                && format!("{} {}", text(&error["code"]), text(&error["message"])).contains(words),
            "{method} {path}: {found} {reply}"
        );
    }

    pub(crate) async fn get(&self, path: &str) -> Value {
        self.call("GET", path, Value::Null).await
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Value {
        self.call("POST", path, body).await
    }

    pub(crate) async fn put(&self, queue: &str, policy: Value) -> Value {
        self.call("PUT", queue, policy).await
    }

    /// Sends messages, and returns their ids.
    pub(crate) async fn send(&self, queue: &str, messages: Value) -> Vec<String> {
        let reply = self.post(&format!("{queue}/messages"), json!({ "messages": messages })).await;
        list(&reply["results"])
            .iter()
            .map(|result| result["id"].as_str().unwrap_or_else(|| panic!("{result}")).into())
            .collect()
    }

    pub(crate) async fn send_bodies(
        &self,
        queue: &str,
        bodies: impl IntoIterator<Item: ToString>,
    ) -> Vec<String> {
        self.send(
            queue,
            bodies.into_iter().map(|body| json!({ "body": body.to_string() })).collect(),
        )
        .await
    }

    pub(crate) async fn claim(&self, queue: &str, claim: Value) -> Value {
        self.post(&format!("{queue}/claim"), claim).await["messages"].take()
    }

    /// Settles deliveries with one outcome, and returns the results.
    pub(crate) async fn settle(&self, queue: &str, deliveries: &[Value], outcome: &str) -> Value {
        let results: Value = deliveries
            .iter()
            .map(|delivery| json!({ "receipt": delivery["receipt"], "outcome": outcome }))
            .collect();
        self.post(&format!("{queue}/settle"), json!({ "results": results })).await["results"].take()
    }

    /// Claims and finishes all that is ready, and returns the bodies in the order delivered.
    pub(crate) async fn drain(&self, queue: &str) -> Vec<String> {
        let mut bodies = Vec::new();
        loop {
            let deliveries = self.claim(queue, json!({ "max": 1000 })).await;
            if list(&deliveries).is_empty() {
                return bodies;
            }
            self.settle(queue, list(&deliveries), "done").await;
            bodies.extend(
                list(&column(&deliveries, "body")).iter().map(|body| text(body).to_string()),
            );
        }
    }

    pub(crate) async fn record(&self, queue: &str, id: &str) -> Value {
        self.get(&format!("{queue}/messages/{id}")).await
    }

    /// A record, once so many of its deliveries have ended.
    pub(crate) async fn after_deliveries(&self, queue: &str, id: &str, count: usize) -> Value {
        until("a delivery to end", async || {
            Some(self.record(queue, id).await)
                .filter(|record| list(&record["history"]).len() >= count)
        })
        .await
    }

    /// Waits for a queue, which need not exist yet, to have so many messages in a state.
    pub(crate) async fn has(&self, queue: &str, count: usize, state: &str) {
        eventually(&format!("{count} {state} in {queue}"), async || {
            serde_json::from_str::<Value>(&self.raw("GET", queue, "").await.1).unwrap()["counts"]
                [state]
                == count
        })
        .await;
    }

    /// The value of one series, such as `nodes` or `messages{queue="q",state="ready"}`.
    pub(crate) async fn metric(&self, series: &str) -> Option<f64> {
        let metrics = self.raw("GET", "/metrics", "").await.1;
        let value =
            metrics.lines().find_map(|line| line.strip_prefix(&format!("doggedly_{series} ")))?;
        Some(value.parse().unwrap())
    }

    /// Waits for `/readyz` to give this status.
    pub(crate) async fn readiness_is(&self, status: u16) {
        eventually("readiness", async || self.raw("GET", "/readyz", "").await.0 == status).await;
    }

    /// Whether any file of the log has this text.
    pub(crate) fn on_disk(&self, text: &str) -> bool {
        let contents = fs::read_dir(self.path("data"))
            .unwrap()
            .filter_map(|entry| fs::read(entry.unwrap().path()).ok());
        contents
            .into_iter()
            .any(|bytes| bytes.windows(text.len()).any(|window| window == text.as_bytes()))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the log of {}:\n{}", self.url, self.log());
        }
    }
}
