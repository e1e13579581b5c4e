//! What a command server answers. Whoever sends the replies numbers them, and marks the last.

use keelmq_model::{Object, ObjectKind, Reason, Refusal, Verb};

use super::table::{Manner, subject};
use super::{Fault, Translation, type_number};
use crate::numbers::*;
use crate::{Data, Parameter, Pcf, describe};

impl Translation {
    pub fn lists_names(&self) -> bool {
        self.manner == Manner::Names
    }

    /// For some of the objects that an inquiry has found.
    pub fn replies(&mut self, objects: Vec<Object>) -> Vec<Pcf> {
        if self.lists_names() {
            self.found.extend(objects.into_iter().map(|object| Object::new(object.kind(), object.name)));
            return Vec::new();
        }
        objects.iter().map(|object| Pcf::new(MQCFT_RESPONSE, self.code, describe(object))).collect()
    }

    /// After a refusal, these take the place of all others.
    pub fn last_replies(&self, result: Result<(), Refusal>) -> Vec<Pcf> {
        let lists_names = self.lists_names();
        match result {
            Ok(()) if lists_names => vec![self.names()],
            Ok(()) if self.command.is_listing() => Vec::new(),
            Ok(()) => vec![Pcf::new(MQCFT_RESPONSE, self.code, Vec::new())],
            Err(refusal) if lists_names && refusal.reason() == Reason::UNKNOWN_OBJECT_NAME => vec![self.names()],
            Err(refusal) => failure(self.code, &Refusal { reason: self.reason(&refusal) as u32, ..refusal }.into()),
        }
    }

    fn names(&self) -> Pcf {
        let subject = subject(self.command.kind()).unwrap_or_default();
        let [names, types] = subject.names_and_types;
        let mut lists =
            vec![Parameter::padded_list(names, self.found.iter().map(|it| it.name.as_str()), subject.width)];
        if types != 0 {
            let numbers = self.found.iter().map(|object| type_number(object.kind()).unwrap_or(0));
            lists.push(Parameter::new(types, Data::Integers(numbers.collect())));
        }
        Pcf::new(MQCFT_RESPONSE, self.code, lists)
    }

    /// Commands have reasons of their own for much that calls also meet.
    fn reason(&self, refusal: &Refusal) -> i32 {
        use ObjectKind::*;
        let (kind, is_inquiry) = (self.command.kind(), self.command.verb() == Verb::Display);
        match (refusal.reason(), kind) {
            (Reason::OBJECT_ALREADY_EXISTS, _) if kind.is_channel() => MQRCCF_CHANNEL_ALREADY_EXISTS,
            (Reason::OBJECT_ALREADY_EXISTS | Reason::SUB_ALREADY_EXISTS, Subscription) => MQRCCF_SUB_ALREADY_EXISTS,
            (Reason::OBJECT_ALREADY_EXISTS, _) => MQRCCF_OBJECT_ALREADY_EXISTS,
            (Reason::OBJECT_IN_USE, _) if kind.is_channel() => MQRCCF_CHANNEL_IN_USE,
            (Reason::OBJECT_IN_USE, _) => MQRCCF_OBJECT_OPEN,
            (Reason::OBJECT_NAME_ERROR, _) if kind.is_channel() => MQRCCF_CHANNEL_NAME_ERROR,
            (Reason::OBJECT_NAME_ERROR, _) => MQRCCF_OBJECT_NAME_ERROR,
            (Reason::HOST_NOT_AVAILABLE, _) => MQRCCF_HOST_NOT_AVAILABLE,
            (Reason::UNKNOWN_OBJECT_NAME, _) if kind.is_channel() && !is_inquiry => MQRCCF_CHANNEL_NOT_FOUND,
            (Reason::UNKNOWN_OBJECT_NAME, Subscription | SubscriptionStatus) => MQRC_NO_SUBSCRIPTION,
            (Reason::UNKNOWN_OBJECT_NAME, TopicStatus) => MQRCCF_TOPIC_STRING_NOT_FOUND,
            (Reason::UNKNOWN_OBJECT_NAME, ApplicationStatus) => MQRCCF_APPL_STATUS_NOT_FOUND,
            (Reason::UNKNOWN_OBJECT_NAME, AuthorityRecord) if is_inquiry => MQRCCF_NONE_FOUND,
            (Reason::UNKNOWN_OBJECT_NAME, QueueStatus) if self.command.text("TYPE") == "HANDLE" => {
                MQRCCF_Q_STATUS_NOT_FOUND
            }
            (Reason::UNKNOWN_OBJECT_NAME, Connection) if !is_inquiry => MQRCCF_CONNECTION_ID_ERROR,
            (reason, _) => reason.0 as i32,
        }
    }
}

/// One reply with the reason, and the cause in words, and then one that says that the command failed.
pub fn failure(code: i32, Fault { refusal, parameter }: &Fault) -> Vec<Pcf> {
    let mut parameters = Vec::from_iter(parameter.map(|id| Parameter::integer(MQIACF_PARAMETER_ID, id)));
    if !refusal.detail.is_empty() {
        parameters.push(Parameter::text(MQCACF_AUX_ERROR_DATA_STR_1, &refusal.detail));
    }
    let failed = |parameters, reason| Pcf::new(MQCFT_RESPONSE, code, parameters).with_reason(MQCC_FAILED, reason);
    vec![failed(parameters, refusal.reason as i32), failed(Vec::new(), MQRCCF_COMMAND_FAILED)]
}
