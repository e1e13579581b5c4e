//! `keelmq dev`: a queue manager or a cluster of child processes, at the addresses that client commands use by default.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::future::try_join_all;
use keelmq_local::{LocalCluster, LocalQueueManager};

use crate::status;

const DEFAULT_PORT: u16 = 1414;
const DEFAULT_HTTP_PORT: u16 = 9443;
const QUEUE: &str = "DEV.QUEUE.1";
const BALANCED_QUEUE: &str = "DEV.BALANCED";
const CLUSTER: &str = "DEV";
const APPLICATION_CHANNEL: &str = "DEV.APP.SVRCONN";
/// Long enough to watch the others carry on.
const RESTART_AFTER: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// 1, 3 or 5
    #[arg(long, value_name = "N", default_value_t = 3)]
    members: u16,
    /// Queue managers. Several form the uniform cluster DEV
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=20))]
    qmgrs: u16,
    /// The name of a single queue manager [default: QM1]
    #[arg(long, value_name = "NAME")]
    qmgr: Option<String>,
    /// Keep the data and logs here, from one run to the next [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The first member's port. The others take the next ones
    #[arg(long, default_value_t = DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The same for the console [default: 9443, or any free ports if those are taken or --port is given]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    http_port: Option<u16>,
    /// An MQSC script that runs once for each new content
    #[arg(long, value_name = "FILE")]
    mqsc: Option<String>,
    /// Take only TLS and signed-in users, as in production, under a throwaway CA
    #[arg(long)]
    tls: bool,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let stop = crate::stop_signal()?;
    let temporary = tempfile::Builder::new().prefix("keelmq-dev-").tempdir()?;
    let directory = std::path::absolute(arguments.data.as_deref().unwrap_or(temporary.path()))?;
    let mut cluster = arguments.lay_out(&directory)?;
    let is_cluster = arguments.qmgrs > 1;
    let table = directory.join("ccdt.json");
    let serve = async {
        cluster.start_all().await?;
        for local in &cluster.queue_managers {
            define_objects(local, is_cluster).await?;
        }
        if is_cluster {
            let written = std::fs::write(&table, cluster.channel_table(CLUSTER, APPLICATION_CHANNEL));
            written.with_context(|| format!("cannot write {}", table.display()))?;
            cluster.await_acquaintance().await?;
            cluster.await_instances(BALANCED_QUEUE).await?;
        }
        for local in &mut cluster.queue_managers {
            let status = local.await_status(|status| status.members.iter().all(|it| !it.http_url.is_empty())).await?;
            let consoles: Vec<_> = status.members.iter().map(|member| member.http_url.as_str()).collect();
            eprintln!("{}Console: {}", status::table(&status), consoles.join(" or "));
            let pids = local.members.iter().map(|member| format!("{} is {}", member.name, member.pid().unwrap_or(0)));
            eprintln!("Processes: {}.\n", pids.collect::<Vec<_>>().join(", "));
        }
        let fate = if arguments.data.is_some() { "" } else { ", and are deleted at the end (--data keeps them)" };
        eprintln!("A member that you kill comes back. Data and logs are in {}{fate}.\n", directory.display());
        suggest_commands(&cluster, &table, arguments.port == DEFAULT_PORT);
        eprintln!("\nReady. Ctrl-C stops it.");
        try_join_all(cluster.queue_managers.iter_mut().map(supervise)).await.map(drop)
    };
    tokio::select! {
        result = serve => result,
        () = stop => Ok(()),
    }
}

impl Arguments {
    fn lay_out(&self, directory: &Path) -> Result<LocalCluster> {
        if ![1, 3, 5].contains(&self.members) {
            bail!("a queue manager has 1, 3 or 5 members, not {}", self.members);
        }
        let count = self.members * self.qmgrs;
        // All are held at once, so that none is chosen twice.
        let ports = bind(self.port, count, "--port")?;
        let http_ports = self.bind_http(count)?;
        let (addresses, http) = (addresses_of(ports)?, addresses_of(http_ports)?);
        let program = std::env::current_exe()?;
        let mut cluster = if self.qmgrs == 1 {
            let name = self.qmgr.as_deref().unwrap_or("QM1");
            LocalCluster { queue_managers: vec![LocalQueueManager::new(&program, name, directory, addresses)] }
        } else if self.qmgr.is_some() {
            bail!("--qmgr names a single queue manager; those of a cluster are QM1, QM2 and so on");
        } else {
            let mut cluster = LocalCluster::new(&program, directory, &addresses, self.members.into());
            cluster.make_uniform(CLUSTER);
            cluster
        };
        for local in &mut cluster.queue_managers {
            local.flags.extend(self.mqsc.iter().map(|script| format!("--mqsc={script}")));
        }
        for (member, address) in cluster.queue_managers.iter_mut().flat_map(|local| &mut local.members).zip(http) {
            member.http = Some(address);
        }
        if self.tls {
            cluster.secure(directory)?;
        }
        Ok(cluster)
    }

    fn bind_http(&self, count: u16) -> Result<Vec<TcpListener>> {
        let from = |port| bind(port, count, "--http-port");
        let any = || (0..count).map(|_| Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)).collect();
        match self.http_port {
            Some(port) => from(port),
            None if self.port == DEFAULT_PORT => from(DEFAULT_HTTP_PORT).or_else(|_| any()),
            None => any(),
        }
    }
}

/// If a port were taken, we would take another queue manager's answers for ours.
fn bind(first: u16, count: u16, flag: &str) -> Result<Vec<TcpListener>> {
    let last = first.checked_add(count - 1);
    let last = last.with_context(|| format!("there are not {count} ports from {first}; lower {flag}"))?;
    let bind_one = |port| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot listen on 127.0.0.1:{port}: {error}; choose other ports with {flag}"))
    };
    (first..=last).map(bind_one).collect()
}

fn addresses_of(listeners: Vec<TcpListener>) -> Result<Vec<String>> {
    listeners.into_iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}

/// What an earlier run or the user's script has defined is left alone.
async fn define_objects(local: &LocalQueueManager, is_cluster: bool) -> Result<()> {
    let session = local.options()?.connect().await?;
    let balanced = format!("CLUSTER({CLUSTER}) DEFBIND(NOTFIXED) CLWLUSEQ(ANY)");
    let objects = [
        ("QLOCAL", QUEUE, ""),
        ("CHANNEL", APPLICATION_CHANNEL, "CHLTYPE(SVRCONN)"),
        ("CHANNEL", "DEV.ADMIN.SVRCONN", "CHLTYPE(SVRCONN)"),
    ];
    for (kind, name, attributes) in
        objects.into_iter().chain(is_cluster.then_some(("QLOCAL", BALANCED_QUEUE, &*balanced)))
    {
        let any_kind = if kind == "QLOCAL" { "QUEUE" } else { kind };
        if session.command(keelmq_mqsc::command(&format!("DISPLAY {any_kind}({name})"))?).await.is_err() {
            session.command(keelmq_mqsc::command(&format!("DEFINE {kind}({name}) {attributes}"))?).await?;
        }
    }
    Ok(session.close().await?)
}

fn suggest_commands(cluster: &LocalCluster, table: &Path, is_at_default_port: bool) {
    let flag = |index: usize| match cluster.queue_managers[index].addresses().first() {
        Some(address) if index > 0 || !is_at_default_port => format!(" --conn {address}"),
        _ => String::new(),
    };
    let (first, count) = (flag(0), cluster.queue_managers.len());
    if let Some(config) = cluster.queue_managers[0].client_config() {
        eprintln!("  export KEELMQ_CLIENT_CONFIG={}", crate::certificate::quoted(config));
    }
    if count == 1 {
        return eprintln!("  echo hello | keelmq put {QUEUE}{first}\n  keelmq get {QUEUE}{first}");
    }
    eprintln!("  seq {} | keelmq put {BALANCED_QUEUE}{first}", 3 * count);
    (0..count.min(3)).for_each(|index| eprintln!("  keelmq get {BALANCED_QUEUE}{}", flag(index)));
    eprintln!("  echo 'DISPLAY CLUSQMGR(*)' | keelmq mqsc{first}");
    eprintln!("\nA client reaches any of them as *{CLUSTER}, with MQCCDTURL=file://{}", table.display());
}

async fn supervise(local: &mut LocalQueueManager) -> Result<()> {
    let queue_manager = local.name().to_owned();
    let mut restarts = vec![None; local.members.len()];
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        for (index, restart) in restarts.iter_mut().enumerate() {
            let member = &mut local.members[index];
            if let Some(exit) = member.try_exit()? {
                eprintln!(
                    "Member {} of {queue_manager} ended ({exit}). Its log is {}.",
                    member.name,
                    member.log.display()
                );
                *restart = Some(std::time::Instant::now() + RESTART_AFTER);
            } else if restart.take_if(|time| *time <= std::time::Instant::now()).is_some() {
                local.start(index)?;
                let member = &local.members[index];
                eprintln!(
                    "Member {} of {queue_manager} runs again, as process {}.",
                    member.name,
                    member.pid().unwrap_or(0)
                );
            }
        }
    }
}
