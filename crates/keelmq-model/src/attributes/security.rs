//! Users, groups, and the records that say who may do what.

use super::rows::*;

/// In the order in which they are shown. The last four stand for several, or for none.
#[rustfmt::skip]
pub const AUTHORITIES: &[Word] = &[
    "ALTUSR", "BROWSE", "CHG", "CLR", "CONNECT", "CRT", "DLT", "DSP", "GET", "INQ", "PUT", "PASSALL", "PASSID", "SET",
    "SETALL", "SETID", "SUB", "RESUME", "PUB", "SYSTEM", "CTRL", "CTRLX", "ALL", "ALLADM", "ALLMQI", "NONE",
];
#[rustfmt::skip]
const OBJECT_TYPES: &[Word] = &[
    "ALL", "AUTHINFO", "CHANNEL", "CLNTCONN", "COMMINFO", "LISTENER", "NAMELIST", "PROCESS", "QMGR", "QUEUE", "RQMNAME",
    "SERVICE", "TOPIC",
];
const RULE_TYPES: &[Word] = &["ALL", "ADDRESSMAP", "BLOCKADDR", "BLOCKUSER", "QMGRMAP", "SSLPEERMAP", "USERMAP"];
const CHECKS: &[Word] = &["OPTIONAL", "NONE", "REQUIRED", "REQDADM"];

/// Whether an attribute's value must be kept out of logs, echoes and errors.
pub fn is_secret(keyword: &str) -> bool {
    SECRETS.contains(&keyword)
}

pub const SECRETS: &[Word] = &["PASSWORD", "PWHASH", "LDAPPWD", "KEYRPWD", "INITKEY", "SSLCRYP"];

const fn items(keyword: Word, most: usize, about: Word) -> Attribute {
    row(keyword, Type::Items { most }, Setting::Text(""), Enforced, about)
}

const fn authorities(keyword: Word, about: Word) -> Attribute {
    row(keyword, Type::List { words: AUTHORITIES, most: AUTHORITIES.len() }, Setting::Text("NONE"), Enforced, about)
}

#[rustfmt::skip]
pub(super) const USER: &[Attribute] = &[
    items("GROUPS", 64, "The groups that it is in; those in mqm are administrators"),
    integer("MAXHANDS", [0, MOST], MOST, Enforced, "Most open handles, over all its sessions"),
    integer("MAXINST", [0, MOST], MOST, Enforced, "Most sessions"),
    integer("MAXUBYTE", [0, 1 << 50], 1 << 40, Enforced, "Most bytes of uncommitted puts, over all its sessions"),
    integer("MAXUMSGS", [0, MOST], MOST, Enforced, "Most uncommitted messages, over all its sessions"),
    text("PASSWORD", 256, Enforced, "Sets PWHASH, and is never stored; blank means that no password signs in"),
    text("PWHASH", 256, Enforced, "The password's argon2id hash, shown only to an administrator who names it"),
    text("SSLPEER", 1024, Enforced, "What else a certificate whose CN is this user must have"),
];

#[rustfmt::skip]
pub(super) const AUTHENTICATION: &[Attribute] = &[
    choice("ADOPTCTX", YES, Enforced, "Whether the user of a password prevails over the channel's MCAUSER"),
    choice("AUTHENMD", &["OS", "PAM"], Unsupported("passwords are those of USER objects"), "What checks passwords"),
    choice("AUTHTYPE", &["IDPWOS", "IDPWLDAP", "CRLLDAP", "OCSP"],
        Unsupported("users are USER objects, and revocation lists come from --tls-crl"), "The type of object"),
    choice("CHCKCLNT", CHECKS, Enforced, "Who needs a password, even with a certificate"),
    choice("CHCKLOCL", CHECKS, Enforced, "Who else needs one, at a member that has no certificate"),
    integer("FAILDLAY", [0, 60], 1, Enforced, "Seconds before a wrong password is answered"),
];

const ADDRESS: Attribute = text("ADDRESS", 256, Enforced, "The caller's IP address, with * and ranges");
const CLNTUSER: Attribute = text("CLNTUSER", 1024, Enforced, "USERMAP: the user that has signed in");
const QMNAME: Attribute = text("QMNAME", 48, Enforced, "QMGRMAP: the partner queue manager, with *");
const SSLCERTI: Attribute = text("SSLCERTI", 1024, Enforced, "SSLPEERMAP: the certificate's issuer");
const SSLPEER: Attribute = text("SSLPEER", 1024, Enforced, "SSLPEERMAP: the certificate's subject");

#[rustfmt::skip]
pub(super) const CHANNEL_RULE: &[Attribute] = &[
    ADDRESS,
    items("ADDRLIST", 256, "BLOCKADDR: the addresses to refuse"),
    choice("CHCKCLNT", &["ASQMGR", "REQUIRED", "REQDADM"], Enforced, "Who needs a password, beyond CONNAUTH"),
    text("CHLAUTH", 20, Status, "The channels that it applies to"),
    CLNTUSER,
    CUSTOM_TEXT,
    text("MCAUSER", 1024, Enforced, "With USERSRC(MAP), the user that the caller acts as"),
    QMNAME,
    SSLCERTI,
    SSLPEER,
    choice("TYPE", RULE_TYPES.split_at(1).1, Enforced, "The type of record"),
    items("USERLIST", 100, "BLOCKUSER: the users to refuse; *MQADMIN is every administrator"),
    choice("USERSRC", &["MAP", "NOACCESS", "CHANNEL"], Enforced, "What becomes of a caller that matches"),
    choice("WARN", NO, Enforced, "Whether a refusal is only logged"),
];

pub(super) const SET_RULE: &[Attribute] =
    &[choice("ACTION", &["ADD", "REPLACE", "REMOVE", "REMOVEALL"], Enforced, "What to do with the record")];

pub(super) const DISPLAY_RULES: &[Attribute] = &[
    ADDRESS,
    CLNTUSER,
    choice("MATCH", &["GENERIC", "EXACT", "ALL", "RUNCHECK"], Enforced, "How the name selects records"),
    QMNAME,
    SSLCERTI,
    SSLPEER,
    choice("TYPE", RULE_TYPES, Enforced, "Only those of this type"),
];

const OBJTYPE: Attribute = choice("OBJTYPE", OBJECT_TYPES.split_at(1).1, Enforced, "The type of object");
const ANY_OBJTYPE: Attribute = choice("OBJTYPE", OBJECT_TYPES, Enforced, "Only those for this type of object");
const PRINCIPALS: Attribute = items("PRINCIPAL", 100, "The users");
const GROUPS: Attribute = items("GROUP", 100, "The groups");
const PRINCIPAL: Attribute = items("PRINCIPAL", 1, "The user");
const GROUP: Attribute = items("GROUP", 1, "The group");
const SERVCOMP: Attribute = text("SERVCOMP", 48, Unsupported("KeelMQ has one authority service"), "The service");

/// What a record, and the answer to DISPLAY ENTAUTH, both have.
pub(super) const GRANT: &[Attribute] = &[
    authorities("AUTHLIST", "What it may do"),
    text("ENTITY", 80, Enforced, "The user or group"),
    choice("ENTTYPE", &["PRINCIPAL", "GROUP"], Enforced, "Which of the two that is"),
    OBJTYPE,
];
pub(super) const PROFILE: Attribute = text("PROFILE", 48, Enforced, "The objects that it applies to");

pub(super) const SET_AUTHORITY: &[Attribute] = &[
    authorities("AUTHADD", "What to grant"),
    authorities("AUTHRMV", "What to revoke"),
    GROUPS,
    OBJTYPE,
    PRINCIPALS,
    SERVCOMP,
];
pub(super) const DELETE_AUTHORITY: &[Attribute] = &[GROUPS, OBJTYPE, PRINCIPALS];
pub(super) const DISPLAY_AUTHORITY: &[Attribute] = &[
    GROUP,
    choice("MATCH", &["PROFILE", "MEMBERSHIP", "EXACT"], Enforced, "How the profile and the user select records"),
    ANY_OBJTYPE,
    PRINCIPAL,
    SERVCOMP,
];
pub(super) const DISPLAY_ENTITY: &[Attribute] = &[GROUP, OBJTYPE, PRINCIPAL, SERVCOMP];

pub(super) const REFRESH: &[Attribute] =
    &[choice("TYPE", &["AUTHSERV", "CLASSES", "CONNAUTH", "SSL"], Enforced, "What to refresh")];

pub(super) const KEEP_RECORDS: Attribute = choice("AUTHREC", YES, Enforced, "Whether its authority records go too");
