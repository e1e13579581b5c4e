//! The queue managers and sessions of one scenario, and the faults that they suffer.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;

use fastrand::Rng;
use keelmq_client::protocol::SessionState;
use keelmq_model::{Displayed, Hello, Id, Message, Reason};

use crate::tests::access::certified;
use crate::tests::network::{Event, Network};
use crate::tests::world::{Step, World};

/// Whatever it is, a script prints the same.
#[derive(Clone, Copy, Debug)]
pub(super) enum Weather {
    Calm,
    FailoverBetweenSteps,
    /// Every message goes to the store, and the standbys restart.
    CheckpointBetweenSteps,
    /// Events happen in an order that follows from this seed, and any prefix of the proposed entries survives.
    FailoverWithinSteps(u64),
}

/// The numbers of a world and of its client.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Actor(pub(super) usize, pub(super) usize);

pub(super) struct Stage {
    pub(super) network: Network,
    weather: Weather,
    random: Rng,
    /// The failovers that this step may still suffer.
    failovers: u32,
    pub(super) sessions: BTreeMap<String, Actor>,
    /// The session that is taking the step.
    pub(super) actor: Actor,
    pub(super) handles: BTreeMap<(usize, usize, String), u64>,
    /// The queues that handles made, by the names of the handles.
    pub(super) queues: BTreeMap<String, String>,
    /// The bodies of the messages that were put, by their ids.
    pub(super) bodies: BTreeMap<Id, String>,
    pub(super) last_got: Message,
    pub(super) printed: Vec<String>,
}

impl Stage {
    pub(super) fn new(weather: Weather) -> Self {
        Self {
            network: Network::new(1),
            weather,
            random: Rng::with_seed(if let Weather::FailoverWithinSteps(seed) = weather { seed } else { 0 }),
            failovers: 0,
            sessions: BTreeMap::new(),
            actor: Actor::default(),
            handles: BTreeMap::new(),
            queues: BTreeMap::new(),
            bodies: BTreeMap::new(),
            last_got: Message::default(),
            printed: Vec::new(),
        }
    }

    /// Returns the lines that the step prints.
    pub(super) fn step(&mut self, text: &str) -> Vec<String> {
        let named = text.split_once(": ").filter(|(session, _)| !session.contains(' '));
        let (session, text) = named.unwrap_or(("app", text));
        // Longer names first, so that none is taken for another that starts it.
        let text = self.queues.iter().rev().fold(text.to_owned(), |text, it| text.replace(&format!("${}", it.0), it.1));
        self.failovers = 2;
        self.actor = self.session(session);
        if let Err(reason) = self.perform(&text) {
            self.printed.push(reason.to_string());
        }
        self.rest();
        self.between_steps();
        let warnings = self.network.worlds.iter_mut().flat_map(|world| std::mem::take(&mut world.warnings));
        // A request that is served again warns again.
        let warnings = warnings.collect::<BTreeSet<_>>().into_iter();
        // Channels say when they lose their partner, which a failover causes too. It also repeats refusals.
        let warnings = warnings.filter(|it| !it.starts_with("channel") && !it.starts_with("refused"));
        self.printed.extend(warnings.map(|it| format!("warning: {it}")));
        let hide = |line: String| self.queues.iter().fold(line, |line, it| line.replace(it.1, &format!("${}", it.0)));
        std::mem::take(&mut self.printed).into_iter().map(hide).collect()
    }

    /// `app@QM2` and `QM2` are sessions at QM2. Each connects when it is first named.
    fn session(&mut self, name: &str) -> Actor {
        if !self.sessions.contains_key(name) {
            let world = self.network.worlds.iter().position(|world| name.ends_with(&world.name)).unwrap_or(0);
            let user = name.split('@').next().unwrap();
            let hello = match user.strip_prefix('~') {
                Some(user) => certified(user.trim_end_matches(char::is_numeric)),
                None => Hello { user: user.into(), application: format!("{user}.exe"), ..Hello::default() },
            };
            self.actor = Actor(world, self.network.worlds[world].add_client(hello));
            self.sessions.insert(name.into(), self.actor);
            self.rest();
        }
        self.sessions[name]
    }

    fn between_steps(&mut self) {
        for world in &mut self.network.worlds {
            match self.weather {
                Weather::Calm | Weather::FailoverWithinSteps(_) => {}
                Weather::FailoverBetweenSteps => world.fail_over(0),
                Weather::CheckpointBetweenSteps => {
                    world.checkpoint_all();
                    (1..3).for_each(|after| world.restart((world.active + after) % 3));
                }
            }
        }
        self.network.settle();
    }

    /// Runs until nothing can happen without time passing.
    pub(super) fn rest(&mut self) {
        if !matches!(self.weather, Weather::FailoverWithinSteps(_)) {
            return self.network.settle();
        }
        for _ in 0..1_000_000 {
            // The others resume first, since a new active member hears of their uncommitted puts only from them.
            let (mut events, last) = (self.network.events(), Event::Inside(self.actor.0, Step::Connect(self.actor.1)));
            if events.len() > 1 {
                events.retain(|event| *event != last);
            }
            let Some(event) = self.random.choice(events) else { return };
            let (world, member) = (self.random.usize(..self.network.worlds.len()), self.random.usize(..3));
            let world = &mut self.network.worlds[world];
            match self.random.u32(..12) {
                0 if self.failovers > 0 => {
                    self.failovers -= 1;
                    world.fail_over(self.random.usize(..=world.proposed.len()));
                }
                1 | 2 => world.advance_checkpoint(member),
                3 if member != world.active => world.restart(member),
                _ => self.network.take(event),
            }
        }
        panic!("the network never comes to rest");
    }

    /// A failover starts the timers of an absent session again, and forgets what it held.
    pub(super) fn forbid_failovers(&mut self) {
        self.failovers = 0;
    }

    pub(super) fn wait(&mut self, mut milliseconds: u64) {
        if self.network.worlds.iter().any(|world| world.clients.iter().any(|client| client.away)) {
            self.forbid_failovers();
        }
        self.rest();
        while milliseconds > 0 {
            milliseconds -= self.network.pass_to_deadline(milliseconds);
            self.rest();
        }
    }

    pub(super) fn world(&mut self) -> &mut World {
        &mut self.network.worlds[self.actor.0]
    }

    pub(super) fn state(&mut self) -> &mut SessionState {
        self.network.worlds[self.actor.0].state(self.actor.1)
    }

    /// Polls a call until it returns, letting time pass only if it has to.
    pub(super) fn until<T>(&mut self, mut poll: impl FnMut(&mut SessionState) -> Poll<T>) -> T {
        for _ in 0..1000 {
            if let Poll::Ready(result) = poll(self.state()) {
                return result;
            }
            if self.network.events().is_empty() { self.wait(50) } else { self.rest() }
        }
        panic!("the call never returns");
    }

    pub(super) fn call(&mut self, start: impl FnOnce(&mut SessionState) -> u64) -> Result<Displayed, Reason> {
        let number = start(self.state());
        self.until(|state| state.poll_outcome(number)).map_err(|failure| failure.refusal.reason())
    }

    pub(super) fn finish(mut self) {
        self.network.worlds.iter_mut().for_each(World::assert_replicas_equal);
    }
}
