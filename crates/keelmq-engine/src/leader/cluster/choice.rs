//! Choosing an instance: gathering the candidates for a name, and keeping to a binding.

use keelmq_cluster::workload::{self, Candidate, ChannelState, Demand, NoChoice, Policy, Usage};
use keelmq_cluster::{Kind, Lookup};
use keelmq_model::attributes::CLUSTER_TRANSMIT_QUEUE;
use keelmq_model::{Binding, Namespace, Object, ObjectKind, Reason, Refusal};

use super::is_suspended;
use crate::commands::{Defaults, QueueSettings};
use crate::leader::Leader;
use crate::leader::channel::cluster_queue_name;
use crate::leader::route::{Errand, NoWay, Wanted, Way, is_manager_alias};
use crate::leader::table::named_key;
use crate::state::State;

/// Names whose candidates are kept.
const MOST_NAMES: usize = 100_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sought {
    Queue,
    /// A queue manager, or an alias of one.
    QueueManager,
}

pub(crate) enum Choice {
    /// The local definition applies, if there is one.
    Here,
    Remote {
        channel_queue: u64,
        queue_manager: String,
    },
}

#[derive(Default)]
pub(super) struct Choices {
    epoch: Option<u64>,
    pub(super) candidates: Vec<Candidate>,
    /// The transmission queue of each candidate, or 0 until it is first chosen.
    queues: Vec<u64>,
    /// Of the local instance, or else of the first.
    settings: Option<(Defaults, Binding)>,
    prefer_local: bool,
    follow_demand: bool,
    usage: Usage,
}

impl Leader {
    pub(crate) fn choose(
        &mut self,
        sought: Sought,
        name: &str,
        wanted: &Wanted<'_>,
        way: &mut Way,
        state: &State,
    ) -> Result<Choice, NoWay> {
        let Some((key, mut choices)) = self.take_choices(sought, name)? else { return Ok(Choice::Here) };
        let choice = self.choose_among(&mut choices, (sought, name), wanted, way, state);
        self.cluster.choices[sought as usize].insert(key, choices);
        choice
    }

    /// The candidates for a name, up to date and out of the cache. `None` outside any cluster.
    pub(super) fn take_choices(&mut self, sought: Sought, name: &str) -> Result<Option<(String, Choices)>, NoWay> {
        self.advertise_changes();
        if self.cluster.roles.is_empty() {
            return Ok(None);
        }
        let known = &mut self.cluster.choices[sought as usize];
        if known.len() >= MOST_NAMES {
            known.clear();
        }
        let (key, mut choices) = known.remove_entry(name).unwrap_or_else(|| (name.into(), Choices::default()));
        if choices.epoch != Some(self.cluster.epoch) {
            let lookup = self.cluster.repository.look_up(name);
            choices = Choices { usage: choices.usage, ..self.gather(sought, name) };
            if lookup == Lookup::Pending && choices.candidates.is_empty() {
                return Err(NoWay::Unanswered);
            }
            // Demand is reported only on a running channel.
            for unheard in choices.candidates.iter().filter(|it| choices.follow_demand && it.demand.is_none()) {
                self.wake_sender(&unheard.channel);
            }
        }
        Ok(Some((key, choices)))
    }

    fn gather(&self, sought: Sought, name: &str) -> Choices {
        let (repository, here) = (&self.cluster.repository, &self.manager.name);
        let mut choices = Choices { epoch: Some(self.cluster.epoch), prefer_local: true, ..Choices::default() };
        let local = self.queue_named(name).filter(|_| sought == Sought::Queue);
        if let Some((_, queue, settings)) = local {
            let clusters = self.clusters_of(queue);
            // The local instance has the rank, priority and weight that the others see.
            let shares = |receiver: &&Object| self.clusters_of(receiver).iter().any(|it| clusters.contains(it));
            let unset = Object::new(ObjectKind::ClusterReceiverChannel, "");
            let receiver = self.own_receivers().find(shares).unwrap_or(&unset);
            let suspended = clusters.iter().any(|cluster| self.cluster.suspended.contains(cluster));
            let instance = candidate(here, receiver, Some(queue));
            choices.candidates.push(Candidate { channel: String::new(), local: true, suspended, ..instance });
            choices.settings = Some((settings.defaults, settings.binding));
            choices.follow_demand = settings.follows_demand;
            let uses = |object: &Object, word| object.is("CLWLUSEQ", word);
            choices.prefer_local = !(uses(queue, "ANY") || uses(queue, "QMGR") && uses(&self.manager, "ANY"));
        }
        let mut owners: Vec<_> = repository.receivers_of(name).map(|receiver| (receiver, None)).collect();
        if sought == Sought::Queue || owners.is_empty() {
            let instances = repository.records(Kind::Queue, name).filter(|record| record.owner != *here);
            let instances =
                instances.filter(|record| is_manager_alias(&record.object) == (sought == Sought::QueueManager));
            let ways = instances.flat_map(|instance| {
                let receivers = repository.receivers_of(&instance.owner).filter(|it| it.cluster == instance.cluster);
                receivers.map(|receiver| (receiver, Some(&instance.object)))
            });
            owners = ways.collect();
        }
        // One channel may serve several clusters.
        owners.sort_by_key(|(receiver, _)| (&receiver.owner, &receiver.name, is_suspended(receiver)));
        owners.dedup_by_key(|(receiver, _)| (&receiver.owner, &receiver.name));
        for (receiver, queue) in owners {
            // Channel names must be unique in a cluster. Of two queue managers that share one, we reach the first.
            if self.advertised_receiver(&receiver.name).is_none_or(|used| used.owner != receiver.owner) {
                continue;
            }
            if let Some(settings) = queue.map(QueueSettings::from) {
                choices.settings.get_or_insert((settings.defaults, settings.binding));
            }
            let follows_demand = queue.is_some_and(|queue| queue.is("CLWLPLCY", "DEMAND"));
            choices.follow_demand |= follows_demand;
            choices.candidates.push(Candidate {
                suspended: is_suspended(receiver),
                state: self.cluster.states.get(&receiver.name).copied().unwrap_or(ChannelState::Running),
                demand: self.cluster.demands.of(&receiver.name, name).filter(|_| follows_demand),
                ..candidate(&receiver.owner, &receiver.object, queue)
            });
        }
        choices.queues = vec![0; choices.candidates.len()];
        choices
    }

    fn choose_among(
        &mut self,
        choices: &mut Choices,
        (sought, name): (Sought, &str),
        wanted: &Wanted<'_>,
        way: &mut Way,
        state: &State,
    ) -> Result<Choice, NoWay> {
        let Some(first) = choices.candidates.first() else {
            let is_bound = !wanted.bound_to.is_empty() && sought == Sought::Queue;
            return if is_bound { Err(self.gone(name, wanted.bound_to)) } else { Ok(Choice::Here) };
        };
        let leads_on = first.local && self.local_queue(name).is_none();
        let (defaults, default_binding) = choices.settings.unzip();
        let binding = match Some(way.binding).filter(|it| *it != Binding::AsQueue).or(default_binding) {
            Some(Binding::Open) if wanted.errand == Errand::Open || !wanted.bound_to.is_empty() => Binding::Open,
            Some(Binding::Group) => Binding::Group,
            _ => Binding::NotFixed,
        };
        let is_grouped = binding == Binding::Group && wanted.group.iter().any(|byte| *byte != 0);
        let group =
            is_grouped.then(|| named_key(name, keelmq_model::Id::new(wanted.group).unwrap_or_default().0.as_slice()));
        let bound_to = match &group {
            _ if default_binding.is_none() => name,
            Some(key) => self.cluster.bindings.get(key).unwrap_or_default(),
            None if binding == Binding::Open => wanted.bound_to,
            None => "",
        };
        let is_bound = default_binding.is_none() || is_grouped || binding == Binding::Open;
        let owner = match choices.candidates.iter().position(|candidate| candidate.queue_manager == bound_to) {
            Some(index) => index,
            // The binding is of a later name on the way.
            None if !bound_to.is_empty() && leads_on => 0,
            None if !bound_to.is_empty() => {
                let owner = bound_to.to_owned();
                return Err(self.gone(name, &owner));
            }
            None => self.balance(choices, name, wanted, way)?,
        };
        let index = if is_bound { self.steady_channel(choices, owner, wanted.errand, state)? } else { owner };
        let candidate = &choices.candidates[index];
        if candidate.local && leads_on {
            return Ok(Choice::Here);
        }
        if !candidate.put_enabled {
            let detail = format!("queue {name} at {} has PUT(DISABLED)", candidate.queue_manager);
            way.inhibited.get_or_insert(Reason::PUT_INHIBITED.because(detail));
        }
        way.defaults = way.defaults.or(defaults);
        if default_binding.is_some() {
            (way.binding, way.pinned) = (binding, is_bound);
        }
        if binding == Binding::Open && default_binding.is_some() {
            way.bound_to.clone_from(&candidate.queue_manager);
        }
        if let Some(key) = &group {
            self.bind(key, &candidate.queue_manager)?;
        }
        way.group = group;
        if candidate.local {
            return Ok(Choice::Here);
        }
        if choices.queues[index] == 0 {
            choices.queues[index] = self.transmission_queue_for(&candidate.channel)?;
        }
        Ok(Choice::Remote { channel_queue: choices.queues[index], queue_manager: candidate.queue_manager.clone() })
    }

    /// The instance that a put is bound to is not among the candidates.
    fn gone(&mut self, name: &str, owner: &str) -> NoWay {
        // After REFRESH CLUSTER it may only be forgotten, and then so is its queue manager.
        if self.cluster.repository.look_up(owner) == Lookup::Pending {
            return NoWay::Unanswered;
        }
        let detail = format!("the put is bound to {owner:.48}, which no longer has queue {name}");
        Reason::NO_DESTINATIONS_AVAILABLE.because(detail).into()
    }

    /// Runs the workload algorithm.
    fn balance(
        &mut self,
        choices: &mut Choices,
        name: &str,
        wanted: &Wanted<'_>,
        way: &mut Way,
    ) -> Result<usize, Refusal> {
        let policy = Policy {
            prefer_local: choices.prefer_local || wanted.from_cluster,
            most_recent_channels: self.settings.most_recent_channels,
            follow_demand: choices.follow_demand,
        };
        if let Some(local) = choices.candidates.first_mut().filter(|first| first.local && policy.follow_demand) {
            local.demand = self.local_demand(name);
        }
        let chosen = if wanted.errand == Errand::Explain {
            let mut reasons = vec![String::new(); choices.candidates.len()];
            let note = |index: usize, step: workload::Step| reasons[index] = step.to_string();
            let chosen = workload::choose(&choices.candidates, policy, &mut choices.usage.clone(), note);
            let shown = choices.candidates.iter().zip(reasons).enumerate();
            way.candidates = shown
                .map(|(index, (it, reason))| self.shown_candidate(name, it, chosen == Ok(index), reason))
                .collect();
            chosen
        } else {
            workload::choose(&choices.candidates, policy, &mut choices.usage, |_, _| {})
        };
        match chosen {
            Ok(index) => Ok(index),
            // With only the local instance, it is as if there were no cluster.
            Err(_) if choices.candidates.len() == 1 && choices.candidates[0].local => Ok(0),
            Err(_) if wanted.errand == Errand::Explain => Ok(0),
            Err(NoChoice::AllInhibited) => Err(Reason::CLUSTER_PUT_INHIBITED
                .because(format!("every instance of cluster queue {name} that ranks highest has PUT(DISABLED)"))),
            Err(NoChoice::NoCandidates) => Err(Reason::NO_DESTINATIONS_AVAILABLE.into()),
        }
    }

    /// Of several channels to one queue manager, bound messages change to a better one only when none could overtake.
    fn steady_channel(
        &mut self,
        choices: &Choices,
        owner: usize,
        errand: Errand,
        state: &State,
    ) -> Result<usize, Refusal> {
        let name = &choices.candidates[owner].queue_manager;
        let channels = || choices.candidates.iter().enumerate().filter(|(_, it)| it.queue_manager == *name);
        if channels().nth(1).is_none() {
            return Ok(owner);
        }
        let key = name.as_bytes();
        let is_busy = |channel: &str| {
            self.local_queue(&cluster_queue_name(channel))
                .is_some_and(|(id, view)| view.has_messages(state.queues.get(&id)))
        };
        // While there was only one channel, nothing was bound to it.
        let bound = channels().find(|(_, it)| self.cluster.bindings.get(key) == Some(&it.channel));
        let last = channels().find(|(index, it)| bound.is_none_or(|bound| bound.0 == *index) && is_busy(&it.channel));
        let best = || channels().min_by_key(|(_, it)| (it.state, u8::MAX - it.network_priority));
        let (index, candidate) = last.or_else(best).unwrap_or((owner, &choices.candidates[owner]));
        if errand != Errand::Explain {
            self.bind(key, &candidate.channel)?;
        }
        Ok(index)
    }

    /// Makes a cluster sender's queue when it is first needed, like the queue whose `CLCHNAME` matches best.
    fn transmission_queue_for(&mut self, channel: &str) -> Result<u64, Refusal> {
        let name = cluster_queue_name(channel);
        match self.queue_named(&name) {
            Some((id, _, settings)) if settings.transmission => return Ok(id),
            Some(_) => {
                return Err(Reason::XMIT_Q_USAGE_ERROR.because(format!("queue {name} does not have USAGE(XMITQ)")));
            }
            None => {}
        }
        let serves = |queue: &&Object| match queue.text("CLCHNAME").split_once('*') {
            Some((start, end)) => channel.starts_with(start) && channel.ends_with(end.trim_matches('*')),
            None => queue.text("CLCHNAME") == channel,
        };
        let named = self.objects(Namespace::Queue, "").map(|(_, queue)| queue).filter(serves);
        let template = named.max_by_key(|queue| queue.text("CLCHNAME").len());
        let template = template.or(self.object_named(Namespace::Queue, CLUSTER_TRANSMIT_QUEUE));
        let mut queue = Object::new(ObjectKind::LocalQueue, &name);
        queue.attributes = template.map(|template| template.attributes.clone()).unwrap_or_default();
        queue.attributes.remove("CLCHNAME");
        (queue.created_ms, queue.altered_ms) = (self.time.wall_ms, self.time.wall_ms);
        Ok(self.set_object(queue.with("USAGE", "XMITQ").with("DEFTYPE", "PERMDYN")))
    }

    fn local_demand(&self, name: &str) -> Option<Demand> {
        self.local_queue(name)
            .map(|(id, view)| Demand { consumers: view.consumers(), depth: self.cluster.demands.depth(id) })
    }
}

fn candidate(owner: &str, receiver: &Object, queue: Option<&Object>) -> Candidate {
    let of_queue = |keyword| queue.map_or(0, |queue| queue.integer(keyword) as u8);
    Candidate {
        queue_manager: owner.into(),
        channel: receiver.name.clone(),
        local: false,
        channel_rank: receiver.integer("CLWLRANK") as u8,
        queue_rank: of_queue("CLWLRANK"),
        put_enabled: queue.is_none_or(|queue| queue.is("PUT", "ENABLED")),
        suspended: false,
        state: ChannelState::Running,
        network_priority: receiver.integer("NETPRTY") as u8,
        channel_priority: receiver.integer("CLWLPRTY") as u8,
        queue_priority: of_queue("CLWLPRTY"),
        weight: receiver.integer("CLWLWGHT") as u8,
        demand: None,
    }
}
