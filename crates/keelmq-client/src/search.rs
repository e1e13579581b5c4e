//! Which member to try next, and when a queue manager counts as gone. No I/O or clock.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use keelmq_model::{Reason, Refusal};

use crate::table::Entry;

/// A first connect fails after this long if no member has answered at all.
pub(crate) const UNREACHABLE_AFTER: Duration = Duration::from_secs(3);
/// A failover takes less than this, or else a standby answers meanwhile.
pub(crate) const GONE_AFTER: Duration = Duration::from_millis(1500);
/// A standby that has lost its majority answers for ever.
pub(crate) const LONGEST_ELECTION: Duration = Duration::from_secs(5);
/// How long the first attempt waits for a silent member. It doubles, so that slow links get through too.
const FIRST_PATIENCE: Duration = Duration::from_millis(500);
const LONGEST_PATIENCE: Duration = Duration::from_secs(16);
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// A member's address, and the entry that led to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) address: String,
    pub(crate) entry: Arc<Entry>,
}

impl Place {
    pub(crate) fn all_of(entries: impl IntoIterator<Item = Arc<Entry>>) -> Vec<Self> {
        let of_entry = |entry: Arc<Entry>| {
            entry.addresses.clone().into_iter().map(move |address| Self { address, entry: entry.clone() })
        };
        entries.into_iter().flat_map(of_entry).collect()
    }

    pub(crate) fn at(&self, address: String) -> Self {
        Self { address, entry: self.entry.clone() }
    }

    fn key(&self) -> (String, String) {
        (self.address.clone(), self.entry.channel.clone())
    }
}

/// Why an attempt did not get a welcome.
#[derive(Clone, Debug)]
pub(crate) enum Miss {
    Down(String),
    Silent,
    /// With the active member's address, if it knows that.
    Standby(String),
    /// Another queue manager may not refuse.
    Refused(Refusal),
}

struct Record {
    patience: Duration,
    miss: Miss,
}

/// One walk through places, until a member welcomes the session.
#[derive(Default)]
pub(crate) struct Search {
    /// Where to go next, out of turn.
    pub(crate) hint: Option<Place>,
    /// An active member that we could not reach, which a standby should relay to.
    pub(crate) unreachable: String,
    /// A standby has had to relay for us, so the members' own addresses are probably out of reach.
    pub(crate) relayed: bool,
    /// A session that is under way goes round an active member that it cannot trust. A new one reports it.
    pub(crate) is_resume: bool,
    /// A member that took a connection is probably alive. In a crowd, its handshake and password can take seconds.
    pub(crate) began_handshake: Arc<AtomicBool>,
    places: Vec<Place>,
    turn: usize,
    attempts: usize,
    redirected_by: Option<Place>,
    records: HashMap<(String, String), Record>,
    answered: bool,
    cause: String,
    refusal: Option<Refusal>,
}

impl Search {
    /// Goes on with these places, from the first. There must be one.
    pub(crate) fn go_through(&mut self, places: Vec<Place>) {
        if places != self.places {
            (self.places, self.turn, self.attempts) = (places, 0, 0);
        }
    }

    /// The place to try, and how long to wait for it.
    pub(crate) fn next(&mut self) -> (Place, Duration) {
        self.attempts += 1;
        let place = self.hint.take().unwrap_or_else(|| {
            self.turn += 1;
            self.places[(self.turn - 1) % self.places.len()].clone()
        });
        let patience = self.records.get(&place.key()).map_or(FIRST_PATIENCE, |record| record.patience);
        (place, patience)
    }

    pub(crate) fn missed(&mut self, place: Place, miss: Miss) {
        let (address, redirected_by) = (&place.address, self.redirected_by.take());
        self.record(&place, &miss);
        match &miss {
            Miss::Standby(active) => {
                self.answered = true;
                self.cause = format!("{address} is up, but not active; `keelmq status` says what it awaits");
                if self.relayed && !active.is_empty() {
                    (self.unreachable, self.hint) = (active.clone(), Some(place));
                } else if !active.is_empty() {
                    (self.hint, self.redirected_by) = (Some(place.at(active.clone())), Some(place));
                }
            }
            Miss::Down(_) | Miss::Silent => {
                if !self.answered {
                    let why = if let Miss::Down(why) = &miss { why } else { "no answer in time" };
                    self.cause = format!("{address}: {why}");
                }
                // That standby relays, or else tells us as soon as another member is active.
                if let Some(standby) = redirected_by {
                    (self.unreachable, self.hint) = (place.address, Some(standby));
                }
            }
            Miss::Refused(refusal) => {
                match redirected_by {
                    Some(standby) if self.is_resume && refusal.reason() == Reason::SSL_INITIALIZATION_ERROR => {
                        (self.unreachable, self.hint) = (place.address, Some(standby));
                    }
                    Some(standby) => self.record(&standby, &miss),
                    None => {}
                }
                // That the wrong queue manager is there says the least.
                if self.refusal.is_none() || refusal.reason() != Reason::Q_MGR_NAME_ERROR {
                    self.refusal = Some(refusal.clone());
                }
            }
        }
    }

    /// How long to rest before the next attempt.
    pub(crate) fn pause(&self, elapsed: Duration) -> Option<Duration> {
        let round = self.places.len();
        // Every place gets its first try at once, and a redirect is followed at once.
        let due = self.hint.is_none() && self.turn > round || self.attempts.is_multiple_of(4 * round);
        due.then(|| (elapsed / 32).min(LONGEST_PAUSE))
    }

    /// Whether any member has taken a connection for TLS, or said that it is a standby.
    pub(crate) fn is_answered(&self) -> bool {
        self.answered || self.began_handshake.load(Relaxed)
    }

    /// Whether the queue manager at these places is not just failing over.
    pub(crate) fn is_gone(&self, elapsed: Duration) -> bool {
        self.is_refused_everywhere() || elapsed >= if self.has_standby() { LONGEST_ELECTION } else { GONE_AFTER }
    }

    pub(crate) fn is_refused_everywhere(&self) -> bool {
        self.misses().all(|miss| matches!(miss, Some(Miss::Refused(_))))
    }

    /// Whether every place has refused, or has nothing listening.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.misses().all(|miss| matches!(miss, Some(Miss::Refused(_) | Miss::Down(_))))
    }

    pub(crate) fn has_standby(&self) -> bool {
        self.misses().any(|miss| matches!(miss, Some(Miss::Standby(_))))
    }

    pub(crate) fn has_tried_all(&self) -> bool {
        self.misses().all(|miss| miss.is_some())
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        self.refusal.as_ref()
    }

    /// The entries of the places that were tried in vain.
    pub(crate) fn failed_entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.places.iter().filter(|place| self.records.contains_key(&place.key())).map(|place| &place.entry)
    }

    pub(crate) fn failure(&self, reason: Reason) -> Refusal {
        let addresses: Vec<_> = self.places.iter().take(20).map(|place| &*place.address).collect();
        let refusal = self.refusal.iter().map(ToString::to_string);
        let causes: Vec<_> =
            Some(self.cause.clone()).filter(|cause| !cause.is_empty()).into_iter().chain(refusal).collect();
        reason.because(format!("found no active member among {}: {}", addresses.join(", "), causes.join("; ")))
    }

    fn record(&mut self, place: &Place, miss: &Miss) {
        let record = self.records.entry(place.key()).or_insert(Record { patience: FIRST_PATIENCE, miss: Miss::Silent });
        record.miss = miss.clone();
        if matches!(miss, Miss::Silent) {
            record.patience = (record.patience * 2).min(LONGEST_PATIENCE);
        }
    }

    fn misses(&self) -> impl Iterator<Item = Option<&Miss>> {
        self.places.iter().map(|place| self.records.get(&place.key()).map(|record| &record.miss))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(misses: &[Miss]) -> Search {
        let entry = Entry { addresses: vec!["a".into(), "b".into()], ..Entry::default() };
        let mut search = Search::default();
        search.go_through(Place::all_of([Arc::new(entry)]));
        for miss in misses {
            let (place, _) = search.next();
            search.missed(place, miss.clone());
        }
        search
    }

    #[test]
    fn an_election_is_waited_for_longer_than_silence_but_not_for_ever() {
        let (down, electing) = (Miss::Down(String::new()), Miss::Standby(String::new()));
        let gone_at = |misses: &[Miss]| (0..).find(|ms| search(misses).is_gone(Duration::from_millis(ms * 100)));
        assert_eq!(gone_at(&[down.clone(), Miss::Silent]), Some(15));
        assert_eq!(gone_at(&[down.clone(), electing.clone()]), Some(50));
        assert_eq!(gone_at(&[down.clone(), electing, down.clone(), down]), Some(15));
    }

    #[test]
    fn a_member_that_is_silent_in_a_handshake_has_answered() {
        let search = search(&[Miss::Silent]);
        assert!(!search.is_answered());
        search.began_handshake.store(true, Relaxed);
        assert!(search.is_answered());
    }

    #[test]
    fn a_refusal_also_answers_for_the_standby_that_led_to_it() {
        let refused = Miss::Refused(Reason::Q_MGR_QUIESCING.into());
        assert!(!search(std::slice::from_ref(&refused)).is_exhausted());
        assert!(search(&[Miss::Standby("b".into()), refused]).is_refused_everywhere());
    }
}
