//! One CHLAUTH record.

use std::cmp::Ordering;
use std::net::IpAddr;

use keelmq_model::distinguished::{Name, Pattern};
use keelmq_model::{Object, ObjectKind, check_name, check_principal, fold_user};

use crate::address::{AddressPattern, parse_address};
use crate::denial::quoted;
use crate::profile;

pub(crate) const ANY_ADMINISTRATOR: &str = "*MQADMIN";
/// IBM MQ's name for a user that does not exist.
pub(crate) const NO_USER: &str = "*NOACCESS";

/// What records are matched against.
#[derive(Debug, Default)]
pub struct Caller {
    pub address: Option<IpAddr>,
    pub subject: Option<Name>,
    pub issuer: Option<Name>,
    /// The folded name of a user that has proved who it is.
    pub user: Option<String>,
    /// A folded name with no proof. It can get its caller refused, and nothing else.
    pub claimed: Option<String>,
    pub partner: Option<String>,
}

impl Caller {
    pub fn at(address: &str) -> Self {
        Self { address: parse_address(address), ..Self::default() }
    }
}

/// Whom a record is about.
#[derive(Debug)]
pub(crate) enum Subject {
    BlockedAddresses(Vec<(String, AddressPattern)>),
    BlockedUsers(Vec<String>),
    Address,
    Partner(String),
    User(String),
    Certificate { subject: Pattern, issuer: Option<Pattern> },
}

#[derive(Debug, PartialEq)]
pub(crate) enum Source {
    Map(String),
    NoAccess,
    Channel,
}

/// A record that makes sense.
#[derive(Debug)]
pub struct Rule {
    pub(crate) record: Object,
    pub(crate) subject: Subject,
    pub(crate) address: AddressPattern,
    pub(crate) source: Source,
}

impl Rule {
    /// The attributes that a type of record may have, beyond TYPE and DESCR. It needs the first.
    pub fn attributes(r#type: &str) -> &'static [&'static str] {
        match r#type {
            "BLOCKADDR" => &["ADDRLIST", "WARN"],
            "BLOCKUSER" => &["USERLIST", "WARN"],
            "QMGRMAP" => &["QMNAME", "ADDRESS", "USERSRC", "MCAUSER", "WARN"],
            "USERMAP" => &["CLNTUSER", "ADDRESS", "USERSRC", "MCAUSER", "WARN", "CHCKCLNT"],
            "SSLPEERMAP" => &["SSLPEER", "SSLCERTI", "ADDRESS", "USERSRC", "MCAUSER", "WARN", "CHCKCLNT"],
            _ => &["ADDRESS", "USERSRC", "MCAUSER", "WARN", "CHCKCLNT"],
        }
    }

    /// Reads whom a record is about, which is all that its removal needs, and gives the record its name.
    pub fn new(record: Object) -> Result<Self, String> {
        let text = |keyword| record.text(keyword).trim();
        let needed = Self::attributes(text("TYPE"))[0];
        if text(needed).is_empty() {
            return Err(format!("TYPE({}) needs {needed}", text("TYPE")));
        }
        let pattern = |keyword| Pattern::parse(text(keyword)).map_err(|invalid| format!("in {keyword}, {invalid}"));
        let subject = match text("TYPE") {
            "BLOCKADDR" if text("CHLAUTH") != "*" => return Err("TYPE(BLOCKADDR) applies to CHLAUTH('*') only".into()),
            "BLOCKADDR" => {
                let addresses = record.list(needed).map(|item| Ok((item.into(), AddressPattern::parse(item)?)));
                Subject::BlockedAddresses(addresses.collect::<Result<_, String>>()?)
            }
            "BLOCKUSER" => Subject::BlockedUsers(record.list(needed).map(blocked_user).collect::<Result<_, _>>()?),
            "QMGRMAP" => {
                check_name(&text(needed).replace('*', "_")).map_err(|cause| format!("in QMNAME, {cause}"))?;
                Subject::Partner(text(needed).into())
            }
            "USERMAP" => {
                ObjectKind::User.check_name(text(needed)).map_err(|cause| format!("in CLNTUSER, {cause}"))?;
                Subject::User(fold_user(text(needed)))
            }
            "SSLPEERMAP" => {
                let issuer = (!text("SSLCERTI").is_empty()).then(|| pattern("SSLCERTI")).transpose()?;
                Subject::Certificate { subject: pattern(needed)?, issuer }
            }
            _ => Subject::Address,
        };
        let address = match text("ADDRESS") {
            "" => AddressPattern::default(),
            address => AddressPattern::parse(address)?,
        };
        let source = match (&subject, text("USERSRC")) {
            (Subject::BlockedAddresses(_) | Subject::BlockedUsers(_), _) | (_, "NOACCESS") => Source::NoAccess,
            (_, "CHANNEL") => Source::Channel,
            _ => Source::Map(fold_user(text("MCAUSER"))),
        };
        let mut rule = Self { record, subject, address, source };
        rule.record.name = format!("{}{} {}", Self::prefix(rule.profile(), rule.r#type()), rule.address, rule.whom());
        Ok(rule)
    }

    /// Checks what the record does.
    pub fn check_effect(&self) -> Result<(), String> {
        let has_user = !self.record.text("MCAUSER").is_empty();
        let cause = match &self.source {
            Source::Map(user) if user.is_empty() => "USERSRC(MAP), which is the default, needs MCAUSER",
            Source::NoAccess | Source::Channel if has_user => "MCAUSER needs USERSRC(MAP)",
            Source::Map(_) | Source::Channel if self.warns() => "WARN(YES) needs USERSRC(NOACCESS)",
            _ => return Ok(()),
        };
        Err(cause.into())
    }

    /// How the names of all the records of one profile and type start.
    pub fn prefix(profile: &str, r#type: &str) -> String {
        format!("{profile} {type} ")
    }

    pub fn record(&self) -> &Object {
        &self.record
    }

    /// The list of a block record, with each item in the one form that all the ways to write it share.
    pub fn blocked(&self) -> Vec<String> {
        match &self.subject {
            Subject::BlockedAddresses(addresses) => addresses.iter().map(|address| address.1.to_string()).collect(),
            Subject::BlockedUsers(users) => users.clone(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn profile(&self) -> &str {
        self.record.text("CHLAUTH")
    }

    pub(crate) fn r#type(&self) -> &str {
        self.record.text("TYPE")
    }

    pub(crate) fn warns(&self) -> bool {
        self.record.is("WARN", "YES")
    }

    fn whom(&self) -> String {
        match &self.subject {
            Subject::Partner(name) | Subject::User(name) => name.clone(),
            Subject::Certificate { subject, issuer: None } => subject.to_string(),
            // A pattern has no bare semicolon.
            Subject::Certificate { subject, issuer: Some(issuer) } => format!("{subject} ;{issuer}"),
            _ => String::new(),
        }
    }

    /// Whether this is a map, and applies to the caller.
    pub(crate) fn maps(&self, caller: &Caller) -> bool {
        let fits = |pattern: &Pattern, name: &Option<Name>| name.as_ref().is_some_and(|name| pattern.matches(name));
        self.address.matches(caller.address)
            && match &self.subject {
                Subject::BlockedAddresses(_) | Subject::BlockedUsers(_) => false,
                Subject::Address => true,
                Subject::Partner(profile) => {
                    caller.partner.as_ref().is_some_and(|name| profile::channel_profile_matches(profile, name))
                }
                Subject::User(user) => {
                    caller.user.as_ref() == Some(user)
                        || (self.source == Source::NoAccess && caller.claimed.as_ref() == Some(user))
                }
                Subject::Certificate { subject, issuer } => {
                    fits(subject, &caller.subject) && issuer.as_ref().is_none_or(|issuer| fits(issuer, &caller.issuer))
                }
            }
    }

    /// Of two maps that apply, the greater prevails.
    pub(crate) fn precedence(&self, other: &Self) -> Ordering {
        let rank = |rule: &Self| match rule.subject {
            Subject::Certificate { .. } => 2,
            Subject::User(_) | Subject::Partner(_) => 1,
            _ => 0,
        };
        let certificate = |rule: &Self| match &rule.subject {
            Subject::Certificate { subject, issuer } => {
                Some((subject.specificity(), issuer.as_ref().map(Pattern::specificity)))
            }
            _ => None,
        };
        profile::compare(self.profile(), other.profile())
            .then_with(|| rank(self).cmp(&rank(other)))
            .then_with(|| match (&self.subject, &other.subject) {
                (Subject::Partner(one), Subject::Partner(other)) => profile::compare(one, other),
                _ => certificate(self).cmp(&certificate(other)),
            })
            .then_with(|| self.address.specificity().cmp(&other.address.specificity()))
            .then_with(|| (self.source == Source::NoAccess).cmp(&(other.source == Source::NoAccess)))
            .then_with(|| self.record.name.cmp(&other.record.name))
    }

    /// The parameters that tell this record from all others.
    pub(crate) fn title(&self) -> String {
        let given = ["SSLPEER", "SSLCERTI", "CLNTUSER", "QMNAME", "ADDRESS"]
            .into_iter()
            .map(|keyword| (keyword, self.record.text(keyword)))
            .filter(|(_, value)| !value.is_empty());
        let start = format!("CHLAUTH({}) TYPE({})", quoted(self.profile()), self.r#type());
        given.fold(start, |title, (keyword, value)| format!("{title} {keyword}({})", quoted(value)))
    }
}

fn blocked_user(item: &str) -> Result<String, String> {
    match [ANY_ADMINISTRATOR, NO_USER].into_iter().find(|word| word.eq_ignore_ascii_case(item)) {
        Some(word) => Ok(word.into()),
        None => check_principal(item).map(|()| fold_user(item)).map_err(|cause| format!("in USERLIST, {cause}")),
    }
}
