//! What a principal may do to an object.

use keelmq_model::attributes::BASE_TOPIC;
use keelmq_model::{ADMINISTRATORS, CLASS_PROFILE, ObjectKind, check_name, check_principal};

use crate::denial::{quoted, quoted_list};
use crate::{Authority, Denial, Entity, Grant, ObjectType, Policy, Principal, QUEUE_MANAGER_PROFILE};

fn profile_of(r#type: ObjectType, name: &str) -> &str {
    if r#type == ObjectType::QueueManager { QUEUE_MANAGER_PROFILE } else { name }
}

impl Policy {
    /// All that the principal may do to an object, which need not exist. The queue manager's name is ignored.
    pub fn held(&self, principal: &Principal, r#type: ObjectType, name: &str) -> Authority {
        if principal.trusted { Authority::EVERY } else { self.held_by(Entity::User(&principal.name), r#type, name) }
    }

    /// The union, over an entity and its groups, of each one's most specific record.
    pub fn held_by(&self, entity: Entity, r#type: ObjectType, name: &str) -> Authority {
        let own = |entity| {
            if entity == Entity::Group(ADMINISTRATORS) {
                return Authority::EVERY;
            }
            let class = self.grants.exact(entity, r#type, CLASS_PROFILE).unwrap_or_default() & Authority::CRT;
            self.grants
                .deciding(entity, r#type, profile_of(r#type, name))
                .map_or(class, |grant| grant.authority | class)
        };
        self.entities(entity).map(own).fold(Authority::NONE, |all, own| all | own).with_implied()
    }

    /// The union over the topic objects at and above a topic string, or above the first wildcard in it.
    pub fn held_on_topic(&self, principal: &Principal, topic: &str) -> Authority {
        let held = self.topic_objects_above(topic).map(|object| self.held(principal, ObjectType::Topic, object));
        held.fold(Authority::NONE, |all, held| all | held)
    }

    pub fn permits(
        &self,
        principal: &Principal,
        r#type: ObjectType,
        name: &str,
        needed: Authority,
    ) -> Result<(), Denial> {
        match needed - self.held(principal, r#type, name) {
            Authority::NONE => Ok(()),
            lacking => Err(self.lack(principal, r#type, profile_of(r#type, name), lacking)),
        }
    }

    pub fn permits_topic(&self, principal: &Principal, topic: &str, needed: Authority) -> Result<(), Denial> {
        let lacking = needed - self.held_on_topic(principal, topic);
        if lacking == Authority::NONE {
            return Ok(());
        }
        let nearest = self.topic_objects_above(topic).next().unwrap_or(BASE_TOPIC);
        let mut denial = self.lack(principal, ObjectType::Topic, nearest, lacking);
        denial.rule += &format!(", and that is the nearest topic object to {}", quoted(&format!("{topic:.128}")));
        if nearest == BASE_TOPIC {
            denial.rule += " (it covers every topic: define a TOPIC to grant less)";
        }
        Err(denial)
    }

    /// `what` follows "only an administrator may".
    pub fn require_administrator(&self, principal: &Principal, what: &str) -> Result<(), Denial> {
        if self.is_administrator(principal) {
            return Ok(());
        }
        let name = quoted(&principal.name);
        let user = self.users.get(&principal.name);
        let groups = quoted_list(user.into_iter().flat_map(|user| user.list("GROUPS")).chain([ADMINISTRATORS]));
        let remedy = format!("{} USER({name}) GROUPS({groups})", if user.is_some() { "ALTER" } else { "DEFINE" });
        let denial =
            Denial::new(format!("only an administrator may {what}, and {name} is not in the group {ADMINISTRATORS}"));
        Err(denial.remedied(ObjectKind::User.check_name(&principal.name).ok().map(|()| remedy)))
    }

    /// The nearest first.
    fn topic_objects_above<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = &'a str> {
        // A wildcard reaches past any object whose string merely looks the same.
        let wildcard = topic.find(['#', '+', '*', '?']);
        let literal = &topic[..wildcard.unwrap_or(topic.len())];
        let parents = literal.rmatch_indices('/').map(|(end, _)| &literal[..end]);
        let strings = wildcard.is_none().then_some(topic).into_iter().chain(parents);
        strings.filter_map(|string| self.topic_objects.get(string)).map(String::as_str).chain([BASE_TOPIC])
    }

    fn lack(&self, principal: &Principal, r#type: ObjectType, name: &str, lacking: Authority) -> Denial {
        let (user, word) = (Entity::User(&principal.name), r#type.word());
        let deciding: Vec<_> =
            self.entities(user).filter_map(|entity| self.grants.deciding(entity, r#type, name)).collect();
        let written = |Grant { profile, entity, authority, .. }: &Grant| {
            format!("PROFILE({}) {}({}) has {authority}", quoted(profile), entity.word(), quoted(entity.name()))
        };
        let records = match deciding.is_empty() {
            true => "no authority record applies".into(),
            false => deciding.iter().map(written).collect::<Vec<_>>().join(" and "),
        };
        let (object, profile) = match r#type {
            ObjectType::QueueManager => ("the queue manager".into(), String::new()),
            _ => (format!("{word} {}", quoted(&format!("{name:.64}"))), format!("PROFILE({}) ", quoted(name))),
        };
        // A new record hides the user's more generic one, so it repeats what that gives.
        let kept = deciding.iter().find(|grant| grant.entity == user).map_or(Authority::NONE, |grant| grant.authority);
        let user = quoted(&principal.name);
        let remedy = format!("SET AUTHREC {profile}OBJTYPE({word}) PRINCIPAL({user}) AUTHADD({})", kept | lacking);
        let can_be_granted =
            check_name(name).and(check_principal(&principal.name)).is_ok() && r#type.applicable().contains(lacking);
        Denial::new(format!("{user} lacks {lacking} on {object}: {records}")).remedied(can_be_granted.then_some(remedy))
    }
}
