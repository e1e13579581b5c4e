//! A rules table, as `runmqdlq` reads it: control data, and then patterns with their actions.

use std::time::Duration;

use keelmq_content::headers::DeadLetterHeader;
use keelmq_content::resend;
use keelmq_content::wildcard::Wildcard;
use keelmq_model::{Descriptor, Message, Reason, Refusal, check_name};

use super::names::{near_miss, number};
use super::syntax::{TableError, Word, entries};
use crate::act::Delivery;

const MOST_RULES: usize = 10_000;
const CONTROL: [&str; 4] = ["INPUTQ", "INPUTQM", "RETRYINT", "WAIT"];
const ACTIONS: [&str; 6] = ["ACTION", "FWDQ", "FWDQM", "HEADER", "PUTAUT", "RETRY"];

type Text = for<'a> fn(&'a Descriptor, &'a DeadLetterHeader) -> &'a str;
type Number = fn(&Descriptor, &DeadLetterHeader) -> u32;

/// Each with the width of its field.
const TEXTS: [(&str, usize, Text); 8] = [
    ("APPLIDAT", 32, |descriptor, _| &descriptor.identity_data),
    ("APPLNAME", 28, |descriptor, _| &descriptor.put_application),
    ("DESTQ", 48, |_, header| &header.queue),
    ("DESTQM", 48, |_, header| &header.queue_manager),
    ("FORMAT", 8, |_, header| &header.format),
    ("REPLYQ", 48, |descriptor, _| &descriptor.reply_to_queue),
    ("REPLYQM", 48, |descriptor, _| &descriptor.reply_to_queue_manager),
    ("USERID", 12, |descriptor, _| &descriptor.user),
];

/// Each with the prefixes of its symbolic names.
const NUMBERS: [(&str, &[&str], Number); 5] = [
    ("APPLTYPE", &["MQAT_"], |descriptor, _| descriptor.put_application_type),
    ("FEEDBACK", &["MQFB_", "MQRC_"], |descriptor, _| descriptor.feedback),
    ("MSGTYPE", &["MQMT_"], |descriptor, _| descriptor.message_type),
    ("PERSIST", &["MQPER_"], |descriptor, _| descriptor.persistent.unwrap_or_default().into()),
    ("REASON", &["MQRC_", "MQFB_"], |_, header| header.reason),
];

pub struct Table {
    /// This and the next may be blank.
    pub queue: String,
    pub queue_manager: String,
    pub retry_interval: Duration,
    /// How long the handler waits once it has nothing to do. `None` is for ever.
    pub wait: Option<Duration>,
    pub(super) rules: Vec<Rule>,
}

pub(super) struct Rule {
    pub(super) line: usize,
    patterns: Vec<Pattern>,
    pub(super) action: Action,
    pub(super) attempts: u32,
    checks_user: bool,
    /// It would put a letter that authority has refused wherever that letter says, and does not name its reason.
    spares_unauthorized: bool,
    /// The rule in capitals, with every default.
    summary: String,
}

enum Pattern {
    Text(Text, Wildcard),
    Number(Number, u32),
}

#[derive(PartialEq)]
pub(super) enum Action {
    Discard,
    Ignore,
    Retry,
    /// The names may be inserts, such as `&DESTQ`.
    Forward {
        queue: String,
        queue_manager: String,
        keeps_header: bool,
    },
}

fn find<'a>(entry: &'a [Word], keyword: &str) -> Option<&'a Word> {
    entry.iter().find(|word| word.keyword == keyword)
}

/// The first choice is the default.
fn choice<'a>(word: Option<&Word>, choices: &[&'a str]) -> Result<&'a str, TableError> {
    let Some(word) = word else { return Ok(choices[0]) };
    let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&word.value));
    found.copied().ok_or_else(|| word.error(format!("expected one of {}, not {:?}", choices.join(", "), word.value)))
}

fn count(word: &Word) -> Result<u32, TableError> {
    let found = word.value.parse().ok().filter(|number| *number <= 999_999_999);
    found.ok_or_else(|| word.error(format!("expected a number up to 999999999, not {:?}", word.value)))
}

/// Blank if there is none.
fn name(word: Option<&Word>, inserts: &[&str]) -> Result<String, TableError> {
    let Some(word) = word.filter(|word| !word.value.is_empty()) else { return Ok(String::new()) };
    if word.value.starts_with('&') && !inserts.is_empty() {
        return choice(Some(word), inserts).map(String::from);
    }
    check_name(&word.value).map(|()| word.value.clone()).map_err(|cause| word.error(cause))
}

impl Table {
    /// The text has `\n` or `\r\n` between its lines.
    pub fn parse(text: &str) -> Result<Self, TableError> {
        let entries = entries(text)?;
        let is_control = |entry: &Vec<Word>| entry.iter().any(|word| CONTROL.contains(&word.keyword.as_str()));
        let (control, rules) = entries.split_at(usize::from(entries.first().is_some_and(is_control)));
        let control = control.first().map_or(&[][..], Vec::as_slice);
        if let Some(stray) = control.iter().find(|word| !CONTROL.contains(&word.keyword.as_str())) {
            return Err(
                stray.error(format!("the control data takes only {}; a rule starts a new line", CONTROL.join(", ")))
            );
        }
        if !(1..=MOST_RULES).contains(&rules.len()) {
            let cause = format!("a table has 1 to {MOST_RULES} rules, and this one has {}", rules.len());
            return Err(TableError { line: text.lines().count().max(1), cause });
        }
        let seconds = |word: &Word| count(word).map(|seconds| Duration::from_secs(seconds.into()));
        let wait = match find(control, "WAIT") {
            Some(word) if word.value.starts_with(|first: char| first.is_ascii_digit()) => Some(seconds(word)?),
            word => (choice(word, &["YES", "NO"])? == "NO").then_some(Duration::ZERO),
        };
        Ok(Self {
            queue: name(find(control, "INPUTQ"), &[])?,
            queue_manager: name(find(control, "INPUTQM"), &[])?,
            retry_interval: find(control, "RETRYINT").map_or(Ok(Duration::from_secs(60)), seconds)?,
            wait,
            rules: rules.iter().map(|entry| Rule::parse(entry)).collect::<Result<_, _>>()?,
        })
    }

    /// The first rule from `from` on that matches.
    pub(super) fn matching(&self, from: usize, descriptor: &Descriptor, header: &DeadLetterHeader) -> Option<usize> {
        let matches = |pattern: &Pattern| match pattern {
            Pattern::Text(field, wildcard) => wildcard.matches(field(descriptor, header).trim_end_matches(' ')),
            Pattern::Number(field, number) => field(descriptor, header) == *number,
        };
        let is_unauthorized = header.reason == Reason::NOT_AUTHORIZED.0;
        let applies = |rule: &Rule| !(is_unauthorized && rule.spares_unauthorized) && rule.patterns.iter().all(matches);
        (from..self.rules.len()).find(|index| applies(&self.rules[*index]))
    }
}

/// The table as it was understood, in its own syntax.
impl std::fmt::Display for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (queue, manager, interval) =
            (quoted(&self.queue), quoted(&self.queue_manager), self.retry_interval.as_secs());
        let wait = self.wait.map_or("YES".into(), |wait| wait.as_secs().to_string());
        writeln!(formatter, "INPUTQ({queue}) INPUTQM({manager}) RETRYINT({interval}) WAIT({wait})")?;
        self.rules.iter().try_for_each(|rule| writeln!(formatter, "{}", rule.summary))
    }
}

fn quoted(value: &str) -> String {
    if value.starts_with('&') { value.into() } else { format!("'{:1}'", value.replace('\'', "''")) }
}

impl Rule {
    fn parse(entry: &[Word]) -> Result<Self, TableError> {
        let (mut patterns, mut summary) = (Vec::new(), String::new());
        for word in entry.iter().filter(|word| !ACTIONS.contains(&word.keyword.as_str())) {
            let Some(pattern) = Pattern::parse(word)? else { continue };
            summary += &match &pattern {
                Pattern::Text(..) => format!("{}('{:1}') ", word.keyword, word.value.replace('\'', "''")),
                Pattern::Number(_, number) => format!("{}({number}) ", word.keyword),
            };
            patterns.push(pattern);
        }
        let (line, find) = (entry.first().map_or(0, |word| word.line), |keyword| find(entry, keyword));
        let no_action =
            || TableError { line, cause: "the rule has no ACTION; a + at the end of a line continues it".into() };
        let word = find("ACTION").ok_or_else(no_action)?;
        let verb = choice(Some(word), &["DISCARD", "IGNORE", "RETRY", "FWD"])?;
        if let Some(stray) = ["FWDQ", "FWDQM", "HEADER"].into_iter().find_map(find).filter(|_| verb != "FWD") {
            return Err(stray.error("the keyword needs ACTION(FWD)"));
        }
        summary += &format!("ACTION({verb})");
        let action = match verb {
            "DISCARD" => Action::Discard,
            "IGNORE" => Action::Ignore,
            "RETRY" => Action::Retry,
            _ => {
                let queue = Some(name(find("FWDQ"), &["&DESTQ", "&REPLYQ"])?).filter(|name| !name.is_empty());
                let queue = queue.ok_or_else(|| word.error("FWD needs an FWDQ that is not blank"))?;
                let (queue_manager, header) =
                    (name(find("FWDQM"), &["&DESTQM", "&REPLYQM"])?, choice(find("HEADER"), &["YES", "NO"])?);
                summary += &format!(" FWDQ({}) FWDQM({}) HEADER({header})", quoted(&queue), quoted(&queue_manager));
                Action::Forward { queue, queue_manager, keeps_header: header == "YES" }
            }
        };
        let (authority, attempts) = (choice(find("PUTAUT"), &["DEF", "CTX"])?, find("RETRY").map_or(Ok(1), count)?);
        if let Some(word) = find("RETRY").filter(|_| attempts == 0) {
            return Err(word.error("the count includes the first attempt, so it is at least 1"));
        }
        summary += &format!(" PUTAUT({authority}) RETRY({attempts})");
        let obeys_letter = match &action {
            Action::Forward { queue, queue_manager, .. } => queue.starts_with('&') || queue_manager.starts_with('&'),
            action => *action == Action::Retry,
        };
        let spares_unauthorized = obeys_letter && find("REASON").is_none_or(|word| word.value == "*");
        Ok(Self { line, patterns, action, attempts, checks_user: authority == "CTX", spares_unauthorized, summary })
    }

    /// What to put for a dead letter that leaves its queue, if anything.
    pub(super) fn delivery(&self, letter: Message) -> Result<Option<Delivery>, Refusal> {
        let (header, original) = resend::sent_back(&letter)?;
        let (queue, queue_manager, message) = match &self.action {
            Action::Discard | Action::Ignore => return Ok(None),
            Action::Retry => (header.queue, header.queue_manager, original),
            Action::Forward { queue, queue_manager, keeps_header } => {
                let [queue, queue_manager] = [queue, queue_manager].map(|name| match name.as_str() {
                    "&DESTQ" => header.queue.clone(),
                    "&DESTQM" => header.queue_manager.clone(),
                    "&REPLYQ" => letter.descriptor().reply_to_queue.clone(),
                    "&REPLYQM" => letter.descriptor().reply_to_queue_manager.clone(),
                    _ => name.clone(),
                });
                (queue, queue_manager, if *keeps_header { resend::unchanged(letter) } else { original })
            }
        };
        if queue.is_empty() {
            return Err(Reason::UNKNOWN_OBJECT_NAME.because("the message names no such queue"));
        }
        Ok(Some((queue, queue_manager, message.with(|descriptor| descriptor.checks_user = self.checks_user))))
    }
}

impl Pattern {
    /// `None` matches anything.
    fn parse(word: &Word) -> Result<Option<Self>, TableError> {
        if let Some((_, width, field)) = TEXTS.iter().find(|row| row.0 == word.keyword) {
            let fits = word.value.chars().filter(|character| *character != '*').count() <= *width;
            let wildcard = Wildcard::new(&word.value).filter(|_| fits);
            let wildcard = wildcard.ok_or_else(|| word.error(format!("the field has only {width} characters")))?;
            return Ok(Some(Self::Text(*field, wildcard)));
        }
        match NUMBERS.iter().find(|row| row.0 == word.keyword) {
            Some(_) if word.value == "*" => Ok(None),
            Some((_, prefixes, field)) => {
                let number = number(&word.value.to_ascii_uppercase(), prefixes).map_err(|cause| word.error(cause))?;
                Ok(Some(Self::Number(*field, number)))
            }
            None if CONTROL.contains(&word.keyword.as_str()) => Err(word.error("control data must be the first entry")),
            None => {
                let known =
                    TEXTS.iter().map(|row| row.0).chain(NUMBERS.iter().map(|row| row.0)).chain(ACTIONS).chain(CONTROL);
                let cause = format!("{} is not a keyword{}", word.keyword, near_miss(&word.keyword, known));
                Err(TableError { line: word.line, cause })
            }
        }
    }
}
