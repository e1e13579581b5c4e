//! Objects other than local queues, control verbs and inserts.

use super::*;

const INSERTS: &[(&str, &str)] = &[("QMNAME", "Qm1"), ("+AUTOCL+", "SHOP"), ("CONNAME", "h1(1414),h2(1414)")];

#[test]
fn a_channels_type_decides_its_attributes() {
    let sender = command("DEF CHL(A) COMPMSG(LZ4FAST, none) CHLTYPE(SDR) KAINT(AUTO)").unwrap();
    assert_eq!((sender.kind(), sender.text("COMPMSG")), (ObjectKind::SenderChannel, "LZ4FAST,NONE"));
    assert_eq!(command("DEF CHL(C.+QMNAME+) CHLTYPE(CLUSSDR)").unwrap().name, "C.+QMNAME+");
    for (text, expected) in [
        ("ALTER CHL(A) BATCHSZ(1)", "needs CHLTYPE"),
        ("DEF CHL(A) CHLTYPE(SVRCON)", "did you mean SVRCONN?"),
        ("DEF CHL(A) CHLTYPE(RCVR) XMITQ(B)", "with CHLTYPE(RCVR) does not take XMITQ"),
        ("DEF CHL(A2345678901234567890X) CHLTYPE(RCVR)", "the limit is 20"),
        ("DEF CHL(C.+QMNAME+) CHLTYPE(CLUSRCVR)", "contains '+'"),
        ("DEF CHL(A) CHLTYPE(RCVR) COMPMSG(RLE, GZIP)", "up to 16 of NONE, RLE"),
        ("DEF NL(A) NAMES(B, 'C D')", "in NAMES"),
        ("DIS NL(*) WHERE(NAMES EQ A)", "is a list"),
        ("RESET CHL(A) SEQNUM(0)", "SEQNUM takes 1 to"),
        ("STOP CHL(A) MOED(FORCE)", "did you mean MODE?"),
        ("RESET CLUSTER(*)", "only DISPLAY"),
        ("DIS ROUTE(*)", "contains '*'"),
        ("DELETE SUB", "needs a value"),
    ] {
        assert!(error(text).contains(expected), "{text}: {}", error(text));
    }
}

#[test]
fn each_kind_answers_with_its_own_id_and_heading() {
    let script = "DEF CHL(A) CHLTYPE(SVRCONN) MONCHL(HIGH)\nSTART CHL(A)\nDIS CHS(A)\nDIS CHS(B)\nDIS QA(B)\nDEF QL(B)";
    let status = Object::new(ObjectKind::ChannelStatus, "A").with("CURRENT", true).with("BATCHES", 2_u64);
    let answers = vec![
        Ok(vec![]),
        Ok(vec![]),
        Ok(vec![status.with("CHLTYPE", "SDR")]),
        Err(Reason::CHL_STATUS_NOT_FOUND.into()),
        Ok(vec![Object::new(ObjectKind::AliasQueue, "B")]),
        Err(Reason::OBJECT_WRONG_TYPE.into()),
    ];
    let expected = "AMQ8014I: KeelMQ channel created.
KMQ0001I: MONCHL is stored but has no meaning here: status is always kept, and has no levels.
AMQ8018I: Start KeelMQ channel accepted.
AMQ8417I: Display Channel Status details.
   CHANNEL(A)                              CHLTYPE(SDR)
   BATCHES(2)                              CURRENT
AMQ8420I: Channel Status not found. The channel has no status (3065 MQRCCF_CHL_STATUS_NOT_FOUND).
AMQ8409I: Display Queue details.
   QUEUE(B)                                TYPE(QALIAS)
AMQ8151E: KeelMQ object has wrong type. The object is of another type (4002 MQRCCF_OBJECT_WRONG_TYPE).
";
    let (output, _) = run(script, answers);
    let answers: String = output.split_inclusive('\n').filter(|line| !line.contains(" : ")).collect();
    assert!(answers.starts_with(expected), "{answers}");
}

#[test]
fn inserts_keep_their_values_as_they_are() {
    let expected = command("DEF CHL('SHOP.TO.Qm1') CHLTYPE(CLUSRCVR) CLUSTER(SHOP) CONNAME('h1(1414),h2(1414)')");
    for text in [
        "DEF CHL(+AUTOCL+.to.+QMNAME+) CHLTYPE(CLUSRCVR) CLUSTER(+AUTOCL+) CONNAME(+CONNAME+)",
        "DEF CHL('+AUTOCL+.TO.+QMNAME+') CHLTYPE(CLUSRCVR) CLUSTER( +autocl+ ) CONNAME('+CONNAME+')\r\n",
        "* it's +QMNAME+\nDEF CHL(shop.to.+QMNAME+) +\r\n* it's\n CHLTYPE(CLUSRCVR) CLUSTER(+AUTOCL++\n) CONNAME(+CONNAME+)",
        "DEF CHL(+AUTOCL++\n   .to.+QMNAME+) CHLTYPE(CLUSRCVR) CLUSTER(SHOP) CONNAME(+\n  +CONNAME+)",
    ] {
        assert_eq!(command(&substitute(text, INSERTS)), expected, "{text}");
    }
    let quoting = substitute("ALTER QMGR DESCR(+A+) CERTLABL('a +A+')", &[("A", "it's")]);
    assert_eq!(quoting, "ALTER QMGR DESCR('it''s') CERTLABL('a it''s')");
}

#[test]
fn only_inserts_change() {
    let script = "* +QMNAME+\nDIS QMGR +WHAT+\nSET AUTHREC AUTHADD(+PUT,+GET) +\n PROFILE(+OTHER+)\n";
    let substituted = substitute(script, &[("QMNAME", "A"), ("WHAT", "DEADQ")]);
    assert_eq!(substituted, script.replace("+WHAT+", "DEADQ"));
    assert_eq!(statements(&substituted).len(), 3);
    let sender = substitute("DEF CHL(+AUTOCL+.+QMNAME+) +\n CHLTYPE(CLUSSDR) DESCR(+QMNAME+)", INSERTS);
    let sender = command(&sender).unwrap();
    assert_eq!((sender.name.as_str(), sender.text("DESCR")), ("SHOP.+QMNAME+", "Qm1"));
}

#[test]
fn a_connection_and_its_handles_share_a_heading() {
    use keelmq_model::{Object, ObjectKind};
    let part = |name, r#type| Object::new(ObjectKind::Connection, name).with("EXTCONN", "E").with("TYPE", r#type);
    let handle = |name, queue| part(name, "HANDLE").with("OBJNAME", queue).with("HSTATE", "ACTIVE");
    let objects = [part("1", "CONN").with("APPLTAG", "app"), handle("1", "A"), handle("1", "B"), handle("2", "C")];
    let expected = "\
AMQ8276I: Display Connection details.
   CONN(1)                                 EXTCONN(E)
   TYPE(*)                                 APPLTAG(app)

   OBJNAME(A)                              HSTATE(ACTIVE)

   OBJNAME(B)                              HSTATE(ACTIVE)
AMQ8276I: Display Connection details.
   CONN(2)                                 EXTCONN(E)
   TYPE(HANDLE)

   OBJNAME(C)                              HSTATE(ACTIVE)
";
    assert_eq!(crate::layout::blocks(&objects).concat(), expected);
}
