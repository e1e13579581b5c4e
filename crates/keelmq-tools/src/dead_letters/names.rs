//! IBM's symbolic names for the numbers that a rule can match.

use keelmq_content::describe::FEEDBACK;
use keelmq_model::Reason;

#[rustfmt::skip]
const OTHERS: &[(&str, u32)] = &[
    ("MQMT_REQUEST", 1), ("MQMT_REPLY", 2), ("MQMT_REPORT", 4), ("MQMT_DATAGRAM", 8),
    ("MQPER_NOT_PERSISTENT", 0), ("MQPER_PERSISTENT", 1),
    ("MQAT_NO_CONTEXT", 0), ("MQAT_CICS", 1), ("MQAT_MVS", 2), ("MQAT_OS390", 2), ("MQAT_ZOS", 2), ("MQAT_IMS", 3),
    ("MQAT_OS2", 4), ("MQAT_DOS", 5), ("MQAT_AIX", 6), ("MQAT_UNIX", 6), ("MQAT_DEFAULT", 6), ("MQAT_QMGR", 7),
    ("MQAT_OS400", 8), ("MQAT_WINDOWS", 9), ("MQAT_CICS_VSE", 10), ("MQAT_WINDOWS_NT", 11), ("MQAT_VMS", 12),
    ("MQAT_NSK", 13), ("MQAT_IMS_BRIDGE", 19), ("MQAT_XCF", 20), ("MQAT_CICS_BRIDGE", 21), ("MQAT_NOTES_AGENT", 22),
    ("MQAT_USER", 25), ("MQAT_BROKER", 26), ("MQAT_QMGR_PUBLISH", 26), ("MQAT_JAVA", 28), ("MQAT_DQM", 29),
    ("MQAT_CHANNEL_INITIATOR", 30),
    // KeelMQ never gives these reasons, but tables that were written for IBM MQ name them.
    ("MQRC_NONE", 0), ("MQRC_PERSISTENCE_ERROR", 2047), ("MQRC_PERSISTENT_NOT_ALLOWED", 2048), ("MQRC_Q_TYPE_ERROR", 2057),
    ("MQRC_SECURITY_ERROR", 2063), ("MQRC_STORAGE_NOT_AVAILABLE", 2071), ("MQRC_UNKNOWN_OBJECT_Q_MGR", 2086),
    ("MQRC_XMIT_Q_TYPE_ERROR", 2091), ("MQRC_OBJECT_DAMAGED", 2101), ("MQRC_CONVERTED_MSG_TOO_BIG", 2120),
    ("MQRC_Q_MGR_STOPPING", 2162), ("MQRC_PAGESET_FULL", 2192), ("MQRC_STORAGE_MEDIUM_FULL", 2192),
    ("MQRC_PAGESET_ERROR", 2193), ("MQRC_UNKNOWN_DEF_XMIT_Q", 2197), ("MQRC_RFH_ERROR", 2334),
];

/// A number, or a name in capitals that starts with one of these prefixes.
pub(super) fn number(text: &str, prefixes: &[&str]) -> Result<u32, String> {
    if let Ok(number) = text.parse() {
        return Ok(number);
    }
    let reasons = Reason::TABLE.iter().map(|(reason, name, _)| (format!("MQRC_{name}"), reason.0));
    let names = reasons.chain(FEEDBACK.iter().chain(OTHERS).map(|(name, number)| ((*name).to_owned(), *number)));
    let names: Vec<_> = names.filter(|(name, _)| prefixes.iter().any(|prefix| name.starts_with(prefix))).collect();
    names.iter().find(|(name, _)| name == text).map(|(_, number)| *number).ok_or_else(|| {
        let hint = near_miss(text, names.iter().map(|(name, _)| name.as_str()));
        let names =
            if prefixes.is_empty() { String::new() } else { format!(" or a known {} name", prefixes.join(" or ")) };
        format!("{text:?} is not a number{names}{hint}")
    })
}

/// Such as `2053`, `MQRC_Q_FULL` or `q_full`.
pub fn parse_reason(text: &str) -> Result<u32, String> {
    let (text, prefixes) = (text.to_ascii_uppercase(), ["MQRC_", "MQFB_"]);
    number(&format!("MQRC_{text}"), &prefixes).or_else(|_| number(&text, &prefixes))
}

/// Blank, or a suggestion to end an error with.
pub(super) fn near_miss<'a>(text: &str, known: impl Iterator<Item = &'a str>) -> String {
    let nearest = known.map(|name| (strsim::damerau_levenshtein(text, name), name)).min();
    nearest.filter(|(distance, _)| *distance <= 2).map_or(String::new(), |(_, name)| format!("; did you mean {name}?"))
}
