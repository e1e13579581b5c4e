//! Choosing the instance of a cluster queue that a message goes to.
//!
//! Each [`Step`] removes candidates, in the order in which they are declared. Rank comes first, so a message waits for
//! an unreachable instance of the top rank, and is refused if all of that rank are put-inhibited.

mod usage;

use std::cmp::Reverse;
use std::fmt;

use usage::Tally;
pub use usage::Usage;

/// An instance is deep if its messages per consumer pass the shallowest one's by this factor and this margin.
const DEEP_FACTOR: f64 = 1.25;
const DEEP_MARGIN: f64 = 10.0;

/// The tiers of channel state, best first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChannelState {
    /// Also INACTIVE.
    #[default]
    Running,
    /// Also BINDING, INITIALIZING and STOPPING.
    Starting,
    Retrying,
    /// Also REQUESTING and PAUSED.
    Stopped,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub consumers: u64,
    pub depth: u64,
}

/// An instance of the queue, and one channel to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Candidate {
    pub queue_manager: String,
    /// May be blank for the local instance.
    pub channel: String,
    pub local: bool,
    pub channel_rank: u8,
    pub queue_rank: u8,
    pub put_enabled: bool,
    pub suspended: bool,
    pub state: ChannelState,
    pub network_priority: u8,
    pub channel_priority: u8,
    pub queue_priority: u8,
    /// 0 counts as 1.
    pub weight: u8,
    /// `None` if it is not known, which is better than having no consumers and worse than having some.
    pub demand: Option<Demand>,
}

impl Candidate {
    fn has_consumers(&self) -> Option<bool> {
        self.demand.map(|demand| demand.consumers > 0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// CLWLUSEQ(LOCAL), or the message came over a cluster channel.
    pub prefer_local: bool,
    /// CLWLMRUC. The local instance uses no channel, and is not counted.
    pub most_recent_channels: usize,
    /// CLWLPLCY(DEMAND).
    pub follow_demand: bool,
}

/// Why a candidate was not chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    ChannelRank,
    QueueRank,
    PutInhibited,
    LocalPreferred,
    Suspended,
    ChannelState,
    NetworkPriority,
    Demand,
    ChannelPriority,
    QueuePriority,
    Depth,
    MostRecentlyUsed,
    Weight,
}

impl fmt::Display for Step {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::ChannelRank => "another channel has a higher CLWLRANK",
            Self::QueueRank => "another instance has a higher CLWLRANK",
            Self::PutInhibited => "it has PUT(DISABLED)",
            Self::LocalPreferred => "CLWLUSEQ prefers the local instance",
            Self::Suspended => "its queue manager is suspended",
            Self::ChannelState => "another channel has a better STATUS",
            Self::NetworkPriority => "another channel to its queue manager has a higher NETPRTY",
            Self::Demand => "it has no known consumers, under CLWLPLCY(DEMAND)",
            Self::ChannelPriority => "another channel has a higher CLWLPRTY",
            Self::QueuePriority => "another instance has a higher CLWLPRTY",
            Self::Depth => "another instance is shallower, under CLWLPLCY(DEMAND)",
            Self::MostRecentlyUsed => "CLWLMRUC keeps to channels used more recently",
            Self::Weight => "it is another's turn, by CLWLWGHT",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoChoice {
    #[error("the cluster queue has no instances")]
    NoCandidates,
    #[error("puts are disabled on every instance of the highest rank")]
    AllInhibited,
}

/// Chooses a candidate for one message, and counts it in `usage`. `removed` hears once of each other candidate. To
/// explain a choice without making it, pass a clone of the usage.
pub fn choose(
    candidates: &[Candidate],
    policy: Policy,
    usage: &mut Usage,
    removed: impl FnMut(usize, Step),
) -> Result<usize, NoChoice> {
    if candidates.is_empty() {
        return Err(NoChoice::NoCandidates);
    }
    usage.align(candidates);
    let Usage { tallies, left, scratch, choices } = usage;
    left.clear();
    left.extend(0..candidates.len());
    let mut field = Field { candidates, left, removed };

    field.keep_best(Step::ChannelRank, |candidate| candidate.channel_rank);
    field.keep_best(Step::QueueRank, |candidate| candidate.queue_rank);
    field.keep(Step::PutInhibited, |index| candidates[index].put_enabled);
    if policy.prefer_local && !(policy.follow_demand && field.is_wanted_elsewhere()) {
        field.keep_best(Step::LocalPreferred, |candidate| candidate.local);
    }
    field.keep_best(Step::Suspended, |candidate| !candidate.suspended);
    field.keep_best(Step::ChannelState, |candidate| Reverse(candidate.state));
    field.keep_best_networks(tallies, scratch);
    if policy.follow_demand {
        field.keep_best(Step::Demand, |candidate| candidate.has_consumers().map_or(1, |has| 2 * u8::from(has)));
    }
    field.keep_best(Step::ChannelPriority, |candidate| candidate.channel_priority);
    field.keep_best(Step::QueuePriority, |candidate| candidate.queue_priority);
    if policy.follow_demand {
        field.keep_shallow(tallies);
    }
    field.keep_recent(policy.most_recent_channels.max(1), tallies, scratch);

    // Each earns its share of this message, and the one that is owed most gets it. One that is left out earns nothing,
    // so it has no burst to claim when it returns.
    field.share_out(|index, share| tallies[index].credit += share);
    let turn = |index: &usize| (tallies[*index].credit, Reverse((tallies[*index].last_used, *index)));
    let chosen = field.left.iter().copied().max_by_key(turn).ok_or(NoChoice::AllInhibited)?;
    field.keep(Step::Weight, |index| index == chosen);
    *choices += 1;
    tallies[chosen].count(*choices, policy.follow_demand);
    Ok(chosen)
}

/// The candidates that are still in the running.
struct Field<'a, Removed> {
    candidates: &'a [Candidate],
    left: &'a mut Vec<usize>,
    removed: Removed,
}

impl<Removed: FnMut(usize, Step)> Field<'_, Removed> {
    fn remaining(&self) -> impl Iterator<Item = &Candidate> {
        self.left.iter().map(|index| &self.candidates[*index])
    }

    fn keep(&mut self, step: Step, keep: impl Fn(usize) -> bool) {
        self.left.retain(|index| {
            let kept = keep(*index);
            if !kept {
                (self.removed)(*index, step);
            }
            kept
        });
    }

    fn keep_best<Score: Ord>(&mut self, step: Step, score: impl Fn(&Candidate) -> Score) {
        let candidates = self.candidates;
        if let Some(best) = self.remaining().map(&score).max() {
            self.keep(step, |index| score(&candidates[index]) == best);
        }
    }

    /// Whether the local instance has no consumer, and a reachable one has.
    fn is_wanted_elsewhere(&self) -> bool {
        let serves =
            |one: &Candidate| one.state == ChannelState::Running && !one.suspended && one.has_consumers() == Some(true);
        self.remaining().any(|one| one.local && one.has_consumers() == Some(false)) && self.remaining().any(serves)
    }

    fn keep_best_networks(&mut self, tallies: &[Tally], best: &mut Vec<usize>) {
        let candidates = self.candidates;
        let priority = |index: usize| usize::from(candidates[index].network_priority);
        best.clear();
        best.resize(candidates.len(), 0);
        for index in self.left.iter().copied() {
            let best = &mut best[tallies[index].group];
            *best = priority(index).max(*best);
        }
        self.keep(Step::NetworkPriority, |index| priority(index) == best[tallies[index].group]);
    }

    fn keep_shallow(&mut self, tallies: &mut [Tally]) {
        let candidates = self.candidates;
        for index in self.left.iter().copied() {
            tallies[index].observe(candidates[index].demand.unwrap_or_default().depth);
        }
        self.share_out(|index, share| tallies[index].drain(share));
        let load = |index: usize| {
            tallies[index].depth() / candidates[index].demand.map_or(1, |one| one.consumers.max(1)) as f64
        };
        let least = self.left.iter().map(|index| load(*index)).fold(f64::INFINITY, f64::min);
        self.keep(Step::Depth, |index| load(index) <= least * DEEP_FACTOR + DEEP_MARGIN);
    }

    fn keep_recent(&mut self, limit: usize, tallies: &[Tally], channels: &mut Vec<usize>) {
        let candidates = self.candidates;
        channels.clear();
        channels.extend(self.left.iter().filter(|index| !candidates[**index].local));
        if channels.len() > limit {
            let age = |index: &usize| (Reverse(tallies[*index].last_used), *index);
            let first_out = age(channels.select_nth_unstable_by_key(limit, age).1);
            self.keep(Step::MostRecentlyUsed, |index| candidates[index].local || age(&index) < first_out);
        }
    }

    /// Divides one message among the candidates by weight. The shares add up to exactly [`usage::MESSAGE`].
    fn share_out(&self, mut give: impl FnMut(usize, i64)) {
        let weight = |candidate: &Candidate| i64::from(candidate.weight.max(1));
        let total: i64 = self.remaining().map(weight).sum();
        let (unit, mut odd) = (usage::MESSAGE / total.max(1), usage::MESSAGE % total.max(1));
        for index in self.left.iter().copied() {
            give(index, unit * weight(&self.candidates[index]) + std::mem::take(&mut odd));
        }
    }
}
