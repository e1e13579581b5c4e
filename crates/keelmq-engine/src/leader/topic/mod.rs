//! Publish and subscribe: the topic tree, and what its topics inherit.

mod authority;
mod publish;
mod retained;
mod shared;
mod status;
mod subscription;
mod terms;

use foldhash::HashMap;
use keelmq_content::topic::{self, Subscriptions};
use keelmq_model::attributes::{BASE_TOPIC, Setting};
use keelmq_model::{Namespace, Object, ObjectKind, Publication, Reason, Refusal};
pub(super) use publish::Publishing;
use retained::Retained;
use shared::Shared;
pub(super) use status::Publisher;
use terms::Subscriber;

use super::Leader;
use super::route::Way;
use crate::commands::Defaults;

/// The address of a publication that another queue manager, or a delay, passes on. It carries its topic itself.
pub(super) const RELAYED: &str = "SYSTEM.INTER.QMGR.PUBS";
pub(super) const TOPIC_PROPERTY: &str = "mqps.Top";
const RETAINED_PROPERTY: &str = "mqps.Ret";

#[derive(Default)]
pub(super) struct Topics {
    /// The topic objects, by their strings.
    nodes: HashMap<String, u64>,
    /// No node's string is longer, here or in a cluster.
    longest: usize,
    subscribers: HashMap<u64, Subscriber>,
    index: Subscriptions<u64>,
    retained: Retained,
    shared: Shared,
}

/// The topic objects at and above a topic, nearest first.
struct Lineage<'a>(Vec<&'a Object>);

impl<'a> Lineage<'a> {
    /// Objects do not store `ASPARENT`, and the base topic stores all that can be inherited.
    fn setting(&self, keyword: &str) -> Setting<'a> {
        self.0.iter().find_map(|node| node.get(keyword)).unwrap_or(Setting::Text(""))
    }

    fn text(&self, keyword: &str) -> &'a str {
        self.setting(keyword).text()
    }

    /// Wildcards that start above a string of this length do not reach the topic.
    fn blocked_within(&self) -> usize {
        self.0.iter().find(|node| node.get("WILDCARD").is_some()).map_or(0, |node| node.text("TOPICSTR").len())
    }
}

impl Leader {
    /// A topic object or a subscription was, or now is, like this.
    pub(super) fn topics_hear_of(&mut self, id: u64, object: &Object) {
        match object.kind() {
            _ if object.is_template() => {}
            ObjectKind::Topic if self.definitions.contains_key(&id) => {
                self.topics.longest = self.topics.longest.max(object.text("TOPICSTR").len());
                self.topics.nodes.insert(object.text("TOPICSTR").into(), id);
            }
            ObjectKind::Topic => drop(self.topics.nodes.remove(object.text("TOPICSTR"))),
            ObjectKind::Subscription => self.index_subscription(id),
            _ => {}
        }
    }

    pub(super) fn check_topic_object(&self, topic: &Object) -> Result<(), Refusal> {
        let other = self.topics.nodes.get(topic.text("TOPICSTR")).and_then(|id| self.object(*id));
        match other.filter(|(other, _)| other.name != topic.name && !topic.is_template()) {
            Some((other, _)) => {
                Err(Reason::TOPIC_STRING_ERROR.because(format!("topic {} has that TOPICSTR", other.name)))
            }
            None => Ok(()),
        }
    }

    fn lineage(&self, topic: &str) -> Lineage<'_> {
        let strings = topic::ancestors(topic).filter(|string| string.len() <= self.topics.longest);
        // A local definition comes before a cluster's, and inherits from it.
        let nodes = strings.flat_map(|string| {
            let own = self.topics.nodes.get(string).and_then(|id| self.object(*id)).map(|(object, _)| object);
            own.into_iter().chain(self.topics.shared.node(string))
        });
        Lineage(nodes.collect())
    }

    /// A topic object's string, which may be a cluster's, and then the application's.
    fn full_topic(&self, object: &str, given: &str) -> Result<String, Refusal> {
        if !self.manager.is("PSMODE", "ENABLED") && !self.manager.is("PSMODE", "COMPAT") {
            return Err(Reason::FUNCTION_NOT_SUPPORTED.because("the queue manager has PSMODE(DISABLED)"));
        }
        let unknown = || Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no topic {object:.48}"));
        let found = self.topic_object(object).ok_or_else(unknown)?;
        let topic = topic::join(found.text("TOPICSTR"), given);
        topic::check_topic(&topic).map(|()| topic)
    }

    fn topic_object(&self, name: &str) -> Option<&Object> {
        let name = if name.is_empty() { BASE_TOPIC } else { name };
        self.object_named(Namespace::Topic, name).or_else(|| self.topics.shared.named(name))
    }

    /// [`Self::full_topic`], without its checks.
    pub(super) fn topic_string(&self, object: &str, given: &str) -> String {
        topic::join(self.topic_object(object).map_or("", |found| found.text("TOPICSTR")), given)
    }

    /// Ends a way at a topic.
    pub(super) fn route_to_topic(&self, object: &str, publication: &Publication, way: &mut Way) -> Result<(), Refusal> {
        let topic = self.full_topic(object, &publication.topic)?;
        let lineage = self.lineage(&topic);
        let (priority, persistent) = (lineage.setting("DEFPRTY").integer() as u32, lineage.text("DEFPSIST") == "YES");
        way.defaults.get_or_insert(Defaults { priority, persistent });
        if let Setting::Integer(tenths) = lineage.setting("CAPEXPRY") {
            way.cap_lifetime(Some(tenths as u64 * 100));
        }
        if lineage.text("PUB") == "DISABLED" {
            way.inhibited.get_or_insert(Reason::PUT_INHIBITED.because("the topic has PUB(DISABLED)"));
        }
        way.topic = Some(Box::new(Publishing { topic, ..publication.into() }));
        Ok(())
    }
}
