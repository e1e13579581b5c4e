//! The authority that opening a queue needs, and keeping it open, and holding its messages.

use keelmq_access::{Authority, Denial, Principal};
use keelmq_model::{Access, Namespace, Object, ObjectKind, Open, Reason, Refusal, check_name};

use super::{Destination, Identity, denial};
use crate::leader::Leader;
use crate::leader::audit::{Deed, Kind};
use crate::leader::handle::Handle;

fn authority_for(input: bool, browses: bool) -> Authority {
    match (input, browses) {
        (true, true) => Authority::GET | Authority::BROWSE,
        (true, false) => Authority::GET,
        (false, true) => Authority::BROWSE,
        (false, false) => Authority::PUT,
    }
}

fn action(open: &Open) -> &'static str {
    match open.access() {
        _ if open.subscribe.is_some() => "SUBSCRIBE",
        Access::Output => "OPEN OUTPUT",
        Access::Browse => "OPEN BROWSE",
        Access::Input | Access::InputShared | Access::InputExclusive => "OPEN INPUT",
    }
}

fn title(open: &Open) -> String {
    match &open.subscribe {
        Some(asked) if asked.topic_object.is_empty() && asked.topic.is_empty() => {
            format!("subscription {:.256}", asked.name)
        }
        Some(asked) => Destination { topic: Some(&asked.topic), ..Destination::at(&asked.topic_object, "") }.title(),
        None => Destination::of(&open.queue, open.target.as_deref()).title(),
    }
}

/// The queue that can be opened for input through this object.
fn way_in(object: &Object) -> Option<&str> {
    match object.kind() {
        ObjectKind::AliasQueue if object.is("TARGTYPE", "QUEUE") => Some(object.text("TARGET")),
        ObjectKind::Subscription if object.is("DESTCLAS", "MANAGED") && !object.is_template() => {
            Some(object.text("DEST"))
        }
        _ => None,
    }
}

impl Leader {
    pub(in crate::leader) fn refuse_open(&mut self, identity: &Identity, open: &Open, denial: &Denial) -> Refusal {
        self.refuse(&identity.actor, action(open), &title(open), denial)
    }

    /// By the names alone, before anything is made or looked up. A subscription is checked once it is found.
    pub(in crate::leader) fn authorize_open(&mut self, identity: &Identity, open: &Open) -> Result<(), Refusal> {
        if identity.is_administrator || open.subscribe.is_some() {
            return Ok(());
        }
        let (principal, access) = (&identity.principal, open.access());
        let authority = match access {
            Access::Output => Authority::PUT,
            _ => authority_for(access != Access::Browse, access == Access::Browse || open.browse || open.cooperative),
        };
        let mut checked = if access == Access::Output {
            self.authorize_put(identity, action(open), Destination::of(&open.queue, open.target.as_deref()))?;
            Ok(())
        } else {
            check_name(&open.queue).map_err(|cause| Reason::OBJECT_NAME_ERROR.because(cause))?;
            self.check_queue_authority(principal, &open.queue, authority)
        };
        if self.object_named(Namespace::Queue, &open.queue).is_some_and(|it| it.kind() == ObjectKind::ModelQueue) {
            checked = checked.and_then(|()| self.check_dynamic_name(principal, &open.dynamic_name, authority));
        }
        checked.map_err(|denial| self.refuse_open(identity, open, &denial))
    }

    /// Its maker owns a dynamic queue, and so would get what others put to a name that they expect to be another's.
    fn check_dynamic_name(&self, principal: &Principal, name: &str, authority: Authority) -> Result<(), Denial> {
        if name.starts_with("SYSTEM.") {
            return Err(denial("only an administrator can give a dynamic queue a name that starts with SYSTEM."));
        }
        // One that is not valid is refused later, and one that ends in * becomes unique.
        check_name(name).map_or(Ok(()), |()| self.check_queue_authority(principal, name, authority | Authority::GET))
    }

    /// For a handle that is about to be opened, or opened again.
    pub(in crate::leader) fn authorize_handle(
        &mut self,
        session: u128,
        handle: &Handle,
        open: &Open,
    ) -> Result<(), Refusal> {
        let identity = &self.identity_of(session);
        self.check_handle(identity, handle).map_err(|denial| self.refuse_open(identity, open, &denial))?;
        if identity.is_watched() {
            self.audit_repeatable(identity.actor.clone(), Deed::new(Kind::Messages, action(open), title(open)));
        }
        Ok(())
    }

    pub(super) fn check_handle(&self, identity: &Identity, handle: &Handle) -> Result<(), Denial> {
        if handle.input && handle.queue == self.audit.queue {
            return Err(denial("the audit trail can only be browsed"));
        }
        if identity.is_administrator {
            return Ok(());
        }
        if handle.subscription != 0 {
            self.check_resume(&identity.principal, handle.subscription)?;
            if self.managed_queue(handle.subscription) == Some(handle.queue) {
                return Ok(());
            }
        }
        // As in IBM MQ, it is the name that was opened that counts, and not an alias's target.
        let Some(name) = self.name_opened(handle) else { return Ok(()) };
        self.check_queue_authority(&identity.principal, name, authority_for(handle.input, handle.browses))
    }

    /// Its queue's own, once its alias has been deleted.
    pub(super) fn name_opened(&self, handle: &Handle) -> Option<&str> {
        handle.alias.into_iter().chain([handle.queue]).find_map(|id| Some(self.object(id)?.0.name.as_str()))
    }

    /// Whether there is any name by which the principal could get from a queue. A hold outlasts its handle.
    pub(in crate::leader) fn may_hold(&self, principal: &Principal, queue: u64) -> bool {
        let Some(name) = self.views.get(&queue).map(|view| &view.object.name) else { return true };
        let may_get = |name| self.check_queue_authority(principal, name, Authority::GET).is_ok();
        let mut ways_in = self.access.ways_in.range((name.clone(), 0)..=(name.clone(), u64::MAX));
        may_get(name)
            || ways_in.any(|(_, id)| match self.object(*id) {
                Some((alias, _)) if alias.kind() == ObjectKind::AliasQueue => may_get(&alias.name),
                _ => self.check_resume(principal, *id).is_ok(),
            })
    }

    /// An object was, or now is, like this.
    pub(in crate::leader) fn ways_in_hear_of(&mut self, id: u64, object: &Object) {
        let Some(queue) = way_in(object) else { return };
        if self.object(id).and_then(|(now, _)| way_in(now)) == Some(queue) {
            self.access.ways_in.insert((queue.into(), id));
        } else {
            self.access.ways_in.remove(&(queue.into(), id));
        }
    }

    /// For a close that deletes a permanent dynamic queue.
    pub(in crate::leader) fn authorize_deletion(&mut self, id: u128, name: &str) -> Result<(), Refusal> {
        let identity = self.identity_of(id);
        let checked = self.check_queue_authority(&identity.principal, name, Authority::DLT);
        checked.map_err(|denial| self.refuse(&identity.actor, "CLOSE DELETE", &format!("queue {name}"), &denial))
    }

    /// A close has deleted something. What applications do with their own is not audited.
    pub(in crate::leader) fn audit_disposal(&mut self, id: u128, title: String, is_own: bool, depth: u64) {
        let identity = self.identity_of(id);
        if identity.is_watched() || (!identity.is_administrator && !is_own) {
            let deed = Deed::new(Kind::Messages, "CLOSE DELETE", title).because(format!("its depth was {depth}"));
            self.audit_repeatable(identity.actor.clone(), deed);
        }
    }
}
