//! The rows, sorted by keyword.
//!
//! Stored objects leave out default values, so changing a default here changes objects that already exist.

use super::Standing::{Enforced, NoMeaning, Status, Stored, Unrestricted, Unsupported};
use super::{Attribute, Setting, Standing, Type};
use crate::limits::MESSAGE_BYTES;

type Word = &'static str;

const MOST: i64 = 999_999_999;
const LONGEST: i64 = MESSAGE_BYTES as i64;
const UNLIMITED: (Word, i64) = ("NOLIMIT", i64::MAX);

const ENABLED: &[Word] = &["ENABLED", "DISABLED"];
const DISABLED: &[Word] = &["DISABLED", "ENABLED"];
const YES: &[Word] = &["YES", "NO"];
const NO: &[Word] = &["NO", "YES"];
const OFF: &[Word] = &["OFF", "ON"];
const INHERITED: &[Word] = &["QMGR", "OFF", "ON"];
const LEVEL: &[Word] = &["OFF", "NONE", "LOW", "MEDIUM", "HIGH"];
const INHERITED_LEVEL: &[Word] = &["QMGR", "OFF", "LOW", "MEDIUM", "HIGH"];
const CONTROL: &[Word] = &["QMGR", "MANUAL"];

const BACKOUT: Standing = Unsupported("KeelMQ does not move backed-out messages");
const CHANNELS: Standing = Unsupported("KeelMQ has no channels or transmission queues");
const CLUSTERS: Standing = Unsupported("KeelMQ has no queue-manager clusters");
const CUSTOM: Standing = Unsupported("KeelMQ has no custom attributes");
const EVENTS: Standing = Unsupported("KeelMQ writes no event messages");
const PROPERTIES: Standing = Unsupported("KeelMQ has no message properties");
const RECORDS: Standing = Unsupported("KeelMQ writes no accounting, statistics, monitoring or trace records");
const SHARING: Standing = Unsupported("a queue belongs to one queue manager");
const STREAMING: Standing = Unsupported("KeelMQ has no streaming queues");
const TLS: Standing = Unsupported("KeelMQ has no TLS");
const TOPICS: Standing = Unsupported("KeelMQ has no publish and subscribe");
const TRIGGERS: Standing = Unsupported("KeelMQ has no triggering");

const CLIENT: Standing = NoMeaning("each application chooses for itself");
const IMAGES: Standing = NoMeaning("members recover from each other, not from media images");
const KEYS: Standing = NoMeaning("KeelMQ has no key repository");
const PROCESSES: Standing = NoMeaning("a member is one process");
const STORAGE: Standing = NoMeaning("all queues share one store");

const fn row(keyword: Word, r#type: Type, default: Setting<'static>, standing: Standing, about: Word) -> Attribute {
    Attribute { keyword, r#type, default, standing, description: about }
}

const fn integer(keyword: Word, [min, max]: [i64; 2], default: i64, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Integer { min, max, word: None }, Setting::Integer(default), standing, about)
}

/// An integer whose default is a word.
const fn worded(keyword: Word, [min, max]: [i64; 2], word: (Word, i64), standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Integer { min, max, word: Some(word) }, Setting::Text(word.0), standing, about)
}

const fn text(keyword: Word, longest: usize, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Text { longest }, Setting::Text(""), standing, about)
}

const fn name(keyword: Word, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Name, Setting::Text(""), standing, about)
}

/// The first word is the default.
const fn choice(keyword: Word, words: &'static [Word], standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Choice(words), Setting::Text(words[0]), standing, about)
}

const fn flag(keyword: Word, default: bool, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Flag, Setting::flag(default), standing, about)
}

const fn with(default: Setting<'static>, attribute: Attribute) -> Attribute {
    Attribute { default, ..attribute }
}

const ALTDATE: Attribute = text("ALTDATE", 12, Status, "Date of the last change, in UTC");
const ALTTIME: Attribute = text("ALTTIME", 8, Status, "Time of the last change, in UTC");
const CRDATE: Attribute = text("CRDATE", 12, Status, "Date of creation, in UTC");
const CRTIME: Attribute = text("CRTIME", 8, Status, "Time of creation, in UTC");
const DESCR: Attribute = text("DESCR", 64, Stored, "A description, for people");

#[rustfmt::skip]
pub(super) static LOCAL_QUEUE: &[Attribute] = &[
    choice("ACCTQ", INHERITED, RECORDS, "Accounting for the queue"),
    ALTDATE,
    ALTTIME,
    name("BOQNAME", BACKOUT, "Where messages go past the backout threshold"),
    integer("BOTHRESH", [0, MOST], 0, BACKOUT, "The backout threshold"),
    worded("CAPEXPRY", [1, MOST], UNLIMITED, Unsupported("KeelMQ does not cap expiry"),
        "Longest lifetime of a message, in tenths of a second"),
    text("CFSTRUCT", 12, STORAGE, "Coupling facility structure"),
    text("CLCHNAME", 20, CLUSTERS, "Cluster-sender channels that serve this transmission queue"),
    name("CLUSNL", CLUSTERS, "Namelist of the queue's clusters"),
    name("CLUSTER", CLUSTERS, "The queue's cluster"),
    integer("CLWLPRTY", [0, 9], 0, CLUSTERS, "Priority in workload balancing"),
    integer("CLWLRANK", [0, 9], 0, CLUSTERS, "Rank in workload balancing"),
    choice("CLWLUSEQ", &["QMGR", "ANY", "LOCAL"], CLUSTERS, "Whether local puts may go to other instances"),
    CRDATE,
    CRTIME,
    integer("CURDEPTH", [0, MOST], 0, Status, "Messages on the queue"),
    text("CUSTOM", 128, CUSTOM, "Settings that have no keyword"),
    choice("DEFBIND", &["OPEN", "NOTFIXED", "GROUP"], CLUSTERS, "When a cluster instance is chosen"),
    choice("DEFPRESP", &["SYNC", "ASYNC"], CLIENT, "Whether a put waits for its outcome"),
    integer("DEFPRTY", [0, 9], 0, Enforced, "Priority of a message that names none"),
    choice("DEFPSIST", YES, Enforced, "Persistence field of a message that sets none; it is kept either way"),
    choice("DEFREADA", &["NO", "YES", "DISABLED"], CLIENT, "Read-ahead of non-persistent messages"),
    choice("DEFSOPT", &["SHARED", "EXCL"], Enforced, "Sharing of an open for input that does not say"),
    choice("DEFTYPE", &["PREDEFINED", "PERMDYN", "TEMPDYN"], Status, "How the queue was made"),
    DESCR,
    choice("DISTL", NO, NoMeaning("KeelMQ has no distribution lists"), "Whether the partner takes distribution lists"),
    choice("GET", ENABLED, Enforced, "Whether gets are allowed"),
    flag("HARDENBO", true, NoMeaning("backout counts are always logged"), "Whether backout counts survive a restart"),
    choice("IMGRCOVQ", &["QMGR", "YES", "NO"], IMAGES, "Whether the queue has media images"),
    choice("INDXTYPE", &["NONE", "MSGID", "CORRELID", "GROUPID", "MSGTOKEN"],
        NoMeaning("message and correlation ids are always indexed"), "The index to keep"),
    name("INITQ", TRIGGERS, "Where trigger messages go"),
    integer("IPPROCS", [0, MOST], 0, Status, "Handles open for input"),
    integer("MAXDEPTH", [0, MOST], MOST, Enforced, "Most messages on the queue"),
    worded("MAXFSIZE", [1, 267_382_800], ("DEFAULT", 32_768), Enforced, "Most data on the queue, in MiB"),
    integer("MAXMSGL", [0, LONGEST], 4 << 20, Enforced, "Longest message, in bytes"),
    choice("MONQ", INHERITED_LEVEL, RECORDS, "Online monitoring of the queue"),
    choice("MSGDLVSQ", &["PRIORITY", "FIFO"], Enforced, "Order of delivery"),
    choice("NPMCLASS", &["NORMAL", "HIGH"], NoMeaning("every message is kept"),
        "Whether non-persistent messages survive a restart"),
    integer("OPPROCS", [0, MOST], 0, Status, "Handles open for output"),
    choice("OTELPCTL", &["QMGR", "MANUAL", "AUTO"], RECORDS, "Propagation of OpenTelemetry context"),
    choice("OTELTRAC", INHERITED, RECORDS, "OpenTelemetry tracing"),
    name("PROCESS", TRIGGERS, "The process that a trigger starts"),
    choice("PROPCTL", &["COMPAT", "NONE", "ALL", "FORCE", "V6COMPAT"], PROPERTIES, "How properties are delivered"),
    choice("PUT", ENABLED, Enforced, "Whether puts are allowed"),
    integer("QDEPTHHI", [0, 100], 80, EVENTS, "Depth of a high event, as a percentage"),
    integer("QDEPTHLO", [0, 100], 20, EVENTS, "Depth of a low event, as a percentage"),
    choice("QDPHIEV", DISABLED, EVENTS, "Depth-high events"),
    choice("QDPLOEV", DISABLED, EVENTS, "Depth-low events"),
    choice("QDPMAXEV", ENABLED, EVENTS, "Queue-full events, if PERFMEV is enabled"),
    choice("QSGDISP", &["QMGR", "COPY", "GROUP", "SHARED", "PRIVATE"], SHARING, "Place in a queue-sharing group"),
    choice("QSVCIEV", &["NONE", "HIGH", "OK"], EVENTS, "Service-interval events"),
    integer("QSVCINT", [0, MOST], MOST, EVENTS, "The service interval, in milliseconds"),
    integer("RETINTVL", [0, MOST], MOST, Stored, "Hours for which the queue is needed, as advice to housekeeping"),
    choice("SCOPE", &["QMGR", "CELL"], SHARING, "Where the name is known"),
    flag("SHARE", true, Enforced, "Whether several handles may be open for input"),
    choice("STATQ", INHERITED, RECORDS, "Statistics for the queue"),
    text("STGCLASS", 8, STORAGE, "Storage class"),
    name("STREAMQ", STREAMING, "The queue that gets a copy of each message"),
    choice("STRMQOS", &["BESTEF", "MUSTDUP"], STREAMING, "Whether a failed copy fails the put"),
    text("TRIGDATA", 64, TRIGGERS, "Text for the trigger message"),
    integer("TRIGDPTH", [1, MOST], 1, TRIGGERS, "The depth that triggers"),
    flag("TRIGGER", false, TRIGGERS, "Whether trigger messages are written"),
    integer("TRIGMPRI", [0, 9], 0, TRIGGERS, "Lowest priority that triggers"),
    choice("TRIGTYPE", &["FIRST", "EVERY", "DEPTH", "NONE"], TRIGGERS, "What triggers"),
    choice("TYPE", &["QLOCAL", "QALIAS", "QCLUSTER", "QMODEL", "QREMOTE"], Status, "The type of queue"),
    choice("USAGE", &["NORMAL", "XMITQ"], CHANNELS, "Whether this is a transmission queue"),
];

#[rustfmt::skip]
pub(super) static QUEUE_MANAGER: &[Attribute] = &[
    choice("ACCTCONO", DISABLED, RECORDS, "Whether applications may override accounting"),
    integer("ACCTINT", [1, 604_800], 1800, RECORDS, "Seconds between accounting records"),
    choice("ACCTMQI", OFF, RECORDS, "Accounting of calls"),
    choice("ACCTQ", &["OFF", "ON", "NONE"], RECORDS, "Accounting for queues"),
    choice("ACTIVREC", &["MSG", "QUEUE", "DISABLED"], RECORDS, "Where activity reports go"),
    choice("ACTVCONO", DISABLED, RECORDS, "Whether applications may override activity trace"),
    choice("ACTVTRC", OFF, RECORDS, "Activity trace"),
    choice("ADVCAP", DISABLED, Status, "Whether IBM MQ Advanced features are present"),
    ALTDATE,
    ALTTIME,
    choice("AMQPCAP", NO, Status, "Whether AMQP is present"),
    choice("AUTHOREV", DISABLED, EVENTS, "Authority events"),
    integer("CCSID", [1, 65_535], 1208, Unsupported("the queue manager's text is always UTF-8"), "Character set"),
    text("CERTLABL", 64, KEYS, "Label of the queue manager's certificate"),
    choice("CERTVPOL", &["ANY", "RFC5280", "NONE"], TLS, "How certificates are validated"),
    choice("CHAD", DISABLED, CHANNELS, "Automatic definition of channels"),
    choice("CHADEV", DISABLED, EVENTS, "Events for automatic definitions"),
    text("CHADEXIT", 128, CHANNELS, "Exit for automatic definitions"),
    choice("CHLAUTH", DISABLED, Unrestricted("KeelMQ has no channel authentication"),
        "Whether channel authentication records apply"),
    choice("CHLEV", &["DISABLED", "ENABLED", "EXCEPTION"], EVENTS, "Channel events"),
    text("CLWLDATA", 32, CLUSTERS, "Data for the workload exit"),
    text("CLWLEXIT", 128, CLUSTERS, "The workload exit"),
    integer("CLWLLEN", [0, LONGEST], 100, CLUSTERS, "Bytes of a message that the workload exit sees"),
    integer("CLWLMRUC", [1, MOST], MOST, CLUSTERS, "Most cluster channels in use"),
    choice("CLWLUSEQ", &["LOCAL", "ANY"], CLUSTERS, "Whether local puts may go to other instances"),
    choice("CMDEV", &["DISABLED", "ENABLED", "NODISPLAY"], EVENTS, "Command events"),
    integer("CMDLEVEL", [0, MOST], 940, Status, "The level of IBM MQ whose commands KeelMQ follows"),
    name("COMMANDQ", Status, "The queue for PCF commands; blank, because there is none"),
    choice("CONFIGEV", DISABLED, EVENTS, "Configuration events"),
    name("CONNAUTH", Unrestricted("KeelMQ has no sign-in"), "The object that says how passwords are checked"),
    CRDATE,
    CRTIME,
    text("CUSTOM", 128, CUSTOM, "Settings that have no keyword"),
    with(Setting::Text(super::DEAD_LETTER_QUEUE), name("DEADQ", Stored, "The dead-letter queue")),
    choice("DEFCLXQ", &["SCTQ", "CHANNEL"], CLUSTERS, "Transmission queue of cluster channels"),
    name("DEFXMITQ", CHANNELS, "The default transmission queue"),
    DESCR,
    choice("DISTL", NO, Status, "Whether distribution lists are present"),
    with(Setting::Integer(60), worded("IMGINTVL", [1, MOST], ("OFF", 0), IMAGES, "Minutes between media images")),
    worded("IMGLOGLN", [1, MOST], ("OFF", 0), IMAGES, "Megabytes of log between media images"),
    choice("IMGRCOVO", YES, IMAGES, "Whether objects have media images"),
    choice("IMGRCOVQ", YES, IMAGES, "Whether queues have media images"),
    choice("IMGSCHED", &["MANUAL", "AUTO"], IMAGES, "How media images are scheduled"),
    choice("INHIBTEV", DISABLED, EVENTS, "Inhibit events"),
    text("INITKEY", 256, Unsupported("KeelMQ stores no passwords"), "The key that protects stored passwords"),
    choice("IPADDRV", &["IPV4", "IPV6"], NoMeaning("members use the addresses that they are given"),
        "The preferred version of IP"),
    text("KEYRPWD", 1024, Unsupported("KeelMQ stores no passwords"), "Password of the key repository"),
    choice("LOCALEV", DISABLED, EVENTS, "Local error events"),
    choice("LOGGEREV", DISABLED, EVENTS, "Recovery log events"),
    with(Setting::Integer(5000), worded("MARKINT", [0, MOST], UNLIMITED, Unsupported("KeelMQ has no browse marks"),
        "Milliseconds for which a browse mark lasts")),
    integer("MAXHANDS", [0, MOST], 256, Enforced, "Most open handles in one session"),
    integer("MAXMSGL", [32_768, LONGEST], 4 << 20, Enforced, "Longest message on any queue, in bytes"),
    worded("MAXPROPL", [0, LONGEST], UNLIMITED, PROPERTIES, "Most bytes of properties in a message"),
    integer("MAXPRTY", [0, 9], 9, Status, "The highest priority"),
    integer("MAXUMSGS", [1, MOST], 10_000, Enforced, "Most messages in one unit of work; above 250000 counts as that"),
    choice("MONACLS", INHERITED_LEVEL, RECORDS, "Online monitoring of automatic cluster senders"),
    choice("MONCHL", LEVEL, RECORDS, "Online monitoring of channels"),
    choice("MONQ", LEVEL, RECORDS, "Online monitoring of queues"),
    choice("OTELPCTL", &["MANUAL", "AUTO"], RECORDS, "Propagation of OpenTelemetry context"),
    choice("OTELTRAC", &["OFF", "ON", "NONE"], RECORDS, "OpenTelemetry tracing"),
    name("PARENT", TOPICS, "The parent in a publish and subscribe hierarchy"),
    choice("PERFMEV", DISABLED, EVENTS, "Performance events"),
    choice("PLATFORM", &["UNIX"], Status, "The kind of operating system"),
    choice("PSCLUS", ENABLED, TOPICS, "Clustered topics"),
    choice("PSMODE", &["DISABLED", "ENABLED", "COMPAT"], TOPICS, "Whether publish and subscribe runs"),
    choice("PSNPMSG", &["DISCARD", "KEEP"], TOPICS, "Fate of a non-persistent publication that fails"),
    choice("PSNPRES", &["NORMAL", "SAFE", "DISCARD", "KEEP"], TOPICS, "Fate of a non-persistent response that fails"),
    integer("PSRTYCNT", [0, MOST], 5, TOPICS, "Retries of a queued publish command"),
    choice("PSSYNCPT", &["IFPER", "YES"], TOPICS, "Which queued publish commands use a unit of work"),
    text("QMID", 68, Status, "The name with the date and time of creation"),
    name("QMNAME", Status, "The queue manager's name"),
    choice("REMOTEEV", DISABLED, EVENTS, "Remote error events"),
    name("REPOS", CLUSTERS, "The cluster of which this is a full repository"),
    name("REPOSNL", CLUSTERS, "Namelist of the clusters of which this is a full repository"),
    choice("REVDNS", ENABLED, NoMeaning("KeelMQ never looks up a client's host name"), "Reverse DNS look-ups"),
    choice("ROUTEREC", &["MSG", "QUEUE", "DISABLED"], RECORDS, "Where trace-route replies go"),
    choice("SCHINIT", CONTROL, PROCESSES, "How the channel initiator starts"),
    choice("SCMDSERV", CONTROL, PROCESSES, "How the command server starts"),
    choice("SPLCAP", DISABLED, Status, "Whether message-level security is present"),
    name("SSLCRLNL", TLS, "Namelist of revocation sources"),
    text("SSLCRYP", 256, TLS, "Cryptographic hardware"),
    choice("SSLEV", DISABLED, EVENTS, "TLS events"),
    choice("SSLFIPS", NO, TLS, "Whether only FIPS algorithms are used"),
    text("SSLKEYR", 256, KEYS, "Path of the key repository"),
    integer("SSLRKEYC", [0, MOST], 0, TLS, "Bytes between TLS key changes"),
    choice("STATACLS", INHERITED_LEVEL, RECORDS, "Statistics for automatic cluster senders"),
    choice("STATCHL", LEVEL, RECORDS, "Statistics for channels"),
    integer("STATINT", [1, 604_800], 1800, RECORDS, "Seconds between statistics records"),
    choice("STATMQI", OFF, RECORDS, "Statistics of calls"),
    choice("STATQ", &["OFF", "ON", "NONE"], RECORDS, "Statistics for queues"),
    choice("STRSTPEV", DISABLED, EVENTS, "Start and stop events"),
    choice("SUITEB", &["NONE", "128_BIT", "192_BIT", "128_BIT,192_BIT"], TLS, "Suite B cryptography"),
    flag("SYNCPT", true, Status, "Whether units of work are present"),
    integer("TREELIFE", [0, 604_000], 1800, TOPICS, "Seconds for which an unused topic is kept"),
    integer("TRIGINT", [0, MOST], MOST, TRIGGERS, "Milliseconds before a first trigger repeats"),
    with(Setting::Text(env!("CARGO_PKG_VERSION")), text("VERSION", 32, Status, "KeelMQ's version")),
    choice("XRCAP", NO, Status, "Whether MQTT is present"),
];
