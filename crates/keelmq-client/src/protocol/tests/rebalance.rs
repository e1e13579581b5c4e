use keelmq_model::{Opened, Target, message_flags};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn ask(state: &mut SessionState) {
    tell(state, Event::Move(Move { queue_manager: "QM2".into(), addresses: Vec::new(), within_ms: 5000 }));
}

/// Answers all that is sent, and says whether the session has then left.
fn leaves(state: &mut SessionState) -> bool {
    tell(state, Event::Paused(0));
    while state.has_frame() {
        accept_all(state);
    }
    state.departure().is_some()
}

fn request(state: &mut SessionState, syncpoint: bool) -> (u64, Id) {
    state.put("OUT", Message::new("").with_reply_to("IN"), syncpoint, None)
}

#[test]
fn a_blocked_get_leaves_at_once_and_asks_again_there() {
    let (mut state, input) = session();
    assert!(state.poll_get(input, &GetOptions::default(), true).is_pending());
    ask(&mut state);
    deliver(&mut state, input, Id::NONE);
    assert!(state.poll_get(input, &GetOptions::default(), true).is_pending());
    assert!(leaves(&mut state));
    arrive(&mut state, 2, "QM2");
    assert!(state.poll_get(input, &GetOptions::default(), true).is_pending());
    assert!(matches!(&sent(&mut state)[..], [(_, Call::Get(_))]));
}

#[test]
fn an_application_that_never_pauses_leaves_between_two_units() {
    let (mut state, input) = session();
    get(&mut state, input, Id::NONE);
    ask(&mut state);
    assert!(!leaves(&mut state));
    let first = [put(&mut state, true), state.commit()];
    let second = [put(&mut state, true), state.commit()];
    assert_eq!(numbers_sent(&mut state), first);
    accept(&mut state, first[0]);
    assert!(!state.has_frame(), "a disconnect would erase the commit's outcome");
    accept(&mut state, first[1]);
    assert!(leaves(&mut state));
    arrive(&mut state, 2, "QM2");
    accept_all(&mut state);
    assert!(first.into_iter().chain(second).all(|number| outcome(&mut state, number).is_ok()));
}

#[test]
fn a_receive_is_finished_first() {
    let (mut state, input) = session();
    deliver(&mut state, input, Id::NONE);
    assert!(state.poll_get(input, &GetOptions::default(), false).is_pending());
    ask(&mut state);
    assert!(!leaves(&mut state));
    assert!(matches!(state.poll_get(input, &GetOptions::default(), false), Poll::Ready(Ok(Some(_)))));
    assert!(matches!(&sent(&mut state)[..], [(_, Call::Disconnect(_))]));
}

#[test]
fn a_request_is_forgotten_after_its_time() {
    let (mut state, input) = session();
    get(&mut state, input, Id::NONE);
    ask(&mut state);
    state.advance(6 * SECOND);
    state.commit();
    assert!(!leaves(&mut state) && !state.is_asked_to_move());
}

#[test]
fn every_reply_is_awaited_until_it_is_committed() {
    for count in [2, 1100] {
        let (mut state, input) = session();
        let ids: Vec<_> = (0..count).map(|_| request(&mut state, false).1).collect();
        ask(&mut state);
        for id in ids {
            get(&mut state, input, id);
            state.backout();
            assert!(!leaves(&mut state));
            get(&mut state, input, id);
            state.commit();
            accept_all(&mut state);
        }
        assert!(leaves(&mut state));
    }
}

#[test]
fn a_reply_that_will_not_come_is_not_awaited() {
    let endings: [fn(&mut SessionState, u64, u64); 4] = [
        |state, _, _| {
            state.backout();
        },
        |state, _, number| {
            tell(state, Event::Refused(Refused { number, ..Refused::default() }));
            assert!(outcome(state, number).is_err());
        },
        |state, input, _| {
            state.commit();
            assert!(!leaves(state));
            state.wait_ran_out(input, &GetOptions::default());
        },
        |state, _, _| {
            state.commit();
            state.advance(SECOND);
            assert!(!leaves(state));
            state.advance(3 * SECOND);
        },
    ];
    for ending in endings {
        let (mut state, input) = session();
        let (number, _) = state.put("OUT", Message::new("").with_reply_to("IN").with_expiry(2 * SECOND), true, None);
        ask(&mut state);
        ending(&mut state, input, number);
        assert!(leaves(&mut state));
    }
}

#[test]
fn a_bound_or_exclusive_handle_or_half_a_group_stays() {
    let (mut state, _) = session();
    let bound = state.open_output("OUT", Target::default());
    ask(&mut state);
    sent(&mut state);
    let target = Some(Target { bound_to: "QM1".into(), ..Target::default() });
    tell(&mut state, Event::Opened(Box::new(Opened { number: bound, target, ..Opened::default() })));
    assert!(!leaves(&mut state));
    let exclusive = state.open("MINE", OpenOptions::default().exclusive());
    state.close_handle(bound);
    assert!(!leaves(&mut state));
    let put = |state: &mut SessionState, group: &'static str, flags| {
        state.put("OUT", Message::new("body").with(|it| (it.group_id, it.flags) = (group.into(), flags)), false, None);
    };
    put(&mut state, "a", message_flags::IN_GROUP);
    state.close_handle(exclusive);
    for (group, flags) in [
        ("b", message_flags::SEGMENT),
        ("a", message_flags::LAST_IN_GROUP | message_flags::SEGMENT),
        ("b", message_flags::LAST_SEGMENT),
        ("a", message_flags::LAST_IN_GROUP | message_flags::LAST_SEGMENT),
    ] {
        assert!(!leaves(&mut state), "before {group} with {flags}");
        put(&mut state, group, flags);
    }
    assert!(leaves(&mut state));
}

#[test]
fn a_broken_stream_resumes_only_if_the_disconnect_had_not_left() {
    for disconnect_left in [false, true] {
        let (mut state, _) = session();
        ask(&mut state);
        let kept = put(&mut state, false);
        if disconnect_left {
            sent(&mut state);
        }
        state.disconnected();
        assert_eq!(state.departure().is_some(), disconnect_left);
        if disconnect_left {
            arrive(&mut state, 2, "QM2");
        } else {
            state.hello();
            welcome(&mut state, "QM1");
        }
        assert_eq!(numbers_sent(&mut state), [kept]);
    }
}

#[test]
fn a_session_that_is_not_movable_stays() {
    let mut state = SessionState::new(1, 1, Hello::default());
    state.hello();
    welcome(&mut state, "QM1");
    ask(&mut state);
    assert!(!leaves(&mut state));
}
