//! What earlier choices leave behind for the next.

use foldhash::HashMap;

use super::Candidate;

/// One message, in the fixed point of credits. Rounding costs less than one message in a billion.
pub(super) const MESSAGE: i64 = 1 << 48;

/// One queue's usage factors and recency. It follows candidates by name, so their slice may be rebuilt at any time.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// In the order of the last candidates.
    pub(super) tallies: Vec<Tally>,
    pub(super) choices: u64,
    /// Kept only to spare an allocation.
    pub(super) left: Vec<usize>,
    pub(super) scratch: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    queue_manager: String,
    channel: String,
    /// The index of the first candidate with this queue manager.
    pub(super) group: usize,
    /// What it is owed by weight, less what it has had.
    pub(super) credit: i64,
    /// The number of the last choice that fell on it.
    pub(super) last_used: u64,
    reported_depth: u64,
    /// What it has been sent beyond its share since the reported depth last changed. Counting all that was sent would
    /// starve an instance whose consumers keep its depth at 0.
    lead: f64,
}

impl Usage {
    pub(super) fn align(&mut self, candidates: &[Candidate]) {
        let same = |(tally, one): (&Tally, &Candidate)| {
            tally.queue_manager == one.queue_manager && tally.channel == one.channel
        };
        if self.tallies.len() == candidates.len() && self.tallies.iter().zip(candidates).all(same) {
            return;
        }
        let old = std::mem::take(&mut self.tallies);
        let mut by_name: HashMap<_, _> =
            old.iter().map(|tally| ((&tally.queue_manager, &tally.channel), tally)).collect();
        let mut groups = HashMap::default();
        for (index, Candidate { queue_manager, channel, .. }) in candidates.iter().enumerate() {
            let new = || Tally { queue_manager: queue_manager.clone(), channel: channel.clone(), ..Tally::default() };
            let tally = by_name.remove(&(queue_manager, channel)).map_or_else(new, Tally::clone);
            self.tallies.push(Tally { group: *groups.entry(queue_manager).or_insert(index), ..tally });
        }
    }
}

impl Tally {
    pub(super) fn observe(&mut self, depth: u64) {
        if depth != self.reported_depth {
            (self.reported_depth, self.lead) = (depth, 0.0);
        }
    }

    pub(super) fn drain(&mut self, share: i64) {
        self.lead = (self.lead - share as f64 / MESSAGE as f64).max(-(self.reported_depth as f64));
    }

    /// The depth that it is likely to have by now.
    pub(super) fn depth(&self) -> f64 {
        self.reported_depth as f64 + self.lead
    }

    pub(super) fn count(&mut self, choice: u64, follow_demand: bool) {
        self.credit -= MESSAGE;
        self.last_used = choice;
        self.lead += f64::from(follow_demand);
    }
}
