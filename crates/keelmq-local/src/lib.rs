//! A queue manager of child processes on this machine, for `keelmq dev`, the demo, benchmarks and tests.

mod cluster;
mod secured;

use std::fs::{self, OpenOptions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
pub use cluster::LocalCluster;
use keelmq_model::StatusResponse;
use keelmq_proto::Dialer;
pub use rustix::process::Signal;
pub use secured::ADMINISTRATOR;
use tokio::time::{Instant, sleep};

/// How long any condition is waited for.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The members end when this is dropped, or its process dies.
pub struct LocalQueueManager {
    program: PathBuf,
    name: String,
    directory: PathBuf,
    dialer: Dialer,
    client_config: Option<PathBuf>,
    pub members: Vec<Member>,
    /// Further flags for `keelmq serve`.
    pub flags: Vec<String>,
}

pub struct Member {
    pub name: String,
    pub address: String,
    /// Its address for the console, if it has one.
    pub http: Option<String>,
    pub data: PathBuf,
    pub log: PathBuf,
    /// Where the others reach it, if not at `address`.
    pub advertised: Option<String>,
    /// False for one that is yet to join, or has left: `--members` and [`LocalQueueManager::start_all`] omit it.
    pub is_listed: bool,
    /// It starts with `--join` in place of `--members`, for as long as there is anyone to join.
    pub joins: bool,
    /// A program and its arguments, such as `nsenter`, that replaces itself with the member.
    pub launcher: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub tls: Option<keelmq_tls::Files>,
    process: Option<Child>,
}

/// Loopback addresses that nothing listens on.
pub fn free_addresses(count: usize) -> Result<Vec<String>> {
    // Outgoing connections take their ports on 127.0.0.1, so on another address a stopped member's port stays free.
    let own = Ipv4Addr::new(127, fastrand::u8(1..), fastrand::u8(..), 1);
    let bind = |_| TcpListener::bind((own, 0)).or_else(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
    let listeners = (0..count).map(bind).collect::<Result<Vec<_>, _>>()?;
    listeners.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
}

impl LocalQueueManager {
    /// Names the members a, b, c and so on. None runs yet. `program` is the `keelmq` binary.
    pub fn new(program: &Path, name: &str, directory: &Path, addresses: Vec<String>) -> Self {
        let member = |(address, letter): (String, char)| Member {
            name: letter.into(),
            address,
            http: None,
            data: directory.join(letter.to_string()),
            log: directory.join(format!("{letter}.log")),
            advertised: None,
            is_listed: true,
            joins: false,
            launcher: Vec::new(),
            environment: Vec::new(),
            tls: None,
            process: None,
        };
        let members = addresses.into_iter().zip('a'..).map(member).collect();
        Self {
            program: program.into(),
            name: name.into(),
            directory: directory.into(),
            dialer: Dialer::default(),
            client_config: None,
            members,
            flags: Vec::new(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn addresses(&self) -> Vec<String> {
        self.listed().map(|member| member.address.clone()).collect()
    }

    fn listed(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_listed)
    }

    pub fn connection_list(&self) -> String {
        self.addresses().join(",")
    }

    /// Where other queue managers reach it, as a `CONNAME`.
    pub fn connection_name(&self) -> String {
        let addresses = self.listed().map(|member| member.advertised.as_ref().unwrap_or(&member.address).clone());
        keelmq_model::connection_name(&addresses.collect::<Vec<_>>())
    }

    /// The command that runs a member.
    pub fn command(&self, index: usize) -> Command {
        let member = &self.members[index];
        let members: Vec<_> = self.listed().map(Member::entry).collect();
        let mut command = Command::new(member.launcher.first().map_or(&*self.program, Path::new));
        if let Some((_, arguments)) = member.launcher.split_first() {
            command.args(arguments).arg(&self.program);
        }
        command.envs(member.environment.iter().cloned());
        command.args(["serve", "--qmgr", &self.name, "--name", &member.name, "--listen", &member.address]);
        let others: Vec<_> = self.addresses().into_iter().filter(|address| *address != member.address).collect();
        let (flag, list) = if member.joins && !others.is_empty() { ("--join", others) } else { ("--members", members) };
        command
            .args([flag, &list.join(",")])
            .arg("--data")
            .arg(&member.data)
            .args(member.http.iter().map(|address| format!("--http={address}")))
            .args(member.tls_flags())
            .args(&self.flags);
        // Settings meant for a real member, such as its HTTP address, would make these collide.
        let repositories = ["REPOSITORY1_NAME", "REPOSITORY1_CONNAME", "REPOSITORY2_NAME", "REPOSITORY2_CONNAME"];
        let security = ["ADMINISTRATOR", "QMGR_SUBJECT", "TLS_CA", "TLS_CERT", "TLS_CRL", "TLS_KEY"];
        for name in ["CONFIG", "CONNAME", "HTTP", "INI", "JOIN", "MEMBERS", "MQSC", "UNIFORM_CLUSTER"]
            .iter()
            .chain(&repositories)
            .chain(&security)
        {
            command.env_remove(format!("KEELMQ_{name}"));
        }
        command
    }

    /// Starts a member, unless it is running.
    pub fn start(&mut self, index: usize) -> Result<()> {
        if self.members[index].pid().is_some() {
            return Ok(());
        }
        let mut command = self.command(index);
        let member = &mut self.members[index];
        member.log.parent().map(fs::create_dir_all).transpose()?;
        let log = OpenOptions::new().create(true).append(true).open(&member.log);
        let log = log.with_context(|| format!("cannot open {}", member.log.display()))?;
        // In a group of its own, so that Ctrl-C reaches only the parent.
        command.arg("--end-with-input").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(log).process_group(0);
        member.process = Some(command.spawn().with_context(|| format!("cannot run {}", self.program.display()))?);
        Ok(())
    }

    /// Starts the members that are not running, and waits until all are in sync. Returns the active one.
    pub async fn start_all(&mut self) -> Result<usize> {
        for index in 0..self.members.len() {
            if self.members[index].is_listed {
                self.start(index)?;
            }
        }
        self.await_status(|status| status.members.iter().all(|member| member.in_sync)).await?;
        self.active().await
    }

    /// Sends SIGKILL to all at once, and waits until they are gone.
    pub fn kill_all(&mut self) {
        for member in &self.members {
            // One that has ended already is as good.
            let _ = member.signal(Signal::KILL);
        }
        self.members.iter_mut().for_each(Member::kill);
    }

    /// Waits until a member is active, and returns its index.
    pub async fn active(&mut self) -> Result<usize> {
        let active = |status: &StatusResponse| status.members.iter().position(|member| member.role == "active");
        active(&self.await_status(|status| active(status).is_some()).await?).context("no member is active")
    }

    /// Waits until the status is as wanted. Fails at once if a member ends of its own accord.
    pub async fn await_status(&mut self, wanted: impl Fn(&StatusResponse) -> bool) -> Result<StatusResponse> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            for member in &mut self.members {
                if let Some(exit) = member.try_exit()?.filter(|exit| !exit.success()) {
                    bail!("member {} ended ({exit}): {}", member.name, member.last_log_line());
                }
            }
            let asked = Instant::now();
            match self.dialer.ask_status(&self.addresses()).await {
                Ok((_, status)) if wanted(&status) => return Ok(status),
                last if Instant::now() > deadline => bail!("the members did not get ready in time: {last:?}"),
                // Each round costs a handshake with every member, which must not starve them on a busy machine.
                _ => sleep((asked.elapsed() * 4).clamp(POLL_INTERVAL, POLL_INTERVAL * 50)).await,
            }
        }
    }
}

impl Member {
    /// `NAME=ADDRESS`, as in `--members`.
    pub fn entry(&self) -> String {
        format!("{}={}", self.name, self.advertised.as_ref().unwrap_or(&self.address))
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        let process = self.process.as_ref().with_context(|| format!("member {} is not running", self.name))?;
        Ok(rustix::process::kill_process(rustix::process::Pid::from_child(process), signal)?)
    }

    /// Sends SIGKILL, and waits until it is gone.
    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            // Either fails only if it has ended already.
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// Sends SIGTERM, and waits until it is gone.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::TERM)?;
        self.await_exit().await
    }

    pub async fn await_exit(&mut self) -> Result<ExitStatus> {
        let deadline = Instant::now() + PATIENCE;
        while Instant::now() < deadline {
            match self.try_exit()? {
                Some(exit) => return Ok(exit),
                None => sleep(POLL_INTERVAL).await,
            }
        }
        bail!("member {} did not end in time", self.name)
    }

    /// How it ended, if it has since the last call.
    pub fn try_exit(&mut self) -> Result<Option<ExitStatus>> {
        let exit = self.process.as_mut().map(Child::try_wait).transpose()?.flatten();
        self.process.take_if(|_| exit.is_some());
        Ok(exit)
    }

    pub fn last_log_line(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        // A panic's last line only says how to get a backtrace.
        match log.rfind("panicked at") {
            Some(start) => log[start..].lines().take(2).collect::<Vec<_>>().join(" "),
            None => log.lines().last().unwrap_or_default().into(),
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
    }
}
