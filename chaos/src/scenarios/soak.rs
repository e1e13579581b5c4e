//! Load without faults: what must stay level does.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use keelmq_client::{Message, Session};

use crate::faults::Fault;
use crate::faults::files::used_mib;
use crate::run::Run;
use crate::workloads::{self, SCRATCH};

const LAPS: usize = 6;
const LAP_MIB: usize = 128;

pub(super) fn old_message(run: &mut Run) -> Result<()> {
    let mut laps = Vec::new();
    for _ in 0..LAPS {
        run.wait_long("heavy traffic", workloads::flood(&run.connection_list(), LAP_MIB * 64, 16 << 10))?;
        for _ in 0..50 {
            let session = run.session()?;
            run.wait("a brief session", async {
                session.open(SCRATCH).await?.get_with(Duration::ZERO).await?;
                session.close().await
            })?;
        }
        let start = Instant::now();
        run.survive(Fault::KillAll, 0)?;
        laps.push((used_mib(&run.cluster.member(0).data)?, start.elapsed()));
    }
    run.notes.push(format!("MiB on disk and restart time after each {LAP_MIB} MiB: {laps:.1?}"));
    // Compactions come and go, so each half is judged by its best lap.
    let best = |laps: &[(u64, Duration)]| laps.iter().copied().reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)));
    let (early, late) = (best(&laps[1..LAPS / 2]).unwrap_or_default(), best(&laps[LAPS - 2..]).unwrap_or_default());
    ensure!(late.0 < early.0 + LAP_MIB as u64, "disk use keeps growing");
    ensure!(late.1 < 2 * early.1 + Duration::from_secs(1), "restart time keeps growing");
    Ok(())
}

/// The median time of a get, with a put before it so that the depth stays as it is.
async fn get_latency(session: &Session) -> Result<Duration> {
    let (mut input, mut times) = (session.open(SCRATCH).await?, Vec::new());
    for _ in 0..201 {
        session.send(SCRATCH, Message::text("probe")).await?;
        let start = Instant::now();
        input.get().await?;
        times.push(start.elapsed());
        session.commit().await?;
    }
    input.close().await?;
    times.sort();
    Ok(times[times.len() / 2])
}

pub(super) fn tombstones(run: &mut Run) -> Result<()> {
    let (session, term) = (run.session()?, run.term()?);
    let fresh = run.wait("timing gets", get_latency(&session))?;
    run.wait_long("a million messages", workloads::flood(&run.connection_list(), 1_000_000, 100))?;
    let worn = run.wait("timing gets", get_latency(&session))?;
    run.wait_long("a backlog", workloads::pile(&session, 500_000, 256))?;
    let deep = run.wait("timing gets", get_latency(&session))?;
    run.notes.push(format!("median get: {fresh:.1?} at first, {worn:.1?} after a million, {deep:.1?} with a backlog"));
    ensure!(worn.max(deep) < 5 * fresh + Duration::from_millis(1), "gets became slow");
    ensure!(run.term()? == term, "load caused an election");
    Ok(())
}

pub(super) fn calm(run: &mut Run) -> Result<()> {
    const BATCH: usize = 100_000;
    let (active, term, start, mut passed) = (run.active()?, run.term()?, Instant::now(), 0);
    // Straight to the active member, since a redirect would lead through the delay that is meant for members.
    let address = run.cluster.member(active).address.clone();
    while start.elapsed() < run.bench.calm_for {
        run.wait_long("full load", workloads::flood(&address, BATCH, 1024))?;
        passed += BATCH;
    }
    let (elections, seconds) = (run.term()? - term, start.elapsed().as_secs_f64());
    run.notes.push(format!("{elections} elections in {seconds:.0} s at {:.0} messages/s", passed as f64 / seconds));
    ensure!(elections == 0, "load alone caused {elections} elections");
    Ok(())
}

pub(super) fn calm_with_slow_disks(run: &mut Run) -> Result<()> {
    run.trio()?.into_iter().try_for_each(|place| run.inject(Fault::SlowDisk, place))?;
    calm(run)
}
