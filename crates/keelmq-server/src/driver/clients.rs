//! The driver's end of the clients' connections, with the frames that wait for room in the engine.

use std::collections::VecDeque;

use foldhash::HashMap;
use keelmq_engine::{ConnectionId, Engine, Outgoing};
use keelmq_model::response::Event;
use keelmq_model::{Redirect, Response, ServerFrame, limits};
use prost::Message;
use tokio::sync::mpsc;

use crate::connection::{Admitted, ClientEvent};

#[derive(Default)]
pub(super) struct Clients {
    links: HashMap<ConnectionId, Link>,
    /// Connections with waiting frames, in the order of their turns.
    held_up: VecDeque<ConnectionId>,
}

struct Link {
    responses: mpsc::UnboundedSender<ServerFrame>,
    waiting: VecDeque<Admitted>,
}

impl Clients {
    pub(super) fn handle(&mut self, event: ClientEvent, engine: &mut Engine) {
        match event {
            ClientEvent::Opened(id, responses) => {
                if engine.is_active() {
                    self.links.insert(id, Link { responses, waiting: VecDeque::new() });
                }
            }
            ClientEvent::Frame(id, admitted) => {
                let Some(link) = self.links.get_mut(&id) else { return };
                // While others wait for room, puts may not jump the line.
                if link.waiting.is_empty() && engine.admits(&admitted.frame, !self.held_up.is_empty()) {
                    return engine.receive(id, admitted.frame);
                }
                if link.waiting.is_empty() {
                    self.held_up.push_back(id);
                }
                link.waiting.push_back(admitted);
            }
            ClientEvent::Closed(id) => {
                self.links.remove(&id);
                engine.disconnected(id);
            }
        }
    }

    /// Passes on waiting frames, one from each connection in turn, while there is room.
    pub(super) fn admit_waiting(&mut self, engine: &mut Engine) {
        while let Some(&id) = self.held_up.front() {
            if let Some(link) = self.links.get_mut(&id) {
                let Some(admitted) = link.waiting.pop_front_if(|next| engine.admits(&next.frame, false)) else {
                    return;
                };
                engine.receive(id, admitted.frame);
                if !link.waiting.is_empty() {
                    self.held_up.push_back(id);
                }
            }
            self.held_up.pop_front();
        }
    }

    pub(super) fn send(&mut self, outgoing: HashMap<ConnectionId, Outgoing>) {
        for (id, Outgoing { responses, close }) in outgoing {
            if let Some(link) = self.links.get(&id) {
                link.send(responses);
            }
            if close {
                self.links.remove(&id);
            }
        }
    }

    /// Ends every connection, naming the active member if it is known.
    pub(super) fn dismiss(&mut self, address: &str) {
        self.held_up.clear();
        for (_, link) in self.links.drain() {
            link.send(vec![Response { event: Some(Event::Redirect(Redirect { address: address.into() })) }]);
        }
    }
}

impl Link {
    fn send(&self, mut responses: Vec<Response>) {
        while !responses.is_empty() {
            let count = limits::frame_length(responses.iter().map(Message::encoded_len));
            let rest = responses.split_off(count);
            // The door's own event will say if it has gone.
            let _ = self.responses.send(ServerFrame { responses: std::mem::replace(&mut responses, rest) });
        }
    }
}
