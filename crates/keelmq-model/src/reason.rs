//! IBM MQ's reason codes, and refusals that carry them.

use std::fmt;

use crate::Refusal;

/// An IBM MQ reason code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Reason(pub u32);

macro_rules! reasons {
    ($($code:literal $name:ident $meaning:literal,)*) => {
        impl Reason {
            $(#[doc = $meaning] pub const $name: Self = Self($code);)*

            /// Every reason that KeelMQ gives, with its name (less IBM's prefix) and its meaning.
            pub const TABLE: &[(Self, &str, &str)] = &[$((Self::$name, stringify!($name), $meaning)),*];
        }
    };
}

reasons! {
    0 NONE "nothing is wrong",
    2001 ALIAS_BASE_Q_TYPE_ERROR "the alias's target is of the wrong type",
    2003 BACKED_OUT "the unit of work was backed out",
    2009 CONNECTION_BROKEN "the connection ended",
    2010 DATA_LENGTH_ERROR "the data is longer than any queue manager takes",
    2011 DYNAMIC_Q_NAME_ERROR "the name for the dynamic queue is not valid",
    2013 EXPIRY_ERROR "the expiry is not valid",
    2016 GET_INHIBITED "gets are disabled on the queue",
    2017 HANDLE_NOT_AVAILABLE "the session has too many open handles",
    2018 HCONN_ERROR "the session is not valid",
    2019 HOBJ_ERROR "the handle is not open",
    2024 SYNCPOINT_LIMIT_REACHED "the unit of work is at its limit",
    2025 MAX_CONNS_LIMIT_REACHED "the queue manager has too many sessions",
    2026 MD_ERROR "the message descriptor is not valid",
    2027 MISSING_REPLY_TO_Q "the message needs a reply-to queue",
    2029 MSG_TYPE_ERROR "the message type is not valid",
    2030 MSG_TOO_BIG_FOR_Q "the message is too big for the queue",
    2031 MSG_TOO_BIG_FOR_Q_MGR "the message is too big for the queue manager",
    2033 NO_MSG_AVAILABLE "no message is available",
    2034 NO_MSG_UNDER_CURSOR "no message is under the cursor",
    2035 NOT_AUTHORIZED "not authorized",
    2036 NOT_OPEN_FOR_BROWSE "the handle is not open for browsing",
    2037 NOT_OPEN_FOR_INPUT "the handle is not open for input",
    2042 OBJECT_IN_USE "the object is in use",
    2045 OPTION_NOT_VALID_FOR_TYPE "the option does not suit that type of queue",
    2046 OPTIONS_ERROR "the options are not valid",
    2050 PRIORITY_ERROR "the priority is not valid",
    2051 PUT_INHIBITED "puts are disabled on the queue",
    2052 Q_DELETED "the queue was deleted",
    2053 Q_FULL "the queue is full",
    2055 Q_NOT_EMPTY "the queue is not empty",
    2056 Q_SPACE_NOT_AVAILABLE "the queue has no space left",
    2058 Q_MGR_NAME_ERROR "the queue manager has another name",
    2059 Q_MGR_NOT_AVAILABLE "the queue manager is not available",
    2061 REPORT_OPTIONS_ERROR "the report options are not supported",
    2067 SELECTOR_ERROR "there is no such attribute",
    2082 UNKNOWN_ALIAS_BASE_Q "the alias's target does not exist",
    2085 UNKNOWN_OBJECT_NAME "there is no such object",
    2087 UNKNOWN_REMOTE_Q_MGR "there is no route to that queue manager",
    2092 XMIT_Q_USAGE_ERROR "the queue is not a transmission queue",
    2100 OBJECT_ALREADY_EXISTS "the object already exists",
    2102 RESOURCE_PROBLEM "the queue manager is short of a resource",
    2110 FORMAT_ERROR "the message's format cannot be converted",
    2111 SOURCE_CCSID_ERROR "the message's character set cannot be converted",
    2112 SOURCE_INTEGER_ENC_ERROR "the message's byte order is not valid",
    2115 TARGET_CCSID_ERROR "the message cannot be converted to that character set",
    2116 TARGET_INTEGER_ENC_ERROR "the byte order asked for is not valid",
    2119 NOT_CONVERTED "the message's text cannot be converted",
    2141 DLH_ERROR "the message has no valid dead-letter header",
    2142 HEADER_ERROR "a header in the message is not valid",
    2152 OBJECT_NAME_ERROR "the name is not valid",
    2161 Q_MGR_QUIESCING "the queue manager is quiescing",
    2184 REMOTE_Q_NAME_ERROR "the remote queue's definition does not lead to a queue",
    2185 INCONSISTENT_PERSISTENCE "the messages of a group differ in persistence",
    2189 CLUSTER_RESOLUTION_ERROR "no full repository answered",
    2190 CONVERTED_STRING_TOO_BIG "converted text does not fit its field",
    2195 UNEXPECTED_ERROR "an unexpected error occurred",
    2196 UNKNOWN_XMIT_Q "the transmission queue does not exist",
    2209 NO_MSG_LOCKED "the handle has no message locked",
    2218 MSG_TOO_BIG_FOR_CHANNEL "the message is too big for the channel",
    2241 INCOMPLETE_GROUP "the message group is not finished",
    2242 INCOMPLETE_MSG "the segmented message is not finished",
    2245 INCONSISTENT_UOW "a group is partly in units of work, and partly outside them",
    2246 INVALID_MSG_UNDER_CURSOR "the message under the cursor does not suit the options",
    2247 MATCH_OPTIONS_ERROR "what is to be matched clashes with the other options",
    2250 MSG_SEQ_NUMBER_ERROR "the message sequence number is not valid",
    2251 OFFSET_ERROR "the offset of the segment is not valid",
    2253 SEGMENT_LENGTH_ZERO "only the last segment may be empty",
    2259 INCONSISTENT_BROWSE "logical order was switched on or off during a browse",
    2260 XQH_ERROR "the message has no valid transmission header",
    2265 TM_ERROR "the message is not a valid trigger message",
    2268 CLUSTER_PUT_INHIBITED "puts are disabled on every instance of the cluster queue",
    2270 NO_DESTINATIONS_AVAILABLE "no instance of the cluster queue is left",
    2298 FUNCTION_NOT_SUPPORTED "KeelMQ does not support that",
    2362 BACKOUT_THRESHOLD_REACHED "the message was backed out too often",
    2393 SSL_INITIALIZATION_ERROR "TLS could not be set up, or one end does not trust the other",
    2425 TOPIC_STRING_ERROR "the topic string is not valid",
    2428 NO_SUBSCRIPTION "there is no such subscription",
    2429 SUBSCRIPTION_IN_USE "another handle has the subscription",
    2432 SUB_ALREADY_EXISTS "the subscription already exists",
    2436 DURABILITY_NOT_ALLOWED "the topic allows no durable subscriptions",
    2437 NO_RETAINED_MSG "there is no retained publication",
    2440 SUB_NAME_ERROR "the subscription's name is not valid",
    2442 PROPERTY_NAME_ERROR "a property's name is not valid",
    2459 SELECTOR_SYNTAX_ERROR "the selector is not valid",
    2472 PROP_NUMBER_FORMAT_ERROR "a property's value does not suit its type",
    2473 PROPERTY_TYPE_ERROR "a property's type is not valid",
    2478 PROPERTIES_TOO_BIG "the message has too many properties, or they are too big",
    2479 PUT_NOT_RETAINED "the publication cannot be retained",
    2498 MIXED_CONTENT_NOT_ALLOWED "a property's name is also the group of another",
    2500 HCONN_ASYNC_ACTIVE "the session's consumers are running",
    2502 PUBLICATION_FAILURE "a subscriber cannot have the publication",
    2503 SUB_INHIBITED "subscribing to the topic is disabled",
    2510 TOPIC_NOT_ALTERABLE "a subscription's topic cannot be changed",
    2513 PROPERTY_NAME_LENGTH_ERR "a property's name is empty or too long",
    2522 INVALID_DESTINATION "that queue cannot be a subscription's",
    2524 SELECTOR_NOT_ALTERABLE "a subscription's selector cannot be changed",
    2537 CHANNEL_NOT_AVAILABLE "the channel is stopped, or has all the instances that it may",
    2538 HOST_NOT_AVAILABLE "no member can be reached",
    2539 CHANNEL_CONFIG_ERROR "the channel's definition cannot be used",
    2540 UNKNOWN_CHANNEL_NAME "there is no such channel",
    2546 RECONNECT_QMID_MISMATCH "the queue manager is not the one that the session was opened with",
    2548 RECONNECT_FAILED "the session could not be restored",
    2549 CALL_INTERRUPTED "the outcome of the call is unknown",
    2550 NO_SUBS_MATCHED "no subscription matches the publication",
    2555 RECONNECT_Q_MGR_REQD "the handle cannot move to another queue manager",
    2556 RECONNECT_TIMED_OUT "the time for reconnecting ran out",
    2600 CCDT_URL_ERROR "the channel table cannot be read",
    3008 COMMAND_FAILED "the command failed",
    3065 CHL_STATUS_NOT_FOUND "the channel has no status",
    3150 FILTER_ERROR "the filter is not valid",
    3337 CHLAUTH_ALREADY_EXISTS "the channel authentication record already exists",
    3338 CHLAUTH_NOT_FOUND "there is no such channel authentication record",
    4002 OBJECT_WRONG_TYPE "the object is of another type",
    4005 ATTR_VALUE_ERROR "an attribute's value is not valid",
}

impl Reason {
    fn row(self) -> Option<&'static (Self, &'static str, &'static str)> {
        Self::TABLE.iter().find(|row| row.0 == self)
    }

    pub fn meaning(self) -> &'static str {
        self.row().map_or("the request was refused", |row| row.2)
    }

    /// A refusal for this reason, with a detail that names the cause.
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { reason: self.0, detail: detail.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.row() {
            // Codes from 3000 belong to administration commands.
            Some((_, name, _)) if self.0 >= 3000 => write!(formatter, "{} MQRCCF_{name}", self.0),
            Some((_, name, _)) => write!(formatter, "{} MQRC_{name}", self.0),
            None => write!(formatter, "{}", self.0),
        }
    }
}

impl fmt::Debug for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl From<Reason> for Refusal {
    fn from(reason: Reason) -> Self {
        reason.because("")
    }
}

impl Refusal {
    pub fn reason(&self) -> Reason {
        Reason(self.reason)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = if self.detail.is_empty() { self.reason().meaning() } else { &self.detail };
        write!(formatter, "{cause} ({})", self.reason())
    }
}

impl std::error::Error for Refusal {}

impl From<Refusal> for crate::Refused {
    fn from(refusal: Refusal) -> Self {
        Self { refusal: Some(refusal), ..Self::default() }
    }
}
