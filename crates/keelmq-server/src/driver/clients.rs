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
    streams: HashMap<ConnectionId, Stream>,
    /// Connections with waiting frames, in the order of their turns.
    held_up: VecDeque<ConnectionId>,
}

struct Stream {
    responses: mpsc::UnboundedSender<ServerFrame>,
    waiting: VecDeque<Admitted>,
}

impl Clients {
    pub(super) fn handle(&mut self, event: ClientEvent, engine: &mut Engine, links_wait: bool) {
        match event {
            ClientEvent::Opened(id, responses) => {
                if engine.is_active() {
                    self.streams.insert(id, Stream { responses, waiting: VecDeque::new() });
                }
            }
            ClientEvent::Frame(id, admitted) => {
                let Some(stream) = self.streams.get_mut(&id) else { return };
                // While others wait for room, puts may not jump the line.
                if stream.waiting.is_empty() && engine.admits(&admitted.frame, links_wait || !self.held_up.is_empty()) {
                    return engine.receive(id, admitted.frame);
                }
                if stream.waiting.is_empty() {
                    self.held_up.push_back(id);
                }
                stream.waiting.push_back(admitted);
            }
            ClientEvent::Closed(id) => {
                self.streams.remove(&id);
                engine.disconnected(id);
            }
        }
    }

    pub(super) fn is_held_up(&self) -> bool {
        !self.held_up.is_empty()
    }

    /// Gives the next connection with waiting frames its turn. Returns false if there is none, or no room.
    pub(super) fn admit_next(&mut self, engine: &mut Engine) -> bool {
        let Some(&id) = self.held_up.front() else { return false };
        if let Some(stream) = self.streams.get_mut(&id) {
            let Some(admitted) = stream.waiting.pop_front_if(|next| engine.admits(&next.frame, false)) else {
                return false;
            };
            engine.receive(id, admitted.frame);
            if !stream.waiting.is_empty() {
                self.held_up.push_back(id);
            }
        }
        self.held_up.pop_front();
        true
    }

    pub(super) fn send(&mut self, outgoing: HashMap<ConnectionId, Outgoing>) {
        for (id, Outgoing { responses, close }) in outgoing {
            if let Some(stream) = self.streams.get(&id) {
                stream.send(responses);
            }
            if close {
                self.streams.remove(&id);
            }
        }
    }

    /// Ends every connection, naming the active member if it is known.
    pub(super) fn dismiss(&mut self, address: &str) {
        self.held_up.clear();
        for (_, stream) in self.streams.drain() {
            stream.send(vec![Response { event: Some(Event::Redirect(Redirect { address: address.into() })) }]);
        }
    }
}

impl Stream {
    fn send(&self, mut responses: Vec<Response>) {
        while !responses.is_empty() {
            let count = limits::frame_length(responses.iter().map(Message::encoded_len));
            let rest = responses.split_off(count);
            // The door's own event will say if it has gone.
            let _ = self.responses.send(ServerFrame { responses: std::mem::replace(&mut responses, rest) });
        }
    }
}
