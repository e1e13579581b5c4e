use keelmq_model::attributes::{COMMAND_QUEUE, DEAD_LETTER_QUEUE};
use keelmq_model::{Id, Message, Reason};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter, Parameters, Pcf, escape};

use super::{REPLIES, create, read, reasons, request, world_after};
use crate::tests::network::{Network, SESSION};
use crate::tests::world::Step;
use crate::tests::{Seed, seeds};

fn named(code: i32, id: i32, name: &str, more: &[Parameter]) -> Message {
    request(code, [&[Parameter::text(id, name)], more].concat())
}

#[test]
fn a_queue_is_created_copied_changed_inquired_cleared_and_deleted() {
    let mut world = world_after("");
    let queue = |code, name, more: &[Parameter]| named(code, MQCA_Q_NAME, name, more);
    assert_eq!(reasons(&world.ask(create("Q1"))), [0]);
    assert_eq!(reasons(&world.ask(create("Q1"))), [MQRCCF_OBJECT_ALREADY_EXISTS, MQRCCF_COMMAND_FAILED]);
    assert_eq!(reasons(&world.ask(queue(MQCMD_CHANGE_Q, "Q1", &[Parameter::integer(MQIA_MAX_Q_DEPTH, 7)]))), [0]);
    let copy = named(MQCMD_COPY_Q, MQCACF_FROM_Q_NAME, "Q1", &[Parameter::text(MQCACF_TO_Q_NAME, "Q2")]);
    assert_eq!(reasons(&world.ask(copy)), [0]);
    world.fill(SESSION, "Q2", "one two");

    let id = Id::new("request").unwrap();
    world.send(SESSION, COMMAND_QUEUE, queue(MQCMD_INQUIRE_Q, "Q*", &[]).with(|it| it.message_id = id.into())).unwrap();
    let messages = world.take_messages(REPLIES);
    assert!(messages.iter().all(|reply| reply.correlation_id() == id && reply.descriptor().format == "MQADMIN"));
    let replies = read(&messages);
    assert_eq!(
        Vec::from_iter(replies.iter().map(|it| (it.header.sequence, it.header.is_last))),
        [(1, false), (2, true)]
    );
    assert_eq!(replies[1].parameters[0], Parameter::text(MQCA_Q_NAME, format!("{:48}", "Q2")));
    let numbers = [MQIA_Q_TYPE, MQIA_MAX_Q_DEPTH, MQIA_CURRENT_Q_DEPTH, MQIA_CAP_EXPIRY];
    assert_eq!(numbers.map(|id| replies[1].integer(id).unwrap()), [1, 7, 2, -1]);

    assert_eq!(reasons(&world.ask(queue(MQCMD_DELETE_Q, "Q2", &[])))[0], Reason::Q_NOT_EMPTY.0 as i32);
    assert_eq!(reasons(&world.ask(queue(MQCMD_CLEAR_Q, "Q2", &[]))), [0]);
    assert_eq!(reasons(&world.ask(queue(MQCMD_DELETE_Q, "Q2", &[]))), [0]);
    let names = |world: &mut super::World, name| {
        world.ask(queue(MQCMD_INQUIRE_Q_NAMES, name, &[])).remove(0).parameters.remove(0)
    };
    assert_eq!(names(&mut world, "Q*"), Parameter::padded_list(MQCACF_Q_NAMES, ["Q1"], 48));
    assert_eq!(names(&mut world, "Z*"), Parameter::padded_list(MQCACF_Q_NAMES, [], 48));
    assert_eq!(world.depth(SESSION, COMMAND_QUEUE), 0);
}

#[test]
fn what_monitors_ask_is_answered() {
    let mut world =
        world_after("DEFINE SUB(S) TOPICSTR('a') DEST(B)\nDEFINE CHANNEL(C) CHLTYPE(RCVR)\nSTOP CHANNEL(C)");
    world.fill(SESSION, "A", "one");
    let (all, int) = (|id| Parameter::new(id, Data::Integers(vec![MQIACF_ALL])), Parameter::integer);
    let any_connection = Parameter::new(MQBACF_GENERIC_CONNECTION_ID, Data::Bytes(Vec::new()));
    let of_users = Parameter::new(MQIA_APPL_TYPE, Data::IntegerFilter(MQCFOP_EQUAL, MQAT_USER));
    for (message, id, expected) in [
        (request(MQCMD_INQUIRE_Q_MGR, vec![all(MQIACF_Q_MGR_ATTRS)]), MQIA_PLATFORM, MQPL_UNIX),
        (request(MQCMD_INQUIRE_Q_MGR_STATUS, vec![]), MQIACF_Q_MGR_STATUS, MQQMSTA_RUNNING),
        (
            named(MQCMD_INQUIRE_Q_STATUS, MQCA_Q_NAME, "A", &[int(MQIACF_Q_STATUS_TYPE, MQIACF_Q_STATUS)]),
            MQIA_CURRENT_Q_DEPTH,
            1,
        ),
        (named(MQCMD_RESET_Q_STATS, MQCA_Q_NAME, "A", &[]), MQIA_MSG_ENQ_COUNT, 1),
        (named(MQCMD_RESET_Q_STATS, MQCA_Q_NAME, "A*", &[]), MQIA_MSG_ENQ_COUNT, 0),
        (named(MQCMD_INQUIRE_CHANNEL, MQCACH_CHANNEL_NAME, "C", &[]), MQIACH_CHANNEL_TYPE, MQCHT_RECEIVER),
        (
            named(
                MQCMD_INQUIRE_CHANNEL_STATUS,
                MQCACH_CHANNEL_NAME,
                "C*",
                &[int(MQIACH_CHANNEL_INSTANCE_TYPE, MQOT_CURRENT_CHANNEL)],
            ),
            MQIACH_CHANNEL_STATUS,
            MQCHS_STOPPED,
        ),
        (
            named(
                MQCMD_INQUIRE_TOPIC_STATUS,
                MQCA_TOPIC_STRING,
                "a",
                &[int(MQIACF_TOPIC_STATUS_TYPE, MQIACF_TOPIC_STATUS)],
            ),
            MQIA_SUB_COUNT,
            1,
        ),
        (named(MQCMD_INQUIRE_SUB_STATUS, MQCACF_SUB_NAME, "S", &[]), MQIACF_SUB_TYPE, MQSUBTYPE_ADMIN),
        (
            request(MQCMD_INQUIRE_CONNECTION, vec![any_connection, all(MQIACF_CONNECTION_ATTRS), of_users]),
            MQIA_APPL_TYPE,
            MQAT_USER,
        ),
    ] {
        let replies = world.ask(message);
        assert_eq!((reasons(&replies), replies[0].integer(id)), (vec![0], Some(expected.into())), "{replies:?}");
    }
}

#[test]
fn authority_records_are_set_and_inquired() {
    let mut world = world_after("DEFINE USER(ann)");
    let (queues, put) = (Parameter::integer(MQIACF_OBJECT_TYPE, MQOT_Q), Data::Integers(vec![MQAUTH_OUTPUT]));
    let ann = Parameter::padded_list(MQCACF_PRINCIPAL_ENTITY_NAMES, ["ann"], 12);
    let grant = [queues.clone(), ann, Parameter::new(MQIACF_AUTH_ADD_AUTHS, put.clone())];
    assert_eq!(reasons(&world.ask(named(MQCMD_SET_AUTH_REC, MQCACF_AUTH_PROFILE_NAME, "A", &grant))), [0]);
    let entity =
        [queues, Parameter::text(MQCACF_ENTITY_NAME, "ann"), Parameter::integer(MQIACF_ENTITY_TYPE, MQZAET_PRINCIPAL)];
    for (code, id) in
        [(MQCMD_INQUIRE_AUTH_RECS, MQCACF_AUTH_PROFILE_NAME), (MQCMD_INQUIRE_ENTITY_AUTH, MQCACF_OBJECT_NAME)]
    {
        assert_eq!(world.ask(named(code, id, "A", &entity))[0].data(MQIACF_AUTHORIZATION_LIST), Some(&put));
    }
}

#[test]
fn a_reply_is_written_as_its_request_is() {
    let mut world = world_after("");
    let ebcdic = Pcf::command(MQCMD_INQUIRE_Q, vec![Parameter::text(MQCA_Q_NAME, "A")]).message_in(273, 500);
    world.send(SESSION, COMMAND_QUEUE, ebcdic.with_reply_to(REPLIES)).unwrap();
    let replies = world.take_messages(REPLIES);
    assert_eq!((replies[0].descriptor().encoding, replies[0].descriptor().character_set), (273, 500));
    assert_eq!(read(&replies)[0].text(MQCA_Q_NAME), Some("A"));
    let text = Message::text("DISPLAY QMGR").with_reply_to(REPLIES);
    assert_eq!(reasons(&world.ask(text)), [MQRCCF_MD_FORMAT_ERROR, MQRCCF_COMMAND_FAILED]);
}

#[test]
fn a_long_answer_comes_whole_or_as_one_refusal() {
    let mut world = world_after(&(0..300).map(|number| format!("DEFINE QLOCAL(Q{number})\n")).collect::<String>());
    let selector = Parameter::new(MQIACF_Q_ATTRS, Data::Integers(vec![MQIA_USAGE]));
    let ask = |world: &mut super::World| {
        world
            .send(SESSION, COMMAND_QUEUE, named(MQCMD_INQUIRE_Q, MQCA_Q_NAME, "Q*", std::slice::from_ref(&selector)))
            .unwrap();
        (0..5).for_each(|_| world.wait(1));
        world.records(REPLIES)
    };
    let replies = ask(&mut world);
    assert!(replies.iter().map(|it| (it.header.sequence, it.header.is_last)).eq((1..=300).map(|it| (it, it == 300))));
    world.commands("ALTER QLOCAL(REPLIES) MAXDEPTH(299)");
    assert_eq!(reasons(&ask(&mut world)), [MQRC_Q_FULL, MQRCCF_COMMAND_FAILED]);
    assert_eq!(world.depth(SESSION, REPLIES), 0);
}

#[test]
fn a_request_whose_replies_have_nowhere_to_go_does_not_run() {
    let mut world = world_after("");
    for reply_to in ["MISSING", COMMAND_QUEUE] {
        world.send(SESSION, COMMAND_QUEUE, create("Q").with_reply_to(reply_to)).unwrap();
    }
    assert_eq!(world.depth(SESSION, DEAD_LETTER_QUEUE), 2);
    assert_eq!(reasons(&world.ask(create("Q"))), [0]);
}

#[test]
fn each_request_runs_once_and_is_answered_once_through_failovers() {
    for seed in seeds(20) {
        let (_seed, mut random, mut world) = (Seed(seed), fastrand::Rng::with_seed(seed), world_after(""));
        (0..6).for_each(|number| _ = world.start_send(SESSION, COMMAND_QUEUE, create(&format!("Q{number}"))));
        for _ in 0..60 {
            match (random.u8(..12), random.choice(world.steps())) {
                (0, _) => world.fail_over(random.usize(..3)),
                (1, _) => (0..3).for_each(|_| world.advance_checkpoint((world.active + 1) % 3)),
                (_, step) => world.take(step.unwrap_or(Step::Poll)),
            }
        }
        world.wait(2000);
        // One that ran twice would find its queue there.
        assert_eq!(reasons(&world.records(REPLIES)), [0; 6]);
        assert_eq!(world.mqsc(SESSION, "DISPLAY QLOCAL(Q*)").unwrap().objects.len(), 6);
        world.assert_replicas_equal();
    }
}

#[test]
fn requests_wait_while_gets_are_disabled_and_are_read_back_from_the_store() {
    let mut world = world_after("ALTER QLOCAL(SYSTEM.ADMIN.COMMAND.QUEUE) GET(DISABLED)");
    assert_eq!(world.ask(create("Q")), []);
    world.checkpoint_all();
    world.commands("ALTER QLOCAL(SYSTEM.ADMIN.COMMAND.QUEUE) GET(ENABLED)");
    assert_eq!(reasons(&world.records(REPLIES)), [0]);
}

#[test]
fn escaped_mqsc_goes_through_channels() {
    let mut network = Network::new(2);
    network.join("QM1", "QM2", "", "");
    network.join("QM2", "QM1", "", "");
    network.mqsc("QM1", "DEFINE QLOCAL(REPLIES)");
    let mut run = |command: &str| {
        network
            .try_send("QM1", &format!("{COMMAND_QUEUE}@QM2"), escape::request(command).with_reply_to(REPLIES))
            .unwrap();
        network.wait(100);
        let replies = network.take_all("QM1", REPLIES).into_iter().map(|reply| escape::reply(&reply).unwrap());
        replies.map(|reply| (reply.text[..8].to_owned(), reply.reason, reply.last)).collect::<Vec<_>>()
    };
    assert_eq!(run("DEFINE QLOCAL(QM2.IN)"), [("AMQ8006I".into(), 0, true)]);
    assert_eq!(run("DISPLAY QLOCAL(QM*)"), [("AMQ8409I".into(), 0, false), ("AMQ8409I".into(), 0, true)]);
    assert_eq!(run("DISPLAY QLOCAL(NONE)"), [("AMQ8147E".into(), 2085, true)]);
    assert_eq!(run("DEFINE NONSENSE"), [("AMQ8405I".into(), 3008, true)]);
    assert_eq!(run("PING CHANNEL(QM2.QM1)"), [("AMQ8020I".into(), 0, true)]);
}
