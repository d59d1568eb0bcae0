//! The Python and TypeScript packages, beside Dramatiq and BullMQ.
//!
//! Each has a program in `bench/clients` that takes a step (`send`, `send-batches` or `drain`), a port and a count
//! of jobs. It prints one line of JSON: the `seconds` that it took, and its resident `memory` after each tenth of a drain.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::figures::{Samples, headings, rounded};
use crate::plan::Plan;
use crate::process::Process;
use crate::systems::{Doggedly, Redis};

/// So many jobs pass through a worker whose memory is watched.
const MANY: usize = 1_000_000;

struct Language {
    name: &'static str,
    peer: &'static str,
    interpreter: PathBuf,
    own_program: &'static str,
    peers_program: &'static str,
    /// The ways to send, each with its heading.
    sends: &'static [(&'static str, &'static str)],
    jobs_in_a_round: usize,
}

#[derive(Deserialize)]
struct Measured {
    seconds: f64,
    memory: Vec<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Server {
    Doggedly,
    RedisInMemory,
    RedisSyncing,
}

const SERVERS: [Server; 3] = [Server::Doggedly, Server::RedisInMemory, Server::RedisSyncing];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

fn languages() -> [Language; 2] {
    let python = Language {
        name: "Python",
        peer: "Dramatiq",
        interpreter: in_repository("clients/python/.venv/bin/python"),
        own_program: "bench/clients/with_doggedly.py",
        peers_program: "bench/clients/with_dramatiq.py",
        sends: &[("send", "Sent")],
        jobs_in_a_round: 20_000,
    };
    let typescript = Language {
        name: "TypeScript",
        peer: "BullMQ",
        interpreter: "node".into(),
        own_program: "bench/clients/build/with-doggedly.js",
        peers_program: "bench/clients/build/with-bullmq.js",
        sends: &[("send", "Sent singly"), ("send-batches", "Sent in batches")],
        jobs_in_a_round: 50_000,
    };
    [python, typescript]
}

impl Server {
    async fn start(self, plan: &Plan) -> Result<Process> {
        Ok(match self {
            Self::Doggedly => Doggedly::start(&plan.doggedly, "").await?.process,
            Self::RedisInMemory => Redis::start_in_memory().await?.process,
            Self::RedisSyncing => Redis::start().await?.process,
        })
    }

    fn name(self, language: &Language) -> String {
        match self {
            Self::Doggedly => "Doggedly".into(),
            Self::RedisInMemory => format!("{}, Redis in memory only", language.peer),
            Self::RedisSyncing => format!("{}, Redis syncing", language.peer),
        }
    }
}

impl Language {
    fn measure(&self, server: Server, step: &str, port: u16, jobs: usize) -> Result<Measured> {
        let program =
            if server == Server::Doggedly { self.own_program } else { self.peers_program };
        let output = Command::new(&self.interpreter)
            .arg(in_repository(program))
            .args([step, &port.to_string(), &jobs.to_string()])
            .stderr(Stdio::inherit())
            .output()
            .with_context(|| format!("{program} can't be started; scripts/bench installs it"))?;
        ensure!(output.status.success(), "{program} {step} has failed");
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    /// Jobs a second: sent in each of the ways, and then drained.
    async fn round(&self, plan: &Plan, server: Server) -> Result<Vec<f64>> {
        let process = server.start(plan).await?;
        let rate = |step, jobs| -> Result<f64> {
            Ok(jobs as f64 / self.measure(server, step, process.port, jobs)?.seconds)
        };
        let mut rates = Vec::new();
        for (step, _) in self.sends {
            rates.push(rate(step, self.jobs_in_a_round)?);
        }
        rates.push(rate("drain", self.jobs_in_a_round * self.sends.len())?);
        Ok(rates)
    }

    async fn print_rates(&self, plan: &Plan) -> Result<()> {
        let mut rows = SERVERS.map(|_| vec![Samples::default(); self.sends.len() + 1]);
        for _ in 0..plan.rounds {
            for (server, row) in SERVERS.into_iter().zip(&mut rows) {
                for (samples, rate) in row.iter_mut().zip(self.round(plan, server).await?) {
                    samples.add(rate);
                }
            }
        }

        let first = format!("{}, jobs a second", self.name);
        let mut names = vec![first.as_str()];
        for (_, heading) in self.sends {
            names.extend([heading, "Ratio"]);
        }
        names.extend(["Drained", "Ratio"]);
        headings(&names);
        let [_, in_memory, _] = &rows;
        for (server, row) in SERVERS.into_iter().zip(&rows) {
            print!("| {} |", server.name(self));
            for (samples, base) in row.iter().zip(in_memory) {
                print!(" {samples} | {} |", samples.against(base));
            }
            println!();
        }
        Ok(())
    }

    async fn print_memory(&self, plan: &Plan) -> Result<()> {
        let process = Server::Doggedly.start(plan).await?;
        self.measure(Server::Doggedly, "send", process.port, MANY)?;
        let memory = self.measure(Server::Doggedly, "drain", process.port, MANY)?.memory;
        let megabytes = [1, 3, 5, 10].map(|tenths| rounded(memory[tenths - 1] / 1e6));
        Ok(println!("| {} | {} |", self.name, megabytes.join(" | ")))
    }
}

pub(super) async fn run(plan: &Plan) -> Result<()> {
    for language in languages() {
        language.print_rates(plan).await?;
    }
    headings(&[
        "A worker's memory in MB, after",
        "100,000 jobs",
        "300,000",
        "500,000",
        "1,000,000",
    ]);
    for language in languages() {
        language.print_memory(plan).await?;
    }
    Ok(())
}
