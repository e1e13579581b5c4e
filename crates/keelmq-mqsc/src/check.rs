//! The migration report: what each command of a script would change, and what KeelMQ would ignore or refuse.

use keelmq_model::attributes::{self, Attribute, Setting, Standing};
use keelmq_model::{Command, Object, ObjectKind, Refusal};
use serde_json::{Map, Value, json};

use crate::error::printable;
use crate::report::{kind_json, setting_json};
use crate::transcript::EXIT_SOME_FAILED;
use crate::wording::NOTICE;
use crate::{Action, Outcome, Report, Statement, layout, writer};

/// Of a command, in the heading of its findings.
const HEADING_CHARACTERS: usize = 100;
const MASK: Setting = Setting::Text("********");

/// An object before a command and after it. A queue that loses messages has its `CURDEPTH`.
pub type Difference = [Option<Object>; 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Verdict {
    Changes,
    Same,
    /// It shows something, or acts on what is running.
    Untried,
    Ignored,
    Refused,
    Invalid,
}

/// Each with its word in JSON, and its line in the summary.
const VERDICTS: [(Verdict, &str, &str); 6] = [
    (Verdict::Changes, "changes", "would change something"),
    (Verdict::Same, "same", "would leave things as they are"),
    (Verdict::Untried, "untried", "would display or control, and change no definition"),
    (Verdict::Ignored, "ignored", "would be ignored"),
    (Verdict::Refused, "refused", "would be refused"),
    (Verdict::Invalid, "invalid", "would fail with a syntax error"),
];

/// What one command would come to.
#[derive(Debug)]
pub struct Finding<'a> {
    report: Report<'a>,
    verdict: Verdict,
    differences: Vec<Difference>,
}

/// Counts the findings of one script.
#[derive(Debug, Default)]
pub struct Check {
    counts: [usize; VERDICTS.len()],
}

impl Check {
    /// `result` is that of a rehearsal, and `None` if there was none.
    pub fn judge<'a>(
        &mut self,
        statement: &'a Statement,
        result: Option<Result<Vec<Difference>, Refusal>>,
    ) -> Finding<'a> {
        let refusal = result.as_ref().and_then(|result| result.as_ref().err()).cloned();
        let mut report = Report::new(statement, refusal.clone().map(Err));
        if let (Action::Run(command), Some(first)) = (&statement.action, &refusal) {
            // A queue manager stops at the first, but whoever migrates needs them all.
            let others = refused_attributes(command).filter(|other| other != first);
            report.messages.extend(others.map(|other| crate::wording::refused(Some(command), &other)));
        }
        let is_tried = result.is_some();
        let mut differences = result.and_then(Result::ok).unwrap_or_default();
        differences.retain(|it| it.iter().any(Option::is_none) || !changed_rows(it).is_empty());
        let verdict = match report.outcome() {
            Outcome::Done if !is_tried => Verdict::Untried,
            Outcome::Done if differences.is_empty() => Verdict::Same,
            Outcome::Done => Verdict::Changes,
            Outcome::Ignored => Verdict::Ignored,
            Outcome::Refused => Verdict::Refused,
            Outcome::Invalid => Verdict::Invalid,
        };
        self.counts[verdict as usize] += 1;
        Finding { report, verdict, differences }
    }

    pub fn summary(&self) -> String {
        let total: usize = self.counts.iter().sum();
        let counts = self.counts.iter().zip(VERDICTS).filter(|(count, _)| **count > 0);
        let lines: String = counts.map(|(count, (.., meaning))| format!("{count:>8} {meaning}\n")).collect();
        format!("\nChecked {total} command{}, and changed nothing.\n{lines}", if total == 1 { "" } else { "s" })
    }

    /// That which a real run would have.
    pub fn exit_code(&self) -> u8 {
        let failures = self.counts[Verdict::Refused as usize] + self.counts[Verdict::Invalid as usize];
        if failures == 0 { 0 } else { EXIT_SOME_FAILED }
    }
}

impl Finding<'_> {
    /// Empty for a command about which there is nothing to say.
    pub fn text(&self) -> String {
        let mut lines: Vec<_> = self.differences.iter().filter_map(difference_text).collect();
        lines.extend(self.report.messages.iter().map(|(id, text)| match self.verdict {
            Verdict::Ignored => ("ignore", layout::sentence(text)),
            _ if *id == NOTICE => ("note", layout::sentence(text)),
            Verdict::Invalid => ("error", layout::sentence(text)),
            _ => ("refuse", layout::sentence(text)),
        }));
        if lines.is_empty() {
            return String::new();
        }
        let Statement { line, text, .. } = self.report.statement;
        let ellipsis = if text.chars().nth(HEADING_CHARACTERS).is_some() { "..." } else { "" };
        let heading = printable(&format!("Line {line}: {text:.HEADING_CHARACTERS$}{ellipsis}")) + "\n";
        lines.iter().fold(heading, |all, (label, text)| all + &format!("  {label:7}{}\n", printable(text)))
    }

    pub fn json(&self) -> Value {
        let mut value = self.report.json();
        value["outcome"] = VERDICTS[self.verdict as usize].1.into();
        value["changes"] = self.differences.iter().filter_map(difference_json).collect();
        value["text"] = self.text().into();
        value
    }
}

fn refused_attributes(command: &Command) -> impl Iterator<Item = Refusal> {
    let set = command.attributes.iter().filter(|_| attributes::sets_attributes(command.verb(), command.kind()));
    set.filter_map(|(keyword, value)| attributes::find(command.kind(), keyword)?.admit(Setting::of(value)?).err())
}

/// What is done, and to which object.
fn deed(difference: &Difference) -> Option<(&'static str, &Object)> {
    match difference {
        [None, Some(new)] => Some(("create", new)),
        [Some(_), Some(new)] => Some(("change", new)),
        [old, None] => Some(("delete", old.as_ref()?)),
    }
}

/// The attributes that differ, each as it was and will be. A missing object counts as one with defaults.
fn changed_rows(difference: &Difference) -> Vec<(&'static Attribute, [Setting<'_>; 2])> {
    let Some((_, object)) = deed(difference) else { return Vec::new() };
    let rows = attributes::table(object.kind()).iter();
    let rows = rows.filter(|row| row.standing != Standing::Status || row.keyword == "CURDEPTH");
    let changed = rows.filter_map(|row| {
        let settings = difference.each_ref().map(|object| object.as_ref().map_or(row.default, |object| row.of(object)));
        let masked =
            |setting| if attributes::is_secret(row.keyword) && setting != row.default { MASK } else { setting };
        (settings[0] != settings[1]).then(|| (row, settings.map(masked)))
    });
    changed.collect()
}

fn difference_text(difference: &Difference) -> Option<(&'static str, String)> {
    let (action, object) = deed(difference)?;
    let shown = changed_rows(difference).into_iter().filter_map(|(row, settings)| {
        let [old, new] = settings.map(|setting| writer::parameter(row, setting));
        match difference {
            // A record's name has these already.
            _ if object.kind() == ObjectKind::AuthorityRecord && row.keyword != "AUTHLIST" => None,
            [None, _] => Some(new),
            [_, None] => (row.keyword == "CURDEPTH").then(|| format!("its messages too, {old}")),
            _ => Some(format!("{old} -> {new}")),
        }
    });
    let (shown, title) =
        (shown.collect::<Vec<_>>().join(", "), format!("{} {}", object.kind().noun(), object.name.trim_end()));
    Some((action, if shown.is_empty() { title } else { format!("{title}: {shown}") }))
}

fn difference_json(difference: &Difference) -> Option<Value> {
    let ((action, object), rows) = (deed(difference)?, changed_rows(difference));
    let [before, after] = [0, 1].map(|side| {
        let values = rows.iter().map(|(row, settings)| (row.keyword.to_owned(), setting_json(settings[side])));
        difference[side].is_some().then(|| values.collect::<Map<_, _>>())
    });
    Some(
        json!({"action": action, "kind": kind_json(object.kind()), "name": object.name, "before": before, "after": after}),
    )
}
