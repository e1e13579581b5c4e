use keelmq_model::{Open, Opened, Subscribe, Target};

use super::*;

#[test]
fn what_was_sent_is_unknown_and_what_was_not_goes_on_with_its_id() {
    let (mut state, input) = session();
    let (plain, _, commit) = (put(&mut state, false), put(&mut state, true), state.commit());
    sent(&mut state);
    state.disconnected();
    let (later, id) = state.put("OUT", Message::new(""), true, None);
    let later_commit = state.commit();
    let hello = arrive(&mut state, 2, "QM2");
    assert_eq!((hello.welcomed_epoch, hello.identity, &*hello.queue_manager), (0, 0, ""));
    assert_eq!((hello.session, hello.handles[0].handle), (wide_bytes(2), input));
    assert_eq!(outcome(&mut state, plain), Err(Reason::CALL_INTERRUPTED));
    assert_eq!(outcome(&mut state, commit), Err(Reason::CALL_INTERRUPTED));
    let [(first, Call::Put(put)), (second, Call::Commit(_))] = &sent(&mut state)[..] else { panic!() };
    assert_eq!((*first, *second), (later, later_commit));
    assert_eq!(Descriptor::decode(put.descriptor.clone()).unwrap().message_id, id.0[..]);
    assert_eq!(state.queue_manager(), "QM2");
}

#[test]
fn no_half_of_a_unit_commits() {
    for (starts_with_get, answered, commits_early) in (0..8).map(|bits| (bits & 1 > 0, bits & 2 > 0, bits & 4 > 0)) {
        let (mut state, input) = session();
        if starts_with_get {
            get(&mut state, input, Id::NONE);
        } else {
            put(&mut state, true);
        }
        if answered {
            accept_all(&mut state)
        } else {
            drop(sent(&mut state))
        }
        state.disconnected();
        put(&mut state, true);
        let early = commits_early.then(|| state.commit());
        assert_eq!(arrive(&mut state, 2, "QM2").holds, []);
        let commit = early.unwrap_or_else(|| state.commit());
        assert_eq!(state.hello().holds, [], "a hold means nothing at another queue manager");
        welcome(&mut state, "QM2");
        for (number, call) in sent(&mut state) {
            assert!(!matches!(call, Call::Commit(_)));
            accept(&mut state, number);
        }
        assert_eq!(outcome(&mut state, commit), Err(Reason::BACKED_OUT));
        let next = [put(&mut state, true), state.commit()];
        accept_all(&mut state);
        assert_eq!(next.map(|number| outcome(&mut state, number)), [Ok(()), Ok(())]);
    }
}

#[test]
fn a_hello_that_is_not_welcomed_leaves_the_old_session_whole() {
    let (mut state, input) = session();
    get(&mut state, input, Id::NONE);
    let commit = state.commit();
    sent(&mut state);
    state.hello_as(Newcomer { id: 2, ..Newcomer::default() });
    let hello = state.hello();
    assert_eq!((hello.session, hello.holds.len(), &*hello.queue_manager), (wide_bytes(1), 1, "QM1"));
    welcome(&mut state, "QM1");
    assert_eq!(numbers_sent(&mut state), [commit]);
}

#[test]
fn read_ahead_is_dropped_and_a_binding_is_kept() {
    let (mut state, input) = session();
    let output = state.open_output("OUT", Target::default());
    let target = Target { bound_to: "QM3".into(), ..Target::default() };
    sent(&mut state);
    tell(
        &mut state,
        Event::Opened(Box::new(Opened { number: output, target: Some(target.clone()), ..Opened::default() })),
    );
    deliver(&mut state, input, Id::NONE);
    assert_eq!(arrive(&mut state, 2, "QM2").handles[1].target.as_deref(), Some(&target));
    assert_eq!(state.take(input), None);
    state.put_through(output, Message::new(""), false, None);
    assert!(matches!(&sent(&mut state)[..], [(_, Call::Put(put))] if put.target.as_deref() == Some(&target)));
}

/// A handle that the queue manager has answered with the queue `MADE`.
fn anchored(state: &mut SessionState, open: Open) -> u64 {
    let number = state.open_as(open, OpenOptions::default());
    sent(state);
    tell(state, Event::Opened(Box::new(Opened { number, queue: "MADE".into(), anchors: true, ..Opened::default() })));
    number
}

fn failure_of_get(state: &mut SessionState, handle: u64) -> Reason {
    let Poll::Ready(Err(refusal)) = state.poll_get(handle, &GetOptions::default(), true) else { panic!() };
    refusal.reason()
}

#[test]
fn what_ends_with_its_handle_is_made_again_and_the_rest_fails_clearly() {
    let (mut state, input) = session();
    let subscribe = |durable| Some(Box::new(Subscribe { topic: "a/#".into(), durable, ..Subscribe::default() }));
    let temporary = anchored(&mut state, Open { queue: "MODEL".into(), ..Open::default() });
    let passing = anchored(&mut state, Open { subscribe: subscribe(false), ..Open::default() });
    let durable = anchored(&mut state, Open { subscribe: subscribe(true), ..Open::default() });
    let hello = arrive(&mut state, 2, "QM2");
    assert_eq!(Vec::from_iter(hello.handles.iter().map(|open| open.handle)), [input]);
    assert!(state.poll_get(temporary, &GetOptions::default(), true).is_pending());
    let [(_, Call::Open(queue)), (_, Call::Open(subscription))] = &sent(&mut state)[..] else { panic!() };
    assert_eq!((queue.handle, &*queue.queue, &*queue.dynamic_name), (temporary, "MODEL", "MADE"));
    assert_eq!((&*subscription.queue, &subscription.subscribe), ("", &subscribe(false)));
    let refusal = Some(Reason::NOT_AUTHORIZED.into());
    tell(&mut state, Event::Refused(Refused { number: passing, refusal, transient: false }));
    assert_eq!(failure_of_get(&mut state, passing), Reason::RECONNECT_FAILED);
    assert_eq!(failure_of_get(&mut state, durable), Reason::RECONNECT_Q_MGR_REQD);
}
