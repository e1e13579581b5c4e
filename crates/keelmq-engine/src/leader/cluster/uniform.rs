//! Uniform clusters: counting each application's instances, and asking some of them to move.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_cluster::Kind;
use keelmq_cluster::balance::{self, Share};
use keelmq_model::channel_frame::Body;
use keelmq_model::response::Event;
use keelmq_model::{Census, Instances, Move, Object, ObjectKind, parse_connection_list};

use crate::LinkId;
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::session::Session;

const CENSUS_MS: u64 = 250;
/// After a failover, clients take this long to come back, and a count would be too low.
const SETTLE_MS: u64 = 1500;
/// An imbalance must last this long. It is also how long an instance has to move.
const PATIENCE_MS: u64 = 750;

#[derive(Default)]
pub(super) struct Uniform {
    started_ms: Option<u64>,
    own: Census,
    /// Our streams that have not had `own`.
    untold: BTreeSet<LinkId>,
    /// By their streams to us.
    partners: BTreeMap<LinkId, (String, Option<Census>)>,
    /// When instances of each unbalanced application may next be asked to move.
    due_ms: BTreeMap<String, u64>,
}

impl Uniform {
    pub(super) fn link_up(&mut self, link: LinkId) {
        self.untold.insert(link);
    }

    pub(super) fn partner_called(&mut self, link: LinkId, name: &str) {
        self.partners.insert(link, (name.into(), None));
    }

    pub(super) fn link_down(&mut self, link: LinkId) {
        self.untold.remove(&link);
        self.partners.remove(&link);
    }
}

impl Session {
    fn is_instance(&self) -> bool {
        self.connection.is_some() && !self.administrative
    }

    /// What keeps it here, in the words of IMMREASN. The client adds what only it knows.
    fn anchor(&self) -> Option<&'static str> {
        if !self.entrance.movable {
            Some("NOTRECONN")
        } else {
            self.handles.values().any(|handle| handle.anchors).then_some("BOUND")
        }
    }
}

impl Leader {
    pub(super) fn is_uniform_channel(&self, channel: &str) -> bool {
        let cluster = self.manager.text("UNICLUS");
        !cluster.is_empty() && self.cluster.repository.records(Kind::Receiver, channel).any(|it| it.cluster == cluster)
    }

    pub(crate) fn census_came(&mut self, link: LinkId, mut census: Census) {
        census.applications.sort_by(|left, right| left.application.cmp(&right.application));
        self.cluster.uniform.partners.entry(link).and_modify(|(_, known)| *known = Some(census));
    }

    fn count_instances(&self) -> Census {
        let mut counts = BTreeMap::<&str, (u32, u32)>::new();
        for session in self.sessions.values().filter(|session| session.is_instance()) {
            let (count, movable) = counts.entry(&session.entrance.application).or_default();
            (*count, *movable) = (*count + 1, *movable + u32::from(session.anchor().is_none()));
        }
        let instances =
            counts.into_iter().map(|(name, (count, movable))| Instances { application: name.into(), count, movable });
        let closed = self.mode.quiescing || self.cluster.suspended.contains(self.manager.text("UNICLUS"));
        Census { applications: instances.collect(), closed }
    }

    pub(crate) fn take_census(&mut self) {
        if self.manager.text("UNICLUS").is_empty() {
            return;
        }
        self.after_ms(CENSUS_MS, Duty::Census);
        let now_ms = self.time.steady_ms;
        if now_ms < *self.cluster.uniform.started_ms.get_or_insert(now_ms) + SETTLE_MS {
            return;
        }
        let census = self.count_instances();
        let is_news = |link: &LinkId| census != self.cluster.uniform.own || self.cluster.uniform.untold.contains(link);
        let ours = self.cluster.links.iter().filter_map(|(link, sender)| Some((*link, sender.as_ref()?)));
        let told: Vec<_> =
            ours.filter(|(link, channel)| is_news(link) && self.is_uniform_channel(channel)).map(|it| it.0).collect();
        for link in told {
            self.cluster.uniform.untold.remove(&link);
            self.tell(link, Body::Census(census.clone()));
        }
        let mut due_ms = BTreeMap::new();
        for Instances { application, .. } in &census.applications {
            let shares = self.shares(application, &census);
            let moves = balance::moves(&shares, &self.manager.name).into_iter();
            let moves: Vec<_> = moves.map(|(name, count)| (name.to_owned(), count)).collect();
            match self.cluster.uniform.due_ms.get(application).copied() {
                _ if moves.is_empty() => None,
                Some(time) if time <= now_ms => {
                    self.ask_to_move(application, moves);
                    // Until they have moved, and the counts have gone round.
                    due_ms.insert(application.clone(), now_ms + 2 * PATIENCE_MS)
                }
                time => due_ms.insert(application.clone(), time.unwrap_or(now_ms + PATIENCE_MS)),
            };
        }
        (self.cluster.uniform.own, self.cluster.uniform.due_ms) = (census, due_ms);
    }

    /// Of each member that we hear from, by name.
    fn censuses<'a>(&'a self, own: &'a Census) -> BTreeMap<&'a str, &'a Census> {
        let cluster = self.manager.text("UNICLUS");
        let is_member = |name: &str| self.cluster.repository.receivers_of(name).any(|it| it.cluster == cluster);
        let partners = self.cluster.uniform.partners.values().filter(|(name, _)| is_member(name));
        let heard = partners.filter_map(|(name, census)| Some((name.as_str(), census.as_ref()?)));
        heard.chain([(self.manager.name.as_str(), own)]).collect()
    }

    fn shares<'a>(&'a self, application: &str, own: &'a Census) -> Vec<Share<'a>> {
        let share = |(queue_manager, census): (&'a str, &'a Census)| {
            let found = census.applications.binary_search_by(|it| it.application.as_str().cmp(application));
            let (count, movable) =
                found.map_or((0, 0), |at| (census.applications[at].count, census.applications[at].movable));
            Share { queue_manager, count, movable, closed: census.closed }
        };
        self.censuses(own).into_iter().map(share).collect()
    }

    fn ask_to_move(&mut self, application: &str, moves: Vec<(String, u32)>) {
        let movable = self.sessions.iter().filter(|(_, session)| {
            session.is_instance() && session.entrance.application == application && session.anchor().is_none()
        });
        // Those that stayed when they were asked come last.
        let mut movable: Vec<_> = movable.map(|(id, session)| (session.asked_to_move_ms, *id)).collect();
        movable.sort_unstable_by(|left, right| right.cmp(left));
        for (queue_manager, count) in moves {
            let receivers = self.cluster.repository.receivers_of(&queue_manager);
            let lists = receivers
                .flat_map(|it| [it.object.text("CONNAME"), it.object.get("MEMBERS").map_or("", |it| it.text())]);
            let addresses = lists.flat_map(|list| parse_connection_list(list).unwrap_or_default()).collect();
            let order = Move { queue_manager, addresses, within_ms: PATIENCE_MS as u32 };
            for (_, id) in (0..count).map_while(|_| movable.pop()) {
                if let Some(session @ &mut Session { connection: Some(connection), .. }) = self.sessions.get_mut(&id) {
                    session.asked_to_move_ms = self.time.steady_ms;
                    self.output.send(connection, Event::Move(order.clone()));
                }
            }
        }
    }

    /// DISPLAY APSTATUS, of `TYPE(APPL)`, `TYPE(QMGR)` or `TYPE(LOCAL)`.
    pub(crate) fn application_statuses(&self, kind: &str) -> Vec<Object> {
        let status = |name: &str, kind: &str| Object::new(ObjectKind::ApplicationStatus, name).with("TYPE", kind);
        let (own, cluster) = (self.count_instances(), self.manager.text("UNICLUS"));
        let mut statuses = Vec::new();
        if kind == "LOCAL" {
            let instances: BTreeMap<_, _> = self.sessions.iter().filter(|(_, session)| session.is_instance()).collect();
            for (id, session) in instances {
                let anchor = session.anchor().or(session.has_open_unit().then_some("INTRANS"));
                let shown = status(&session.entrance.application, kind).with("CONNTAG", format!("{id:032X}"));
                statuses.push(
                    shown
                        .with("CONNS", 1_u64)
                        .with("MOVABLE", anchor.is_none())
                        .with("IMMREASN", anchor.unwrap_or("NONE")),
                );
            }
            statuses.sort_by(|left, right| left.name.cmp(&right.name));
            return statuses;
        }
        let everywhere = self.censuses(&own).into_values().flat_map(|census| &census.applications);
        for name in everywhere.map(|instances| instances.application.as_str()).collect::<BTreeSet<_>>() {
            let shares = self.shares(name, &own);
            let (count, movable) =
                shares.iter().fold((0, 0), |sum, it| (sum.0 + u64::from(it.count), sum.1 + u64::from(it.movable)));
            if kind != "QMGR" {
                let balanced = if cluster.is_empty() {
                    "NOTAPPLIC"
                } else if balance::is_balanced(&shares) {
                    "YES"
                } else {
                    "NO"
                };
                let shown = status(name, "APPL").with("CLUSTER", cluster).with("BALANCED", balanced);
                statuses.push(shown.with("COUNT", count).with("MOVCOUNT", movable));
                continue;
            }
            let open = shares.iter().filter(|share| !share.closed).count().max(1) as u64;
            for share in &shares {
                let balance = match u64::from(share.count) {
                    _ if cluster.is_empty() => "NOTAPPLIC",
                    here if here > count.div_ceil(open) || (share.closed && here > 0) => "HIGH",
                    here if here < count / open && !share.closed => "LOW",
                    _ => "OK",
                };
                let shown = status(name, kind)
                    .with("QMNAME", share.queue_manager)
                    .with("ACTIVE", true)
                    .with("BALSTATE", balance);
                statuses.push(shown.with("COUNT", u64::from(share.count)).with("MOVCOUNT", u64::from(share.movable)));
            }
        }
        statuses
    }
}
