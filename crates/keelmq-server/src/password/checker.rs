//! Checks and hashes passwords on threads of their own, as seldom as is safe.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use keelmq_model::{Command, fold_user};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::recent::Recent;
use super::throttle::{Keys, Throttle};

/// Different passwords that wait for a hash.
const MOST_WAITING: usize = 256;
/// A caller waits no longer. The hash goes on, and its next try finds the result.
const PATIENCE: Duration = Duration::from_secs(4);

pub(crate) struct Attempt<'a> {
    pub(crate) user: &'a str,
    pub(crate) password: &'a str,
    /// The user's hash. Empty if there is none, or no such user.
    pub(crate) stored: &'a str,
    /// Who is asking, as far as that is proven.
    pub(crate) source: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("too many passwords are waiting to be checked; try again")]
pub(crate) struct Busy;

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Right,
    Wrong,
    /// The very same guess has been answered before.
    WrongAgain,
    Throttled,
}

type Pending = Shared<BoxFuture<'static, Result<bool, Busy>>>;

pub(crate) struct Passwords {
    /// Known only to this process, so that what is remembered is of no use outside it.
    key: [u8; 32],
    memory: Mutex<Memory>,
    threads: Arc<Semaphore>,
    /// Held by the one command that is in line for a thread.
    concealing: tokio::sync::Mutex<()>,
    runtime: Handle,
}

#[derive(Default)]
struct Memory {
    right: Recent<u128, ()>,
    /// Apart, so that guesses cannot push out the right ones.
    wrong: Recent<u128, ()>,
    waiting: HashMap<u128, Pending>,
    throttle: Throttle,
}

impl Passwords {
    pub(crate) fn new(runtime: Handle) -> std::io::Result<Arc<Self>> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| std::io::Error::other(format!("no random numbers: {error}")))?;
        let threads = std::thread::available_parallelism().map_or(1, |cores| (cores.get() / 4).clamp(1, 4));
        let (threads, concealing) = (Arc::new(Semaphore::new(threads)), tokio::sync::Mutex::default());
        Ok(Arc::new(Self { key, memory: Mutex::default(), threads, concealing, runtime }))
    }

    pub(crate) async fn check(self: &Arc<Self>, attempt: Attempt<'_>) -> Result<Verdict, Busy> {
        // A name is the same user's in any case, or each spelling would have guesses of its own.
        let user = fold_user(attempt.user);
        let guess = self.digest(&[&user, attempt.password, attempt.stored]);
        let keys = Keys { source: self.digest(&[attempt.source]), user: self.digest(&[&user]), guess };
        let verdict = {
            let (mut memory, now) = (self.memory.lock(), Instant::now());
            if !memory.throttle.admit(keys, now) {
                return Ok(Verdict::Throttled);
            } else if memory.right.get(guess).is_some() {
                memory.throttle.refund(keys, now);
                return Ok(Verdict::Right);
            } else if memory.wrong.get(guess).is_some() {
                return Ok(Verdict::WrongAgain);
            } else if let Some(verdict) = memory.waiting.get(&guess) {
                verdict.clone()
            } else if memory.waiting.len() == MOST_WAITING || !memory.throttle.may_hash(keys.source, now) {
                return Err(Busy);
            } else {
                let work = self.clone().verify(keys, attempt.password.into(), attempt.stored.into());
                let verdict = self.runtime.spawn(work).map(|ended| ended.unwrap_or(Err(Busy))).boxed().shared();
                memory.waiting.insert(guess, verdict.clone());
                verdict
            }
        };
        if !tokio::time::timeout(PATIENCE, verdict).await.unwrap_or(Err(Busy))? {
            return Ok(Verdict::Wrong);
        }
        self.memory.lock().throttle.refund(keys, Instant::now());
        Ok(Verdict::Right)
    }

    async fn verify(self: Arc<Self>, keys: Keys, password: String, stored: String) -> Result<bool, Busy> {
        let this = self.clone();
        let verdict = self.on_a_thread(move || {
            // Those ahead of it in the line may have used up what their source is allowed.
            if !this.memory.lock().throttle.may_hash(keys.source, Instant::now()) {
                return Err(Busy);
            }
            let is_right = super::matches(&password, &stored);
            tracing::debug!("hashed a password to check it");
            let mut memory = this.memory.lock();
            if is_right {
                memory.right.insert(keys.guess, ());
            } else {
                memory.wrong.insert(keys.guess, ());
                memory.throttle.hashed_in_vain(keys.source, Instant::now());
            }
            Ok(is_right)
        });
        let verdict = verdict.await.flatten();
        self.memory.lock().waiting.remove(&keys.guess);
        verdict
    }

    /// As [`super::conceal`], in line with those who sign in. Any user can send such commands, if only to be
    /// refused, so all together have one place in that line.
    pub(crate) async fn conceal(&self, command: &mut Command) -> Result<(), tonic::Status> {
        let _place = self.concealing.lock().await;
        let mut taken = std::mem::take(command);
        let concealed = self.on_a_thread(move || super::conceal(&mut taken, super::hash).map(|()| taken)).await?;
        *command = concealed.map_err(|error| tonic::Status::unavailable(error.to_string()))?;
        Ok(())
    }

    async fn on_a_thread<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Busy> {
        let thread = self.threads.clone().acquire_owned().await;
        // The work keeps its thread even if its caller goes away.
        self.runtime.spawn_blocking(move || (work(), thread).0).await.map_err(|_| Busy)
    }

    fn digest(&self, parts: &[&str]) -> u128 {
        let mut digest = Sha256::new_with_prefix(self.key);
        for part in parts {
            digest.update(part.len().to_le_bytes());
            digest.update(part);
        }
        digest.finalize().iter().take(size_of::<u128>()).fold(0, |sum, byte| sum << 8 | u128::from(*byte))
    }
}

impl From<Busy> for tonic::Status {
    fn from(busy: Busy) -> Self {
        Self::unavailable(busy.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_crowd_shares_one_hash_and_the_line_is_bounded() {
        let (passwords, stored) = (Passwords::new(Handle::current()).unwrap(), super::super::hash("right").unwrap());
        let others: Vec<_> = (0..MOST_WAITING).map(|number| number.to_string()).collect();
        let check = |user, password| Box::pin(passwords.check(Attempt { user, password, stored: &stored, source: "" }));
        let threads = passwords.threads.available_permits() as u32;
        let stalled = passwords.threads.acquire_many(threads).await.unwrap();
        let mut crowd: Vec<_> = (0..1000).map(|_| check("app", "right")).collect();
        assert!(crowd.iter_mut().all(|one| one.now_or_never().is_none()));
        assert_eq!(passwords.memory.lock().waiting.len(), 1);

        let answered: Vec<_> = others.iter().filter_map(|user| check(user, "right").now_or_never()).collect();
        assert_eq!(answered, [Err(Busy)]);
        drop(stalled);
        for one in crowd {
            assert_eq!(one.await, Ok(Verdict::Right));
        }
        assert_eq!(check("APP", "right").now_or_never(), Some(Ok(Verdict::Right)));
    }

    #[tokio::test]
    async fn commands_that_set_passwords_do_not_keep_a_sign_in_waiting() {
        let passwords = Passwords::new(Handle::current()).unwrap();
        let threads = passwords.threads.available_permits() as u32;
        let stalled = passwords.threads.acquire_many(threads).await.unwrap();
        let mut commands = vec![Command::default(); 100];
        let mut line: Vec<_> = commands.iter_mut().map(|command| Box::pin(passwords.conceal(command))).collect();
        assert!(line.iter_mut().all(|one| one.now_or_never().is_none()));
        drop(stalled);
        line.remove(0).await.unwrap();
        assert_eq!(passwords.threads.available_permits() as u32, threads);
    }
}
