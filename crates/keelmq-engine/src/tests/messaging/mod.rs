//! What a script cannot show: lost answers, the work and memory that a feature takes, and a simulation.

mod simulation;

use std::time::Duration;

use keelmq_client::OpenOptions;
use keelmq_model::{Disposal, Message, Open, Publication, Reason, Subscribe, Target};

use super::calls::Input;
use super::world::{Step, World};
use crate::Room;

const HOUR: Duration = Duration::from_secs(3600);

fn topic(topic: &str) -> Option<Target> {
    let publication = Publication { topic: topic.into(), ..Publication::default() };
    Some(Target { publication: Some(publication), ..Target::default() })
}

fn model(model: &str, name: &str) -> Open {
    Open { queue: model.into(), dynamic_name: name.into(), ..Open::default() }
}

fn subscription(subscribe: Subscribe) -> Open {
    Open { subscribe: Some(Box::new(subscribe)), ..Open::default() }
}

impl World {
    fn make(&mut self, client: usize, open: Open) -> Input {
        let handle = self.state(client).open_as(open, OpenOptions::default());
        self.outcome(client, handle).map(|()| Input(client, handle)).unwrap()
    }

    /// Everything happens, except that the client hears nothing, and is then cut off.
    fn lose_answers(&mut self, client: usize) {
        self.run(|step| step != Step::ToClient(client));
        self.go_away(client);
        self.settle();
    }

    fn row_count(&mut self) -> usize {
        self.contents(0).0.len()
    }
}

#[test]
fn a_close_whose_answer_is_lost_does_not_delete_the_next_queue_of_that_name() {
    let (mut world, other) = World::with_queues();
    world.mqsc(other, "DEFINE QMODEL(M) DEFTYPE(PERMDYN)").unwrap();
    let closer = world.connect();
    let Input(_, handle) = world.make(closer, model("M", "P"));
    let close = world.state(closer).dispose(handle, Disposal::Purge).unwrap();
    world.lose_answers(closer);
    let successor = world.make(other, model("M", "P"));
    world.fill(other, "P", "precious");
    world.come_back(closer);
    assert_eq!(world.outcome(closer, close), Ok(()));
    assert_eq!(world.get(successor), "precious");
}

#[test]
fn nor_does_the_close_of_a_handle_whose_queue_was_deleted() {
    let (mut world, client) = World::with_queues();
    world.mqsc(client, "DEFINE QMODEL(M) DEFTYPE(PERMDYN)").unwrap();
    let (first, stale) = (world.make(client, model("M", "P")), world.open(client, "P"));
    let purge = |world: &mut World, Input(_, handle)| {
        let close = world.state(client).dispose(handle, Disposal::Purge).unwrap();
        world.outcome(client, close).unwrap();
    };
    purge(&mut world, first);
    let successor = world.make(client, model("M", "P"));
    world.fill(client, "P", "precious");
    purge(&mut world, stale);
    assert_eq!(world.get(successor), "precious");
}

#[test]
fn what_is_deleted_or_cleared_leaves_no_timer_and_no_row() {
    let (mut world, client) = World::with_queues();
    let delay_queue = keelmq_model::attributes::DELAY_QUEUE;
    world.mqsc(client, "DEFINE QMODEL(M) TRIGGER INITQ(A)").unwrap();
    let round = |world: &mut World| {
        let temporary = world.make(client, model("M", "T"));
        let lifetime_ms = Some(HOUR.as_millis() as u64);
        let held = world.make(client, subscription(Subscribe { topic: "t".into(), lifetime_ms, ..Default::default() }));
        world.send(client, "T", Message::text("reply").with_expiry(HOUR)).unwrap();
        world.send(client, "B", Message::text("late").with_delay(HOUR * 100)).unwrap();
        [temporary, held].into_iter().for_each(|input| world.close(input));
        world.mqsc(client, &format!("CLEAR QLOCAL({delay_queue})")).unwrap();
        (world.row_count(), world.engine().duties())
    };
    let first = round(&mut world);
    assert_eq!(round(&mut world), first);
}

#[test]
fn a_publication_whose_copies_would_fill_the_disk_is_refused() {
    let (mut world, client) = World::with_queues();
    for _ in 0..20 {
        world.make(client, subscription(Subscribe { topic: "t".into(), ..Subscribe::default() }));
    }
    world.engine().set_room(Room::Bytes(100_000));
    for (length, outcome) in [(10_000, Err(Reason::Q_SPACE_NOT_AVAILABLE)), (1000, Ok(()))] {
        let (number, _) = world.state(client).put_to("", topic("t"), vec![0; length].into(), false, None);
        assert_eq!(world.outcome(client, number), outcome);
    }
}

#[test]
fn a_full_disk_loses_no_report() {
    let (mut world, client) = World::with_queues();
    let parcel = keelmq_model::Message::text("a").with_report(keelmq_model::report::COD_WITH_DATA).with_reports_to("B");
    world.put(client, "A", parcel).unwrap();
    world.commit(client).unwrap();
    world.engine().set_room(Room::None);
    assert_eq!(world.drain("A"), "a");
    assert_eq!(world.drain("B"), "a");
}
