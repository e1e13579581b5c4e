//! Making a publication's copies. Those that differ only in their ids are logged with one body.

use std::collections::BTreeSet;

use keelmq_content::rfh2;
use keelmq_model::records::{Copy, Enqueue};
use keelmq_model::{Descriptor, Message, PackedMessage, PropertyValue, Publication, Reason, Refusal, limits};

use super::terms::Subscriber;
use super::{RELAYED, RETAINED_PROPERTY, TOPIC_PROPERTY};
use crate::leader::Leader;
use crate::leader::place::{Parcel, Placed, Space};
use crate::leader::route::{NoWay, Wanted, Way};
use crate::state::{State, pack_ids};

#[derive(Clone, Default)]
pub(crate) struct Publishing {
    /// Blank for one that is passed on.
    pub(crate) topic: String,
    pub(crate) retain: bool,
    pub(crate) local_only: bool,
    pub(crate) not_to_own: bool,
    pub(crate) needs_subscriber: bool,
    /// It was published at another queue manager.
    pub(crate) from_cluster: bool,
    pub(crate) session: u128,
    /// Its descriptor has been through [`Self::stamp`].
    pub(crate) is_stamped: bool,
}

impl From<&Publication> for Publishing {
    fn from(&Publication { retain, local_only, not_to_own, needs_subscriber, .. }: &Publication) -> Self {
        Self { retain, local_only, not_to_own, needs_subscriber, ..Self::default() }
    }
}

impl Publishing {
    /// Makes a descriptor that of a publication, which carries its topic and causes no reports.
    pub(crate) fn stamp(&self, descriptor: &mut Descriptor) {
        descriptor.set_property(TOPIC_PROPERTY, self.topic.as_str());
        descriptor.remove_property(RETAINED_PROPERTY);
        descriptor.report &= !keelmq_model::report::GENERATED;
    }

    /// The publication as it is passed on, which says whether it is to be retained.
    pub(crate) fn relayed(&self, parcel: &Parcel) -> Parcel {
        parcel.altered(|descriptor| {
            if self.retain {
                descriptor.set_property(RETAINED_PROPERTY, true);
            }
        })
    }
}

/// The copies so far.
struct Fanout<'a> {
    parcel: &'a Parcel,
    space: Space,
    alike: Vec<Copy>,
    placed: Placed,
    bytes: usize,
}

impl Leader {
    /// For a message that was not put as a publication here: one that is passed on, or that an alias leads to a topic.
    pub(crate) fn publish_parcel(
        &mut self,
        mut publishing: Publishing,
        parcel: &Parcel,
        space: Space,
        state: &State,
    ) -> Result<Placed, NoWay> {
        if publishing.topic.is_empty() {
            let Some(PropertyValue::String(topic)) = parcel.descriptor.property(TOPIC_PROPERTY) else {
                return Err(Reason::TOPIC_STRING_ERROR.because("the publication has no topic").into());
            };
            keelmq_content::topic::check_topic(topic)?;
            (publishing.topic, publishing.retain) =
                (topic.clone(), parcel.descriptor.property(RETAINED_PROPERTY).is_some());
        }
        self.publish(&publishing, &parcel.altered(|descriptor| publishing.stamp(descriptor)), space, state)
    }

    /// Gives a publication a place with each of its subscribers, here and in its cluster.
    pub(crate) fn publish(
        &mut self,
        publishing: &Publishing,
        parcel: &Parcel,
        space: Space,
        state: &State,
    ) -> Result<Placed, NoWay> {
        let lineage = self.lineage(&publishing.topic);
        let rule = lineage.text(if parcel.descriptor.persistent == Some(false) { "NPMSGDLV" } else { "PMSGDLV" });
        let (needs_all, needs_durable) = (rule == "ALL", rule != "ALLAVAIL");
        let (dead_letters, blocked_within) = (lineage.text("USEDLQ") == "YES", lineage.blocked_within());
        let leaves = !publishing.local_only && !publishing.from_cluster && lineage.text("PUBSCOPE") == "ALL";
        let partners =
            if leaves { self.subscribed_partners(&publishing.topic, lineage.text("CLUSTER")) } else { BTreeSet::new() };

        let mut fanout = Fanout { parcel, space, alike: Vec::new(), placed: Placed::default(), bytes: 0 };
        let (mut matching, mut is_wanted) = (Vec::new(), !partners.is_empty());
        self.topics.index.matching(&publishing.topic, &mut matching);
        for id in matching {
            let Some(subscriber) = self.topics.subscribers.get(&id).cloned() else { continue };
            let is_own = || self.holder_of(id).is_some_and(|holder| holder.session == publishing.session);
            let passed_over = subscriber.on_request
                || (subscriber.local_only && publishing.from_cluster)
                || (publishing.not_to_own && is_own());
            if passed_over || !subscriber.accepts(&parcel.message, blocked_within, self.log_time_ms) {
                continue;
            }
            if !subscriber.user.is_empty() && !self.is_cleared(id) {
                continue;
            }
            is_wanted = true;
            match self.copy_for(&subscriber, &mut fanout, state) {
                Ok(()) => {}
                Err(NoWay::Unanswered) => return Err(NoWay::Unanswered),
                Err(NoWay::Refused(refusal)) if needs_all || (needs_durable && subscriber.durable) => {
                    return Err(failure(&format!("subscription {:.48}", subscriber.name), &refusal));
                }
                Err(NoWay::Refused(refusal)) if dead_letters => {
                    let address = (subscriber.queue.as_str(), subscriber.queue_manager.as_str());
                    // The topic's rule lets this subscriber go without, so the publication does not depend on it.
                    if let Ok(letter) = self.place_dead_letter(parcel, refusal.reason(), address, state) {
                        fanout.add(letter)?;
                    }
                }
                Err(NoWay::Refused(_)) => {}
            }
        }
        for partner in partners {
            let relayed = publishing.relayed(parcel);
            match self
                .route(&Wanted::at(RELAYED, &partner), state)
                .and_then(|way| self.check_and_place(way, &relayed, space, state))
            {
                Ok(placed) => fanout.add(placed)?,
                Err(NoWay::Refused(refusal)) if needs_durable => return Err(failure(&partner, &refusal)),
                Err(NoWay::Refused(_)) => {}
                Err(NoWay::Unanswered) => return Err(NoWay::Unanswered),
            }
        }
        if publishing.needs_subscriber && !is_wanted {
            return Err(Refusal::from(Reason::NO_SUBS_MATCHED).into());
        }
        self.check_room_for_copies(fanout.alike.len(), parcel.message.size(), space)?;
        let mut placed = fanout.finish();
        if publishing.retain {
            self.check_retained_room(&publishing.topic, &parcel.message)?;
            placed.more().retained = Some((publishing.topic.clone(), parcel.message.clone()));
        }
        self.count_publishing(publishing);
        Ok(placed)
    }

    /// Gives a retained publication a place with one subscriber.
    pub(super) fn place_retained(
        &mut self,
        subscriber: &Subscriber,
        message: &PackedMessage,
        state: &State,
    ) -> Result<Placed, Refusal> {
        let parcel =
            Parcel::new(message.clone(), 0)?.altered(|descriptor| descriptor.set_property(RETAINED_PROPERTY, true));
        let mut fanout =
            Fanout { parcel: &parcel, space: Space::Needed, alike: Vec::new(), placed: Placed::default(), bytes: 0 };
        self.copy_for(subscriber, &mut fanout, state)?;
        Ok(fanout.finish())
    }

    fn copy_for(&mut self, subscriber: &Subscriber, fanout: &mut Fanout<'_>, state: &State) -> Result<(), NoWay> {
        let mut way: Way = self.route(&Wanted::at(&subscriber.queue, &subscriber.queue_manager), state)?;
        if way.topic.is_some() {
            return Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because("its destination is a topic").into());
        }
        let Parcel { message, descriptor, .. } = fanout.parcel;
        let ids = [self.new_id(), subscriber.correlation_id.or(message.correlation_id())];
        let priority = match subscriber.priority {
            Some(Some(priority)) => Some(priority),
            Some(None) => way.defaults.map(|defaults| defaults.priority),
            None => descriptor.priority,
        };
        let is_plain = way.onward.is_none()
            && way.longest_ms.is_none()
            && self
                .views
                .get(&way.queue)
                .is_some_and(|view| !view.settings.follows_demand && view.settings.streaming.is_none());
        if is_plain && subscriber.is_plain() && priority == descriptor.priority {
            self.check_way(&mut way, fanout.parcel, fanout.space, state)?;
            let priority = self.queued_priority(way.queue, descriptor);
            fanout.alike.push(Copy { queue: way.queue, priority, ids: pack_ids(ids[0], ids[1]) });
            fanout.placed.more().subscriptions.push(subscriber.id);
            return Ok(());
        }
        let mut copy = Message {
            descriptor: Some(Descriptor { priority, ..fanout.parcel.whole_descriptor() }),
            body: message.shared_body(),
        };
        if !subscriber.user_data.is_empty() {
            copy = copy.with_property("mqps.Sud", subscriber.user_data.as_str());
        }
        copy = match subscriber.properties.as_str() {
            "NONE" => {
                copy.with(|descriptor| descriptor.properties.retain(|property| !property.name.starts_with("mqps.")))
            }
            "RFH2" => rfh2::to_header(copy),
            _ => copy,
        };
        let descriptor = copy.descriptor.unwrap_or_default();
        let message = PackedMessage::pack(ids, message.expires_at_ms().unwrap_or(0), &descriptor, &[], &copy.body);
        // A subscription's messages stay where it is.
        way.pinned = true;
        let placed = self.check_and_place(
            way,
            &Parcel { hops: fanout.parcel.hops, ..Parcel::made(message, descriptor) },
            fanout.space,
            state,
        )?;
        fanout.placed.more().subscriptions.push(subscriber.id);
        fanout.add(placed)
    }
}

impl Fanout<'_> {
    fn add(&mut self, placed: Placed) -> Result<(), NoWay> {
        self.bytes += placed.bytes();
        if self.bytes > limits::UNIT_BYTES {
            let detail =
                format!("the copies that cannot share a body come to more than {} MiB", limits::UNIT_BYTES >> 20);
            return Err(Reason::PUBLICATION_FAILURE.because(detail).into());
        }
        self.placed.more().enqueues.extend(placed.into_enqueues());
        Ok(())
    }

    fn finish(mut self) -> Placed {
        if !self.alike.is_empty() {
            let message = self.parcel.message.clone().into_bytes();
            self.placed.more().enqueues.push(Enqueue { message, copies: self.alike, ..Enqueue::default() });
        }
        self.placed
    }
}

fn failure(subscriber: &str, cause: &Refusal) -> NoWay {
    Reason::PUBLICATION_FAILURE.because(format!("{subscriber} cannot have the publication: {cause}")).into()
}
