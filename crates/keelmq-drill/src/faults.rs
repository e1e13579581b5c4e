//! What the drill does to the members, and when it is safe to.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use keelmq_local::{LocalQueueManager, Signal};
use keelmq_model::{MemberStatus, StatusResponse, SwitchoverRequest};
use keelmq_proto::{Dialer, root_cause};
use tokio::time::{Instant, sleep, timeout};

use crate::drill::Drill;
use crate::recorder::{Kind, Recorder};

/// How long a takeover, or a member's return, is waited for.
const PATIENCE: Duration = Duration::from_secs(60);
/// Undisturbed load before the first fault, to compare the rest with.
const BASELINE: Duration = Duration::from_secs(2);

pub(crate) fn active(status: &StatusResponse) -> Option<&MemberStatus> {
    status.members.iter().filter(|member| member.role == "active").max_by_key(|member| member.term)
}

fn voters(status: &StatusResponse) -> impl Iterator<Item = &MemberStatus> {
    status.members.iter().filter(|member| member.role != "learner")
}

/// Refuses a queue manager that a switchover would put at risk.
pub(crate) fn check_fit(status: &StatusResponse) -> Result<()> {
    let name = &status.queue_manager;
    ensure!(status.awaiting.is_empty(), "queue manager {name} is waiting for {}", status.awaiting);
    ensure!(voters(status).count() > 1, "queue manager {name} has one member, so there is none to switch over to");
    for member in &status.members {
        ensure!(member.role != "unreachable", "member {} of {name} is unreachable", member.name);
        ensure!(member.in_sync, "member {} of {name} is out of sync", member.name);
    }
    Ok(())
}

/// Under load a sound member can lag for a moment, so one bad answer is not the last word.
pub(crate) async fn await_fit(
    dialer: &Dialer,
    addresses: &[String],
    patience: Duration,
) -> Result<(String, StatusResponse)> {
    let deadline = Instant::now() + patience;
    loop {
        let answer = dialer.ask_status(addresses).await.map_err(Into::into);
        match answer.and_then(|answer| check_fit(&answer.1).map(|()| answer)) {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            result => return result,
        }
    }
}

/// Makes each standby active in turn, and then the member that was active at first.
pub(crate) async fn switch_through_all(drill: &Drill, status: &StatusResponse) -> Result<()> {
    let first = active(status).context("no member is active")?;
    sleep(BASELINE).await;
    for member in voters(status).filter(|member| member.name != first.name).chain([first]) {
        let (answered, status) = await_fit(&drill.dialer, &drill.addresses, PATIENCE).await?;
        let direct = active(&status).map(|active| &active.address).filter(|address| drill.addresses.contains(address));
        let mut client = drill.dialer.connect(direct.unwrap_or(&answered)).await?;
        let switch = async {
            let answer = client.switchover(SwitchoverRequest { to: member.name.clone() }).await;
            answer.map_err(|status| anyhow!("the switchover to {} failed: {}", member.name, root_cause(&status)))?;
            until(drill, |recorder| recorder.timeline.active() == member.name).await
        };
        inject(drill, Kind::Switchover, &member.name, switch).await?;
    }
    Ok(())
}

/// Takes a member away in each way, and brings it back.
pub(crate) async fn break_members(drill: &Drill, local: &mut LocalQueueManager) -> Result<()> {
    for kind in [Kind::Stop, Kind::Kill, Kind::Freeze, Kind::KillStandby] {
        let offset = usize::from(kind == Kind::KillStandby);
        let index = (local.start_all().await? + offset) % local.members.len();
        let name = local.members[index].name.clone();
        let fault = async {
            let member = &mut local.members[index];
            match kind {
                Kind::Stop => drop(member.stop().await?),
                Kind::Freeze => member.signal(Signal::STOP)?,
                _ => {
                    // Waiting for its end without blocking keeps the clients running, and so the gap true.
                    member.signal(Signal::KILL)?;
                    member.await_exit().await?;
                }
            }
            until(drill, |recorder| recorder.timeline.active() != name).await
        };
        inject(drill, kind, &name, fault).await?;
        let repair = async {
            match kind {
                Kind::Freeze => local.members[index].signal(Signal::CONT)?,
                _ => local.start(index)?,
            }
            await_fit(&drill.dialer, &drill.addresses, PATIENCE).await.map(drop)
        };
        inject(drill, if kind == Kind::Freeze { Kind::Thaw } else { Kind::Restart }, &name, repair).await?;
    }
    Ok(())
}

/// Records `action` as an event, which lasts until the clients are at work again.
async fn inject(drill: &Drill, kind: Kind, member: &str, action: impl Future<Output = Result<()>>) -> Result<()> {
    drill.recorder.lock().inject(drill.now(), kind, member);
    let Ok(result) = timeout(PATIENCE * 2, action).await else { bail!("member {member} did not answer in time") };
    drill.recorder.lock().injecting = false;
    result?;
    until(drill, Recorder::has_recovered).await?;
    sleep(Duration::from_millis(500)).await;
    Ok(())
}

async fn until(drill: &Drill, wanted: impl Fn(&Recorder) -> bool) -> Result<()> {
    let deadline = Instant::now() + PATIENCE;
    while !wanted(&drill.recorder.lock()) {
        ensure!(Instant::now() < deadline, "service was not back to normal after {PATIENCE:?}");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}
