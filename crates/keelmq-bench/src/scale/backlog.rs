//! `backlog`: a deep queue is filled and drained, and compared with one a tenth as deep.

use anyhow::Result;

use super::Settings;
use super::rig::{Each, Rig, await_fall, greater};
use super::table::{Table, figures};
use crate::Workload;
use crate::arguments::Plan;
use crate::crew::Crew;
use crate::members::Members;
use crate::report::grouped;
use crate::workloads;

const QUEUE: &str = "BACKLOG";
const RESIDENT_MIB: f64 = 256.0;
/// What may stay on disk, whatever the depth was: the recovery log keeps its files for reuse.
const DISK_LEFT_MIB: f64 = 512.0;

pub(super) async fn check(settings: &Settings, table: &mut Table) -> Result<()> {
    let [shallow_fill, shallow_drain] = fill_and_drain(settings, settings.messages / 10, table).await?;
    let [fill, drain] = fill_and_drain(settings, settings.messages, table).await?;
    table.keeps_up("Fill, against a tenth of the depth", fill, shallow_fill, 70.0);
    table.keeps_up("Drain, against a tenth of the depth", drain, shallow_drain, 70.0);
    Ok(())
}

/// Returns the two rates.
async fn fill_and_drain(settings: &Settings, messages: u64, table: &mut Table) -> Result<[f64; 2]> {
    table.begin(format!("backlog of {}", grouped(messages as f64)));
    Rig::run(settings, async |rig| {
        rig.define(&[QUEUE]).await?;
        let (plan, broker) = (Plan { messages, ..Plan::new(Workload::Backlog, None) }, rig.broker());
        let (mut crew, term) = (Crew::new(&broker, &[QUEUE.into()], &plan)?, rig.term().await?);
        let work = async {
            let fill = workloads::fill(&plan, &mut crew).await?;
            table.note("Peak resident while filling", figures(&rig.peak_mib()?, "MiB"));
            anyhow::Ok([fill, workloads::drain(&plan, &mut crew).await?])
        };
        let mut disk = Each::default();
        let rates = tokio::select! {
            rates = work => rates?,
            Err(error) = watch_disk(rig, &mut disk) => return Err(error),
        };
        crew.sweep().await?;
        table.note("Fill and drain", figures(&rates, "a second"));
        table.at_most("Peak resident", &rig.peak_mib()?, RESIDENT_MIB, "MiB");
        table.note("CPU time", figures(&rig.processor_seconds()?, "s"));
        table.note("Peak disk", figures(&disk, "MiB"));
        let left = await_fall(|| rig.disk_mib(), DISK_LEFT_MIB, settings.rest).await?;
        table.at_most("Disk after the drain", &left, DISK_LEFT_MIB, "MiB");
        table.no_election(term, rig.term().await?);
        table.account("Messages", crew.tally().ledger.account());
        Ok(rates)
    })
    .await
}

async fn watch_disk(rig: &Rig, peak: &mut Each) -> Result<std::convert::Infallible> {
    loop {
        *peak = greater(*peak, rig.disk_mib()?);
        tokio::time::sleep(Members::CHECK_INTERVAL).await;
    }
}
