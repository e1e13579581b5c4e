//! Runs of several queue managers: how they are joined, and what their channels must look like at the end.

pub(crate) mod faults;
mod flow;
pub(crate) mod scenarios;
mod traffic;

use anyhow::Result;
use keelmq_client::{Object, Session};
use keelmq_model::attributes::DEAD_LETTER_QUEUE;

pub(crate) use self::faults::Fault;
pub(crate) use self::traffic::{Traffic, roles};
use crate::checker::Kind;
use crate::cluster::{Layout, site_name};
use crate::history::Queue;
use crate::run::Run;
use crate::workloads::{depth, mqsc};

/// The sites at the ends of the sender channel. In a cluster, all but the sender's are full repositories.
const SENDER: usize = 0;
const RECEIVER: usize = 1;
/// Every site of a cluster has an instance of each, with this `DEFBIND`.
const CLUSTER_QUEUES: [(Queue, &str); 4] =
    [(Queue::Bound, "OPEN"), (Queue::Grouped, "GROUP"), (Queue::Unbound, "NOTFIXED"), (Queue::Requests, "NOTFIXED")];

/// The local queues of a site.
pub(crate) fn queues(layout: Layout, site: usize) -> Vec<Queue> {
    let mut queues = Vec::from_iter((site == RECEIVER).then_some(Queue::Remote));
    if layout == Layout::Cluster {
        queues.extend(CLUSTER_QUEUES.map(|(queue, _)| queue));
        queues.push(Queue::Replies(site));
    }
    queues
}

impl Run {
    fn command(&self, session: &Session, text: &str) -> Result<Vec<Object>> {
        self.wait("a command", mqsc(session, text))
    }

    /// Defines the channels and the queues, and waits until the full repositories know of them.
    pub(crate) fn join_sites(&mut self) -> Result<()> {
        let sites = self.setup.layout.sites();
        let sessions = sites.clone().map(|site| self.session_at(site)).collect::<Result<Vec<_>>>()?;
        // The sender comes last, so that it finds its receiver.
        for site in sites.clone().rev() {
            self.definitions(site).iter().try_for_each(|text| self.command(&sessions[site], text).map(drop))?;
        }
        for session in sessions.iter().skip(1).filter(|_| sites.len() > 2) {
            self.until("the cluster to form", |run| {
                let known = run.command(session, "DISPLAY QCLUSTER(*)")?.len();
                Ok((known == sites.len() * CLUSTER_QUEUES.len()).then_some(()))
            })?;
        }
        Ok(())
    }

    fn definitions(&self, site: usize) -> Vec<String> {
        let address = |site| self.site(site).local.connection_name();
        let define = |queue: Queue| match CLUSTER_QUEUES.iter().find(|(shared, _)| *shared == queue) {
            Some((_, binding)) => format!("DEFINE QLOCAL({}) CLUSTER(CHAOS) DEFBIND({binding})", queue.name()),
            None => format!("DEFINE QLOCAL({})", queue.name()),
        };
        let mut commands: Vec<_> = queues(self.setup.layout, site).into_iter().map(define).collect();
        if self.setup.layout == Layout::Cluster {
            let channel = |kind, to| {
                let (name, address) = (site_name(to), address(to));
                format!("DEFINE CHANNEL(TO.{name}) CHLTYPE({kind}) CLUSTER(CHAOS) CONNAME('{address}')")
            };
            let repository = if site == RECEIVER { RECEIVER + 1 } else { RECEIVER };
            commands.extend((site != SENDER).then(|| "ALTER QMGR REPOS(CHAOS)".into()));
            commands.push("ALTER QMGR CLWLUSEQ(ANY)".into());
            commands.extend([channel("CLUSRCVR", site), channel("CLUSSDR", repository)]);
        }
        let (remote, receiver) = (Queue::Remote.name(), site_name(RECEIVER));
        // It has to learn of the other members.
        let one_member = address(RECEIVER).split(',').next().unwrap_or_default().to_owned();
        match site {
            SENDER => commands.extend([
                // Not named after the receiver, or the cluster's replies would use it too.
                "DEFINE QLOCAL(PAIR) USAGE(XMITQ)".into(),
                format!("DEFINE QREMOTE({remote}) RNAME({remote}) RQMNAME({receiver}) XMITQ(PAIR)"),
                format!("DEFINE CHANNEL(PAIR) CHLTYPE(SDR) XMITQ(PAIR) CONNAME('{one_member}')"),
                "START CHANNEL(PAIR)".into(),
            ]),
            RECEIVER => commands.push("DEFINE CHANNEL(PAIR) CHLTYPE(RCVR)".into()),
            _ => {}
        }
        commands
    }

    /// The stopped channels of a site, and its transmission queues that have messages.
    fn obstacles(&self, session: &Session) -> Result<Vec<String>> {
        let queues = self.command(session, "DISPLAY QLOCAL(*) USAGE CURDEPTH")?;
        let backlogs = queues.iter().filter(|queue| queue.is("USAGE", "XMITQ") && queue.integer("CURDEPTH") > 0);
        let mut found: Vec<_> =
            backlogs.map(|it| format!("{} has {} messages", it.name, it.integer("CURDEPTH"))).collect();
        for channel in self.command(session, "DISPLAY CHSTATUS(*) ALL")? {
            let (status, problem) = (channel.text("STATUS"), channel.get("PROBLEM").map_or("", |it| it.text()));
            if status.starts_with("STOP") || !problem.is_empty() {
                found.push(format!("channel {} is {status}: {problem}", channel.name));
            }
        }
        Ok(found)
    }

    /// For when the faults and the clients have stopped.
    pub(crate) fn judge_channels(&mut self) -> Result<()> {
        let sessions = self.setup.layout.sites().map(|site| self.session_at(site)).collect::<Result<Vec<_>>>()?;
        let mut found = Vec::new();
        self.watch(self.bench.deadline, |run| {
            found = sessions.iter().map(|session| run.obstacles(session)).collect::<Result<_>>()?;
            Ok(found.iter().all(Vec::is_empty).then_some(()))
        })?;
        for (site, (session, obstacles)) in sessions.iter().zip(found).enumerate() {
            let name = site_name(site);
            for obstacle in obstacles {
                self.violate(Kind::ChannelStuck, format!("at {name}, {obstacle}"));
            }
            if let count @ 1.. = self.wait("a command", depth(session, DEAD_LETTER_QUEUE))? {
                self.violate(Kind::DeadLettered, format!("{name} has {count} dead letters"));
            }
        }
        self.count_crossings();
        Ok(())
    }
}
