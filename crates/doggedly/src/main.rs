//! The `doggedly` command.

mod act;
mod export_import;
mod lines;
mod message_fields;
mod messages;
mod options;
mod outbox;
mod output;
mod queues;
mod results;
mod schedules;
mod send;
mod serve;
mod signals;
mod storage;
mod subscriptions;
mod why;
mod work;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use doggedly_client::{Code, Error};
use tokio::runtime::{Builder, Runtime};

use self::act::Action;
use self::options::Remote;

/// Takes a message that must not be lost, and keeps delivering it until it is confirmed.
#[derive(Parser)]
#[command(
    version,
    max_term_width = 110,
    after_help = "Exit codes: 0 done, 1 refused or failed, 2 wrong usage, 3 no server, 4 not found."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Send one message, or one for each line of a file
    Send(send::Send),
    /// Run a command for each message of a queue
    Work(work::Work),
    /// List all queues with their backlogs
    Queues,
    /// Show, set, pause, resume or delete a queue, or rotate its secret
    #[command(subcommand)]
    Queue(queues::QueueCommand),
    /// Set, show, list, run, pause, resume or delete a queue's schedules
    #[command(subcommand)]
    Schedule(schedules::ScheduleCommand),
    /// Have a queue get copies of a topic's messages
    Subscribe(subscriptions::Subscribe),
    /// End a queue's subscription to a topic
    Unsubscribe(subscriptions::Unsubscribe),
    /// List the queues that subscribe to a topic
    Subscriptions(subscriptions::Subscriptions),
    /// List the messages of a queue, or of all that match a pattern
    List(messages::List),
    /// Show one message with its history
    Show(messages::Show),
    /// Wait for a message's end, and print its result
    Result(results::AwaitResult),
    /// From a command that `work` runs, say how far it has come
    Progress(results::ReportProgress),
    /// Say what a message, or a queue's backlog, waits for
    Why(why::Why),
    /// Say what became of messages, without a receipt
    Confirm(act::Confirm),
    /// End messages, dead ones too
    Cancel(act::Act),
    /// Make scheduled, retrying and accepted messages due now
    Retry(act::Act),
    /// Make dead messages, or done ones named by id or by --state done, due again
    Replay(act::Replay),
    /// Delete messages with their copies, and destroy what remains of them on disk
    Erase(act::Act),
    /// Show which node owns which queues
    Nodes,
    /// Print everything as JSON Lines: the backup, and the way between stores
    Export,
    /// Take in an export
    Import(export_import::ImportFile),
    /// Look after the embedded log, with the server stopped
    #[command(subcommand)]
    Storage(storage::StorageCommand),
    /// Create the outbox, or move its dead rows back
    #[command(subcommand)]
    Outbox(outbox::OutboxCommand),
    /// Check a config file, and its outboxes against their databases
    Check(serve::Check),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    async fn run(self, remote: &Remote) -> anyhow::Result<()> {
        match self {
            Self::Serve(serve) => serve.run().await,
            Self::Send(send) => send.run(remote).await,
            Self::Work(work) => work.run(remote).await,
            Self::Queues => queues::list(remote).await,
            Self::Queue(command) => command.run(remote).await,
            Self::Schedule(command) => command.run(remote).await,
            Self::Subscribe(subscribe) => subscribe.run(remote).await,
            Self::Unsubscribe(unsubscribe) => unsubscribe.run(remote).await,
            Self::Subscriptions(subscriptions) => subscriptions.run(remote).await,
            Self::List(list) => list.run(remote).await,
            Self::Show(show) => show.run(remote).await,
            Self::Result(result) => result.run(remote).await,
            Self::Progress(progress) => progress.run(remote).await,
            Self::Why(why) => why.run(remote).await,
            Self::Confirm(confirm) => confirm.run(remote).await,
            Self::Cancel(act) => act.run(remote, Action::Cancel).await,
            Self::Retry(act) => act.run(remote, Action::Retry).await,
            Self::Replay(replay) => replay.run(remote).await,
            Self::Erase(act) => act.run(remote, Action::Erase).await,
            Self::Nodes => queues::nodes(remote).await,
            Self::Export => export_import::export(remote).await,
            Self::Import(import) => import.run(remote).await,
            Self::Storage(command) => command.run(remote.json),
            Self::Outbox(command) => command.run(remote.json).await,
            Self::Check(check) => check.run().await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "doggedly", &mut script);
                output::bytes(&script)
            }
        }
    }
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default a core is left to the store. With one thread, no task is ever handed between threads.
fn runtime(threads: Option<u16>) -> std::io::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut builder = match threads.map_or(cores - 1, usize::from) {
        ..=1 => Builder::new_current_thread(),
        threads => {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(threads);
            builder
        }
    };
    // Sockets are looked at often, so that a request joins the next commit rather than the one after.
    builder.enable_all().event_interval(7).build()
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let threads = if let Command::Serve(serve) = &cli.command { serve.threads } else { None };
    let runtime = runtime(threads).expect("the system can start threads");
    let result = runtime.block_on(cli.command.run(&cli.remote));
    runtime.shutdown_background(); // A read of standard input may never return.
    let Err(error) = result else { return ExitCode::SUCCESS };
    if error.is::<output::ReaderGone>() {
        return ExitCode::SUCCESS;
    }
    let (code, hint) = match error.downcast_ref::<Error>() {
        Some(Error::Unreachable { .. }) => {
            (3, "\nStart one with `doggedly serve`, or name another with --server.")
        }
        Some(error) if error.is(Code::NotFound) => (4, ""),
        Some(error) if error.is(Code::Unauthorized) => (
            1,
            "\nThe token in --token or DOGGEDLY_TOKEN is missing, or is not one of that server's.",
        ),
        _ => (1, ""),
    };
    eprintln!("doggedly: {}{hint}", output::block(&format!("{error:#}")));
    ExitCode::from(code)
}
