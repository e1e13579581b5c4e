//! `keelmq member`: lists and changes the members of a queue manager.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use keelmq_model::change_members_request::Action;
use keelmq_model::{ChangeMembersRequest, Reason, StatusResponse, parse_address};
use keelmq_proto::{Dialer, REASON_KEY, root_cause};
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use crate::Connect;
use crate::serve::member_name;

const PAUSE: Duration = Duration::from_millis(50);
/// A step that takes longer is at a member that has frozen.
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
/// Shorter waits are not worth a line.
const REPORT_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// How long to wait for the change to finish
    #[arg(long, global = true, value_name = "TIME", default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Write NAME=ADDRESS and the role of each member
    List,
    /// Add a member that was started with --join, and wait until it votes
    Add {
        #[arg(value_name = "NAME=ADDRESS")]
        member: String,
    },
    /// Remove a member, running or not
    Remove { name: String },
    /// Rebuild a member from the others, or move it to a new one that was started with --join
    Replace {
        #[arg(value_name = "NAME[=ADDRESS]")]
        member: String,
    },
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let (dialer, mut addresses) = (arguments.connect.dialer()?, arguments.connect.addresses().await?);
    let (action, member, outcome) = match &arguments.command {
        Command::List => {
            for member in dialer.ask_status(&addresses).await?.1.members {
                println!("{}={} {}", member.name, member.address, member.role);
            }
            return Ok(());
        }
        Command::Add { member } => (Action::Add, member, "is a member"),
        Command::Remove { name } => (Action::Remove, name, "is not a member"),
        Command::Replace { member } => (Action::Replace, member, "has been replaced"),
    };
    let (name, address) = match member.split_once('=') {
        Some((name, address)) if action != Action::Remove => (member_name(name)?, parse_address(address)?),
        None if action == Action::Add => bail!("{member:?} is not NAME=ADDRESS"),
        _ => (member_name(member)?, String::new()),
    };
    let (_, before) = dialer.ask_status(&addresses).await?;
    // The member that was asked may be the one that goes.
    addresses.extend(before.members.iter().map(|member| member.address.clone()));
    let mut request = ChangeMembersRequest { action: action.into(), name: name.clone(), address, old_id: 0 };
    let (started, mut reported) = (Instant::now(), String::new());
    loop {
        let awaiting = timeout(STEP_TIMEOUT, step(&dialer, &addresses, &mut request)).await;
        let awaiting = awaiting.unwrap_or_else(|_| Ok("an answer".into()))?;
        if awaiting.is_empty() {
            break;
        }
        if started.elapsed() >= arguments.timeout {
            bail!("still waiting for {awaiting}; it is safe to run the command again");
        }
        if started.elapsed() >= REPORT_AFTER && awaiting != reported {
            eprintln!("Waiting for {awaiting}.");
            reported = awaiting;
        }
        sleep(PAUSE).await;
    }
    println!("{name} {outcome}.");
    advise(&before, action, &name);
    Ok(())
}

/// Returns what is still awaited, which is nothing once the change is complete.
async fn step(dialer: &Dialer, addresses: &[String], request: &mut ChangeMembersRequest) -> Result<String> {
    let (address, status) = match dialer.ask_status(addresses).await {
        Ok((_, status)) if !status.awaiting.is_empty() => return Ok(status.awaiting),
        Ok(answer) => answer,
        Err(error) => return Ok(format!("an answer: {error}")),
    };
    if request.action() == Action::Replace && request.old_id == 0 {
        let old = status.members.iter().find(|member| member.name == request.name);
        request.old_id = old.with_context(|| format!("there is no member named {}", request.name))?.id;
    }
    let Ok(mut client) = dialer.connect(&address).await else { return Ok("an answer".into()) };
    match client.change_members(request.clone()).await {
        Ok(answer) => Ok(answer.into_inner().awaiting),
        Err(error) => {
            let reason = error.metadata().get(REASON_KEY).and_then(|value| value.to_str().ok()?.parse().ok());
            let is_final = [Code::Unimplemented, Code::Unauthenticated, Code::PermissionDenied].contains(&error.code());
            if is_final || reason.map(Reason) == Some(Reason::COMMAND_FAILED) {
                bail!(root_cause(&error));
            }
            Ok("an active member".into())
        }
    }
}

fn advise(before: &StatusResponse, action: Action, name: &str) {
    let others = before.members.iter().filter(|member| member.name != name).count();
    let count = others + usize::from(action != Action::Remove);
    if count.is_multiple_of(2) {
        eprintln!("{count} members survive no more failures than {}: add or remove another.", count - 1);
    }
    if action == Action::Add && others == 1 {
        eprintln!(
            "Give the first member --members or --join too. With neither, if its disk is wiped it starts a new queue manager."
        );
    }
}
