//! MQSC's verbs and object types, including those that KeelMQ lacks.

use Naming::{Named, Optional, Unnamed};
use Support::{Absent, Kind, NoMeaning, Refused};
use keelmq_model::ObjectKind;

/// Each with its synonyms.
pub(crate) const VERBS: &[&[&str]] = &[
    &["ALTER", "ALT"],
    &["ARCHIVE"],
    &["BACKUP"],
    &["CLEAR"],
    &["DEFINE", "DEF"],
    &["DELETE"],
    &["DISPLAY", "DIS"],
    &["END", "EXIT", "QUIT"],
    &["MOVE"],
    &["PING"],
    &["PURGE"],
    &["RECOVER"],
    &["REFRESH", "REF"],
    &["RESET"],
    &["RESOLVE"],
    &["RESUME"],
    &["RVERIFY"],
    &["SET"],
    &["START", "STA"],
    &["STOP"],
    &["SUSPEND"],
];

pub(crate) struct ObjectType {
    /// The keyword, then its synonyms.
    pub(crate) keywords: &'static [&'static str],
    /// Separated by blanks.
    pub(crate) verbs: &'static str,
    pub(crate) naming: Naming,
    pub(crate) support: Support,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Naming {
    Named,
    Optional,
    Unnamed,
}

#[derive(Clone, Copy)]
pub(crate) enum Support {
    Kind(ObjectKind),
    /// Not supported, because KeelMQ has none.
    Absent,
    /// Not supported, for this reason.
    Refused(&'static str),
    NoMeaning(&'static str),
}

const fn row(keywords: &'static [&'static str], verbs: &'static str, naming: Naming, support: Support) -> ObjectType {
    ObjectType { keywords, verbs, naming, support }
}

const USUAL: &str = "ALTER DEFINE DELETE DISPLAY";
const LISTENERS: Support = NoMeaning("each member listens on its --listen address");
pub(crate) const NO_PROGRAMS: &str =
    "the queue manager starts no program; run it, or `keelmq trigger-monitor`, under systemd or Kubernetes";
const STORAGE: Support = NoMeaning("all queues share one store, which manages itself");

#[rustfmt::skip]
pub(crate) const OBJECT_TYPES: &[ObjectType] = &[
    row(&["APPLPOL"], USUAL, Named, Kind(ObjectKind::ApplicationPolicy)),
    row(&["APSTATUS"], "DISPLAY", Named, Kind(ObjectKind::ApplicationStatus)),
    row(&["ARCHIVE"], "DISPLAY SET", Unnamed, Absent),
    row(&["AUTHINFO"], USUAL, Named, Kind(ObjectKind::AuthInfo)),
    row(&["AUTHREC"], "DELETE DISPLAY SET", Unnamed, Kind(ObjectKind::AuthorityRecord)),
    row(&["AUTHSERV"], "DISPLAY", Unnamed, Absent),
    row(&["BSDS"], "RECOVER", Unnamed, Absent),
    row(&["BUFFPOOL", "BP"], "ALTER DEFINE DELETE", Named, STORAGE),
    row(&["CFSTATUS"], "DISPLAY", Named, Absent),
    row(&["CFSTRUCT"], "ALTER BACKUP DEFINE DELETE DISPLAY RECOVER RESET", Named, Absent),
    row(&["CHACTIVITY"], "DISPLAY", Named, Kind(ObjectKind::ChannelActivity)),
    row(&["CHANNEL", "CHL"], "ALTER DEFINE DELETE DISPLAY PING PURGE RESET RESOLVE START STOP", Named,
        Kind(ObjectKind::Channel)),
    row(&["CHINIT", "CHI"], "DISPLAY START STOP", Unnamed, NoMeaning("a member is one process")),
    row(&["CHLAUTH"], "DISPLAY SET", Named, Kind(ObjectKind::ChannelRule)),
    row(&["CHSTATUS", "CHS"], "DISPLAY", Named, Kind(ObjectKind::ChannelStatus)),
    row(&["CLUSQMGR"], "DISPLAY", Named, Kind(ObjectKind::ClusterQueueManager)),
    row(&["CLUSTER"], "REFRESH RESET", Named, Kind(ObjectKind::Cluster)),
    row(&["CMDSERV", "CS"], "DISPLAY START", Unnamed, NoMeaning("the command server always runs")),
    row(&["CMDSERV", "CS"], "STOP", Unnamed, Refused("to shut its queue, use ALTER QLOCAL with PUT(DISABLED)")),
    row(&["COMMINFO"], USUAL, Named, Absent),
    row(&["CONN"], "DISPLAY STOP", Named, Kind(ObjectKind::Connection)),
    row(&["ENTAUTH"], "DISPLAY", Unnamed, Kind(ObjectKind::EntityAuthority)),
    row(&["GROUP"], USUAL, Named, Kind(ObjectKind::Group)),
    row(&["INDOUBT"], "RESOLVE", Named, Absent),
    row(&["LISTENER", "LSTR"], "ALTER DEFINE DELETE DISPLAY START STOP", Optional, LISTENERS),
    row(&["LOG"], "ARCHIVE DEFINE DISPLAY SET", Optional, Absent),
    row(&["LSSTATUS"], "DISPLAY", Named, LISTENERS),
    row(&["NAMELIST", "NL"], USUAL, Named, Kind(ObjectKind::Namelist)),
    row(&["POLICY"], "DELETE DISPLAY SET", Named, Absent),
    row(&["PROCESS", "PRO"], USUAL, Named, Kind(ObjectKind::Process)),
    row(&["PSID"], "ALTER DEFINE DELETE", Named, STORAGE),
    row(&["PUBSUB"], "DISPLAY", Unnamed, Absent),
    row(&["QACTIVITY"], "DISPLAY", Named, Kind(ObjectKind::QueueActivity)),
    row(&["QALIAS", "QA"], USUAL, Named, Kind(ObjectKind::AliasQueue)),
    row(&["QCLUSTER", "QC"], "DISPLAY", Named, Kind(ObjectKind::ClusterQueue)),
    row(&["QLOCAL", "QL"], "ALTER CLEAR DEFINE DELETE DISPLAY MOVE", Named, Kind(ObjectKind::LocalQueue)),
    row(&["QMGR"], "ALTER DISPLAY PING REFRESH RESET RESUME START STOP SUSPEND", Unnamed,
        Kind(ObjectKind::QueueManager)),
    row(&["QMODEL", "QM"], USUAL, Named, Kind(ObjectKind::ModelQueue)),
    row(&["QMSTATUS"], "DISPLAY", Unnamed, Kind(ObjectKind::ManagerStatus)),
    row(&["QREMOTE", "QR"], USUAL, Named, Kind(ObjectKind::RemoteQueue)),
    row(&["QSTATS"], "RESET", Named, Kind(ObjectKind::QueueStatistics)),
    row(&["QSTATUS", "QS"], "DISPLAY", Named, Kind(ObjectKind::QueueStatus)),
    row(&["QUEUE", "Q"], "DISPLAY", Named, Kind(ObjectKind::Queue)),
    row(&["ROUTE"], "DISPLAY", Named, Kind(ObjectKind::Route)),
    row(&["SBSTATUS"], "DISPLAY", Optional, Kind(ObjectKind::SubscriptionStatus)),
    row(&["SECURITY", "SEC"], "ALTER DISPLAY REFRESH RVERIFY", Optional, Kind(ObjectKind::Security)),
    row(&["SERVICE"], "ALTER DEFINE START", Named, Refused(NO_PROGRAMS)),
    row(&["SERVICE"], "DELETE DISPLAY STOP", Named, NoMeaning(NO_PROGRAMS)),
    row(&["STGCLASS", "STC"], USUAL, Named, STORAGE),
    row(&["SUB"], USUAL, Optional, Kind(ObjectKind::Subscription)),
    row(&["SVSTATUS"], "DISPLAY", Named, NoMeaning(NO_PROGRAMS)),
    row(&["SYSTEM"], "DISPLAY SET", Unnamed, Absent),
    row(&["TCLUSTER"], "DISPLAY", Named, Kind(ObjectKind::ClusterTopic)),
    row(&["TOPIC"], USUAL, Named, Kind(ObjectKind::Topic)),
    row(&["TOPICSTR"], "CLEAR", Named, Kind(ObjectKind::TopicString)),
    row(&["TPSTATUS", "TPS"], "DISPLAY", Named, Kind(ObjectKind::TopicStatus)),
    row(&["TRACE"], "ALTER DISPLAY START STOP", Optional, Absent),
    row(&["USAGE"], "DISPLAY", Unnamed, Absent),
    row(&["USER"], USUAL, Named, Kind(ObjectKind::User)),
];

impl ObjectType {
    pub(crate) fn takes(&self, verb: &str) -> bool {
        self.verbs.split(' ').any(|known| known == verb)
    }
}

/// The keyword that a parameter's synonym stands for.
pub(crate) fn canonical(keyword: &str) -> &str {
    match keyword {
        "QTYPE" => "TYPE",
        "TARGQ" => "TARGET",
        _ => keyword,
    }
}
