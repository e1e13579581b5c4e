//! Signing in, authority and the audit trail. `semantics/` has more, as scripts.

mod audit;
mod forgery;
mod partners;
mod sign_in;
mod table;

use keelmq_model::{Hello, PasswordCheck, Proof, Reason, Standing};

use super::network::{Network, SESSION};
use super::world::World;

/// The engine looks only at its form, which it keeps with one more letter.
const HASH: &str = "$argon2id$v=19$m=8,t=1,p=1$c29tZXNhbHQ$AAAAAAAAAAAAAAAAAAAAAA";

fn with_proof(proof: Proof) -> Hello {
    Hello { proof: Some(proof), peer: "10.0.0.7".into(), ..Hello::default() }
}

pub(super) fn certified(user: &str) -> Hello {
    with_proof(Proof { subject: format!("CN={user}"), ..Proof::default() })
}

fn with_password(user: &str, check: PasswordCheck) -> Hello {
    let password_hash = if check == PasswordCheck::Right { HASH.into() } else { String::new() };
    Hello { user: user.into(), ..with_proof(Proof { password: check.into(), password_hash, ..Proof::default() }) }
}

fn operator() -> Hello {
    with_proof(Proof { standing: Standing::Operator.into(), ..Proof::default() })
}

fn of_queue_manager(name: &str) -> Proof {
    Proof { subject: format!("CN=qmgr:{name}"), queue_manager: name.into(), ..Proof::default() }
}

/// A world with queues A and B, an operator's session, and a user `ann` who may connect and has a password.
fn with_user() -> World {
    let mut world = World::new();
    assert_eq!(world.enter(operator()), Ok(SESSION));
    world.script(&format!(
        "DEFINE QLOCAL(A)
         DEFINE QLOCAL(B)
         DEFINE USER(ann) PWHASH('{HASH}')
         SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHADD(CONNECT)"
    ));
    world
}

impl World {
    #[track_caller]
    fn script(&mut self, script: &str) {
        for line in script.lines().map(str::trim) {
            assert_eq!(self.mqsc(SESSION, line).map(drop), Ok(()), "{line}");
        }
    }

    fn grant(&mut self, queue: &str, authorities: &str) {
        self.script(&format!("SET AUTHREC PROFILE('{queue}') OBJTYPE(QUEUE) PRINCIPAL('ann') AUTHADD({authorities})"));
    }

    fn enter(&mut self, hello: Hello) -> Result<usize, Reason> {
        let client = self.add_client(hello);
        self.ending(client).map_or(Ok(client), Err)
    }

    fn ending(&mut self, client: usize) -> Option<Reason> {
        self.settle();
        self.state(client).ended().map(|refusal| refusal.reason())
    }
}

impl Network {
    /// From now on each queue manager has a certificate with its name.
    pub(super) fn secure(&mut self) {
        self.proofs = self.worlds.iter().map(|world| of_queue_manager(&world.name)).enumerate().collect();
    }
}
