//! Starting again as a new session, at another queue manager.

use bytes::Bytes;
use keelmq_model::request::Call;
use keelmq_model::subscribe::Action;
use keelmq_model::{Descriptor, Disposal, Hello, Id, Put, Reason, Refusal};
use prost::Message as _;

use super::{Outcome, SessionState, Unsettled};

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
        let mut hello = Hello {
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
        hello.handles.retain(|open| self.handles.get(&open.handle).is_some_and(|handle| handle.origin.is_none()));
        hello.handles.iter_mut().for_each(|open| (open.lock, open.marks) = (None, Vec::new()));
        self.newcomer = Some((id, Hello { handles: Vec::new(), ..hello.clone() }));
        hello
    }

    /// Settles all that only the old session could have answered. Request and handle numbers carry on.
    pub(super) fn become_newcomer(&mut self, id: u128, hello: Hello) {
        let gone = format!("the session has moved, because it lost queue manager {}", self.hello.queue_manager);
        let backed_out = Reason::BACKED_OUT.because(&gone);
        let unknown = super::resume::interrupted(&gone);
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
                // What has the same name here is not what was meant.
                Call::Close(close) if close.disposal() != Disposal::Keep => self.settle(number, refused(&unknown)),
                _ => {}
            }
        }
        self.accepted_puts.clear();
        self.handles.values_mut().for_each(super::Handle::forget_places);
        if !std::mem::take(&mut self.unit.holds).is_empty() || self.unit.puts.first().is_some_and(was_sent) {
            self.unit.doom = Some(backed_out);
        }
        for (number, unsettled) in &mut self.unsettled {
            if let Call::Put(put) = &mut unsettled.call {
                self.unsettled_bytes -= put.descriptor.len();
                keep_id(put, put.default_id(self.id, *number));
                self.unsettled_bytes += put.descriptor.len();
            }
        }
        self.remake_anchors();
        self.replies.forget_up_to(last_sent);
        self.rebalancing = Default::default();
        (self.id, self.hello) = (id, hello);
    }

    /// Makes temporary queues again under the same names, and subscriptions that end with their handles. Each open is
    /// sent again under its old number, which is the handle's.
    fn remake_anchors(&mut self) {
        for (&number, handle) in &mut self.handles {
            let Some(origin) = &handle.origin else { continue };
            let mut open = origin.clone();
            match &open.subscribe {
                Some(subscribe)
                    if subscribe.durable || matches!(subscribe.action(), Action::Resume | Action::Alter) =>
                {
                    let (name, home) = (&subscribe.name, &self.hello.queue_manager);
                    let cause = format!("the subscription {name} is at {home}, which the session has lost");
                    self.lost.insert(number, Reason::RECONNECT_Q_MGR_REQD.because(cause));
                    continue;
                }
                Some(_) => {}
                None if open.queue != handle.open.queue => open.dynamic_name.clone_from(&handle.open.queue),
                None => {}
            }
            handle.open = (*open).clone();
            self.unsettled.insert(number, Unsettled { call: Call::Open(open), awaited: false, doom: None });
        }
        self.handles.retain(|number, _| !self.lost.contains_key(number));
    }

    pub(super) fn open_failed(&mut self, handle: u64, refusal: &Refusal) {
        if self.handles.remove(&handle).is_some_and(|handle| handle.origin.is_some()) {
            let cause = format!("the session has moved, and the handle could not come along: {refusal}");
            self.lost.insert(handle, Reason::RECONNECT_FAILED.because(cause));
        }
    }

    pub(super) fn why_not_open(&self, handle: u64) -> Refusal {
        self.lost.get(&handle).cloned().unwrap_or_else(|| Reason::HOBJ_ERROR.into())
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
