//! DISPLAY TPSTATUS and SBSTATUS.

use std::collections::BTreeSet;

use keelmq_content::topic::{self, Pattern, Scheme};
use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Object, ObjectKind, Refusal};

use crate::leader::Leader;

impl Leader {
    /// Of the topics that match and have an object, a subscription or a retained publication, at or below them.
    pub(crate) fn topic_statuses(&self, name: &str) -> Result<Vec<Object>, Refusal> {
        let (topics, now_ms) = (&self.topics, self.log_time_ms);
        let pattern = if name.is_empty() { None } else { Some(Pattern::new(name, Scheme::Topic)?) };
        let subscribed =
            topics.subscribers.values().map(|it| &it.pattern).chain(topics.shared.proxies().map(|it| &it.0));
        let strings = (topics.nodes.keys().map(String::as_str).chain(subscribed.map(Pattern::fixed_prefix)))
            .chain(topics.retained.starting_with("", now_ms).map(|(topic, _)| topic));
        let mut known = BTreeSet::from([""]);
        strings.for_each(|string| _ = topic::ancestors(string).all(|ancestor| known.insert(ancestor)));
        let matching =
            known.into_iter().filter(|it| pattern.as_ref().map_or(it.is_empty(), |pattern| pattern.matches(it)));
        let status = |string: &str| {
            let (lineage, mut subscribers) = (self.lineage(string), Vec::new());
            let mut status = Object::new(ObjectKind::TopicStatus, string);
            for row in attributes::table(ObjectKind::TopicStatus) {
                status = match lineage.setting(row.keyword) {
                    Setting::Text("") => status,
                    setting => status.with(row.keyword, setting),
                };
            }
            topics.index.matching(string, &mut subscribers);
            let count = subscribers.len() + self.subscribed_partners(string, lineage.text("CLUSTER")).len();
            let own = lineage.0.first().filter(|node| node.text("TOPICSTR") == string).map_or("", |node| &node.name);
            status.attributes.remove("TOPICSTR");
            status
                .with("ADMIN", own)
                .with("SUBCOUNT", count as u64)
                .with("RETAINED", topics.retained.has(string, now_ms))
        };
        Ok(matching.map(status).collect())
    }

    pub(crate) fn subscription_statuses(&self) -> Vec<Object> {
        let own = self.topics.subscribers.iter().filter_map(|(id, subscriber)| {
            let (object, _) = self.object(*id)?;
            let holder = self.holder_of(*id).map_or(String::new(), |holder| format!("{:032X}", holder.session));
            let status = (Object::new(ObjectKind::SubscriptionStatus, &object.name)
                .with("SUBID", object.text("SUBID")))
            .with("SUBTYPE", object.text("SUBTYPE"))
            .with("DURABLE", subscriber.durable)
            .with("TOPICSTR", subscriber.pattern.text());
            Some(status.with("NUMMSGS", subscriber.delivered).with("ACTCONN", holder))
        });
        let proxies = self.topics.shared.proxies().map(|(pattern, owner, cluster)| {
            let status = Object::new(
                ObjectKind::SubscriptionStatus,
                format!("SYSTEM.PROXY.{owner} {cluster} {}", pattern.text()),
            );
            status.with("SUBTYPE", "PROXY").with("DURABLE", true).with("TOPICSTR", pattern.text())
        });
        own.chain(proxies).collect()
    }
}
