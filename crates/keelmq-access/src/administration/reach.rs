//! An object that leads to another gives access to it, so whoever sets that up must have the access already.

use keelmq_model::attributes;
use keelmq_model::{Object, ObjectKind, fold_user};

use crate::{Authority, Denial, ObjectType, Policy, Principal};

/// The attributes that say who a caller is, or that draw other people's messages.
fn reserved(kind: ObjectKind) -> &'static [&'static str] {
    match kind {
        ObjectKind::QueueManager => {
            &["AUDITAGE", "AUDITMAX", "CHLAUTH", "CONNAUTH", "DEADQ", "DEFXMITQ", "REPOS", "REPOSNL", "UNICLUS"]
        }
        ObjectKind::LocalQueue | ObjectKind::ModelQueue => &["CLCHNAME", "USAGE"],
        ObjectKind::Topic => &["CLUSTER"],
        ObjectKind::ClusterSenderChannel | ObjectKind::ClusterReceiverChannel => {
            &["CLUSNL", "CLUSTER", "CONNAME", "MCAUSER", "PUTAUT", "SSLCAUTH", "SSLCIPH", "SSLPEER"]
        }
        ObjectKind::ClientConnectionChannel => &[],
        _ if kind.is_channel() => &["MCAUSER", "PUTAUT", "SSLCAUTH", "SSLCIPH", "SSLPEER"],
        _ => &[],
    }
}

impl Policy {
    pub(super) fn check_reach(
        &self,
        principal: &Principal,
        old: Option<&Object>,
        new: Option<&Object>,
    ) -> Result<(), Denial> {
        let Some(object) = new.or(old) else { return Ok(()) };
        let kind = object.kind();
        let differs = |keyword: &&str| {
            attributes::find(kind, keyword)
                .is_some_and(|row| old.map_or(row.default, |it| row.of(it)) != new.map_or(row.default, |it| row.of(it)))
        };
        // A channel that is deleted could be defined again without what guards it.
        if let Some(keyword) =
            reserved(kind).iter().copied().find(differs).filter(|_| new.is_some() || kind.is_channel())
        {
            self.require_administrator(principal, &format!("change the {keyword} of a {}", kind.noun()))?;
        }
        if new.is_none() {
            return Ok(());
        }
        // The queue manager sends its own messages to such names, and takes its defaults from them.
        if old.is_none() && object.name.starts_with("SYSTEM.") {
            self.require_administrator(principal, "define an object whose name starts with SYSTEM.")?;
        }
        let changed = |keywords: &[&str]| keywords.iter().any(differs);
        let needs = |r#type, keyword, authority| match object.text(keyword) {
            "" => Ok(()),
            name => self.permits(principal, r#type, name, authority),
        };
        let needs_if_changed =
            |r#type, keyword, authority| if changed(&[keyword]) { needs(r#type, keyword, authority) } else { Ok(()) };
        let needs_way = |queue, manager| match object.text(manager) {
            name if name.is_empty() || name == self.manager.name => needs(ObjectType::Queue, queue, Authority::PUT),
            _ => needs(ObjectType::RemoteQueueManager, manager, Authority::PUT),
        };
        match kind {
            ObjectKind::LocalQueue | ObjectKind::ModelQueue => {
                needs_if_changed(ObjectType::Queue, "BOQNAME", Authority::PUT)?;
                if changed(&["STREAMQ"]) && !object.text("STREAMQ").is_empty() {
                    if kind == ObjectKind::ModelQueue || object.is_template() {
                        self.require_administrator(principal, "set a STREAMQ that other people's queues inherit")?;
                    }
                    self.permits(principal, ObjectType::Queue, &object.name, Authority::BROWSE)?;
                    needs(ObjectType::Queue, "STREAMQ", Authority::PUT | Authority::PASSALL)?;
                }
                needs_if_changed(ObjectType::Queue, "INITQ", Authority::PUT)?;
                needs_if_changed(ObjectType::Process, "PROCESS", Authority::INQ)
            }
            ObjectKind::AliasQueue if changed(&["TARGET", "TARGTYPE"]) => match object.text("TARGTYPE") {
                "TOPIC" => needs(ObjectType::Topic, "TARGET", Authority::PUB),
                _ => needs(ObjectType::Queue, "TARGET", Authority::PUT | Authority::GET | Authority::BROWSE),
            },
            ObjectKind::RemoteQueue if old.is_none() || changed(&["RNAME", "RQMNAME", "XMITQ"]) => {
                if object.text("RNAME").is_empty() {
                    self.require_administrator(principal, "define a queue-manager alias")?;
                }
                needs_way("RNAME", "RQMNAME").and(needs(ObjectType::Queue, "XMITQ", Authority::PUT))
            }
            ObjectKind::Topic => {
                if changed(&["TOPICSTR"]) {
                    self.check_topic_gives_nothing(principal, object)?;
                }
                needs_if_changed(ObjectType::Queue, "MDURMDL", Authority::GET)?;
                needs_if_changed(ObjectType::Queue, "MNDURMDL", Authority::GET)
            }
            ObjectKind::Subscription => {
                let owner = |object: &Object| fold_user(object.text("SUBUSER"));
                if old.into_iter().chain(new).map(owner).any(|owner| !owner.is_empty() && owner != principal.name) {
                    self.require_administrator(principal, "change a subscription that has another SUBUSER")?;
                }
                self.permits_topic(principal, &self.topic_of(object), Authority::SUB)?;
                if object.is("DESTCLAS", "MANAGED") { Ok(()) } else { needs_way("DEST", "DESTQMGR") }
            }
            // These take the messages of a transmission queue to wherever they say.
            ObjectKind::SenderChannel | ObjectKind::ServerChannel if changed(&["CONNAME", "XMITQ"]) => {
                needs(ObjectType::Queue, "XMITQ", Authority::GET)
            }
            _ => Ok(()),
        }
    }

    /// The records for a new topic object's name will apply to its string, and to all below it.
    fn check_topic_gives_nothing(&self, principal: &Principal, topic: &Object) -> Result<(), Denial> {
        let about_object = Authority::CRT | Authority::CHG | Authority::DLT;
        let gained = self.held(principal, ObjectType::Topic, &topic.name) - about_object;
        self.permits_topic(principal, topic.text("TOPICSTR"), gained | Authority::PUB | Authority::SUB)
    }
}
