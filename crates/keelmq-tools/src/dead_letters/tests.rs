use keelmq_content::headers::DeadLetterHeader;
use keelmq_model::Message;

use super::*;

fn understood(text: &str) -> String {
    Table::parse(text).map_or_else(|error| error.to_string(), |table| table.to_string())
}

#[test]
fn a_table_that_is_typed_loosely_means_the_same_and_reads_back() {
    let table = "* Comment\r\ninputq( 'dead.q' ),wait(no)\tretryint (5)\r\n\r\n  * indented\r\n\
                 reason(mqrc_q_full), destq(orders.+\r\n   *) ACT+\r\n* between\r\n  ION(retry) retry(3)\r\n\
                 applname('it''s-\r\n a') persist(*) action(Fwd) fwdq(&replyq) header(no) putaut(ctx)\r\n\u{1a}";
    let expected = "INPUTQ('dead.q') INPUTQM(' ') RETRYINT(5) WAIT(0)\n\
                    REASON(2053) DESTQ('ORDERS.*') ACTION(RETRY) PUTAUT(DEF) RETRY(3)\n\
                    APPLNAME('it''s a') ACTION(FWD) FWDQ(&REPLYQ) FWDQM(' ') HEADER(NO) PUTAUT(CTX) RETRY(1)\n";
    assert_eq!(understood(table), expected);
    assert_eq!(understood(expected), expected);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (table, error) in [
        ("* nothing", "line 1: a table has 1 to 10000 rules"),
        ("\nACTION(RETRY) +\n REASN(1)", "line 3: REASN is not a keyword; did you mean REASON?"),
        ("REASON(MQRC_QFULL) ACTION(RETRY)", "did you mean MQRC_Q_FULL?"),
        ("MSGTYPE(MQRC_Q_FULL) ACTION(RETRY)", "known MQMT_ name"),
        ("REASON(20*) ACTION(RETRY)", "is not a number"),
        ("REASON(2053)\nACTION(DISCARD)", "line 1: the rule has no ACTION"),
        ("ACTION(IGNORE)\nWAIT(NO)", "line 2: in WAIT, control data must be the first entry"),
        ("WAIT(NO) ACTION(IGNORE)", "in ACTION, the control data takes only"),
        ("ACTION(FWD) FWDQ(' ')", "FWD needs an FWDQ"),
        ("ACTION(FWD) FWDQ(A*)", "line 1: in FWDQ,"),
        ("ACTION(FWD) FWDQ(&DESTQM)", "expected one of &DESTQ, &REPLYQ"),
        ("ACTION(RETRY) HEADER(NO)", "needs ACTION(FWD)"),
        ("ACTION(RETRY) RETRY(0)", "at least 1"),
        ("ACTION(RETRY) action(DISCARD)", "has that keyword already"),
        ("FORMAT('') ACTION(RETRY)", "the value is empty"),
        ("FORMAT(LONGERTHAN8) ACTION(RETRY)", "only 8 characters"),
        ("DESTQ(‘a’) ACTION(RETRY)", "plain single quotes"),
        ("DESTQ('a) ACTION(RETRY)", "closing quote"),
        ("ACTION(RETRY) * why", "a comment takes a line of its own"),
        ("ACTION(DISCARD) +", "no line follows"),
    ] {
        assert!(understood(table).contains(error), "{table:?} gives {}", understood(table));
    }
}

#[test]
fn patterns_match_the_descriptor_and_the_header() {
    let table = "REPLYQ(?*) ACTION(IGNORE)\nDESTQ(A?C) FORMAT(MQSTR) ACTION(IGNORE)\nREPLYQ(' ') MSGTYPE(MQMT_DATAGRAM) ACTION(IGNORE)";
    let table = Table::parse(table).unwrap();
    let rule = |from, message: &Message, queue: &str| {
        let header = DeadLetterHeader { queue: queue.into(), format: "MQSTR".into(), ..DeadLetterHeader::default() };
        table.matching(from, message.descriptor(), &header)
    };
    let (request, datagram) = (Message::text("").with_reply_to("R"), Message::text("").with(|it| it.message_type = 8));
    assert_eq!([rule(0, &request, "ABC"), rule(1, &request, "ABC"), rule(1, &request, "AC")], [Some(0), Some(1), None]);
    assert_eq!(rule(0, &datagram, "ABCD"), Some(2));
}

#[test]
fn a_reason_is_read_as_people_write_it() {
    assert_eq!(["2053", "MQRC_Q_FULL", "q_full", "mqfb_tm_error"].map(parse_reason), [2053, 2053, 2053, 266].map(Ok));
}

#[test]
fn a_letter_that_authority_refused_goes_where_it_says_only_by_a_rule_that_names_its_reason() {
    let header = DeadLetterHeader { reason: 2035, ..DeadLetterHeader::default() };
    for (rule, applies) in [
        ("ACTION(RETRY)", false),
        ("REASON(*) ACTION(FWD) FWDQ(&REPLYQ)", false),
        ("REASON(MQRC_NOT_AUTHORIZED) ACTION(RETRY)", true),
        ("ACTION(FWD) FWDQ(REFUSED)", true),
    ] {
        assert_eq!(Table::parse(rule).unwrap().matching(0, &Default::default(), &header).is_some(), applies, "{rule}");
    }
}
