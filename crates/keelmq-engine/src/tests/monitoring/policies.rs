use keelmq_model::attributes::PERFORMANCE_EVENT_QUEUE;
use keelmq_pcf::{RATE_HIGH, RATE_OK};

use super::{reasons, world_after};
use crate::tests::channels::numbers;
use crate::tests::network::SESSION;
use crate::tests::world::World;

impl World {
    fn start_sends(&mut self, client: usize, queue: &str, count: usize) -> Vec<u64> {
        numbers(count).split(' ').map(|word| self.start_send(client, queue, word)).collect()
    }

    fn wait_in_steps(&mut self, milliseconds: u64) {
        (0..milliseconds / 50).for_each(|_| self.wait(50));
    }
}

#[test]
fn a_queue_slows_its_producers_in_order_and_nobody_else() {
    let mut world = world_after("ALTER QLOCAL(A) MAXRATE(2)");
    let producer = world.application("producer");
    let sent = world.start_sends(producer, "A", 40);
    world.wait_in_steps(1000);
    assert_eq!(world.depth(SESSION, "A"), 3);
    world.fill(SESSION, "B", &numbers(20));
    // For longer than a parked request otherwise waits.
    world.wait_in_steps(14_000);
    assert_eq!(world.depth(SESSION, "A"), 31);
    world.fail_over(0);
    world.commands("ALTER QLOCAL(A) MAXRATE(NOLIMIT)");
    sent.into_iter().for_each(|number| assert_eq!(world.outcome(producer, number), Ok(())));
    assert_eq!(world.drain("A"), numbers(40));
}

#[test]
fn the_sessions_of_an_application_share_its_rate_evenly() {
    let mut world = world_after("DEFINE APPLPOL(LOADERS) APPLTAG('load*') MAXRATE(10)");
    for (name, queue) in [("loader1", "A"), ("loader2", "B"), ("other", "REPLIES")] {
        let client = world.application(name);
        world.start_sends(client, queue, 50);
    }
    world.wait_in_steps(2000);
    assert_eq!(["A", "B", "REPLIES"].map(|queue| world.depth(SESSION, queue)), [11, 10, 50]);
    world.commands("DELETE APPLPOL(LOADERS)");
    assert_eq!(["A", "B"].map(|queue| world.depth(SESSION, queue)), [50, 50]);
}

#[test]
fn a_high_rate_is_told_once_and_so_is_its_end() {
    for policy in ["ALTER QLOCAL(A) RATEHI(3)", "DEFINE APPLPOL(P) APPLTAG('producer') RATEHI(3)"] {
        let mut world = world_after(&format!("ALTER QMGR PERFMEV(ENABLED)\n{policy}"));
        let producer = world.application("producer");
        let told = [3, 3, 4, 9, 2, 0].map(|rate| {
            (0..rate).for_each(|_| world.send(producer, "A", "x").unwrap());
            world.wait(1000);
            reasons(&world.records(PERFORMANCE_EVENT_QUEUE))
        });
        assert_eq!(told, [vec![], vec![], vec![RATE_HIGH], vec![], vec![RATE_OK], vec![]], "{policy}");
    }
}
