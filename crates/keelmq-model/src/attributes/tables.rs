//! Puts each kind's table together from the rows that it shares with others.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::rows::*;
use super::{activity, channels, manager, monitoring, queues, security, statuses, topics};
use crate::ObjectKind::{self, *};

/// The attributes of a kind of object, sorted by keyword. `Queue` and `Channel` have those of all their types.
pub fn table(kind: ObjectKind) -> &'static [Attribute] {
    static TABLES: LazyLock<Vec<Vec<Attribute>>> = LazyLock::new(|| ObjectKind::all().map(assemble).collect());
    &TABLES[kind as usize]
}

fn assemble(kind: ObjectKind) -> Vec<Attribute> {
    // A later row replaces an earlier one.
    let mut table: BTreeMap<_, _> = rows(kind).into_iter().map(|row| (row.keyword, row)).collect();
    for row in table.values_mut() {
        match kind.type_attribute() {
            Some((keyword, word)) if keyword == row.keyword => row.default = Setting::Text(word),
            _ if kind.namespace().is_none() && kind != QueueManager => row.standing = Status,
            // The queue manager only keeps these for clients.
            _ if kind == ClientConnectionChannel && ![Status, PASSWORDS].contains(&row.standing) => {
                row.standing = Stored;
            }
            _ => {}
        }
    }
    table.into_values().collect()
}

fn rows(kind: ObjectKind) -> Vec<Attribute> {
    use channels::*;
    use queues::{ADVERTISED, HOLDING, READABLE};
    let queue = |parts: &[&[Attribute]]| [DEFINED, queues::EVERY, &parts.concat()].concat();
    let channel = |parts: &[&[Attribute]]| [DEFINED, channels::EVERY, &parts.concat()].concat();
    let union = |kinds: &[ObjectKind]| kinds.iter().flat_map(|kind| rows(*kind)).collect();
    match kind {
        Unspecified | Cluster | TopicString | Security => Vec::new(),
        QueueManager => [DEFINED, manager::QUEUE_MANAGER].concat(),
        LocalQueue => queue(&[ADVERTISED, CLUSTERED, READABLE, HOLDING, monitoring::RATES, queues::LOCAL]),
        AliasQueue => queue(&[ADVERTISED, CLUSTERED, READABLE, queues::ALIAS]),
        RemoteQueue => queue(&[ADVERTISED, CLUSTERED, queues::REMOTE]),
        ModelQueue => queue(&[READABLE, HOLDING, monitoring::RATES, queues::MODEL]),
        Queue => union(&[ClusterQueue, AliasQueue, RemoteQueue, LocalQueue]),
        Namelist => [DEFINED, queues::NAMELIST].concat(),
        Process => [DEFINED, queues::PROCESS].concat(),
        Topic => [DEFINED, topics::TOPIC].concat(),
        Subscription => [topics::SUBSCRIBED, topics::SUBSCRIPTION].concat(),
        User => [DEFINED, security::USER].concat(),
        Group => DEFINED.into(),
        ApplicationPolicy => [DEFINED, monitoring::RATES, monitoring::APPLICATION_POLICY].concat(),
        AuthInfo => [DEFINED, security::AUTHENTICATION].concat(),
        ChannelRule => [DEFINED, security::CHANNEL_RULE].concat(),
        AuthorityRecord => [security::GRANT, &[security::PROFILE]].concat(),
        EntityAuthority => security::GRANT.into(),

        SenderChannel => channel(&[MESSAGE, SENDING, CALLING, AGENT, &[XMITQ]]),
        ServerChannel => channel(&[MESSAGE, SENDING, CALLING, AGENT, ANSWERING, &[XMITQ]]),
        ReceiverChannel => channel(&[MESSAGE, RECEIVING, ANSWERING]),
        RequesterChannel => channel(&[MESSAGE, RECEIVING, CALLING, AGENT, ANSWERING]),
        ClusterSenderChannel => channel(&[MESSAGE, SENDING, CALLING, AGENT, CLUSTERED, CLUSTER_CHANNEL]),
        ClusterReceiverChannel => {
            channel(&[MESSAGE, SENDING, RECEIVING, CALLING, AGENT, ANSWERING, CLUSTERED, CLUSTER_CHANNEL])
        }
        ServerConnectionChannel => channel(&[CONNECTION, ANSWERING, SERVER_CONNECTION]),
        ClientConnectionChannel => channel(&[CONNECTION, CALLING, CLIENT_CONNECTION]),
        Channel => union(&[ClientConnectionChannel, ServerConnectionChannel, SenderChannel, ClusterReceiverChannel]),

        ChannelStatus => statuses::CHANNEL_STATUS.into(),
        ClusterQueueManager => {
            let receiver = except(ClusterReceiverChannel, "CHLTYPE CLUSNL");
            [&receiver, statuses::KNOWN, statuses::CLUSTER_QUEUE_MANAGER].concat()
        }
        ClusterQueue => {
            let mut queue = rows(LocalQueue);
            queue.retain(|row| listed(ADVERTISED_TO_CLUSTER, row));
            [&queue, statuses::KNOWN, statuses::HOSTED, statuses::CLUSTER_QUEUE].concat()
        }
        ClusterTopic => [&rows(Topic), statuses::KNOWN, statuses::HOSTED].concat(),
        ApplicationStatus => statuses::APPLICATION_STATUS.into(),
        TopicStatus => {
            let mut parts = [rows(Topic), rows(SubscriptionStatus)].concat();
            parts.retain(|row| !listed("ALTDATE ALTTIME CUSTOM DESCR TOPICSTR", row));
            [&parts, statuses::TOPIC_STATUS].concat()
        }
        SubscriptionStatus => [topics::SUBSCRIBED, statuses::SUBSCRIPTION_STATUS].concat(),
        QueueActivity | ChannelActivity => monitoring::ACTIVITY.into(),
        Route => statuses::ROUTE.into(),
        QueueStatus => [activity::APPLICATION, activity::QUEUE_STATUS].concat(),
        Connection => [activity::APPLICATION, activity::CONNECTION].concat(),
        ManagerStatus => activity::MANAGER_STATUS.into(),
        QueueStatistics => activity::QUEUE_STATISTICS.into(),
    }
}

const ADVERTISED_TO_CLUSTER: &str =
    "ALTDATE ALTTIME CLWLPLCY CLWLPRTY CLWLRANK DEFBIND DEFPRTY DEFPSIST DESCR PUT TYPE";

fn except(kind: ObjectKind, keywords: &str) -> Vec<Attribute> {
    rows(kind).into_iter().filter(|row| !listed(keywords, row)).collect()
}

fn listed(keywords: &str, row: &Attribute) -> bool {
    keywords.split(' ').any(|keyword| keyword == row.keyword)
}
