//! `keelmq dev`: a queue manager of child processes, at the addresses that client commands use by default.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use keelmq_client::Session;
use keelmq_local::LocalQueueManager;

use crate::status;

const DEFAULT_PORT: u16 = 1414;
const QUEUE: &str = "DEV.QUEUE.1";
/// Long enough to watch the others carry on.
const RESTART_AFTER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// 1, 3 or 5
    #[arg(long, value_name = "N", default_value_t = 3)]
    members: u16,
    /// The queue manager's name
    #[arg(long, value_name = "NAME", default_value = "QM1")]
    qmgr: String,
    /// Keep the data and logs here, from one run to the next [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The first member's port. The others take the next ones
    #[arg(long, default_value_t = DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..65_530))]
    port: u16,
    /// An MQSC script that runs once for each new content
    #[arg(long, value_name = "FILE")]
    mqsc: Option<String>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    if ![1, 3, 5].contains(&arguments.members) {
        bail!("a queue manager has 1, 3 or 5 members, not {}", arguments.members);
    }
    let stop = crate::stop_signal()?;
    let temporary = tempfile::Builder::new().prefix("keelmq-dev-").tempdir()?;
    let directory = arguments.data.as_deref().unwrap_or(temporary.path());
    let addresses: Vec<_> =
        (0..arguments.members).map(|index| format!("127.0.0.1:{}", arguments.port + index)).collect();
    // Or we would take another queue manager's answers for ours.
    for address in &addresses {
        if let Err(error) = std::net::TcpListener::bind(address) {
            bail!("cannot listen on {address}: {error}; choose other ports with --port");
        }
    }
    let mut local = LocalQueueManager::new(&std::env::current_exe()?, &arguments.qmgr, directory, addresses);
    local.flags.extend(arguments.mqsc.iter().map(|script| format!("--mqsc={script}")));
    let serve = async {
        local.start_all().await?;
        let session = Session::connect(&local.connection_list()).await?;
        if session.open_output(QUEUE).await.is_err() {
            session.command(keelmq_mqsc::command(&format!("DEFINE QLOCAL({QUEUE})"))?).await?;
        }
        session.close().await?;

        eprint!("{}", status::table(&local.await_status(|_| true).await?));
        let pids = local.members.iter().map(|member| format!("{} is {}", member.name, member.pid().unwrap_or(0)));
        eprintln!("\nProcesses: {}. One that you kill comes back.", pids.collect::<Vec<_>>().join(", "));
        let fate = if arguments.data.is_some() { "" } else { ", and are deleted at the end (--data keeps them)" };
        eprintln!("Data and logs are in {}{fate}.", directory.display());
        let flag =
            if arguments.port == DEFAULT_PORT { String::new() } else { format!(" --conn {}", local.connection_list()) };
        eprintln!("\n  echo hello | keelmq put {QUEUE}{flag}\n  keelmq get {QUEUE}{flag}\n\nReady. Ctrl-C stops it.");
        supervise(&mut local).await
    };
    tokio::select! {
        result = serve => result,
        () = stop => Ok(()),
    }
}

async fn supervise(local: &mut LocalQueueManager) -> Result<()> {
    let mut restarts = vec![None; local.members.len()];
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        for (index, restart) in restarts.iter_mut().enumerate() {
            let member = &mut local.members[index];
            if let Some(exit) = member.try_exit()? {
                eprintln!("Member {} ended ({exit}). Its log is {}.", member.name, member.log.display());
                *restart = Some(std::time::Instant::now() + RESTART_AFTER);
            } else if restart.take_if(|time| *time <= std::time::Instant::now()).is_some() {
                local.start(index)?;
                let member = &local.members[index];
                eprintln!("Member {} runs again, as process {}.", member.name, member.pid().unwrap_or(0));
            }
        }
    }
}
