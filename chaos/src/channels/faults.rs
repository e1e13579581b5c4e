//! The faults that channels and clusters must survive.

use anyhow::{Context, Result, bail};
use keelmq_faults::Point;

use super::{RECEIVER, SENDER};
use crate::cluster::{Setup, site_name};
use crate::network::Cut;
use crate::run::Run;
use crate::runtime::pause;

/// Of the sender channel. In a cluster, each is also at one end of four cluster channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum End {
    Sender,
    Receiver,
    Both,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    KillAt(Point),
    /// Its active member.
    KillEnd(End),
    FreezeEnd(End),
    /// All its members.
    KillManager,
    FreezeManager,
    /// From the other queue managers, but not from its clients.
    IsolateManager,
    /// Between two queue managers.
    CutLink,
    CutOneWay,
    /// It loses so many packets that it crawls.
    SlowLink,
}

impl Fault {
    /// Those at the named points and at the ends of a channel.
    pub(super) fn of_one_channel(setup: Setup) -> Vec<Self> {
        let ends = [End::Sender, End::Receiver, End::Both];
        let points = Point::CHANNEL.map(Self::KillAt).into_iter().filter(|_| setup.hooks);
        points.chain(ends.map(Self::KillEnd)).chain(ends.map(Self::FreezeEnd)).collect()
    }

    /// All that `setup` allows, each as many times as its weight.
    pub(crate) fn deck(setup: Setup) -> Vec<Self> {
        let mut deck = Self::of_one_channel(setup);
        deck.extend([Self::KillManager, Self::KillManager, Self::FreezeManager]);
        if setup.namespaces {
            deck.extend([Self::IsolateManager, Self::CutLink, Self::CutOneWay, Self::SlowLink]);
        }
        deck
    }
}

/// Injects `count` faults, one at a time.
pub(crate) fn storm(run: &mut Run, mut deck: Vec<Fault>, count: usize) -> Result<()> {
    let mut dealer = run.random.fork();
    dealer.shuffle(&mut deck);
    let sites = run.setup.layout.sites();
    deck.into_iter().cycle().take(count).try_for_each(|fault| run.withstand(fault, dealer.usize(sites.clone())))
}

impl Run {
    /// Injects one fault, demands service of all that it leaves, and heals. Faults of an end ignore `site`.
    pub(super) fn withstand(&mut self, fault: Fault, site: usize) -> Result<()> {
        self.log(&format!("{fault:?}"));
        // Other faults stop the channel for as long as they last, so their gaps say nothing.
        self.mark(format!("{fault:?}"), matches!(fault, Fault::KillAt(_) | Fault::KillEnd(_) | Fault::FreezeEnd(_)));
        self.endure(fault, site).and_then(|()| self.heal()).with_context(|| format!("{fault:?}"))
    }

    fn endure(&mut self, fault: Fault, site: usize) -> Result<()> {
        let others: Vec<_> = self.setup.layout.sites().filter(|other| *other != site).collect();
        match fault {
            Fault::KillAt(point) => self.kill_in_channel(point)?,
            Fault::KillEnd(end) | Fault::FreezeEnd(end) => {
                let sites = match end {
                    End::Sender => &[SENDER][..],
                    End::Receiver => &[RECEIVER],
                    End::Both => &[SENDER, RECEIVER],
                };
                let actives = sites.iter().map(|site| Ok((*site, self.leadership(*site)?.0)));
                for (site, place) in actives.collect::<Result<Vec<_>>>()? {
                    self.strike(site, &[place], matches!(fault, Fault::KillEnd(_)))?;
                }
            }
            Fault::KillManager | Fault::FreezeManager | Fault::IsolateManager => {
                let (members, mut lost_ms) = (self.site(site).listed(), 0.0);
                let mut lose = |run: &mut Self| {
                    lost_ms = run.history.now_ms();
                    match fault {
                        Fault::IsolateManager => others.iter().try_for_each(|other| run.cut_link(site, *other, 100)),
                        _ => run.strike(site, &members, fault == Fault::KillManager),
                    }
                };
                // A sender takes a silent partner for alive, so a backlog for one would only end up in doubt.
                let since_ms = match fault {
                    Fault::KillManager => self.with_backlog(site, lose)?,
                    _ => lose(self).map(|()| self.history.now_ms())?,
                };
                let detour = self.follow_detour(site, since_ms, lost_ms)?;
                self.marks.last_mut().into_iter().for_each(|mark| mark.detour = Some(detour));
                return self.await_service_at(&others);
            }
            Fault::CutLink | Fault::CutOneWay | Fault::SlowLink => {
                let (other, third) = if self.random.bool() { (others[0], others[1]) } else { (others[1], others[0]) };
                let percent = if fault == Fault::SlowLink { self.random.u8(10..40) } else { 100 };
                if fault == Fault::CutOneWay {
                    self.cut_way(site, other, percent)?;
                } else {
                    self.cut_link(site, other, percent)?;
                }
                // On either side of the times after which a sender reroutes, and gives its connection up.
                pause(self.random.u64(200..7_000));
                return [site, other].into_iter().try_for_each(|end| self.await_service_at(&[end, third]));
            }
        }
        self.await_service()
    }

    /// Kills or freezes members.
    pub(super) fn strike(&mut self, site: usize, places: &[usize], kills: bool) -> Result<()> {
        self.log(&format!("{} {places:?} of {}", if kills { "kill" } else { "freeze" }, site_name(site)));
        if kills {
            self.site_mut(site).kill(places);
            return Ok(());
        }
        places.iter().try_for_each(|place| self.site_mut(site).set_frozen(*place, true))
    }

    pub(super) fn cut_link(&mut self, site: usize, other: usize, percent: u8) -> Result<()> {
        self.cut_way(site, other, percent)?;
        self.cut_way(other, site, percent)
    }

    /// From every member to every member, because a sender learns them all, and standbys relay.
    fn cut_way(&mut self, from: usize, to: usize, percent: u8) -> Result<()> {
        self.log(&format!("drop {percent}% from {} to {}", site_name(from), site_name(to)));
        let [sources, targets] = [from, to].map(|site| self.site(site).listed_hosts());
        let cuts = sources.iter().flat_map(|&from| targets.iter().map(move |&to| Cut { from, to, percent }));
        self.cluster.cut(&cuts.collect::<Vec<_>>())
    }

    /// Arms the point at the end that it belongs to, until that member's log shows that it died there.
    fn kill_in_channel(&mut self, point: Point) -> Result<()> {
        let is_receiving = matches!(point, Point::ChannelBatchReceived | Point::ChannelBatchCommitted);
        let (site, name) = (if is_receiving { RECEIVER } else { SENDER }, format!("{point:?}"));
        for _ in 0..5 {
            let (place, term) = self.leadership(site)?;
            let strikes = self.site(site).strikes(place, &name);
            self.site_mut(site).order(place, &format!("arm={name}"))?;
            if point == Point::ChannelAgreed {
                // Only a channel that reconnects gets there.
                let (partner, _) = self.leadership(RECEIVER)?;
                self.strike(RECEIVER, &[partner], true)?;
            }
            self.until("the member to die or be replaced", |run| {
                Ok((!run.site(site).is_running(place) || run.leadership(site)?.1 != term).then_some(()))
            })?;
            if self.site(site).strikes(place, &name) > strikes {
                self.log(&format!("member {} of {} died there", self.name(place), site_name(site)));
                return Ok(());
            }
            self.heal()?;
        }
        bail!("no member reached {name}")
    }
}
