//! `idle` and `queues`: what members cost while nothing happens.

use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::Settings;
use super::rig::{Rig, await_fall, growth};
use super::table::{Table, figures};

const RESIDENT_MIB: f64 = 30.0;
pub(super) const LOAD_PERCENT: f64 = 1.0;
/// Lets the work of starting, or of defining, end before an idle period begins.
pub(super) const SETTLE: Duration = Duration::from_secs(2);

pub(super) async fn idle(settings: &Settings, table: &mut Table) -> Result<()> {
    Rig::run(settings, async |rig| {
        tokio::time::sleep(SETTLE).await;
        look(rig, settings, "freshly started", table).await?;
        table.account("Burst of `stream`", rig.stream(settings.period).await?.account);
        table.note("Peak resident", figures(&rig.peak_mib()?, "MiB"));
        tokio::time::sleep(SETTLE).await;
        await_fall(|| rig.resident_mib(), RESIDENT_MIB, settings.rest).await?;
        look(rig, settings, "after the burst", table).await
    })
    .await
}

async fn look(rig: &Rig, settings: &Settings, when: &str, table: &mut Table) -> Result<()> {
    table.at_most(&format!("CPU, {when}"), &rig.load_over(settings.period).await?, LOAD_PERCENT, "% of a core");
    table.at_most(&format!("Resident, {when}"), &rig.resident_mib()?, RESIDENT_MIB, "MiB");
    table.note("Of that, not mapped from files", figures(&rig.anonymous_mib()?, "MiB"));
    Ok(())
}

pub(super) async fn queues(settings: &Settings, table: &mut Table) -> Result<()> {
    let measure = async |count: u32| {
        Rig::run(settings, async |rig| {
            let session = rig.broker().session().await?;
            let define = async |number| {
                session.command(keelmq_mqsc::command(&format!("DEFINE QLOCAL(IDLE.{number})"))?).await?;
                anyhow::Ok(())
            };
            stream::iter(0..count).map(define).buffered(64).try_collect::<()>().await?;
            session.close().await?;
            tokio::time::sleep(SETTLE).await;
            Ok((rig.load_over(settings.period).await?, rig.resident_mib()?, rig.stream(settings.period).await?))
        })
        .await
    };
    let (bare_load, bare_resident, bare_stream) = measure(0).await?;
    let (load, resident, stream) = measure(settings.queues).await?;
    table.begin(format!("{} queues", settings.queues));
    table.note("Idle CPU with none", figures(&bare_load, "% of a core"));
    table.at_most("Idle CPU", &load, LOAD_PERCENT, "% of a core");
    table.note("Resident", format!("{}, against {}", figures(&resident, "MiB"), figures(&bare_resident, "MiB")));
    let each = growth(bare_resident, resident).map(|mib| mib * 1024.0 / f64::from(settings.queues));
    table.note("Resident for each", figures(&each, "KiB"));
    table.keeps_up("`stream` beside them", stream.per_second, bare_stream.per_second, 90.0);
    table.account("Messages", stream.account);
    Ok(())
}
