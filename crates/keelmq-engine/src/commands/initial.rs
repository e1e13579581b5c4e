//! The objects that a queue manager starts with.

use keelmq_model::attributes::{
    self, BASE_TOPIC, CHANNEL_INITIATION_QUEUE, CLUSTER_TRANSMIT_QUEUE, COMMAND_QUEUE, DEAD_LETTER_QUEUE, DELAY_QUEUE,
    FILE_STATE_QUEUE, MQSC_REPLY_MODEL, Setting, TOOL_STATE_QUEUE,
};
use keelmq_model::{ADMINISTRATORS, Object, ObjectKind, PARTNERS, limits};

/// Each takes about 150 bytes of every member's memory while it waits.
const MOST_DELAYED: u64 = 1_000_000;
/// Events and records that nobody reads must not fill the disk.
const MONITORING_QUEUES: [&str; 7] = [
    attributes::MANAGER_EVENT_QUEUE,
    attributes::PERFORMANCE_EVENT_QUEUE,
    attributes::CHANNEL_EVENT_QUEUE,
    attributes::CONFIGURATION_EVENT_QUEUE,
    attributes::COMMAND_EVENT_QUEUE,
    attributes::STATISTICS_QUEUE,
    attributes::ACCOUNTING_QUEUE,
];
const WEEK_IN_TENTHS: u64 = 7 * 86_400 * 10;
const DURABLE_MODEL: &str = "SYSTEM.DURABLE.MODEL.QUEUE";
const NON_DURABLE_MODEL: &str = "SYSTEM.NDURABLE.MODEL.QUEUE";

/// What a new queue manager has, starting with itself.
pub(crate) fn initial_objects(queue_manager: &str, now_ms: u64) -> Vec<Object> {
    let new = |kind, name| new_object(kind, name, now_ms);
    // These take messages that were meant for other queues, of any size.
    let roomy = |kind, name| new(kind, name).with("MAXMSGL", limits::MESSAGE_BYTES as u64);
    let mut base_topic = new(ObjectKind::Topic, BASE_TOPIC);
    complete_base_topic(&mut base_topic);
    let mut objects = vec![new(ObjectKind::QueueManager, queue_manager)];
    objects.extend(ObjectKind::all().filter_map(|kind| Some(new(kind, kind.template()?))));
    objects.extend([
        roomy(ObjectKind::LocalQueue, DEAD_LETTER_QUEUE),
        roomy(ObjectKind::LocalQueue, CLUSTER_TRANSMIT_QUEUE).with("USAGE", "XMITQ"),
        roomy(ObjectKind::LocalQueue, DELAY_QUEUE).with("USAGE", "XMITQ").with("MAXDEPTH", MOST_DELAYED),
        new(ObjectKind::LocalQueue, CHANNEL_INITIATION_QUEUE),
        new(ObjectKind::LocalQueue, "SYSTEM.DEFAULT.INITIATION.QUEUE"),
        new(ObjectKind::LocalQueue, FILE_STATE_QUEUE),
        new(ObjectKind::LocalQueue, TOOL_STATE_QUEUE),
        roomy(ObjectKind::ModelQueue, DURABLE_MODEL).with("DEFTYPE", "PERMDYN"),
        roomy(ObjectKind::ModelQueue, NON_DURABLE_MODEL).with("DEFTYPE", "PERMDYN"),
        base_topic,
        new(ObjectKind::Group, ADMINISTRATORS).with("DESCR", "Administrators"),
        new(ObjectKind::Group, PARTNERS).with("DESCR", "Every partner queue manager"),
    ]);
    let bounded = |name| new(ObjectKind::LocalQueue, name).with("MAXDEPTH", 3000_u64).with("MAXFSIZE", 64_u64);
    objects.extend(MONITORING_QUEUES.map(|name| bounded(name).with("CAPEXPRY", WEEK_IN_TENTHS)));
    objects.extend([bounded(COMMAND_QUEUE).with("MAXMSGL", 65_536_u64), new(ObjectKind::ModelQueue, MQSC_REPLY_MODEL)]);
    objects
}

pub(super) fn new_object(kind: ObjectKind, name: &str, now_ms: u64) -> Object {
    Object { created_ms: now_ms, altered_ms: now_ms, ..Object::new(kind, name) }
}

/// The root of the topic tree has no parent, so `ASPARENT` there means the value that it started with.
pub(super) fn complete_base_topic(object: &mut Object) {
    use Setting::{Integer, Text};
    const ROOT: &[(&str, Setting)] = &[
        ("CAPEXPRY", Text("NOLIMIT")),
        ("DEFPRESP", Text("SYNC")),
        ("DEFPRTY", Integer(0)),
        ("DEFPSIST", Text("YES")),
        ("DURSUB", Text("YES")),
        ("MCAST", Text("DISABLED")),
        ("MDURMDL", Text(DURABLE_MODEL)),
        ("MNDURMDL", Text(NON_DURABLE_MODEL)),
        ("NPMSGDLV", Text("ALLDUR")),
        ("PMSGDLV", Text("ALLDUR")),
        ("PUB", Text("ENABLED")),
        ("PUBSCOPE", Text("ALL")),
        ("SUB", Text("ENABLED")),
        ("SUBSCOPE", Text("ALL")),
        ("USEDLQ", Text("YES")),
    ];
    if object.kind() == ObjectKind::Topic && object.name == BASE_TOPIC {
        for &(keyword, setting) in ROOT {
            object.attributes.entry(keyword.into()).or_insert(setting.into());
        }
    }
}
