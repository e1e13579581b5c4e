//! Subscriptions, whether an application or an administrator makes them. Each is an object, durable or not.

use std::sync::Arc;

use keelmq_content::selector::Selector;
use keelmq_model::records::OwnerRow;
use keelmq_model::subscribe::Action;
use keelmq_model::{Access, Namespace, Object, ObjectKind, Open, Opened, Reason, Refusal, Subscribe};

use super::terms::{Subscriber, Terms, with_terms};
use crate::commands::RESOLVED_TOPIC;
use crate::leader::access::Identity;
use crate::leader::agenda::Duty;
use crate::leader::route::{NoWay, Wanted};
use crate::leader::{Caller, Consumer, Leader};
use crate::state::State;

impl Leader {
    /// Brings the index into line with a subscription that is new, changed or gone.
    pub(super) fn index_subscription(&mut self, id: u64) {
        let old = self.topics.subscribers.remove(&id);
        if let Some(old) = &old {
            self.topics.index.remove(&old.pattern, id);
            self.share_interest(old, false);
        }
        let Some(terms) = self.object(id).and_then(|(object, _)| Terms::new(id, object).ok()) else { return };
        let past = old.map(|old| (old.holder, old.delivered, old.last_delivery_ms, old.resumed_ms));
        let (holder, delivered, last_delivery_ms, resumed_ms) = past.unwrap_or_default();
        self.topics.index.insert(&terms.pattern, id);
        self.share_interest(&terms, true);
        if terms.expires_at_ms != u64::MAX {
            self.at_log_time(terms.expires_at_ms, Duty::Subscription(id));
        }
        self.topics.subscribers.insert(
            id,
            Subscriber { terms: Arc::new(terms), holder, delivered, last_delivery_ms, resumed_ms, cleared: None },
        );
    }

    pub(crate) fn count_publication(&mut self, id: u64) {
        self.topics
            .subscribers
            .entry(id)
            .and_modify(|it| (it.delivered, it.last_delivery_ms) = (it.delivered + 1, self.time.wall_ms));
    }

    pub(crate) fn expire_subscription(&mut self, id: u64) {
        match self.topics.subscribers.get(&id).map(|subscriber| subscriber.expires_at_ms) {
            Some(time_ms) if time_ms <= self.log_time_ms => self.end_subscription(id, true),
            Some(time_ms) if time_ms != u64::MAX => self.at_log_time(time_ms, Duty::Subscription(id)),
            _ => {}
        }
    }

    /// DEFINE or ALTER SUB.
    pub(crate) fn define_subscription(&mut self, by: &Identity, object: Object, state: &State) -> Result<(), Refusal> {
        if object.is_template() {
            self.set_object(object);
            return Ok(());
        }
        self.store_subscription(by, object, true, state).map(drop)
    }

    /// Completes, checks and stores a subscription, and makes its queue if it is managed. Returns its id.
    fn store_subscription(
        &mut self,
        by: &Identity,
        mut object: Object,
        wants_retained: bool,
        state: &State,
    ) -> Result<u64, Refusal> {
        let old = self.object_named(Namespace::Subscription, &object.name).cloned();
        let is_managed = object.is("DESTCLAS", "MANAGED");
        let topic = match old.as_ref().and_then(|old| old.get(RESOLVED_TOPIC)) {
            Some(topic) => topic.text().into(),
            None => self.full_topic(object.text("TOPICOBJ"), object.text("TOPICSTR"))?,
        };
        if old.is_none() {
            self.check_object_room()?;
            object = object.with("SUBID", self.new_id().to_string().to_uppercase());
        }
        object = object.with(RESOLVED_TOPIC, topic);
        if let Some(user) = by.owner_name() {
            object = object.with("SUBUSER", user);
        }
        let terms = Terms::new(0, &object)?;
        self.authorize_terms(by, &terms, old.as_ref())?;
        let lineage = self.lineage(terms.pattern.fixed_prefix());
        let model = lineage.text(if terms.durable { "MDURMDL" } else { "MNDURMDL" }).to_owned();
        match () {
            () if old.is_some() => {}
            () if lineage.text("SUB") == "DISABLED" => return Err(Reason::SUB_INHIBITED.into()),
            () if lineage.text("DURSUB") == "NO" && terms.durable => return Err(Reason::DURABILITY_NOT_ALLOWED.into()),
            () if lineage.text("SUBSCOPE") == "QMGR" => object = object.with("SUBSCOPE", "QMGR"),
            () => {}
        }
        if !is_managed {
            match self.route(&Wanted::at(&terms.queue, &terms.queue_manager), state) {
                Ok(way) if way.topic.is_some() => {
                    return Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because("a subscription's queue cannot be a topic"));
                }
                Ok(way) if terms.durable && self.object(way.queue).is_some_and(|it| it.0.is("DEFTYPE", "TEMPDYN")) => {
                    return Err(
                        Reason::INVALID_DESTINATION.because("a durable subscription's queue cannot be temporary")
                    );
                }
                // The first publication waits for the answer.
                Ok(_) | Err(NoWay::Unanswered) => {}
                Err(NoWay::Refused(refusal)) => return Err(refusal),
            }
        } else if old.as_ref().is_none_or(|old| !old.is("DESTCLAS", "MANAGED")) {
            let pattern = if terms.durable { "SYSTEM.MANAGED.DURABLE.*" } else { "SYSTEM.MANAGED.NDURABLE.*" };
            let queue = self.make_queue(&model, pattern, self.last_object_id + 1, None)?;
            let name = self.views.get(&queue).map(|view| view.object.name.clone()).unwrap_or_default();
            object = object.with("DEST", name);
        }
        let id = self.set_object(object);
        if old.is_none() && wants_retained && !terms.on_request {
            self.send_retained(id, state).inspect_err(|_| self.end_subscription(id, true))?;
        }
        Ok(id)
    }

    /// Creates or resumes a subscription for a handle. The open's queue is its destination, or blank for a managed one.
    pub(crate) fn subscribe(
        &mut self,
        owner: Consumer,
        open: &Open,
        asked: &Subscribe,
        state: &State,
    ) -> Result<Opened, Refusal> {
        let (queue, by) = (open.queue.as_str(), &self.identity_of(owner.session));
        let made_before = self.owned.get(&owner).map(|row| row.subscription);
        let existing =
            self.id_of(Namespace::Subscription, &asked.name).filter(|id| self.topics.subscribers.contains_key(id));
        let id = match (made_before, existing, asked.action()) {
            (Some(id), ..) => id,
            (None, None, Action::Resume | Action::Alter) => {
                return Err(Reason::NO_SUBSCRIPTION.because(format!("there is no subscription {:.48}", asked.name)));
            }
            (None, Some(_), Action::Create) => {
                return Err(
                    Reason::SUB_ALREADY_EXISTS.because(format!("subscription {:.48} already exists", asked.name))
                );
            }
            (None, Some(id), action) => {
                self.check_resume(&by.principal, id).map_err(|denial| self.refuse_open(by, open, &denial))?;
                self.check_unheld(id)?;
                self.check_same(id, asked)?;
                if action == Action::Alter {
                    let old = self.object(id).map(|(old, _)| old.clone()).unwrap_or_default();
                    let old =
                        if queue.is_empty() || old.is("DESTCLAS", "MANAGED") { old } else { old.with("DEST", queue) };
                    self.store_subscription(by, with_terms(old, asked, self.log_time_ms)?, false, state)?;
                }
                id
            }
            (None, None, _) => {
                let object = self.new_subscription(owner, queue, asked)?;
                let id = self.store_subscription(by, object, !asked.new_only, state)?;
                let managed = self.managed_queue(id).unwrap_or(0);
                self.own(
                    owner,
                    OwnerRow { queue: managed, subscription: id, temporary: !asked.durable, closed: false },
                );
                id
            }
        };
        let subscriber = self.topics.subscribers.get_mut(&id).ok_or(Reason::NO_SUBSCRIPTION)?;
        if open.access() != Access::Output && !["", &self.manager.name].contains(&subscriber.queue_manager.as_str()) {
            let detail = format!("gets are local, and the subscription's queue is at {}", subscriber.queue_manager);
            return Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because(detail));
        }
        (subscriber.holder, subscriber.resumed_ms) = (Some(owner), self.time.wall_ms);
        Ok(Opened {
            queue: subscriber.queue.clone(),
            subscription: subscriber.name.clone(),
            anchors: true,
            ..Opened::default()
        })
    }

    /// Gives a resuming session's handle its subscription again, and returns that one's id.
    pub(crate) fn resubscribe(&mut self, owner: Consumer, name: &str) -> Result<u64, Refusal> {
        let id = self.id_of(Namespace::Subscription, name);
        let id = id.ok_or_else(|| {
            Reason::Q_DELETED.because(format!("{} no longer has the subscription", self.manager.name))
        })?;
        self.check_unheld(id)?;
        self.topics
            .subscribers
            .entry(id)
            .and_modify(|it| (it.holder, it.resumed_ms) = (Some(owner), self.time.wall_ms));
        Ok(id)
    }

    fn new_subscription(&self, owner: Consumer, queue: &str, asked: &Subscribe) -> Result<Object, Refusal> {
        let name = match asked.name.as_str() {
            "" if asked.durable => return Err(Reason::SUB_NAME_ERROR.because("a durable subscription needs a name")),
            "" => format!("SYSTEM.SUB.{:016X}", self.unique(owner)),
            name => name.into(),
        };
        ObjectKind::Subscription.check_name(&name).map_err(|cause| Reason::SUB_NAME_ERROR.because(cause))?;
        let mut object = Object::new(ObjectKind::Subscription, name);
        if self.id_of(Namespace::Subscription, &object.name).is_some() {
            return Err(Reason::SUB_NAME_ERROR.because("that name is reserved"));
        }
        (object.created_ms, object.altered_ms) = (self.log_time_ms, self.time.wall_ms);
        let object = (object.with("SUBTYPE", "API").with("DURABLE", asked.durable).with("REQONLY", asked.on_request))
            .with("TOPICOBJ", asked.topic_object.as_str())
            .with("TOPICSTR", asked.topic.as_str())
            .with("WSCHEMA", if asked.character_wildcards { "CHAR" } else { "TOPIC" })
            .with("SELECTOR", asked.selector.as_str())
            .with("SUBSCOPE", if asked.local_only { "QMGR" } else { "ALL" })
            .with("DESTCLAS", if queue.is_empty() { "MANAGED" } else { "PROVIDED" })
            .with("VARUSER", "FIXED")
            .with("DEST", queue);
        with_terms(object, asked, self.log_time_ms)
    }

    /// An application that names another topic or selector would silently get the old one's publications.
    fn check_same(&self, id: u64, asked: &Subscribe) -> Result<(), Refusal> {
        let Some(subscriber) = self.topics.subscribers.get(&id) else { return Ok(()) };
        if !subscriber.durable {
            return Err(Reason::SUBSCRIPTION_IN_USE.because("the subscription belongs to the handle that made it"));
        }
        if asked.action() == Action::Resume || (asked.topic_object.is_empty() && asked.topic.is_empty()) {
            return Ok(());
        }
        let name = &subscriber.name;
        if self.full_topic(&asked.topic_object, &asked.topic)? != subscriber.pattern.text() {
            let topic = subscriber.pattern.text();
            return Err(
                Reason::TOPIC_NOT_ALTERABLE.because(format!("subscription {name:.48} exists, for topic {topic:.64}"))
            );
        }
        if asked.selector != subscriber.selector.as_ref().map_or("", Selector::text) {
            return Err(Reason::SELECTOR_NOT_ALTERABLE
                .because(format!("subscription {name:.48} exists, with another selector")));
        }
        Ok(())
    }

    pub(crate) fn holder_of(&self, id: u64) -> Option<Consumer> {
        let holder = self.topics.subscribers.get(&id)?.holder?;
        // An open that was refused leaves its number free for another.
        (self.sessions.get(&holder.session)?.handles.get(&holder.handle)?.subscription == id).then_some(holder)
    }

    pub(crate) fn check_unheld(&self, id: u64) -> Result<(), Refusal> {
        self.holder_of(id).map_or(Ok(()), |_| Err(Reason::SUBSCRIPTION_IN_USE.into()))
    }

    pub(crate) fn managed_queue(&self, id: u64) -> Option<u64> {
        let (object, _) = self.object(id).filter(|(it, _)| it.is("DESTCLAS", "MANAGED") && !it.is_template())?;
        self.local_queue(object.text("DEST")).map(|(queue, _)| queue)
    }

    /// Deletes a subscription, if it exists, and with `and_queue` the queue that was made for it.
    pub(crate) fn end_subscription(&mut self, id: u64, and_queue: bool) {
        let Some(name) = self.definitions.get(&id).map(|definition| definition.object.name.clone()) else { return };
        let queue = self.managed_queue(id).filter(|_| and_queue);
        self.delete_object(Namespace::Subscription, &name);
        queue.into_iter().for_each(|queue| self.delete_queue(queue));
    }

    pub(crate) fn request_retained(&mut self, caller: Caller, handle: u64, state: &State) {
        let held = self.handle_mut(Consumer { session: caller.session, handle }).map(|handle| handle.subscription);
        let result = match held.filter(|id| self.topics.subscribers.contains_key(id)) {
            Some(id) => self.send_retained(id, state),
            None => Err(Reason::HOBJ_ERROR.because("the handle has no subscription")),
        };
        self.settle(
            caller,
            result.and_then(|count| if count == 0 { Err(Reason::NO_RETAINED_MSG.into()) } else { Ok(()) }),
        );
    }
}
