use keelmq_model::attributes::{self, Setting, Standing};
use keelmq_model::{Command, Object, ObjectKind, Verb};

use super::{Request, table};
use crate::numbers::*;
use crate::{Data, Parameter, Pcf, describe};

fn translate(code: i32, parameters: Vec<Parameter>) -> Result<Command, i32> {
    let kind_of = |_, name: &str| (name == "ALIAS").then_some(ObjectKind::AliasQueue);
    match Request::new(&Pcf::command(code, parameters), kind_of) {
        Ok(Request::Translated(translation)) => Ok(translation.command),
        Ok(Request::Escape(_)) => panic!("it is not escaped"),
        Err(fault) => Err(fault.refusal.reason as i32),
    }
}

#[test]
fn every_code_stands_for_a_command_that_exists() {
    for (code, verb, kind, _) in table::COMMANDS {
        let typed = if *kind == ObjectKind::Queue { ObjectKind::LocalQueue } else { *kind };
        let typed = if *kind == ObjectKind::Channel && [Verb::Define, Verb::Alter].contains(verb) {
            ObjectKind::SenderChannel
        } else {
            typed
        };
        assert!(attributes::parameters(*verb, typed).is_some(), "{code}");
        assert_eq!(table::COMMANDS.iter().filter(|row| row.0 == *code).count(), 1);
    }
}

#[test]
fn what_an_inquiry_gives_defines_the_same_object() {
    for &(code, _, family, _) in
        table::COMMANDS.iter().filter(|row| (row.1, row.3) == (Verb::Define, table::Manner::Plain))
    {
        for kind in ObjectKind::all().filter(|kind| family.covers(*kind) && kind.can_be_defined()) {
            let rows = attributes::table(kind).iter().filter(|row| row.standing != Standing::Status);
            let rows = rows.filter(|row| attributes::number_of(kind, row.keyword).is_some());
            // Bytes come back padded.
            let rows = rows.filter(|row| !attributes::is_secret(row.keyword) && row.keyword != "DESTCORL");
            let object = rows.fold(Object::new(kind, "NAME"), |object, row| object.with(row.keyword, row.default));
            let command = translate(code, describe(&object)).unwrap_or_else(|reason| panic!("{kind:?}: {reason}"));
            assert_eq!((command.kind(), command.name, command.attributes), (kind, object.name, object.attributes));
        }
    }
}

#[test]
fn an_inquiry_takes_selectors_and_a_filter() {
    let command = translate(
        MQCMD_INQUIRE_Q,
        vec![
            Parameter::padded(MQCA_Q_NAME, "A*", 48),
            Parameter::integer(MQIA_Q_TYPE, MQQT_LOCAL),
            Parameter::new(MQIACF_Q_ATTRS, Data::Integers(vec![MQIA_USAGE, MQIA_PAGESET_ID, MQIA_MAX_Q_DEPTH])),
            Parameter::new(MQIA_INHIBIT_PUT, Data::IntegerFilter(MQCFOP_EQUAL, MQQA_PUT_INHIBITED)),
        ],
    );
    let command = command.expect("it is valid");
    assert_eq!((command.name.as_str(), command.text("TYPE"), command.all), ("A*", "QLOCAL", false));
    assert_eq!(command.keywords, ["MAXDEPTH", "USAGE"]);
    let filter = command.filter.expect("it has one");
    assert_eq!(
        (filter.keyword.as_str(), filter.value.as_ref().and_then(Setting::of)),
        ("PUT", Some(Setting::Text("DISABLED")))
    );
}

#[test]
fn a_type_that_is_left_out_is_that_of_the_object() {
    let command = translate(MQCMD_DELETE_Q, vec![Parameter::text(MQCA_Q_NAME, "ALIAS")]);
    assert_eq!(command.map(|command| command.kind()), Ok(ObjectKind::AliasQueue));
}

#[test]
fn each_mistake_has_its_reason() {
    let (name, local) = (Parameter::text(MQCA_Q_NAME, "Q"), Parameter::integer(MQIA_Q_TYPE, MQQT_LOCAL));
    let filter = |operator| Parameter::new(MQIA_CURRENT_Q_DEPTH, Data::IntegerFilter(operator, 0));
    for (code, more, reason) in [
        (9999, vec![], MQRCCF_CFH_COMMAND_ERROR),
        (MQCMD_INQUIRE_LISTENER_STATUS, vec![], MQRCCF_LSTR_STATUS_NOT_FOUND),
        (MQCMD_CREATE_Q, vec![], MQRCCF_PARM_COUNT_TOO_SMALL),
        (MQCMD_CREATE_Q, vec![Parameter::integer(MQIA_Q_TYPE, MQQT_CLUSTER)], MQRCCF_Q_TYPE_ERROR),
        (MQCMD_CREATE_Q, vec![local.clone(), name.clone()], MQRCCF_CFST_DUPLICATE_PARM),
        (MQCMD_CREATE_Q, vec![local.clone(), Parameter::text(MQCA_REMOTE_Q_NAME, "R")], MQRCCF_CFST_PARM_ID_ERROR),
        (MQCMD_CREATE_Q, vec![local.clone(), Parameter::integer(MQCA_Q_DESC, 1)], MQRCCF_CFIN_PARM_ID_ERROR),
        (MQCMD_CREATE_Q, vec![local, Parameter::integer(MQIACF_REPLACE, 2)], MQRCCF_REPLACE_VALUE_ERROR),
        (MQCMD_INQUIRE_Q, vec![filter(99)], MQRCCF_CFIF_OPERATOR_ERROR),
        (MQCMD_INQUIRE_Q, vec![filter(MQCFOP_LESS), filter(MQCFOP_LESS)], MQRCCF_TOO_MANY_FILTERS),
        (MQCMD_STOP_CONNECTION, vec![], MQRCCF_CONNECTION_ID_ERROR),
    ] {
        assert_eq!(translate(code, [vec![name.clone()], more].concat()), Err(reason));
    }
}
