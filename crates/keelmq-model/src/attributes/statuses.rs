//! What is only displayed.

use super::channels::{CHLTYPE, COMPMSG, CONNAME, MCAUSER, XMITQ};
use super::rows::*;

const CHANNEL: Attribute = text("CHANNEL", 20, Status, "The channel that leads there");
const QMID: Attribute = text("QMID", 68, Status, "Identity of the queue manager");
#[rustfmt::skip]
const STATUS: Attribute = choice("STATUS", &[
    "INACTIVE", "BINDING", "INITIALIZING", "PAUSED", "REQUESTING", "RETRYING", "RUNNING", "STARTING", "STOPPED",
    "STOPPING", "SWITCHING",
], Status, "State of the channel");

pub(super) const fn words(keyword: Word, about: Word) -> Attribute {
    text(keyword, 1024, Status, about)
}

pub(super) const CHANNEL_STATUS: &[Attribute] = &[
    count("BATCHES", "Batches since it started"),
    count("BATCHSZ", "Most messages in a batch, as agreed"),
    count("BYTSRCVD", "Bytes received since it started"),
    count("BYTSSENT", "Bytes sent since it started"),
    CHLTYPE,
    words("CHSTADA", "Date on which it started, in UTC"),
    words("CHSTATI", "Time at which it started, in UTC"),
    COMPMSG,
    CONNAME,
    count("CURMSGS", "Messages in batches that are not yet confirmed"),
    flag("CURRENT", true, Status, "This is current status"),
    count("CURSEQNO", "Sequence number of the last message"),
    choice("INDOUBT", NO, Status, "Whether a batch is not yet confirmed"),
    count("LONGRTS", "Long attempts that are left"),
    words("LSTMSGDA", "Date of the last message, in UTC"),
    words("LSTMSGTI", "Time of the last message, in UTC"),
    count("LSTSEQNO", "Sequence number of the last confirmed message"),
    count("MAXMSGL", "Longest message, as agreed"),
    MCAUSER,
    count("MSGS", "Messages since it started"),
    words("PROBLEM", "KeelMQ's own: why it is not running"),
    words("RAPPLTAG", "The application at the other end"),
    name("RQMNAME", Status, "The queue manager at the other end"),
    flag("SAVED", false, Status, "This is saved status"),
    count("SHORTRTS", "Short attempts that are left"),
    STATUS,
    choice("STOPREQ", NO, Status, "Whether it has been told to stop"),
    words("SUBSTATE", "What it is doing"),
    XMITQ,
    count("XQMSGSA", "Messages that wait for it"),
];

/// What a repository knows of everything in it.
pub(super) const KNOWN: &[Attribute] = &[
    words("CLUSDATE", "Date on which this queue manager heard of it, in UTC"),
    CLUSTER,
    words("CLUSTIME", "Time at which this queue manager heard of it, in UTC"),
    QMID,
];

pub(super) const HOSTED: &[Attribute] = &[name("CLUSQMGR", Status, "The queue manager that has it")];

pub(super) const CLUSTER_QUEUE_MANAGER: &[Attribute] = &[
    CHANNEL,
    choice("DEFTYPE", &["CLUSSDRA", "CLUSSDRB", "CLUSSDR", "CLUSRCVR"], Status, "How the channel was defined"),
    choice("QMTYPE", &["NORMAL", "REPOS"], Status, "Whether it is a full repository"),
    STATUS,
    choice("SUSPEND", NO, Status, "Whether it is suspended"),
    XMITQ,
];

pub(super) const CLUSTER_QUEUE: &[Attribute] =
    &[choice("CLUSQT", &["QLOCAL", "QALIAS", "QREMOTE", "QMGR"], Status, "The type of queue where it is")];

pub(super) const APPLICATION_TYPES: &[Word] = &["APPL", "QMGR", "LOCAL"];

pub(super) const APPLICATION_STATUS: &[Attribute] = &[
    choice("ACTIVE", YES, Status, "Whether the queue manager is in touch"),
    choice("BALANCED", &["YES", "NO", "NOTAPPLIC", "UNKNOWN"], Status, "Whether the instances are spread evenly"),
    choice("BALSTATE", &["OK", "HIGH", "LOW", "NOTAPPLIC", "UNKNOWN"], Status, "The queue manager's share"),
    CLUSTER,
    count("CONNS", "Sessions of the instance"),
    words("CONNTAG", "Identity of the instance"),
    count("COUNT", "Instances"),
    words("IMMREASN", "Why the instance cannot move"),
    choice("MOVABLE", YES, Status, "Whether the instance can move"),
    count("MOVCOUNT", "Instances that can move"),
    name("QMNAME", Status, "The queue manager"),
    choice("TYPE", APPLICATION_TYPES, Status, "Whether this is the whole, one queue manager or one instance"),
];

pub(super) const TOPIC_TYPES: &[Word] = &["TOPIC", "SUB", "PUB"];

pub(super) const TOPIC_STATUS: &[Attribute] = &[
    name("ADMIN", Status, "The topic object that has this string"),
    words("LPUBDATE", "Date of the publisher's last publication, in UTC"),
    words("LPUBTIME", "Time of the publisher's last publication, in UTC"),
    count("NUMPUBS", "The publisher's publications"),
    count("PUBCOUNT", "Sessions that have it open for publishing"),
    choice("TYPE", TOPIC_TYPES, Status, "Whether this is the topic, a subscriber or a publisher"),
    choice("RETAINED", NO, Status, "Whether there is a retained publication"),
    count("SUBCOUNT", "Subscriptions"),
];

pub(super) const SUBSCRIPTION_STATUS: &[Attribute] = &[
    words("ACTCONN", "The connection that has it open: its EXTCONN, then its CONN"),
    words("LMSGDATE", "Date of the last publication delivered, in UTC"),
    words("LMSGTIME", "Time of the last publication delivered, in UTC"),
    count("NUMMSGS", "Publications delivered"),
    words("RESMDATE", "Date on which an application last took hold of it, in UTC"),
    words("RESMTIME", "Time at which an application last took hold of it, in UTC"),
    words("SUBUSER", "The user that owns it"),
];

pub(super) const ROUTE: &[Attribute] = &[
    CHANNEL,
    choice("CHOSEN", NO, Status, "Whether the next put would go this way"),
    words("REASON", "Why it was chosen, or which step removed it"),
    name("RNAME", Status, "The queue's name where it is"),
    name("RQMNAME", Status, "The queue manager that has the queue"),
    STATUS,
    XMITQ,
];
