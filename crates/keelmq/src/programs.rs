//! IBM MQ's programs, which the binary is when it is called by one of their names.

pub(crate) mod authority;
pub(crate) mod dspmq;

use std::ffi::OsString;
use std::path::Path;

use keelmq_access::ObjectType;

/// Of the control commands.
const EXIT_BAD_ARGUMENTS: u8 = 36;
const EXIT_UNEXPECTED: u8 = 71;
const EXIT_UNKNOWN_QUEUE_MANAGER: u8 = 72;
const UNKNOWN_QUEUE_MANAGER: &str = "AMQ7048E: The queue manager name is either not valid or not known.";

const NAMES: [&str; 5] = ["dmpmqcfg", "dspmq", "dspmqaut", "runmqsc", "setmqaut"];
pub(crate) const TYPES: &str =
    "authinfo, channel, clntconn, comminfo, listener, namelist, process, qmgr, queue, rqmname, service or topic";

/// The command line, with such a name as its subcommand.
pub(crate) fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let called = arguments.first().and_then(|path| Path::new(path).file_name());
    if let Some(name) = NAMES.into_iter().find(|name| called.is_some_and(|called| called == *name)) {
        arguments.splice(..1, ["keelmq".into(), name.into()]);
    }
    if arguments.get(1).is_some_and(|name| name == "setmqaut") {
        // Otherwise -put would be -p with the value ut.
        let authorities: Vec<_> = arguments.extract_if(2.., |word| authority::is_change(word)).collect();
        arguments.push("--".into());
        arguments.extend(authorities);
    }
    arguments
}

/// The exit codes for bad arguments and for a failure, where IBM's program has its own.
pub(crate) fn exit_codes(arguments: &[OsString]) -> Option<[u8; 2]> {
    match arguments.get(1)?.to_str()? {
        "mqsc" | "runmqsc" => Some([keelmq_mqsc::EXIT_COULD_NOT_RUN; 2]),
        "dspmq" | "dspmqaut" | "setmqaut" => Some([EXIT_BAD_ARGUMENTS, EXIT_UNEXPECTED]),
        _ => None,
    }
}

/// The value of a `-t`.
pub(crate) fn object_type(word: &str) -> Option<ObjectType> {
    ObjectType::from_word(match word.to_ascii_uppercase().as_str() {
        "CHL" => "CHANNEL",
        "CLCN" => "CLNTCONN",
        "LSTR" => "LISTENER",
        "NL" => "NAMELIST",
        "PRCS" => "PROCESS",
        "Q" => "QUEUE",
        "SRVC" => "SERVICE",
        "TOP" => "TOPIC",
        word => word,
    })
}
