mod random;

use keelmq_model::{Message, PropertyValue};

use super::*;

/// Packs as the engine does: the ids, the expiry and the backout count lie outside the encoded descriptor.
fn pack(message: &Message) -> PackedMessage {
    let given = message.descriptor();
    let rest = Descriptor {
        message_id: Default::default(),
        correlation_id: Default::default(),
        expiry_ms: None,
        backout_count: 0,
        ..given.clone()
    };
    let expires_at_ms = given.expiry_ms.map_or(0, |lifetime| given.put_time_ms + lifetime);
    PackedMessage::pack([message.id(), message.correlation_id()], expires_at_ms, &rest, &[], &message.body)
}

/// `None` is unknown. Both ways of reading the message must agree.
fn truth(text: &str, message: &Message) -> Option<bool> {
    let [is_true, is_false] = [text, &format!("NOT ({text})")].map(|text| {
        let selector = Selector::parse(text).unwrap_or_else(|error| panic!("{error}"));
        let matches = selector.matches(message.descriptor());
        assert_eq!(selector.matches_packed(&pack(message), message.backout_count()), matches, "{text}");
        matches
    });
    (is_true != is_false).then_some(is_true)
}

fn check(message: &Message, expected: Option<bool>, selectors: &[&str]) {
    for text in selectors {
        assert_eq!(truth(text, message), expected, "{text}");
    }
}

#[test]
fn operators_follow_sql() {
    let message = Message::text("")
        .with_property("n", 15)
        .with_property("low", i64::MIN)
        .with_property("f", 0.1_f32)
        .with_property("usr.s", "it's 5%")
        .with_property("yes", true)
        .with_property("b", vec![0x2f, 0])
        .with_property("none", PropertyValue::NULL)
        .with_property("app.größe", -2_i8)
        .with_property("mcd.Type", "order")
        .with_property("nan", f64::NAN);
    check(
        &message,
        Some(true),
        &[
            "n = 15 and usr.n = 0xF AnD n = 017 AND n = 15L AND n = 1.5e+1 AND n = 15. AND n > .5",
            "1 + 2 * 3 - -4 = 11 AND 7 / 2 = 3 AND 7 / 2.0 = 3.5 AND 8 - 2 - 1 = 5 AND n-1=14",
            "low = -9223372036854775808 AND low < low + 1",
            "f = 0.1f AND f <> 0.1",
            "nan <> nan",
            "s = 'it''s 5%' AND s LIKE '_t%!%' ESCAPE '!' AND s NOT LIKE 'it' AND s IN ('', 'it''s 5%')",
            "yes AND yes = TRUE AND NOT n = 1",
            "TRUE OR FALSE AND FALSE",
            "missing = 1 OR yes",
            "b = 0x\"2F00\" AND b <> 0X\"2f\"",
            "none IS NULL AND N IS NULL AND n IS NOT NULL",
            "app.größe BETWEEN -2 AND 0 AND n NOT BETWEEN 16 AND 20",
            "JMSType = 'order'",
            "\u{feff}yes\r\n",
        ],
    );
    check(
        &message,
        Some(false),
        &["n = '15'", "n <> '15'", "s > n", "s <= s", "n LIKE '%'", "s NOT BETWEEN 1 AND 2", "missing = 1 AND FALSE"],
    );
    check(
        &message,
        None,
        &[
            "missing = 1",
            "none <> 1",
            "missing NOT IN ('a')",
            "missing NOT LIKE 'a'",
            "n / 0 = 1",
            "-low > 0",
            "s + 1 = 1",
            "n",
        ],
    );
    assert!(Selector::parse(" ").unwrap().matches(message.descriptor()));
}

#[test]
fn every_field_of_the_descriptor_can_be_named() {
    let descriptor = Descriptor {
        message_id: vec![0xab, 1].into(),
        correlation_id: "order".into(),
        message_type: 1,
        priority: Some(0),
        persistent: Some(true),
        expiry_ms: Some(5000),
        format: "MQSTR".into(),
        reply_to_queue: "R".into(),
        reply_to_queue_manager: "QM".into(),
        backout_count: 2,
        report: 256,
        feedback: 259,
        encoding: 273,
        character_set: 500,
        put_time_ms: 1_709_251_198_760,
        user: "ann".into(),
        accounting_token: vec![7].into(),
        identity_data: "i".into(),
        put_application_type: 6,
        put_application: "app".into(),
        origin_data: "o".into(),
        group_id: vec![9].into(),
        sequence_number: Some(3),
        offset: 16,
        flags: 8,
        original_length: Some(99),
        ..Descriptor::default()
    };
    let message = Message { descriptor: Some(descriptor), body: Default::default() };
    let all =
        |fields: &str| fields.split(", ").map(|field| format!("Root.MQMD.{field}")).collect::<Vec<_>>().join(" AND ");
    check(
        &message,
        Some(true),
        &[
            &all(
                "MsgId = 0x\"AB0100\", CorrelId = 0x\"6f72646572\", MsgType = 1, Priority = 0, Persistence = 1, Expiry = 50",
            ),
            &all(
                "Format = 'MQSTR   ', ReplyToQ = 'R', ReplyToQMgr LIKE 'Q_', BackoutCount = 2, Report = 256, Feedback = 259, \
              Encoding = 273, CodedCharSetId = 500, PutDate = '20240229', PutTime LIKE '2359587_', UserIdentifier = 'ann', \
              AccountingToken = 0x\"07\", ApplIdentityData = 'i', PutApplType = 6, PutApplName = 'app', ApplOriginData = 'o'",
            ),
            &all("GroupId = 0x\"09\", MsgSeqNumber = 3, Offset = 16, MsgFlags = 8, OriginalLength = 99"),
            &format!("JMSMessageID = 'ID:AB01{0:044}' AND JMSMessageID LIKE 'ID:ab01{0:044}'", 0),
            "JMSCorrelationID = 'order' AND JMSCorrelationID IN ('ID:6f72646572') AND JMSXGroupID = 'ID:09'",
            "JMSPriority = 0 AND JMSDeliveryMode = 'PERSISTENT' AND JMSRedelivered AND JMSXDeliveryCount = 3",
            "JMSExpiration - JMSTimestamp = 5000 AND JMSXUserID = 'ann' AND JMSXAppID = 'app' AND JMSXGroupSeq = 3",
        ],
    );
    check(&message.with_property("jms.Cid", "its own"), Some(true), &["JMSCorrelationID = 'its own'"]);
    check(
        &Message::new(""),
        Some(true),
        &[
            &all(
                "MsgType = 8, Expiry = -1, Format = '', Encoding = 546, CorrelId = 0x\"00\", MsgSeqNumber = 1, PutDate = ''",
            ),
            "JMSCorrelationID IS NULL AND JMSExpiration = 0 AND NOT JMSRedelivered",
        ],
    );
}

#[test]
fn an_id_is_required_only_when_every_match_has_it() {
    let id = Id::new([0xab]).unwrap();
    for (text, expected) in [
        ("a = 1 AND (b AND 'ID:ab' = JMSCorrelationID)", Some((Index::CorrelationId, id))),
        ("Root.MQMD.MsgId = 0x\"AB\"", Some((Index::MessageId, id))),
        ("JMSMessageID = 'ID:ab' OR a", None),
        ("NOT JMSMessageID = 'ID:ab'", None),
        ("JMSMessageID <> 'ID:ab'", None),
        ("JMSCorrelationID = 'own'", None),
        ("Root.MQMD.CorrelId = 0x\"00\"", None),
        ("JMSXGroupID = 'ID:ab'", None),
    ] {
        assert_eq!(Selector::parse(text).unwrap().required_id(), expected, "{text}");
    }
}

#[test]
fn an_error_points_at_its_place() {
    for (text, position, expected) in [
        ("a =", 4, "a name"),
        ("é = 'x", 5, "closing '"),
        ("a = \"x\"", 5, "single quotes"),
        ("a != 1", 3, "an operator"),
        ("(a = 1", 7, ")"),
        ("a = NULL", 5, "IS NULL"),
        ("a IS 1", 6, "NULL"),
        ("a NOT 1", 7, "BETWEEN"),
        ("a BETWEEN 1 OR 2", 13, "AND"),
        ("a IN ()", 7, "a string"),
        ("a < 'x'", 5, "a number"),
        ("'x' + 1 = 2", 1, "a number"),
        ("a AND 5", 7, "a condition"),
        ("a + 1", 1, "a condition"),
        ("1 LIKE 'a'", 1, "a string"),
        ("a LIKE 'b' ESCAPE 'cd'", 19, "one character"),
        ("a LIKE 'b!' ESCAPE '!'", 8, "escape"),
        ("a = 0x\"f\"", 5, "pairs"),
        ("a = 09", 5, "octal"),
        ("a = 9223372036854775808", 5, "64 bits"),
        ("a = 1e999", 5, "64 bits"),
        ("Root.MQMD.Colour = 1", 1, "a field"),
        ("a..b", 1, "a valid name"),
        ("a = 1 = 2", 7, "the end"),
    ] {
        let error = Selector::parse(text).unwrap_err();
        assert!(error.position == position && error.expected.contains(expected), "{error}");
    }
    let refusal = Refusal::from(Selector::parse("é >\n> 1").unwrap_err());
    assert_eq!(refusal.reason, 2459);
    assert!(refusal.detail.ends_with("\n  é > > 1\n      ^"), "{refusal}");
}

#[test]
fn size_and_nesting_have_limits() {
    let names = |count| (0..count).map(|number| format!("p{number}")).collect::<Vec<_>>().join(" OR ");
    for text in ["(".repeat(10_000), "NOT ".repeat(2000), "-".repeat(10_000), "é".repeat(6000), names(NAMES + 1)] {
        assert!(Selector::parse(&text).unwrap_err().expected.starts_with("at most"));
    }
    let message = Message::text("").with_property("p255", true).with_property("s", "a".repeat(50_000));
    check(
        &message,
        Some(true),
        &[&names(NAMES), &format!("{}p255{}", "(".repeat(62), ")".repeat(62)), &format!("{}0=5000", "1+".repeat(5000))],
    );
    check(
        &message,
        Some(false),
        &[&format!("s LIKE '{}%b%'", "%a".repeat(5000)), &format!("s LIKE '%{}b%'", "a_".repeat(500))],
    );
}
