//! The command server: requests on `SYSTEM.ADMIN.COMMAND.QUEUE`, in PCF or as escaped MQSC.
//!
//! A request's removal, the changes that it makes and its replies are one entry of the log. Until then it is only held,
//! so after a failover it has either been answered, or is still there and has done nothing.

mod dialect;
mod replies;
mod requester;

use std::collections::{BTreeMap, VecDeque};

use dialect::Dialect;
use keelmq_model::storage::Key;
use keelmq_model::{Command, ObjectKind, Reason, Refusal, Verb, report};
use keelmq_pcf::command::Fault;
use replies::Replies;
use requester::Authorities;

use super::Leader;
use super::admin::Objects;
use super::agenda::Duty;
use super::channel::Asker;
use super::held::Held;
use super::listing::Listing;
use super::parking::LOOKUP_MS;
use super::place::Parcel;
use super::report::Occasion;
use super::route::NoWay;
use super::scan::{Found, Scanner};
use crate::commands;
use crate::state::State;

/// Requests that are taken before other work gets its turn.
const REQUESTS_PER_TURN: usize = 16;
/// Requests that may wait for a full repository to say where their replies go.
const MOST_UNROUTED: usize = 256;
const UNROUTED_PAUSE_MS: u64 = 50;

#[derive(Default)]
pub(super) struct CommandServer {
    /// The id of its queue.
    pub(super) queue: Option<u64>,
    /// A request's command is being carried out.
    pub(super) is_running: bool,
    /// An inquiry whose replies are being made, a part at each turn. Later requests wait for it.
    listing: Option<(Job, Listing)>,
    unrouted: VecDeque<Taken>,
    /// Those that wait for a partner to answer a ping.
    pings: BTreeMap<u64, Job>,
    last_ping: u64,
    pinged: Vec<(Job, Result<(), Refusal>)>,
}

struct Taken {
    held: Held,
    parcel: Parcel,
    since_ms: u64,
}

struct Job {
    taken: Taken,
    authorities: Authorities,
    dialect: Dialect,
    replies: Replies,
}

impl Leader {
    /// Something has happened on a queue.
    pub(super) fn stir_command_server(&mut self, queue: u64) {
        if self.command_server.queue == Some(queue) {
            self.agenda.now(Duty::Commands);
        }
    }

    pub(super) fn serve_commands(&mut self, state: &State) {
        for (job, result) in std::mem::take(&mut self.command_server.pinged) {
            self.in_one_entry(|leader| leader.answer_job(job, result, state));
        }
        if let Some((job, listing)) = self.command_server.listing.take() {
            self.in_one_entry(|leader| leader.continue_job(job, listing, state));
            return self.after_ms(1, Duty::Commands);
        }
        let is_open = |id: &u64| self.views.get(id).is_some_and(|view| view.settings.get_enabled);
        let Some(queue) = self.command_server.queue.filter(is_open).filter(|_| !self.mode.delivery_held) else {
            return;
        };
        let mut earlier = std::mem::take(&mut self.command_server.unrouted);
        let mut turns = 0..earlier.len() + REQUESTS_PER_TURN;
        loop {
            if turns.next().is_none() || self.command_server.listing.is_some() || self.is_busy(state) {
                self.after_ms(1, Duty::Commands);
                break;
            }
            match earlier.pop_front() {
                Some(taken) => self.in_one_entry(|leader| leader.begin_job(taken, state)),
                None if self.take_request(queue, state) => {}
                None => break,
            }
        }
        self.command_server.unrouted.extend(earlier);
        if !self.command_server.unrouted.is_empty() {
            self.after_ms(UNROUTED_PAUSE_MS, Duty::Commands);
        }
    }

    fn in_one_entry(&mut self, work: impl FnOnce(&mut Self)) {
        self.journal.is_uncuttable = true;
        work(self);
        self.journal.is_uncuttable = false;
        self.journal.cut_if_full();
    }

    /// Returns whether there was one.
    fn take_request(&mut self, queue: u64, state: &State) -> bool {
        let Found::Message(position, queued) = self.scan(queue, Scanner::Commands, state) else { return false };
        let key = Key { queue, position };
        if self.is_expired(&queued) {
            self.expire(key, &queued, state);
        } else if let Ok(parcel) = Parcel::new(queued.message.clone(), 0) {
            let taken = Taken { held: self.hold(key, &queued), parcel, since_ms: self.time.steady_ms };
            self.in_one_entry(|leader| leader.begin_job(taken, state));
        }
        true
    }

    /// A request whose replies have nowhere to go is not carried out.
    fn begin_job(&mut self, taken: Taken, state: &State) {
        let (authorities, fault) = match self.unseal(&taken.parcel.descriptor) {
            Ok(unsealed) => unsealed,
            Err(refusal) => return self.set_request_aside(&taken, &refusal, state),
        };
        let is_patient =
            self.time.steady_ms < taken.since_ms + LOOKUP_MS && self.command_server.unrouted.len() < MOST_UNROUTED;
        let replies = match self.address_replies(&taken.parcel, &authorities, state) {
            Ok(replies) => replies,
            Err(NoWay::Unanswered) if is_patient => return self.command_server.unrouted.push_back(taken),
            Err(no_way) => return self.set_request_aside(&taken, &no_way.into(), state),
        };
        self.tend_repository();
        let kind_of = |family: ObjectKind, name: &str| {
            let found = self.object_named(family.namespace()?, name);
            found
                .or_else(|| self.object_named(keelmq_model::Namespace::ClientChannel, name))
                .map(|it| it.kind())
                .filter(|kind| family.covers(*kind))
        };
        let dialect = Dialect::of(&taken.parcel, fault.map(Fault::from), kind_of);
        let job = Job { taken, authorities, dialect, replies };
        match job.dialect.command().cloned() {
            Some(command) => self.run_job(job, &command, state),
            None => self.answer_job(job, Ok(()), state),
        }
    }

    fn run_job(&mut self, job: Job, command: &Command, state: &State) {
        let identity = job.authorities.acting().clone();
        let authorized = job.authorities.all().try_for_each(|it| self.authorize_command(it, command, state));
        if let Err(refusal) = authorized {
            return self.answer_job(job, Err(refusal), state);
        }
        self.command_server.is_running = true;
        let result = match command.verb() {
            _ if command.is_listing() => {
                let listing = self.begin_listing(command, identity, false, state);
                self.command_server.is_running = false;
                return match listing {
                    Ok(listing) => self.continue_job(job, listing, state),
                    Err(_) => self.answer_job(job, Err(NoWay::Unanswered.into()), state),
                };
            }
            Verb::Ping => commands::plan(command, &Objects::new(self, state), self.time.wall_ms).map(drop),
            _ => self.run(&identity, command, state),
        };
        self.command_server.is_running = false;
        if result.is_err() || (command.verb(), command.kind()) != (Verb::Ping, ObjectKind::Channel) {
            return self.answer_job(job, result, state);
        }
        self.command_server.last_ping += 1;
        match self.ping_channel(Asker::Request(self.command_server.last_ping), &command.name) {
            Ok(()) => _ = self.command_server.pings.insert(self.command_server.last_ping, job),
            refused => self.answer_job(job, refused, state),
        }
    }

    pub(super) fn request_pinged(&mut self, ping: u64, result: Result<(), Refusal>) {
        let server = &mut self.command_server;
        server.pinged.extend(server.pings.remove(&ping).map(|job| (job, result)));
        self.agenda.now(Duty::Commands);
    }

    fn continue_job(&mut self, mut job: Job, mut listing: Listing, state: &State) {
        let result = self.continue_listing(&mut listing, state).and_then(|mut objects| {
            objects.retain(|object| job.authorities.others().all(|it| self.policy.shows(&it.principal, object)));
            job.dialect
                .replies(objects)
                .into_iter()
                .try_for_each(|reply| self.add_reply(&mut job.replies, reply, state))
        });
        if result.is_err() || listing.is_finished() {
            self.answer_job(job, result, state);
        } else {
            self.command_server.listing = Some((job, listing));
        }
    }

    fn answer_job(&mut self, Job { taken, dialect, mut replies, .. }: Job, result: Result<(), Refusal>, state: &State) {
        let is_listing = dialect.command().is_some_and(Command::is_listing);
        let result = result.and_then(|()| match replies.is_empty() && is_listing && !dialect.lists_names() {
            // The requester's second authority has hidden them all.
            true => Err(Reason::UNKNOWN_OBJECT_NAME.because("nothing matches")),
            false => Ok(()),
        });
        if result.is_err() {
            self.drop_replies(&mut replies);
        }
        let last = dialect.last_replies(result);
        let failure = last.first().map(|reply| Reason(reply.header.reason as u32)).filter(|it| *it != Reason::NONE);
        let sent = self.send_replies(&mut replies, last, state).or_else(|refusal| {
            // An inquiry has changed nothing, so it can still fail.
            let last = if is_listing { dialect.last_replies(Err(refusal)) } else { return Err(refusal) };
            self.send_replies(&mut replies, last, state)
        });
        match (sent, failure) {
            // Nobody would hear of it otherwise.
            (sent, Some(reason)) if sent.is_err() || !replies.are_wanted() => {
                return self.set_request_aside(&taken, &reason.into(), state);
            }
            (Err(refusal), _) => self.note_queue(taken.held.key.queue, format!("a request went unanswered: {refusal}")),
            (Ok(()), _) => {}
        }
        self.remove(&taken.held);
        self.report(&taken.parcel.message, Occasion::Delivery, state);
    }

    /// If it cannot be dead-lettered it is dropped, since it must neither run later nor hold up the others.
    fn set_request_aside(&mut self, Taken { held, parcel, .. }: &Taken, refusal: &Refusal, state: &State) {
        let (queue, here) = (held.key.queue, self.manager.name.clone());
        let address = (keelmq_model::attributes::COMMAND_QUEUE, here.as_str());
        let is_kept = parcel.descriptor.report & report::DISCARD_MSG == 0
            && !self.is_dead_letter_queue(queue)
            && self.dead_letter(parcel, refusal.reason(), address, state).is_ok();
        let fate = if is_kept { "dead-lettered" } else { "discarded" };
        self.note_queue(queue, format!("a request was {fate} without being carried out: {refusal}"));
        self.remove(held);
    }
}
