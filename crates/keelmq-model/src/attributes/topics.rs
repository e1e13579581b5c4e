//! Topics and subscriptions.

use super::rows::*;
use crate::limits::TOPIC_BYTES;

const ALLOWED: &[Word] = &["ASPARENT", "ENABLED", "DISABLED"];
const ANSWER: &[Word] = &["ASPARENT", "YES", "NO"];
const DELIVERY: &[Word] = &["ASPARENT", "ALL", "ALLDUR", "ALLAVAIL"];
const SCOPE: &[Word] = &["ASPARENT", "QMGR", "ALL"];
const ASPARENT: (Word, i64) = ("ASPARENT", -1);

const MULTICAST: Standing = NoMeaning("KeelMQ has no multicast");
const CONTEXT: Standing = Unsupported("a publication keeps its publisher's context");
const NO_TOKEN: Word = "0000000000000000000000000000000000000000000000000000000000000000";

#[rustfmt::skip]
pub(super) const TOPIC: &[Attribute] = &[
    worded("CAPEXPRY", [1, MOST], &[ASPARENT, ("NOLIMIT", i64::MAX)], Enforced,
        "Longest lifetime of a publication, in tenths of a second"),
    choice("CLROUTE", &["DIRECT", "TOPICHOST"], NoMeaning("publications go straight to where the subscribers are"),
        "How publications cross the cluster"),
    CLUSTER,
    name("COMMINFO", MULTICAST, "Multicast settings"),
    CUSTOM_TEXT,
    choice("DEFPRESP", &["ASPARENT", "SYNC", "ASYNC"], CLIENT, "Whether a publish waits for its outcome"),
    worded("DEFPRTY", [0, 9], &[ASPARENT], Enforced, "Priority of a publication that names none"),
    choice("DEFPSIST", ANSWER, Enforced, "Persistence field of a publication that sets none"),
    choice("DURSUB", ANSWER, Enforced, "Whether durable subscriptions are allowed"),
    choice("MCAST", ALLOWED, MULTICAST, "Whether multicast is allowed"),
    name("MDURMDL", Enforced, "Model of the queues of managed durable subscriptions; blank is as the parent"),
    name("MNDURMDL", Enforced, "Model of the queues of other managed subscriptions; blank is as the parent"),
    choice("NPMSGDLV", DELIVERY, Enforced, "Which subscribers must get a non-persistent publication"),
    choice("PMSGDLV", DELIVERY, Enforced, "Which subscribers must get a persistent publication"),
    choice("PROXYSUB", &["FIRSTUSE", "FORCE"], NoMeaning("a subscription is made known when it is made"),
        "When other queue managers hear of subscriptions"),
    choice("PUB", ALLOWED, Enforced, "Whether publishing is allowed"),
    choice("PUBSCOPE", SCOPE, Enforced, "Whether publications leave this queue manager"),
    choice("SUB", ALLOWED, Enforced, "Whether subscribing is allowed"),
    choice("SUBSCOPE", SCOPE, Enforced, "Whether subscriptions get publications from other queue managers"),
    TOPICSTR,
    choice("TYPE", &["LOCAL", "CLUSTER"], Status, "The type of topic"),
    choice("USEDLQ", ANSWER, Enforced, "Whether a publication that cannot be delivered is dead-lettered"),
    choice("WILDCARD", &["PASSTHRU", "BLOCK"], Enforced, "Whether wildcards above this topic reach it"),
];

const TOPICSTR: Attribute = text("TOPICSTR", TOPIC_BYTES, Enforced, "The topic string");

/// What a subscription and its status both have.
pub(super) const SUBSCRIBED: &[Attribute] = &[
    choice("DURABLE", YES, Status, "Whether it outlives its session"),
    text("SUBID", 48, Status, "The subscription's id, in hexadecimal"),
    choice("SUBTYPE", &["ADMIN", "API", "PROXY"], Status, "What made it"),
    TOPICSTR,
];

#[rustfmt::skip]
pub(super) const SUBSCRIPTION: &[Attribute] = &[
    ALTDATE,
    ALTTIME,
    CRDATE,
    CRTIME,
    name("DEST", Enforced, "The queue that gets the publications"),
    choice("DESTCLAS", &["PROVIDED", "MANAGED"], Enforced, "Whether DEST names the queue, or one is made"),
    text("DESTCORL", 48, Enforced, "Correlation id of the publications, in hexadecimal"),
    name("DESTQMGR", Enforced, "The queue manager that has DEST"),
    worded("EXPIRY", [0, MOST], &[("UNLIMITED", i64::MAX)], Enforced, "Its lifetime, in tenths of a second"),
    choice("PSPROP", &["MSGPROP", "NONE", "COMPAT", "RFH2"], Enforced, "How the topic is added to a publication"),
    with(Setting::Text(NO_TOKEN), text("PUBACCT", 64, NoMeaning("a publication keeps its publisher's token"),
        "Accounting token of the publications")),
    text("PUBAPPID", 32, CONTEXT, "Identity data of the publications"),
    worded("PUBPRTY", [0, 9], &[("ASPUB", -3), ("ASQDEF", -1)], Enforced, "Priority of the publications"),
    choice("REQONLY", NO, Enforced, "Whether it gets only the retained publications that it asks for"),
    text("SELECTOR", TOPIC_BYTES, Enforced, "The selector that publications must pass"),
    integer("SUBLEVEL", [0, 9], 1, Unsupported("publications cannot be intercepted"), "Level of interception"),
    choice("SUBSCOPE", &["ALL", "QMGR"], Enforced, "Whether it gets publications from other queue managers"),
    text("SUBUSER", 1024, Enforced, "The user that owns it"),
    name("TOPICOBJ", Enforced, "The topic object whose string comes before TOPICSTR"),
    text("USERDATA", TOPIC_BYTES, Enforced, "Text that is added to each publication, as a property"),
    choice("VARUSER", &["ANY", "FIXED"], Enforced, "Whether another user may take it over"),
    choice("WSCHEMA", &["TOPIC", "CHAR"], Enforced, "The scheme of wildcards"),
];
