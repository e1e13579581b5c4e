//! Who may come in by a channel, and as whom.

mod screening;

use keelmq_model::distinguished::{Name, Pattern};
use keelmq_model::{Object, ObjectKind, PARTNER_PREFIX, PasswordCheck, Proof, Standing, fold_user};

use crate::denial::quoted;
use crate::rule::{Source, Subject};
use crate::{Audience, Authority, Caller, Denial, ObjectType, Policy, Principal, Rule};

/// A claimed name is kept to this many characters.
const CLAIM: usize = 64;

/// Who the other end says that it is.
#[derive(Clone, Copy, Debug)]
pub enum Claim<'a> {
    User(&'a str),
    QueueManager(&'a str),
}

#[derive(Clone, Copy)]
pub struct Applicant<'a> {
    pub channel: &'a Object,
    /// An IP address, with no port.
    pub address: &'a str,
    pub claim: Claim<'a>,
    pub proof: &'a Proof,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Admission {
    pub principal: Principal,
    /// Who was proven, before any map: a user, `qmgr:NAME`, a certificate's subject, `local:CLAIM` or `operator:`.
    pub identity: String,
    /// The records with `WARN(YES)` that would have refused.
    pub warnings: Vec<String>,
    /// A change for any other audience, but everyone, takes nothing from it.
    pub audiences: Vec<Audience>,
}

/// Checks what a channel asks of TLS. The end that dials needs only this.
pub fn check_transport(channel: &Object, proof: &Proof) -> Result<(), Denial> {
    let (has_cipher, wanted) = (!channel.text("SSLCIPH").is_empty(), channel.text("SSLPEER"));
    let (cause, change) = match proof.standing() {
        Standing::Operator => return Ok(()),
        Standing::Local if has_cipher => ("has SSLCIPH, and this member has no certificate".into(), "SSLCIPH(' ')"),
        _ if has_cipher && channel.is("SSLCAUTH", "REQUIRED") && proof.subject.is_empty() => {
            ("has SSLCAUTH(REQUIRED), and the caller gave no certificate".into(), "SSLCAUTH(OPTIONAL)")
        }
        _ if !wanted.is_empty() && !subject_matches(wanted, &proof.subject) => {
            let given = if proof.subject.is_empty() { "missing".into() } else { quoted(&proof.subject) };
            (format!("has SSLPEER({}), and the other end's certificate is {given}", quoted(wanted)), "SSLPEER(' ')")
        }
        _ => return Ok(()),
    };
    let name = quoted(&channel.name);
    let remedy = format!("ALTER CHANNEL({name}) CHLTYPE({}) {change}", channel.text("CHLTYPE"));
    Err(Denial::new(format!("channel {name} {cause}")).remedied(remedy))
}

fn subject_matches(pattern: &str, subject: &str) -> bool {
    Pattern::parse(pattern).is_ok_and(|pattern| Name::parse(subject).is_ok_and(|name| pattern.matches(&name)))
}

impl Policy {
    /// The same applicant gets the same answer until the policy or the channel changes.
    pub fn admit(&self, applicant: &Applicant) -> Result<Admission, Denial> {
        let Applicant { channel, proof, .. } = *applicant;
        let mut warnings = Vec::new();
        if proof.standing() == Standing::Operator {
            let (principal, identity) = (Principal::operator(), "operator:".into());
            return Ok(Admission { principal, identity, warnings, audiences: Vec::new() });
        }
        let mut caller = Caller::at(applicant.address);
        self.screen_address(&caller, &mut warnings).map_err(|refused| refused.1)?;
        check_transport(channel, proof)?;
        self.identify(applicant, &mut caller)?;
        let map = self.map(&channel.name, &caller, &mut warnings);
        let identity = self.identity(applicant, &caller, map)?;
        if let Some(rule) = map.filter(|rule| rule.source == Source::NoAccess) {
            return Err(screening::no_access(rule, &channel.name, &caller));
        }
        let principal = self.principal(applicant, &caller, map, &identity)?;
        self.screen_user(&channel.name, &caller, &principal, &mut warnings).map_err(|refused| refused.1)?;
        if caller.partner.is_none() && proof.password() != PasswordCheck::Right {
            self.check_password_not_needed(proof, map, &principal)?;
        }
        self.permits(&principal, ObjectType::QueueManager, "", Authority::CONNECT)?;
        let audiences = Audience::all_of(&caller, &principal, &channel.name);
        Ok(Admission { principal, identity, warnings, audiences })
    }

    /// Fills in what is proven.
    fn identify(&self, applicant: &Applicant, caller: &mut Caller) -> Result<(), Denial> {
        let proof = applicant.proof;
        let name = |text: &str| Name::parse(text).ok().filter(|_| !text.is_empty());
        (caller.subject, caller.issuer) = (name(&proof.subject), name(&proof.issuer));
        let claimed = match applicant.claim {
            Claim::User(user) => fold_user(&format!("{user:.*}", CLAIM + 1)),
            Claim::QueueManager(name) => {
                if proof.standing() != Standing::Local && (name.is_empty() || name != proof.queue_manager) {
                    let (name, subject) = (quoted(&format!("{name:.CLAIM$}")), quoted(&proof.subject));
                    let rule =
                        format!("the certificate {subject} is not that of queue manager {name}, by --qmgr-subject");
                    return Err(Denial::new(rule));
                }
                caller.partner = Some(format!("{name:.CLAIM$}"));
                return Ok(());
            }
        };
        let (user, hash) = (quoted(&claimed), self.password_hash(&claimed));
        let cause = match proof.password() {
            PasswordCheck::None => {
                caller.user = self
                    .user_of_certificate(caller, proof)
                    .filter(|user| owns(user, proof))
                    .map(|user| user.name.clone());
                caller.claimed = caller.user.is_none().then_some(claimed);
                return Ok(());
            }
            PasswordCheck::Right if hash == Some(&proof.password_hash) => {
                caller.user = Some(claimed);
                return Ok(());
            }
            PasswordCheck::Throttled => format!("the password for {user} was not checked, after too many wrong ones"),
            _ if !self.users.contains_key(&claimed) => {
                format!("there is no user {user}; DEFINE USER with a PASSWORD makes one")
            }
            _ if hash.is_none() => format!("user {user} has no password; ALTER USER with a PASSWORD gives it one"),
            PasswordCheck::Right => format!("the password of user {user} has changed"),
            PasswordCheck::Wrong => format!("the password for user {user} is wrong"),
            PasswordCheck::Skipped => format!("user {user} resumed a session that is not known"),
        };
        Err(Denial::new(cause))
    }

    /// The user that an application's certificate names.
    fn user_of_certificate(&self, caller: &Caller, proof: &Proof) -> Option<&Object> {
        let name = caller.subject.as_ref().filter(|_| proof.queue_manager.is_empty())?.common_name()?;
        self.users.get(&fold_user(name))
    }

    /// This is where a stranger with no proof is refused, whatever the objects say.
    fn identity(&self, applicant: &Applicant, caller: &Caller, map: Option<&Rule>) -> Result<String, Denial> {
        let Applicant { channel, proof, .. } = *applicant;
        let is_named = !channel.text("SSLPEER").is_empty()
            || map.is_some_and(|rule| matches!(rule.subject, Subject::Certificate { .. }));
        match (&caller.partner, &caller.user, &caller.subject) {
            (Some(partner), ..) => Ok(format!("{PARTNER_PREFIX}{partner}")),
            (_, Some(user), _) => Ok(user.clone()),
            (.., Some(_)) if is_named => Ok(proof.subject.clone()),
            (.., Some(_)) => Err(self.unknown_certificate(caller, proof)),
            _ if proof.standing() == Standing::Local => {
                Ok(format!("local:{}", caller.claimed.as_deref().unwrap_or_default()))
            }
            _ => Err(Denial::new("the caller gave neither a certificate nor a password")),
        }
    }

    fn principal(
        &self,
        applicant: &Applicant,
        caller: &Caller,
        map: Option<&Rule>,
        identity: &str,
    ) -> Result<Principal, Denial> {
        let Applicant { channel, proof, claim, .. } = *applicant;
        let adopts = proof.password() == PasswordCheck::Right
            && self.authentication().is_some_and(|it| it.is("ADOPTCTX", "YES"));
        Ok(match (map.map(|rule| &rule.source), &caller.user, channel.text("MCAUSER"), claim) {
            (Some(Source::Map(user)), ..) => Principal::user(user),
            (_, Some(user), fixed, _) if adopts || fixed.is_empty() => Principal::user(user),
            (_, _, "", Claim::QueueManager(_)) => {
                Principal { name: identity.into(), trusted: proof.standing() == Standing::Local }
            }
            (_, _, "", Claim::User(user)) if proof.standing() == Standing::Local => {
                Principal { name: format!("{user:.CLAIM$}"), trusted: true }
            }
            (_, _, "", _) => return Err(self.unknown_certificate(caller, proof)),
            (_, _, fixed, _) => Principal::user(fixed),
        })
    }

    fn unknown_certificate(&self, caller: &Caller, proof: &Proof) -> Denial {
        let start = format!("the certificate {}", quoted(&proof.subject));
        if !proof.queue_manager.is_empty() {
            return Denial::new(format!("{start} is a queue manager's, and no application can sign in with it"));
        }
        if let Some(user) = self.user_of_certificate(caller, proof) {
            let (name, wanted) = (quoted(&user.name), quoted(user.text("SSLPEER")));
            let remedy = format!("ALTER USER({name}) SSLPEER(' ')");
            return Denial::new(format!("{start} does not match SSLPEER({wanted}) of user {name}")).remedied(remedy);
        }
        let name = caller
            .subject
            .as_ref()
            .and_then(Name::common_name)
            .filter(|name| ObjectKind::User.check_name(name).is_ok());
        // Defining that user would make an administrator of whoever has the certificate.
        let name = name.filter(|name| !self.is_administrator(&Principal::user(name)));
        Denial::new(format!("{start} names no user in its CN, and no CHLAUTH TYPE(SSLPEERMAP) gives it one"))
            .remedied(name.map(|name| format!("DEFINE USER({})", quoted(name))))
    }

    fn check_password_not_needed(
        &self,
        proof: &Proof,
        map: Option<&Rule>,
        principal: &Principal,
    ) -> Result<(), Denial> {
        let insists = |object: &Object, keyword| match object.text(keyword) {
            "REQUIRED" => true,
            "REQDADM" => self.is_administrator(principal),
            _ => false,
        };
        let denial = |title: &str, object: &Object, keyword| {
            Denial::new(format!("{title} has {keyword}({}), and the caller gave no password", object.text(keyword)))
        };
        if let Some(rule) = map.filter(|rule| insists(&rule.record, "CHCKCLNT")) {
            let source = match &rule.source {
                Source::Map(user) => format!("USERSRC(MAP) MCAUSER({})", quoted(user)),
                _ => "USERSRC(CHANNEL)".into(),
            };
            let title = rule.title();
            return Err(
                denial(&title, &rule.record, "CHCKCLNT").remedied(format!("SET {title} {source} ACTION(REPLACE)"))
            );
        }
        let Some(object) = self.authentication() else { return Ok(()) };
        let keywords: &[_] =
            if proof.standing() == Standing::Local { &["CHCKCLNT", "CHCKLOCL"] } else { &["CHCKCLNT"] };
        keywords.iter().find(|keyword| insists(object, keyword)).map_or(Ok(()), |keyword| {
            let title = format!("AUTHINFO({})", quoted(&object.name));
            Err(denial(&title, object, keyword).remedied(format!("ALTER {title} AUTHTYPE(IDPWOS) {keyword}(OPTIONAL)")))
        })
    }
}

fn owns(user: &Object, proof: &Proof) -> bool {
    user.text("SSLPEER").is_empty() || subject_matches(user.text("SSLPEER"), &proof.subject)
}
