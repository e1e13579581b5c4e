//! Users, groups, AUTHINFO, CHLAUTH and AUTHREC, and what other commands need.

use super::*;

const HASH: &str = "$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHQ$AAAAAAAAAAAAAAAAAAAAAA";

#[test]
fn a_hash_that_no_password_could_match_is_refused_and_not_repeated() {
    let objects = Objects::after(&[]);
    let define = |hash: &str| plan(&command(&format!("DEFINE USER(ann) PWHASH('{hash}')")), &objects, 0);
    for fine in [HASH.replace("m=19456,t=2", "m=65536,t=4"), " ".into()] {
        define(&fine).unwrap();
    }
    for (part, spoilt) in [
        ("argon2id", "argon2i"),
        ("v=19", "v=20"),
        ("m=19456,t=2", "m=65537,t=1"),
        ("m=19456,t=2", "m=65536,t=5"),
        ("t=2", "t=4294967295"),
        ("t=2", "t=0"),
        ("p=1", "p=2433"),
        ("p=1", "p=1,x=1"),
        ("c29tZXNhbHQ", "c29tZQ"),
        ("c29tZXNhbHQ", "c29tZXNhbHQ="),
        ("$AAAAAAAAAAAA", "$"),
    ] {
        let refusal = define(&HASH.replace(part, spoilt)).expect_err(spoilt);
        assert!(refusal.reason() == Reason::ATTR_VALUE_ERROR && !refusal.detail.contains("c29t"), "{refusal}");
    }
}

#[test]
fn a_hash_is_shown_only_by_name_and_never_copied() {
    let objects = Objects::after(&[&format!("DEF USER(Ann) PWHASH('{HASH}') MAXINST(3)"), "DEF USER(bob) LIKE(ANN)"]);
    assert!(!objects.show("DIS USER(*) ALL").unwrap().concat().contains("argon2"));
    assert!(objects.show("DIS USER(ann) PWHASH").unwrap()[0].contains(HASH));
    assert_eq!(objects.show("DIS USER(bob) MAXINST PWHASH").unwrap(), ["bob GROUPS=  MAXINST=3 PWHASH= "]);
    assert_eq!(objects.plan("ALTER USER(bob) PASSWORD('not hashed')"), Err(Reason::ATTR_VALUE_ERROR));
}

#[test]
fn what_is_deleted_leaves_nothing_for_another_of_its_name() {
    let mut objects = Objects::after(&[
        "DEF GROUP(staff)",
        "DEF USER(ann)",
        "DEF USER(bob) GROUPS(STAFF,mqm)",
        "DEF QL(A)",
        "DEF QL(B)",
        "SET AUTHREC PROFILE('**') OBJTYPE(QUEUE) PRINCIPAL('ann') GROUP('staff') AUTHADD(GET)",
        "SET AUTHREC PROFILE(A) OBJTYPE(QUEUE) PRINCIPAL('bob') AUTHADD(GET)",
        "SET AUTHREC PROFILE(B) OBJTYPE(QUEUE) PRINCIPAL('bob') AUTHADD(GET)",
        "SET CHLAUTH(IN) TYPE(USERMAP) CLNTUSER('ann') MCAUSER('mqm')",
        "SET CHLAUTH(OUT) TYPE(USERMAP) CLNTUSER('ann') USERSRC(NOACCESS)",
    ]);
    for text in ["DELETE USER(ANN)", "DELETE GROUP(staff)", "DELETE QL(A)", "DELETE QL(B) AUTHREC(NO)"] {
        objects.run(text);
    }
    assert_eq!(objects.names("DIS AUTHREC"), ["B"]);
    assert_eq!(objects.names("DIS CHLAUTH(*)"), ["OUT"]);
    assert_eq!(objects.show("DIS USER(*)").unwrap(), ["bob GROUPS=mqm"]);
    objects.refuses(&[
        ("DELETE GROUP(mqm)", Reason::OBJECT_IN_USE, "every queue manager"),
        ("DELETE AUTHINFO(SYSTEM.DEFAULT.AUTHINFO.IDPWOS)", Reason::OBJECT_IN_USE, "CONNAUTH"),
        ("ALTER QMGR CONNAUTH(MISSING)", Reason::UNKNOWN_OBJECT_NAME, "define it first"),
        ("DEF USER(eve) GROUPS(staff)", Reason::UNKNOWN_OBJECT_NAME, "define it first"),
    ]);
}

#[test]
fn authority_records_add_up_and_are_found_by_profile_and_membership() {
    let mut objects = Objects::after(&[
        "DEF GROUP(staff)",
        "DEF USER(ann) GROUPS(staff)",
        "SET AUTHREC PROFILE('APP.*') OBJTYPE(QUEUE) PRINCIPAL(ANN) AUTHADD(GET,PUT,CRT)",
        "SET AUTHREC PROFILE('APP.*') OBJTYPE(QUEUE) PRINCIPAL(ANN) AUTHRMV(PUT) AUTHADD(INQ)",
        "SET AUTHREC PROFILE('**') OBJTYPE(QUEUE) GROUP(staff) AUTHADD(DSP)",
    ]);
    let held = |objects: &Objects| objects.show("DIS ENTAUTH PRINCIPAL(ann) OBJTYPE(QUEUE) OBJNAME(APP.IN)").unwrap();
    assert!(held(&objects)[0].contains("AUTHLIST=CRT,DSP,GET,INQ "), "{:?}", held(&objects));
    assert_eq!(objects.names("DIS AUTHREC PROFILE(APP.IN) PRINCIPAL(ann)"), ["APP.*"]);
    assert_eq!(objects.names("DIS AUTHREC PROFILE(APP.IN) PRINCIPAL(ann) MATCH(MEMBERSHIP)"), ["**", "APP.*"]);
    assert_eq!(objects.names("DIS AUTHREC PROFILE('**') MATCH(EXACT)"), ["**"]);
    objects.run("SET AUTHREC PROFILE('APP.*') OBJTYPE(QUEUE) PRINCIPAL(ANN) AUTHRMV(ALL)");
    assert!(held(&objects)[0].contains("AUTHLIST=DSP "), "{:?}", held(&objects));
    objects.refuses(&[
        ("SET AUTHREC OBJTYPE(QUEUE) GROUP(staff) AUTHADD(GET)", Reason::OPTIONS_ERROR, "PROFILE"),
        ("SET AUTHREC OBJTYPE(QMGR) AUTHADD(CONNECT)", Reason::OPTIONS_ERROR, "PRINCIPAL or GROUP"),
        ("SET AUTHREC OBJTYPE(QMGR) GROUP(staff)", Reason::OPTIONS_ERROR, "AUTHADD"),
        ("SET AUTHREC OBJTYPE(QMGR) GROUP(staff) AUTHADD(PUT)", Reason::ATTR_VALUE_ERROR, "not PUT"),
        ("DELETE AUTHREC OBJTYPE(QMGR) GROUP(staff)", Reason::UNKNOWN_OBJECT_NAME, "no authority record"),
    ]);
}

#[test]
fn a_channel_record_is_the_same_one_however_it_is_written() {
    let mut objects = Objects::after(&[
        "SET CHLAUTH(APP.*) TYPE(ADDRESSMAP) ADDRESS('10.*') USERSRC(NOACCESS)",
        "SET CHLAUTH(APP.IN) TYPE(USERMAP) CLNTUSER(ann) USERSRC(CHANNEL)",
        "SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('9.*','8.8.8.8')",
        "SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('7.*')",
        "SET CHLAUTH(*) TYPE(BLOCKADDR) ADDRLIST('9.*.*.*') ACTION(REMOVE)",
    ]);
    assert!(objects.show("DIS CHLAUTH(*) TYPE(BLOCKADDR)").unwrap()[0].contains("ADDRLIST=8.8.8.8,7.* "));
    let deciding = |user, address| {
        objects.names(&format!("DIS CHLAUTH(APP.IN) MATCH(RUNCHECK) CLNTUSER({user}) ADDRESS('{address}')")).concat()
    };
    let found = [deciding("ann", "10.0.0.1"), deciding("bob", "10.0.0.1"), deciding("ann", "7.0.0.1")];
    assert_eq!(found, ["APP.IN", "APP.*", "*"]);
    let value = Reason::ATTR_VALUE_ERROR;
    objects.refuses(&[
        (
            "SET CHLAUTH(APP.*) TYPE(ADDRESSMAP) ADDRESS('10.*.*.0-255') USERSRC(CHANNEL)",
            Reason::CHLAUTH_ALREADY_EXISTS,
            "REPLACE",
        ),
        ("SET CHLAUTH(X) TYPE(USERMAP) CLNTUSER(ann) ACTION(REMOVE)", Reason::CHLAUTH_NOT_FOUND, "DISPLAY"),
        ("SET CHLAUTH(X) TYPE(ADDRESSMAP) ADDRESS('*')", value, "needs MCAUSER"),
        ("SET CHLAUTH(X) TYPE(ADDRESSMAP) ADDRESS('a.example') USERSRC(NOACCESS)", value, "host names"),
        ("SET CHLAUTH(X) TYPE(ADDRESSMAP) ADDRESS('*') USERSRC(CHANNEL) WARN(YES)", value, "WARN(YES) needs"),
        ("SET CHLAUTH(X) TYPE(BLOCKUSER) USERLIST(ann) ADDRESS('10.*')", value, "does not take ADDRESS"),
        ("SET CHLAUTH(X) TYPE(BLOCKADDR) ADDRLIST('10.*')", value, "CHLAUTH('*') only"),
    ]);
    objects.run("SET CHLAUTH(APP.*) TYPE(ADDRESSMAP) ACTION(REMOVEALL)");
    assert_eq!(objects.names("DIS CHLAUTH(APP*)"), ["APP.IN"]);
}

#[test]
fn no_definition_gives_a_user_more_than_it_had() {
    let mut objects = Objects::after(&[
        "DEF QL(OWN.IN)",
        "DEF QL(SECRET)",
        "DEF QL(OWN.MODEL) BOQNAME(SECRET)",
        "DEF QL(OWN.WAY) USAGE(XMITQ)",
        "DEF TOPIC(OWN.NEWS) TOPICSTR('news')",
        "DEF SUB(THEIRS) TOPICSTR('news') DEST(SECRET)",
        "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL(ann) AUTHADD(ALL)",
        "SET AUTHREC PROFILE('@class') OBJTYPE(QUEUE) PRINCIPAL(ann) AUTHADD(CRT)",
    ]);
    for r#type in ["QUEUE", "TOPIC", "CHANNEL"] {
        objects.run(&format!("SET AUTHREC PROFILE('OWN.**') OBJTYPE({type}) PRINCIPAL(ann) AUTHADD(ALL,CRT)"));
    }
    let may = |text| authorize(&command(text), &Principal::user("ann"), &objects, 0).is_ok();
    for (allowed, refused) in [
        ("DEF QA(OWN.A) TARGET(OWN.IN)", "DEF QA(OWN.A) TARGET(SECRET)"),
        ("DEF QR(OWN.R) RNAME(OWN.IN) RQMNAME(QM1)", "DEF QR(OWN.R) RNAME(SECRET) RQMNAME(QM1)"),
        ("DEF QR(OWN.R) RNAME(OWN.IN)", "DEF QR(OWN.R) RNAME(OWN.IN) RQMNAME(FAR)"),
        ("DEF QR(OWN.R) RNAME(OWN.IN)", "DEF QR(OWN.R) RQMNAME(QM1)"),
        ("ALTER QL(OWN.MODEL) MAXDEPTH(1)", "DEF QL(OWN.B) LIKE(OWN.MODEL)"),
        ("DEF QL(OWN.B) LIKE(OWN.IN)", "DEF QL(OWN.B) LIKE(SECRET)"),
        ("DEF QL(OWN.B) INITQ(OWN.IN)", "DEF QL(OWN.B) INITQ(SECRET)"),
        ("DEF QL(ANY.NAME)", "DEF QL(SYSTEM.NAME)"),
        ("DEF QL(OWN.IN) REPLACE", "DEF QL(SECRET) REPLACE"),
        ("ALTER QL(OWN.WAY) MAXDEPTH(1)", "DEF QL(OWN.B) LIKE(OWN.WAY)"),
        ("DEF TOPIC(OWN.T) TOPICSTR('news/own')", "DEF TOPIC(OWN.T) TOPICSTR('wages')"),
        ("DEF SUB(S) TOPICSTR('news/#') DEST(OWN.IN)", "DEF SUB(S) TOPICSTR('#') DEST(OWN.IN)"),
        ("DEF SUB(S) TOPICOBJ(OWN.NEWS) DEST(OWN.IN)", "DEF SUB(S) TOPICOBJ(OWN.NEWS) DEST(SECRET)"),
        ("DEF SUB(S) TOPICSTR('news') DEST(OWN.IN)", "DEF SUB(S) TOPICSTR('news') DEST(OWN.IN) SUBUSER(mqm)"),
        ("DEF SUB(S) TOPICSTR('news') DEST(OWN.IN)", "DEF SUB(S) LIKE(THEIRS) DEST(OWN.IN)"),
        ("DEF CHL(OWN.C) CHLTYPE(SVRCONN)", "DEF CHL(OWN.C) CHLTYPE(SVRCONN) MCAUSER(mqm)"),
        ("DEF CHL(OWN.C) CHLTYPE(SVR) XMITQ(OWN.WAY)", "DEF CHL(OWN.C) CHLTYPE(SVR) XMITQ(SECRET)"),
        ("ALTER QMGR DESCR(x)", "ALTER QMGR DEADQ(OWN.IN)"),
        ("DIS USER(*)", "DIS USER(*) PWHASH"),
    ] {
        assert_eq!([may(allowed), may(refused)], [true, false], "{allowed} / {refused}");
    }
}

impl Objects {
    fn names(&self, text: &str) -> Vec<String> {
        self.show(text).unwrap().iter().map(|shown| shown.split(' ').next().unwrap().into()).collect()
    }
}
