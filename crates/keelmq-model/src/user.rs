//! The names of users and groups.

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
