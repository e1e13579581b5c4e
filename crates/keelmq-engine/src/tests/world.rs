//! Members, clients and the wires between them. Nothing moves until a test takes a step.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use keelmq_client::protocol::SessionState;
use keelmq_model::attributes::AUDIT_QUEUE;
use keelmq_model::storage::{Checkpoint, Fetch, Key, Page, Queued};
use keelmq_model::{ClientFrame, Hello, Proof, ServerFrame, Standing};
use keelmq_store::{MemoryStore, Store};

use crate::{ConnectionId, Engine, LinkId, LinkOrder, Ticket, Time, restore_row};

type Rows = Vec<(Bytes, Bytes)>;

/// What the doors of a member with no certificate say of a caller.
pub(super) fn local() -> Proof {
    Proof { standing: Standing::Local.into(), ..Proof::default() }
}

pub(super) struct Member {
    pub(super) engine: Engine,
    store: MemoryStore,
    applied: usize,
    checkpoint: Option<Checkpoint>,
    /// The running checkpoint is in the store, but the engine has not been told.
    written: bool,
}

pub(super) struct Client {
    pub(super) state: SessionState,
    pub(super) wire: Option<ConnectionId>,
    /// It makes no attempt to connect.
    pub(super) away: bool,
}

/// `None` is the end of the stream.
#[derive(Default)]
pub(super) struct Wire {
    pub(super) up: VecDeque<Option<ClientFrame>>,
    pub(super) down: VecDeque<Option<ServerFrame>>,
    /// The member has let go of it.
    closed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Connect(usize),
    Send(usize),
    ToMember(ConnectionId),
    ToClient(usize),
    Commit,
    Read,
    ReturnPage,
    Confirm,
    /// The engine has more to do at once.
    Poll,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) name: String,
    pub(super) members: Vec<Member>,
    pub(super) active: usize,
    pub(super) clients: Vec<Client>,
    pub(super) wires: BTreeMap<ConnectionId, Wire>,
    pub(super) log: Vec<Bytes>,
    pub(super) proposed: VecDeque<Bytes>,
    pub(super) fetches: VecDeque<(Ticket, Fetch)>,
    pages: VecDeque<(Ticket, Page)>,
    /// Small by default, so that small queues need several pages.
    pub(super) page_bytes: usize,
    pub(super) reads: usize,
    pub(super) furthest_read: u64,
    confirming: bool,
    /// Added to the wall clock.
    pub(super) skew_ms: i64,
    pub(super) now_ms: u64,
    last_id: u64,
    pub(super) incarnation: u64,
    /// For a network to carry out, each with the incarnation that gave it.
    pub(super) orders: Vec<(u64, LinkId, LinkOrder)>,
    pub(super) warnings: Vec<String>,
}

impl World {
    pub(super) fn new() -> Self {
        Self::named("QM1")
    }

    pub(super) fn named(name: &str) -> Self {
        let mut world = Self { name: name.into(), page_bytes: 400, ..Self::default() };
        world.replace(&MemoryStore::default());
        world
    }

    pub(super) fn backup(&mut self) -> MemoryStore {
        self.copy(self.active)
    }

    /// The queue manager is lost with its clients, and restored from a backup. An empty one makes it anew.
    pub(super) fn replace(&mut self, backup: &MemoryStore) {
        let (store, now_ms) = (backup.clone(), self.wall_ms());
        let restore = |(key, value): (Bytes, Bytes)| (key.clone(), restore_row(&key, value, now_ms).unwrap());
        let rows = store.load().unwrap().rows.into_iter().map(restore).collect();
        store.write(&Checkpoint { mark: "0".into(), rows, ..Checkpoint::default() }).unwrap();
        let member = |_| Member {
            engine: Engine::load(&self.name, store.load().unwrap().rows).unwrap(),
            store: store.clone(),
            applied: 0,
            checkpoint: None,
            written: false,
        };
        self.members = (0..3).map(member).collect();
        (self.clients, self.wires, self.log) = Default::default();
        self.fail_over(0);
    }

    pub(super) fn engine(&mut self) -> &mut Engine {
        &mut self.members[self.active].engine
    }

    pub(super) fn state(&mut self, client: usize) -> &mut SessionState {
        &mut self.clients[client].state
    }

    pub(super) fn add_client(&mut self, hello: Hello) -> usize {
        let id = self.clients.len() as u128 + 1;
        self.clients.push(Client { state: SessionState::new(id, !id, hello), wire: None, away: false });
        self.clients.len() - 1
    }

    /// A stream that belongs to no client, for frames that the library would not send.
    pub(super) fn new_wire(&mut self, mut hello: Hello) -> ConnectionId {
        hello.proof.get_or_insert_with(local);
        self.last_id += 1;
        let frame = ClientFrame { hello: Some(Box::new(hello)), ..ClientFrame::default() };
        self.wires.entry(ConnectionId(self.last_id)).or_default().up.push_back(Some(frame));
        ConnectionId(self.last_id)
    }

    /// Everything that could happen next.
    pub(super) fn steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for (index, client) in self.clients.iter().enumerate() {
            match client.wire.map(|wire| &self.wires[&wire]) {
                None if !client.away && client.state.ended().is_none() => steps.push(Step::Connect(index)),
                None => {}
                Some(wire) => {
                    steps.extend(client.state.has_frame().then_some(Step::Send(index)));
                    steps.extend(wire.down.front().map(|_| Step::ToClient(index)));
                }
            }
        }
        steps.extend(self.wires.iter().filter(|(_, wire)| !wire.up.is_empty()).map(|(id, _)| Step::ToMember(*id)));
        steps.extend(self.proposed.front().map(|_| Step::Commit));
        steps.extend(self.fetches.front().map(|_| Step::Read));
        steps.extend(self.pages.front().map(|_| Step::ReturnPage));
        steps.extend(self.confirming.then_some(Step::Confirm));
        let deadline_ms = self.members[self.active].engine.next_deadline_ms();
        steps.extend(deadline_ms.filter(|deadline| *deadline <= self.now_ms).map(|_| Step::Poll));
        steps
    }

    pub(super) fn take(&mut self, step: Step) {
        match step {
            Step::Connect(client) => {
                let hello = self.state(client).hello();
                self.clients[client].wire = Some(self.new_wire(hello));
            }
            Step::Send(client) => {
                let Client { state, wire, .. } = &mut self.clients[client];
                self.wires.get_mut(&wire.unwrap()).unwrap().up.push_back(Some(state.next_frame().unwrap()));
            }
            Step::ToMember(id) => {
                let wire = self.wires.get_mut(&id).unwrap();
                match (wire.up.pop_front().unwrap(), wire.closed) {
                    (Some(frame), false) => self.engine().receive(id, frame),
                    (Some(_), true) => {}
                    (None, _) => {
                        self.wires.remove(&id);
                        self.engine().disconnected(id);
                    }
                }
            }
            Step::ToClient(client) => {
                match self.wires.get_mut(&self.clients[client].wire.unwrap()).unwrap().down.pop_front().unwrap() {
                    Some(frame) => self.state(client).receive(frame),
                    None => self.cut(client),
                }
            }
            Step::Commit => {
                self.log.push(self.proposed.pop_front().unwrap());
                self.catch_up(self.active);
            }
            Step::Read => {
                let (ticket, fetch) = self.fetches.pop_front().unwrap();
                let fetch = Fetch { max_bytes: fetch.max_bytes.min(self.page_bytes), ..fetch };
                let page = self.members[self.active].store.fetch(&fetch).unwrap();
                self.reads += 1;
                self.furthest_read = self.furthest_read.max(page.messages.last().map_or(0, |last| last.0.sequence()));
                self.pages.push_back((ticket, page));
            }
            Step::ReturnPage => {
                let (ticket, page) = self.pages.pop_front().unwrap();
                self.engine().fetched(ticket, page);
            }
            Step::Poll => {}
            Step::Confirm => {
                self.confirming = false;
                self.engine().confirmed();
            }
        }
        self.poll();
    }

    pub(super) fn poll(&mut self) {
        let output = self.engine().poll();
        self.proposed.extend(output.proposals);
        self.fetches.extend(output.fetches);
        self.confirming |= output.confirm;
        self.orders.extend(output.links.into_iter().map(|(link, order)| (self.incarnation, link, order)));
        self.warnings.extend(output.warnings);
        for (id, outgoing) in output.outgoing {
            let Some(wire) = self.wires.get_mut(&id).filter(|wire| !wire.closed) else { continue };
            // One frame each, so that a stream can break between any two.
            wire.down.extend(
                outgoing.responses.into_iter().map(|one| Some(ServerFrame { responses: vec![one], put_window: 0 })),
            );
            if outgoing.close {
                wire.close();
            }
        }
    }

    /// Takes the steps that `allowed` lets through, until there are none.
    pub(super) fn run(&mut self, allowed: impl Fn(Step) -> bool) {
        for _ in 0..1_000_000 {
            let Some(step) = self.steps().into_iter().find(|step| allowed(*step)) else { return };
            self.take(step);
        }
        panic!("the world never comes to rest");
    }

    pub(super) fn settle(&mut self) {
        self.run(|_| true);
    }

    fn wall_ms(&self) -> u64 {
        (1_800_000_000_000 + self.now_ms).saturating_add_signed(self.skew_ms)
    }

    pub(super) fn pass_time(&mut self, milliseconds: u64) {
        self.now_ms += milliseconds;
        let time = Time { steady_ms: self.now_ms, wall_ms: self.wall_ms() };
        self.engine().set_time(time);
        self.poll();
    }

    /// The client gives up its stream. What it has sent may still arrive, and then the member sees the close.
    pub(super) fn cut(&mut self, client: usize) {
        self.state(client).disconnected();
        if let Some(id) = self.clients[client].wire.take() {
            self.wires.get_mut(&id).unwrap().up.push_back(None);
        }
    }

    /// The next member becomes active. Of the proposed entries, the first `surviving` turn out to be committed.
    pub(super) fn fail_over(&mut self, surviving: usize) {
        self.log.extend(self.proposed.drain(..).take(surviving));
        self.fetches.clear();
        self.pages.clear();
        self.confirming = false;
        self.wires.values_mut().for_each(Wire::close);
        self.engine().step_down();
        self.active = (self.active + 1) % self.members.len();
        self.last_id += 1;
        self.incarnation = self.last_id;
        let (incarnation, host) = (self.incarnation, self.name.to_lowercase());
        self.engine().set_members((1414..1417).map(|port| format!("{host}:{port}")).collect());
        self.engine().lead(incarnation);
        self.pass_time(0);
        self.take(Step::Commit);
    }

    pub(super) fn catch_up(&mut self, member: usize) {
        let member = &mut self.members[member];
        for entry in &self.log[member.applied..] {
            member.engine.apply(entry.clone()).unwrap();
        }
        member.applied = self.log.len();
    }

    /// Begins a member's checkpoint, writes it or finishes it, whichever is next.
    pub(super) fn advance_checkpoint(&mut self, index: usize) {
        let member = &mut self.members[index];
        if std::mem::take(&mut member.written) {
            member.engine.finish_checkpoint();
            self.poll();
        } else if let Some(checkpoint) = member.checkpoint.take() {
            member.store.write(&checkpoint).unwrap();
            member.written = true;
        } else {
            member.checkpoint = Some(member.engine.begin_checkpoint(member.applied.to_string().into()));
        }
    }

    /// Moves all messages out of every member's memory.
    pub(super) fn checkpoint_all(&mut self) {
        for member in 0..self.members.len() {
            self.catch_up(member);
            (0..3).for_each(|_| self.advance_checkpoint(member));
        }
    }

    /// A standby loses its memory, and any checkpoint that was not written.
    pub(super) fn restart(&mut self, index: usize) {
        assert_ne!(index, self.active);
        let member = &mut self.members[index];
        let loaded = member.store.load().unwrap();
        member.applied = loaded.mark.map_or(0, |mark| str::from_utf8(&mark).unwrap().parse().unwrap());
        member.engine = Engine::load(&self.name, loaded.rows).unwrap();
        (member.checkpoint, member.written) = (None, false);
    }

    fn copy(&mut self, index: usize) -> MemoryStore {
        self.catch_up(index);
        let member = &self.members[index];
        let copy = member.store.clone();
        member.checkpoint.iter().chain([&member.engine.changes()]).for_each(|changes| copy.write(changes).unwrap());
        copy
    }

    /// A member's whole state.
    pub(super) fn contents(&mut self, index: usize) -> (Rows, Vec<(Key, Queued)>) {
        let copy = self.copy(index);
        (copy.load().unwrap().rows, copy.messages())
    }

    /// The messages that the queue manager keeps, apart from its audit trail.
    pub(super) fn stored_messages(&mut self) -> Vec<(Key, Queued)> {
        let objects = &self.members[self.active].engine.state.objects;
        let trail = objects.iter().find(|(_, object)| object.name == AUDIT_QUEUE).map(|(id, _)| *id);
        self.contents(0).1.into_iter().filter(|(key, _)| Some(key.queue) != trail).collect()
    }

    pub(super) fn assert_replicas_equal(&mut self) {
        let first = self.contents(0);
        (1..self.members.len()).for_each(|other| assert_eq!(self.contents(other), first));
    }
}

impl Wire {
    fn close(&mut self) {
        if !std::mem::replace(&mut self.closed, true) {
            self.down.push_back(None);
        }
    }
}
