//! Keeps the tables in `docs/mqsc.md` the same as the attribute table.

use std::{env, fs};

use keelmq_model::ObjectKind;
use keelmq_model::attributes::{self, Attribute, Setting, Standing, Type};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/mqsc.md");
const MARKER: &str = "<!-- The rest is generated: REWRITE=1 cargo test -p keelmq-mqsc manual -->\n";

const SECTIONS: [(&str, &str); 5] = [
    ("Enforced", "| Keyword | Values | Default | Meaning |\n|---|---|---|---|"),
    ("Stored for information", "| Keyword | Values | Default | Meaning |\n|---|---|---|---|"),
    ("Read-only", "| Keyword | Meaning |\n|---|---|"),
    ("No meaning here", "| Keyword | Meaning in IBM MQ | Why not here |\n|---|---|---|"),
    ("Not supported", "| The only value accepted | Meaning in IBM MQ | Why |\n|---|---|---|"),
];

/// An attribute's section, and its row there.
fn row(attribute: &Attribute) -> (usize, String) {
    let Attribute { keyword, r#type, default, description, .. } = attribute;
    let written = attribute.default_parameter();
    let (values, default) = match (r#type, attribute.resolve(*default)) {
        (Type::Flag, _) => (format!("{keyword} or NO{keyword}"), written.clone()),
        (_, Setting::Text("")) => (r#type.to_string(), "blank".into()),
        (_, resolved) if resolved != *default => (r#type.to_string(), format!("{default} ({resolved})")),
        _ => (r#type.to_string(), default.to_string()),
    };
    let settable = format!("| `{keyword}` | {values} | {default} | {description} |\n");
    match attribute.standing {
        Standing::Enforced => (0, settable),
        Standing::Stored => (1, settable),
        Standing::Status => (2, format!("| `{keyword}` | {description} |\n")),
        Standing::NoMeaning(why) => (3, format!("| `{keyword}` | {description} | {why} |\n")),
        Standing::Unsupported(why) | Standing::Unrestricted(why) => {
            (4, format!("| `{written}` | {description} | {why} |\n"))
        }
    }
}

#[test]
fn tables_are_current() {
    let page = fs::read_to_string(PAGE).unwrap();
    let mut expected = format!("{}{MARKER}", page.split_once(MARKER).unwrap().0);
    for (kind, title) in [(ObjectKind::LocalQueue, "Local queue"), (ObjectKind::QueueManager, "Queue manager")] {
        expected += &format!("\n## {title} attributes\n");
        for (section, (heading, columns)) in SECTIONS.iter().enumerate() {
            expected += &format!("\n### {heading}\n\n{columns}\n");
            expected.extend(attributes::table(kind).iter().map(row).filter(|row| row.0 == section).map(|row| row.1));
        }
    }
    if env::var_os("REWRITE").is_some_and(|value| value == "1") {
        fs::write(PAGE, expected).unwrap();
    } else {
        assert!(page == expected, "docs/mqsc.md is stale; run this test again with REWRITE=1");
    }
}
