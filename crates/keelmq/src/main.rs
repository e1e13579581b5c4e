//! The `keelmq` command.

mod archive;
mod audit;
mod backup;
mod browse;
mod certificate;
mod compose;
mod connect;
mod dead_letters;
mod demo;
mod dev;
mod dump;
mod events;
mod file;
mod get;
mod huge_pages;
mod init;
mod member;
mod messages;
mod mqsc;
mod operate;
mod plain;
mod programs;
mod put;
mod request;
mod route;
mod serve;
mod status;
mod support;
mod table;
mod text;
mod top;
mod topic;
mod trigger;
mod upgrade;
mod verify;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};

use connect::Connect;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A high-availability queue manager.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run one member of a queue manager
    Serve(Box<serve::Arguments>),
    /// Make a CA, and the certificates and settings of members and an administrator
    Init(init::Arguments),
    /// Issue, renew, revoke or show certificates
    #[command(subcommand)]
    Certificate(certificate::Command),
    /// Run a queue manager on this machine, ready to use
    Dev(dev::Arguments),
    /// Kill the active member of a throwaway queue manager in mid-transaction, and count the orders
    Demo(demo::Arguments),
    /// Show the members and their roles
    Status(status::Arguments),
    /// Watch the members, queues and channels
    Top(top::Arguments),
    /// Gather status, metrics and logs for whoever helps you, with no secrets or messages
    Support(support::Arguments),
    /// Make another member the active one
    Switchover(status::SwitchoverArguments),
    /// List, add, remove or replace members
    Member(member::Arguments),
    /// Refuse new connections, and let open work finish
    Quiesce(operate::QuiesceArguments),
    /// End quiescing
    Resume(Connect),
    /// Hold or release the delivery of all messages
    Delivery(operate::DeliveryArguments),
    /// Show where a rolling upgrade stands, or finalize it
    Upgrade(upgrade::Arguments),
    /// Check that every member has the same state
    Verify(verify::Arguments),
    /// Write a consistent copy of the queue manager to a file, or check one
    Backup(backup::Arguments),
    /// Make a new queue manager from a backup
    Restore(backup::RestoreArguments),
    /// Print who did what, from where and when
    Audit(audit::Arguments),
    /// Print events, statistics and accounting records
    Events(events::Arguments),
    /// Run MQSC commands from a file, standard input or a prompt
    #[command(visible_alias = "runmqsc")]
    Mqsc(mqsc::Arguments),
    /// Write MQSC that makes every object, user, record and subscription again
    #[command(visible_alias = "dmpmqcfg")]
    Dump(dump::Arguments),
    /// Show queue managers as IBM MQ's dspmq does
    Dspmq(programs::dspmq::Arguments),
    /// Grant or revoke authority as IBM MQ's setmqaut does
    Setmqaut(programs::authority::SetArguments),
    /// Show authority as IBM MQ's dspmqaut does
    Dspmqaut(programs::authority::Arguments),
    /// Put one message for each line of input
    Put(put::Arguments),
    /// Get messages, and write one line for each
    Get(get::Arguments),
    /// Show a queue's messages without taking them, one on each line
    Browse(browse::Arguments),
    /// Copy messages to another queue, on this queue manager or another
    Copy(messages::MoveArguments),
    /// Move messages to another queue, on this queue manager or another
    Move(messages::MoveArguments),
    /// Delete messages by id, range, age or selector
    Delete(messages::DeleteArguments),
    /// Write messages to a file, with every field
    Unload(messages::UnloadArguments),
    /// Put the messages of such a file
    Load(messages::LoadArguments),
    /// List dead letters by reason, send them back, or handle them by a rules table
    DeadLetters(dead_letters::Arguments),
    /// Store copies of messages in SQLite, and search, follow or replay them
    #[command(subcommand)]
    Archive(archive::Command),
    /// Send a request for each line of input, and write one line for each reply
    Request(request::Arguments),
    /// Publish one message for each line of input
    Publish(topic::PublishArguments),
    /// Subscribe to a topic, and write one line for each publication
    Subscribe(topic::SubscribeArguments),
    /// Remove a durable subscription
    Unsubscribe(topic::UnsubscribeArguments),
    /// Send or receive a file or a directory
    File(file::Arguments),
    /// Start programs when messages are waiting for them
    TriggerMonitor(trigger::Arguments),
    /// Show where a put would go, and why not elsewhere
    Route(route::Arguments),
    /// Write a JSON channel table of the CLNTCONN channels
    Ccdt(Connect),
    /// Rehearse failovers under load, account for every message, and write a report
    Drill {
        #[command(flatten)]
        arguments: keelmq_drill::Arguments,
        #[command(flatten)]
        connect: Connect,
    },
    /// Measure throughput and latency
    Bench {
        #[command(flatten)]
        arguments: keelmq_bench::Arguments,
        #[command(flatten)]
        connect: Connect,
    },
}

fn main() -> ExitCode {
    let arguments = programs::arguments();
    let [misuse, failure] = programs::exit_codes(&arguments).unwrap_or([2, 1]);
    let command = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.command,
        Err(error) => {
            // There is nowhere else to say it.
            let _ = error.print();
            return ExitCode::from(if error.use_stderr() { misuse } else { 0 });
        }
    };
    let is_member = matches!(command, Command::Serve(_));
    keelmq_server::allow_huge_pages(!is_member);
    let result = match command {
        // These block on their input or output, so the session needs the client's own thread.
        Command::Mqsc(arguments) => mqsc::run(arguments),
        Command::Dump(arguments) => dump::run(arguments),
        Command::Dspmq(arguments) => programs::dspmq::run(&arguments),
        Command::Setmqaut(arguments) => programs::authority::set(&arguments),
        Command::Dspmqaut(arguments) => programs::authority::display(&arguments),
        Command::Audit(arguments) => audit::run(&arguments).map(|()| 0),
        Command::Events(arguments) => events::run(&arguments).map(|()| 0),
        Command::Browse(arguments) => browse::run(&arguments).map(|()| 0),
        Command::Get(arguments) => get::run(&arguments).map(|()| 0),
        Command::Request(arguments) => request::run(&arguments).map(|()| 0),
        Command::Subscribe(arguments) => topic::subscribe(&arguments).map(|()| 0),
        Command::Unsubscribe(arguments) => topic::unsubscribe(&arguments).map(|()| 0),
        Command::File(arguments) => file::run(&arguments).map(|()| 0),
        Command::Route(arguments) => route::run(&arguments).map(|()| 0),
        Command::Ccdt(connect) => table::run(&connect).map(|()| 0),
        Command::Copy(arguments) => block_on(messages::copy(arguments)),
        Command::Move(arguments) => block_on(messages::r#move(arguments)),
        Command::Delete(arguments) => block_on(messages::delete(arguments)),
        Command::Unload(arguments) => block_on(messages::unload(arguments)),
        Command::Load(arguments) => block_on(messages::load(arguments)),
        Command::DeadLetters(arguments) => block_on(dead_letters::run(arguments)),
        Command::Archive(command) => block_on(archive::run(command)),
        Command::Put(arguments) => block_on(put::run(arguments)),
        Command::Publish(arguments) => block_on(topic::publish(arguments)),
        Command::Serve(arguments) => block_on(serve::run(*arguments)),
        Command::Dev(arguments) => block_on(dev::run(arguments)),
        Command::Demo(arguments) => block_on(demo::run(arguments)),
        Command::Status(arguments) => block_on(status::run(arguments)),
        Command::Top(arguments) => block_on(top::run(arguments)),
        Command::Support(arguments) => block_on(support::run(arguments)),
        Command::Quiesce(arguments) => block_on(operate::quiesce(arguments)),
        Command::Resume(connect) => block_on(operate::resume(connect)),
        Command::Delivery(arguments) => block_on(operate::delivery(arguments)),
        Command::TriggerMonitor(arguments) => block_on(trigger::run(arguments)),
        Command::Upgrade(arguments) => block_on(upgrade::run(arguments)),
        Command::Verify(arguments) => block_on(verify::run(arguments)),
        Command::Member(arguments) => block_on(member::run(arguments)),
        Command::Backup(arguments) => block_on(backup::run(arguments)),
        Command::Init(arguments) => init::run(&arguments).map(|()| 0),
        Command::Certificate(command) => certificate::run(command).map(|()| 0),
        Command::Restore(arguments) => backup::restore(&arguments).map(|()| 0),
        Command::Switchover(arguments) => block_on(status::switch_over(arguments)),
        Command::Drill { connect, arguments } => {
            block_on(async { keelmq_drill::run(arguments, connect.options()?).await })
        }
        Command::Bench { connect, arguments } => {
            block_on(async { keelmq_bench::run(arguments, connect.options()?).await })
        }
    };
    let code = result.unwrap_or_else(|error| {
        eprintln!("keelmq: {error:#}");
        failure
    });
    if is_member { exit_at_once(code) } else { ExitCode::from(code) }
}

/// A member may leave threads inside RocksDB, which crash if a normal exit runs its static destructors under them.
#[allow(unsafe_code, reason = "the standard library cannot exit without running them")]
fn exit_at_once(code: u8) -> ! {
    // SAFETY: `_exit` has no preconditions. A member writes only to standard error, which is not buffered.
    unsafe { libc::_exit(code.into()) }
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(16).build()?;
    let result = runtime.block_on(command);
    // A read of standard input, or of a hung disk, may never end.
    runtime.shutdown_background();
    result.map(|()| 0)
}

/// Resolves at SIGINT or SIGTERM. They are caught from this call on.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
