//! `keelmq trigger-monitor`: starts programs when messages are waiting for them.

mod batch;
mod launcher;
mod monitor;
mod words;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::task::JoinSet;

use crate::Connect;
use launcher::Launcher;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The initiation queue
    #[arg(default_value = "SYSTEM.DEFAULT.INITIATION.QUEUE", conflicts_with = "batch")]
    queue: String,
    /// Start only programs in this directory, or below it. May be given more than once
    #[arg(long, value_name = "DIR", required = true)]
    allow: Vec<PathBuf>,
    /// How many programs may run at once. Further triggers wait on the queue
    #[arg(long, value_name = "N", default_value_t = 16, conflicts_with = "batch")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_running: u16,
    /// How long to wait for running programs after SIGINT or SIGTERM. They are then left running
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = humantime::parse_duration)]
    stop_timeout: Duration,
    #[command(flatten)]
    batch: batch::Arguments,
    #[command(flatten)]
    connect: Connect,
}

/// One task for each running program, which ends with whether the program succeeded.
type Programs = JoinSet<bool>;

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let options = arguments.connect.reporting_options()?.reconnect_deadline(None).stay_at("");
    for directory in &arguments.allow {
        ensure!(directory.is_dir(), "--allow {directory:?} is not a directory");
    }
    let session = options.clone().connect().await?;
    // MQSERVER cannot name a queue manager, so it must lead to no other.
    let addresses = arguments.connect.addresses_only_of(&session.queue_manager()).await?;
    let (server, config) = (options.as_mqserver(&addresses)?, arguments.connect.config()?);
    let launcher = Launcher { allowed: arguments.allow, server, config };
    let (stop, mut programs) = (crate::stop_signal()?, Programs::new());
    let outcome = match &arguments.batch.batch {
        Some(queue) => tokio::select! {
            outcome = batch::watch(&session, queue, &arguments.batch, &launcher, &mut programs) => outcome,
            () = stop => Ok(()),
        },
        None => {
            monitor::serve(&session, &arguments.queue, &launcher, &mut programs, arguments.max_running.into(), stop)
                .await
        }
    };
    // Closed first, so that other monitors get the triggers meanwhile.
    let closed = session.close().await;
    let all_ended = async { while programs.join_next().await.is_some() {} };
    match tokio::time::timeout(arguments.stop_timeout, all_ended).await {
        Ok(()) => eprintln!("Stopped."),
        Err(_) => eprintln!("Stopped. Programs left running: {}.", programs.len()),
    }
    outcome.and(Ok(closed?))
}
