//! Quiescing, held delivery, idempotency keys, disk space and start-up scripts.

use std::time::Duration;

use keelmq_client::GetOptions;
use keelmq_model::operation::Action;
use keelmq_model::{Hello, IdempotencyKey, Reason};

use super::world::World;
use crate::{Engine, Room, restore_row};

fn send_once(
    world: &mut World,
    client: usize,
    queue: &str,
    key: impl Into<IdempotencyKey>,
    body: &str,
) -> keelmq_model::Id {
    let (number, id) = world.state(client).put(queue, body.into(), false, Some(key.into()));
    world.outcome(client, number).map(|()| id).unwrap()
}

#[test]
fn quiescing_lets_open_work_finish_and_lasts_through_a_failover() {
    let (mut world, worker) = World::with_queues();
    let polite = world.connect();
    world.state(polite).fail_if_quiescing = true;
    let waiting = world.open(polite, "B");
    assert!(world.try_get(waiting, GetOptions::default(), true).is_pending());
    world.put(polite, "A", "before").unwrap();
    world.operate(worker, Action::SetQuiescing(true));
    assert_eq!(world.get(waiting), "2161");
    world.fail_over(0);

    let [newcomer, operator] =
        [false, true].map(|administrative| world.add_client(Hello { administrative, ..Hello::default() }));
    world.settle();
    assert_eq!(world.state(newcomer).ended().map(|refusal| refusal.reason()), Some(Reason::Q_MGR_QUIESCING));
    assert_eq!(world.put(polite, "A", "after"), Err(Reason::Q_MGR_QUIESCING));
    assert_eq!(world.operate(operator, Action::Inquire(true)).condition.unwrap().open_units, 1);
    assert_eq!((world.commit(polite), world.send(worker, "A", "unasked")), (Ok(()), Ok(())));
    assert_eq!(world.operate(operator, Action::Inquire(true)).condition.unwrap().open_units, 0);
    world.operate(operator, Action::SetQuiescing(false));
    assert_eq!(world.drain("A"), "before unasked");
}

#[test]
fn a_key_puts_once_across_sessions_failovers_and_restarts_until_it_is_forgotten() {
    let (mut world, first) = World::with_queues();
    let id = send_once(&mut world, first, "A", "order-1", "original");
    send_once(&mut world, first, "A", IdempotencyKey::new("order-2").remembered_for(Duration::from_secs(5)), "brief");
    assert_eq!(world.drain("A"), "original brief");
    world.checkpoint_all();
    world.restart((world.active + 1) % 3);
    world.fail_over(0);
    world.wait(5000);

    let second = world.connect();
    assert_eq!(send_once(&mut world, second, "A", "order-1", "repeat"), id);
    send_once(&mut world, second, "A", "order-2", "forgotten");
    send_once(&mut world, second, "B", "order-1", "elsewhere");
    assert_eq!((world.drain("A"), world.drain("B")), ("forgotten".into(), "elsewhere".into()));
    world.wait(3_600_000);
    world.fill(second, "B", "tick");
    assert_eq!(world.engine().state.keys.len(), 0);
    world.assert_replicas_equal();
}

#[test]
fn a_key_counts_from_its_commit() {
    let (mut world, first) = World::with_queues();
    let second = world.connect();
    world.state(first).put("A", "backed out".into(), true, Some("key".into()));
    world.backout(first);
    for (client, body) in [(first, "first"), (second, "second")] {
        world.state(client).put("A", body.into(), true, Some("key".into()));
        world.state(client).commit();
    }
    world.settle();
    assert_eq!((world.depth(first, "A"), world.drain("A")), (1, "first".into()));
}

#[test]
fn a_filling_disk_stops_the_largest_queue_then_all_puts_but_never_gets() {
    let (mut world, session) = World::with_queues();
    world.send(session, "A", vec![b'x'; 5000]).unwrap();
    let mut send_to_all = |room| {
        world.engine().set_room(room);
        ["A", "B", "SYSTEM.DEAD.LETTER.QUEUE"].map(|queue| world.send(session, queue, "x").err().map(|reason| reason.0))
    };
    assert_eq!(send_to_all(Room::Bytes(1000)), [Some(2056), None, None]);
    assert_eq!(send_to_all(Room::DeadLettersOnly), [Some(2102), Some(2102), None]);
    assert_eq!(send_to_all(Room::None), [Some(2102); 3]);
    assert_eq!(world.drain("B"), "x");
    world.mqsc(session, "CLEAR QLOCAL(A)").unwrap();
}

#[test]
fn a_restored_queue_manager_turns_old_clients_away_and_holds_delivery() {
    let (mut world, old) = World::with_queues();
    let (rows, _) = world.contents(0);
    let restore = |(key, value): (bytes::Bytes, _)| restore_row(&key, value, 1).unwrap().map(|value| (key, value));
    let next = (world.active + 1) % 3;
    world.catch_up(next);
    world.members[next].engine = Engine::load("QM1", rows.into_iter().filter_map(restore).collect()).unwrap();
    world.fail_over(0);
    world.settle();
    assert_eq!(world.state(old).ended().map(|refusal| refusal.reason()), Some(Reason::RECONNECT_QMID_MISMATCH));

    let new = world.connect();
    world.fill(new, "A", "x");
    let input = world.open(new, "A");
    assert_eq!(world.get(input), "2016");
    world.operate(new, Action::SetDeliveryHeld(false));
    assert_eq!(world.get(input), "x");
}

#[test]
fn a_script_runs_once_unless_its_entry_is_lost() {
    let (mut world, session) = World::with_queues();
    let commands = ["CLEAR QLOCAL(A)", "DEFINE QLOCAL(A)"].map(|text| keelmq_mqsc::command(text).unwrap());
    for (surviving, runs) in [(0, true), (1, true), (0, false)] {
        let is_new = world.engine().scripts_run().is_empty();
        let results = is_new.then(|| world.engine().run_script("digest".into(), &commands).unwrap());
        let succeeded = results.map(|results| results.iter().map(Result::is_ok).collect::<Vec<_>>());
        assert_eq!(succeeded, runs.then(|| vec![true, false]));
        world.poll();
        world.fail_over(surviving);
        world.fill(session, "A", "x");
    }
    assert_eq!(world.drain("A"), "x x");
}
