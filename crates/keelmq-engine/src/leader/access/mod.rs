//! Enforcing what [`keelmq_access`] decides: who a session or a partner is, and what each of its calls needs.

mod opens;
mod permits;
mod puts;
mod review;
mod sign_in;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use keelmq_access::{Audience, Authority, Denial, ObjectType, Policy, Principal};
use keelmq_model::{Namespace, PasswordCheck, Proof, Refusal, Standing};
pub(super) use permits::{Destination, Permit, Permits};
pub(super) use sign_in::SignedIn;

use super::Leader;
use super::audit::{Actor, Deed, Kind};

/// Where a stored dynamic queue has the user who made it, who may do anything with its messages.
pub(super) const OWNER: &str = "OWNER";

#[derive(Default)]
pub(super) struct Access {
    /// Rises with every change of an object, since any may be what a decision rests on.
    pub(super) epoch: u64,
    /// The session whose command is running.
    pub(super) author: Option<u128>,
    /// Those who have yet to be held to changed rules, each with the session that made all the changes, if one did.
    unreviewed: BTreeMap<Audience, Option<u128>>,
    /// The connected sessions.
    audiences: HashMap<Audience, HashSet<u128>>,
    /// The aliases and managed subscriptions that lead to a queue, by its name.
    ways_in: BTreeSet<(String, u64)>,
}

/// Who a session or a partner is.
#[derive(Default)]
pub(crate) struct Identity {
    pub(crate) principal: Principal,
    pub(crate) is_administrator: bool,
    pub(crate) actor: Actor,
}

impl Identity {
    pub(super) fn new(policy: &Policy, principal: Principal, actor: Actor) -> Arc<Self> {
        let actor = Actor { user: principal.name.clone(), ..actor };
        Arc::new(Self { is_administrator: policy.is_administrator(&principal), principal, actor })
    }

    /// Whoever wrote a member's start-up script has the rights of its operator.
    pub(super) fn of_script(policy: &Policy) -> Arc<Self> {
        Self::new(policy, Principal::operator(), Actor { sign_in: "script", ..Actor::default() })
    }

    /// Whose the dynamic queues and subscriptions that it makes are. An administrator's outlast its user.
    pub(super) fn owner_name(&self) -> Option<&str> {
        (!self.is_administrator).then_some(&self.principal.name)
    }

    /// An administrator who has signed in, and whose handling of messages is audited.
    pub(super) fn is_watched(&self) -> bool {
        self.is_administrator && self.actor.sign_in != NO_SIGN_IN
    }
}

const NO_SIGN_IN: &str = "none";

impl Actor {
    pub(super) fn new(user: &str, proof: &Proof, peer: &str, channel: &str) -> Self {
        let sign_in = match (proof.standing(), proof.password()) {
            (Standing::Operator, _) => "operator",
            (_, PasswordCheck::None) if proof.subject.is_empty() => NO_SIGN_IN,
            (_, PasswordCheck::None) => "certificate",
            _ => "password",
        };
        let [user, subject, peer, channel] =
            [user, &proof.subject, peer, channel].map(|text| text.chars().take(256).collect());
        Self { user, sign_in, subject, peer, channel, application: String::new() }
    }
}

impl Leader {
    pub(super) fn identity_of(&self, session: u128) -> Arc<Identity> {
        self.sessions.get(&session).map(|session| session.entrance.identity.clone()).unwrap_or_default()
    }

    /// Tells the log and the audit trail why, and returns what the caller is told.
    pub(super) fn refuse(&mut self, actor: &Actor, action: impl Display, object: &str, denial: &Denial) -> Refusal {
        self.audit_repeatable(actor.clone(), Deed::new(Kind::Refusal, action, object).because(denial));
        denial.refusal()
    }

    pub(crate) fn audit_refusal(&mut self, user: &str, peer: &str, what: &str) {
        let actor = Actor::new(user, &Proof::default(), peer, "");
        self.audit_repeatable(actor, Deed::new(Kind::Refusal, "CALL", "").because(what));
    }

    pub(super) fn owns_queue(&self, principal: &Principal, name: &str) -> bool {
        let owner = self.object_named(Namespace::Queue, name).and_then(|queue| queue.get(OWNER));
        owner.is_some_and(|owner| owner.text() == principal.name)
    }

    pub(super) fn check_queue_authority(
        &self,
        principal: &Principal,
        name: &str,
        authority: Authority,
    ) -> Result<(), Denial> {
        if self.owns_queue(principal, name) {
            return Ok(());
        }
        self.policy.permits(principal, ObjectType::Queue, name, authority)
    }
}

/// For what no command would allow.
pub(super) fn denial(rule: impl Into<String>) -> Denial {
    Denial { rule: rule.into(), remedy: None }
}
