use keelmq_model::attributes::{ACCOUNTING_QUEUE, STATISTICS_QUEUE};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter, Parameters, Pcf};

use super::{read, world_after};
use crate::tests::network::{Network, SESSION};

fn groups(record: &Pcf) -> Vec<&[Parameter]> {
    let members =
        record.parameters.iter().map(|it| if let Data::Group(members) = &it.data { Some(&members[..]) } else { None });
    members.flatten().collect()
}

fn puts_and_gets(parameters: &[Parameter]) -> [i32; 2] {
    [MQIAMO_PUTS, MQIAMO_GETS].map(|id| match parameters.data(id) {
        Some(Data::Integers(pair)) => pair[1],
        other => panic!("{other:?}"),
    })
}

#[test]
fn each_interval_has_what_happened_in_it_and_an_idle_one_logs_nothing() {
    let mut world = world_after("");
    world.fill(SESSION, "A", "before");
    world.commands("ALTER QMGR STATMQI(ON) STATINT(10)\nALTER QLOCAL(A) STATQ(ON)\nALTER QLOCAL(SYSTEM.ADMIN.STATISTICS.QUEUE) STATQ(ON)");
    world.fill(SESSION, "A", "one two");
    world.fill(SESSION, "B", "three");
    assert_eq!(world.drain("A"), "before one two");
    world.wait(9999);
    assert_eq!(world.depth(SESSION, STATISTICS_QUEUE), 0);
    world.wait(1);
    let entries = world.log.len();
    (0..3).for_each(|_| world.wait(10_000));
    assert_eq!(world.log.len(), entries);

    let [calls, queues] = &world.records(STATISTICS_QUEUE)[..] else { panic!("two records") };
    assert_eq!((calls.header.command, puts_and_gets(&calls.parameters)), (MQCMD_STATISTICS_MQI, [3, 3]));
    assert_eq!(calls.integer(MQIAMO_CONNS), Some(1));
    let [queue] = groups(queues)[..] else { panic!("one queue") };
    assert_eq!((queue.text(MQCA_Q_NAME), puts_and_gets(queue)), (Some("A"), [2, 3]));
    assert_eq!([MQIAMO_Q_MIN_DEPTH, MQIAMO_Q_MAX_DEPTH].map(|id| queue.integer(id)), [Some(0), Some(3)]);

    world.fill(SESSION, "A", "four");
    world.commands("ALTER QMGR STATMQI(OFF)\nRESET QMGR TYPE(STATISTICS)");
    assert_eq!(puts_and_gets(groups(&world.records(STATISTICS_QUEUE)[0])[0]), [1, 0]);
}

#[test]
fn a_session_is_accounted_for_by_the_interval_and_when_it_ends() {
    let mut world = world_after("ALTER QMGR ACCTMQI(ON) ACCTQ(ON) ACCTINT(10)\nALTER QLOCAL(B) ACCTQ(OFF)");
    let loader = world.application("loader");
    world.fill(loader, "A", "one two");
    world.fill(loader, "B", "three");
    world.wait(10_000);
    let input = world.open(loader, "A");
    assert_eq!(world.get(input), "one");
    world.commit(loader).unwrap();
    world.state(loader).close();
    world.settle();
    let told = world.records(ACCOUNTING_QUEUE).into_iter().map(|record| {
        assert_eq!(record.text(MQCACF_APPL_NAME), Some("loader"));
        let figures = puts_and_gets(groups(&record).first().unwrap_or(&&record.parameters[..]));
        (record.header.command, record.integer(MQIACF_SEQUENCE_NUMBER).unwrap(), groups(&record).len(), figures)
    });
    let (calls, queues) = (MQCMD_ACCOUNTING_MQI, MQCMD_ACCOUNTING_Q);
    assert_eq!(
        Vec::from_iter(told),
        [(calls, 0, 0, [3, 0]), (queues, 0, 1, [2, 0]), (calls, 1, 0, [0, 1]), (queues, 1, 1, [0, 1])]
    );
}

#[test]
fn a_channel_is_counted_over_all_its_runs_from_when_that_is_turned_on() {
    let mut network = Network::new(2);
    network.join("QM1", "QM2", "", "");
    network.mqsc("QM2", "DEFINE QLOCAL(Q)");
    network.send("QM1", "Q@QM2", "before");
    network.mqsc("QM1", "ALTER QMGR STATCHL(LOW)");
    network.mqsc("QM2", "ALTER CHANNEL(QM1.QM2) CHLTYPE(RCVR) STATCHL(HIGH)");
    network.send("QM1", "Q@QM2", "one two");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)\nSTART CHANNEL(QM1.QM2)");
    network.wait(200);
    network.send("QM1", "Q@QM2", "three");
    for (at, partner) in [("QM1", "QM2"), ("QM2", "QM1")] {
        network.mqsc(at, "RESET QMGR TYPE(STATISTICS)");
        let records = read(&network.take_all(at, STATISTICS_QUEUE));
        let [channel] = groups(&records[0])[..] else { panic!("one channel") };
        assert_eq!((channel.text(MQCA_REMOTE_Q_MGR_NAME), channel.integer(MQIAMO_MSGS)), (Some(partner), Some(3)));
    }
}
