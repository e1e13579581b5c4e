//! What scripts from IBM MQ have, above all those of `dmpmqcfg`, for features that KeelMQ lacks.

use keelmq_model::ObjectKind;

use crate::parameters::Parameter;
use crate::vocabulary::{NO_PROGRAMS, ObjectType};

const DEFAULTS: &str = "it only gives defaults to a type of object that KeelMQ lacks";
const QUEUED: &str = "KeelMQ takes no publish commands from a queue";

/// Every IBM queue manager has these, in use or not, so they are no reason for a script to fail.
const SYSTEM_OBJECTS: &[(&str, &str, &str)] = &[
    ("AUTHINFO", "SYSTEM.DEFAULT.AUTHINFO.CRLLDAP", DEFAULTS),
    ("AUTHINFO", "SYSTEM.DEFAULT.AUTHINFO.IDPWLDAP", DEFAULTS),
    ("AUTHINFO", "SYSTEM.DEFAULT.AUTHINFO.OCSP", DEFAULTS),
    ("CHANNEL", "SYSTEM.DEF.AMQP", DEFAULTS),
    ("CHANNEL", "SYSTEM.DEF.MQTT", DEFAULTS),
    ("COMMINFO", "SYSTEM.DEFAULT.COMMINFO.MULTICAST", DEFAULTS),
    ("SERVICE", "SYSTEM.AMQP.SERVICE", NO_PROGRAMS),
    ("SERVICE", "SYSTEM.DEFAULT.SERVICE", NO_PROGRAMS),
    ("TOPIC", "SYSTEM.BROKER.DEFAULT.STREAM", QUEUED),
    ("TOPIC", "SYSTEM.BROKER.DEFAULT.SUBPOINT", QUEUED),
];

/// Why defining this object has no meaning, if it is one of those.
pub(crate) fn system_object(verb: &str, object_type: &ObjectType, object: &Parameter) -> Option<&'static str> {
    let name = object.value().ok().filter(|_| ["ALTER", "DEFINE"].contains(&verb))?.text.trim_end();
    SYSTEM_OBJECTS.iter().find(|row| (row.0, row.1) == (object_type.keywords[0], name)).map(|row| row.2)
}

/// These types have attributes of their own, which would otherwise be taken for mistakes.
pub(crate) fn authentication(rest: &[Parameter]) -> Option<String> {
    let word = &rest.iter().find(|parameter| parameter.name() == "AUTHTYPE")?.value().ok()?.text;
    match word.as_str() {
        "IDPWLDAP" => Some(format!("AUTHTYPE({word}): users and groups come from DEFINE USER and DEFINE GROUP")),
        "CRLLDAP" | "OCSP" => Some(format!("AUTHTYPE({word}): give each member a revocation list, with --tls-crl")),
        _ => None,
    }
}

/// How a script from z/OS says that a command is for this queue manager alone.
pub(crate) fn is_local_scope(parameter: &Parameter) -> bool {
    let value = parameter.value().map(|word| word.text.trim());
    matches!((parameter.name(), value), ("CMDSCOPE", Ok("")) | ("QSGDISP", Ok("QMGR")))
}

/// What IBM MQ can display and KeelMQ cannot. Such a keyword shows nothing, so that the rest of its command works.
pub(crate) fn is_never_shown(kind: ObjectKind, parameter: &Parameter) -> bool {
    let keywords = match kind {
        ObjectKind::ChannelStatus => {
            "BUFSRCVD BUFSSENT COMPHDR COMPMSG COMPRATE COMPTIME CURLUWID CURSHCNV EXITTIME HBINT JOBNAME KAINT LOCLADDR \
             LSTLUWID MAXSHCNV MCASTAT MONCHL NETTIME NPMSPEED RPRODUCT RVERSION SECPROT SSLCERTI SSLCIPH SSLKEYDA \
             SSLKEYTI SSLPEER SSLRKEYS STATCHL STOPREQ XBATCHSZ XQTIME"
        }
        ObjectKind::QueueStatus => "APPLDESC ASTATE INQUIRE MEDIALOG PID QMURID SET TID URID URTYPE",
        ObjectKind::Connection => "APPLDESC ASTATE CLIENTID CONNTAG EXTURID PID QMURID TID UOWLOG UOWLOGDA UOWLOGTI",
        ObjectKind::ManagerStatus => "ARCHLOG CURRLOG INSTDESC INSTNAME INSTPATH LDAPCONN LOGPATH MEDIALOG RECLOG",
        // It is always shown so.
        ObjectKind::Subscription => {
            return parameter.name() == "DISTYPE" && parameter.value().is_ok_and(|word| word.text == "RESOLVED");
        }
        _ => return false,
    };
    parameter.values.is_empty() && keywords.split(' ').any(|keyword| keyword == parameter.name())
}
