//! Carrying out what [`crate::commands`] decides.

use bytes::Bytes;
use keelmq_access::{Denial, Policy};
use keelmq_model::attributes::{AUDIT_QUEUE, CLUSTER_TRANSMIT_QUEUE};
use keelmq_model::records::record::Effect;
use keelmq_model::response::Event;
use keelmq_model::{Command, Namespace, Object, ObjectKind, Reason, Refusal, Verb};

use super::access::{Identity, denial};
use super::audit::{self, Deed, Kind, title, verb_of};
use super::channel::{Asker, CLUSTER_QUEUE_PREFIX};
use super::listing::Window;
use super::parking::Unanswered;
use super::waiting::Inquiry;
use super::{Caller, Leader};
use crate::commands::{self, Catalog, Change, Usage};
use crate::output::answer;
use crate::state::State;

/// Answers of one session that may wait for confirmation at once. Each may be large.
const MAX_INQUIRIES: usize = 64;

pub(super) struct Objects<'a> {
    pub(super) leader: &'a Leader,
    pub(super) state: &'a State,
    /// The answer to a DISPLAY ROUTE.
    pub(super) route: Result<Vec<Object>, Refusal>,
    /// Only what is in it is listed.
    pub(super) window: &'a Window,
}

impl<'a> Objects<'a> {
    pub(super) fn new(leader: &'a Leader, state: &'a State) -> Self {
        Self { leader, state, route: Ok(Vec::new()), window: &Window::Whole }
    }

    fn usage(&self, id: u64) -> Usage {
        self.leader.views.get(&id).map_or(Usage::default(), |view| view.usage(self.state.queues.get(&id)))
    }

    /// `SYSTEM.CLUSTER.TRANSMIT.QUEUE` counts the messages of every cluster sender, since monitors watch its depth.
    fn with_usage<'b>(&self, (id, object): (u64, &'b Object)) -> (&'b Object, Usage) {
        let mut usage = self.usage(id);
        if object.name == CLUSTER_TRANSMIT_QUEUE {
            let all = self.leader.objects(Namespace::Queue, CLUSTER_QUEUE_PREFIX);
            usage.depth = all.map(|(id, _)| self.usage(id).depth).sum();
        }
        (object, usage)
    }
}

impl Catalog for Objects<'_> {
    fn queue_manager(&self) -> &Object {
        &self.leader.manager
    }

    fn policy(&self) -> &Policy {
        &self.leader.policy
    }

    fn object(&self, namespace: Namespace, name: &str) -> Option<(&Object, Usage)> {
        let id = self.leader.id_of(namespace, name)?;
        Some(self.with_usage((id, self.leader.object(id)?.0)))
    }

    fn objects(&self, namespace: Namespace, prefix: &str) -> impl Iterator<Item = (&Object, Usage)> {
        self.leader.objects_within(namespace, prefix, self.window).map(|object| self.with_usage(object))
    }

    fn object_count(&self) -> usize {
        self.leader.views.len() + self.leader.definitions.len()
    }

    fn statuses(&self, kind: ObjectKind, command: &Command) -> Result<Vec<Object>, Refusal> {
        let (leader, prefix) = (self.leader, command.name.trim_end_matches('*'));
        Ok(match kind {
            ObjectKind::ChannelStatus => leader.channel_statuses(prefix, self.window, self.state),
            ObjectKind::ClusterQueueManager => leader.cluster_queue_managers(),
            ObjectKind::ClusterQueue => leader.cluster_queues(prefix, self.window),
            ObjectKind::ApplicationStatus => leader.application_statuses(command.text("TYPE")),
            ObjectKind::Route => self.route.clone()?,
            ObjectKind::ClusterTopic => leader.cluster_topics(prefix, self.window),
            ObjectKind::TopicStatus => leader.topic_statuses(command)?,
            ObjectKind::SubscriptionStatus => leader.subscription_statuses(prefix, self.window),
            ObjectKind::QueueStatus => {
                leader.queue_statuses(command, self.window, |id, queue| self.with_usage((id, queue)).1, self.state)
            }
            ObjectKind::QueueStatistics => leader.queue_statistics(command, self.window, self.state),
            ObjectKind::Connection => leader.connection_statuses(command, self.window),
            ObjectKind::QueueActivity | ObjectKind::ChannelActivity => leader.activity_entries(kind, prefix),
            ObjectKind::ManagerStatus => leader.manager_statuses(command),
            _ => Vec::new(),
        })
    }
}

impl Leader {
    pub(super) fn command(
        &mut self,
        caller: Caller,
        command: &Command,
        may_wait: bool,
        state: &State,
    ) -> Result<(), Unanswered> {
        self.tend_repository();
        let identity = self.identity_of(caller.session);
        let authorized = self.authorize_command(&identity, command, state);
        match command.verb() {
            verb if (command.is_listing() || verb == Verb::Ping) && authorized.is_err() => {
                self.answer_inquiry(caller, answer(caller.number, authorized));
            }
            Verb::Display if command.definitions => self.answer_definitions(caller, command, state),
            _ if command.is_listing() => self.list(caller, command, may_wait, state)?,
            Verb::Ping => {
                let planned = commands::plan(command, &Objects::new(self, state), self.time.wall_ms).map(drop);
                if command.kind() == ObjectKind::QueueManager || planned.is_err() {
                    self.answer_inquiry(caller, answer(caller.number, planned));
                } else if let Err(refusal) = self.ping_channel(Asker::Session(caller), &command.name) {
                    self.answer_inquiry(caller, answer(caller.number, Err(refusal)));
                }
            }
            _ => {
                self.access.author = Some(caller.session);
                let result = authorized.and_then(|()| self.run(&identity, command, state));
                self.access.author = None;
                self.settle(caller, result);
            }
        }
        Ok(())
    }

    pub(super) fn authorize_command(&mut self, by: &Identity, command: &Command, state: &State) -> Result<(), Refusal> {
        let authorized = commands::authorize(command, &by.principal, &Objects::new(self, state), self.time.wall_ms);
        authorized.map_err(|denial| self.refuse_command(by, command, &denial))
    }

    fn refuse_command(&mut self, identity: &Identity, command: &Command, denial: &Denial) -> Refusal {
        self.refuse(&identity.actor, verb_of(command), &title(command.kind(), &command.name), denial)
    }

    /// Sends an answer that logs nothing, once it is known to be true.
    pub(super) fn answer_inquiry(&mut self, caller: Caller, event: Event) {
        match self.sessions.get_mut(&caller.session).filter(|session| session.inquiries < MAX_INQUIRIES) {
            Some(session) => {
                session.inquiries += 1;
                self.inquire(Inquiry::Answer { connection: caller.connection, event });
            }
            None => {
                let refusal = Reason::RESOURCE_PROBLEM.because(format!("{MAX_INQUIRIES} inquiries are unanswered"));
                self.output.send(caller.connection, answer(caller.number, Err(refusal)));
            }
        }
    }

    pub(crate) fn run_script(
        &mut self,
        digest: Bytes,
        commands: &[Command],
        state: &State,
    ) -> Vec<Result<(), Refusal>> {
        self.journal.record(Effect::ScriptRan(digest));
        let identity = Identity::of_script(&self.policy);
        let run = |command: &Command| {
            if command.is_listing() || command.verb() == Verb::Ping {
                Ok(())
            } else {
                self.run(&identity, command, state)
            }
        };
        let results: Vec<_> = commands.iter().map(run).collect();
        let detail = format!("{} commands, {} failed", results.len(), results.iter().filter(|it| it.is_err()).count());
        self.audit(&identity.actor, &Deed::new(Kind::Script, "RUN", "start-up script").because(detail));
        results
    }

    pub(super) fn run(&mut self, identity: &Identity, command: &Command, state: &State) -> Result<(), Refusal> {
        self.check_audit_room(identity)?;
        if command.kind().namespace() == Some(Namespace::Queue) && command.name == AUDIT_QUEUE {
            self.refuse_command(identity, command, &denial("nobody can change the audit trail"));
            return Err(audit::protected());
        }
        let changes = commands::plan(command, &Objects::new(self, state), self.time.wall_ms)?;
        let result = self.auditing(&identity.actor, command, |leader| {
            changes.into_iter().try_for_each(|change| leader.make_change(identity, change, command, state))
        });
        if result.is_ok() {
            self.command_ran(&identity.actor, command);
        }
        self.write_records(state);
        result
    }

    fn make_change(
        &mut self,
        identity: &Identity,
        change: Change,
        command: &Command,
        state: &State,
    ) -> Result<(), Refusal> {
        match change {
            Change::Set(object) if object.kind() == ObjectKind::Subscription => {
                self.define_subscription(identity, object, state)?
            }
            Change::Set(object) => {
                if object.kind() == ObjectKind::Topic {
                    self.check_topic_object(&object)?;
                }
                self.claim_channel(&object, state)?;
                self.set_object(object);
            }
            Change::Delete(Namespace::Subscription, name) => {
                let id = self.id_of(Namespace::Subscription, &name).unwrap_or_default();
                self.check_unheld(id)?;
                self.end_subscription(id, true);
            }
            Change::Delete(namespace, name) => {
                if namespace == Namespace::Channel {
                    self.release_channel(&name, state)?;
                }
                if namespace == Namespace::Queue && command.purge {
                    self.audit_purge(identity, "PURGE", &name, state);
                }
                self.delete_object(namespace, &name);
            }
            Change::Clear(name) => {
                self.audit_purge(identity, "CLEAR", &name, state);
                self.id_of(Namespace::Queue, &name).into_iter().for_each(|id| self.purge(id));
            }
            Change::Control => {
                match command.kind() {
                    ObjectKind::QueueManager if command.verb() == Verb::Reset => self.write_statistics(state),
                    ObjectKind::QueueManager | ObjectKind::Cluster => self.control_cluster(command)?,
                    ObjectKind::TopicString => self.clear_retained(&command.name)?,
                    ObjectKind::Connection => self.stop_connection(command, state)?,
                    _ => self.control_channel(command)?,
                }
                self.audit_control(&identity.actor, command);
            }
        }
        Ok(())
    }

    fn audit_purge(&mut self, identity: &Identity, action: &str, name: &str, state: &State) {
        let Some((id, view)) = self.local_queue(name) else { return };
        let (depth, deed) =
            (view.depth(state.queues.get(&id)), Deed::new(Kind::Messages, action, format!("queue {name}")));
        self.audit_value(&identity.actor, &deed, "CURDEPTH", [depth, 0]);
    }
}
