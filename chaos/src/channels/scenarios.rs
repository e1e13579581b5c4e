//! Scripted runs of several queue managers.

use anyhow::{Result, ensure};
use keelmq_faults::Point;

use super::flow::trips;
use super::{Fault, RECEIVER, SENDER};
use crate::run::Run;
use crate::runtime::pause;

const EDGE_OUTAGES: usize = 6;

pub(crate) fn every_point_and_end(run: &mut Run) -> Result<()> {
    Fault::of_one_channel(run.setup).into_iter().try_for_each(|fault| run.withstand(fault, SENDER))
}

pub(crate) fn unconfirmed_batch(run: &mut Run) -> Result<()> {
    run.withstand(Fault::KillAt(Point::ChannelBatchCommitted), RECEIVER)
}

pub(crate) fn each_manager_down(run: &mut Run) -> Result<()> {
    for fault in [Fault::KillManager, Fault::FreezeManager] {
        run.setup.layout.sites().try_for_each(|site| run.withstand(fault, site))?;
    }
    Ok(())
}

/// The link comes up for just long enough to deliver something, so that it goes down again in mid-backlog.
pub(crate) fn edge(run: &mut Run) -> Result<()> {
    let (began_ms, mut up_ms) = (run.history.now_ms(), 0.0);
    let delivered = |run: &Run| {
        let all = run.history.read(|operations| trips(operations, began_ms));
        all.iter().filter(|trip| trip.arrival.is_some()).count()
    };
    for outage in 0..EDGE_OUTAGES {
        run.mark("CutLink edge".into(), false);
        run.cut_link(SENDER, RECEIVER, 100)?;
        let cut_ms = run.history.now_ms();
        for second in 0..run.random.usize(4..9) {
            // Either end may also restart while it cannot hear of the other.
            if let (2, site @ (SENDER | RECEIVER)) = (second, outage % 3) {
                let (place, _) = run.leadership(site)?;
                run.strike(site, &[place], true)?;
                run.site_mut(site).start(place, "")?;
            }
            pause(1_000);
            run.await_service_at(&[SENDER])?;
        }
        let stranded = run.history.read(|operations| trips(operations, cut_ms));
        ensure!(stranded.iter().all(|trip| trip.arrival.is_none()), "messages found a way round the cut");

        let (before, mended_ms) = (delivered(run), run.history.now_ms());
        run.log("the link is up");
        run.cluster.mend_network()?;
        run.until("a delivery", |run| Ok((delivered(run) > before).then_some(())))?;
        up_ms += run.history.now_ms() - mended_ms;
    }
    let down = 100.0 - 100.0 * up_ms / (run.history.now_ms() - began_ms);
    ensure!(down > 50.0, "the channel is so slow to resume that the link was down for only {down:.0}% of the time");
    let all = run.history.read(|operations| trips(operations, began_ms));
    let mut puts_ms: Vec<_> = all.iter().map(|trip| trip.put_ms).collect();
    puts_ms.sort_by(f64::total_cmp);
    let gap_ms = puts_ms.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
    let count = all.len();
    run.notes.push(format!("the link was down {down:.0}% of the time; {count} puts, at most {gap_ms:.0} ms apart"));
    Ok(())
}
