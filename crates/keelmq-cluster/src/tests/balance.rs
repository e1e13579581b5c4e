use crate::balance::{Share, is_balanced, moves};

const NAMES: [&str; 6] = ["A", "B", "C", "D", "E", "F"];

fn shares(members: &[(u32, u32, bool)]) -> Vec<Share<'static>> {
    let share = |(&(count, movable, closed), queue_manager)| Share { queue_manager, count, movable, closed };
    members.iter().zip(NAMES).map(share).collect()
}

/// The shares once every member has carried out its plan.
fn after<'a>(shares: &[Share<'a>]) -> Vec<Share<'a>> {
    let mut result = shares.to_vec();
    let reversed: Vec<_> = shares.iter().rev().copied().collect();
    for (from, share) in shares.iter().enumerate() {
        for (to, count) in moves(if from % 2 == 0 { shares } else { &reversed }, share.queue_manager) {
            let to = NAMES.iter().position(|name| *name == to).unwrap();
            assert!(count > 0 && !shares[to].closed && moves(shares, NAMES[to]).is_empty());
            result[from].count -= count;
            result[from].movable = result[from].movable.checked_sub(count).unwrap();
            result[to].count += count;
            result[to].movable += count;
        }
    }
    result
}

#[test]
fn plans() {
    for (members, counts, balanced) in [
        (&[(9, 9, false), (0, 0, false), (0, 0, false)][..], &[3, 3, 3][..], true),
        (&[(1, 1, false), (2, 2, false), (1, 1, false)], &[1, 2, 1], true),
        (&[(0, 0, false), (5, 5, false), (5, 5, false)], &[3, 4, 3], true),
        (&[(9, 2, false), (3, 3, false), (0, 0, false)], &[7, 3, 2], false),
        (&[(4, 4, true), (2, 2, false), (0, 0, false)], &[0, 3, 3], true),
        (&[(4, 3, true), (1, 1, false)], &[1, 4], false),
        (&[(4, 4, true), (1, 1, true)], &[4, 1], true),
        (&[(u32::MAX, u32::MAX, false), (1, 0, false)], &[1 << 31, 1 << 31], true),
        (&[], &[], true),
    ] {
        let result = after(&shares(members));
        assert_eq!(result.iter().map(|share| share.count).collect::<Vec<_>>(), counts);
        assert_eq!(is_balanced(&result), balanced, "{members:?}");
    }
}

#[test]
fn one_round_of_plans_leaves_nothing_to_gain() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let size = random.usize(1..=NAMES.len());
        let mut member = |_| {
            let count = random.u32(..12);
            (count, if random.bool() { count } else { random.u32(..=count) }, random.u8(..5) == 0)
        };
        let before = shares(&(0..size).map(&mut member).collect::<Vec<_>>());
        let result = after(&before);
        assert!(!is_balanced(&before) || result == before);
        assert_eq!(after(&result), result);
        if let Some(least) = result.iter().filter(|share| !share.closed).map(|share| share.count).min() {
            assert!(result.iter().all(|one| one.movable == 0 || !one.closed && one.count <= least + 1), "{before:?}");
        }
    }
}
