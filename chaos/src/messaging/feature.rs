//! The queues of the messaging model, and what must come of a put to each.

use std::time::Duration;

use anyhow::Result;
use keelmq_client::{Message, OpenOptions, Session, Subscription, feedback, report};
use serde::{Deserialize, Serialize};

use crate::history::Queue;
use crate::workloads::mqsc;

/// Longer than a failover, so that one finds messages that are not yet due.
pub(crate) const DELAY: Duration = Duration::from_secs(1);
/// Its selector takes the publications with odd numbers.
const CHOOSY: u8 = 2;

/// Where a message is put or got, or what it stands for there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Feature {
    /// A topic.
    Published,
    Subscriber(u8),
    Questions,
    /// The requester's temporary queue. An answer has its question's body, and stands for it.
    Answers,
    Groups,
    Poison,
    /// The backout queue.
    Quarantine,
    Delayed,
    /// They expire. An expiry report has its message's body, and stands for it.
    Brief,
    /// They ask for COA and COD.
    Parcels,
    /// All reports go here.
    Reports,
    Arrival,
    Delivery,
    /// The part of one queue that a selector takes.
    Selected(u8),
    Dispatched,
    Triggered,
    Initiation,
}

use Feature::*;

impl From<Feature> for Queue {
    fn from(feature: Feature) -> Self {
        Self::Messaging(feature)
    }
}

impl Feature {
    /// Those that have a plain consumer.
    pub(super) const READ: [Self; 10] = [
        Subscriber(0),
        Subscriber(1),
        Subscriber(CHOOSY),
        Quarantine,
        Delayed,
        Brief,
        Parcels,
        Reports,
        Selected(0),
        Selected(1),
    ];

    pub(crate) fn queue_name(self) -> String {
        let name = match self {
            Subscriber(number) => format!("SUBSCRIBER.{number}"),
            Selected(_) => "SELECTED".into(),
            other => format!("{other:?}").to_uppercase(),
        };
        format!("{}{name}", if self == Answers { "" } else { "MODEL." })
    }

    pub(crate) fn keeps_order(self) -> bool {
        matches!(self, Subscriber(_) | Answers | Groups | Parcels | Selected(_) | Triggered)
    }

    /// Other messages have the same body.
    pub(crate) fn is_copy(self) -> bool {
        matches!(self, Subscriber(_) | Arrival | Delivery)
    }

    /// What must be got, once each, if a producer's put with this number is committed.
    pub(crate) fn outcomes(self, number: u64) -> Vec<Self> {
        match self {
            Published => (0..=CHOOSY).filter(|it| *it != CHOOSY || number % 2 == 1).map(Subscriber).collect(),
            Questions => vec![Answers],
            Poison => vec![Quarantine],
            Parcels => vec![Parcels, Arrival, Delivery],
            other => vec![other],
        }
    }

    /// What a message that is got from here stands for.
    pub(crate) fn of_got(self, message: &Message) -> Self {
        match (self, message.feedback()) {
            (Reports, Some(feedback::COA)) => Arrival,
            (Reports, Some(feedback::COD)) => Delivery,
            (Reports, Some(feedback::EXPIRATION)) => Brief,
            // No get from it is ever committed.
            (Poison, _) => Quarantine,
            (other, _) => other,
        }
    }

    pub(crate) fn dress(self, message: Message, number: u64) -> Message {
        let reporting = |message: Message, options| message.with_report(options).with_reports_to(Reports.queue_name());
        match self {
            Published => message.with_property("part", i32::from(number % 2 == 1)),
            Selected(part) => message.with_property("part", i32::from(part)),
            Delayed => message.with_delay(DELAY),
            // About as long as a delivery takes, so that the two race.
            Brief => {
                let lifetime = Duration::from_millis(1 << (number % 9));
                reporting(message.with_expiry(lifetime), report::EXPIRATION_WITH_FULL_DATA)
            }
            Parcels => reporting(message, report::COA_WITH_FULL_DATA | report::COD_WITH_FULL_DATA),
            _ => message,
        }
    }

    pub(crate) fn open(self, options: OpenOptions) -> OpenOptions {
        if let Selected(part) = self { options.selector(format!("part = {part}")) } else { options }
    }
}

pub(super) async fn define(session: &Session) -> Result<()> {
    let others = [Questions, Groups, Poison, Dispatched, Triggered, Initiation];
    for queue in Feature::READ.into_iter().chain(others).map(Feature::queue_name) {
        mqsc(session, &format!("DEFINE QLOCAL({queue}) REPLACE")).await?;
    }
    let [poison, quarantine, triggered, initiation] =
        [Poison, Quarantine, Triggered, Initiation].map(Feature::queue_name);
    for command in [
        format!("ALTER QLOCAL({poison}) BOTHRESH(2) BOQNAME({quarantine})"),
        "DEFINE PROCESS(CONSUMER) APPLICID('consumer')".into(),
        format!("ALTER QLOCAL({triggered}) TRIGGER TRIGTYPE(FIRST) PROCESS(CONSUMER) INITQ({initiation})"),
        // So that no timer hides a mark that is never lifted.
        "ALTER QMGR MARKINT(NOLIMIT)".into(),
    ] {
        mqsc(session, &command).await?;
    }
    for number in 0..=CHOOSY {
        let (topic, queue) = (Published.queue_name(), Subscriber(number).queue_name());
        let subscription = Subscription::new(topic).durable(&queue).on_queue(&queue).without_input();
        let subscription = if number == CHOOSY { subscription.selector("part = 1") } else { subscription };
        session.subscribe(subscription).await?.close().await?;
    }
    Ok(())
}
