use keelmq_client::{Message, feedback};

use super::Feature::*;
use super::Kind::*;
use super::*;
use crate::checker::tests::operation;
use crate::checker::{Rules, check};
use crate::history::Tag;

fn item(feature: Feature, number: u64) -> Item {
    Item { queue: feature.into(), tag: Tag(1, number), amount: 0, checksum: 7 }
}

fn put(feature: Feature, number: u64) -> Operation {
    operation(Outcome::Ok, &[], &Vec::from_iter(feature.outcomes(number).into_iter().map(|it| item(it, number))))
}

fn get(feature: Feature, numbers: &[u64]) -> Operation {
    let feature = feature.of_got(&Message::new(""));
    operation(Outcome::Ok, &Vec::from_iter(numbers.iter().map(|number| item(feature, *number))), &[])
}

fn report(feedback: u32) -> Operation {
    get(Reports.of_got(&Message::new("").report(feedback, "")), &[1])
}

fn failed(operation: Operation) -> Operation {
    Operation { outcome: Outcome::Failed, ..operation }
}

fn found_with(rules: Rules, history: &[Operation]) -> Vec<Kind> {
    let mut kinds: Vec<_> = check(history, rules).iter().map(|violation| violation.kind).collect();
    kinds.sort();
    kinds.dedup();
    kinds
}

fn found(history: &[Operation]) -> Vec<Kind> {
    found_with(Rules::default(), history)
}

#[test]
fn each_matching_subscription_gets_each_publication_once_and_in_order() {
    let with = |second: &[u64], choosy: &[u64]| {
        let puts = [put(Published, 1), put(Published, 2), failed(put(Published, 3))];
        found(&[puts, [get(Subscriber(0), &[1, 2]), get(Subscriber(1), second), get(Subscriber(2), choosy)]].concat())
    };
    assert_eq!(with(&[1, 2], &[1]), []);
    assert_eq!(with(&[1], &[1]), [PartialUnit]);
    assert_eq!(with(&[1, 2, 2], &[1]), [Duplicated]);
    assert_eq!(with(&[2, 1], &[1]), [Reordered]);
    assert_eq!(with(&[1, 2, 3], &[1]), [BackedOutSeen]);
    assert_eq!(with(&[1, 2], &[1, 2]), [Corrupt]);
}

#[test]
fn a_question_is_answered_unless_it_is_written_off() {
    assert_eq!(found(&[put(Questions, 1), get(Answers, &[1])]), []);
    assert_eq!(found(&[put(Questions, 1), Operation { outcome: Outcome::Unknown, ..get(Answers, &[1]) }]), []);
    assert_eq!(found(&[put(Questions, 1)]), [Lost]);
}

#[test]
fn a_group_comes_whole_and_alone() {
    let with = |units: &[&[u64]]| {
        let puts =
            [(1, 0), (2, 0), (3, 1)].map(|(number, group)| Operation { series: Some(group), ..put(Groups, number) });
        found(&Vec::from_iter(puts.into_iter().chain(units.iter().map(|numbers| get(Groups, numbers)))))
    };
    assert_eq!(with(&[&[3], &[1, 2]]), []);
    assert_eq!(with(&[&[1], &[2], &[3]]), [BrokenGroup]);
    assert_eq!(with(&[&[1, 3, 2]]), [BrokenGroup]);
    assert_eq!(with(&[&[2, 1], &[3]]), [Reordered, BrokenGroup]);
}

#[test]
fn one_copy_of_poison_reaches_the_backout_queue() {
    let with = |moved: &[u64]| found(&[put(Poison, 1), failed(get(Poison, &[1])), get(Quarantine, moved)]);
    assert_eq!(with(&[1]), []);
    assert_eq!(with(&[]), [Lost]);
    assert_eq!(with(&[1, 1]), [Duplicated]);
}

#[test]
fn a_clock_jump_excuses_one_release_of_delayed_messages() {
    let with = |clock_jumps, times: &[(f64, f64)]| {
        let lives = (1..).zip(times).flat_map(|(number, (put_ms, get_ms))| {
            [(*put_ms, put(Delayed, number)), (*get_ms, get(Delayed, &[number]))]
        });
        let history = Vec::from_iter(lives.map(|(asked_ms, it)| Operation { asked_ms, ..it }));
        found_with(Rules { clock_jumps, ..Rules::default() }, &history)
    };
    assert_eq!(with(0, &[(0.0, 1000.0)]), []);
    assert_eq!(with(0, &[(0.0, 900.0)]), [Early]);
    assert_eq!(with(1, &[(0.0, 900.0), (800.0, 900.0)]), []);
    assert_eq!(with(1, &[(0.0, 900.0), (2000.0, 2100.0)]), [Early]);
}

#[test]
fn a_failover_excuses_an_early_message_only_between_its_put_and_get_and_when_clocks_disagree() {
    let with = |first_jump_ms, failover_ms: f64| {
        let failover = Operation { asked_ms: failover_ms, answered_ms: failover_ms + 10.0, ..put(Delayed, 2) };
        let history = [
            Operation { asked_ms: 1000.0, ..put(Delayed, 1) },
            Operation { asked_ms: 1500.0, ..get(Delayed, &[1]) },
            Operation { crossed_failover: true, ..failover },
            Operation { asked_ms: 9000.0, ..get(Delayed, &[2]) },
        ];
        found_with(Rules { first_jump_ms, ..Rules::default() }, &history)
    };
    assert_eq!(with(Some(0.0), 1200.0), []);
    for (first_jump_ms, failover_ms) in
        [(None, 1200.0), (Some(1600.0), 1200.0), (Some(0.0), 900.0), (Some(0.0), 1600.0)]
    {
        assert_eq!(with(first_jump_ms, failover_ms), [Early]);
    }
}

#[test]
fn a_brief_message_is_delivered_or_reported() {
    assert_eq!(found(&[put(Brief, 1), get(Brief, &[1])]), []);
    assert_eq!(found(&[put(Brief, 1), report(feedback::EXPIRATION)]), []);
    assert_eq!(found(&[put(Brief, 1), get(Brief, &[1]), report(feedback::EXPIRATION)]), [Duplicated]);
    assert_eq!(found(&[put(Brief, 1)]), [Lost]);
}

#[test]
fn a_parcel_has_one_report_of_each_kind() {
    use feedback::{COA, COD};
    let with = |reports: &[u32]| {
        found(&Vec::from_iter(
            [put(Parcels, 1), get(Parcels, &[1])].into_iter().chain(reports.iter().copied().map(report)),
        ))
    };
    assert_eq!(with(&[COA, COD]), []);
    assert_eq!(with(&[COA]), [PartialUnit]);
    assert_eq!(with(&[COD]), [PartialUnit]);
    assert_eq!(with(&[COA, COD, COD]), [Duplicated]);
}

#[test]
fn a_selector_takes_only_its_part() {
    assert_eq!(found(&[put(Selected(0), 1), get(Selected(0), &[1])]), []);
    assert_eq!(found(&[put(Selected(0), 1), get(Selected(1), &[1])]), [Corrupt]);
}

#[test]
fn only_a_failover_excuses_a_missed_dispatch() {
    let with = |crossed_failover| {
        let missed = Operation { error: Some((2033, String::new())), ..failed(get(Dispatched, &[1])) };
        found(&[put(Dispatched, 1), Operation { crossed_failover, ..get(Dispatched, &[1]) }, missed])
    };
    assert_eq!(with(true), []);
    assert_eq!(with(false), [DispatchedTwice]);
}

#[test]
fn finds_what_is_left_over() {
    let queues = [("ANSWERS.1", 0), ("MODEL.TRIGGERED", 2), ("MODEL.GROUPS", 0), ("MODEL.INITIATION", 1), ("KEPT", 9)];
    let queues = queues.map(|(name, depth)| (name.to_owned(), depth));
    assert!(left_over(&queues).eq(&queues[..2]));
    assert!(is_awaited(&[put(Triggered, 1), failed(get(Triggered, &[1]))]));
    assert!(!is_awaited(&[put(Triggered, 1), get(Triggered, &[1])]));
}

#[test]
fn the_messaging_model_does_not_count_towards_the_least_rate() {
    let rules = Rules { least_successes: 1, ..Rules::default() };
    assert_eq!(found_with(rules, &[put(Triggered, 1), get(Triggered, &[1])]), [TooSlow]);
}
