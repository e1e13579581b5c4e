//! Opening a queue, and opening it again for a session that resumes.

use keelmq_content::selector::Selector;
use keelmq_model::response::Event;
use keelmq_model::{Access, Binding, Namespace, Open, Opened, Reason, Refusal, Refused, Target, limits};

use super::handle::{Elsewhere, Handle};
use super::journal::Followup;
use super::parking::Unanswered;
use super::route::{Errand, NoWay, Wanted};
use super::{Caller, Consumer, Leader};
use crate::state::State;

impl Leader {
    pub(super) fn open(
        &mut self,
        caller: Caller,
        open: &Open,
        may_wait: bool,
        state: &State,
    ) -> Result<(), Unanswered> {
        let consumer = Consumer { session: caller.session, handle: open.handle };
        let was_owner = self.owned.contains_key(&consumer);
        let identity = self.identity_of(caller.session);
        let refused = match self.authorize_open(&identity, open).and_then(|()| self.make_for(consumer, open, state)) {
            Ok(made) => match self.open_handle(caller, open, made, state) {
                Ok(()) => return Ok(()),
                Err(None) if may_wait => return Err(Unanswered),
                Err(refused) => refused.unwrap_or_else(|| Refusal::from(NoWay::Unanswered).into()),
            },
            Err(refusal) => refusal.into(),
        };
        refused.refusal.iter().for_each(|refusal| self.call_refused(caller.session, &open.queue, refusal));
        if !was_owner {
            self.unmake(consumer);
        }
        self.answer_inquiry(caller, Event::Refused(Refused { number: caller.number, ..refused }));
        Ok(())
    }

    /// `made` says what has been made for the handle. The error is `None` while a full repository has yet to answer.
    fn open_handle(
        &mut self,
        caller: Caller,
        asked: &Open,
        made: Option<Opened>,
        state: &State,
    ) -> Result<(), Option<Refused>> {
        let consumer = Consumer { session: caller.session, handle: asked.handle };
        let renamed = made.as_ref().map(|made| Open { queue: made.queue.clone(), ..asked.clone() });
        let (open, is_logged) = (renamed.as_ref().unwrap_or(asked), made.is_some());
        let mut handle = self.check_open(caller.session, open, false)?;
        let mut opened = Opened { number: caller.number, ..made.unwrap_or_default() };
        if open.access() == Access::Output && open.subscribe.is_none() {
            let refused = |no_way| if let NoWay::Refused(refusal) = no_way { Some(refusal.into()) } else { None };
            opened.target = Some(self.bind_handle(open, state).map_err(refused)?);
        }
        handle.anchors = opened.anchors || opened.target.as_ref().is_some_and(|target| !target.bound_to.is_empty());
        handle.subscription = self.id_of(Namespace::Subscription, &opened.subscription).unwrap_or(0);
        self.authorize_handle(caller.session, &handle, open).map_err(Refused::from)?;
        if let Some((queue, _)) = self.object(handle.alias.unwrap_or(handle.queue)) {
            opened.property_control = queue.text("PROPCTL").into();
        }
        let (is_input, answer) = (handle.input, Event::Opened(Box::new(opened)));
        self.add_handle(consumer, Handle { opening: is_input, ..handle }, open);
        if is_input {
            self.log_claims(caller.session, &[]);
            self.journal.then(Followup::Opened(consumer));
        }
        if is_input || is_logged {
            self.journal.then(Followup::Send(caller.connection, answer));
        } else {
            self.output.send(caller.connection, answer);
        }
        Ok(())
    }

    /// Checks that puts have somewhere to go, and chooses the instance of a cluster queue that is bound on open.
    fn bind_handle(&mut self, open: &Open, state: &State) -> Result<Target, NoWay> {
        let target = open.target.as_deref().cloned().unwrap_or_default();
        let way = self.route(&Wanted { errand: Errand::Open, ..Wanted::of(&open.queue, Some(&target)) }, state)?;
        let binding = if way.bound_to.is_empty() { target.binding } else { Binding::Open.into() };
        Ok(Target { binding, bound_to: way.bound_to, ..target })
    }

    pub(super) fn opened(&mut self, consumer: Consumer) {
        if let Some(handle) = self.handle_mut(consumer) {
            handle.opening = false;
            self.wake(consumer);
        }
    }

    /// Opens a handle that a resuming session presents. If that fails, its gets say why.
    pub(super) fn reopen(&mut self, session: u128, open: &Open) {
        let consumer = Consumer { session, handle: open.handle };
        let subscription =
            open.subscribe.as_ref().map(|subscribe| self.resubscribe(consumer, &subscribe.name)).transpose();
        let reopened = subscription.map_err(Refused::from).and_then(|id| {
            let handle = Handle { subscription: id.unwrap_or(0), ..self.check_open(session, open, true)? };
            self.authorize_handle(session, &handle, open)?;
            Ok(handle)
        });
        match reopened {
            Ok(handle) => {
                let anchors = handle.anchors
                    || handle.subscription != 0
                    || self.owned.get(&consumer).is_some_and(|it| it.temporary);
                self.add_handle(consumer, Handle { anchors, ..handle }, open);
            }
            Err(refused) => {
                let refusal = match refused.refusal.unwrap_or_default() {
                    refusal if refusal.reason() != Reason::UNKNOWN_OBJECT_NAME => refusal,
                    _ => Reason::Q_DELETED.because(format!("{} no longer has queue {}", self.manager.name, open.queue)),
                };
                self.sessions.entry(session).and_modify(|session| drop(session.broken.insert(open.handle, refusal)));
            }
        }
    }

    fn check_open(&self, id: u128, open: &Open, resuming: bool) -> Result<Handle, Refused> {
        let refused = <Refused as From<Refusal>>::from;
        let session = self.sessions.get(&id).ok_or_else(|| refused(Reason::HCONN_ERROR.into()))?;
        let access = Access::try_from(open.access).map_err(|_| refused(Reason::OPTIONS_ERROR.into()))?;
        if session.handles.contains_key(&open.handle) {
            return Err(refused(Reason::HOBJ_ERROR.because("the handle is already open")));
        }
        if session.handles.len() >= self.settings.max_handles {
            let detail = format!("the session is at MAXHANDS({})", self.settings.max_handles);
            return Err(refused(Reason::HANDLE_NOT_AVAILABLE.because(detail)));
        }
        self.check_handle_quota(session, resuming).map_err(refused)?;
        self.check_quiescing(open.fail_if_quiescing && !resuming).map_err(refused)?;
        let target = open.target.as_deref().cloned().unwrap_or_default();
        let local = match target.queue_manager.as_str() {
            _ if target.publication.is_some() => Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because("subscribe to a topic")),
            name if name.is_empty() || name == self.manager.name => self.resolve_input(&open.queue),
            name => Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("gets are local, and {name:.48} is not"))),
        };
        if access == Access::Output {
            // Its puts name their queue, so each of them finds out whether that is still there.
            let (queue, alias) = local.unwrap_or_default();
            let elsewhere = (queue == 0).then(|| {
                let topic = target.publication.as_ref().map(|it| self.topic_string(&open.queue, &it.topic));
                // A resume presents names that nothing has checked.
                let topic = topic.filter(|topic| topic.len() <= limits::TOPIC_BYTES);
                Box::new(Elsewhere { name: format!("{:.48}", open.queue), topic })
            });
            return Ok(Handle { queue, alias, elsewhere, anchors: !target.bound_to.is_empty(), ..Handle::default() });
        }
        let (queue, alias) = local.map_err(refused)?;
        let view = &self.views[&queue];
        let selector = (!open.selector.trim().is_empty()).then(|| Selector::parse(&open.selector));
        let handle = Handle {
            queue,
            alias,
            browses: access == Access::Browse || open.browse || open.cooperative,
            cooperates: open.cooperative,
            selector: selector.transpose().map_err(|error| refused(error.into()))?,
            opened_after_absence: self.last_absence,
            ..Handle::default()
        };
        if access == Access::Browse {
            return Ok(handle);
        }
        let exclusive = access == Access::InputExclusive
            || !view.settings.shareable
            || (access == Access::Input && view.settings.exclusive_by_default);
        // A claim that was never released stands, whatever has been altered since.
        if resuming && let Some(&claimed) = session.claims.get(&queue) {
            let exclusive = claimed || (exclusive && view.claims.len() == 1);
            return Ok(Handle { input: true, exclusive, ..handle });
        }
        let own = session.handles.values().any(|own| own.queue == queue && own.input && (exclusive || own.exclusive));
        // An exclusive claim is alone, so a shared open need not look past the first few.
        let others = view.claims.iter().take(if exclusive { usize::MAX } else { 2 });
        let mut rivals = others.filter(|(other, theirs)| **other != id && (exclusive || **theirs)).peekable();
        if own || rivals.peek().is_some() {
            let transient = !own && rivals.all(|(other, _)| self.sessions.get(other).is_some_and(|it| it.is_absent()));
            let how = if exclusive { "open for input" } else { "open for exclusive input" };
            let refusal = Reason::OBJECT_IN_USE.because(format!("queue {} is already {how}", open.queue));
            return Err(Refused { transient, ..refused(refusal) });
        }
        Ok(Handle { input: true, exclusive, ..handle })
    }

    fn add_handle(&mut self, consumer: Consumer, handle: Handle, open: &Open) {
        if handle.browses {
            self.join_browsers(consumer, handle.queue, open);
        }
        if let Some(view) = self.views.get_mut(&handle.queue).filter(|_| handle.input || !handle.browses) {
            *if handle.input { &mut view.inputs } else { &mut view.outputs } += 1;
        }
        self.views.entry(handle.queue).and_modify(|view| view.meter.opens += 1);
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return };
        session.meter.opens += 1;
        session.start_publishing(&handle);
        session.handles.insert(consumer.handle, handle);
    }
}
