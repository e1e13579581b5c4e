mod kinds;
mod remedies;
mod security;
mod statuses;

use std::collections::BTreeMap;

use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Filter, Value};

use super::define::MAX_OBJECTS;
use super::initial::new_object;
use super::*;

/// 2025-04-22 03:01:06 UTC.
const START_MS: u64 = 1_745_290_866_000;

#[derive(Default)]
struct Objects {
    queue_manager: Object,
    stored: BTreeMap<(Namespace, String), (Object, Usage)>,
    statuses: Vec<Object>,
    now_ms: u64,
    policy: Policy,
}

impl Catalog for Objects {
    fn queue_manager(&self) -> &Object {
        &self.queue_manager
    }

    fn policy(&self) -> &Policy {
        &self.policy
    }

    fn object(&self, namespace: Namespace, name: &str) -> Option<(&Object, Usage)> {
        self.stored.get(&(namespace, name.into())).map(|(object, usage)| (object, *usage))
    }

    fn objects(&self, namespace: Namespace, prefix: &str) -> impl Iterator<Item = (&Object, Usage)> {
        let found = self
            .stored
            .range((namespace, prefix.to_owned())..)
            .take_while(move |(key, _)| key.0 == namespace && key.1.starts_with(prefix));
        found.map(|(_, (object, usage))| (object, *usage))
    }

    fn object_count(&self) -> usize {
        self.stored.len()
    }

    fn statuses(&self, kind: ObjectKind, _: &Command) -> Result<Vec<Object>, Refusal> {
        Ok(self.statuses.iter().filter(|status| status.kind() == kind).cloned().collect())
    }
}

fn queue(name: &str) -> (Namespace, String) {
    (Namespace::Queue, name.into())
}

fn command(text: &str) -> Command {
    keelmq_mqsc::command(text).unwrap()
}

fn display(command: &Command, principal: &Principal, objects: &Objects) -> Result<Vec<Object>, Refusal> {
    Some(display_part(command, principal, objects)?).filter(|shown| !shown.is_empty()).ok_or_else(|| no_match(command))
}

impl Objects {
    fn after(commands: &[&str]) -> Self {
        let mut objects = Self { now_ms: START_MS, ..Self::default() };
        initial_objects("QM1", START_MS).into_iter().for_each(|object| objects.set(object));
        commands.iter().for_each(|text| objects.run(text));
        objects
    }

    fn set(&mut self, object: Object) {
        self.policy.set(&object);
        if object.kind() == ObjectKind::QueueManager {
            self.queue_manager = object;
        } else {
            let entry = self.stored.entry((object.kind().namespace().unwrap(), object.name.clone())).or_default();
            entry.0 = object;
        }
    }

    fn changes(&self, text: &str) -> Result<Vec<Change>, Reason> {
        plan(&command(text), self, self.now_ms).map_err(|refusal| refusal.reason())
    }

    fn plan(&self, text: &str) -> Result<Change, Reason> {
        let [change] = self.changes(text)?.try_into().unwrap();
        Ok(change)
    }

    fn run(&mut self, text: &str) {
        for change in plan(&command(text), self, self.now_ms).expect(text) {
            match change {
                Change::Set(object) => self.set(object),
                Change::Delete(namespace, name) => {
                    _ = self.policy.remove(&self.stored.remove(&(namespace, name)).unwrap().0)
                }
                _ => panic!("{text} changes no object"),
            }
        }
    }

    fn usage(&mut self, name: &str) -> &mut Usage {
        &mut self.stored.get_mut(&queue(name)).unwrap().1
    }

    fn stored(&self, name: &str) -> String {
        summary(&self.stored[&queue(name)].0)
    }

    fn show(&self, text: &str) -> Result<Vec<String>, Reason> {
        Ok(display(&command(text), &Principal::operator(), self)
            .map_err(|refusal| refusal.reason())?
            .iter()
            .map(summary)
            .collect())
    }
}

fn summary(object: &Object) -> String {
    let pairs = object.attributes.keys().map(|keyword| format!(" {keyword}={}", object.get(keyword).unwrap()));
    object.name.clone() + &pairs.collect::<String>()
}

#[test]
fn define_copies_the_default_queue_or_like_and_stores_only_differences() {
    let mut objects = Objects::after(&[
        "DEF QL(A) MAXDEPTH(5) PUT(ENABLED) NOTRIGGER DESCR(' ')",
        "ALTER QL(SYSTEM.DEFAULT.LOCAL.QUEUE) DEFPRTY(3)",
        "DEF QL(B)",
        "DEF QL(C) LIKE(A) NOSHARE",
    ]);
    assert_eq!(objects.stored("A"), "A MAXDEPTH=5");
    assert_eq!(objects.stored("B"), "B DEFPRTY=3");
    assert_eq!(objects.stored("C"), "C MAXDEPTH=5 SHARE=NO");
    assert_eq!(objects.plan("DEF QL(A)"), Err(Reason::OBJECT_ALREADY_EXISTS));
    assert_eq!(objects.plan("DEF QL(D) LIKE(MISSING)"), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(objects.plan("DEF QL(D) CUSTOM(A)"), Err(Reason::FUNCTION_NOT_SUPPORTED));
    objects.stored.remove(&queue("SYSTEM.DEFAULT.LOCAL.QUEUE"));
    objects.run("DEF QL(D)");
    assert_eq!(objects.stored("D"), "D");
}

#[test]
fn alter_keeps_and_replace_resets_but_neither_changes_the_creation_time() {
    let mut objects = Objects::after(&["DEF QL(A) MAXDEPTH(5) GET(DISABLED)"]);
    objects.now_ms += 86_401_000;
    objects.run("ALTER QL(A) GET(ENABLED) DEFPRTY(1)");
    assert_eq!(objects.stored("A"), "A DEFPRTY=1 MAXDEPTH=5");
    objects.run("DEF QL(A) REPLACE DEFPSIST(NO)");
    assert_eq!(objects.stored("A"), "A DEFPSIST=NO");
    assert_eq!(
        objects.show("DIS QL(A) CRDATE CRTIME ALTDATE ALTTIME").unwrap(),
        ["A ALTDATE=2025-04-23 ALTTIME=03.01.07 CRDATE=2025-04-22 CRTIME=03.01.06"]
    );
    assert_eq!(objects.plan("ALTER QL(B) DEFPRTY(1)"), Err(Reason::UNKNOWN_OBJECT_NAME));
}

#[test]
fn delete_and_clear_spare_a_queue_in_use() {
    let mut objects = Objects::after(&["DEF QL(A)"]);
    assert_eq!(objects.plan("DELETE QL(A)"), Ok(Change::Delete(Namespace::Queue, "A".into())));
    objects.usage("A").depth = 1;
    assert_eq!(objects.plan("DELETE QL(A) IGNSTATE(YES)"), Err(Reason::Q_NOT_EMPTY));
    assert_eq!(objects.plan("DELETE QL(A) PURGE"), Ok(Change::Delete(Namespace::Queue, "A".into())));
    assert_eq!(objects.plan("CLEAR QL(A)"), Ok(Change::Clear("A".into())));
    let idle = Usage::default();
    for usage in [Usage { inputs: 1, ..idle }, Usage { outputs: 1, ..idle }, Usage { uncommitted: true, ..idle }] {
        *objects.usage("A") = usage;
        assert_eq!(objects.plan("DELETE QL(A) PURGE"), Err(Reason::OBJECT_IN_USE));
        assert_eq!(objects.plan("CLEAR QL(A)"), Err(Reason::OBJECT_IN_USE));
    }
    assert_eq!(objects.plan("DELETE QL(B)"), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(objects.plan("CLEAR QL(B)"), Err(Reason::UNKNOWN_OBJECT_NAME));
    assert_eq!(objects.changes("DELETE QL(B) IGNSTATE(YES)"), Ok(Vec::new()));
}

#[test]
fn noshare_on_a_shared_queue_needs_force() {
    let mut objects = Objects::after(&["DEF QL(A)"]);
    objects.usage("A").inputs = 2;
    assert_eq!(objects.plan("ALTER QL(A) NOSHARE"), Err(Reason::OBJECT_IN_USE));
    assert_eq!(objects.plan("DEF QL(A) NOSHARE REPLACE"), Err(Reason::OBJECT_IN_USE));
    objects.run("ALTER QL(A) NOSHARE FORCE");
    assert_eq!(objects.stored("A"), "A SHARE=NO");
}

#[test]
fn display_chooses_objects_and_attributes() {
    let mut objects = Objects::after(&["DEF QL(A.1) DESCR('orders in')", "DEF QL(A.2) NOSHARE", "DEF QL(B)"]);
    *objects.usage("A.2") = Usage { depth: 7, inputs: 1, outputs: 2, browsers: 0, uncommitted: false };
    assert_eq!(objects.show("DIS QL(A*)").unwrap(), ["A.1", "A.2"]);
    assert_eq!(objects.show("DIS Q(A.2) IPPROCS OPPROCS PUT").unwrap(), ["A.2 IPPROCS=1 OPPROCS=2 PUT=ENABLED"]);
    assert_eq!(objects.show("DIS QL(*) WHERE(CURDEPTH GT 0)").unwrap(), ["A.2 CURDEPTH=7"]);
    assert_eq!(objects.show("DIS QL(A*) WHERE(CURDEPTH LE 0)").unwrap(), ["A.1 CURDEPTH=0"]);
    assert_eq!(objects.show("DIS QL(*) WHERE(SHARE EQ NO)").unwrap(), ["A.2 SHARE=NO"]);
    assert_eq!(objects.show("DIS QL(*) WHERE(DESCR LK 'ord*')").unwrap(), ["A.1 DESCR=orders in"]);
    assert_eq!(objects.show("DIS QL(*) WHERE(DESCR NE ' ')").unwrap(), ["A.1 DESCR=orders in"]);
    assert_eq!(objects.show("DIS QL(A*) WHERE(DESCR NL 'ord*')").unwrap(), ["A.2 DESCR= "]);
    assert_eq!(
        objects.show("DIS QMGR QMID DEADQ").unwrap(),
        ["QM1 DEADQ=SYSTEM.DEAD.LETTER.QUEUE QMID=QM1_2025-04-22_03.01.06"]
    );
    for text in ["DIS QL(B)", "DIS QL(B*) ALL"] {
        let shown = display(&command(text), &Principal::operator(), &objects).unwrap();
        assert_eq!(shown[0].attributes.len(), attributes::table(ObjectKind::LocalQueue).len());
    }
    for text in ["DIS QL(C)", "DIS QL(C*)", "DIS QL(*) WHERE(CURDEPTH GE 8)"] {
        assert_eq!(objects.show(text), Err(Reason::UNKNOWN_OBJECT_NAME));
    }
}

#[test]
fn settings_follow_the_attributes() {
    let objects = Objects::after(&[
        "DEF QL(A)",
        "DEF QL(B) MAXDEPTH(1) MAXFSIZE(2) MAXMSGL(3) PUT(DISABLED) NOSHARE DEFSOPT(EXCL) DEFPRTY(4) MSGDLVSQ(FIFO)",
        "ALTER QMGR MAXMSGL(40000) MAXHANDS(5) MAXUMSGS(6)",
    ]);
    let values = |name: &str| {
        let queue = QueueSettings::from(&objects.stored[&queue(name)].0);
        let flags = [queue.put_enabled, queue.get_enabled, queue.shareable, queue.exclusive_by_default, queue.fifo];
        assert!(queue.defaults.persistent);
        (queue.max_depth, queue.max_bytes, queue.max_message_bytes, queue.defaults.priority, flags)
    };
    assert_eq!(values("A"), (999_999_999, 32 << 30, 4 << 20, 0, [true, true, true, false, false]));
    assert_eq!(values("B"), (1, 2 << 20, 3, 4, [false, true, false, true, true]));
    assert_eq!(
        ManagerSettings::from(&objects.queue_manager),
        ManagerSettings {
            mark_ms: Some(5000),
            max_message_bytes: 40_000,
            max_handles: 5,
            max_uncommitted: 6,
            most_recent_channels: 999_999_999,
            max_property_bytes: i64::MAX as usize,
            character_set: 1208
        }
    );
}

#[test]
fn commands_that_no_parser_would_send_are_refused() {
    let objects = Objects::after(&["DEF QL(A)"]);
    let refusal = |text, spoil: &dyn Fn(&mut Command)| {
        let mut command = command(text);
        let shows = command.verb() == Verb::Display;
        spoil(&mut command);
        let refusal = if shows {
            display(&command, &Principal::operator(), &objects).err()
        } else {
            plan(&command, &objects, 0).err()
        };
        refusal.unwrap().reason()
    };
    let setting = |keyword: &str, value: Value| {
        refusal("ALTER QL(A)", &|command| drop(command.attributes.insert(keyword.into(), value.clone())))
    };
    assert_eq!(setting("COLOUR", Setting::Integer(1).into()), Reason::SELECTOR_ERROR);
    assert_eq!(setting("MAXDEPTH", Setting::Integer(-1).into()), Reason::ATTR_VALUE_ERROR);
    assert_eq!(setting("MAXDEPTH", Setting::Text("5").into()), Reason::ATTR_VALUE_ERROR);
    assert_eq!(setting("MAXDEPTH", Value::default()), Reason::ATTR_VALUE_ERROR);
    assert_eq!(setting("CURDEPTH", Setting::Integer(0).into()), Reason::ATTR_VALUE_ERROR);
    assert_eq!(refusal("CLEAR QL(A)", &|command| command.name = "A*".into()), Reason::OBJECT_NAME_ERROR);
    assert_eq!(refusal("CLEAR QL(A)", &|command| command.verb = 99), Reason::FUNCTION_NOT_SUPPORTED);
    assert_eq!(refusal("CLEAR QL(A)", &|command| command.kind = 99), Reason::FUNCTION_NOT_SUPPORTED);
    assert_eq!(refusal("CLEAR QL(A)", &|command| command.filter = Some(Filter::default())), Reason::OPTIONS_ERROR);
    assert_eq!(refusal("ALTER QMGR", &|command| command.name = "QM2".into()), Reason::Q_MGR_NAME_ERROR);
    assert_eq!(refusal("DIS QL(A)", &|command| command.name = "*A*".into()), Reason::OBJECT_NAME_ERROR);
    assert_eq!(refusal("DIS QL(A)", &|command| command.keywords.push("X".into())), Reason::SELECTOR_ERROR);
    let filter = Filter { keyword: "CURDEPTH".into(), operator: 99, value: Some(Setting::Integer(0).into()) };
    assert_eq!(refusal("DIS QL(A)", &|command| command.filter = Some(filter.clone())), Reason::FILTER_ERROR);
}

#[test]
fn queues_and_answers_are_limited() {
    assert!(attributes::table(ObjectKind::LocalQueue).len() * 10_000 <= display::MAX_VALUES);
    let mut objects = Objects::after(&[]);
    for number in objects.object_count()..MAX_OBJECTS - 1 {
        objects.set(new_object(ObjectKind::LocalQueue, &format!("Q{number}"), u64::MAX));
    }
    objects.run("DEF QL(LAST)");
    assert_eq!(objects.plan("DEF QL(MORE)"), Err(Reason::RESOURCE_PROBLEM));
    objects.run("DEF QL(LAST) REPLACE");
    assert_eq!(objects.show("DIS QL(*) ALL"), Err(Reason::RESOURCE_PROBLEM));
    assert_eq!(objects.show("DIS QL(Q700) CRDATE").unwrap(), ["Q700 CRDATE=9999-12-31"]);
}
