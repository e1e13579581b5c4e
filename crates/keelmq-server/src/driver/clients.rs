//! The driver's end of the clients' connections, with the frames that wait for room in the engine.

use std::collections::VecDeque;

use foldhash::HashMap;
use keelmq_engine::{ConnectionId, Engine, Outgoing};
use keelmq_framing::Share;
use keelmq_model::response::Event;
use keelmq_model::{Redirect, Response, ServerFrame, limits};
use prost::Message;

use super::producers::Producers;
use crate::connection::{Admitted, ClientEvent, Outlet};

/// While the log is behind, nothing larger goes ahead of waiting puts.
const SMALL_FRAME_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Clients {
    streams: HashMap<ConnectionId, Stream>,
    /// Connections with waiting frames, in the order of their turns.
    held_up: VecDeque<ConnectionId>,
    producers: Producers,
    /// Connections whose last frame is being staged. It keeps its share of the budget, and their other frames wait.
    staging: HashMap<ConnectionId, Share>,
}

struct Stream {
    outlet: Outlet,
    waiting: VecDeque<Admitted>,
}

impl Clients {
    pub(super) fn handle(&mut self, event: ClientEvent, engine: &mut Engine, links_wait: bool) {
        match event {
            ClientEvent::Opened(id, outlet) => {
                if engine.is_active() {
                    self.streams.insert(id, Stream { outlet, waiting: VecDeque::new() });
                }
            }
            ClientEvent::Frame(id, admitted) => {
                let Some(stream) = self.streams.get_mut(&id) else { return };
                if stream.waiting.is_empty() && !self.staging.contains_key(&id) {
                    if may_enter(id, &admitted, links_wait || !self.held_up.is_empty(), &mut self.producers, engine) {
                        return self.pass_on(id, admitted, engine);
                    }
                    self.held_up.push_back(id);
                }
                stream.waiting.push_back(admitted);
            }
            ClientEvent::Drained(id) => engine.set_clogged(id, false),
            ClientEvent::Closed(id) => {
                self.streams.remove(&id);
                engine.disconnected(id);
            }
        }
    }

    fn pass_on(&mut self, id: ConnectionId, admitted: Admitted, engine: &mut Engine) {
        if admitted.put_bytes > 0 {
            self.producers.count(id, admitted.put_bytes);
        }
        engine.receive(id, admitted.frame);
        if engine.is_staging(id) {
            self.staging.insert(id, admitted.large);
        } else {
            self.line_up(id);
        }
    }

    fn line_up(&mut self, id: ConnectionId) {
        if self.streams.get(&id).is_some_and(|stream| !stream.waiting.is_empty()) {
            self.held_up.push_back(id);
        }
    }

    pub(super) fn is_held_up(&self) -> bool {
        !self.held_up.is_empty()
    }

    /// Gives the next connection with waiting frames its turn. Returns false if there is none, or no room.
    pub(super) fn admit_next(&mut self, engine: &mut Engine) -> bool {
        let Some(&id) = self.held_up.front() else { return false };
        if let Some(stream) = self.streams.get_mut(&id) {
            let fits = |next: &mut Admitted| may_enter(id, next, false, &mut self.producers, engine);
            let Some(admitted) = stream.waiting.pop_front_if(fits) else { return false };
            self.pass_on(id, admitted, engine);
        }
        self.held_up.pop_front();
        true
    }

    pub(super) fn send(&mut self, outgoing: HashMap<ConnectionId, Outgoing>, engine: &mut Engine) {
        for (id, Outgoing { responses, close }) in outgoing {
            if self.streams.get(&id).is_some_and(|stream| stream.send(responses, self.producers.new_window(id))) {
                engine.set_clogged(id, true);
            }
            if close {
                self.streams.remove(&id);
            }
        }
        // The entry that ends a staging is yet to be applied, so the driver will come round again.
        for (id, _share) in self.staging.extract_if(|id, _| !engine.is_staging(*id)).collect::<Vec<_>>() {
            self.line_up(id);
        }
    }

    pub(super) fn checkpoint_finished(&mut self) {
        self.producers.checkpoint_finished();
    }

    /// Takes back the windows of those that have not put since the last call.
    pub(super) fn take_back_windows(&mut self, engine: &mut Engine) {
        let is_waiting = |id| self.streams.get(&id).is_some_and(|stream| !stream.waiting.is_empty());
        for id in self.producers.forget_idle(is_waiting) {
            if self.streams.get(&id).is_some_and(|stream| stream.send(Vec::new(), limits::FIRST_PUT_WINDOW_BYTES)) {
                engine.set_clogged(id, true);
            }
        }
    }

    /// Ends every connection, naming the active member if it is known.
    pub(super) fn dismiss(&mut self, address: &str) {
        for stream in std::mem::take(self).streams.into_values() {
            stream.send(vec![Response { event: Some(Event::Redirect(Redirect { address: address.into() })) }], 0);
        }
    }
}

fn may_enter(
    id: ConnectionId,
    frame: &Admitted,
    others_wait: bool,
    producers: &mut Producers,
    engine: &Engine,
) -> bool {
    let bytes = frame.put_bytes;
    let may_overtake = bytes <= SMALL_FRAME_BYTES || !engine.is_log_behind();
    let is_clear = bytes == 0 || (!others_wait && engine.admits_messages());
    engine.admits_requests() && (is_clear || (may_overtake && producers.overtake(id, bytes)))
}

impl Stream {
    /// Returns whether that clogs the connection.
    fn send(&self, responses: Vec<Response>, mut put_window: u32) -> bool {
        let (mut responses, mut clogs) = (responses.into_iter(), false);
        while responses.len() > 0 || put_window != 0 {
            let mut bytes = 0;
            let sizes = responses.as_slice().iter().map(Message::encoded_len);
            let count = limits::frame_length(sizes.inspect(|size| bytes += size + size_of::<Response>()));
            let responses = match count == responses.len() {
                true => std::mem::take(&mut responses).collect(),
                false => responses.by_ref().take(count).collect(),
            };
            clogs |= self.outlet.send(ServerFrame { responses, put_window: std::mem::take(&mut put_window) }, bytes);
        }
        clogs
    }
}
