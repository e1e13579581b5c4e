use std::collections::BTreeMap;

use fastrand::Rng;
use keelmq_model::{CLASS_PROFILE, Object, ObjectKind};

use super::{for_seeds, object, pick, policy_of};
use crate::profile::compare;
use crate::{Audience, Authority, Entity, Grant, ObjectType, Principal, channel_profile_matches, profile_matches};

const ANN: Entity = Entity::User("ann");
const STAFF: Entity = Entity::Group("staff");

fn grant(entity: Entity, r#type: ObjectType, profile: &str, authority: Authority) -> Object {
    Grant { r#type, profile, entity, authority }.record()
}

fn ann() -> Object {
    object(ObjectKind::User, "ann", "GROUPS=staff")
}

fn dotted(random: &mut Rng, parts: &[&str]) -> String {
    (0..random.usize(1..4)).map(|_| pick(random, parts)).collect::<Vec<_>>().join(".")
}

fn any_name(random: &mut Rng) -> String {
    dotted(random, &["A", "B", "AB", "ABA"])
}

fn any_profile(random: &mut Rng) -> String {
    let profiles = std::iter::repeat_with(|| dotted(random, &["A", "B", "AB", "*", "**", "?", "A*", "*A", "A?"]));
    { profiles }.find(|profile| ObjectKind::AuthorityRecord.check_name(profile).is_ok()).unwrap()
}

/// Tries every way to share the name among the wildcards.
fn model_matches(profile: &[&str], name: &[&str]) -> bool {
    fn part(pattern: &[u8], text: &[u8]) -> bool {
        match pattern {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|taken| part(rest, &text[taken..])),
            [first, rest @ ..] => text.first().is_some_and(|it| [*it, b'?'].contains(first)) && part(rest, &text[1..]),
        }
    }
    match profile {
        [] => name.is_empty(),
        ["**", rest @ ..] => (0..=name.len()).any(|taken| model_matches(rest, &name[taken..])),
        [first, rest @ ..] => {
            name.first().is_some_and(|it| part(first.as_bytes(), it.as_bytes())) && model_matches(rest, &name[1..])
        }
    }
}

#[test]
fn a_star_crosses_dots_only_in_a_channel_profile() {
    assert_eq!(["A", "A.B", "A.B.C", "AB"].map(|name| profile_matches("A.**", name)), [true, true, true, false]);
    assert_eq!(["A", "A.B", "A.B.C"].map(|name| profile_matches("A.*", name)), [false, true, false]);
    assert_eq!(["A", "A.B", "A.B.C"].map(|name| channel_profile_matches("A.*", name)), [false, true, true]);
}

#[test]
fn profiles_match_as_a_search_of_every_split_does() {
    for_seeds(5000, |seed, random| {
        let (profile, name) = (any_profile(random), any_name(random));
        let [parts, wanted] = [&profile, &name].map(|text| text.split('.').collect::<Vec<_>>());
        assert_eq!(profile_matches(&profile, &name), model_matches(&parts, &wanted), "seed {seed}: {profile} {name}");
    });
}

#[test]
fn from_the_left_a_character_beats_a_wildcard() {
    let order = ["**", "*.CD", "A*.CD", "A?.CD", "AB.**", "AB.*", "AB.?D", "AB.C*", "AB.C?", "AB.CD"];
    assert!(order.is_sorted_by(|one, other| compare(one, other).is_lt()));
}

#[test]
fn a_user_has_the_union_of_its_own_and_its_groups_most_specific_records() {
    let queue = |entity, profile, authority| grant(entity, ObjectType::Queue, profile, authority);
    let policy = policy_of(&[
        ann(),
        queue(ANN, "APP.**", Authority::GET | Authority::PUT),
        queue(ANN, "APP.SECRET", Authority::NONE),
        queue(STAFF, "**", Authority::SETID),
        queue(STAFF, CLASS_PROFILE, Authority::CRT | Authority::DLT),
    ]);
    let held = |user, name| policy.held(&Principal::user(user), ObjectType::Queue, name).to_string();
    assert_eq!(held("ANN", "APP.IN"), "CRT,GET,PUT,PASSID,SETID");
    assert_eq!(held("ann", "APP.SECRET"), "CRT,PASSID,SETID");
    assert_eq!(held("staff", "APP.IN"), "NONE");
    assert_eq!(policy.held(&Principal::user("ann"), ObjectType::Topic, "APP.IN"), Authority::NONE);
}

#[test]
fn a_topic_inherits_from_whole_levels_above_its_first_wildcard() {
    let topics = [("NEWS", "news"), ("SPORT", "news/sport"), ("ODD", "+")];
    let mut objects = Vec::from(topics.map(|(name, text)| object(ObjectKind::Topic, name, "").with("TOPICSTR", text)));
    let grants = [("NEWS", Authority::SUB), ("SPORT", Authority::PUB), ("ODD", Authority::SUB)];
    objects.extend(grants.map(|(name, authority)| grant(ANN, ObjectType::Topic, name, authority)));
    let policy = policy_of(&objects);
    let held = ["news", "news/sport/x", "news/#", "news/sport*", "newsletter", "+", "+/x"]
        .map(|topic| policy.held_on_topic(&Principal::user("ann"), topic).to_string());
    assert_eq!(held, ["SUB", "SUB,PUB", "SUB", "SUB", "NONE", "NONE", "NONE"]);
}

#[test]
fn a_list_of_authorities_has_only_what_its_type_takes() {
    let parsed = |list, r#type| Authority::parse(list, r#type).map(|it| it.to_string());
    assert_eq!(parsed("ALL", ObjectType::Channel).unwrap(), "CHG,DLT,DSP,CTRL,CTRLX");
    assert_eq!(parsed("ALLMQI", ObjectType::Process).unwrap(), "INQ,SET");
    assert_eq!(parsed("ALLADM,PUT", ObjectType::Queue).unwrap(), "CHG,CLR,DLT,DSP,PUT");
    assert!(parsed("PUT", ObjectType::Topic).unwrap_err().contains("and not PUT"));
}

#[test]
fn the_index_follows_changes_and_whoever_loses_by_one_is_in_its_audience() {
    for_seeds(200, |seed, random| {
        let (mut policy, mut records) = (policy_of(&[ann()]), BTreeMap::new());
        let names: Vec<_> = (0..20).map(|_| any_name(random)).collect();
        let mut before = vec![Authority::NONE; names.len()];
        for _ in 0..25 {
            let (index, profile) = (random.usize(..2), any_profile(random));
            let authority = pick(random, &[Authority::NONE, Authority::GET, Authority::GET | Authority::PUT]);
            let record = grant([ANN, STAFF][index], ObjectType::Queue, &profile, authority);
            let audience = if random.u8(..4) == 0 && records.remove(&(index, profile.clone())).is_some() {
                policy.remove(&record);
                Audience::of_removing(&record)
            } else {
                records.insert((index, profile), authority);
                let audience = Audience::of_setting(&record, &policy);
                policy.set(&record);
                audience
            };
            for (name, before) in names.iter().zip(&mut before) {
                let own = |entity| {
                    let matching = records.iter().filter(|(key, _)| key.0 == entity && profile_matches(&key.1, name));
                    matching.max_by(|one, other| compare(&one.0.1, &other.0.1)).map_or(Authority::NONE, |it| *it.1)
                };
                let held = policy.held(&Principal::user("ann"), ObjectType::Queue, name);
                assert_eq!(held, own(0) | own(1), "seed {seed}: {name}");
                assert!(held.contains(std::mem::replace(before, held)) || audience.is_some(), "seed {seed}: {name}");
            }
        }
    });
}

#[test]
fn a_record_that_only_adds_has_no_audience() {
    let queue = |profile, authority| grant(ANN, ObjectType::Queue, profile, authority);
    let policy = policy_of(&[queue("APP.**", Authority::GET), queue("Q1", Authority::GET)]);
    let both = Authority::GET | Authority::PUT;
    for record in [queue("Q10", Authority::PUT), queue("Q1", both), queue("APP.X", both), queue("**", Authority::PUT)] {
        assert_eq!(Audience::of_setting(&record, &policy), None, "{}", record.name);
    }
    assert_eq!(Audience::of_setting(&queue("APP.X", Authority::PUT), &policy), Some(Audience::User("ann".into())));
}
