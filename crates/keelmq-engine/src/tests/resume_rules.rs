//! The twelve rules of resumption, numbered as in docs/architecture.md.

use std::task::Poll;

use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::{ClientFrame, Commit, Hello, Put, Reason, Request};

use super::calls::{NO_WAIT, text};
use super::world::{Step, World};
use crate::ConnectionId;

fn not_commit(step: Step) -> bool {
    step != Step::Commit
}

/// Everything but the answers' way back.
fn unanswered(step: Step) -> bool {
    !matches!(step, Step::ToClient(_))
}

fn events(world: &mut World, wire: ConnectionId) -> Vec<Event> {
    world.settle();
    let frames = world.wires.get_mut(&wire).unwrap().down.drain(..).flatten();
    frames.flat_map(|frame| frame.responses).filter_map(|response| response.event).collect()
}

fn request(world: &mut World, wire: ConnectionId, number: u64, call: Call) {
    let frame = ClientFrame { requests: vec![Request { number, call: Some(call) }], ..ClientFrame::default() };
    world.wires.get_mut(&wire).unwrap().up.push_back(Some(frame));
}

#[test]
fn rule_1_hellos_frames_and_closes_of_another_epoch_are_ignored() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "B", "held");
    let input = world.open(session, "B");
    assert_eq!(world.get(input), "held");
    let send = world.start_send(session, "A", "once");
    world.take(Step::Send(session));
    let late_frames = world.clients[session].wire.unwrap();
    world.cut(session);
    world.take(Step::Connect(session));
    let late_hello = world.clients[session].wire.unwrap();
    world.cut(session);
    world.run(|step| step != Step::ToMember(late_frames) && step != Step::ToMember(late_hello));
    let current = world.clients[session].wire;

    world.wait(5000);
    assert_eq!(world.clients[session].wire, current);
    assert_eq!(world.outcome(session, send), Ok(()));
    assert_eq!(world.commit(session), Ok(()));
    assert_eq!((world.drain("A"), world.drain("B")), ("once".into(), "".into()));
}

#[test]
fn rule_1_only_the_opener_can_resume() {
    let (mut world, session) = World::with_queues();
    let hello = world.state(session).hello();
    let wire = world.new_wire(Hello { secret: vec![7; 16].into(), ..hello });
    assert!(
        matches!(&events(&mut world, wire)[..], [Event::Rejected(refusal)] if refusal.reason() == Reason::NOT_AUTHORIZED)
    );
}

#[test]
fn rule_2_a_resume_is_answered_behind_earlier_proposals_with_their_outcomes() {
    let (mut world, session) = World::with_queues();
    let [accepted, refused] = ["A", "MISSING"].map(|queue| world.start_send(session, queue, "x"));
    world.run(not_commit);
    world.cut(session);
    world.run(|step| matches!(step, Step::ToMember(_)));
    world.run(not_commit);
    assert!(!world.state(session).is_connected());

    world.run(unanswered);
    let wire = world.clients[session].wire.unwrap();
    let Some(Event::Welcome(welcome)) = &world.wires[&wire].down[0].as_ref().unwrap().responses[0].event else {
        panic!()
    };
    assert_eq!((welcome.last_logged, welcome.refusals.len(), welcome.refusals[0].number), (refused, 1, refused));
    assert_eq!(world.outcome(session, accepted), Ok(()));
    assert_eq!(world.outcome(session, refused), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(world.drain("A"), "x");
}

#[test]
fn rule_3_a_resume_replaces_holds_and_buffered_puts() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "taken ahead");
    let input = world.consume(session, "A");
    assert_eq!(world.get(input), "taken");
    world.put(session, "B", "buffered").unwrap();
    world.cut(session);
    world.settle();
    assert_eq!(world.drain("A"), "ahead");
    world.commit(session).unwrap();
    assert_eq!((world.drain("A"), world.drain("B")), ("".into(), "buffered".into()));
}

#[test]
fn rule_3_a_hold_of_an_ended_unit_is_ignored() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "x");
    let input = world.open(session, "A");
    assert_eq!(world.get(input), "x");
    world.state(session).backout();
    world.run(unanswered);
    world.cut(session);
    world.fail_over(0);
    assert_eq!(world.drain("A"), "x'");
}

#[test]
fn rule_4_every_put_of_an_unfinished_unit_is_resent_and_keeps_its_place() {
    let (mut world, session) = World::with_queues();
    let other = world.connect();
    world.mqsc(session, "ALTER QLOCAL(A) MAXDEPTH(1)").unwrap();
    world.put(session, "A", "accepted").unwrap();
    // This takes the last logged number past the put's.
    world.send(session, "B", "plain").unwrap();
    world.go_away(session);
    world.fail_over(0);
    world.send(other, "A", "meanwhile").unwrap();
    world.come_back(session);
    assert_eq!(world.commit(session), Ok(()));
    assert_eq!((world.drain("A"), world.drain("B")), ("meanwhile accepted".into(), "plain".into()));
}

#[test]
fn rule_4_unsettled_requests_are_resent_in_order_with_the_same_ids() {
    for surviving in 0..=3 {
        let (mut world, session) = World::with_queues();
        let ids = ["1", "2", "3"].map(|body| {
            let (_, id) = world.state(session).put("A", body.into(), false, None);
            world.run(not_commit);
            id
        });
        world.fail_over(surviving);
        let input = world.open(session, "A");
        assert_eq!(ids.map(|_| world.get_with(input, NO_WAIT).unwrap().unwrap().id()), ids);
        assert_eq!(world.get(input), "-");
    }
}

#[test]
fn rule_5_a_commit_omits_a_refused_put_only_if_the_application_saw_the_refusal() {
    let (mut world, session) = World::with_queues();
    world.put(session, "A", "kept").unwrap();
    assert_eq!(world.put(session, "MISSING", "x"), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(world.commit(session), Ok(()));

    world.put(session, "A", "half").unwrap();
    world.start_put(session, "MISSING", "x");
    world.settle();
    assert_eq!(world.commit(session), Err(Reason::BACKED_OUT));
    assert_eq!(world.drain("A"), "kept");
}

#[test]
fn rule_5_the_same_message_delivered_again_is_another_hold() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "x");
    let input = world.open(session, "A");
    assert_eq!(world.get(input), "x");
    let old_hold = world.state(session).hello().holds[0].hold.unwrap();
    world.go_away(session);
    world.wait(1000);
    world.come_back(session);
    assert_eq!(world.commit(session), Err(Reason::BACKED_OUT));
    assert_eq!(world.get(input), "x'");

    let wire = world.clients[session].wire.take().unwrap();
    world.clients[session].away = true;
    request(&mut world, wire, 1000, Call::Commit(Commit { holds: vec![old_hold], ..Commit::default() }));
    assert!(matches!(&events(&mut world, wire)[..], [Event::Refused(_)]));
    assert_eq!(world.drain("A"), "x'");
}

#[test]
fn rule_6_a_message_is_free_again_only_once_a_record_is_applied() {
    for cause in ["backout", "failed commit", "release"] {
        let (mut world, session) = World::with_queues();
        let other = world.connect();
        world.fill(session, "A", "x");
        let [input, waiting] = [session, other].map(|client| world.open(client, "A"));
        assert_eq!(world.get(input), "x");
        assert!(world.try_get(waiting, Default::default(), true).is_pending());
        match cause {
            "backout" => _ = world.state(session).backout(),
            "failed commit" => _ = (world.start_put(session, "MISSING", "y"), world.state(session).commit()),
            _ => {
                world.go_away(session);
                world.settle();
                world.pass_time(1000);
            }
        }
        world.run(not_commit);
        assert!(world.poll_get(waiting, Default::default(), true).is_pending(), "{cause}");
        assert_eq!(world.get(waiting), if cause == "failed commit" { "x" } else { "x'" });
    }
}

#[test]
fn rule_7_a_void_hold_is_never_reinstated_even_if_its_message_is_free() {
    for fail_over in [false, true] {
        let (mut world, session) = World::with_queues();
        world.fill(session, "A", "x");
        let input = world.open(session, "A");
        assert_eq!(world.get(input), "x");
        world.put(session, "B", "reply").unwrap();
        world.go_away(session);
        world.wait(1000);
        if fail_over {
            world.fail_over(0);
        }
        world.come_back(session);
        assert_eq!(world.commit(session), Err(Reason::BACKED_OUT));
        assert_eq!((world.drain("A"), world.drain("B")), ("x'".into(), "".into()));
    }
}

#[test]
fn rule_8_a_get_outside_syncpoint_is_handed_over_once_its_removal_is_confirmed() {
    for surviving in [0, 1] {
        let (mut world, session) = World::with_queues();
        world.fill(session, "A", "x y");
        world.put(session, "B", "open unit").unwrap();
        let input = world.open(session, "A");
        for _ in 0..3 {
            assert!(world.poll_get(input, NO_WAIT, false).is_pending());
            world.run(not_commit);
        }
        assert_eq!(world.proposed.len(), 1);
        world.fail_over(surviving);
        let Poll::Ready(Ok(Some(message))) = world.try_get(input, NO_WAIT, false) else { panic!() };
        assert_eq!(text(&message), "x");
        world.backout(session);
        assert_eq!((world.drain("A"), world.drain("B")), ("y".into(), "".into()));
    }
}

#[test]
fn rule_9_read_ahead_is_withheld_while_a_unit_ends_and_discarded_if_it_is_undone() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "1 2 3 4");
    let input = world.consume(session, "A");
    assert_eq!([world.get(input), world.get(input)], ["1", "2"]);
    world.start_put(session, "MISSING", "x");
    let commit = world.state(session).commit();
    assert!(world.state(session).take(input.1).is_none());
    assert_eq!(world.outcome(session, commit), Err(Reason::BACKED_OUT));
    assert!(world.state(session).take(input.1).is_none());

    assert_eq!(world.get(input), "1");
    world.cut(session);
    assert!(world.state(session).take(input.1).is_none());
    assert_eq!(world.get(input), "2");
    world.backout(session);
    assert_eq!(world.drain("A"), "1' 2' 3 4");
}

#[test]
fn rule_10_outcomes_are_known_until_expiry_whose_timer_restarts_with_each_leadership() {
    const MOST_OF_AN_HOUR: u64 = 3_500_000;
    for (failover, expected) in [(true, Ok(())), (false, Err(Reason::CALL_INTERRUPTED))] {
        let (mut world, session) = World::with_queues();
        let send = world.start_send(session, "A", "x");
        world.run(unanswered);
        let first_hello = Hello { epoch: 1, welcomed_epoch: 0, ..world.state(session).hello() };
        world.go_away(session);
        world.come_back(session);
        let later = world.start_send(session, "A", "y");
        world.run(unanswered);
        world.go_away(session);
        world.wait(1000);
        world.wait(MOST_OF_AN_HOUR);
        if failover {
            world.fail_over(0);
        }
        world.wait(MOST_OF_AN_HOUR);
        // Expiry is final, even if a stray first hello opens the session again.
        world.new_wire(first_hello);
        world.settle();
        world.come_back(session);
        assert_eq!((world.outcome(session, send), world.outcome(session, later)), (Ok(()), expected));
        assert_eq!(world.drain("A"), "x y");
    }
}

#[test]
fn rule_11_refusals_are_logged_in_request_order() {
    let (mut world, session) = World::with_queues();
    let other = world.connect();
    world.mqsc(session, "ALTER QLOCAL(A) PUT(DISABLED)").unwrap();
    let refused = world.start_send(session, "A", "refused");
    world.start_put(session, "A", "refused too");
    let commit = world.state(session).commit();
    let accepted = world.start_send(session, "B", "accepted");
    world.run(unanswered);
    world.go_away(session);
    world.fail_over(0);
    world.mqsc(other, "ALTER QLOCAL(A) PUT(ENABLED)").unwrap();
    world.come_back(session);
    let outcomes = [refused, commit, accepted].map(|number| world.outcome(session, number));
    assert_eq!(outcomes, [Err(Reason::PUT_INHIBITED), Err(Reason::BACKED_OUT), Ok(())]);
    assert_eq!((world.drain("A"), world.drain("B")), ("".into(), "accepted".into()));
}

#[test]
fn rule_12_a_new_active_member_waits_for_known_consumers() {
    for stored in [false, true] {
        let (mut world, slow) = World::with_queues();
        let quick = world.connect();
        world.fill(slow, "A", "1 2 3");
        let [slow_input, quick_input] = [slow, quick].map(|client| world.open(client, "A"));
        assert_eq!([world.get(slow_input), world.get(quick_input)], ["1", "2"]);
        // A hold outlasts its handle.
        world.close(slow_input);
        if stored {
            world.checkpoint_all();
        }
        world.go_away(slow);
        world.fail_over(0);
        assert_eq!((world.send(quick, "A", "4"), world.commit(quick)), (Ok(()), Ok(())));
        world.wait(999);
        assert_eq!(world.get(quick_input), "waits");
        world.come_back(slow);
        assert_eq!((world.get(quick_input), world.commit(slow)), ("3".into(), Ok(())));
    }
}

#[test]
fn rule_12_a_consumer_that_never_returns_stalls_its_queue_once() {
    let (mut world, gone) = World::with_queues();
    let late = world.connect();
    world.fill(gone, "A", "1 2");
    let [gone_input, late_input] = [gone, late].map(|client| world.open(client, "A"));
    assert_eq!(world.get(gone_input), "1");
    [gone, late].into_iter().for_each(|client| world.go_away(client));
    world.fail_over(0);
    world.wait(900);
    // The grace counts from the last consumer that did return.
    world.come_back(late);
    world.wait(900);
    assert_eq!(world.get(late_input), "waits");
    world.wait(100);
    assert_eq!(world.get(late_input), "1");
    world.fail_over(0);
    assert_eq!(world.get(late_input), "2");
}

#[test]
fn after_an_unexplained_close_only_new_consumers_wait() {
    let (mut world, crashed) = World::with_queues();
    let [old, restarted] = [(); 2].map(|()| world.connect());
    world.fill(old, "A", "1 2 3");
    let [crashed_input, old_input] = [crashed, old].map(|client| world.open(client, "A"));
    assert_eq!(world.get(crashed_input), "1");
    world.go_away(crashed);
    world.settle();
    let new_input = world.open(restarted, "A");
    assert_eq!([world.get(old_input), world.get(new_input)], ["2", "waits"]);
    world.wait(1000);
    assert_eq!(world.get(new_input), "1'");
}

#[test]
fn a_client_that_hears_no_answers_cannot_keep_its_holds_by_trying() {
    let (mut world, deaf) = World::with_queues();
    world.fill(deaf, "A", "x");
    let input = world.open(deaf, "A");
    assert_eq!(world.get(input), "x");
    for _ in 0..12 {
        world.cut(deaf);
        world.run(unanswered);
        world.pass_time(500);
    }
    assert_eq!(world.commit(deaf), Err(Reason::BACKED_OUT));
    assert_eq!(world.drain("A"), "x'");
}

#[test]
fn a_deliberate_disconnect_releases_at_once() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "1 2");
    let input = world.consume(session, "A");
    assert_eq!(world.get(input), "1");
    world.state(session).close();
    assert_eq!(world.drain("A"), "1' 2");
}

#[test]
fn a_logged_request_that_is_sent_again_is_rejected() {
    let (mut world, session) = World::with_queues();
    let number = world.start_send(session, "A", "x");
    world.outcome(session, number).unwrap();
    world.go_away(session);
    let hello = world.state(session).hello();
    let wire = world.new_wire(hello);
    world.settle();
    request(&mut world, wire, number, Call::Put(Put { queue: "A".into(), ..Put::default() }));
    assert!(matches!(&events(&mut world, wire)[..], [Event::Welcome(_), Event::Rejected(_)]));
    assert_eq!(world.drain("A"), "x");
}

#[test]
fn an_entry_behind_a_lost_one_is_skipped_and_ends_the_incarnation() {
    let (mut world, session) = World::with_queues();
    for body in ["1", "2"] {
        world.start_send(session, "A", body);
        world.run(not_commit);
    }
    world.proposed.pop_front();
    world.take(Step::Commit);
    assert!(!world.engine().is_active());
    world.fail_over(0);
    assert_eq!(world.drain("A"), "1 2");
}

#[test]
fn no_message_and_inquiries_are_answered_only_after_confirmation() {
    let (mut world, session) = World::with_queues();
    let input = world.open(session, "A");
    let display = world.state(session).command(keelmq_mqsc::command("DISPLAY QMGR").unwrap());
    assert!(world.poll_get(input, NO_WAIT, true).is_pending());
    world.run(|step| step != Step::Confirm);
    assert!(world.poll_get(input, NO_WAIT, true).is_pending());
    assert!(world.state(session).poll_outcome(display).is_pending());
    assert_eq!((world.get(input), world.outcome(session, display)), ("-".into(), Ok(())));
}
