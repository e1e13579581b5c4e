//! The status of queues, connections and the queue manager.

use super::rows::*;
use super::statuses::words;
use crate::limits::TOPIC_BYTES;

/// One of IBM MQ's that scripts ask for, and that nothing here has.
const fn absent(keyword: Word) -> Attribute {
    words(keyword, "Accepted, and never shown")
}

const TOTALIN: Attribute = count("TOTALIN", "KeelMQ's own: messages that have ever arrived, across failovers");
const TOTALOUT: Attribute = count("TOTALOUT", "KeelMQ's own: messages that have ever left, across failovers");
const BROWSES: Attribute = count("BROWSES", "KeelMQ's own: messages browsed");
const BYTESIN: Attribute = count("BYTESIN", "KeelMQ's own: bytes put, with descriptors");
const BYTESOUT: Attribute = count("BYTESOUT", "KeelMQ's own: bytes got, with descriptors");
const GETFAILS: Attribute = count("GETFAILS", "KeelMQ's own: gets refused, other than with 2033");
const PUTFAILS: Attribute = count("PUTFAILS", "KeelMQ's own: puts refused");

/// What a connection and a queue's handle both have.
pub(super) const APPLICATION: &[Attribute] = &[
    absent("APPLDESC"),
    words("APPLTAG", "The application's name"),
    choice("APPLTYPE", &["USER", "SYSTEM", "QMGR"], Status, "USER for every session"),
    absent("ASTATE"),
    text("CHANNEL", 20, Status, "The channel that the session came by"),
    words("CONN", "The connection's id"),
    words("CONNAME", "The client's address"),
    choice("HSTATE", &["INACTIVE", "ACTIVE"], Status, "Whether the handle is waiting for a message"),
    absent("PID"),
    absent("QMURID"),
    absent("TID"),
    choice("URTYPE", &["QMGR", "XA"], Status, "What coordinates the unit of work"),
    words("USERID", "The user whose authority the session has"),
];

pub(super) const QUEUE_STATUS: &[Attribute] = &[
    count("BACKOUTS", "KeelMQ's own: gets backed out"),
    choice("BROWSE", NO, Status, "Whether the handle browses"),
    BROWSES,
    BYTESIN,
    BYTESOUT,
    count("CURBYTES", "KeelMQ's own: bytes on the queue"),
    count("CURDEPTH", "Messages, with uncommitted puts and without uncommitted gets"),
    count("CURFSIZE", "Megabytes on the queue, rounded up"),
    count("CURMAXFS", "The most megabytes that it may hold"),
    count("EXPIRED", "KeelMQ's own: messages that expired"),
    GETFAILS,
    choice("INPUT", &["NO", "SHARED", "EXCL"], Status, "Whether the handle gets"),
    absent("INQUIRE"),
    count("IPPROCS", "Handles open for input"),
    words("LGETDATE", "Date of the last get, in UTC"),
    words("LGETTIME", "Time of the last get, in UTC"),
    words("LPUTDATE", "Date of the last put, in UTC"),
    words("LPUTTIME", "Time of the last put, in UTC"),
    count("MAXDEPTH", "KeelMQ's own here: the queue's MAXDEPTH"),
    absent("MEDIALOG"),
    choice("MONQ", &["HIGH", "MEDIUM", "LOW", "OFF"], Status, "HIGH, since status is always kept"),
    count("MSGAGE", "Seconds since the oldest message arrived"),
    count("OPPROCS", "Handles open for output"),
    choice("OUTPUT", NO, Status, "Whether the handle puts"),
    PUTFAILS,
    words("QTIME", "Microseconds that messages spent on the queue: a short-term average, and a long-term one"),
    absent("SET"),
    count("STRMFAILS", "KeelMQ's own: puts that went without their STREAMQ copy"),
    TOTALIN,
    TOTALOUT,
    choice("TYPE", &["QUEUE", "HANDLE"], Status, "Whether this is the queue or one of its handles"),
    worded("UNCOM", [0, i64::MAX], &[("NO", 0)], Status, "Puts and gets that are not committed"),
    absent("URID"),
];

#[rustfmt::skip]
const OPEN_OPTIONS: &[Word] = &[
    "MQOO_OUTPUT", "MQOO_INPUT_SHARED", "MQOO_INPUT_EXCLUSIVE", "MQOO_INPUT_AS_Q_DEF", "MQOO_BROWSE", "MQOO_CO_OP",
    "MQOO_INQUIRE", "MQOO_SET", "MQOO_FAIL_IF_QUIESCING",
];

#[rustfmt::skip]
pub(super) const CONNECTION: &[Attribute] = &[
    count("BACKOUTS", "KeelMQ's own: units of work backed out"),
    BROWSES,
    BYTESIN,
    BYTESOUT,
    absent("CLIENTID"),
    count("COMMITS", "KeelMQ's own: units of work committed"),
    words("CONNDATE", "KeelMQ's own: date on which it last connected, in UTC"),
    choices("CONNOPTS", &["MQCNO_RECONNECT_Q_MGR", "MQCNO_RECONNECT"], 1, Status,
        "Whether it may reconnect to another queue manager"),
    choice("CONNSTAT", &["CONNECTED", "AWAY"], Status, "KeelMQ's own: AWAY has no stream, and may yet resume"),
    absent("CONNTAG"),
    words("CONNTIME", "KeelMQ's own: time at which it last connected, in UTC"),
    name("DEST", Status, "The queue of the handle's subscription"),
    name("DESTQMGR", Status, "The queue manager that has DEST"),
    words("EXTCONN", "The rest of the connection's id"),
    absent("EXTURID"),
    GETFAILS,
    count("GETS", "KeelMQ's own: gets committed"),
    count("HANDLES", "KeelMQ's own: open handles"),
    name("OBJNAME", Status, "What the handle has open"),
    choice("OBJTYPE", &["QUEUE", "QALIAS", "QREMOTE", "TOPIC"], Status, "The type of that object"),
    choices("OPENOPTS", OPEN_OPTIONS, 4, Status, "How it is open"),
    PUTFAILS,
    count("PUTS", "KeelMQ's own: puts accepted"),
    choice("READA", NO, Status, "Whether the handle reads ahead"),
    words("SUBID", "The id of the handle's subscription"),
    text("SUBNAME", TOPIC_BYTES, Status, "The name of the handle's subscription"),
    text("TOPICSTR", TOPIC_BYTES, Status, "The handle's topic string"),
    choice("TYPE", &["CONN", "HANDLE"], Status, "Whether this is the connection or one of its handles"),
    count("UOWAGE", "KeelMQ's own: seconds since the unit of work began"),
    count("UOWBYTES", "KeelMQ's own: bytes that it has put or holds"),
    count("UOWGETS", "KeelMQ's own: messages that it holds, read-ahead too"),
    absent("UOWLOG"),
    absent("UOWLOGDA"),
    absent("UOWLOGTI"),
    count("UOWPUTS", "KeelMQ's own: messages that it has put"),
    choice("UOWSTATE", &["NONE", "ACTIVE", "PREPARED", "UNRESOLVED"], Status, "Whether a unit of work is open"),
    words("UOWSTDA", "Date on which the unit of work began, in UTC"),
    words("UOWSTTI", "Time at which the unit of work began, in UTC"),
];

const SERVICE: &[Word] = &["RUNNING", "STARTING", "STOPPING", "STOPPED"];

pub(super) const MANAGER_STATUS: &[Attribute] = &[
    count("BACKLOG", "Log entries, not kilobytes, that the member lacks"),
    choice("CHINIT", SERVICE, Status, "RUNNING, since the queue manager starts its own channels"),
    choice("CMDSERV", SERVICE, Status, "RUNNING, since the queue manager answers commands itself"),
    choice("CONNACTV", YES, Status, "Whether the member answers"),
    count("CONNS", "Connected sessions"),
    absent("CURRLOG"),
    choice("HASTATUS", &["NORMAL", "SYNCHRONIZING", "DISCONNECTED"], Status, "How the member is doing"),
    words("HOSTNAME", "The host of the active member"),
    absent("INSTDESC"),
    absent("INSTNAME"),
    absent("INSTPATH"),
    words("INSTANCE", "The name of the member; for TYPE(QMGR), of the active one"),
    choice("INSYNC", YES, Status, "Whether the member could take over"),
    absent("LDAPCONN"),
    absent("MEDIALOG"),
    choice("NHATYPE", &["INSTANCE", "GROUP"], Status, "INSTANCE for every member"),
    words("PROBLEM", "KeelMQ's own: why the member takes no part"),
    words("QUORUM", "The members that are in sync, and all of them, as in 3/3"),
    absent("RECLOG"),
    words("REPLADDR", "The member's address"),
    choice("ROLE", &["ACTIVE", "REPLICA", "UNKNOWN", "LEADER"], Status, "The member's part"),
    absent("STANDBY"),
    words("STARTDA", "Date on which this member became active, in UTC"),
    words("STARTTI", "Time at which this member became active, in UTC"),
    choice("STATUS", &["RUNNING", "QUIESCING", "STARTING"], Status, "State of the queue manager"),
    choice("TYPE", &["QMGR", "NATIVEHA"], Status, "Whether this is the queue manager or one of its members"),
];

pub(super) const QUEUE_STATISTICS: &[Attribute] = &[
    count("HIQDEPTH", "The highest depth since the last reset"),
    count("MSGSIN", "Messages put since the last reset"),
    count("MSGSOUT", "Messages got since the last reset"),
    count("RESETINT", "Seconds since the last reset"),
];
