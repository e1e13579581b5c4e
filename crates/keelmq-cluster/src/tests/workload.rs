use crate::workload::{Candidate, ChannelState, Demand, NoChoice, Policy, Step, Usage, choose};

const ANY: Policy = Policy { prefer_local: false, most_recent_channels: usize::MAX, follow_demand: false };
const LOCAL: Policy = Policy { prefer_local: true, ..ANY };
const DEMAND: Policy = Policy { follow_demand: true, ..LOCAL };

fn weighted(weights: &[u8]) -> Vec<Candidate> {
    let candidate = |(index, weight): (usize, &u8)| Candidate {
        queue_manager: format!("QM{index}"),
        channel: format!("TO.QM{index}"),
        put_enabled: true,
        weight: *weight,
        ..Candidate::default()
    };
    weights.iter().enumerate().map(candidate).collect()
}

fn demand(consumers: u64, depth: u64) -> Option<Demand> {
    Some(Demand { consumers, depth })
}

fn counts(candidates: &[Candidate], policy: Policy, usage: &mut Usage, puts: usize) -> Vec<usize> {
    let mut counts = vec![0; candidates.len()];
    (0..puts).for_each(|_| counts[choose(candidates, policy, usage, |_, _| {}).unwrap()] += 1);
    counts
}

#[test]
fn each_step_removes_a_candidate_and_outranks_those_after_it() {
    // Each makes the first candidate lose to the second.
    type Handicap = fn(&mut Candidate, &mut Candidate);
    let steps: [(Step, Handicap); 9] = [
        (Step::ChannelRank, |_, winner| winner.channel_rank = 1),
        (Step::QueueRank, |_, winner| winner.queue_rank = 1),
        (Step::PutInhibited, |loser, _| loser.put_enabled = false),
        (Step::LocalPreferred, |_, winner| winner.local = true),
        (Step::Suspended, |loser, _| loser.suspended = true),
        (Step::ChannelState, |loser, _| loser.state = ChannelState::Starting),
        (Step::NetworkPriority, |loser, winner| {
            (winner.network_priority, winner.queue_manager) = (1, loser.queue_manager.clone());
        }),
        (Step::ChannelPriority, |_, winner| winner.channel_priority = 1),
        (Step::QueuePriority, |_, winner| winner.queue_priority = 1),
    ];
    for (position, (step, handicap)) in steps.iter().enumerate() {
        let [mut loser, mut winner] = weighted(&[99, 1]).try_into().unwrap();
        handicap(&mut loser, &mut winner);
        for (_, later) in steps[position + 1..].iter().filter(|(later, _)| *later != Step::PutInhibited) {
            later(&mut winner, &mut loser);
        }
        let mut removed = Vec::new();
        let chosen = choose(&[loser, winner], LOCAL, &mut Usage::default(), |index, step| removed.push((index, step)));
        assert_eq!((chosen, removed), (Ok(1), vec![(0, *step)]));
    }
}

#[test]
fn shares_of_a_hundred_puts() {
    type Setup = fn(&mut [Candidate]);
    let recent = |most_recent_channels| Policy { most_recent_channels, ..ANY };
    let cases: [(&str, Policy, Setup, [usize; 2]); 17] = [
        ("by weight", ANY, |_| {}, [75, 25]),
        ("a local instance competes under ANY", ANY, |all| all[1].local = true, [75, 25]),
        ("all suspended", ANY, |all| all.iter_mut().for_each(|one| one.suspended = true), [75, 25]),
        ("NETPRTY is per queue manager", ANY, |all| all[1].network_priority = 9, [75, 25]),
        (
            "the best of bad states",
            ANY,
            |all| (all[0].state, all[1].state) = (ChannelState::Stopped, ChannelState::Retrying),
            [0, 100],
        ),
        ("one recent channel", recent(1), |_| {}, [100, 0]),
        ("a local instance is no channel", recent(1), |all| all[1].local = true, [75, 25]),
        ("demand is ignored", ANY, |all| (all[0].demand, all[1].demand) = (demand(0, 0), demand(1, 0)), [75, 25]),
        (
            "only with consumers",
            DEMAND,
            |all| (all[0].demand, all[1].demand) = (demand(0, 0), demand(1, 900)),
            [0, 100],
        ),
        ("nobody has consumers", DEMAND, |all| (all[0].demand, all[1].demand) = (demand(0, 0), demand(0, 0)), [75, 25]),
        ("unknown beats none", DEMAND, |all| all[0].demand = demand(0, 0), [0, 100]),
        ("some beat unknown", DEMAND, |all| all[1].demand = demand(1, 0), [0, 100]),
        (
            "near-equal depths",
            DEMAND,
            |all| (all[0].demand, all[1].demand) = (demand(1, 110), demand(1, 100)),
            [75, 25],
        ),
        (
            "depth per consumer",
            DEMAND,
            |all| (all[0].demand, all[1].demand) = (demand(1, 500), demand(50, 900)),
            [0, 100],
        ),
        (
            "local yields",
            DEMAND,
            |all| (all[0].local, all[0].demand, all[1].demand) = (true, demand(0, 0), demand(1, 0)),
            [0, 100],
        ),
        (
            "local has a consumer",
            DEMAND,
            |all| (all[1].local, all[1].demand, all[0].demand) = (true, demand(1, 900), demand(9, 0)),
            [0, 100],
        ),
        (
            "local does not yield to the unreachable",
            DEMAND,
            |all| {
                (all[1].local, all[1].demand) = (true, demand(0, 0));
                (all[0].state, all[0].demand) = (ChannelState::Retrying, demand(1, 0));
            },
            [0, 100],
        ),
    ];
    for (name, policy, setup, expected) in cases {
        let mut candidates = weighted(&[75, 25]);
        setup(&mut candidates);
        assert_eq!(counts(&candidates, policy, &mut Usage::default(), 100), expected, "{name}");
    }
}

#[test]
fn there_may_be_no_choice() {
    let mut candidates = weighted(&[50, 50]);
    (candidates[0].queue_rank, candidates[0].put_enabled) = (1, false);
    assert_eq!(choose(&candidates, ANY, &mut Usage::default(), |_, _| {}), Err(NoChoice::AllInhibited));
    assert_eq!(choose(&[], ANY, &mut Usage::default(), |_, _| {}), Err(NoChoice::NoCandidates));
}

#[test]
fn weights_hold_at_every_moment_though_the_slice_is_reordered() {
    for weights in [&[75, 25][..], &[50, 30, 20], &[99, 1, 1, 1, 1, 1, 1, 1], &[7, 13, 29, 51, 97]] {
        let (mut candidates, mut usage) = (weighted(weights), Usage::default());
        let total: f64 = weights.iter().copied().map(f64::from).sum();
        let mut behind = vec![0.0; weights.len()];
        for put in 0..10_000 {
            candidates.rotate_left(usize::from(put % 7 == 0));
            let chosen = &candidates[choose(&candidates, ANY, &mut usage, |_, _| {}).unwrap()];
            behind[chosen.queue_manager[2..].parse::<usize>().unwrap()] -= 1.0;
            for (behind, weight) in behind.iter_mut().zip(weights) {
                *behind += f64::from(*weight) / total;
                assert!(behind.abs() < 1.1, "{weights:?} are {behind} out at put {put}");
            }
        }
    }
}

#[test]
fn a_candidate_that_returns_gets_its_share_and_no_burst() {
    let (all, mut usage) = (weighted(&[60, 20, 20]), Usage::default());
    let mut retrying = all.clone();
    retrying[2].state = ChannelState::Retrying;
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let present = [&all[..], &all[..2], &all[1..], &retrying[..]][random.usize(..4)];
        let weight = |one: &Candidate| if one.state == ChannelState::Running { f64::from(one.weight) } else { 0.0 };
        let (puts, total) = (random.usize(1..200), present.iter().map(weight).sum::<f64>());
        for (count, one) in counts(present, ANY, &mut usage, puts).into_iter().zip(present) {
            assert!((count as f64 - puts as f64 * weight(one) / total).abs() < 2.0);
        }
    }
}

#[test]
fn the_most_recent_channels_are_kept_until_one_fails() {
    let (mut candidates, mut usage) = (weighted(&[50; 4]), Usage::default());
    let policy = Policy { most_recent_channels: 2, ..ANY };
    for (state, expected) in [
        (ChannelState::Running, [5, 5, 0, 0]),
        (ChannelState::Retrying, [0, 5, 5, 0]),
        (ChannelState::Running, [0, 5, 5, 0]),
    ] {
        candidates[0].state = state;
        assert_eq!(counts(&candidates, policy, &mut usage, 10), expected);
    }
}

#[test]
fn a_stale_depth_causes_no_stampede_and_a_steady_one_no_starvation() {
    let (mut candidates, mut usage) = (weighted(&[50, 50]), Usage::default());
    (candidates[0].demand, candidates[1].demand) = (demand(1, 0), demand(1, 100));
    assert_eq!(counts(&candidates, DEMAND, &mut usage, 50), [50, 0]);
    assert!(counts(&candidates, DEMAND, &mut usage, 950)[1] > 450);
    let (mut usage, mut steady) = (Usage::default(), 0);
    for report in 0..100 {
        candidates[1].demand = demand(1, report % 3);
        steady += counts(&candidates, DEMAND, &mut usage, 100)[0];
    }
    assert_eq!(steady, 5000);
}
