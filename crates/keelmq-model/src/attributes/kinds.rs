//! The kinds of object, and how they relate.

use crate::ObjectKind::{self, *};

/// Objects in one namespace cannot share a name, whatever their kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Namespace {
    Queue,
    Channel,
    ClientChannel,
    Namelist,
    Process,
    Topic,
    Subscription,
    User,
    Group,
    AuthInfo,
    ChannelRule,
    AuthorityRecord,
    ApplicationPolicy,
}

impl ObjectKind {
    pub fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(|number| Self::try_from(number).ok())
    }

    /// Where objects of this kind are stored. `None` for the queue manager, and for what is not stored.
    pub fn namespace(self) -> Option<Namespace> {
        Some(match self {
            Queue | LocalQueue | AliasQueue | RemoteQueue | ModelQueue => Namespace::Queue,
            Channel
            | SenderChannel
            | ServerChannel
            | ReceiverChannel
            | RequesterChannel
            | ClusterSenderChannel
            | ClusterReceiverChannel
            | ServerConnectionChannel => Namespace::Channel,
            ClientConnectionChannel => Namespace::ClientChannel,
            Namelist => Namespace::Namelist,
            Process => Namespace::Process,
            Topic => Namespace::Topic,
            Subscription => Namespace::Subscription,
            User => Namespace::User,
            Group => Namespace::Group,
            AuthInfo => Namespace::AuthInfo,
            ChannelRule => Namespace::ChannelRule,
            AuthorityRecord => Namespace::AuthorityRecord,
            ApplicationPolicy => Namespace::ApplicationPolicy,
            _ => return None,
        })
    }

    pub fn is_channel(self) -> bool {
        matches!(self.namespace(), Some(Namespace::Channel | Namespace::ClientChannel))
    }

    /// Whether a command that names this kind applies to an object of the other.
    pub fn covers(self, other: Self) -> bool {
        match self {
            Queue => other.namespace() == Some(Namespace::Queue),
            Channel => other.is_channel(),
            _ => self == other,
        }
    }

    pub fn can_be_defined(self) -> bool {
        self.template().is_some() || matches!(self, User | Group | ApplicationPolicy)
    }

    /// Whether objects of this kind say who may come in, or what they may do.
    pub fn is_security(self) -> bool {
        matches!(self, User | Group | AuthInfo | ChannelRule | AuthorityRecord | EntityAuthority | Security)
    }

    /// The object that gives DEFINE its defaults. Users and groups have none, so that a new one is given nothing.
    pub fn template(self) -> Option<&'static str> {
        Some(match self {
            LocalQueue => "SYSTEM.DEFAULT.LOCAL.QUEUE",
            AliasQueue => "SYSTEM.DEFAULT.ALIAS.QUEUE",
            RemoteQueue => "SYSTEM.DEFAULT.REMOTE.QUEUE",
            ModelQueue => "SYSTEM.DEFAULT.MODEL.QUEUE",
            Namelist => "SYSTEM.DEFAULT.NAMELIST",
            Process => "SYSTEM.DEFAULT.PROCESS",
            Topic => "SYSTEM.DEFAULT.TOPIC",
            Subscription => "SYSTEM.DEFAULT.SUB",
            AuthInfo => super::DEFAULT_AUTHINFO,
            SenderChannel => "SYSTEM.DEF.SENDER",
            ServerChannel => "SYSTEM.DEF.SERVER",
            ReceiverChannel => "SYSTEM.DEF.RECEIVER",
            RequesterChannel => "SYSTEM.DEF.REQUESTER",
            ClusterSenderChannel => "SYSTEM.DEF.CLUSSDR",
            ClusterReceiverChannel => "SYSTEM.DEF.CLUSRCVR",
            ServerConnectionChannel => "SYSTEM.DEF.SVRCONN",
            ClientConnectionChannel => "SYSTEM.DEF.CLNTCONN",
            _ => return None,
        })
    }

    /// The attribute that tells this kind from its relatives, with its value.
    pub fn type_attribute(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            LocalQueue => ("TYPE", "QLOCAL"),
            AliasQueue => ("TYPE", "QALIAS"),
            RemoteQueue => ("TYPE", "QREMOTE"),
            ModelQueue => ("TYPE", "QMODEL"),
            ClusterQueue => ("TYPE", "QCLUSTER"),
            Topic => ("TYPE", "LOCAL"),
            ClusterTopic => ("TYPE", "CLUSTER"),
            SenderChannel => ("CHLTYPE", "SDR"),
            ServerChannel => ("CHLTYPE", "SVR"),
            ReceiverChannel => ("CHLTYPE", "RCVR"),
            RequesterChannel => ("CHLTYPE", "RQSTR"),
            ClusterSenderChannel => ("CHLTYPE", "CLUSSDR"),
            ClusterReceiverChannel => ("CHLTYPE", "CLUSRCVR"),
            ServerConnectionChannel => ("CHLTYPE", "SVRCONN"),
            ClientConnectionChannel => ("CHLTYPE", "CLNTCONN"),
            _ => return None,
        })
    }

    pub fn noun(self) -> &'static str {
        match self {
            Unspecified => "object",
            QueueManager => "queue manager",
            Queue => "queue",
            LocalQueue => "local queue",
            AliasQueue => "alias queue",
            RemoteQueue => "remote queue",
            ModelQueue => "model queue",
            Namelist => "namelist",
            Process => "process",
            Topic => "topic",
            Subscription => "subscription",
            Channel => "channel",
            SenderChannel => "sender channel",
            ServerChannel => "server channel",
            ReceiverChannel => "receiver channel",
            RequesterChannel => "requester channel",
            ClusterSenderChannel => "cluster-sender channel",
            ClusterReceiverChannel => "cluster-receiver channel",
            ServerConnectionChannel => "server-connection channel",
            ClientConnectionChannel => "client-connection channel",
            ChannelStatus => "channel status",
            ClusterQueueManager => "cluster queue manager",
            ClusterQueue => "cluster queue",
            ClusterTopic => "cluster topic",
            ApplicationStatus => "application status",
            TopicStatus => "topic status",
            SubscriptionStatus => "subscription status",
            ApplicationPolicy => "application policy",
            QueueActivity => "activity of a queue",
            ChannelActivity => "activity of a channel",
            Route => "route",
            QueueStatus => "queue status",
            Connection => "connection",
            ManagerStatus => "queue manager status",
            QueueStatistics => "queue statistics",
            Cluster => "cluster",
            TopicString => "topic string",
            User => "user",
            Group => "group",
            AuthInfo => "authentication information object",
            ChannelRule => "channel authentication record",
            AuthorityRecord => "authority record",
            EntityAuthority => "entity authority",
            Security => "security setting",
        }
    }
}
