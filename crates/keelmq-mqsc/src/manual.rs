//! Keeps the tables in `docs/mqsc.md` the same as the attribute table.

use std::collections::BTreeMap;
use std::{env, fs};

use keelmq_model::ObjectKind::{self, *};
use keelmq_model::attributes::{self, Attribute, Setting, Standing, Type};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/mqsc.md");
const MARKER: &str = "<!-- The rest is generated: REWRITE=1 cargo test -p keelmq-mqsc manual -->\n";

const CHAPTERS: [(ObjectKind, &str); 13] = [
    (QueueManager, "Queue manager"),
    (Queue, "Queue"),
    (Channel, "Channel"),
    (Namelist, "Namelist"),
    (Process, "Process"),
    (Topic, "Topic"),
    (Subscription, "Subscription"),
    (User, "User"),
    (Group, "Group"),
    (AuthInfo, "AUTHINFO"),
    (ChannelRule, "CHLAUTH"),
    (AuthorityRecord, "AUTHREC"),
    (ApplicationPolicy, "APPLPOL"),
];

/// Each with the stored kind whose attributes it repeats.
const STATUSES: [(ObjectKind, &str, ObjectKind); 13] = [
    (QueueStatus, "QSTATUS", Unspecified),
    (QueueStatistics, "QSTATS", Unspecified),
    (Connection, "CONN", Unspecified),
    (ManagerStatus, "QMSTATUS", Unspecified),
    (ChannelStatus, "CHSTATUS", Unspecified),
    (ClusterQueueManager, "CLUSQMGR, beyond the attributes of its CLUSRCVR", ClusterReceiverChannel),
    (ClusterQueue, "QCLUSTER", Unspecified),
    (ClusterTopic, "TCLUSTER, beyond the attributes of the topic", Topic),
    (ApplicationStatus, "APSTATUS", Unspecified),
    (TopicStatus, "TPSTATUS, beyond the attributes that the topic inherits", Topic),
    (SubscriptionStatus, "SBSTATUS", Unspecified),
    (Route, "ROUTE", Unspecified),
    (QueueActivity, "QACTIVITY and CHACTIVITY", Unspecified),
];

const SECTIONS: [(&str, &[&str]); 5] = [
    ("Enforced", &["Keyword", "Values", "Default", "Meaning"]),
    ("Stored for information", &["Keyword", "Values", "Default", "Meaning"]),
    ("Read-only", &["Keyword", "Meaning"]),
    ("No meaning here", &["Keyword", "Meaning in IBM MQ", "Why not here"]),
    ("Not supported", &["The only value accepted", "Meaning in IBM MQ", "Why"]),
];

/// An attribute's section, and its row there.
fn row(attribute: &Attribute) -> (usize, String) {
    let Attribute { keyword, r#type, default, description, .. } = attribute;
    let written = attribute.default_parameter();
    let (values, default) = match (r#type, attribute.resolve(*default)) {
        (Type::Flag, _) => (format!("{keyword} or NO{keyword}"), written.clone()),
        (_, Setting::Text("")) => (r#type.to_string(), "blank".into()),
        (_, Setting::Integer(number)) if number < 0 || number == i64::MAX => (r#type.to_string(), default.to_string()),
        (_, resolved) if resolved != *default => (r#type.to_string(), format!("{default} ({resolved})")),
        _ => (r#type.to_string(), default.to_string()),
    };
    let settable = format!("| `{keyword}` | {values} | {default} | {description} |");
    match attribute.standing {
        Standing::Enforced => (0, settable),
        Standing::Stored => (1, settable),
        Standing::Status => (2, format!("| `{keyword}` | {description} |")),
        Standing::NoMeaning(why) => (3, format!("| `{keyword}` | {description} | {why} |")),
        Standing::Unsupported(why) => (4, format!("| `{written}` | {description} | {why} |")),
    }
}

fn section(heading: &str, columns: &[&str], rows: &[String]) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!("\n### {heading}\n\n| {} |\n|{}\n{}\n", columns.join(" | "), "---|".repeat(columns.len()), rows.join("\n"))
}

/// The tables of a kind. If it has several types, a row that they share is written once.
fn chapter(family: ObjectKind) -> String {
    let is_stored = |kind: &ObjectKind| kind.template().is_some() || kind.is_security() || *kind == QueueManager;
    let kinds: Vec<_> = ObjectKind::all().filter(|kind| family.covers(*kind)).filter(is_stored).collect();
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for kind in &kinds {
        for attribute in attributes::table(*kind) {
            rows.entry(row(attribute)).or_default().extend(kind.type_attribute().map(|(_, word)| word));
        }
    }
    let sections = SECTIONS.iter().enumerate().map(|(number, (heading, columns))| {
        let rows = rows.iter().filter(|(row, _)| row.0 == number).map(|((_, row), types)| match kinds.len() {
            1 => row.clone(),
            all if all == types.len() => format!("{row} all |"),
            _ => format!("{row} {} |", types.join(", ")),
        });
        let types: &[&str] = if kinds.len() > 1 { &["Types"] } else { &[] };
        section(heading, &[columns, types].concat(), &rows.collect::<Vec<_>>())
    });
    sections.collect()
}

#[test]
fn tables_are_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut expected = format!("{}{MARKER}", page.split_once(MARKER).unwrap().0);
    for (family, title) in CHAPTERS {
        expected += &format!("\n## {title} attributes\n{}", chapter(family));
    }
    expected += "\n## Status attributes\n";
    for (kind, title, repeated) in STATUSES {
        let own = attributes::table(kind).iter().filter(|row| attributes::find(repeated, row.keyword).is_none());
        let rows: Vec<_> = own.map(|attribute| row(attribute).1).collect();
        expected += &section(title, &["Keyword", "Meaning"], &rows);
    }
    if env::var_os("REWRITE").is_some_and(|value| value == "1") {
        fs::write(PAGE, expected).unwrap();
    } else {
        assert!(page == expected, "docs/mqsc.md is stale; run this test again with REWRITE=1");
    }
}
