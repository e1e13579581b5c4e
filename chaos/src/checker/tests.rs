//! Each test doctors a sound history, and names exactly what the checker must find.

use super::Kind::*;
use super::*;
use crate::history::Tag;

const RULES: Rules = Rules { total: 100, least_successes: 4, may_be_full: false, clock_jumps: 0, first_jump_ms: None };
const MINT: usize = 0;
const BATCH: usize = 1;
const BACKOUT: usize = 2;
const TRANSFER: usize = 3;
const CONSUME: usize = 4;
const COUNT: usize = 5;

fn order(number: u64) -> Item {
    Item { queue: Queue::Batches, tag: Tag(1, number), amount: 0, checksum: 7 }
}

fn coin(number: u64, amount: u64) -> Item {
    Item { queue: Queue::Account(0), tag: Tag(2, number), amount, checksum: 7 }
}

pub(super) fn operation(outcome: Outcome, gets: &[Item], puts: &[Item]) -> Operation {
    Operation { outcome, gets: gets.into(), puts: puts.into(), ..Operation::default() }
}

fn found(doctor: impl FnOnce(&mut Vec<Operation>)) -> Vec<Kind> {
    let mut history = vec![
        operation(Outcome::Ok, &[], &[coin(1, 100)]),
        operation(Outcome::Ok, &[], &[order(1), order(2)]),
        operation(Outcome::Failed, &[], &[order(3)]),
        operation(Outcome::Ok, &[coin(1, 100)], &[coin(2, 30), coin(3, 70)]),
        operation(Outcome::Ok, &[order(1), order(2)], &[]),
        operation(Outcome::Ok, &[coin(3, 70), coin(2, 30)], &[]),
    ];
    doctor(&mut history);
    let mut kinds: Vec<_> = check(&history, RULES).iter().map(|violation| violation.kind).collect();
    kinds.sort();
    kinds.dedup();
    kinds
}

#[test]
fn a_sound_history_passes() {
    assert_eq!(found(|_| {}), []);
    assert_eq!(found(|history| history.insert(CONSUME, operation(Outcome::Failed, &[order(1)], &[]))), []);
}

#[test]
fn an_unknown_outcome_may_go_either_way() {
    for unit in [MINT, BATCH, BACKOUT, TRANSFER, CONSUME] {
        assert_eq!(found(|history| history[unit].outcome = Outcome::Unknown), []);
    }
    let never_happened = |history: &mut Vec<Operation>| {
        history[TRANSFER].outcome = Outcome::Unknown;
        history[COUNT].gets = vec![coin(1, 100)];
    };
    assert_eq!(found(never_happened), []);
}

#[test]
fn finds_loss() {
    assert_eq!(found(|history| history[CONSUME].gets.clear()), [Lost]);
    assert_eq!(found(|history| history[CONSUME].outcome = Outcome::Failed), [Lost]);
}

#[test]
fn finds_a_duplicate() {
    assert_eq!(found(|history| history.push(operation(Outcome::Ok, &[order(2)], &[]))), [Duplicated]);
}

#[test]
fn finds_a_unit_with_half_its_puts() {
    for outcome in [Outcome::Ok, Outcome::Unknown] {
        let doctor = |history: &mut Vec<Operation>| {
            history[BATCH].outcome = outcome;
            history[CONSUME].gets.pop();
        };
        assert_eq!(found(doctor), [PartialUnit]);
    }
}

#[test]
fn finds_a_unit_with_half_its_gets() {
    let doctor = |history: &mut Vec<Operation>| {
        history[CONSUME].outcome = Outcome::Unknown;
        history.push(operation(Outcome::Ok, &[order(2)], &[]));
    };
    assert_eq!(found(doctor), [PartialUnit]);
}

#[test]
fn finds_an_unknown_transfer_that_put_without_getting_or_got_without_putting() {
    let doctor = |gets: Vec<Item>| {
        found(|history| {
            history[TRANSFER].outcome = Outcome::Unknown;
            history[COUNT].gets = gets;
        })
    };
    assert_eq!(doctor(vec![coin(1, 100), coin(2, 30), coin(3, 70)]), [Duplicated, WrongTotal]);
    assert_eq!(doctor(Vec::new()), [Lost, WrongTotal]);
}

#[test]
fn finds_a_backed_out_put_even_if_its_reader_backs_out() {
    assert_eq!(found(|history| history.push(operation(Outcome::Failed, &[order(3)], &[]))), [BackedOutSeen]);
}

#[test]
fn finds_invented_changed_and_misrouted_messages() {
    assert_eq!(found(|history| history[CONSUME].gets.push(order(9))), [Corrupt]);
    assert_eq!(found(|history| history[CONSUME].gets[0].checksum ^= 1), [Corrupt]);
    assert_eq!(found(|history| history[CONSUME].gets[0].queue = Queue::Stream), [Corrupt]);
}

#[test]
fn finds_reordering() {
    assert_eq!(found(|history| history[CONSUME].gets.reverse()), [Reordered]);
}

/// Two messages are put in these series, and the later is got first, at these sites.
fn found_in_cluster(queue: Queue, series: [Option<u64>; 2], sites: [usize; 2]) -> Vec<Kind> {
    let item = |index: usize| [Item { queue, ..order(10 + index as u64) }];
    found(|history| {
        history.extend([0, 1].map(|it| Operation { series: series[it], ..operation(Outcome::Ok, &[], &item(it)) }));
        history.extend([1, 0].map(|it| Operation { site: sites[it], ..operation(Outcome::Ok, &item(it), &[]) }));
    })
}

#[test]
fn only_a_series_must_stay_together_and_in_order() {
    for queue in [Queue::Bound, Queue::Grouped] {
        assert_eq!(found_in_cluster(queue, [Some(1), Some(1)], [1, 1]), [Reordered]);
        assert_eq!(found_in_cluster(queue, [Some(1), Some(1)], [1, 2]), [Reordered, Scattered]);
        assert_eq!(found_in_cluster(queue, [Some(1), Some(2)], [1, 2]), []);
    }
    assert_eq!(found_in_cluster(Queue::Unbound, [None, None], [1, 2]), []);
    assert_eq!(found_in_cluster(Queue::Remote, [None, None], [1, 1]), [Reordered]);
}

#[test]
fn finds_money_made() {
    let doctor = |history: &mut Vec<Operation>| {
        history[TRANSFER].puts[1].amount += 1;
        history[COUNT].gets[0].amount += 1;
    };
    assert_eq!(found(doctor), [WrongTotal]);
}

#[test]
fn excuses_only_2003() {
    let with_error = |code| found(|history| history[BACKOUT].error = Some((code, String::new())));
    assert_eq!(with_error(2003), []);
    for code in [2009, 2056, 2549] {
        assert_eq!(with_error(code), [WrongError]);
    }
}

#[test]
fn an_idle_run_fails() {
    assert_eq!(check(&[], Rules { total: 0, ..RULES })[0].kind, TooSlow);
}
