//! The records of commands: what each object was, and what it is.

use std::collections::BTreeSet;

use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Command, Object, ObjectKind, Verb};
use serde_json::{Map, Value};

use super::{Actor, Deed, Kind};
use crate::leader::Leader;

/// What stands for a password's hash.
const MASK: &str = "********";

fn json(keyword: &str, setting: Setting<'_>) -> Value {
    match setting {
        Setting::Text("") => "".into(),
        _ if attributes::is_secret(keyword) => MASK.into(),
        Setting::Text(text) => text.into(),
        Setting::Integer(number) => number.into(),
    }
}

fn values<'a>(object: &Object, keywords: impl Iterator<Item = &'a String>) -> Value {
    let value = |keyword: &String| {
        let setting = attributes::find(object.kind(), keyword).map(|row| row.of(object)).or(object.get(keyword))?;
        Some((keyword.clone(), json(keyword, setting)))
    };
    keywords.filter_map(value).collect::<Map<_, _>>().into()
}

pub(in crate::leader) fn verb_of(command: &Command) -> &'static str {
    command.verb().as_str_name().trim_start_matches("VERB_")
}

pub(in crate::leader) fn title(kind: ObjectKind, name: &str) -> String {
    format!("{} {name:.256}", kind.noun()).trim_end().into()
}

impl Leader {
    /// An object is about to be set or deleted.
    pub(in crate::leader) fn note_change(&mut self, id: u64, new: Option<&Object>) {
        if let Some(mut changes) = self.audit.changes.take() {
            let old = if id == self.manager_id { Some(&self.manager) } else { self.object(id).map(|it| it.0) };
            changes.push([old.cloned(), new.cloned()]);
            self.audit.changes = Some(changes);
        }
    }

    /// Carries out a command, and records each object that it changes, whether or not it then succeeds.
    pub(in crate::leader) fn auditing<T>(
        &mut self,
        actor: &Actor,
        command: &Command,
        run: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.audit.changes = Some(Vec::new());
        let result = run(self);
        for [old, new] in self.audit.changes.take().unwrap_or_default() {
            self.audit_change(actor, command, old.as_ref(), new.as_ref());
            self.configuration_changed(actor, old.as_ref(), new.as_ref());
        }
        result
    }

    fn audit_change(&mut self, actor: &Actor, command: &Command, old: Option<&Object>, new: Option<&Object>) {
        let Some(object) = new.or(old) else { return };
        let differs = |keyword: &&String| old.zip(new).is_none_or(|(old, new)| old.get(keyword) != new.get(keyword));
        let keywords = old.into_iter().chain(new).flat_map(|object| object.attributes.keys());
        let keywords: BTreeSet<_> = keywords.filter(differs).collect();
        let kind = if object.kind().is_security() { Kind::Authority } else { Kind::Definition };
        let mut record = Deed::new(kind, verb_of(command), title(object.kind(), &object.name)).to_json(actor);
        for (field, object) in [("before", old), ("after", new)] {
            record[field] = object.map_or(Value::Null, |object| values(object, keywords.iter().copied()));
        }
        self.log_audit(record);
    }

    /// A command that changes no definition, with its parameters.
    pub(in crate::leader) fn audit_control(&mut self, actor: &Actor, command: &Command) {
        let kind = if command.verb() == Verb::Clear { Kind::Messages } else { Kind::Operation };
        let parameters = command.attributes.iter().filter_map(|(keyword, value)| {
            Some(format!("{keyword}({})", Setting::of(value).filter(|_| !attributes::is_secret(keyword))?))
        });
        let deed = Deed::new(kind, verb_of(command), title(command.kind(), &command.name));
        self.audit(actor, &deed.because(parameters.collect::<Vec<_>>().join(" ")));
    }

    /// A change of one value that no object has, such as a queue's depth.
    pub(in crate::leader) fn audit_value<T: Into<Value>>(
        &mut self,
        actor: &Actor,
        deed: &Deed,
        name: &str,
        values: [T; 2],
    ) {
        let mut record = deed.to_json(actor);
        for (field, value) in ["before", "after"].into_iter().zip(values) {
            record[field][name] = value.into();
        }
        self.log_audit(record);
    }
}
