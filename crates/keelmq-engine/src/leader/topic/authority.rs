//! Who may make, resume and remove a subscription. One that has a `SUBUSER` delivers only while that user may.

use keelmq_access::{Authority, Denial, Principal};
use keelmq_model::{Object, Refusal, fold_user};

use super::terms::Terms;
use crate::leader::Leader;
use crate::leader::access::{Destination, Identity, denial};
use crate::leader::audit::Actor;
use crate::state::{Queue, State};

impl Leader {
    /// Wildcards reach only what is below their fixed part, and authority is inherited downwards.
    fn check_terms(&self, principal: &Principal, terms: &Terms) -> Result<(), Denial> {
        self.policy.permits_topic(principal, terms.pattern.fixed_prefix(), Authority::SUB)?;
        if terms.is_managed {
            return Ok(());
        }
        self.check_destination(principal, Destination::at(&terms.queue, &terms.queue_manager))
    }

    /// For a subscription that is about to be stored, in place of `old`.
    pub(super) fn authorize_terms(
        &mut self,
        identity: &Identity,
        terms: &Terms,
        old: Option<&Object>,
    ) -> Result<(), Refusal> {
        let checked = old.map_or(Ok(()), |old| check_owner(identity, old));
        let checked = checked.and_then(|()| self.check_terms(&identity.principal, terms));
        let title = Destination { topic: Some(terms.pattern.text()), ..Destination::default() }.title();
        checked.map_err(|denial| self.refuse(&identity.actor, "SUBSCRIBE", &title, &denial))
    }

    pub(crate) fn check_resume(&self, principal: &Principal, id: u64) -> Result<(), Denial> {
        let (Some(subscriber), Some((object, _))) = (self.topics.subscribers.get(&id), self.object(id)) else {
            return Ok(());
        };
        let authority = match () {
            () if self.policy.is_administrator(principal) => return Ok(()),
            () if subscriber.user == principal.name => Authority::SUB,
            () if object.is("VARUSER", "ANY") => Authority::RESUME,
            () => {
                return Err(denial(format!(
                    "subscription {:.48} is another user's, and has VARUSER(FIXED)",
                    object.name
                )));
            }
        };
        self.policy.permits_topic(principal, subscriber.pattern.fixed_prefix(), authority)
    }

    /// For a close that removes a subscription.
    pub(crate) fn remove_subscription(&mut self, session: u128, id: u64, state: &State) -> Result<(), Refusal> {
        let Some((object, _)) = self.object(id) else { return Ok(()) };
        let (identity, title) = (self.identity_of(session), format!("subscription {:.256}", object.name));
        check_owner(&identity, object)
            .map_err(|denial| self.refuse(&identity.actor, "CLOSE DELETE", &title, &denial))?;
        self.check_unheld(id)?;
        let queue = self.managed_queue(id).and_then(|queue| state.queues.get(&queue));
        self.audit_disposal(session, title, true, queue.map_or(0, Queue::depth));
        self.end_subscription(id, true);
        Ok(())
    }

    /// Whether a subscription may have publications. The answer is kept until an object changes.
    pub(super) fn is_cleared(&mut self, id: u64) -> bool {
        let Some(subscriber) = self.topics.subscribers.get(&id) else { return false };
        match subscriber.cleared {
            _ if subscriber.user.is_empty() => return true,
            Some((epoch, is_cleared)) if epoch == self.access.epoch => return is_cleared,
            _ => {}
        }
        let checked = self.check_terms(&Principal::user(&subscriber.user), subscriber);
        if let Err(denial) = &checked {
            let actor = Actor { user: subscriber.user.clone(), sign_in: "subscription", ..Actor::default() };
            self.refuse(&actor, "DELIVER", &format!("subscription {:.256}", subscriber.name), denial);
        }
        let cleared = Some((self.access.epoch, checked.is_ok()));
        self.topics.subscribers.entry(id).and_modify(|subscriber| subscriber.cleared = cleared);
        checked.is_ok()
    }
}

fn check_owner(identity: &Identity, subscription: &Object) -> Result<(), Denial> {
    if identity.is_administrator || fold_user(subscription.text("SUBUSER")) == identity.principal.name {
        return Ok(());
    }
    Err(denial(format!("subscription {:.48} is another user's", subscription.name)))
}
