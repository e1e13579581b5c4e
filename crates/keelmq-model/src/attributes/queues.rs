//! Queues, namelists and processes.

use super::rows::*;

#[rustfmt::skip]
pub(super) const EVERY: &[Attribute] = &[
    worded("CAPEXPRY", [1, MOST], UNLIMITED, Enforced, "Longest lifetime of a message, in tenths of a second"),
    CUSTOM_TEXT,
    choice("DEFPRESP", &["SYNC", "ASYNC"], CLIENT, "Whether a put waits for its outcome"),
    integer("DEFPRTY", [0, 9], 0, Enforced, "Priority of a message that names none"),
    choice("DEFPSIST", YES, Enforced, "Persistence field of a message that sets none; it is kept either way"),
    choice("OTELPCTL", &["QMGR", "MANUAL", "AUTO"], RECORDS, "Propagation of OpenTelemetry context"),
    choice("OTELTRAC", INHERITED, RECORDS, "OpenTelemetry tracing"),
    choice("PUT", ENABLED, Enforced, "Whether puts are allowed"),
    choice("QSGDISP", &["QMGR", "COPY", "GROUP", "SHARED", "PRIVATE"], SHARING, "Place in a queue-sharing group"),
    choice("TYPE", &["QLOCAL", "QALIAS", "QCLUSTER", "QMODEL", "QREMOTE"], Status, "The type of queue"),
];

/// All but model queues.
#[rustfmt::skip]
pub(super) const ADVERTISED: &[Attribute] = &[
    choice("DEFBIND", &["OPEN", "NOTFIXED", "GROUP"], Enforced, "When a cluster instance is chosen"),
    choice("SCOPE", &["QMGR", "CELL"], SHARING, "Where the name is known"),
];

/// All but remote queues.
#[rustfmt::skip]
pub(super) const READABLE: &[Attribute] = &[
    choice("DEFREADA", &["NO", "YES", "DISABLED"], CLIENT, "Read-ahead of non-persistent messages"),
    choice("GET", ENABLED, Enforced, "Whether gets are allowed"),
    choice("PROPCTL", &["COMPAT", "NONE", "ALL", "FORCE", "V6COMPAT"], Enforced, "How properties are delivered"),
];

#[rustfmt::skip]
pub(super) const LOCAL: &[Attribute] = &[
    choice("CLWLPLCY", &["STANDARD", "DEMAND"], Enforced,
        "KeelMQ's own: DEMAND sends work to instances that have consumers, shallow ones first"),
    choice("CLWLUSEQ", &["QMGR", "ANY", "LOCAL"], Enforced, "Whether local puts may go to other instances"),
    integer("CURDEPTH", [0, MOST], 0, Status, "Messages on the queue"),
    choice("DEFTYPE", &["PREDEFINED", "PERMDYN", "TEMPDYN"], Status, "How the queue was made"),
    integer("IPPROCS", [0, MOST], 0, Status, "Handles open for input"),
    integer("OPPROCS", [0, MOST], 0, Status, "Handles open for output"),
];

/// Local queues, and the models that they are made from.
#[rustfmt::skip]
pub(super) const HOLDING: &[Attribute] = &[
    choice("ACCTQ", INHERITED, Enforced, "Accounting for the queue"),
    name("BOQNAME", Enforced, "Where messages go past the backout threshold"),
    integer("BOTHRESH", [0, MOST], 0, Enforced, "The backout threshold"),
    text("CFSTRUCT", 12, STORAGE, "Coupling facility structure"),
    text("CLCHNAME", 20, Enforced, "Cluster-sender channels that serve this transmission queue"),
    CRDATE,
    CRTIME,
    choice("DEFSOPT", &["SHARED", "EXCL"], Enforced, "Sharing of an open for input that does not say"),
    choice("DISTL", NO, NoMeaning("KeelMQ has no distribution lists"), "Whether the partner takes distribution lists"),
    flag("HARDENBO", true, NoMeaning("backout counts are always logged"), "Whether backout counts survive a restart"),
    choice("IMGRCOVQ", &["QMGR", "YES", "NO"], IMAGES, "Whether the queue has media images"),
    choice("INDXTYPE", &["NONE", "MSGID", "CORRELID", "GROUPID", "MSGTOKEN"],
        NoMeaning("message and correlation ids are always indexed"), "The index to keep"),
    name("INITQ", Enforced, "Where trigger messages go"),
    integer("MAXDEPTH", [0, MOST], MOST, Enforced, "Most messages on the queue"),
    worded("MAXFSIZE", [1, 267_382_800], &[("DEFAULT", 32_768)], Enforced, "Most data on the queue, in MiB"),
    integer("MAXMSGL", [0, LONGEST], 4 << 20, Enforced, "Longest message, in bytes"),
    choice("MONQ", INHERITED_LEVEL, MONITORING, "Online monitoring of the queue"),
    choice("MSGDLVSQ", &["PRIORITY", "FIFO"], Enforced, "Order of delivery"),
    choice("NPMCLASS", &["NORMAL", "HIGH"], NoMeaning("every message is kept"),
        "Whether non-persistent messages survive a restart"),
    name("PROCESS", Enforced, "The process that a trigger starts"),
    integer("QDEPTHHI", [0, 100], 80, Enforced, "Depth of a high event, as a percentage"),
    integer("QDEPTHLO", [0, 100], 20, Enforced, "Depth of a low event, as a percentage"),
    choice("QDPHIEV", DISABLED, Enforced, "Depth-high events"),
    choice("QDPLOEV", DISABLED, Enforced, "Depth-low events"),
    choice("QDPMAXEV", ENABLED, Enforced, "Queue-full events, if PERFMEV is enabled"),
    choice("QSVCIEV", &["NONE", "HIGH", "OK"], Enforced, "Service-interval events"),
    integer("QSVCINT", [0, MOST], MOST, Enforced, "The service interval, in milliseconds"),
    integer("RETINTVL", [0, MOST], MOST, Stored, "Hours for which the queue is needed, as advice to housekeeping"),
    flag("SHARE", true, Enforced, "Whether several handles may be open for input"),
    choice("STATQ", INHERITED, Enforced, "Statistics for the queue"),
    text("STGCLASS", 8, STORAGE, "Storage class"),
    name("STREAMQ", Enforced, "The queue that gets a copy of each message"),
    choice("STRMQOS", &["BESTEF", "MUSTDUP"], Enforced, "Whether a failed copy fails the put"),
    text("TRIGDATA", 64, Enforced, "Text for the trigger message"),
    integer("TRIGDPTH", [1, MOST], 1, Enforced, "The depth that triggers"),
    flag("TRIGGER", false, Enforced, "Whether trigger messages are written"),
    integer("TRIGMPRI", [0, 9], 0, Enforced, "Lowest priority that triggers"),
    choice("TRIGTYPE", &["FIRST", "EVERY", "DEPTH", "NONE"], Enforced, "What triggers"),
    choice("USAGE", &["NORMAL", "XMITQ"], Enforced, "Whether this is a transmission queue"),
];

pub(super) const MODEL: &[Attribute] =
    &[choice("DEFTYPE", &["TEMPDYN", "PERMDYN"], Enforced, "Whether the queues made from it are temporary")];

pub(super) const ALIAS: &[Attribute] = &[
    name("TARGET", Enforced, "The queue or topic object that the alias stands for"),
    choice("TARGTYPE", &["QUEUE", "TOPIC"], Enforced, "What TARGET names"),
];

pub(super) const REMOTE: &[Attribute] = &[
    name("RNAME", Enforced, "The queue's name where it is; blank in a queue-manager alias"),
    name("RQMNAME", Enforced, "The queue manager that has the queue"),
    name("XMITQ", Enforced, "The transmission queue, if not the usual one for RQMNAME"),
];

pub(super) const NAMELIST: &[Attribute] = &[
    count("NAMCOUNT", "Names in the list"),
    row("NAMES", Type::List { words: &[], most: 256 }, Setting::Text(""), Enforced, "The names"),
];

#[rustfmt::skip]
const APPLICATION_TYPES: Words = &[
    ("UNIX", 6), ("DEF", 6), ("CICS", 1), ("MVS", 2), ("IMS", 3), ("OS2", 4), ("DOS", 5), ("OS400", 8), ("WINDOWS", 9),
    ("WINDOWSNT", 11), ("VMS", 12), ("NSK", 13), ("NOTESAGENT", 22),
];

pub(super) const PROCESS: &[Attribute] = &[
    text("APPLICID", 256, Enforced, "The program that a trigger monitor starts"),
    worded("APPLTYPE", [0, MOST], APPLICATION_TYPES, Enforced, "The kind of program"),
    text("ENVRDATA", 128, Enforced, "Text for the trigger monitor"),
    text("USERDATA", 128, Enforced, "Text for the program"),
];
