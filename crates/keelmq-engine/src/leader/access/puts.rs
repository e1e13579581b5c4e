//! The authority that a put needs. It is decided by the names that the put gives, before they are resolved.

use std::sync::Arc;

use keelmq_access::{Authority, Denial, ObjectType, Principal};
use keelmq_model::attributes::CLUSTER_TRANSMIT_QUEUE;
use keelmq_model::{Context, Descriptor, Object, ObjectKind, Reason, Refusal, check_name, report};

use super::{Destination, Identity, Permit};
use crate::leader::Leader;
use crate::leader::audit::{Actor, Deed, Kind};
use crate::leader::route::{MOST_STEPS, is_manager_alias};

impl<'a> Destination<'a> {
    /// Where the queue manager would put a message's reports, if it asks for any.
    pub(crate) fn of_reports(descriptor: &'a Descriptor) -> Option<Self> {
        let asks = descriptor.report & report::GENERATED != 0;
        // A report has its message's user.
        let context = match descriptor.context() {
            Context::SetIdentity | Context::SetAll => Context::SetIdentity,
            Context::PassIdentity | Context::PassAll => Context::PassIdentity,
            Context::Default | Context::None => Context::Default,
        };
        asks.then(|| Self { context, ..Self::at(&descriptor.reply_to_queue, &descriptor.reply_to_queue_manager) })
    }
}

impl Leader {
    /// For a session that has [`super::Permits`].
    pub(in crate::leader) fn permit_put(
        &mut self,
        id: u128,
        destination: Destination<'_>,
        descriptor: &Descriptor,
    ) -> Result<Arc<Permit>, Refusal> {
        let permit = self.permit(id, "PUT", Destination { context: descriptor.context(), ..destination })?;
        // A publication causes none.
        if let Some(reply_to) = Destination::of_reports(descriptor).filter(|_| destination.topic.is_none())
            && !self.identity_of(id).is_administrator
        {
            self.permit(id, "REPORT", reply_to)?;
        }
        Ok(permit)
    }

    /// Checks the user that a message names. Only one who may set or pass an identity can ask for that.
    pub(in crate::leader) fn authorize_context(
        &mut self,
        id: u128,
        destination: Destination<'_>,
        descriptor: &Descriptor,
    ) -> Result<(), Refusal> {
        if Authority::for_context(descriptor.context()) == Authority::NONE {
            return Err(Reason::OPTIONS_ERROR.because("a message's user can be checked only if its context is kept"));
        }
        check_names(destination)?;
        self.authorize_as(&self.identity_of(id).actor, &descriptor.user, destination)
    }

    /// `PUTAUT(CTX)`, for a message that `actor` brings.
    pub(in crate::leader) fn authorize_as(
        &mut self,
        actor: &Actor,
        user: &str,
        destination: Destination<'_>,
    ) -> Result<(), Refusal> {
        let user = Principal::user(user.trim_end());
        self.check_destination(&user, destination).map_err(|denial| {
            let actor = Actor { user: user.name.chars().take(64).collect(), ..actor.clone() };
            self.refuse(&actor, "PUT", &destination.title(), &denial)
        })
    }

    fn permit(&mut self, id: u128, action: &str, destination: Destination<'_>) -> Result<Arc<Permit>, Refusal> {
        let session = self.sessions.get_mut(&id).ok_or(Reason::HCONN_ERROR)?;
        if let Some(permit) = session.permits.as_mut().and_then(|it| it.find(destination, self.access.epoch)) {
            return Ok(permit);
        }
        let identity = session.entrance.identity.clone();
        self.authorize_put(&identity, action, destination)?;
        let permits = self.sessions.get_mut(&id).and_then(|session| session.permits.as_mut());
        Ok(permits.ok_or(Reason::HCONN_ERROR)?.add(destination))
    }

    /// Audits a refusal, and an administrator's put.
    pub(in crate::leader) fn authorize_put(
        &mut self,
        identity: &Identity,
        action: &str,
        destination: Destination<'_>,
    ) -> Result<(), Refusal> {
        check_names(destination)?;
        if let Err(denial) = self.check_destination(&identity.principal, destination) {
            return Err(self.refuse(&identity.actor, action, &destination.title(), &denial));
        }
        if identity.is_watched() {
            self.audit_repeatable(identity.actor.clone(), Deed::new(Kind::Messages, action, destination.title()));
        }
        Ok(())
    }

    pub(in crate::leader) fn check_destination(
        &self,
        principal: &Principal,
        Destination { queue, queue_manager, topic, context }: Destination<'_>,
    ) -> Result<(), Denial> {
        let context = Authority::for_context(context);
        let publish = |object, topic| {
            self.policy.permits_topic(principal, &self.topic_string(object, topic), Authority::PUB | context)
        };
        if let Some(topic) = topic {
            return publish(queue, topic);
        }
        let put = Authority::PUT | context;
        let may_put_on = |name| self.policy.permits(principal, ObjectType::Queue, name, put).is_ok();
        if !self.leads_here(queue_manager) {
            // As in IBM MQ, authority over the way will do.
            let way = self
                .queue_named(queue_manager)
                .filter(|(_, it, settings)| settings.transmission || is_manager_alias(it));
            if may_put_on(if way.is_some() { queue_manager } else { CLUSTER_TRANSMIT_QUEUE }) {
                return Ok(());
            }
            return self.policy.permits(principal, ObjectType::RemoteQueueManager, queue_manager, put);
        }
        let Some(object) = self.last_definition(queue) else {
            return if may_put_on(CLUSTER_TRANSMIT_QUEUE) {
                Ok(())
            } else {
                self.check_queue_authority(principal, queue, put)
            };
        };
        // A message that is put straight on a transmission queue brings its own address and context.
        let is_raw = object.kind() == ObjectKind::LocalQueue && object.is("USAGE", "XMITQ");
        self.check_queue_authority(principal, queue, if is_raw { put | Authority::SETALL } else { put })?;
        if object.kind() == ObjectKind::AliasQueue && object.is("TARGTYPE", "TOPIC") {
            publish(object.text("TARGET"), "")?;
        }
        Ok(())
    }

    /// Where a queue's name leads within this queue manager, through aliases and remote definitions that lead back here.
    fn last_definition(&self, queue: &str) -> Option<&Object> {
        let named = |name: &str| self.queue_named(name).map(|(_, object, _)| object);
        let follow = |object: &&Object| match object.kind() {
            ObjectKind::AliasQueue if object.is("TARGTYPE", "QUEUE") => named(object.text("TARGET")),
            ObjectKind::RemoteQueue if object.text("XMITQ").is_empty() && self.leads_here(object.text("RQMNAME")) => {
                named(object.text("RNAME"))
            }
            _ => None,
        };
        std::iter::successors(named(queue), follow).take(MOST_STEPS).last()
    }

    /// Whether this is our name, or an alias of it. Authority over an alias must not open every local queue.
    pub(in crate::leader) fn leads_here(&self, queue_manager: &str) -> bool {
        let follow = |name: &&str| {
            let (_, alias, _) = self.queue_named(name)?;
            (is_manager_alias(alias) && alias.text("XMITQ").is_empty()).then(|| alias.text("RQMNAME"))
        };
        let mut names = std::iter::successors(Some(queue_manager), follow).take(MOST_STEPS);
        names.any(|name| name.is_empty() || name == self.manager.name)
    }
}

/// So that only what could be a name is matched against profiles, and kept.
fn check_names(Destination { queue, queue_manager, topic, .. }: Destination<'_>) -> Result<(), Refusal> {
    topic.filter(|topic| !topic.is_empty()).map_or(Ok(()), keelmq_content::topic::check_topic)?;
    let mut names = [queue, queue_manager].into_iter().filter(|name| !name.is_empty());
    names.try_for_each(|name| check_name(name).map_err(|cause| Reason::OBJECT_NAME_ERROR.because(cause)))
}
