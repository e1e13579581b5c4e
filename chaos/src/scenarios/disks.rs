//! Power loss, damage, errors and full disks.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use keelmq_faults::Point;

use crate::checker::is_full;
use crate::client::Client;
use crate::faults::Fault;
use crate::faults::files::{self, Damage, used_mib};
use crate::history::Queue;
use crate::run::Run;
use crate::runtime::pause;
use crate::workloads::{self, SCRATCH};

pub(super) fn power_off_all(run: &mut Run) -> Result<()> {
    for fault in [Fault::KillAll, Fault::PowerLossAll, Fault::KillAll] {
        let active = run.active()?;
        run.inject(fault, active)?;
        // It is never synced, so it may go too. Were it left, members that had lost writes would refuse to serve.
        for member in &run.cluster.local.members {
            let witness = member.data.join("witness");
            if witness.exists() {
                fs::remove_file(witness)?;
            }
        }
        run.heal()?;
    }
    Ok(())
}

pub(super) fn power_off_one_of_two(run: &mut Run) -> Result<()> {
    for _ in 0..3 {
        let [active, holder, behind] = run.trio()?;
        run.inject(Fault::Freeze, behind)?;
        run.await_service()?;
        run.inject(Fault::PowerLoss, holder)?;
        run.inject(Fault::Freeze, active)?;
        run.cluster.start(holder, "")?;
        run.cluster.set_frozen(behind, false)?;
        run.await_service()?;
        run.heal()?;
    }
    Ok(())
}

pub(super) fn power_off_before_flush(run: &mut Run) -> Result<()> {
    for _ in 0..5 {
        let active = run.active()?;
        run.cluster.order(active, "hang")?;
        // The standbys get what the active member has not flushed.
        pause(run.random.u64(10..200));
        run.inject(Fault::Kill, active)?;
        run.heal()?;
    }
    Ok(())
}

pub(super) fn kill_in_housekeeping(run: &mut Run) -> Result<()> {
    for point in [Point::InCheckpoint, Point::InLogTrim, Point::InSnapshotInstall] {
        for role in 0..2 {
            let place = run.trio()?[role];
            run.survive(Fault::KillAt(point), place)?;
        }
    }
    Ok(())
}

/// Whether the member came back under a new identity, as it does when it has been rebuilt.
fn is_rebuilt_after(run: &mut Run, fault: Fault, place: usize) -> Result<bool> {
    let path = run.cluster.member(place).data.join("identity");
    let id = || -> Result<_> {
        let text = fs::read_to_string(&path)?;
        text.lines().find(|line| line.starts_with("member ")).map(String::from).context("the identity file has no id")
    };
    let before = id()?;
    run.survive(fault, place)?;
    Ok(id()? != before)
}

/// Damages a standby, and then has it serve.
fn damage_and_lead(run: &mut Run, damages: &[Damage]) -> Result<()> {
    let mut client = run.client()?;
    // So that most of the store is live bodies.
    run.wait("puts", client.send(Queue::Scripted, &[64 << 10; 128]))?;
    for damage in damages {
        let place = run.trio()?[1];
        // Damage to the store may still land in something that is no longer needed.
        let mut attempts = if matches!(damage, Damage::FlipStore | Damage::TruncateStore) { 8 } else { 1 };
        while !is_rebuilt_after(run, Fault::Damage(*damage), place)? {
            attempts -= 1;
            ensure!(attempts > 0, "{damage:?} went unnoticed");
        }
        run.switch_to(place)?;
        run.await_service()?;
    }
    Ok(())
}

pub(super) fn flip_bits(run: &mut Run) -> Result<()> {
    damage_and_lead(run, &[Damage::FlipLog, Damage::FlipStore])
}

pub(super) fn damage_metadata(run: &mut Run) -> Result<()> {
    damage_and_lead(run, &[Damage::TruncateStore, Damage::FlipIdentity, Damage::TruncateIdentity])
}

pub(super) fn torn_or_damaged(run: &mut Run) -> Result<()> {
    for role in [0, 1, 0, 1] {
        let place = run.trio()?[role];
        ensure!(!is_rebuilt_after(run, Fault::PowerLoss, place)?, "a torn tail was taken for damage");
    }
    damage_and_lead(run, &[Damage::FlipLog, Damage::TruncateLog])
}

pub(super) fn input_output_errors(run: &mut Run) -> Result<()> {
    for role in 0..2 {
        let place = run.trio()?[role];
        run.survive(Fault::FailSync, place)?;
    }
    // A restart empties the log's cache, so the active member must read its disk for the one that is behind.
    let [first, second, behind] = run.trio()?;
    run.inject(Fault::Kill, behind)?;
    run.await_service()?;
    run.cluster.kill(&[first, second]);
    [first, second].into_iter().try_for_each(|place| run.cluster.start(place, ""))?;
    run.await_service()?;
    let active = run.active()?;
    run.cluster.conditions[active].may_exit = true;
    run.cluster.order(active, "fail-read")?;
    run.cluster.start(behind, "")?;
    run.await_exit(active).context("a failed read must stop the member")?;
    ensure!(run.cluster.strikes(active, "fail-read") == 1, "the member stopped before any read failed");
    run.await_service()
}

pub(super) fn hang(run: &mut Run) -> Result<()> {
    for _ in 0..3 {
        let active = run.active()?;
        run.inject(Fault::HangDisk, active)?;
        run.await_service()?;
        run.until("another member to be active", |run| Ok((run.active()? != active).then_some(())))?;
        run.heal()?;
    }
    Ok(())
}

/// Waits until puts are refused for want of space, or until they no longer are.
fn await_puts(run: &mut Run, client: &mut Client, are_refused: bool) -> Result<()> {
    run.until(if are_refused { "puts to be refused" } else { "puts to be accepted" }, |run| {
        let sent = run.wait("a put", async { anyhow::Ok(client.send(Queue::Kept, &[64]).await) })?;
        Ok((sent.is_err_and(|error| is_full(error.reason())) == are_refused).then_some(()))
    })
}

fn get_one(run: &Run, client: &mut Client) -> Result<()> {
    run.wait("a get from a full disk", async {
        client.get(Queue::Scripted, Duration::from_secs(3600)).await?.context("the message is gone")?;
        anyhow::Ok(client.commit().await?)
    })
}

pub(super) fn said_to_be_full(run: &mut Run) -> Result<()> {
    let mut client = run.client()?;
    run.wait("puts", client.send(Queue::Scripted, &[64; 3]))?;
    let places = run.trio()?;
    for place in places.into_iter().rev() {
        run.inject(Fault::FillDisk, place)?;
        if place == places[2] {
            get_one(run, &mut client)?;
        }
    }
    await_puts(run, &mut client, true)?;
    get_one(run, &mut client)?;
    run.inject(Fault::KillAll, places[0])?;
    places.into_iter().try_for_each(|place| run.cluster.start(place, "free-bytes=0"))?;
    await_puts(run, &mut client, true)?;
    get_one(run, &mut client)?;
    run.heal()?;
    await_puts(run, &mut client, false)
}

pub(super) fn really_full(run: &mut Run) -> Result<()> {
    run.rules.may_be_full = true;
    let (mut client, session) = (run.client()?, run.session()?);
    run.wait("puts", client.send(Queue::Scripted, &[64; 3]))?;
    let disk_mib = run.setup.disk_mib.context("the disks have no size")?;
    let refusal = run.wait_long("filling the disks", async {
        for _ in 0..disk_mib {
            // Random, so that no compression helps.
            let body: Vec<u8> = (0..1 << 17).flat_map(|_| fastrand::u64(..).to_le_bytes()).collect();
            if let Err(refusal) = session.send(SCRATCH, keelmq_client::Message::new(body)).await {
                return Ok(refusal);
            }
        }
        anyhow::bail!("more was accepted than the disks hold")
    })?;
    ensure!(is_full(refusal.reason()), "a put to a full disk got {refusal}");
    run.notes.push(format!("with {} of {disk_mib} MiB used: {refusal}", used_mib(&run.cluster.local.members[0].data)?));
    get_one(run, &mut client)?;

    // Now something else takes every byte that is left.
    let ballast: Vec<_> = run.cluster.listed().iter().map(|it| run.cluster.member(*it).data.join("ballast")).collect();
    ballast.iter().try_for_each(|path| files::take_free_space(path))?;
    await_puts(run, &mut client, true)?;
    get_one(run, &mut client)?;
    run.survive(Fault::KillAll, 0)?;
    get_one(run, &mut client)?;
    run.wait("clearing the queue", workloads::mqsc(&session, &format!("CLEAR QLOCAL({SCRATCH})")))?;
    ballast.iter().try_for_each(fs::remove_file)?;
    await_puts(run, &mut client, false)
}
