//! Configuration events and command events, and what the activity logs say of commands.

use std::collections::BTreeSet;

use keelmq_model::attributes::{self, COMMAND_EVENT_QUEUE, CONFIGURATION_EVENT_QUEUE, Standing};
use keelmq_model::{Command, Id, Namespace, Object, ObjectKind, Verb};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter, command};

use super::{name, who};
use crate::leader::Leader;
use crate::leader::audit::{Actor, title, verb_of};

fn object_type(kind: ObjectKind) -> i32 {
    match kind.namespace() {
        None => MQOT_Q_MGR,
        Some(Namespace::Queue) => MQOT_Q,
        Some(Namespace::Channel) => MQOT_CHANNEL,
        Some(Namespace::ClientChannel) => MQOT_CLNTCONN_CHANNEL,
        Some(Namespace::Namelist) => MQOT_NAMELIST,
        Some(Namespace::Process) => MQOT_PROCESS,
        Some(Namespace::Topic) => MQOT_TOPIC,
        Some(Namespace::AuthInfo) => MQOT_AUTH_INFO,
        Some(Namespace::ChannelRule) => MQOT_CHLAUTH,
        Some(Namespace::AuthorityRecord) => MQOT_AUTH_REC,
        Some(_) => MQOT_NONE,
    }
}

fn activity_of(kind: ObjectKind) -> Option<ObjectKind> {
    match kind.namespace()? {
        Namespace::Queue => Some(ObjectKind::QueueActivity),
        Namespace::Channel => Some(ObjectKind::ChannelActivity),
        _ => None,
    }
}

/// With its name, and every attribute that can be set.
fn whole(object: &Object) -> Vec<Parameter> {
    // A record goes by its profile.
    let profile =
        ["PROFILE", "CHLAUTH"].into_iter().find_map(|it| object.get(it).filter(|_| object.kind().is_security()));
    let named = Object::new(object.kind(), profile.map_or(object.name.as_str(), |profile| profile.text()));
    let rows = attributes::table(object.kind()).iter().filter(|row| row.standing != Standing::Status);
    let parameters = keelmq_pcf::describe(&rows.fold(named, |whole, row| whole.with(row.keyword, row.of(object))));
    if parameters.is_empty() { vec![name(MQCACF_OBJECT_NAME, &object.name)] } else { parameters }
}

/// Like `: MAXDEPTH(5 -> 10)`.
fn differences(old: &Object, new: &Object) -> String {
    let keywords: BTreeSet<_> = old.attributes.keys().chain(new.attributes.keys()).collect();
    let rows = keywords.into_iter().filter_map(|keyword| attributes::find(new.kind(), keyword));
    let words = rows.filter(|row| row.of(old) != row.of(new)).map(|row| match row.keyword {
        secret if attributes::is_secret(secret) => format!(" {secret}"),
        keyword => format!(" {keyword}({} -> {})", row.of(old), row.of(new)),
    });
    Some(words.collect::<String>()).filter(|words| !words.is_empty()).map_or(String::new(), |words| format!(":{words}"))
}

impl Leader {
    fn origin(&self, actor: &Actor) -> Vec<Parameter> {
        let origin = match () {
            () if self.command_server.is_running => MQEVO_MSG,
            () if actor.sign_in == "script" => MQEVO_INIT,
            () => MQEVO_CONSOLE,
        };
        vec![
            Parameter::padded(MQCACF_EVENT_USER_ID, &actor.user, MQ_USER_ID_LENGTH),
            Parameter::integer(MQIACF_EVENT_ORIGIN, origin),
            name(MQCACF_EVENT_Q_MGR, &self.manager.name),
            Parameter::padded(MQCACF_EVENT_APPL_NAME, &actor.application, MQ_APPL_NAME_LENGTH),
        ]
    }

    /// A command has set or deleted an object. A change gives two messages: the object as it was, and as it is.
    pub(in crate::leader) fn configuration_changed(
        &mut self,
        actor: &Actor,
        old: Option<&Object>,
        new: Option<&Object>,
    ) {
        let (reason, object, deed, rest) = match (old, new) {
            (Some(old), Some(new)) => (MQRC_CONFIG_CHANGE_OBJECT, new, "changed", differences(old, new)),
            (None, Some(new)) => (MQRC_CONFIG_CREATE_OBJECT, new, "defined", String::new()),
            (Some(old), None) => (MQRC_CONFIG_DELETE_OBJECT, old, "deleted", String::new()),
            (None, None) => return,
        };
        let (kind, user) = (object.kind(), who(actor));
        if let Some(activity) = activity_of(kind) {
            self.note(activity, &object.name, format!("{user} {deed} it{rest}"));
        }
        // Turning them off is the last.
        let was_on = kind == ObjectKind::QueueManager && old.is_some_and(|old| old.is("CONFIGEV", "ENABLED"));
        if !was_on && !self.manager.is("CONFIGEV", "ENABLED") {
            return;
        }
        let words = format!("{user} {deed} {}{rest}", title(kind, &object.name));
        let states: Vec<_> = old.into_iter().chain(new).collect();
        let correlation_id = if states.len() > 1 { self.new_id() } else { Id::NONE };
        for (sequence, state) in (1..).zip(&states) {
            let mut parameters = self.origin(actor);
            parameters.push(Parameter::integer(MQIACF_OBJECT_TYPE, object_type(kind)));
            parameters.extend(whole(state));
            let mut event = self.event(MQCMD_CONFIG_EVENT, reason, parameters, &words);
            (event.header.sequence, event.header.is_last) = (sequence, sequence as usize == states.len());
            self.raise_related(CONFIGURATION_EVENT_QUEUE, correlation_id, event);
        }
    }

    /// A command has been carried out, or an inquiry is about to be.
    pub(in crate::leader) fn command_ran(&mut self, actor: &Actor, command: &Command) {
        let (verb, kind, user) = (command.verb(), command.kind(), who(actor));
        if !matches!(verb, Verb::Define | Verb::Alter | Verb::Delete | Verb::Display)
            && let Some(activity) = activity_of(kind)
        {
            self.note(activity, &command.name, format!("{user} gave the command {}", verb_of(command)));
        }
        if (verb, kind) == (Verb::Stop, ObjectKind::Channel) {
            self.channel_stopped_by(&user, &command.name);
        }
        match self.manager.text("CMDEV") {
            "ENABLED" => {}
            "NODISPLAY" if verb != Verb::Display => {}
            _ => return,
        }
        let mut context = self.origin(actor);
        context.push(Parameter::integer(MQIACF_COMMAND, command::code_of(command).unwrap_or(MQCMD_NONE)));
        let given = Object { attributes: command.attributes.clone(), ..Object::new(kind, &command.name) };
        let groups = [(MQGACF_COMMAND_CONTEXT, context), (MQGACF_COMMAND_DATA, keelmq_pcf::describe(&given))];
        let groups = groups.map(|(id, members)| Parameter::new(id, Data::Group(members))).into();
        let words = format!("{user} gave the command {} {}", verb_of(command), title(kind, &command.name));
        self.raise(COMMAND_EVENT_QUEUE, self.event(MQCMD_COMMAND_EVENT, MQRC_COMMAND_PCF, groups, &words));
    }
}
