//! What commands and operations need.

mod reach;

use keelmq_model::attributes::RESOLVED_TOPIC;
use keelmq_model::operation::Action;
use keelmq_model::{Command, Object, ObjectKind, Operation, Verb};

use crate::{Authority, Denial, ObjectType, Policy, Principal};

impl Policy {
    /// What can be told before any object is looked up, so that a refusal does not say which exist. A command that
    /// changes an object needs [`Policy::permits_change`] too, and a DISPLAY needs [`Policy::shows`].
    pub fn permits_command(&self, principal: &Principal, command: &Command) -> Result<(), Denial> {
        let (verb, kind, name) = (command.verb(), command.kind(), command.name.as_str());
        let Some(r#type) = ObjectType::of(kind).filter(|_| verb != Verb::Display && !kind.is_security()) else {
            return match (verb, kind) {
                (Verb::Display, _) => self.permits_display(principal, command),
                (_, ObjectKind::QueueStatistics) if name.ends_with('*') => Ok(()),
                (_, ObjectKind::QueueStatistics) => self.permits(principal, ObjectType::Queue, name, Authority::CHG),
                (_, ObjectKind::Connection) => self.permits(principal, ObjectType::QueueManager, "", Authority::CTRL),
                (Verb::Clear, ObjectKind::TopicString) => self.permits_topic(principal, name, Authority::CLR),
                (_, ObjectKind::Subscription) if command.like.is_empty() => Ok(()),
                (_, ObjectKind::Subscription) => {
                    self.require_administrator(principal, "define a subscription LIKE another")
                }
                _ => self.require_administrator(principal, &format!("change any {}", kind.noun())),
            };
        };
        if !command.like.is_empty() {
            self.permits(principal, r#type, &command.like, Authority::DSP)?;
        }
        let needed = match (verb, r#type) {
            (Verb::Define, _) if command.replace && self.held(principal, r#type, name).contains(Authority::CHG) => {
                Authority::CHG
            }
            (Verb::Define, _) => Authority::CRT,
            (Verb::Alter, _) => Authority::CHG,
            (Verb::Delete, _) => Authority::DLT,
            (Verb::Clear, _) => Authority::CLR,
            (Verb::Ping, ObjectType::QueueManager) => Authority::DSP,
            (Verb::Reset, ObjectType::QueueManager) => Authority::CTRL,
            (Verb::Start | Verb::Stop | Verb::Ping, ObjectType::Channel) => Authority::CTRL,
            (Verb::Reset | Verb::Resolve, ObjectType::Channel) => Authority::CTRLX,
            _ => return self.require_administrator(principal, "change the queue manager's place in a cluster"),
        };
        self.permits(principal, r#type, name, needed)
    }

    /// Checks the effect of a command, in which LIKE, REPLACE and the default objects have played their parts.
    pub fn permits_change(
        &self,
        principal: &Principal,
        old: Option<&Object>,
        new: Option<&Object>,
    ) -> Result<(), Denial> {
        let Some(object) = new.or(old) else { return Ok(()) };
        let needed = match (old, new) {
            (None, _) => Authority::CRT,
            (_, None) => Authority::DLT,
            _ => Authority::CHG,
        };
        match ObjectType::of(object.kind()) {
            Some(r#type) if !object.kind().is_security() => self.permits(principal, r#type, &object.name, needed)?,
            None if object.kind() == ObjectKind::Subscription && !object.is_template() => {
                for subscription in old.into_iter().chain(new) {
                    self.permits_topic(principal, &self.topic_of(subscription), Authority::CTRL)?;
                }
            }
            _ => self.require_administrator(principal, &format!("change that {}", object.kind().noun()))?,
        }
        self.check_reach(principal, old, new)
    }

    pub fn permits_operation(&self, principal: &Principal, operation: &Operation) -> Result<(), Denial> {
        let needed = match operation.action {
            Some(Action::Inquire(_)) => Authority::DSP,
            Some(Action::SetQuiescing(_) | Action::SetDeliveryHeld(_)) => Authority::CTRL,
            _ => return self.require_administrator(principal, "back up the queue manager, or manage its members"),
        };
        self.permits(principal, ObjectType::QueueManager, "", needed)
    }

    /// Whether a DISPLAY that [`Policy::permits_command`] has allowed may show this object.
    pub fn shows(&self, principal: &Principal, object: &Object) -> bool {
        let on_topic = |topic: &str| self.held_on_topic(principal, topic).contains(Authority::DSP);
        let on_queue = |name: &str, authority| self.held(principal, ObjectType::Queue, name).contains(authority);
        match (object.kind(), ObjectType::of(object.kind())) {
            // It names users, so an application's INQ will not do.
            (ObjectKind::QueueActivity, _) => on_queue(&object.name, Authority::DSP),
            (_, Some(r#type)) => self.permits_look(principal, r#type, &object.name),
            (ObjectKind::TopicStatus, _) => on_topic(&object.name),
            (ObjectKind::QueueStatus, _) => on_queue(&object.name, Authority::DSP),
            (ObjectKind::QueueStatistics, _) => on_queue(&object.name, Authority::CHG),
            (ObjectKind::Connection, _) if object.is("OBJTYPE", "TOPIC") => on_topic(object.text("TOPICSTR")),
            (ObjectKind::Connection, _) if object.is("TYPE", "HANDLE") => {
                on_queue(object.text("OBJNAME"), Authority::DSP)
            }
            (ObjectKind::Subscription | ObjectKind::SubscriptionStatus, _) => on_topic(&self.topic_of(object)),
            _ => true,
        }
    }

    fn permits_display(&self, principal: &Principal, command: &Command) -> Result<(), Denial> {
        let (kind, name) = (command.kind(), command.name.as_str());
        if command.keywords.iter().any(|keyword| keyword == "PWHASH") {
            return self.require_administrator(principal, "see the hash of a password");
        }
        match (kind, ObjectType::of(kind)) {
            (ObjectKind::Subscription | ObjectKind::SubscriptionStatus | ObjectKind::TopicStatus, _) => Ok(()),
            (ObjectKind::QueueStatus, _) if name.ends_with('*') => Ok(()),
            (ObjectKind::QueueStatus, _) => self.permits(principal, ObjectType::Queue, name, Authority::DSP),
            (_, None) => self.permits(principal, ObjectType::QueueManager, "", Authority::DSP),
            (_, Some(r#type)) if r#type != ObjectType::QueueManager && name.ends_with('*') => Ok(()),
            (_, Some(r#type)) if self.permits_look(principal, r#type, name) => Ok(()),
            (ObjectKind::Channel, _) if self.permits_look(principal, ObjectType::ClientChannel, name) => Ok(()),
            (_, Some(r#type)) => self.permits(principal, r#type, name, Authority::DSP),
        }
    }

    /// An application inquires about an object by displaying it.
    fn permits_look(&self, principal: &Principal, r#type: ObjectType, name: &str) -> bool {
        self.held(principal, r#type, name) & (Authority::DSP | Authority::INQ) != Authority::NONE
    }

    /// A subscription's whole topic string. It is the root if its topic object is not this queue manager's.
    fn topic_of(&self, subscription: &Object) -> String {
        let (object, rest) = (subscription.text("TOPICOBJ"), subscription.text("TOPICSTR"));
        match (subscription.get(RESOLVED_TOPIC), self.topic_strings.get(object).map(String::as_str)) {
            (Some(resolved), _) => resolved.text().into(),
            (_, None) if !object.is_empty() => String::new(),
            (_, None | Some("")) => rest.into(),
            (_, Some(start)) if rest.is_empty() => start.into(),
            (_, Some(start)) => format!("{start}/{rest}"),
        }
    }
}
