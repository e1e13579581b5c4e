//! What a one-call request needs of the session.

use std::task::Poll;

use keelmq_model::request::Call;
use keelmq_model::{Commit, Id, Message, message_type, report};

use super::SessionState;
use crate::{GetOptions, Result};

impl SessionState {
    /// The epoch of the stream, while there is one.
    pub fn connected_epoch(&self) -> Option<u64> {
        self.connected.then_some(self.hello.epoch)
    }

    /// Gives a request its ids, and returns the correlation id of its reply. Where the application has not chosen,
    /// both ids are the same, so it does not matter which of them a responder copies.
    pub fn make_request(&mut self, message: Message) -> (Message, Id) {
        let id = message.id().or(Id::generated(self.id, self.next_number()));
        let correlation_id = message.correlation_id().or(id);
        let reply_id = if message.descriptor().report & report::PASS_CORREL_ID == 0 { id } else { correlation_id };
        let request = message.with(|descriptor| {
            for field in [&mut descriptor.message_id, &mut descriptor.correlation_id] {
                // One that is too long stays, for the queue manager to refuse.
                if Id::new(&field).is_ok_and(|given| given.is_none()) {
                    *field = id.into();
                }
            }
            if matches!(descriptor.message_type, 0 | message_type::DATAGRAM) {
                descriptor.message_type = message_type::REQUEST;
            }
        });
        (request, reply_id)
    }

    /// A get outside the unit of work that does not wait for its removal to be confirmed. That suits only a queue
    /// whose reader drops a message that comes twice.
    pub fn poll_reply(&mut self, handle: u64) -> Poll<Result<Option<Message>>> {
        let (unit, replies) = (std::mem::take(&mut self.unit), std::mem::take(&mut self.replies));
        let outcome = self.poll_get(handle, &GetOptions::default(), true);
        let holds = std::mem::replace(&mut self.unit, unit).holds;
        self.replies = replies;
        if let Poll::Ready(Ok(Some(reply))) = &outcome {
            self.note_reply(handle, reply, false);
            let removal = self.submit(Call::Commit(Commit { puts: Vec::new(), holds, standalone: true }));
            self.abandon(removal);
        }
        outcome
    }
}
