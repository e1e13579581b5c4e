mod kinds;
mod scripts;

use keelmq_model::attributes::{self, Setting, Standing};
use keelmq_model::{Object, ObjectKind, Reason, Refusal, Verb};

use super::*;

fn error(text: &str) -> String {
    match command(text) {
        Err(Error::Syntax(error)) => error.to_string(),
        other => panic!("{text} gave {other:?}"),
    }
}

/// Runs a script, with the given answers to its commands.
fn run(script: &str, answers: Vec<Result<Vec<Object>, Refusal>>) -> (String, u8) {
    let mut answers = answers.into_iter();
    let mut transcript = Transcript::new("QM1", true);
    let mut output = String::new();
    for statement in statements(script) {
        output += &transcript.echo(&statement);
        let answer = if matches!(statement.action, Action::Run(_)) { answers.next() } else { None };
        output += &transcript.outcome(&statement, answer);
    }
    (output + &transcript.closing(), transcript.exit_code())
}

fn queue(name: &str, attributes: &[(&str, Setting)]) -> Object {
    let attributes = attributes.iter().map(|(keyword, setting)| (keyword.to_string(), (*setting).into())).collect();
    Object { kind: ObjectKind::LocalQueue.into(), name: name.into(), attributes, ..Object::default() }
}

#[test]
fn spellings_of_one_command_agree() {
    let expected = Command {
        verb: Verb::Define.into(),
        kind: ObjectKind::LocalQueue.into(),
        name: "Q.1".into(),
        replace: true,
        attributes: queue(
            "",
            &[("DESCR", Setting::Text("It's; a b")), ("MAXDEPTH", Setting::Integer(5)), ("SHARE", Setting::Text("NO"))],
        )
        .attributes,
        ..Command::default()
    };
    for text in [
        "DEFINE QLOCAL(Q.1) DESCR('It''s; a b') MAXDEPTH(5) NOSHARE REPLACE",
        "  def,ql ( q.1 ),replace\tnoshare,,maxdepth (05)descr( 'It''s; a b' );",
        "\u{feff}* note +\r\nDEF QL('Q.1 ') + \r\n* note\r\n\r\n  MAX+\r\n  DEPTH(5) REPLACE NOSHARE DESCR('It''s; a b')\r\n",
        "DEF QL(Q.1) REPLACE NOSHARE MAXDEPTH(5) DESCR('It'+\n   's; a-\n b') +\n;",
        "DEF QL(Q.1) REPLACE NOSHARE MAXDEPTH(5) DESCR('It''s+\n; a +\n      b'); * it's done +",
    ] {
        assert_eq!(command(text).as_ref(), Ok(&expected), "{text}");
    }
    assert_eq!(command("DEF QL('lower') LIKE(upper)").map(|c| [c.name, c.like]).unwrap(), ["lower", "UPPER"]);
}

#[test]
fn options_reach_the_command() {
    let delete = command("DELETE QL(A) PURGE IGNSTATE(YES) AUTHREC(NO)").unwrap();
    assert!(delete.purge && delete.ignore_state);
    let delete = command("DELETE QL(A) NOPURGE IGNSTATE(NO)").unwrap();
    assert!(!delete.purge && !delete.ignore_state);
    assert!(!command("DEF QL(A) NOREPLACE").unwrap().replace);
    assert!(command("ALT QMGR FORCE SUITEB(192_BIT, 128_BIT)").unwrap().force);
    let display = command("DIS Q('a*') TYPE(QL) ALL CURDEPTH WHERE(descr lk 'x*')").unwrap();
    assert_eq!((display.name.as_str(), display.all, display.keywords), ("a*", true, vec!["CURDEPTH".into()]));
    assert_eq!(display.filter.unwrap().value, Some(Setting::Text("x*").into()));
}

#[test]
fn every_default_can_be_written_back() {
    for kind in ObjectKind::all().filter(|kind| attributes::parameters(Verb::Alter, *kind).is_some()) {
        let start = match (kind, kind.type_attribute()) {
            (_, Some(("CHLTYPE", word))) => format!("ALTER CHANNEL(A) CHLTYPE({word})"),
            (ObjectKind::QueueManager, _) => "ALTER QMGR".into(),
            _ => {
                let names =
                    |row: &&vocabulary::ObjectType| matches!(row.support, vocabulary::Support::Kind(of) if of == kind);
                format!("ALTER {}(A)", vocabulary::OBJECT_TYPES.iter().find(names).unwrap().keywords[0])
            }
        };
        for row in attributes::table(kind).iter().filter(|row| row.standing != Standing::Status) {
            let parsed = command(&format!("{start} {}", row.default_parameter())).unwrap();
            assert_eq!(parsed.attributes[row.keyword], row.default.into());
        }
    }
}

#[test]
fn errors_name_the_cause_and_the_near_miss() {
    for (text, expected) in [
        ("DEFNIE QL(A)", "DEFNIE is not a command; did you mean DEFINE?"),
        ("DEL QL(A)", "did you mean DELETE?"),
        ("MAXDEPTH(5)", "lack a final +"),
        (" * note", "first column"),
        ("DEFINE", "needs a type of object"),
        ("DEFINE QUEUE(A)", "did you mean QLOCAL?"),
        ("DEFINE QLOCAL A", "needs a name in parentheses"),
        ("CLEAR QMGR", "CLEAR does not apply to QMGR"),
        ("ALTER QMGR(QM1)", "takes no value"),
        ("END NOW", "nothing may follow"),
        ("DEF QL(A-B)", "contains '-'"),
        ("DELETE QL(A*)", "only DISPLAY"),
        ("DIS QL(*A)", "contains '*'"),
        ("DEF QL(A) +\n* note\n MAXDPETH(1)", "line 3: DEFINE QLOCAL does not take MAXDPETH; did you mean MAXDEPTH?"),
        ("DEF QL(A) NOSHAER", "did you mean NOSHARE?"),
        ("DEF QL(A) NOPUT", "does not take NOPUT"),
        ("ALTER QL(A) REPLACE", "does not take REPLACE"),
        ("DELETE QL(A) MAXDEPTH(1)", "does not take MAXDEPTH"),
        ("DEF QL(A) PUT(DISABLE)", "PUT takes ENABLED or DISABLED; did you mean DISABLED?"),
        ("DEF QL(A) DEFPRTY(10)", "DEFPRTY takes 0 to 9"),
        ("DEF QL(A) MAXDEPTH(99999999999999999999)", "MAXDEPTH takes 0 to 999999999"),
        ("DEF QL(A) MAXDEPTH", "needs a value"),
        ("DEF QL(A) SHARE(NO)", "takes no value"),
        ("DEF QL(A) CURDEPTH(0)", "read-only"),
        ("DEF QL(A) DESCR(two words)", "in quotes"),
        ("DEF QL(A) DESCR()", "write a blank"),
        ("DEF QL(A) DESCR('it's')", "never closed"),
        ("DEF QL(A) DESCR('open)", "quote is never closed"),
        ("DEF QL(A", "parenthesis is never closed"),
        ("DEF QL(A))", "expected a keyword"),
        ("DEF CHL(A) CONNAME(h(1414))", "needs quotes"),
        ("DEF QL(A) REPLACE NOREPLACE", "REPLACE is given twice"),
        ("DEF QL(A) NOSHARE SHARE", "SHARE is given twice"),
        ("DEF QA(A) TARGET(B) TARGQ(B)", "TARGET is given twice"),
        ("DEF QL(A) +", "in the middle of a continued command"),
        ("DIS QL(*) WHERE(CURDEPTH>0)", "an attribute, an operator and a value"),
        ("DIS QL(*) WHERE(CURDEPTH > 0)", "the operators are"),
        ("DIS QL(*) WHERE(CURDEPT GT 0)", "did you mean CURDEPTH?"),
        ("DIS QL(*) WHERE(PUT GT ENABLED)", "only be compared with EQ or NE"),
        ("DIS QL(*) WHERE(DESCR LK A)", "ends in *"),
        ("DIS QL(*) WHERE(DESCR CT A)", "not a list"),
        ("DIS QL(*) WHERE(CURDEPTH GT 0) WHERE(IPPROCS EQ 0)", "WHERE is given twice"),
    ] {
        assert!(error(text).contains(expected), "{text}: {}", error(text));
    }
    assert!(error(&format!("DEF QL(A) DESCR('{}')", "é".repeat(33))).contains("66 bytes, and the limit is 64"));
    assert_eq!(command("* note"), Err(Error::NotOneCommand));
    assert_eq!(command("DIS QMGR; DIS QMGR"), Err(Error::NotOneCommand));
}

#[test]
fn what_keelmq_lacks_is_not_a_syntax_error() {
    let action = |text| statements(text).remove(0).action;
    for text in [
        "DEFINE CHANNEL(A) CHLTYPE(MQTT) PORT(1883)",
        "DEFINE AUTHINFO(A) AUTHTYPE(IDPWLDAP) SHORTUSR(uid)",
        "DEFINE SERVICE(S) STARTCMD('/bin/true')",
        "REFRESH QMGR TYPE(EXPIRY)",
        "MOVE QLOCAL(A) TOQLOCAL(B)",
    ] {
        assert!(matches!(action(text), Action::Unsupported(_)), "{text}");
    }
    for text in ["START LISTENER", "def lstr(l) trptype(tcp) port(1)"] {
        assert!(matches!(action(text), Action::NoMeaning(_)), "{text}");
    }
}

#[test]
fn statements_come_as_soon_as_they_are_complete() {
    let mut reader = Reader::default();
    assert_eq!(reader.push_line("* note\n")[0].action, Action::Comment);
    assert_eq!(reader.push_line("DIS QMGR; DIS +").len(), 1);
    assert!(reader.is_continuing());
    let [statement] = &reader.push_line(" QL(A)")[..] else { panic!("expected one statement") };
    assert_eq!((statement.line, statement.source.as_str()), (2, "DIS +\n QL(A)\n"));
    assert_eq!(reader.finish(), None);
    assert_eq!(statements("quit\nDELETE QL(A)").pop().unwrap().action, Action::End);
}

#[test]
fn no_part_of_a_command_past_a_limit_is_run() {
    let longest = format!("{:>LINE_CHARACTERS$}", "CLEAR QL(A)");
    assert!(command(&longest).is_ok());
    let long_line = format!("{longest} +\nDELETE QL(A)\nDIS QMGR");
    let long_command = format!("DIS QL(A) -\n{}DELETE QL(A)\nDIS QMGR", format!("{:>1000}\n", "-").repeat(1000));
    for (script, expected) in [(long_line, "2048 characters"), (long_command, "131072 bytes")] {
        let [first, second] = &statements(&script)[..] else { panic!("expected two statements") };
        assert!(matches!(&first.action, Action::Invalid(error) if error.to_string().contains(expected)));
        assert!(first.source.len() < 5 * COMMAND_BYTES);
        assert_eq!(second.action, Action::Run(command("DIS QMGR").unwrap()));
    }
}

#[test]
fn a_transcript_has_runmqscs_layout() {
    let script = "* Orders\nDEF QL(A) +\n  NPMCLASS(HIGH)\nDIS QL(A*) ALL\nDELETE QL(B)\nDEF QL(B) DEFPRTY(12) REPLACE\n\
                  DEF COMMINFO(T)\nREFRESH SECURITY\nALTER QMGR CHLAUTH(DISABLED)\nend";
    let shown = queue(
        "A",
        &[
            ("CURDEPTH", Setting::Integer(200)),
            ("DESCR", Setting::Text("Orders from every shop in the north")),
            ("INITQ", Setting::Text("")),
            ("TRIGGER", Setting::flag(false)),
            ("TYPE", Setting::Text("QLOCAL")),
        ],
    );
    let missing = Reason::UNKNOWN_OBJECT_NAME.because("there is no queue B");
    let expected = "       : * Orders
     1 : DEF QL(A) +
       :   NPMCLASS(HIGH)
AMQ8006I: KeelMQ queue created.
KMQ0001I: NPMCLASS is stored but has no meaning here: every message is kept.
     2 : DIS QL(A*) ALL
AMQ8409I: Display Queue details.
   QUEUE(A)                                TYPE(QLOCAL)
   CURDEPTH(200)
   DESCR(Orders from every shop in the north)
   INITQ( )                                NOTRIGGER
     3 : DELETE QL(B)
AMQ8147E: KeelMQ object B not found. There is no queue B (2085 MQRC_UNKNOWN_OBJECT_NAME).
     4 : DEF QL(B) DEFPRTY(12) REPLACE
AMQ8405I: Syntax error detected at or near end of command segment below:-
DEF QL(B) DEFPRTY(12
                  ^^
AMQ8425E: Line 6: DEFPRTY takes 0 to 9.
     5 : DEF COMMINFO(T)
AMQ8101E: KeelMQ does not support DEFINE COMMINFO (2298 MQRC_FUNCTION_NOT_SUPPORTED).
     6 : REFRESH SECURITY
AMQ8560I: KeelMQ security cache refreshed; changes take effect without this.
     7 : ALTER QMGR CHLAUTH(DISABLED)
AMQ8005I: KeelMQ queue manager changed.
KMQ0001I: CHLAUTH does not turn sign-in off: a member that has a certificate still needs a certificate or a password \
from every caller, and a password that is offered is checked.
     8 : end
7 MQSC commands read.
One command has a syntax error.
2 valid MQSC commands could not be processed.
";
    assert_eq!(
        run(script, vec![Ok(vec![]), Ok(vec![shown]), Err(missing), Ok(vec![]), Ok(vec![])]),
        (expected.into(), 10)
    );
}

#[test]
fn exit_codes_tell_success_from_failure_from_a_lost_queue_manager() {
    let (output, code) = run("START LISTENER(L)", vec![]);
    assert!(output.ends_with(
        "One MQSC command read.\nNo commands have a syntax error.\nAll valid MQSC commands were processed.\n"
    ));
    assert_eq!(code, 0);
    assert_eq!(run("DIS QMGR", vec![Err(Reason::NOT_AUTHORIZED.into())]).1, 10);
    assert_eq!(run("DIS QMGR", vec![Err(Reason::RECONNECT_TIMED_OUT.into())]).1, 20);
    assert_eq!(Transcript::new("QM1", false).echo(&statements("DIS QMGR")[0]), "");
}

#[test]
fn any_input_gives_output_that_is_safe_for_a_terminal() {
    #[rustfmt::skip]
    const PIECES: &[&str] = &[
        "\nDEF QL(A) ", "\nDIS Q(*) ", "ALTER ", "QMGR ", "DESCR(", "WHERE(", "TYPE(", "PUT(", "DESCR ", "LK ", "NO", "1",
        "(", ")", ")", "'", "'", "*", "+", "-", ";", ",", " ", "\n", "\r", "\t", "é", "\u{a0}", "\u{1b}[2J", "\u{9b}",
        "\u{202e}", "\0",
    ];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let script: String = (0..random.usize(1..12)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
        let shown = queue(&script, &[("DESCR", Setting::Text(&script)), (&script, Setting::Integer(1))]);
        assert_eq!(substitute(&script, &[("QMNAME", "A")]), script);
        let (output, _) = run(&script, vec![Ok(vec![shown]), Err(Reason::Q_FULL.because(&script))]);
        let unsafe_character = |character: char| character == '\u{202e}' || character.is_control() && character != '\n';
        assert!(!output.contains(unsafe_character), "{script:?} gave {output:?}");
    }
}
