//! `keelmq status` and `keelmq switchover`.

use std::io::Write;

use anyhow::{Result, anyhow};
use keelmq_model::{Mode, StatusResponse, SwitchoverRequest};
use keelmq_proto::root_cause;

use crate::Connect;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct SwitchoverArguments {
    /// The member to make active [default: a standby that has caught up]
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let (_, status) = arguments.connect.dialer()?.ask_status(&arguments.connect.addresses().await?).await?;
    let text = if arguments.json { format!("{}\n", keelmq_server::status_json(&status)) } else { table(&status) };
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

pub(crate) async fn switch_over(arguments: SwitchoverArguments) -> Result<()> {
    let addresses = arguments.connect.addresses().await?;
    let (address, status) = arguments.connect.dialer()?.ask_status(&addresses).await?;
    let active = status.members.iter().find(|member| member.role == "active").map(|member| &member.address);
    let address = active.filter(|active| addresses.contains(active)).unwrap_or(&address);
    let request = SwitchoverRequest { to: arguments.to.unwrap_or_default() };
    let answer = arguments.connect.dialer()?.connect(address).await?.switchover(request).await;
    println!("{} is active", answer.map_err(|status| anyhow!(root_cause(&status)))?.into_inner().active);
    Ok(())
}

pub(crate) fn table(status: &StatusResponse) -> String {
    let state = match status.mode.unwrap_or_default() {
        _ if !status.awaiting.is_empty() => format!("waiting for {}", status.awaiting),
        Mode { quiescing: true, delivery_held: true, .. } => "quiescing, with delivery held".into(),
        Mode { quiescing: true, .. } => "quiescing, until `keelmq resume`".into(),
        Mode { delivery_held: true, .. } => "serving, with delivery held until `keelmq delivery release`".into(),
        _ => "serving".into(),
    };
    let mut rows = vec![["MEMBER", "ADDRESS", "ROLE", "IN SYNC", "TERM", "APPLIED", "FREE"].map(String::from)];
    for member in &status.members {
        let known = |number: u64| if member.role == "unreachable" { "-".into() } else { number.to_string() };
        let in_sync = if member.in_sync { "yes" } else { "no" }.into();
        let [name, address, role] = [&member.name, &member.address, &member.role].map(String::clone);
        let free =
            member.free_bytes.map_or("-".into(), |bytes| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)));
        rows.push([name, address, role, in_sync, known(member.term), known(member.applied_index), free]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].len() + 2).max().unwrap_or(0);
    let line = |row: &[String; 7]| {
        let cells: String = row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column))).collect();
        format!("{}\n", cells.trim_end())
    };
    let mut text = format!("Queue manager {} is {state}.\n", status.queue_manager);
    text.extend(rows.iter().map(line));
    for member in &status.members {
        if !member.problem.is_empty() && !state.contains(&member.problem) {
            text += &format!("Member {}.\n", member.problem);
        }
        text.extend(member.warnings.iter().map(|warning| format!("Member {}: {warning}.\n", member.name)));
        if member.preferred {
            text += &format!("Member {} is preferred.\n", member.name);
        }
    }
    text
}
