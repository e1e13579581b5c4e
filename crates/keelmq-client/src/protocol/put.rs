//! Puts, and the checks that a request passes before it is sent.

use bytes::Bytes;
use keelmq_model::request::Call;
use keelmq_model::{Id, IdempotencyKey, Message, Part, Put, Reason, Refusal, Target, check_properties, limits};
use prost::Message as _;

use super::{Handle, Outcome, SessionState};

/// Those that are noted. A session with this many stays where it is anyway.
const MOST_OPEN_GROUPS: usize = 4096;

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
        self.put_on_last_queue(target.and_then(unless_default), message, syncpoint, key, None)
    }

    /// [`Self::put`] through a handle that is open for output.
    pub fn put_through(
        &mut self,
        handle: u64,
        mut message: Message,
        syncpoint: bool,
        key: Option<IdempotencyKey>,
    ) -> (u64, Id) {
        let Some(Handle { open, .. }) = self.handles.get(&handle) else {
            let number = self.next_number();
            self.outcomes.insert(number, Outcome::Refused { refusal: self.why_not_open(handle), transient: false });
            return (number, Id::NONE);
        };
        name_queue(&mut self.last_queue, &open.queue);
        let number = self.last_number + 1;
        let refusal = (self.logical_orders.get_mut(&handle))
            .and_then(|order| order.put(number, &mut message, syncpoint, Id::generated(self.id, number)).err());
        self.put_on_last_queue(open.target.clone(), message, syncpoint, key, refusal)
    }

    fn put_on_last_queue(
        &mut self,
        target: Option<Box<Target>>,
        mut message: Message,
        syncpoint: bool,
        key: Option<IdempotencyKey>,
        refusal: Option<Refusal>,
    ) -> (u64, Id) {
        let (number, given_id) = (self.last_number + 1, message.id());
        if self.hello.movable {
            match Part::of_message(&message) {
                Part { group, next: None, .. } => _ = self.open_groups.remove(&group),
                Part { group, .. } if self.open_groups.len() < MOST_OPEN_GROUPS => _ = self.open_groups.insert(group),
                _ => {}
            }
        }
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
        }
        let properties = message.descriptor.as_mut().map(|descriptor| std::mem::take(&mut descriptor.properties));
        let fields = message.descriptor.map_or(0, |descriptor| descriptor.encoded_len());
        let checked = check_properties(&properties.unwrap_or_default()).and_then(|()| check(&put, fields));
        self.submit_unless(refusal.or(checked.err()), Call::Put(put));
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
                _ => None,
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

/// Catches what would not fit a frame. `fields` is the size of the descriptor, less its properties.
fn check(put: &Put, fields: usize) -> Result<(), Refusal> {
    if put.body.len() > limits::MESSAGE_BYTES {
        return Err(Reason::MSG_TOO_BIG_FOR_Q_MGR.because(format!(
            "the message has {} bytes, and no queue manager takes more than {}",
            put.body.len(),
            limits::MESSAGE_BYTES
        )));
    }
    let target = put.target.as_deref();
    let topic = target.and_then(|target| target.publication.as_ref()).map_or(0, |publication| publication.topic.len());
    if topic > limits::TOPIC_BYTES {
        return Err(Reason::TOPIC_STRING_ERROR.because(format!("a topic has at most {} bytes", limits::TOPIC_BYTES)));
    }
    if put.queue.len() + fields + target.map_or(0, Target::encoded_len) - topic > limits::DESCRIPTOR_BYTES {
        return Err(Reason::MD_ERROR.because("a name or a field of the descriptor is too long"));
    }
    put.key.as_ref().map_or(Ok(()), |key| key.check().map(drop))
}
