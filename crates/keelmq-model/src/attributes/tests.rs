use super::*;
use crate::{Filter, Object, Operator};

const QUEUE: ObjectKind = ObjectKind::LocalQueue;
const MANAGER: ObjectKind = ObjectKind::QueueManager;

#[test]
fn tables_are_sorted_and_defaults_are_valid() {
    for rows in ObjectKind::all().map(table) {
        for pair in rows.windows(2) {
            assert!(pair[0].keyword < pair[1].keyword, "{} is out of order", pair[1].keyword);
        }
        for row in rows {
            assert_eq!(row.check(row.default).unwrap(), row.default);
        }
    }
}

#[test]
fn only_the_default_of_an_unsupported_attribute_is_admitted() {
    let admit = |kind, keyword, text| {
        find(kind, keyword).unwrap().admit(Setting::Text(text)).map_err(|refusal| refusal.reason())
    };
    assert_eq!(admit(QUEUE, "SCOPE", "QMGR"), Ok(Setting::Text("QMGR")));
    assert_eq!(admit(QUEUE, "SCOPE", "CELL"), Err(Reason::FUNCTION_NOT_SUPPORTED));
    assert_eq!(admit(QUEUE, "SCOPE", "OTHER"), Err(Reason::ATTR_VALUE_ERROR));
    assert_eq!(admit(QUEUE, "CRDATE", "2020-01-01"), Err(Reason::ATTR_VALUE_ERROR));
    assert_eq!(admit(QUEUE, "DESCR", "two\nlines"), Err(Reason::ATTR_VALUE_ERROR));
    assert_eq!(admit(MANAGER, "CONNAUTH", " "), Ok(Setting::Text("")));
    assert_eq!(admit(MANAGER, "SSLFIPS", "YES"), Err(Reason::FUNCTION_NOT_SUPPORTED));
    assert_eq!(admit(ObjectKind::AuthInfo, "AUTHTYPE", "OCSP"), Err(Reason::FUNCTION_NOT_SUPPORTED));
    for cipher in ["ANY_TLS13", "any_tls13_or_higher", "TLS_AES_128_GCM_SHA256"] {
        assert_eq!(admit(ObjectKind::SenderChannel, "SSLCIPH", cipher), Err(Reason::FUNCTION_NOT_SUPPORTED));
    }
}

#[test]
fn refusals_stay_short_whatever_was_sent() {
    let long = "x".repeat(100_000);
    assert!(lookup(QUEUE, &long).unwrap_err().detail.len() < 200);
    for row in ObjectKind::all().flat_map(table) {
        assert!(row.admit(Setting::Text(&long)).unwrap_err().detail.len() < 200, "{}", row.keyword);
    }
}

#[test]
fn a_filter_compares_a_word_as_the_number_that_it_stands_for() {
    let passes = |operator: Operator, bound| {
        let value = Some(Setting::Integer(bound).into());
        let filter = Filter { keyword: "MAXFSIZE".into(), operator: operator.into(), value };
        Condition::new(QUEUE, &filter).unwrap().passes(Setting::Text("DEFAULT"))
    };
    assert!(passes(Operator::Eq, 32_768));
    assert!(passes(Operator::Lt, 32_769));
    assert!(!passes(Operator::Gt, 32_768));
}

#[test]
fn a_command_that_names_no_type_knows_the_attributes_of_every_type() {
    for family in [ObjectKind::Queue, ObjectKind::Channel] {
        for row in ObjectKind::all().filter(|kind| family.covers(*kind)).flat_map(table) {
            assert!(find(family, row.keyword).is_some_and(|found| found.check(row.default).is_ok()), "{}", row.keyword);
        }
    }
}

#[test]
fn accessors_fall_back_to_the_table() {
    let channel = Object::new(ObjectKind::SenderChannel, "A").with("BATCHSZ", 7_u64).with("COMPMSG", "RLE,NONE");
    assert_eq!(["BATCHSZ", "HBINT", "KAINT", "MRRTY"].map(|keyword| channel.integer(keyword)), [7, 300, -1, 0]);
    assert_eq!(["CHLTYPE", "XMITQ", "PUTAUT"].map(|keyword| channel.text(keyword)), ["SDR", "", ""]);
    assert_eq!(channel.list("COMPMSG").collect::<Vec<_>>(), ["RLE", "NONE"]);
    assert_eq!(Object::new(ObjectKind::Namelist, "A").list("NAMES").count(), 0);
    assert!(Object::new(ObjectKind::Topic, "A").is("DEFPRTY", "ASPARENT"));
    assert!(Object::new(QUEUE, "A").with("TRIGGER", true).is("TRIGGER", "YES"));
}
