//! Spreading the instances of one application over a uniform cluster.

/// One member's instances of the application.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share<'a> {
    pub queue_manager: &'a str,
    pub count: u32,
    /// How many of them can be asked to move.
    pub movable: u32,
    /// It takes no instances, and sends away all that it can.
    pub closed: bool,
}

impl Share<'_> {
    fn fixed(&self) -> u64 {
        self.count.saturating_sub(self.movable).into()
    }
}

/// How many instances `from` should send where. The plans that members make from the same shares, in any order, fit
/// together, and move no more instances than they must.
pub fn moves<'a>(shares: &[Share<'a>], from: &str) -> Vec<(&'a str, u32)> {
    let mut shares = shares.to_vec();
    // The fullest come first, so they keep the odd instances.
    shares.sort_unstable_by_key(|share| (std::cmp::Reverse(share.count), share.queue_manager));
    let targets = targets(&shares);
    let members =
        || shares.iter().zip(&targets).map(|(share, target)| (share.queue_manager, share.count.into(), *target));
    let mut takers = members().rev().map(|(name, count, target)| (name, target.saturating_sub(count)));
    let (mut taker, mut room) = ("", 0);
    let mut plan = Vec::new();
    for (giver, count, target) in members() {
        let mut surplus = u64::saturating_sub(count, target);
        while surplus > 0 {
            if room == 0 {
                let Some(next) = takers.find(|(_, room)| *room > 0) else { return plan };
                (taker, room) = next;
            }
            let moved = surplus.min(room);
            (surplus, room) = (surplus - moved, room - moved);
            if giver == from {
                plan.push((taker, u32::try_from(moved).unwrap_or(u32::MAX)));
            }
        }
    }
    plan
}

/// What each member should end with: the open ones are filled to one level, over what cannot move.
fn targets(shares: &[Share]) -> Vec<u64> {
    let total: u64 = shares.iter().map(|share| u64::from(share.count)).sum();
    let at = |share: &Share, level: u64| if share.closed { share.fixed() } else { share.fixed().max(level) };
    let needed = |level| shares.iter().fold(0, |sum: u64, share| sum.saturating_add(at(share, level)));
    let (mut level, mut too_high) = (0, total + 1);
    while too_high - level > 1 {
        let middle = level.midpoint(too_high);
        if needed(middle) <= total { level = middle } else { too_high = middle }
    }
    let mut odd = total - needed(level);
    let target = |share| {
        let extra = (at(share, level + 1) - at(share, level)).min(odd);
        odd -= extra;
        at(share, level) + extra
    };
    shares.iter().map(target).collect()
}

/// Whether the open members' counts are within 1 of each other, and the closed ones have none that could be elsewhere.
pub fn is_balanced(shares: &[Share]) -> bool {
    let open = || shares.iter().filter(|share| !share.closed).map(|share| share.count);
    let Some((least, most)) = open().min().zip(open().max()) else { return true };
    most - least <= 1 && shares.iter().all(|share| !share.closed || share.count == 0)
}
