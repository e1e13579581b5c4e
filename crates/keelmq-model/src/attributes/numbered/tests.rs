use super::{Form, number_of};
use crate::attributes::{self, Attribute, Type};
use crate::numbers::*;
use crate::{ObjectKind, Verb};

/// KeelMQ's own kinds, which PCF reaches through escaped MQSC.
const OWN_KINDS: &str = "User Group Route ApplicationPolicy QueueActivity ChannelActivity";
/// Keywords that have no number, at least for some kind.
const UNNUMBERED: [&str; 3] = [
    // KeelMQ's own.
    "AUDITAGE AUDITMAX BACKOUTS BROWSES BYTESIN BYTESOUT CLWLPLCY COMMITS CONNDATE CONNSTAT CONNTIME CURBYTES EXPIRED \
     GETFAILS GETS HANDLES MAXRATE PROBLEM PUTFAILS PUTS RATEHI STRMFAILS TOTALIN TOTALOUT UOWAGE UOWBYTES UOWGETS UOWPUTS",
    // Accepted by DISPLAY, and never shown.
    "APPLDESC ASTATE CLIENTID CONNTAG CURRLOG EXTURID INQUIRE INSTDESC INSTNAME INSTPATH LDAPCONN MEDIALOG PID QMURID \
     RECLOG SET STANDBY TID UOWLOG UOWLOGDA UOWLOGTI URID",
    // PCF says these in other ways.
    "CLUSINFO CONN EXTCONN MATCH QUORUM",
];

fn attributes_and_parameters(kind: ObjectKind) -> impl Iterator<Item = &'static Attribute> {
    let verbs = (0..).map_while(|number| Verb::try_from(number).ok());
    attributes::table(kind).iter().chain(verbs.filter_map(move |verb| attributes::parameters(verb, kind)).flatten())
}

fn kinds() -> impl Iterator<Item = ObjectKind> {
    ObjectKind::all().filter(|kind| !OWN_KINDS.split(' ').any(|own| own == format!("{kind:?}")))
}

#[test]
fn every_keyword_has_a_number_or_is_listed_as_having_none() {
    let lacking = kinds()
        .flat_map(|kind| attributes_and_parameters(kind).filter(move |row| number_of(kind, row.keyword).is_none()));
    let lacking: std::collections::BTreeSet<_> = lacking.map(|row| row.keyword).collect();
    let listed = UNNUMBERED.iter().flat_map(|keywords| keywords.split(' ')).collect();
    assert_eq!(Vec::from_iter(lacking.symmetric_difference(&listed).copied()), [""; 0]);
}

#[test]
fn each_form_suits_its_attribute_and_its_number() {
    let mut faults = Vec::new();
    for kind in kinds() {
        for attribute in attributes_and_parameters(kind) {
            let Some(row) = number_of(kind, attribute.keyword) else { continue };
            let needed: Vec<&str> = match attribute.r#type {
                Type::Integer { words, .. } => words.iter().map(|word| word.0).collect(),
                Type::Choice(words) | Type::List { words, .. } => words.into(),
                Type::Flag => vec!["YES", "NO"],
                Type::Text { .. } | Type::Name | Type::Items { .. } => Vec::new(),
            };
            let is_integer = (MQIA_FIRST..=MQIA_LAST).contains(&row.id);
            let suits = match row.form {
                // A * is another way to write ALL.
                Form::Integer(words) | Form::Integers(words) | Form::Bits(words) => {
                    is_integer && needed.iter().all(|word| *word == "*" || words.iter().any(|known| known.0 == *word))
                }
                Form::Text(_) | Form::Texts(_) => {
                    (MQCA_FIRST..=MQCA_LAST).contains(&row.id)
                        && needed.is_empty()
                        && !matches!(attribute.r#type, Type::Integer { .. })
                }
                Form::Bytes(_) => (MQBA_FIRST..=MQBA_LAST).contains(&row.id),
            };
            faults.extend((!suits).then(|| format!("{kind:?} {}", row.keyword)));
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn no_two_attributes_of_a_kind_share_a_number() {
    for kind in kinds() {
        // This is the other side of CURRENT.
        let rows = attributes::table(kind).iter().filter(|row| row.keyword != "SAVED");
        let mut ids = std::collections::BTreeSet::new();
        for row in rows.filter_map(|row| number_of(kind, row.keyword)) {
            assert!(ids.insert(row.id), "{kind:?} {}", row.keyword);
        }
    }
}
