//! Starts each language's program.

use std::fs;
use std::process::Command;

use doggedly_client::{Client, Message};
use futures_util::future::join_all;
use tempfile::TempDir;

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    Python,
    AsyncPython,
    TypeScript,
    Rust,
}

/// `doggedly work` kills a command that is to stop.
const SHELL_HANDLER: &str = r#"body=$(cat); echo $DOGGEDLY_MESSAGE_ID >> started
    case $body in
        fail) echo it went wrong >&2; exit 1;;
        hold|spin) until [ -e release ]; do sleep 0.01; done;;
        stuck) exec sleep 600;;
    esac"#;

impl Language {
    fn command(self, arguments: &[&str], url: &str) -> Command {
        let mut command = match self {
            Self::Python | Self::AsyncPython => {
                let mut python = Command::new(installed(PYTHON));
                python.arg(in_repository("clients/python/tests/scenario_program.py"));
                python.arg(if self == Self::Python { "threads" } else { "async" }).args(arguments);
                python
            }
            Self::TypeScript => {
                let mut node = Command::new("node");
                node.arg(installed("clients/typescript/build/scenario-program.js")).args(arguments);
                node
            }
            Self::Rust => {
                let ["work", concurrency, grace, until] = arguments else { unreachable!() };
                let mut work = Command::new(env!("CARGO_BIN_EXE_doggedly"));
                work.args([
                    "work",
                    "a",
                    "b",
                    "--type",
                    "known",
                    "--concurrency",
                    concurrency,
                    "--grace",
                    grace,
                ]);
                work.args((*until == "drained").then_some("--drain")).args([
                    "--",
                    "sh",
                    "-c",
                    SHELL_HANDLER,
                ]);
                work
            }
        };
        command.env("DOGGEDLY_SERVER", url).env_remove("DOGGEDLY_TOKEN");
        command
    }

    /// Returns the ids.
    pub(super) async fn send(self, url: &str, count: usize) -> Vec<String> {
        if self == Self::Rust {
            let queue = Client::new(url).unwrap().queue("a");
            let sends = (0..count).map(|number| queue.send_one(Message::json(&number).unwrap()));
            return join_all(sends).await.into_iter().map(|sent| sent.unwrap().id).collect();
        }
        let printed = run(self.command(&["send", &count.to_string()], url)).await.ok();
        printed.lines().map(String::from).collect()
    }

    pub(super) fn work(self, url: &str, concurrency: usize) -> Worker {
        self.work_with(url, &[&concurrency.to_string(), "1h", "stopped"])
    }

    pub(super) fn work_with(self, url: &str, arguments: &[&str; 3]) -> Worker {
        let folder = tempfile::tempdir().unwrap();
        let mut command = self.command(&[&["work"], &arguments[..]].concat(), url);
        command
            .current_dir(folder.path())
            .stderr(fs::File::create(folder.path().join("log")).unwrap());
        Worker { process: Process::spawn(&mut command), folder }
    }
}

pub(super) struct Worker {
    pub(super) process: Process,
    folder: TempDir,
}

impl Worker {
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    /// The ids of the messages whose handlers have begun, once there are at least so many.
    pub(super) async fn starts(&self, count: usize) -> Vec<String> {
        eventually("handlers to start", async || {
            self.read("started").matches('\n').count() >= count
        })
        .await;
        self.read("started").lines().map(String::from).collect()
    }

    pub(super) fn release(&self) {
        fs::write(self.folder.path().join("release"), "").unwrap();
    }

    pub(super) fn log(&self) -> String {
        self.read("log")
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("the worker's log:\n{}", self.log());
        }
    }
}
