//! Moving unbound messages away from a channel that is down, or from an instance that has no consumer.
//!
//! Each move is a dequeue and an enqueue in one entry. Messages in doubt and held ones are not free, so no scan sees them.

use keelmq_cluster::workload::ChannelState;
use keelmq_model::storage::{Key, Queued};
use keelmq_model::{Binding, Envelope};

use super::Sought;
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::channel::CLUSTER_QUEUE_PREFIX;
use crate::leader::place::Parcel;
use crate::leader::route::{Wanted, Way};
use crate::leader::scan::{Found, Scanner};
use crate::state::State;

/// Messages looked at before other work gets its turn.
const MESSAGES_PER_TURN: usize = 4096;
/// How soon messages that had nowhere better to go are looked at again, if anything has changed.
const RECONSIDER_MS: u64 = 250;
/// And how soon if nothing seems to have: a full queue empties without any change of epoch.
const RECONSIDER_ANYWAY_MS: u64 = 1000;

/// Why a cluster sender's messages should go another way.
#[derive(Clone, Copy)]
pub(crate) struct Trouble {
    pub(crate) is_down: bool,
    /// Its partner no longer advertises it.
    pub(crate) is_withdrawn: bool,
}

enum Fate {
    Moved,
    /// It can never move.
    Stays,
    /// It has nowhere better to go now.
    Stuck,
}

/// A pass over a transmission queue that left some messages stuck.
#[derive(Clone, Copy)]
pub(super) struct Stuck {
    epoch: u64,
    since_ms: u64,
}

impl Leader {
    /// Sends the unbound messages of a cluster sender's queue through the workload algorithm again.
    pub(crate) fn reroute(&mut self, channel: &str, trouble: Trouble, id: u64, depth: u64, state: &State) {
        let (duty, now_ms) = (Duty::Sender(channel.into()), self.time.steady_ms);
        if depth == 0 {
            self.cluster.stuck.remove(channel);
            return;
        }
        let mut is_stuck = false;
        let finished = self.sweep(id, duty.clone(), state, |leader, queued| {
            let fate = leader.reroute_one(id, queued, trouble, state).unwrap_or(Fate::Stays);
            is_stuck |= matches!(fate, Fate::Stuck);
            fate
        });
        if is_stuck {
            self.cluster.stuck.entry(channel.into()).or_insert(Stuck { epoch: self.cluster.epoch, since_ms: now_ms });
        }
        let Some(stuck) = self.cluster.stuck.get(channel).filter(|_| finished) else { return };
        // A deep queue is costly to read again.
        let pause_ms = if stuck.epoch == self.cluster.epoch { RECONSIDER_ANYWAY_MS + depth } else { depth / 100 };
        if now_ms >= stuck.since_ms + pause_ms {
            self.cluster.stuck.remove(channel);
            self.end_scan(id, Scanner::Mover);
            self.agenda.now(duty);
        } else {
            self.after_ms(RECONSIDER_MS, duty);
        }
    }

    fn reroute_one(&mut self, id: u64, queued: &Queued, trouble: Trouble, state: &State) -> Option<Fate> {
        let body = queued.message.shared_body();
        let (envelope, message) = Envelope::open(&body).ok()?;
        let is_bound = message.is_pinned() && !keelmq_faults::is_mutant(keelmq_faults::Mutant::RerouteBound);
        // A bound message leaves only a channel that will never run again, for another to the same queue manager.
        if is_bound && !(trouble.is_withdrawn && trouble.is_down) {
            return trouble.is_withdrawn.then_some(Fate::Stuck);
        }
        let parcel = Parcel::new(message, envelope.hops).ok()?;
        let queue_manager = if envelope.chosen && !is_bound { "" } else { envelope.queue_manager };
        let wanted = Wanted { binding: Binding::NotFixed, ..Wanted::at(envelope.queue, queue_manager) };
        let way = self.route(&wanted, state).ok();
        let way = way.filter(|way| way.queue != id && self.is_open(way) && (way.pinned || !is_bound));
        Some(if way.is_some_and(|way| self.send_by(way, &parcel, state).is_ok()) { Fate::Moved } else { Fate::Stuck })
    }

    /// Whether a way ends here, or leaves by a channel that works.
    fn is_open(&self, way: &Way) -> bool {
        let name = self.views.get(&way.queue).map_or("", |view| &view.object.name);
        let channel = name.strip_prefix(CLUSTER_QUEUE_PREFIX);
        channel.and_then(|channel| self.cluster.states.get(channel)).is_none_or(|state| *state == ChannelState::Running)
    }

    pub(crate) fn move_stranded(&mut self, id: u64, state: &State) {
        let deserted = self.cluster.demands.is_deserted(id, self.time.steady_ms) && !self.mode.delivery_held;
        let view = self.views.get(&id).filter(|view| deserted && view.consumers() == 0 && view.settings.get_enabled);
        let Some(name) = view.map(|view| view.object.name.clone()) else { return self.end_scan(id, Scanner::Mover) };
        let Ok(Some((key, choices))) = self.take_choices(Sought::Queue, &name) else { return };
        let served = choices.candidates.iter().filter(|it| !it.local && it.demand.is_some_and(|it| it.consumers > 0));
        let served: Vec<_> = served.map(|candidate| candidate.queue_manager.clone()).collect();
        self.cluster.choices[Sought::Queue as usize].insert(key, choices);
        if served.is_empty() {
            return;
        }
        self.sweep(id, Duty::Stranded(id), state, |leader, queued| {
            let parcel = Parcel::new(queued.message.clone(), 0).ok();
            let Some(parcel) = parcel.filter(|it| !it.message.is_pinned() && it.descriptor.group_id.is_empty()) else {
                return Fate::Stays;
            };
            let way = leader.route(&Wanted { binding: Binding::NotFixed, ..Wanted::at(&name, "") }, state).ok().filter(
                |way| {
                    way.onward.as_ref().is_some_and(|onward| served.contains(&onward.queue_manager))
                        && leader.is_open(way)
                },
            );
            if way.is_some_and(|way| leader.send_by(way, &parcel, state).is_ok()) { Fate::Moved } else { Fate::Stuck }
        });
    }

    /// Offers a queue's free messages to `mover`, and removes those that it moves. Returns whether it saw them all.
    fn sweep(&mut self, id: u64, duty: Duty, state: &State, mut mover: impl FnMut(&mut Self, &Queued) -> Fate) -> bool {
        for _ in 0..MESSAGES_PER_TURN {
            if self.is_busy(state) {
                break;
            }
            let (position, queued) = match self.scan(id, Scanner::Mover, state) {
                Found::Message(position, queued) => (position, queued),
                Found::Waiting => break,
                Found::End => return true,
            };
            match mover(self, &queued) {
                Fate::Moved => {
                    let held = self.hold(Key { queue: id, position }, &queued);
                    self.remove(&held);
                    self.journal.cut_if_full();
                }
                // All of a stranded queue's messages have the same places to go. The next report tries again.
                Fate::Stuck if matches!(duty, Duty::Stranded(_)) => {
                    self.scan_mut(id, Scanner::Mover).into_iter().for_each(|scan| scan.revisit(position));
                    return false;
                }
                Fate::Stuck | Fate::Stays => {}
            }
        }
        self.after_ms(1, duty);
        false
    }
}
