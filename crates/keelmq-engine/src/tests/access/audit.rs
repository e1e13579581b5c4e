//! What the audit trail has, and what it leaves out.

use keelmq_model::attributes::AUDIT_QUEUE;
use keelmq_model::operation::Action;
use keelmq_model::{Hello, PasswordCheck, Reason};
use serde_json::{Value, json};

use super::{HASH, certified, with_password, with_user};
use crate::Room;
use crate::tests::network::SESSION;
use crate::tests::world::{Step, World};

impl World {
    /// As a standby has it.
    fn trail(&mut self) -> Vec<Value> {
        self.settle();
        let standby = (self.active + 1) % 3;
        let messages = self.contents(standby).1;
        let objects = &self.members[standby].engine.state.objects;
        let records = messages.iter().filter(|(key, _)| objects[&key.queue].name == AUDIT_QUEUE);
        records.map(|(_, queued)| serde_json::from_slice(queued.message.body()).unwrap()).collect()
    }

    /// The records that `action` adds, each as its user, action, object and any count.
    fn recorded(&mut self, action: impl FnOnce(&mut Self)) -> Vec<String> {
        let before = self.trail().len();
        action(self);
        let words = |record: &Value| {
            let fields = ["user", "action", "object", "count"].into_iter().filter_map(|name| record.get(name));
            let words = fields.map(|value| value.as_str().map_or(value.to_string(), String::from));
            words.collect::<Vec<_>>().join(" ").trim().to_owned()
        };
        self.trail()[before..].iter().map(words).collect()
    }

    fn last_record(&mut self) -> Value {
        self.trail().pop().unwrap()
    }

    fn boss(&mut self) -> usize {
        self.script("DEFINE USER(boss) GROUPS(mqm)");
        self.enter(Hello { application: "tool".into(), ..certified("boss") }).unwrap()
    }
}

#[test]
fn a_change_says_who_where_when_and_both_values() {
    let mut world = with_user();
    let boss = world.boss();
    world.pass_time(1250);
    world.mqsc(boss, "ALTER QLOCAL(A) PUT(DISABLED) GET(ENABLED)").unwrap();
    let expected = json!({
        "time": "2027-01-15T08:00:01.250Z", "qmgr": "QM1", "kind": "definition", "action": "ALTER",
        "object": "local queue A", "before": {"PUT": "ENABLED"}, "after": {"PUT": "DISABLED"},
        "user": "boss", "sign_in": "certificate", "subject": "CN=boss", "from": "10.0.0.7",
        "channel": "SYSTEM.DEF.SVRCONN", "application": "tool",
    });
    assert_eq!(world.last_record(), expected);
    world.fill(SESSION, "B", "one two");
    world.mqsc(boss, "CLEAR QLOCAL(B)").unwrap();
    let record = world.last_record();
    assert_eq!([&record["kind"], &record["before"]], [&json!("messages"), &json!({"CURDEPTH": 2})]);
}

#[test]
fn it_has_no_hash_and_no_body() {
    let mut world = with_user();
    world.script(&format!("ALTER USER(ann) PWHASH('{HASH}x')"));
    let record = world.last_record();
    assert_eq!([&record["kind"], &record["after"]], [&json!("authority"), &json!({"PWHASH": "********"})]);
    world.fill(SESSION, "A", "payload");
    world.script("DELETE USER(ann)");
    let all = format!("{:?}{:?}", world.trail(), world.warnings);
    assert!(!all.contains("argon2") && !all.contains("payload"), "{all}");
}

#[test]
fn a_change_and_its_record_survive_a_failover_together() {
    for surviving in 0..2 {
        let mut world = with_user();
        let boss = world.boss();
        let recorded = world.recorded(|world| {
            world.state(boss).command(keelmq_mqsc::command("DEFINE QLOCAL(C)").unwrap());
            world.run(|step| step != Step::Commit);
            world.go_away(boss);
            world.fail_over(surviving);
        });
        assert_eq!(recorded, vec!["boss DEFINE local queue C"; surviving]);
        assert_eq!(world.mqsc(SESSION, "DISPLAY QLOCAL(C)").is_ok(), surviving == 1);
    }
}

#[test]
fn operations_scripts_and_control_commands_are_recorded() {
    let recorded = with_user().recorded(|world| {
        world.operate(SESSION, Action::SetDeliveryHeld(true));
        world.operate(SESSION, Action::Inquire(true));
        world.operate(SESSION, Action::Mark(1));
        world.script("STOP CHANNEL(SYSTEM.DEF.SVRCONN)\nDISPLAY QMGR\nDELETE QLOCAL(B) PURGE");
        world.engine().run_script("digest".into(), &[keelmq_mqsc::command("DEFINE GROUP(g)").unwrap()]);
        world.poll();
    });
    let expected = [
        "HOLD DELIVERY",
        "COPY",
        "STOP channel SYSTEM.DEF.SVRCONN",
        "PURGE queue B",
        "DELETE local queue B",
        "DEFINE group g",
        "RUN start-up script",
    ];
    assert_eq!(recorded, expected.map(|it| format!("operator {it}")));
}

#[test]
fn only_an_administrator_who_has_signed_in_has_its_opens_and_first_puts_recorded() {
    let mut world = with_user();
    world.grant("A", "GET,PUT");
    let clients = [world.boss(), world.enter(certified("ann")).unwrap(), world.connect()];
    let recorded = world.recorded(|world| {
        for client in clients {
            world.fill(client, "A", "one two");
            let input = world.open(client, "A");
            world.get(input);
        }
        world.wait(60_000);
        world.fill(clients[0], "A", "three");
    });
    assert_eq!(recorded, ["boss PUT queue A", "boss OPEN INPUT queue A"]);
}

#[test]
fn a_refusal_is_explained_once_a_minute_and_the_rest_are_counted() {
    let mut world = with_user();
    let client = world.enter(certified("ann")).unwrap();
    let recorded = world.recorded(|world| {
        (0..50).for_each(|_| assert_eq!(world.send(client, "A", "x"), Err(Reason::NOT_AUTHORIZED)));
        world.wait(60_000);
    });
    assert_eq!(recorded, ["ann PUT queue A", "ann PUT queue A 49"]);
    let [warning] = &world.warnings.clone()[..] else { panic!("{:?}", world.warnings) };
    world.script(warning.split_once("to allow it: ").unwrap().1);
    assert_eq!(world.send(client, "A", "x"), Ok(()));
}

#[test]
fn a_flood_from_one_address_is_bounded_and_hides_no_other() {
    let mut world = with_user();
    let recorded = world.recorded(|world| {
        (0..5000).for_each(|number| world.engine().audit_refusal(&format!("user{number}"), "10.6.6.6", "a flood"));
        world.enter(with_password("eve\n\x1b[2J", PasswordCheck::Wrong)).unwrap_err();
        world.wait(60_000);
    });
    assert_eq!(recorded[99..], ["user99 CALL", "eve\n\x1b[2J CONNECT", "OMITTED 4900"]);
    assert!(world.warnings.len() == 102 && !world.warnings.concat().contains(char::is_control));
}

#[test]
fn a_full_disk_stops_the_records_of_refusals_but_not_of_changes() {
    let mut world = with_user();
    world.engine().set_room(Room::None);
    let recorded = world.recorded(|world| {
        for _ in 0..3 {
            world.enter(certified("nobody")).unwrap_err();
            world.wait(60_000);
        }
        world.script("CLEAR QLOCAL(A)");
        world.engine().set_room(Room::Bytes(u64::MAX));
        world.wait(60_000);
    });
    assert_eq!(recorded, ["OMITTED 1", "operator CLEAR queue A", "OMITTED 2"]);
}

#[test]
fn a_full_trail_pushes_nothing_out_and_leaves_changes_to_administrators() {
    let mut world = with_user();
    world.grant("A", "CHG");
    world.script("ALTER QMGR AUDITMAX(16) AUDITAGE(1)\nDEFINE SUB(S) TOPICSTR('t') DEST(A)");
    let (first, client) = (world.trail()[0].clone(), world.enter(certified("ann")).unwrap());
    let commands = ["a", "b"].map(|letter| {
        let mut alter = keelmq_mqsc::command("ALTER SUB(S) USERDATA(X)").unwrap();
        alter.attributes.insert("USERDATA".into(), letter.repeat(10_000).into());
        alter
    });
    for _ in 0..420 {
        world.engine().run_script("digest".into(), &commands);
    }
    world.wait(0);
    assert_eq!(world.mqsc(client, "ALTER QLOCAL(A) MAXDEPTH(1)").err(), Some(Reason::RESOURCE_PROBLEM));
    assert_eq!(world.send(client, "A", "x"), Err(Reason::NOT_AUTHORIZED));
    let trail = world.trail();
    assert_eq!((&trail[0], &trail[trail.len() - 1]["kind"]), (&first, &json!("script")));
    world.wait(86_400_000 + 1000);
    // Earlier records keep the age that they were written with.
    assert_eq!(world.trail()[0], first);
    assert!(world.mqsc(client, "ALTER QLOCAL(A) MAXDEPTH(1)").is_ok());
}

#[test]
fn a_wrong_password_is_recorded_whatever_else_its_hello_says() {
    let recorded = with_user().recorded(|world| {
        let guess = |user| with_password(user, PasswordCheck::Wrong);
        world.enter(Hello { queue_manager: "QM9".into(), ..guess("one") }).unwrap_err();
        let client = world.add_client(guess("two"));
        world.go_away(client);
        let hello = Hello { welcomed_epoch: 1, ..world.state(client).hello() };
        assert_eq!(world.greet(hello).unwrap_err().reason(), Reason::CONNECTION_BROKEN);
    });
    assert_eq!(recorded, ["one CONNECT", "two CONNECT"]);
}

#[test]
fn finalizing_an_upgrade_takes_an_administrator_and_is_recorded() {
    let mut world = with_user();
    world.script("SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHADD(ALL)");
    let (ann, boss) = (world.enter(certified("ann")).unwrap(), world.boss());
    let recorded = world.recorded(|world| {
        let number = world.state(ann).operate(Action::RaiseFormatLevel(1));
        assert_eq!(world.outcome(ann, number), Err(Reason::NOT_AUTHORIZED));
        world.operate(boss, Action::RaiseFormatLevel(1));
    });
    assert_eq!(recorded, ["ann FINALIZE UPGRADE", "boss FINALIZE UPGRADE"]);
    assert_eq!(world.last_record()["after"], json!({"format_level": 1}));
}
