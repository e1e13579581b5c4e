//! What can be granted, and on what.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};

use keelmq_model::{Context, Namespace, ObjectKind};

/// A set of authorities.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Authority(u32);

macro_rules! authorities {
    ($($word:ident = $bit:literal),*) => {
        impl Authority {
            $(pub const $word: Self = Self(1 << $bit);)*
            const WORDS: &[(&str, Self)] = &[$((stringify!($word), Self::$word)),*];
        }
    };
}

authorities! {
    ALTUSR = 0, BROWSE = 1, CHG = 2, CLR = 3, CONNECT = 4, CRT = 5, DLT = 6, DSP = 7, GET = 8, INQ = 9, PUT = 10,
    PASSALL = 11, PASSID = 12, SET = 13, SETALL = 14, SETID = 15, SUB = 16, RESUME = 17, PUB = 18, SYSTEM = 19,
    CTRL = 20, CTRLX = 21
}

impl Authority {
    pub const NONE: Self = Self(0);
    /// What an administrator holds.
    pub const EVERY: Self = Self((1 << Self::WORDS.len()) - 1);

    /// What a put needs beside `PUT` or `PUB`.
    pub fn for_context(context: Context) -> Self {
        match context {
            Context::Default | Context::None => Self::NONE,
            Context::SetIdentity => Self::SETID,
            Context::SetAll => Self::SETALL,
            Context::PassIdentity => Self::PASSID,
            Context::PassAll => Self::PASSALL,
        }
    }

    /// Reads a list such as `PUT,ALLADM`.
    pub fn parse(list: &str, r#type: ObjectType) -> Result<Self, String> {
        let applicable = r#type.applicable();
        let administrative = Self::CHG | Self::CLR | Self::DLT | Self::DSP | Self::CTRL | Self::CTRLX;
        list.split_terminator(',').try_fold(Self::NONE, |all, word| {
            let named = Self::WORDS.iter().find(|known| known.0 == word).map(|known| known.1);
            Ok(all
                | match (word, named) {
                    ("NONE", _) => Self::NONE,
                    ("ALL", _) => applicable - Self::CRT,
                    ("ALLADM", _) => applicable & administrative,
                    ("ALLMQI", _) => applicable - administrative - Self::CRT - Self::SYSTEM,
                    (_, Some(one)) if applicable.contains(one) => one,
                    _ => return Err(format!("OBJTYPE({}) takes {applicable}, and not {word:.16}", r#type.word())),
                })
        })
    }

    pub fn contains(self, other: Self) -> bool {
        self & other == other
    }

    /// Adds the weaker authorities over context that these include.
    pub(crate) fn with_implied(self) -> Self {
        let implied =
            [(Self::SETALL, Self::SETID | Self::PASSALL), (Self::SETID, Self::PASSID), (Self::PASSALL, Self::PASSID)];
        implied.into_iter().fold(self, |all, (strong, weak)| if all.contains(strong) { all | weak } else { all })
    }
}

impl BitOr for Authority {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Authority {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Authority {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// As MQSC writes it.
impl fmt::Display for Authority {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = Self::WORDS.iter().filter(|word| self.contains(word.1)).map(|word| word.0).collect();
        formatter.write_str(&if words.is_empty() { "NONE".into() } else { words.join(",") })
    }
}

impl fmt::Debug for Authority {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// MQSC's `OBJTYPE`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectType {
    AuthInfo,
    Channel,
    ClientChannel,
    Namelist,
    Process,
    QueueManager,
    Queue,
    /// Another queue manager that a put names.
    RemoteQueueManager,
    Topic,
    // KeelMQ has none of these, but scripts grant authority on them.
    CommInfo,
    Listener,
    Service,
}

impl ObjectType {
    const WORDS: [(Self, &str); 12] = [
        (Self::AuthInfo, "AUTHINFO"),
        (Self::Channel, "CHANNEL"),
        (Self::ClientChannel, "CLNTCONN"),
        (Self::Namelist, "NAMELIST"),
        (Self::Process, "PROCESS"),
        (Self::QueueManager, "QMGR"),
        (Self::Queue, "QUEUE"),
        (Self::RemoteQueueManager, "RQMNAME"),
        (Self::Topic, "TOPIC"),
        (Self::CommInfo, "COMMINFO"),
        (Self::Listener, "LISTENER"),
        (Self::Service, "SERVICE"),
    ];

    pub fn word(self) -> &'static str {
        Self::WORDS[self as usize].1
    }

    pub fn from_word(word: &str) -> Option<Self> {
        Self::WORDS.iter().find(|known| known.1 == word).map(|known| known.0)
    }

    /// The type whose records apply to objects of this kind, by their names.
    pub fn of(kind: ObjectKind) -> Option<Self> {
        Some(match (kind, kind.namespace()) {
            (ObjectKind::QueueManager, _) => Self::QueueManager,
            (ObjectKind::ClusterQueue | ObjectKind::QueueActivity, _) | (_, Some(Namespace::Queue)) => Self::Queue,
            (ObjectKind::ChannelStatus | ObjectKind::ChannelActivity, _) | (_, Some(Namespace::Channel)) => {
                Self::Channel
            }
            (ObjectKind::ClusterTopic | ObjectKind::Topic, _) => Self::Topic,
            (ObjectKind::ClientConnectionChannel, _) => Self::ClientChannel,
            (ObjectKind::Namelist, _) => Self::Namelist,
            (ObjectKind::Process, _) => Self::Process,
            (ObjectKind::AuthInfo, _) => Self::AuthInfo,
            _ => return None,
        })
    }

    /// All that can be granted on this type.
    pub fn applicable(self) -> Authority {
        use Authority as A;
        let context = A::PASSALL | A::PASSID | A::SETALL | A::SETID;
        let own = match self {
            Self::Queue | Self::RemoteQueueManager => A::BROWSE | A::GET | A::INQ | A::PUT | A::SET | A::CLR | context,
            Self::QueueManager => A::ALTUSR | A::CONNECT | A::INQ | A::SET | A::SYSTEM | A::CTRL | A::SETALL | A::SETID,
            Self::Topic => A::PUB | A::SUB | A::RESUME | A::CLR | A::CTRL | context,
            Self::Channel => A::CTRL | A::CTRLX,
            Self::Process => A::INQ | A::SET,
            Self::AuthInfo | Self::Namelist => A::INQ,
            Self::Listener | Self::Service => A::CTRL,
            Self::ClientChannel | Self::CommInfo => A::NONE,
        };
        own | A::CHG | A::CRT | A::DLT | A::DSP
    }
}
