//! Large messages and units of work, and sessions that take more than their share.

use bytes::Bytes;
use keelmq_model::{Publication, Reason, Target};

use super::calls::NO_WAIT;
use super::world::{Step, World};
use super::{Seed, seeds};

const MEBIBYTE: usize = 1 << 20;

fn world() -> (World, usize) {
    let (mut world, session) = World::with_queues();
    for object in ["QMGR", "QLOCAL(A)"] {
        world.mqsc(session, &format!("ALTER {object} MAXMSGL(104857600)")).unwrap();
    }
    (world, session)
}

/// No two parts of it are alike.
fn body(label: u8, size: usize) -> Bytes {
    let mut body = vec![label; size];
    body.iter_mut().step_by(4099).zip(0..).for_each(|(byte, count): (_, usize)| *byte = (count % 251) as u8 ^ label);
    body.into()
}

fn assert_holds(world: &mut World, session: usize, bodies: &[Bytes]) {
    let input = world.open(session, "A");
    for expected in bodies {
        assert!(world.get_with(input, NO_WAIT).unwrap().unwrap().body == expected);
    }
    assert_eq!(world.get(input), "-");
    world.commit(session).unwrap();
    assert_eq!(world.depth(session, "A"), 0);
    world.assert_replicas_equal();
    assert!(world.contents(0).0.iter().all(|(key, _)| !key.starts_with(b"p")), "parts are left over");
}

#[test]
fn small_puts_of_other_sessions_overtake_a_large_one() {
    for in_unit in [false, true] {
        let ((mut world, large), bodies) = (world(), [body(1, 10), body(2, 12 * MEBIBYTE), body(3, 10)]);
        let small = world.connect();
        world.state(large).put("A", bodies[1].clone().into(), in_unit, None);
        world.state(large).commit();
        world.start_send(large, "A", bodies[2].clone());
        world.run(|step| step != Step::Commit);
        world.start_send(small, "A", bodies[0].clone());
        world.settle();
        assert!(world.log.iter().all(|entry| entry.len() < 2 * MEBIBYTE));
        assert_holds(&mut world, small, &bodies);
    }
}

#[test]
fn the_whole_of_a_large_message_counts_and_its_own_session_can_get_it() {
    let ((mut world, session), large) = (world(), body(1, 6 * MEBIBYTE));
    assert_eq!(world.send(session, "B", large.clone()), Err(Reason::MSG_TOO_BIG_FOR_Q));
    let input = world.open(session, "A");
    world.put(session, "A", large.clone()).unwrap();
    assert!(world.get_with(input, NO_WAIT).unwrap().unwrap().body == large);
    world.commit(session).unwrap();
    world.close(input);
    assert_holds(&mut world, session, &[]);
    world.mqsc(session, "ALTER QMGR MAXMSGL(4194304)").unwrap();
    assert_eq!(world.send(session, "A", large), Err(Reason::MSG_TOO_BIG_FOR_Q_MGR));
}

#[test]
fn a_subscription_that_comes_during_a_large_retained_publication_gets_it() {
    let (mut world, session) = world();
    world.mqsc(session, "ALTER QLOCAL(B) MAXMSGL(104857600)").unwrap();
    world.mqsc(session, "DEFINE SUB(FIRST) TOPICSTR('t') DEST(B)").unwrap();
    let publisher = world.connect();
    let publication = Publication { topic: "t".into(), retain: true, ..Publication::default() };
    let target = Target { publication: Some(publication), ..Target::default() };
    world.state(publisher).put_to("", Some(target), body(1, 8 * MEBIBYTE).into(), false, None);
    world.run(|step| step != Step::Commit);
    world.mqsc(session, "DEFINE SUB(LATE) TOPICSTR('t') DEST(A)").unwrap();
    assert_eq!([world.depth(session, "A"), world.depth(session, "B")], [1, 1]);
}

#[test]
fn a_large_put_that_is_abandoned_leaves_nothing() {
    let (mut world, session) = world();
    let other = world.connect();
    world.start_send(other, "A", body(1, 8 * MEBIBYTE));
    world.run(|step| step != Step::Commit);
    world.take(Step::Commit);
    world.checkpoint_all();
    world.go_away(other);
    world.settle();
    assert_holds(&mut world, session, &[]);
}

#[test]
fn too_much_behind_a_large_put_ends_its_staging_and_keeps_the_order() {
    let ((mut world, session), bodies) = (
        world(),
        [(1, 8 * MEBIBYTE), (2, 64 * MEBIBYTE), (3, 64 * MEBIBYTE), (4, 10)].map(|(label, size)| body(label, size)),
    );
    bodies.iter().for_each(|body| _ = world.start_send(session, "A", body.clone()));
    world.run(|step| step != Step::Commit);
    world.settle();
    assert!(world.log.iter().any(|entry| entry.len() > 64 * MEBIBYTE));
    assert_holds(&mut world, session, &bodies);
}

#[test]
fn large_messages_arrive_once_and_whole_whatever_interrupts_them() {
    let bodies = [(1, 6 * MEBIBYTE), (2, 100), (3, 3 * MEBIBYTE), (4, 100), (5, 3 * MEBIBYTE), (6, 5 * MEBIBYTE + 1)];
    let bodies = bodies.map(|(label, size)| body(label, size));
    for seed in seeds(25) {
        let (_seed, mut random, (mut world, session)) = (Seed(seed), fastrand::Rng::with_seed(seed), world());
        for (index, body) in bodies.iter().enumerate() {
            world.state(session).put("A", body.clone().into(), (2..5).contains(&index), None);
            if index == 4 {
                world.state(session).commit();
            }
        }
        for _ in 0..150 {
            let (steps, member) = (world.steps(), random.usize(..3));
            match random.u8(..100) {
                0 => world.cut(session),
                1 if world.engine().is_active() => world.fail_over(random.usize(..3)),
                2..12 if member != world.active => world.restart(member),
                12..22 => world.catch_up(member),
                22..45 => world.advance_checkpoint(member),
                _ => random.choice(steps).into_iter().for_each(|step| world.take(step)),
            }
        }
        world.settle();
        // So that what is read comes from a member that may have restarted in the middle.
        world.fail_over(0);
        world.settle();
        assert_holds(&mut world, session, &bodies);
    }
}

#[test]
fn units_that_never_end_leave_room_for_small_ones() {
    let (mut world, session) = world();
    for size in [32 * MEBIBYTE, MEBIBYTE, 64 << 10] {
        let body = body(1, size);
        let reasons = [(); 3].map(|()| {
            let hog = world.connect();
            std::iter::repeat_with(|| world.put(hog, "A", body.clone())).find_map(Result::err).unwrap()
        });
        assert_eq!(reasons[2], Reason::RESOURCE_PROBLEM);
    }
    world.put(session, "B", body(2, 64 << 10)).unwrap();
    world.commit(session).unwrap();
}

#[test]
fn a_clogged_session_gets_nothing_until_it_has_drained() {
    let (mut world, session) = world();
    let consumer = world.connect();
    let (input, wire) = (world.consume(consumer, "A"), world.clients[consumer].wire.unwrap());
    world.engine().set_clogged(wire, true);
    world.fill(session, "A", "one");
    assert_eq!(world.get(input), "waits");
    world.engine().set_clogged(wire, false);
    world.poll();
    assert_eq!(world.get(input), "one");
}
