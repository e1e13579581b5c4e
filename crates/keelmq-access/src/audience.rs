//! Whom a change of the rules may cost something, so that only their sessions are held to the rules again.

use keelmq_model::{Object, ObjectKind};

use crate::address::AddressPattern;
use crate::rules::Clue;
use crate::{Caller, Entity, Grant, Policy, Principal, Rule, profile};

/// Some of those who have been admitted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Audience {
    Everyone,
    Partners,
    /// Those who act as this user, claim to be it, or have it as their certificate's CN. It is in lower case.
    User(String),
    Address(String),
    Channel(String),
}

impl Audience {
    pub fn user(name: &str) -> Self {
        Self::User(name.to_ascii_lowercase())
    }

    /// Apart from [`Self::Everyone`].
    pub(crate) fn all_of(caller: &Caller, principal: &Principal, channel: &str) -> Vec<Self> {
        let common_name = caller.subject.as_ref().and_then(|subject| subject.values("CN").next());
        let users = [Some(principal.name.trim()), caller.user.as_deref(), caller.claimed.as_deref(), common_name];
        let mut all: Vec<_> = users.into_iter().flatten().map(Self::user).collect();
        all.extend(caller.address.map(|address| Self::Address(AddressPattern::from(address).to_string())));
        all.extend(caller.partner.as_ref().map(|_| Self::Partners));
        all.push(Self::Channel(channel.into()));
        all.sort_unstable();
        all.dedup();
        all
    }

    fn of_entity(entity: Entity) -> Self {
        if let Entity::User(name) = entity { Self::user(name) } else { Self::Everyone }
    }

    fn of_rule(rule: &Rule) -> Self {
        match Clue::of(rule) {
            Clue::User(name) | Clue::CommonName(name) => Self::user(&name),
            Clue::Partner(_) => Self::Partners,
            Clue::Address(address) => Self::Address(address),
            _ if profile::is_generic(rule.profile()) => Self::Everyone,
            _ => Self::Channel(rule.profile().into()),
        }
    }

    /// Who may lose something when this object is deleted.
    pub fn of_removing(object: &Object) -> Option<Self> {
        Some(match object.kind() {
            // A handle that was opened through an alias has had that one's authority.
            ObjectKind::QueueManager | ObjectKind::AuthInfo | ObjectKind::Topic | ObjectKind::AliasQueue => {
                Self::Everyone
            }
            ObjectKind::User => Self::user(&object.name),
            ObjectKind::AuthorityRecord => Self::of_entity(Grant::of(object)?.entity),
            ObjectKind::ChannelRule => Self::of_rule(&Rule::new(object.clone()).ok()?),
            kind if kind.is_channel() => Self::Channel(object.name.clone()),
            _ => return None,
        })
    }

    /// Who may lose something when this object is defined or altered. `policy` has yet to hear of that.
    pub fn of_setting(object: &Object, policy: &Policy) -> Option<Self> {
        match object.kind() {
            ObjectKind::Topic | ObjectKind::AliasQueue => None,
            ObjectKind::AuthorityRecord if !policy.grants.may_take_away(Grant::of(object)?) => None,
            _ => Self::of_removing(object),
        }
    }
}
