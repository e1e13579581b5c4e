//! The driver's end of the links to other queue managers, with the transfers that wait for room in the engine.

use std::collections::VecDeque;

use foldhash::HashMap;
use keelmq_engine::{Engine, LinkId, LinkOrder};
use keelmq_model::ChannelFrame;
use keelmq_model::channel_frame::Body;
use tokio::sync::mpsc;

use crate::connection::DoorEvent;
use crate::link::{self, Arrival, Dial, Handle, LinkEvent, Network, News, Succession};

/// Those of channels that were never started again would otherwise pile up.
const MOST_SUCCESSIONS: usize = 4096;

pub(super) struct Links {
    events: mpsc::UnboundedSender<DoorEvent>,
    network: Network,
    /// Rises with each incarnation.
    era: u64,
    open: HashMap<LinkId, Link>,
    /// Links with waiting frames, in the order of their turns.
    held_up: VecDeque<LinkId>,
    /// For the next dial to the same addresses.
    successions: HashMap<Vec<String>, Succession>,
    members: Vec<String>,
}

struct Link {
    /// Absent once the link has been given up.
    handle: Option<Handle>,
    /// Those that were dialed.
    addresses: Vec<String>,
    waiting: VecDeque<Arrival>,
}

impl Links {
    pub(super) fn new(events: mpsc::UnboundedSender<DoorEvent>, network: Network) -> Self {
        let (open, successions) = Default::default();
        Self { events, network, era: 0, open, held_up: VecDeque::new(), successions, members: Vec::new() }
    }

    pub(super) fn handle(
        &mut self,
        LinkEvent { link: id, era, news }: LinkEvent,
        engine: &mut Engine,
        clients_wait: bool,
    ) {
        if era.is_some_and(|era| era != self.era) {
            return;
        }
        match news {
            News::Accepted(handle) => {
                if engine.is_active() {
                    self.open
                        .insert(id, Link { handle: Some(handle), addresses: Vec::new(), waiting: VecDeque::new() });
                }
            }
            News::Frame(arrival) => {
                let Some(link) = self.open.get_mut(&id) else { return };
                // While others wait for room, transfers may not jump the line.
                if link.waiting.is_empty() && admits(engine, &arrival, clients_wait || !self.held_up.is_empty()) {
                    return engine.link_frame(id, *arrival.frame);
                }
                if link.waiting.is_empty() {
                    self.held_up.push_back(id);
                }
                link.waiting.push_back(arrival);
            }
            News::Closed { cause, succession } => {
                let Some(link) = self.open.remove(&id) else { return };
                if self.successions.len() == MOST_SUCCESSIONS {
                    self.successions.clear();
                }
                self.successions.extend(succession.map(|succession| (link.addresses, succession)));
                engine.link_closed(id, &cause);
            }
        }
    }

    pub(super) fn is_held_up(&self) -> bool {
        !self.held_up.is_empty()
    }

    /// Gives the next link with waiting frames its turn. Returns false if there is none, or no room.
    pub(super) fn admit_next(&mut self, engine: &mut Engine) -> bool {
        let Some(&id) = self.held_up.front() else { return false };
        if let Some(link) = self.open.get_mut(&id) {
            let Some(arrival) = link.waiting.pop_front_if(|next| admits(engine, next, false)) else { return false };
            engine.link_frame(id, *arrival.frame);
            if !link.waiting.is_empty() {
                self.held_up.push_back(id);
            }
        }
        self.held_up.pop_front();
        true
    }

    pub(super) fn obey(&mut self, orders: Vec<(LinkId, LinkOrder)>) {
        for (id, order) in orders {
            match order {
                LinkOrder::Dial { addresses, learned, first } => {
                    let (handle, inlet, outlet) = link::open(id, Some(self.era), self.events.clone());
                    let succession = self.successions.remove(&addresses);
                    let dialer = self.network.dialer.clone();
                    let dial = Dial { dialer, addresses: addresses.clone(), learned, first, succession };
                    self.network.runtime.spawn(dial.run(inlet, outlet));
                    self.open.insert(id, Link { handle: Some(handle), addresses, waiting: VecDeque::new() });
                }
                LinkOrder::Send(frame) => self.send(id, frame),
                LinkOrder::Close => drop(self.open.remove(&id)),
            }
        }
    }

    fn send(&mut self, id: LinkId, frame: ChannelFrame) {
        let Some(link) = self.open.get_mut(&id) else { return };
        // No frame may follow one that was dropped.
        if link.handle.take_if(|handle| !handle.send(frame)).is_some() {
            let news = News::Closed { cause: "the partner has stopped reading".into(), succession: None };
            // The receiver is our own driver's.
            let _ = self.events.send(DoorEvent::Link(LinkEvent { link: id, era: Some(self.era), news }));
        }
    }

    /// Ends every link.
    pub(super) fn dismiss(&mut self) {
        self.era += 1;
        self.held_up.clear();
        self.open.clear();
    }

    pub(super) fn note_members(&mut self, voters: Vec<String>, engine: &mut Engine) {
        if voters != self.members {
            self.members.clone_from(&voters);
            engine.set_members(voters);
        }
    }
}

fn admits(engine: &Engine, arrival: &Arrival, others_wait: bool) -> bool {
    !matches!(arrival.frame.body, Some(Body::Transfer(_))) || !others_wait && engine.admits_transfer()
}
