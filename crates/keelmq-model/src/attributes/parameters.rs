//! Which verbs apply to which kinds, and what they take that is not an attribute.

use super::rows::*;
use super::security;
use super::statuses::{APPLICATION_TYPES, TOPIC_TYPES};
use crate::ObjectKind::{self, *};
use crate::Verb;

/// A value, or a pattern that ends in `*`.
const fn pattern(keyword: Word, about: Word) -> Attribute {
    text(keyword, 264, Enforced, about)
}

const IGNSTATE: Attribute = choice("IGNSTATE", NO, Enforced, "Whether the channel may be in that state already");
const IN_CLUSTER: Attribute = pattern("CLUSTER", "Only those in this cluster");
const CLUSINFO: Attribute = flag("CLUSINFO", false, Enforced, "Also those that the repository knows");
const SUBID: Attribute = text("SUBID", 48, Enforced, "The subscription's id, in place of its name");
const CHLTYPE: Attribute = choice(
    "CHLTYPE",
    &["ALL", "SDR", "SVR", "RCVR", "RQSTR", "CLUSSDR", "CLUSRCVR", "SVRCONN", "CLNTCONN"],
    Enforced,
    "Only those of this type",
);

const STOP_CHANNEL: &[Attribute] = &[
    text("CONNAME", 264, Enforced, "Only the instances at this address"),
    IGNSTATE,
    choice("MODE", &["QUIESCE", "FORCE", "TERMINATE"], Enforced, "Whether the current batch may finish"),
    name("QMNAME", Enforced, "Only the instances with this partner"),
    choice("STATUS", &["STOPPED", "INACTIVE"], Enforced, "Whether it stays stopped until START"),
];
const PING_CHANNEL: &[Attribute] = &[integer("DATALEN", [16, 32_768], 16, Enforced, "Bytes to send")];
const RESET_CHANNEL: &[Attribute] = &[integer("SEQNUM", [1, MOST], 1, Enforced, "The next sequence number")];
const RESOLVE_CHANNEL: &[Attribute] =
    &[choice("ACTION", &["COMMIT", "BACKOUT"], Enforced, "Whether the messages in doubt are dropped or sent again")];
const SUSPEND: &[Attribute] =
    &[CLUSNL, CLUSTER, choice("MODE", &["QUIESCE", "FORCE"], Enforced, "Whether channels from the cluster end too")];
const REFRESH_CLUSTER: &[Attribute] =
    &[choice("REPOS", NO, Enforced, "Whether the full repositories are forgotten too")];
const RESET_CLUSTER: &[Attribute] = &[
    choice("ACTION", &["FORCEREMOVE"], Enforced, "Removes a queue manager"),
    text("QMID", 68, Enforced, "Its identity"),
    name("QMNAME", Enforced, "Its name"),
    choice("QUEUES", NO, Enforced, "Whether its queues are removed too"),
];
const CLEAR_TOPIC: &[Attribute] = &[
    choice("CLTRTYPE", &["RETAINED"], Enforced, "Removes the retained publication"),
    choice("SCOPE", &["LOCAL"], Enforced, "On this queue manager"),
];

const QUEUES: &[Attribute] = &[
    CLUSINFO,
    pattern("CLUSNL", "Only those with this namelist of clusters"),
    IN_CLUSTER,
    choice("TARGTYPE", &["ALL", "QUEUE", "TOPIC"], Enforced, "Only the aliases with this type of target"),
    choice("TYPE", &["ALL", "QLOCAL", "QALIAS", "QCLUSTER", "QMODEL", "QREMOTE"], Enforced, "Only those of this type"),
];
const TOPICS: &[Attribute] =
    &[CLUSINFO, IN_CLUSTER, choice("TYPE", &["ALL", "LOCAL", "CLUSTER"], Enforced, "Only those of this type")];
const SUBSCRIPTIONS: &[Attribute] = &[
    choice("DURABLE", &["ALL", "YES", "NO"], Enforced, "Only the durable ones, or only the others"),
    SUBID,
    choice("SUBTYPE", &["USER", "ALL", "ADMIN", "API", "PROXY"], Enforced, "Only those of this type"),
];
const CHANNEL_STATUSES: &[Attribute] = &[
    CHLTYPE,
    pattern("CONNAME", "Only those with this partner"),
    flag("CURRENT", false, Enforced, "Current status"),
    flag("SAVED", false, Enforced, "Saved status"),
    pattern("XMITQ", "Only those with this transmission queue"),
];
const CLUSTER_MANAGERS: &[Attribute] = &[pattern("CHANNEL", "Only those with this channel"), IN_CLUSTER];
const APPLICATIONS: &[Attribute] = &[choice("TYPE", APPLICATION_TYPES, Enforced, "The level of detail")];
const TOPIC_STATUSES: &[Attribute] = &[choice("TYPE", TOPIC_TYPES, Enforced, "Topics, subscribers or publishers")];
const QUEUE_STATUSES: &[Attribute] = &[
    choice("OPENTYPE", &["ALL", "INPUT", "OUTPUT"], Enforced, "Only those that are open in this way"),
    choice("TYPE", &["QUEUE", "HANDLE"], Enforced, "The queues, or their handles"),
];
const EXTCONN: Attribute = text("EXTCONN", 32, Enforced, "The rest of the connection's id");
const CONNECTIONS: &[Attribute] =
    &[EXTCONN, choice("TYPE", &["CONN", "HANDLE", "ALL", "*"], Enforced, "The connections, their handles, or both")];
const MANAGER_STATUSES: &[Attribute] = &[
    choice("NHATYPE", &["ALL", "INSTANCE", "GROUP"], Enforced, "Only those of this type"),
    choice("TYPE", &["QMGR", "NATIVEHA"], Enforced, "The queue manager, or its members"),
];
const AUTHENTICATION_TYPES: &[Attribute] =
    &[choice("AUTHTYPE", &["ALL", "IDPWOS", "IDPWLDAP", "CRLLDAP", "OCSP"], Enforced, "Only those of this type")];
const ROUTES: &[Attribute] = &[name("RQMNAME", Enforced, "The queue manager that the put names")];

/// What a command takes in `Command::attributes`, apart from the attributes that DEFINE and ALTER set. `None` if the
/// verb does not apply to the kind.
pub fn parameters(verb: Verb, kind: ObjectKind) -> Option<&'static [Attribute]> {
    Some(match (verb, kind) {
        (Verb::Alter | Verb::Delete, Subscription) => &[SUBID],
        (Verb::Set, ChannelRule) => security::SET_RULE,
        (Verb::Set, AuthorityRecord) => security::SET_AUTHORITY,
        (Verb::Delete, AuthorityRecord) => security::DELETE_AUTHORITY,
        (Verb::Delete, LocalQueue | AliasQueue | RemoteQueue | ModelQueue | Topic | Namelist | Process | AuthInfo) => {
            &[security::KEEP_RECORDS]
        }
        (Verb::Define | Verb::Alter | Verb::Delete, _) if kind.can_be_defined() => &[],
        (Verb::Alter | Verb::Ping, QueueManager) | (Verb::Delete, Channel) | (Verb::Clear, LocalQueue) => &[],
        (Verb::Clear, TopicString) => CLEAR_TOPIC,
        (Verb::Start, Channel) => &[IGNSTATE],
        (Verb::Stop, Channel) => STOP_CHANNEL,
        (Verb::Ping, Channel) => PING_CHANNEL,
        (Verb::Reset, Channel) => RESET_CHANNEL,
        (Verb::Resolve, Channel) => RESOLVE_CHANNEL,
        (Verb::Suspend, QueueManager) => SUSPEND,
        (Verb::Resume, QueueManager) => &[CLUSNL, CLUSTER],
        (Verb::Refresh, Cluster) => REFRESH_CLUSTER,
        (Verb::Refresh, Security) => security::REFRESH,
        (Verb::Reset, QueueManager) => super::monitoring::RESET_MANAGER,
        (Verb::Reset, Cluster) => RESET_CLUSTER,
        (Verb::Stop, Connection) => &[EXTCONN],
        (Verb::Reset, QueueStatistics) => &[],
        (Verb::Display, _) => match kind {
            Unspecified | Cluster | TopicString | Security | QueueStatistics => return None,
            Queue | LocalQueue | AliasQueue | RemoteQueue | ModelQueue | ClusterQueue => QUEUES,
            Topic | ClusterTopic => TOPICS,
            Subscription | SubscriptionStatus => SUBSCRIPTIONS,
            ChannelStatus => CHANNEL_STATUSES,
            ClusterQueueManager => CLUSTER_MANAGERS,
            ApplicationStatus => APPLICATIONS,
            TopicStatus => TOPIC_STATUSES,
            Route => ROUTES,
            QueueStatus => QUEUE_STATUSES,
            Connection => CONNECTIONS,
            ManagerStatus => MANAGER_STATUSES,
            AuthInfo => AUTHENTICATION_TYPES,
            ChannelRule => security::DISPLAY_RULES,
            AuthorityRecord => security::DISPLAY_AUTHORITY,
            EntityAuthority => security::DISPLAY_ENTITY,
            _ if kind.is_channel() => &[CHLTYPE],
            _ => &[],
        },
        _ => return None,
    })
}

/// Whether a command sets the attributes of its kind.
pub fn sets_attributes(verb: Verb, kind: ObjectKind) -> bool {
    matches!((verb, kind), (Verb::Define | Verb::Alter, _) | (Verb::Set, ChannelRule))
}

/// One of [`parameters`].
pub fn parameter(verb: Verb, kind: ObjectKind, keyword: &str) -> Option<&'static Attribute> {
    parameters(verb, kind)?.iter().find(|row| row.keyword == keyword)
}

/// The attributes that one keyword of a DISPLAY stands for.
pub fn group(kind: ObjectKind, keyword: &str) -> Option<impl Iterator<Item = &'static Attribute> + use<>> {
    let keywords = match (kind, keyword) {
        (QueueManager, "CHINIT") => {
            "CERTLABL CHAD CHADEV CHADEXIT CHLAUTH CHLEV IPADDRV MONACLS MONCHL REVDNS SCHINIT SSLCRLNL SSLCRYP SSLEV \
             SSLFIPS SSLKEYR SSLRKEYC STATACLS STATCHL SUITEB"
        }
        (QueueManager, "CLUSTER") => "CLWLDATA CLWLEXIT CLWLLEN CLWLMRUC CLWLUSEQ DEFCLXQ QMID REPOS REPOSNL UNICLUS",
        (QueueManager, "EVENT") => {
            "AUTHEVSC AUTHOREV CHADEV CHLEV CMDEV CONFIGEV INHIBTEV LOCALEV LOGGEREV PERFMEV REMOTEEV SSLEV STRSTPEV"
        }
        (QueueManager, "PUBSUB") => "PARENT PSCLUS PSMODE PSNPMSG PSNPRES PSRTYCNT PSSYNCPT TREELIFE",
        (QueueManager, "SYSTEM") => {
            "ACCTQ CCSID CMDLEVEL COMMANDQ CONNAUTH CUSTOM DEADQ DEFXMITQ DESCR DISTL MARKINT MAXHANDS MAXMSGL \
             MAXPROPL MAXPRTY MAXUMSGS MONQ PLATFORM SCMDSERV STATQ SYNCPT TRIGINT VERSION"
        }
        (ChannelStatus, "MONITOR") => "XQMSGSA",
        (QueueStatus, "MONITOR") => "LGETDATE LGETTIME LPUTDATE LPUTTIME MONQ MSGAGE QTIME",
        (Subscription, "SUMMARY") => "DEST DESTQMGR DURABLE SUBTYPE TOPICOBJ TOPICSTR",
        _ => return None,
    };
    Some(keywords.split(' ').filter_map(move |keyword| super::find(kind, keyword)))
}
