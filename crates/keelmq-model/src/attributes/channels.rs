//! Channels.

use super::rows::*;

const SNA: Standing = NoMeaning("channels use only TCP");

pub(super) const CHLTYPE: Attribute = choice(
    "CHLTYPE",
    &["SDR", "SVR", "RCVR", "RQSTR", "CLUSSDR", "CLUSRCVR", "SVRCONN", "CLNTCONN"],
    Status,
    "The type of channel",
);
pub(super) const COMPMSG: Attribute = choices(
    "COMPMSG",
    &["NONE", "RLE", "ZLIBFAST", "ZLIBHIGH", "LZ4FAST", "LZ4HIGH", "ANY"],
    16,
    Enforced,
    "Compression of messages, in order of preference",
);
pub(super) const CONNAME: Attribute =
    text("CONNAME", 264, Enforced, "Addresses of the partner; any one member is enough");
pub(super) const XMITQ: Attribute = name("XMITQ", Enforced, "The transmission queue that it sends from");
pub(super) const MCAUSER: Attribute = text("MCAUSER", 1024, Enforced, "The user that the partner acts as");
const MAXMSGL: Attribute = integer("MAXMSGL", [0, LONGEST], 4 << 20, Enforced, "Longest message, in bytes");
const DISCINT: Attribute =
    integer("DISCINT", [0, 999_999], 6000, Enforced, "Idle seconds before it disconnects; 0 is never");

#[rustfmt::skip]
pub(super) const EVERY: &[Attribute] = &[
    text("CERTLABL", 64, KEYS, "Label of the channel's certificate"),
    CHLTYPE,
    choices("COMPHDR", &["NONE", "SYSTEM"], 2, NoMeaning("COMPMSG covers headers too"), "Compression of headers"),
    COMPMSG,
    integer("HBINT", [0, 999_999], 300, Enforced,
        "Seconds between heartbeats; a silent connection is tried every second whatever it says"),
    worded("KAINT", [0, 99_999], &[("AUTO", -1)], NoMeaning("heartbeats find a broken connection"),
        "Seconds between TCP keep-alives"),
    MAXMSGL,
    text("RCVDATA", 999, EXIT_DATA, "Data for the receive exit"),
    text("RCVEXIT", 999, EXITS, "The receive exit"),
    text("SCYDATA", 32, EXIT_DATA, "Data for the security exit"),
    text("SCYEXIT", 128, EXITS, "The security exit"),
    text("SENDDATA", 999, EXIT_DATA, "Data for the send exit"),
    text("SENDEXIT", 999, EXITS, "The send exit"),
    text("SSLCIPH", 64, Enforced, "Any name means that the channel runs only over TLS, 1.2 or better"),
    text("SSLPEER", 1024, Enforced, "The name that the partner's certificate must have"),
    choice("TRPTYPE", &["TCP", "LU62", "NETBIOS", "SPX"], Unsupported("KeelMQ has no other transport"),
        "The transport"),
];

/// Channels between queue managers.
#[rustfmt::skip]
pub(super) const MESSAGE: &[Attribute] = &[
    integer("BATCHSZ", [1, 9999], 50, Enforced, "Most messages in a batch; the lower of the two ends applies"),
    Attribute { standing: NoMeaning("only the end that receives acts as a user"), ..MCAUSER },
    MONCHL,
    text("MSGDATA", 999, EXIT_DATA, "Data for the message exit"),
    text("MSGEXIT", 999, EXITS, "The message exit"),
    choice("NPMSPEED", &["FAST", "NORMAL"], NoMeaning("every message is sent exactly once"),
        "Whether non-persistent messages skip batches"),
    integer("SEQWRAP", [100, MOST], MOST, Enforced, "The sequence number after which 1 comes again"),
    choice("STATCHL", INHERITED_LEVEL, Enforced, "Statistics for the channel"),
    choice("USEDLQ", YES, Enforced, "Whether what cannot be delivered is dead-lettered, or stops the channel"),
];

const MONCHL: Attribute = choice("MONCHL", INHERITED_LEVEL, MONITORING, "Online monitoring of the channel");

/// Senders and servers, and cluster receivers, from which senders are made.
#[rustfmt::skip]
pub(super) const SENDING: &[Attribute] = &[
    integer("BATCHHB", [0, 999_999], 0, NoMeaning("doubt about a batch settles by itself"),
        "Milliseconds of silence before the partner is tried ahead of a commit"),
    integer("BATCHINT", [0, MOST], 0, NoMeaning("batches are pipelined, so none waits to fill"),
        "Milliseconds for which a batch stays open"),
    integer("BATCHLIM", [0, 999_999], 5000, Enforced, "KiB that end a batch; 0 is no limit"),
    choice("CONVERT", NO, Enforced, "Whether messages are converted to the partner's character set"),
    DISCINT,
    integer("LONGRTY", [0, MOST], MOST, Enforced, "Attempts to connect after the short ones"),
    integer("LONGTMR", [0, MOST], 1200, Enforced, "Seconds between long attempts"),
    choice("PROPCTL", &["COMPAT", "NONE", "ALL"], Enforced, "How properties are sent"),
    integer("SHORTRTY", [0, MOST], 10, Enforced, "First attempts to connect"),
    integer("SHORTTMR", [0, MOST], 60, Enforced, "Seconds between short attempts"),
];

#[rustfmt::skip]
pub(super) const RECEIVING: &[Attribute] = &[
    MCAUSER,
    text("MRDATA", 32, EXIT_DATA, "Data for the message-retry exit"),
    text("MREXIT", 128, EXITS, "The message-retry exit"),
    integer("MRRTY", [0, MOST], 10, Enforced, "Retries of a put that may work later"),
    integer("MRTMR", [0, MOST], 1000, Enforced, "Milliseconds between those retries"),
    choice("PUTAUT", &["DEF", "CTX", "ONLYMCA", "ALTMCA"], Enforced,
        "With CTX, a put needs the authority of the message's user too; ONLYMCA and ALTMCA are refused"),
];

/// Channels that make a connection.
#[rustfmt::skip]
pub(super) const CALLING: &[Attribute] = &[
    CONNAME,
    text("LOCLADDR", 48, NoMeaning("the active member connects from its own address"), "The address to connect from"),
    text("MODENAME", 8, SNA, "The LU 6.2 mode"),
    text("PASSWORD", 12, PASSWORDS, "The LU 6.2 password"),
    text("TPNAME", 64, SNA, "The LU 6.2 transaction program"),
    text("USERID", 12, SNA, "The LU 6.2 user"),
];

/// Message channels that make a connection.
pub(super) const AGENT: &[Attribute] = &[
    text("MCANAME", 20, PROCESSES, "Name of the channel's program"),
    choice("MCATYPE", &["PROCESS", "THREAD"], PROCESSES, "How the channel's program runs"),
];

/// Channels that take a connection.
pub(super) const ANSWERING: &[Attribute] = &[choice(
    "SSLCAUTH",
    &["REQUIRED", "OPTIONAL"],
    Enforced,
    "With SSLCIPH, whether an application needs a certificate; a queue manager always does",
)];

pub(super) const CLUSTER_CHANNEL: &[Attribute] = &[
    integer("CLWLWGHT", [1, 99], 50, Enforced, "Weight in workload balancing"),
    integer("NETPRTY", [0, 9], 0, Enforced, "Priority among the channels to one queue manager"),
];

/// Both ends of an application's connection.
#[rustfmt::skip]
pub(super) const CONNECTION: &[Attribute] = &[
    with(Setting::Integer(LONGEST), MAXMSGL),
    integer("SHARECNV", [0, MOST], 10, NoMeaning("each session has its own connection"), "Sessions on one socket"),
];

pub(super) const SERVER_CONNECTION: &[Attribute] = &[
    with(Setting::Integer(0), DISCINT),
    integer("MAXINST", [0, MOST], MOST, Enforced, "Most sessions"),
    integer("MAXINSTC", [0, MOST], MOST, Enforced, "Most sessions from one address"),
    MCAUSER,
    MONCHL,
];

pub(super) const CLIENT_CONNECTION: &[Attribute] = &[
    choice("AFFINITY", &["PREFERRED", "NONE"], Stored, "Whether a client keeps to the entry that it chose first"),
    integer("CLNTWGHT", [0, 99], 0, Stored, "Weight among the entries of a group"),
    choice("DEFRECON", &["NO", "YES", "QMGR", "DISABLED"], Stored, "Whether a client reconnects"),
    text("QMNAME", 48, Stored, "The queue manager or group that a client asks for"),
];
