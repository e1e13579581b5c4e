//! Holding open sessions to rules that have changed.
//!
//! What a unit of work may no longer have is taken out of it. Its commit then lists more than there is, and so backs all
//! of it out with 2003.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use keelmq_access::Audience;
use keelmq_model::Object;

use super::{Access, Identity, Permits};
use crate::leader::journal::Followup;
use crate::leader::session::Phase;
use crate::leader::{Consumer, Leader};

impl Access {
    pub(in crate::leader) fn enter(&mut self, id: u128, audiences: &[Audience]) {
        audiences.iter().for_each(|audience| _ = self.audiences.entry(audience.clone()).or_default().insert(id));
    }

    pub(in crate::leader) fn leave(&mut self, id: u128, audiences: &[Audience]) {
        for audience in audiences {
            if self.audiences.get_mut(audience).is_some_and(|sessions| sessions.remove(&id) && sessions.is_empty()) {
                self.audiences.remove(audience);
            }
        }
    }

    fn review_later(&mut self, audience: Option<Audience>) {
        if let Some(audience) = audience {
            self.unreviewed.entry(audience).or_insert(self.author).take_if(|earlier| Some(*earlier) != self.author);
        }
    }
}

impl Leader {
    /// An object is about to be defined or altered.
    pub(in crate::leader) fn policy_gains(&mut self, id: u64, object: &Object) {
        let audience = match self.holder_of(id) {
            // A new active member reads all its objects before it has a session.
            _ if self.connections.is_empty() => Some(Audience::Partners),
            _ if self.object(id).is_some_and(|(old, _)| old.attributes == object.attributes) => None,
            Some(holder) => Some(Audience::user(&self.identity_of(holder.session).principal.name)),
            None => Audience::of_setting(object, &self.policy),
        };
        self.access.review_later(audience);
        self.policy.set(object);
    }

    pub(in crate::leader) fn policy_loses(&mut self, object: &Object) {
        self.access.review_later(Audience::of_removing(object));
        self.policy.remove(object);
    }

    pub(in crate::leader) fn review_access(&mut self) {
        if self.access.unreviewed.is_empty() {
            return;
        }
        // Each with whether it has made every change that bears on it.
        let mut sessions = BTreeMap::new();
        for (audience, author) in std::mem::take(&mut self.access.unreviewed) {
            let all = (audience == Audience::Everyone).then(|| self.connections.values());
            for id in all.into_iter().flatten().chain(self.access.audiences.get(&audience).into_iter().flatten()) {
                *sessions.entry(*id).or_insert(true) &= author == Some(*id);
            }
        }
        for (id, is_author) in sessions {
            self.review_session(id, is_author);
            self.journal.cut_if_full();
        }
        self.review_partners();
    }

    fn review_session(&mut self, id: u128, is_author: bool) {
        let Some(session) = self.sessions.get(&id) else { return };
        let (entrance, old) = (&session.entrance, session.entrance.identity.clone());
        let identity = match self.admit_again(entrance.credentials.clone(), &entrance.application, &session.opener) {
            Ok(signed_in) => signed_in.identity,
            // Scripts shut everyone out first, and then let some in.
            Err(_) if is_author && self.policy.is_administrator(&old.principal) => return,
            Err(denial) => {
                let connection = session.connection;
                let refusal = self.refuse(&old.actor, "STAY CONNECTED", "", &denial);
                return connection.into_iter().for_each(|connection| self.dismiss(connection, refusal.clone()));
            }
        };
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if identity.is_administrator != old.is_administrator {
            session.permits = Permits::of(&identity);
        }
        session.entrance.identity = identity.clone();
        self.apply_quotas(id);
        if !identity.is_administrator {
            self.review_handles(id, &identity);
            self.review_holds(id);
            // An administrator's puts have kept no exact record of where they go.
            if old.is_administrator { self.drop_puts(id) } else { self.review_puts(id, &identity) }
        }
        self.recount(id);
    }

    fn review_handles(&mut self, id: u128, identity: &Identity) {
        let handles = self.sessions.get(&id).into_iter().flat_map(|session| &session.handles);
        let revoked = handles.filter_map(|(number, handle)| {
            let denial = self.check_handle(identity, handle).err()?;
            let name = self.name_opened(handle).map(|name| format!("queue {name}"));
            Some((*number, name.unwrap_or_default(), denial))
        });
        for (handle, title, denial) in revoked.collect::<Vec<_>>() {
            let refusal = self.refuse(&identity.actor, "KEEP OPEN", &title, &denial);
            self.break_handle(Consumer { session: id, handle }, refusal);
            self.end_browsing(id);
            // Claims that its other handles do not need stand until the holds have been looked at.
            let claims: Vec<_> = self.sessions.get(&id).into_iter().flat_map(|it| it.claims.keys().copied()).collect();
            self.log_claims(id, &claims);
        }
    }

    /// Gives back what the session holds on queues from which it may no longer get. Without their claims, those holds
    /// are void at the next active member too.
    pub(in crate::leader) fn review_holds(&mut self, id: u128) {
        let Some(session) = self.sessions.get(&id).filter(|it| !it.entrance.identity.is_administrator) else { return };
        let open: BTreeSet<_> = session.handles.values().filter(|it| it.input).map(|it| it.queue).collect();
        let is_kept = |queue: &u64| open.contains(queue) || self.may_hold(&session.entrance.identity.principal, *queue);
        let (kept, revoked): (Vec<u64>, Vec<u64>) = session.claims.keys().copied().partition(is_kept);
        let Some(session) = self.sessions.get_mut(&id).filter(|_| !revoked.is_empty()) else { return };
        let mut holds: Vec<_> =
            session.holds.extract_if(|key, _| revoked.contains(&key.queue)).map(|it| it.1).collect();
        holds.sort_unstable_by_key(|held| held.key);
        if let Phase::Reinstating(wanted) = &mut session.phase {
            wanted.retain(|key, _| !revoked.contains(&key.queue));
        }
        session.reopening.iter_mut().for_each(|(_, queues)| queues.retain(|queue| !revoked.contains(queue)));
        self.log_claims(id, &kept);
        self.journal.then(Followup::GiveBack(holds));
    }

    fn review_puts(&mut self, id: u128, identity: &Identity) {
        let puts = self.sessions.get(&id).into_iter().flat_map(|session| &session.puts);
        let mut seen = HashSet::default();
        let mut permits = puts.filter_map(|put| put.permit.as_deref()).filter(|permit| seen.insert(*permit));
        let revoked = permits.find_map(|permit| {
            let destination = permit.destination();
            self.check_destination(&identity.principal, destination).err().map(|denial| (destination.title(), denial))
        });
        if let Some((title, denial)) = revoked {
            self.refuse(&identity.actor, "COMMIT", &title, &denial);
            self.drop_puts(id);
        }
    }
}
