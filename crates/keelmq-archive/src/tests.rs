use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use keelmq_model::{Id, Message, Passage, Token};
use tempfile::TempDir;

use super::*;

fn id(text: &str) -> Id {
    Id::new(text).unwrap()
}

/// Its time is its position.
fn copy(position: u64, queue: &str, [message_id, correlation_id]: [&str; 2], body: &str) -> (Token, Message) {
    let message = Message::text(body).with_correlation_id(id(correlation_id)).with(|descriptor| {
        descriptor.message_id = id(message_id).into();
        Passage { queue: queue.into(), queue_manager: "QM1".into(), time_ms: position }.stamp(descriptor);
    });
    (Token { queue: 1, position }, message)
}

fn archive_of(batch: Vec<(Token, Message)>) -> (Archive, TempDir) {
    let directory = TempDir::new().unwrap();
    let mut archive = Archive::create(&directory.path().join("archive.db")).unwrap();
    archive.add(batch, ("COPIES", "QM1"), 1000).unwrap();
    (archive, directory)
}

fn times(archive: &Archive, query: Query) -> Vec<u64> {
    let mut search = archive.search(&query).unwrap();
    std::iter::from_fn(|| search.next_entry().unwrap()).map(|entry| entry.time_ms).collect()
}

fn orders() -> Vec<(Token, Message)> {
    vec![
        copy(4, "SHIP", ["d", ""], r#"<s:ship xmlns:s="urn:x" order="42"/>"#),
        copy(1, "ORDERS", ["a", ""], r#"{"order": {"id": 42, "total": 7.50}}"#),
        copy(2, "PAY", ["b", "a"], "pay"),
        copy(3, "x'); DROP TABLE messages; --", ["c", "b"], "paid"),
        copy(5, "ORDERS", ["e", ""], r#"{"order": {"id": 43, "total": 120}}"#),
        copy(6, "SHIPPED", ["f", "d"], "shipped"),
    ]
}

#[test]
fn a_message_that_comes_again_is_stored_once_and_its_twin_is_not_taken_for_it() {
    let (mut archive, directory) = archive_of(orders());
    let (token, twin) = orders().remove(0);
    let again = vec![(token, twin.clone().with(|it| it.backout_count = 1)), (Token { position: 9, ..token }, twin)];
    assert_eq!(archive.add(again, ("COPIES", "QM1"), 2000).unwrap(), 1);
    assert_eq!(times(&archive, Query::default()), [1, 2, 3, 4, 4, 5, 6]);
    assert_eq!(archive.entry(1).unwrap().unwrap().message.descriptor().properties, []);
    assert_eq!(directory.path().join("archive.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn searches_go_by_time_id_queue_and_field() {
    let (archive, _directory) = archive_of(orders());
    let any = Query::default;
    assert_eq!(times(&archive, Query { since_ms: Some(2), until_ms: Some(4), ..any() }), [2, 3]);
    assert_eq!(times(&archive, Query { ids: vec![id("b")], ..any() }), [2, 3]);
    assert_eq!(times(&archive, Query { numbers: vec![1, 2], queues: vec!["SHIP".into()], ..any() }), [4]);
    assert_eq!(times(&archive, Query { queues: vec!["x'); DROP TABLE messages; --".into()], ..any() }), [3]);
    assert_eq!(times(&archive, Query { fields: vec!["total>100".parse().unwrap()], ..any() }), [5]);
}

#[test]
fn a_transaction_is_followed_by_ids_and_by_fields() {
    let (archive, _directory) = archive_of(orders());
    let follow = |links: &[&str]| {
        let links: Vec<_> = links.iter().map(|path| path.parse().unwrap()).collect();
        let trail = archive.follow(&Query { ids: vec![id("c")], ..Query::default() }, &links).unwrap();
        assert!(!trail.is_cut);
        trail.numbers().map(|number| archive.entry(number).unwrap().unwrap().time_ms).collect::<Vec<_>>()
    };
    assert_eq!(follow(&[]), [1, 2, 3]);
    assert_eq!(follow(&["order.id", "ship/@order"]), [1, 2, 3, 4, 6]);
}

#[test]
fn retention_deletes_the_oldest_by_age_and_by_size() {
    let body = "x".repeat(10_000);
    let (mut archive, _directory) = archive_of(orders());
    archive.add((10..110).map(|at| copy(at, "BIG", ["", ""], &body)).collect(), ("COPIES", "QM1"), 5000).unwrap();
    while archive.prune(Retention { time: Some(Duration::from_secs(2)), bytes: None }, 6000).unwrap() {}
    assert_eq!(times(&archive, Query::default()), Vec::from_iter(10..110));
    while archive.prune(Retention { time: None, bytes: Some(500_000) }, 6000).unwrap() {}
    let left = times(&archive, Query::default());
    assert!((35..50).contains(&left.len()) && left.ends_with(&[109]), "{left:?}");
}

#[test]
fn another_database_is_left_alone() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("other.db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("CREATE TABLE mine (x)").unwrap();
    assert!(matches!(Archive::create(&path), Err(Error::Foreign)));
}

#[test]
fn one_condition_serves_json_and_xml() {
    let json =
        r#"{"order": {"ref": "007", "items": [{"sku": "a&b", "price": 7.50}, {"sku": "c"}], "big": 9007199254740993}}"#;
    let xml = "\u{feff}<?xml version='1.0'?><o:order xmlns:o='urn:x' ref='007'><items><sku>a&amp;b</sku><price> 7.5 </price>\
               </items><items><sku><![CDATA[c]]></sku></items><big>9007199254740993</big></o:order>";
    let host = keelmq_content::convert::convert(Message::text(json), 500, 0).0;
    for (condition, expected) in [
        ("sku=a&b", true),
        ("/order/items/sku=c", true),
        ("$.order.items[*].price = 7.500", true),
        ("/items/sku=c", false),
        ("ref=007", true),
        ("ref=7", false),
        ("price<10", true),
        ("sku>1", false),
        ("sku~&", true),
        ("big>9007199254740992", true),
        ("missing!=1", false),
    ] {
        for message in [Message::text(json), Message::text(xml), host.clone()] {
            assert_eq!(
                condition.parse::<Condition>().unwrap().accepts(&message),
                expected,
                "{condition} of {message:?}"
            );
        }
    }
    assert!(["sku", "=1", "items[0].sku=1"].iter().all(|text| text.parse::<Condition>().is_err()));
}

#[test]
fn deep_nesting_and_entities_cost_nothing() {
    let path: FieldPath = "a".parse().unwrap();
    for deep in ["<a>".repeat(100_000), "[".repeat(100_000)] {
        assert_eq!(path.values(&Message::text(deep)), [""; 0]);
    }
    assert_eq!(path.values(&Message::text("<!DOCTYPE a [<!ENTITY e 'long'>]><a>&e;</a>")), ["\u{fffd}"]);
}
