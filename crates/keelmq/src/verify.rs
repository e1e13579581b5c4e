//! `keelmq verify`: every member reads its whole state, as of one log entry, and the digests are compared.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures_util::future::join_all;
use keelmq_client::Session;
use keelmq_model::operation::Action;
use keelmq_model::{CopyChunk, CopyRequest, CopySummary, MemberStatus};
use keelmq_proto::{DialError, Dialer, root_cause};
use serde_json::json;
use tokio::time::timeout;
use tonic::Streaming;

use crate::{Connect, operate};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How long a member may take to reach the log entry and read its state
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

/// A copy of one member's state, which starts when its mark is logged.
pub(crate) struct Copy(Streaming<CopyChunk>);

impl Copy {
    /// Returns once the member awaits the mark.
    pub(crate) async fn prepare(dialer: &Dialer, address: &str, request: CopyRequest) -> Result<Self> {
        let prepared = async {
            let mut client = dialer.connect(address).await?;
            let chunks = client.copy(request).await;
            let mut copy = Self(chunks.map_err(|status| anyhow!(root_cause(&status)))?.into_inner());
            copy.next().await.map(|_| copy)
        };
        timeout(CONNECT_TIMEOUT, prepared).await.context("no answer in time")?
    }

    pub(crate) async fn next(&mut self) -> Result<CopyChunk> {
        self.0.message().await.map_err(|status| anyhow!(root_cause(&status)))?.context("the member stopped")
    }
}

pub(crate) async fn log_mark(session: Session, mark: u64) -> Result<()> {
    session.operate(Action::Mark(mark)).await?;
    Ok(session.close().await?)
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let session = operate::session(&arguments.connect).await?;
    let dialer = arguments.connect.dialer()?;
    let (answered, status) =
        dialer.ask_status(&arguments.connect.addresses_of(&session.queue_manager()).await?).await?;
    let mark = fastrand::u64(..);
    let prepare = async |member: &MemberStatus| {
        let request = CopyRequest { mark, summary_only: true, member: 0 };
        let relayed = || Copy::prepare(&dialer, &answered, CopyRequest { member: member.id, ..request });
        // An operator's calls all reach one member, and behind a load balancer the members' own addresses lead nowhere.
        if dialer.is_operator() {
            ensure!(member.id != 0, "it has never answered");
            return relayed().await;
        }
        match Copy::prepare(&dialer, &member.address, request).await {
            Err(error) if member.id != 0 && error.is::<DialError>() => relayed().await.or(Err(error)),
            prepared => prepared,
        }
    };
    let copies = join_all(status.members.iter().map(prepare)).await;
    log_mark(session, mark).await?;
    let summary = async |copy: Result<Copy>| -> Result<CopySummary> {
        let chunk = timeout(arguments.timeout, copy?.next()).await.context("no digest in time")??;
        chunk.summary.context("the answer has no digest")
    };
    let summaries = join_all(copies.into_iter().map(summary)).await;

    let digests: Vec<_> = summaries.iter().flatten().map(|summary| &summary.digest).collect();
    let differ = digests.windows(2).any(|pair| pair[0] != pair[1]);
    let complete = digests.len() == summaries.len();
    let members = status.members.iter().map(|member| &member.name).zip(&summaries);
    if arguments.json {
        let describe = |(name, summary): (_, &Result<CopySummary>)| match summary {
            Ok(summary) => json!({"name": name, "digest": hex::encode(&summary.digest), "messages": summary.messages}),
            Err(error) => json!({"name": name, "error": format!("{error:#}")}),
        };
        let members: Vec<_> = members.map(describe).collect();
        println!(
            "{}",
            json!({"qmgr": status.queue_manager, "equal": complete && !differ, "differ": differ, "members": members})
        );
    } else {
        for (name, summary) in members {
            match summary {
                Ok(summary) => println!("{name}  {}  {} messages", hex::encode(&summary.digest), summary.messages),
                Err(error) => println!("{name}  {error:#}"),
            }
        }
    }
    if differ {
        bail!("the members' states differ; `keelmq member replace` rebuilds the one that is wrong");
    }
    if !complete {
        bail!("not every member could be checked");
    }
    eprintln!("Every member has the same state.");
    Ok(())
}
