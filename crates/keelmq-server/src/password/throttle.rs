//! Limits on guessing. Each failure is a debt of time, which passing time pays off.
//!
//! Only one user at one source is ever refused. A user's failures make each source's guesses dearer, and a source's
//! failures make its passwords wait, so neither keeps out someone else who knows the password.

use std::time::{Duration, Instant};

use super::recent::Recent;

/// A debt this high is too high.
const LIMIT: Duration = Duration::from_secs(20);
/// What a guess costs one source for one user, until the user's own debt is too high. It then costs the limit.
const GUESS: Duration = Duration::from_secs(2);
const GUESS_AT_USER: Duration = Duration::from_secs(1);
const FAILURE_OF_SOURCE: Duration = Duration::from_millis(250);

/// Keyed hashes of the parts of an attempt.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub(super) source: u128,
    pub(super) user: u128,
    /// Of the user, the password and the stored hash.
    pub(super) guess: u128,
}

/// When it will have been paid off.
#[derive(Clone, Copy, Default)]
struct Debt(Option<Instant>);

impl Debt {
    fn at(self, now: Instant) -> Duration {
        self.0.map_or(Duration::ZERO, |paid| paid.saturating_duration_since(now))
    }

    fn plus(self, cost: Duration, now: Instant) -> Self {
        Self(Some(now + (self.at(now) + cost).min(LIMIT * 2)))
    }

    fn minus(self, cost: Duration, now: Instant) -> Self {
        Self(Some(now + self.at(now).saturating_sub(cost)))
    }
}

#[derive(Clone, Copy, Default)]
struct Guesser {
    debt: Debt,
    /// The last guess and what it cost. Repeating it reveals nothing, so a stale password locks nobody out.
    last: Option<(u128, Duration)>,
}

#[derive(Default)]
pub(super) struct Throttle {
    guessers: Recent<(u128, u128), Guesser>,
    users: Recent<u128, Debt>,
    sources: Recent<u128, Debt>,
}

impl Throttle {
    /// Charges for a guess, or refuses it. That must come before any answer, even a remembered one.
    pub(super) fn admit(&mut self, Keys { source, user, guess }: Keys, now: Instant) -> bool {
        let Guesser { debt, last } = self.guessers.get((source, user)).unwrap_or_default();
        if last.is_some_and(|(last, _)| last == guess) {
            return true;
        }
        if debt.at(now) >= LIMIT {
            return false;
        }
        let of_user = self.users.get(user).unwrap_or_default();
        let cost = if of_user.at(now) >= LIMIT { LIMIT } else { GUESS };
        self.users.insert(user, of_user.plus(GUESS_AT_USER, now));
        self.guessers.insert((source, user), Guesser { debt: debt.plus(cost, now), last: Some((guess, cost)) });
        true
    }

    /// Gives back the charge for a guess that was right.
    pub(super) fn refund(&mut self, Keys { source, user, guess }: Keys, now: Instant) {
        if let Some(Guesser { debt, last: Some((last, cost)) }) = self.guessers.get((source, user))
            && last == guess
            && !cost.is_zero()
        {
            let last = Some((guess, Duration::ZERO));
            self.guessers.insert((source, user), Guesser { debt: debt.minus(cost, now), last });
            let of_user = self.users.get(user).unwrap_or_default();
            self.users.insert(user, of_user.minus(GUESS_AT_USER, now));
        }
    }

    pub(super) fn may_hash(&mut self, source: u128, now: Instant) -> bool {
        self.sources.get(source).unwrap_or_default().at(now) < LIMIT
    }

    pub(super) fn hashed_in_vain(&mut self, source: u128, now: Instant) {
        let debt = self.sources.get(source).unwrap_or_default();
        self.sources.insert(source, debt.plus(FAILURE_OF_SOURCE, now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guesses(throttle: &mut Throttle, source: u128, user: u128, now: Instant) -> usize {
        (100..200).filter(|guess| throttle.admit(Keys { source, user, guess: *guess }, now)).count()
    }

    #[test]
    fn guessing_is_stopped_for_one_user_at_one_source_and_for_a_while() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert_eq!(guesses(&mut throttle, 1, 1, now), 10);
        assert!(!throttle.admit(Keys { source: 1, user: 1, guess: 0 }, now));
        assert!(throttle.admit(Keys { source: 1, user: 2, guess: 0 }, now));
        assert!(throttle.admit(Keys { source: 1, user: 1, guess: 0 }, now + GUESS));
    }

    #[test]
    fn many_sources_get_one_guess_each_and_the_user_still_gets_in() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        assert_eq!([1, 2, 3, 4].map(|source| guesses(&mut throttle, source, 1, now)), [10, 10, 1, 1]);
        let right = Keys { source: 5, user: 1, guess: 0 };
        for _ in 0..100 {
            assert!(throttle.admit(right, now));
            throttle.refund(right, now);
        }
    }

    #[test]
    fn signing_in_does_not_pay_for_the_guesses_of_a_neighbour() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        let keys = |guess| Keys { source: 1, user: 1, guess };
        let admitted = (1..100).filter(|guess| {
            throttle.admit(keys(0), now);
            throttle.refund(keys(0), now);
            throttle.refund(keys(0), now);
            throttle.admit(keys(*guess), now)
        });
        assert_eq!(admitted.count(), 10);
    }

    #[test]
    fn a_source_that_keeps_failing_gets_few_hashes() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        (0..80).for_each(|_| throttle.hashed_in_vain(1, now));
        assert_eq!([1, 2].map(|source| throttle.may_hash(source, now)), [false, true]);
        assert!(throttle.may_hash(1, now + FAILURE_OF_SOURCE));
    }
}
