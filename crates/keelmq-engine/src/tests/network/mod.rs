//! Several queue managers, and the streams between them. `QM2` is at `CONNAME('qm2')`, and is `network["QM2"]`.
//!
//! Whatever is done to one [`World`], such as a failover, the network notices at its next step.

mod calls;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::{Index, IndexMut};

use keelmq_model::channel_frame::Body;
use keelmq_model::{ChannelFrame, Proof};
use keelmq_store::MemoryStore;
use prost::Message;

use super::world::{Step, World, local};
use crate::{LinkId, LinkOrder};

/// The session that every queue manager of a network starts with.
pub(super) const SESSION: usize = 0;

struct End {
    world: usize,
    incarnation: u64,
    link: LinkId,
    open: bool,
    /// `None` is the end of the stream.
    inbox: VecDeque<Option<ChannelFrame>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Event {
    /// The next frame of a stream reaches its caller (0) or the one who was called (1).
    Arrive(u64, usize),
    /// As with a real driver, several frames may arrive before an engine is polled.
    Poll(usize),
    Inside(usize, Step),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    /// Streams break, and calls are refused.
    Cut,
    /// Nothing arrives, and neither end is told.
    Frozen,
}

#[derive(Default)]
pub(super) struct Network {
    pub(super) worlds: Vec<World>,
    streams: BTreeMap<u64, [End; 2]>,
    /// How many calls have been made.
    pub(super) dials: u64,
    /// By where frames come from and go to.
    faults: BTreeMap<(usize, usize), Fault>,
    unpolled: BTreeSet<usize>,
    /// What the others find out about a queue manager, if not that it is on their own machine.
    pub(super) proofs: BTreeMap<usize, Proof>,
}

impl Index<&str> for Network {
    type Output = World;

    fn index(&self, name: &str) -> &World {
        &self.worlds[self.number(name)]
    }
}

impl IndexMut<&str> for Network {
    fn index_mut(&mut self, name: &str) -> &mut World {
        let number = self.number(name);
        &mut self.worlds[number]
    }
}

impl Network {
    /// Queue managers `QM1` to `QM<count>`, with no definitions.
    pub(super) fn new(count: usize) -> Self {
        let mut worlds: Vec<_> = (1..=count).map(|number| World::named(&format!("QM{number}"))).collect();
        worlds.iter_mut().for_each(|world| assert_eq!(world.connect(), SESSION));
        Self { worlds, ..Self::default() }
    }

    fn number(&self, name: &str) -> usize {
        self.worlds.iter().position(|world| world.name == name).unwrap()
    }

    /// Everything that could happen next.
    pub(super) fn events(&mut self) -> Vec<Event> {
        self.obey_orders();
        let mut events = Vec::new();
        for (id, ends) in &self.streams {
            let is_frozen = |side: usize| self.fault(ends[1 - side].world, ends[side].world) == Some(Fault::Frozen);
            let due = (0..2).filter(|side| !ends[*side].inbox.is_empty() && !is_frozen(*side));
            events.extend(due.map(|side| Event::Arrive(*id, side)));
        }
        events.extend(self.unpolled.iter().copied().map(Event::Poll));
        for (number, world) in self.worlds.iter().enumerate() {
            events.extend(world.steps().into_iter().map(|step| Event::Inside(number, step)));
        }
        events
    }

    pub(super) fn take(&mut self, event: Event) {
        match event {
            Event::Arrive(id, side) => {
                let ends = self.streams.get_mut(&id).unwrap();
                let peer = format!("{}:1414", self.worlds[ends[1 - side].world].name.to_lowercase());
                let proof = Some(Box::new(self.proofs.get(&ends[1 - side].world).cloned().unwrap_or_else(local)));
                let end = &mut ends[side];
                let engine = self.worlds[end.world].engine();
                match end.inbox.pop_front().unwrap() {
                    Some(frame) => engine.link_frame(
                        end.link,
                        ChannelFrame { wire_bytes: frame.encoded_len() as u64, peer, proof, ..frame },
                    ),
                    None => {
                        engine.link_closed(end.link, "the stream broke");
                        end.open = false;
                        end.inbox.clear();
                    }
                }
                self.unpolled.insert(end.world);
            }
            Event::Poll(world) => {
                self.unpolled.remove(&world);
                self.worlds[world].poll();
            }
            Event::Inside(world, step) => self.worlds[world].take(step),
        }
    }

    fn obey_orders(&mut self) {
        for world in 0..self.worlds.len() {
            for (incarnation, link, order) in std::mem::take(&mut self.worlds[world].orders) {
                let is_ours =
                    |end: &End| end.open && (end.world, end.incarnation, end.link) == (world, incarnation, link);
                let mut streams = self.streams.values_mut();
                match (order, streams.find_map(|ends| Some((ends.iter().position(is_ours)?, ends)))) {
                    (LinkOrder::Dial { addresses, learned, first }, _) => {
                        let caller = End { world, incarnation, link, open: true, inbox: VecDeque::new() };
                        self.dial(caller, [addresses, learned].concat(), first);
                    }
                    (LinkOrder::Send(frame), Some((side, ends))) => ends[1 - side].push(Some(frame)),
                    (LinkOrder::Close, Some((side, ends))) => close(ends, side),
                    (_, None) => {}
                }
            }
        }
        for ends in self.streams.values_mut() {
            for side in 0..2 {
                if ends[side].open && ends[side].incarnation != self.worlds[ends[side].world].incarnation {
                    close(ends, side);
                }
            }
        }
        self.streams.retain(|_, ends| ends[0].open || ends[1].open);
    }

    fn dial(&mut self, mut caller: End, addresses: Vec<String>, first: ChannelFrame) {
        let at = |address: &String| {
            self.worlds.iter().position(|world| address.starts_with(&format!("{}:", world.name.to_lowercase())))
        };
        let found = addresses.iter().filter_map(at).find(|world| self.fault(caller.world, *world) != Some(Fault::Cut));
        self.dials += 1;
        let (world, link) = (found.unwrap_or(caller.world), LinkId::Accepted(self.dials));
        let incarnation = self.worlds[world].incarnation;
        let mut called = End { world, incarnation, link, open: found.is_some(), inbox: VecDeque::new() };
        if called.open {
            called.push(Some(first))
        } else {
            caller.push(None)
        }
        self.streams.insert(self.dials, [caller, called]);
    }

    fn fault(&self, from: usize, to: usize) -> Option<Fault> {
        self.faults.get(&(from, to)).copied()
    }

    /// Takes the events that `allowed` lets through, until there are none. No time passes.
    pub(super) fn run(&mut self, allowed: impl Fn(Event) -> bool) {
        for _ in 0..1_000_000 {
            let Some(event) = self.events().into_iter().find(|event| allowed(*event)) else { return };
            self.take(event);
        }
        panic!("the network never comes to rest: {:?}", self.events());
    }

    pub(super) fn settle(&mut self) {
        self.run(|_| true);
    }

    /// Lets time pass, from one deadline to the next, and all that follows from each.
    pub(super) fn wait(&mut self, mut milliseconds: u64) {
        self.settle();
        while milliseconds > 0 {
            milliseconds -= self.pass_to_deadline(milliseconds);
            self.settle();
        }
    }

    /// Lets time pass until the next deadline, but no more than this. Returns how much that was.
    pub(super) fn pass_to_deadline(&mut self, most_ms: u64) -> u64 {
        let due_in = |world: &mut World| Some(world.engine().next_deadline_ms()?.saturating_sub(world.now_ms));
        let step = self.worlds.iter_mut().filter_map(due_in).fold(most_ms, u64::min);
        assert!(step > 0, "an engine that has just been polled wants to be polled again");
        self.pass_time(step);
        step
    }

    pub(super) fn pass_time(&mut self, milliseconds: u64) {
        self.worlds.iter_mut().for_each(|world| world.pass_time(milliseconds));
    }

    /// For frames that go one way. A cut also loses those that are on their way, in both directions.
    pub(super) fn set_fault(&mut self, from: &str, to: &str, fault: Fault) {
        self.obey_orders();
        let (from, to) = (self.number(from), self.number(to));
        self.faults.insert((from, to), fault);
        let is_cut = |ends: &&mut [End; 2]| [[from, to], [to, from]].contains(&[ends[0].world, ends[1].world]);
        for end in self.streams.values_mut().filter(is_cut).flatten().filter(|_| fault == Fault::Cut) {
            end.inbox.clear();
            end.push(None);
        }
    }

    pub(super) fn partition(&mut self, one: &str, other: &str, fault: Fault) {
        self.set_fault(one, other, fault);
        self.set_fault(other, one, fault);
    }

    /// To the others, the queue manager is down.
    pub(super) fn isolate(&mut self, name: &str, fault: Fault) {
        let others: Vec<_> = self.worlds.iter().map(|world| world.name.clone()).filter(|it| it != name).collect();
        others.iter().for_each(|other| self.partition(name, other, fault));
    }

    pub(super) fn heal(&mut self) {
        self.faults.clear();
    }

    pub(super) fn streams(&mut self) -> Vec<u64> {
        self.obey_orders();
        self.streams.keys().copied().collect()
    }

    /// One end finds its stream broken. What it has sent may still reach the other, much later.
    pub(super) fn sever(&mut self, stream: u64, side: usize) {
        let ends = self.streams.get_mut(&stream).unwrap();
        ends[side].inbox.clear();
        ends[side].push(None);
        ends[1 - side].push(None);
    }

    /// Adds a frame to a stream, as if its other end had sent it.
    pub(super) fn inject(&mut self, stream: u64, side: usize, body: Body) {
        let frame = ChannelFrame { body: Some(body), ..ChannelFrame::default() };
        self.streams.get_mut(&stream).unwrap()[side].push(Some(frame));
    }

    /// Restores a queue manager from a backup, with its delivery held. An empty backup makes it anew.
    pub(super) fn replace(&mut self, name: &str, backup: &MemoryStore) {
        // Its identity is the time.
        self.pass_time(1);
        self[name].replace(backup);
        assert_eq!(self[name].connect(), SESSION);
    }
}

impl End {
    fn push(&mut self, frame: Option<ChannelFrame>) {
        if self.open && !matches!(self.inbox.back(), Some(None)) {
            self.inbox.push_back(frame);
        }
    }
}

fn close(ends: &mut [End; 2], side: usize) {
    ends[side].open = false;
    ends[side].inbox.clear();
    ends[1 - side].push(None);
}
