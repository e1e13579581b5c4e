//! Authority records, by whom they are for.

use foldhash::HashMap;
use keelmq_model::{Object, ObjectKind};

use crate::profile::{self, Index};
use crate::{Authority, ObjectType};

/// The profile of every record for the queue manager.
pub const QUEUE_MANAGER_PROFILE: &str = "self";

/// A folded name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entity<'a> {
    User(&'a str),
    Group(&'a str),
}

impl<'a> Entity<'a> {
    pub fn name(self) -> &'a str {
        let (Self::User(name) | Self::Group(name)) = self;
        name
    }

    /// MQSC's `ENTTYPE`.
    pub fn word(self) -> &'static str {
        if matches!(self, Self::User(_)) { "PRINCIPAL" } else { "GROUP" }
    }
}

/// One authority record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant<'a> {
    pub r#type: ObjectType,
    pub profile: &'a str,
    pub entity: Entity<'a>,
    pub authority: Authority,
}

impl<'a> Grant<'a> {
    pub fn of(record: &'a Object) -> Option<Self> {
        let r#type = ObjectType::from_word(record.text("OBJTYPE"))?;
        let entity = if record.is("ENTTYPE", "GROUP") { Entity::Group } else { Entity::User }(record.text("ENTITY"));
        let authority = Authority::parse(record.text("AUTHLIST"), r#type).ok()?;
        Some(Self { r#type, profile: record.text("PROFILE"), entity, authority })
    }

    /// How the names of all the records for one profile start.
    pub fn prefix(r#type: ObjectType, profile: &str) -> String {
        format!("{profile} {} ", r#type.word())
    }

    /// What it is stored as.
    pub fn name(&self) -> String {
        format!("{}{} {}", Self::prefix(self.r#type, self.profile), self.entity.word(), self.entity.name())
    }

    pub fn record(&self) -> Object {
        Object::new(ObjectKind::AuthorityRecord, self.name())
            .with("AUTHLIST", self.authority.to_string())
            .with("ENTITY", self.entity.name())
            .with("ENTTYPE", self.entity.word())
            .with("OBJTYPE", self.r#type.word())
            .with("PROFILE", self.profile)
    }
}

type Profiles = HashMap<ObjectType, Index<Authority>>;

/// Those of users, and those of groups.
#[derive(Debug, Default)]
pub(crate) struct Grants([HashMap<String, Profiles>; 2]);

fn side(entity: Entity) -> usize {
    matches!(entity, Entity::Group(_)).into()
}

impl Grants {
    pub(crate) fn set(&mut self, grant: Grant) {
        let profiles = self.0[side(grant.entity)].entry(grant.entity.name().into()).or_default();
        *profiles.entry(grant.r#type).or_default().entry(grant.profile) = grant.authority;
    }

    pub(crate) fn remove(&mut self, grant: Grant) {
        let entities = &mut self.0[side(grant.entity)];
        let Some(profiles) = entities.get_mut(grant.entity.name()) else { return };
        profiles.entry(grant.r#type).and_modify(|index| index.remove(grant.profile));
        profiles.retain(|_, index| !index.is_empty());
        if profiles.is_empty() {
            entities.remove(grant.entity.name());
        }
    }

    fn index(&self, entity: Entity, r#type: ObjectType) -> Option<&Index<Authority>> {
        self.0[side(entity)].get(entity.name())?.get(&r#type)
    }

    pub(crate) fn exact(&self, entity: Entity, r#type: ObjectType, profile: &str) -> Option<Authority> {
        self.index(entity, r#type)?.get(profile).copied()
    }

    /// The entity's most specific record for the name. Its others do not count.
    pub(crate) fn deciding<'a>(&'a self, entity: Entity<'a>, r#type: ObjectType, name: &'a str) -> Option<Grant<'a>> {
        let matching = self.index(entity, r#type)?.matching(name, profile::profile_matches);
        let (profile, authority) = matching.max_by(|one, other| profile::compare(one.0, other.0))?;
        Some(Grant { r#type, profile, entity, authority: *authority })
    }

    /// Whether setting this record may leave its entity with less on some name, by replacing or hiding another.
    pub(crate) fn may_take_away(&self, new: Grant) -> bool {
        let Some(index) = self.index(new.entity, new.r#type) else { return false };
        if let Some(old) = index.get(new.profile) {
            return !new.authority.contains(*old);
        }
        // A less specific profile that shares a name with it has a stem that starts it.
        let is_hidden = |other: &str, new: &str| {
            profile::compare(other, new).is_lt() && (profile::is_generic(new) || profile::profile_matches(other, new))
        };
        index.matching(new.profile, is_hidden).any(|(_, hidden)| !new.authority.contains(*hidden))
    }

    pub(crate) fn of<'a>(&'a self, entity: Entity<'a>) -> impl Iterator<Item = Grant<'a>> {
        self.0[side(entity)].get(entity.name()).into_iter().flatten().flat_map(move |(r#type, index)| {
            index.iter().map(move |(profile, authority)| Grant {
                r#type: *r#type,
                profile,
                entity,
                authority: *authority,
            })
        })
    }
}
