use keelmq_model::Reason;
use keelmq_model::attributes::{
    CHANNEL_EVENT_QUEUE, COMMAND_EVENT_QUEUE, CONFIGURATION_EVENT_QUEUE, MANAGER_EVENT_QUEUE, PERFORMANCE_EVENT_QUEUE,
};
use keelmq_pcf::Parameters;
use keelmq_pcf::numbers::*;

use super::{read, reasons, world_after};
use crate::tests::network::{Fault, Network, SESSION};
use crate::tests::world::World;

impl World {
    fn performance_events(&mut self) -> Vec<i32> {
        self.wait(100);
        reasons(&self.records(PERFORMANCE_EVENT_QUEUE))
    }

    fn take_one(&mut self, queue: &str) {
        let input = self.open(SESSION, queue);
        assert_ne!(self.get(input), "-");
        self.commit(SESSION).unwrap();
        self.close(input);
    }
}

#[test]
fn each_depth_event_comes_once_and_arms_its_opposite_through_failovers() {
    let mut world = world_after("ALTER QMGR PERFMEV(ENABLED)\nALTER QLOCAL(A) MAXDEPTH(5) QDPHIEV(ENABLED)");
    for _ in 0..2 {
        world.fill(SESSION, "A", "1 2 3");
        assert_eq!(world.performance_events(), [0; 0]);
        world.fill(SESSION, "A", "4");
        let high = world.records(PERFORMANCE_EVENT_QUEUE).remove(0);
        assert_eq!((high.header.reason, high.text(MQCA_BASE_OBJECT_NAME)), (MQRC_Q_DEPTH_HIGH, Some("A")));
        assert_eq!(high.integer(MQIA_HIGH_Q_DEPTH), Some(4));
        world.fail_over(0);
        world.fill(SESSION, "A", "5");
        (0..2).for_each(|_| assert_eq!(world.send(SESSION, "A", "6"), Err(Reason::Q_FULL)));
        assert_eq!(world.performance_events(), [MQRC_Q_FULL]);
        (0..3).for_each(|_| world.take_one("A"));
        assert_eq!(world.performance_events(), [0; 0]);
        (0..2).for_each(|_| world.take_one("A"));
        assert_eq!(world.performance_events(), [MQRC_Q_DEPTH_LOW]);
    }
    world.commands("ALTER QMGR PERFMEV(DISABLED)");
    world.fill(SESSION, "A", "1 2 3 4 5");
    assert_eq!(world.performance_events(), [0; 0]);
}

#[test]
fn a_queue_that_is_not_served_in_time_says_so_and_then_that_it_is() {
    let mut world = world_after("ALTER QMGR PERFMEV(ENABLED)\nALTER QLOCAL(A) QSVCINT(1000) QSVCIEV(HIGH)");
    world.wait(5000);
    world.fill(SESSION, "A", "1 2 3 4");
    world.wait(800);
    world.take_one("A");
    world.wait(800);
    assert_eq!(world.performance_events(), [0; 0]);
    world.wait(200);
    assert_eq!(world.performance_events(), [MQRC_Q_SERVICE_INTERVAL_HIGH]);
    world.take_one("A");
    assert_eq!(world.performance_events(), [0; 0]);
    (0..2).for_each(|_| world.take_one("A"));
    assert_eq!(world.performance_events(), [MQRC_Q_SERVICE_INTERVAL_OK]);
    world.wait(5000);
    assert_eq!(world.performance_events(), [0; 0]);
}

#[test]
fn a_change_gives_the_object_before_and_after_and_no_secret() {
    let mut world = world_after("ALTER QMGR CONFIGEV(ENABLED) CMDEV(NODISPLAY)");
    world.records(CONFIGURATION_EVENT_QUEUE);
    world.records(COMMAND_EVENT_QUEUE);
    world.commands("DEFINE QLOCAL(Q) MAXDEPTH(1)\nALTER QLOCAL(Q) MAXDEPTH(2)\nDISPLAY QLOCAL(Q)\nDELETE QLOCAL(Q)");
    let messages = world.take_messages(CONFIGURATION_EVENT_QUEUE);
    assert!(!messages[1].correlation_id().is_none() && messages[1].correlation_id() == messages[2].correlation_id());
    let told = read(&messages)
        .into_iter()
        .map(|it| (it.header.reason, it.header.is_last, it.integer(MQIA_MAX_Q_DEPTH).unwrap()));
    let changed = MQRC_CONFIG_CHANGE_OBJECT;
    let expected = [
        (MQRC_CONFIG_CREATE_OBJECT, true, 1),
        (changed, false, 1),
        (changed, true, 2),
        (MQRC_CONFIG_DELETE_OBJECT, true, 2),
    ];
    assert_eq!(Vec::from_iter(told), expected);
    assert_eq!(reasons(&world.records(COMMAND_EVENT_QUEUE)), [MQRC_COMMAND_PCF; 3]);

    world.commands(
        "DEFINE USER(ann)\nALTER USER(ann) PWHASH('$argon2id$v=19$m=8,t=1,p=1$c2FsdHNhbHQ$aGFzaGhhc2hoYXNo')",
    );
    let messages = [CONFIGURATION_EVENT_QUEUE, COMMAND_EVENT_QUEUE].map(|queue| world.take_messages(queue)).concat();
    assert_eq!(messages.len(), 5);
    assert!(!messages.iter().any(|message| String::from_utf8_lossy(&message.body).contains("argon2")));
}

#[test]
fn refused_calls_and_takeovers_are_told_when_asked_for() {
    let mut world = world_after("ALTER QLOCAL(A) PUT(DISABLED)");
    let refuse =
        |world: &mut World| ["A", "A", "MISSING"].map(|queue| world.send(SESSION, queue, "x").unwrap_err().0 as i32);
    refuse(&mut world);
    assert_eq!(world.records(MANAGER_EVENT_QUEUE), []);
    world.commands("ALTER QMGR INHIBTEV(ENABLED) LOCALEV(ENABLED) STRSTPEV(ENABLED)");
    let [inhibited, _, unknown] = refuse(&mut world);
    world.fail_over(0);
    assert_eq!(reasons(&world.records(MANAGER_EVENT_QUEUE)), [inhibited, unknown, MQRC_Q_MGR_ACTIVE]);
}

#[test]
fn unread_events_are_dropped_and_fail_nothing() {
    let mut world =
        world_after(&format!("ALTER QLOCAL({CONFIGURATION_EVENT_QUEUE}) MAXDEPTH(3)\nALTER QMGR CONFIGEV(ENABLED)"));
    (0..5).for_each(|number| world.commands(&format!("DEFINE QLOCAL(Q{number})")));
    assert_eq!(world.depth(SESSION, CONFIGURATION_EVENT_QUEUE), 3);
    assert_eq!(world.warnings.iter().filter(|warning| warning.contains("being dropped")).count(), 1);
    let activity = world.activity(&format!("QACTIVITY({CONFIGURATION_EVENT_QUEUE})"));
    assert!(activity.iter().any(|entry| entry.contains("dropped") && entry.ends_with("x4")), "{activity:?}");
}

#[test]
fn a_channel_tells_of_its_starts_and_stops() {
    let mut network = Network::new(2);
    ["QM1", "QM2"].into_iter().for_each(|at| network.mqsc(at, "ALTER QMGR CHLEV(ENABLED)"));
    let told = |network: &mut Network, at| {
        network.wait(1500);
        let events = read(&network.take_all(at, CHANNEL_EVENT_QUEUE));
        assert!(events.iter().all(|event| event.text(MQCACH_CHANNEL_NAME) == Some("QM1.QM2")));
        Vec::from_iter(
            events.iter().map(|it| it.integer(MQIACF_REASON_QUALIFIER).map_or(it.header.reason, |it| it as i32)),
        )
    };
    network.join("QM1", "QM2", "", "");
    assert_eq!(told(&mut network, "QM1"), [MQRC_CHANNEL_STARTED]);
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)");
    assert_eq!(told(&mut network, "QM1"), [MQRQ_CHANNEL_STOPPED_OK, MQRC_CHANNEL_STOPPED_BY_USER]);
    assert_eq!(told(&mut network, "QM2"), [MQRC_CHANNEL_STARTED, MQRQ_CHANNEL_STOPPED_OK]);
    network.partition("QM1", "QM2", Fault::Cut);
    network.mqsc("QM1", "ALTER QMGR CHLEV(EXCEPTION)\nSTART CHANNEL(QM1.QM2)");
    assert_eq!(told(&mut network, "QM1"), [MQRQ_CHANNEL_STOPPED_RETRY]);
    network.heal();
    assert_eq!(told(&mut network, "QM1"), [0; 0]);
    let activity = network["QM1"].activity("CHACTIVITY(QM1.QM2)").join("\n");
    assert!(
        ["defined it", "STOP", "is retrying", "sending to QM2"].iter().all(|it| activity.contains(it)),
        "{activity}"
    );
}

#[test]
fn an_activity_log_counts_repeats_and_keeps_the_latest() {
    let mut world = world_after("ALTER QLOCAL(A) MAXDEPTH(0)");
    (0..3).for_each(|_| assert_eq!(world.send(SESSION, "A", "x"), Err(Reason::Q_FULL)));
    let activity = world.activity("QACTIVITY(A)");
    assert!(activity[1].ends_with("changed it: MAXDEPTH(999999999 -> 0) x1"), "{activity:?}");
    assert_eq!(activity[2..], ["a put was refused: the queue is full (2053 MQRC_Q_FULL) x3"]);
    (1..=40).for_each(|depth| world.commands(&format!("ALTER QLOCAL(A) MAXDEPTH({depth})")));
    let activity = world.activity("QACTIVITY(A)");
    assert!(activity.len() == 32 && activity[31].contains("39 -> 40"), "{activity:?}");
}
