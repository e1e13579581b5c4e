//! A network namespace for each member, on one bridge, with nftables to drop packets.
//!
//! The suite first moves into a network and mount namespace of its own. Nothing has a name outside it, so the kernel
//! removes it all when the processes end, however they end.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering};

use anyhow::{Context, Result, bail, ensure};

/// Holds the process id of the suite once it has moved, so that a stray value cannot pass for that.
const ISOLATED: &str = "KEELMQ_CHAOS_ISOLATED";
const PORT: u16 = 1414;
/// The clients' place among the hosts.
pub(crate) const CLIENTS: usize = 200;

/// Runs this program afresh in its own namespaces, unless it is there already. An error says why it cannot.
pub(crate) fn isolate() -> Result<()> {
    let pid = std::process::id().to_string();
    if std::env::var(ISOLATED).is_ok_and(|moved| moved == pid) {
        return run(&["ip", "link", "set", "lo", "up"], "");
    }
    ensure!(rustix::process::geteuid().is_root(), "they need root");
    run(&["unshare", "--net", "--mount", "sh", "-c", "ip link add probe type bridge && nft add table probe"], "")?;
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount"]).arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    Err(command.env(ISOLATED, pid).exec().into())
}

pub(crate) fn run(words: &[&str], input: &str) -> Result<()> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().with_context(|| format!("cannot run {}", words[0]))?;
    child.stdin.take().context("no standard input")?.write_all(input.as_bytes())?;
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "{}: {}", words.join(" "), String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// Drops a share of the packets from one host to another.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) percent: u8,
}

impl Cut {
    /// Both ways between `host` and each of `others`.
    pub(crate) fn around(host: usize, others: &[usize], percent: u8) -> Vec<Self> {
        let both = |other: &usize| [Self { from: host, to: *other, percent }, Self { from: *other, to: host, percent }];
        others.iter().flat_map(both).collect()
    }
}

pub(crate) struct Network {
    subnet: u8,
    /// Each keeps a namespace alive until its standard input closes.
    holders: Vec<Child>,
    rules: Vec<String>,
}

impl Network {
    pub(crate) fn new(hosts: usize) -> Result<Self> {
        static NEXT: AtomicU8 = AtomicU8::new(0);
        let subnet = NEXT.fetch_add(1, Ordering::Relaxed);
        let mut network = Self { subnet, holders: Vec::new(), rules: vec![String::new(); hosts] };
        let (bridge, own) = (network.bridge(), network.ip(CLIENTS));
        let script = format!("link add {bridge} type bridge\naddr add {own}/24 dev {bridge}\nlink set {bridge} up\n");
        run(&["ip", "-batch", "-"], &script)?;
        for host in 0..hosts {
            let mut holder = Command::new("unshare");
            holder.args(["--net", "sh", "-c", "echo && exec cat"]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut holder = holder.spawn()?;
            // The line comes once the namespace exists.
            let ready = holder.stdout.as_mut().map(|output| std::io::Read::read_exact(output, &mut [0]));
            let (pid, link) = (holder.id(), format!("{bridge}h{host}"));
            network.holders.push(holder);
            let Some(Ok(())) = ready else { bail!("cannot make a network namespace") };
            let script =
                format!("link add {link} type veth peer name eth0 netns {pid}\nlink set {link} master {bridge} up\n");
            run(&["ip", "-batch", "-"], &script)?;
            let script = format!("addr add {}/24 dev eth0\nlink set eth0 up\nlink set lo up\n", network.ip(host));
            network.run_in(host, &["ip", "-batch", "-"], &script)?;
        }
        Ok(network)
    }

    fn bridge(&self) -> String {
        format!("chaos{}", self.subnet)
    }

    fn ip(&self, host: usize) -> String {
        format!("10.77.{}.{}", self.subnet, host + 1)
    }

    pub(crate) fn address(&self, host: usize) -> String {
        format!("{}:{PORT}", self.ip(host))
    }

    pub(crate) fn launcher(&self, host: usize) -> Vec<String> {
        vec!["nsenter".into(), format!("--net=/proc/{}/ns/net", self.holders[host].id())]
    }

    fn run_in(&self, host: usize, words: &[&str], input: &str) -> Result<()> {
        let launcher = self.launcher(host);
        run(&launcher.iter().map(String::as_str).chain(words.iter().copied()).collect::<Vec<_>>(), input)
    }

    /// Replaces all the cuts. Packets are dropped where they arrive, so the sender learns nothing; only those for the
    /// clients are dropped as they leave.
    pub(crate) fn set(&mut self, cuts: &[Cut]) -> Result<()> {
        for host in 0..self.holders.len() {
            let mut rules = String::new();
            for Cut { from, to, percent } in cuts {
                let share = if *percent < 100 { format!("numgen random mod 100 < {percent}") } else { String::new() };
                if *to == host {
                    rules += &format!("add rule chaos arriving ip saddr {} {share} drop\n", self.ip(*from));
                } else if (*from, *to) == (host, CLIENTS) {
                    rules += &format!("add rule chaos leaving ip daddr {} {share} drop\n", self.ip(*to));
                }
            }
            if rules != self.rules[host] {
                let frame = "flush ruleset\nadd table chaos\n\
                    add chain chaos arriving { type filter hook input priority 0; }\n\
                    add chain chaos leaving { type filter hook output priority 0; }\n";
                self.run_in(host, &["nft", "-f", "-"], &format!("{frame}{rules}"))?;
                self.rules[host] = rules;
            }
        }
        Ok(())
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        for holder in &mut self.holders {
            let _ = holder.kill().and_then(|()| holder.wait());
        }
        let _ = run(&["ip", "link", "delete", &self.bridge()], "");
    }
}
