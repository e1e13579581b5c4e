//! What applications see of local queues.

use std::task::Poll;
use std::time::Duration;

use keelmq_client::{GetOptions, OpenOptions};
use keelmq_model::{Descriptor, Id, Message, Reason};

use super::calls::{NO_WAIT, text};
use super::world::{Step, World};

#[test]
fn higher_priorities_go_first_unless_the_queue_is_fifo() {
    let (mut world, session) = World::with_queues();
    world.mqsc(session, "ALTER QLOCAL(B) MSGDLVSQ(FIFO)").unwrap();
    for (body, priority) in [("low", 1), ("high", 9), ("middle", 5), ("higher", 12)] {
        for queue in ["A", "B"] {
            world.send(session, queue, Message::text(body).with_priority(priority)).unwrap();
        }
        if priority == 9 {
            world.checkpoint_all();
        }
    }
    assert_eq!(
        (world.drain("A"), world.drain("B")),
        ("high higher middle low".into(), "low high middle higher".into())
    );
}

#[test]
fn depth_counts_uncommitted_puts_but_not_uncommitted_gets() {
    let (mut world, session) = World::with_queues();
    world.mqsc(session, "ALTER QLOCAL(A) MAXDEPTH(2)").unwrap();
    world.fill(session, "A", "1");
    world.put(session, "A", "2").unwrap();
    assert_eq!((world.depth(session, "A"), world.put(session, "A", "3")), (2, Err(Reason::Q_FULL)));
    let other = world.connect();
    let (input, others) = (world.open(session, "A"), world.open(other, "A"));
    assert_eq!([world.get(input), world.get(others)], ["1", "-"]);
    assert_eq!((world.depth(session, "A"), world.put(session, "A", "3")), (1, Ok(())));
    world.commit(session).unwrap();
    assert_eq!(world.drain("A"), "2 3");
}

#[test]
fn a_bad_put_is_refused_at_the_put() {
    let (mut world, session) = World::with_queues();
    world.mqsc(session, "ALTER QLOCAL(A) MAXMSGL(4)").unwrap();
    world.mqsc(session, "ALTER QMGR MAXMSGL(32768)").unwrap();
    let with = |change: fn(&mut Descriptor)| Message::new("").with(change);
    for (queue, message, reason) in [
        ("A", Message::new("12345"), Reason::MSG_TOO_BIG_FOR_Q),
        ("B", Message::new(vec![0; 32769]), Reason::MSG_TOO_BIG_FOR_Q_MGR),
        ("a b", Message::new(""), Reason::OBJECT_NAME_ERROR),
        ("A", with(|it| it.message_type = 3), Reason::MSG_TYPE_ERROR),
        ("A", with(|it| it.message_type = 1), Reason::MISSING_REPLY_TO_Q),
        ("A", with(|it| it.expiry_ms = Some(0)), Reason::EXPIRY_ERROR),
        ("A", with(|it| it.report = 0x4), Reason::REPORT_OPTIONS_ERROR),
        ("A", with(|it| it.sequence_number = Some(0)), Reason::MSG_SEQ_NUMBER_ERROR),
        ("A", with(|it| it.correlation_id = vec![1; 25].into()), Reason::MD_ERROR),
    ] {
        assert_eq!(world.put(session, queue, message), Err(reason));
    }
    assert_eq!((world.put(session, "A", "1234"), world.commit(session)), (Ok(()), Ok(())));
    assert_eq!(world.drain("A"), "1234");
}

#[test]
fn a_chain_stops_at_its_first_refusal_across_a_failover() {
    for surviving in 0..=4 {
        let (mut world, session) = World::with_queues();
        world.mqsc(session, "ALTER QLOCAL(A) MAXMSGL(1)").unwrap();
        world.state(session).start_chain();
        let numbers = ["1", "too long", "3", "4"].map(|body| {
            let number = world.start_send(session, "A", body);
            world.run(|step| step != Step::Commit);
            number
        });
        world.fail_over(surviving);
        assert_eq!(numbers.map(|number| world.outcome(session, number).is_ok()), [true, false, false, false]);
        assert_eq!(world.drain("A"), "1");
    }
}

#[test]
fn a_send_that_the_library_refuses_does_not_stop_those_before_it() {
    let (mut world, session) = World::with_queues();
    world.state(session).start_chain();
    let too_long = Message::new("").with(|descriptor| descriptor.format = "x".repeat(5000));
    let numbers = ["1".into(), too_long, "3".into()].map(|message| world.start_send(session, "A", message));
    world.fail_over(0);
    assert_eq!(numbers.map(|number| world.outcome(session, number).is_ok()), [true, false, false]);
}

#[test]
fn a_unit_of_work_stops_at_maxumsgs_and_read_ahead_does_not_count() {
    let (mut world, session) = World::with_queues();
    world.mqsc(session, "ALTER QMGR MAXUMSGS(3)").unwrap();
    world.fill(session, "A", "1 2 3 4 5 6");
    let input = world.consume(session, "A");
    assert_eq!((world.get(input), world.put(session, "B", "x")), ("1".into(), Ok(())));
    world.commit(session).unwrap();
    assert_eq!([(); 4].map(|()| world.get(input)), ["2", "3", "4", "2024"]);
    assert_eq!(world.put(session, "B", "y"), Err(Reason::SYNCPOINT_LIMIT_REACHED));
    world.commit(session).unwrap();
    assert_eq!(world.get(input), "5");
}

#[test]
fn disabling_gets_ends_those_that_wait() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "x");
    let flowing = world.consume(session, "A");
    assert_eq!(world.get(flowing), "x");
    let matching = GetOptions::default().correlation_id(Id::new("c").unwrap());
    let gets = [(flowing, GetOptions::default()), (world.open(session, "A"), matching)];
    assert!(gets.iter().all(|(input, options)| world.try_get(*input, *options, true).is_pending()));
    world.mqsc(session, "ALTER QLOCAL(A) GET(DISABLED)").unwrap();
    assert!(gets.iter().all(|(input, options)| world.get_with(*input, *options) == Err(Reason::GET_INHIBITED)));
}

#[test]
fn an_exclusive_open_lasts_through_a_failover_and_ends_with_its_session() {
    let (mut world, owner) = World::with_queues();
    let other = world.connect();
    let exclusive = OpenOptions::default().exclusive();
    let shared = world.open(other, "A");
    assert_eq!(world.open_with(owner, "A", exclusive.clone()), Err(Reason::OBJECT_IN_USE));
    world.close(shared);
    let input = world.open_with(owner, "A", exclusive.clone()).unwrap();
    assert_eq!(world.open_with(owner, "A", OpenOptions::default()), Err(Reason::OBJECT_IN_USE));
    world.go_away(owner);
    world.fail_over(0);
    let attempt = world.state(other).open("A", OpenOptions::default());
    world.settle();
    assert!(matches!(world.state(other).poll_outcome(attempt), Poll::Ready(Err(failure)) if failure.transient));
    world.wait(1000);
    world.open(other, "A");
    world.come_back(owner);
    assert_eq!(world.get(input), "2042");
}

#[test]
fn a_get_matches_ids_in_memory_in_the_store_and_on_arrival() {
    let (mut world, session) = World::with_queues();
    let [red, blue] = ["red", "blue"].map(|name| Id::new(name).unwrap());
    let send = |world: &mut World, body: &str, id| {
        let (number, message_id) =
            world.state(session).put("A", Message::text(body).with_correlation_id(id), false, None);
        world.outcome(session, number).map(|()| message_id).unwrap()
    };
    let ids = [("1", red), ("2", blue), ("3", red)].map(|(body, id)| send(&mut world, body, id));
    world.checkpoint_all();
    send(&mut world, "4", blue);
    let input = world.open(session, "A");
    let mut get = |options| world.get_with(input, options).unwrap().map(|message| text(&message)).unwrap_or_default();
    assert_eq!(get(NO_WAIT.message_id(ids[2]).correlation_id(blue)), "");
    assert_eq!(get(NO_WAIT.message_id(ids[2])), "3");
    assert_eq!([(); 3].map(|()| get(NO_WAIT.correlation_id(blue))), ["2", "4", ""]);

    let waiting = GetOptions::default().correlation_id(blue);
    assert!(world.try_get(input, waiting, true).is_pending());
    send(&mut world, "5", red);
    send(&mut world, "6", blue);
    assert_eq!(text(&world.get_with(input, waiting).unwrap().unwrap()), "6");
    world.commit(session).unwrap();
    assert_eq!(world.drain("A"), "1 5");
}

#[test]
fn a_wait_ends_on_time() {
    let (mut world, session) = World::with_queues();
    let input = world.open(session, "A");
    let options = Duration::from_millis(500).into();
    assert!(world.try_get(input, options, true).is_pending());
    world.wait(499);
    assert!(world.try_get(input, options, true).is_pending());
    world.wait(1);
    assert_eq!(world.get_with(input, options), Ok(None));
}

#[test]
fn a_get_without_a_wait_sees_the_sends_before_it() {
    let (mut world, session) = World::with_queues();
    let input = world.open(session, "A");
    world.start_send(session, "A", "x");
    assert!(world.poll_get(input, NO_WAIT, true).is_pending());
    world.run(|step| step != Step::Commit);
    assert_eq!(world.get(input), "x");
}

#[test]
fn a_cancelled_get_gives_back_what_was_on_its_way() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "x");
    let input = world.open(session, "A");
    assert!(world.poll_get(input, NO_WAIT, true).is_pending());
    world.run(|step| !matches!(step, Step::ToClient(_)));
    world.state(session).cancel_get(input.1);
    assert_eq!((world.drain("A"), world.get(input)), ("x".into(), "-".into()));
}

#[test]
fn a_cancelled_receive_that_nobody_collects_is_put_back() {
    for (close_session, settled) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut world, session) = World::with_queues();
        world.fill(session, "A", "x");
        let input = world.open(session, "A");
        for _ in 0..2 {
            assert!(world.poll_get(input, NO_WAIT, false).is_pending());
            world.run(|step| settled || step != Step::Commit);
        }
        world.state(session).cancel_get(input.1);
        if close_session {
            world.state(session).close()
        } else {
            world.close(input)
        }
        assert_eq!(world.drain("A"), "x");
    }
}

#[test]
fn reads_of_the_store_do_not_grow_with_the_matches_already_taken() {
    let (mut world, session) = World::with_queues();
    let id = Id::new("same").unwrap();
    (0..200).for_each(|_| world.send(session, "A", Message::text("x").with_correlation_id(id)).unwrap());
    world.checkpoint_all();
    let input = world.open(session, "A");
    assert!((0..200).all(|_| world.get_with(input, NO_WAIT.correlation_id(id)).unwrap().is_some()));
    assert!(world.reads <= 400, "{} reads", world.reads);
}

#[test]
fn brief_consumers_do_not_walk_a_deep_queue_into_memory() {
    let (mut world, session) = World::with_queues();
    world.page_bytes = usize::MAX;
    for _ in 0..40 {
        (0..1000).for_each(|_| _ = world.start_put(session, "A", ""));
        world.commit(session).unwrap();
    }
    world.checkpoint_all();
    for _ in 0..20 {
        let input = world.open(session, "A");
        assert_eq!((world.get(input), world.commit(session)), ("".into(), Ok(())));
        world.close(input);
    }
    assert!(world.furthest_read < 3 * 4096, "read as far as {}", world.furthest_read);
}

#[test]
fn a_backed_out_message_travels_alone() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "poison 2 3");
    let input = world.consume(session, "A");
    assert_eq!(world.get(input), "poison");
    world.backout(session);
    assert_eq!(world.get(input), "poison'");
    world.go_away(session);
    world.wait(1000);
    assert_eq!(world.drain("A"), "poison'' 2 3");
}

#[test]
fn consumers_take_turns() {
    let (mut world, session) = World::with_queues();
    let inputs = [(); 2].map(|()| world.connect()).map(|client| world.consume(client, "A"));
    assert!(inputs.iter().all(|input| world.try_get(*input, GetOptions::default(), true).is_pending()));
    world.fill(session, "A", "1 2");
    assert_eq!(inputs.map(|input| world.get(input)), ["1", "2"]);
    world.fill(session, "A", "3 4 5 6");
    assert_eq!(inputs.map(|input| [world.get(input), world.get(input)]), [["3", "5"], ["4", "6"]]);
}

#[test]
fn an_expired_message_is_never_delivered_even_if_the_next_members_clock_is_behind() {
    let (mut world, session) = World::with_queues();
    for (body, seconds) in [("short", 1), ("long", 60)] {
        world.send(session, "A", Message::text(body).with_expiry(Duration::from_secs(seconds))).unwrap();
    }
    world.wait(2000);
    world.fill(session, "B", "tick");
    world.skew_ms = -3_600_000;
    world.fail_over(0);
    let input = world.open(session, "A");
    world.wait(8000);
    let message = world.get_with(input, NO_WAIT).unwrap().unwrap();
    assert_eq!((text(&message), message.descriptor().expiry_ms), ("long".into(), Some(50_000)));
    assert_eq!(world.depth(session, "A"), 0);
}

#[test]
fn clearing_and_deleting_reach_stored_messages_and_wait_for_users() {
    let (mut world, session) = World::with_queues();
    world.fill(session, "A", "1 2");
    world.checkpoint_all();
    world.fill(session, "A", "3");
    let input = world.consume(session, "A");
    assert_eq!(world.get(input), "1");
    assert_eq!(world.mqsc(session, "CLEAR QLOCAL(A)").err(), Some(Reason::OBJECT_IN_USE));
    world.commit(session).unwrap();
    // In one entry with the close that gives the read-ahead back.
    world.state(session).close_handle(input.1);
    world.mqsc(session, "CLEAR QLOCAL(A)").unwrap();
    world.fill(session, "A", "4");
    world.checkpoint_all();
    assert_eq!(world.drain("A"), "4");

    world.fill(session, "A", "5");
    world.checkpoint_all();
    assert_eq!(world.mqsc(session, "DELETE QLOCAL(A)").err(), Some(Reason::Q_NOT_EMPTY));
    world.mqsc(session, "DELETE QLOCAL(A) PURGE").unwrap();
    world.mqsc(session, "DEFINE QLOCAL(A)").unwrap();
    assert_eq!((world.drain("A"), world.stored_messages()), ("".into(), Vec::new()));
    world.assert_replicas_equal();
}

#[test]
fn a_message_that_expires_in_read_ahead_is_not_handed_over() {
    let (mut world, session) = World::with_queues();
    for (body, seconds) in [("first", 60), ("brief", 1), ("lasting", 60)] {
        world.send(session, "A", Message::text(body).with_expiry(Duration::from_secs(seconds))).unwrap();
    }
    let input = world.consume(session, "A");
    assert_eq!(world.get(input), "first");
    world.wait(2000);
    world.state(session).advance(Duration::from_secs(2));
    let next = world.get_with(input, NO_WAIT).unwrap().unwrap();
    assert_eq!((text(&next).as_str(), next.descriptor().expiry_ms), ("lasting", Some(58_000)));
    world.commit(session).unwrap();
    assert_eq!(world.depth(session, "A"), 0);
}
