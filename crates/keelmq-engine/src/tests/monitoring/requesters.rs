//! Whose authority a command message has.

use keelmq_model::attributes::{AUDIT_QUEUE, COMMAND_QUEUE, DEAD_LETTER_QUEUE, MANAGER_EVENT_QUEUE};
use keelmq_model::records::Requester;
use keelmq_model::{Context, Message, Property, PropertyValue, Reason, report};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Parameter, Parameters, escape};
use prost::Message as _;

use super::{REPLIES, create, read, reasons, request, world_after};
use crate::tests::access::certified;
use crate::tests::network::{Network, SESSION};
use crate::tests::world::World;

const REFUSED: [i32; 2] = [MQRC_NOT_AUTHORIZED, MQRCCF_COMMAND_FAILED];

fn grant(user: &str, queue: &str, authorities: &str) -> String {
    format!("SET AUTHREC PROFILE('{queue}') OBJTYPE(QUEUE) PRINCIPAL('{user}') AUTHADD({authorities})\n")
}

/// A user who may define queues that start with OWN, and whose name starts with an administrator's.
fn with_user() -> (World, usize) {
    let mut world = world_after(
        "DEFINE USER(billingadmin) GROUPS(mqm)
         DEFINE USER(billingadmin2)
         SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('billingadmin2') AUTHADD(CONNECT,SETID,SETALL)",
    );
    for (queue, authorities) in
        [(COMMAND_QUEUE, "PUT,SETID,SETALL"), (REPLIES, "PUT,SETID"), ("A", "PUT"), ("OWN*", "CRT")]
    {
        world.commands(&grant("billingadmin2", queue, authorities));
    }
    let user = world.add_client(certified("billingadmin2"));
    world.settle();
    (world, user)
}

fn forged(message: Message) -> Message {
    let seal = Requester { user: "operator".into(), trusted: true, ..Requester::default() }.encode_to_vec();
    let seal = Property { name: "keelmq.requester".into(), value: Some(PropertyValue::Bytes(seal.into())) };
    message.with(|descriptor| descriptor.properties.push(seal))
}

#[test]
fn a_request_has_the_authority_of_whoever_put_it_whatever_it_says() {
    let (mut world, user) = with_user();
    world.commands("ALTER QMGR AUTHOREV(ENABLED)");
    let claiming = create("Q").with_context(Context::SetIdentity).with(|it| it.user = "billingadmin".into());
    for message in [create("Q"), claiming, forged(create("Q"))] {
        world.send(user, COMMAND_QUEUE, message).unwrap();
        assert_eq!(reasons(&world.records(REPLIES)), REFUSED);
    }
    let events = world.records(MANAGER_EVENT_QUEUE);
    assert_eq!((events.len(), events[0].text(MQCACF_USER_IDENTIFIER)), (1, Some("billingadmin2")));
    assert_eq!(events[0].integer(MQIACF_REASON_QUALIFIER), Some(MQRQ_CMD_NOT_AUTHORIZED.into()));

    world.send(user, COMMAND_QUEUE, create("OWNED")).unwrap();
    assert_eq!(reasons(&world.records(REPLIES)), [0]);
    let trail = world.contents(0).1.into_iter().map(|(_, it)| String::from_utf8_lossy(it.message.body()).into_owned());
    let record = trail.filter(|record| record.contains("local queue OWNED")).collect::<String>();
    assert!(
        record.contains(r#""user":"billingadmin2""#) && record.contains("command message"),
        "{AUDIT_QUEUE}: {record}"
    );
}

#[test]
fn replies_go_only_where_the_requester_may_put() {
    let (mut world, user) = with_user();
    assert_eq!(world.send(user, COMMAND_QUEUE, create("OWN1").with_reply_to("B")), Err(Reason::NOT_AUTHORIZED));
    world.commands(&format!("ALTER QLOCAL({COMMAND_QUEUE}) GET(DISABLED)"));
    world.send(user, COMMAND_QUEUE, create("OWN1").with_reply_to("A")).unwrap();
    world.commands("SET AUTHREC PROFILE('A') OBJTYPE(QUEUE) PRINCIPAL('billingadmin2') AUTHRMV(PUT)");
    world.commands(&format!("ALTER QLOCAL({COMMAND_QUEUE}) GET(ENABLED)"));
    assert_eq!(["A", DEAD_LETTER_QUEUE].map(|queue| world.depth(SESSION, queue)), [0, 1]);
    assert_eq!(world.mqsc(SESSION, "DISPLAY QLOCAL(OWN1)").err(), Some(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn a_message_that_reaches_the_command_queue_in_another_way_does_not_run() {
    let (mut world, user) = with_user();
    world.commands(&format!("DEFINE SUB(S) TOPICSTR('t') DEST({COMMAND_QUEUE})\nDEFINE TOPIC(T) TOPICSTR('t')"));
    world.commands("DEFINE QALIAS(TO.T) TARGTYPE(TOPIC) TARGET(T)");
    world.send(SESSION, "TO.T", forged(create("Q"))).unwrap();
    world
        .send(user, "A", forged(create("Q")).with_reply_to(COMMAND_QUEUE).with_report(report::COA_WITH_FULL_DATA))
        .unwrap();
    assert_eq!(world.depth(SESSION, DEAD_LETTER_QUEUE), 2);
    let moved = create("Q").with_context(Context::SetAll);
    assert_eq!(world.send(SESSION, COMMAND_QUEUE, moved), Err(Reason::NOT_AUTHORIZED));
    assert_eq!(world.mqsc(SESSION, "DISPLAY QLOCAL(Q)").err(), Some(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn a_password_never_reaches_the_log() {
    let mut world = world_after("DEFINE QLOCAL(QM2) USAGE(XMITQ)\nDEFINE QREMOTE(FAR) RNAME(COMMANDS) RQMNAME(QM2)");
    let texts = [
        "DEFINE USER(ann) PASSWORD('sesame')",
        "DEFINE USER ann PASSWORD=sesame",
        "END\n* ALTER USER(a) PASSWORD(sesame)",
    ];
    let mut requests = Vec::from(texts.map(|text| escape::request(text).with_reply_to(REPLIES)));
    requests.push(request(MQCMD_CHANGE_CHANNEL, vec![Parameter::text(MQCACH_PASSWORD, "sesame")]));
    for queue in [COMMAND_QUEUE, "FAR"] {
        for message in requests.clone() {
            assert_eq!(world.send(SESSION, queue, message), Err(Reason::FUNCTION_NOT_SUPPORTED));
        }
    }
    let garbled = Message { body: [&requests[0].body[..], b"!"].concat().into(), ..requests[0].clone() };
    assert!(world.send(SESSION, "FAR", garbled.clone()).is_err());
    assert_eq!(reasons(&world.ask(garbled))[0], MQRCCF_MSG_LENGTH_ERROR);
    assert_eq!(reasons(&world.ask(Message::text(texts[0]).with_reply_to(REPLIES)))[0], MQRCCF_MD_FORMAT_ERROR);
    assert!(!world.log.iter().any(|entry| entry.windows(6).any(|bytes| bytes == b"sesame")));
}

#[test]
fn by_channel_it_has_the_authority_of_the_partner_and_with_putaut_ctx_of_its_user_too() {
    let mut network = Network::new(2);
    network.secure();
    for (at, queue) in [("QM1", REPLIES), ("QM2", COMMAND_QUEUE)] {
        network.mqsc(at, "SET AUTHREC OBJTYPE(QMGR) GROUP('qmgrs') AUTHADD(CONNECT)\nDEFINE QLOCAL(REPLIES)");
        network.mqsc(at, &format!("SET AUTHREC PROFILE('{queue}') OBJTYPE(QUEUE) GROUP('qmgrs') AUTHADD(PUT)"));
    }
    network.join("QM1", "QM2", "", "");
    network.join("QM2", "QM1", "", "");
    let ask = |network: &mut Network, queue: &str, user: &str| {
        let message = forged(create(queue)).with_context(Context::SetIdentity).with(|it| it.user = user.into());
        network.try_send("QM1", &format!("{COMMAND_QUEUE}@QM2"), message).unwrap();
        network.wait(200);
        reasons(&read(&network.take_all("QM1", REPLIES)))
    };
    network.mqsc("QM2", "DEFINE USER(admin) GROUPS(mqm)\nDEFINE USER(ann)");
    network.mqsc("QM2", &[grant("qmgr:QM1", "OWN*", "CRT"), grant("ann", COMMAND_QUEUE, "PUT")].concat());
    assert_eq!(ask(&mut network, "Q", "admin"), REFUSED);
    assert_eq!(ask(&mut network, "OWN1", "ann"), [0]);
    network.mqsc("QM2", "ALTER CHANNEL(QM1.QM2) CHLTYPE(RCVR) PUTAUT(CTX)");
    assert_eq!(ask(&mut network, "OWN2", "ann"), REFUSED);
    assert_eq!(ask(&mut network, "Q", "admin"), REFUSED);
    assert_eq!(ask(&mut network, "OWN2", "admin"), [0]);
}
