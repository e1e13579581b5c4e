//! Stored objects to the commands that make them again, in an order that works.

use std::collections::BTreeMap;

use keelmq_content::topic;
use keelmq_model::ObjectKind::{self, *};
use keelmq_model::attributes::{self, AUDIT_QUEUE, Attribute, RESOLVED_TOPIC, Setting, Standing};
use keelmq_model::{Command, Namespace, Object, Verb};

/// Each would stop a later command, or needs an earlier one.
const LATE_SETTINGS: [&str; 3] = ["CHLAUTH", "CONNAUTH", "PSMODE"];
/// A topic with one of these would refuse or narrow a subscription that is older than the setting.
const CLOSINGS: [(&str, &str); 3] = [("DURSUB", "NO"), ("SUB", "DISABLED"), ("SUBSCOPE", "QMGR")];

/// What others refer to comes first, and what can shut the loader out comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    MakingWay,
    Settings,
    Groups,
    Objects,
    Subscriptions,
    Closings,
    Templates,
    LateSettings,
    Deletions,
    Authorities,
    ChannelRules,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Dump {
    /// Every attribute and every system object, so that nothing depends on the queue manager that loads it.
    pub all: bool,
}

/// Stored objects, each under its key.
struct Catalog<'a>(BTreeMap<(Option<Namespace>, &'a str), &'a Object>);

impl<'a> Catalog<'a> {
    fn new(objects: &'a [Object]) -> Self {
        Self(objects.iter().map(|object| (key(object), object)).collect())
    }

    fn find(&self, kind: ObjectKind, name: &'a str) -> Option<&'a Object> {
        self.0.get(&(kind.namespace(), name)).copied().filter(|found| found.kind() == kind)
    }
}

fn key(object: &Object) -> (Option<Namespace>, &str) {
    (object.kind().namespace(), &object.name)
}

impl Dump {
    /// The commands that turn a new queue manager, which has the objects `fresh`, into one that has `stored`.
    pub fn commands(self, stored: &[Object], fresh: &[Object]) -> Vec<Command> {
        let (stored, fresh) = (Catalog::new(stored), Catalog::new(fresh));
        let mut staged = Vec::new();
        for old in fresh.0.values().filter(|old| old.kind() != QueueManager) {
            match stored.0.get(&key(old)) {
                None => staged.push((Stage::Deletions, deletion(old))),
                Some(new) if new.kind() != old.kind() => staged.push((Stage::MakingWay, deletion(old))),
                Some(_) => {}
            }
        }
        let lasting = || stored.0.values().copied().filter(|object| lasts(object));
        let mut subscribed: Vec<_> = lasting().filter_map(|object| Some(object.get(RESOLVED_TOPIC)?.text())).collect();
        subscribed.sort_unstable();
        for object in lasting() {
            let is_same = |old: &Object| settable(old.kind()).all(|row| row.of(old) == row.of(object));
            if !self.all && fresh.find(object.kind(), &object.name).is_some_and(is_same) {
                continue;
            }
            let kind = object.kind();
            let template = kind.template().and_then(|name| stored.find(kind, name));
            let definition = |object: &Object| self.definition(object, template);
            match kind {
                _ if object.is_template() => staged.push((Stage::Templates, definition(object))),
                QueueManager => {
                    let late = |keyword: &String, _: &mut _| LATE_SETTINGS.contains(&keyword.as_str());
                    let mut early = Command { name: String::new(), ..alteration(definition(object)) };
                    let late = Command { attributes: early.attributes.extract_if(.., late).collect(), ..early.clone() };
                    staged.extend([(Stage::Settings, early), (Stage::LateSettings, late)]);
                }
                Topic if has_subscriber(object, &subscribed) => {
                    let closes = |keyword: &String, _: &mut _| CLOSINGS.contains(&(keyword, object.text(keyword)));
                    let mut open = object.clone();
                    let attributes = open.attributes.extract_if(.., closes).collect();
                    let closing = Command { attributes, ..command(Verb::Alter, kind, &object.name) };
                    staged.extend([(Stage::Objects, definition(&open)), (Stage::Closings, closing)]);
                }
                Subscription => staged.push((Stage::Subscriptions, definition(&subscription(object, &stored)))),
                Group => staged.push((Stage::Groups, definition(object))),
                AuthorityRecord => staged.push((Stage::Authorities, grant(object))),
                ChannelRule => staged.push((Stage::ChannelRules, channel_rule(object))),
                _ => staged.push((Stage::Objects, definition(object))),
            }
        }
        staged.retain(|(_, command)| command.verb() != Verb::Alter || !command.attributes.is_empty());
        staged.sort_by_key(|(stage, _)| *stage);
        staged.into_iter().map(|(_, command)| command).collect()
    }

    /// It leaves out only what both the table and the template would give, so it also loads where it came from.
    fn definition(self, object: &Object, template: Option<&Object>) -> Command {
        let is_needed = |row: &&Attribute| match row.keyword {
            "AUTHTYPE" => true,
            _ if matches!(row.standing, Standing::Unsupported(_)) => false,
            _ if attributes::is_secret(row.keyword) => row.of(object) != row.default,
            _ => self.all || row.of(object) != row.default || template.is_some_and(|it| row.of(it) != row.default),
        };
        let rows = settable(object.kind()).filter(is_needed);
        let attributes = rows.map(|row| (row.keyword.into(), plain(row, object).into())).collect();
        Command { attributes, replace: true, ..command(Verb::Define, object.kind(), &object.name) }
    }
}

/// An application's subscription may have a text of blanks, which MQSC reads as none.
fn plain<'a>(row: &Attribute, object: &'a Object) -> Setting<'a> {
    row.check(row.of(object)).unwrap_or(row.of(object))
}

fn settable(kind: ObjectKind) -> impl Iterator<Item = &'static Attribute> {
    attributes::table(kind).iter().filter(|row| row.standing != Standing::Status)
}

/// Not what goes with its session, or what the queue manager makes for itself.
fn lasts(object: &Object) -> bool {
    match (object.kind(), object.text("DEFTYPE")) {
        (LocalQueue, "TEMPDYN") => false,
        (LocalQueue, "PERMDYN") => !object.name.starts_with("SYSTEM."),
        (LocalQueue, _) => object.name != AUDIT_QUEUE,
        (Subscription, _) => object.is("DURABLE", "YES"),
        _ => true,
    }
}

/// `subscribed` is sorted.
fn has_subscriber(topic: &Object, subscribed: &[&str]) -> bool {
    let string = topic.text("TOPICSTR");
    subscribed.get(subscribed.partition_point(|other| *other < string)).is_some_and(|next| next.starts_with(string))
}

fn subscription(object: &Object, stored: &Catalog) -> Object {
    let mut new = object.clone();
    if object.is("DESTCLAS", "MANAGED") {
        new.attributes.remove("DEST");
    }
    // Its topic object may have gone, or be another queue manager's.
    let (name, resolved) = (object.text("TOPICOBJ"), object.get(RESOLVED_TOPIC).map_or("", Setting::text));
    let start = stored.find(Topic, name).filter(|topic| !topic.is_template()).map(|topic| topic.text("TOPICSTR"));
    if start.is_none_or(|start| topic::join(start, object.text("TOPICSTR")) != resolved) {
        new = new.with("TOPICOBJ", "").with("TOPICSTR", resolved);
    }
    new
}

fn command(verb: Verb, kind: ObjectKind, name: &str) -> Command {
    Command { verb: verb.into(), kind: kind.into(), name: name.into(), ..Command::default() }
}

fn alteration(definition: Command) -> Command {
    Command { verb: Verb::Alter.into(), replace: false, ..definition }
}

fn deletion(object: &Object) -> Command {
    let kind = if object.kind().namespace() == Some(Namespace::Channel) { Channel } else { object.kind() };
    Command { ignore_state: true, ..command(Verb::Delete, kind, &object.name) }
}

fn grant(record: &Object) -> Command {
    let parameters = [(record.text("ENTTYPE"), "ENTITY"), ("OBJTYPE", "OBJTYPE"), ("AUTHADD", "AUTHLIST")];
    let attributes = parameters.map(|(parameter, keyword)| (parameter.into(), record.text(keyword).into())).into();
    Command { attributes, ..command(Verb::Set, AuthorityRecord, record.text("PROFILE")) }
}

/// Each type takes only some attributes, so it never has them all.
fn channel_rule(record: &Object) -> Command {
    let mut attributes = Dump::default().definition(record, None).attributes;
    attributes.extend([("TYPE".into(), record.text("TYPE").into()), ("ACTION".into(), "REPLACE".into())]);
    Command { attributes, ..command(Verb::Set, ChannelRule, record.text("CHLAUTH")) }
}
