//! Generic names: what they match, which is the most specific, and an index of them.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use foldhash::HashMap;

/// In an authority profile `?` is one character and `*` any number, between two dots. `**` is any number of parts.
pub fn profile_matches(profile: &str, name: &str) -> bool {
    let (mut patterns, mut parts) = (profile.split('.'), name.split('.'));
    let fits = |pattern, part: Option<&str>| part.is_some_and(|part| channel_profile_matches(pattern, part));
    while let Some(pattern) = patterns.next() {
        if pattern == "**" {
            return patterns.rev().all(|pattern| fits(pattern, parts.next_back()));
        }
        if !fits(pattern, parts.next()) {
            return false;
        }
    }
    parts.next().is_none()
}

/// In a CHLAUTH record, `*` crosses dots.
pub fn channel_profile_matches(profile: &str, name: &str) -> bool {
    let (mut pattern, mut rest) = (profile.as_bytes(), name.as_bytes());
    // Only the latest star ever needs to take more.
    let mut retry: Option<(&[u8], &[u8])> = None;
    loop {
        match (pattern, rest, retry) {
            ([b'*', after @ ..], ..) => (pattern, retry) = (after, Some((after, rest))),
            ([], [], _) => return true,
            ([wanted, after @ ..], [byte, more @ ..], _) if wanted == byte || *wanted == b'?' => {
                (pattern, rest) = (after, more);
            }
            (.., Some((after, [_, more @ ..]))) => (pattern, rest, retry) = (after, more, Some((after, more))),
            _ => return false,
        }
    }
}

pub(crate) fn is_generic(profile: &str) -> bool {
    profile.contains(['*', '?'])
}

/// Greater is more specific. From the left, a character beats `?`, which beats `*`, which beats `**`.
pub(crate) fn compare(one: &str, other: &str) -> Ordering {
    fn ranks(profile: &str) -> impl Iterator<Item = u8> {
        let bytes = profile.as_bytes();
        (0..=bytes.len()).map(move |index| match bytes[index..] {
            [b'*', b'*', ..] => 0,
            [b'*', ..] => 1,
            [] => 2,
            [b'?', ..] => 3,
            _ => 4,
        })
    }
    is_generic(other).cmp(&is_generic(one)).then_with(|| ranks(one).cmp(ranks(other))).then_with(|| one.cmp(other))
}

/// Values by profile, grouped by what comes before the first wildcard. A search reads only the groups that start its
/// name.
#[derive(Debug)]
pub(crate) struct Index<T>(HashMap<String, BTreeMap<String, T>>);

impl<T> Default for Index<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

fn stem(profile: &str) -> &str {
    // `A.**` matches `A`.
    profile.split(['*', '?']).next().unwrap_or_default().trim_end_matches('.')
}

impl<T> Index<T> {
    pub(crate) fn entry(&mut self, profile: &str) -> &mut T
    where
        T: Default,
    {
        self.0.entry(stem(profile).into()).or_default().entry(profile.into()).or_default()
    }

    pub(crate) fn get(&self, profile: &str) -> Option<&T> {
        self.0.get(stem(profile))?.get(profile)
    }

    pub(crate) fn remove(&mut self, profile: &str) {
        let Some(group) = self.0.get_mut(stem(profile)) else { return };
        group.remove(profile);
        if group.is_empty() {
            self.0.remove(stem(profile));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &T)> {
        self.0.values().flatten().map(|(profile, value)| (profile.as_str(), value))
    }

    /// In no order.
    pub(crate) fn matching(&self, name: &str, matches: fn(&str, &str) -> bool) -> impl Iterator<Item = (&str, &T)> {
        const LONGEST_PROFILE: usize = 48;
        let groups = (0..=name.len().min(LONGEST_PROFILE)).filter_map(move |end| self.0.get(name.get(..end)?));
        groups.flatten().map(|(profile, value)| (profile.as_str(), value)).filter(move |found| matches(found.0, name))
    }
}
