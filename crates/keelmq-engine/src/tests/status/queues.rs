use keelmq_model::MemberStatus;

use super::*;

#[test]
fn a_queue_counts_what_is_committed_and_what_is_refused() {
    let (mut world, admin) = World::with_queues();
    let app = world.connect();
    world.fill(app, "A", "one two three");
    world.wait(2000);
    let input = world.open(app, "A");
    world.get(input);
    world.put(app, "A", "four").unwrap();
    let counts = "DIS QS(A) CURDEPTH UNCOM TOTALIN TOTALOUT BACKOUTS";
    assert_eq!(world.line(admin, counts), "CURDEPTH(3) UNCOM(2) TOTALIN(3) TOTALOUT(0) BACKOUTS(0)");
    assert_eq!(world.line(admin, "DIS QS(*) UNCOM WHERE(UNCOM GT 0)"), "UNCOM(2)");
    world.backout(app);
    assert_eq!(world.line(admin, "DIS QS(A) QTIME LGETTIME"), "QTIME( , ) LGETTIME( )");
    world.get(input);
    world.commit(app).unwrap();
    assert_eq!(world.line(admin, counts), "CURDEPTH(2) UNCOM(NO) TOTALIN(3) TOTALOUT(1) BACKOUTS(1)");
    let times = world.line(admin, "DIS QS(A) QTIME LPUTTIME LGETTIME");
    assert_eq!(times, "QTIME(2000000, 2000000) LPUTTIME(08.00.00) LGETTIME(08.00.02)");

    world.mqsc(admin, "ALTER QLOCAL(A) PUT(DISABLED) GET(DISABLED)").unwrap();
    assert_eq!(world.send(app, "A", "five"), Err(Reason::PUT_INHIBITED));
    assert_eq!(world.get_with(input, NO_WAIT), Err(Reason::GET_INHIBITED));
    assert_eq!(world.line(admin, "DIS QS(A) PUTFAILS GETFAILS"), "PUTFAILS(1) GETFAILS(1)");
}

#[test]
fn the_oldest_age_and_the_totals_need_no_read_and_outlast_a_failover() {
    let (mut world, admin) = World::with_queues();
    for words in ["a b", "c", "d"] {
        world.fill(admin, "A", words);
        world.wait(10_000);
    }
    world.checkpoint_all();
    world.restart((world.active + 1) % 3);
    world.fail_over(0);
    let (status, reads) = ("DIS QS(A) MSGAGE TOTALIN", world.reads);
    assert_eq!(world.line(admin, status), "MSGAGE(30) TOTALIN(4)");
    assert_eq!(world.reads, reads);
    let input = world.open(admin, "A");
    for age in [30, 20, 10, 0] {
        world.get(input);
        world.commit(admin).unwrap();
        assert_eq!(world.line(admin, status), format!("MSGAGE({age}) TOTALIN(4)"));
    }
    world.assert_replicas_equal();
}

#[test]
fn a_reset_gives_the_figures_since_the_last_one() {
    let (mut world, admin) = World::with_queues();
    let reset = |world: &mut World, name: &str| {
        let shown = world.mqsc(admin, &format!("RESET QSTATS({name})")).unwrap().objects;
        ["MSGSIN", "MSGSOUT", "HIQDEPTH", "RESETINT"].map(|keyword| shown[0].integer(keyword))
    };
    world.fill(admin, "A", "a b c");
    world.fill(admin, "B", "a");
    world.drain("A");
    world.fill(admin, "A", "d");
    world.wait(5000);
    assert_eq!(reset(&mut world, "A*"), [4, 3, 3, 5]);
    world.wait(2000);
    assert_eq!(reset(&mut world, "A"), [0, 0, 1, 2]);
    assert_eq!(reset(&mut world, "B"), [1, 0, 1, 7]);
    assert_eq!(world.mqsc(admin, "RESET QSTATS(C)"), Err(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn the_queue_manager_shows_itself_and_its_members() {
    let (mut world, admin) = World::with_queues();
    let member = |name: &str, role: &str, in_sync, last_index| {
        let (name, role, address) = (name.into(), role.into(), format!("{name}.example:1414"));
        MemberStatus { name, role, address, in_sync, last_index, ..MemberStatus::default() }
    };
    let members = [("a", "active", true, 9), ("b", "standby", false, 4), ("c", "unreachable", false, 0)];
    world.engine().set_member_statuses(members.map(|it| member(it.0, it.1, it.2, it.3)).into());
    let own = world.line(admin, "DIS QMSTATUS STATUS CONNS QUORUM HOSTNAME");
    assert_eq!(own, "STATUS(RUNNING) CONNS(1) QUORUM(1/3) HOSTNAME(a.example)");
    assert_eq!(
        world.line(admin, "DIS QMSTATUS TYPE(NATIVEHA) ROLE INSYNC BACKLOG"),
        "ROLE(ACTIVE) INSYNC(YES) BACKLOG(0); ROLE(REPLICA) INSYNC(NO) BACKLOG(5); ROLE(UNKNOWN) INSYNC(NO)"
    );
}
