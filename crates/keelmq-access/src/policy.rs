//! The objects that bear on access, kept in the form that checks need.

use std::time::Duration;

use foldhash::HashMap;
use keelmq_model::{ADMINISTRATORS, Object, ObjectKind, PARTNER_PREFIX, PARTNERS, fold_user};

use crate::grants::Grants;
use crate::rule::Source;
use crate::rules::Rules;
use crate::{Entity, Grant, Rule};

/// Whose authority a session or a channel has. Its groups are looked up at each check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Principal {
    pub name: String,
    /// It may do anything, whatever its name: it is an operator, or gave no password to a member with no certificate.
    pub trusted: bool,
}

impl Principal {
    pub fn user(name: &str) -> Self {
        Self { name: fold_user(name.trim()), trusted: false }
    }

    pub fn operator() -> Self {
        Self { name: "operator".into(), trusted: true }
    }
}

/// The most that all the sessions of one principal may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quotas {
    pub sessions: u64,
    pub handles: u64,
    pub uncommitted_messages: u64,
    pub uncommitted_bytes: u64,
}

/// It has no `Debug`, because it holds password hashes.
pub struct Policy {
    pub(crate) manager: Object,
    pub(crate) users: HashMap<String, Object>,
    authentication: HashMap<String, Object>,
    pub(crate) grants: Grants,
    pub(crate) rules: Rules,
    /// The topic object of each topic string, and the string of each object.
    pub(crate) topic_objects: HashMap<String, String>,
    pub(crate) topic_strings: HashMap<String, String>,
    version: u64,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            manager: Object::new(ObjectKind::QueueManager, ""),
            users: HashMap::default(),
            authentication: HashMap::default(),
            grants: Grants::default(),
            rules: Rules::default(),
            topic_objects: HashMap::default(),
            topic_strings: HashMap::default(),
            version: 0,
        }
    }
}

impl Policy {
    /// Takes any new or changed object, and says whether an answer may now differ.
    pub fn set(&mut self, object: &Object) -> bool {
        let name = || object.name.clone();
        match object.kind() {
            ObjectKind::QueueManager => self.manager = object.clone(),
            ObjectKind::User => _ = self.users.insert(name(), object.clone()),
            ObjectKind::AuthInfo => _ = self.authentication.insert(name(), object.clone()),
            ObjectKind::AuthorityRecord if let Some(grant) = Grant::of(object) => self.grants.set(grant),
            ObjectKind::ChannelRule if let Ok(rule) = Rule::new(object.clone()) => self.rules.set(rule),
            // A topic object's string never changes.
            ObjectKind::Topic if !object.is_template() => {
                self.topic_objects.insert(object.text("TOPICSTR").into(), name());
                self.topic_strings.insert(name(), object.text("TOPICSTR").into());
            }
            _ => return false,
        }
        self.version += 1;
        true
    }

    /// Takes any deleted object, and says whether an answer may now differ.
    pub fn remove(&mut self, object: &Object) -> bool {
        match object.kind() {
            ObjectKind::User => _ = self.users.remove(&object.name),
            ObjectKind::AuthInfo => _ = self.authentication.remove(&object.name),
            ObjectKind::AuthorityRecord if let Some(grant) = Grant::of(object) => self.grants.remove(grant),
            ObjectKind::ChannelRule if let Ok(rule) = Rule::new(object.clone()) => self.rules.remove(&rule),
            ObjectKind::Topic if let Some(string) = self.topic_strings.remove(&object.name) => {
                self.topic_objects.remove(&string);
            }
            _ => return false,
        }
        self.version += 1;
        true
    }

    /// Rises whenever an answer may have changed.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn password_hash(&self, user: &str) -> Option<&str> {
        Some(self.users.get(&fold_user(user))?.text("PWHASH")).filter(|hash| !hash.is_empty())
    }

    /// How long a wrong password waits for its answer.
    pub fn failure_delay(&self) -> Duration {
        let default = Object::new(ObjectKind::AuthInfo, "");
        Duration::from_secs(self.authentication().unwrap_or(&default).integer("FAILDLAY").unsigned_abs())
    }

    pub fn quotas(&self, principal: &Principal) -> Quotas {
        let default = Object::new(ObjectKind::User, "");
        let user = self.users.get(&principal.name).filter(|_| !principal.trusted).unwrap_or(&default);
        let [sessions, handles, uncommitted_messages, uncommitted_bytes] =
            ["MAXINST", "MAXHANDS", "MAXUMSGS", "MAXUBYTE"].map(|keyword| user.integer(keyword).unsigned_abs());
        Quotas { sessions, handles, uncommitted_messages, uncommitted_bytes }
    }

    pub fn is_administrator(&self, principal: &Principal) -> bool {
        principal.trusted || self.entities(Entity::User(&principal.name)).any(|it| it == Entity::Group(ADMINISTRATORS))
    }

    /// The entity, and the groups that it is in.
    pub fn entities<'a>(&'a self, entity: Entity<'a>) -> impl Iterator<Item = Entity<'a>> {
        let (user, implied) = match entity {
            Entity::Group(_) => (None, None),
            Entity::User(name) if name.starts_with(PARTNER_PREFIX) => (None, Some(PARTNERS)),
            Entity::User(name) => (self.users.get(name), (name == ADMINISTRATORS).then_some(ADMINISTRATORS)),
        };
        let groups = user.into_iter().flat_map(|user| user.list("GROUPS")).chain(implied);
        std::iter::once(entity).chain(groups.map(Entity::Group))
    }

    /// The entity's own authority records, in no order.
    pub fn grants_of<'a>(&'a self, entity: Entity<'a>) -> impl Iterator<Item = Grant<'a>> {
        self.grants.of(entity)
    }

    /// The USERMAP records that let this user in.
    pub fn admitting_maps_of(&self, user: &str) -> impl Iterator<Item = &Object> {
        self.rules.of_user(user).filter(|rule| rule.source != Source::NoAccess).map(Rule::record)
    }

    /// The object that `CONNAUTH` names.
    pub(crate) fn authentication(&self) -> Option<&Object> {
        self.authentication.get(self.manager.text("CONNAUTH"))
    }
}
