//! `keelmq upgrade`: where a rolling upgrade stands, and the step that ends it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use keelmq_model::operation::Action;
use keelmq_model::{MemberStatus, Reason, StatusResponse};

use crate::Connect;

/// The active member's own view of the others is up to two seconds old.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    step: Step,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Step {
    /// Show each member's version, and what is left to do
    Status,
    /// Raise the format level to what all members can read. There is no way back to the old version after it
    Finalize,
}

/// What is to be done next.
enum Stage<'a> {
    Awaiting(&'a str),
    Mixed { behind: Vec<&'a str> },
    Finalizable(u32),
    Done,
}

pub(crate) async fn run(Arguments { step, connect }: Arguments) -> Result<()> {
    let (_, status) = connect.dialer()?.ask_status(&connect.addresses().await?).await?;
    let (name, level) = (&status.queue_manager, status.mode.unwrap_or_default().format_level);
    let next = match (stage(&status), step) {
        (Stage::Finalizable(higher), Step::Finalize) => {
            raise(&connect, higher).await?;
            println!("{name} has format level {higher}. Versions that read less can no longer run it.");
            return Ok(());
        }
        (Stage::Done, _) => Ok("There is nothing to finalize.".into()),
        (Stage::Finalizable(higher), _) => Ok(format!(
            "Members can still be rolled back, until `keelmq upgrade finalize` raises the level to {higher}."
        )),
        (Stage::Mixed { behind }, _) => {
            Err(format!("not every member is upgraded; still to do: {}", behind.join(", ")))
        }
        (Stage::Awaiting(problem), _) => Err(format!("every member must answer, and {problem}")),
    };
    if let (Err(obstacle), Step::Finalize) = (&next, step) {
        bail!("cannot finalize: {obstacle}");
    }
    println!("Queue manager {name} has format level {level}.");
    for member in status.members.iter().filter(|member| has_answered(member)) {
        println!("Member {} runs {}, which reads up to level {}.", member.name, member.version, member.format_level);
    }
    println!("{}", next.unwrap_or_else(|obstacle| format!("It cannot be finalized yet: {obstacle}.")));
    Ok(())
}

fn has_answered(member: &MemberStatus) -> bool {
    !member.version.is_empty()
}

fn stage(status: &StatusResponse) -> Stage<'_> {
    if let Some(silent) = status.members.iter().find(|member| !has_answered(member)) {
        return Stage::Awaiting(&silent.problem);
    }
    let highest = status.members.iter().map(|member| member.format_level).max().unwrap_or(0);
    let behind = status.members.iter().filter(|member| member.format_level < highest);
    match behind.map(|member| member.name.as_str()).collect::<Vec<_>>() {
        behind if !behind.is_empty() => Stage::Mixed { behind },
        _ if highest > status.mode.unwrap_or_default().format_level => Stage::Finalizable(highest),
        _ => Stage::Done,
    }
}

async fn raise(connect: &Connect, level: u32) -> Result<()> {
    let (session, start) = (crate::operate::session(connect).await?, Instant::now());
    loop {
        match session.operate(Action::RaiseFormatLevel(level)).await {
            Err(error) if error.reason() == Reason::COMMAND_FAILED && start.elapsed() < PATIENCE => {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            raised => {
                raised?;
                return Ok(session.close().await?);
            }
        }
    }
}
