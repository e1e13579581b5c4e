//! Starting again as a new session, at another queue manager.

use bytes::Bytes;
use keelmq_model::request::Call;
use keelmq_model::{Descriptor, Hello, Id, Put, Reason, Refusal};
use prost::Message as _;

use super::{Outcome, SessionState};

/// Who a new session is, and where it asks to be.
#[derive(Clone, Debug, Default)]
pub struct Newcomer {
    /// Random, as is the secret.
    pub id: u128,
    pub secret: u128,
    /// Blank takes any.
    pub queue_manager: String,
    pub channel: String,
    pub movable: bool,
}

impl SessionState {
    pub fn is_movable(&self) -> bool {
        self.hello.movable
    }

    /// The first frame of a new session that has this one's handles. Nothing changes unless it is welcomed, so
    /// [`Self::hello`] can still resume the old one.
    pub fn hello_as(&mut self, Newcomer { id, secret, queue_manager, channel, movable }: Newcomer) -> Hello {
        let hello = Hello {
            session: wide_bytes(id),
            secret: wide_bytes(secret),
            welcomed_epoch: 0,
            identity: 0,
            holds: Vec::new(),
            queue_manager,
            channel,
            movable,
            ..self.hello()
        };
        self.newcomer = Some((id, Hello { handles: Vec::new(), ..hello.clone() }));
        hello
    }

    /// Settles all that only the old session could have answered. Request and handle numbers carry on.
    pub(super) fn become_newcomer(&mut self, id: u128, hello: Hello) {
        let gone = format!("the session has moved, because it lost queue manager {}", self.hello.queue_manager);
        let backed_out = Reason::BACKED_OUT.because(&gone);
        let unknown = Reason::CALL_INTERRUPTED.because(format!("the call may or may not have taken effect: {gone}"));
        let last_sent = self.last_sent;
        let was_sent = |number: &u64| *number <= last_sent;
        let refused = |refusal: &Refusal| Some(Outcome::Refused { refusal: refusal.clone(), transient: false });
        for number in self.unsettled.keys().copied().collect::<Vec<_>>() {
            let Some(unsettled) = self.unsettled.get(&number) else { continue };
            match &unsettled.call {
                // The old queue manager backs out by itself.
                Call::Backout(backout) if was_sent(&number) || !backout.holds.is_empty() => self.settle(number, None),
                call if call.is_logged() && was_sent(&number) => self.settle(number, refused(&unknown)),
                Call::Commit(commit) if !commit.holds.is_empty() || commit.puts.first().is_some_and(was_sent) => {
                    self.settle(number, refused(&backed_out));
                }
                _ => {}
            }
        }
        self.accepted_puts.clear();
        if !std::mem::take(&mut self.unit.holds).is_empty() || self.unit.puts.first().is_some_and(was_sent) {
            self.unit.doom = Some(backed_out);
        }
        for (number, unsettled) in &mut self.unsettled {
            if let Call::Put(put) = &mut unsettled.call {
                keep_id(put, put.default_id(self.id, *number));
            }
        }
        self.replies.forget_up_to(last_sent);
        self.rebalancing = Default::default();
        (self.id, self.hello) = (id, hello);
    }
}

pub(super) fn wide_bytes(value: u128) -> Bytes {
    Bytes::copy_from_slice(&value.to_be_bytes())
}

/// The application has been told the id, which came from the old session's.
fn keep_id(put: &mut Put, id: Id) {
    if let Ok(mut descriptor) = Descriptor::decode(put.descriptor.clone())
        && Id::new(&descriptor.message_id).is_ok_and(|given| given.is_none())
    {
        descriptor.message_id = id.into();
        put.descriptor = descriptor.encode_to_vec().into();
    }
}
