//! What serves scripts and the prompt: JSON, refusals, completion and writing.

use serde_json::json;

use super::*;

fn one(text: &str) -> Statement {
    statements(text).remove(0)
}

#[test]
fn json_has_the_objects_the_reason_and_the_place_of_a_fault() {
    let shown = queue("A", &[("CURDEPTH", Setting::Integer(2)), ("DESCR", Setting::Text("é"))]);
    let value = Report::new(&one("DIS QL(A)"), Some(Ok(vec![shown]))).json();
    assert_eq!(
        value["objects"],
        json!([{"kind": "local_queue", "name": "A", "attributes": {"CURDEPTH": 2, "DESCR": "é"}}])
    );
    assert_eq!((&value["outcome"], &value["reason"]), (&json!("done"), &json!(0)));

    let value = Report::new(&one("DEF QL(A) DESCR('é') +\n MAXDPETH(1)"), None).json();
    assert_eq!(value["fault"], json!({"line": 2, "start": 21, "end": 29}));

    let value = Report::new(&one("DEF USER(a) PASSWORD('secret')"), Some(Err(Reason::NOT_AUTHORIZED.into()))).json();
    assert_eq!(
        (&value["reason_name"], &value["messages"][0]["id"]),
        (&json!("MQRC_NOT_AUTHORIZED"), &json!("AMQ8135E"))
    );
    assert!(!value.to_string().contains("secret"));
}

#[test]
fn a_refusal_names_only_what_is_missing_and_a_dead_partner_is_no_lost_queue_manager() {
    let missing = || vec![Err(Reason::UNKNOWN_OBJECT_NAME.because("there is no local queue B"))];
    assert!(run("DEF QL(A) LIKE(B)", missing()).0.contains("AMQ8147E: KeelMQ object not found. There"));
    assert!(run("DIS QL(b)", missing()).0.contains("unless it is in quotes"));
    assert!(!run("DIS QL(B)", missing()).0.contains("quotes"));
    assert_eq!(run("PING CHANNEL(C)", vec![Err(Reason::HOST_NOT_AVAILABLE.into())]).1, 10);
}

#[test]
fn what_every_dump_of_ibm_has_is_no_failure() {
    let script = "DEFINE CHANNEL('SYSTEM.DEF.AMQP') CHLTYPE(AMQP) PORT(5672) REPLACE
DEFINE AUTHINFO('SYSTEM.DEFAULT.AUTHINFO.OCSP') AUTHTYPE(OCSP) OCSPURL(' ') REPLACE
DEFINE TOPIC('SYSTEM.BROKER.DEFAULT.STREAM') TOPICSTR('') REPLACE
STOP SERVICE(S)";
    assert!(statements(script).iter().all(|statement| matches!(statement.action, Action::NoMeaning(_))));
    assert!(command("DEFINE QLOCAL('SYSTEM.BROKER.DEFAULT.STREAM')").is_ok());
    assert_eq!(command("DEF NL(A) CMDSCOPE(' ') QSGDISP(QMGR)"), command("DEF NL(A)"));
    assert_eq!(command("DIS CHS(*) JOBNAME MSGS").unwrap().keywords.last().unwrap(), "MSGS");
    assert!(error("help").contains("ALTER CLEAR DEFINE"));
    assert!(error("DEF NL(A) CMDSCOPE(*)").contains("does not take CMDSCOPE"));
    assert!(error("DEF QL(A) DESCR(\"text\")").contains("single and straight"));
    let (output, code) = run("DEFINE SERVICE(S) STARTCMD('/bin/true')", vec![]);
    assert!(output.contains("starts no program") && code == 10, "{output}");
    assert!(!run("DEF QL(A) NPMCLASS(NORMAL)", vec![Ok(vec![])]).0.contains("KMQ"));
}

#[test]
fn completion_follows_the_grammar() {
    let names = |kind, prefix: &str| {
        let known: &[&str] = if ObjectKind::Queue.covers(kind) { &["ORDERS", "ORD.eu", "it's"] } else { &["OTHER"] };
        known.iter().filter(|name| name.starts_with(prefix)).map(ToString::to_string).collect()
    };
    for (text, expected) in [
        ("de", "DEFINE |DELETE "),
        ("DIS QMGR; al", "ALTER "),
        ("def ql", "QLOCAL("),
        ("alter qmg", "QMGR "),
        ("dis ql(or", "'ORD.eu')|ORDERS)"),
        ("dis ql('it''", "'it''s')"),
        ("def ql(A) DESCR('a ( b') maxd", "MAXDEPTH("),
        ("def ql(A) maxdepth(1) maxd", ""),
        ("def ql(A) nosh", "NOSHARE "),
        ("def ql(A) put(", "DISABLED)|ENABLED)"),
        ("def ql(A) boqname(ORDE", "ORDERS)"),
        ("def ql(A) process(", "OTHER)"),
        ("def chl(A) chlt", "CHLTYPE("),
        ("def chl(A) chltype(svrconn) maxinst", "MAXINST(|MAXINSTC("),
        ("def chl(A) chltype(sdr) maxinst", ""),
        ("dis q(*) where(curd", "CURDEPTH "),
        ("dis q(*) where(curdepth g", "GE |GT "),
        ("nonsense ) é", ""),
    ] {
        assert_eq!(complete(text, names).1.join("|"), expected, "{text}");
    }
    assert_eq!(complete("def ql(A) maxd", names).0, 10);
}

#[test]
fn any_text_is_written_so_that_it_reads_back_with_no_insert_replaced() {
    const PIECES: &[&str] = &[
        "+QMNAME+", "+QMNAME", "+", "-", "*", "****", "'", " ", "    ", ";", "é", "\u{a0}", "\u{feff}", "\u{2028}",
        "x", "(",
    ];
    let mut random = fastrand::Rng::with_seed(11);
    for round in 0..300 {
        let pieces = random.choose_multiple(PIECES, 1 + round % 5);
        let text: String = (0..random.usize(..1200)).map(|_| *pieces[random.usize(..pieces.len())]).collect();
        let mut expected = command("DEFINE TOPIC(T) REPLACE").unwrap();
        expected.attributes.insert("TOPICSTR".into(), format!("a{text}").into());
        for style in [Style::Lines, Style::OneLine] {
            let written = write(&expected, style).unwrap_or_else(|| panic!("{text:?}"));
            assert_eq!(command(&substitute(&written, &[("QMNAME", "QM1")])).as_ref(), Ok(&expected), "{written}");
            complete(&written[..written.floor_char_boundary(round)], |_, _| Vec::new());
        }
    }
    let sender = "DEFINE CHANNEL('TO.+QMNAME+') CHLTYPE(CLUSSDR) CONNAME('h(1)')\n";
    assert_eq!(write(&command(sender).unwrap(), Style::OneLine).unwrap(), sender);
}
