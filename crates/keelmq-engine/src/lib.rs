//! The rules of a queue manager, free of I/O, clocks and threads: events and the time go in; log entries,
//! responses and reads of the store come out.
//!
//! [`state`] is what every member has, and changes only by applying log entries. [`leader`] is what the active
//! member adds to it, and lasts for one incarnation.

mod commands;
mod leader;
pub mod measures;
mod output;
mod rehearsal;
mod rules;
mod state;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use keelmq_faults::Point;
use keelmq_model::records::Batch;
use keelmq_model::records::record::Effect;
use keelmq_model::storage::{Checkpoint, Page};
use keelmq_model::{ChannelFrame, ClientFrame, Command, MemberStatus, Mode, Refusal};
use prost::Message;

use leader::Leader;
pub use leader::{QueueMeter, SessionMeter, Tally};
pub use output::{ConnectionId, LinkId, LinkOrder, Outgoing, Output, Ticket};
pub use rehearsal::Rehearsal;
pub use rules::Rules;
use state::State;
pub use state::level::highest_format_level;
pub use state::{Outline, StateError, queues_in, restore_row};

/// Puts wait while this much is on its way into the log.
const PUTS_WAIT_AT_JOURNAL_BYTES: usize = 5 << 20;
/// Every request waits at this much, which only a flood of other requests or a very large unit of work reaches.
const ALL_WAIT_AT_JOURNAL_BYTES: usize = 192 << 20;
/// Puts wait while messages of this size await a checkpoint.
const PUTS_WAIT_AT_YOUNG_BYTES: usize = 80 << 20;

/// Transfers wait while this much is being staged. Sessions are held back by the driver's budget for large frames.
const TRANSFERS_WAIT_AT_STAGING_BYTES: usize = 128 << 20;

/// The time, as the driver reads it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// From a clock that never jumps.
    pub steady_ms: u64,
    /// Since 1970.
    pub wall_ms: u64,
}

/// The disk space that puts may still take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Bytes(u64),
    DeadLettersOnly,
    /// What is left is needed for gets and commands.
    None,
}

enum Role {
    Standby,
    /// Our first entry is on its way. Once it is applied, so is every earlier one.
    Starting(u64),
    Active(Box<Leader>),
}

pub struct Engine {
    queue_manager: String,
    state: State,
    rules: Arc<Rules>,
    role: Role,
    time: Time,
    room: Room,
    members: Vec<String>,
    member_statuses: Vec<MemberStatus>,
    opening: Option<Bytes>,
}

impl Engine {
    /// Starts as a standby, from the rows of the last checkpoint.
    pub fn load(queue_manager: &str, rows: Vec<(Bytes, Bytes)>) -> Result<Self, StateError> {
        let state = State::load(rows)?;
        Ok(Self {
            queue_manager: queue_manager.into(),
            rules: Rules::of(&state),
            state,
            role: Role::Standby,
            time: Time::default(),
            room: Room::Bytes(u64::MAX),
            members: Vec::new(),
            member_statuses: Vec::new(),
            opening: None,
        })
    }

    /// Starts again as a standby, from another checkpoint.
    pub fn reload(&mut self, rows: Vec<(Bytes, Bytes)>) -> Result<(), StateError> {
        self.step_down();
        self.state = State::load(rows)?;
        self.rules = Rules::of(&self.state);
        Ok(())
    }

    pub fn set_time(&mut self, time: Time) {
        self.time = time;
        if let Role::Active(leader) = &mut self.role {
            leader.set_time(time);
        }
    }

    /// Starts an incarnation, whose number must be new. Any current one ends, as with [`Self::step_down`].
    pub fn lead(&mut self, incarnation: u64) {
        self.role = Role::Starting(incarnation);
        self.opening = Some(Batch { incarnation, ..Batch::default() }.encode_to_vec().into());
    }

    /// Forgets all leader state. The driver ends every stream, and ignores reads and confirmations in progress.
    pub fn step_down(&mut self) {
        self.role = Role::Standby;
        self.opening = None;
    }

    pub fn is_active(&self) -> bool {
        matches!(self.role, Role::Active(_))
    }

    pub fn mode(&self) -> Mode {
        self.state.root.mode.unwrap_or_default()
    }

    /// It is the same `Arc` until something changes that bears on signing in.
    pub fn rules(&self) -> Arc<Rules> {
        self.rules.clone()
    }

    /// Whether the committed state has this session, with this secret.
    pub fn knows_session(&self, session: &[u8], secret: &[u8]) -> bool {
        let row = state::wide_id(session).and_then(|id| self.state.sessions.get(&id));
        row.is_some_and(|row| rules::is_same_secret(&row.secret, secret))
    }

    /// Tells the audit trail of a call that a door has refused by itself. A standby does nothing.
    pub fn audit_refusal(&mut self, user: &str, peer: &str, what: &str) {
        self.with_leader(|leader, _| leader.audit_refusal(user, peer, what));
    }

    /// Says how much disk space the member with the least has to spare.
    pub fn set_room(&mut self, room: Room) {
        self.room = room;
        self.with_leader(|leader, _| leader.room = room);
    }

    /// Applies a committed entry, and returns the marks in it. An error is fatal to the member.
    pub fn apply(&mut self, entry: Bytes) -> Result<Vec<u64>, StateError> {
        let mut marks = Vec::new();
        let (bytes, batch) = (entry.len(), Batch::decode(entry)?);
        let (incarnation, number) = (batch.incarnation, batch.number);
        let in_sequence = self.state.admit(&batch, bytes);
        match &self.role {
            // One of our entries was lost, or another engine has taken over.
            Role::Active(leader) if in_sequence != (incarnation == leader.incarnation()) => self.step_down(),
            Role::Starting(ours) if *ours == incarnation => {
                let mut leader = Leader::new(incarnation, &self.queue_manager, &self.state, self.time, self.room);
                leader.set_members(self.members.clone());
                leader.set_member_statuses(self.member_statuses.clone());
                self.role = Role::Active(Box::new(leader));
                return Ok(marks);
            }
            _ => {}
        }
        if !in_sequence {
            return Ok(marks);
        }
        let answers =
            self.is_active() && batch.records.iter().any(|record| matches!(record.effect, Some(Effect::Outcome(_))));
        if answers {
            keelmq_faults::reach(Point::LoggedOnMajority);
        }
        for record in batch.records {
            let effect = match record.effect {
                Some(effect) => effect,
                None if keelmq_faults::is_next_release() => continue,
                None => return Err(StateError::Unknown("a kind of effect")),
            };
            if let Role::Active(leader) = &mut self.role {
                if let Effect::Enqueue(mut enqueue) = effect {
                    self.state.unstage(&mut enqueue)?;
                    for arrival in state::arrivals(enqueue)? {
                        leader.before_arrival(&arrival, &self.state);
                        self.state.arrive(arrival)?;
                    }
                    continue;
                }
                leader.before_apply(&effect, &self.state);
            }
            if let Effect::Mark(mark) = effect {
                marks.push(mark);
            }
            Rules::follow(&mut self.rules, &effect, &self.state);
            self.state.apply(effect)?;
        }
        if answers {
            keelmq_faults::reach(Point::AppliedNotAnswered);
        }
        self.with_leader(|leader, state| leader.batch_applied(number, state));
        Ok(marks)
    }

    /// Whether there is room for any request at all. If not, the driver keeps it, and reads no more from its stream.
    pub fn admits_requests(&self) -> bool {
        !matches!(&self.role, Role::Active(leader) if leader.journal_bytes() >= ALL_WAIT_AT_JOURNAL_BYTES)
    }

    /// The same for puts. The driver may let a bounded number of bytes past this.
    pub fn admits_messages(&self) -> bool {
        !self.is_active() || (!self.is_log_behind() && self.young_bytes() < PUTS_WAIT_AT_YOUNG_BYTES)
    }

    pub fn admits_transfer(&self) -> bool {
        let is_full = matches!(&self.role, Role::Active(it) if it.staging_bytes() >= TRANSFERS_WAIT_AT_STAGING_BYTES);
        self.admits_messages() && !is_full
    }

    /// Whether more puts would only delay every commit.
    pub fn is_log_behind(&self) -> bool {
        matches!(&self.role, Role::Active(leader) if leader.journal_bytes() >= PUTS_WAIT_AT_JOURNAL_BYTES)
    }

    /// Whether this stream has a large request that is still on its way into the log.
    pub fn is_staging(&self, connection: ConnectionId) -> bool {
        matches!(&self.role, Role::Active(leader) if leader.is_staging(connection))
    }

    /// Says whether a stream has too much waiting to be sent.
    pub fn set_clogged(&mut self, connection: ConnectionId, is_clogged: bool) {
        self.with_leader(|leader, _| leader.set_clogged(connection, is_clogged));
    }

    /// Takes a frame from a stream that began in this incarnation.
    pub fn receive(&mut self, connection: ConnectionId, frame: ClientFrame) {
        self.with_leader(|leader, state| leader.receive(connection, frame, state));
    }

    pub fn disconnected(&mut self, connection: ConnectionId) {
        self.with_leader(|leader, _| leader.disconnected(connection));
    }

    /// Says where this queue manager's members are, for partners that know only one of them.
    pub fn set_members(&mut self, addresses: Vec<String>) {
        self.members.clone_from(&addresses);
        self.with_leader(|leader, _| leader.set_members(addresses));
    }

    /// Says how the members are, for DISPLAY QMSTATUS.
    pub fn set_member_statuses(&mut self, members: Vec<MemberStatus>) {
        self.member_statuses.clone_from(&members);
        self.with_leader(|leader, _| leader.set_member_statuses(members));
    }

    /// Says which format level all members can read, or why that is not known.
    pub fn set_common_level(&mut self, level: Result<u32, String>) {
        self.with_leader(|leader, _| leader.common_level = level);
    }

    /// Takes a frame from another queue manager, on a stream that began in this incarnation.
    pub fn link_frame(&mut self, link: LinkId, frame: ChannelFrame) {
        self.with_leader(|leader, state| leader.link_frame(link, frame, state));
    }

    /// The stream is gone, or a dial has failed. Not needed after [`LinkOrder::Close`].
    pub fn link_closed(&mut self, link: LinkId, cause: &str) {
        self.with_leader(|leader, _| leader.link_closed(link, cause));
    }

    /// A majority has confirmed, since [`Output::confirm`] asked, that this member leads.
    pub fn confirmed(&mut self) {
        self.with_leader(|leader, _| leader.confirmed());
    }

    pub fn fetched(&mut self, ticket: Ticket, page: Page) {
        self.with_leader(|leader, state| leader.fetched(ticket, page, state));
    }

    /// The digests of the latest start-up scripts, oldest first.
    pub fn scripts_run(&self) -> &[Bytes] {
        &self.state.root.scripts
    }

    /// Whether any user has ever been defined.
    pub fn has_had_users(&self) -> bool {
        self.state.root.has_had_users
    }

    /// Runs a start-up script as one atomic change. Returns `None` unless this member is active.
    pub fn run_script(&mut self, digest: Bytes, commands: &[Command]) -> Option<Vec<Result<(), Refusal>>> {
        self.with_leader(|leader, state| leader.run_script(digest, commands, state))
    }

    /// Does all that is due, and hands over what the driver must do. Call it after each group of events.
    pub fn poll(&mut self) -> Output {
        let mut output = self.with_leader(Leader::poll).unwrap_or_default();
        output.proposals.extend(self.opening.take());
        output
    }

    /// When [`Self::poll`] must be called again if nothing else happens, on the steady clock.
    pub fn next_deadline_ms(&self) -> Option<u64> {
        if let Role::Active(leader) = &self.role { leader.next_deadline_ms() } else { None }
    }

    /// The memory taken by messages that no finished checkpoint holds.
    pub fn young_bytes(&self) -> usize {
        self.state.young_bytes()
    }

    /// Whether another checkpoint would be worth its cost, if none is running.
    pub fn is_checkpoint_due(&self) -> bool {
        self.state.is_checkpoint_due()
    }

    /// Cuts what has changed since the last checkpoint, which must have finished.
    pub fn begin_checkpoint(&mut self, mark: Bytes) -> Checkpoint {
        self.state.begin_checkpoint(mark)
    }

    /// What turns the store into a copy of the present state, once any running checkpoint has finished.
    pub fn changes(&self) -> Checkpoint {
        self.state.changes(Bytes::new())
    }

    /// The checkpoint is durable, and reads see it.
    pub fn finish_checkpoint(&mut self) {
        // Gets that a young message has woken must look for it while it is still in memory.
        self.with_leader(Leader::dispatch);
        self.state.finish_checkpoint();
        self.with_leader(|leader, _| leader.checkpoint_finished());
    }

    /// How many things the active member means to do later.
    #[cfg(test)]
    fn duties(&mut self) -> Option<usize> {
        self.with_leader(|leader, _| leader.duties())
    }

    fn with_leader<T>(&mut self, action: impl FnOnce(&mut Leader, &State) -> T) -> Option<T> {
        if let Role::Active(leader) = &mut self.role { Some(action(leader, &self.state)) } else { None }
    }
}
