//! Name resolution: from the names that a put gives, to a local queue or a transmission queue.

use std::borrow::Cow;

use keelmq_model::{Binding, Namespace, Object, ObjectKind, Publication, Reason, Refusal, Target, check_name};

use super::cluster::{Choice, Sought};
use super::topic::{Publishing, RELAYED};
use super::{Leader, audit};
use crate::commands::{Defaults, QueueSettings};
use crate::state::State;

/// Definitions that one name may lead through.
pub(super) const MOST_STEPS: usize = 16;

/// Why a way is wanted.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Errand {
    /// One message, with no handle to keep a binding.
    #[default]
    Put,
    /// A handle, or a receiving channel, which keeps the choice of a queue that is bound on open.
    Open,
    /// Changes nothing, and lists the candidates.
    Explain,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted<'a> {
    pub(super) queue: &'a str,
    pub(super) queue_manager: &'a str,
    pub(super) binding: Binding,
    pub(super) bound_to: &'a str,
    pub(super) group: &'a [u8],
    pub(super) errand: Errand,
    /// It has been balanced once, so a local instance comes first.
    pub(super) from_cluster: bool,
    /// It was postponed, and may be a publication.
    pub(super) is_relayed: bool,
    pub(super) publication: Option<&'a Publication>,
}

impl<'a> Wanted<'a> {
    pub(super) fn at(queue: &'a str, queue_manager: &'a str) -> Self {
        Self { queue, queue_manager, ..Self::default() }
    }

    pub(super) fn of(queue: &'a str, target: Option<&'a Target>) -> Self {
        match target {
            Some(target) => Self {
                publication: target.publication.as_ref(),
                binding: target.binding(),
                bound_to: &target.bound_to,
                ..Self::at(queue, &target.queue_manager)
            },
            None => Self::at(queue, ""),
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Way {
    /// The local queue that takes the message.
    pub(super) queue: u64,
    /// If that is a transmission queue, the address beyond it.
    pub(super) onward: Option<Onward>,
    /// Or else the way ends at a topic.
    pub(super) topic: Option<Box<Publishing>>,
    /// The least `CAPEXPRY` on the way.
    pub(super) longest_ms: Option<u64>,
    /// From the first definition on the way.
    pub(super) defaults: Option<Defaults>,
    /// Puts are disabled somewhere on the way. That fails a put, but not an open.
    pub(super) inhibited: Option<Refusal>,
    /// The message may not be moved to another queue manager.
    pub(super) pinned: bool,
    pub(super) binding: Binding,
    /// The instance, for a cluster queue that is bound on open.
    pub(super) bound_to: String,
    /// The key of the group's binding, to be forgotten with its last message.
    pub(super) group: Option<Vec<u8>>,
    /// For [`Errand::Explain`], the candidates of the last choice.
    pub(super) candidates: Vec<Object>,
}

#[derive(Clone)]
pub(crate) struct Onward {
    pub(super) queue: String,
    pub(super) queue_manager: String,
    pub(super) chosen: bool,
}

pub(crate) enum NoWay {
    Refused(Refusal),
    /// A full repository has yet to answer.
    Unanswered,
}

impl From<Refusal> for NoWay {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<NoWay> for Refusal {
    fn from(no_way: NoWay) -> Self {
        match no_way {
            NoWay::Refused(refusal) => refusal,
            NoWay::Unanswered => Reason::CLUSTER_RESOLUTION_ERROR
                .because("the name is not known here, and no full repository answers; see DISPLAY CHSTATUS(*)"),
        }
    }
}

impl Way {
    pub(super) fn cap_lifetime(&mut self, longest_ms: Option<u64>) {
        self.longest_ms = self.longest_ms.into_iter().chain(longest_ms).min();
    }

    fn pass(&mut self, object: &Object, settings: &QueueSettings) {
        // A publication takes its defaults from the alias, as from any first definition.
        self.defaults.get_or_insert(settings.defaults);
        self.cap_lifetime(settings.longest_ms);
        // A gateway's alias of a queue manager leaves the binding to the cluster queue.
        if self.binding == Binding::AsQueue && object.kind() != ObjectKind::LocalQueue && !is_manager_alias(object) {
            self.binding = settings.binding;
        }
        if !settings.put_enabled {
            let refusal = || Reason::PUT_INHIBITED.because(format!("queue {} has PUT(DISABLED)", object.name));
            self.inhibited.get_or_insert_with(refusal);
        }
    }
}

/// How far the resolution has come.
struct Names<'a> {
    queue: Cow<'a, str>,
    queue_manager: Cow<'a, str>,
    /// Named by the last remote definition.
    transmission_queue: String,
    /// The alias whose target `queue` is.
    alias: Option<String>,
    /// `queue_manager` came from the alias of the same name, which does not apply twice.
    aliased: bool,
}

impl Leader {
    pub(super) fn route(&mut self, wanted: &Wanted<'_>, state: &State) -> Result<Way, NoWay> {
        let mut way = Way { binding: wanted.binding, ..Way::default() };
        if let Some(publication) = wanted.publication {
            self.route_to_topic(wanted.queue, publication, &mut way)?;
            return Ok(way);
        }
        let mut names = Names {
            queue: wanted.queue.into(),
            queue_manager: wanted.queue_manager.into(),
            transmission_queue: String::new(),
            alias: None,
            aliased: false,
        };
        for _ in 0..MOST_STEPS {
            let is_here = names.queue_manager.is_empty() || names.queue_manager == self.manager.name;
            let arrived = if !names.transmission_queue.is_empty() {
                self.transmit_by(&names.transmission_queue, &names, &mut way).map(|()| true)?
            } else if is_here {
                self.resolve_queue(&mut names, wanted, &mut way, state)?
            } else {
                self.resolve_queue_manager(&mut names, wanted, &mut way, state)?
            };
            if arrived {
                // Whatever arrives there is published, on any topic that it names.
                if way.onward.as_ref().is_some_and(|onward| onward.queue == RELAYED) && wanted.queue != RELAYED {
                    return Err(Reason::NOT_AUTHORIZED.because(format!("no definition may lead to {RELAYED}")).into());
                }
                // Every message that is not an audit record comes this way, whoever sends it.
                return if way.queue == self.audit.queue { Err(audit::protected().into()) } else { Ok(way) };
            }
        }
        let detail = format!("the definitions that start at {} form a loop", wanted.queue);
        Err(Reason::REMOTE_Q_NAME_ERROR.because(detail).into())
    }

    /// Takes one step, and returns whether it was the last.
    fn resolve_queue(
        &mut self,
        names: &mut Names<'_>,
        wanted: &Wanted<'_>,
        way: &mut Way,
        state: &State,
    ) -> Result<bool, NoWay> {
        if (wanted.from_cluster || wanted.is_relayed) && wanted.queue == RELAYED {
            way.topic = Some(Box::new(Publishing { from_cluster: wanted.from_cluster, ..Publishing::default() }));
            return Ok(true);
        }
        let mut local = self.queue_named(&names.queue);
        // Naming this queue manager asks for its own instance.
        way.pinned |= !names.queue_manager.is_empty();
        if names.queue_manager.is_empty() && local.is_none_or(|(_, _, settings)| settings.clustered) {
            check_name(&names.queue).map_err(|cause| Reason::OBJECT_NAME_ERROR.because(cause))?;
            if let Choice::Remote { channel_queue, queue_manager } =
                self.choose(Sought::Queue, &names.queue, wanted, way, state)?
            {
                let onward = Onward { queue: names.queue.to_string(), queue_manager, chosen: true };
                return Ok(self.arrive(channel_queue, Some(onward), way));
            }
            local = self.queue_named(&names.queue);
        }
        let Some((id, object, settings)) = local else {
            return Err(match &names.alias {
                Some(alias) => unknown_target(alias, &names.queue),
                None => self.unknown_queue(&names.queue),
            }
            .into());
        };
        way.pass(object, settings);
        match object.kind() {
            ObjectKind::LocalQueue => {
                way.queue = id;
                return Ok(true);
            }
            ObjectKind::AliasQueue if names.alias.is_none() && object.is("TARGTYPE", "TOPIC") => {
                let (alias, target) = (&object.name, object.text("TARGET"));
                self.route_to_topic(target, &Publication::default(), way).map_err(|refusal| {
                    match refusal.reason() {
                        Reason::UNKNOWN_OBJECT_NAME | Reason::TOPIC_STRING_ERROR => unknown_target(alias, target),
                        _ => refusal,
                    }
                })?;
                return Ok(true);
            }
            ObjectKind::AliasQueue if names.alias.is_none() && !object.text("TARGET").is_empty() => {
                (names.queue, names.queue_manager) = (object.text("TARGET").to_owned().into(), "".into());
                names.alias = Some(object.name.clone());
            }
            ObjectKind::AliasQueue if names.alias.is_none() => return Err(unknown_target(&object.name, "").into()),
            ObjectKind::RemoteQueue if !object.text("RNAME").is_empty() => {
                (names.queue, names.alias) = (object.text("RNAME").to_owned().into(), None);
                names.follow(object);
            }
            ObjectKind::RemoteQueue => {
                let detail = format!("{} has no RNAME, so it is an alias of a queue manager", object.name);
                return Err(Reason::REMOTE_Q_NAME_ERROR.because(detail).into());
            }
            _ if names.alias.is_some() => return Err(wrong_target(object).into()),
            _ => return Err(wrong_type(object, "put to").into()),
        }
        // A new name may be balanced afresh.
        way.pinned = false;
        Ok(false)
    }

    /// Takes one step, and returns whether it was the last.
    fn resolve_queue_manager(
        &mut self,
        names: &mut Names<'_>,
        wanted: &Wanted<'_>,
        way: &mut Way,
        state: &State,
    ) -> Result<bool, NoWay> {
        for name in [&names.queue, &names.queue_manager] {
            check_name(name).map_err(|cause| Reason::OBJECT_NAME_ERROR.because(cause))?;
        }
        match self.queue_named(&names.queue_manager) {
            Some((_, object, settings)) if is_manager_alias(object) && !names.aliased => {
                way.pass(object, settings);
                names.follow(object);
                names.aliased = names.queue_manager == object.name;
                return Ok(false);
            }
            Some((_, _, settings)) if settings.transmission => {
                return Ok(self.transmit_by(&names.queue_manager, names, way).map(|()| true)?);
            }
            _ => {}
        }
        if let Choice::Remote { channel_queue, queue_manager } =
            self.choose(Sought::QueueManager, &names.queue_manager, wanted, way, state)?
        {
            // Otherwise the name is an alias in the cluster, which the chosen queue manager resolves.
            way.pinned |= queue_manager == names.queue_manager;
            return Ok(self.arrive(channel_queue, Some(names.onward()), way));
        }
        match (self.manager.text("DEFXMITQ"), self.local_queue(&names.queue_manager)) {
            (_, Some((_, view))) => Err(not_for_transmission(&view.object.name).into()),
            ("", None) => Err(Reason::UNKNOWN_REMOTE_Q_MGR
                .because(format!(
                    "there is no way to {}: no transmission queue or alias has its name, no cluster has it, \
                     and DEFXMITQ is blank",
                    names.queue_manager
                ))
                .into()),
            (default, None) => Ok(self.transmit_by(default, names, way).map(|()| true)?),
        }
    }

    fn transmit_by(&self, name: &str, names: &Names<'_>, way: &mut Way) -> Result<(), Refusal> {
        match self.queue_named(name) {
            Some((id, _, settings)) if settings.transmission => _ = self.arrive(id, Some(names.onward()), way),
            Some(_) => return Err(not_for_transmission(name)),
            None => return Err(Reason::UNKNOWN_XMIT_Q.because(format!("there is no transmission queue {name}"))),
        }
        Ok(())
    }

    fn arrive(&self, queue: u64, onward: Option<Onward>, way: &mut Way) -> bool {
        if let Some(view) = self.views.get(&queue) {
            way.pass(&view.object, &view.settings);
        }
        (way.queue, way.onward) = (queue, onward);
        true
    }

    /// The local queue that an open for input leads to, and the alias on the way.
    pub(super) fn resolve_input(&self, name: &str) -> Result<(u64, Option<u64>), Refusal> {
        let (id, object, _) = self.queue_named(name).ok_or_else(|| self.unknown_queue(name))?;
        match object.kind() {
            ObjectKind::LocalQueue => Ok((id, None)),
            ObjectKind::AliasQueue if object.is("TARGTYPE", "TOPIC") => Err(wrong_type(object, "get from")),
            ObjectKind::AliasQueue => match self.queue_named(object.text("TARGET")) {
                Some((base, target, _)) if target.kind() == ObjectKind::LocalQueue => Ok((base, Some(id))),
                Some((_, target, _)) if target.kind() == ObjectKind::RemoteQueue => Err(wrong_type(target, "get from")),
                Some((_, target, _)) => Err(wrong_target(target)),
                None => Err(unknown_target(name, object.text("TARGET"))),
            },
            _ => Err(wrong_type(object, "get from")),
        }
    }

    /// A reply-to queue that names a remote definition stands for that definition's queue and queue manager.
    pub(super) fn reply_address(&self, queue: String) -> (String, String) {
        let remote = self.queue_named(&queue).map(|(_, object, _)| object);
        match remote.filter(|object| object.kind() == ObjectKind::RemoteQueue && !is_manager_alias(object)) {
            Some(alias) => (alias.text("RNAME").into(), alias.text("RQMNAME").into()),
            None => (queue, self.manager.name.clone()),
        }
    }

    fn unknown_queue(&self, name: &str) -> Refusal {
        if let Err(cause) = check_name(name) {
            return Reason::OBJECT_NAME_ERROR.because(cause);
        }
        let upper = name.to_ascii_uppercase();
        let hint = self.id_of(Namespace::Queue, &upper).map_or(String::new(), |_| format!(", but there is {upper}"));
        Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no queue {name}{hint}"))
    }
}

impl Names<'_> {
    fn follow(&mut self, remote: &Object) {
        self.queue_manager = remote.text("RQMNAME").to_owned().into();
        self.transmission_queue = remote.text("XMITQ").into();
    }

    fn onward(&self) -> Onward {
        Onward { queue: self.queue.to_string(), queue_manager: self.queue_manager.to_string(), chosen: false }
    }
}

pub(super) fn is_manager_alias(object: &Object) -> bool {
    object.kind() == ObjectKind::RemoteQueue && object.text("RNAME").is_empty()
}

fn unknown_target(alias: &str, target: &str) -> Refusal {
    Reason::UNKNOWN_ALIAS_BASE_Q.because(format!("alias {alias} has TARGET({target}), and there is no such object"))
}

fn wrong_target(target: &Object) -> Refusal {
    Reason::ALIAS_BASE_Q_TYPE_ERROR.because(format!("an alias cannot lead to {} {}", target.kind().noun(), target.name))
}

fn wrong_type(object: &Object, action: &str) -> Refusal {
    let detail = format!("{} is not a local queue, so nothing can {action} it here", object.name);
    Reason::OPTION_NOT_VALID_FOR_TYPE.because(detail)
}

fn not_for_transmission(name: &str) -> Refusal {
    Reason::XMIT_Q_USAGE_ERROR.because(format!("queue {name} does not have USAGE(XMITQ)"))
}
