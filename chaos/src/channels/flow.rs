//! Reads from the history which ways messages take, and how long they take.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use keelmq_client::Session;

use super::{CLUSTER_QUEUES, RECEIVER, SENDER};
use crate::checker::Kind;
use crate::cluster::{Layout, site_name};
use crate::history::{Operation, Outcome, Queue};
use crate::report::Detour;
use crate::run::Run;
use crate::runtime::pause;

/// The puts of so long after a loss are followed. It is longer than a sender takes to give its partner up.
const FOLLOWED_MS: u64 = 1_500;
/// Unbound messages, of which about a third are for any one site.
const BACKLOG: usize = 30;

/// A committed message.
pub(super) struct Trip {
    queue: Queue,
    from: usize,
    pub(super) put_ms: f64,
    /// Where and when it was first got.
    pub(super) arrival: Option<(usize, f64)>,
}

/// Of the messages whose puts began at `since_ms` or later.
pub(super) fn trips(operations: &[Operation], since_ms: f64) -> Vec<Trip> {
    let mut trips = HashMap::new();
    for operation in &operations[operations.partition_point(|it| it.asked_ms < since_ms)..] {
        for item in operation.puts.iter().filter(|_| operation.outcome == Outcome::Ok) {
            let (from, put_ms) = (operation.site, operation.asked_ms);
            trips.insert(item.tag, Trip { queue: item.queue, from, put_ms, arrival: None });
        }
        for item in &operation.gets {
            trips
                .entry(item.tag)
                .and_modify(|trip| _ = trip.arrival.get_or_insert((operation.site, operation.asked_ms)));
        }
    }
    trips.into_values().collect()
}

impl Run {
    /// Waits until every channel among `sites` has carried a message that was put after `since_ms`.
    pub(crate) fn await_flow(&mut self, sites: &[usize], since_ms: f64) -> Result<()> {
        let mut ways = vec![(Queue::Remote, SENDER, RECEIVER)];
        if self.setup.layout == Layout::Cluster {
            ways.extend(sites.iter().flat_map(|from| sites.iter().map(|to| (Queue::Unbound, *from, *to))));
        }
        ways.retain(|(_, from, to)| from != to && sites.contains(from) && sites.contains(to));
        if ways.is_empty() {
            return Ok(());
        }
        let flowing = self.until("messages to flow", |run| {
            for trip in run.history.read(|operations| trips(operations, since_ms)) {
                ways.retain(|way| trip.arrival.is_none_or(|(to, _)| *way != (trip.queue, trip.from, to)));
            }
            Ok(ways.is_empty().then_some(()))
        });
        flowing.with_context(|| {
            let describe = |&(queue, from, to): &(Queue, _, _)| (queue.name(), site_name(from), site_name(to));
            format!("nothing passes for {:?}", Vec::from_iter(ways.iter().map(describe)))
        })
    }

    fn sessions_without(&self, site: usize) -> Result<Vec<Session>> {
        self.setup.layout.sites().filter(|other| *other != site).map(|other| self.session_at(other)).collect()
    }

    /// Runs `fault` with messages waiting for `site`, which a sound channel would have sent at once.
    /// Returns since when they have been held up.
    pub(super) fn with_backlog(&mut self, site: usize, fault: impl FnOnce(&mut Self) -> Result<()>) -> Result<f64> {
        let sessions = self.sessions_without(site)?;
        let set_gets = |run: &Self, word: &str| {
            let alter = format!("ALTER QLOCAL(SYSTEM.CLUSTER.TRANSMIT.TO.{}) GET({word})", site_name(site));
            sessions.iter().try_for_each(|session| run.command(session, &alter).map(drop))
        };
        set_gets(self, "DISABLED")?;
        let since_ms = self.history.now_ms();
        let built =
            self.until("a backlog", |run| Ok((run.unbound_trips(site, since_ms).len() >= BACKLOG).then_some(())));
        let result = built.and_then(|()| fault(self));
        set_gets(self, "ENABLED")?;
        result.map(|()| since_ms)
    }

    /// Of those put anywhere but at `site`.
    fn unbound_trips(&self, site: usize, since_ms: f64) -> Vec<Trip> {
        let mut all = self.history.read(|operations| trips(operations, since_ms));
        all.retain(|trip| trip.queue == Queue::Unbound && trip.from != site);
        all
    }

    /// Follows the unbound messages that were put too late to reach `lost`. Only those in doubt may stay behind.
    pub(super) fn follow_detour(&mut self, lost: usize, since_ms: f64, lost_ms: f64) -> Result<Detour> {
        let sessions = self.sessions_without(lost)?;
        let display = format!("DISPLAY CHSTATUS(TO.{}) ALL", site_name(lost));
        pause(FOLLOWED_MS);
        let mut waiting = 0;
        let detour = self.until("unbound messages to be rerouted", |run| {
            let mut followed = run.unbound_trips(lost, since_ms);
            followed.retain(|it| it.put_ms < lost_ms + FOLLOWED_MS as f64);
            let waits_ms: Vec<_> =
                followed.iter().filter_map(|it| Some(it.arrival?.1 - it.put_ms.max(lost_ms))).collect();
            let was_waiting = std::mem::replace(&mut waiting, followed.len() - waits_ms.len());
            let mut in_doubt = 0;
            for session in &sessions {
                in_doubt += run.command(session, &display)?.iter().map(|it| it.integer("CURMSGS")).sum::<i64>();
            }
            // That count includes other messages, so some that are waiting may yet be on their way.
            if waiting > 0 && (waiting as i64 > in_doubt || waiting != was_waiting) {
                pause(FOLLOWED_MS);
                return Ok(None);
            }
            let longest_ms = waits_ms.iter().copied().fold(0.0, f64::max);
            Ok(Some(Detour { longest_ms, delivered: waits_ms.len(), in_doubt: waiting }))
        });
        detour.with_context(|| format!("{waiting} are waiting, which is more than are in doubt"))
    }

    /// A run in which some kind of message never left its queue manager has not tested that kind.
    pub(super) fn count_crossings(&mut self) {
        let mut expected = vec![Queue::Remote];
        if self.setup.layout == Layout::Cluster {
            expected.extend(CLUSTER_QUEUES.map(|(queue, _)| queue));
            expected.extend(self.setup.layout.sites().map(Queue::Replies));
        }
        let all = self.history.read(|operations| trips(operations, 0.0));
        let crossed = |queue| {
            all.iter().filter(|it| it.queue == queue && it.arrival.is_some_and(|(to, _)| to != it.from)).count()
        };
        let counts: BTreeMap<_, _> = expected.into_iter().map(|queue| (queue.name(), crossed(queue))).collect();
        for (queue, _) in counts.iter().filter(|(_, count)| **count == 0) {
            self.violate(Kind::Unmet, format!("no message for {queue} crossed a channel"));
        }
        let counts: Vec<_> = counts.iter().map(|(queue, count)| format!("{queue} {count}")).collect();
        self.notes.push(format!("messages that crossed a channel: {}", counts.join(", ")));
    }
}
