//! The names of users and groups, and the hashes of their passwords.

use std::ops::RangeInclusive;

use crate::limits::{HASH_KIB, HASH_WORK};

/// The group of administrators, and a user that is always in it.
pub const ADMINISTRATORS: &str = "mqm";
/// The group that every partner queue manager is in.
pub const PARTNERS: &str = "qmgrs";
/// Before a partner's name, this makes the user that it acts as. No USER can have such a name.
pub const PARTNER_PREFIX: &str = "qmgr:";
const LONGEST: usize = 64;

/// A user or group as it is stored. MQSC folds what is not quoted, so case means nothing, except in a partner's name.
pub fn fold_user(name: &str) -> String {
    match name.split_at_checked(PARTNER_PREFIX.len()) {
        Some((prefix, partner)) if prefix.eq_ignore_ascii_case(PARTNER_PREFIX) => format!("{PARTNER_PREFIX}{partner}"),
        _ => name.to_ascii_lowercase(),
    }
}

/// Checks the name of a user, a group, or a partner as a user.
pub fn check_principal(name: &str) -> Result<(), String> {
    fold_user(name).strip_prefix(PARTNER_PREFIX).map_or_else(|| check_user(name), crate::check_name)
}

pub(crate) fn check_user(name: &str) -> Result<(), String> {
    crate::name::check_characters(name, LONGEST, ". _ - @ $")
}

/// Checks that a `PWHASH` is one that a password can match. The error repeats none of it.
pub fn check_password_hash(text: &str) -> Result<(), String> {
    let malformed = || "PWHASH takes a hash such as '$argon2id$v=19$m=19456,t=2,p=1$SALT$HASH', in quotes".to_owned();
    let ["", "argon2id", "v=19" | "v=16", costs, salt, hash] = text.split('$').collect::<Vec<_>>()[..] else {
        return Err(malformed());
    };
    let mut costs = costs.split(',');
    let [Some(memory), Some(passes), Some(lanes)] = ["m=", "t=", "p="].map(|name| {
        let digits = costs.next()?.strip_prefix(name).filter(|digits| !digits.starts_with(['0', '+']))?;
        digits.parse::<u32>().ok().map(u64::from)
    }) else {
        return Err(malformed());
    };
    if costs.next().is_some() || memory < 8 * lanes {
        return Err(malformed());
    }
    if !is_base64_of(salt, 8..=48) || !is_base64_of(hash, 10..=64) {
        return Err("PWHASH needs a salt of 8 to 48 bytes and a hash of 10 to 64, in Base64 with no padding".into());
    }
    if memory > HASH_KIB.into() || memory * passes > HASH_WORK {
        return Err(format!("PWHASH costs too much to check: m is at most {HASH_KIB}, and m times t {HASH_WORK}"));
    }
    Ok(())
}

fn is_base64_of(text: &str, bytes: RangeInclusive<usize>) -> bool {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/".contains(&byte);
    text.bytes().all(is_digit) && text.len() % 4 != 1 && bytes.contains(&(text.len() * 3 / 4))
}
