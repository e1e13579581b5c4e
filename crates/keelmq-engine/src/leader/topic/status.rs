//! DISPLAY TPSTATUS and SBSTATUS.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_content::topic::{self, Pattern, Scheme};
use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Command, Namespace, Object, ObjectKind, Reason, Refusal};

use super::Publishing;
use crate::commands::with_time;
use crate::leader::Leader;
use crate::leader::handle::Handle;
use crate::leader::listing::{ConnectionKey, Window};
use crate::leader::session::Session;

/// A wildcard subscription is shown for each topic that it matches, so there can be far more of these than objects.
const MOST_STATUSES: usize = 50_000;

/// One session, on one topic that it has open.
#[derive(Default)]
pub(crate) struct Publisher {
    handles: u32,
    publications: u64,
    last_ms: u64,
}

fn topic_of(handle: &Handle) -> Option<&String> {
    handle.elsewhere.as_ref()?.topic.as_ref()
}

impl Session {
    pub(in crate::leader) fn start_publishing(&mut self, handle: &Handle) {
        if let Some(topic) = topic_of(handle) {
            self.publishers.entry(topic.clone()).or_default().handles += 1;
        }
    }

    pub(in crate::leader) fn stop_publishing(&mut self, handle: &Handle) {
        let Some(topic) = topic_of(handle) else { return };
        match self.publishers.get_mut(topic) {
            Some(publisher) if publisher.handles > 1 => publisher.handles -= 1,
            _ => _ = self.publishers.remove(topic),
        }
    }
}

impl Leader {
    pub(super) fn count_publishing(&mut self, publishing: &Publishing) {
        let session = self.sessions.get_mut(&publishing.session);
        if let Some(publisher) = session.and_then(|session| session.publishers.get_mut(&publishing.topic)) {
            (publisher.publications, publisher.last_ms) = (publisher.publications + 1, self.time.wall_ms);
        }
    }

    /// Of the topics that match and have an object, a subscription, a publisher or a retained publication, at or below
    /// them.
    pub(crate) fn topic_statuses(&self, command: &Command) -> Result<Vec<Object>, Refusal> {
        let (topics, name) = (&self.topics, &command.name);
        let pattern = if name.is_empty() { None } else { Some(Pattern::new(name, Scheme::Topic)?) };
        let mut publishers = BTreeMap::<&str, BTreeMap<ConnectionKey, &Publisher>>::new();
        for (id, session) in &self.sessions {
            for (string, publisher) in &session.publishers {
                publishers.entry(string).or_default().insert((*id).into(), publisher);
            }
        }
        let subscribed =
            topics.subscribers.values().map(|it| &it.pattern).chain(topics.shared.proxies().map(|it| &it.0));
        let strings = (topics.nodes.keys().map(String::as_str).chain(subscribed.map(Pattern::fixed_prefix)))
            .chain(topics.retained.starting_with("", self.log_time_ms).map(|(topic, _)| topic))
            .chain(publishers.keys().copied());
        let mut known = BTreeSet::from([""]);
        strings.for_each(|string| _ = topic::ancestors(string).all(|ancestor| known.insert(ancestor)));
        known.retain(|it| pattern.as_ref().map_or(it.is_empty(), |pattern| pattern.matches(it)));

        let mut statuses = Vec::new();
        for string in known {
            let (status, mut subscribers) = (Object::new(ObjectKind::TopicStatus, string), Vec::new());
            topics.index.matching(string, &mut subscribers);
            subscribers.sort_unstable();
            let publishers = publishers.get(string).into_iter().flatten();
            match command.text("TYPE") {
                "SUB" => statuses.extend(subscribers.iter().filter_map(|id| self.with_subscriber(status.clone(), *id))),
                "PUB" => statuses.extend(publishers.map(|(connection, publisher)| {
                    let status = status.clone().with("ACTCONN", connection.whole());
                    with_time(
                        status.with("NUMPUBS", publisher.publications),
                        ["LPUBDATE", "LPUBTIME"],
                        publisher.last_ms,
                    )
                })),
                _ => statuses
                    .push(self.with_topic(status, subscribers.len()).with("PUBCOUNT", publishers.count() as u64)),
            }
            if statuses.len() > MOST_STATUSES {
                let detail = format!("more than {MOST_STATUSES} statuses match; give a narrower topic string");
                return Err(Reason::RESOURCE_PROBLEM.because(detail));
            }
        }
        Ok(statuses)
    }

    fn with_topic(&self, mut status: Object, subscribers: usize) -> Object {
        let string = &status.name.clone();
        let lineage = self.lineage(string);
        for row in attributes::table(ObjectKind::TopicStatus) {
            status = match lineage.setting(row.keyword) {
                Setting::Text("") => status,
                setting => status.with(row.keyword, setting),
            };
        }
        let count = subscribers + self.subscribed_partners(string, lineage.text("CLUSTER")).len();
        let own = lineage.0.first().filter(|node| node.text("TOPICSTR") == string).map_or("", |node| &node.name);
        (status.with("ADMIN", own).with("SUBCOUNT", count as u64))
            .with("RETAINED", self.topics.retained.has(string, self.log_time_ms))
    }

    fn with_subscriber(&self, status: Object, id: u64) -> Option<Object> {
        let (subscriber, (object, _)) = (self.topics.subscribers.get(&id)?, self.object(id)?);
        let holder = self.holder_of(id).map(|holder| ConnectionKey::from(holder.session).whole());
        let status = ["SUBID", "SUBTYPE", "SUBUSER"].iter().fold(status, |it, word| it.with(word, object.text(word)));
        let status = (status.with("DURABLE", subscriber.durable).with("NUMMSGS", subscriber.delivered))
            .with("ACTCONN", holder.unwrap_or_default());
        let status = with_time(status, ["LMSGDATE", "LMSGTIME"], subscriber.last_delivery_ms);
        Some(with_time(status, ["RESMDATE", "RESMTIME"], subscriber.resumed_ms))
    }

    pub(in crate::leader) fn subscription_statuses(&self, prefix: &str, window: &Window) -> Vec<Object> {
        let own = self.objects_within(Namespace::Subscription, prefix, window).filter_map(|(id, object)| {
            let status = self.with_subscriber(Object::new(ObjectKind::SubscriptionStatus, &object.name), id)?;
            Some(status.with("TOPICSTR", self.topics.subscribers.get(&id)?.pattern.text()))
        });
        // They come last, since they have no place among the names.
        let proxies = self.topics.shared.proxies().take_while(|_| window.is_last()).map(|(pattern, owner, cluster)| {
            let status = Object::new(
                ObjectKind::SubscriptionStatus,
                format!("SYSTEM.PROXY.{owner} {cluster} {}", pattern.text()),
            );
            status.with("SUBTYPE", "PROXY").with("DURABLE", true).with("TOPICSTR", pattern.text())
        });
        own.chain(proxies).collect()
    }
}
