//! Finding the CHLAUTH records that apply to a caller.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::address::AddressPattern;
use crate::profile::{self, Index};
use crate::rule::{Caller, Rule, Subject};

/// What every caller that a record applies to has. One channel may have a record for each of thousands of users.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Clue {
    BlockedAddresses,
    BlockedUsers,
    Address(String),
    Partner(String),
    User(String),
    CommonName(String),
    None,
}

impl Clue {
    pub(crate) fn of(rule: &Rule) -> Self {
        match &rule.subject {
            Subject::BlockedAddresses(_) => Self::BlockedAddresses,
            Subject::BlockedUsers(_) => Self::BlockedUsers,
            Subject::User(user) => Self::User(user.clone()),
            Subject::Partner(name) if !profile::is_generic(name) => Self::Partner(name.clone()),
            Subject::Certificate { subject, .. } if let Some(name) = subject.common_name() => {
                Self::CommonName(name.into())
            }
            _ if rule.address.is_exact() => Self::Address(rule.address.to_string()),
            _ => Self::None,
        }
    }

    fn all_of(caller: &Caller) -> Vec<Self> {
        let common_name = caller.subject.as_ref().and_then(|subject| subject.values("CN").next());
        let clues = [
            Some(Self::None),
            caller.address.map(|address| Self::Address(AddressPattern::from(address).to_string())),
            caller.partner.clone().map(Self::Partner),
            caller.user.clone().or(caller.claimed.clone()).map(Self::User),
            common_name.map(|name| Self::CommonName(name.to_ascii_lowercase())),
        ];
        clues.into_iter().flatten().collect()
    }
}

/// The records of one profile, by name.
type Profile = HashMap<Clue, BTreeMap<String, Rule>>;

fn with<'a>(profile: &'a Profile, clue: &Clue) -> impl Iterator<Item = &'a Rule> + use<'a> {
    profile.get(clue).into_iter().flat_map(BTreeMap::values)
}

#[derive(Debug, Default)]
pub(crate) struct Rules(Index<Profile>);

impl Rules {
    pub(crate) fn set(&mut self, rule: Rule) {
        self.0.entry(rule.profile()).entry(Clue::of(&rule)).or_default().insert(rule.record.name.clone(), rule);
    }

    pub(crate) fn remove(&mut self, rule: &Rule) {
        let (profile, clue) = (self.0.entry(rule.profile()), Clue::of(rule));
        if profile.get_mut(&clue).is_some_and(|rules| rules.remove(&rule.record.name).is_some() && rules.is_empty()) {
            profile.remove(&clue);
        }
        if profile.is_empty() {
            self.0.remove(rule.profile());
        }
    }

    /// The BLOCKADDR record with those of its items that the caller matches, if there are any.
    pub(crate) fn address_block(&self, caller: &Caller) -> Option<(&Rule, Vec<&str>)> {
        let rule = with(self.0.get("*")?, &Clue::BlockedAddresses).next()?;
        let Subject::BlockedAddresses(addresses) = &rule.subject else { return None };
        let matching = addresses.iter().filter(|(_, pattern)| pattern.matches(caller.address));
        Some((rule, matching.map(|(written, _)| written.as_str()).collect::<Vec<_>>()))
            .filter(|found| !found.1.is_empty())
    }

    /// The BLOCKUSER records for a channel, the most specific first.
    pub(crate) fn user_blocks<'a>(&'a self, channel: &'a str) -> Vec<&'a Rule> {
        self.sorted(channel, &[Clue::BlockedUsers], |_| true)
    }

    /// The maps that apply, the one that prevails first.
    pub(crate) fn maps<'a>(&'a self, channel: &'a str, caller: &Caller) -> Vec<&'a Rule> {
        self.sorted(channel, &Clue::all_of(caller), |rule| rule.maps(caller))
    }

    fn sorted<'a>(&'a self, channel: &'a str, clues: &[Clue], wanted: impl Fn(&Rule) -> bool) -> Vec<&'a Rule> {
        let profiles = self.0.matching(channel, profile::channel_profile_matches);
        let candidates = profiles.flat_map(|(_, profile)| clues.iter().flat_map(move |clue| with(profile, clue)));
        let mut rules: Vec<_> = candidates.filter(|rule| wanted(rule)).collect();
        rules.sort_by(|one, other| other.precedence(one));
        rules
    }

    pub(crate) fn of_user(&self, user: &str) -> impl Iterator<Item = &Rule> {
        let clue = Clue::User(user.into());
        self.0.iter().flat_map(move |(_, profile)| with(profile, &clue))
    }
}
