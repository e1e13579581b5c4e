//! What a handle makes by being opened, a dynamic queue or a subscription, and what becomes of that.

use keelmq_model::attributes::{self, Standing};
use keelmq_model::records::OwnerRow;
use keelmq_model::{
    Close, Disposal, IdempotencyKey, Namespace, Object, ObjectKind, Open, Opened, Reason, Refusal, check_name,
};

use super::access::OWNER;
use super::agenda::Duty;
use super::table::Table;
use super::{Consumer, Leader};
use crate::commands::MAX_OBJECTS;
use crate::state::{State, wide_id};

/// How long a session that is not connected keeps its temporary queues and the subscriptions that are not durable.
const ABSENCE_MS: u64 = 15_000;
/// What may come before the `*` of a dynamic name, which becomes 16 characters.
const LONGEST_PREFIX: usize = 32;

fn row_key(owner: Consumer) -> Vec<u8> {
    [&owner.session.to_be_bytes()[..], &owner.handle.to_be_bytes()].concat()
}

impl Leader {
    pub(super) fn inherit_owners(&mut self, state: &State) {
        for (key, row) in Table::Owners.decoded::<OwnerRow>(state) {
            let Some((session, handle)) = key.split_last_chunk() else { continue };
            let session = wide_id(session).unwrap_or_default();
            self.owned.insert(Consumer { session, handle: u64::from_be_bytes(*handle) }, row);
            self.owner_left(session);
        }
    }

    /// Makes what an open asks for, or finds what it made before it was resent. `None` for an ordinary open.
    pub(super) fn make_for(&mut self, owner: Consumer, open: &Open, state: &State) -> Result<Option<Opened>, Refusal> {
        if let Some(subscribe) = &open.subscribe {
            return self.subscribe(owner, open, subscribe, state).map(Some);
        }
        let is_here = open
            .target
            .as_ref()
            .is_none_or(|it| it.publication.is_none() && ["", &self.manager.name].contains(&it.queue_manager.as_str()));
        let model = self
            .object_named(Namespace::Queue, &open.queue)
            .filter(|it| is_here && it.kind() == ObjectKind::ModelQueue);
        let Some(model) = model else { return Ok(None) };
        let id = match self.owned.get(&owner) {
            Some(row) => row.queue,
            None => {
                let pattern = Some(open.dynamic_name.as_str()).filter(|name| !name.is_empty()).unwrap_or("AMQ.*");
                let temporary = model.is("DEFTYPE", "TEMPDYN");
                let identity = self.identity_of(owner.session);
                let queue = self.make_queue(&open.queue, pattern, self.unique(owner), identity.owner_name())?;
                self.own(owner, OwnerRow { queue, temporary, ..OwnerRow::default() });
                queue
            }
        };
        let queue = &self.views.get(&id).ok_or(Reason::Q_DELETED)?.object;
        Ok(Some(Opened { queue: queue.name.clone(), anchors: queue.is("DEFTYPE", "TEMPDYN"), ..Opened::default() }))
    }

    /// Makes a local queue from a model. A final `*` in its name becomes `unique`, in hexadecimal.
    pub(super) fn make_queue(
        &mut self,
        model: &str,
        pattern: &str,
        unique: u64,
        owner: Option<&str>,
    ) -> Result<u64, Refusal> {
        let bad_name = |cause: String| Reason::DYNAMIC_Q_NAME_ERROR.because(format!("in the dynamic name, {cause}"));
        let name = match pattern.strip_suffix('*') {
            Some(prefix) if prefix.len() > LONGEST_PREFIX => {
                return Err(bad_name(format!("at most {LONGEST_PREFIX} characters may come before the *")));
            }
            Some(prefix) => format!("{prefix}{unique:016X}"),
            None => pattern.into(),
        };
        check_name(&name).map_err(bad_name)?;
        if self.id_of(Namespace::Queue, &name).is_some() {
            return Err(Reason::OBJECT_ALREADY_EXISTS.because(format!("queue {name} already exists")));
        }
        self.check_object_room()?;
        let found = self.object_named(Namespace::Queue, model).filter(|it| it.kind() == ObjectKind::ModelQueue);
        let model =
            found.ok_or_else(|| Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no model queue {model}")))?;
        let applies = |keyword: &str| {
            attributes::find(ObjectKind::LocalQueue, keyword).is_some_and(|row| row.standing != Standing::Status)
        };
        let mut queue = Object::new(ObjectKind::LocalQueue, name);
        queue.attributes = model.attributes.clone();
        queue.attributes.retain(|keyword, _| applies(keyword));
        (queue.created_ms, queue.altered_ms) = (self.time.wall_ms, self.time.wall_ms);
        queue.attributes.extend(owner.map(|owner| (OWNER.into(), owner.into())));
        let kind = if model.is("DEFTYPE", "TEMPDYN") { "TEMPDYN" } else { "PERMDYN" };
        Ok(self.set_object(queue.with("DEFTYPE", kind)))
    }

    pub(super) fn check_object_room(&self) -> Result<(), Refusal> {
        if self.views.len() + self.definitions.len() >= MAX_OBJECTS {
            return Err(Reason::RESOURCE_PROBLEM.because(format!("a queue manager has at most {MAX_OBJECTS} objects")));
        }
        Ok(())
    }

    pub(super) fn own(&mut self, owner: Consumer, row: OwnerRow) {
        self.journal.set_row(Table::Owners, &row_key(owner), &row);
        self.owned.insert(owner, row);
    }

    pub(super) fn owned_by(&self, session: u128) -> impl Iterator<Item = (Consumer, OwnerRow)> {
        let handles = Consumer { session, handle: 0 }..=Consumer { session, handle: u64::MAX };
        self.owned.range(handles).map(|(owner, row)| (*owner, *row))
    }

    /// The open failed after all, so nothing that it made is kept.
    pub(super) fn unmake(&mut self, owner: Consumer) {
        self.owned.entry(owner).and_modify(|row| row.temporary = true);
        self.disinherit(owner);
    }

    /// Whether the handle's queue has been deleted, so that one of the same name is another.
    pub(super) fn has_lost_queue(&self, owner: Consumer) -> bool {
        let Some(session) = self.sessions.get(&owner.session) else { return false };
        let queue = session.handles.get(&owner.handle).map_or(0, |handle| handle.queue);
        session.broken.contains_key(&owner.handle) || (queue != 0 && !self.views.contains_key(&queue))
    }

    fn holds_from(&self, session: u128, queue: u64) -> bool {
        self.sessions.get(&session).is_some_and(|session| session.holds.keys().any(|key| key.queue == queue))
    }

    /// The handle has been closed. The error says why what it asked for was not deleted.
    pub(super) fn dispose(
        &mut self,
        owner: Consumer,
        close: &Close,
        has_lost_queue: bool,
        state: &State,
    ) -> Result<(), Refusal> {
        let own = self.owned.get(&owner).copied();
        match own.filter(|row| row.temporary) {
            // The unit of work that has its messages could not be resumed without it.
            Some(row) if self.holds_from(owner.session, row.queue) => {
                self.own(owner, OwnerRow { closed: true, ..row });
                self.end_subscription(row.subscription, false);
            }
            _ => self.disinherit(owner),
        }
        if own.is_some_and(|row| row.temporary) || close.disposal() == Disposal::Keep {
            return Ok(());
        }
        if !close.subscription.is_empty() {
            let id = self.id_of(Namespace::Subscription, &close.subscription).unwrap_or(0);
            return self.remove_subscription(owner.session, id, state);
        }
        let name = &close.queue;
        if has_lost_queue || (!name.is_empty() && self.id_of(Namespace::Queue, name).is_none()) {
            return Ok(());
        }
        self.authorize_deletion(owner.session, name)?;
        let found = self.local_queue(name).filter(|(_, view)| view.object.is("DEFTYPE", "PERMDYN"));
        let Some((id, view)) = found.filter(|_| !name.starts_with("SYSTEM.MANAGED.")) else {
            return Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because("a close deletes only a permanent dynamic queue"));
        };
        let usage = view.usage(state.queues.get(&id));
        if usage.uncommitted || (usage.depth > 0 && close.disposal() == Disposal::Delete) {
            return Err(Reason::Q_NOT_EMPTY.because(format!("queue {name} has messages, or uncommitted puts or gets")));
        }
        let is_own = self.owns_queue(&self.identity_of(owner.session).principal, name);
        self.audit_disposal(owner.session, format!("queue {name}"), is_own, usage.depth);
        self.delete_object(Namespace::Queue, name);
        Ok(())
    }

    /// Deletes the temporary queues that were closed in a unit of work that has now ended.
    pub(super) fn dispose_closed(&mut self, session: u128) {
        let closed = self.owned_by(session).filter(|(_, row)| row.closed && !self.holds_from(session, row.queue));
        closed.map(|(owner, _)| owner).collect::<Vec<_>>().into_iter().for_each(|owner| self.disinherit(owner));
    }

    /// The session has lost its stream.
    pub(super) fn owner_left(&mut self, session: u128) {
        if self.owned_by(session).next().is_some() {
            self.sessions.entry(session).and_modify(|session| session.left_ms = self.time.steady_ms);
            self.after_ms(ABSENCE_MS, Duty::Abandoned(session));
        }
    }

    /// Lets go of all that a session has made, if it has ended or has been away for too long.
    pub(super) fn abandon(&mut self, session: u128) {
        match self.sessions.get(&session) {
            Some(known) if known.connection.is_some() => {}
            Some(known) if self.time.steady_ms < known.left_ms + ABSENCE_MS => {
                self.agenda.at(known.left_ms + ABSENCE_MS, Duty::Abandoned(session));
            }
            _ => {
                self.owned_by(session).map(|it| it.0).collect::<Vec<_>>().into_iter().for_each(|it| self.disinherit(it))
            }
        }
    }

    fn disinherit(&mut self, owner: Consumer) {
        let Some(row) = self.owned.remove(&owner) else { return };
        self.journal.write_row(Table::Owners, &row_key(owner), None);
        if row.temporary {
            self.end_subscription(row.subscription, false);
            self.delete_queue(row.queue);
        }
    }

    pub(super) fn delete_queue(&mut self, id: u64) {
        if let Some(name) = self.views.get(&id).map(|view| view.object.name.clone()) {
            self.delete_object(Namespace::Queue, &name);
        }
    }

    /// The same for an open that is resent, and for no other. A client chooses its session's id and its handles, and
    /// must not be able to arrive at a name that was another user's, and get its late replies.
    pub(super) fn unique(&self, owner: Consumer) -> u64 {
        let digest = IdempotencyKey::new(&self.identity_of(owner.session).principal.name).message_id(&row_key(owner));
        u64::from_be_bytes(std::array::from_fn(|index| digest.0[index]))
    }
}
