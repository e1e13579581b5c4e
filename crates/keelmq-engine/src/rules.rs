//! Signing in, and the committed rules for it, which every member has for the calls that need no quorum.

use std::ops::Deref;
use std::sync::Arc;

use foldhash::HashMap;
use keelmq_access::{Admission, Applicant, Claim, Denial, Policy};
use keelmq_model::records::record::Effect;
use keelmq_model::{Hello, Object, ObjectKind, PasswordCheck, Proof, Standing};
use parking_lot::{RwLock, RwLockReadGuard};

use crate::state::State;

const DEFAULT_CHANNEL: &str = "SYSTEM.DEF.SVRCONN";

/// What an application says about itself, and what its door has found out.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub(crate) user: String,
    pub(crate) channel: String,
    pub(crate) peer: String,
    pub(crate) proof: Proof,
    pub(crate) administrative: bool,
}

impl From<&Hello> for Credentials {
    fn from(hello: &Hello) -> Self {
        // Longer than any valid one, so that cutting makes no name into another.
        let kept = |text: &str| text.chars().take(128).collect();
        Self {
            user: kept(&hello.user),
            channel: kept(&hello.channel),
            peer: kept(&hello.peer),
            proof: hello.proof.clone().unwrap_or_default(),
            administrative: hello.administrative,
        }
    }
}

impl Credentials {
    /// Also gives the name of the channel, which may not exist. It is blank for those whom no channel may lock out:
    /// an operator, and an administrator at a member that serves only its own machine. Without a password, that one
    /// is subject to no rule either, or a script's rules for applications would shut out the command that runs it.
    pub(crate) fn sign_in<'a>(
        &self,
        policy: &Policy,
        channel_named: impl Fn(&str) -> Option<&'a Object>,
    ) -> Result<(Admission, &str), Denial> {
        let admit = |policy: &Policy, name: &str| {
            let undefined = Object::new(ObjectKind::ServerConnectionChannel, name);
            let (channel, claim) = (channel_named(name).unwrap_or(&undefined), Claim::User(&self.user));
            policy.admit(&Applicant { channel, address: &self.peer, claim, proof: &self.proof })
        };
        let needs_no_channel = match self.proof.standing() {
            Standing::Operator => true,
            Standing::Local => self.administrative && self.channel.is_empty(),
            Standing::Stranger => false,
        };
        if needs_no_channel && self.proof.password() == PasswordCheck::None {
            return admit(&Policy::default(), "").map(|admission| (admission, ""));
        }
        if needs_no_channel
            && let Some(admission) = admit(policy, "").ok().filter(|it| policy.is_administrator(&it.principal))
        {
            return Ok((admission, ""));
        }
        let name = if self.channel.is_empty() { DEFAULT_CHANNEL } else { &self.channel };
        admit(policy, name).map(|admission| (admission, name))
    }
}

#[derive(Default)]
struct Committed {
    policy: Policy,
    /// The server-connection channels.
    channels: HashMap<String, Object>,
}

impl Committed {
    /// Returns whether the object has a bearing on signing in.
    fn set(&mut self, object: &Object) -> bool {
        let is_entrance = object.kind() == ObjectKind::ServerConnectionChannel;
        if is_entrance {
            self.channels.insert(object.name.clone(), object.clone());
        }
        self.policy.set(object) || is_entrance
    }

    fn remove(&mut self, object: &Object) -> bool {
        let is_entrance = object.kind() == ObjectKind::ServerConnectionChannel;
        if is_entrance {
            self.channels.remove(&object.name);
        }
        self.policy.remove(object) || is_entrance
    }
}

/// Who may come in, as far as this member has applied the log.
pub struct Rules(Arc<RwLock<Committed>>);

impl Rules {
    pub(crate) fn of(state: &State) -> Arc<Self> {
        let mut committed = Committed::default();
        state.objects.values().for_each(|object| _ = committed.set(object));
        Arc::new(Self(Arc::new(RwLock::new(committed))))
    }

    /// Takes in a record that is about to be applied. If that changes anything, `rules` becomes another `Arc`.
    pub(crate) fn follow(rules: &mut Arc<Self>, effect: &Effect, state: &State) {
        let has_changed = match effect {
            Effect::SetObject(set) => set.object.as_ref().is_some_and(|object| rules.0.write().set(object)),
            Effect::DeleteObject(id) => state.objects.get(id).is_some_and(|object| rules.0.write().remove(object)),
            _ => false,
        };
        if has_changed {
            *rules = Arc::new(Self(rules.0.clone()));
        }
    }

    /// The engine waits while this is held, so let go of it at once.
    pub fn policy(&self) -> impl Deref<Target = Policy> {
        RwLockReadGuard::map(self.0.read(), |committed| &committed.policy)
    }

    /// Who a new session with this hello would be. It ignores the channel's limits, and whether that is stopped.
    pub fn sign_in(&self, hello: &Hello) -> Result<Admission, Denial> {
        let (committed, credentials) = (self.0.read(), Credentials::from(hello));
        let (admission, channel) = credentials.sign_in(&committed.policy, |name| committed.channels.get(name))?;
        if !channel.is_empty() && !committed.channels.contains_key(channel) {
            return Err(Denial { rule: format!("there is no SVRCONN channel {channel}"), remedy: None });
        }
        Ok(admission)
    }
}

/// Takes the same time wherever they differ.
pub(crate) fn is_same_secret(known: &[u8], given: &[u8]) -> bool {
    known.len() == given.len() && known.iter().zip(given).fold(0, |sum, (a, b)| sum | (a ^ b)) == 0
}
