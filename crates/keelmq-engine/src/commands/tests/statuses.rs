//! DISPLAY across types, and of what is not stored.

use ObjectKind::*;

use super::*;

fn with(statuses: Vec<Object>) -> Objects {
    Objects {
        statuses,
        ..Objects::after(&["DEF QL(A) CLUSTER(C1)", "DEF QA(AB) TARGET(A)", "DEF TOPIC(T) TOPICSTR(T)"])
    }
}

#[test]
fn queues_and_topics_are_shown_with_those_of_the_cluster_on_request() {
    let known = |kind, name| Object::new(kind, name).with("CLUSTER", "C2").with("CLUSQMGR", "QM2");
    let objects = with(vec![known(ClusterQueue, "AA"), known(ClusterQueue, "B"), known(ClusterTopic, "T2")]);
    for (text, expected) in [
        ("DIS Q(A*) TARGET CURDEPTH", &["A CURDEPTH=0", "AB TARGET=A"][..]),
        ("DIS Q(A*) TYPE(QA)", &["AB TYPE=QALIAS"]),
        ("DIS Q(A*) TYPE(ALL)", &["A", "AB"]),
        ("DIS Q(A*) CLUSINFO CLUSQMGR", &["A", "AA CLUSQMGR=QM2", "AB"]),
        ("DIS Q(A*) CLUSINFO CLUSTER(C*)", &["A CLUSTER=C1", "AA CLUSTER=C2"]),
        ("DIS Q(A*) TYPE(QCLUSTER)", &["AA TYPE=QCLUSTER"]),
        ("DIS Q(A*) WHERE(CURDEPTH EQ 0)", &["A CURDEPTH=0"]),
        ("DIS QC(B)", &["B CLUSQMGR=QM2 CLUSTER=C2 TYPE=QCLUSTER"]),
        ("DIS TOPIC(T*)", &["T"]),
        ("DIS TOPIC(T*) TYPE(ALL) CLUSQMGR", &["T", "T2 CLUSQMGR=QM2"]),
        ("DIS TCLUSTER(*)", &["T2"]),
    ] {
        assert_eq!(objects.show(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn channel_status_has_its_usual_fields_and_selectors() {
    let status = |name, r#type, state| Object::new(ChannelStatus, name).with("CHLTYPE", r#type).with("STATUS", state);
    let objects = with(vec![
        status("TO.B", "SDR", "RETRYING").with("PROBLEM", "refused").with("CONNAME", "b:1414").with("XQMSGSA", 3_u64),
        status("TO.A", "RCVR", "RUNNING").with("MSGS", 9_u64),
    ]);
    let receiver = "TO.A CHLTYPE=RCVR CURRENT=YES STATUS=RUNNING";
    let sender = "TO.B CHLTYPE=SDR CONNAME=b:1414 CURRENT=YES PROBLEM=refused STATUS=RETRYING";
    assert_eq!(objects.show("DIS CHS(*)").unwrap(), [receiver, sender]);
    assert_eq!(objects.show("DIS CHS(TO.A) CURRENT").unwrap(), [receiver]);
    assert_eq!(objects.show("DIS CHS(*) WHERE(STATUS NE RUNNING)").unwrap(), [sender]);
    assert_eq!(objects.show("DIS CHS(*) CONNAME('b(1414)') MONITOR").unwrap(), [format!("{sender} XQMSGSA=3")]);
    let saved = "TO.A CHLTYPE=RCVR MSGS=9 SAVED=YES STATUS=RUNNING";
    assert_eq!(objects.show("DIS CHS(*) CHLTYPE(RCVR) SAVED ALL").unwrap(), [saved]);
    assert_eq!(objects.show("DIS CHS(TO)"), Err(Reason::CHL_STATUS_NOT_FOUND));
}

#[test]
fn other_statuses_are_selected_as_ibm_mq_does() {
    let manager = |name: &str| Object::new(ClusterQueueManager, name).with("CHANNEL", format!("TO.{name}"));
    let subscription = |name, r#type| Object::new(SubscriptionStatus, name).with("SUBTYPE", r#type);
    let application = |r#type| Object::new(ApplicationStatus, "my app").with("TYPE", r#type).with("COUNT", 2_u64);
    let route = |manager, chosen: bool| Object::new(Route, "BASE").with("RQMNAME", manager).with("CHOSEN", chosen);
    let objects = with(vec![
        manager("A").with("QMTYPE", "REPOS"),
        manager("B"),
        subscription("mine", "API"),
        subscription("theirs", "PROXY"),
        application("APPL"),
        application("QMGR"),
        route("C", true),
        route("B", false),
        Object::new(TopicStatus, "a/b").with("SUBCOUNT", 1_u64),
    ]);
    for (text, expected) in [
        ("DIS CLUSQMGR(*)", &["A CHANNEL=TO.A", "B CHANNEL=TO.B"][..]),
        ("DIS CLUSQMGR(*) CHANNEL(TO.A) QMTYPE", &["A CHANNEL=TO.A QMTYPE=REPOS"]),
        ("DIS SBSTATUS(*)", &["mine"]),
        ("DIS SBSTATUS(*) SUBTYPE(ALL)", &["mine", "theirs"]),
        ("DIS APSTATUS('my*')", &["my app COUNT=2 TYPE=APPL"]),
        ("DIS APSTATUS('my app') TYPE(QMGR)", &["my app COUNT=2 TYPE=QMGR"]),
        ("DIS ROUTE(ALIAS) RQMNAME(D)", &["BASE CHOSEN=YES RQMNAME=C", "BASE CHOSEN=NO RQMNAME=B"]),
        ("DIS TPSTATUS('a/#') TYPE(TOPIC)", &["a/b SUBCOUNT=1"]),
    ] {
        assert_eq!(objects.show(text).unwrap(), expected, "{text}");
    }
}

#[test]
fn lists_are_filtered_by_item_and_groups_stand_for_attributes() {
    let objects = Objects::after(&["DEF NL(L1) NAMES(EAST, WEST)", "DEF NL(L2) NAMES()", "ALTER QMGR REPOSNL(L1)"]);
    for (filter, name) in [("CT WEST", "L1"), ("EX WEST", "L2"), ("CTG WE*", "L1"), ("EXG WE*", "L2")] {
        let shown = objects.show(&format!("DIS NL(L*) WHERE(NAMES {filter})")).unwrap();
        assert!(shown.len() == 1 && shown[0].starts_with(name), "{filter}: {shown:?}");
    }
    assert_eq!(objects.show("DIS NL(L*) WHERE(NAMES CT WE)"), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(objects.show("DIS NL(L*) NAMCOUNT").unwrap(), ["L1 NAMCOUNT=2", "L2 NAMCOUNT=0"]);
    let cluster = objects.show("DIS QMGR CLUSTER").unwrap().remove(0);
    assert!(cluster.contains("REPOSNL=L1") && !cluster.contains("DEADQ"), "{cluster}");
}
