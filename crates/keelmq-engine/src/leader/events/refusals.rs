//! The events of refused calls. Applications can cause them at any rate, so each comes at most once a minute.

use keelmq_model::attributes::MANAGER_EVENT_QUEUE;
use keelmq_model::{ObjectKind, Reason, Refusal, Verb};
use keelmq_pcf::Parameter;
use keelmq_pcf::numbers::*;

use super::{name, who};
use crate::leader::Leader;
use crate::leader::audit::Actor;

const PERIOD_MS: u64 = 60_000;
/// Different ones in a period, apart from those of authority, which the audit trail limits.
const MOST_REFUSALS: usize = 300;

fn application(actor: &Actor) -> [Parameter; 4] {
    [
        Parameter::integer(MQIA_APPL_TYPE, MQAT_UNIX),
        Parameter::padded(MQCACF_APPL_NAME, &actor.application, MQ_APPL_NAME_LENGTH),
        Parameter::padded(MQCACH_CONNECTION_NAME, &actor.peer, MQ_CONN_NAME_LENGTH),
        Parameter::padded(MQCACH_CHANNEL_NAME, &actor.channel, MQ_CHANNEL_NAME_LENGTH),
    ]
}

impl Leader {
    /// A local queue has not taken a message, whoever put it.
    pub(in crate::leader) fn queue_refused(&mut self, id: u64, refusal: &Refusal) {
        if refusal.reason() == Reason::Q_FULL {
            self.watch_overflow(id);
        }
        self.note_queue(id, format!("a put was refused: {} ({})", refusal.reason().meaning(), refusal.reason()));
    }

    /// An application's open, put or get has failed.
    pub(in crate::leader) fn call_refused(&mut self, session: u128, queue: &str, refusal: &Refusal) {
        let switch = match refusal.reason() {
            Reason::PUT_INHIBITED | Reason::GET_INHIBITED => "INHIBTEV",
            Reason::UNKNOWN_OBJECT_NAME | Reason::UNKNOWN_ALIAS_BASE_Q | Reason::ALIAS_BASE_Q_TYPE_ERROR => "LOCALEV",
            Reason::UNKNOWN_REMOTE_Q_MGR
            | Reason::UNKNOWN_XMIT_Q
            | Reason::XMIT_Q_USAGE_ERROR
            | Reason::REMOTE_Q_NAME_ERROR => "REMOTEEV",
            _ => return,
        };
        if !self.manager.is(switch, "ENABLED") {
            return;
        }
        let (identity, queue, events) = (self.identity_of(session), format!("{queue:.48}"), &mut self.events);
        if self.time.steady_ms >= events.refusals_until_ms {
            events.refusals.clear();
            events.refusals_until_ms = self.time.steady_ms + PERIOD_MS;
        }
        let key = (refusal.reason, queue.clone(), identity.actor.application.clone());
        if events.refusals.len() < MOST_REFUSALS && events.refusals.insert(key) {
            let parameters = [name(MQCA_Q_NAME, &queue)].into_iter().chain(application(&identity.actor)).collect();
            let event = self.event(MQCMD_Q_MGR_EVENT, refusal.reason as i32, parameters, &refusal.detail);
            self.raise(MANAGER_EVENT_QUEUE, event);
        }
    }

    /// For the first refusal of its kind in a minute, in the words of the audit trail.
    pub(in crate::leader) fn authority_refused(&mut self, actor: &Actor, action: &str, object: &str, why: &str) {
        let what = format!("{} was refused {}", who(actor), [action, object].join(" ").trim_end());
        let queue = object.split_once("queue ").map(|(_, rest)| rest).filter(|rest| !rest.starts_with("manager"));
        let (queue, queue_manager) = queue.map_or(("", ""), |rest| rest.split_once(" at ").unwrap_or((rest, "")));
        let is_connection = action.contains("CONNECT") || ["ANSWER", "CALL"].contains(&action);
        match self.queue_named(queue).filter(|_| queue_manager.is_empty()) {
            Some((id, ..)) => self.note_queue(id, what.clone()),
            None if is_connection && self.id_of(keelmq_model::Namespace::Channel, &actor.channel).is_some() => {
                self.note(ObjectKind::ChannelActivity, &actor.channel, format!("{what}, from {}", actor.peer));
            }
            None => {}
        }
        if !self.manager.is("AUTHOREV", "ENABLED") || action.contains("WARN") {
            return;
        }
        let qualifier = match action {
            _ if is_connection => MQRQ_CONN_NOT_AUTHORIZED,
            _ if Verb::from_str_name(&format!("VERB_{action}")).is_some() => MQRQ_CMD_NOT_AUTHORIZED,
            _ if action.starts_with("SUB") => MQRQ_SUB_NOT_AUTHORIZED,
            _ => MQRQ_OPEN_NOT_AUTHORIZED,
        };
        let mut parameters = vec![
            Parameter::integer(MQIACF_REASON_QUALIFIER, qualifier),
            Parameter::padded(MQCACF_USER_IDENTIFIER, &actor.user, MQ_USER_ID_LENGTH),
        ];
        parameters.extend(application(actor));
        let names = [(MQCA_Q_NAME, queue), (MQCACF_OBJECT_Q_MGR_NAME, queue_manager)];
        parameters.extend(names.into_iter().filter(|it| !it.1.is_empty()).map(|(id, text)| name(id, text)));
        parameters.extend(object.strip_prefix("topic ").map(|topic| Parameter::text(MQCA_TOPIC_STRING, topic)));
        let event = self.event(MQCMD_Q_MGR_EVENT, MQRC_NOT_AUTHORIZED, parameters, &format!("{what}: {why}"));
        self.raise(MANAGER_EVENT_QUEUE, event);
    }
}
