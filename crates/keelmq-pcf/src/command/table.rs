//! What each command code stands for, and the parameters that name its object.

use keelmq_model::ObjectKind::{self, *};
use keelmq_model::Verb::{self, *};
use keelmq_model::{Command, Namespace};

use self::Manner::{Like, Names, Plain};
use crate::numbers::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Manner {
    Plain,
    /// DEFINE with LIKE.
    Like,
    /// DISPLAY, with all the names in one reply.
    Names,
}

pub(super) const COMMANDS: &[(i32, Verb, ObjectKind, Manner)] = &[
    (MQCMD_CHANGE_Q_MGR, Alter, QueueManager, Plain),
    (MQCMD_INQUIRE_Q_MGR, Display, QueueManager, Plain),
    (MQCMD_PING_Q_MGR, Ping, QueueManager, Plain),
    (MQCMD_RESET_Q_MGR, Reset, QueueManager, Plain),
    (MQCMD_INQUIRE_Q_MGR_STATUS, Display, ManagerStatus, Plain),
    (MQCMD_CREATE_Q, Define, Queue, Plain),
    (MQCMD_COPY_Q, Define, Queue, Like),
    (MQCMD_CHANGE_Q, Alter, Queue, Plain),
    (MQCMD_DELETE_Q, Delete, Queue, Plain),
    (MQCMD_CLEAR_Q, Clear, LocalQueue, Plain),
    (MQCMD_INQUIRE_Q, Display, Queue, Plain),
    (MQCMD_INQUIRE_Q_NAMES, Display, Queue, Names),
    (MQCMD_INQUIRE_Q_STATUS, Display, QueueStatus, Plain),
    (MQCMD_RESET_Q_STATS, Reset, QueueStatistics, Plain),
    (MQCMD_CREATE_CHANNEL, Define, Channel, Plain),
    (MQCMD_COPY_CHANNEL, Define, Channel, Like),
    (MQCMD_CHANGE_CHANNEL, Alter, Channel, Plain),
    (MQCMD_DELETE_CHANNEL, Delete, Channel, Plain),
    (MQCMD_INQUIRE_CHANNEL, Display, Channel, Plain),
    (MQCMD_INQUIRE_CHANNEL_NAMES, Display, Channel, Names),
    (MQCMD_INQUIRE_CHANNEL_STATUS, Display, ChannelStatus, Plain),
    (MQCMD_START_CHANNEL, Start, Channel, Plain),
    (MQCMD_STOP_CHANNEL, Stop, Channel, Plain),
    (MQCMD_PING_CHANNEL, Ping, Channel, Plain),
    (MQCMD_RESET_CHANNEL, Reset, Channel, Plain),
    (MQCMD_RESOLVE_CHANNEL, Resolve, Channel, Plain),
    (MQCMD_CREATE_NAMELIST, Define, Namelist, Plain),
    (MQCMD_COPY_NAMELIST, Define, Namelist, Like),
    (MQCMD_CHANGE_NAMELIST, Alter, Namelist, Plain),
    (MQCMD_DELETE_NAMELIST, Delete, Namelist, Plain),
    (MQCMD_INQUIRE_NAMELIST, Display, Namelist, Plain),
    (MQCMD_INQUIRE_NAMELIST_NAMES, Display, Namelist, Names),
    (MQCMD_CREATE_PROCESS, Define, Process, Plain),
    (MQCMD_COPY_PROCESS, Define, Process, Like),
    (MQCMD_CHANGE_PROCESS, Alter, Process, Plain),
    (MQCMD_DELETE_PROCESS, Delete, Process, Plain),
    (MQCMD_INQUIRE_PROCESS, Display, Process, Plain),
    (MQCMD_INQUIRE_PROCESS_NAMES, Display, Process, Names),
    (MQCMD_CREATE_TOPIC, Define, Topic, Plain),
    (MQCMD_COPY_TOPIC, Define, Topic, Like),
    (MQCMD_CHANGE_TOPIC, Alter, Topic, Plain),
    (MQCMD_DELETE_TOPIC, Delete, Topic, Plain),
    (MQCMD_INQUIRE_TOPIC, Display, Topic, Plain),
    (MQCMD_INQUIRE_TOPIC_NAMES, Display, Topic, Names),
    (MQCMD_INQUIRE_TOPIC_STATUS, Display, TopicStatus, Plain),
    (MQCMD_CLEAR_TOPIC_STRING, Clear, TopicString, Plain),
    (MQCMD_CREATE_SUBSCRIPTION, Define, Subscription, Plain),
    (MQCMD_COPY_SUBSCRIPTION, Define, Subscription, Like),
    (MQCMD_CHANGE_SUBSCRIPTION, Alter, Subscription, Plain),
    (MQCMD_DELETE_SUBSCRIPTION, Delete, Subscription, Plain),
    (MQCMD_INQUIRE_SUBSCRIPTION, Display, Subscription, Plain),
    (MQCMD_INQUIRE_SUB_STATUS, Display, SubscriptionStatus, Plain),
    (MQCMD_CREATE_AUTH_INFO, Define, AuthInfo, Plain),
    (MQCMD_COPY_AUTH_INFO, Define, AuthInfo, Like),
    (MQCMD_CHANGE_AUTH_INFO, Alter, AuthInfo, Plain),
    (MQCMD_DELETE_AUTH_INFO, Delete, AuthInfo, Plain),
    (MQCMD_INQUIRE_AUTH_INFO, Display, AuthInfo, Plain),
    (MQCMD_INQUIRE_AUTH_INFO_NAMES, Display, AuthInfo, Names),
    (MQCMD_SET_AUTH_REC, Set, AuthorityRecord, Plain),
    (MQCMD_DELETE_AUTH_REC, Delete, AuthorityRecord, Plain),
    (MQCMD_INQUIRE_AUTH_RECS, Display, AuthorityRecord, Plain),
    (MQCMD_INQUIRE_ENTITY_AUTH, Display, EntityAuthority, Plain),
    (MQCMD_SET_CHLAUTH_REC, Set, ChannelRule, Plain),
    (MQCMD_INQUIRE_CHLAUTH_RECS, Display, ChannelRule, Plain),
    (MQCMD_REFRESH_SECURITY, Refresh, Security, Plain),
    (MQCMD_INQUIRE_CLUSTER_Q_MGR, Display, ClusterQueueManager, Plain),
    (MQCMD_SUSPEND_Q_MGR_CLUSTER, Suspend, QueueManager, Plain),
    (MQCMD_RESUME_Q_MGR_CLUSTER, Resume, QueueManager, Plain),
    (MQCMD_REFRESH_CLUSTER, Refresh, Cluster, Plain),
    (MQCMD_RESET_CLUSTER, Reset, Cluster, Plain),
    (MQCMD_INQUIRE_CONNECTION, Display, Connection, Plain),
    (MQCMD_STOP_CONNECTION, Stop, Connection, Plain),
    (MQCMD_INQUIRE_APPL_STATUS, Display, ApplicationStatus, Plain),
];

/// Inquiries that tools make about what KeelMQ has none of, each with the reason that says so.
pub(super) const NONE_FOUND: &[(i32, i32)] = &[
    (MQCMD_INQUIRE_LISTENER, MQRC_UNKNOWN_OBJECT_NAME),
    (MQCMD_INQUIRE_LISTENER_STATUS, MQRCCF_LSTR_STATUS_NOT_FOUND),
    (MQCMD_INQUIRE_SERVICE, MQRC_UNKNOWN_OBJECT_NAME),
    (MQCMD_INQUIRE_SERVICE_STATUS, MQRCCF_SERV_STATUS_NOT_FOUND),
    (MQCMD_INQUIRE_COMM_INFO, MQRC_UNKNOWN_OBJECT_NAME),
];

/// The code of a command that was given in any syntax.
pub fn code_of(command: &Command) -> Option<i32> {
    let fits = |row: &&(i32, Verb, ObjectKind, Manner)| row.1 == command.verb() && row.2.covers(command.kind());
    COMMANDS.iter().find(fits).map(|row| row.0)
}

/// The parameters that say which objects are meant. 0 where there is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Subject {
    pub(crate) name: i32,
    pub(crate) width: i32,
    /// Lists the attributes to show.
    pub(super) selectors: i32,
    /// The names in a copy.
    pub(super) from_and_to: [i32; 2],
    /// The lists in a reply that gives only names: those, and the types.
    pub(super) names_and_types: [i32; 2],
}

pub(crate) fn subject(kind: ObjectKind) -> Option<Subject> {
    let named = |name, selectors| Subject { name, selectors, width: MQ_OBJECT_NAME_LENGTH, ..Subject::default() };
    let defined = |name, selectors, from_and_to, names_and_types| Subject {
        from_and_to,
        names_and_types,
        ..named(name, selectors)
    };
    let (short, unpadded) =
        (|subject| Subject { width: MQ_CHANNEL_NAME_LENGTH, ..subject }, |subject| Subject { width: 0, ..subject });
    Some(match (kind, kind.namespace()) {
        (QueueManager, _) => named(MQCA_Q_MGR_NAME, MQIACF_Q_MGR_ATTRS),
        (ManagerStatus, _) => named(MQCA_Q_MGR_NAME, MQIACF_Q_MGR_STATUS_ATTRS),
        (ClusterQueue, _) | (_, Some(Namespace::Queue)) => defined(
            MQCA_Q_NAME,
            MQIACF_Q_ATTRS,
            [MQCACF_FROM_Q_NAME, MQCACF_TO_Q_NAME],
            [MQCACF_Q_NAMES, MQIACF_Q_TYPES],
        ),
        (QueueStatus | QueueStatistics, _) => named(MQCA_Q_NAME, MQIACF_Q_STATUS_ATTRS),
        (_, Some(Namespace::Channel | Namespace::ClientChannel)) => short(defined(
            MQCACH_CHANNEL_NAME,
            MQIACF_CHANNEL_ATTRS,
            [MQCACF_FROM_CHANNEL_NAME, MQCACF_TO_CHANNEL_NAME],
            [MQCACH_CHANNEL_NAMES, MQIACH_CHANNEL_TYPES],
        )),
        (ChannelStatus, _) => short(named(MQCACH_CHANNEL_NAME, MQIACH_CHANNEL_INSTANCE_ATTRS)),
        (ChannelRule, _) => short(named(MQCACH_CHANNEL_NAME, MQIACF_CHLAUTH_ATTRS)),
        (Namelist, _) => defined(
            MQCA_NAMELIST_NAME,
            MQIACF_NAMELIST_ATTRS,
            [MQCACF_FROM_NAMELIST_NAME, MQCACF_TO_NAMELIST_NAME],
            [MQCACF_NAMELIST_NAMES, 0],
        ),
        (Process, _) => defined(
            MQCA_PROCESS_NAME,
            MQIACF_PROCESS_ATTRS,
            [MQCACF_FROM_PROCESS_NAME, MQCACF_TO_PROCESS_NAME],
            [MQCACF_PROCESS_NAMES, 0],
        ),
        (Topic | ClusterTopic, _) => defined(
            MQCA_TOPIC_NAME,
            MQIACF_TOPIC_ATTRS,
            [MQCACF_FROM_TOPIC_NAME, MQCACF_TO_TOPIC_NAME],
            [MQCACF_TOPIC_NAMES, 0],
        ),
        (TopicStatus | TopicString, _) => unpadded(named(MQCA_TOPIC_STRING, MQIACF_TOPIC_STATUS_ATTRS)),
        (Subscription, _) => {
            unpadded(defined(MQCACF_SUB_NAME, MQIACF_SUB_ATTRS, [MQCACF_FROM_SUB_NAME, MQCACF_TO_SUB_NAME], [0, 0]))
        }
        (SubscriptionStatus, _) => unpadded(named(MQCACF_SUB_NAME, MQIACF_SUB_STATUS_ATTRS)),
        (AuthInfo, _) => defined(
            MQCA_AUTH_INFO_NAME,
            MQIACF_AUTH_INFO_ATTRS,
            [MQCACF_FROM_AUTH_INFO_NAME, MQCACF_TO_AUTH_INFO_NAME],
            [MQCACF_AUTH_INFO_NAMES, 0],
        ),
        (AuthorityRecord, _) => named(MQCACF_AUTH_PROFILE_NAME, MQIACF_AUTH_PROFILE_ATTRS),
        (EntityAuthority, _) => named(MQCACF_OBJECT_NAME, MQIACF_AUTH_PROFILE_ATTRS),
        (ClusterQueueManager, _) => named(MQCA_CLUSTER_Q_MGR_NAME, MQIACF_CLUSTER_Q_MGR_ATTRS),
        (Cluster, _) => named(MQCA_CLUSTER_NAME, 0),
        (Connection, _) => named(MQBACF_CONNECTION_ID, MQIACF_CONNECTION_ATTRS),
        (ApplicationStatus, _) => {
            Subject { width: MQ_APPL_NAME_LENGTH, ..named(MQCACF_APPL_NAME, MQIACF_APPL_INFO_ATTRS) }
        }
        _ => return None,
    })
}
