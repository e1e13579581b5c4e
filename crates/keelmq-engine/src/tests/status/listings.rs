use super::super::world::Step;
use super::*;

const QUEUES: usize = 700;

fn names() -> Vec<String> {
    (0..QUEUES).map(|number| format!("Q{number:04}")).collect()
}

fn crowded() -> (World, usize) {
    let (mut world, admin) = World::with_queues();
    let define = |name| keelmq_mqsc::command(&format!("DEFINE QLOCAL({name})")).unwrap();
    world.engine().run_script("many".into(), &names().into_iter().map(define).collect::<Vec<_>>());
    world.poll();
    world.settle();
    (world, admin)
}

/// Runs a listing until its first parts have reached the client.
fn begin(world: &mut World, client: usize, text: &str) -> u64 {
    let number = world.state(client).command(keelmq_mqsc::command(text).unwrap());
    world.run(|step| matches!(step, Step::Send(_) | Step::ToMember(_)));
    world.take(Step::ToClient(client));
    assert!(world.steps().contains(&Step::Poll), "it was made in one go");
    number
}

fn finish(world: &mut World, client: usize, number: u64) -> Vec<String> {
    world.answer(client, number).unwrap().objects.into_iter().map(|object| object.name).collect()
}

#[test]
fn a_long_answer_has_each_object_once_whatever_breaks_it_off() {
    let (mut world, admin) = crowded();
    for text in ["DIS QL(Q*) ALL", "DIS Q(Q*) CLUSINFO", "DIS QS(Q*)", "RESET QSTATS(Q*)"] {
        let breaks: [fn(&mut World, usize); 3] =
            [|_, _| {}, |world, admin| world.cut(admin), |world, _| world.fail_over(0)];
        for interrupt in breaks {
            let number = begin(&mut world, admin, text);
            interrupt(&mut world, admin);
            assert_eq!(finish(&mut world, admin, number), names(), "{text}");
        }
    }
    world.fill(admin, "Q0003", "early");
    assert_eq!(world.line(admin, "DIS QL(*) CURDEPTH WHERE(CURDEPTH EQ 1)"), "CURDEPTH(1)");
    assert_eq!(world.show(admin, "DIS QL(Q*) WHERE(CURDEPTH GT 1)"), Err(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn a_reader_that_is_behind_pauses_its_answer_and_nobody_else() {
    let (mut world, admin) = crowded();
    let app = world.connect();
    let number = begin(&mut world, admin, "DIS QL(Q*) ALL");
    let wire = world.clients[admin].wire.unwrap();
    world.engine().set_clogged(wire, true);
    world.fill(app, "A", "between");
    assert!(world.state(admin).poll_outcome(number).is_pending());
    world.engine().set_clogged(wire, false);
    assert_eq!(finish(&mut world, admin, number), names());
}

#[test]
fn a_long_answer_is_not_shown_until_the_member_is_known_to_lead() {
    let (mut world, admin) = crowded();
    let number = begin(&mut world, admin, "DIS QL(Q*)");
    world.run(|step| step != Step::Confirm);
    assert!(world.state(admin).poll_outcome(number).is_pending());
    assert_eq!(finish(&mut world, admin, number), names());
}

#[test]
fn many_sessions_are_listed_in_parts() {
    let (mut world, admin) = World::with_queues();
    for _ in 0..200 {
        let client = world.connect();
        world.open(client, "A");
    }
    for (text, count) in [("DIS CONN(*) TYPE(ALL)", 401), ("DIS QS(A) TYPE(HANDLE)", 200), ("DIS CHS(*)", 201)] {
        let number = begin(&mut world, admin, text);
        assert_eq!(finish(&mut world, admin, number).len(), count, "{text}");
    }
}
