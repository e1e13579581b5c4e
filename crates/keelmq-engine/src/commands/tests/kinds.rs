//! Objects other than local queues, and control verbs.

use super::*;

const SENDER: &str = "DEF CHL(TO.B) CHLTYPE(SDR) CONNAME('b1(1414),b2') XMITQ(B)";

impl Objects {
    pub(super) fn refuses(&self, cases: &[(&str, Reason, &str)]) {
        for (text, reason, cause) in cases {
            let refusal = plan(&command(text), self, 0).expect_err(text);
            assert!(refusal.reason() == *reason && refusal.detail.contains(cause), "{text}: {refusal}");
        }
    }

    fn mark(&mut self, namespace: Namespace, name: &str, keyword: &str, value: &str) {
        self.set(self.object(namespace, name).unwrap().0.clone().with(keyword, value));
    }
}

#[test]
fn initial_objects_are_as_commands_would_store_them() {
    let objects = Objects::after(&[]);
    for (object, _) in objects.stored.values() {
        let (verb, kind) = (Verb::Define.into(), object.kind);
        let attributes = object.attributes.clone();
        let command =
            Command { verb, kind, name: object.name.clone(), attributes, replace: true, ..Command::default() };
        assert_eq!(plan(&command, &objects, START_MS), Ok(vec![Change::Set(object.clone())]));
    }
}

#[test]
fn each_type_has_its_own_template_and_shares_a_namespace() {
    let objects = Objects::after(&[
        "ALTER CHL(SYSTEM.DEF.SENDER) CHLTYPE(SDR) BATCHSZ(7)",
        SENDER,
        "DEF CHL(APP) CHLTYPE(SVRCONN)",
        "DEF CHL(APP) CHLTYPE(CLNTCONN) CONNAME(H) SSLCIPH(ANY) QMNAME('*GROUP')",
        "DEF QA(A) TARGQ(B)",
    ]);
    assert_eq!(objects.show("DIS CHL(TO.B) BATCHSZ").unwrap(), ["TO.B BATCHSZ=7"]);
    assert_eq!(objects.show("DIS CHL(APP) QMNAME MAXINSTC").unwrap(), ["APP MAXINSTC=999999999", "APP QMNAME=*GROUP"]);
    assert_eq!(objects.show("DIS CHL(A*) TYPE(CLNTCONN)").unwrap(), ["APP CHLTYPE=CLNTCONN"]);
    assert_eq!(objects.plan("DELETE CHL(APP)"), Ok(Change::Delete(Namespace::Channel, "APP".into())));
    let client = Change::Delete(Namespace::ClientChannel, "APP".into());
    assert_eq!(objects.plan("DELETE CHL(APP) CHLTABLE(CLNTTBL)"), Ok(client));
    let wrong = Reason::OBJECT_WRONG_TYPE;
    objects.refuses(&[
        ("DEF QL(A) REPLACE", wrong, "alias queue A is no local queue"),
        ("DEF QL(B) LIKE(A)", wrong, "alias queue A"),
        ("ALTER QR(A) RNAME(B)", wrong, "no remote queue"),
        ("DELETE QL(A) IGNSTATE(YES)", wrong, "alias queue A"),
        ("CLEAR QL(A)", wrong, "alias queue A"),
        ("DEF CHL(TO.B) CHLTYPE(RCVR) REPLACE", wrong, "sender channel TO.B"),
    ]);
    assert_eq!(objects.show("DIS QL(A)"), Err(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn definitions_that_could_not_work_are_refused() {
    let objects = Objects::after(&[
        SENDER,
        "DEF CHL(TO.A) CHLTYPE(CLUSRCVR) CLUSTER(C)",
        "ALTER QMGR REPOS(C)",
        "DEF TOPIC(T) TOPICSTR('a/b')",
        "DEF SUB('any text *') TOPICOBJ(T) DEST(Q) DESTCORL(0aFF)",
    ]);
    let (value, unsupported) = (Reason::ATTR_VALUE_ERROR, Reason::FUNCTION_NOT_SUPPORTED);
    objects.refuses(&[
        ("DEF CHL(A) CHLTYPE(SDR) XMITQ(B)", value, "needs CONNAME"),
        ("DEF CHL(A) CHLTYPE(SVR)", value, "needs XMITQ"),
        ("ALTER CHL(TO.B) CHLTYPE(SDR) CONNAME(' ')", value, "needs CONNAME"),
        ("ALTER CHL(TO.B) CHLTYPE(SDR) CONNAME('b(port)')", value, "the port"),
        ("ALTER CHL(TO.A) CHLTYPE(CLUSRCVR) CLUSNL(L)", value, "CLUSTER and CLUSNL"),
        ("ALTER QMGR REPOSNL(L)", value, "REPOS and REPOSNL"),
        ("DEF QL(X) USAGE(XMITQ) CLUSTER(C)", value, "cannot be in a cluster"),
        ("ALTER CHL(TO.B) CHLTYPE(SDR) SSLPEER('no equals sign')", value, "in SSLPEER"),
        ("ALTER CHL(TO.B) CHLTYPE(SDR) SCYEXIT('x(y)')", unsupported, "no exits"),
        ("ALTER CHL(TO.B) CHLTYPE(SDR) TRPTYPE(LU62)", unsupported, "only TRPTYPE(TCP)"),
        ("DEF TOPIC(U)", value, "needs TOPICSTR"),
        ("ALTER TOPIC(T) TOPICSTR('a/c')", value, "TOPICSTR cannot be changed"),
        ("DELETE TOPIC(SYSTEM.BASE.TOPIC)", Reason::OBJECT_IN_USE, "inherits"),
        ("DEF SUB(S) DEST(Q)", value, "needs TOPICSTR or TOPICOBJ"),
        ("DEF SUB(S) TOPICOBJ(T)", value, "needs DEST"),
        ("ALTER SUB('any text *') DESTCORL(ABC)", value, "two hexadecimal digits"),
        ("ALTER SUB('any text *') SELECTOR('a = 1')", value, "SELECTOR cannot be changed"),
        ("DEF SUB('any text *') TOPICSTR(X) DEST(Q) REPLACE", value, "TOPICSTR cannot be changed"),
    ]);
}

#[test]
fn usage_changes_on_a_busy_queue_only_with_force() {
    let mut objects = Objects::after(&["DEF QL(A)"]);
    for usage in [Usage { depth: 1, ..Usage::default() }, Usage { outputs: 1, ..Usage::default() }] {
        *objects.usage("A") = usage;
        assert_eq!(objects.plan("ALTER QL(A) USAGE(XMITQ)"), Err(Reason::OBJECT_IN_USE));
        assert_eq!(objects.plan("DEF QL(A) USAGE(XMITQ) REPLACE"), Err(Reason::OBJECT_IN_USE));
        objects.run("ALTER QL(A) USAGE(NORMAL)");
    }
    objects.run("ALTER QL(A) USAGE(XMITQ) FORCE");
    assert_eq!(objects.stored("A"), "A USAGE=XMITQ");
}

#[test]
fn what_the_queue_manager_sets_stays_with_its_object() {
    let mut objects = Objects::after(&["DEF QL(A)", "DEF SUB(S) TOPICSTR(T) DESTCLAS(MANAGED)"]);
    objects.mark(Namespace::Queue, "A", "DEFTYPE", "PERMDYN");
    objects.mark(Namespace::Subscription, "S", "SUBID", "0A");
    objects.mark(Namespace::Subscription, "S", "DEST", "MADE");
    for text in ["ALTER QL(A) DEFPRTY(1)", "DEF QL(A) REPLACE", "DEF QL(B) LIKE(A)"] {
        objects.run(text);
    }
    assert_eq!([objects.stored("A"), objects.stored("B")], ["A DEFTYPE=PERMDYN", "B"]);
    objects.run("DEF SUB(S) TOPICSTR(T) DESTCLAS(MANAGED) REPLACE");
    objects.run("ALTER SUB SUBID('0a') PUBPRTY(3)");
    assert_eq!(objects.show("DIS SUB SUBID(0A) DEST PUBPRTY").unwrap(), ["S DEST=MADE PUBPRTY=3 SUBID=0A"]);
    assert_eq!(objects.plan("ALTER SUB(S) DEST(OTHER)"), Err(Reason::ATTR_VALUE_ERROR));
    assert_eq!(objects.plan("DELETE SUB SUBID(0A)"), Ok(Change::Delete(Namespace::Subscription, "S".into())));
    assert_eq!(objects.plan("DELETE SUB SUBID(0B)"), Err(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn the_base_topic_has_no_parent() {
    let objects = Objects::after(&[
        "ALTER TOPIC(SYSTEM.BASE.TOPIC) PUB(DISABLED) SUB(DISABLED)",
        "ALTER TOPIC(SYSTEM.BASE.TOPIC) PUB(ASPARENT)",
    ]);
    assert_eq!(
        objects.show("DIS TOPIC(SYSTEM.BASE.TOPIC) PUB SUB").unwrap(),
        ["SYSTEM.BASE.TOPIC PUB=ENABLED SUB=DISABLED"]
    );
    let base = objects.object(Namespace::Topic, BASE_TOPIC).unwrap().0;
    assert!(attributes::table(ObjectKind::Topic).iter().all(|row| !base.is(row.keyword, "ASPARENT")));
}

#[test]
fn control_verbs_are_checked_and_left_to_the_leader() {
    let objects = Objects::after(&[]);
    for text in [
        "START CHL(A) IGNSTATE(YES)",
        "STOP CHL(A) MODE(FORCE) STATUS(INACTIVE) QMNAME(B) CONNAME('h(1)')",
        "PING CHL(A) DATALEN(100)",
        "PING QMGR",
        "RESET CHL(A) SEQNUM(5)",
        "RESOLVE CHL(A) ACTION(BACKOUT)",
        "SUSPEND QMGR CLUSTER(C) MODE(FORCE)",
        "RESUME QMGR CLUSNL(L)",
        "REFRESH CLUSTER(*) REPOS(YES)",
        "RESET CLUSTER(C) QMID('B_2025-01-01_00.00.00') ACTION(FORCEREMOVE) QUEUES(YES)",
        "CLEAR TOPICSTR('a b/c') CLTRTYPE(RETAINED) SCOPE(LOCAL)",
    ] {
        assert_eq!(objects.plan(text), Ok(Change::Control), "{text}");
    }
    let options = Reason::OPTIONS_ERROR;
    objects.refuses(&[
        ("RESOLVE CHL(A)", options, "needs ACTION"),
        ("STOP CHL(A) STATUS(STOPPED) QMNAME(B)", options, "QMNAME with STATUS(STOPPED)"),
        ("SUSPEND QMGR", options, "needs CLUSTER or CLUSNL"),
        ("RESUME QMGR CLUSTER(C) CLUSNL(L)", options, "not both"),
        ("RESET CLUSTER(C) QMNAME(B)", options, "needs ACTION"),
        ("RESET CLUSTER(C) ACTION(FORCEREMOVE)", options, "needs QMNAME or QMID"),
    ]);
    for (keyword, reason) in [("SEQNUM", Reason::ATTR_VALUE_ERROR), ("DATALEN", options)] {
        let mut reset = command("RESET CHL(A)");
        reset.attributes.insert(keyword.into(), 0_i64.into());
        assert_eq!(plan(&reset, &objects, 0).unwrap_err().reason(), reason);
    }
}
