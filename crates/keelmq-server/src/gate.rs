//! Signing in by this member's committed state, which needs no quorum. The rules are the engine's.

use std::time::Duration;

use axum::http::HeaderMap;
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
    let (stored, delay) = (None::<String>, Duration::ZERO);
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
    if caller
        .proof
        .as_ref()
        .is_some_and(|it| it.standing() != keelmq_model::Standing::Stranger || !it.subject.is_empty())
    {
        return Ok(());
    }
    report(member, caller, what);
    Err(Reason::NOT_AUTHORIZED.because("the caller has no certificate"))
}

pub(crate) async fn has_session(member: &Member, headers: &HeaderMap) -> bool {
    let has_pass = binary(headers, SESSION_KEY).is_some_and(|pass| pass.len() == ID_BYTES * 2);
    member.router.ask(move |_| has_pass).await.unwrap_or(false)
}

pub(crate) fn report(member: &Member, who: &Hello, what: &str) {
    member.complaints.warn(format_args!("refused {:?} at {:?} {what}", who.user, who.peer));
}
