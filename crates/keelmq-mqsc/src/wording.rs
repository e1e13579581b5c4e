//! The message id and text of each success and refusal. Ids that start with KMQ are KeelMQ's own.

use keelmq_model::ObjectKind::{self, *};
use keelmq_model::{Command, Namespace, Reason, Refusal, Verb};

use crate::layout::sentence;

/// For what `runmqsc` never has to say.
pub(crate) const NOTICE: &str = "KMQ0001I";
pub(crate) const NOT_AVAILABLE: &str = "AMQ8146E";
pub(crate) const NO_QUEUE_MANAGER: &str = "AMQ8118E";

/// It starts with the words that scripts look for, where `runmqsc` has any, and goes on with the cause.
pub(crate) fn refused(command: Option<&Command>, refusal: &Refusal) -> (&'static str, String) {
    let pings_partner = command.is_some_and(|command| command.verb() == Verb::Ping && command.kind().is_channel());
    // What is missing may be another object, such as that of LIKE.
    let name = command.map(|command| format!(" {}", command.name)).filter(|name| refusal.detail.ends_with(name));
    let not_found = format!("KeelMQ object{} not found. ", name.unwrap_or_default());
    let (id, start) = match refusal.reason() {
        Reason::UNKNOWN_OBJECT_NAME | Reason::UNKNOWN_CHANNEL_NAME => ("AMQ8147E", not_found.as_str()),
        Reason::OBJECT_ALREADY_EXISTS => ("AMQ8150E", "KeelMQ object already exists. "),
        Reason::CHLAUTH_ALREADY_EXISTS => ("AMQ8883E", "Channel authentication record already exists. "),
        Reason::CHLAUTH_NOT_FOUND => ("AMQ8884E", "Channel authentication record not found. "),
        Reason::OBJECT_WRONG_TYPE => ("AMQ8151E", "KeelMQ object has wrong type. "),
        Reason::CHL_STATUS_NOT_FOUND => ("AMQ8420I", "Channel Status not found. "),
        Reason::OBJECT_IN_USE | Reason::SUBSCRIPTION_IN_USE => ("AMQ8148E", "KeelMQ object in use. "),
        Reason::Q_NOT_EMPTY => ("AMQ8143E", "KeelMQ queue not empty. "),
        Reason::NOT_AUTHORIZED => ("AMQ8135E", "Not authorized. "),
        Reason::ATTR_VALUE_ERROR => ("AMQ8425E", "Attribute value error. "),
        Reason::FILTER_ERROR => ("AMQ8569E", "Error in filter specification. "),
        Reason::NO_MSG_AVAILABLE => ("AMQ8416E", "MQSC timed out waiting for a response from the command server. "),
        Reason::HOST_NOT_AVAILABLE | Reason::Q_MGR_NOT_AVAILABLE | Reason::Q_MGR_NAME_ERROR if pings_partner => {
            ("AMQ9202E", "Remote host not available. ")
        }
        Reason::Q_MGR_NAME_ERROR => (NO_QUEUE_MANAGER, "KeelMQ queue manager does not exist. "),
        Reason::CONNECTION_BROKEN
        | Reason::HCONN_ERROR
        | Reason::HOST_NOT_AVAILABLE
        | Reason::Q_MGR_NOT_AVAILABLE
        | Reason::RECONNECT_TIMED_OUT => (NOT_AVAILABLE, "KeelMQ queue manager not available. "),
        _ => ("AMQ8101E", ""),
    };
    (id, format!("{start}{}", sentence(&refusal.to_string())))
}

/// What a command other than DISPLAY answers.
pub(crate) fn done(verb: Verb, kind: ObjectKind) -> (&'static str, String) {
    let (id, text) = match (verb, kind) {
        (Verb::Alter, QueueManager) => ("AMQ8005I", "KeelMQ queue manager changed"),
        (Verb::Clear, LocalQueue) => ("AMQ8022I", "KeelMQ queue cleared"),
        (Verb::Clear, _) => ("KMQ0002I", "KeelMQ topic string cleared"),
        (Verb::Start, _) => ("AMQ8018I", "Start KeelMQ channel accepted"),
        (Verb::Stop, Connection) => ("AMQ8457I", "KeelMQ connection stopped"),
        (Verb::Stop, _) => ("AMQ8019I", "Stop KeelMQ channel accepted"),
        (Verb::Ping, QueueManager) => ("AMQ8415I", "Ping KeelMQ Queue Manager command complete"),
        (Verb::Ping, _) => ("AMQ8020I", "Ping KeelMQ channel complete"),
        (Verb::Reset, QueueManager) => ("AMQ8649I", "Reset KeelMQ Queue Manager accepted"),
        (Verb::Reset, Cluster) => ("AMQ8559I", "RESET CLUSTER accepted"),
        (Verb::Reset, _) => ("AMQ8023I", "KeelMQ channel reset"),
        (Verb::Resolve, _) => ("AMQ8025I", "KeelMQ channel resolved"),
        (Verb::Suspend, _) => ("AMQ8557I", "SUSPEND QUEUE MANAGER accepted"),
        (Verb::Resume, _) => ("AMQ8556I", "RESUME QUEUE MANAGER accepted"),
        (Verb::Refresh, Security) => ("AMQ8560I", "KeelMQ security cache refreshed; changes take effect without this"),
        (Verb::Refresh, _) => ("AMQ8558I", "REFRESH CLUSTER accepted"),
        (Verb::Set, ChannelRule) => ("AMQ8877I", "KeelMQ channel authentication record set"),
        (Verb::Set, _) => ("AMQ8862I", "KeelMQ authority record set"),
        (Verb::Define | Verb::Alter | Verb::Delete | Verb::Display | Verb::Unspecified, _) => {
            return defined(verb, kind);
        }
    };
    (id, text.into())
}

fn defined(verb: Verb, kind: ObjectKind) -> (&'static str, String) {
    let (family, [created, changed, deleted]) = match kind.namespace() {
        Some(Namespace::Queue) | None => (Queue, ["AMQ8006I", "AMQ8008I", "AMQ8007I"]),
        Some(Namespace::Channel | Namespace::ClientChannel) => (Channel, ["AMQ8014I", "AMQ8016I", "AMQ8015I"]),
        Some(Namespace::Namelist) => (kind, ["AMQ8552I", "AMQ8551I", "AMQ8553I"]),
        Some(Namespace::Process) => (kind, ["AMQ8010I", "AMQ8012I", "AMQ8011I"]),
        Some(Namespace::Topic) => (kind, ["AMQ8690I", "AMQ8691I", "AMQ8692I"]),
        Some(Namespace::Subscription) => (kind, ["AMQ8094I", "AMQ8098I", "AMQ8095I"]),
        Some(Namespace::AuthInfo) => (kind, ["AMQ8563I", "AMQ8567I", "AMQ8564I"]),
        Some(Namespace::AuthorityRecord | Namespace::ChannelRule) => (kind, ["AMQ8862I", "AMQ8862I", "AMQ8863I"]),
        Some(Namespace::ApplicationPolicy) => (kind, ["KMQ0060I", "KMQ0061I", "KMQ0062I"]),
        Some(Namespace::User | Namespace::Group) => (kind, ["KMQ0004I", "KMQ0005I", "KMQ0006I"]),
    };
    let (id, participle) = match verb {
        Verb::Define => (created, "created"),
        Verb::Delete => (deleted, "deleted"),
        _ => (changed, "changed"),
    };
    (id, format!("KeelMQ {} {participle}", family.noun()))
}

/// The id and text above a displayed object, and the keyword that its name is shown with.
pub(crate) fn heading(kind: ObjectKind) -> (&'static str, &'static str, &'static str) {
    match kind {
        QueueManager => ("AMQ8408I", "Display Queue Manager details", "QMNAME"),
        Namelist => ("AMQ8550I", "Display namelist details", "NAMELIST"),
        Process => ("AMQ8407I", "Display Process details", "PROCESS"),
        Topic | ClusterTopic => ("AMQ8633I", "Display topic details", "TOPIC"),
        Subscription => ("AMQ8096I", "KeelMQ subscription inquired", "SUB"),
        ChannelStatus => ("AMQ8417I", "Display Channel Status details", "CHANNEL"),
        ClusterQueueManager => ("AMQ8441I", "Display Cluster Queue Manager details", "CLUSQMGR"),
        ApplicationStatus => ("AMQ8932I", "Display application status details", "APPLNAME"),
        TopicStatus => ("AMQ8754I", "Display topic status details", "TOPICSTR"),
        SubscriptionStatus => ("AMQ8099I", "KeelMQ subscription status inquired", "SUB"),
        QueueStatus => ("AMQ8450I", "Display queue status details", "QUEUE"),
        Connection => ("AMQ8276I", "Display Connection details", "CONN"),
        ManagerStatus => ("AMQ8705I", "Display Queue Manager Status Details", "QMNAME"),
        QueueStatistics => ("KMQ0040I", "Queue statistics reset", "QSTATS"),
        Route => ("KMQ0003I", "Display route details", "QUEUE"),
        User => ("KMQ0007I", "Display user details", "USER"),
        ApplicationPolicy => ("KMQ0063I", "Display application policy details", "APPLPOL"),
        QueueActivity => ("KMQ0064I", "Display queue activity", "QUEUE"),
        ChannelActivity => ("KMQ0065I", "Display channel activity", "CHANNEL"),
        Group => ("KMQ0008I", "Display group details", "GROUP"),
        AuthInfo => ("AMQ8566I", "Display authentication information details", "AUTHINFO"),
        ChannelRule => ("AMQ8878I", "Display channel authentication record details", "CHLAUTH"),
        AuthorityRecord => ("AMQ8864I", "Display authority record details", "PROFILE"),
        EntityAuthority => ("AMQ8866I", "Display entity authority details", "OBJNAME"),
        _ if kind.is_channel() => ("AMQ8414I", "Display Channel details", "CHANNEL"),
        _ => ("AMQ8409I", "Display Queue details", "QUEUE"),
    }
}
