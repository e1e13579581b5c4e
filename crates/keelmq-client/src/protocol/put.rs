//! Puts, and the checks that a request passes before it is sent.

use bytes::Bytes;
use keelmq_model::request::Call;
use keelmq_model::{Id, IdempotencyKey, Message, Put, Reason, Refusal, Target, limits, message_flags};
use prost::Message as _;

use super::{Handle, Outcome, SessionState};

impl SessionState {
    /// Starts a put. Returns the request's number and the message's id.
    pub fn put(&mut self, queue: &str, message: Message, syncpoint: bool, key: Option<IdempotencyKey>) -> (u64, Id) {
        self.put_to(queue, None, message, syncpoint, key)
    }

    /// [`Self::put`], for a given queue manager or with a given binding.
    pub fn put_to(
        &mut self,
        queue: &str,
        target: Option<Target>,
        message: Message,
        syncpoint: bool,
        key: Option<IdempotencyKey>,
    ) -> (u64, Id) {
        name_queue(&mut self.last_queue, queue);
        self.put_on_last_queue(target.and_then(unless_default), message, syncpoint, key)
    }

    /// [`Self::put`] through a handle that is open for output.
    pub fn put_through(
        &mut self,
        handle: u64,
        message: Message,
        syncpoint: bool,
        key: Option<IdempotencyKey>,
    ) -> (u64, Id) {
        let Some(Handle { open, .. }) = self.handles.get(&handle) else {
            let number = self.next_number();
            self.outcomes.insert(number, Outcome::Refused { refusal: Reason::HOBJ_ERROR.into(), transient: false });
            return (number, Id::NONE);
        };
        name_queue(&mut self.last_queue, &open.queue);
        self.put_on_last_queue(open.target.clone(), message, syncpoint, key)
    }

    fn put_on_last_queue(
        &mut self,
        target: Option<Box<Target>>,
        message: Message,
        syncpoint: bool,
        key: Option<IdempotencyKey>,
    ) -> (u64, Id) {
        let (number, given_id) = (self.last_number + 1, message.id());
        let put = Put {
            queue: self.last_queue.clone(),
            descriptor: message
                .descriptor
                .as_ref()
                .map(|descriptor| descriptor.encode_to_vec().into())
                .unwrap_or_default(),
            body: message.body,
            syncpoint,
            accepted: false,
            chain: if syncpoint { 0 } else { self.chain },
            fail_if_quiescing: self.fail_if_quiescing,
            key: key.map(Box::new),
            target,
        };
        let id = given_id.or(put.default_id(self.id, number));
        if syncpoint {
            self.unit.puts.push(number);
        }
        if let Some(descriptor) = message.descriptor.as_ref().filter(|_| self.hello.movable) {
            self.replies.put(number, id, descriptor, syncpoint);
            if descriptor.flags & (message_flags::IN_GROUP | message_flags::LAST_IN_GROUP) != 0 {
                self.in_group = descriptor.flags & message_flags::LAST_IN_GROUP == 0;
            }
        }
        self.submit(Call::Put(put));
        (number, id)
    }

    /// Catches what would break the stream, and what the member may no longer remember to refuse.
    pub(super) fn refuse_locally(&self, number: u64, call: &Call) -> Option<Refusal> {
        if let Some(refusal) = &self.ended {
            return Some(refusal.clone());
        }
        match call {
            Call::Put(put) => match self.first_refused_send {
                Some((refused, reason)) if put.chain != 0 && (put.chain..number).contains(&refused) => {
                    Some(reason.because("an earlier message was refused"))
                }
                _ if put.body.len() > limits::MESSAGE_BYTES => Some(Reason::MSG_TOO_BIG_FOR_Q_MGR.because(format!(
                    "the message has {} bytes, and no queue manager takes more than {}",
                    put.body.len(),
                    limits::MESSAGE_BYTES
                ))),
                _ if put.queue.len() + put.descriptor.len() + target_bytes(put) > limits::DESCRIPTOR_BYTES => {
                    Some(Reason::MD_ERROR.because("a name or a field of the descriptor is too long"))
                }
                _ => put.key.as_ref().and_then(|key| key.check().err()),
            },
            Call::Open(_) | Call::Command(_) if call.encoded_len() > limits::FRAME_TARGET_BYTES => {
                Some(Reason::DATA_LENGTH_ERROR.because("the request is too long"))
            }
            _ => None,
        }
    }
}

fn name_queue(last_queue: &mut Bytes, queue: &str) {
    if *last_queue != queue.as_bytes() {
        *last_queue = Bytes::copy_from_slice(queue.as_bytes());
    }
}

pub(super) fn unless_default(target: Target) -> Option<Box<Target>> {
    (target != Target::default()).then(|| Box::new(target))
}

fn target_bytes(put: &Put) -> usize {
    put.target.as_ref().map_or(0, |target| target.encoded_len())
}
