//! `keelmq quiesce`, `resume` and `delivery`: restrictions on the whole queue manager.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use keelmq_client::Session;
use keelmq_model::operation::Action;

use crate::Connect;

#[derive(clap::Args)]
pub(crate) struct QuiesceArguments {
    /// How long to wait for open units of work to finish. With 0s, it does not wait
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    wait: Duration,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct DeliveryArguments {
    change: Change,
    #[command(flatten)]
    connect: Connect,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Change {
    /// Refuse every get with 2016. Puts and commands go on
    Hold,
    /// Deliver again
    Release,
}

pub(crate) async fn session(connect: &Connect) -> Result<Session> {
    Ok(connect.reporting_options()?.administrative().connect().await?)
}

pub(crate) async fn quiesce(arguments: QuiesceArguments) -> Result<()> {
    let session = session(&arguments.connect).await?;
    session.operate(Action::SetQuiescing(true)).await?;
    eprintln!("{} is quiescing, until `keelmq resume`.", session.queue_manager());
    let (start, mut reported) = (Instant::now(), 0);
    while !arguments.wait.is_zero() {
        let open = session.operate(Action::Inquire(true)).await?.context("the answer is empty")?.open_units;
        if open == 0 {
            eprintln!("No unit of work is open.");
            break;
        }
        if start.elapsed() >= arguments.wait {
            session.close().await?;
            bail!("units of work still open: {open}; the queue manager goes on quiescing");
        }
        if std::mem::replace(&mut reported, open) != open {
            eprintln!("Units of work still open: {open}.");
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(session.close().await?)
}

pub(crate) async fn resume(connect: Connect) -> Result<()> {
    change(&connect, Action::SetQuiescing(false), "takes new connections").await
}

pub(crate) async fn delivery(arguments: DeliveryArguments) -> Result<()> {
    let held = arguments.change == Change::Hold;
    let result = if held { "delivers nothing, until `keelmq delivery release`" } else { "delivers messages" };
    change(&arguments.connect, Action::SetDeliveryHeld(held), result).await
}

async fn change(connect: &Connect, action: Action, result: &str) -> Result<()> {
    let session = session(connect).await?;
    session.operate(action).await?;
    eprintln!("{} {result}.", session.queue_manager());
    Ok(session.close().await?)
}
