//! Finding out who has sent a hello, before it is told anything.

use std::sync::Arc;

use keelmq_access::{Audience, Denial};
use keelmq_model::records::Opener;
use keelmq_model::{Hello, Namespace, Object, ObjectKind, PasswordCheck, Reason, Refusal};

use super::{Identity, denial};
use crate::leader::Leader;
use crate::leader::audit::{Actor, Deed, Kind};
use crate::rules::{Credentials, is_same_secret};

pub(crate) struct SignedIn {
    pub(crate) identity: Arc<Identity>,
    pub(crate) opener: Opener,
    /// With the logged password in place of one that was not hashed, so that they can be checked again.
    pub(crate) credentials: Credentials,
    pub(crate) audiences: Vec<Audience>,
    warnings: Vec<String>,
}

impl Leader {
    pub(crate) fn entrance_named(&self, name: &str) -> Option<&Object> {
        self.object_named(Namespace::Channel, name).filter(|it| it.kind() == ObjectKind::ServerConnectionChannel)
    }

    /// `None` if the session has expired, and with it the only proof of its password.
    pub(in crate::leader) fn sign_in(&mut self, id: u128, hello: &Hello) -> Result<Option<SignedIn>, Refusal> {
        let (mut credentials, known) = (Credentials::from(hello), self.sessions.get(&id));
        let mut actor = Actor::new(&credentials.user, &credentials.proof, &credentials.peer, &credentials.channel);
        actor.application = hello.application.chars().take(28).collect();
        let result = match known {
            Some(known) if !is_same_secret(&known.secret, &hello.secret) => {
                Err(denial("the session belongs to another client"))
            }
            Some(known) => {
                let (proof, hash) = (&mut credentials.proof, &known.opener.password_hash);
                if matches!(proof.password(), PasswordCheck::None | PasswordCheck::Skipped) {
                    proof.set_password(if hash.is_empty() { PasswordCheck::None } else { PasswordCheck::Right });
                    proof.password_hash.clone_from(hash);
                }
                self.admit_again(credentials, &actor.application, &known.opener)
            }
            None => self.admit(credentials, &actor.application),
        };
        let denial = match result {
            Ok(signed_in) => {
                self.audit_warnings(&signed_in.identity.actor, &signed_in.warnings);
                return Ok(Some(signed_in));
            }
            Err(denial) => denial,
        };
        let answer = match known {
            // A client that has several queue managers' addresses goes on to the next.
            _ if !["", &self.manager.name].contains(&hello.queue_manager.as_str()) => {
                Err(Reason::Q_MGR_NAME_ERROR.because(format!("this queue manager is not {:.48}", hello.queue_manager)))
            }
            None if hello.welcomed_epoch > 0 => Ok(None),
            _ => return Err(self.refuse(&actor, "CONNECT", "", &denial)),
        };
        // The right password would get another answer, so this too is a way to guess one.
        if hello.proof.as_ref().is_some_and(|proof| proof.password() == PasswordCheck::Wrong) {
            self.refuse(&actor, "CONNECT", "", &denial);
        }
        answer
    }

    /// Of the `CHLAUTH` records that have `WARN(YES)`.
    pub(in crate::leader) fn audit_warnings(&mut self, actor: &Actor, warnings: &[String]) {
        for warning in warnings {
            self.audit_repeatable(actor.clone(), Deed::new(Kind::Refusal, "CONNECT (WARN ONLY)", "").because(warning));
        }
    }

    /// Holds a session to today's rules.
    pub(super) fn admit_again(
        &self,
        credentials: Credentials,
        application: &str,
        opener: &Opener,
    ) -> Result<SignedIn, Denial> {
        let signed_in = self.admit(credentials, application)?;
        let [was, is] = [opener, &signed_in.opener].map(|it| (&it.identity, &it.principal));
        if was != is {
            let rule = format!("the session was opened by {:?} as {:?}, not by {:?} as {:?}", was.0, was.1, is.0, is.1);
            return Err(denial(rule));
        }
        Ok(signed_in)
    }

    fn admit(&self, credentials: Credentials, application: &str) -> Result<SignedIn, Denial> {
        let (admission, channel) = credentials.sign_in(&self.policy, |name| self.entrance_named(name))?;
        let (proof, principal) = (&credentials.proof, admission.principal);
        let opener = Opener {
            identity: admission.identity,
            principal: principal.name.clone(),
            password_hash: proof.password_hash.clone(),
            channel: channel.into(),
        };
        let actor = Actor { application: application.into(), ..Actor::new("", proof, &credentials.peer, channel) };
        let identity = Identity::new(&self.policy, principal, actor);
        Ok(SignedIn { identity, opener, credentials, audiences: admission.audiences, warnings: admission.warnings })
    }
}
