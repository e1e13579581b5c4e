//! Gives the leadership back to the preferred member.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::member::Member;
use crate::proto::Description;
use crate::{Leadership, hand_over};

/// Each hand-over doubles the wait for the next, this many times at most, in case the member fails whenever it leads.
const MOST_DOUBLINGS: u32 = 6;
const FORGIVEN_AFTER: Duration = Duration::from_secs(600);

/// The leadership only ever moves to a member that names itself, and stays there, or to one that names nobody. So it
/// cannot go round in circles, whatever the members' settings.
fn should_lead(ours: Option<&str>, it: &Description) -> bool {
    let names_itself = it.preferred == it.name;
    ours.map_or(names_itself, |ours| ours == it.name && (names_itself || it.preferred.is_empty()))
}

pub(crate) async fn run(member: Arc<Member>) {
    let mut rounds = member.sightings.subscribe();
    let mut steady = None;
    let (mut attempts, mut last_attempt) = (0, Instant::now());
    while rounds.changed().await.is_ok() {
        let Leadership::Leading(term) = *member.leadership.borrow() else { continue };
        let is_fit = |it: &&Description| {
            it.id != member.id && it.in_sync && !it.yielded && should_lead(member.settings.preferred.as_deref(), it)
        };
        let found = rounds.borrow().iter().filter_map(|it| it.sound()).find(is_fit).map(|it| it.name.clone());
        let Some(name) = found else {
            steady = None;
            continue;
        };
        steady.take_if(|(of, _): &mut (_, Instant)| *of != (term, name.clone()));
        let (_, since) = steady.get_or_insert(((term, name.clone()), Instant::now()));
        if last_attempt.elapsed() > FORGIVEN_AFTER {
            attempts = 0;
        }
        if since.elapsed() >= member.settings.tuning.preferred_steady * (1 << attempts.min(MOST_DOUBLINGS)) {
            (steady, attempts, last_attempt) = (None, attempts + 1, Instant::now());
            if let Err(error) = hand_over::hand_over(&member, Some(&name)).await {
                tracing::warn!("the preferred member has not taken over: {error}");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_settings_make_the_leadership_go_round() {
        let (names, choices) = (["a", "b", "c"], ["", "a", "b", "c"]);
        for number in 0..64 {
            let settings = [0, 2, 4].map(|shift| choices[number >> shift & 3]);
            let moves = |from: usize, to: usize| {
                let it = Description { name: names[to].into(), preferred: settings[to].into(), ..<_>::default() };
                from != to && should_lead(Some(settings[from]).filter(|name| !name.is_empty()), &it)
            };
            let next = |places: Vec<usize>| (0..3).filter(|to| places.iter().any(|from| moves(*from, *to))).collect();
            let after_three: Vec<usize> = next(next(next(vec![0, 1, 2])));
            assert!(after_three.is_empty(), "{settings:?}");
            assert!(settings != ["b"; 3] || (moves(0, 1) && moves(2, 1)));
        }
    }
}
