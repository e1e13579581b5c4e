//! `CLWLPLCY(DEMAND)`: telling the cluster which instances have consumers, and how deep they are.

use std::collections::BTreeMap;

use foldhash::HashMap;
use keelmq_cluster::workload::Demand;
use keelmq_model::channel_frame::Body;
use keelmq_model::{Load, Loads};

use super::Cluster;
use crate::LinkId;
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::scan::Scanner;
use crate::state::State;

const REPORT_MS: u64 = 100;
/// A consumer that restarts within this time finds its messages where they were.
const STRANDED_MS: u64 = 1000;
/// The queues of one partner whose loads are kept.
const MOST_LOADS: usize = 100_000;

/// Reports are not logged: each stream starts with all of them.
#[derive(Default)]
pub(super) struct Demands {
    /// By channel and queue.
    remote: HashMap<String, HashMap<String, Demand>>,
    own: BTreeMap<u64, Own>,
}

#[derive(Default)]
struct Own {
    reported: Load,
    deserted_ms: Option<u64>,
}

impl Demands {
    pub(super) fn of(&self, channel: &str, queue: &str) -> Option<Demand> {
        self.remote.get(channel)?.get(queue).copied()
    }

    /// Of a local queue, as the others know it, so that all are judged alike.
    pub(super) fn depth(&self, queue: u64) -> u64 {
        self.own.get(&queue).map_or(0, |own| own.reported.depth)
    }

    pub(super) fn is_reported_by(&self, channel: &str) -> bool {
        self.remote.contains_key(channel)
    }

    pub(super) fn forget(&mut self, channel: &str) {
        self.remote.remove(channel);
    }

    pub(super) fn is_deserted(&self, queue: u64, now_ms: u64) -> bool {
        self.own.get(&queue).and_then(|own| own.deserted_ms).is_some_and(|since_ms| now_ms >= since_ms + STRANDED_MS)
    }
}

impl Cluster {
    pub(crate) fn loads_came(&mut self, channel: &str, loads: Loads) {
        let known = self.demands.remote.entry(channel.into()).or_default();
        for Load { queue, consumers, depth } in loads.queues {
            if (known.len() < MOST_LOADS || known.contains_key(&queue)) && keelmq_model::check_name(&queue).is_ok() {
                if let Some(choices) = self.choices[0].get_mut(&queue) {
                    let instances = choices.candidates.iter_mut().filter(|candidate| candidate.channel == channel);
                    instances.for_each(|candidate| candidate.demand = Some(Demand { consumers, depth }));
                }
                known.insert(queue, Demand { consumers, depth });
            }
        }
    }
}

impl Leader {
    pub(super) fn demand_hears_of(&mut self, id: u64) {
        if self.views.get(&id).is_some_and(|view| view.settings.follows_demand) {
            self.cluster.demands.own.entry(id).or_default();
            self.agenda.now(Duty::Loads);
        } else if self.cluster.demands.own.remove(&id).is_some() {
            self.end_scan(id, Scanner::Mover);
        }
    }

    pub(super) fn tell_loads(&mut self, link: LinkId) {
        let queues: Vec<_> = self.cluster.demands.own.values().map(|own| own.reported.clone()).collect();
        if !queues.is_empty() {
            self.tell(link, Body::Loads(Loads { queues }));
        }
    }

    pub(crate) fn report_loads(&mut self, state: &State) {
        let (now_ms, mut queues) = (self.time.steady_ms, Vec::new());
        for (id, own) in &mut self.cluster.demands.own {
            let Some(view) = self.views.get(id) else { continue };
            let (consumers, depth) = (view.consumers(), view.depth(state.queues.get(id)));
            if own.reported.queue.is_empty() || (own.reported.consumers, own.reported.depth) != (consumers, depth) {
                own.reported = Load { queue: view.object.name.clone(), consumers, depth };
                queues.push(own.reported.clone());
            }
            own.deserted_ms = (consumers == 0).then(|| own.deserted_ms.unwrap_or(now_ms));
            if consumers == 0 && depth > 0 {
                self.agenda.now(Duty::Stranded(*id));
            }
        }
        let callers = self.cluster.links.iter().filter(|(_, sender)| sender.is_none() && !queues.is_empty());
        for link in callers.map(|(link, _)| *link).collect::<Vec<_>>() {
            self.tell(link, Body::Loads(Loads { queues: queues.clone() }));
        }
        if !self.cluster.demands.own.is_empty() {
            self.after_ms(REPORT_MS, Duty::Loads);
        }
    }
}
