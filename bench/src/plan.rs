//! The command line: what to measure, and how often.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

/// Measures Doggedly. Servers keep their data under TMPDIR. REDIS_SERVER names another Redis, or a Valkey.
#[derive(Parser)]
pub(crate) struct Plan {
    /// What to measure [default: everything]
    pub(crate) suites: Vec<Suite>,
    /// How often each figure is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) rounds: u32,
    /// How long a round of load lasts, after a second of warming up
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..))]
    pub(crate) seconds: u64,
    /// Where the chart of the peers goes
    #[arg(long, default_value = "target/throughput.svg")]
    pub(crate) chart: PathBuf,
    /// The binary to measure
    #[arg(long, default_value_os_t = beside_this_program(), value_parser = existing_file)]
    pub(crate) doggedly: PathBuf,
    /// Another binary, such as an older release, to take turns with in place of the peers.
    /// For the suites peers, sink, codecs, outbox and edges
    #[arg(long, value_parser = existing_file)]
    pub(crate) against: Option<PathBuf>,
    /// Measures only the rows whose name has this text, in the suite memory and with --against
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Which cases of the suite edges to run [default: all]
    #[arg(long = "case", value_name = "CASE", value_delimiter = ',')]
    pub(crate) cases: Vec<Case>,
    /// Runs the suites edges and other-loads with this share of their messages, queues and connections
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..))]
    pub(crate) percent: u16,
}

fn beside_this_program() -> PathBuf {
    std::env::current_exe().unwrap_or_default().with_file_name("doggedly")
}

/// The full path, since each server starts in a folder of its own.
fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::canonicalize(path)
}

impl Plan {
    pub(crate) fn round(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    /// Whether `--only` leaves the row of this name in.
    pub(crate) fn wants(&self, row: &str) -> bool {
        self.only.as_ref().is_none_or(|text| row.contains(text))
    }

    /// How often a figure that takes a minute is measured.
    pub(crate) fn long_rounds(&self) -> u32 {
        self.rounds.div_ceil(2)
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Suite {
    /// Both stores beside Redis, NATS, beanstalkd and a PostgreSQL table
    Peers,
    /// A deep backlog, the default policy and large bodies
    OtherLoads,
    /// Singles with the settle inside the claim, on one queue and across queues: their rate and their commits
    RoundTrips,
    /// The Python and TypeScript packages beside Dramatiq and BullMQ, and their memory over a million jobs
    Clients,
    /// The rate of a topic's copies, the cost of 10,000 subscriptions, and a search among a million done messages
    Topics,
    /// 200 endpoints behind an outbox and a topic: what the healthy ones see when others are slow or down
    Customers,
    /// A million waiting messages: the restart, and memory with and without keys
    Memory,
    /// The PostgreSQL store and the table beside an old snapshot
    Snapshot,
    /// Ten million waiting messages, and 10,000 queues
    Scale,
    /// The HTTP sink beside wrk
    Sink,
    /// The sinks for Kafka, NATS and AMQP, each beside its own library
    Brokers,
    /// The SQS protocol beside the API, in batches of ten
    Sqs,
    /// Send, and send to claim, at half of full load
    Latency,
    /// Encryption and compression
    Codecs,
    /// A claim among a thousand and among a million
    Scheduler,
    /// The outbox sweep
    Outbox,
    /// The sweep into the PostgreSQL store, for one queue and for 200
    OutboxQueues,
    /// The sweep of a table with a UUID key that keeps its rows: empty, and with ten million
    KeptRows,
    /// Memory and disk over ten minutes of full load
    Soak,
    /// Hung disks and sinks, huge requests, and crowds of queues and polls; see --case
    Edges,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Case {
    /// Syncs hang, while senders give up and try again
    HungDisk,
    /// A change of `on_dead` on 500,000 keyed messages, beside a quiet queue
    PolicyChange,
    /// What 300 idle polls over two nodes cost the database
    IdlePolls,
    /// 50,000 queues: their memory, and a scrape
    ManyQueues,
    /// Sends and new queues beside 5,000 polls, and 5,000 workers that connect at once
    LanePolls,
    /// Requests of 16 MiB and of 1 MiB to the PostgreSQL store
    LargeRequests,
    /// A healthy sink beside 1,500 that hang
    HangingSinks,
    /// An erase of one message among a million
    Erase,
    /// A node joins a cluster, and the owner of a long queue is killed
    Join,
}
