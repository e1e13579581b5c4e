//! The three steps of CHLAUTH: blocked addresses, maps, and blocked users.

use keelmq_model::Object;

use crate::denial::{quoted, quoted_list};
use crate::rule::{ANY_ADMINISTRATOR, NO_USER, Source, Subject};
use crate::{Caller, Denial, Policy, Principal, Rule};

type Screened<'a> = Result<(), (&'a Rule, Denial)>;

impl Policy {
    /// The record that would decide for a caller, for `DISPLAY CHLAUTH MATCH(RUNCHECK)`.
    pub fn deciding_rule<'a>(&'a self, channel: &'a str, fixed_user: &str, caller: &Caller) -> Option<&'a Object> {
        let warnings = &mut Vec::new();
        if let Err((rule, _)) = self.screen_address(caller, warnings) {
            return Some(rule.record());
        }
        let map = self.map(channel, caller, warnings);
        let user = match map.map(|rule| &rule.source) {
            Some(Source::NoAccess) => return map.map(Rule::record),
            Some(Source::Map(user)) => user,
            _ if self.authentication().is_some_and(|object| object.is("ADOPTCTX", "YES")) => "",
            _ => fixed_user,
        };
        let user = if user.is_empty() { caller.user.as_deref().unwrap_or(fixed_user) } else { user };
        let blocked = self.screen_user(channel, caller, &Principal::user(user), warnings).err();
        blocked.map(|(rule, _)| rule).or(map).map(Rule::record)
    }

    fn screens(&self) -> bool {
        self.manager.is("CHLAUTH", "ENABLED")
    }

    pub(super) fn screen_address(&self, caller: &Caller, warnings: &mut Vec<String>) -> Screened<'_> {
        let Some((rule, items)) = self.rules.address_block(caller).filter(|_| self.screens()) else { return Ok(()) };
        let list = format!("{} ADDRLIST({})", rule.title(), quoted_list(items));
        let denial = Denial::new(format!("{list} blocks the address")).remedied(format!("SET {list} ACTION(REMOVE)"));
        refuse(rule, denial, warnings)
    }

    /// A record that only warns leaves the decision to the next.
    pub(super) fn map<'a>(&'a self, channel: &'a str, caller: &Caller, warnings: &mut Vec<String>) -> Option<&'a Rule> {
        let maps = if self.screens() { self.rules.maps(channel, caller) } else { Vec::new() };
        maps.into_iter().find(|rule| !rule.warns() || refuse(rule, no_access(rule, channel, caller), warnings).is_err())
    }

    /// Only the most specific record counts, for the user that signed in and for the one that it acts as.
    pub(super) fn screen_user<'a>(
        &'a self,
        channel: &'a str,
        caller: &Caller,
        principal: &Principal,
        warnings: &mut Vec<String>,
    ) -> Screened<'a> {
        if !self.screens() || caller.partner.is_some() {
            return Ok(());
        }
        let names = [Some(Principal::user(&principal.name).name), caller.user.clone(), caller.claimed.clone()];
        let is_blocked = |item: &&str| match *item {
            ANY_ADMINISTRATOR => self.is_administrator(principal),
            _ => names.iter().flatten().any(|name| name == item),
        };
        for rule in self.rules.user_blocks(channel) {
            let Subject::BlockedUsers(users) = &rule.subject else { continue };
            let (blocked, mut others): (Vec<_>, Vec<_>) = users.iter().map(String::as_str).partition(is_blocked);
            if !blocked.is_empty() {
                others.extend(others.is_empty().then_some(NO_USER));
                let cause =
                    format!("{} USERLIST({}) blocks {}", rule.title(), quoted_list(blocked), quoted(&principal.name));
                let remedy = format!(
                    "SET CHLAUTH({}) TYPE(BLOCKUSER) USERLIST({}) ACTION(REPLACE)",
                    quoted(channel),
                    quoted_list(others)
                );
                refuse(rule, Denial::new(cause).remedied(remedy), warnings)?;
            }
            // A record that is being tried out must not lift a more generic one.
            if !rule.warns() {
                break;
            }
        }
        Ok(())
    }
}

fn refuse<'a>(rule: &'a Rule, denial: Denial, warnings: &mut Vec<String>) -> Screened<'a> {
    if !rule.warns() {
        return Err((rule, denial));
    }
    warnings.push(format!("but for WARN(YES), {}", denial.rule));
    Ok(())
}

/// A record that refuses by address is often a back-stop for everyone, so the remedy is an exception to it.
pub(super) fn no_access(rule: &Rule, channel: &str, caller: &Caller) -> Denial {
    let exception = |r#type, keyword, value: &str| {
        format!("CHLAUTH({}) TYPE({type}) {keyword}({})", quoted(channel), quoted(value))
    };
    let record = match (&rule.subject, caller) {
        (Subject::Address, Caller { user: Some(user), .. }) => exception("USERMAP", "CLNTUSER", user),
        (Subject::Address, Caller { partner: Some(partner), .. }) => exception("QMGRMAP", "QMNAME", partner),
        (Subject::Address, Caller { address: Some(address), .. }) => {
            exception("ADDRESSMAP", "ADDRESS", &address.to_string())
        }
        _ => rule.title(),
    };
    Denial::new(format!("{} has USERSRC(NOACCESS)", rule.title()))
        .remedied(format!("SET {record} USERSRC(CHANNEL) ACTION(REPLACE)"))
}
