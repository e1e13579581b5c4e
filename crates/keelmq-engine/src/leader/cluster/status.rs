//! DISPLAY CLUSQMGR, QCLUSTER and ROUTE.

use keelmq_cluster::workload::Candidate;
use keelmq_cluster::{Kind, Record};
use keelmq_model::{Namespace, Object, ObjectKind, QUEUE_MANAGER_INSERT, Reason};

use super::is_suspended;
use crate::commands::{stamp, with_time};
use crate::leader::Leader;
use crate::leader::channel::cluster_queue_name;
use crate::leader::listing::Window;
use crate::leader::route::{Errand, NoWay, Wanted, is_manager_alias};
use crate::state::State;

impl Leader {
    pub(crate) fn cluster_queue_managers(&self) -> Vec<Object> {
        let shown = self.cluster.repository.all(Kind::Receiver, "").map(|record| {
            let (definition, status, queue) = match self.object_named(Namespace::Channel, &record.name) {
                _ if record.owner == self.manager.name => {
                    let is_called = self.cluster.links.values().any(Option::is_none);
                    let status = if self.channels.is_stopped(&record.name) {
                        "STOPPED"
                    } else if is_called {
                        "RUNNING"
                    } else {
                        "INACTIVE"
                    };
                    ("CLUSRCVR", status, String::new())
                }
                manual => {
                    let definition = if manual.is_some() { "CLUSSDRB" } else { "CLUSSDRA" };
                    (definition, self.sender_state(&record.name), cluster_queue_name(&record.name))
                }
            };
            (shown(ObjectKind::ClusterQueueManager, &record.owner, record).with("CHANNEL", record.name.as_str()))
                .with("DEFTYPE", definition)
                .with("QMTYPE", if record.full { "REPOS" } else { "NORMAL" })
                .with("STATUS", status)
                .with("SUSPEND", is_suspended(record))
                .with("XMITQ", queue)
        });
        let mut shown: Vec<_> = shown.collect();
        // As in IBM MQ, a manual sender whose partner has not answered yet has a temporary name.
        for (cluster, role) in &self.cluster.roles {
            for seed in role.seeds.iter().filter(|seed| self.advertised_receiver(seed).is_none()) {
                if seed.contains(QUEUE_MANAGER_INSERT) && self.sender_state(seed) == "RUNNING" {
                    continue;
                }
                let address = self.object_named(Namespace::Channel, seed).map_or("", |channel| channel.text("CONNAME"));
                let unknown = Object::new(ObjectKind::ClusterQueueManager, format!("SYSTEM.TEMPQMGR.{address}"));
                let unknown = unknown.with("CHANNEL", seed.as_str()).with("CLUSTER", cluster.as_str());
                let unknown = unknown.with("CONNAME", address).with("DEFTYPE", "CLUSSDR").with("QMTYPE", "REPOS");
                shown.push(unknown.with("STATUS", self.sender_state(seed)));
            }
        }
        shown.sort_by(|left, right| left.name.cmp(&right.name));
        shown
    }

    pub(crate) fn cluster_queue_names(&self, prefix: &str) -> impl Iterator<Item = &str> {
        self.cluster.repository.all(Kind::Queue, prefix).map(|record| record.name.as_str())
    }

    pub(crate) fn cluster_queues(&self, prefix: &str, window: &Window) -> Vec<Object> {
        let shown =
            self.cluster.repository.all(Kind::Queue, prefix).filter(|it| window.has_name(&it.name)).map(|record| {
                let kind = match record.object.kind() {
                    _ if is_manager_alias(&record.object) => "QMGR",
                    ObjectKind::AliasQueue => "QALIAS",
                    ObjectKind::RemoteQueue => "QREMOTE",
                    _ => "QLOCAL",
                };
                shown(ObjectKind::ClusterQueue, &record.name, record)
                    .with("CLUSQMGR", record.owner.as_str())
                    .with("CLUSQT", kind)
            });
        shown.collect()
    }

    pub(crate) fn cluster_topics(&self, prefix: &str, window: &Window) -> Vec<Object> {
        let shown = |it: &Record| shown(ObjectKind::ClusterTopic, &it.name, it).with("CLUSQMGR", it.owner.as_str());
        self.cluster.repository.all(Kind::Topic, prefix).filter(|it| window.has_name(&it.name)).map(shown).collect()
    }

    /// Where a put would go now, and why to no other candidate.
    pub(crate) fn explain_route(
        &mut self,
        queue: &str,
        queue_manager: &str,
        state: &State,
    ) -> Result<Vec<Object>, NoWay> {
        let mut way = self.route(&Wanted { errand: Errand::Explain, ..Wanted::at(queue, queue_manager) }, state)?;
        if way.topic.is_some() {
            return Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("{queue} is an alias of a topic")).into());
        }
        let mut shown = std::mem::take(&mut way.candidates);
        shown.iter_mut().for_each(|candidate| candidate.name = queue.into());
        if !shown.is_empty() && !shown.iter().any(|candidate| candidate.is("CHOSEN", "YES")) {
            return Ok(shown);
        }
        shown.retain(|candidate| !candidate.is("CHOSEN", "YES"));
        let local = self.views.get(&way.queue).map_or("", |view| &view.object.name);
        let chosen = match &way.onward {
            Some(onward) => self.shown_way(&onward.queue, &onward.queue_manager, self.sender_of(local), local),
            None => self.shown_way(local, &self.manager.name, "", ""),
        };
        let reason = way.inhibited.as_ref().map_or("", |refusal| &refusal.detail);
        shown.insert(
            0,
            Object { name: queue.into(), ..chosen.with("CHOSEN", reason.is_empty()).with("REASON", reason) },
        );
        Ok(shown)
    }

    pub(super) fn shown_candidate(&self, name: &str, candidate: &Candidate, chosen: bool, reason: String) -> Object {
        let queue = if candidate.local { String::new() } else { cluster_queue_name(&candidate.channel) };
        self.shown_way(name, &candidate.queue_manager, &candidate.channel, &queue)
            .with("CHOSEN", chosen)
            .with("REASON", reason)
    }

    fn shown_way(&self, queue: &str, queue_manager: &str, channel: &str, transmission_queue: &str) -> Object {
        (Object::new(ObjectKind::Route, queue).with("RNAME", queue).with("RQMNAME", queue_manager))
            .with("CHANNEL", channel)
            .with("XMITQ", transmission_queue)
            .with("STATUS", if channel.is_empty() { "" } else { self.sender_state(channel) })
    }
}

/// A record as an object of a display-only kind, with every attribute that both kinds have.
fn shown(kind: ObjectKind, name: &str, record: &Record) -> Object {
    let mut shown = Object::new(kind, name);
    for row in keelmq_model::attributes::table(record.object.kind()) {
        if keelmq_model::attributes::find(kind, row.keyword).is_some() && row.keyword != "TYPE" {
            shown = shown.with(row.keyword, row.of(&record.object));
        }
    }
    let shown = shown.with("CLUSTER", record.cluster.as_str()).with("QMID", manager_id(record));
    let shown = with_time(shown, ["ALTDATE", "ALTTIME"], record.object.altered_ms);
    with_time(shown, ["CLUSDATE", "CLUSTIME"], record.object.altered_ms)
}

pub(super) fn manager_id(record: &Record) -> String {
    format!("{}_{}", record.owner, stamp(record.identity))
}
