//! The faults, and the seeded choice among them.

pub(crate) mod files;
mod membership;

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use keelmq_faults::Point;

use self::files::Damage;
use crate::cluster::Setup;
use crate::network::{CLIENTS, Cut};
use crate::run::Run;
use crate::runtime::pause;
use crate::workloads::{self, SCRATCH};

const DAY_MS: i64 = 86_400_000;
/// Longer than the active member keeps its log for a silent member.
const FORGOTTEN_AFTER_MS: u64 = 2_300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Kill,
    Stop,
    Freeze,
    KillAll,
    Switchover,
    KillClient,
    /// From the other members, but not from the clients.
    Isolate,
    /// From everyone.
    Unplug,
    /// It hears no member.
    Deafen,
    /// No member hears it.
    Mute,
    /// It reaches one other member only.
    Bridge,
    Flap,
    LosePackets,
    /// Inside a sync, which is torn.
    PowerLoss,
    PowerLossAll,
    FailSync,
    HangDisk,
    SlowDisk,
    FillDisk,
    JumpClock,
    KillAt(Point),
    Damage(Damage),
    Wipe,
    OldImage,
    Resize,
    Replace,
}

impl Fault {
    /// All that `setup` allows, each as many times as its weight.
    pub(crate) fn deck(setup: Setup) -> Vec<Self> {
        use Fault::*;
        let mut deck = [[Kill; 12].as_slice(), &[Stop; 5], &[Switchover; 5], &[Freeze; 4], &[KillAll; 3]].concat();
        deck.extend([KillClient, KillClient, Wipe, OldImage, Resize, Replace]);
        deck.extend(files::Damage::ALL.map(Damage));
        if setup.namespaces {
            deck.extend([Isolate, Unplug, Deafen, Mute, Bridge, Flap, LosePackets].repeat(2));
        }
        if setup.hooks {
            deck.extend([PowerLoss, PowerLoss, PowerLossAll, FailSync, HangDisk, SlowDisk, JumpClock].repeat(2));
            deck.push(FillDisk);
            deck.extend(Point::ALL.map(KillAt));
            deck.extend(Point::ALL[..6].iter().copied().map(KillAt).collect::<Vec<_>>().repeat(2));
        }
        deck
    }

    /// It needs nothing from the members, and harms no disk, so it may come on top of another.
    fn may_overlap(self) -> bool {
        use Fault::*;
        matches!(self, Kill | Freeze | KillAll | KillClient | Isolate | Unplug | Deafen | Mute | Bridge | LosePackets)
    }

    /// The others must carry on while it lasts.
    fn spares_service(self) -> bool {
        !matches!(self, Self::KillAll | Self::PowerLossAll | Self::FillDisk | Self::Damage(_) | Self::OldImage)
    }

    fn has_one_target(self) -> bool {
        !matches!(self, Self::KillAll | Self::PowerLossAll | Self::KillClient | Self::Resize | Self::Switchover)
    }
}

/// Injects `count` faults. The seed fixes the order of the deck, but not the timing.
pub(crate) fn storm(run: &mut Run, mut deck: Vec<Fault>, count: usize) -> Result<()> {
    let mut dealer = run.random.fork();
    dealer.shuffle(&mut deck);
    let mut cards = deck.into_iter().cycle().take(count).peekable();
    while let Some(fault) = cards.next() {
        let (at_active, overlaps) = (dealer.u8(..3) > 0, dealer.u8(..2) == 0);
        let [active, standby, _] = run.trio()?;
        let place = if at_active { active } else { standby };
        match cards.next_if(|next| overlaps && fault.may_overlap() && next.may_overlap()) {
            Some(next) => {
                run.inject(fault, place)?;
                pause(dealer.u64(..100));
                let listed = run.cluster.listed();
                let other = listed[dealer.usize(..60) % listed.len()];
                run.inject(next, other)?;
                pause(dealer.u64(..500));
                run.heal()?;
            }
            None => run.survive(fault, place)?,
        }
        // With volatile writes every kill is a power loss, so some members go without.
        run.cluster.conditions[place].volatile = run.setup.hooks && dealer.u8(..4) > 0;
    }
    Ok(())
}

impl Run {
    /// Injects one fault, demands service while it lasts if a majority is left, and heals.
    pub(crate) fn survive(&mut self, fault: Fault, place: usize) -> Result<()> {
        let result = (|| {
            self.inject(fault, place)?;
            if let Some(mark) = self.marks.last_mut() {
                mark.is_alone = true;
            }
            if fault.spares_service() {
                self.await_service()?;
            }
            self.heal()?;
            if matches!(fault, Fault::Damage(_) | Fault::OldImage) {
                self.await_repair()?;
            }
            self.cluster.conditions.iter_mut().for_each(|condition| condition.may_exit = false);
            anyhow::Ok(())
        })();
        result.with_context(|| format!("{fault:?} at member {}", self.name(place)))
    }

    /// Damage in the store shows only when it is read, as `keelmq verify` does.
    fn await_repair(&mut self) -> Result<()> {
        let mut last = Ok(());
        let repaired = self.until("the damage to be repaired", |run| {
            last = run.verify();
            run.heal()?;
            Ok(last.is_ok().then_some(()))
        });
        last.and(repaired)
    }

    pub(crate) fn inject(&mut self, fault: Fault, place: usize) -> Result<()> {
        let is_active = self.last_active == Some(place);
        let role = match fault {
            Fault::KillAt(_) => "",
            _ if !fault.has_one_target() => "",
            _ if is_active => " active",
            _ => " standby",
        };
        self.log(&format!("{fault:?}{role}, member {}", self.name(place)));
        self.mark(format!("{fault:?}{role}"), false);
        let (all, others) = (self.cluster.listed(), self.cluster.others(place));
        let one_way = |is_inward: bool| {
            Cut::around(place, &others, 100)
                .into_iter()
                .filter(|cut| (cut.to == place) == is_inward)
                .collect::<Vec<_>>()
        };
        match fault {
            Fault::Kill => self.cluster.kill(&[place]),
            Fault::Stop => self.cluster.stop(place)?,
            Fault::Freeze if self.cluster.is_running(place) => self.cluster.set_frozen(place, true)?,
            // It has just been killed, and comes back frozen.
            Fault::Freeze => self.cluster.start(place, "").and_then(|()| self.cluster.set_frozen(place, true))?,
            Fault::KillAll => self.cluster.kill(&all),
            Fault::Switchover => {
                let target = if is_active { self.trio()?[1] } else { place };
                self.switch_to(target)?;
            }
            Fault::KillClient => self.replace_child()?,
            Fault::Isolate => self.cluster.cut(&Cut::around(place, &others, 100))?,
            Fault::Unplug => self.cluster.cut(&Cut::around(place, &[others, vec![CLIENTS]].concat(), 100))?,
            Fault::Deafen => self.cluster.cut(&one_way(true))?,
            Fault::Mute => self.cluster.cut(&one_way(false))?,
            Fault::Bridge => self.cluster.cut(&Cut::around(place, &others[1..], 100))?,
            Fault::Flap => {
                for _ in 0..4 {
                    self.cluster.cut(&Cut::around(place, &others, 100))?;
                    pause(self.random.u64(20..500));
                    self.cluster.mend_network()?;
                    pause(self.random.u64(..150));
                }
            }
            Fault::LosePackets => {
                self.cluster.cut(&Cut::around(place, &[others, vec![CLIENTS]].concat(), self.random.u8(2..15)))?;
                pause(300);
            }
            Fault::PowerLoss => self.lose_power(&[place])?,
            Fault::PowerLossAll => self.lose_power(&all)?,
            Fault::FailSync => {
                self.cluster.conditions[place].may_exit = true;
                self.cluster.order(place, "fail-sync")?;
                self.await_exit(place).context("a failed fsync must stop the member")?;
            }
            Fault::HangDisk => {
                self.cluster.order(place, "hang")?;
                // On either side of the time after which the member gives up on its disk.
                pause(self.random.u64(..1_500));
            }
            Fault::SlowDisk => self.cluster.order(place, "sync-ms=50")?,
            Fault::FillDisk => {
                self.rules.may_be_full = true;
                self.cluster.order(place, "free-bytes=0")?;
                pause(1_200);
            }
            Fault::JumpClock => {
                let offset = self.random.i64(-DAY_MS..DAY_MS);
                self.set_clock(place, offset)?;
            }
            Fault::KillAt(point) => self.kill_at(point, place)?,
            Fault::Damage(damage) => {
                self.cluster.stop(place)?;
                let done = damage.inflict(&self.cluster.local.members[place].data, &mut self.random)?;
                self.log(&done);
                self.cluster.conditions[place].may_exit = true;
            }
            Fault::Wipe => self.wipe(place)?,
            Fault::OldImage => self.go_back(place)?,
            Fault::Resize => self.resize(all.len() < 5)?,
            Fault::Replace => self.replace_member(place)?,
        }
        Ok(())
    }

    pub(crate) fn set_clock(&mut self, place: usize, offset_ms: i64) -> Result<()> {
        self.rules.clock_jumps += 1;
        self.rules.first_jump_ms.get_or_insert(self.history.now_ms());
        self.cluster.conditions[place].clock_ms = offset_ms;
        self.cluster.order(place, &format!("clock-ms={offset_ms}"))
    }

    pub(crate) fn wipe(&mut self, place: usize) -> Result<()> {
        self.cluster.kill(&[place]);
        Ok(fs::remove_dir_all(&self.cluster.member(place).data)?)
    }

    /// The first member loses power inside a sync, and the others as soon as that is seen.
    fn lose_power(&mut self, places: &[usize]) -> Result<()> {
        places.iter().try_for_each(|place| self.cluster.order(*place, "volatile-writes"))?;
        self.cluster.order(places[0], &format!("tear={}", self.random.u64(..)))?;
        self.await_exit(places[0])?;
        self.cluster.kill(places);
        Ok(())
    }

    /// Puts an older copy of the member's disk in place, once the others have carried on without it.
    fn go_back(&mut self, place: usize) -> Result<()> {
        let (data, image) = (self.cluster.member(place).data.clone(), self.directory.join("image"));
        self.cluster.kill(&[place]);
        files::copy(&data, &image)?;
        self.heal()?;
        self.await_service()?;
        self.wipe(place)?;
        self.await_service()?;
        self.cluster.conditions[place].may_exit = true;
        Ok(fs::rename(image, data)?)
    }

    /// Writes enough to make the members checkpoint and trim their logs.
    pub(crate) fn churn(&mut self) -> Result<()> {
        let session = self.session()?;
        self.wait("writing 3 MiB", async {
            workloads::pile(&session, 48, 64 << 10).await?;
            workloads::mqsc(&session, &format!("CLEAR QLOCAL({SCRATCH})")).await?;
            anyhow::Ok(session.close().await?)
        })
    }

    /// Kills a standby, and moves on until it can return only by a snapshot.
    pub(crate) fn leave_behind(&mut self, place: usize) -> Result<()> {
        self.cluster.kill(&[place]);
        self.churn()?;
        pause(FORGOTTEN_AFTER_MS);
        self.churn()
    }

    /// Arms the point, and provokes it until the member's log shows that it died there.
    fn kill_at(&mut self, point: Point, preferred: usize) -> Result<()> {
        let (name, arm) = (format!("{point:?}"), format!("arm={point:?}"));
        for _ in 0..5 {
            let [active, standby, _] = self.trio()?;
            let place = match point {
                Point::InCheckpoint | Point::InLogTrim => preferred,
                Point::InSnapshotInstall => standby,
                _ => active,
            };
            let strikes = self.cluster.strikes(place, &name);
            if point == Point::InSnapshotInstall {
                self.leave_behind(place)?;
                self.cluster.start(place, &arm)?;
            } else {
                self.cluster.order(place, &arm)?;
            }
            if matches!(point, Point::InCheckpoint | Point::InLogTrim) {
                self.churn()?;
            }
            self.watch(Duration::from_secs(5), |run| Ok((!run.cluster.is_running(place)).then_some(())))?;
            if self.cluster.strikes(place, &name) > strikes {
                return self.await_exit(place);
            }
            self.heal()?;
        }
        bail!("no member reached {name}")
    }
}
