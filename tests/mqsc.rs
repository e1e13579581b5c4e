//! Scripts at work: JSON, checks, dumps, IBM's program names, and commands through channels.

use std::process::Command;

use keelmq_client::Reason;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::*;

const SHOP: &str = "ALTER QLOCAL(SYSTEM.DEFAULT.LOCAL.QUEUE) MAXDEPTH(77)
DEFINE QLOCAL('orders') DESCR('It''s +QM+
 NAME+; really') MAXDEPTH(999999999)
DEFINE TOPIC(PRICES) TOPICSTR('price')
DEFINE SUB('all prices') TOPICOBJ(PRICES) TOPICSTR('#') DEST('orders')
DEFINE USER(app) PASSWORD('a long secret')
SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('app') AUTHADD(CONNECT,DSP)
SET CHLAUTH('OLD.*') TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(NOACCESS)
";

fn lines(output: &str) -> Vec<Value> {
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Runs the binary under the name that `words` starts with.
async fn call_as(fixture: &Fixture, words: &str, input: &str) -> Finished {
    let (name, arguments) = words.split_once(' ').unwrap();
    let (client, link) = (fixture.client(arguments), fixture.directory.path().join(name));
    if !link.exists() {
        std::os::unix::fs::symlink(PROGRAM, &link).unwrap();
    }
    let mut command = Command::new(link);
    command.args(client.get_args()).env_clear();
    run(command, input).await
}

#[tokio::test]
async fn a_long_script_is_answered_in_order_through_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    let part = |numbers: std::ops::Range<usize>| -> String {
        let commands = numbers.map(|number| match number % 50 {
            48 => format!("DISPLAY QLOCAL(Q{})\n", number - 1),
            49 => format!("DEFINE QLOCAL(Q{})\n", number - 2),
            _ => format!("DEFINE QLOCAL(Q{number})\n"),
        });
        commands.collect()
    };
    let mut process = Process::start(fixture.client("mqsc --json"));
    process.input.write_all(part(0..1500).as_bytes()).await.unwrap();
    until("the script to start", async || !show(&session, "DISPLAY QLOCAL(Q100)", "TYPE").await.is_empty()).await;
    fixture.kill_active().await;
    process.input.write_all(part(1500..2000).as_bytes()).await.unwrap();
    let finished = process.finish().await;
    let answers = lines(&finished.output);
    assert_eq!((finished.code, answers.len()), (10, 2000));
    for (number, answer) in answers.iter().enumerate() {
        let reason = if number % 50 == 49 { Reason::OBJECT_ALREADY_EXISTS.0 } else { 0 };
        let shown = if number % 50 == 48 { json!(format!("Q{}", number - 1)) } else { Value::Null };
        assert_eq!(
            [&answer["line"], &answer["reason"], &answer["objects"][0]["name"]],
            [&json!(number + 1), &json!(reason), &shown]
        );
    }
}

#[tokio::test]
async fn a_dump_loads_elsewhere_with_its_passwords_and_is_for_administrators() {
    let ((source, _session), mut copy) = (Fixture::started(1).await, Fixture::named("QM2", 1));
    copy.start_all().await.unwrap();
    source.call("mqsc", SHOP).await.succeeds();
    let dumped = source.call("dump", "").await;
    assert_contains(&dumped.errors, "hashes of passwords");
    let text = dumped.succeeds();
    copy.call("mqsc", &text).await.succeeds();
    assert_eq!(copy.call("dump", "").await.succeeds(), text);
    let shown = call_as(&copy, "runmqsc -c -u app QM2", "a long secret\r\nDISPLAY QMGR QMNAME\r\n").await.succeeds();
    assert_contains(&shown, "QMNAME(QM2)");
    assert!(!shown.contains("secret") && !source.call("dump --no-passwords", "").await.succeeds().contains("argon"));
    copy.call("dump -u app", "a long secret").await.fails(1, "2035");

    let one = call_as(&copy, "dmpmqcfg -m QM2 -t q -n ord* -o 1line", "").await.succeeds();
    assert_contains(&one, "DEFINE QLOCAL('orders') DESCR('It''s +-\nQMNAME+; really') MAXDEPTH(999999999) REPLACE\n");
    assert_eq!(one.matches("DEFINE").count(), 1);
}

#[tokio::test]
async fn a_check_sees_earlier_lines_and_real_depths_and_changes_nothing() {
    let (fixture, session) = Fixture::started(1).await;
    session.send("IN", "kept").await.unwrap();
    let script = "DEFINE QLOCAL(+QMNAME+.NEW) MAXDEPTH(5)\nALTER QLOCAL(QM1.NEW) MAXDEPTH(6)\nDELETE QLOCAL(IN)\n\
                  DELETE QLOCAL(IN) PURGE\nDEFINE QLOCAL(OUT) REPLACE\nSTART LISTENER(L)\nDEFINE USER(u) PASSWORD('hidden')\n\
                  DEFINE CHANNEL(C) CHLTYPE(SVRCONN) SCYEXIT('a') SENDEXIT('b','c')\nDIS QMGR\nnonsense";
    let before = fixture.call("dump -a", "").await.succeeds();
    let checked = fixture.call("mqsc --check", script).await;
    assert_eq!(checked.code, 10);
    for part in ["MAXDEPTH(5) -> MAXDEPTH(6)", "its messages too, CURDEPTH(1)", "only SCYEXIT", "only SENDEXIT"] {
        assert_contains(&checked.output, part);
    }
    assert!(!checked.output.contains("hidden") && !checked.output.contains("argon"));
    let outcomes = |finished: Finished| {
        let words = lines(&finished.output).into_iter().map(|line| line["outcome"].as_str().unwrap().to_owned());
        words.collect::<Vec<_>>().join(" ")
    };
    let live = outcomes(fixture.call("mqsc --check --json", script).await);
    assert_eq!(live, "changes changes refused changes same ignored changes refused untried invalid");
    let offline = outcomes(run(keelmq(["mqsc", "--check", "--offline", "--json"]), script).await);
    assert_eq!(offline, "changes changes refused refused changes ignored changes refused untried invalid");
    assert_eq!(fixture.call("dump -a", "").await.succeeds(), before);
    assert_drains(&session, "IN", ["kept"]).await;
}

#[tokio::test]
async fn the_binary_answers_to_the_names_of_ibms_programs() {
    let (fixture, _session) = Fixture::started(1).await;
    let call = async |words| call_as(&fixture, words, "").await;
    assert_eq!(call("dspmq -m QM1").await.succeeds(), format!("{:58}STATUS(Running)\n", "QMNAME(QM1)"));
    assert_contains(
        &call("dspmq -o nativeha -x").await.succeeds(),
        "ROLE(Active) INSTANCE(a) INSYNC(yes) QUORUM(1/1)\n INSTANCE(a)",
    );
    call("dspmq -m QM2").await.fails(72, "AMQ7048E");
    call("dspmq -o nothing").await.fails(36, "nothing");

    let held = async || call("dspmqaut -m QM1 -t q -n IN -p app").await.succeeds();
    let heading = "Entity app has the following authorizations for object IN:\n";
    let done = call("setmqaut -m QM1 -t queue -n IN -p app -p other +put +get +dsp -put").await.succeeds();
    assert_eq!(
        (done.as_str(), held().await),
        ("The setmqaut command completed successfully.\n", format!("{heading}\tget\n\tdsp\n"))
    );
    call("setmqaut -t q -n IN -p app +browse -all +inq").await.succeeds();
    assert_eq!(held().await, format!("{heading}\tinq\n"));
    call("setmqaut -t q -n IN -p app -remove").await.succeeds();
    assert_eq!(held().await, heading);
    call("setmqaut -t q -n IN -p app -putt").await.fails(151, "PUTT");
    call("setmqaut -t q -p app +put").await.fails(146, "-n");
    call("dspmqaut -t q -n NONE -p app").await.fails(133, "NONE");

    let verified = call_as(&fixture, "runmqsc -v -e", "DELETE QLOCAL(IN)\nDEFINE QLOCAL(").await;
    assert_contains(&verified.output, "2 MQSC commands read.\nOne command has a syntax error.\n");
    assert_eq!(verified.code, 10);
    let unknown = call("runmqsc QM2").await;
    assert_contains(&unknown.output, "AMQ8118E");
    unknown.fails(20, "2058");
}

#[tokio::test]
async fn commands_reach_another_queue_manager_through_channels() {
    let ((near, session), mut far) = (Fixture::started(1).await, Fixture::named("QM2", 1));
    far.start_all().await.unwrap();
    for (here, there) in [(&near, &far), (&far, &near)] {
        let (partner, address) = (there.name(), there.connection_list());
        let script = format!(
            "DEF QL({partner}) USAGE(XMITQ)\nDEF CHL(TO.+QMNAME+) CHLTYPE(RCVR)\n\
             DEF CHL(TO.{partner}) CHLTYPE(SDR) CONNAME('{address}') XMITQ({partner}) SHORTTMR(1)\nSTA CHL(TO.{partner})"
        );
        here.call("mqsc", script).await.succeeds();
    }
    mqsc(&session, "ALTER QMODEL(SYSTEM.MQSC.REPLY.QUEUE) DEFTYPE(PERMDYN)").await;
    let script = "DEF QL(+QMNAME+.A)\nDEF QL(QM2.B)\nDIS QL(QM2.*)\nDELETE QL(IN)\nDEF USER(u) PASSWORD('hidden')";
    let finished = near.call("mqsc -w 90 -m QM1 QM2", script).await;
    for part in
        ["AMQ8006I", "QUEUE(QM2.A)", "QUEUE(QM2.B)", "AMQ8147E", "connect directly", "2 valid MQSC commands could not"]
    {
        assert_contains(&finished.output, part);
    }
    assert_eq!(finished.code, 10);
    far.call("mqsc", "STOP CHL(TO.QM2)").await.succeeds();
    assert_contains(&near.call("mqsc -w 1 QM2", "DIS QMGR").await.output, "AMQ8416E");
    assert!(show(&session, "DISPLAY QLOCAL(AMQ.*)", "TYPE").await.is_empty());
}
