//! Partitions, elections, membership and catching up.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use keelmq_client::Message;
use keelmq_model::PutRequest;

use crate::checker::Kind;
use crate::faults::{Fault, files};
use crate::history::Queue;
use crate::network::Cut;
use crate::run::Run;
use crate::runtime::{RUNTIME, pause, within};
use crate::workloads::{self, SCRATCH};

/// Several election timeouts.
const AMPLE: Duration = Duration::from_secs(3);
const LONGEST_MESSAGE: usize = 4 << 20;
const MOST_MEMORY_MIB: u64 = 1024;

pub(super) fn wipe_while_the_other_is_down(run: &mut Run) -> Result<()> {
    let [holder, wiped, behind] = run.trio()?;
    run.inject(Fault::Kill, behind)?;
    run.await_service()?;
    run.cluster.kill(&[holder, wiped]);
    run.inject(Fault::Wipe, wiped)?;
    [wiped, behind].into_iter().try_for_each(|place| run.cluster.start(place, ""))?;
    if let Some((place, _)) =
        run.watch(AMPLE, |run| Ok(run.cluster.status().and_then(|it| run.cluster.active_in(&it))))?
    {
        run.violate(Kind::Unmet, format!("member {} became active without the last commits", run.name(place)));
        return run.await_service();
    }
    let status = run.until("a status", |run| Ok(run.cluster.status()))?;
    ensure!(!status.awaiting.is_empty(), "without a quorum, the status does not say what is awaited");
    Ok(())
}

pub(super) fn isolate_active(run: &mut Run) -> Result<()> {
    for _ in 0..2 {
        let active = run.active()?;
        let address = run.cluster.member(active).address.clone();
        let mut pinned = run.wait("connecting", crate::security::dialer().connect(&address))?;
        run.inject(Fault::Isolate, active)?;
        let request = PutRequest { queue: SCRATCH.into(), message: Some(Message::text("x")), ..PutRequest::default() };
        ensure!(within(AMPLE, "a put", pinned.put(request)).is_err(), "the minority acknowledged a put");
        run.await_service()?;
        run.heal()?;
    }
    Ok(())
}

pub(super) fn cut_one_link(run: &mut Run) -> Result<()> {
    for (name, cuts, times) in [("both ways", 0..2, 1), ("out", 0..1, 1), ("in", 1..2, 1), ("flapping", 0..2, 6)] {
        let ([active, standby, _], before) = (run.trio()?, run.term()?);
        run.log(&format!("cut the link between {} and {}, {name}", run.name(active), run.name(standby)));
        for _ in 0..times {
            run.cluster.mend_network()?;
            pause(200);
            run.cluster.cut(&Cut::around(active, &[standby], 100)[cuts.clone()])?;
            pause(AMPLE.as_millis() as u64 / times);
        }
        run.await_service()?;
        run.heal()?;
        let elections = run.term()? - before;
        run.notes.push(format!("{name}: {elections} elections"));
        ensure!(elections <= 1, "one bad link ({name}) caused {elections} elections");
    }
    Ok(())
}

pub(super) fn bridge(run: &mut Run) -> Result<()> {
    for _ in 0..2 {
        let active = run.active()?;
        // Three are left, and the bridge, which is the first of the others, is one of them.
        let last = run.cluster.others(active).pop().context("no standby")?;
        run.inject(Fault::Kill, last)?;
        run.survive(Fault::Bridge, active)?;
    }
    Ok(())
}

pub(super) fn change_under_fire(run: &mut Run) -> Result<()> {
    for fault in [Fault::Kill, Fault::Isolate] {
        let active = run.active()?;
        let newcomer = run.start_newcomer()?;
        let entry = run.cluster.member(newcomer).entry();
        let _runtime = RUNTIME.enter();
        let interrupted = run.cluster.keelmq(&["member", "add", &entry]).spawn()?;
        pause(run.random.u64(10..150));
        run.inject(fault, active)?;
        drop((interrupted, _runtime));
        pause(run.random.u64(..1_000));
        run.cluster.mend()?;
        run.add_member(newcomer)?;
        run.heal()?;
    }
    for fault in [Fault::Freeze, Fault::Unplug] {
        let standby = run.trio()?[1];
        run.inject(fault, standby)?;
        run.remove_member(standby)?;
        run.await_service()?;
        run.heal()?;
    }
    Ok(())
}

pub(super) fn grow_and_shrink(run: &mut Run) -> Result<()> {
    [true, true, false, false].into_iter().try_for_each(|is_growing| run.resize(is_growing))
}

pub(super) fn switch_to_the_unfit(run: &mut Run) -> Result<()> {
    for (fault, is_back) in [(Fault::Kill, false), (Fault::Freeze, false), (Fault::Kill, true)] {
        let target = run.trio()?[1];
        run.inject(fault, target)?;
        if is_back {
            run.churn()?;
            run.cluster.start(target, "")?;
        }
        let since_ms = run.history.now_ms();
        let switched = run.keelmq(&["switchover", "--to", &run.name(target)]);
        ensure!(is_back || switched.is_err(), "a switchover to a member that is down was said to have worked");
        run.await_service()?;
        let slowest = run.history.read(|operations| {
            let puts = operations.iter().filter(|it| it.client == workloads::KEEPER && it.answered_ms > since_ms);
            puts.map(|it| it.answered_ms - it.asked_ms).fold(0.0, f64::max)
        });
        ensure!(slowest < 2_000.0, "the switchover held a put up for {slowest:.0} ms");
        run.heal()?;
    }
    Ok(())
}

pub(super) fn return_by_snapshot(run: &mut Run) -> Result<()> {
    let session = run.session()?;
    let mut client = run.client()?;
    for kills_sender in [false, true] {
        let ([active, behind, _], term) = (run.trio()?, run.term()?);
        run.leave_behind(behind)?;
        run.wait("large puts", client.send(Queue::Scripted, &[LONGEST_MESSAGE; 16]))?;
        run.churn()?;
        let (transfers, started) = (run.cluster.member(behind).data.join("transfers"), Instant::now());
        run.cluster.start(behind, "")?;
        let is_arriving = || files::files(&transfers).is_ok_and(|files| !files.is_empty());
        while !is_arriving() {
            ensure!(started.elapsed() < run.bench.deadline, "no snapshot was sent");
            pause(1);
        }
        if kills_sender {
            run.inject(Fault::Kill, active)?;
            run.await_service()?;
        }
        run.wait("large puts", workloads::pile(&session, 8, LONGEST_MESSAGE))?;
        run.heal()?;
        ensure!(kills_sender || run.term()? == term, "a snapshot caused an election");
    }
    for member in &run.cluster.local.members {
        let Some(pid) = member.pid() else { continue };
        let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        let peak_mib = peak.map(|kibibytes: u64| kibibytes >> 10).context("no peak of memory is given")?;
        run.notes.push(format!("member {} peaked at {peak_mib} MiB", member.name));
        ensure!(peak_mib < MOST_MEMORY_MIB, "member {} used {peak_mib} MiB", member.name);
    }
    Ok(())
}

pub(super) fn clear_and_rotate(run: &mut Run) -> Result<()> {
    let session = run.session()?;
    // Enough that some of what is cleared has reached the store.
    run.wait("clearing a queue", async {
        workloads::pile(&session, 4_000, 1024).await?;
        workloads::mqsc(&session, &format!("CLEAR QLOCAL({SCRATCH})")).await?;
        workloads::pile(&session, 7, 1024).await
    })?;
    for (place, fault) in [(0, Fault::Kill), (1, Fault::Stop), (2, Fault::Kill)] {
        run.survive(fault, place)?;
        run.switch_to(place)?;
        let depth = run.wait("an inquiry", workloads::depth(&session, SCRATCH))?;
        ensure!(depth == 7, "under member {} the queue has {depth} messages, not 7", run.name(place));
        run.heal()?;
        run.verify()?;
    }
    Ok(())
}
