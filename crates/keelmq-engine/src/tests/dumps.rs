//! Dumps and rehearsals.

use fastrand::Rng;
use keelmq_model::attributes::{self, Attribute, Setting, Standing, Type};
use keelmq_model::{Command, Object, ObjectKind, Reason, Value, Verb};
use keelmq_mqsc::{Action, Dump, Style, command, statements, substitute, write};

use crate::Rehearsal;

const HASH: &str = "$argon2id$v=19$m=19456,t=2,p=1$AAAAAAAAAAAAAAAAAAAAAA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const NAMES: &[&str] = &["A", "b", "C.c/1_%"];
const AWKWARD: &[&str] = &["'", "''", " ", "+", "-", "*", ";", ",", "(", ")", "é", "\u{a0}", "+QMNAME+", "x", "Y/"];

fn rehearsal(script: &str) -> Rehearsal {
    let mut rehearsal = Rehearsal::new("QM1").unwrap();
    load(&mut rehearsal, script);
    rehearsal
}

fn load(rehearsal: &mut Rehearsal, script: &str) {
    for statement in statements(&substitute(script, &[("QMNAME", "QM1")])) {
        let Action::Run(command) = &statement.action else { panic!("{statement:?}") };
        rehearsal
            .run(command)
            .unwrap()
            .unwrap_or_else(|refusal| panic!("{refusal} for {}in\n{script}", statement.source));
    }
}

fn stored(rehearsal: &Rehearsal) -> Vec<Object> {
    rehearsal.objects().cloned().collect()
}

fn dump(rehearsal: &Rehearsal, all: bool, style: Style) -> String {
    let commands = Dump { all }.commands(&stored(rehearsal), &stored(&Rehearsal::new("QM1").unwrap()));
    commands.iter().map(|command| write(command, style).unwrap_or_else(|| panic!("{command:?}"))).collect()
}

/// What an administrator can set, less the names of the queues that are made for subscriptions.
fn settings(rehearsal: &Rehearsal) -> Vec<String> {
    let shown = rehearsal
        .objects()
        .filter(|object| !object.is("DEFTYPE", "PERMDYN") || object.kind() != ObjectKind::LocalQueue);
    let shown = shown.map(|object| {
        let rows = attributes::table(object.kind()).iter().filter(|row| row.standing != Standing::Status);
        let rows = rows.filter(|row| row.keyword != "DEST" || !object.is("DESTCLAS", "MANAGED"));
        let values: Vec<_> = rows.map(|row| row.written(row.of(object))).collect();
        format!("{:?} {} {values:?}", object.kind(), object.name)
    });
    let mut shown: Vec<_> = shown.collect();
    shown.sort();
    shown
}

fn awkward(random: &mut Rng, longest: usize) -> String {
    let mut text: String = (0..random.usize(..400)).map(|_| *random.choice(AWKWARD).unwrap()).collect();
    text.truncate(text.floor_char_boundary(longest));
    text
}

fn any_value(random: &mut Rng, row: &Attribute) -> Value {
    let mut some = |words: &[&str]| random.choose_multiple(words.iter().copied(), 2).join(",");
    match (row.r#type, row.keyword) {
        (_, "CONNAME") => "h1(1414),h2(1)".into(),
        (_, "SSLPEER") => "CN=\"it's, a\",O=*".into(),
        (_, "SELECTOR") => "a = 'it''s; +QMNAME+'".into(),
        (_, "DESTCORL") => "00FF".into(),
        (_, "PWHASH") => HASH.into(),
        (_, "GROUPS") => "mqm,b".into(),
        (Type::List { words: [], .. } | Type::Items { .. }, _) => some(NAMES).into(),
        (Type::List { words, .. }, _) => some(words).into(),
        (Type::Integer { words: [word, ..], .. }, _) if random.bool() => word.0.into(),
        (Type::Integer { min, max, .. }, _) => random.i64(min..=max).into(),
        (Type::Choice(words), _) => (*random.choice(words).unwrap()).into(),
        (Type::Flag, _) => random.bool().into(),
        (Type::Name, _) => (*random.choice(NAMES).unwrap()).into(),
        (Type::Text { longest }, _) => awkward(random, longest).into(),
    }
}

fn any_definition(random: &mut Rng, kind: ObjectKind) -> Command {
    let name = match (kind, kind.template()) {
        (_, Some(template)) if random.u8(..5) == 0 => template.into(),
        (ObjectKind::Topic, _) if random.u8(..5) == 0 => attributes::BASE_TOPIC.into(),
        (ObjectKind::Subscription, _) => format!("{}s", awkward(random, 200)),
        (ObjectKind::QueueManager, _) => String::new(),
        _ => format!("{}{}", random.choice(NAMES).unwrap(), random.choice(["", "", "1", "2"]).unwrap()),
    };
    let mut attributes = std::collections::BTreeMap::new();
    for row in attributes::table(kind) {
        let is_needed = ["CONNAME", "XMITQ", "TOPICSTR", "DEST"].contains(&row.keyword);
        // A subscription's destination and model must be there when it is loaded, as they were when it was made.
        let is_kept = ["DESTQMGR", "MDURMDL", "PASSWORD"].contains(&row.keyword);
        let value = any_value(random, row);
        if !is_kept && (is_needed || random.u8(..4) == 0) && row.admit(Setting::of(&value).unwrap()).is_ok() {
            attributes.insert(row.keyword.into(), if row.keyword == "DEST" { "KEPT".into() } else { value });
        }
    }
    let verb = if kind == ObjectKind::QueueManager || random.u8(..5) == 0 { Verb::Alter } else { Verb::Define };
    Command {
        verb: verb.into(),
        kind: kind.into(),
        name,
        attributes,
        replace: verb == Verb::Define,
        ..Command::default()
    }
}

#[test]
fn a_dump_makes_the_same_objects_and_the_same_dump() {
    const START: &str = "DEFINE QLOCAL(KEPT)
SET AUTHREC OBJTYPE(QMGR) GROUP('g') PRINCIPAL('qmgr:Far') AUTHADD(CONNECT)
SET AUTHREC PROFILE('a.**') OBJTYPE(QUEUE) PRINCIPAL('u') AUTHADD(NONE)
SET AUTHREC PROFILE('@class') OBJTYPE(TOPIC) GROUP('g') AUTHADD(CRT)
SET CHLAUTH('*') TYPE(BLOCKUSER) USERLIST('*MQADMIN','x') WARN(YES)
SET CHLAUTH('*') TYPE(ADDRESSMAP) ADDRESS('10.*') USERSRC(NOACCESS) DESCR('it''s')
SET CHLAUTH('A*') TYPE(SSLPEERMAP) SSLPEER('CN=a, O=b') MCAUSER('u')";
    let kinds: Vec<_> =
        ObjectKind::all().filter(|kind| kind.can_be_defined() || *kind == ObjectKind::QueueManager).collect();
    let mut made = std::collections::BTreeSet::new();
    for seed in super::seeds(24) {
        let (mut random, mut source) = (Rng::with_seed(seed), rehearsal(START));
        for _ in 0..150 {
            let kind = *random.choice(&kinds).unwrap();
            made.extend(source.run(&any_definition(&mut random, kind)).unwrap().is_ok().then_some(kind));
        }
        let (all, style) = (seed % 3 == 0, if seed % 2 == 0 { Style::Lines } else { Style::OneLine });
        let (text, expected) = (dump(&source, all, style), settings(&source));
        let copy = rehearsal(&text);
        assert_eq!(settings(&copy), expected, "seed {seed}");
        assert_eq!(dump(&copy, all, style), text, "seed {seed}");
        load(&mut source, &text);
        assert_eq!(settings(&source), expected, "seed {seed}, loaded where it came from");
    }
    assert!(made.len() == kinds.len() || super::seeds(24).count() < 24, "only {made:?} were made");
}

#[test]
fn a_dump_has_what_could_not_be_defined_in_the_order_that_it_is_listed() {
    let source = rehearsal(
        "DEFINE TOPIC(T) TOPICSTR('a')
DEFINE TOPIC(GONE) TOPICSTR('a/b')
DEFINE SUB(OLDER) TOPICOBJ(GONE) TOPICSTR('c') DESTCLAS(MANAGED)
DELETE TOPIC(GONE)
ALTER TOPIC(T) SUB(DISABLED) DURSUB(NO) SUBSCOPE(QMGR)
DEFINE AUTHINFO(OWN) AUTHTYPE(IDPWOS)
ALTER QMGR PSMODE(DISABLED) CONNAUTH(OWN)
DELETE AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS)
DELETE CHANNEL(SYSTEM.DEF.SVRCONN)
DELETE CHANNEL(SYSTEM.DEF.CLNTCONN) CHLTABLE(CLNTTBL)
DELETE QMODEL(SYSTEM.DURABLE.MODEL.QUEUE)
DELETE QLOCAL(SYSTEM.DEAD.LETTER.QUEUE)
DEFINE QALIAS(SYSTEM.DEAD.LETTER.QUEUE)",
    );
    let text = dump(&source, false, Style::OneLine);
    assert!(text.contains("DEFINE SUB('OLDER') DESTCLAS(MANAGED) TOPICSTR('a/b/c') REPLACE\n"), "{text}");
    let copy = rehearsal(&text);
    assert_eq!((dump(&copy, false, Style::OneLine), copy.objects().count()), (text, source.objects().count()));
    assert_eq!(dump(&rehearsal(""), false, Style::Lines), "");
}

#[test]
fn a_rehearsal_knows_how_busy_the_real_queues_are() {
    let mut objects =
        stored(&rehearsal("DEFINE QLOCAL(FULL)\nDEFINE QLOCAL(OPEN)\nDELETE PROCESS(SYSTEM.DEFAULT.PROCESS)"));
    for (name, keyword) in [("FULL", "CURDEPTH"), ("OPEN", "IPPROCS")] {
        objects.iter_mut().find(|object| object.name == name).unwrap().attributes.insert(keyword.into(), 5_u64.into());
    }
    let mut copy = Rehearsal::of(objects).unwrap();
    let mut run = |text| copy.run(&command(text).unwrap()).map(|result| result.map_err(|refusal| refusal.reason()));
    assert_eq!(run("DELETE QLOCAL(FULL)"), Some(Err(Reason::Q_NOT_EMPTY)));
    assert_eq!(run("CLEAR QLOCAL(OPEN)"), Some(Err(Reason::OBJECT_IN_USE)));
    assert_eq!(run("ALTER PROCESS(SYSTEM.DEFAULT.PROCESS)"), Some(Err(Reason::UNKNOWN_OBJECT_NAME)));
    assert_eq!(run("DISPLAY QMGR"), None);
    let cleared = run("CLEAR QLOCAL(FULL)").unwrap().unwrap();
    assert_eq!(cleared[0].each_ref().map(|queue| queue.as_ref().unwrap().integer("CURDEPTH")), [5, 0]);
    assert!(matches!(&run("DELETE QLOCAL(FULL)").unwrap().unwrap()[..], [[Some(_), None]]));
}

#[test]
fn a_dump_of_ibm_may_name_its_authinfo_before_it_defines_it() {
    let mut copy = rehearsal("ALTER AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS) AUTHTYPE(IDPWOS) CHCKCLNT(REQUIRED)");
    assert!(copy.run(&command("ALTER QMGR CONNAUTH(LATER)").unwrap()).unwrap().is_err());
    load(&mut copy, "ALTER QMGR CONNAUTH(LATER) FORCE");
    assert!(copy.objects().any(|object| object.name == "LATER" && object.is("CHCKCLNT", "REQUIRED")));
}
