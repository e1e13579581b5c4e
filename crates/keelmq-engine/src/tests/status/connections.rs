use keelmq_model::Hello;

use super::*;

/// An administrator, and an application whose unit of work has got "one" from A and put to B.
fn with_open_unit() -> (World, usize, usize) {
    let (mut world, admin) = World::with_queues();
    world.fill(admin, "A", "one");
    let app = world.add_client(Hello { application: "billing".into(), ..Hello::default() });
    let input = world.open(app, "A");
    world.get(input);
    world.wait(3000);
    world.put(app, "B", "reply").unwrap();
    (world, admin, app)
}

const STOP: &str = "STOP CONN(0000000000000002)";

#[test]
fn a_connection_shows_its_unit_of_work_and_its_handles() {
    let (mut world, admin, app) = with_open_unit();
    let unit = "DIS CONN(*) APPLTAG UOWAGE UOWPUTS UOWGETS PUTS WHERE(UOWSTATE EQ ACTIVE)";
    assert_eq!(world.line(admin, unit), "APPLTAG(billing) UOWAGE(3) UOWPUTS(1) UOWGETS(1) PUTS(1)");
    world.cut(app);
    world.wait(500);
    assert_eq!(world.line(admin, unit), "APPLTAG(billing) UOWAGE(3) UOWPUTS(1) UOWGETS(1) PUTS(1)");

    let both = "APPLTAG(billing); OPENOPTS(MQOO_INPUT_SHARED)";
    for (rest, expected) in [
        ("TYPE(ALL) WHERE(OBJNAME EQ A)", both),
        ("TYPE(*) WHERE(APPLTAG EQ 'billing')", both),
        ("TYPE(HANDLE) WHERE(APPLTAG LK 'bill*')", "OPENOPTS(MQOO_INPUT_SHARED)"),
        ("WHERE(OPENOPTS CT MQOO_INPUT_SHARED)", "APPLTAG(billing)"),
    ] {
        assert_eq!(world.line(admin, &format!("DIS CONN(*) APPLTAG OPENOPTS {rest}")), expected, "{rest}");
    }
    let handle = world.line(admin, "DIS QS(A) TYPE(HANDLE) OPENTYPE(INPUT) APPLTAG INPUT CONN");
    assert_eq!(handle, "APPLTAG(billing) INPUT(SHARED) CONN(0000000000000002)");
    assert_eq!(world.show(admin, "DIS QS(A) TYPE(HANDLE) OPENTYPE(OUTPUT)"), Err(Reason::UNKNOWN_OBJECT_NAME));

    world.commit(app).unwrap();
    let after = world.line(admin, "DIS CONN(0000000000000002) UOWSTATE GETS COMMITS");
    assert_eq!(after, "UOWSTATE(NONE) GETS(1) COMMITS(1)");
}

#[test]
fn a_stopped_connection_is_backed_out_and_cannot_resume() {
    for (is_away, fails_over) in [(false, false), (true, false), (true, true)] {
        let (mut world, admin, app) = with_open_unit();
        if is_away {
            world.go_away(app);
        }
        world.mqsc(admin, STOP).unwrap();
        if fails_over {
            world.fail_over(0);
        }
        world.come_back(app);
        assert_eq!(world.state(app).ended().map(|refusal| refusal.reason()), Some(Reason::CONNECTION_BROKEN));
        assert_eq!(world.mqsc(admin, STOP), Err(Reason::UNKNOWN_OBJECT_NAME));
        assert_eq!(world.depth(admin, "B"), 0);
        let input = world.open(admin, "A");
        let message = world.get_with(input, NO_WAIT).unwrap().unwrap();
        assert_eq!(message.descriptor.unwrap().backout_count, 1);
        world.assert_replicas_equal();
    }
}

#[test]
fn a_session_that_copies_the_conn_of_another_is_told_apart() {
    let (mut world, admin, app) = with_open_unit();
    let twin = world.add_client(Hello::default());
    *world.state(twin) = keelmq_client::protocol::SessionState::new(7 << 64 | 2, 9, Hello::default());
    world.settle();
    assert_eq!(world.mqsc(admin, STOP), Err(Reason::OPTIONS_ERROR));
    world.mqsc(admin, &format!("{STOP} EXTCONN(4B45454C4D5120200000000000000007)")).unwrap();
    assert!(world.state(twin).ended().is_some());
    world.commit(app).unwrap();
}
