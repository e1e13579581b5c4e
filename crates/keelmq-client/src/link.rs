//! Getting a session welcomed: by its own queue manager if that is there, and otherwise, if it may, by another.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use keelmq_model::response::Event as Reply;
use keelmq_model::{ClientFrame, Hello, Move, Reason, Refusal, ServerFrame, Welcome, parse_address};
use keelmq_proto::{DialError, Dialer, Incoming};
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;

use crate::fellows::{Fellows, Seat};
use crate::protocol::Newcomer;
use crate::search::{Miss, Place, Search, UNREACHABLE_AFTER};
use crate::shared::Shared;
use crate::table::{self, Entry, Reconnect};
use crate::{Options, Result};

/// How often a long search looks for changes to the channel table.
const REFRESH_EVERY: Duration = Duration::from_secs(2);

/// How long a session puts up with being distrusted everywhere, since new certificates do not reach all at once.
const DISTRUST_PATIENCE: Duration = Duration::from_secs(5);

/// Refusals of a new session that another queue manager may not repeat.
const TRY_ELSEWHERE: [Reason; 7] = [
    Reason::SSL_INITIALIZATION_ERROR,
    Reason::MAX_CONNS_LIMIT_REACHED,
    Reason::Q_MGR_NAME_ERROR,
    Reason::Q_MGR_NOT_AVAILABLE,
    Reason::Q_MGR_QUIESCING,
    Reason::CHANNEL_NOT_AVAILABLE,
    Reason::UNKNOWN_CHANNEL_NAME,
];
/// Refusals of a resume by a queue manager that no longer has the session.
const FORGOTTEN: [Reason; 2] = [Reason::CONNECTION_BROKEN, Reason::RECONNECT_QMID_MISMATCH];

pub(crate) enum Goal {
    Connect,
    /// With the address of the active member, if it is known.
    Resume(Option<String>),
    /// The session has left its queue manager, as that asked.
    Rebalance(Move),
}

pub(crate) struct Connected {
    pub(crate) frames: Incoming<ServerFrame>,
    pub(crate) welcome: Welcome,
    /// It is a new session, and not a resumed one.
    pub(crate) is_new: bool,
    /// Makes calls in this session's name.
    pub(crate) dialer: Dialer,
}

pub(crate) struct Link {
    pub(crate) shared: Arc<Shared>,
    pub(crate) options: Options,
    /// The member that last welcomed the session.
    pub(crate) place: Place,
    /// The other members of its queue manager, as it named them.
    pub(crate) standbys: Vec<String>,
    relayed: bool,
    /// Those whom that member has welcomed too.
    pub(crate) fellows: Option<Arc<Fellows>>,
}

impl Link {
    pub(crate) fn new(shared: Arc<Shared>, options: Options) -> Self {
        Self { shared, options, place: Place::default(), standbys: Vec::new(), relayed: false, fellows: None }
    }

    /// Where the session's own queue manager may be. It starts after the member in use with the next address that
    /// we were given, since one alone may be a load balancer.
    fn own_places(&self) -> Vec<Place> {
        let mut addresses = self.place.entry.addresses.clone();
        let position = addresses.iter().position(|known| *known == self.place.address);
        let turn = position.map_or(0, |index| (index + 1) % addresses.len());
        for learned in self.standbys.iter().chain([&self.place.address]) {
            if !addresses.contains(learned) {
                addresses.push(learned.clone());
            }
        }
        addresses.rotate_left(turn);
        addresses.into_iter().map(|address| self.place.at(address)).collect()
    }

    /// Tries members until one welcomes the session. The error is what should end the session.
    pub(crate) async fn find(&mut self, goal: &Goal) -> Result<Connected> {
        let began = Instant::now();
        // Time in line says nothing about the queue manager, so it moves this on.
        let mut start = began;
        let fellows = self.fellows.take().filter(|_| matches!(goal, Goal::Resume(_)));
        let mut wants_news = matches!(goal, Goal::Resume(None)) && !self.relayed;
        let (id, secret, seed) = (random()?, random()?, random()? as u64);
        let mut search = Search::default();
        // These places come first. The search widens to all that the session asked for once they have failed.
        let near = match goal {
            Goal::Connect => Vec::new(),
            Goal::Resume(active) => {
                (search.relayed, search.is_resume) = (self.relayed, true);
                search.hint = active.clone().filter(|_| !self.relayed).map(|active| self.place.at(active));
                self.own_places()
            }
            Goal::Rebalance(request) => self.places_of(request, seed).await,
        };
        let mut widened_at: Option<Instant> = None;
        search.go_through(near);
        loop {
            // Held through the pause too, which limits how often they all ask a queue manager that is down.
            let mut _turn = None;
            if let Some(fellows) = &fellows {
                let asked = Instant::now();
                let left = self.options.reconnect_deadline.unwrap_or(Duration::MAX).saturating_sub(asked - began);
                _turn = timeout(left, fellows.turn(began, self.is_movable())).await.ok().flatten();
                start += asked.elapsed();
                if let Some(active) = fellows.successor().filter(|_| wants_news && search.hint.is_none()) {
                    (search.hint, wants_news) = (Some(self.place.at(active)), false);
                }
            }
            let widen = match widened_at {
                Some(time) => time.elapsed() >= REFRESH_EVERY,
                None if matches!(goal, Goal::Resume(_)) => search.is_gone(start.elapsed()),
                None => search.is_exhausted() || search.is_gone(start.elapsed()),
            };
            if widen {
                search.go_through(self.all_places(goal, seed).await?);
                if widened_at.replace(Instant::now()).is_none() {
                    (search.hint, search.relayed) = (None, false);
                }
            }
            let left = self.time_left(goal, &search, began.elapsed())?;
            let (place, patience) = search.next();
            let newcomer = Newcomer {
                id,
                secret,
                queue_manager: match goal {
                    Goal::Rebalance(request) if widened_at.is_none() => request.queue_manager.clone(),
                    _ => self.options.required_name().into(),
                },
                channel: place.entry.channel.clone(),
                movable: self.options.is_movable() && place.entry.reconnect == Reconnect::Anywhere,
            };
            let attempt = async {
                match goal {
                    Goal::Resume(_) => self.resume(&place, &search, widened_at.map(|_| newcomer)).await,
                    _ => self.greet(&place, &search, Some(newcomer)).await,
                }
            };
            match timeout(left.min(patience), attempt).await.unwrap_or(Err(Miss::Silent)) {
                Ok(connected) => {
                    self.arrive(place, &connected, &search, goal);
                    if let Some(fellows) = fellows.as_ref().filter(|_| !connected.is_new) {
                        fellows.resumed(&self.place.address, connected.welcome.term);
                    }
                    return Ok(connected);
                }
                Err(Miss::Refused(refusal)) if self.is_final(goal, &refusal) => return Err(refusal),
                Err(miss) => {
                    if let (Some(fellows), Miss::Standby(_)) = (&fellows, &miss) {
                        fellows.found_standby();
                    }
                    search.missed(place, miss);
                }
            }
            if let Some(pause) = search.pause(began.elapsed()) {
                sleep(pause).await;
            }
        }
    }

    async fn all_places(&mut self, goal: &Goal, seed: u64) -> Result<Vec<Place>> {
        self.options.table.refresh().await;
        let listed = self.options.entries().map(|entries| Place::all_of(table::order(entries, seed)));
        if matches!(goal, Goal::Connect) {
            return listed;
        }
        let (mut places, mut own) = (listed.unwrap_or_default(), self.own_places());
        own.retain(|own| !places.iter().any(|place| place.address == own.address));
        places.extend(own);
        Ok(places)
    }

    /// A table's word on a queue manager is final, so that an entry which asks for TLS is not got round.
    async fn places_of(&mut self, request: &Move, seed: u64) -> Vec<Place> {
        self.options.table.refresh().await;
        let (table, name) = (&self.options.table, &request.queue_manager);
        if table.named(name).next().is_some() {
            return Place::all_of(table::order(table.select(name, &self.options.channel).unwrap_or_default(), seed));
        }
        let addresses = request.addresses.iter().filter_map(|address| parse_address(address).ok()).collect();
        let Entry { channel, needs_tls, peer_name, .. } = Entry::clone(&self.place.entry);
        Place::all_of([Arc::new(Entry { channel, addresses, needs_tls, peer_name, ..Entry::default() })])
    }

    /// How long the search may still take, or why it is over.
    fn time_left(&self, goal: &Goal, search: &Search, elapsed: Duration) -> Result<Duration> {
        let connect_timeout = self.options.connect_timeout;
        let (limit, reason, hopeless) = match goal {
            Goal::Connect => {
                let tried_all = search.has_tried_all();
                let waited = tried_all && elapsed >= UNREACHABLE_AFTER && !search.has_standby();
                let (limit, reason) = match (search.is_answered(), tried_all) {
                    (true, _) => (connect_timeout, Reason::Q_MGR_NOT_AVAILABLE),
                    (false, true) => (connect_timeout.min(UNREACHABLE_AFTER), Reason::HOST_NOT_AVAILABLE),
                    (false, false) => (connect_timeout, Reason::HOST_NOT_AVAILABLE),
                };
                (Some(limit), reason, waited || search.is_exhausted())
            }
            _ => {
                let is_distrusted = search.refusal().is_some_and(|it| it.reason() == Reason::SSL_INITIALIZATION_ERROR);
                let is_due = if is_distrusted { elapsed >= DISTRUST_PATIENCE } else { !self.is_movable() };
                let hopeless = is_due && search.is_refused_everywhere();
                (self.options.reconnect_deadline, Reason::RECONNECT_TIMED_OUT, hopeless)
            }
        };
        if let Some(refusal) = search.refusal().filter(|_| hopeless) {
            return Err(refusal.clone());
        }
        let left = limit.map_or(Duration::MAX, |limit| limit.saturating_sub(elapsed));
        if left.is_zero() { Err(search.failure(reason)) } else { Ok(left) }
    }

    fn is_movable(&self) -> bool {
        self.shared.with(|state| state.is_movable())
    }

    fn is_final(&self, goal: &Goal, refusal: &Refusal) -> bool {
        let reason = refusal.reason();
        match goal {
            // The list may have the members of other queue managers too.
            Goal::Resume(_) if !self.is_movable() => {
                ![Reason::Q_MGR_NAME_ERROR, Reason::SSL_INITIALIZATION_ERROR].contains(&reason)
            }
            // The application did not ask to go there, and must not suffer for it.
            Goal::Rebalance(_) => false,
            _ => !TRY_ELSEWHERE.contains(&reason) && !FORGOTTEN.contains(&reason),
        }
    }

    /// Even when it may move, a session first asks to resume: only its own queue manager knows what became of its
    /// last requests, and that may be back, at any address.
    async fn resume(&self, place: &Place, search: &Search, newcomer: Option<Newcomer>) -> Result<Connected, Miss> {
        match self.greet(place, search, None).await {
            Err(Miss::Refused(refusal))
                if newcomer.is_some() && self.is_movable() && !self.is_final(&Goal::Resume(None), &refusal) =>
            {
                self.greet(place, search, newcomer).await
            }
            result => result,
        }
    }

    async fn greet(&self, place: &Place, search: &Search, newcomer: Option<Newcomer>) -> Result<Connected, Miss> {
        let failed = |error| match error {
            DialError::Unreachable(cause) => Miss::Down(cause),
            DialError::Untrusted(cause) => {
                Miss::Refused(Reason::SSL_INITIALIZATION_ERROR.because(format!("{}: {cause}", place.address)))
            }
        };
        let dialer = self.options.dialer_for(&place.entry).map_err(Miss::Refused)?;
        let connection = dialer.open_noting(&place.address, search.began_handshake.clone()).await.map_err(failed)?;
        let (stream, is_new) = (self.shared.next_stream(), newcomer.is_some());
        let hello = self.shared.with(|state| match newcomer {
            Some(newcomer) => state.hello_as(newcomer),
            None => state.hello(),
        });
        let hello = Hello { unreachable: search.unreachable.clone(), password: dialer.password().into(), ..hello };
        let dialer = dialer.of_session(&hello.session, &hello.secret);
        let connection = if is_new { connection } else { connection.on_behalf_of(&dialer).map_err(failed)? };
        let hello = ClientFrame { hello: Some(Box::new(hello)), ..ClientFrame::default() };
        let shared = self.shared.clone();
        let requests = stream::iter([hello]).chain(stream::poll_fn(move |context| shared.poll_frame(stream, context)));
        let failed = |status: tonic::Status| match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                Miss::Refused(Reason::NOT_AUTHORIZED.because(status.message()))
            }
            _ => failed(DialError::of(&status)),
        };
        let mut frames = connection.session(requests).await.map_err(failed)?;
        let frame = frames.message().await.map_err(failed)?.unwrap_or_default();
        match frame.responses.first().and_then(|response| response.event.clone()) {
            Some(Reply::Welcome(welcome)) => {
                self.shared.receive(frame);
                Ok(Connected { frames, welcome, is_new, dialer })
            }
            Some(Reply::Rejected(refusal)) => Err(Miss::Refused(refusal)),
            Some(Reply::Redirect(redirect)) => Err(Miss::Standby(redirect.address)),
            _ => Err(Miss::Standby(String::new())),
        }
    }

    fn arrive(&mut self, place: Place, connected: &Connected, search: &Search, goal: &Goal) {
        let Connected { welcome, is_new, dialer, .. } = connected;
        let unreachable = &search.unreachable;
        let relayed =
            !unreachable.is_empty() && *unreachable != place.address && !welcome.standbys.contains(unreachable);
        // After a move, what was unreachable may be a member of the queue manager that is gone.
        let moved = *is_new && matches!(goal, Goal::Resume(_));
        self.relayed = !moved && (relayed || search.relayed);
        // Its one member follows a failover for it.
        self.standbys = if dialer.is_confined() { Vec::new() } else { welcome.standbys.clone() };
        if *is_new {
            search.failed_entries().filter(|entry| **entry != place.entry).for_each(|entry| table::note_failure(entry));
            self.place = place;
        } else {
            // The session keeps the channel that it began with, and that entry's rules.
            self.place.address = place.address;
        }
        let address = &self.place.address;
        let others = self.own_places().into_iter().map(|place| place.address).filter(|other| other != address);
        let credentials = dialer.clone().of_session(&[], &[]);
        self.fellows = Some(Fellows::at(Seat::new(welcome, others.chain([address.clone()]).collect(), credentials)));
    }
}

fn random() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Reason::UNEXPECTED_ERROR.because(format!("no random numbers: {error}")))?;
    Ok(u128::from_ne_bytes(bytes))
}
