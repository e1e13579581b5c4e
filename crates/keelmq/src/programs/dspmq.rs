//! `dspmq`: the queue managers that answer at the connection's addresses.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use keelmq_model::{MemberStatus, StatusResponse, connection_name};

use super::{EXIT_UNKNOWN_QUEUE_MANAGER, UNKNOWN_QUEUE_MANAGER};
use crate::{Connect, block_on, plain};

/// Where the second field starts.
const COLUMN: usize = 58;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only this queue manager
    #[arg(short = 'm', value_name = "NAME", conflicts_with = "wanted_qmgr")]
    qmgr: Option<String>,
    /// What to show
    #[arg(short = 'o', value_enum, ignore_case = true, default_value = "status")]
    fields: Vec<Fields>,
    /// The same as -o status
    #[arg(short)]
    status: bool,
    /// Add a line for each member
    #[arg(short = 'x')]
    members: bool,
    /// Only queue managers that have an active member
    #[arg(short)]
    active: bool,
    /// Write the status in upper case
    #[arg(short = 'n')]
    untranslated: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Fields {
    All,
    Default,
    Installation,
    Nativeha,
    Standby,
    Status,
}

/// Returns the exit code.
pub(crate) fn run(arguments: &Arguments) -> Result<u8> {
    let options = arguments.connect.reporting_options_for(arguments.qmgr.as_deref())?;
    let dialer = options.dialer()?;
    let mut answers = Vec::new();
    block_on(async {
        answers = join_all(options.addresses().chunks(1).map(|address| dialer.ask_status(address))).await;
        Ok(())
    })?;
    let failures: Vec<_> = answers.iter().filter_map(|answer| Some(answer.as_ref().err()?.to_string())).collect();
    ensure!(failures.len() < answers.len(), "{}", failures.join("; "));
    let mut answers: Vec<_> = answers.into_iter().flatten().collect();
    // The last answer of each queue manager is kept, and the active member knows best.
    answers.sort_by_key(|(address, status)| (status.awaiting.is_empty(), is_at(active(status), address)));
    let wanted = arguments.qmgr.as_deref().or(arguments.connect.queue_manager());
    let named = answers.iter().filter(|(_, status)| wanted.is_none_or(|name| name == status.queue_manager));
    let managers: BTreeMap<_, _> = named.map(|answer| (&answer.1.queue_manager, answer)).collect();
    if managers.is_empty() {
        eprintln!("{UNKNOWN_QUEUE_MANAGER}");
        return Ok(EXIT_UNKNOWN_QUEUE_MANAGER);
    }
    let shown = managers.into_values().filter(|(_, status)| !arguments.active || status.awaiting.is_empty());
    let lines = shown.flat_map(|(address, status)| arguments.lines(address, status));
    let text: String = lines.map(|line| plain::escaped(&line) + "\n").collect();
    plain::ignore_broken_pipe(io::stdout().write_all(text.as_bytes()).map_err(Into::into)).map(|()| 0)
}

impl Arguments {
    /// `address` is that of the member that has answered.
    fn lines(&self, address: &str, status: &StatusResponse) -> Vec<String> {
        let has = |fields| self.fields.contains(&fields) || self.fields.contains(&Fields::All);
        let own = status.members.iter().find(|member| member.address == address).or(active(status));
        let mut fields = Vec::new();
        if has(Fields::Status) || self.status {
            let word = match status.mode.unwrap_or_default() {
                _ if !status.awaiting.is_empty() => "Starting",
                mode if mode.quiescing => "Quiescing",
                _ => "Running",
            };
            fields.push(format!("STATUS({})", if self.untranslated { word.to_uppercase() } else { word.into() }));
        }
        fields.extend(has(Fields::Default).then(|| "DEFAULT(no)".into()));
        let standby = if status.members.len() > 1 { "Permitted" } else { "Not permitted" };
        fields.extend(has(Fields::Standby).then(|| format!("STANDBY({standby})")));
        let version = own.map_or("", |member| &member.version);
        fields.extend(has(Fields::Installation).then(|| format!("INSTNAME(KeelMQ) INSTPATH() INSTVER({version})")));
        if has(Fields::Nativeha) {
            let voters = || status.members.iter().filter(|member| member.role != "learner");
            let (in_sync, all) = (voters().filter(|member| member.in_sync).count(), voters().count());
            let (name, is_in_sync) = own.map_or(("", false), |member| (&member.name, member.in_sync));
            let (role, is_in_sync) = (own.map_or("Unknown", role), yes(is_in_sync));
            fields.push(format!("ROLE({role}) INSTANCE({name}) INSYNC({is_in_sync}) QUORUM({in_sync}/{all})"));
        }
        let mut lines = vec![format!("{:COLUMN$}{}", format!("QMNAME({})", status.queue_manager), fields.join(" "))];
        for member in status.members.iter().filter(|_| self.members) {
            lines.extend(if self.fields.contains(&Fields::Nativeha) {
                Some(replica(member))
            } else {
                instance(member)
            });
        }
        lines
    }
}

fn active(status: &StatusResponse) -> Option<&MemberStatus> {
    status.members.iter().find(|member| member.role == "active")
}

fn is_at(member: Option<&MemberStatus>, address: &str) -> bool {
    member.is_some_and(|member| member.address == address)
}

fn role(member: &MemberStatus) -> &'static str {
    match member.role.as_str() {
        "active" => "Active",
        "unreachable" => "Unknown",
        _ => "Replica",
    }
}

fn yes(is_so: bool) -> &'static str {
    if is_so { "yes" } else { "no" }
}

/// Only a member that runs has one.
fn instance(member: &MemberStatus) -> Option<String> {
    let mode = if member.role == "active" { "Active" } else { "Standby" };
    (member.role != "unreachable").then(|| format!("    INSTANCE({}) MODE({mode})", member.name))
}

fn replica(member: &MemberStatus) -> String {
    let (backlog, state) = match member.role.as_str() {
        "unreachable" => ("Unknown", "Disconnected"),
        _ if member.in_sync => ("0", "Normal"),
        _ => ("Unknown", "Synchronizing"),
    };
    let (address, connected) =
        (connection_name(std::slice::from_ref(&member.address)), yes(member.role != "unreachable"));
    format!(
        " INSTANCE({}) ROLE({}) REPLADDR({address}) CONNACTV({connected}) INSYNC({}) BACKLOG({backlog}) \
         CONNINST({connected}) HASTATUS({state})",
        member.name,
        role(member),
        yes(member.in_sync)
    )
}
