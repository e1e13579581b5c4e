//! Passwords. They end at the doors: the engine sees only hashes, and whether one matched.

mod checker;
mod recent;
mod throttle;

use argon2::{ARGON2ID_IDENT, Argon2, Params, PasswordHash, PasswordHasher, PasswordVerifier};
use keelmq_model::limits::{HASH_KIB, HASH_WORK};
use keelmq_model::value::Value as Content;
use keelmq_model::{Command, ObjectKind, Value};

pub(crate) use checker::{Attempt, Busy, Passwords, Verdict};

const PASSWORD: &str = "PASSWORD";
const HASH: &str = "PWHASH";
/// No password matches it, and finding that out takes as long as with a hash of ours.
const DECOY: &str = "$argon2id$v=19$m=19456,t=2,p=1$AAAAAAAAAAAAAAAAAAAAAA$AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";

pub type Salt = [u8; 16];

#[derive(Debug, thiserror::Error)]
#[error("cannot hash a password: {0}")]
pub struct HashError(String);

/// Takes tens of milliseconds, and 19 MiB.
pub fn hash(password: &str) -> Result<String, HashError> {
    let mut salt = Salt::default();
    getrandom::fill(&mut salt).map_err(|error| HashError(format!("no random numbers: {error}")))?;
    hash_with_salt(password, &salt)
}

/// For members that must each come to the same hash. No two users may share a salt.
pub fn hash_with_salt(password: &str, salt: &Salt) -> Result<String, HashError> {
    let hash = Argon2::default().hash_password_with_salt(password.as_bytes(), salt);
    hash.map(|hash| hash.to_string()).map_err(|error| HashError(error.to_string()))
}

pub fn has_password(command: &Command) -> bool {
    command.attributes.contains_key(PASSWORD)
}

/// Replaces a user's PASSWORD with its PWHASH. Any other PASSWORD is blanked, for the engine to judge the command.
pub fn conceal(command: &mut Command, hash: impl FnOnce(&str) -> Result<String, HashError>) -> Result<(), HashError> {
    let text = |text| Value { value: Some(Content::Text(text)) };
    let Some(given) = command.attributes.remove(PASSWORD) else { return Ok(()) };
    match given.value {
        Some(Content::Text(password))
            if command.kind() == ObjectKind::User && !command.attributes.contains_key(HASH) =>
        {
            let hash = if password.trim().is_empty() { String::new() } else { hash(&password)? };
            command.attributes.insert(HASH.into(), text(hash))
        }
        _ => command.attributes.insert(PASSWORD.into(), text(String::new())),
    };
    Ok(())
}

/// Takes the usual time even without a hash that can be used.
fn matches(password: &str, stored: &str) -> bool {
    let usable = PasswordHash::new(stored).ok().filter(is_affordable);
    let verified = match &usable {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), hash),
        None => Argon2::default().verify_password(password.as_bytes(), DECOY),
    };
    std::hint::black_box(verified).is_ok() && usable.is_some()
}

fn is_affordable(hash: &PasswordHash) -> bool {
    let is_cheap = |it: Params| it.m_cost() <= HASH_KIB && u64::from(it.m_cost()) * u64::from(it.t_cost()) <= HASH_WORK;
    hash.algorithm == ARGON2ID_IDENT && Params::try_from(hash).is_ok_and(is_cheap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_password_matches_its_hash_and_the_decoy_costs_as_much() {
        let stored = hash("right").unwrap();
        assert_eq!([matches("right", &stored), matches("wrong", &stored), matches("", "")], [true, false, false]);
        let shape = |hash| PasswordHash::new(hash).map(|hash| Params::try_from(&hash).unwrap()).unwrap();
        assert_eq!(shape(DECOY), shape(&stored));
    }

    #[test]
    fn a_hash_that_would_exhaust_the_member_matches_nothing() {
        for cost in ["m=4294967295,t=2", "m=65537,t=1", "m=19456,t=4294967295"] {
            let stored = DECOY.replace("m=19456,t=2", cost);
            assert!(!is_affordable(&PasswordHash::new(&stored).unwrap()), "{cost}");
            assert!(!matches("any", &stored), "{cost}");
        }
    }

    #[test]
    fn no_command_keeps_its_password() {
        let concealed = |kind: ObjectKind, attributes: &[(&str, &str)]| {
            let entry =
                |(key, text): &(&str, &str)| ((*key).into(), Value { value: Some(Content::Text((*text).into())) });
            let attributes = attributes.iter().map(entry).collect();
            let mut command = Command { kind: kind.into(), attributes, ..Command::default() };
            conceal(&mut command, |password| Ok(password.len().to_string())).unwrap();
            let shown = command.attributes.into_iter().map(|(key, value)| format!("{key}={:?}", value.value.unwrap()));
            shown.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(concealed(ObjectKind::User, &[(PASSWORD, "secret")]), r#"PWHASH=Text("6")"#);
        assert_eq!(concealed(ObjectKind::User, &[(PASSWORD, " ")]), r#"PWHASH=Text("")"#);
        assert_eq!(
            concealed(ObjectKind::User, &[(PASSWORD, "secret"), (HASH, "x")]),
            r#"PASSWORD=Text("") PWHASH=Text("x")"#
        );
        assert_eq!(concealed(ObjectKind::SenderChannel, &[(PASSWORD, "secret")]), r#"PASSWORD=Text("")"#);
    }
}
