use keelmq_model::{MemberStatus, StatusResponse};

use crate::faults::check_fit;
use crate::html::{Escaped, Page};
use crate::ledger::{Account, Ledger, body};
use crate::recorder::{Client, EVENT_LIMIT, Kind, Recorder};
use crate::report::{Member, Mode, Report, Setting, clock, count, span};
use crate::timeline::{SLICE_LIMIT, TENURE_LIMIT};

const CLEAN: Account = Account {
    committed: 8,
    received: 8,
    lost: 0,
    unchecked: 0,
    repeated: 0,
    out_of_order: 0,
    partial_units: 0,
    unexpected: 0,
};

/// Answers a unit for each outcome, then receives the numbered messages.
fn ledger(outcomes: &[bool], numbers: &[u64]) -> Ledger {
    let mut ledger = Ledger::default();
    for committed in outcomes {
        let unit = ledger.issue().unwrap();
        ledger.answer(unit, *committed);
    }
    numbers.iter().for_each(|number| ledger.receive(body(*number).as_bytes()));
    ledger
}

fn report(name: &str, recorder: &Recorder, account: Account, errors: &[&str]) -> Report {
    let setting = Setting {
        version: "1",
        qmgr: name.into(),
        members: vec![Member { name: name.into(), address: name.into() }],
        mode: Mode::Watch,
        started: name.into(),
        queues: [name.into(), name.into()],
        units_per_second: 100,
        max_gap_ms: 2000.0,
    };
    Report::new(setting, recorder, account, errors.iter().map(|error| error.to_string()).collect())
}

fn recorder() -> Recorder {
    Recorder::new("a", 2000.0, |_| ()).unwrap()
}

/// All the clients commit every 100 ms, both ends included, and `active` is seen at the end.
fn work(recorder: &mut Recorder, from: u32, to: u32, active: &str) {
    for now in (from..=to).step_by(100) {
        for client in [Client::Producer, Client::Mover, Client::Consumer] {
            recorder.commit(now.into(), client, 1.0, 1);
        }
    }
    recorder.observe(to.into(), to.into(), active, to.into());
}

#[test]
fn each_fault_in_the_messages_is_counted_and_fails_the_drill() {
    let whole = ledger(&[true, true], &[0, 1, 2, 3, 4, 5, 6, 7]).account(true);
    assert_eq!(whole, CLEAN);
    assert!(report("a", &recorder(), whole, &[]).passed);
    for (numbers, expected) in [
        (&[4, 5, 6, 7][..], Account { received: 4, lost: 4, ..CLEAN }),
        (&[0, 1, 2, 3, 4, 5, 6], Account { received: 7, lost: 1, partial_units: 1, ..CLEAN }),
        (&[0, 1, 1, 2, 3, 4, 5, 6, 7], Account { repeated: 1, ..CLEAN }),
        (&[0, 1, 2, 3, 4, 5, 6, 7, 0], Account { repeated: 1, ..CLEAN }),
        (&[4, 5, 6, 7, 0, 1, 2, 3], Account { out_of_order: 4, ..CLEAN }),
        (&[0, 1, 2, 3, 4, 5, 6, 7, 8], Account { unexpected: 1, ..CLEAN }),
    ] {
        assert_eq!(ledger(&[true, true], numbers).account(true), expected);
        let report = report("a", &recorder(), expected, &[]);
        assert!(!report.passed && report.summary().starts_with("FAILED"), "{expected:?}");
        assert!(Page(&report).to_string().contains("✗ Failed"));
    }
}

#[test]
fn a_unit_that_was_backed_out_must_not_arrive() {
    assert_eq!(ledger(&[true, false, true], &[0, 1, 2, 3, 8, 9, 10, 11]).account(true), CLEAN);
    assert_eq!(ledger(&[false], &[0, 1, 2, 3]).account(true).unexpected, 4);
}

#[test]
fn a_damaged_message_is_not_taken_for_another() {
    let mut ledger = ledger(&[true], &[]);
    ledger.receive(body(1).replace(" 1 ", " 2 ").as_bytes());
    ledger.receive(b"\xff");
    assert_eq!((ledger.account(true).unexpected, ledger.account(true).received), (2, 0));
}

#[test]
fn messages_may_arrive_before_their_commit_is_answered() {
    let mut ledger = Ledger::default();
    let unit = ledger.issue().unwrap();
    (0..4).for_each(|number| ledger.receive(body(number).as_bytes()));
    ledger.answer(unit, true);
    assert!(!ledger.awaits_messages());
    assert_eq!(ledger.account(true), Account { committed: 4, received: 4, ..CLEAN });
}

#[test]
fn the_producer_waits_while_too_much_is_unsettled() {
    let mut ledger = Ledger::default();
    assert!((0..100_000).any(|_| ledger.issue().is_none()));
    ledger.answer(0, true);
    (0..4).for_each(|number| ledger.receive(body(number).as_bytes()));
    assert!(ledger.issue().is_some());
}

#[test]
fn an_unfinished_or_idle_drill_fails() {
    let unread = ledger(&[true, true], &[0, 1, 2, 3]).account(false);
    assert_eq!(unread, Account { received: 4, unchecked: 4, ..CLEAN });
    assert_eq!(report("a", &recorder(), unread, &[]).failures, ["messages not accounted for: 4"]);
    assert_eq!(report("a", &recorder(), Account::default(), &[]).failures, ["no message got through"]);
    assert!(!report("a", &recorder(), CLEAN, &["it was interrupted"]).passed);
}

#[test]
fn a_gap_fails_only_past_the_limit_and_even_if_it_never_ends() {
    for (end, passed) in [(3000.0, true), (3001.0, false)] {
        let mut recorder = recorder();
        work(&mut recorder, 0, 1000, "a");
        recorder.stop(end);
        let report = report("a", &recorder, CLEAN, &[]);
        assert_eq!((report.passed, report.events[0].gap_ms()), (passed, end - 1000.0));
    }
}

#[test]
fn each_event_has_its_own_gap_whoever_caused_it() {
    let mut recorder = recorder();
    work(&mut recorder, 0, 1000, "a");
    recorder.inject(1010.0, Kind::Switchover, "b");
    recorder.injecting = false;
    work(&mut recorder, 1150, 1250, "b");
    assert!(!recorder.has_recovered());
    work(&mut recorder, 1300, 2000, "b");
    assert!(recorder.has_recovered());

    recorder.connection(2010.0, false);
    recorder.connection(2190.0, true);
    // The status comes long after the clients have carried on.
    work(&mut recorder, 2200, 5000, "c");
    recorder.observe(5000.0, 5000.0, "b", 2000);
    work(&mut recorder, 5100, 6000, "c");
    work(&mut recorder, 6400, 7000, "c");
    recorder.stop(7000.0);

    let events: Vec<_> = recorder.events.iter().map(|it| (it.kind, it.active.concat(), it.gap_ms())).collect();
    let expected = [(Kind::Switchover, "ab", 150.0), (Kind::Failover, "bc", 200.0), (Kind::Pause, "c", 400.0)];
    assert_eq!(events, expected.map(|(kind, active, gap)| (kind, active.to_owned(), gap)));
    assert_eq!((recorder.takeovers, recorder.timeline.active[2].from_ms), (2, 2190.0));
}

#[test]
fn a_long_watch_stays_bounded_and_keeps_its_totals_and_its_worst_gap() {
    let mut recorder = recorder();
    let rounds = 1100;
    for round in 0..rounds {
        let (from, active) = (3000 + round * 2000, ["b", "a"][round as usize % 2]);
        work(&mut recorder, from, from, active);
        work(&mut recorder, from + 100, from + 1000, active);
    }
    let timeline = &recorder.timeline;
    assert!(timeline.slices.len() <= SLICE_LIMIT && timeline.active.len() <= TENURE_LIMIT);
    assert_eq!(timeline.slices.iter().map(|slice| slice.commits).sum::<u64>(), u64::from(rounds) * 33);
    assert_eq!((recorder.events.len(), recorder.events_omitted), (EVENT_LIMIT, u64::from(rounds) - EVENT_LIMIT as u64));
    assert_eq!(recorder.events[0].gap_ms(), 3000.0);
}

#[test]
fn names_stay_text() {
    assert_eq!(Escaped("<a b='c'>\"é\"&").to_string(), "&#60;a b=&#39;c&#39;&#62;&#34;é&#34;&#38;");
    // Short enough for a lane's label.
    let name = "<u>'\"&x";
    let mut recorder = Recorder::new(name, 2000.0, |_| ()).unwrap();
    recorder.inject(0.0, Kind::Kill, name);
    work(&mut recorder, 100, 1000, name);
    recorder.stop(1000.0);
    for errors in [&[name][..], &[]] {
        let page = Page(&report(name, &recorder, CLEAN, errors)).to_string();
        assert!(page.contains(&Escaped(name).to_string()));
        assert!(!page.contains("<u>") && !page.contains("&x"));
    }
}

#[test]
fn a_drill_that_ended_at_once_still_draws() {
    let mut recorder = recorder();
    recorder.stop(0.0);
    let page = Page(&report("a", &recorder, Account::default(), &[])).to_string();
    assert!(page.contains("<svg") && !page.contains("NaN") && !page.contains("inf"));
}

#[test]
fn switchovers_need_other_members_that_are_in_sync() {
    let check = |members: &[(&str, bool)]| {
        let member =
            |&(role, in_sync): &(&str, bool)| MemberStatus { role: role.into(), in_sync, ..Default::default() };
        let status = StatusResponse { members: members.iter().map(member).collect(), ..Default::default() };
        check_fit(&status).map_err(|error| error.to_string())
    };
    assert_eq!(check(&[("active", true), ("standby", true), ("standby", true)]), Ok(()));
    assert!(check(&[("active", true)]).unwrap_err().contains("one member"));
    assert!(check(&[("active", true), ("standby", true), ("standby", false)]).unwrap_err().contains("out of sync"));
    assert!(check(&[("active", true), ("standby", true), ("unreachable", false)]).unwrap_err().contains("unreachable"));
}

#[test]
fn figures_are_easy_to_read() {
    assert_eq!([0.14, 38.4, 999.7, 1234.0, 600e3].map(span), ["0.1 ms", "38 ms", "1 s", "1.23 s", "10 min"]);
    assert_eq!([61e3, 3661e3].map(clock), ["1:01", "1:01:01"]);
    assert_eq!(count(1_002_003), "1,002,003");
}
