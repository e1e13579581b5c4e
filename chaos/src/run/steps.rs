//! The steps that scripts are made of: waiting, healing, and reaching the members.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use keelmq_client::Session;

use super::Run;
use crate::client::{self, Client, Recorder};
use crate::cluster::Cluster;
use crate::runtime::{POLL, within};
use crate::workloads::{ChildMover, Role};

/// Work that moves a lot of data gets this many deadlines.
const BULK: u32 = 12;

impl Run {
    pub(crate) fn site(&self, site: usize) -> &Cluster {
        site.checked_sub(1).map_or(&self.cluster, |partner| &self.partners[partner])
    }

    pub(crate) fn site_mut(&mut self, site: usize) -> &mut Cluster {
        site.checked_sub(1).map_or(&mut self.cluster, |partner| &mut self.partners[partner])
    }

    pub(super) fn sites_mut(&mut self) -> impl Iterator<Item = &mut Cluster> {
        std::iter::once(&mut self.cluster).chain(&mut self.partners)
    }

    pub(super) fn is_alone(&self) -> bool {
        self.partners.is_empty()
    }

    pub(crate) fn wait<T, E>(&self, what: &str, future: impl Future<Output = Result<T, E>>) -> Result<T>
    where
        anyhow::Error: From<E>,
    {
        within(self.bench.deadline, what, future)
    }

    pub(crate) fn wait_long<T>(&self, what: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
        within(self.bench.deadline * BULK, what, future)
    }

    /// Polls until `probe` has an answer, for at most `limit`.
    pub(crate) fn watch<T>(
        &mut self,
        limit: Duration,
        mut probe: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let end = Instant::now() + limit;
        loop {
            self.sites_mut().for_each(Cluster::reap);
            match probe(self)? {
                None if Instant::now() < end => std::thread::sleep(POLL),
                answer => return Ok(answer),
            }
        }
    }

    pub(crate) fn until<T>(&mut self, what: &str, probe: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        let deadline = self.bench.deadline;
        self.watch(deadline, probe)?.with_context(|| format!("waited {deadline:?} in vain for {what}"))
    }

    /// Waits until every client has completed something that it began after now.
    pub(crate) fn await_service(&mut self) -> Result<()> {
        self.await_service_at(&Vec::from_iter(self.setup.layout.sites()))
    }

    /// The same for the clients of some sites, and until messages have passed between those.
    pub(crate) fn await_service_at(&mut self, sites: &[usize]) -> Result<()> {
        let since_ms = self.history.now_ms();
        let is_awaited = |(role, site): &(Role, usize)| {
            sites.contains(site) && !matches!(role, Role::Across(traffic, _) if traffic.depends_on_others())
        };
        let roles = (0..).zip(self.crew.iter().flat_map(|crew| &crew.roles));
        let mut waiting: Vec<u32> = roles.filter(|(_, role)| is_awaited(role)).map(|(id, _)| id).collect();
        waiting.extend(self.child.as_ref().map(|(id, _)| id));
        let served = self.until("service", |run| {
            waiting.retain(|client| !run.history.has_succeeded_since(*client, since_ms));
            Ok(waiting.is_empty().then_some(()))
        });
        served.with_context(|| format!("clients {waiting:?} are stuck"))?;
        if self.crew.is_some() { self.await_flow(sites, since_ms) } else { Ok(()) }
    }

    pub(crate) fn await_exit(&mut self, place: usize) -> Result<()> {
        self.until("the member to stop", |run| Ok((!run.cluster.is_running(place)).then_some(())))
    }

    /// Ends every fault, and waits until all members are in sync and all clients are served.
    pub(crate) fn heal(&mut self) -> Result<()> {
        self.log("heal");
        let mut last = None;
        let whole = self.until("all members to be in sync", |run| {
            ensure!(run.sites_mut().all(|site| site.crashes.len() < 10), "members keep crashing");
            run.sites_mut().try_for_each(Cluster::mend)?;
            let are_whole = run.sites_mut().all(|site| {
                last = site.status();
                last.as_ref().is_some_and(|status| site.is_whole(status))
            });
            Ok(are_whole.then_some(()))
        });
        whole.with_context(|| format!("the status is {last:?}"))?;
        self.await_service()
    }

    /// A site's active member, and its term.
    pub(crate) fn leadership(&mut self, site: usize) -> Result<(usize, u64)> {
        self.until("an active member", |run| Ok(run.site(site).status().and_then(|it| run.site(site).active_in(&it))))
    }

    pub(crate) fn active(&mut self) -> Result<usize> {
        let (place, _) = self.leadership(0)?;
        Ok(*self.last_active.insert(place))
    }

    pub(crate) fn term(&mut self) -> Result<u64> {
        Ok(self.leadership(0)?.1)
    }

    /// The active member, and two standbys.
    pub(crate) fn trio(&mut self) -> Result<[usize; 3]> {
        let active = self.active()?;
        let mut others = self.cluster.others(active);
        self.random.shuffle(&mut others);
        let [first, second, ..] = others[..] else { bail!("this needs three members") };
        Ok([active, first, second])
    }

    pub(crate) fn name(&self, place: usize) -> String {
        self.cluster.local.members[place].name.clone()
    }

    /// Runs the command line, which must succeed.
    pub(crate) fn keelmq(&mut self, words: &[&str]) -> Result<()> {
        self.keelmq_at(0, words)
    }

    pub(super) fn keelmq_at(&mut self, site: usize, words: &[&str]) -> Result<()> {
        let what = format!("keelmq {} at {}", words.join(" "), self.site(site).local.name());
        self.log(&what);
        let output = self.wait(&what, async { self.site(site).keelmq(words).output().await })?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "{what} failed: {}", String::from_utf8_lossy(&said).trim());
        Ok(())
    }

    /// Makes `place` the active member. A member may turn that down while it is still catching up.
    pub(crate) fn switch_to(&mut self, place: usize) -> Result<()> {
        let (name, mut last) = (self.name(place), Ok(()));
        let switched = self.until("a switchover", |run| {
            if run.active()? == place {
                return Ok(Some(()));
            }
            last = run.keelmq(&["switchover", "--to", &name]);
            Ok(None)
        });
        switched.with_context(|| format!("the last attempt gave {last:?}"))
    }

    pub(crate) fn connection_list(&self) -> String {
        self.cluster.local.connection_list()
    }

    /// A session whose work is not in the history.
    pub(crate) fn session(&self) -> Result<Session> {
        self.session_at(0)
    }

    pub(crate) fn session_at(&self, site: usize) -> Result<Session> {
        self.wait("connecting", client::options(&self.site(site).local.connection_list())?.connect())
    }

    pub(crate) fn client(&mut self) -> Result<Client> {
        self.client_at(&self.connection_list())
    }

    pub(crate) fn client_at(&mut self, connection_list: &str) -> Result<Client> {
        self.client_of(0, connection_list)
    }

    pub(super) fn client_of(&mut self, site: usize, connection_list: &str) -> Result<Client> {
        self.last_client += 1;
        self.wait("connecting", Client::connect(connection_list, site, self.last_client, self.recorder()))
    }

    pub(super) fn recorder(&self) -> Recorder {
        let history = self.history.clone();
        Arc::new(move |operation| history.record(operation))
    }

    /// Kills the client that has a process of its own, and starts another.
    pub(crate) fn replace_child(&mut self) -> Result<()> {
        self.child = None;
        self.last_client += 1;
        let child = ChildMover::start(&self.connection_list(), self.last_client, self.random.u64(..), self.recorder())?;
        self.child = Some((self.last_client, child));
        Ok(())
    }
}
