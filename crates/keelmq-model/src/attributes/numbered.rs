//! The number that PCF, MQINQ and MQSET have for each keyword, and how they write its value.

mod channels;
mod manager;
mod queues;
mod security;
mod statuses;
#[cfg(test)]
mod tests;
mod topics;

use crate::ObjectKind::{self, *};
use crate::numbers::*;

pub type Words = &'static [(&'static str, i32)];

/// An attribute, or a parameter of a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Numbered {
    pub keyword: &'static str,
    pub id: i32,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Each of the words stands for its number.
    Integer(Words),
    Integers(Words),
    /// A list of words as one integer, with the bits of each.
    Bits(Words),
    /// Padded with blanks to so many bytes.
    Text(i32),
    Texts(i32),
    /// Padded with zeros to so many bytes. MQSC writes them in hexadecimal.
    Bytes(i32),
}

/// May have keywords that only the kind's relatives have.
pub fn numbered(kind: ObjectKind) -> impl Iterator<Item = &'static Numbered> {
    let parts: &[&[Numbered]] = match kind {
        QueueManager => &[manager::QUEUE_MANAGER],
        Cluster => &[manager::CLUSTER],
        Queue | LocalQueue | AliasQueue | RemoteQueue | ModelQueue | ClusterQueue => &[queues::QUEUE],
        Namelist => &[queues::NAMELIST],
        Process => &[queues::PROCESS],
        Topic | ClusterTopic => &[topics::TOPIC],
        TopicStatus => &[topics::TOPIC_STATUS, topics::TOPIC, topics::SUBSCRIPTION],
        TopicString => &[topics::CLEAR],
        Subscription | SubscriptionStatus => &[topics::SUBSCRIPTION],
        ChannelStatus => &[statuses::CHANNEL_STATUS, channels::CHANNEL],
        ClusterQueueManager => &[statuses::CLUSTER_QUEUE_MANAGER, channels::CHANNEL],
        ApplicationStatus => &[statuses::APPLICATION_STATUS],
        QueueStatus => &[statuses::QUEUE_STATUS, statuses::HANDLE, queues::QUEUE],
        QueueStatistics => &[statuses::QUEUE_STATISTICS],
        Connection => &[statuses::CONNECTION, statuses::HANDLE, topics::SUBSCRIPTION],
        ManagerStatus => &[statuses::MANAGER_STATUS],
        AuthInfo => &[security::AUTHENTICATION],
        ChannelRule => &[security::CHANNEL_RULE],
        AuthorityRecord | EntityAuthority => &[security::AUTHORITY],
        Security => &[security::REFRESH],
        _ if kind.is_channel() => &[channels::CHANNEL],
        _ => &[],
    };
    parts.iter().copied().flatten().chain(if parts.is_empty() { &[] } else { COMMON })
}

/// The first that has the keyword.
pub fn number_of(kind: ObjectKind, keyword: &str) -> Option<&'static Numbered> {
    numbered(kind).find(|row| row.keyword == keyword)
}

const fn integer(keyword: &'static str, id: i32) -> Numbered {
    words(keyword, id, &[])
}

const fn words(keyword: &'static str, id: i32, words: Words) -> Numbered {
    Numbered { keyword, id, form: Form::Integer(words) }
}

const fn integers(keyword: &'static str, id: i32, words: Words) -> Numbered {
    Numbered { keyword, id, form: Form::Integers(words) }
}

const fn bits(keyword: &'static str, id: i32, words: Words) -> Numbered {
    Numbered { keyword, id, form: Form::Bits(words) }
}

const fn text(keyword: &'static str, id: i32, width: i32) -> Numbered {
    Numbered { keyword, id, form: Form::Text(width) }
}

const fn texts(keyword: &'static str, id: i32, width: i32) -> Numbered {
    Numbered { keyword, id, form: Form::Texts(width) }
}

const fn bytes(keyword: &'static str, id: i32, width: i32) -> Numbered {
    Numbered { keyword, id, form: Form::Bytes(width) }
}

const fn name(keyword: &'static str, id: i32) -> Numbered {
    text(keyword, id, MQ_OBJECT_NAME_LENGTH)
}

const fn date(keyword: &'static str, id: i32) -> Numbered {
    text(keyword, id, MQ_DATE_LENGTH)
}

const fn time(keyword: &'static str, id: i32) -> Numbered {
    text(keyword, id, MQ_TIME_LENGTH)
}

/// For text that is as long as it is.
const UNPADDED: i32 = 0;

const EVENTS: Words = &[
    ("DISABLED", MQEVR_DISABLED),
    ("ENABLED", MQEVR_ENABLED),
    ("EXCEPTION", MQEVR_EXCEPTION),
    ("NODISPLAY", MQEVR_NO_DISPLAY),
];
const MONITORING: Words = &[
    ("QMGR", MQMON_Q_MGR),
    ("NONE", MQMON_NONE),
    ("OFF", MQMON_OFF),
    ("ON", MQMON_ON),
    ("LOW", MQMON_LOW),
    ("MEDIUM", MQMON_MEDIUM),
    ("HIGH", MQMON_HIGH),
];
const PROPERTIES: Words = &[
    ("COMPAT", MQPROP_COMPATIBILITY),
    ("NONE", MQPROP_NONE),
    ("ALL", MQPROP_ALL),
    ("FORCE", MQPROP_FORCE_MQRFH2),
    ("V6COMPAT", MQPROP_V6COMPAT),
];
const PERSISTENCE: Words =
    &[("YES", MQPER_PERSISTENT), ("NO", MQPER_NOT_PERSISTENT), ("ASPARENT", MQPER_PERSISTENCE_AS_PARENT)];
const IMAGES: Words = &[("QMGR", MQIMGRCOV_AS_Q_MGR), ("YES", MQIMGRCOV_YES), ("NO", MQIMGRCOV_NO)];
const MODE: Numbered = words(
    "MODE",
    MQIACF_MODE,
    &[("QUIESCE", MQMODE_QUIESCE), ("FORCE", MQMODE_FORCE), ("TERMINATE", MQMODE_TERMINATE)],
);

/// What has the same number for every kind that has it.
#[rustfmt::skip]
const COMMON: &[Numbered] = &[
    date("ALTDATE", MQCA_ALTERATION_DATE),
    time("ALTTIME", MQCA_ALTERATION_TIME),
    words("AUTHREC", MQIACF_REMOVE_AUTHREC, &[("YES", MQRAR_YES), ("NO", MQRAR_NO)]),
    words("CAPEXPRY", MQIA_CAP_EXPIRY, &[("NOLIMIT", MQCEX_NOLIMIT), ("ASPARENT", MQCEX_AS_PARENT)]),
    text("CERTLABL", MQCA_CERT_LABEL, MQ_CERT_LABEL_LENGTH),
    text("CHANNEL", MQCACH_CHANNEL_NAME, MQ_CHANNEL_NAME_LENGTH),
    date("CLUSDATE", MQCA_CLUSTER_DATE),
    name("CLUSNL", MQCA_CLUSTER_NAMELIST),
    name("CLUSQMGR", MQCA_CLUSTER_Q_MGR_NAME),
    name("CLUSTER", MQCA_CLUSTER_NAME),
    time("CLUSTIME", MQCA_CLUSTER_TIME),
    words("CLWLUSEQ", MQIA_CLWL_USEQ,
        &[("QMGR", MQCLWL_USEQ_AS_Q_MGR), ("ANY", MQCLWL_USEQ_ANY), ("LOCAL", MQCLWL_USEQ_LOCAL)]),
    text("CONNAME", MQCACH_CONNECTION_NAME, MQ_CONN_NAME_LENGTH),
    date("CRDATE", MQCA_CREATION_DATE),
    time("CRTIME", MQCA_CREATION_TIME),
    text("CUSTOM", MQCA_CUSTOM, MQ_CUSTOM_LENGTH),
    words("DEFPRESP", MQIA_DEF_PUT_RESPONSE_TYPE,
        &[("SYNC", MQPRT_SYNC_RESPONSE), ("ASYNC", MQPRT_ASYNC_RESPONSE), ("ASPARENT", MQPRT_RESPONSE_AS_PARENT)]),
    words("DEFPRTY", MQIA_DEF_PRIORITY, &[("ASPARENT", MQPRI_PRIORITY_AS_PARENT)]),
    words("DISTL", MQIA_DIST_LISTS, &[("YES", MQDL_SUPPORTED), ("NO", MQDL_NOT_SUPPORTED)]),
    words("ACCTQ", MQIA_ACCOUNTING_Q, MONITORING),
    words("IMGRCOVQ", MQIA_MEDIA_IMAGE_RECOVER_Q, IMAGES),
    text("MCAUSER", MQCACH_MCA_USER_ID, MQ_MCA_USER_ID_LENGTH),
    words("MONCHL", MQIA_MONITORING_CHANNEL, MONITORING),
    words("MONQ", MQIA_MONITORING_Q, MONITORING),
    words("OTELPCTL", MQIA_OTEL_PROPAGATION_CONTROL,
        &[("QMGR", MQOTEL_PCTL_QMGR), ("MANUAL", MQOTEL_PCTL_MANUAL), ("AUTO", MQOTEL_PCTL_AUTO)]),
    words("OTELTRAC", MQIA_OTEL_TRACE,
        &[("QMGR", MQOTEL_TRACE_QMGR), ("OFF", MQOTEL_TRACE_OFF), ("ON", MQOTEL_TRACE_ON), ("NONE", MQOTEL_TRACE_NONE)]),
    words("PROPCTL", MQIA_PROPERTY_CONTROL, PROPERTIES),
    text("QMID", MQCA_Q_MGR_IDENTIFIER, MQ_Q_MGR_IDENTIFIER_LENGTH),
    name("QMNAME", MQCA_Q_MGR_NAME),
    words("QSGDISP", MQIA_QSG_DISP, &[
        ("QMGR", MQQSGD_Q_MGR), ("COPY", MQQSGD_COPY), ("GROUP", MQQSGD_GROUP), ("SHARED", MQQSGD_SHARED),
        ("PRIVATE", MQQSGD_PRIVATE), ("LIVE", MQQSGD_LIVE), ("ALL", MQQSGD_ALL),
    ]),
    name("RQMNAME", MQCA_REMOTE_Q_MGR_NAME),
    text("SSLPEER", MQCACH_SSL_PEER_NAME, UNPADDED),
    words("STATCHL", MQIA_STATISTICS_CHANNEL, MONITORING),
    words("STATQ", MQIA_STATISTICS_Q, MONITORING),
    text("TOPICSTR", MQCA_TOPIC_STRING, UNPADDED),
    words("USEDLQ", MQIA_USE_DEAD_LETTER_Q,
        &[("YES", MQUSEDLQ_YES), ("NO", MQUSEDLQ_NO), ("ASPARENT", MQUSEDLQ_AS_PARENT)]),
];
