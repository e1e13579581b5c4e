//! Signing in by this member's committed state, which needs no quorum. The rules are the engine's.

use std::time::Duration;

use axum::http::HeaderMap;
use bytes::Bytes;
use keelmq_model::{Hello, PasswordCheck, Reason, Refusal};
use keelmq_proto::SESSION_KEY;

use crate::caller::{Caller, binary};
use crate::member::Member;
use crate::password::{Attempt, Busy, Verdict};
use crate::port::origin;

/// Whatever FAILDLAY says, a stranger must be answered before its time is up.
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// Keeps those who try again at once from doing so often.
const BUSY_DELAY: Duration = Duration::from_millis(250);
const ID_BYTES: usize = 16;

/// Takes the password out of a hello, and puts the verdict on it in the proof.
pub(crate) async fn check_password(member: &Member, hello: &mut Hello) -> Result<(), Refusal> {
    let password = std::mem::take(&mut hello.password);
    if password.is_empty() {
        return Ok(());
    }
    let rules = member.router.ask(|engine| engine.rules()).await?;
    let (stored, delay) = {
        let policy = rules.policy();
        (policy.password_hash(&hello.user).map(String::from), policy.failure_delay())
    };
    let (proof, stored) = (hello.proof.get_or_insert_default(), stored.unwrap_or_default());
    let address = hello.peer.parse().map_or_else(|_| hello.peer.clone(), |address| origin(address).to_string());
    // A certificate sets its holder apart from strangers at the same address.
    let source = format!("{address} {}", proof.subject);
    match member
        .passwords
        .check(Attempt { user: &hello.user, password: &password, stored: &stored, source: &source })
        .await
    {
        Ok(Verdict::Right) => (proof.password, proof.password_hash) = (PasswordCheck::Right.into(), stored),
        Ok(Verdict::Throttled) => proof.set_password(PasswordCheck::Throttled),
        Ok(Verdict::WrongAgain) => proof.set_password(PasswordCheck::Wrong),
        Ok(Verdict::Wrong) => {
            proof.set_password(PasswordCheck::Wrong);
            // A caller that does not wait for the answer must leave a trace too.
            report(member, hello, "a password: it is wrong, or there is no such user");
            tokio::time::sleep(delay.min(LONGEST_DELAY)).await;
        }
        Err(Busy) => {
            member.complaints.warn(format_args!("a password from {address:?} has to wait, behind too many others"));
            tokio::time::sleep(BUSY_DELAY).await;
            return Err(Reason::RESOURCE_PROBLEM.because(Busy.to_string()));
        }
    }
    Ok(())
}

/// `what` is for the log and the audit trail.
pub(crate) async fn sign_in(member: &Member, caller: &mut Caller, what: &str) -> Result<(), Refusal> {
    check_password(member, &mut caller.hello).await?;
    admit(member, &caller.hello, what).await
}

/// Lets in whoever could open a session. Its password has been checked.
pub(crate) async fn admit(member: &Member, caller: &Hello, what: &str) -> Result<(), Refusal> {
    let hello = Hello { administrative: true, ..caller.clone() };
    let (rules, is_empty) = member.router.ask(|engine| (engine.rules(), engine.mode().format_level == 0)).await?;
    match rules.sign_in(&hello) {
        Ok(_) => Ok(()),
        Err(_) if is_empty => Err(Reason::Q_MGR_NOT_AVAILABLE.because(
            "this member knows no users until it has formed or joined; `keelmq status --operator DIR` says what it awaits",
        )),
        Err(denial) => {
            report(member, caller, &format!("{what}: {denial}"));
            Err(denial.refusal())
        }
    }
}

pub(crate) async fn is_administrator(member: &Member, caller: &Hello) -> bool {
    let Ok(rules) = member.router.ask(|engine| engine.rules()).await else { return false };
    let admission = rules.sign_in(&Hello { administrative: true, ..caller.clone() });
    admission.is_ok_and(|admission| rules.policy().is_administrator(&admission.principal))
}

/// Whether a call has the id and the secret of a session. That stands for having signed in.
pub(crate) async fn has_session(member: &Member, headers: &HeaderMap) -> bool {
    let Some(pass) = binary(headers, SESSION_KEY).filter(|pass| pass.len() == ID_BYTES * 2) else { return false };
    let mut id = Bytes::from(pass);
    let secret = id.split_off(ID_BYTES);
    knows_session(member, id, secret).await
}

pub(crate) async fn knows_session(member: &Member, id: Bytes, secret: Bytes) -> bool {
    member.router.ask(move |engine| engine.knows_session(&id, &secret)).await.unwrap_or(false)
}

/// For a refusal that the engine has not seen. Only the active member can add it to the audit trail.
pub(crate) fn report(member: &Member, who: &Hello, what: &str) {
    let subject = who.proof.as_ref().map_or("", |proof| &proof.subject);
    let user: String = if who.user.is_empty() { subject } else { &who.user }.chars().take(256).collect();
    let (peer, what) = (who.peer.clone(), what.to_owned());
    member.complaints.warn(format_args!("refused {user:?} at {peer:?} {what}"));
    member.router.tell(move |engine| engine.audit_refusal(&user, &peer, &what));
}
